"""Whether there is an object, in a whole chip or inside a drawn box."""

from collections.abc import Iterator
from random import Random

import shapely

from geoexam.builders.framing import Stream, over_objects, shuffled, unfit, window_around
from geoexam.builders.needs import COMPLETE_OBJECTS, IMAGERY
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal, photograph
from geoexam.builders.registry import SINGLE_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, require_none_in
from geoexam.records import Mark
from geoexam.sources.mosaic.windows import Window

_MOST_IN_VIEW = 3
"""More would make "yes" a matter of telling town from country, not of finding one."""


def empty_windows(objects: Objects, side: int, seed: str) -> Iterator[Window]:
    """Windows, half a side apart, where complete labels have no object."""
    for window in objects.mosaic.grid(side, max(8, side // 2), seed):
        if objects.is_complete(window.box) and not objects.near(window.box, objects.rules.min_gap_px):
            yield window


def _ask(objects: Objects, area: shapely.Geometry, rng: Random, side: int) -> Proposal | Drop:
    """About `area`: as the whole chip if it is as large, else as a box in one."""
    left, top, right, _ = area.bounds
    slots = objects.kind.slots
    if round(right - left) == side:
        whole = Window(objects.mosaic, round(left), round(top), side)
        return Proposal("image", (whole,), (photograph(whole),), slots, siblings=2, objects=objects)
    window = window_around(objects, area, rng, side)
    if isinstance(window, Drop):
        return window
    view = photograph(window, [Mark(colour="yellow")])
    # Corners on the border between two pixels would round either way, and the box be drawn with a step in it.
    region = area.buffer(-0.15, join_style="mitre")
    return Proposal("box", (window,), (view,), slots, siblings=2, objects=objects, region=region)


def _areas(objects: Objects, share: float) -> Stream:
    """A "no" and a "yes" in turn, in areas of the same size."""
    side = objects.side_for(0)
    if side is None or objects.complete is None:
        return
    extent = round(share * side)
    empty = empty_windows(objects, extent, "presence")
    for index in shuffled(objects, f"presence{share}"):
        rng = Random(f"presence{objects.things[index].id}")
        around = unfit(objects, index, apart=False) or window_around(objects, objects.outlines[index], rng, extent)
        if isinstance(around, Drop):
            yield around
        elif len(objects.near(around.box)) > _MOST_IN_VIEW:
            yield Drop("too_obvious")
        elif not objects.is_complete(around.box):
            yield Drop("labels_not_complete")
        elif (nothing := next(empty, None)) is None:
            yield Drop("no_empty_ground")
        else:
            yield _ask(objects, around.box, rng, side)
            yield _ask(objects, nothing.box, rng, side)


def _propose(site: Site) -> Stream:
    return over_objects(site, lambda objects: _areas(objects, 0.55), lambda objects: _areas(objects, 1))


@retired(_propose, group=SINGLE_INSTANCE, size=500, needs=[IMAGERY, COMPLETE_OBJECTS])
def object_presence(facts: Facts) -> Truth:
    """Whether there is an object of a class."""
    area = facts.region or facts.frame
    if not facts.frame.contains(area):
        raise Drop("cut_by_edge")
    inside = [thing for thing in facts.things_near(area) if area.contains(thing.outline)]
    if not inside:
        require_none_in(facts, area)
        return Truth("No", searched=area)
    return Truth("Yes", subjects=(max(inside, key=lambda thing: thing.width),), apart=False, searched=area)
