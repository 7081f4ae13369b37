import io
import json
import re
import sys
import time
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import shapely
import tifffile

from geoexam.errors import InputError, SourceError
from geoexam.geo import ground, quality
from geoexam.records import City, CityInputs
from geoexam.settings.imagery import ImagerySettings
from geoexam.settings.labels import LabelSettings
from geoexam.sources import http, stac_search
from geoexam.sources.imagery import choose_scenes, patches, sentinel_hub
from geoexam.sources.imagery.expected import expected_scenes
from geoexam.sources.imagery.providers import source_named
from geoexam.sources.inputs import gather_again, locator
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.snapshots import Feature
from geoexam.store import digest
from geoexam.workspace import init_workspace
from tests.support.catalogue import REFLECTANCE, TILE, Catalogue, Tile
from tests.support.mosaics import read_mosaic
from tests.support.server import Reply
from tests.support.town import empty_workspace

ONE_DATE = {"seasons": False, "cloudy": False, "earlier_years": []}


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0)
    monkeypatch.setattr(stac_search, "_tokens", {})
    with Catalogue(tmp_path / "served") as running:
        yield running


@pytest.fixture
def workspace(catalogue, tmp_path):
    def make(more="", **chosen):
        return empty_workspace(tmp_path / f"w{time.monotonic_ns()}", catalogue.settings(**chosen) + more)

    return make


def city_in(box):
    return City(id="here", name="Here", area=ground.to_geojson(ground.bbox_area(*box)))


CITY = city_in(TILE.city_box())


def days(scenes):
    return [scene.datetime[:10] for scene in scenes]


def read(workspace, scenes, city=CITY):
    (plan,) = plan_mosaics(CityInputs(city=city, scenes=tuple(scenes)), 12)
    return plan, read_mosaic(plan, locator(workspace))


def physical(band, stored):
    return stored * band.scale + band.offset


@pytest.fixture
def recorded_scene(shared, catalogue, workspace):
    """A recorded item as a scene, found through the client library."""

    def find(name, provider):
        item = json.loads((shared / "recorded" / f"{name}.json").read_text())
        catalogue.items.append(item)
        source, area = source_named(workspace(), provider, item["collection"]), ground.area_of(item["geometry"])
        found = [one for one in source.find(area, None) if one["id"] == item["id"]]
        return source.scene(found[0], area) if found else None

    return find


@pytest.mark.parametrize(
    ("name", "provider", "stored", "reflectance"),
    [
        ("es_s2_l2a_pb0511", "earth_search", 400, 0.04),
        ("es_s2_l2a_pb0214", "earth_search", 400, 0.04),
        ("es_s2_c1_l2a_pb0511", "earth_search", 1400, 0.04),
        ("pc_s2_l2a_pb0400", "planetary_computer", 1427, 0.043),
        ("pc_s2_l2a_pb0511", "planetary_computer", 1427, 0.043),
        ("pc_s2_l2a_pb0212", "planetary_computer", 1427, 0.143),
        ("pc_landsat8_c2_l2", "planetary_computer", 10000, 0.075),
    ],
)
def test_recorded_items_are_calibrated(recorded_scene, monkeypatch, name, provider, stored, reflectance):
    monkeypatch.setattr("geoexam.sources.imagery.planetary_computer.Sentinel2.where", {})  # Some are overcast.
    scene = recorded_scene(name, provider)
    for role in ("red", "green", "blue", "nir"):
        assert physical(scene.bands[role], stored) == pytest.approx(reflectance, abs=5e-4)
    assert len({band.href for band in scene.bands.values()}) == 5
    assert scene.transform[0] == (30 if "landsat" in name else 10)
    assert scene.license in ("Copernicus", "public-domain") and scene.credit


def test_recorded_radar_naip_and_landsat_9(recorded_scene):
    radar, naip = recorded_scene("pc_s1_rtc", "planetary_computer"), recorded_scene("pc_naip", "planetary_computer")
    assert (radar.crs, list(radar.bands), radar.bands["vv"].nodata) == ("EPSG:32634", ["vv"], -32768)
    assert (naip.crs, naip.transform[0], naip.bands["nir"].index) == ("EPSG:26911", 0.6, 4)
    assert recorded_scene("pc_landsat9_c2_l2sr", "planetary_computer") is None


