"""Steps that single out one thing in each view: by a dot, or by a description that fits no other."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from geoexam.errors import InputError, unknown
from geoexam.programs.decisions import ranking
from geoexam.programs.interpreter import Run, computed, operation
from geoexam.programs.measures import points_of, require_one
from geoexam.programs.objects.kinds import LIMIT_RATIO, require_scale
from geoexam.programs.objects.labels import labels_on
from geoexam.programs.objects.placing import (
    bounds_in_view,
    boxes_on_stage,
    dots_on_stage,
    frames,
    in_view,
    picked,
    under_dots,
)
from geoexam.programs.things import Things, lie_within, widened
from geoexam.programs.values import Amounts, Flags
from geoexam.records import Marks

SIZE_RATIO, DISTANCE_RATIO, DISTANCE_GAP_PX = 1.3, 1.3, 5
WAYS = {"left": (0, -1), "right": (0, 1), "up": (1, -1), "down": (1, 1)}
SITES_APART = 0.07
"""As a share of the view's side, for one site to be clearly farther in some direction than another."""
_MOST_PLACES = 4


@dataclass(frozen=True)
class Those:
    """The things of each view, as a row of their numbers that ends in -1s."""

    things: Things
    marks: Marks
    numbers: np.ndarray
    sure: np.ndarray
    possible: np.ndarray
    is_known: np.ndarray
    """For each view, whether these are all."""

    def told(self) -> str:
        return (
            f"{self.sure[0].sum()} sure, and {(self.possible & ~self.sure)[0].sum()} more that might be taken for one"
        )


@dataclass(frozen=True)
class Target:
    """One thing in each view, or a dot."""

    outlines: np.ndarray
    """None where the description is not clear, or fits nothing."""
    marks: Marks
    middles: np.ndarray
    """In the view, as shares of its side."""
    things: Things | None = None
    numbers: np.ndarray | None = None
    is_absent: np.ndarray | np.bool_ = np.False_
    working: str = ""

    @property
    def is_clear(self) -> np.ndarray:
        return np.asarray(~shapely.is_missing(self.outlines))

    @property
    def bounds(self) -> np.ndarray:
        return np.nan_to_num(shapely.bounds(self.outlines))

    def told(self) -> str:
        if not self.is_clear[0]:
            return "there is none"
        return "{:.0%} across the view and {:.0%} down".format(*self.middles[0]) + self.working


def _target(run: Run, things: Things, marks: Marks, numbers: np.ndarray, working: str = "") -> Target:
    outlines = np.append(things.outlines, np.array([None]))[numbers]
    middles = in_view(run.placements, picked(things.middles, numbers), np.arange(len(numbers)))
    return Target(outlines, marks, middles / run.placements.side, things, numbers, working=working)


@operation()
def inside(run: Run, things: Things, marks: Marks) -> Those:
    """The things in one box, or in the whole view."""
    require_one(marks)
    boxes, count = boxes_on_stage(run, marks), len(run.placements)
    view, thing = things.tree.query(shapely.box(*widened(boxes, 2).T))
    view, thing = np.divmod(np.sort(view * (len(things) + 1) + thing), len(things) + 1)
    column = np.arange(len(view)) - np.searchsorted(view, view)
    numbers = np.full((count, column.max(initial=0) + _MOST_PLACES + 2), -1)
    numbers[view, column] = thing
    is_whole = lie_within(picked(things.extents, numbers), frames(run.placements)[:, None])
    is_whole &= lie_within(picked(things.bounds, numbers), boxes[:, None])
    sure = picked(things.distinct, numbers) & is_whole
    return Those(things, marks, numbers, sure, numbers >= 0, things.is_known(boxes))


