"""Tells from a few small windows whether two stored rasters hold one picture, wherever each claims to lie."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

from geoexam.errors import InputError
from geoexam.geo import bands, ground
from geoexam.records import Band, Scene
from geoexam.sources.raster_files import crs_name, open_picture

_WINDOWS_ACROSS = 7
_WINDOW_PX = 16
_FEWEST_VALUES = 4
"""A window with fewer is fill or still water, and could be of any picture."""
_NOISE = 0.3
"""What saving a picture again may change, as a share of a window's own contrast."""


@dataclass(frozen=True)
class PixelLikeness:
    """Shares of the windows that show anything."""

    equal: float = 0.0
    close: float = 0.0
    """Equal but for the noise of compression."""
    filled_in_both: float = 1.0
    """Low for two parts of one tile, each with no data where the other has it."""


def pixel_likeness(root: Path, one: Scene, other: Scene) -> PixelLikeness:
    """By position in the raster. A file that is gone or damaged is like no other."""
    role = _shared_role(one, other)
    first, second = (role and _spread_windows(root, scene.bands[role]) for scene in (one, other))
    if not first or not second:
        return PixelLikeness()
    pairs = list(zip(first, second, strict=True))
    filled = np.array([(a.any(), b.any()) for a, b in pairs])
    in_both = float(filled.all(axis=1).sum() / max(1, filled.sum(axis=0).min()))
    telling = [(a, b) for a, b in pairs if a.shape == b.shape and (_is_telling(a) or _is_telling(b))]
    if not telling:
        return PixelLikeness(filled_in_both=in_both)
    equal = np.mean([np.array_equal(a, b) for a, b in telling])
    close = np.mean([np.sqrt(np.mean((a - b) ** 2)) <= _NOISE * min(a.std(), b.std()) for a, b in telling])
    return PixelLikeness(float(equal), float(close), in_both)


def is_equal_at(root: Path, one: Scene, other: Scene, area: shapely.Geometry) -> bool:
    """Whether two scenes hold the same numbers on the same ground, as a picture and a part cut from it do."""
    shared = area.intersection(ground.area_of(one.footprint)).intersection(ground.area_of(other.footprint))
    if not shared.area or not (role := _shared_role(one, other)):
        return False
    try:
        first, second = (_window_at(root, scene.bands[role], shared.representative_point()) for scene in (one, other))
    except InputError:
        return False
    return _is_telling(first) and np.array_equal(first, second)


def _shared_role(one: Scene, other: Scene) -> str | None:
    return next((role for role in bands.MEASURED if role in one.bands and role in other.bands), None)


def _is_telling(window: np.ndarray) -> bool:
    return len(np.unique(window)) >= _FEWEST_VALUES


def _spread_windows(root: Path, band: Band) -> list[np.ndarray]:
    try:
        return _read_spread(root / band.href, band.index)
    except InputError:
        return []


@lru_cache(maxsize=512)  # A stored raster is named by its content.
def _read_spread(path: Path, index: int) -> list[np.ndarray]:
    with open_picture(path) as raster:
        rows, columns = (
            np.linspace(0, max(0, side - _WINDOW_PX), _WINDOWS_ACROSS, dtype=int).tolist() for side in raster.shape
        )
        windows = (Window(column, row, _WINDOW_PX, _WINDOW_PX) for row, column in product(rows, columns))
        return [_numbers(raster.read(index, window=window, masked=True)) for window in windows]


def _window_at(root: Path, band: Band, centre: shapely.Point) -> np.ndarray:
    with open_picture(root / band.href) as raster:
        point = ground.project(centre, ground.LONLAT, crs_name(raster))
        # Off the corner of a pixel, where rounding could fall either way.
        column, row = (int(at + 0.25) - _WINDOW_PX // 2 for at in ~raster.transform * (point.x, point.y))
        return _numbers(raster.read(band.index, window=Window(column, row, _WINDOW_PX, _WINDOW_PX), masked=True))


def _numbers(window: np.ma.MaskedArray) -> np.ndarray:
    return np.asarray(np.nan_to_num(np.ma.filled(window.astype(float), 0), posinf=0, neginf=0))
