"""A path in someone else's release, data set or catalogue reaches nothing outside it."""

import json
import shutil

import numpy as np
import pytest
import rasterio
import rasterio.shutil

from geoexam import DatasetOptions, InputError, add_dataset
from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Scene
from geoexam.release.export import FORMATS
from geoexam.settings.imagery import CatalogueSettings
from geoexam.sources.imagery.catalogues import StacCatalogue
from geoexam.sources.mosaic.scene_files import SceneFiles
from geoexam.sources.raster_files import open_picture
from geoexam.sources.stac_search import search
from tests.support import town as drawn
from tests.support.models import ModelServer
from tests.support.releases import forge, questions_of
from tests.support.server import Server


@pytest.fixture
def private(tmp_path):
    """A raster that no stranger's file may lead to."""
    return drawn.write_raster(tmp_path / "private.tif", np.full((3, 32, 32), 77, np.uint8))


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "theirs").mkdir()
    return tmp_path / "theirs"


@pytest.fixture
def server(theirs):
    with Server(theirs) as running:
        yield running


@pytest.fixture
def release(town, tmp_path):
    release = shutil.copytree(town / "releases" / "0.1.0", tmp_path / "release")
    forge(release, questions_of(release, "object_counting")[:1])
    return release


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("id", "../../../../../escaped"),
        ("task", "../../../escaped"),
        ("id", "x" * 300),
        ("images", ["../private.tif"]),
        ("images", ["images/link.png"]),
        ("images", ["images/loop.png"]),
    ],
)
def test_no_export_reaches_outside(geoexam, release, private, tmp_path, field, value):
    (release / "images" / "link.png").symlink_to(private)
    (release / "images" / "loop.png").symlink_to("loop.png")
    forge(release, [questions_of(release)[0] | {field: value}])
    before = set(tmp_path.rglob("*"))
    for format in set(FORMATS) - {"rebuild"}:
        geoexam("export", release, "--format", format, "--out", tmp_path / "out", expect=1)
    assert set(tmp_path.rglob("*")) == before


def test_a_kept_question_is_not_written_outside_the_next_release(geoexam, town_copy):
    old = town_copy / "releases" / "0.1.0"
    questions = questions_of(old)
    for chip in (chip for question in questions for chip in question["provenance"]["chips"]):
        chip["pixels"] = chip["pixels"].replace("evidence/", "../../escaped/")
    forge(old, questions)
    assert "outside the release" in geoexam("release", "0.2.0", "--draft", "-C", town_copy, expect=1).err
    assert not (town_copy / "escaped").exists()


@pytest.mark.parametrize("name", ["../private.tif", "link.tif", None])
def test_eval_sends_no_file_from_outside_the_benchmark(geoexam, theirs, private, tmp_path, name):
    (theirs / "link.tif").symlink_to(private)
    turns = [{"from": "human", "value": "<image>\nIt is a lake."}, {"from": "gpt", "value": "True"}]
    row = {"id": 1, "job": "x", "qa_type": "true_false", "image": [name or str(private)], "conversations": turns}
    (theirs / "bench.json").write_text(json.dumps([row]))
    home = drawn.empty_workspace(tmp_path).root
    with ModelServer() as server:
        asked = ("--model", "m", "--base-url", server.endpoint().base_url, "--out", tmp_path / "out.jsonl")
        assert row["image"][0] in geoexam("eval", theirs / "bench.json", *asked, "-C", home, expect=2).err
    assert not server.chats


@pytest.mark.parametrize("posing", ["a.tif", "a.png", "a.tif.ovr", "a.tif.Msk", "a.tif.ovr.ovr", "tag"])
def test_a_picture_does_not_take_its_pixels_from_elsewhere(theirs, private, posing):
    picture = drawn.write_raster(theirs / ("a.png" if posing == "a.png" else "a.tif"), np.zeros((3, 64, 64), np.uint8))
    if posing == "a.tif.ovr.ovr":
        drawn.write_raster(theirs / "a.tif.ovr", np.zeros((3, 48, 48), np.uint8))
    if posing == "tag":
        with rasterio.open(picture, "r+") as raster:
            raster.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(private))
    else:
        rasterio.shutil.copy(private, theirs / "made.vrt", driver="VRT")
        (theirs / "made.vrt").replace(theirs / posing)
    if posing != "a.tif.Msk":
        with rasterio.open(picture) as unguarded:
            assert unguarded.read(1, out_shape=(8, 8)).max() == 77
    with pytest.raises(InputError, match="Cannot read"), open_picture(picture):
        pass


