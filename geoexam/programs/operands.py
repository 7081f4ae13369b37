"""Steps that give a mask: the surfaces, their change, and ways to combine them."""

import numpy as np

from geoexam.errors import unknown
from geoexam.programs import surfaces
from geoexam.programs.interpreter import Run, arguments_of, computed, operation, swapped, walk
from geoexam.programs.look_alikes import coloured_like
from geoexam.programs.masks import Mask, at_least_wide
from geoexam.programs.stage import Stage
from geoexam.records import Step

_MARKS_FOR_A_DECOY = 36


def _known(name: str, *more: str) -> str:
    if name not in (*surfaces.SURFACES, *more):
        raise unknown("surface", name, surfaces.SURFACES, f"Use one of {', '.join(surfaces.SURFACES)}.")
    return name


@operation()
def surface(stage: Stage, name: str, date: int = 0) -> Mask:
    """`water`, `vegetation`, `bare` (bare or built ground) or `land` (all that is not water), on one of the dates."""
    found, where = stage.part(date)
    return getattr(found, _known(name, "scar", "gap"))[where]


@operation()
def gained(stage: Stage, name: str) -> Mask:
    """A surface that is there on the second date and not on the first."""
    return surfaces.gained(_known(name), stage.part(0), stage.part(1))


@operation()
def lost(stage: Stage, name: str) -> Mask:
    """A surface that is there on the first date and not on the second."""
    return surfaces.gained(_known(name), stage.part(1), stage.part(0))


@operation()
def appeared(stage: Stage, name: str, before: int, after: int) -> Mask:
    """A surface that is there on date `after` and not on date `before`, of a series. Dates count from 0."""
    return surfaces.gained(_known(name, "gap"), stage.part(before), stage.part(after))


@operation()
def advanced(stage: Stage, name: str, before: int, after: int) -> Mask:
    """As `appeared`, without the thin strips that a shore or a field's edge leaves between any two dates."""
    found = computed(appeared)(stage, name, before, after)
    sure = at_least_wide(found.sure, 5)
    return Mask(sure, at_least_wide(found.possible, 7) | sure)


@operation()
def burnt(stage: Stage) -> Mask:
    """Ground that burned between the two dates."""
    return surfaces.burnt(stage.part(0), stage.part(1))


@operation()
def other_than(stage: Stage, surface: Mask) -> Mask:
    return ~surface


@operation()
def overlap(stage: Stage, one: Mask, other: Mask) -> Mask:
    return one & other


@operation()
def union(stage: Stage, one: Mask, other: Mask) -> Mask:
    return one | other


@operation(needs_scale=True)
def wide(stage: Stage, surface: Mask, metres: float) -> Mask:
    """A surface without what is narrower than `metres`, which the stem then says."""
    across = metres / stage.gsd_m
    sure = at_least_wide(surface.sure, round(1.3 * across))
    # `possible` has been grown by a pixel on each side.
    possible = at_least_wide(surface.possible, round(0.6 * across) + 1)
    return Mask(sure, possible | sure, surface.reach_px + round(across))


@operation(needs_scale=True)
def within(stage: Stage, surface: Mask, metres: float) -> Mask:
    """The ground within `metres` of a surface."""
    return near(*surface.distances, metres / stage.gsd_m, surface.reach_px)


def near(least: np.ndarray, most: np.ndarray, pixels: float, reach_px: int = 0) -> Mask:
    """From a mask's `distances`."""
    return Mask(most <= 0.9 * pixels, least <= 1.1 * pixels, reach_px + round(1.1 * pixels))


@operation()
def looks_like(stage: Stage, change: Mask, date: int) -> Mask:
    """The ground that has, on one date alone, the colours that best tell a change. No question asks about it."""
    return coloured_like(change, stage.part(date))


def on_one_date(program: Step) -> list[Step]:
    """The same question with its change read from the first date alone, and from the second."""
    changes = [step for step in walk(program) if step.op in ("burnt", "gained", "lost")]
    return [swapped(program, change, looks_like(change, date)) for change in changes[:1] for date in (0, 1)]


def decoys_in(run: Run, program: Step) -> list[np.ndarray]:
    """For each date, the marks that fail a condition on change, and would clearly meet it by that date's colours."""
    if (condition := arguments_of(program).get("condition")) is None:
        return []
    return [run(arguments_of(one)["condition"]).sure & ~run(condition).possible for one in on_one_date(program)]


def has_enough(decoys: np.ndarray, program: Step) -> np.ndarray:
    """For each view. In a list of dozens of marks, a single decoy is easily passed over."""
    return np.asarray(decoys.sum(axis=1) > (decoys.shape[1] // _MARKS_FOR_A_DECOY if program.op == "which" else 0))