def _others(those: Those, anchor: Target) -> Those:
    """Without the anchor itself, and only where that is clear."""
    is_it = np.zeros(those.numbers.shape, bool)
    if anchor.things is not None:
        is_it = np.abs(picked(those.things.bounds, those.numbers) - anchor.bounds[:, None]).max(axis=2) < 1e-6
    sure, possible = those.sure & ~is_it, those.possible & ~is_it
    return replace(those, sure=sure, possible=possible, is_known=those.is_known & anchor.is_clear)


def _way(name: str) -> tuple[int, int]:
    if name not in WAYS:
        raise unknown("way", name, WAYS, f"Use one of {', '.join(WAYS)}.")
    return WAYS[name]


@operation()
def toward(run: Run, those: Those, anchor: Target, way: str) -> Those:
    """Those that lie farther `left`, `right`, `up` or `down` in the image than the anchor, and clear of its line."""
    (axis, sign), those, rows = _way(way), _others(those, anchor), np.arange(len(run.placements))
    own = sign * bounds_in_view(run.placements, picked(those.things.bounds, those.numbers), rows[:, None])[..., axis::2]
    line = sign * bounds_in_view(run.placements, anchor.bounds, rows)[:, None, axis::2]
    margin = 0.015 * run.placements.side
    is_past = own.min(axis=2) > line.max(axis=2) + margin
    is_short = own.max(axis=2) < line.min(axis=2)
    return replace(those, sure=those.sure & is_past, possible=those.possible & ~is_short)


@operation()
def only(run: Run, those: Those) -> Target:
    """The one that there is. The view may also have none."""
    count = those.possible.sum(axis=1)
    numbers = np.where(those.is_known & (count == 1), np.where(those.sure, those.numbers, -1).max(axis=1), -1)
    return replace(_target(run, those.things, those.marks, numbers), is_absent=those.is_known & (count == 0))


def _placed(those: Those, amounts: Amounts, greatest: bool, place: int) -> np.ndarray:
    """The number of the thing that clearly has a place, where it has a rival. Otherwise -1."""
    amounts = replace(amounts, among=Flags(those.marks, those.sure, those.possible))
    order, is_clear = ranking(amounts, greatest, range(place - 1, place))
    is_clear = is_clear & those.is_known & (those.possible.sum(axis=1) > place)
    return np.where(is_clear, those.numbers[np.arange(len(order)), order[:, place - 1]], -1)


def _measured(run: Run, pixels: np.ndarray, power: int) -> str:
    """Some lengths, or with a power of 2 areas, in words."""
    unit = ("pixels", "square pixels") if "scale" in run.stage.dates[0].chip.nominal else ("m", "m²")
    *most, last = [f"{one * run.stage.gsd_m**power:.0f}" for one in pixels] or [""]
    return f"{', '.join(most)} and {last} {unit[power - 1]}"


@operation()
def largest(run: Run, those: Those, place: int = 1) -> Target:
    """The largest by area, or the second largest, and so on. Objects that touch may be taken for one."""
    low, high = np.moveaxis(picked(those.things.areas, those.numbers), -1, 0)
    numbers = _placed(those, Amounts(those.marks, low * those.sure, high, None, ratio=SIZE_RATIO), True, place)
    working = f"; the largest cover at most {_measured(run, np.sort(high[0][those.possible[0]])[::-1][: place + 1], 2)}"
    return _target(run, those.things, those.marks, numbers, working)


def gaps_to(those: Those, outlines: np.ndarray) -> np.ndarray:
    """From each view's outline to each of its things, in pixels."""
    gaps, (view, column) = np.full(those.numbers.shape, np.inf), np.nonzero(those.possible & those.is_known[:, None])
    # Many views have the same outline.
    same = np.unique([id(one) for one in outlines], return_inverse=True)[1]
    things = those.numbers[view, column]
    _, first, places = np.unique(same[view] * len(those.things) + things, return_index=True, return_inverse=True)
    gaps[view, column] = shapely.distance(outlines[view[first]], those.things.outlines[things[first]])[places]
    return gaps


