"""One drawn place on several dates, as the tasks see it."""

import shapely
from rasterio.transform import from_origin

import geoexam
from geoexam.builders.city import open_site
from geoexam.cities import find_city
from geoexam.flows.stages import fetch_city
from tests.support import town
from tests.support.landscape import BANDS, GSD, ORIGIN


def place(folder, settings="", side=640, gsd=GSD):
    workspace = town.empty_workspace(folder, settings)
    area = shapely.box(ORIGIN[0], ORIGIN[1] - side * gsd, ORIGIN[0] + side * gsd, ORIGIN[1])
    geoexam.add_city(workspace, "place", town.lonlat(area).bounds)
    return workspace


def add_date(workspace, day, values, corner=(0, 0), gsd=GSD, bands=BANDS, scale=1e-4):
    """`corner` is the column and row at which the file says that it begins."""
    grid = from_origin(ORIGIN[0] + corner[0] * gsd, ORIGIN[1] - corner[1] * gsd, gsd, gsd)
    path = town.write_raster(workspace.root / f"{day}.tif", values, town.CRS, grid)
    options = geoexam.ImageryOptions(bands, day, "CC0-1.0", sensor="sentinel-2" if scale else "aerial", scale=scale)
    geoexam.add_imagery(workspace, "place", [path], options)


def site_of(workspace, city="place"):
    return open_site(workspace, fetch_city(workspace, find_city(workspace, city)))
