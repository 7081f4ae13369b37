"""Steps that follow a line or a connection. Masks can agree on a count by chance, so parts must match one to one."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import cv2
import numpy as np

from geoexam.programs.interpreter import Run, computed, operation
from geoexam.programs.masks import Mask, grown, parts_of
from geoexam.programs.measures import by_an_edge, on, points_of, require_one, require_shape
from geoexam.programs.values import Amounts, Answer, Flags
from geoexam.records import Marks

FRAME_PX = 4
"""A link that runs this near the edge of the view is too hard to see."""
_STRETCH_PX, _BORDER_PX = 12, 6
"""Along a line: the least that a surface lasts, and the most that is unsure between two."""
_SURFACE_NAMES = ("water", "vegetation", "bare or built ground")


def _along(run: Run, lines: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns under lines of about one length, a pixel apart: a row for each placement and line."""
    bends = np.reshape(lines, (len(lines), -1, 2))
    steps = np.rint(np.linalg.norm(np.diff(bends, axis=1), axis=2).max(axis=0)).astype(int)
    legs = [np.linspace(bends[:, leg], bends[:, leg + 1], count, False, axis=1) for leg, count in enumerate(steps)]
    rows, columns = run.placements.on_stage(*np.rint(np.hstack(legs)).astype(np.int32).reshape(-1, 2).T)
    return rows.reshape(-1, steps.sum()), columns.reshape(-1, steps.sum())


def _lasting(rows: np.ndarray, length: int) -> np.ndarray:
    kernel, pixels = np.ones((1, length | 1), np.uint8), np.ascontiguousarray(rows).view(np.uint8)
    return cv2.morphologyEx(pixels, cv2.MORPH_OPEN, kernel, borderValue=(0,)).view(bool)


def _starts(rows: np.ndarray) -> np.ndarray:
    """Where each stretch begins, in the rows laid end to end."""
    first = rows.copy()
    first[:, 1:] &= ~rows[:, :-1]
    return np.flatnonzero(first)


