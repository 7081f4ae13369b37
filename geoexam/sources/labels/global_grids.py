"""Cuts a provider's rasters to a city, on their own grid and without interpolation."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader, MemoryFile
from rasterio.warp import reproject
from rasterio.windows import Window

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.io.scratch import Scratch
from geoexam.records import Layer
from geoexam.sources import http
from geoexam.sources.labels.downloads import UnreadableError
from geoexam.sources.labels.fetching import keep
from geoexam.sources.mosaic.mirror import Mirror
from geoexam.workspace import Workspace

MARGIN_CELLS = 3
NO_VALUE = -9999.0


@dataclass(frozen=True)
class GlobalGrid:
    values: np.ndarray
    """Classes as bytes, with 0 for none, or measurements as floats, with NaN."""
    transform: Affine
    crs: str

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.values) if self.values.dtype.kind == "f" else self.values > 0


@contextmanager
def opened(path: str | Path, origin: str | None = None) -> Iterator[DatasetReader]:
    """A local GeoTIFF. Messages name `origin`, the address that it came from."""
    try:
        with rasterio.open(path, driver="GTiff") as raster:
            if not raster.crs:
                raise RasterioError("it has no CRS")
            yield raster
    except RasterioError as error:
        cause = str(error.__cause__ or error).replace(str(path), "the file")
        raise UnreadableError(f"Cannot read {http.redact(origin or path)}: {cause}") from None


def cut(raster: DatasetReader, area: shapely.Geometry, classes: bool = False) -> GlobalGrid:
    """The cells around an area on one side of the antimeridian. Those beyond the raster's edge have no value."""
    wanted, held = _windows(raster, area)
    what = f"A cut of {wanted.width:,} x {wanted.height:,} cells"
    limits.PICTURE.require(wanted.width * wanted.height * (1 if classes else 4), what, SourceError)
    blank = np.uint8(0) if classes else np.float32("nan")
    values = np.full((wanted.height, wanted.width), blank)
    if held:
        stored = raster.read(1, window=held)
        place = Window(held.col_off - wanted.col_off, held.row_off - wanted.row_off, held.width, held.height)
        values[place.toslices()] = np.where(stored == raster.nodata, blank, stored)
    return GlobalGrid(
        values, raster.transform * Affine.translation(wanted.col_off, wanted.row_off), _horizontal(raster.crs)
    )


def cut_remote(
    href: str, area: shapely.Geometry, classes: bool = False, sign: Callable[[str], str] = lambda href: href
) -> GlobalGrid:
    """Fetches only the blocks that the cut touches."""
    with Scratch("blocks") as folder:
        mirror = Mirror(Path(folder) / "grid.tif", href, partial(sign, href))
        mirror.fetch_header()
        with opened(mirror.path, href) as raster:
            _, held = _windows(raster, area)
        mirror.fetch_blocks([1], [held] if held else [])
        with opened(mirror.path, href) as raster:
            return cut(raster, area, classes)


def _windows(raster: DatasetReader, area: shapely.Geometry) -> tuple[Window, Window | None]:
    """The window around an area, and the part of it that lies in the raster."""
    outline = ground.project(shapely.segmentize(area.envelope, 0.01), ground.LONLAT, _horizontal(raster.crs))
    columns, rows = ~raster.transform * tuple(shapely.get_coordinates(outline).T)
    left, top = (math.floor(side.min()) - MARGIN_CELLS for side in (columns, rows))
    right, bottom = (math.ceil(side.max()) + MARGIN_CELLS for side in (columns, rows))
    x0, y0, x1, y1 = max(left, 0), max(top, 0), min(right, raster.width), min(bottom, raster.height)
    held = Window(x0, y0, x1 - x0, y1 - y0) if x0 < x1 and y0 < y1 else None
    return Window(left, top, right - left, bottom - top), held


def mosaic(pieces: Sequence[GlobalGrid]) -> GlobalGrid | None:
    """Cuts of one area as one, or None if all are blank. A piece on another grid gives its nearest cells."""
    pieces = sorted((piece for piece in pieces if piece.valid.any()), key=lambda piece: -piece.valid.mean())
    if not pieces:
        return None
    whole = pieces[0]
    blank = np.nan if whole.values.dtype.kind == "f" else 0
    for piece in pieces[1:]:
        placed = np.full_like(whole.values, blank)
        source = {"src_transform": piece.transform, "src_crs": piece.crs, "src_nodata": blank}
        reproject(piece.values, placed, **source, dst_transform=whole.transform, dst_crs=whole.crs, dst_nodata=blank)
        whole = replace(whole, values=np.where(whole.valid, whole.values, placed))
    return whole


def keep_grid(workspace: Workspace, layer: Layer, grid: GlobalGrid | None) -> list[Layer]:
    """The placeholder with its content, or nothing if no cell has a value."""
    if grid is None or not grid.valid.any():
        return []
    nodata = NO_VALUE if grid.values.dtype.kind == "f" else 0
    values = np.where(grid.valid, grid.values, nodata).astype(grid.values.dtype)
    profile = {"width": values.shape[1], "height": values.shape[0], "count": 1, "dtype": values.dtype, "nodata": nodata}
    with MemoryFile() as file:
        placed = {"crs": grid.crs, "transform": grid.transform}
        with file.open(driver="GTiff", compress="deflate", tiled=True, **profile, **placed) as raster:
            raster.write(values, 1)
        return [keep(workspace, layer, file.read())]


def _horizontal(crs: CRS) -> str:
    """Lidar comes in a compound CRS, whose vertical part says nothing about where a cell lies."""
    flat = pyproj.CRS.from_wkt(crs.to_wkt()).to_2d()
    code = flat.to_authority(min_confidence=90)
    return ":".join(code) if code else flat.to_wkt()
