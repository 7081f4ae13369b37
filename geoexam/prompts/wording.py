"""A task's phrasings, from `prompts/<task>.toml`."""

import logging
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from random import Random
from typing import Annotated

from pydantic import Field

from geoexam.errors import InputError
from geoexam.io.spelling import Several, validated
from geoexam.io.text import field_name, file_called, read_toml
from geoexam.records import Record
from geoexam.store import digest

log = logging.getLogger(__name__)
_OWN = Path(__file__).parent
_RETIRED = _OWN.parent / "builders" / "retired" / "object_tasks"
SLOT = re.compile(r"\{ *(\w+) *\}")
_LATER_VARIANTS = ("pixels",)
"""Added to files that format 1 had."""


class Wording(Record):
    file: str
    version: int = 1
    stems: dict[str, Annotated[Several[str], Field(min_length=1)]]
    """Phrasings, by variant of the task."""

    @property
    def reference(self) -> str:
        return f"{self.file}@{self.version}+{digest(self.stems)[:8]}"

    def as_named_by(self, variant: str = "default") -> "Wording":
        """A question of an older variant names the file without the later ones, and so keeps its reference."""
        stems = {name: own for name, own in self.stems.items() if name not in _LATER_VARIANTS}
        return self if variant in _LATER_VARIANTS else self.model_copy(update={"stems": stems})

    def stem(self, variant: str, slots: Mapping[str, str], rng: Random) -> str:
        if (variant := field_name(variant)) not in self.stems:
            raise InputError(f"prompts/{self.file} has no phrasing for {variant!r}. Add one under [stems].")
        return filled(rng.choice(self.stems[variant]), slots, self.file, variant)

    def can_say(self, stem: str, variant: str, slots: Mapping[str, str]) -> bool:
        return any(filled(one, slots, self.file, variant) == stem for one in self.stems.get(field_name(variant), ()))


def filled(phrasing: str, slots: Mapping[str, str], file: str, variant: str) -> str:
    slots = {name.lower(): text for name, text in slots.items()}
    if missing := sorted(set(SLOT.findall(phrasing.lower())) - set(slots)):
        known = ", ".join(f"{{{name}}}" for name in sorted(slots)) or "no slots"
        raise InputError(f"prompts/{file} uses {{{missing[0]}}} in {variant!r}, which has {known}.")
    return SLOT.sub(lambda match: slots[match[1].lower()], phrasing)


def load_wording(workspace_root: Path, task: str, default_stems: tuple[str, ...] = ()) -> Wording:
    """The task's own phrasings, with any variants that the workspace words differently."""
    file = f"{task}.toml"
    wording = Wording(file=file, stems={"default": default_stems} if default_stems else {})
    home = _RETIRED if (_RETIRED / file).exists() else _OWN
    for path in filter(None, (file_called(folder, file) for folder in (home, workspace_root / "prompts"))):
        fix = "[stems] holds a list of phrasings a variant."
        found = validated(Wording, {**read_toml(path), "file": file}, str(path), fix)
        if (home / file).exists() and path.parent != home and (unused := found.stems.keys() - wording.stems.keys()):
            _warn_of_unused(path, min(unused), ", ".join(wording.stems))
        wording = found.model_copy(update={"stems": {**wording.stems, **found.stems}})
    return wording


@cache
def _warn_of_unused(path: Path, variant: str, known: str) -> None:
    log.warning("%s words %r, which the task never asks. Its variants are: %s.", path, variant, known)
