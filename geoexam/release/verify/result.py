"""What `verify` finds."""

from geoexam.records import Record


class Problem(Record):
    question: str | None = None
    message: str


class Verification(Record):
    ok: bool
    files: int = 0
    questions: int = 0
    recomputed: int = 0
    problems: tuple[Problem, ...]
