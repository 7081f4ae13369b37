"""Finds what looks like the labelled objects and has no label.

The model knows no classes, but its features tell a roof from a field. A linear fit learns the difference from the
mosaic's own labels, and what it then marks outside them is a look-alike.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio import features
from scipy import ndimage

from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.objects import Objects
from geoexam.geo import quality

_GRID = 256
_RIDGE = 0.03
_LIKENESS = 0.55
"""From 0, the mean of unlabelled ground, to 1, the mean of the labelled objects."""
_MARGIN = 0.1
"""Around a label, for eaves and lean. This and `_LEAST_WIDTH` are shares of a typical object's length."""
_LEAST_WIDTH = 0.25


def find_look_alikes(objects: Objects, tiles: Sequence[Tile]) -> list[shapely.Geometry]:
    """In columns and rows of the mosaic. With nothing to learn from, every tile is suspect as a whole."""
    cells = [np.moveaxis(tile.features()[-1], 0, -1).astype(np.float32) for tile in tiles]
    across = len(cells[0])
    shares = [
        cv2.resize(_drawn(objects.outlines, tile), (across, across), interpolation=cv2.INTER_AREA) for tile in tiles
    ]
    seen = np.array([_shrunk(tile.window.quality, across) < quality.CLOUD for tile in tiles])
    likeness = _likeness(np.array(cells), np.array(shares), seen)
    if likeness is None:
        return [tile.window.box for tile in tiles]
    return [
        patch for tile, values in zip(tiles, likeness * seen, strict=True) for patch in _patches(objects, tile, values)
    ]


def _likeness(cells: np.ndarray, shares: np.ndarray, seen: np.ndarray) -> np.ndarray | None:
    inside, outside = seen & (shares > 0.5), seen & (shares == 0)
    if not inside.any() or not outside.any():
        return None
    centred = cells[seen] - cells[seen].mean(axis=0)
    spread = (centred.T @ centred).astype(np.float64) / len(centred)
    spread += (_RIDGE * spread.diagonal().mean() + 1e-9) * np.eye(len(spread))
    ground, contrast = cells[outside].mean(axis=0), cells[inside].mean(axis=0) - cells[outside].mean(axis=0)
    direction = np.linalg.solve(spread, contrast).astype(np.float32)
    scale = float(contrast @ direction)
    return (cells - ground) @ direction / scale if scale > 0 else None


def _patches(objects: Objects, tile: Tile, likeness: np.ndarray) -> list[shapely.Geometry]:
    length = objects.typical_length
    labelled = _drawn(shapely.buffer(objects.outlines[objects.near(tile.window.box, length)], _MARGIN * length), tile)
    marked = (cv2.resize(likeness, (_GRID, _GRID), interpolation=cv2.INTER_LINEAR) > _LIKENESS) & (labelled == 0)
    radius = _LEAST_WIDTH * length / 2 * _GRID / tile.window.side
    cores = ndimage.distance_transform_edt(marked) > radius
    if not cores.any():
        return []
    thick = ndimage.distance_transform_edt(~cores) <= radius
    found = features.shapes(thick.astype(np.uint8), thick, transform=_transform(tile))
    return [shapely.geometry.shape(patch) for patch, _ in found]


def _transform(tile: Tile) -> Affine:
    step = tile.window.side / _GRID
    return Affine(step, 0, tile.window.column, 0, step, tile.window.row)


def _drawn(outlines: np.ndarray, tile: Tile) -> np.ndarray:
    here = list(outlines[shapely.intersects(outlines, tile.window.box)])
    return features.rasterize(here, (_GRID, _GRID), transform=_transform(tile), dtype="float32")


def _shrunk(codes: np.ndarray, across: int) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(codes), (across, across), interpolation=cv2.INTER_NEAREST)
