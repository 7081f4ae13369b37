"""Steps that look for things at each of several marks."""

import numpy as np
import shapely

from geoexam.programs.interpreter import Run, operation
from geoexam.programs.objects.kinds import LIMIT_RATIO, require_scale
from geoexam.programs.objects.placing import boxes_on_stage, dots_on_stage, frames, is_known_at, picked, under_dots
from geoexam.programs.objects.targets import (
    DISTANCE_GAP_PX,
    DISTANCE_RATIO,
    SIZE_RATIO,
    Target,
    Those,
    gaps_to,
    measurable,
)
from geoexam.programs.things import Things, any_of, lie_within, widened
from geoexam.programs.values import Amounts, Flags, Unit
from geoexam.records import Marks

_CLEAR_PX, _COUNTED_CLEAR_PX = 4, 2
"""Between a box and a thing that is clearly not in it, or clearly on one side of its frame."""
_FINE_GSD_M = 4


def area_unit_of(run: Run) -> Unit:
    return "m²" if run.stage.gsd_m < _FINE_GSD_M else "ha"


def _with_lures(found: Flags, looser: Flags | None) -> Flags:
    tempting = None if looser is None else looser.sure & ~found.possible
    return Flags(found.marks, found.sure, found.possible, tempting)


def _contains(run: Run, things: Things, marks: Marks) -> Flags:
    boxes, shape = boxes_on_stage(run, marks), (len(run.placements), len(marks.points))
    around = widened(boxes, _CLEAR_PX)
    box, thing = things.tree.query(shapely.box(*around.T), "intersects")
    depth = np.minimum(things.sides[thing, 0] / 2, (boxes[box, 2:] - boxes[box, :2]).min(axis=1) / 3)
    is_in = things.sure[thing] & lie_within(widened(np.tile(things.middles[thing], 2), depth), boxes[box])
    is_in &= lie_within(things.extents[thing], frames(run.placements)[box // shape[1]])
    possible = any_of(box, len(boxes)) | ~things.is_known(around)
    return Flags(marks, any_of(box[is_in], len(boxes)).reshape(shape), possible.reshape(shape))


@operation()
def contains(run: Run, things: Things, marks: Marks) -> Flags:
    """Whether each box has a thing in it, or most of one."""
    looser = None if things.looser is None else _contains(run, things.looser, marks)
    return _with_lures(_contains(run, things, marks), looser)


@operation()
def lies_on(run: Run, things: Things, marks: Marks) -> Flags:
    """Whether each dot lies on a thing."""
    under, is_near = under_dots(run, things, marks)
    possible, looser = is_near | ~is_known_at(run, things, marks), None
    if things.looser is not None:
        under_looser, is_near_looser = under_dots(run, things.looser, marks)
        looser = Flags(marks, under_looser >= 0, is_near_looser)
        if things.looser.looser is not None:  # A patch of colour may be only a part of the object whose size is asked.
            possible |= is_near_looser & ~picked(things.looser.distinct, under_looser)
    return _with_lures(Flags(marks, under >= 0, possible), looser)


@operation(needs_scale=True)
def lies_near(run: Run, things: Things, marks: Marks, metres: float) -> Flags:
    """Whether each dot is within a distance of some part of a thing."""
    require_scale(run.stage)
    points, reach = dots_on_stage(run, marks), metres / run.stage.gsd_m
    shape, far = (len(run.placements), len(marks.points)), widened(np.tile(points, 2), 2.5 * reach)
    dot, thing = things.tree.query(shapely.box(*far.T))
    gaps = shapely.distance(shapely.points(points[dot]), things.outlines[thing]) / reach
    is_seen = things.sure[thing] & lie_within(things.extents[thing], frames(run.placements)[dot // shape[1]])
    margin = LIMIT_RATIO + 2 / reach
    is_known = things.is_known(widened(np.tile(points, 2), margin * reach))
    sure, near, tempting = (
        any_of(dot[one], len(points)) for one in (is_seen & (gaps < 1 / margin), gaps < margin, is_seen)
    )
    possible = near | ~is_known
    return Flags(marks, sure.reshape(shape), possible.reshape(shape), (tempting & ~possible).reshape(shape))


@operation()
def number_of(run: Run, things: Things, marks: Marks) -> Amounts:
    """How many things are in each box. One that is not distinct, or that lies across its frame, leaves it in doubt."""
    boxes, shape = boxes_on_stage(run, marks), (len(run.placements), len(marks.points))
    around = widened(boxes, _COUNTED_CLEAR_PX * (marks.shape != "view"))
    is_known = things.is_known(boxes)
    box, thing = things.tree.query(np.where(is_known, shapely.box(*around.T), None), "intersects")
    is_in = things.distinct[thing] & lie_within(widened(things.bounds[thing], _COUNTED_CLEAR_PX), boxes[box])
    is_in &= lie_within(things.extents[thing], frames(run.placements)[box // shape[1]])
    low = np.bincount(box[is_in], minlength=len(boxes)).astype(float)
    high = np.where(is_known & ~any_of(box[~is_in], len(boxes)), low, np.inf)
    return Amounts(marks, low.reshape(shape), high.reshape(shape), None)


def _sizes_at(run: Run, things: Things, marks: Marks, sizes: np.ndarray) -> np.ndarray:
    """The least and the most, in pixels: nought for a dot that is clearly on no thing."""
    under, is_near = under_dots(run, things, marks)
    is_off = ~is_near & is_known_at(run, things, marks)
    is_clear = is_off | picked(measurable(run, things) & things.shaped, under)
    return np.moveaxis(np.where(is_clear[..., None], picked(sizes, under), [0, np.inf]), -1, 0)


def _in_metres(run: Run, marks: Marks, sizes: np.ndarray, power: int, unit: Unit) -> Amounts:
    """Sizes can be compared without a scale, and are then in pixels."""
    low, high = sizes * run.stage.gsd_m**power
    is_scaled = "scale" not in run.stage.dates[0].chip.nominal
    return Amounts(marks, low, high, unit if is_scaled else None, ratio=SIZE_RATIO ** (0.4 + 0.3 * power))


@operation()
def area_at(run: Run, things: Things, marks: Marks) -> Amounts:
    """The area of the thing that each dot lies on."""
    return _in_metres(run, marks, _sizes_at(run, things, marks, things.areas), 2, area_unit_of(run))


@operation()
def length_at(run: Run, things: Things, marks: Marks) -> Amounts:
    return _in_metres(run, marks, _sizes_at(run, things, marks, things.lengths), 1, "m")


@operation()
def outsizes(run: Run, things: Things, target: Target, marks: Marks) -> Flags:
    """Whether each dot lies on a thing that is larger than the target."""
    assert target.things is not None and target.numbers is not None
    low, high = _sizes_at(run, things, marks, things.areas)
    least, most = np.where(target.is_clear, picked(target.things.areas, target.numbers).T, np.array([[0], [np.inf]]))[
        ..., None
    ]
    possible = SIZE_RATIO * high >= least
    return Flags(marks, low > SIZE_RATIO * most, possible, (low > 0) & ~possible)


@operation()
def distance_to(run: Run, those: Those, marks: Marks) -> Amounts:
    """From each dot to the nearest of those."""
    require_scale(run.stage)
    dots = shapely.points(dots_on_stage(run, marks)).reshape(len(run.placements), -1)
    gaps = np.stack([gaps_to(those, own) for own in dots.T], axis=1)
    low = np.where(those.is_known[:, None], gaps.min(axis=2), 0)
    high = np.where(those.sure[:, None], gaps, np.inf).min(axis=2)
    gsd_m = run.stage.gsd_m
    return Amounts(marks, low * gsd_m, high * gsd_m, "m", DISTANCE_GAP_PX * gsd_m, DISTANCE_RATIO)
