"""What an audit finds."""

from typing import Literal

from pydantic import computed_field

from geoexam.qc.audit.lint import Fault
from geoexam.records import Level, Record

LEVEL = 0.01
DRAWS = 1999


class SolverResult(Record):
    score: float
    excess: float
    limit: float
    """The score above which it is flagged. It may be over 1 in a task that is too small to judge."""
    p_value: float
    """The share of random keys under which some solver, in some task, does as well."""
    flagged: bool
    sees: Literal["text", "marks", "date"] = "text"
    questions: int = 0
    chance: float = 0
    """A solver that sees images may be tried on part of a task."""


class TaskResult(Record):
    task: str
    format: str
    questions: int
    sets: int
    chance: float
    """For short answers, the score of the best constant reply."""
    best: str
    """The solver that lies farthest beyond what luck gives it."""
    excess: float
    """Of that solver's score over chance."""
    p_value: float
    flagged: bool
    solvers: dict[str, SolverResult]
    key_places: tuple[int, ...]
    """How often the first option is right, the second, and so on."""
    not_tried: dict[str, str] = {}
    """Why not, for each of `marks`, `date`, `thumbnail` and `language_model` that was not."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def too_small(self) -> bool:
        """Whether there is too little to learn from, or some solver would pass even if it were always right."""
        is_scant = max(self.sets, self.questions // 4) < 3
        return not self.flagged and (is_scant or any(solver.limit >= 1 for solver in self.solvers.values()))


class ThumbnailResult(Record):
    """Of one family's questions at one level."""

    task: str
    format: str
    level: Level | None
    family: str
    questions: int
    chance: float
    score: float
    limit: float
    """Halfway from chance to all right."""
    solved: bool
    """Whether it reaches `limit`, and does better than under every one of the random keys."""


class Audit(Record):
    questions: int
    seed: int
    draws: int = DRAWS
    level: float = LEVEL
    tasks: tuple[TaskResult, ...]
    """One for each format of each task."""
    unsolved: dict[str, int]
    """Questions, by task, that no solver was tried on, for want of a usable key."""
    lint: tuple[Fault, ...]
    thumbnails: tuple[ThumbnailResult, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def not_hard(self) -> list[str]:
        """Tasks with `hard` questions that a thumbnail solves."""
        return sorted({one.task for one in self.thumbnails if one.solved and one.level == "hard"})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flagged(self) -> list[str]:
        return sorted({*self.leaking, *self.not_hard})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tried(self) -> list[str]:
        return sorted({name for task in self.tasks for name in task.solvers} | {"thumbnail" for _ in self.thumbnails})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def too_small(self) -> list[str]:
        return sorted({one.task for one in self.tasks} - {one.task for one in self.tasks if not one.too_small})

    def flagged_for(self, *seen: str) -> list[str]:
        """The tasks in which a solver that sees one of these is flagged."""
        solvers = ((task.task, solver) for task in self.tasks for solver in task.solvers.values())
        return sorted({task for task, solver in solvers if solver.flagged and solver.sees in seen})

    @property
    def leaking(self) -> list[str]:
        return sorted({result.task for result in self.tasks if result.flagged})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not (self.flagged or self.lint)
