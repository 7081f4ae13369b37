"""The providers of labels together: what they give, what is remembered, and how they fail."""

import json
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

from geoexam.errors import InputError, SourceError
from geoexam.geo import ground
from geoexam.settings import default_settings
from geoexam.settings.labels import LabelSettings
from geoexam.sources import labels
from geoexam.sources.labels import height, population
from geoexam.sources.snapshots import read_features
from geoexam.workspace import init_workspace
from tests.support import label_providers as fake
from tests.support.label_providers import TOWN, city_at, features_of, scene_of
from tests.support.server import Reply

server, using = fake.server, fake.using
ACROSS = (179.98, -16.8, 180.02, -16.77)


def values_of(workspace, layer):
    with rasterio.open(workspace.root / layer.path) as raster:
        return raster.read(1, masked=True)


def inner(raster):
    """A city well inside a raster."""
    outline = ground.project(shapely.box(*raster.bounds), raster.crs.to_wkt(), ground.LONLAT)
    return outline.centroid.buffer(min(np.ptp(shapely.get_coordinates(outline), axis=0)) / 4).bounds


@pytest.mark.parametrize("bounds", [TOWN, ACROSS])
def test_every_provider_gives_what_was_expected_once(server, using, bounds):
    fake.serve_labels(server, bounds)
    workspace, city = using(), city_at(bounds)
    scenes = [scene_of(bounds, day) for day in ("2016-06-01", "2024-06-01")] + [scene_of(bounds, "2024-07-01", 0.6)]
    expected = labels.expected_layers(workspace, city, scenes)
    assert not server.log
    assert all(size > 0 for layer, size in expected if layer.theme != "co2")

    events, layers = labels.fetch_events(workspace, city), labels.fetch_layers(workspace, city, scenes)
    assert [layer.name for layer, _ in expected if layer.theme != "disasters"] == [layer.name for layer in layers]
    assert all(layer.date and layer.license and layer.credit for layer in [events, *layers])
    assert {layer.date for layer in layers if layer.theme == "land_cover"} == {"2017", "2021", "2023"}
    for theme, value in {"population": 7, "co2": 3 * 44, "night_lights": 20, "elevation": 120, "height": 12}.items():
        grids = [layer for layer in layers if layer.theme == theme]
        assert shapely.union_all([ground.area_of(layer.extent) for layer in grids]).area == pytest.approx(0.0012)
        assert all(np.allclose(values_of(workspace, layer).compressed(), value) for layer in grids)
    objects = features_of(workspace, layers, "objects")
    assert sorted(found.label_class for found in objects) == ["building", "lake", "lake", "park", "stadium"]
    assert all(ground.unwrap(found.geometry).within(shapely.box(*bounds)) for found in objects)
    (lakes,) = (layer for layer in layers if layer.complete)
    assert lakes.classes == ("lake",)
    assert ground.area_of(lakes.complete).area > 0.9 * 0.0012
    (flood,) = read_features(workspace.root, events)
    assert flood.tags == {"date": "2023-05-16", "name": "Flood in the town", "extent": "mapped"}

    server.log.clear()
    assert (labels.fetch_events(workspace, city), labels.fetch_layers(workspace, city, scenes)) == (events, layers)
    assert not server.log
    assert sum(size for _, size in labels.expected_layers(workspace, city, scenes)) == 0
    assert labels.fetch_layers(using(name="other"), city, scenes) == layers


def test_a_failure_is_retried_alone_and_an_edited_snapshot_is_replaced(server, using):
    fake.serve_labels(server, TOWN)
    workspace, city = using("osm", "co2", "elevation"), city_at(TOWN)
    server.routes["/labels/odiac/2307.tif.gz"] = Reply("busy", 503)
    with pytest.raises(SourceError, match=r"\[labels.co2\].*503"):
        labels.fetch_layers(workspace, city, [])
    server.routes.pop("/labels/odiac/2307.tif.gz")
    server.log.clear()
    layers = labels.fetch_layers(workspace, city, [])
    assert [request.path for request in server.log] == [f"/labels/odiac/23{n:02}.tif.gz" for n in range(7, 13)]
    (workspace.root / layers[0].path).write_text("edited")
    assert labels.fetch_layers(workspace, city, []) == layers
    assert read_features(workspace.root, layers[0])


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("osm", "overpass"),
        ("elevation", "stac/search"),
        ("elevation", "cop-dem-glo-30-2021-0.tif"),
        ("population", "ghs/*"),
        ("co2", "odiac/2303.tif.gz"),
        ("night_lights", "lights/"),
        ("ems", "ems/public-activations/"),
        ("ems", "observedEventA.json"),
        ("gdacs", "gdacs/events/geteventlist/SEARCH"),
    ],
)
def test_a_bad_reply_is_an_error_and_is_not_kept(server, using, provider, path):
    fake.serve_labels(server, TOWN)
    workspace, city, routes = using(provider), city_at(TOWN), dict(server.routes)

    def fetch():
        return labels.fetch_layers(workspace, city, []) or labels.fetch_events(workspace, city)

    for reply in (Reply("<html>Sign in</html>"), Reply({}), Reply(b""), Reply("gone", 404), Reply(b"x" * 99, cut_at=9)):
        server.routes[f"/labels/{path}"] = reply
        with pytest.raises(SourceError, match=f"labels.{provider}"):
            fetch()
    server.routes = routes
    assert fetch()


