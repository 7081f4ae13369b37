import json

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from shapely.affinity import affine_transform

from geoexam import DatasetOptions, InputError, add_city, add_dataset, init_workspace, list_cities, open_release
from geoexam.geo import ground
from geoexam.sources.datasets.adding import remove_dataset
from geoexam.sources.datasets.layouts import LAYOUTS
from geoexam.sources.datasets.palettes import colour, read_palette
from geoexam.sources.datasets.placing import Placer
from geoexam.sources.inputs import own_inputs
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.snapshots import read_features
from geoexam.store import digest
from tests.support.datasets import save, tiles, write
from tests.support.town import write_raster

BOTH, PLACE = ("position", "scale"), ("position",)
PALETTE = "#ff0000=Buildings,#00ff00=grass"


@pytest.fixture
def workspace(tmp_path):
    settings = "[sam]\nassist = false\n[build]\nsets_per_task = 2\nalign_labels = false\nobject_edition = 1"
    return init_workspace(tmp_path / "exam", settings)


def added(workspace, layout, count=2, **options):
    folder = write(workspace.root.parent / "data set é", layout, count)
    return add_dataset(workspace, folder, DatasetOptions(layout, palette=PALETTE * (layout == "masks"), **options))


def layers_on(dataset, scene, theme):
    area = ground.area_of(scene.footprint)
    own = (layer for layer in dataset.layers if (layer.theme, layer.date) == (theme, scene.datetime))
    return [layer for layer in own if ground.area_of(layer.extent).intersects(area)]


def pixels_of(workspace, path):
    with rasterio.open(workspace.root / path) as raster:
        return raster.read()