@operation(needs_scale=True)
def around(run: Run, those: Those, anchor: Target, metres: float) -> Those:
    """Those within a distance of the anchor, whether one goes by their edges or by their middles."""
    require_scale(run.stage)
    those, reach = _others(those, anchor), metres / run.stage.gsd_m
    apart, bounds = _apart(run, those, anchor), anchor.bounds
    lengths = picked(those.things.sides[:, 1], those.numbers) + (bounds[:, 2:] - bounds[:, :2]).max(axis=1)[:, None]
    is_near, is_far = apart < reach / LIMIT_RATIO, apart - 0.6 * lengths > reach * LIMIT_RATIO
    return replace(those, sure=those.sure & is_near, possible=those.possible & ~is_far)


def _apart(run: Run, those: Those, anchor: Target) -> np.ndarray:
    """From middle to middle, in pixels."""
    rows = np.arange(len(run.placements))[:, None]
    middles = in_view(run.placements, picked(those.things.middles, those.numbers), rows)
    return np.asarray(np.linalg.norm(middles - anchor.middles[:, None] * run.placements.side, axis=2))


@operation()
def nearest(run: Run, those: Those, anchor: Target, place: int = 1) -> Target:
    """The nearest to the anchor, or the second nearest, whether one goes by their edges or by their middles."""
    those = _others(those, anchor)
    gaps, apart = gaps_to(those, anchor.outlines), _apart(run, those, anchor)
    by_edge, by_middle = (
        _placed(those, Amounts(those.marks, one, one, None, DISTANCE_GAP_PX, ratio), False, place)
        for one, ratio in ((gaps, DISTANCE_RATIO), (apart, 1.1))
    )
    is_clear = (by_edge == by_middle) & (gaps.min(axis=1) > DISTANCE_GAP_PX)
    working = f"; the nearest lie {_measured(run, np.sort(gaps[0])[: place + 1], 1)} away"
    return _target(run, those.things, those.marks, np.where(is_clear, by_edge, -1), working)


def measurable(run: Run, things: Things) -> np.ndarray:
    """A size or a shape takes more pixels to see than a presence does."""
    return np.asarray(things.distinct & (things.sides[:, 0] >= 1.4 * labels_on(run.stage).rules.min_object_px))


@operation()
def at_dot(run: Run, things: Things, marks: Marks) -> Target:
    """The thing that a single dot lies on."""
    require_one(marks)
    numbers = under_dots(run, things, marks)[0][:, 0]
    return _target(run, things, marks, np.where(picked(measurable(run, things), numbers), numbers, -1))


@operation()
def the_dot(run: Run, marks: Marks) -> Target:
    """A single dot itself, as an anchor."""
    require_one(marks)
    middles = np.tile(np.add(marks.points[0], 0.5) / run.placements.side, (len(run.placements), 1))
    return Target(shapely.points(dots_on_stage(run, marks)), marks, middles)


@operation()
def site(run: Run, marks: Marks, way: str, place: int = 1) -> Target:
    """Of photographed dots, the one that lies farthest `left`, `right`, `up` or `down`, or second farthest."""
    if not (marks.photo_px and 1 <= place <= len(marks.points)):
        raise InputError(f"site takes photographed dots, and a place from 1 to their number, {len(marks.points)}.")
    axis, sign = _way(way)
    ahead = sign * points_of(marks, "dot")[:, axis] / run.placements.side
    number = np.argsort(-ahead, kind="stable")[place - 1]
    is_clear = (np.abs(np.delete(ahead, number) - ahead[number]) > SITES_APART).all()
    found = computed(the_dot)(run, marks.model_copy(update={"names": ("",), "points": (marks.points[number],)}))
    outlines = found.outlines if is_clear else np.full(len(found.outlines), None)
    return replace(found, outlines=outlines, working=f", which is in photograph {marks.names[number]}")


@operation()
def reference(run: Run, target: Target) -> Target:
    """The same, described in a sentence of its own, so that the question stays short."""
    return target
