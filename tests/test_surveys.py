"""The built-in sources of fine imagery for single places: SWISSIMAGE, LINZ and Maxar."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import rasterio

import geoexam as api
from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import CityInputs
from geoexam.sources import stac_search
from geoexam.sources.imagery import choose_scenes, topo50
from geoexam.sources.imagery.expected import expected_scenes
from geoexam.sources.imagery.providers import configured_sources, source_named
from geoexam.sources.inputs import locator
from geoexam.sources.mosaic.planning import plan_mosaics
from tests.support.catalogue import Catalogue, Tile
from tests.support.mosaics import read_mosaic
from tests.support.releases import manifest_of, questions_of

NO_OTHERS = {"sentinel2": "none", **dict.fromkeys(("landsat8", "sentinel1", "naip", "openaerialmap"), False)}
NO_OTHERS |= dict.fromkeys(("swissimage", "linz"))
REST = "[labels]\nenabled = false\n[build]\nsets_per_task = 1\n"


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(stac_search, "_tokens", {})
    with Catalogue(tmp_path / "served") as running:
        yield running


@pytest.fixture
def workspace(catalogue, tmp_path):
    """With the default cities."""
    return lambda name="a", more="", splits_by_city=True, **chosen: api.init_workspace(
        tmp_path / name, catalogue.settings(**NO_OTHERS | chosen) + more + REST, splits_by_city=splits_by_city
    )


def city_of(workspace, name):
    return next(city for city in api.list_cities(workspace) if city.id == name)


def tile_in(city, crs, side_m):
    centre = ground.project(ground.area_of(city.area).centroid, ground.LONLAT, crs)
    return Tile(crs, int(centre.x), int(centre.y), side_m)


def real_pixels(shared, side):
    with rasterio.open(shared / "samples/banepa-drone/mosaic.vrt") as raster:
        return raster.read(window=((0, side), (0, side)))


def released(geoexam, workspace, city):
    geoexam("build", "-C", workspace.root, "--city", city, "--task", "image_quality")
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    return workspace.releases / "0.1.0"


def test_zurich_gets_swissimage_by_default_with_its_credit(geoexam, catalogue, workspace, shared):
    home = workspace(more="[publishing]\nallow_non_commercial = false\n")
    tile = tile_in(city_of(home, "zurich"), "EPSG:2056", 102.4)
    catalogue.add_swissimage(2019, replace(tile, side_m=24))
    catalogue.add_swissimage(2022, tile, real_pixels(shared, 1024))
    release = released(geoexam, home, "zurich")
    chip = questions_of(release)[0]["provenance"]["chips"][0]
    assert (chip["provider"], chip["datetime"], chip["gsd_m"], chip["crs"]) == ("swissimage", "2022", 0.1, "EPSG:2056")
    assert manifest_of(release)["gates"]["commercial_use"]["passed"]
    assert "Federal Office of Topography swisstopo" in (release / "README.md").read_text(encoding="utf-8")


def test_linz_names_place_their_tiles():
    # As LINZ's own tests and its item AZ31_10000_0405 have them.
    assert topo50.tile_named("CG10_500_080037").bounds == pytest.approx((1236640, 4837200, 1236880, 4837560))
    placed = ground.project(topo50.tile_named("AZ31_10000_0405"), topo50.CRS, ground.LONLAT)
    assert placed.bounds == pytest.approx((174.6880491, -36.554668, 174.7430711, -36.4890171), abs=1e-6)
    assert topo50.tile_named("capture-area") is None


def test_auckland_gets_linz_by_default_in_a_few_requests(catalogue, workspace):
    home = workspace(fine_sheets=2, max_tries=2)
    city = city_of(home, "auckland")
    sheets = product(("AZ31", "AZ32", "BA31", "BA32", "BB31", "BB32", "BC32"), range(1, 51), range(1, 51))
    names = [f"{sheet}_1000_{row:02}{column:02}" for sheet, row, column in sheets]
    centre = ground.project(ground.area_of(city.area).centroid, ground.LONLAT, topo50.CRS)
    near = {
        name: box for name in names if name[:4] == "BA32" and (box := topo50.tile_named(name)).distance(centre) < 600
    }
    tiles = {name: Tile(topo50.CRS, round(box.bounds[0]), round(box.bounds[3]), 60) for name, box in near.items()}
    catalogue.add_linz(tiles, names)
    scenes = choose_scenes(home, city)
    assert len(scenes) == 2 and len([one for one in catalogue.asked("/linz") if one.path.endswith(".json")]) == 5
    assert {(one.datetime, one.license, one.credit) for one in scenes} == {
        ("2024", "CC-BY-4.0", "Auckland Council, LINZ")
    }
    plan = plan_mosaics(CityInputs(city=city, scenes=(scenes[0],)), 12)[0]
    expected = np.stack([tiles[scenes[0].id].texture(0.5) * level for level in (80, 100, 60)]).astype(np.uint8)
    assert (read_mosaic(plan, locator(home)).values == expected).all()

    catalogue.log.clear()
    found = source_named(home, "linz", "01SURVEY").find_ids(ground.area_of(city.area), [scenes[0].id])
    assert len(found) == 1 and len(catalogue.log) == 2
    own = f'[[imagery.catalogues]]\nname = "linz"\nurl = "{catalogue.url}/linz/collection.json"\ncredit = "Mine"\n'
    assert [one.credit for one in choose_scenes(workspace("b", own, fine_sheets=2, max_tries=2), city)] == ["Mine"] * 2


def test_maxar_takes_one_setting_and_passes_the_licence_filter_as_non_commercial(geoexam, catalogue, workspace, shared):
    home = workspace(maxar=True)
    city = city_of(home, "nairobi")
    tile = tile_in(city, "EPSG:32737", 468.75)
    catalogue.add_maxar("2023-11-30", tile, values=real_pixels(shared, 1536))
    catalogue.add_maxar("2024-05-11", replace(tile, side_m=60), clouds=3)
    assert choose_scenes(workspace("b"), city) == [] and not catalogue.log
    release = released(geoexam, home, "nairobi")
    chip = questions_of(release)[0]["provenance"]["chips"][0]
    assert (chip["datetime"][:10], chip["gsd_m"], chip["credit"]) == ("2023-11-30", 0.610352, "Maxar Open Data Program")
    assert "CC-BY-NC-4.0" in manifest_of(release)["gates"]["commercial_use"]["detail"]
    with (home.root / "geoexam.toml").open("a") as file:
        file.write("[publishing]\nallow_non_commercial = false\n")
    assert "no question" in geoexam("release", "0.2.0", "--draft", "-C", home.root, expect=1).err


def test_a_server_that_lacks_the_collection_is_not_taken_for_a_city_without_imagery(catalogue, workspace):
    home = workspace(maxar=True)
    with pytest.raises(SourceError, match="no item in the collection maxar-opendata"):
        choose_scenes(home, city_of(home, "lagos"))
    catalogue.add_maxar("2023-11-30", Tile(side_m=30))
    assert choose_scenes(home, city_of(home, "lagos")) == []


def test_other_cities_and_workspaces_of_format_1_ask_none_of_them(catalogue, workspace):
    new, old = workspace(), workspace("old", splits_by_city=False)
    assert choose_scenes(new, city_of(new, "lagos")) == []
    assert [choose_scenes(old, city_of(old, name)) for name in ("zurich", "auckland")] == [[], []] and not catalogue.log
    assert [one.provider for one in configured_sources(new)] == ["linz", "swissimage"] and not configured_sources(old)
    expected = (scene.sensor for city in api.list_cities(new) for scene in expected_scenes(new, city))
    assert sorted(expected) == ["linz", "swissimage"]


def test_only_a_new_workspace_has_to_ask_for_co2(tmp_path):
    assert not api.init_workspace(tmp_path / "new").settings.labels.uses("co2")
    old = api.init_workspace(tmp_path / "old", "[labels.co2]\nyear = 2022\n", splits_by_city=False)
    assert old.settings.labels.uses("co2")
