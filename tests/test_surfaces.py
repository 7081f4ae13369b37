"""Surfaces on real scenes, against other people's labels, and on what is known to mislead an index."""

import numpy as np
import pytest
import rasterio

from geoexam import programs as p
from geoexam.facts import Drop
from geoexam.geo import quality
from geoexam.geo.grids import Cells
from geoexam.programs.interpreter import mask_of
from geoexam.programs.masks import shrunk
from geoexam.records import Grid
from tests.support import landscape as drawn
from tests.support import town
from tests.support.landscape import BANDS, stage_of

WATER, VEGETATION = p.surface("water"), p.surface("vegetation")
CHANGES = [way(name) for way in (p.gained, p.lost) for name in ("water", "vegetation")]
LEVEL_1 = {"scale": 2e-5, "offset": -0.1, "gsd_m": 30}


@pytest.fixture(scope="module")
def read(shared):
    def pixels(pattern, bands=None):
        with rasterio.open(min((shared / "samples").glob(pattern))) as raster:
            return raster.read(bands)

    return pixels


def test_drawn_surfaces_lie_between_their_masks():
    stage = stage_of(drawn.pixels(drawn.classes()))
    for code, name in enumerate(("water", "vegetation", "bare")):
        mask, truth = mask_of(stage, p.surface(name)), drawn.classes() == code
        assert not (mask.sure & ~truth).any() and not (truth & ~mask.possible).any()
        assert mask.sure.sum() > 0.85 * truth.sum() and mask.possible.sum() < 1.15 * truth.sum()


def test_a_flood_agrees_with_its_labels(read):
    folder = "licence-unclear/spain-flood-s1-s2"
    stage = stage_of(read(f"{folder}/*S2Hand.tif", [2, 3, 4, 8, 12]), bands=(*BANDS, "swir16"))
    water, labels = mask_of(stage, WATER), read(f"{folder}/*LabelHand.tif", 1)
    wet, dry = shrunk(labels == 1), shrunk(labels == 0)
    assert wet[water.sure & (wet | dry)].mean() > 0.98 and water.sure.sum() > 5000
    assert dry[~water.possible & (wet | dry)].mean() > 0.98


def test_unchanged_ground_agrees_with_its_labels_and_reclaimed_sea_is_lost_water(read):
    folder = "licence-unclear/beirut-oscd"
    stage = stage_of(read(f"{folder}/s2_l1c_2015*"), read(f"{folder}/s2_l1c_2017*"))
    labels = read(f"{folder}/change.tif", 1)
    same, changed = shrunk(labels == 1), shrunk(labels == 2)
    unchanged = ~np.any([mask_of(stage, one).possible for one in CHANGES], axis=0)
    assert same[unchanged & (same | changed)].mean() > 0.98
    reclaimed = mask_of(stage, p.lost("water")).sure
    assert reclaimed.sum() > 2000 and (labels == 2)[reclaimed].mean() > 0.9
    assert not mask_of(stage, p.surface("water", 1)).sure[300:900, 350:900].any(), "the shadows of towers"


def test_the_shadows_of_canyons_are_not_water(read):
    stage = stage_of(read("zion-landsat8/landsat8_*.tif"), **LEVEL_1)
    assert mask_of(stage, WATER).sure.mean() < 0.0005 and not mask_of(stage, WATER).sure[350:950].any()


def test_marsh_is_not_sure_water_and_the_sea_is(read):
    water = mask_of(stage_of(read("virginia-coast-s2/s2_10m.tif")), WATER)
    marsh, sea = np.s_[440:560, 820:980], np.s_[800:1200, 1100:1260]
    assert water.sure[marsh].mean() < 0.05 and water.possible[marsh].mean() > 0.95 and water.sure[sea].all()


def test_an_estuary_that_fills_with_mud_has_not_dried(read):
    dates = read("betsiboka-landsat8/*2017*"), read("betsiboka-landsat8/*2020*")
    stage, estuary = stage_of(*dates, scale=1 / 65535, gsd_m=60), np.s_[170:280, 250:400]
    assert mask_of(stage, WATER).sure[estuary].mean() > 0.95
    assert not mask_of(stage, p.lost("water")).sure[estuary].any()


@pytest.mark.parametrize("year", [2009, 2012, 2014, 2015, 2020])
def test_lakes_are_found_whatever_the_balance_of_the_year(read, year):
    values = read(f"dakota-lakes-naip/naip_{year}*")
    water = mask_of(stage_of(values, bands=("red", "green", "blue", "nir"), scale=None, gsd_m=5), WATER)
    lake, field = np.s_[435:465, 465:505], np.s_[260:320, 200:290]
    assert water.sure[lake].all() and not water.sure[field].any() and 0.05 < water.sure.mean() < 0.3


def test_haze_is_not_change_and_leaves_no_cast(read):
    clear = read("virginia-coast-s2/s2_10m.tif")
    hazy = (clear * 0.7 + np.array([1000, 900, 800, 550])[:, None, None]).astype(np.uint16)
    stage = stage_of(clear, hazy)
    assert all(mask_of(stage, one).sure.mean() < 0.001 for one in CHANGES)
    for date in (0, 1):
        surfaces = stage.part(date)[0]
        forest = mask_of(stage, VEGETATION).sure
        green, blue = (np.median(surfaces.brightness((role,))[forest]) for role in ("green", "blue"))
        assert green > blue


