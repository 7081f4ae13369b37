"""GHS-POP: people per 100 m cell, in zipped tiles of 1,000 km that know no borders."""

import math
import zipfile
from collections.abc import Sequence
from functools import partial

import shapely

from geoexam.geo import ground
from geoexam.io.paths import leaves_folder
from geoexam.records import City, Layer, Scene
from geoexam.sources import http
from geoexam.sources.labels import downloads, global_grids
from geoexam.sources.labels.fetching import LabelJob, placeholder
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.wanted import sides
from geoexam.workspace import Workspace

_MOLLWEIDE = "ESRI:54009"
_LEFT_M, _TOP_M, _TILE_M = -18_041_000, 9_000_000, 1_000_000
_TILE_BYTES = 60_000_000
_FIELDS = {
    "unit": "people per cell",
    "license": "CC-BY-4.0",
    "credit": "GHS-POP R2023A, Schiavina, Freire, Carioli and MacManus, European Commission, Joint Research Centre",
}


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    settings, found = workspace.settings.labels.population, []
    for side in sides(ground.area_of(city.area)):
        layer = placeholder(f"GHS-POP {settings.year}", "population", side, date=str(settings.year), **_FIELDS)
        urls = sorted({settings.url.format(year=settings.year, row=row, column=col) for row, col in tiles_of(side)})
        size = sum(_TILE_BYTES for url in urls if not downloads.place_of(workspace, url, ".zip").exists())
        found.append(LabelJob("population", [layer], size, partial(_fetch, workspace, layer, side, urls), urls))
    return found


def probe(workspace: Workspace) -> str:
    settings = workspace.settings.labels.population
    return downloads.probe(settings.url.format(year=settings.year, row=3, column=19), b"PK")


def tiles_of(area: shapely.Geometry) -> list[tuple[int, int]]:
    """Rows and columns, which count from 1 at the top left."""
    outline = ground.project(shapely.segmentize(area.envelope, 0.01), ground.LONLAT, _MOLLWEIDE)
    left, bottom, right, top = outline.buffer(100 * global_grids.MARGIN_CELLS).bounds
    first_row, last_row = (math.floor((_TOP_M - y) / _TILE_M) + 1 for y in (top, bottom))
    first, last = (math.floor((x - _LEFT_M) / _TILE_M) + 1 for x in (left, right))
    return [(row, column) for row in range(first_row, last_row + 1) for column in range(max(first, 1), last + 1)]


def _fetch(workspace: Workspace, layer: Layer, area: shapely.Geometry, urls: Sequence[str]) -> list[Layer]:
    """A tile that is all sea is not published. If no tile is there, it is the address that is wrong."""
    pieces, absent = [], 0
    for url in urls:
        try:
            pieces.append(_cut(workspace, url, area))
        except http.HttpError as error:
            absent += 1
            if error.status != 404 or absent == len(urls):
                raise
    return global_grids.keep_grid(workspace, layer, global_grids.mosaic(pieces))


def _cut(workspace: Workspace, url: str, area: shapely.Geometry) -> global_grids.GlobalGrid:
    with downloads.downloaded(workspace, url, ".zip") as path:
        try:
            with zipfile.ZipFile(path) as archive:
                (name,) = (name for name in archive.namelist() if name.endswith(".tif") and not leaves_folder(name))
        except (zipfile.BadZipFile, ValueError):
            raise downloads.UnreadableError(f"{http.redact(url)} is not a zip file of one GeoTIFF.") from None
        with global_grids.opened(f"/vsizip/{path}/{name}", url) as raster:
            grid = global_grids.cut(raster, area)
    grid.values[grid.values < 0] = float("nan")
    return grid