@pytest.mark.parametrize(
    ("name", "offset"),
    [("es_s2_l2a_pb0511", 0), ("es_s2_c1_l2a_pb0511", -0.1), ("pc_s2_l2a_pb0400", -0.1), ("pc_landsat8_c2_l2", -0.2)],
)
def test_recorded_items_read_the_same_from_any_catalogue(shared, workspace, catalogue, name, offset):
    item = json.loads((shared / "recorded" / f"{name}.json").read_text())
    mine = workspace(f'catalogues = [{{name = "mine", url = "{catalogue.stac}"}}]')
    scene = source_named(mine, "mine", item["collection"]).scene(item, ground.area_of(item["geometry"]))
    assert {scene.bands[role].offset for role in ("red", "green", "blue", "nir")} == {offset}
    assert re.search(r"B08[._]|SR_B5", scene.bands["nir"].href)
    assert len(scene.bands) == 5


@pytest.mark.parametrize(("qa", "usable"), [(21824, True), (21952, True), (22280, False), (23888, False), (1, False)])
def test_landsat_is_judged_by_qa_pixel(catalogue, workspace, qa, usable):
    catalogue.add_landsat("2023-07-01", qa=qa)
    assert bool(choose_scenes(workspace(), CITY)) == usable


def test_landsat_7_is_not_taken_for_8(catalogue, workspace):
    catalogue.add_landsat("2023-07-20", platform="landsat-7")
    catalogue.add_landsat("2023-03-01")
    assert [scene.sensor for scene in choose_scenes(workspace(), CITY)] == ["landsat-8"]


def test_the_cloud_over_the_city_decides_not_the_scenes_figure(catalogue, workspace):
    catalogue.add_sentinel2("2023-07-20", cloud=0.5, figure=0.01)
    catalogue.add_sentinel2("2023-07-25", cloud=0.2, figure=0.02)
    clear = catalogue.add_sentinel2("2023-08-10", cloud=0, figure=0.7)
    assert days(choose_scenes(workspace(**ONE_DATE), CITY)) == ["2023-08-10"]
    assert days(choose_scenes(workspace(**ONE_DATE, exclude=[clear["id"]]), CITY)) == ["2023-07-25"]
    assert choose_scenes(workspace(**ONE_DATE, exclude=[clear["id"]], max_cloud_share=0.1), CITY) == []


@pytest.mark.parametrize(
    ("tile", "wanted"),
    [
        (TILE, ["2018-07-12", "2023-01-20", "2023-04-20", "2023-06-01", "2023-07-15", "2023-10-20"]),
        (Tile("EPSG:32733"), ["2018-01-30", "2023-01-20", "2023-04-20", "2023-06-01", "2023-07-15", "2023-10-20"]),
        (Tile(top=600_000), ["2018-07-12", "2023-06-01", "2023-07-15"]),
    ],
    ids=["north", "south", "tropics"],
)
def test_seasons_an_earlier_year_and_a_cloudy_day(catalogue, workspace, tile, wanted):
    tile = replace(tile, side_m=600)
    for day in ("2018-01-30", "2018-07-12", "2023-01-20", "2023-03-10", "2023-04-20", "2023-07-15", "2023-10-20"):
        catalogue.add_sentinel2(day, tile)
    catalogue.add_sentinel2("2023-06-01", tile, cloud=0.45)
    for day in ("2023-01-25", "2023-07-02", "2023-07-14"):
        catalogue.add_sentinel1(day, tile)
    *optical, radar = choose_scenes(workspace(), city_in(tile.city_box()))
    assert days(optical) == wanted
    assert days([radar]) == ["2023-01-25" if tile.crs == "EPSG:32733" else "2023-07-14"]


def listed(catalogue, collection, day, tile, **told):
    """An item with no files, for choosing by the catalogue's own figures."""
    keys = ("B02", "B03", "B04", "B08", "B11", "B12", "SCL", "red", "green", "blue", "nir08", "swir16", "swir22")
    asset = {"href": f"{catalogue.url}/none.tif", "proj:transform": list(tile.transform(10))[:6]}
    told = {"eo:cloud_cover": 0, "s2:processing_baseline": "05.10", "landsat:collection_category": "T1"} | told
    platform = "landsat-8" if "landsat" in collection else "Sentinel-2A"
    assets = dict.fromkeys((*keys, "qa_pixel"), asset)
    return catalogue.add(collection, f"{collection}_{day}", day, tile, assets, platform=platform, **told)


