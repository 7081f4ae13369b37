"""Data sets as labelling tools save them. Each label has to lie on the roof that it was drawn on."""

import json
import warnings

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image, ImageOps
from shapely.affinity import affine_transform

from geoexam import DatasetOptions, InputError, add_dataset
from geoexam.geo import ground
from geoexam.sources.snapshots import read_features
from tests.support.datasets import save
from tests.support.town import empty_workspace

WIDTH, HEIGHT = 200, 100
LEFT, TOP, RIGHT, BOTTOM = ROOF = 20, 10, 60, 30
BOX, POLYGON = "0.2 0.2 0.2 0.2", "0.1 0.1 0.2 0.1 0.3 0.1 0.3 0.3 0.1 0.3"
CORNERS = "0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3"


def shown(width=WIDTH, shade=0):
    pixels = np.full((HEIGHT, width, 3), 60 + shade, np.uint8)
    pixels[TOP:BOTTOM, LEFT:RIGHT] = 240
    return pixels


def save_tagged(path, pixels, orientation):
    """Stored so that Pillow, by that orientation, shows `pixels`."""
    exif = Image.Exif()
    exif[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(pixels)
    image.info["exif"] = exif.tobytes()
    stored = Image.fromarray(np.asarray(ImageOps.exif_transpose(image)))
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    stored.save(path, exif=exif)
    with Image.open(path) as again:
        assert np.abs(np.asarray(ImageOps.exif_transpose(again)).astype(int) - pixels).mean() < 3


def coco(*names, size=(WIDTH, HEIGHT), box=(LEFT, TOP, RIGHT - LEFT, BOTTOM - TOP)):
    return {
        "images": [{"id": at, "file_name": name, "width": size[0], "height": size[1]} for at, name in enumerate(names)],
        "categories": [{"id": 0, "name": "building"}],
        "annotations": [{"image_id": at, "category_id": 0, "bbox": box} for at in range(len(names))],
    }


def voc():
    edges = "".join(f"<{name}>{at}</{name}>" for name, at in zip(("xmin", "ymin", "xmax", "ymax"), ROOF, strict=True))
    return f"<annotation><object><name>building</name><bndbox>{edges}</bndbox></object></annotation>"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return empty_workspace(tmp_path_factory.mktemp("tools"))


@pytest.fixture
def add(workspace, tmp_path):
    """Gives each label, once it is seen to cover the one bright patch of its image."""

    def add(layout, files=None, **options):
        for name, content in (files or {}).items():
            save(tmp_path / name, content)
        dataset, found = add_dataset(workspace, tmp_path, DatasetOptions(layout, "set", **options)), []
        for scene, layer in zip(dataset.scenes, dataset.layers, strict=True):
            with rasterio.open(workspace.root / scene.bands["red"].href) as raster:
                rows, columns = np.nonzero(raster.read(1) > 150)
            for one in read_features(workspace.root, layer):
                placed = ground.project(one.geometry, ground.LONLAT, scene.crs)
                bounds = affine_transform(placed, (~Affine(*scene.transform)).to_shapely()).bounds
                assert bounds == pytest.approx((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), abs=1)
                found.append(one)
        return found

    return add


@pytest.mark.parametrize(
    "name",
    [
        "images/1/3fa9c1d2-north block.jpg",
        "images\\1\\3fa9c1d2-north block.jpg",
        "images/3fa9c1d2-north%20block.jpg",
        "..\\..\\label-studio\\media\\upload\\4\\3fa9c1d2-north_block.jpg",
        "/data/local-files/?d=survey%5CNorth%20Block.JPG",
        "images/0b5e77aa__3fa9c1d2-north block.jpg",
        "https://bucket.example/survey/north%20block.jpg?signature=a/b",
    ],
)
def test_coco_finds_an_image_by_any_path_to_it(add, name):
    files = {"images/3fa9c1d2-north block.jpg": shown(), "images/other.jpg": shown(150), "result.json": coco(name)}
    assert len(add("coco", files)) == 1


def test_coco_takes_no_namesake_for_a_missing_image(add, caplog):
    files = {"east/a.png": shown(), "east/b.png": shown(150), "west/c.png": shown(150)}
    assert len(add("coco", files | {"all.json": coco("east/a.png", "west/a.png", "north/b.png")})) == 1
    assert "lacks 2 images that its labels name, such as west/a.png" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [(["images/b.png"], "such as upload/1/a.png"), (["0000000a-a.png", "0000000b-a.png"], "names upload/1/a.png")],
)
def test_coco_gives_the_name_that_fits_no_image_or_several(add, names, message):
    with pytest.raises(InputError, match=message):
        add("coco", dict.fromkeys(names, shown()) | {"result.json": coco("upload/1/a.png")})


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("suffix", "width"), [("jpg", WIDTH), ("png", HEIGHT), ("tif", WIDTH)])
def test_an_image_is_turned_as_it_was_shown(add, tmp_path, caplog, orientation, suffix, width):
    save_tagged(tmp_path / f"images/a.{suffix}", shown(width), orientation)
    assert len(add("coco", {"all.json": coco(f"a.{suffix}", size=(width, HEIGHT))})) == 1
    assert ("Turned 1 image" in caplog.text) == (orientation > 1)


