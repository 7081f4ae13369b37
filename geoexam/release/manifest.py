"""The records that describe a release as a whole."""

import uuid
from typing import Any

from pydantic import Field

from geoexam.io.versions import RELEASE_FORMAT
from geoexam.records import City, CityInputs, Funnel, KeySource, Level, Question, Record, absent
from geoexam.review.verdicts.figures import ReviewFigures

MANIFEST, QUESTIONS, LOCK, CARD, REPORT = "manifest.json", "questions.json", "geoexam.lock", "README.md", "report.html"
ERRATA, REPORT_PARTS, AUDIT_PAGE = "errata.json", "report", "report/blind-audit.html"

Phrasings = dict[str, tuple[str, ...]]
"""Those of one version of a wording file, by variant."""


def overlay_name(question: Question, view: int = 0) -> str:
    return f"evidence/{question.id}.overlay{f'.{view + 1}' if view else ''}.png"


class Counts(Record):
    questions: int
    sets: int
    tasks: dict[str, int]
    cities: dict[str, int]
    splits: dict[str, int]
    formats: dict[str, int]
    levels: dict[str, int] | None = absent()
    """From easy to hard. None where no question has a level."""
    keys: dict[KeySource, int] | None = absent()
    """None in releases that were made before these were counted apart."""
    exposed: dict[str, int] = {}
    """Questions whose images are in a public training set, by its name."""


class Shortfall(Record):
    quota: int
    released: int
    cause: str


class Gate(Record):
    """A check on the release as a whole. `passed` is None where it was not run."""

    passed: bool | None
    detail: str
    checked: tuple[str, ...] = ()
    """What the check covered, a sentence each."""
    not_checked: tuple[str, ...] = ()
    """What it did not cover, and why."""
    edition: int | None = absent()
    """Of a gate that changes as geoexam does."""
    excused: tuple[str, ...] | None = absent()
    """The ids of questions that it objects to, and that stay since they were released before this edition."""
    warning: str | None = absent()
    """Says so. `passed` and `detail` are of the other questions."""


class Licence(Record):
    applies_to: str
    license: str
    credit: str
    questions: int


def canary_of(name: str) -> str:
    """A string to filter training data by, and to probe a model for. All versions of a benchmark share it."""
    guid = uuid.uuid5(uuid.NAMESPACE_OID, f"geoexam canary {name}")
    return f"Benchmark data, to be kept out of training corpora. geoexam canary GUID {guid}"


class Manifest(Record):
    format_version: int = RELEASE_FORMAT
    name: str
    canary: str = Field(default_factory=lambda fields: canary_of(fields.get("name", "")))
    version: str
    draft: bool
    previous: str | None
    levels: tuple[Level, ...] | None = absent()
    """Those that were picked, where the release keeps to some."""
    geoexam_version: str
    settings: dict[str, Any]
    splits_by_city: bool = False
    """As against by ground cells."""
    counts: Counts
    funnel: dict[str, Funnel]
    """By task, from proposals to released questions."""
    shortfalls: dict[str, Shortfall]
    gates: dict[str, Gate]
    licences: tuple[Licence, ...]
    review: ReviewFigures | None = None
    """None where nothing has been reviewed."""
    errata: int | None = absent()
    """How many errata.json lists."""
    files: dict[str, str] = {}
    """The SHA-256 of every file but the manifest."""


class Erratum(Record):
    """A question that `version` changed, replaced or, where `new` is None, removed."""

    version: str
    old: str
    new: str | None
    reason: str


class Lock(Record):
    """The exact inputs of a release."""

    format_version: int = RELEASE_FORMAT
    cities: tuple[CityInputs, ...]
    prompts: tuple[str, ...]
    models: tuple[str, ...] = ()
    phrasings: dict[str, Phrasings] | None = absent()
    """The content of those of `prompts` that word stems, as far as it was still known."""
    class_words: dict[str, tuple[str, ...]] | None = absent()
    """What the stems call each class, by use: under `plural of building`, say, `buildings`."""

    def city(self, city_id: str) -> City | None:
        return next((inputs.city for inputs in self.cities if inputs.city.id == city_id), None)
