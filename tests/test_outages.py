"""Each provider is taken down in each way, on loopback, and its city is built all the same."""

import json
import shutil
import threading
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

import geoexam as api
from geoexam.sources import http, stac_search
from geoexam.sources.imagery import topo50
from geoexam.sources.inputs import gathered
from geoexam.sources.labels import overpass
from tests.support import label_providers as fake
from tests.support.catalogue import TILE, Catalogue, Tile
from tests.support.guides import change_settings
from tests.support.releases import manifest_of
from tests.support.reviews import accept_all
from tests.support.server import Reply
from tests.support.town import empty_workspace

BUILD = "[benchmark]\ndev_share = 0\n[build]\nsets_per_task = 1\n"
ONE_DATE = {"seasons": False, "cloudy": False, "earlier_years": False, "landsat_years": False, "swir": False}
OFF = dict.fromkeys(("landsat8", "sentinel1", "naip", "openaerialmap", "swissimage", "linz"), False)
TASK = ("--task", "image_quality")
PATCH = Tile(left=501_600, top=5_003_400, side_m=120)
SILENCE = object()
WAYS = [
    *(Reply("no", status) for status in (400, 403, 406, 429, 500, 504)),
    "<html>Try again later</html>",
    Reply(b"x" * 99, cut_at=9),
    SILENCE,
]


class Providers(Catalogue):
    """`down` gives, for a test of a request, the reply to those that pass it."""

    def __init__(self, folder):
        super().__init__(folder)
        self.down, self.ended = {}, threading.Event()

    def answer(self, request):
        reply = next((reply for is_hit, reply in self.down.items() if is_hit(request)), None)
        if reply is None:
            return super().answer(request)
        self.log.append(request)
        if reply is SILENCE:
            self.ended.wait()
        return reply if isinstance(reply, Reply) else Reply(reply)


@pytest.fixture
def providers(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0)
    monkeypatch.setattr(overpass, "PAUSE_S", 0)
    monkeypatch.setattr(stac_search, "_tokens", {})
    send = http._send

    def impatiently(method, url, accept, options):
        """Only a request that will get no reply has a short time-out, so a busy machine fails no other."""
        asked = type("Asked", (), {"path": urlsplit(url).path, "body": b"", "query": {}})
        asked.body = json.dumps(options.get("json") or options.get("params") or "").encode()
        is_silent = any(reply is SILENCE and is_hit(asked) for is_hit, reply in running.down.items())
        return send(method, url, accept, options | {"timeout": 0.001} if is_silent else options)

    monkeypatch.setattr(http, "_send", impatiently)
    with Providers(tmp_path / "served") as running:
        yield running
        running.ended.set()


def under(*prefixes):
    return lambda request: request.path.startswith(prefixes)


def searching(collection):
    return lambda request: "search" in request.path and collection in f"{request.body} {request.query}"


def workspace_of(providers, folder, tile=TILE, labels=(), **chosen):
    text = BUILD + providers.settings(**OFF | ONE_DATE | chosen) + fake.settings_for(providers, labels)
    workspace = empty_workspace(folder, text)
    api.add_city(workspace, "town", tile.city_box())
    return workspace


def inputs_of(workspace):
    workspace = api.open_workspace(workspace.root)
    return gathered(workspace, api.list_cities(workspace)[0])


def goes_down_and_comes_back(providers, workspace, source, *parts):
    """Returns the city's inputs while the source was down, and after."""
    for is_hit in parts:
        is_withdrawal = source.startswith("openaerialmap") and is_hit is parts[-1]  # A file that answers 403 is gone.
        for way in (way for way in WAYS if not (is_withdrawal and way == Reply("no", 403))):
            providers.down = {is_hit: way}
            stac_search._tokens.clear()
            providers.log.clear()
            result = api.build(workspace, tasks=["image_quality"])
            (city,) = result.cities
            assert not city.error and city.tasks and result.incomplete == ["town"], way
            assert [one.source for one in city.failed_sources] == [source], way
            assert way is SILENCE or any(map(is_hit, providers.log)), "it is asked again each time"
    without, providers.down = inputs_of(workspace), {}
    assert without.missing == (source,)
    assert not api.build(workspace, tasks=["image_quality"]).failures()
    after = inputs_of(workspace)
    assert after.missing is None and all(scene in after.scenes for scene in without.scenes)
    return without, after


