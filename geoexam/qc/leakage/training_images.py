"""Training images and chips, as plain RGB."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from PIL import Image
from rasterio.enums import Resampling

from geoexam.geo import bands, ground
from geoexam.geo.chips import load_cutout
from geoexam.io import limits
from geoexam.records import Chip
from geoexam.sources.raster_files import open_plain, require_readable_blocks

_RASTERS = (".tif", ".tiff", ".jp2")
_PLAIN_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
_PLACED_BY_SIDECAR = (".png", ".jpg", ".jpeg")
SUFFIXES = (*_RASTERS, *_PLACED_BY_SIDECAR, ".webp", ".bmp", ".gif")
MAX_SIDE_PX = 8192
_SENTINEL_2_BANDS = (12, 13)


def footprint_of(path: Path) -> shapely.Geometry | None:
    """None for an image that does not say where it lies."""
    suffix = path.suffix.lower()
    has_sidecar = path.with_name(f"{path.name}.aux.xml").exists()
    if not (suffix in _RASTERS or (has_sidecar and suffix in _PLACED_BY_SIDECAR)):
        return None
    with rasterio.Env(), open_plain(path) as raster:
        if not raster.crs or raster.transform.is_identity or not (raster.crs.is_projected or raster.crs.is_geographic):
            return None
        frame = shapely.box(0, 0, raster.width, raster.height).segmentize(max(raster.width, raster.height) / 4)
        outline = shapely.affinity.affine_transform(frame, raster.transform.to_shapely())
        return ground.project(outline, raster.crs.to_wkt(), ground.LONLAT)


def read_picture(path: Path) -> np.ndarray:
    if path.suffix.lower() in _RASTERS:
        with rasterio.Env(), open_plain(path) as raster:
            limits.RASTER.require(raster.width * raster.height, path)
            require_readable_blocks(raster)
            chosen = [4, 3, 2] if raster.count in _SENTINEL_2_BANDS else [1, 2, 3] if raster.count >= 3 else [1]
            scale = min(1, MAX_SIDE_PX / max(raster.shape))
            shape = (len(chosen), *(max(1, round(side * scale)) for side in raster.shape))
            return _displayed(raster.read(chosen, out_shape=shape, resampling=Resampling.average), raster.nodata)
    with Image.open(path, formats=_PLAIN_FORMATS) as image:
        if image.mode.startswith(("I", "F")):
            return _displayed(np.asarray(image)[None])
        image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
        return np.asarray(image.convert("RGB"))


def chip_picture(chip: Chip, path: Path) -> np.ndarray:
    """The source pixels, without what a question's view draws on them or does to them."""
    cutout = load_cutout(chip, path)
    roles = bands.TRUE_COLOUR if {*bands.TRUE_COLOUR} <= {*chip.bands} else chip.bands[:1]
    return _displayed(np.stack([cutout.band(role) for role in roles]))


def _displayed(values: np.ndarray, nodata: float | None = None) -> np.ndarray:
    if values.dtype != np.uint8:
        values = np.abs(values) if values.dtype.kind == "c" else values
        known = values[np.isfinite(values) & (values != nodata)]
        low, high = np.percentile(known[:: 1 + known.size // 1_000_000], [0.5, 99.5]) if known.size else (0, 1)
        share = np.nan_to_num((values.astype(np.float32) - np.float32(low)) / np.float32(high - low or 1))
        values = (255 * np.clip(share, 0, 1) ** 0.7).astype(np.uint8)
    return np.dstack(list(values) * (3 // len(values)))
