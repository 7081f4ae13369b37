"""Steps that alter the ground in thought, and ask what would follow."""

from collections.abc import Callable

import cv2
import numpy as np

from geoexam.programs.interpreter import Run, computed, operation
from geoexam.programs.masks import Mask
from geoexam.programs.measures import at_most, by_an_edge, distance, on, points_of, require_one
from geoexam.programs.topology import FRAME_PX
from geoexam.programs.values import Flags
from geoexam.records import Marks

_SPREAD_DOUBT = 0.3
"""The share by which a reader may misjudge how far something spreads, where that closes a gap."""
_ASHORE_PX = 4
"""How far a barrier has to run on past the edge of what it blocks, and a point to lie from it."""
_Ways = tuple[np.ndarray, np.ndarray]
"""Of one view: where one can surely pass, and where one possibly can."""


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


def _reached(ways: np.ndarray, start: np.ndarray, dots: np.ndarray, neighbours: int) -> np.ndarray:
    if not ways[start[1], start[0]]:
        return np.zeros(len(dots), bool)
    filled = np.array(ways, np.uint8, order="C")
    cv2.floodFill(filled, None, (int(start[0]), int(start[1])), (2,), flags=neighbours)
    return np.asarray(filled[dots[:, 1], dots[:, 0]] == 2)


def _cut_off(run: Run, ground: Mask, origin: Marks, marks: Marks, alter: Callable[[int, _Ways], _Ways]) -> Flags:
    """Dots that can be reached over `ground` now, and that would still lie on it but be out of reach."""
    require_one(origin)
    (start,), dots, placements = points_of(origin, "dot"), points_of(marks, "dot"), run.placements
    firm, inside = ground.firm, np.pad(np.ones((placements.side - 2 * FRAME_PX,) * 2, bool), FRAME_PX)
    sure, possible = np.zeros((len(placements), len(dots)), bool), np.ones((len(placements), len(dots)), bool)
    spared, where = sure.copy(), placements.on_stage(*dots.T)
    is_on, is_near = firm.firm.sure[where], firm.firm.possible[where]
    for number in run.one_by_one(firm.firm.sure[placements.on_stage(start[:1], start[1:])][:, 0]):
        now = placements.view(number, firm.sure) & inside, placements.view(number, firm.possible)
        then = alter(number, now)
        if not then[0][start[1], start[0]]:
            continue
        (was, may_have_been), (is_still, may_still_be) = (
            (_reached(surely, start, dots, 4), _reached(possibly, start, dots, 8)) for surely, possibly in (now, then)
        )
        stays, may_stay = (one[dots[:, 1], dots[:, 0]] for one in then)
        sure[number], possible[number] = was & stays & ~may_still_be, may_have_been & may_stay & ~is_still
        spared[number] = is_still
    # A dot on the shore could be read as on either side of it.
    possible |= is_near & ~is_on
    return Flags(marks, sure & is_on, possible, spared & ~possible, by_an_edge(run, ground, dots), is_on)


@operation()
def severed(run: Run, surface: Mask, origin: Marks, barrier: Marks, marks: Marks) -> Flags:
    """Whether each dot is joined to another by a surface now, and would not be if one straight line were a wall."""
    require_one(barrier)
    ends, side = points_of(barrier, "line").reshape(-1, 2)[[0, -1]].astype(float), run.placements.side
    length = np.hypot(*(ends[1] - ends[0]))
    y, x = np.ogrid[-ends[0, 1] : side - ends[0, 1], -ends[0, 0] : side - ends[0, 0]]
    across, down = (ends[1] - ends[0]) / length
    along, beside = x * across + y * down, np.abs(y * across - x * down)
    longest = (beside < 2 * _ASHORE_PX) & (along > -2 * _ASHORE_PX) & (along < length + 2 * _ASHORE_PX)
    shortest = (beside < 1) & (along > _ASHORE_PX) & (along < length - _ASHORE_PX)
    dots = points_of(marks, "dot")
    found = _cut_off(run, surface, origin, marks, lambda _, now: (now[0] & ~longest, now[1] & ~shortest))
    found.possible[:, longest[dots[:, 1], dots[:, 0]]] = True
    return found


@operation(needs_scale=True)
def stranded(run: Run, surface: Mask, origin: Marks, marks: Marks, metres: float) -> Flags:
    """Whether each dot would be spared if a surface spread by `metres`, but lose its way around it to another dot."""
    reach = metres / run.stage.gsd_m

    def spread(number: int, now: _Ways) -> _Ways:
        # From what is in the view alone, as the reader has it.
        least, most = (
            cv2.distanceTransform(
                np.ascontiguousarray(~run.placements.view(number, one)).view(np.uint8),
                cv2.DIST_L2,
                cv2.DIST_MASK_PRECISE,
            ).round()
            for one in (surface.possible, surface.sure)
        )
        return now[0] & (least > (1 + _SPREAD_DOUBT) * reach), now[1] & (most > (1 - _SPREAD_DOUBT) * reach)

    return _cut_off(run, ~surface, origin, marks, spread)
