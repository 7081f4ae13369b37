"""How much of a place a day's scenes show, by their quality bands. A scene's own figure describes the whole tile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geoexam.geo import ground, quality
from geoexam.records import Scene
from geoexam.sources.imagery.source import ImagerySource
from geoexam.sources.mosaic.reader import QUALITY_DECODERS

_POINTS = 64
"""Along each side of the place."""


@dataclass(frozen=True)
class Sky:
    """Shares of a place."""

    hidden: float
    """By cloud, shadow or a lack of data."""
    cloud: float
    snow: float


def has_quality(scene: Scene) -> bool:
    return any(role in scene.bands for role in QUALITY_DECODERS)


def measure_sky(source: ImagerySource, scenes: Sequence[Scene], area: shapely.Geometry) -> Sky:
    """Each point is judged by the first scene that has data there, as the reader fills a mosaic."""
    lons, lats = _lattice(area)
    codes = np.full(len(lons), quality.NO_DATA, np.uint8)
    for scene in scenes:
        role = next(role for role in QUALITY_DECODERS if role in scene.bands)
        if (unfilled := codes == quality.NO_DATA).any():
            codes[unfilled] = QUALITY_DECODERS[role](_sample(source, scene, role, lons[unfilled], lats[unfilled]))
    shares = np.bincount(codes, minlength=quality.NO_DATA + 1) / len(codes)
    return Sky(hidden=shares[quality.CLOUD :].sum(), cloud=shares[quality.CLOUD], snow=shares[quality.SNOW])


def _lattice(area: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    west, south, east, north = area.bounds
    steps = (np.arange(_POINTS) + 0.5) / _POINTS
    lons, lats = (axis.ravel() for axis in np.meshgrid(west + steps * (east - west), south + steps * (north - south)))
    inside, sure = shapely.contains_xy(area, lons, lats), area.representative_point()
    return np.append(lons[inside], sure.x), np.append(lats[inside], sure.y)


def _sample(source: ImagerySource, scene: Scene, role: str, lons: np.ndarray, lats: np.ndarray) -> np.ndarray:
    """The values at these points; off the raster, 0, which both quality bands take as no data.

    Overviews are not used, since a provider may have averaged the classes in them.
    """
    band, values = scene.bands[role], np.zeros(len(lons), np.uint16)
    with source.open(band.href, scene.id, band.index, lambda raster: _cells(raster, lons, lats)[0]) as raster:
        window, inside, columns, rows = _cells(raster, lons, lats)
        if window:
            values[inside] = raster.read(band.index, window=window)[rows - window.row_off, columns - window.col_off]
    return values


def _cells(
    raster: DatasetReader, lons: np.ndarray, lats: np.ndarray
) -> tuple[Window | None, np.ndarray, np.ndarray, np.ndarray]:
    """The window around the points that lie on a raster, which points those are, and their columns and rows."""
    columns, rows = ~raster.transform * ground.transformer(ground.LONLAT, raster.crs.to_wkt()).transform(lons, lats)
    inside = (columns >= 0) & (columns < raster.width) & (rows >= 0) & (rows < raster.height)
    columns, rows = columns[inside].astype(int), rows[inside].astype(int)
    if not inside.any():
        return None, inside, columns, rows
    window = Window(*map(int, (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)))
    return window, inside, columns, rows
