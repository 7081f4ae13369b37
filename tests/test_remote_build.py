"""From a city's name to a release, with every provider on loopback."""

import json
import logging
import shutil
import sys
from dataclasses import replace

import pytest

import geoexam as api
from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.sources import http, stac_search
from geoexam.sources.labels import overpass
from tests.support.catalogue import SECRET, TILE, Catalogue, Tile
from tests.support.label_providers import serve_labels, settings_for
from tests.support.server import Reply
from tests.support.town import add_town, empty_workspace, in_edition

NO_LABELS = "[labels]\nenabled = false\n"
BUILD = in_edition('[benchmark]\ndev_share = 0\n[build]\nsets_per_task = 2\n[run]\nengine = "inline"\n')
TASK = ("--task", "image_quality")
TILES = {"first": replace(TILE, side_m=5700), "second": replace(TILE, left=531_000, side_m=5700)}


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0)
    monkeypatch.setattr(overpass, "PAUSE_S", 0)
    monkeypatch.setattr(stac_search, "_tokens", {})
    with Catalogue(tmp_path / "served") as running:
        yield running


@pytest.fixture
def make(catalogue, tmp_path):
    def workspace(name="a", cities=("first",), labels=NO_LABELS, **chosen):
        made = empty_workspace(tmp_path / name, BUILD + catalogue.settings(**chosen) + labels)
        for number, city in enumerate(cities):
            api.add_city(made, city, TILES.get(city, Tile(left=400_000 + 3000 * number)).city_box())
        return made.root

    return workspace


def release(geoexam, home, version="0.1.0", *options):
    geoexam("release", version, "--draft", "-C", home, *options)
    return home / "releases" / version


def read(folder, name):
    return json.loads((folder / name).read_text())


def locked_days(folder):
    return [scene["datetime"][:10] for city in read(folder, "geoexam.lock")["cities"] for scene in city["scenes"]]


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.heavy
def test_a_city_goes_from_its_name_to_a_release_through_rustac(geoexam, catalogue, make, caplog):
    home = make(cities=())
    geoexam("cities", "add", "Vaduz", "-C", home)
    area = ground.area_of(api.list_cities(api.open_workspace(home))[0].area)
    tile = Tile.over(area)
    catalogue.add_sentinel2("2023-07-20", tile)
    catalogue.add_sentinel2("2018-07-20", tile, baseline="02.12")
    catalogue.add_landsat("2023-07-22", tile)
    catalogue.add_sentinel1("2023-07-21", tile)
    with catalogue.rustac(), caplog.at_level(logging.DEBUG):
        (home / "geoexam.toml").write_text(BUILD + catalogue.settings() + serve_labels(catalogue, area.bounds))
        built = geoexam("build", "-C", home, "--city", "Vaduz")
        found = geoexam("doctor", "--json", "-C", home, expect=1).json["services"]
        assert [one["detail"] for one in found[:3] if not one["works"]] == []
    catalogue.log.clear()

    assert geoexam("build", "-C", home, "--json").json["cities"][0]["tasks"]["image_modality"]["reused"]
    assert "vaduz" in geoexam("tasks", "-C", home, "--json").out
    folder = release(geoexam, home)
    geoexam("verify", folder)
    assert not catalogue.log
    chips = [chip for question in read(folder, "questions.json") for chip in question["provenance"]["chips"]]
    assert {"sentinel-2a", "sentinel-1a"} <= {chip["sensor"] for chip in chips}
    (locked,) = read(folder, "geoexam.lock")["cities"]
    assert {scene["sensor"] for scene in locked["scenes"]} == {"sentinel-2a", "landsat-8", "sentinel-1a"}
    assert {"objects", "land_cover", "population", "disasters"} <= {layer["theme"] for layer in locked["layers"]}
    assert SECRET not in caplog.text + built.out + built.err
    assert not [name for name, content in files_in(home).items() if SECRET.encode() in content]


def test_adding_a_city_leaves_the_others_alone_and_one_failure_is_retried(geoexam, catalogue, make):
    catalogue.add_sentinel2("2023-07-20", TILES["first"])
    second = catalogue.add_sentinel2("2023-07-20", TILES["second"], name="33TXL")
    home = make()
    geoexam("build", "-C", home, *TASK)
    before = read(release(geoexam, home), "questions.json")
    api.add_city(api.open_workspace(home), "second", TILES["second"].city_box())
    catalogue.log.clear()

    broken = f"/blobs/{second['id']}/B04.tif"
    catalogue.routes[broken] = Reply(status=500)
    failed = geoexam("build", "-C", home, *TASK, "--json", expect=1)
    assert failed.json["failed"] == ["second"] and failed.json["questions"] == len(before)
    assert SECRET not in failed.out + failed.err
    del catalogue.routes[broken]
    geoexam("build", "-C", home, *TASK)

    after = read(release(geoexam, home, "0.2.0", "--fresh"), "questions.json")
    assert [one for one in after if one["city"] == "first"] == before and len(after) > len(before)
    assert all(second["id"] in request.path for request in catalogue.asked("/blobs"))
    assert all(request.json["bbox"][0] > 15.3 for request in catalogue.asked("/stac/search"))


