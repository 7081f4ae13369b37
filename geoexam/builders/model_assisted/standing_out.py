"""Picks, from the masks of a survey, the things that any viewer would outline alike. Nobody knows what they are."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import shapely

from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.model_assisted.survey import Found, iou, surveyed
from geoexam.geo.visibility import outline_fit, pixels_in
from geoexam.records import Rules
from geoexam.shapes import Thing

_LIKELY_SCORE, _LIKELY_CONVEXITY, _SAME_IOU = 0.6, 0.75, 0.75
_SURE_SCORE, _SURE_STABILITY, _SURE_CONVEXITY, _SURE_FIT = 0.8, 0.85, 0.85, 0.5
_UNLIKE, _SURROUNDED, _DARKEST = 35, 0.7, 75
_KIN, _MOST_KIN_AROUND, _KIN_TO_GROUND = 0.4, 0.1, 0.55
"""Likeness in the model's features, where that of a thing's own cells is 1; and a share of the cells around it."""


def standing_out(
    tiles: Sequence[Tile], rgb: np.ndarray, rules: Rules
) -> Iterator[tuple[Found, shapely.Geometry | None]]:
    """Each plain thing on the tiles of one mosaic, with whatever adjoins it that could be more of it."""
    surveys = {tile: surveyed(tile) for tile in tiles}
    cells_of = cache(lambda tile: _Cells(tile, surveys[tile]))
    found = [one for points in surveys.values() for masks in points for one in masks]
    for one in _wholes(_likely_things(found, rules)):
        if _is_plain(one, rgb, rules):
            cells = cells_of(one.tile)
            if (likeness := cells.likeness_to(one.outline)) is not None and not cells.is_ground(likeness):
                yield one, cells.kin_around(one.outline, likeness)


def _likely_things(found: Sequence[Found], rules: Rules) -> list[Found]:
    """The best mask of each compact thing, whether it is a whole or a part."""
    whole = (one for one in found if one.mask.score >= _LIKELY_SCORE and one.is_whole)
    masks = [
        one
        for one in sorted(whole, key=lambda one: -one.mask.score)
        if one.outline.area >= max(rules.min_object_px**2, _LIKELY_CONVEXITY * one.outline.convex_hull.area)
    ]
    outlines = np.array([one.outline for one in masks], object)
    tree, is_repeat, best = shapely.STRtree(outlines), np.zeros(len(masks), bool), []
    for index, one in enumerate(masks):
        if not is_repeat[index]:
            near = tree.query(one.outline)
            is_repeat[near[iou(outlines[near], one.outline) >= _SAME_IOU]] = True
            best.append(one)
    return best


def _wholes(things: Sequence[Found]) -> list[Found]:
    outlines = np.array([one.outline for one in things], object)
    areas, (part, whole) = shapely.area(outlines), shapely.STRtree(outlines).query(outlines, "intersects")
    shared = shapely.area(shapely.intersection(outlines[part], outlines[whole]))
    parts = set(part[(areas[whole] > areas[part]) & (shared > areas[part] / 2)].tolist())
    return [one for index, one in enumerate(things) if index not in parts]


def _is_plain(one: Found, rgb: np.ndarray, rules: Rules) -> bool:
    """Shadows and foliage are left out, and so is what is small: its mask takes in its shadow."""
    thing, outline = Thing("", one.outline), one.outline
    if one.mask.score < _SURE_SCORE or one.mask.stability < _SURE_STABILITY or thing.width < 2 * rules.min_object_px:
        return False
    if outline.area < _SURE_CONVEXITY * outline.convex_hull.area or outline_fit(rgb, thing) < _SURE_FIT:
        return False
    inside = pixels_in(rgb, outline.buffer(-0.1 * thing.width))
    around = pixels_in(rgb, outline.buffer(0.35 * thing.width).difference(outline.buffer(0.1 * thing.width)))
    if not (len(inside) and len(around)):
        return False
    red, green, blue = colour = np.median(inside, axis=0)
    if colour.max() < _DARKEST or (green >= max(red - 5, blue) and 2 * green - red - blue > 0.08 * colour.sum()):
        return False
    return bool(np.mean(np.linalg.norm(around - colour, axis=1) > _UNLIKE) >= _SURROUNDED)


class _Cells:
    """A tile's deepest features, as directions from their mean."""

    def __init__(self, tile: Tile, survey: Sequence[Sequence[Found]]) -> None:
        level, window = tile.features()[-1].astype(np.float32), tile.window
        values = level.reshape(len(level), -1).T
        values = values - values.mean(axis=0)
        self.values = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)
        across = level.shape[-1]
        self.side = window.side / across
        rows, columns = (np.indices((across, across)).reshape(2, -1) + 0.5) * self.side
        self.x, self.y = window.column + columns, window.row + rows
        endless = (masks[0].prompt for masks in survey if not any(_is_something(one) for one in masks))
        self.ground = [int(y / self.side) * across + int(x / self.side) for x, y in endless]

    def likeness_to(self, outline: shapely.Geometry) -> np.ndarray | None:
        own = self.values[shapely.contains_xy(outline, self.x, self.y)]
        return self.values @ (mean := own.mean(axis=0)) / max(float(mean @ mean), 1e-9) if len(own) else None

    def is_ground(self, likeness: np.ndarray) -> bool:
        """Whether it is made of what the open ground is, as a walled yard is."""
        return bool(self.ground) and bool(np.percentile(likeness[self.ground], 95) >= _KIN_TO_GROUND)

    def kin_around(self, outline: shapely.Geometry, likeness: np.ndarray) -> shapely.Geometry | None:
        reach = outline.buffer(1.6 * self.side)
        # A cell on the outline itself has seen both sides.
        is_around = shapely.contains_xy(reach.difference(outline.buffer(0.6 * self.side)), self.x, self.y)
        is_kin = is_around & (likeness > _KIN)
        if is_kin.sum() <= _MOST_KIN_AROUND * is_around.sum():
            return None
        kin = shapely.multipoints(np.column_stack([self.x, self.y])[is_kin]).buffer(1.7 * self.side, quad_segs=2)
        return kin.intersection(reach).difference(outline).simplify(1)


def _is_something(one: Found) -> bool:
    return bool(one.mask.ring) and one.mask.score >= _LIKELY_SCORE