def years_by_sensor(scenes):
    return {
        sensor: [int(scene.datetime[:4]) for scene in scenes if scene.sensor == sensor]
        for sensor in ("sentinel-2a", "landsat-8")
    }


@pytest.mark.parametrize("tile", [TILE, Tile("EPSG:32733"), Tile(top=600_000)], ids=["north", "south", "tropics"])
def test_by_default_a_city_gets_one_season_over_the_years(catalogue, workspace, tile):
    for collection, year, month in product(("sentinel-2-l2a", "landsat-c2-l2"), range(2013, 2026), (1, 4, 7)):
        listed(catalogue, collection, f"{year}-{month:02}-20", tile)
    home, city = workspace(seasons=False, cloudy=False), city_in(tile.city_box())
    scenes = choose_scenes(home, city, look=False)
    assert years_by_sensor(scenes) == {
        "sentinel-2a": [*range(2017, 2024)],
        "landsat-8": [2013, 2014, 2016, 2017, 2019, 2020, 2022, 2023],
    }
    assert len({scene.datetime[5:10] for scene in scenes}) == 1
    assert all({"swir16", "swir22"} <= set(scene.bands) for scene in scenes)

    def described(found):
        return sorted((one.datetime[:10], sorted(one.bands)) for one in found if "red" in one.bands)

    assert described(expected_scenes(home, city)) == described(scenes)


def test_a_year_under_cloud_or_on_another_grid_gives_way_to_one_that_joins_the_series(catalogue, workspace):
    for year in range(2013, 2024):
        told = {2016: {"eo:cloud_cover": 80}, 2019: {"proj:epsg": 32632}}.get(year, {})
        listed(catalogue, "landsat-c2-l2", f"{year}-07-20", TILE, **told)
    found = years_by_sensor(choose_scenes(workspace(), CITY, look=False))
    assert found["landsat-8"] == [2013, 2014, 2015, 2017, 2018, 2020, 2022, 2023]
    found = years_by_sensor(choose_scenes(workspace(landsat_years=[2016, 2021, 2021, 2023]), CITY, look=False))
    assert found["landsat-8"] == [2021, 2023]


def test_a_workspace_of_format_1_wants_the_scenes_that_it_did_and_finds_them_stored(tmp_path):
    old = init_workspace(tmp_path, "", splits_by_city=False)
    scenes = expected_scenes(old, CITY)
    assert {one.datetime[:4] for one in scenes if one.sensor == "sentinel-2"} == {"2018", "2023"}
    assert [one.datetime[:4] for one in scenes if one.sensor == "landsat-8"] == ["2023"]
    assert not any("swir16" in one.bands or "swir22" in one.bands for one in scenes)
    # As version 0.1.0 hashed its defaults. Under any other hash, the providers would be asked again.
    assert digest(old.settings.imagery.for_city(CITY.id).hashed) == "5e76d84f93c2b0abdd60a6ff"
    assert digest(old.settings.imagery.model_copy(update={"swir": True}).hashed) != "5e76d84f93c2b0abdd60a6ff"


def test_an_item_without_short_wave_infrared_is_used_without_it(catalogue, workspace):
    del listed(catalogue, "sentinel-2-l2a", "2023-07-20", TILE)["assets"]["B11"]
    del listed(catalogue, "landsat-c2-l2", "2023-07-20", TILE)["assets"]["swir22"]
    found = [
        sorted(role for role in one.bands if "swir" in role) for one in choose_scenes(workspace(), CITY, look=False)
    ]
    assert found == [["swir22"], ["swir16"]]


def test_an_event_gets_a_clear_date_on_each_side_and_a_fire_gets_swir(catalogue, workspace):
    for day, cloud in (("2021-07-20", 0), ("2021-08-08", 0.6), ("2021-08-18", 0), ("2022-03-05", 0), ("2023-07-20", 0)):
        catalogue.add_sentinel2(day, cloud=cloud, figure=0.1)
    burn = replace(TILE, side_m=700).outline()
    events = [
        Feature("fire", burn, {"date": "2021-08-01", "extent": "mapped"}),
        Feature("flood", burn.centroid, {"date": "2022-03-01", "extent": "approximate"}),
    ]
    assert all({"swir16", "swir22"} <= set(one.bands) for one in choose_scenes(workspace(**ONE_DATE), CITY, events))
    scenes = choose_scenes(workspace(**ONE_DATE, swir=False), CITY, events)
    assert days(scenes) == ["2021-07-20", "2021-08-18", "2023-07-20"]
    assert ["swir22" in scene.bands for scene in scenes] == [True, True, False]


