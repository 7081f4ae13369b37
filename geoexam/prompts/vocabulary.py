"""What each class of label is called, and what can be asked about it."""

import re
import unicodedata
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from pydantic import Field, PrivateAttr

from geoexam.errors import InputError
from geoexam.io.spelling import Several, validated
from geoexam.io.text import field_name, file_called, read_toml, slug
from geoexam.records import Record


class LabelClass(Record):
    name: str
    noun: str
    plural: str
    aliases: Several[str] = ()
    includes: Several[str] = ()
    coloured: str
    surface: str
    point_size_m: float | None = Field(None, gt=0)
    max_gap_days: int | None = Field(None, ge=0)
    cover: bool = False

    @property
    def slots(self) -> dict[str, str]:
        return {"noun": self.noun, "plural": self.plural, "a_noun": with_article(self.noun), "surface": self.surface}

    def in_colour(self, colour: str) -> str:
        return self.coloured.replace("{colour}", colour).replace("{a_colour}", with_article(colour))


class Vocabulary(Record):
    classes: dict[str, LabelClass]
    """By their names without accents."""
    _spellings: dict[str, str] = PrivateAttr(default_factory=dict)

    def __getitem__(self, name: str) -> LabelClass:
        known = self.classes.get(name) or self.classes.get(_class_key(name))
        if known is None:
            return LabelClass.model_validate(_defaults(name, name.replace("_", " "), may_be_plural=True))
        return known if known.name == name else known.model_copy(update={"name": name})

    def counts_as(self, name: str, kind: LabelClass) -> bool:
        """Whether an object of the class `name` is also one of `kind`: a school is a building, and so are `sheds`."""
        noun = self[name].noun
        is_narrower = any(fnmatchcase(noun.replace(" ", "_"), pattern) for pattern in kind.includes)
        return noun == kind.noun or (is_narrower and not self.denies(name, kind))

    def denies(self, name: str, kind: LabelClass) -> bool:
        """Whether the class `name` only says that a thing is not of `kind`, as `non_building` does."""
        first, _, rest = self[name].noun.partition(" ")
        return first in ("no", "non", "not") and rest in (kind.noun, with_article(kind.noun))

    def canonical(self, label: str) -> str:
        """The class that a label file means by `label`: `Buildings` and `footprint` are `building`.

        Any other class keeps its accents, as it was first spelled here, so that `café` and `cafe` are one class.
        """
        name = _class_key(label)
        for spelling in (name, name.removesuffix("s"), name.removesuffix("es")):
            for known in self.classes.values():
                if spelling == known.name or spelling in map(_class_key, known.aliases):
                    return known.name
        return self._spellings.setdefault(name, _class_name(label) if name else "")


@lru_cache(maxsize=4096)
def _class_key(label: str) -> str:
    return slug(label).replace("-", "_")


def _class_name(label: str) -> str:
    """In lower case, with `_` between words. Many scripts write vowels as marks, which are kept."""
    letters = unicodedata.normalize("NFKC", label).lower()
    return "_".join("".join(one if unicodedata.category(one)[0] in "LMN" else " " for one in letters).split())


def with_article(noun: str) -> str:
    return f"{'an' if re.match(r'(?!uni|uti|use|eu|one)[aeiou]', unicodedata.normalize('NFD', noun)) else 'a'} {noun}"


def load_vocabulary(workspace_root: Path | None) -> Vocabulary:
    """With None, geoexam's own."""
    classes = {}
    own = file_called(workspace_root / "prompts", "classes.toml") if workspace_root else None
    for path in (Path(__file__).parent / "classes.toml", own):
        for name, entry in read_toml(path).items() if path else ():
            if not isinstance(entry, dict):
                raise InputError(f"{path}: {name} is not a table. Start each class with a line such as [{name}].")
            given = {field_name(key): value for key, value in entry.items()}
            noun = str(given.get("noun", _class_name(name).replace("_", " "))).strip()
            table = _defaults(_class_key(name), noun, may_be_plural="noun" not in given) | given
            classes[_class_key(name)] = validated(LabelClass, table, f"{path}, class {name}", "Correct or remove it.")
    return Vocabulary(classes=classes)


def _defaults(name: str, noun: str, may_be_plural: bool) -> dict[str, object]:
    if re.search(r"[^aeiou]y$", noun):
        plural = f"{noun[:-1]}ies"
    elif re.search(r"(ss|us|x|z|ch|sh)$", noun):
        plural = f"{noun}es"
    elif noun.endswith("s") and may_be_plural:  # Label files often name a class in the plural.
        plural, noun = (
            noun,
            re.sub(r"(?:(?<=ch)|(?<=sh)|(?<=ss)|(?<=x)|(?<=bus))es$|s$", "", re.sub(r"ies$", "y", noun)),
        )
    else:
        plural = f"{noun}s"
    return {
        "name": name,
        "noun": noun,
        "plural": plural,
        "includes": [f"*_{noun.replace(' ', '_')}"],
        "coloured": f"{{colour}} {noun}",
        "surface": noun,
    }
