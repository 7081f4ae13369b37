"""A chip's source pixels, in memory and as a GeoTIFF."""

import math
import threading
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, MemoryFile

from geoexam.io import limits
from geoexam.records import Bounds, Chip
from geoexam.store import digest

WARNING_FILTERS = threading.Lock()
"""Held while they are swapped, since threads share them."""
_READING_A_WHOLE = threading.Lock()


@dataclass(frozen=True, eq=False)
class Whole:
    """A file of evidence that several chips are parts of."""

    values: np.ndarray
    quality: np.ndarray
    crs: str
    bounds: Bounds

    @cached_property
    def name(self) -> str:
        return raster_name(stacked(self.values, self.quality), self.crs, self.bounds)

    def corner_of(self, bounds: Bounds) -> tuple[int, int]:
        """The column and row nearest to the top left of `bounds`."""
        step = (self.bounds[2] - self.bounds[0]) / self.quality.shape[1]
        return round((bounds[0] - self.bounds[0]) / step), round((self.bounds[3] - bounds[3]) / step)

    def cut(self, chip: Chip) -> "Cutout":
        (column, row), side = self.corner_of(chip.bounds), chip.side_px
        if min(column, row) < 0 or row + side > self.quality.shape[0] or column + side > self.quality.shape[1]:
            raise ValueError(f"the chip does not lie in {chip.pixels}")
        rows, columns = slice(row, row + side), slice(column, column + side)
        return Cutout(chip, self.values[:, rows, columns], self.quality[rows, columns], self)


@dataclass(frozen=True)
class Cutout:
    chip: Chip
    values: np.ndarray
    """Stored numbers, as bands, rows, columns."""
    quality: np.ndarray
    whole: Whole | None = None

    @property
    def side(self) -> int:
        return int(self.quality.shape[0])

    def band(self, role: str) -> np.ndarray:
        return self.values[self.chip.bands.index(role)]

    def physical(self, role: str) -> np.ndarray:
        """A band after scale and offset; reflectance, for calibrated optical imagery."""
        index = self.chip.bands.index(role)
        return self.values[index] * np.float64(self.chip.scales[index] or 1) + self.chip.offsets[index]

    def stacked(self) -> np.ndarray:
        return stacked(self.values, self.quality)


def stacked(values: np.ndarray, quality: np.ndarray) -> np.ndarray:
    return np.concatenate([values, quality[None].astype(values.dtype)])


def raster_name(stack: np.ndarray, crs: str, bounds: Bounds) -> str:
    """The path in a release of a GeoTIFF of evidence, from its content."""
    return f"evidence/{digest(np.ascontiguousarray(stack).data, stack.shape, stack.dtype.name, crs, bounds)}.tif"


@lru_cache(maxsize=256)
def _parsed(crs: str) -> CRS:
    return CRS.from_user_input(crs)


def geotiff(stack: np.ndarray, names: tuple[str, ...], crs: str, bounds: Bounds) -> bytes:
    (count, height, width), (left, bottom, right, top) = stack.shape, bounds
    with MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            count=count,
            height=height,
            width=width,
            dtype=stack.dtype,
            crs=_parsed(crs),
            transform=Affine((right - left) / width, 0, left, 0, (bottom - top) / height, top),
            photometric="minisblack",
            interleave="band",
            blockysize=height,
            compress="zstd",
            zstd_level=1,
            predictor=3 if stack.dtype.kind == "f" else 2,
        ) as raster:
            raster.write(stack)
            raster.descriptions = names
        return bytes(memory.read())


def read_geotiff(path: Path) -> np.ndarray:
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), _open_unplaced(path) as raster:
        pixels = max(raster.height * raster.width, math.prod(raster.block_shapes[0]))
        limits.EVIDENCE.require(raster.count * pixels * np.dtype(raster.dtypes[0]).itemsize, path.name)
        return raster.read()


def _open_unplaced(path: Path) -> DatasetReader:
    """Looking up a chip's CRS takes longer than reading its pixels."""
    with WARNING_FILTERS, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        # The driver is fixed so that a file in someone else's release cannot be a VRT that points elsewhere.
        return rasterio.open(path, driver="GTiff", GEOREF_SOURCES="NONE")


def last_written(path: Path) -> tuple[int, int] | None:
    """For the key of a cache. A missing file is left to its reader to report."""
    stat = path.stat() if path.exists() else None
    return (stat.st_mtime_ns, stat.st_size) if stat else None


def load_cutout(chip: Chip, path: Path) -> Cutout:
    if chip.part_of:
        with _READING_A_WHOLE:
            return _whole(path, chip.crs, chip.part_of, last_written(path)).cut(chip)
    stack = read_geotiff(path)
    return Cutout(chip, stack[:-1], stack[-1].astype(np.uint8))


@lru_cache(maxsize=9)  # The longest series that a question shows, and a withheld date.
def _whole(path: Path, crs: str, bounds: Bounds, _written: object) -> Whole:
    stack = read_geotiff(path)
    return Whole(stack[:-1], stack[-1].astype(np.uint8), crs, bounds)