LINZ_TILE = Tile(topo50.CRS, *map(round, topo50.tile_named("BA32_1000_2507").bounds[::3]), 120)
IMAGERY = {
    "planetary_computer sentinel-2-l2a": ({}, Catalogue.add_sentinel2, TILE),
    "planetary_computer landsat-c2-l2": ({"landsat8": True}, Catalogue.add_landsat, TILE),
    "planetary_computer sentinel-1-rtc": ({"sentinel1": True}, Catalogue.add_sentinel1, TILE),
    "planetary_computer naip": ({"naip": True}, Catalogue.add_naip, PATCH),
    "openaerialmap openaerialmap": ({"openaerialmap": True}, Catalogue.add_upload, PATCH),
    "maxar maxar-opendata": ({"maxar": True}, Catalogue.add_maxar, PATCH),
    "swissimage ch.swisstopo.swissimage-dop10": (
        {"swissimage": True},
        lambda providers, day, tile: providers.add_swissimage(2023, tile),
        Tile("EPSG:2056", 2_683_000, 1_248_000, 24),
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize("source", [*IMAGERY, "earth_search sentinel-2-l2a", "linz"])
def test_a_source_of_imagery_is_down(providers, tmp_path, source):
    provider, _, collection = source.partition(" ")
    if provider == "linz":
        chosen, tile, parts = {"linz": True}, LINZ_TILE, (under("/linz/collection"), under("/linz/tiles"))
        providers.add_linz({"BA32_1000_2507": tile})
    else:
        chosen, add, tile = IMAGERY.get(source) or ({"sentinel2": provider}, Catalogue.add_sentinel2, TILE)
        item = add(providers, "2023-07-21", tile)
        parts = searching(collection), lambda request: f"/{item['id']}/" in request.path
    if provider == "earth_search":
        shutil.copytree(providers.folder / "blobs", providers.folder / "open")
        roles = dict(zip(item["assets"], ("red", "green", "blue", "nir", "swir16", "swir22", "scl"), strict=True))
        item["assets"] = {
            roles[key]: one | {"href": one["href"].replace("/blobs/", "/open/")} for key, one in item["assets"].items()
        }
    around = TILE if tile.crs == TILE.crs else Tile.over(tile.outline().buffer(0.004))
    if collection == "sentinel-2-l2a":
        providers.add_landsat("2023-07-20", around)
    else:
        providers.add_sentinel2("2023-07-20", around)
    chosen = chosen | {"landsat8": True} if collection == "sentinel-2-l2a" else chosen
    without, after = goes_down_and_comes_back(
        providers, workspace_of(providers, tmp_path, around, **chosen), source, *parts
    )
    assert len(without.scenes) == 1 and len(after.scenes) == 2


LABELS = {
    "osm": under("/labels/overpass", "/labels/geofabrik"),
    "worldcover": searching("esa-worldcover"),
    "yearly_cover": under("/labels/io-lulc"),
    "elevation": under("/labels/cop-dem"),
    "height": searching("3dep-lidar-hag"),
    "population": under("/labels/ghs"),
    "co2": under("/labels/odiac"),
    "night_lights": under("/labels/lights"),
    "ems": under("/labels/ems"),
    "gdacs": under("/labels/gdacs"),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", LABELS)
def test_a_source_of_labels_is_down(providers, tmp_path, name):
    fake.serve_labels(providers, TILE.city_box())
    providers.add_sentinel2("2023-07-20")
    providers.add_naip("2023-07-20", PATCH)
    workspace = workspace_of(providers, tmp_path, labels=[name], naip=name == "height")
    without, after = goes_down_and_comes_back(providers, workspace, f"labels.{name}", LABELS[name])
    assert not without.layers and after.layers


def test_with_no_tokens_a_city_is_built_from_the_sources_that_need_none(providers, tmp_path):
    providers.add_sentinel2("2023-07-20")
    providers.add_upload("2023-07-20", PATCH)
    workspace = workspace_of(providers, tmp_path, openaerialmap=True)
    without, _ = goes_down_and_comes_back(providers, workspace, "planetary_computer sentinel-2-l2a", under("/token"))
    assert [scene.provider for scene in without.scenes] == ["openaerialmap"]


def test_the_summary_and_the_release_say_what_is_missing(geoexam, providers, tmp_path):
    tile = replace(TILE, side_m=5700)
    fake.serve_labels(providers, tile.city_box())
    providers.add_sentinel2("2023-07-20", tile)
    home = workspace_of(providers, tmp_path, tile, labels=["population", "gdacs"], sentinel1=True).root
    words = ("build", "-C", home, "--task", "image_quality,resource_assessment")
    providers.down = {LABELS["population"]: Reply(status=503), searching("sentinel-1"): Reply(status=504)}
    providers.script("/labels/gdacs/events/geteventlist/SEARCH", *[Reply(status=400)] * 3, Reply(status=204))
    built = geoexam(*words, expect=1)
    assert "labels.population failed. The city is built without its labels (population)." in built.out
    assert "sentinel-1-rtc failed. The city is built without its imagery." in built.out and "gdacs" not in built.out
    assert "answered 503" in built.out and "Next: geoexam build --city town --task" in built.out
    assert all(line in built.err for line in ("sentinel-2-l2a: 1 of 1", "labels: 1 of 1", "Cities: 1 of 1"))

    cut = geoexam("release", "0.1.0", "--draft", "-C", home)
    release, said = home / "releases" / "0.1.0", "labels.population in town; planetary_computer sentinel-1-rtc in town"
    assert said in cut.out and said in geoexam("verify", release).out and "Writing questions: " in cut.err
    assert all("labels.population in town" in (release / name).read_text() for name in ("README.md", "report.html"))
    assert "127.0.0.1" not in manifest_of(release)["gates"]["all_sources"]["detail"]

    providers.down = {}
    providers.log.clear()
    geoexam(*words, "--locked")
    assert not providers.asked("/labels")
    geoexam(*words)
    assert not providers.asked("/blobs") and not providers.asked("/labels/gdacs")
    geoexam("release", "0.2.0", "--draft", "-C", home)
    assert "all_sources" not in manifest_of(home / "releases" / "0.2.0")["gates"]


def test_a_task_that_waits_for_a_source_says_so(providers, tmp_path):
    providers.add_sentinel2("2023-07-20")
    providers.down = {LABELS["osm"]: Reply(status=504)}
    result = api.build(
        workspace_of(providers, tmp_path, labels=["osm"]), tasks=["landmark_recognition", "time_property"]
    )
    (city,) = result.cities
    assert city.failed_sources[0].skipped == ("landmark_recognition",) and "Geofabrik failed too" in city.trouble
    assert city.tasks["landmark_recognition"].skipped == "waits for a source that failed"
    assert "four seasons" in city.tasks["time_property"].skipped


def test_an_outage_costs_a_city_nothing_that_it_had(geoexam, providers, tmp_path):
    tile = replace(TILE, side_m=5700)
    fake.serve_labels(providers, tile.city_box())
    providers.add_sentinel2("2023-07-10", tile, cloud=0.1)
    providers.add_upload("2023-07-20", PATCH)
    workspace = workspace_of(providers, tmp_path, tile, ["osm", "worldcover", "ems", "gdacs"], openaerialmap=True)
    home = workspace.root
    geoexam("build", "-C", home, *TASK)
    accept_all(home)
    had = inputs_of(workspace)
    assert any(layer.complete for layer in had.layers)

    def keeps_all(*options, missing):
        result = geoexam("build", "-C", home, *TASK, *options, "--json", expect=1).json
        now = inputs_of(workspace)
        assert now.scenes == had.scenes and sorted(map(repr, now.layers)) == sorted(map(repr, had.layers))
        assert result["reviews"]["kept"] and not result["reviews"]["lost"] and not result["failed"]
        assert set(now.missing or ()) == missing

    providers.down = {under("/"): Reply(status=503)}
    shutil.rmtree(home / "data" / "cache" / "downloads")
    keeps_all("--refresh", missing=set())
    providers.log.clear()
    geoexam("build", "-C", home, *TASK)
    assert not providers.log

    clearer = providers.add_sentinel2("2023-07-20", tile)
    providers.down = {lambda request: clearer["id"] in request.path and "SCL" not in request.path: Reply(status=500)}
    change_settings(home / "geoexam.toml", "imagery.max_tries = 9")
    keeps_all(missing={"planetary_computer sentinel-2-l2a"})

    providers.down = {under("/"): Reply(status=503)}
    elsewhere = f"labels.osm.overpass_url = '{providers.url}/o'\nlabels.worldcover.url = '{providers.url}/w'\n"
    change_settings(home / "geoexam.toml", f"imagery.max_tries = 8\nlabels.gdacs.first_year = 2018\n{elsewhere}")
    imagery = {"planetary_computer sentinel-2-l2a", "openaerialmap openaerialmap"}
    keeps_all(missing={*imagery, "labels.osm", "labels.worldcover", "labels.gdacs"})


def test_a_source_that_comes_back_only_adds(providers, tmp_path):
    fake.serve_labels(providers, TILE.city_box())
    providers.add_sentinel2("2023-07-10", cloud=0.1)
    for day in ("2023-05-10", "2023-05-18"):
        providers.add_sentinel2(day, cloud=0.2)
    workspace = workspace_of(providers, tmp_path, labels=["ems", "gdacs"])
    providers.down = {LABELS["ems"]: Reply(status=503)}
    api.build(workspace, tasks=["image_quality"])
    assert [layer.name for layer in inputs_of(workspace).layers] == ["GDACS"]
    providers.add_sentinel2("2023-07-20")
    providers.down = {}
    api.build(workspace, tasks=["image_quality"])
    assert [scene.datetime[5:10] for scene in inputs_of(workspace).scenes] == ["05-10", "05-18", "07-10"]


@pytest.mark.parametrize("damage", ["empty", "header", "pixels", "no raster", "busy"])
def test_one_bad_upload_costs_no_other(providers, tmp_path, caplog, damage):
    good = providers.add_upload("2022-01-01", PATCH)
    bad = providers.add_upload("2023-01-01", replace(PATCH, left=502_000))
    file = providers.folder / "open" / bad["id"] / "visual.tif"
    whole = file.read_bytes()
    file.write_bytes(
        {"empty": b"", "header": whole[:40], "pixels": whole[:60_000], "no raster": b"PK" * 99}.get(damage, whole)
    )
    providers.down = {lambda request: bad["id"] in request.path: Reply(status=503)} if damage == "busy" else {}
    workspace = workspace_of(providers, tmp_path, sentinel2="none", openaerialmap=True)
    result = api.build(workspace, tasks=["image_quality"])
    assert [scene.id for scene in inputs_of(workspace).scenes] == [good["id"]]
    assert bad["id"] in (result.failures() if damage == "busy" else caplog.text)
    assert bool(result.failures()) == (damage == "busy")
