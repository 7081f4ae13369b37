"""Steps that give a mask: the surfaces, their change, and ways to combine them."""

from geoexam.errors import unknown
from geoexam.programs import surfaces
from geoexam.programs.interpreter import computed, operation, swapped, walk
from geoexam.programs.masks import Mask, at_least_wide
from geoexam.programs.stage import Stage
from geoexam.records import Step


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
    least, most = surface.distances
    reach = metres / stage.gsd_m
    return Mask(most <= 0.9 * reach, least <= 1.1 * reach, surface.reach_px + round(1.1 * reach))


def on_one_date(program: Step) -> list[Step]:
    """The same question with its change read from one date alone, once for each date that might give it away."""
    for step in walk(program):
        if step.op == "burnt":
            return [swapped(program, step, surface("scar", 1))]
        if step.op in ("gained", "lost"):
            (name,), has_it = step.of, int(step.op == "gained")
            return [
                swapped(program, step, one) for one in (surface(name, has_it), other_than(surface(name, 1 - has_it)))
            ]
    return []