def test_a_failed_search_is_not_stored_as_nothing(geoexam, catalogue, make):
    catalogue.add_sentinel2("2023-07-20", TILES["first"])
    catalogue.add_landsat("2023-07-21", TILES["first"])
    home = make()
    catalogue.routes["/stac/search"] = lambda asked: (
        Reply(status=500) if asked.json["collections"] == ["landsat-c2-l2"] else catalogue.search(asked)
    )
    summary = geoexam("build", "-C", home, *TASK, expect=1).out
    assert "answered 500" in summary and f"Next: geoexam build --city first {' '.join(TASK)} -C" in summary
    catalogue.routes["/stac/search"] = catalogue.search
    geoexam("build", "-C", home, *TASK)
    assert locked_days(release(geoexam, home)) == ["2023-07-20", "2023-07-21"]


def test_a_city_with_no_clear_imagery_fails_with_advice(geoexam, catalogue, make):
    catalogue.add_sentinel2("2023-07-20", TILES["first"], cloud=0.9)
    assert "max_cloud_share" in geoexam("build", "-C", make(), expect=1).out


@pytest.mark.heavy
def test_locked_repeats_a_release_after_a_clearer_scene_has_come(geoexam, catalogue, make):
    old = catalogue.add_sentinel2("2023-07-10", TILES["first"], cloud=0.1)
    home = make()
    geoexam("build", "-C", home, *TASK)
    first = release(geoexam, home)
    catalogue.add_sentinel2("2023-07-20", TILES["first"])

    stranger = make("stranger", cities=("first", "second"))
    shutil.copy(first / "geoexam.lock", stranger)
    assert geoexam("build", "-C", stranger, *TASK, "--locked", "--json").json["notes"] == []
    assert files_in(release(geoexam, stranger)) == files_in(first)

    geoexam("build", "-C", home, *TASK)
    assert locked_days(release(geoexam, home, "0.0.1")) == ["2023-07-10"]
    geoexam("build", "-C", home, *TASK, "--refresh")
    assert locked_days(release(geoexam, home, "0.0.2")) == ["2023-07-20"]

    old["properties"]["s2:processing_baseline"] = "03.00"
    assert (
        "has changed at planetary_computer sentinel-2-l2a: bands" in geoexam("build", "-C", home, *TASK, "--locked").out
    )
    catalogue.items.remove(old)
    assert f"{old['id']} is gone" in geoexam("build", "-C", home, *TASK, "--locked").out
    catalogue.routes["/stac"] = Reply(status=503)
    assert "could not check" in geoexam("build", "-C", home, *TASK, "--locked").out
    assert locked_days(release(geoexam, home, "0.0.3")) == ["2023-07-10"]

    geoexam("build", "-C", home, *TASK, "--refresh", expect=1)
    geoexam("build", "-C", home, *TASK)
    assert locked_days(release(geoexam, home, "0.0.4")) == ["2023-07-20"]


@pytest.mark.heavy
def test_locked_fetches_snapshots_again_and_refuses_changed_ones(geoexam, catalogue, make):
    catalogue.add_sentinel2("2023-07-20", TILES["first"])
    labels = serve_labels(catalogue, TILES["first"].city_box())
    home, same, later = (make(name, labels=labels) for name in ("a", "same", "later"))
    geoexam("build", "-C", home, *TASK)
    first = release(geoexam, home)
    for folder in (same, later):
        shutil.copy(first / "geoexam.lock", folder)
    geoexam("build", "-C", same, *TASK, "--locked")
    assert files_in(release(geoexam, same)) == files_in(first)

    answer = catalogue.routes["/labels/overpass"]
    catalogue.routes["/labels/overpass"] = lambda asked: (whole := answer(asked)) | {"elements": whole["elements"][1:]}
    assert "has changed" in geoexam("build", "-C", later, *TASK, "--locked", expect=1).out
    geoexam("build", "-C", home, *TASK, "--refresh")
    assert read(release(geoexam, home, "0.2.0"), "geoexam.lock") != read(first, "geoexam.lock")


def test_a_lock_that_cannot_be_used_is_explained(geoexam, make):
    area = ground.to_geojson(TILE.outline())
    layer = {"name": "roofs", "theme": "objects", "path": "roofs.geojson", "digest": "", "license": "", "extent": area}
    town = {"city": {"id": "town", "name": "Town", "area": area}, "layers": [layer]}
    home, lock = make(), {"format_version": 1, "cities": [town], "prompts": []}

    def refusal(content, *options):
        (home / "geoexam.lock").write_text(content if isinstance(content, str) else json.dumps(content))
        return geoexam("build", "-C", home, "--locked", *options, expect=2).err

    assert "no geoexam.lock" in geoexam("build", "-C", home, "--locked", expect=2).err
    assert all("is not a lock" in refusal(content) for content in ("", "[]", {"format_version": 1}))
    assert "Upgrade" in refusal(lock | {"format_version": 99})
    assert "cities add town --bbox=" in refusal(lock)
    assert "no city first" in refusal(lock, "--city", "first")
    assert "Give one" in refusal(lock, "--refresh")
    lock["cities"][0]["layers"][0]["path"] = "../../elsewhere.geojson"
    assert "outside the workspace" in refusal(lock)