@pytest.mark.parametrize("layout", ["voc", "yolo", "dota", "masks", "tagged masks"])
def test_every_form_of_label_lies_on_a_turned_image(add, tmp_path, layout):
    save_tagged(tmp_path / "images/a.jpg", shown(), 6)
    mask = (shown()[..., 0] > 150).astype(np.uint8)
    files = {"Annotations/a.xml": voc(), "labels/a.txt": f"0 {BOX}", "classes.txt": "building", "masks/a.png": mask}
    files["labelTxt/a.txt"] = "20 10 60 10 60 30 20 30 building 0"
    if layout == "tagged masks":
        save_tagged(tmp_path / "masks/a.png", files.pop("masks/a.png"), 6)
        save_tagged(tmp_path / "nir/a.png", shown()[..., 0], 6)
    assert len(add(layout.split()[-1], files, palette="1=building" if "masks" in layout else None)) == 1


def test_labels_for_the_stored_size_lie_on_the_stored_image(add, tmp_path):
    save_tagged(tmp_path / "a.jpg", shown(), 6)
    assert len(add("coco", {"all.json": coco("a.jpg", size=(HEIGHT, WIDTH), box=(10, 140, 20, 40))})) == 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_image_keeps_its_place_on_earth(add, tmp_path, orientation):
    save_tagged(path := tmp_path / "a.png", shown(), orientation)
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as stored:
        rows, columns = np.nonzero(stored.read(1) > 150)
    place = "<SRS>EPSG:32633</SRS><GeoTransform>500000, 1, 0, 5000000, 0, -1</GeoTransform>"
    (one,) = add("coco", {"all.json": coco("a.png"), "a.png.aux.xml": f"<PAMDataset>{place}</PAMDataset>"})
    centre = shapely.Point(500_000.5 + columns.mean(), 4_999_999.5 - rows.mean())
    assert ground.project(one.geometry, ground.LONLAT, "EPSG:32633").centroid.distance(centre) < 0.1


@pytest.mark.heavy
@pytest.mark.parametrize("form", ["COCO", "VOC", "YOLO", "YOLO_OBB"])
def test_what_label_studios_own_converter_writes_of_a_turned_photograph(add, tmp_path, tmp_path_factory, form):
    from label_studio_sdk.converter import Converter

    save_tagged(image := tmp_path / "images" / "3fa9c1d2-a.jpg", shown(), 6)
    classes = (
        '<Label value="car" category="1"/><Label value="building" category="2"/><Label value="shed" category="3"/>'
    )
    tools = (
        f'<{kind}Labels name="{kind}" toName="image">{classes}</{kind}Labels>' for kind in ("Rectangle", "Polygon")
    )
    drawn = {
        "Rectangle": {"x": 10, "y": 10, "width": 20, "height": 20, "rotation": 0, "rectanglelabels": ["building"]},
        "Polygon": {"points": [[10, 10], [20, 10], [30, 10], [30, 30], [10, 30]], "polygonlabels": ["shed"]},
    }
    size = {"to_name": "image", "original_width": WIDTH, "original_height": HEIGHT}
    result = [size | {"from_name": kind, "type": f"{kind.lower()}labels", "value": drawn[kind]} for kind in drawn]
    scratch = tmp_path_factory.mktemp("project")
    task = {"id": 1, "data": {"image": str(image)}, "annotations": [{"id": 1, "result": result[: 2 - (form == "VOC")]}]}
    (scratch / "tasks.json").write_text(json.dumps([task]))
    config = f'<View><Image name="image" value="$image"/>{"".join(tools)}</View>'
    Converter(config, str(scratch), download_resources=False).convert(
        str(scratch / "tasks.json"), str(tmp_path), form, is_dir=False
    )
    found = {one.label_class for one in add(form.partition("_")[0].lower())}
    assert found == ({"building"} if form == "VOC" else {"building", "shed"})