def test_a_fire_is_found_without_its_old_scar_and_smoke_is_unsure(read):
    dates = read("corumba-fire-landsat8/*_20190809_*.tif"), read("corumba-fire-landsat8/*_20190825_*.tif")
    burnt = mask_of(
        stage_of(*dates, bands=(*BANDS, "swir16", "swir22"), scale=2.8e-5, offset=-0.14, gsd_m=30), p.burnt()
    )
    assert burnt.sure[300:400, 150:250].mean() > 0.9 and not burnt.sure[540:565, 435:460].any()

    dates = read("pilbara-fire-s2/*pre.tif"), read("pilbara-fire-s2/*post.tif")
    stage, smoke = stage_of(*dates, bands=(*BANDS, "swir16"), scale=1 / 65535), np.s_[465:500, 240:265]
    assert (
        mask_of(stage, p.burnt()).possible[smoke].all() and not mask_of(stage, p.surface("bare", 1)).sure[smoke].any()
    )


def test_the_shadow_of_smoke_is_not_a_burn(read):
    dates = read("pilbara-fire-s2/*pre.tif"), read("pilbara-fire-s2/*post.tif")
    burnt = mask_of(stage_of(*dates, bands=(*BANDS, "swir16"), scale=1 / 65535), p.burnt())
    assert burnt.sure[460:, 60:205].mean() < 0.005 and burnt.sure[150:260, 130:240].mean() > 0.75


def test_a_mud_flow_is_lost_vegetation_and_no_fire(read):
    before, after = read("brumadinho-landsat8/*_20190114_*.tif"), read("brumadinho-landsat8/*_20190130_*.tif")
    described = {"bands": (*BANDS, "swir16", "swir22"), "scale": 2.75e-5, "offset": -0.2, "gsd_m": 30}
    stage = stage_of(before[:, :, 30:], after[:, :, :-30], **described)
    assert mask_of(stage, p.lost("vegetation")).sure.sum() > 500
    with pytest.raises(Drop, match="no_large_fire"):
        mask_of(stage, p.burnt())


@pytest.mark.parametrize("flagged", [True, False])
def test_cloud_is_possible_for_everything_with_or_without_a_quality_band(flagged):
    values, codes = drawn.pixels(drawn.classes()), np.zeros((drawn.SIDE,) * 2, np.uint8)
    cloud = np.s_[100:160, 200:280]
    if flagged:
        codes[cloud] = quality.MURKY
    else:
        values[:, *cloud] = 5000
    stage = stage_of(values, quality=codes)
    for name in ("water", "vegetation", "bare", "land"):
        mask = mask_of(stage, p.surface(name))
        assert mask.possible[cloud].all() and not mask.sure[cloud].any()


@pytest.mark.parametrize("kind", ["eight bits", "unscaled", "no blue", "snow"])
def test_unflagged_cloud_and_snow_are_no_change(kind):
    before = drawn.pixels(drawn.classes())
    after = before.copy()
    after[:, 100:200, 200:320] = np.array([8500, 8400, 8200, 7000])[:, None, None] if kind == "snow" else 6000
    described = {"scale": None} if kind in ("eight bits", "unscaled") else {}
    if described:
        after[:, 220:300, 240:340] //= 5  # Its shadow.
    dates = [(one // 24).clip(1, 255).astype(np.uint8) if kind == "eight bits" else one for one in (before, after)]
    if kind == "no blue":
        dates, described = [one[1:] for one in dates], {"bands": BANDS[1:]}
    stage = stage_of(*dates, **described)
    assert mask_of(stage, VEGETATION).sure[100:200, 200:320].any()
    assert not any(mask_of(stage, one).sure.any() for one in CHANGES)


def test_labels_that_disagree_put_ground_in_doubt():
    values, truth = drawn.pixels(drawn.classes()), drawn.classes() == drawn.WATER
    codes = np.where(truth, 1, 2).astype(np.float32)
    codes[:, :320] = 3 - codes[:, :320]
    bounds = drawn.date_of(values).whole.bounds
    grid = Grid(theme="land_cover", crs=town.CRS, bounds=bounds, legend={1: "water", 2: "forest"}, pixels="")
    water = mask_of(stage_of(values, cover=(grid, Cells(codes, town.CRS, bounds))), WATER)
    assert water.possible[:, :320].all() and not water.sure[:, :320].any()
    assert water.sure[:, 330:].sum() > 0.9 * truth[:, 330:].sum()


def test_a_scene_says_which_surface_it_cannot_support():
    values = drawn.pixels(drawn.classes())
    with pytest.raises(Drop, match="no_near_infrared"):
        mask_of(stage_of(values[:3], bands=BANDS[:3]), WATER)
    with pytest.raises(Drop, match="burn_needs_shortwave_reflectance"):
        mask_of(stage_of(values, values), p.burnt())
