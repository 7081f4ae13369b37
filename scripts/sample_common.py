"""What the sample's sites share: writing rasters, and the entries of sample.toml."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.io import DatasetReader, MemoryFile
from rasterio.warp import transform_bounds

Entry = dict[str, Any]


@dataclass(frozen=True)
class Site:
    """One city of the sample. Its files are in the folder named by its slug."""

    name: str
    country: str
    imagery: list[Entry]
    labels: list[Entry] = field(default_factory=list)

    @property
    def slug(self) -> str:
        return self.name.lower().replace(" ", "-")

    def toml(self, root: Path) -> str:
        rasters = [path for entry in self.imagery for pattern in entry["paths"] for path in root.glob(pattern)]
        tables = [_table("city", {"name": self.name, "country": self.country, "bbox": _bbox(rasters)})]
        tables += [_table("imagery", {"city": self.slug, **entry}) for entry in self.imagery]
        tables += [_table("labels", {"city": self.slug, **entry}) for entry in self.labels]
        return "\n".join(tables)


def _table(name: str, entry: Entry) -> str:
    # JSON's strings, numbers, booleans and arrays are also TOML's.
    return f"[[{name}]]\n" + "".join(f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in entry.items())


def _bbox(rasters: Sequence[Path]) -> list[float]:
    """West, south, east and north of all the rasters, rounded outwards to about a metre."""
    boxes = []
    for path in rasters:
        with rasterio.open(path) as raster:
            boxes.append(transform_bounds(raster.crs, "EPSG:4326", *raster.bounds))
    west, south, east, north = zip(*boxes, strict=True)
    low = [math.floor(min(side) * 1e5) / 1e5 for side in (west, south)]
    return low + [math.ceil(max(side) * 1e5) / 1e5 for side in (east, north)]


@contextmanager
def open_bytes(content: bytes) -> Iterator[DatasetReader]:
    with MemoryFile(content) as memory, memory.open() as raster:
        yield raster


def write_raster(
    path: Path,
    pixels: np.ndarray,
    crs: CRS,
    transform: Affine,
    bands: Sequence[str],
    nodata: float | None,
    compress: str = "deflate",
) -> None:
    """Write (band, row, column) pixels as a losslessly compressed GeoTIFF."""
    count, height, width = pixels.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    blocks = {"tiled": True} if width % 256 == height % 256 == 0 else {"blockysize": min(height, 256)}
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        count=count,
        height=height,
        width=width,
        dtype=pixels.dtype,
        crs=crs,
        transform=transform,
        nodata=nodata,
        photometric="RGB" if list(bands) == ["red", "green", "blue"] else "MINISBLACK",
        interleave="band",
        compress=compress,
        **{"deflate": {"zlevel": 9}, "zstd": {"zstd_level": 19}}[compress],
        predictor=3 if pixels.dtype.kind == "f" else 2,
        **blocks,
    ) as raster:
        raster.write(pixels)
        raster.descriptions = tuple(bands)
