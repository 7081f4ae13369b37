"""A family is a short function that builds a program. A task is made of several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from geoexam.builders.needs import Need
from geoexam.builders.programs.setting import LEVELS, Setting
from geoexam.builders.registry import TASKS, Task
from geoexam.errors import InputError, unknown
from geoexam.programs import evidence
from geoexam.records import Level, Step

Build = Callable[[Setting], Step]
VERSION = 1
"""Of the interpreter and the surfaces, by which every program's key is computed and explained."""


@dataclass(frozen=True)
class Family:
    name: str
    build: Build
    forms: tuple[tuple[Level, Literal["single_choice", "short_answer"]], ...]
    dates: int
    widest: bool


def program_task(
    name: str, asks: str, *, group: str = "perception/custom", needs: Sequence[Need] = (), size: int = 500
) -> None:
    """Makes a task for families to join."""
    if name in TASKS:
        raise InputError(f"There is a task called {name} already. Choose another name.")
    TASKS[name] = Task(
        name, evidence.answer, lambda _: (), group, size, tuple(needs), "program", VERSION, (), False, asks
    )


def family(
    task: str, *, choice: Sequence[Level] = (), short_answer: Sequence[Level] = (), dates: int = 1, widest: bool = False
) -> Callable[[Build], Build]:
    """Adds the decorated function to a task, which is made if it is new.

    It is asked with options at the levels in `choice`, and without at those in `short_answer`, of one date or two.
    With `widest`, its hard views are up to 2,048 source pixels a side and not 1,024.
    """

    def register(build: Build) -> Build:
        for level in (level for level in (*choice, *short_answer) if level not in LEVELS):
            raise unknown("level", level, LEVELS, f"Give a list of {', '.join(LEVELS)}.")
        if not (choice or short_answer) or dates not in (1, 2):
            raise InputError(f"{build.__name__} needs a level in `choice` or `short_answer`, and 1 or 2 `dates`.")
        if task not in TASKS:
            program_task(task, (build.__doc__ or "").strip().split("\n")[0])
        if TASKS[task].format != "program":
            raise InputError(f"The task {task} is not made of programs. Name another, or a new one.")
        forms = (*((level, "single_choice") for level in choice), *((level, "short_answer") for level in short_answer))
        added = Family(build.__name__, build, forms, dates, widest)  # type: ignore[arg-type]
        TASKS[task] = replace(TASKS[task], families=(*TASKS[task].families, added))
        return build

    return register
