"""Steps that measure a mask at each mark, and conditions on what they find."""

from dataclasses import replace

import numpy as np

from geoexam.errors import InputError
from geoexam.programs.interpreter import Run, operation
from geoexam.programs.masks import DOT_PX, Mask
from geoexam.programs.values import Amounts, Flags, area_unit
from geoexam.records import Marks

BOXES = ("square", "rectangle", "cell", "view")
_PATCH_PX = 9


def require_shape(marks: Marks, *shapes: str) -> None:
    if marks.shape not in shapes:
        raise InputError(f"This step measures at marks of shape {' or '.join(shapes)}, and was given a {marks.shape}.")


def require_one(marks: Marks) -> None:
    if len(marks.names) != 1:
        raise InputError(f"This step is about one mark, and was given {len(marks.names)}.")


def points_of(marks: Marks, *shapes: str) -> np.ndarray:
    require_shape(marks, *shapes)
    return np.array(marks.points, np.int32)


def _shares(run: Run, mask: Mask, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From 0 to 1, of the sure and of the possible."""
    corners = run.placements.on_stage(boxes[:, 0], boxes[:, 1]), run.placements.on_stage(*(boxes[:, 2:] - 1).T)
    (top, bottom), (left, right) = ((np.minimum(*axis), np.maximum(*axis) + 1) for axis in zip(*corners, strict=True))
    pixels = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    low, high = (count / pixels for count in mask.counts(top, left, bottom, right))
    is_judged = np.minimum(boxes[:, :2], run.placements.side - boxes[:, 2:]).min(axis=1) >= mask.reach_px
    low[:, ~is_judged], high[:, ~is_judged] = 0, 1
    return low, high


@operation()
def share(run: Run, surface: Mask, marks: Marks) -> Amounts:
    """The percentage of each box that is a surface."""
    low, high = _shares(run, surface, points_of(marks, *BOXES))
    return Amounts(marks, 100 * low, 100 * high, "%", gap=10, ratio=1.22)


@operation(needs_scale=True)
def area(run: Run, surface: Mask, marks: Marks) -> Amounts:
    """The area of a surface in each box."""
    boxes = points_of(marks, *BOXES)
    whole = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1) * run.stage.gsd_m**2
    low, high = _shares(run, surface, boxes)
    return Amounts(marks, whole * low, whole * high, area_unit(run.view_m), gap=0.04 * whole.max(), ratio=1.45)


@operation(needs_scale=True)
def distance(run: Run, surface: Mask, marks: Marks) -> Amounts:
    """From each dot to the nearest part of a surface."""
    dots, gsd_m = points_of(marks, "dot"), run.stage.gsd_m
    where = run.placements.on_stage(*dots.T)
    low, high = (one[where].astype(float) for one in surface.distances)
    # Beyond the edge of the view, the nearest part may be one that the reader cannot see.
    room = np.minimum(dots, run.placements.side - dots).min(axis=1) - surface.reach_px
    high[high > room] = np.inf
    return Amounts(marks, low * gsd_m, high * gsd_m, "km" if run.view_m > 12_000 else "m", gap=5 * gsd_m, ratio=1.2)


@operation()
def on(run: Run, surface: Mask, marks: Marks) -> Flags:
    """Whether each dot lies on a surface."""
    dots = points_of(marks, "dot")
    under = surface.under_a_dot[run.placements.on_stage(*dots.T)]
    is_judged = np.minimum(dots, run.placements.side - 1 - dots).min(axis=1) >= surface.reach_px + DOT_PX
    return Flags(marks, (under == 2) & is_judged, (under > 0) | ~is_judged, demanding=by_an_edge(run, surface, dots))


def by_an_edge(run: Run, surface: Mask, dots: np.ndarray) -> np.ndarray:
    side = run.placements.side
    low, high = _shares(run, surface, np.hstack([dots - side // 60, dots + side // 60 + 1]).clip(0, side))
    around = (low + high) / 2
    return np.asarray((around > 0.15) & (around < 0.85))


def _against(run: Run, amounts: Amounts, limit: float) -> Flags:
    """Whether an amount is over a limit, by a margin that the eye can judge."""
    low, high = amounts.low, amounts.high
    if run.guessing or amounts.unit is None:
        return Flags(amounts.marks, low > limit, high > limit, demanding=(low > 0) & (low <= limit + 1))
    gap = min(amounts.gap, 0.55 * limit)
    is_near = (low > limit / 8) & (low < (min(limit + 35, 90) if amounts.unit == "%" else 2.2 * limit))
    return Flags(amounts.marks, amounts.exceeds(low, limit, gap), ~amounts.exceeds(limit, high, gap), None, is_near)


@operation()
def over(run: Run, amounts: Amounts, limit: float) -> Flags:
    """`limit` is in percent, metres or square metres."""
    return _against(run, amounts, limit)


@operation()
def at_least(run: Run, amounts: Amounts, number: int) -> Flags:
    """Of a count."""
    if amounts.unit:
        raise InputError("at_least takes a count. For any other amount, use `over`.")
    return _against(run, amounts, number - 1)


@operation()
def at_most(run: Run, amounts: Amounts, limit: float) -> Flags:
    is_over = _against(run, amounts, limit)
    return replace(is_over, sure=~is_over.possible, possible=~is_over.sure)


@operation()
def between(run: Run, amounts: Amounts, least: float, most: float) -> Flags:
    low, high = _against(run, amounts, least), _against(run, amounts, most)
    demanding = low.demanding | high.demanding
    return Flags(amounts.marks, low.sure & ~high.possible, low.possible & ~high.sure, demanding=demanding)


def require_same_marks(one: Amounts | Flags, other: Amounts | Flags) -> None:
    if one.marks != other.marks:
        raise InputError("Two steps that are combined have to be about the same marks.")


@operation()
def more(run: Run, one: Amounts, other: Amounts) -> Flags:
    """Whether one amount is greater than another at the same mark."""
    require_same_marks(one, other)
    gap = 1.5 * one.gap  # Two estimates are compared, and each may be off.
    is_mixed = np.minimum(one.low, other.low) > one.gap
    return Flags(
        one.marks, one.exceeds(one.low, other.high, gap), ~one.exceeds(other.low, one.high, gap), None, is_mixed
    )


@operation()
def both(run: Run, one: Flags, other: Flags) -> Flags:
    require_same_marks(one, other)
    possible = one.possible & other.possible
    demanding = (one.demanding & other.sure) | (other.demanding & one.sure)
    return Flags(one.marks, one.sure & other.sure, possible, (one.sure | other.sure) & ~possible, demanding)


@operation()
def either(run: Run, one: Flags, other: Flags) -> Flags:
    require_same_marks(one, other)
    return Flags(one.marks, one.sure | other.sure, one.possible | other.possible)


@operation()
def among(run: Run, amounts: Amounts, condition: Flags) -> Amounts:
    """Leaves out of a ranking the marks that do not meet a condition."""
    require_same_marks(amounts, condition)
    return replace(amounts, among=condition)


@operation()
def holds(run: Run, surface: Mask, marks: Marks) -> Flags:
    """Whether each box has a patch of a surface in it, however small a share that is."""
    boxes = points_of(marks, *BOXES)
    inner = boxes + np.array([1, 1, -1, -1])  # The drawn frame half hides a patch that lies across it.
    pixels = _shares(run, surface, inner)[0] * np.prod(inner[:, 2:] - inner[:, :2], axis=1)
    return Flags(marks, pixels > _PATCH_PX - 0.5, _shares(run, surface, boxes)[1] > 0, demanding=pixels > 0)


@operation()
def negated(run: Run, condition: Flags) -> Flags:
    """Whether a condition is false of each mark."""
    return Flags(condition.marks, ~condition.possible, ~condition.sure, demanding=condition.demanding)
