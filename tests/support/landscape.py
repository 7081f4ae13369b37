"""A drawn landscape of lakes, fields and bare ground on two dates, in which the surface of every pixel is known."""

from functools import cache

import numpy as np
import shapely
from rasterio.transform import from_origin
from scipy import ndimage

import geoexam
from geoexam.geo.chips import Whole
from geoexam.programs.stage import Date, Placements, Stage
from geoexam.records import Chip
from tests.support import town

WATER, VEGETATION, BARE = range(3)
BANDS = ("blue", "green", "red", "nir")
SPECTRA = np.array([(400, 500, 300, 100), (300, 600, 350, 3800), (1000, 1400, 1800, 2300)])
SIDE, GSD, ORIGIN = 640, 10, (501_000, 5_003_000)


def _noise(seed, grain):
    field = ndimage.gaussian_filter(np.random.RandomState(seed).normal(size=(SIDE, SIDE)), grain)
    return field / field.std()


@cache
def classes(date=0):
    """By the second date, some lakes have spread and some fields have been cleared."""
    found = np.where(_noise(1, 22) > -0.1, VEGETATION, BARE)
    if date:
        found[_noise(3, 26) > 0.6] = BARE
    found[_noise(2, 20) > 0.55] = WATER
    if date:
        found[_noise(4, 24) > 1] = WATER
    return found


def pixels(kinds):
    return SPECTRA[kinds].transpose(2, 0, 1).astype(np.uint16)


def add_landscape(workspace, folder, name="lakes"):
    bounds = town.lonlat(shapely.box(ORIGIN[0], ORIGIN[1] - SIDE * GSD, ORIGIN[0] + SIDE * GSD, ORIGIN[1])).bounds
    geoexam.add_city(workspace, name, bounds)
    for date, day in enumerate(("2020-07-01", "2023-07-01")):
        placed = town.CRS, from_origin(*ORIGIN, GSD, GSD)
        path = town.write_raster(folder / f"{name}_{day}.tif", pixels(classes(date)), *placed, compress="deflate")
        options = geoexam.ImageryOptions(BANDS, day, "CC0-1.0", sensor="sentinel-2", scale=1e-4)
        geoexam.add_imagery(workspace, name, [path], options)


def date_of(values, bands=BANDS, scale=1e-4, offset=0.0, gsd_m=GSD, quality=None, cover=None):
    height, width = values.shape[1:]
    bounds = ORIGIN[0], ORIGIN[1] - height * gsd_m, ORIGIN[0] + width * gsd_m, ORIGIN[1]
    described = {"scene": "", "provider": "", "sensor": "", "datetime": None, "license": "", "crs": town.CRS}
    calibration = {"scales": (scale,) * len(bands), "offsets": (offset,) * len(bands)}
    chip = Chip(**described, **calibration, bounds=bounds, gsd_m=gsd_m, bands=bands)
    codes = np.zeros((height, width), np.uint8) if quality is None else quality
    return Date(Whole(values, codes, town.CRS, bounds), chip, cover)


def stage_of(*values, **described):
    return Stage(tuple(date_of(one, **described) for one in values))


def placements(count, side, extent=SIDE, seed=0):
    rng = np.random.RandomState(seed)
    x, y = rng.randint(0, extent - side + 1, (2, count))
    return Placements(side, x, y, rng.randint(0, 8, count), rng.randint(0, 800, count))
