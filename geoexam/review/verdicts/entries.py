"""What the ledger holds."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from geoexam.answers.formats import format_named
from geoexam.records import Chip, Key, Question, Record
from geoexam.store import digest

Flag = Literal["relevance", "rigour", "visual_grounding", "correctness"]
FLAG_NAMES: dict[Flag, str] = {
    "relevance": "not worth asking",
    "rigour": "unclear",
    "visual_grounding": "not a matter of the picture",
    "correctness": "wrongly keyed",
}
Decision = Literal["accept", "correct", "reject", "skipped", "invalid", "deleted"]
VOTES = ("accept", "correct", "reject")


def content_of(question: Question) -> str:
    """What a review binds to: the id, which stands for all that is shown, and the key."""
    if format_named(question.format).key_is_file:  # Its key is only a file name.
        outlines = [item.geometry for item in question.provenance.evidence.objects]
        return question.provenance.reviewed_as or digest(question.id, outlines)
    return content_with(question.id, question.answer)


def content_with(question_id: str, key: Key) -> str:
    return digest(question_id, key)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Verdict(Record):
    """One state of one annotation. A later verdict with the same `source` takes its place."""

    kind: Literal["verdict"] = "verdict"
    source: str
    question: str
    content: str
    round: int = 0
    """How often the question had been reopened when it was sent out."""
    reviewer: str
    at: str
    decision: Decision
    answer: Key | None = None
    """Given before the key was shown."""
    matched: bool | None = None
    """Whether that answer was the key."""
    flags: tuple[Flag, ...] = ()
    comment: str = ""
    stem: str | None = None
    key: Key | None = None
    count: int | None = None
    """The true number, where no option gives it."""
    problem: str = ""
    """Why the annotation is invalid, or why the change that it asks for counts as accepting or rejecting."""


class Correction(Record):
    """A change that the reviewers of a question have settled on."""

    kind: Literal["correction"] = "correction"
    question: str
    content: str
    round: int = 0
    at: str
    reviewers: tuple[str, ...]
    stem: str | None = None
    key: Key | None = None
    count: int | None = None


class Reopening(Record):
    """Earlier verdicts on the question no longer count."""

    kind: Literal["reopening"] = "reopening"
    question: str
    at: str
    reason: str = ""


class Withdrawal(Record):
    """Of one question, or of an image and with it all that shows the ground of `chips` on their dates."""

    kind: Literal["withdrawal"] = "withdrawal"
    question: str | None = None
    image: str | None = None
    chips: tuple[Chip, ...] = ()
    at: str
    reason: str


class Lot(Record):
    """Computed questions of one city and task, by content, and the sample drawn from them once and for all."""

    kind: Literal["lot"] = "lot"
    city: str
    task: str
    drawn: tuple[str, ...]
    rest: tuple[str, ...]


class Dealt(Record):
    """A set across cities that has gone out for review, and so is not dealt anew when a city is added."""

    kind: Literal["dealt"] = "dealt"
    questions: tuple[Question, ...]


class Author(Record):
    """Gives a pseudonym to an expert who wrote an account of an image before any verdict."""

    kind: Literal["author"] = "author"
    reviewer: str


Entry = Annotated[Author | Verdict | Correction | Reopening | Withdrawal | Lot | Dealt, Field(discriminator="kind")]
