"""The step that finds a patch in a grid, by how alike they look."""

import math

import cv2
import numpy as np

from geoexam.facts import Drop
from geoexam.geo import bands
from geoexam.io.memory import cache_of_pixels
from geoexam.programs.interpreter import Run, operation
from geoexam.programs.measures import points_of
from geoexam.programs.stage import MEASURING, Placements, Stage, oriented
from geoexam.programs.values import Answer
from geoexam.records import Marks, ShortAnswer

_THUMBNAIL_PX = 16
LEAST_CONTRAST = 11
"""In display steps, of the thumbnail: a patch needs shapes larger than its texture for the eye to search by."""
_FEW_CELLS, _VIEWS_TRIED, _ENOUGH = 25, 48, 12
_LEAST_LIKENESS, _LEAST_LEAD = 0.7, 0.25


def bands_of(stage: Stage, date: int, false_colour: bool) -> tuple[str, ...]:
    roles = stage.dates[date].chip.bands
    found = bands.FALSE_COLOUR if false_colour else bands.natural(roles)
    if not found or not set(found) <= set(roles):
        raise Drop("no_near_infrared" if false_colour else "no_true_colour")
    return found


@cache_of_pixels(4)
def brightness(stage: Stage, date: int, false_colour: bool) -> np.ndarray:
    surfaces, where = stage.part(date)
    return surfaces.brightness(bands_of(stage, date, false_colour))[where]


def _thumbnails(placements: Placements, number: int, layer: np.ndarray, across: int) -> np.ndarray:
    """Of each cell of a placement's grid, in reading order."""
    x, y, side, size = placements.x[number], placements.y[number], placements.side, across * _THUMBNAIL_PX
    small = cv2.resize(layer[y : y + side, x : x + side], (size, size), interpolation=cv2.INTER_AREA)
    cells = oriented(small, int(placements.orientation[number])).reshape(across, _THUMBNAIL_PX, across, _THUMBNAIL_PX)
    return cells.swapaxes(1, 2).reshape(-1, _THUMBNAIL_PX, _THUMBNAIL_PX).astype(float)


def _unit(thumbnails: np.ndarray) -> np.ndarray:
    centred = (rows := thumbnails.reshape(len(thumbnails), -1)) - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1)


@operation()
def patch_cell(run: Run, marks: Marks, turned: int = 0, false_colour: int = 0, date: int = 0) -> Answer:
    """Which cell a second image shows: maybe turned or mirrored, in false colour, or on another date."""
    cells, placements = points_of(marks, "cell"), run.placements
    with MEASURING:
        shown, source = brightness(run.stage, 0, False), brightness(run.stage, date, bool(false_colour))
    keys: dict[int, str] = {}
    dull: set[int] = set()
    scores = {}
    across = math.isqrt(len(cells))
    for number in range(min(len(placements), _VIEWS_TRIED)):
        if len(keys.keys() - dull) >= (_ENOUGH if len(cells) <= _FEW_CELLS else _ENOUGH // 2):
            break
        cell = placements.patch[number] // 8 % len(cells)
        left, top, right, bottom = cells[cell]
        crop = np.ascontiguousarray(placements.view(number, source)[top:bottom, left:right])
        patch = cv2.resize(crop, (_THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA).astype(float)
        if patch.std() < LEAST_CONTRAST:
            continue
        thumbnails = _thumbnails(placements, number, shown, across)
        in_view, contrasts = _unit(thumbnails), thumbnails.std(axis=(1, 2))
        # In a large grid, the boldest shapes catch the eye with no search.
        if len(cells) > _FEW_CELLS and (contrasts > contrasts[cell]).sum() < (contrasts > LEAST_CONTRAST).sum() / 2:
            dull.add(number)
        likeness = (in_view @ _unit(np.array([oriented(patch, one) for one in range(8 if turned else 1)])).T).max(
            axis=1
        )
        own, rival = likeness[cell], np.delete(likeness, cell).max()
        if own >= max(_LEAST_LIKENESS, rival + _LEAST_LEAD):
            keys[number], scores[number] = marks.names[cell], (own, rival)

    def why(number: int) -> str:
        turn = placements.patch[number] % 8 if turned else 0
        how = f", {_TURNS[turn]}" if turn else ""
        own, rival = scores[number]
        return (
            f"The patch is cell {keys[number]}{how}. Its brightness correlates with that cell's at {own:.2f}, "
            f"and with no other cell's above {rival:.2f}."
        )

    return Answer(keys, ShortAnswer(kind="name", names=marks.names), why, lambda number: [keys[number]], dull)


_TURNS = (
    "as it is",
    "mirrored left to right",
    "mirrored top to bottom",
    "turned by half",
    "mirrored about the diagonal from the top left",
    "turned a quarter anticlockwise",
    "turned a quarter clockwise",
    "mirrored about the diagonal from the top right",
)
