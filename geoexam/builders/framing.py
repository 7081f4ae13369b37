"""Ready-made ways to propose images: plain chips, and chips with one or two objects boxed."""

import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Literal, TypeVar

import numpy as np
import shapely

from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal, interleave, photograph
from geoexam.builders.site import Site
from geoexam.facts import Drop
from geoexam.records import Mark
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import digest

Stream = Iterator[Proposal | Drop]
T = TypeVar("T")
_ENOUGH_WINDOWS = 48
_USUAL_LEAST_PX = 96
_LOOK_AHEAD = 32


def shuffled_windows(
    mosaics: Sequence[Mosaic], sides: Sequence[int], seed: str, slide: bool = False
) -> Iterator[Window]:
    """Grid windows from each mosaic in turn; with `slide`, half a side apart, to find the rarer scenes.

    Their side is the first of `sides` that leaves enough windows in the imagery of a mosaic's day and resolution.
    """
    streams = []
    for mosaic in mosaics:
        kind = mosaic.plan.gsd_m, mosaic.plan.datetime
        alike = [other.plan for other in mosaics if (other.plan.gsd_m, other.plan.datetime) == kind]
        room = {side: sum((plan.width // side) * (plan.height // side) for plan in alike) for side in sides}
        side = next((side for side in sides if room[side] >= _ENOUGH_WINDOWS), sides[-1])
        streams.append(mosaic.grid(side, side // 2 if slide else side, seed))
    return interleave(streams)


def chip_sides(site: Site, sides: Sequence[int] = (256, 192, 128, 96), coarse: Mosaic | None = None) -> list[int]:
    """Those of `sides` that the rules allow, and the least that they allow. On a `coarse` mosaic, only the smallest:
    one kind of scene seldom fills more than a kilometre.
    """
    least = site.rules.min_chip_px
    allowed = [side for side in sides if side >= least] + ([least] if least < _USUAL_LEAST_PX else []) or [least]
    return allowed[-1:] if coarse and coarse.plan.gsd_m > 4 else allowed


def each_kind_in_turn(
    found: Iterable[tuple[Hashable | None, T]], reason: str, propose: Callable[[T], Proposal | Drop]
) -> Stream:
    """Proposes rare kinds as often as common ones, since a set needs one of each.

    An item whose kind is None is dropped for `reason`; one whose kind is a `Drop`, for that. Each round looks only a
    little further into `found`, since a task is often full long before its end.
    """
    ahead = iter(found)
    by_kind: dict[Hashable, deque[T]] = defaultdict(deque)
    while (more := list(islice(ahead, _LOOK_AHEAD))) or any(by_kind.values()):
        for kind, item in more:
            if kind is None or isinstance(kind, Drop):
                yield kind or Drop(reason)
            else:
                by_kind[kind].append(item)
        yield from (propose(waiting.popleft()) for waiting in by_kind.values() if waiting)


def plain_chips(site: Site) -> Stream:
    """Proposes the city's ground, chip by chip, with nothing drawn on it."""
    for window in shuffled_windows(site.photographs, chip_sides(site), "plain"):
        yield Proposal("default", (window,), (photograph(window),), fewest=2)


def over_objects(site: Site, *proposers: Callable[[Objects], Iterable[Proposal | Drop]]) -> Stream:
    """Runs each proposer on each class of each mosaic, and counts the labels that are of no use there."""
    for reason, number in sorted(site.unused_labels.items()):
        yield Drop(reason, number)
    if too_small := sum(int((~objects.large).sum()) for objects in site.objects):
        yield Drop("object_too_small", too_small)
    kinds = sorted({objects.kind.name for objects in site.objects})
    yield from interleave(
        interleave([propose(objects) for objects in site.objects if objects.kind.name == kind])
        for kind in kinds
        for propose in proposers
    )


def shuffled(objects: Objects, seed: str) -> list[int]:
    """The objects that are large enough, in an order in which one more or one fewer leaves the others as they were.

    Objects where the labels are vouched for come first, since their outlines are the likeliest to fit.
    """
    large, seeded = np.flatnonzero(objects.large), zlib.crc32(seed.encode())
    draws = [zlib.crc32(name, seeded) for name in objects.ids_of_large]
    return large[np.lexsort((np.array(draws), ~objects.vouched[large]))].tolist() if draws else []


def unfit(objects: Objects, index: int, *, apart: bool = True, outlined: bool = False) -> Drop | None:
    """The quick reasons not to ask about an object."""
    if not objects.large[index]:
        return Drop("object_too_small")
    if outlined and objects.things[index].is_point:
        return Drop("point_has_no_outline")
    return Drop("merged_with_neighbour") if apart and not objects.apart[index] else None


def window_around(objects: Objects, area: shapely.Geometry, rng: Random, side: int | None = None) -> Window | Drop:
    """A window that holds `area` somewhere at random, so that the subject is not always in the middle."""
    left, top, right, bottom = area.bounds
    margin = objects.rules.min_gap_px + 2
    extent = max(right - left, bottom - top) + 2 * margin
    side = side or objects.side_for(extent)
    if side is None or side < extent:
        return Drop("too_large_for_a_chip")
    column, row = rng.uniform(right + margin - side, left - margin), rng.uniform(bottom + margin - side, top - margin)
    window = objects.mosaic.window_near(column, row, side)
    return window if window and window.box.contains(area) else Drop("cut_by_edge")


def boxed(
    objects: Objects,
    indexes: Sequence[int],
    variant: str,
    siblings: int = 4,
    ink: Literal["yellow", "magenta"] = "yellow",
    side: int | None = None,
) -> Proposal | Drop:
    """One object in a box of `ink`, or two: the first in yellow, the second in magenta."""
    things = [objects.things[index] for index in indexes]
    rng = Random(digest(variant, [thing.id for thing in things]))
    window = window_around(objects, shapely.union_all([thing.frame for thing in things]), rng, side)
    if isinstance(window, Drop):
        return window
    marks = [Mark(colour="magenta" if number else ink, object=thing.id) for number, thing in enumerate(things)]
    width = window.side * window.mosaic.plan.gsd_m
    slots = {**objects.kind.slots, **({"width": f"{width:,.0f}" if width >= 10 else f"{width:.2g}"} if side else {})}
    return Proposal(variant, (window,), (photograph(window, marks),), slots, siblings=siblings, objects=objects)


def boxed_objects(site: Site) -> Stream:
    """Proposes each object that stands apart, in a yellow box."""

    def each(objects: Objects) -> Stream:
        for index in shuffled(objects, "boxed"):
            proposal = unfit(objects, index, outlined=True) or boxed(objects, [index], "default")
            yield proposal if isinstance(proposal, Drop) else replace(proposal, fewest=2)

    return over_objects(site, each)


def partners(objects: Objects, index: int, fit: Callable[[int], bool]) -> list[int]:
    """The objects that pass `fit` and can share a chip with this one, nearest first."""
    outline = objects.outlines[index]
    others = [other for other in objects.near(outline, 3 * objects.typical_length) if other != index and fit(other)]
    return [others[place] for place in np.argsort(shapely.distance(outline, objects.outlines[others]), kind="stable")]
