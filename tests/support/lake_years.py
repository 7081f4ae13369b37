"""Five drawn summers of one landscape, in which the surface of every pixel is known. Some lakes grow; crops rotate."""

from functools import cache

import numpy as np
import shapely
from rasterio.transform import from_origin
from scipy import ndimage

import geoexam
from tests.support import town
from tests.support.landscape import BANDS, BARE, GSD, ORIGIN, VEGETATION, WATER, pixels

SIDE = 320
DAYS = ("2017-08-20", "2018-08-09", "2019-08-25", "2021-08-15", "2023-08-12")


def _noise(seed, grain):
    field = ndimage.gaussian_filter(np.random.RandomState(seed).normal(size=(SIDE, SIDE)), grain)
    return field / field.std()


@cache
def classes(date):
    """The lakes of the western half spread by 5 pixels a date."""
    crops = np.random.RandomState(date).choice([VEGETATION, BARE], (SIDE // 64,) * 2)
    found = crops.repeat(64, 0).repeat(64, 1)
    lakes, is_west = _noise(2, 14) > 1.1, np.arange(SIDE) < SIDE // 2
    found[lakes | (ndimage.distance_transform_edt(~(lakes & is_west)) <= 5 * date)] = WATER
    return found


def add_lake_years(workspace, folder, name="years"):
    bounds = town.lonlat(shapely.box(ORIGIN[0], ORIGIN[1] - SIDE * GSD, ORIGIN[0] + SIDE * GSD, ORIGIN[1])).bounds
    geoexam.add_city(workspace, name, bounds)
    for date, day in enumerate(DAYS):
        placed = town.CRS, from_origin(*ORIGIN, GSD, GSD)
        path = town.write_raster(folder / f"{name}_{day}.tif", pixels(classes(date)), *placed, compress="deflate")
        options = geoexam.ImageryOptions(BANDS, day, "CC0-1.0", sensor="sentinel-2", scale=1e-4)
        geoexam.add_imagery(workspace, name, [path], options)
