"""The shortcuts in reading and storing a mosaic give what the plain ways do."""

import numpy as np
import pytest
from affine import Affine
from rasterio.warp import Resampling, reproject

from geoexam.geo import ground, quality
from geoexam.records import Band, Scene
from geoexam.sources.mosaic.planning import MosaicPlan
from geoexam.sources.mosaic.stored import is_stored, store_mosaics
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.store import Store
from tests.support.mosaics import read_mosaic
from tests.support.town import CRS, ORIGIN, write_raster

CORNER = Affine.translation(*ORIGIN)
GRID, SIDE = CORNER * Affine.scale(10, -10), 120
PAN = np.random.RandomState(0).randint(100, 9000, (1, SIDE, SIDE)).astype(np.uint16)
SCL = np.random.RandomState(1).randint(0, 12, (1, 50, 50)).astype(np.uint8)
CLEAR, SNOW, CLOUD, MURKY, NO_DATA = quality.CLEAR, quality.SNOW, quality.CLOUD, quality.MURKY, quality.NO_DATA
BY_CLASS = np.array([NO_DATA, MURKY, CLEAR, MURKY, CLEAR, CLEAR, CLEAR, CLEAR, CLOUD, CLOUD, MURKY, SNOW])


def scene_of(folder, name="a", pan=PAN, scl_grid=None):
    bands = {"pan": Band(href=str(write_raster(folder / f"{name}.tif", pan, transform=GRID)))}
    if scl_grid:
        bands["scl"] = Band(href=str(write_raster(folder / "scl.tif", SCL, transform=scl_grid)), nodata=0)
    outline = ground.to_geojson(ground.footprint((*GRID * (0, pan.shape[1]), *GRID * (pan.shape[2], 0)), CRS))
    names = dict.fromkeys(("id", "provider", "collection", "sensor", "license"), name)
    return Scene(**names, datetime=None, footprint=outline, crs=CRS, transform=GRID[:6], bands=bands)


def plan_of(*scenes, column=0, row=0, side=SIDE):
    left, top = GRID * (column, row)
    return MosaicPlan(scenes=scenes, crs=CRS, left=left, top=top, gsd_m=10, width=side, height=side)


def locate(_, href):
    return href


@pytest.mark.parametrize(
    "grid",
    [
        Affine.scale(20, -20),
        Affine.translation(133, -47) * Affine.scale(20, -20),
        Affine.translation(15, -15) * Affine.scale(30, -30),
        Affine.translation(72, -72) * Affine.scale(7, -11),
        Affine.translation(0, -1000) * Affine.scale(20, 20),
        Affine.translation(1000, 0) * Affine.scale(-20, -20),
        Affine(1e-15, 20, 0, -20, 1e-15, 0),
    ],
    ids=["20 m", "shifted", "centres on edges", "oblong", "south up", "mirrored", "turned by a right angle"],
)
def test_a_quality_band_lies_where_gdals_warp_puts_it(tmp_path, grid):
    scene = scene_of(tmp_path, scl_grid=CORNER * grid)
    for plan in (plan_of(scene), plan_of(scene, column=17, row=31, side=45)):
        warped = np.zeros((plan.height, plan.width), np.uint8)
        grids = {"src_transform": CORNER * grid, "src_crs": CRS, "dst_transform": plan.transform, "dst_crs": CRS}
        reproject(SCL[0], warped, resampling=Resampling.nearest, **grids)
        assert warped.any()
        assert np.array_equal(read_mosaic(plan, locate).quality, BY_CLASS[warped])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_scene_classes_are_decoded_from_any_type_and_any_view(dtype):
    view = (slice(3, 40, 2), slice(None, None, -1))
    assert np.array_equal(quality.from_scl(SCL[0].astype(dtype)[view]), BY_CLASS[SCL[0][view]])


def test_a_stored_mosaic_gives_each_chip_its_pixels_and_its_scenes(tmp_path):
    whole, west = scene_of(tmp_path), scene_of(tmp_path, "west", PAN[:, :, :50])
    store, plans = Store(tmp_path / "store"), [plan_of(whole), plan_of(west, whole)]
    list(store_mosaics(store, plans, locate))
    for plan, others in zip(plans, [(), ("west",)], strict=True):
        assert is_stored(store, plan)
        cutout = Mosaic(store, plan).window_at(40, 70, 32).cut()
        assert np.array_equal(cutout.values, PAN[:, 70:102, 40:72])
        assert (cutout.chip.scene, cutout.chip.other_scenes) == ("a", others)
