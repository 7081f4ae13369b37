"""Steps that alter the ground in thought, and ask what would follow."""

from dataclasses import replace

import cv2
import numpy as np

from geoexam.programs.interpreter import Run, computed, operation
from geoexam.programs.masks import Mask
from geoexam.programs.measures import at_most, by_an_edge, distance, on, points_of, require_one
from geoexam.programs.topology import FRAME_PX
from geoexam.programs.values import Flags
from geoexam.records import Marks

_CLEAR_PX = 6
"""How far from a barrier a point or a way round has to lie."""
_VIEWS_TRIED = 64


@operation(needs_scale=True)
def overrun(run: Run, surface: Mask, ground: Mask, marks: Marks, metres: float) -> Flags:
    """Whether each dot lies on `ground` now, and would be covered if `surface` spread by `metres`."""
    lies, away = computed(on)(run, ground, marks), computed(distance)(run, surface, marks)
    near = computed(at_most)(run, away, metres)
    spared = lies.sure & ~near.possible
    return Flags(
        marks,
        lies.sure & near.sure,
        lies.possible & near.possible,
        spared & near.demanding,
        lies.sure & near.demanding,
        lies.sure,
        lambda: f"they lie this far from it: {away.told()}",
    )


@operation(needs_scale=True)
def overrun_only_by_more(run: Run, surface: Mask, ground: Mask, marks: Marks, smaller: float, larger: float) -> Flags:
    """Whether each dot would be covered if a surface spread by the `larger` number of metres, but not the `smaller`."""
    small, large = (computed(overrun)(run, surface, ground, marks, metres) for metres in (smaller, larger))
    return replace(large, sure=large.sure & ~small.possible, possible=large.possible & ~small.sure, tempting=small.sure)


def _reached(ways: np.ndarray, start: np.ndarray, dots: np.ndarray, neighbours: int) -> np.ndarray:
    filled = np.array(ways, np.uint8, order="C")
    if filled[start[1], start[0]]:
        cv2.floodFill(filled, None, (int(start[0]), int(start[1])), (2,), flags=neighbours)
    return np.asarray(filled[dots[:, 1], dots[:, 0]] == 2)


def _wall(barrier: Marks, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The most ground that a reader could take a line to block, and the least."""
    start, end = points_of(barrier, "line").reshape(-1, 2)[[0, -1]]
    length = np.hypot(*(end - start))
    y, x = np.ogrid[-start[1] : side - start[1], -start[0] : side - start[0]]
    across, down = (end - start) / length
    beyond, beside = np.abs(x * across + y * down - length / 2) - length / 2, np.abs(y * across - x * down)
    return (beside < _CLEAR_PX) & (beyond < _CLEAR_PX), (beside < 1) & (beyond < -1)


@operation()
def severed(run: Run, surface: Mask, origin: Marks, barrier: Marks, marks: Marks) -> Flags:
    """Whether each dot is joined to another by a surface now, and would not be if one straight line were a wall."""
    require_one(origin)
    require_one(barrier)
    (start,), dots, placements = points_of(origin, "dot"), points_of(marks, "dot"), run.placements
    firm, inside = surface.firm, np.pad(np.ones((placements.side - 2 * FRAME_PX,) * 2, bool), FRAME_PX)
    most, least = _wall(barrier, placements.side)
    sure, possible = np.zeros((len(placements), len(dots)), bool), np.ones((len(placements), len(dots)), bool)
    for number in run.one_by_one(firm.firm.sure[placements.on_stage(start[:1], start[1:])][:, 0], _VIEWS_TRIED):
        surely, possibly = placements.view(number, firm.sure) & inside, placements.view(number, firm.possible)
        sure[number] = _reached(surely, start, dots, 4) & ~_reached(possibly & ~least, start, dots, 8)
        possible[number] = _reached(possibly, start, dots, 8) & ~_reached(surely & ~most, start, dots, 4)
    where = placements.on_stage(*dots.T)
    is_on, is_near, is_walled = firm.firm.sure[where], firm.firm.possible[where], most[dots[:, 1], dots[:, 0]]
    possible |= (is_near & ~is_on) | is_walled  # Such a dot could be read as on either side.
    return Flags(marks, sure & is_on & ~is_walled, possible, is_on & ~possible, by_an_edge(run, surface, dots))