def test_of_duplicates_the_newest_baseline_is_read(catalogue, workspace):
    for baseline in ("03.01", "05.00", "04.00"):
        catalogue.add_sentinel2("2023-07-20", baseline=baseline)
    home = workspace()
    (scene,) = choose_scenes(home, CITY)
    _, pixels = read(home, [scene])
    assert scene.id.endswith("05.00")
    assert physical(scene.bands["red"], pixels.values[0].mean()) == pytest.approx(1.1 * REFLECTANCE["red"], rel=0.1)


@pytest.mark.parametrize("lon", [15, 18, 180], ids=["tile edge", "two zones", "antimeridian"])
def test_a_city_on_two_tiles_is_read_whole(catalogue, workspace, lon):
    for name, west in (("W", lon - 0.012), ("E", lon - 0.001)):
        catalogue.add_sentinel2("2023-07-20", Tile.over(shapely.box(west, 45, west + 0.013, 45.008)), name=name)
    home, city = workspace(), city_in((lon - 0.011, 45, (lon + 180.011) % 360 - 180, 45.008))
    scenes = choose_scenes(home, city)
    plan, pixels = read(home, scenes, city)
    assert len({scene.crs for scene in scenes}) == (1 if lon == 15 else 2)
    assert set(np.unique(pixels.origin)) == {0, 1}
    assert plan.width < 200 and (pixels.quality[8:-8, 8:-8] == quality.CLEAR).all()


@pytest.mark.parametrize("baseline_of_pixels", ["03.00", "05.00"], ids=["dark pixels", "no dark pixels"])
def test_earth_searchs_doubtful_offset_is_tested_or_the_scene_left_out(catalogue, workspace, baseline_of_pixels):
    item = catalogue.add_sentinel2("2023-07-20", baseline=baseline_of_pixels)
    item["properties"] |= {"s2:processing_baseline": "05.00", "earthsearch:boa_offset_applied": False}
    item["assets"] = dict(zip([*REFLECTANCE, "scl"], item["assets"].values(), strict=True))
    del catalogue.routes["/blobs/*"]
    home = workspace(sentinel2="earth_search")
    scenes = choose_scenes(home, CITY)
    told = [(scene.provider, scene.bands["red"].offset, read(home, [scene])[1].values.any()) for scene in scenes]
    assert told == ([("earth_search+offset_tested", 0, True)] if baseline_of_pixels == "03.00" else [])
    assert not catalogue.asked("/token")


def test_a_token_that_expires_in_mid_run_is_renewed(catalogue, workspace, monkeypatch):
    catalogue.add_sentinel2("2023-07-20")
    home = workspace()
    scenes = choose_scenes(home, CITY)
    assert len(catalogue.asked("/token")) == 1
    catalogue.expire_tokens()
    (old,) = stac_search._tokens.values()
    monkeypatch.setattr(type(old), "ttl", lambda token: -1 if token is old else 2700)
    assert (read(home, scenes)[1].quality == quality.CLEAR).all()
    assert len(catalogue.asked("/token")) == 2


def test_a_token_that_is_refused_before_its_time_is_dropped(catalogue, workspace):
    catalogue.add_sentinel2("2023-07-20")
    home = workspace()
    scenes = choose_scenes(home, CITY)
    catalogue.expire_tokens()
    assert (read(home, scenes)[1].quality == quality.CLEAR).all()
    assert len(catalogue.asked("/token")) == 2


def test_radar_takes_its_grid_from_the_file_where_the_item_has_it_upside_down(catalogue, workspace):
    catalogue.add_sentinel1("2023-07-20")["assets"]["vv"]["proj:transform"] = [10, 0, 501997.48, 0, 10, 5198308.49]
    (scene,) = choose_scenes(workspace(), CITY)
    assert scene.transform == tuple(TILE.transform(10))[:6]


def test_a_refused_radar_token_names_the_setting(catalogue, workspace):
    catalogue.add_sentinel1("2023-07-20")
    home = workspace()
    scenes = choose_scenes(home, CITY)
    catalogue.routes["/token/*"] = Reply(status=403)
    with pytest.raises(SourceError, match=r"403.*sentinel1 = false under \[imagery\]"):
        read(home, scenes)