@operation(needs_scale=True)
def crossings(run: Run, surface: Mask, marks: Marks, metres: float) -> Amounts:
    """How many separate stretches of a surface, `metres` long or more, each line passes over."""
    require_shape(marks, "line")
    least, (rows, columns) = metres / run.stage.gsd_m, _along(run, marks.points)
    depth, length = surface.depth.take(rows * surface.depth.shape[1] + columns), rows.shape[1]
    possible = _lasting(depth > 0, round(0.5 * least) + 2)  # It has been grown by two pixels a side.
    sure = (depth > 1) & possible
    stretches = _starts(possible)

    def in_each(starts: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(stretches, starts, "right") - 1, minlength=len(stretches))

    # A line hides what it lies on, so a stretch counts only if the surface shows on both sides of it.
    counts = in_each(_starts(_lasting(possible & (depth > 2), round(least)))) > 0
    could_be_more = (in_each(_starts(sure)) > 1) | (in_each(_starts(_lasting(possible & ~sure, round(least) + 4))) > 0)
    low, doubts = (np.bincount(stretches // length, one, len(rows)) for one in (counts, could_be_more))
    high = np.where(doubts > 0, np.inf, np.bincount(stretches // length, minlength=len(rows)))
    return Amounts(marks, low.reshape(len(run.placements), -1), high.reshape(len(run.placements), -1), None)


@operation()
def ends_on(run: Run, surface: Mask, marks: Marks) -> Flags:
    """Whether both ends of each line lie on a surface."""
    points = points_of(marks, "line")
    first, last = (
        computed(on)(run, surface, marks.model_copy(update={"shape": "dot", "points": ends}))
        for ends in (points[:, :2], points[:, -2:])
    )
    return Flags(marks, first.sure & last.sure, first.possible & last.possible, None, first.demanding | last.demanding)


@operation()
def surfaces_along(run: Run, water: Mask, vegetation: Mask, bare: Mask, marks: Marks) -> Answer:
    """The surfaces under a line, from its start to its end."""
    require_one(marks)
    where = _along(run, points_of(marks, "line").tolist())
    kinds = [one.sure[where] for one in (water, vegetation, bare)]
    lasting = [_lasting(one, _STRETCH_PX) for one in kinds]
    known = np.any(lasting, axis=0)
    is_clear = ~_lasting(~known, _BORDER_PX + 1).any(axis=1) & (known == np.any(kinds, axis=0)).all(axis=1)
    keys, lengths = {}, {}
    for number in np.flatnonzero(is_clear & known[:, [0, -1]].all(axis=1)).tolist():
        codes = np.argmax([one[number] for one in lasting], axis=0)
        runs = [(code, len(list(same))) for code, same in groupby(np.where(known[number], codes, -1)) if code >= 0]
        # The same surface twice running has something unsure between, such as a road.
        if all(one != other for (one, _), (other, _) in pairwise(runs)):
            keys[number] = ", then ".join(_SURFACE_NAMES[code] for code, _ in runs).capitalize()
            lengths[number] = [f"{length} pixels of {_SURFACE_NAMES[code]}" for code, length in runs]
    dull = {number for number in keys if not 2 <= len(lengths[number]) <= 4}
    return Answer(
        keys, None, lambda number: f"The line surely passes over {', then '.join(lengths[number])}.", dull=dull
    )


@operation()
def joined(run: Run, surface: Mask, origin: Marks, marks: Marks) -> Flags:
    """Whether each dot can be reached from another without leaving a surface, or the view."""
    require_one(origin)
    (start,), dots = points_of(origin, "dot"), points_of(marks, "dot")
    placements, firm, side = run.placements, surface.firm, run.placements.side
    sure, possible = np.zeros((len(placements), len(dots)), bool), np.ones((len(placements), len(dots)), bool)
    near, (rows, columns) = placements.on_stage(*dots.T), placements.on_stage(start[:1], start[1:])
    for number in run.one_by_one(firm.firm.sure[rows, columns][:, 0]):
        for found, layer, frame, neighbours in ((sure, firm.sure, FRAME_PX, 4), (possible, firm.possible, 0, 8)):
            left, top = placements.x[number] + frame, placements.y[number] + frame
            view = layer[top : top + side - 2 * frame, left : left + side - 2 * frame].astype(np.uint8)
            seed = int(columns[number, 0] - left), int(rows[number, 0] - top)
            cv2.floodFill(view, None, seed, (2,), flags=neighbours)
            found[number] = view[near[0][number] - top, near[1][number] - left] == 2
    # A dot on the shore could be read as on either side of it.
    is_on, is_near = firm.firm.sure[near], firm.firm.possible[near]
    return Flags(marks, sure & is_on, possible | (is_near & ~is_on), is_on & ~possible, by_an_edge(run, surface, dots))


@operation(needs_scale=True)
def parts(run: Run, surface: Mask, marks: Marks, square_metres: float) -> Amounts:
    """How many separate parts of a surface have at least an area inside a box."""
    require_one(marks)
    ((left, top, right, bottom),) = points_of(marks, "square", "rectangle", "view")
    least = square_metres / run.stage.gsd_m**2
    low, high = np.zeros((len(run.placements), 1)), np.full((len(run.placements), 1), np.inf)
    corner = run.placements.on_stage(np.array([(left + right) // 2]), np.array([(top + bottom) // 2]))
    for number in run.one_by_one(surface.distances[1][corner][:, 0] < (right - left) / 2):
        sure, possible = (
            run.placements.view(number, one)[top:bottom, left:right] for one in (surface.sure, surface.possible)
        )
        (_, inner), (count, outer) = parts_of(sure, diagonally=False), parts_of(grown(possible))
        owner = np.zeros(inner.max() + 1, int)
        owner[inner] = outer
        largest = np.zeros(count)
        np.maximum.at(largest, owner[1:], np.bincount(inner.ravel())[1:])
        sizes = np.bincount(outer[possible], minlength=count)
        # What is left of a possible part beside its largest sure one could hold another.
        rest = (
            np.bincount(outer[possible & ~grown(sure, 3)], minlength=count)
            + np.bincount(outer[sure], minlength=count)
            - largest
        )
        counted = largest[1:] >= 1.4 * least
        if (np.where(counted, rest[1:], sizes[1:]) < 0.7 * least).all():
            low[number] = high[number] = counted.sum()
    return Amounts(marks, low, high, None)