def test_a_dry_run_reads_no_pixel_and_writes_nothing(geoexam, catalogue, make):
    item = catalogue.add_sentinel2("2023-07-20", TILES["first"])
    home = make()
    before = files_in(home)
    (plan,) = geoexam("build", "-C", home, "--dry-run", "--json", *TASK).json["cities"]
    assert (plan["basis"], plan["scenes"], plan["tasks"]) == ("searched", [item["id"]], ["image_quality"])
    assert "They would give about" in geoexam("build", "-C", home, "--dry-run").out
    assert files_in(home) == before and not catalogue.asked("/blobs")

    geoexam("build", "-C", home, *TASK)
    stored = sum(path.stat().st_size for path in home.rglob("*.values.npy"))
    assert plan["download_bytes"] == pytest.approx(stored * 4.5 / 6, rel=0.2)  # Two of six bands come at 20 m.
    total = geoexam("build", "-C", home, "--dry-run", "--json", *TASK).json["total"]
    assert (total["download_bytes"], total["disk_bytes"], total["seconds"]) == (0, 0, 0)


def test_a_download_that_all_cities_share_is_counted_once(geoexam, catalogue, make):
    home = make(cities=("a", "b", "c", "d"), labels=settings_for(catalogue, only=["co2"]))
    first, *others = (
        one["download_bytes"] for one in geoexam("build", "-C", home, "--dry-run", "--json").json["cities"]
    )
    assert first > 100 * max(others)


@pytest.mark.heavy
def test_many_cities_are_not_fetched_unawares(geoexam, catalogue, make, tmp_path):
    home = make(cities=("a", "b", "c", "d"))
    refused = geoexam("build", "-C", home, expect=2).err
    assert all(word in refused for word in ("4 cities", "to download", "--city a", "--dry-run", "--yes"))
    assert {one["basis"] for one in geoexam("build", "-C", home, "--dry-run", "--json").json["cities"]} == {"typical"}
    tasks = {one["task"]: one for one in geoexam("tasks", "-C", home, "--json").json["tasks"]}
    assert (tasks["image_modality"]["cities"], tasks["image_modality"]["likely"]) == ([], ["a", "b", "c", "d"])
    with pytest.raises(InputError, match="Nothing was fetched"):
        api.build(api.open_workspace(home), ask=lambda estimate: False)
    assert not catalogue.log
    assert len(api.build(api.open_workspace(home), ask=lambda estimate: True).failed) == 4
    assert len(geoexam("build", "-C", home, "--yes", "--json", expect=1).json["failed"]) == 4

    catalogue.log.clear()
    add_town(api.open_workspace(home), tmp_path, labels=False)
    assert "Left 4 cities" in geoexam("build", "-C", home, *TASK).out
    assert not catalogue.log


def test_a_city_with_its_own_imagery_asks_providers_only_if_told_to(geoexam, catalogue, make, tmp_path, monkeypatch):
    catalogue.add_sentinel2("2023-07-20", Tile(left=500_400, top=5_003_600))
    home = make(cities=(), beside_own=["town"])
    add_town(api.open_workspace(home), tmp_path, labels=False)
    geoexam("build", "-C", home, *TASK)
    built = read(home / "data" / "built", "town.json")
    assert [scene["provider"] for scene in built["inputs"]["scenes"]] == ["own", "planetary_computer"]

    catalogue.log.clear()
    (home / "geoexam.toml").write_text(BUILD + catalogue.settings(beside_own=["town", "another"]) + NO_LABELS)
    monkeypatch.setenv("GEOEXAM_ENGINE", "prefect")
    monkeypatch.setitem(sys.modules, "geoexam.flows.orchestration", None)
    geoexam("build", "-C", home, *TASK)
    assert not catalogue.log


def test_doctor_reports_each_service(geoexam, catalogue, make):
    small = replace(TILE, side_m=120)
    for add in (catalogue.add_sentinel2, catalogue.add_landsat, catalogue.add_sentinel1, catalogue.add_upload):
        add("2023-07-20", small)
    catalogue.add_naip("2023-07-20", small)
    home = make(labels=serve_labels(catalogue, TILE.city_box()))
    found = geoexam("doctor", "-C", home, "--json").json["services"]
    assert [one["kind"] for one in found].count("imagery") == 5 and len(found) > 10

    catalogue.routes["/token/*"] = Reply(status=403)
    stac_search._tokens.clear()
    lines = geoexam("doctor", "-C", home, expect=1).out.splitlines()
    assert "FAILED" in next(line for line in lines if "sentinel-1-rtc" in line)
    assert "works" in next(line for line in lines if "openaerialmap" in line)