def test_naip_gives_patches_of_its_latest_year(catalogue, workspace, monkeypatch):
    monkeypatch.setattr(patches, "MOSAIC_PX", 116)
    tiles = [Tile(left=501_660 + 180 * step, top=5_003_190, side_m=180) for step in range(4)]
    catalogue.add_naip("2021-06-01", replace(tiles[0], top=5_003_600))
    for tile in tiles:
        catalogue.add_naip("2023-06-01", tile)
    home = workspace(fine_sheets=2)
    scenes = choose_scenes(home, CITY)
    assert days(scenes) == ["2023-06-01"] * 2 and scenes[0].id.endswith("501840")
    plan, pixels = read(home, scenes[:1])
    assert pixels.values.shape == (4, 100, 100) and plan.gsd_m == 0.6 and not pixels.resampled


def test_openaerialmap_keeps_each_uploads_licence_and_skips_what_is_no_picture(catalogue, workspace):
    tile = Tile(left=501_600, top=5_003_400, side_m=120)
    catalogue.add_upload("2019-01-01", tile)
    catalogue.add_upload("2024-01-01", tile, count=1)
    catalogue.add_upload("2024-02-01", tile, **{"oam:product_type": "multispectral"})
    catalogue.add_upload("2024-02-02", tile, **{"oam:acquisition_time_estimated": True})
    catalogue.add_upload("2024-03-01", tile)["assets"]["visual"]["href"] += ".withdrawn.tif"
    kept = catalogue.add_upload("2022-01-01", tile, license="CC-BY-NC-4.0", **{"oam:producer_name": "A drone club"})
    kept["assets"] = {"image": kept["assets"]["visual"]}
    home = workspace()
    (scene,) = choose_scenes(home, CITY)
    assert (scene.license, scene.credit) == ("CC-BY-NC-4.0", "A drone club, via OpenAerialMap")
    assert read(home, [scene])[1].values.shape == (3, 240, 240)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_bare_static_catalogue_is_read_by_its_files(catalogue, workspace, on_disk):
    item = catalogue.add_upload("2022-01-01", Tile(left=501_600, top=5_003_400, side_m=120))
    item["assets"] = {"photo": {"href": item["assets"]["visual"]["href"].removeprefix(f"{catalogue.url}/")}}
    (catalogue.folder / "item.json").write_text(json.dumps(item))
    (catalogue.folder / "catalog.json").write_text(json.dumps({"links": [{"rel": "item", "href": "item.json"}]}))
    url = f"{'../../served' if on_disk else catalogue.url}/catalog.json"
    described = f'[[imagery.catalogues]]\nname = "state"\nurl = "{url}"\nlicense = "CC0-1.0"\n'
    home = workspace(described, openaerialmap=False)
    (scene,) = choose_scenes(home, CITY)
    assert (scene.provider, scene.license, scene.crs) == ("state", "CC0-1.0", TILE.crs)
    assert read(home, [scene])[1].values.shape == (3, 240, 240)
    for elsewhere in ('cities = ["other"]', 'dates = "2023/2024-06"'):
        assert choose_scenes(workspace(described + elsewhere, openaerialmap=False), CITY) == []
    with pytest.raises(SourceError, match="assets are photo"):
        choose_scenes(workspace(described + 'asset = "image"', openaerialmap=False), CITY)


def test_sentinel_2_in_one_file_keeps_the_order_of_its_bands(catalogue, workspace):
    stack = np.stack([np.full((180, 180), value) for value in (1900, 2100, 1700, 4)])
    assets = {"all": catalogue.asset("stack", "all", stack, TILE, 10, container="open")}
    catalogue.add("stacks", "stack", "2023-07-20", TILE, assets, **{"s2:processing_baseline": "05.10"})
    described = f'name = "mine"\nurl = "{catalogue.stac}"\ncollection = "stacks"\n'
    home = workspace(f'[[imagery.catalogues]]\n{described}bands = ["red", "green", "blue", "scl"]', sentinel2="mine")
    (scene,) = choose_scenes(home, CITY)
    plan, pixels = read(home, [scene])
    found = [
        physical(scene.bands[role], values[20, 20]) for role, values in zip(plan.roles, pixels.values, strict=True)
    ]
    assert found == pytest.approx([0.09, 0.11, 0.07])