def test_a_scene_of_a_rebuild_export_cannot_be_a_vrt(theirs, private):
    rasterio.shutil.copy(private, theirs / "a.json", driver="VRT")
    with SceneFiles(lambda _, href: str(theirs / href)) as files, pytest.raises(SourceError, match="Cannot read"):
        files.open(Scene.model_construct(id="a"), "a.json", [1], lambda raster: []).__enter__()


@pytest.mark.parametrize("linked", ["images/a.tif", "images"])
def test_links_out_of_a_data_set_are_followed_only_when_asked(theirs, private, tmp_path, linked):
    (theirs / "masks").mkdir()
    drawn.write_raster(theirs / "masks" / "a.tif", np.ones((1, 32, 32), np.uint8))
    (tmp_path / "elsewhere" / "images").mkdir(parents=True)
    private.rename(tmp_path / "elsewhere" / "images" / "a.tif")
    (theirs / linked).parent.mkdir(exist_ok=True)
    (theirs / linked).symlink_to(tmp_path / "elsewhere" / linked)
    workspace, options = drawn.empty_workspace(tmp_path), {"layout": "masks", "palette": "1=building"}
    with pytest.raises(InputError, match="--follow-links"):
        add_dataset(workspace, theirs, DatasetOptions(**options))
    assert len(add_dataset(workspace, theirs, DatasetOptions(**options, follow_links=True)).scenes) == 1


def write_catalogue(path, href):
    links = [{"rel": "child", "href": href}] if href else []
    path.write_text(json.dumps({"type": "Catalog", "stac_version": "1.0.0", "links": links}))
    return path


@pytest.mark.parametrize("href", ["../private.json", "link.json", None])
def test_a_catalogue_on_disk_links_only_within_its_folder(geoexam, theirs, tmp_path, href):
    (theirs / "link.json").symlink_to(outside := write_catalogue(tmp_path / "private.json", None))
    root = write_catalogue(theirs / "catalog.json", href or str(outside))
    with pytest.raises(SourceError, match="outside the catalogue"):
        search(root.as_uri(), None, None)
    refused = geoexam("leakage", "add", "a", root, "-C", drawn.empty_workspace(tmp_path).root, expect=2)
    assert "outside the catalogue" in refused.err


def test_a_remote_part_of_a_catalogue_cannot_link_back_to_the_disk(theirs, server):
    write_catalogue(theirs / "remote.json", write_catalogue(theirs / "local.json", None).as_uri())
    root = write_catalogue(theirs / "catalog.json", f"{server.url}/remote.json")
    with pytest.raises(SourceError, match="outside the catalogue"):
        search(root.as_uri(), None, None)


@pytest.mark.parametrize("is_local", [True, False])
def test_a_catalogue_names_no_raster_outside_it(theirs, server, private, tmp_path, is_local):
    url = f"{theirs if is_local else server.url}/catalog.json"
    source = StacCatalogue(drawn.empty_workspace(tmp_path), CatalogueSettings(name="theirs", url=url))
    (theirs / "link.tif").symlink_to(private)
    for href in (private.as_uri(), str(private), "../private.tif", "../theirs/link.tif", f"/vsisubfile/0,{private}"):
        item = {"id": "a", "properties": {}, "assets": {"visual": {"href": href, "type": "image/tiff"}}}
        with pytest.raises(SourceError, match="outside its folder" if is_local else "not a web address"):
            source.scene(item, ground.bbox_area(0, 0, 1, 1))