def test_a_raster_that_breaks_off_is_not_read_as_blank(server, using):
    town = fake.Town(server, TOWN)
    shape, transform = town.grid(town.sides[0], 1 / 3600)
    whole = fake.geotiff(np.random.default_rng(0).random(shape, np.float32), transform)
    href = fake.put(server, "dem.tif", whole[: len(whole) // 4])
    fake.serve_items(server, [fake.item("cop-dem-glo-30", "dem", href, town.sides[0], 2021)])
    workspace = using("elevation")
    with pytest.raises(SourceError, match="cut short"):
        labels.fetch_layers(workspace, city_at(TOWN), [])
    fake.put(server, "dem.tif", whole)
    assert not values_of(workspace, labels.fetch_layers(workspace, city_at(TOWN), [])[0]).mask.any()


def test_cities_share_downloads(server, using):
    fake.serve_labels(server, TOWN)
    workspace = using("population", "co2", "ems")
    cities = [city_at((10.0 + n / 100, 45.0, 10.01 + n / 100, 45.01)) for n in range(3)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda city: labels.fetch_layers(workspace, city, []), cities))
        list(pool.map(lambda city: labels.fetch_events(workspace, city), cities))
    assert [len(layers) for layers in found] == [2, 2, 2]
    assert [len(server.asked(f"/labels/{name}")) for name in ("ghs", "odiac", "ems")] == [1, 12, 2]


def test_tiles_are_joined_without_changing_a_value(server, using):
    whole = np.random.default_rng(0).integers(0, 900, (200, 200)).astype(np.float32)
    transform, items = Affine(1 / 3600, 0, 9.99, 0, -1 / 3600, 45.04), []
    for left in (0, 100):
        placed = transform * Affine.translation(left, 0)
        href = fake.put(server, f"{left}.tif", fake.geotiff(whole[:, left : left + 100], placed))
        area = shapely.box(*(placed * (0, 200)), *(placed * (100, 0)))
        items.append(fake.item("cop-dem-glo-30", str(left), href, area, 2021))
    fake.serve_items(server, items)
    workspace = using("elevation")
    (layer,) = labels.fetch_layers(workspace, city_at(TOWN), [])
    with rasterio.open(workspace.root / layer.path) as raster:
        left, top = np.round(~transform * (raster.transform.c, raster.transform.f)).astype(int)
        assert np.array_equal(raster.read(1), whole[top : top + raster.height, left : left + raster.width])


def test_a_city_in_two_utm_zones_has_one_layer_a_year(server, using):
    bounds = (11.98, 45.0, 12.02, 45.03)
    town, items = fake.Town(server, bounds), []
    for value, half in ((5, shapely.box(11.9, 44.95, 12.0, 45.1)), (7, shapely.box(12.0, 44.95, 12.1, 45.1))):
        crs = ground.utm_crs(half.centroid.x, 45)
        href = fake.put(server, f"{value}.tif", town.cover(half, 10, crs, value, value))
        items.append(fake.item("io-lulc-annual-v02", str(value), href, half, 2023))
    fake.serve_items(server, items)
    workspace = using("yearly_cover")
    (layer,) = labels.fetch_layers(workspace, city_at(bounds), [scene_of(bounds)])
    assert set(np.unique(values_of(workspace, layer).compressed())) == {5, 7}
    assert values_of(workspace, layer).mask.mean() < 0.02


def test_files_are_signed_and_no_token_is_kept(server, tmp_path, caplog):
    town = fake.Town(server, TOWN)
    town.serve_catalogue()
    server.routes["/token/*"] = {"msft:expiry": "2999-01-01T00:00:00Z", "token": "se=2999&sig=hush"}
    imagery = f'[imagery]\nplanetary_computer_tokens = "{server.url}/token"\nplanetary_computer_storage = "127.0.0.1"\n'
    workspace = init_workspace(tmp_path / "work", imagery + fake.settings_for(server, ["elevation"]))
    server.routes["/labels/cop-dem*"] = Reply("AuthenticationFailed", 403)
    with pytest.raises(SourceError) as failure:
        labels.fetch_layers(workspace, city_at(TOWN), [])
    server.routes["/labels/cop-dem*"] = lambda request: None if request.query.get("sig") == "hush" else Reply("", 403)
    assert labels.fetch_layers(workspace, city_at(TOWN), [])
    assert "hush" not in f"{failure.value}{caplog.text}"
    assert not any(b"hush" in path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())


def test_cloudy_months_do_not_darken_night_lights(server, using):
    town = fake.Town(server, TOWN)
    month = lambda radiance, nights: [town.level(town.sides[0], 1 / 240, value) for value in (radiance, nights)]  # noqa: E731
    fake.serve_lights(server, [month(0, 0)] * 4 + [month(10, 5), month(12, 5), month(900, 5)])
    workspace = using("night_lights")
    assert (values_of(workspace, labels.fetch_layers(workspace, city_at(TOWN), [])[0]) == 12).all()
    fake.serve_lights(server, [month(0, 0)] * 5 + [month(10, 5)] * 2)
    assert labels.fetch_layers(using("night_lights", name="cloudy"), city_at(TOWN), []) == []


def test_height_keeps_a_tower_and_drops_outliers():
    heights = np.zeros((20, 20), np.float32)
    heights[2:8, 2:8], heights[12, 12], heights[15, 3], heights[17, 17] = 180, 237, -223, -0.4
    cleaned = height.without_outliers(heights)
    assert (cleaned[2:8, 2:8] == 180).all()
    assert np.argwhere(np.isnan(cleaned)).tolist() == [[12, 12], [15, 3]]
    assert cleaned[17, 17] == 0


def test_population_tiles_are_numbered_from_the_top_left():
    assert population.tiles_of(shapely.box(-0.2, 51.6, 0.0, 51.7)) == [(3, 19)]
    assert population.tiles_of(shapely.box(9.5, -0.1, 9.6, 0.1)) == [(9, 19), (9, 20), (10, 19), (10, 20)]
    published = {(-74.0, 40.7): (5, 12), (106.8, -6.2): (10, 29), (0.1, 6.1): (9, 19)}  # New York, Jakarta, Akuse.
    assert all(population.tiles_of(shapely.Point(at).buffer(0.01)) == [tile] for at, tile in published.items())


def test_a_tile_of_open_sea_is_absent_but_one_that_fails_is_a_failure(server, using):
    bounds = (9.55, 0.05, 9.59, 0.07)
    town = fake.Town(server, bounds)
    assert population.tiles_of(town.area) == [(9, 19), (9, 20)]
    fake.put(server, "ghs/R9_C20.zip", fake.zipped(town.level(town.area, 100, 7, "ESRI:54009")))
    workspace = using("population")
    server.routes["/labels/ghs/R9_C19.zip"] = Reply("busy", 503)
    with pytest.raises(SourceError, match="503"):
        labels.fetch_layers(workspace, city_at(bounds), [])
    del server.routes["/labels/ghs/R9_C19.zip"]
    (layer,) = labels.fetch_layers(workspace, city_at(bounds), [])
    assert set(values_of(workspace, layer).compressed()) == {7}


def test_lakes_are_complete_only_where_both_sources_agree(server, using):
    town = fake.Town(server, TOWN)
    unmapped, dry, river = town.box(0.4, 0.4, 0.43, 0.43), town.box(0.1, 0.8, 0.15, 0.85), town.box(0.9, 0, 0.92, 0.6)
    halves = [town.box(0.6, 0.1, 0.65, 0.2), town.box(0.651, 0.1, 0.7, 0.2)]
    town.water += [unmapped, river, shapely.union_all(halves).envelope]
    for outline in (dry, *halves):
        town.add({"natural": "water", "water": "pond"}, outline)
    town.add({"natural": "water", "water": "river"}, river)
    town.serve_osm()
    town.serve_catalogue()
    workspace, city = using("osm", "worldcover"), city_at(TOWN)
    (lakes,) = (layer for layer in labels.fetch_layers(workspace, city, [scene_of(TOWN)]) if layer.complete)
    complete = ground.area_of(lakes.complete)
    assert "WorldCover" in lakes.complete_by
    assert all(complete.covers(lake) for lake in town.lakes)
    assert not any(complete.intersects(doubt) for doubt in (unmapped, dry, river, *halves))
    assert not any(layer.complete for layer in labels.fetch_layers(workspace, city, [scene_of(TOWN, "2014-06-01")]))
    assert not any(layer.complete for layer in labels.fetch_layers(using("osm", name="alone"), city, [scene_of(TOWN)]))


def test_lists_that_hold_nothing_give_an_empty_layer(server, using):
    fake.serve_labels(server, TOWN)
    workspace = using("ems", "gdacs")
    assert read_features(workspace.root, labels.fetch_events(workspace, city_at((60, 10, 60.1, 10.1)))) == []
    assert labels.fetch_events(using("osm", name="off"), city_at(TOWN)) is None


def test_two_floods_over_a_whole_city_stay_two_and_pages_are_followed(server, using):
    def alert(number, lon):
        properties = {
            "eventtype": "FL",
            "eventid": number,
            "episodeid": 1,
            "name": "Flood",
            "fromdate": f"{2020 + number % 3}-01-02T00",
        }
        return {"geometry": {"coordinates": [lon, 45]}, "properties": properties}

    first = {"features": [alert(0, 10), *(alert(number, 100) for number in range(1, 100))]}
    search = "/labels/gdacs/events/geteventlist/SEARCH"
    server.routes["/labels/gdacs/polygons/getgeometry"] = {"features": []}
    server.routes[search] = first
    workspace = using("gdacs")
    with pytest.raises(SourceError, match="same page"):
        labels.fetch_events(workspace, city_at(TOWN))
    server.routes[search] = lambda request: (
        first if request.query["pageNumber"] == "1" else {"features": [alert(100, 10)]}
    )
    floods = read_features(workspace.root, labels.fetch_events(workspace, city_at(TOWN)))
    assert [flood.tags["extent"] for flood in floods] == ["approximate"] * 2


def test_probes_ask_each_provider_and_report_failures(server, using):
    fake.serve_labels(server, TOWN)
    probes = labels.probes(using())
    assert len(probes) == 10
    assert all(probe() for probe in probes.values())
    server.routes = {"/*": Reply("<html>Sign in</html>")}
    for probe in probes.values():
        with pytest.raises(SourceError):
            probe()
    assert list(labels.probes(using("co2", name="one"))) == ["labels.co2"]


def test_the_commented_settings_are_the_defaults():
    text = default_settings()
    written = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", text[text.index("[labels]") : text.index("[sam]")]))
    assert written["labels"]["osm"]
    assert LabelSettings.model_validate(written["labels"]) == LabelSettings()


@pytest.mark.parametrize(
    "text",
    [
        'osm]\nsource = "overpas"',
        'ems]\nurl = "example.org"',
        'population]\nurl = "http://127.0.0.1/{tile}.zip"',
        "population]\nyear = 2021",
        'co2]\nurl = "http://127.0.0.1/all.tif.gz"',
    ],
)
def test_bad_settings_are_named(tmp_path, text):
    with pytest.raises(InputError, match=f"labels.{text.split(']')[0]}"):
        init_workspace(tmp_path, f"[labels.{text}")


def test_recorded_lists_of_disasters(shared, server, using):
    """The lists are recorded; the activation's details and the flood's outline are made up."""
    page = json.loads((shared / "recorded/cems_activations_page.json").read_text())
    alert = json.loads((shared / "recorded/gdacs_event.json").read_text())
    bounds = (3.0, 41.8, 3.1, 41.9)
    listing = "/labels/ems/public-activations-info/"
    last = {**page, "next": None, "results": []}
    server.routes[listing] = lambda request: last if "offset" in request.query else {**page, "next": "?offset=3"}
    aois = [{"extent": shapely.box(3.05, 41.8, 3.2, 42).wkt, "products": []}]
    details = [{**entry, "aois": aois if entry["code"] == "EMSR888" else []} for entry in page["results"]]
    server.routes["/labels/ems/public-activations/"] = {"results": details}
    server.routes["/labels/gdacs/events/geteventlist/SEARCH"] = {"features": [alert]}
    outline = {"geometry": city_at((-4, 38, 3.02, 42)).area, "properties": {"Class": "Poly_Affected"}}
    server.routes["/labels/gdacs/polygons/getgeometry"] = {"features": [alert, outline]}
    workspace, city = using("ems", "gdacs"), city_at(bounds, "Spain")
    with pytest.raises(SourceError, match="3 of its 224"):
        labels.fetch_events(workspace, city)
    last["count"] = 3
    found = read_features(workspace.root, labels.fetch_events(workspace, city))
    assert [(event.label_class, event.tags["date"], event.geometry.bounds) for event in found] == [
        ("fire", "2026-07-03", (3.05, 41.8, 3.1, 41.9)),
        ("flood", "2024-10-27", (3.0, 41.8, 3.02, 41.9)),
    ]


@pytest.mark.parametrize(
    ("provider", "recording", "corner", "cell", "day"),
    [
        ("worldcover", "pc_esa_worldcover", (-27.3, -58.4), 1 / 12000, "2021"),
        ("yearly_cover", "pc_io_lulc_annual_v02", (177.5, 64.7), 10, "2023"),
        ("elevation", "pc_cop_dem_glo_30", (-179.5, -89.5), 1 / 3600, "2013"),
        ("height", "pc_3dep_lidar_hag", (-114.02, 38.13), 2, "2020"),
    ],
)
def test_recorded_items(shared, server, using, provider, recording, corner, cell, day):
    """The items are recorded; their pixels are made up."""
    item = json.loads((shared / f"recorded/{recording}.json").read_text())
    bounds = (*corner, corner[0] + 0.01, corner[1] + 0.01)
    crs = {10: "EPSG:32660", 2: "EPSG:26911+5703"}.get(cell, ground.LONLAT)
    shape, transform = fake.Town(server, bounds).grid(shapely.box(*bounds), cell, crs)
    href = fake.put(server, "pixels.tif", fake.geotiff(np.full(shape, 10, np.uint8), transform, crs))
    item["assets"]["map" if provider == "worldcover" else "data"]["href"] = href
    fake.serve_items(server, [item])
    workspace = using(provider)
    (layer,) = labels.fetch_layers(workspace, city_at(bounds), [scene_of(bounds, gsd=0.6 if cell == 2 else 10)])
    assert layer.date == day
    assert set(values_of(workspace, layer).compressed()) == {10}


def test_real_grids_keep_their_values(shared, server, using):
    people = next((shared / "samples/touggourt-grids").glob("GHS_POP*"))
    lights = next((shared / "samples/touggourt-grids").glob("VNL*"))
    carbon = shared / "samples/global-co2/cdiac_fossil_carbon_2013.tif"
    with rasterio.open(lights) as raster:
        bounds = inner(raster)
        nights = fake.geotiff(np.full(raster.shape, 9, np.uint16), raster.transform)
    server.routes["/labels/ghs/*"] = fake.zipped(people.read_bytes())
    fake.serve_months(server, carbon.read_bytes())
    fake.serve_lights(server, [(lights.read_bytes(), nights)] * 3)
    workspace = using("population", "co2", "night_lights")
    layers = labels.fetch_layers(workspace, city_at(bounds), [])
    for layer, path, factor in zip(layers, (people, carbon, lights), (1, 44, 1), strict=True):
        with rasterio.open(workspace.root / layer.path) as cut, rasterio.open(path) as source:
            original = source.read(1, window=source.window(*cut.bounds).round(), boundless=True, masked=True)
            assert cut.res == pytest.approx(source.res)
            assert cut.read(1, masked=True).sum() == pytest.approx(factor * original.sum(dtype=float), rel=1e-5)
            assert original.sum() > 0


def test_real_lidar_loses_little_to_the_outlier_filter(shared, server, using):
    path = shared / "samples/licence-unclear/alexandria-lidar/hag.tif"
    with rasterio.open(path) as raster:
        bounds, original = inner(raster), raster.read(1, masked=True).filled(np.nan)
    href = fake.put(server, "hag.tif", path.read_bytes())
    years = (2012, 2019, 2021)
    fake.serve_items(server, [fake.item("3dep-lidar-hag", str(y), href, shapely.box(*bounds), y) for y in years])
    workspace = using("height")
    (layer,) = labels.fetch_layers(workspace, city_at(bounds), [scene_of(bounds, gsd=0.6)])
    assert layer.date == "2021"
    assert values_of(workspace, layer).max() > 10
    assert np.isfinite(height.without_outliers(original)).sum() > 0.99 * np.isfinite(original).sum()
    assert labels.fetch_layers(workspace, city_at(bounds), [scene_of(bounds)]) == []
