"""Proposes objects where there are no labels. The model gives them no class, and nobody has seen them yet."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.retired.object_tasks.fitting import Fit
from geoexam.builders.retired.object_tasks.masked import Segmented
from geoexam.geo import quality
from geoexam.prompts import LabelClass
from geoexam.records import Rules
from geoexam.sources.snapshots import Feature
from geoexam.store import digest

OBJECT = LabelClass(name="object", noun="object", plural="objects", coloured="{colour} object", surface="object")
_POINTS_ACROSS = 16
_MIN_SCORE = 0.8
_MIN_STABILITY = 0.85
_MIN_CONVEXITY = 0.85
_MAX_SPAN = 0.35
"""As a share of the tile's side. What is longer is a field, a road or a shore."""


class Proposed(Segmented):
    """Never complete, so nothing is counted, called absent, or called the only or the largest."""

    needs_review = True

    def __init__(self, tiles: Sequence[Tile], rules: Rules) -> None:
        mosaic, found = tiles[0].window.mosaic, list[Fit]()
        for tile in tiles:
            for fit in _candidates(tile, rules, found):
                if not any(fit.outline.intersection(other.outline).area > 0.1 * fit.outline.area for other in found):
                    found.append(fit)
        self.tiles = tiles
        self.fits = {f"proposed/{digest(fit.tile.window.bounds, fit.prompt)[:12]}": fit for fit in found}
        features = [(Feature(OBJECT.name, mosaic.to_lonlat(fit.outline), id=id), None) for id, fit in self.fits.items()]
        super().__init__(mosaic, OBJECT, features, (), None, rules)


def _candidates(tile: Tile, rules: Rules, found: Sequence[Fit]) -> Iterator[Fit]:
    """Prompts a grid of points row by row, less those on what has been `found` by then."""
    window = tile.window
    steps = ((np.arange(_POINTS_ACROSS) + 0.5) * window.side / _POINTS_ACROSS).astype(int).tolist()
    for y in steps:
        taken = shapely.union_all([fit.outline for fit in found] or [shapely.Polygon()])
        points = [
            (x, y)
            for x in steps
            if window.quality[y, x] < quality.CLOUD
            and not shapely.contains_xy(taken, window.column + x, window.row + y)
        ]
        for point, masks in zip(points, tile.segment(points), strict=True):
            # Of a point's masks the largest is the whole thing, where the others are a slope of its roof or a part.
            fitting = (fit for mask in masks if _is_an_object(fit := Fit(tile, point, mask, 1), rules))
            if whole := max(fitting, key=lambda fit: fit.outline.area, default=None):
                yield whole


def _is_an_object(fit: Fit, rules: Rules) -> bool:
    if fit.mask.score < _MIN_SCORE or fit.mask.stability < _MIN_STABILITY or not fit.is_one_piece:
        return False
    outline, window = fit.outline, fit.tile.window
    return bool(
        window.box.buffer(-rules.min_gap_px).contains(outline)
        and outline.area >= max(_MIN_CONVEXITY * outline.convex_hull.area, 2 * rules.min_object_px**2)
        and 2 * shapely.minimum_bounding_radius(outline) <= _MAX_SPAN * window.side
    )