def test_a_time_without_a_zone_is_in_utc_on_any_machine(catalogue, workspace, monkeypatch):
    catalogue.add_sentinel1("2023-07-20")["properties"]["datetime"] = "2023-07-20T05:00:00"
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "JST-9")
            time.tzset()
            (scene,) = choose_scenes(workspace(), CITY)
    finally:
        time.tzset()
    assert scene.datetime == "2023-07-20T05:00:00Z"


def test_a_catalogue_that_signs_its_addresses_is_refused(catalogue, workspace):
    catalogue.add_upload("2022-01-01", replace(TILE, side_m=240))["assets"]["visual"]["href"] += (
        "?X-Amz-Signature=hidden"
    )
    with pytest.raises(SourceError, match="signs its addresses") as raised:
        choose_scenes(workspace(), CITY)
    assert "hidden" not in str(raised.value)


def test_an_optional_source_that_fails_is_a_failure(catalogue, workspace):
    catalogue.add_sentinel2("2023-07-20")
    catalogue.routes["/broken"] = Reply(status=503)
    with pytest.raises(SourceError, match=r"503.*openaerialmap = false"):
        choose_scenes(workspace(openaerialmap_url=f"{catalogue.url}/broken"), CITY)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('sentinel2 = "earthsearch"', "earth_search"),
        ("year = 23", "year"),
        ('sentinel_hub = {deployment = "data_space", landsat8 = true}', "commercial"),
        ('catalogues = [{name = "own", url = "x"}]', "taken"),
        ('catalogues = [{name = "a", url = "x", bands = ["rouge"]}]', "rouge"),
        ('catalogues = [{name = "a", url = "x", dates = "last year"}]', "last year"),
        ('earth_search = "earth-search.example"', "https://"),
    ],
)
def test_bad_settings_are_named(tmp_path, line, named):
    with pytest.raises(InputError, match=named):
        empty_workspace(tmp_path, f"[imagery]\n{line}")


def test_the_commented_settings_are_the_defaults(tmp_path):
    from geoexam.settings import default_settings

    part = default_settings().partition("[imagery]")[2].partition("[labels]")[0]
    assert empty_workspace(tmp_path, "[imagery]" + part.replace("\n# ", "\n")).settings.imagery == ImagerySettings()


@pytest.fixture
def hub(catalogue, monkeypatch):
    """A made-up Sentinel Hub, at the address of the Data Space."""
    monkeypatch.setenv("SH_CLIENT_ID", f"client {catalogue.url}")
    monkeypatch.setenv("SH_CLIENT_SECRET", "hidden")
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")
    monkeypatch.setitem(sentinel_hub.DEPLOYMENTS, "commercial", (f"{catalogue.url}/wrong", f"{catalogue.url}/wrong"))
    monkeypatch.setitem(sentinel_hub.DEPLOYMENTS, "data_space", (f"{catalogue.url}/hub", f"{catalogue.url}/hub/token"))
    item = catalogue.add("hub", "S2B_MSIL2A_20230720", "2023-07-20", TILE, {}, platform="sentinel-2b")

    def process(request):
        asked = request.json
        width, height, left = asked["output"]["width"], asked["output"]["height"], asked["input"]["bounds"]["bbox"][0]
        eastings = left - TILE.left + 10 * np.arange(width)
        values = (
            np.full((height, width), 4) if "SCL" in asked["evalscript"] else np.tile(eastings[:, None], (height, 1, 6))
        )
        tifffile.imwrite(file := io.BytesIO(), values.astype(np.uint16))
        return file.getvalue()

    catalogue.routes |= {
        "/hub/token": {"access_token": "a.b.c", "token_type": "Bearer", "expires_in": 3600},
        "/hub/api/v1/catalog/1.0.0/search": {"features": [item], "context": {}},
    }
    catalogue.script("/hub/api/v1/process", Reply(status=429, headers={"Retry-After": 20}), process)
    return catalogue


def data_space(catalogue, tmp_path):
    settings = re.sub(r"sentinel_hub\..*\n", "", catalogue.settings(sentinel2="sentinel_hub", **ONE_DATE))
    return empty_workspace(tmp_path, settings + 'sentinel_hub.deployment = "data_space"')