NOTES = {"categories": [{"id": 1, "name": "building"}, {"id": 2, "name": "car"}]}
YOLO_SETS = {
    "Ultralytics": ("images/train/a.png", "labels/train/a.txt", {"roofs.yaml": "names:\n  0: no\n  1: Building"}),
    "Roboflow": ("valid/images/a.png", "valid/labels/a.txt", {"data.yaml": "nc: 2\nnames: ['car', 'buildings']"}),
    "Darknet": ("train/a.png", "train/a.txt", {"train/_darknet.labels": "car\nbuilding"}),
    "CVAT": ("obj_train_data/a.png", "obj_train_data/a.txt", {"obj.names": "car\nbuilding\n", "train.txt": "a.png"}),
    "LabelImg": ("images/a.png", "images/a.txt", {"images/Classes.TXT": "\ufeffcar\r\nbuilding\r\n\r\n"}),
    "Label Studio": (
        "images/a b.png",
        "labels/3fa9c1d2-a_b.txt",
        {"classes.txt": "building\ncar", "notes.json": NOTES},
    ),
}


@pytest.mark.parametrize("tool", YOLO_SETS)
def test_yolo_as_each_tool_lays_it_out(add, tool):
    image, labels, others = YOLO_SETS[tool]
    (one,) = add("yolo", {image: shown(), labels: f"1 {BOX}\n", **others})
    assert one.label_class == "building"


@pytest.mark.parametrize(
    ("line", "more", "outline"),
    [
        (f"0 {BOX}", "", "box"),
        ("0.0\t2e-1 0,2  0.2 0.2\r\n\r\n", "", "box"),
        (f"0 {BOX} 0.2 0.2 2 0.1 0.1 0", "kpt_shape: [2, 3]", "box"),
        (f"0 {CORNERS}", "", "box"),
        ("0 0.2 0.1 0.3 0.2 0.2 0.3 0.1 0.2", "", "turned box"),
        (f"0 {POLYGON}", "", None),
    ],
)
def test_yolo_boxes_turned_boxes_and_polygons(add, line, more, outline):
    (one,) = add("yolo", {"images/a.png": shown(), "labels/a.txt": line, "data.yaml": f"names: [building]\n{more}"})
    assert one.tags.get("outline") == outline


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"labels/a.txt": f"0 {BOX}\n1 {BOX}"}, "line 2: class 1 has no name"),
        ({"labels/a.txt": f"0 {BOX} 0.93"}, "any confidence"),
        ({"labels/a.txt": "0 40 20 40 20"}, "not shares"),
        ({"labels/a.txt": f"building {BOX}"}, "not with the number of a class"),
        ({"data.yaml": "names: ['0']"}, "no name in words"),
        ({"data.yaml": "nc: 1"}, "Copy its data.yaml or classes.txt"),
        ({"data.yaml": "names: [building"}, "data.yaml is not a list of classes"),
        ({"data.yaml": "names: [[building]]"}, "data.yaml is not a list of classes"),
        ({"classes.txt": "car"}, "calls class 0 'building', and a file beside it 'car'"),
    ],
)
def test_yolo_that_could_be_misread_is_refused(add, changed, message):
    with pytest.raises(InputError, match=message):
        add("yolo", {"images/a.png": shown(), "labels/a.txt": f"0 {BOX}", "data.yaml": "names: [building]"} | changed)


def test_only_an_empty_file_says_that_an_image_has_no_object(workspace, tmp_path, caplog):
    files = {f"images/{name}.png": shown(shade=at) for at, name in enumerate("abc")}
    for name, content in (files | {"labels/a.txt": f"0 {BOX}", "labels/b.txt": "", "classes.txt": "car"}).items():
        save(tmp_path / name, content)
    dataset = add_dataset(workspace, tmp_path, DatasetOptions("yolo", "set", complete=True))
    assert sorted(len(read_features(workspace.root, one)) for one in dataset.layers if one.complete) == [0, 1]
    assert dataset.left_out == {"without labels": 1} and "no object in 1 image, such as b.png" in caplog.text


def test_roboflows_versions_of_an_image_count_once(add):
    stems = [f"{split}/{name}_jpg.rf.{digit * 32}" for split, name, digit in ("ta1", "ta2", "va3", "vb4")]
    files = {f"{stem}.png": shown(shade=at) for at, stem in enumerate(stems)} | {f"{one}.xml": voc() for one in stems}
    assert len(add("voc", files)) == 2
