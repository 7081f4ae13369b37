"""Where OpenStreetMap lacks no lake: the ground on which it and WorldCover agree about all water."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize, shapes
from scipy import ndimage
from shapely.geometry import shape

from geoexam.geo import ground
from geoexam.records import Layer, Scene
from geoexam.sources.labels import global_grids, osm, wanted, worldcover
from geoexam.sources.labels.fetching import LabelJob, run
from geoexam.sources.snapshots import read_features
from geoexam.workspace import Workspace

_COMPLETE_BY = f"agreement with the water in {worldcover.NAME}"
_MAX_GAP_YEARS = 5
_SHORE_CELLS = 2
"""How far the two sources may differ on where a shore lies."""
_MIN_WET_SHARE = 0.6
_CLEAR_CELLS = 5
_BLOCK_CELLS = 12
"""Agreement is outlined in blocks, which keeps the outline short."""


def confirmed(workspace: Workspace, layers: Sequence[Layer], scenes: Sequence[Scene]) -> list[Layer]:
    """`layers`, with lakes marked complete where they are, and without the other water that only this step needs."""
    covers = [layer for layer in layers if layer.name == worldcover.NAME]
    other = [layer for layer in layers if layer.name == osm.OTHER_WATER]
    found = []
    for layer in layers:
        if covers and other and _can_be_confirmed(layer, scenes):
            compare = partial(_compare, workspace, layer, other[0], covers)
            found += run(workspace, LabelJob("lakes", [layer], 0, compare, [*other, *covers]))
        elif layer not in other:
            found.append(layer)
    return found


def hoped_for(layer: Layer, scenes: Sequence[Scene]) -> Layer:
    """A placeholder as it would be if the two sources agreed everywhere."""
    return _complete_in(layer, ground.area_of(layer.extent)) if _can_be_confirmed(layer, scenes) else layer


def _can_be_confirmed(layer: Layer, scenes: Sequence[Scene]) -> bool:
    year = wanted.main_year(scenes)
    return layer.name == osm.LAKES and year is not None and abs(year - worldcover.YEAR) <= _MAX_GAP_YEARS


def _complete_in(layer: Layer, area: shapely.Geometry) -> Layer:
    if area.is_empty:
        return layer
    return layer.model_copy(update={"complete": ground.to_geojson(ground.wrap(area)), "complete_by": _COMPLETE_BY})


def _compare(workspace: Workspace, lakes: Layer, other: Layer, covers: Sequence[Layer]) -> list[Layer]:
    outlines, waters = (
        ground.unwrap(np.array([feature.geometry for feature in read_features(workspace.root, layer)], object))
        for layer in (lakes, other)
    )
    agreed = []
    for cover in covers:
        with global_grids.opened(workspace.root / cover.path) as raster:
            classes, transform = raster.read(1), raster.transform
            if not raster.crs.is_geographic:
                continue
        shift = ground.area_of(cover.extent).bounds[0] - shape(cover.extent).bounds[0]
        transform = Affine.translation(shift, 0) * transform
        agreed += _outside(_doubts(classes, transform, outlines, waters), transform)
    return [_complete_in(lakes, ground.polygons_of(shapely.union_all(agreed) & ground.area_of(lakes.extent)))]


def _doubts(classes: np.ndarray, transform: Affine, lakes: np.ndarray, waters: np.ndarray) -> np.ndarray:
    """Cells of water or marsh that is no lake, and of lakes that are not one patch of water each."""

    def drawn(geometries: Any, all_touched: bool) -> np.ndarray:
        numbered = [(geometry, number) for number, geometry in enumerate(geometries, 1)]
        blank = np.zeros(classes.shape, np.int32)
        return rasterize(numbered, out=blank, transform=transform, all_touched=all_touched) if numbered else blank

    is_water, inside = classes == worldcover.WATER, drawn(lakes, all_touched=False)
    is_wet = np.isin(classes, (worldcover.WATER, worldcover.WETLAND, worldcover.MANGROVE))
    unexplained = (is_wet & ~_grown(inside > 0, _SHORE_CELLS)) | (drawn(waters, all_touched=True) > 0)
    cells, wet = (np.bincount(numbers, minlength=len(lakes) + 1)[1:] for numbers in (inside.ravel(), inside[is_water]))
    is_doubted = (wet == 0) | (wet < _MIN_WET_SHARE * cells)

    patches, _ = ndimage.label(is_water, np.ones((3, 3)))
    shared = is_water & (inside > 0)
    lake, patch = np.unique(np.stack([inside[shared] - 1, patches[shared]]), axis=1)
    is_spoilt = np.isin(patch, patches[unexplained]) | (np.bincount(patch)[patch] > 1) | (np.bincount(lake)[lake] > 1)
    is_doubted[lake[is_spoilt]] = True
    is_doubted |= np.array([shapely.get_num_geometries(outline) > 1 for outline in lakes], bool)
    return (classes == 0) | unexplained | (drawn(lakes[is_doubted], all_touched=True) > 0)


def _grown(cells: np.ndarray, by: int) -> np.ndarray:
    return ndimage.maximum_filter(cells, 2 * by + 1)


def _outside(doubts: np.ndarray, transform: Affine) -> list[shapely.Geometry]:
    """The blocks that keep clear of every doubt."""
    padded = np.pad(_grown(doubts, _CLEAR_CELLS), [(0, -side % _BLOCK_CELLS) for side in doubts.shape], "edge")
    blocks = padded.reshape(-1, _BLOCK_CELLS, padded.shape[1] // _BLOCK_CELLS, _BLOCK_CELLS)
    is_clear = ~blocks.any(axis=(1, 3))
    outlines = shapes(is_clear.astype(np.uint8), is_clear, transform=transform * Affine.scale(_BLOCK_CELLS))
    return [shapely.make_valid(shape(outline)) for outline, _ in outlines]
