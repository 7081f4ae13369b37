"""What is past a limit is refused with that limit's name, and what users bring is not."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import shapely

from geoexam import InputError
from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.models import Model, Request
from geoexam.models.errors import Rejected
from geoexam.records import City
from geoexam.sources import http
from geoexam.sources.imagery import choose_scenes
from geoexam.sources.mosaic.mirror import Mirror
from geoexam.sources.raster_files import open_raster
from tests.support import town as drawn
from tests.support.catalogue import Catalogue
from tests.support.models import ModelServer
from tests.support.oversized import blank_raster, boastful_zip, sparse_file, tiff_with_huge_tag
from tests.support.releases import contents, forge, questions_of
from tests.support.server import Reply, Server

DEEP = "[" * 5000 + "]" * 5000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oversized")
    drawn.empty_workspace(folder).cities_file.write_text(
        drawn.write_geojson(folder / "city.json", [drawn.lonlat(drawn.extent())], [{"name": "town"}]).read_text()
    )
    blank_raster(folder / "vast.tif", 200_000)
    blank_raster(folder / "mask.tif", 90_000, count=1)
    for name in ("images", "masks"):
        (folder / "set" / name).mkdir(parents=True)
        blank_raster(folder / "set" / name / "a.tif", 40_000)
    sparse_file(folder / "long.csv", limits.TABLE.most + 1, b"name,lon,lat\n")
    sparse_file(folder / "long.geojson", limits.TEXT.most + 1, b"{")
    (folder / "deep.json").write_text(DEEP)
    boastful_zip(folder / "bomb.zip", [f"{number}.png" for number in range(3)], 3 * limits.GB)
    boastful_zip(folder / "crowd.zip", map(str, range(limits.ZIP_MEMBERS.most + 1)), 0)
    header = tarfile.TarInfo("a.npy")
    header.size = 7 * limits.GB
    (folder / "bomb.tar.gz").write_bytes(gzip.compress(header.tobuf()))
    drawn.write_geojson(folder / "continent.geojson", [shapely.box(0, 0, 40, 30)], [{"name": "Sahara"}])
    return folder


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("cities add Earth --bbox=-180,-90,180,90", "CITY_AREA"),
        ("cities add Pacific --bbox=175,-5,-175,5", "CITY_AREA"),
        ("cities import continent.geojson", "CITY_AREA"),
        ("cities import long.csv", "TABLE"),
        ("cities import long.geojson", "TEXT"),
        ("cities import deep.json", "JSON_DEPTH"),
        ("cities import bomb.zip", "UNPACKED"),
        ("cities import crowd.zip", "ZIP_MEMBERS"),
        ("sources add-imagery vast.tif --city town", "RASTER"),
        ("sources add-labels mask.tif --city town --class building", "PICTURE"),
        ("sources add-dataset set --layout masks --palette 1=building", "PICTURE"),
        ("sources add-dataset set --layout masks --palette deep.json", "JSON_DEPTH"),
        ("leakage add set bomb.zip", "TRAINING_EXPANSION"),
        ("leakage add set bomb.tar.gz", "TRAINING_EXPANSION"),
        ("leakage add set vast.tif", "RASTER"),
        ("audit deep.json", "JSON_DEPTH"),
    ],
)
def test_an_oversized_input_is_refused(geoexam, folder, monkeypatch, command, limit):
    def kept():
        return {name: data for name, data in contents(folder / "workspace").items() if "locks" not in name}

    monkeypatch.chdir(folder)
    before, limit = kept(), getattr(limits, limit)
    assert f"limit of {limit} for {limit.of}" in geoexam(*command.split(), "-C", "workspace", expect=2).err
    assert kept() == before


def test_what_users_bring_is_within_the_limits(geoexam, tmp_path):
    geoexam(
        "cities",
        "add",
        "Beijing municipality",
        "--bbox=115.4,39.4,117.5,41.1",
        "-C",
        drawn.empty_workspace(tmp_path).root,
    )
    with open_raster(blank_raster(tmp_path / "mosaic.tif", 50_000, count=8)) as raster:
        assert raster.shape == (50_000, 50_000)


def test_no_provider_is_asked_for_a_continent_that_was_listed_by_hand(tmp_path):
    city = City(id="sahara", name="Sahara", area=ground.to_geojson(shapely.box(0, 0, 40, 30)))
    with Catalogue(tmp_path / "served") as catalogue, pytest.raises(InputError, match="box around a city"):
        choose_scenes(drawn.empty_workspace(tmp_path, catalogue.settings()), city)
    assert not catalogue.log


def test_a_tar_header_is_not_read_whatever_its_size(geoexam, folder, tmp_path):
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 7 * limits.GB
    (tmp_path / "a.tar").write_bytes(header.tobuf())
    assert (
        "header claims" in geoexam("leakage", "add", "a", tmp_path / "a.tar", "-C", folder / "workspace", expect=2).err
    )


@pytest.mark.parametrize("status", [200, 302, 500])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_provider_is_cut_off_and_not_asked_again(monkeypatch, status, is_packed):
    monkeypatch.setattr(limits.PROVIDER_REPLY, "most", 1000)
    body, headers = (gzip.compress(bytes(5000)), {"Content-Encoding": "gzip"}) if is_packed else (bytes(5000), {})
    with Server() as server:
        server.routes["/a"] = Reply(body, status, headers | {"Location": "/b"})
        with pytest.raises(SourceError, match="limit of 1,000 bytes") as refusal:
            http.get_json(f"{server.url}/a?token=secret")
    assert len(server.log) == 1 and "secret" not in str(refusal.value)


def test_downloads_deep_replies_and_remote_headers(monkeypatch, tmp_path):
    with Server(tmp_path) as server:
        server.routes["/planet"] = Reply(b"", headers={"Content-Length": 80 * limits.GB})
        server.routes["/packed"] = Reply(gzip.compress(bytes(5000)), headers={"Content-Encoding": "gzip"})
        server.routes["/deep"] = DEEP
        with pytest.raises(SourceError, match="32 GB for a download"):
            http.download(f"{server.url}/planet", tmp_path / "planet")
        with pytest.raises(SourceError, match="200 levels"):
            http.get_json(f"{server.url}/deep")
        sparse_file(tmp_path / "a.tif", limits.GB, tiff_with_huge_tag(limits.GB - 26))
        with pytest.raises(SourceError, match="header of a remote TIFF"):
            Mirror(tmp_path / "mirror", "a.tif", lambda: f"{server.url}/a.tif").fetch_header()
        monkeypatch.setattr(limits.DOWNLOAD, "most", 1000)
        with pytest.raises(SourceError, match="for a download"):
            http.download(f"{server.url}/packed", tmp_path / "packed")
    assert {path.name for path in tmp_path.iterdir()} == {"a.tif", "mirror"}


def test_a_model_is_cut_off_and_not_asked_again(monkeypatch, tmp_path):
    monkeypatch.setattr(limits.MODEL_REPLY, "most", 1000)
    with ModelServer(lambda chat: chat.text * 100) as server:
        model = Model(drawn.empty_workspace(tmp_path), server.endpoint())
        assert model.ask(Request(("A",))).text == "A" * 100
        with pytest.raises(Rejected, match="limit of 1,000 bytes for a model's reply"):
            model.ask(Request(("A" * 100,)))
    assert len(server.chats) == 2


def test_a_release_cannot_ask_for_huge_pixels(geoexam, town, tmp_path):
    release = shutil.copytree(town / "releases" / "0.1.0", tmp_path / "release")
    first, *_, last = questions_of(release)
    first["provenance"]["evidence"]["views"][0]["size_px"] = 100_000
    blank_raster(release / last["provenance"]["chips"][0]["pixels"], 100_000)
    forge(release, [first, last])
    found = geoexam("verify", release, expect=1).out
    assert limits.IMAGE_SIDE.of in found and limits.EVIDENCE.of in found


@pytest.mark.parametrize("content", ['{"a": [1, 2.5e3, NaN, "é"]}', b'\xef\xbb\xbf{"a": 1}', "[" * 200 + "]" * 200])
def test_json_is_read_as_the_standard_library_reads_it(content):
    assert repr(limits.parse_json(content, "it")) == repr(json.loads(content))


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8").lower()
    for limit in (value for value in vars(limits).values() if isinstance(value, limits.Limit)):
        assert f"| {limit.of} | {limit} |".lower() in page
