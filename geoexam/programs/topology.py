"""Steps that follow a line or a connection. Two masks can agree on a count by chance, so parts must match one to one."""

from itertools import groupby, pairwise

import cv2
import numpy as np

from geoexam.programs.interpreter import Run, operation
from geoexam.programs.masks import Mask, grown, parts_of
from geoexam.programs.measures import points_of, require_shape
from geoexam.programs.values import Amounts, Answer, Flags
from geoexam.records import Marks

_FRAME_PX = 4
"""A link that runs this near the edge of the view is too hard to see."""
_STRETCH_PX, _BORDER_PX = 12, 6
"""Along a line: the least that a surface lasts, and the most that is unsure between two."""
_SURFACE_NAMES = ("water", "vegetation", "bare or built ground")


def _along(run: Run, points: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns under a line, a pixel apart."""
    legs = pairwise(np.reshape(points, (-1, 2)))
    steps = [np.linspace(start, end, round(float(np.hypot(*(end - start)))), endpoint=False) for start, end in legs]
    u, v = np.rint(np.vstack(steps)).astype(np.int32).T
    return run.placements.on_stage(u, v)


def _lasting(rows: np.ndarray, length: int) -> np.ndarray:
    kernel = np.ones((1, length | 1), np.uint8)
    return cv2.morphologyEx(np.ascontiguousarray(rows).view(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)


def _starts(rows: np.ndarray) -> np.ndarray:
    return rows[:, 1:] & ~rows[:, :-1]


@operation(needs_scale=True)
def crossings(run: Run, surface: Mask, marks: Marks, metres: float) -> Amounts:
    """How many separate stretches of a surface, `metres` long or more, each line passes over."""
    require_shape(marks, "line")
    found = [_stretches(surface, _along(run, points), metres / run.stage.gsd_m) for points in marks.points]
    count, is_clear = np.transpose(found, (1, 2, 0))
    return Amounts(marks, np.where(is_clear, count, 0.0), np.where(is_clear, count, np.inf), None)


def _stretches(surface: Mask, where: tuple[np.ndarray, np.ndarray], least_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Their number on each placement, and whether it is beyond doubt."""
    possible = _lasting(surface.firm.possible[where], round(0.5 * least_px) + 4)  # It has been grown by two a side.
    sure = surface.sure[where] & possible
    long = _lasting(sure, round(1.3 * least_px))
    number = _starts(possible).cumsum(axis=1, dtype=np.int16)
    count = number[:, -1]
    # Each possible stretch has to hold one sure one, which is long, and somewhere more than a graze of the shore.
    rows, columns = np.nonzero((surface.firm.sure[where] & long)[:, 1:])
    holds_one = np.zeros((len(count), count.max(initial=0) + 1), bool)
    holds_one[rows, number[rows, columns]] = True
    is_clear = (holds_one.sum(axis=1) == count) & (_starts(sure).sum(axis=1) == count)
    could_hold_another = _lasting(possible & ~sure, round(least_px) + 4).any(axis=1)
    return count, is_clear & ~could_hold_another & ~possible[:, [0, -1]].any(axis=1)


@operation()
def surfaces_along(run: Run, water: Mask, vegetation: Mask, bare: Mask, marks: Marks) -> Answer:
    """The surfaces under a line, from its start to its end."""
    where = _along(run, points_of(marks, "line")[0].tolist())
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
    (start,), dots = points_of(origin, "dot"), points_of(marks, "dot")
    placements, firm = run.placements, surface.firm
    sure, possible = np.zeros((len(placements), len(dots)), bool), np.ones((len(placements), len(dots)), bool)
    for number in run.one_by_one(firm.sure[placements.on_stage(start[:1], start[1:])][:, 0]):
        inner = np.zeros((placements.side,) * 2, bool)
        inner[_FRAME_PX:-_FRAME_PX, _FRAME_PX:-_FRAME_PX] = True
        for found, layer in (
            (sure, placements.view(number, firm.sure) & inner),
            (possible, placements.view(number, firm.possible)),
        ):
            parts = parts_of(layer, diagonally=found is possible)[1]
            found[number] = parts[dots[:, 1], dots[:, 0]] == parts[start[1], start[0]]
    # A dot on the shore could be read as on either side of it.
    near = placements.on_stage(*dots.T)
    is_on, is_near = firm.firm.sure[near], firm.firm.possible[near]
    return Flags(marks, sure & is_on, possible | (is_near & ~is_on), is_on & ~possible)


@operation(needs_scale=True)
def parts(run: Run, surface: Mask, marks: Marks, square_metres: float) -> Amounts:
    """How many separate parts of a surface have at least an area inside a box."""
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
