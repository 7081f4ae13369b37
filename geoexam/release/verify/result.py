"""What `verify` finds."""

from geoexam.records import Record


class Problem(Record):
    question: str | None = None
    message: str


class Caveat(Record):
    """What could not be checked, or what a gate only warns of. It does not fail a release."""

    message: str


Remark = Problem | Caveat


class Verification(Record):
    ok: bool
    files: int = 0
    questions: int = 0
    recomputed: int = 0
    """Keys that were computed again from their evidence."""
    model_written: int = 0
    """Keys that are a model's word. They are as it wrote them or as review corrected them; no more can be checked."""
    disputed: int = 0
    """The same, where a checker or a measurement did not bear the key out. They are not in `model_written`."""
    problems: tuple[Problem, ...]
    caveats: tuple[str, ...] = ()
    checksum: str | None = None
    """The SHA-256 of the manifest, and through it of every file: what to compare with the published one."""
