"""A family is a short function that builds a program. A task is made of several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from geoexam.builders.needs import Need
from geoexam.builders.programs.setting import LEVELS
from geoexam.builders.registry import TASKS, Task
from geoexam.errors import InputError, unknown
from geoexam.programs import evidence
from geoexam.programs.stage import MOST_DATES, Stage
from geoexam.records import Format, Level, Step

Build = Callable[[Any], Step]
"""From a `Setting`, or the `ObjectSetting` of a task about objects."""
VERSION = 1
"""Of the interpreter and the surfaces, by which every program's key is computed and explained."""
OBJECTS_VERSION = 2
"""The same for the steps about objects. Version 1 of their tasks had no programs."""
_COMPUTED_REASONING = 300
"""The quota of a reasoning task that needs no model."""
_SERIES_BY_LEVEL = {"easy": range(3, 5), "medium": range(3, 7), "hard": range(4, MOST_DATES + 1)}


@dataclass(frozen=True)
class Family:
    name: str
    build: Build
    forms: tuple[tuple[Level, Format], ...]
    dates: int | range
    """How many it shows."""
    widest: bool = False
    predicts: bool = False
    """Whether it also needs a later date, which is withheld."""

    def runs_on(self, stage: Stage, level: Level) -> bool:
        counts = self.dates if isinstance(self.dates, range) else (self.dates,)
        # A family that takes a series of any length gets the longer ones at the harder levels.
        suits = len(counts) == 1 or stage.shown <= 2 or stage.withholds or stage.shown in _SERIES_BY_LEVEL[level]
        return suits and stage.shown in counts and stage.withholds == self.predicts


def program_task(
    name: str,
    asks: str,
    *,
    group: str = "perception/custom",
    needs: Sequence[Need] = (),
    size: int = 500,
    about_objects: bool = False,
) -> None:
    """Makes a task for families to join. Those of a task `about_objects` are given an `ObjectSetting`."""
    if name in TASKS:
        raise InputError(f"There is a task called {name} already. Choose another name.")
    version = OBJECTS_VERSION if about_objects else VERSION
    task = Task(name, evidence.answer, lambda _: (), group, size, tuple(needs), "program", version, (), False, asks)
    TASKS[name] = replace(task, about_objects=about_objects)


def give_programs(name: str, needs: Sequence[Need]) -> None:
    """Lets families join a task that a model writes. It then has both forms, and `needs` are those of the computed."""
    computed = replace(TASKS[name], compute=evidence.answer, format="program", version=VERSION, needs=tuple(needs))
    TASKS[name] = replace(computed, size=_COMPUTED_REASONING)


def family(
    task: str,
    *,
    choice: Sequence[Level] = (),
    short_answer: Sequence[Level] = (),
    multi_choice: Sequence[Level] = (),
    true_false: Sequence[Level] = (),
    fill_blank: Sequence[Level] = (),
    box: Sequence[Level] = (),
    mask: Sequence[Level] = (),
    dates: int | range = 1,
    widest: bool = False,
    predicts: bool = False,
) -> Callable[[Build], Build]:
    """Adds the decorated function to a task, which is made if it is new.

    It is asked with options at the levels in `choice`, and in each other format at the levels given for that.
    It shows so many `dates`, or any number in a range, up to eight; with `predicts`, a later one is withheld.
    With `widest`, its hard views are up to 2,048 source pixels a side and not 1,024.
    """
    levels: dict[Format, Sequence[Level]] = {
        "single_choice": choice,
        "short_answer": short_answer,
        "multi_choice": multi_choice,
        "true_false": true_false,
        "fill_blank": fill_blank,
        "box": box,
        "mask": mask,
    }
    forms = tuple((level, format) for format, own in levels.items() for level in own)
    counts = set(dates if isinstance(dates, range) else (dates,))

    def register(build: Build) -> Build:
        for level in (level for level, _ in forms if level not in LEVELS):
            raise unknown("level", level, LEVELS, f"Give a list of {', '.join(LEVELS)}.")
        if not (forms and counts and counts <= set(range(1, MOST_DATES + 1))):
            wanted = f"a level in `choice`, `short_answer` or another format, and 1 to {MOST_DATES} `dates`"
            raise InputError(f"{build.__name__} needs {wanted}.")
        if task not in TASKS:
            program_task(task, (build.__doc__ or "").strip().split("\n")[0])
        if TASKS[task].format != "program":
            raise InputError(f"The task {task} is not made of programs. Name another, or a new one.")
        added = Family(build.__name__, build, forms, dates, widest, predicts)
        TASKS[task] = replace(TASKS[task], families=(*TASKS[task].families, added))
        return build

    return register
