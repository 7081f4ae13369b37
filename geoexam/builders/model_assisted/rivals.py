"""Finds what could be taken for one of a class and has no label, and measures how surely it does.

The model knows no classes, but its features tell a roof from a field. A linear fit learns the difference from the
city's own labels. Labels that are held back in turn show how unlike the rest an object of the class can be.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio import features

from geoexam.builders.model_assisted.model import Tile
from geoexam.geo import quality

_GRID, _FOLDS, _ROUNDS, _RIDGE = 256, 4, 2, 0.1
_FOUND = 0.98
"""The share of the held-back labels that must count as alike."""
_TELLING_SHARE = 1 / 3
"""Of an object: a rival on this much of it puts it in doubt."""
_LEAST_LIKENESS, _MOST_LIKENESS, _CLOSE_LIKENESS = 0.2, 0.3, 0.55
"""From 0, the mean of other ground, to 1, the mean of the labelled objects."""
_FEWEST_LABELS = 20
_EAVES, _LEAST_WIDTH = 1.5, 3
"""In steps of the grid. They do not grow with the labelled objects, since what labels lack is often a shed."""


@dataclass(frozen=True)
class Lesson:
    """One tile with its labels, in columns and rows of its mosaic."""

    tile: Tile
    examples: np.ndarray
    """The outlines that surely show an object."""
    labelled: np.ndarray


@dataclass(frozen=True)
class Likeness:
    maps: dict[Tile, np.ndarray]
    threshold: float
    is_reliable: bool
    """Whether nearly every object that lacked a label would pass the threshold."""


def learn(lessons: Sequence[Lesson]) -> Likeness | None:
    """None where there is too little to learn from."""
    levels = [lesson.tile.features()[-1] for lesson in lessons]
    across = levels[0].shape[-1]
    cells = np.concatenate([level.reshape(len(level), -1).T for level in levels]).astype(np.float32)
    cells -= cells.mean(axis=0)
    numbers: dict[bytes, int] = {}  # An object in two tiles is held back from both.
    owners = np.concatenate([_owners(lesson, across, numbers).ravel() for lesson in lessons])
    is_other = np.concatenate([_unlabelled(lesson, across).ravel() for lesson in lessons])
    if len(np.unique(owners)) <= _FEWEST_LABELS or not is_other.any():
        return None
    spread = (cells.T @ cells).astype(np.float64) / len(cells)
    whitening = np.linalg.inv(spread + (_RIDGE * spread.diagonal().mean() + 1e-9) * np.eye(len(spread)))
    held_back = []
    for fold in range(_FOLDS):
        is_held = (owners > 0) & (owners % _FOLDS == fold)
        likeness = _fitted(cells, whitening, (owners > 0) & ~is_held, is_other | is_held)
        held_back += [
            np.quantile(likeness[owners == owner], 1 - _TELLING_SHARE) for owner in np.unique(owners[is_held])
        ]
    needed, likeness = float(np.quantile(held_back, 1 - _FOUND)), _fitted(cells, whitening, owners > 0, is_other)
    maps = dict(zip((lesson.tile for lesson in lessons), likeness.reshape(-1, across, across), strict=True))
    return Likeness(maps, float(np.clip(needed, _LEAST_LIKENESS, _MOST_LIKENESS)), needed >= _LEAST_LIKENESS)


def _fitted(cells: np.ndarray, whitening: np.ndarray, is_example: np.ndarray, is_other: np.ndarray) -> np.ndarray:
    """Other ground holds the objects that lack a label, so what looks like one is left out of the next round."""
    likeness = np.zeros(len(cells), np.float32)
    for _ in range(_ROUNDS):
        is_ground = is_other & (likeness < _CLOSE_LIKENESS)
        example, ground = (which.astype(np.float32) @ cells / max(1, which.sum()) for which in (is_example, is_ground))
        direction = (whitening @ (example - ground)).astype(np.float32)
        likeness = (cells @ direction - ground @ direction) / max(float((example - ground) @ direction), 1e-9)
    return likeness


def _owners(lesson: Lesson, across: int, numbers: dict[bytes, int]) -> np.ndarray:
    """For each cell, the number of the example that its middle lies on, or 0."""
    shapes = [(one, numbers.setdefault(one.wkb, len(numbers) + 1)) for one in lesson.examples]
    return _drawn(shapes, lesson.tile, across)


def _unlabelled(lesson: Lesson, across: int) -> np.ndarray:
    codes = cv2.resize(np.ascontiguousarray(lesson.tile.window.quality), (across,) * 2, interpolation=cv2.INTER_NEAREST)
    return np.asarray((_drawn(list(lesson.labelled), lesson.tile, across, True) == 0) & (codes < quality.CLOUD))


def rivals_in(lesson: Lesson, likeness: Likeness, declared: shapely.Geometry) -> list[shapely.Geometry]:
    """The outlines of all that is alike, beyond the eaves of the labels, and no mere sliver.

    Where the labels are `declared` complete, it takes a close likeness to doubt them.
    """
    tile = lesson.tile
    least = np.where(_drawn([declared] if declared else [], tile, _GRID), _CLOSE_LIKENESS, likeness.threshold)
    is_alike = cv2.resize(likeness.maps[tile], (_GRID, _GRID), interpolation=cv2.INTER_LINEAR) > least
    is_beyond = _drawn(list(shapely.buffer(lesson.labelled, _EAVES * tile.window.side / _GRID)), tile, _GRID) == 0
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_LEAST_WIDTH,) * 2)
    cores = cv2.morphologyEx((is_alike & is_beyond).astype(np.uint8), cv2.MORPH_OPEN, brush)
    # A rival runs on under the eaves, so that a label that it is attached to does not seem to stand apart.
    is_under_eaves = is_alike & ~is_beyond & (_drawn(list(lesson.labelled), tile, _GRID) == 0)
    thick = cores | (cv2.dilate(cores, brush, iterations=2) & is_under_eaves)
    patches = features.shapes(thick, thick > 0, transform=_transform(tile, _GRID))
    return [shapely.geometry.shape(patch).simplify(tile.window.side / _GRID) for patch, _ in patches]


def _transform(tile: Tile, across: int) -> Affine:
    step = tile.window.side / across
    return Affine(step, 0, tile.window.column, 0, step, tile.window.row)


def _drawn(shapes: Sequence[object], tile: Tile, across: int, all_touched: bool = False) -> np.ndarray:
    if not shapes:
        return np.zeros((across, across), np.int32)
    transform = _transform(tile, across)
    return features.rasterize(shapes, (across, across), transform=transform, all_touched=all_touched, dtype="int32")
