"""ODIAC's fossil-fuel emissions at 1 km. Its twelve global files of carbon are summed once, for all cities."""

import gzip
import logging
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import shapely
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geoexam.geo import ground
from geoexam.io import limits
from geoexam.records import City, Layer, Scene
from geoexam.sources import http
from geoexam.sources.labels import downloads, global_grids
from geoexam.sources.labels.fetching import LabelJob, placeholder
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.wanted import sides
from geoexam.sources.new_rasters import new_raster
from geoexam.store import PARTIAL
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)

_CO2_PER_CARBON = 44 / 12
_YEAR_BYTES = 12 * 80_000_000
_STRIP_ROWS = 256
_FIELDS = {
    "unit": "tonnes of CO2 per cell per year",
    "license": "CC-BY-4.0",
    "credit": "ODIAC Fossil Fuel CO2 Emissions Dataset, Oda and Maksyutov, National Institute for Environmental "
    "Studies, doi:10.17595/20170411.001",
}


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    year, urls = workspace.settings.labels.co2.year, _urls(workspace)
    found: list[LabelJob] = []
    size = 0 if downloads.place_of(workspace, urls, ".tif").exists() else _YEAR_BYTES
    for side in sides(ground.area_of(city.area)):
        layer = placeholder(f"ODIAC {year}", "co2", side, date=str(year), **_FIELDS)
        found.append(LabelJob("co2", [layer], 0 if found else size, partial(_fetch, workspace, layer, side), urls))
    return found


def probe(workspace: Workspace) -> str:
    return downloads.probe(_urls(workspace)[0], b"\x1f\x8b")


def _urls(workspace: Workspace) -> list[str]:
    settings = workspace.settings.labels.co2
    return [settings.url.format(year=settings.year, yymm=f"{settings.year % 100:02}{n:02}") for n in range(1, 13)]


def _fetch(workspace: Workspace, layer: Layer, area: shapely.Geometry) -> list[Layer]:
    summed = downloads.shared(workspace, _urls(workspace), ".tif", partial(_sum_year, workspace))
    with summed as path, global_grids.opened(path) as raster:
        return global_grids.keep_grid(workspace, layer, global_grids.cut(raster, area))


def _sum_year(workspace: Workspace, target: Path) -> None:
    """One month is unpacked at a time. The downloads stay until all are summed, so a failure repeats none."""
    log.info("Summing a year of ODIAC, once for all cities. This takes minutes and about 5 GB of disk.")
    with TemporaryDirectory(dir=target.parent, prefix=PARTIAL) as folder:
        month, total = Path(folder) / "month.tif", None
        for number, url in enumerate(_urls(workspace)):
            with downloads.downloaded(workspace, url, ".tif.gz") as packed:
                _unpack(packed, month, url)
                with global_grids.opened(month, url) as raster:
                    total = _add(raster, total, Path(folder) / f"{number % 2}.tif", url)
        assert total is not None
        total.replace(target)
    for url in _urls(workspace):
        downloads.place_of(workspace, url, ".tif.gz").unlink(missing_ok=True)


def _unpack(packed: Path, target: Path, url: str) -> None:
    try:
        with gzip.open(packed) as source, target.open("wb") as file:
            chunks = iter(partial(source.read, 1 << 22), b"")
            file.writelines(limits.DOWNLOAD.capped(chunks, http.redact(url), downloads.UnreadableError))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise downloads.UnreadableError(f"{http.redact(url)} is not a whole gzip file.") from None


def _add(month: DatasetReader, earlier: Path | None, target: Path, url: str) -> Path:
    """Writes the sum of a month, as CO2, and the months before it."""
    profile = {key: month.profile[key] for key in ("width", "height", "crs", "transform")}
    profile |= {"count": 1, "dtype": "float32", "tiled": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
    with rasterio.open(earlier or month.name) as before, new_raster(target, **profile) as total:
        if (before.shape, before.transform) != (month.shape, month.transform):
            raise downloads.UnreadableError(f"{http.redact(url)} is not on the grid of the other months.")
        for row in range(0, month.height, _STRIP_ROWS):
            strip = Window(0, row, month.width, min(_STRIP_ROWS, month.height - row))
            carbon = month.read(1, window=strip, out_dtype="float32")
            # A month that is declared to have no value, other than by a zero, leaves the year without one.
            carbon[(carbon < 0) | (carbon == (month.nodata or -1))] = np.nan
            total.write(carbon * _CO2_PER_CARBON + (before.read(1, window=strip) if earlier else 0), 1, window=strip)
    return target
