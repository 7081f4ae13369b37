"""What is kept only for old releases and workspaces. A new workspace makes no question with anything here."""

from collections.abc import Callable, Sequence
from typing import Literal

from geoexam.builders.needs import Need
from geoexam.builders.registry import Answer, Propose, Task

RULES: dict[tuple[str, int], Task] = {}
"""By name and version, tasks as they were released. When a task's `version` is raised, its old rule moves here."""
OBJECT_TASKS: set[str] = set()
"""The names of those whose version 1 `object_edition = 1` builds with."""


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
        RULES[name, 1] = Task(name, answer, propose, group, size, tuple(needs), format, 1, (), False)
        OBJECT_TASKS.add(name)
        return answer

    return register


def first_object_tasks() -> dict[str, Task]:
    return {name: RULES[name, 1] for name in sorted(OBJECT_TASKS)}