def test_data_space_requests_go_to_its_host_in_pieces_and_once(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(sentinel_hub, "MAX_SIDE_PX", 100)
    home = data_space(hub, tmp_path)
    scenes = choose_scenes(home, CITY)
    plan, pixels = read(home, scenes)
    assert (pixels.values[0, 20] == plan.left - TILE.left + 10 * np.arange(plan.width)).all()
    assert physical(scenes[0].bands["red"], 400) == pytest.approx(0.04)
    read(home, scenes)
    requests = hub.asked("/hub/api/v1/process")
    assert len(requests) == 1 + 1 + 4  # The 429, the classification, and four pieces.
    assert requests[-1].json["input"]["data"][0]["dataFilter"]["timeRange"]["from"] == "2023-07-20T09:55:00Z"
    assert requests[-1].headers["Authorization"] == "Bearer a.b.c"
    assert len(hub.asked("/hub/token")) == 1 and not hub.asked("/wrong")


def test_landsat_8_comes_from_sentinel_hubs_own_host_for_it(hub, workspace):
    ids = {"19": "LC09_L2SP_190029_02_T1", "20": "LC08_L2SP_190029_02_T2", "27": "LC08_L2SP_190029_02_T1"}
    items = [hub.add("hub", name, f"2023-07-{day}", TILE, {}) for day, name in ids.items()]

    def process(request):
        size, script = request.json["output"], request.json["evalscript"]
        value, count = (21824, 1) if "BQA" in script else (400, 6)
        assert ("'REFLECTANCE'" in script and all(f"sample.B0{n} * 10000" in script for n in "567")) == (count == 6)
        assert request.json["input"]["data"][0]["type"] == "landsat-ot-l2"
        tifffile.imwrite(file := io.BytesIO(), np.full((size["height"], size["width"], count), value, np.uint16))
        return file.getvalue()

    hub.routes["/west/api/v1/catalog/1.0.0/search"] = {"features": items, "context": {}}
    hub.routes["/west/api/v1/process"] = process
    home = workspace(sentinel2="none", **{"sentinel_hub.landsat8": True, "sentinel_hub.landsat_url": f"{hub.url}/west"})
    (scene,) = choose_scenes(home, CITY)
    assert (scene.id, scene.sensor, scene.transform[2] % 30) == (ids["27"], "landsat-8", 15)
    pixels = read(home, [scene])[1]
    assert (pixels.quality == quality.CLEAR).all()
    assert physical(scene.bands["red"], pixels.values) == pytest.approx(0.04)
    items[0]["id"] = "unheard-of"
    with pytest.raises(SourceError, match="satellite and tier"):
        choose_scenes(home, CITY)


def test_sentinel_hubs_refusals_say_what_to_do(hub, tmp_path, monkeypatch):
    home = data_space(hub, tmp_path)
    hub.routes["/hub/token"] = Reply({"error": "invalid_client"}, 401)
    with pytest.raises(SourceError, match=r"invalid_client.*deployment"):
        choose_scenes(home, CITY)
    monkeypatch.setenv("SH_CLIENT_SECRET", "")
    with pytest.raises(InputError, match="SH_CLIENT_SECRET"):
        choose_scenes(home, CITY)


def test_while_sentinel_hub_is_down_the_other_sources_serve(hub, tmp_path):
    hub.add_landsat("2023-07-20")
    home, routes = data_space(hub, tmp_path), dict(hub.routes)
    home = replace(home, settings=home.settings.model_copy(update={"labels": LabelSettings(enabled=False)}))
    for path, reply in product(
        ("token", "api/v1/catalog/1.0.0/search", "api/v1/process"),
        (Reply("no", 400), Reply("no", 504), "<html>", Reply(b"x" * 99, cut_at=9)),
    ):
        hub.routes = routes | {f"/hub/{path}": reply}
        inputs = gather_again(home, CITY, False, None)
        assert [one.sensor for one in inputs.scenes] == ["landsat-8"], (path, reply)
        assert inputs.missing == ("sentinel_hub sentinel-2-l2a",)
    hub.routes = routes
    assert len(gather_again(home, CITY, False, None).scenes) == 2


def test_sentinel_hub_says_how_to_install_its_extra(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentinelhub", None)
    with pytest.raises(InputError, match=r'pip install "\.\[sentinelhub\]"'):
        sentinel_hub.SentinelHub(workspace()).probe()