# Layout: its dates, what is nominal, the class of the roofs, and the other themes.
EXPECTED = {
    "masks": ({"2019", "2021"}, {BOTH}, "building", {"land_cover", "elevation"}),
    "voc": ({None}, {BOTH}, "building", set()),
    "coco": ({None}, {BOTH}, "building", set()),
    "yolo": ({None}, {BOTH}, "building", set()),
    "dota": ({None}, {BOTH, PLACE}, "building", set()),
    "dior": ({None}, {BOTH}, "storage_tank", set()),
    "fair1m": ({None}, {BOTH}, "ship", set()),
    "loveda": ({None}, {PLACE}, "building", {"land_cover"}),
    "potsdam": ({None}, {()}, "building", {"land_cover", "elevation"}),
    "vaihingen": ({None}, {PLACE}, "building", {"land_cover", "elevation"}),
    "gid15": ({None}, {BOTH}, None, {"land_cover"}),
    "xview2": ({"2015-01-03", "2015-04-27"}, {BOTH}, "building", set()),
    "second": ({None}, {BOTH}, None, {"land_cover"}),
    "miniucd": ({"2017", "2018"}, {PLACE}, "building", {"land_cover"}),
    "spacenet7": ({"2018-01", "2018-02"}, {()}, "building", set()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.heavy
def test_labels_lie_on_their_own_pixels_in_every_layout(workspace, layout):
    days, nominal, roof_class, themes = EXPECTED[layout]
    dataset = added(workspace, layout, complete=True)
    assert len(dataset.scenes) == (4 if layout == "second" else 2 * len(days))
    assert {scene.datetime for scene in dataset.scenes} == days
    assert {scene.nominal for scene in dataset.scenes} == nominal
    assert {scene.exposed_to for scene in dataset.scenes} == {LAYOUTS[layout].public}
    assert {layer.theme for layer in dataset.layers} - {"objects"} == themes
    assert ("nir" in dataset.scenes[0].bands) == (layout in ("masks", "potsdam", "vaihingen"))
    for scene in dataset.scenes:
        green = pixels_of(workspace, scene.bands["red"].href)[1]
        tile = max(tiles(2), key=lambda tile: np.corrcoef(tile.pixels[..., 1].ravel(), green.ravel())[0, 1])
        if "land_cover" in themes:
            (cover,) = layers_on(dataset, scene, "land_cover")
            built = next(number for number, name in cover.legend.items() if name == "built_up")
            assert ((pixels_of(workspace, cover.path)[0] == built) == tile.mask(1, 0)).all()
        if roof_class:
            (objects,) = layers_on(dataset, scene, "objects")
            found = read_features(workspace.root, objects)
            assert {one.label_class for one in found} - {"destroyed_building"} == {roof_class}
            assert all("outline" in one.tags for one in found) == (
                LAYOUTS[layout].form in ("dota", "xml", "coco", "yolo")
            )
            placed = ground.project(shapely.union_all([one.geometry for one in found]), ground.LONLAT, scene.crs)
            labelled = affine_transform(placed, (~Affine(*scene.transform)).to_shapely())
            roofs = shapely.union_all(tile.roofs).intersection(shapely.box(0, 0, *green.shape))
            assert labelled.intersection(roofs).area > 0.9 * roofs.area


def test_dates_of_a_place_share_its_ground_and_undated_ones_only_its_split(workspace):
    for days, spots in ((("2015", "2019"), 2), ((), 4)):
        scenes = added(workspace, "second", dates=days).scenes
        assert len({scene.transform for scene in scenes}) == spots
        assert len(plan_mosaics(own_inputs(workspace, list_cities(workspace)[-1]), 12)) == 4
        for share in np.linspace(0, 1, 41):
            splits = [ground.split_of([ground.area_of(scene.footprint)], share) for scene in scenes]
            assert splits[0] == splits[1] is not None and splits[2] == splits[3] is not None


def test_images_without_a_position_fall_in_both_splits(workspace):
    scenes = added(workspace, "voc", 30).scenes
    city = list_cities(workspace)[-1]
    assert {ground.split_of([ground.area_of(scene.footprint)], 0.5, city) for scene in scenes} == {"dev", "test"}


def test_a_georeferenced_data_set_takes_one_split_and_may_not_join_the_two(workspace):
    added(workspace, "spacenet7")
    city = list_cities(workspace)[-1]
    west, south, east, north = ground.area_of(city.area).bounds
    remove_dataset(workspace, city.id)
    middle = (west + east) / 2
    add_city(workspace, "Left", (west, south, middle, north), split="dev")
    added(workspace, "spacenet7")
    assert list_cities(workspace)[-1].split == "dev"
    remove_dataset(workspace, city.id)
    add_city(workspace, "Right", (middle, south, east, north), split="test")
    with pytest.raises(InputError, match="would join the ground of 'Left'"):
        added(workspace, "spacenet7", name="again")
    assert list_cities(workspace)[-1].id == "right" and not workspace.sources_of("again").exists()


def test_merged_masks_give_each_date_its_own_band(workspace):
    dataset = added(workspace, "miniucd", 1)
    covers = [layer for layer in dataset.layers if layer.theme == "land_cover"]
    seen = {one.date: {one.legend[value] for value in np.unique(pixels_of(workspace, one.path))} for one in covers}
    assert seen == {"2017": {"built_up", "grassland"}, "2018": {"built_up", "bare"}}


@pytest.mark.parametrize(("rest", "is_seen"), [("non-building", True), ("Unclassified", True), ("clouds", False)])
def test_what_a_palette_calls_the_rest_is_no_class_of_objects(workspace, tmp_path, rest, is_seen):
    (tile,) = tiles(1)
    save(tmp_path / "set/images/a.png", tile.pixels)
    save(tmp_path / "set/masks/a.png", tile.mask(1, 0))
    options = DatasetOptions("masks", palette=f"0={rest},1=building", complete=True)
    (layer,) = add_dataset(workspace, tmp_path / "set", options).layers
    assert layer.classes == ("building",)
    assert ground.area_of(layer.complete).covers(ground.area_of(layer.extent)) == is_seen


@pytest.mark.parametrize(("palette", "hiding"), [("1=building,2=cloud", 2), ("0=background,1=building", 255)])
def test_a_masks_objects_may_be_merged_or_partly_hidden(workspace, tmp_path, palette, hiding):
    (tile,) = tiles(1)
    mask = np.zeros(tile.pixels.shape[:2], np.uint8)
    mask[20:40, 20:40] = mask[80:100, 20:60] = 1
    mask[70:110, 50:70] = hiding
    save(tmp_path / "set/images/a.png", tile.pixels)
    save(tmp_path / "set/masks/a.png", mask)
    (layer,) = add_dataset(workspace, tmp_path / "set", DatasetOptions("masks", palette=palette)).layers
    whole, hidden = sorted(read_features(workspace.root, layer), key=lambda one: one.geometry.area)
    assert (whole.tags, hidden.tags) == ({"traced": "yes"}, {"traced": "yes", "clipped": "yes"})


def test_an_images_own_mask_is_kept(workspace, tmp_path):
    (tile,) = tiles(1)
    save(tmp_path / "set/masks/a.png", tile.mask(1, 0))
    (tmp_path / "set/images").mkdir()
    image = write_raster(tmp_path / "set/images/a.tif", np.moveaxis(tile.pixels[..., :3], -1, 0))
    with rasterio.open(image, "r+") as raster:
        raster.write_mask(shown := np.tri(*raster.shape, dtype=bool))
    (scene,) = add_dataset(workspace, tmp_path / "set", DatasetOptions("masks", palette="1=building")).scenes
    with rasterio.open(workspace.root / scene.bands["red"].href) as copy:
        assert np.array_equal(copy.read_masks(1) > 0, shown)


def test_rubble_is_never_counted(workspace):
    before, after = (ground.area_of(one.complete) for one in added(workspace, "xview2", 1, complete=True).layers)
    assert after.area < before.area


def test_nominal_spots_never_touch_and_split_by_the_hash_alone():
    def spots(hashes):
        placer = Placer()
        transforms = {one: placer.place("a", one, 20_000, 20_000, 1) for one in hashes}
        return {
            one: ground.footprint((at.c, at.f - 20_000, at.c + 20_000, at.f), ground.NOMINAL_CRS)
            for one, at in transforms.items()
        }

    hashes = [digest(number) for number in range(1000)]
    forwards, backwards = spots(hashes), spots(hashes[::-1])
    areas = list(forwards.values())
    assert shapely.STRtree(areas).query(areas, "intersects").shape[1] == len(areas)
    splits = [ground.split_of([forwards[one]], 0.2) for one in hashes]
    assert splits == [ground.split_of([backwards[one]], 0.2) for one in hashes]
    assert None not in splits and 160 < splits.count("dev") < 240


def released(geoexam, workspace, layout, *options):
    folder = write(workspace.root.parent / "set", layout, 8)
    city = geoexam(
        "sources", "add-dataset", folder, "--layout", layout, "--complete", *options, "-C", workspace.root, "--json"
    ).json["city"]
    geoexam("build", "--city", city, "-C", workspace.root)
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    geoexam("verify", workspace.releases / "0.1.0")
    return open_release(workspace.releases / "0.1.0")


@pytest.mark.heavy
def test_boxes_give_no_mask_shape_or_size_and_questions_are_marked_as_exposed(geoexam, workspace):
    release = released(geoexam, workspace, "dota", "--gsd", "0.53")
    asked = {(one.task, one.provenance.evidence.variant) for one in release.questions}
    tasks, variants = {task for task, _ in asked}, {variant for _, variant in asked}
    assert "spatial_relationship" in tasks
    assert not tasks & {"referring_expression_segmentation", "physical_property", "geospatial_determination"}
    assert not variants & {"shape", "orientation", "larger"}
    assert all(one.provenance.evidence.asked.get("by") != "largest" for one in release.questions)
    assert release.manifest.funnel["physical_property"].dropped["box_is_no_outline"]
    assert release.manifest.counts.exposed == {"DOTA": len(release.questions)}
    assert "Chips in DOTA" not in (workspace.releases / "0.1.0/report.html").read_text()
    assert "public training set DOTA" in (workspace.releases / "0.1.0/README.md").read_text()
    assert "nominal" in geoexam("trace", release.questions[0].id, "-C", workspace.root).out


@pytest.mark.heavy
def test_outlines_without_a_scale_give_no_metres(geoexam, workspace):
    release = released(geoexam, workspace, "xview2", "--private", "--license", "CC-BY-4.0")
    assert "physical_property" not in release.manifest.counts.tasks
    assert release.manifest.funnel["physical_property"].dropped["scale_unknown"]
    assert "attribute_comparison" in release.manifest.counts.tasks and not release.manifest.counts.exposed
    export, again = workspace.root.parent / "export", workspace.root.parent / "again"
    geoexam("export", "0.1.0", "--format", "rebuild", "--out", export, "-C", workspace.root)
    geoexam("init", again, "--from", export)
    geoexam("build", "--locked", "-C", again)
    geoexam("release", "0.1.0", "--draft", "-C", again)
    assert open_release(again / "releases" / "0.1.0").questions == release.questions


def test_limit_listing_and_removal(geoexam, workspace):
    one = added(workspace, "loveda", 3, limit=1)
    assert one.left_out == {"without labels": 3, "beyond --limit": 2}
    assert added(workspace, "loveda", 3).scenes[0] == one.scenes[0]
    (row,) = geoexam("sources", "list", "-C", workspace.root, "--json").json["sources"]
    geoexam("sources", "remove", row["name"], "--city", row["city"], "-C", workspace.root)
    assert row["city"] not in {city.id for city in list_cities(workspace)}


@pytest.mark.parametrize(
    ("layout", "file", "content", "options", "message"),
    [
        ("voc", "Annotations/1.xml", "<annotation><object>", {}, "1.xml is not VOC"),
        ("voc", "Annotations/1.xml", "<annotation><object/></annotation>", {}, "lacks its name"),
        ("voc", "JPEGImages/1.png", np.zeros((9, 9), np.uint8), {}, "are both for"),
        ("dota", "train/labelTxt-v1.0/labelTxt/P0001.txt", "0 0.5 0.5 0.1 0.1", {}, "line 1"),
        ("coco", "annotations/instances_train.json", "{", {}, "not valid JSON"),
        ("loveda", "Train/Urban/masks_png/1.png", np.ones((9, 9), np.uint8), {}, "9 x 9"),
        ("loveda", "Train/Urban/images_png/1.png", "no image", {}, "Cannot read"),
        ("loveda", "notes.txt", "", {"palette": "99=water"}, "No class of the palette"),
        ("loveda", "notes.txt", "", {"gsd_m": 500}, "--gsd"),
        ("loveda", "notes.txt", "", {"name": "Cairo"}, "has a city called"),
        ("second", "notes.txt", "", {"dates": ["2019"]}, "needs 2 dates"),
        ("masks", "notes.txt", "", {}, "--palette"),
        ("masks", "notes.txt", "", {"palette": "1=water"}, "in colour"),
    ],
)
def test_a_faulty_data_set_is_refused_whole(workspace, tmp_path, layout, file, content, options, message):
    folder = write(tmp_path / "set", layout)
    save(folder / file, content)
    cities = list_cities(workspace)
    with pytest.raises(InputError, match=message):
        add_dataset(workspace, folder, DatasetOptions(layout, **options))
    assert list_cities(workspace) == cities and not (workspace.root / "data/sources").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "name,r,g,b\nroof,255,0,10\n"),
        ("p.csv", "class;colour\nroof;#FF000A\n"),
        ("p.json", json.dumps({"roof": [255, 0, 10]})),
        ("p.json", json.dumps({"255,0,10": "roof"})),
    ],
)
def test_palette_files(tmp_path, name, text):
    save(tmp_path / name, text)
    assert read_palette(str(tmp_path / name)) == {colour(255, 0, 10): "roof"}
