"""What is kept only for old releases and workspaces. A new workspace makes no question with anything here."""

from collections.abc import Callable, Sequence
from typing import Literal

from geoexam.builders.needs import Need
from geoexam.builders.registry import Answer, Propose, Task

RULES: dict[tuple[str, int], Task] = {}
"""By name and version, tasks as they were released. When a task's `version` is raised, its old rule moves here."""
FIRST_OBJECT_TASKS: dict[str, Task] = {}
"""Those of them that `object_edition = 1` builds with."""


def retired(
    propose: Propose,
    *,
    group: str,
    size: int,
    needs: Sequence[Need],
    format: Literal["single_choice", "box", "mask"] = "single_choice",
) -> Callable[[Answer], Answer]:
    """As `task`, for version 1 of an object task."""

    def register(answer: Answer) -> Answer:
        name = answer.__name__
        rule = Task(name, answer, propose, group, size, tuple(needs), format, 1, (), False)
        RULES[name, rule.version] = FIRST_OBJECT_TASKS[name] = rule
        return answer

    return register


def is_first_object_task(task: Task) -> bool:
    return FIRST_OBJECT_TASKS.get(task.name) is task
