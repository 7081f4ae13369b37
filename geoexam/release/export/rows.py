"""What an export may say of each question. Formats write rows, and never see what is held back."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from pydantic import ValidationError

from geoexam.answers.formats import format_named
from geoexam.answers.formats.base import AnswerFormat
from geoexam.answers.items import Item, item_of, prompt_of
from geoexam.errors import DamagedRelease, explain
from geoexam.io.paths import inside
from geoexam.io.text import slug
from geoexam.records import Format, Level, Method, Provenance, Question, ShortAnswer, Split
from geoexam.release.folder import Release
from geoexam.settings.publishing import PUBLISHING, PublishingSettings

SHORT_ANSWERS = "{} has no short answers of its own. Each has its rule in `short_answer`; mark them with geoexam score."
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,199}")


@dataclass(frozen=True)
class ExportRow:
    id: str
    task: str
    split: Split
    method: Method
    format: Format
    images: tuple[str, ...]
    """Relative to the release."""
    question: str
    options: tuple[str, ...]
    answer: Any = None
    city: str | None = None
    siblings: str | None = None
    provenance: Provenance | None = None
    level: Level | None = None
    rule: ShortAnswer | None = None
    """It is not held back, since siblings share it and the stem states it."""
    explanation: tuple[str, ...] | None = None
    sensor: str | None = None
    resolution: float | None = None
    date: str | None = None

    @property
    def kind(self) -> AnswerFormat:
        return format_named(self.format)

    @property
    def is_held_back(self) -> bool:
        return self.answer is None

    @property
    def prompt(self) -> str:
        """What `geoexam eval` would send."""
        return prompt_of(Item(self.id, self.task, self.format, self.question, self.options, rule=self.rule))

    @property
    def mask(self) -> str | None:
        return self.answer if self.kind.key_is_file else None

    @property
    def key_text(self) -> str | None:
        """The key, as the prompt asks for it; for a mask, its path."""
        return None if self.is_held_back else self.kind.as_reply(self.answer)

    @property
    def extras(self) -> dict[str, Any]:
        """What other benchmarks' forms have no field for, by the names that a release uses. Only what it has."""
        rule = self.rule and self.rule.model_dump(mode="json")
        fields = {"level": self.level, "short_answer": rule, "explanation": list(self.explanation or ())}
        return {name: value for name, value in fields.items() if value}

    def with_options(self, separator: str) -> str:
        """The stem, and then each option on a line of its own."""
        options = zip(ascii_uppercase, self.options, strict=False)
        return "\n".join([self.question, *(f"{letter}{separator}{' '.join(text.split())}" for letter, text in options)])

    def licences(self) -> list[str]:
        return sorted({source.license for source in self._sources()})

    def credits(self) -> list[str]:
        return sorted({source.credit for source in self._sources() if source.credit})

    def _sources(self) -> Sequence[Any]:
        return (*self.provenance.chips, *self.provenance.evidence.labels) if self.provenance else ()


@dataclass(frozen=True)
class ExportJob:
    release: Release
    rows: list[ExportRow]
    folder: Path
    hold_back: bool
    workspace_root: Path
    notes: list[str]
    """What the user should know, which also goes on the card. A format may add to it."""

    @property
    def name(self) -> str:
        """The benchmark and its version, as an ASCII identifier."""
        manifest = self.release.manifest
        title, version = (re.findall("[a-z0-9]+", slug(text)) for text in (manifest.name[:60], manifest.version))
        return "_".join([*(title or ["geoexam"]), *version])

    @property
    def publishing(self) -> PublishingSettings:
        if PUBLISHING not in self.release.manifest.files:
            return PublishingSettings()
        try:
            return PublishingSettings.model_validate(self.release.read_json(PUBLISHING))
        except ValidationError as error:
            raise DamagedRelease(f"{PUBLISHING} does not fit the format: {explain(error)}") from None

    def copy(self, name: str, to: str | None = None) -> str:
        """Copies a file of the release, by default to the same path, and returns its path in the export."""
        target = self.folder / (to or name)
        if not inside(self.folder, target):
            raise DamagedRelease(f"{name} would lie outside the export")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.release.path(name), target)
        return to or name

    def grouped(self, by: Callable[[ExportRow], str]) -> dict[str, list[ExportRow]]:
        groups: dict[str, list[ExportRow]] = {}
        for row in self.rows:
            groups.setdefault(by(row), []).append(row)
        return dict(sorted(groups.items()))


@dataclass(frozen=True)
class Layout:
    write: Callable[[ExportJob], None]
    usage: Callable[[ExportJob], str]
    """For the card, in Markdown: how to read the export."""
    cannot_hold: Callable[[ExportRow], str | None] = lambda row: None
    front_matter: Callable[[ExportJob], str] = lambda job: ""


def rows_of(release: Release, hold_back: bool) -> list[ExportRow]:
    """In the order of their ids, which are hashes of what the examinee sees and so tell nothing."""
    questions = sorted(release.questions, key=lambda question: (question.task, question.id))
    rows = [_row(question, hold_back and question.split == "test") for question in questions]
    alike = defaultdict(list)
    for row in rows:
        alike[_text_of(row)].append(row)
    shared = {text: _shared(some) for text, some in alike.items()}
    return [replace(row, **shared[_text_of(row)]) if row.is_held_back else row for row in rows]


def _text_of(row: ExportRow) -> tuple[Any, ...]:
    return row.split, row.task, row.question, row.options


def _shared(alike: Sequence[ExportRow]) -> dict[str, Any]:
    """What all the questions of one text have in common says nothing of which is which. The rest could."""
    values = {name: {getattr(row, name) for row in alike} for name in ("sensor", "resolution")}
    return {name: found.pop() if len(alike) > 1 and len(found) == 1 else None for name, found in values.items()}


def _row(question: Question, held_back: bool) -> ExportRow:
    _require_plain((question.task, question.id, *(name.removeprefix("images/") for name in question.images)))
    item = item_of(question)
    seen = ExportRow(
        id=question.id,
        task=question.task,
        split=question.split,
        method=question.method,
        format=question.format,
        images=question.images,
        question=question.question,
        options=question.options,
        level=question.level,
        rule=question.provenance.evidence.short_answer,
        sensor=item.sensor,
        resolution=item.gsd_m,
    )
    if held_back:
        return seen
    return replace(
        seen,
        answer=question.answer,
        city=question.city,
        siblings=question.siblings,
        provenance=question.provenance,
        explanation=question.explanation,
        date=_dates_shown(question.provenance),
    )


def _dates_shown(provenance: Provenance) -> str | None:
    dates = (provenance.chips[panel.chip].datetime for view in provenance.evidence.views for panel in view.panels)
    return ", ".join(dict.fromkeys(date[:10] for date in dates if date)) or None


def _require_plain(names: Iterable[str]) -> None:
    """They become the names of files, and VLMEvalKit runs a name in brackets as code."""
    for name in names:
        if not _PLAIN_NAME.fullmatch(name):
            raise DamagedRelease(f"{name!r} is not the plain name of a task, a question or an image")
