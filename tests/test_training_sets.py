import io
import json
import tarfile
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from PIL import Image
from pyproj import CRS
from shapely.geometry import mapping

from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.qc.leakage.footprints import Footprints, FootprintWriter, overlaps
from geoexam.qc.leakage.register import add_training_set
from geoexam.qc.leakage.training_sets import FOOTPRINTS, folder_of, list_training_sets
from tests.support.copies import SAMPLE, dutch_chips
from tests.support.town import empty_workspace

PUNE = shapely.box(73.90, 18.57, 73.93, 18.59)


@pytest.fixture
def workspace(tmp_path):
    return empty_workspace(tmp_path)


def matched(workspace, lon, lat, when=None, name="set"):
    patch = ground.unwrap(shapely.Point(lon, lat)).buffer(1e-4)
    return bool(overlaps(folder_of(workspace, name) / FOOTPRINTS, [patch], [when], 365))


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def write_tar(path, members, mode="w:gz"):
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def png(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def stac_item(name="a"):
    properties = {"datetime": None, "start_datetime": "2015-01-01T00:00:00Z", "end_datetime": "2017-06-01T00:00:00Z"}
    return {"type": "Feature", "stac_version": "1.0.0", "id": name, "geometry": mapping(PUNE), "properties": properties}


def frame():
    return gpd.GeoDataFrame({"Date": ["2017-03-04"]}, geometry=[PUNE], crs="EPSG:4326").to_crs("EPSG:32643")


def vector(folder, name):
    frame().to_file(folder / name)
    return folder / name


def zipped_shapefile(folder):
    vector(folder, "tiles.shp")
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        for part in folder.glob("tiles.*"):
            archive.write(part, f"inner/{part.name}")
    return folder / "set.zip"


def geoparquet(folder):
    frame().to_parquet(folder / "tiles.parquet")
    return folder / "tiles.parquet"


def catalogue(folder):
    def listing(kind, rel, href):
        return {"type": kind, "stac_version": "1.0.0", "links": [{"rel": rel, "href": href}]}

    write_json(folder / "c/a/a.json", stac_item())
    write_json(folder / "c/collection.json", listing("Collection", "item", "./a/a.json"))
    return write_json(folder / "catalog.json", listing("Catalog", "child", "c/collection.json"))


def item_lines(folder):
    (folder / "items.ndjson").write_text("\n".join(json.dumps(stac_item(name)) for name in "ab"))
    return folder / "items.ndjson"


def fmow(folder):
    about = {"raw_location": PUNE.wkt, "timestamp": "2017-02-01T05:41:10Z", "img_filename": "airport_0_0_rgb.jpg"}
    members = {"train/airport/airport_0/airport_0_0_rgb.json": json.dumps(about).encode()}
    return write_tar(folder / "groundtruth.tar.bz2", members, "w:bz2")


def bigearthnet(folder, bottom="lry", taken="acquisition_date"):
    x, y = ground.transformer("EPSG:4326", "EPSG:32643").transform(73.915, 18.58)
    corners = {"ulx": x - 600, "uly": y + 600, "lrx": x + 600, bottom: y - 600}
    about = {"coordinates": corners, "projection": CRS(32643).to_wkt("WKT1_GDAL"), taken: "2017-06-13 10:10:31"}
    return write_json(folder / "patches/p/p_labels_metadata.json", about).parents[1]


def major_tom(folder):
    row = {"grid_cell": "206U_779R", "timestamp": "20170104T053211", "centre_lat": 18.58, "centre_lon": 73.88}
    pd.DataFrame([row | {"crs": "EPSG:32643"}]).to_parquet(folder / "metadata.parquet")
    return folder / "metadata.parquet"


def xbd_labels(folder):
    building = shapely.box(10, 10, 30, 25)  # In the far corner from the point that is asked about.
    placed = shapely.transform(building, lambda xy: xy * [5e-6, -5e-6] + [73.911, 18.584])
    features = {"xy": [{"wkt": building.wkt}], "lng_lat": [{"wkt": placed.wkt}]}
    about = {"capture_date": "2017-09-20T17:46:11.000Z", "width": 1024, "height": 1024}
    return write_json(folder / "a_00000001_post_disaster.json", {"features": features, "metadata": about})


DATED = {
    "GeoPackage": ("vector file", lambda folder: vector(folder, "tiles.gpkg")),
    "GeoJSON": ("vector file", lambda folder: vector(folder, "tiles.geojson")),
    "zipped shapefile": ("vector file", zipped_shapefile),
    "GeoParquet": ("GeoParquet", geoparquet),
    "item": ("STAC", lambda folder: write_json(folder / "a.json", stac_item())),
    "items": ("STAC", lambda folder: write_json(folder / "a.json", {"features": [stac_item()]})),
    "item lines": ("STAC", item_lines),
    "catalogue": ("STAC", catalogue),
    "fMoW": ("fMoW", fmow),
    "BigEarthNet-S2": ("BigEarthNet", bigearthnet),
    "BigEarthNet-S1": ("BigEarthNet", lambda folder: bigearthnet(folder, "lly", "acquisition_time")),
    "Major TOM": ("Major TOM", major_tom),
    "xBD labels": ("xBD", xbd_labels),
}


@pytest.mark.parametrize("kind", DATED)
def test_each_layout_gives_its_ground_and_its_date(workspace, tmp_path, kind):
    layout, write = DATED[kind]
    made = add_training_set(workspace, "set", write(tmp_path))
    assert (list(made.footprints), made.unread_files, made.undated_footprints) == ([layout], 0, 0)
    assert matched(workspace, 73.915, 18.58, "2017-12") and matched(workspace, 73.915, 18.58)
    assert not matched(workspace, 73.915, 18.58, "2021") and not matched(workspace, 73.94, 18.58, "2017")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([{"features": [stac_item("a")]}, {"features": [stac_item("b")]}], {"STAC": 2}),
        ([{"type": "Collection", "stac_version": "1.0.0"}, stac_item("a"), stac_item("b")], {"STAC": 2}),
        ([{"raw_location": PUNE.wkt}] * 2, {"fMoW": 2}),
    ],
    ids=["pages of a search", "a collection and its items", "fMoW"],
)
def test_every_line_of_json_is_read(workspace, tmp_path, lines, expected):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert add_training_set(workspace, "set", tmp_path / "a.jsonl").footprints == expected


def test_footprints_may_come_through_a_pipe_with_a_name(workspace, tmp_path, piped):
    (tmp_path / "a.geojson").symlink_to(piped(json.dumps(mapping(PUNE)).encode()))
    assert add_training_set(workspace, "set", tmp_path / "a.geojson").footprints == {"vector file": 1}


@pytest.mark.parametrize("rows", ["0,15.0,45.0\r\n1,179.999,-16.8\r\n", "0;15,0;45,0\n1;179,999;-16,8\n"])
def test_ssl4eo_centres_become_squares_of_2640_m(workspace, tmp_path, rows):
    (tmp_path / "ssl4eo-s12_coords_v1.csv").write_text(rows)
    add_training_set(workspace, "set", tmp_path / "ssl4eo-s12_coords_v1.csv")
    assert matched(workspace, 15, 45.0115, "1999") and not matched(workspace, 15, 45.0125)
    assert matched(workspace, -179.995, -16.8) and not matched(workspace, 0, -16.8)


def test_xbd_geotransforms_are_read_from_their_archive(workspace, tmp_path):
    tiles = {"a_00000001_pre_disaster.png": [[-99.2, 5e-6, 0, 19.3, 0, -5e-6], CRS(4326).to_wkt("WKT1_GDAL")]}
    archive = write_tar(
        tmp_path / "xview_geotransforms.json.tgz", {"xview_geotransforms.json": json.dumps(tiles).encode()}
    )
    add_training_set(workspace, "set", archive)
    assert matched(workspace, -99.195, 19.295) and not matched(workspace, -99.194, 19.295)


def test_a_bigearthnet_2_patch_is_placed_by_its_name(workspace, tmp_path):
    row = {"patch_id": "S2A_MSIL2A_20170613T101031_N9999_R022_T33UUP_26_57", "s1_name": "S1B", "country": "Austria"}
    pd.DataFrame([row]).to_parquet(tmp_path / "metadata.parquet")
    add_training_set(workspace, "set", tmp_path / "metadata.parquet")
    (overlap,) = overlaps(folder_of(workspace, "set") / FOOTPRINTS, [shapely.box(12, 48, 13, 49)], [None], 0).values()
    published_centre = (12.7403, 48.11003)
    assert shapely.from_wkb(overlap.wkb).centroid.coords[0] == pytest.approx(published_centre, abs=2e-4)
    assert overlap.taken == "2017-06-13"


def test_overlaps_agree_with_trying_every_pair(tmp_path):
    rng = np.random.RandomState(0)

    def boxes(count, side):
        corners = rng.uniform([177, -2], [183, 2], (count, 2))
        return shapely.box(*corners.T, *(corners + rng.uniform(0.01, side, (count, 2))).T)

    areas, patches = boxes(60, 0.6), boxes(300, 0.1)
    writer = FootprintWriter(tmp_path / "f.parquet")
    writer.add(Footprints("test", range(60), [ground.wrap(area) for area in areas]))
    writer.close()
    expected = {number for number, patch in enumerate(patches) if ground.overlaps(patch, areas)}
    assert 20 < len(expected) < 280
    assert set(overlaps(tmp_path / "f.parquet", patches, [None] * 300, 0)) == expected


def test_a_neighbour_is_no_match_but_a_point_inside_is(tmp_path):
    writer = FootprintWriter(tmp_path / "f.parquet")
    writer.add(Footprints("test", "ab", [shapely.box(1, 0, 2, 1), shapely.Point(5.5, 0.5)]))
    writer.close()
    assert list(overlaps(tmp_path / "f.parquet", shapely.box([0, 5], 0, [1, 6], 1), [None] * 2, 0)) == [1]


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz", ".tar.zst"])
def test_no_name_in_an_archive_leads_outside_it(workspace, tmp_path, suffix):
    image, archive = png(dutch_chips()[0]), tmp_path / f"set{suffix}"
    members = dict.fromkeys(("../" * 5 + "up.png", str(tmp_path / "absolute.png"), "a/b.PNG"), image)
    if suffix == ".zip":
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, content in members.items():
                zipped.writestr(name, content)
    else:
        with pa.output_stream(archive) as stream:
            stream.write(write_tar(tmp_path / "plain.tar", members, "w").read_bytes())
    assert add_training_set(workspace, "set", archive).images == 3
    assert not list(tmp_path.rglob("*.png"))


def test_a_folder_counts_what_it_could_not_use(workspace, tmp_path, geoexam):
    folder = tmp_path / "images é"
    folder.mkdir()
    (folder / "placed.tif").symlink_to(SAMPLE / "netherlands/rsvqa_test_236.tif")
    (folder / "blank.png").write_bytes(png(np.zeros((64, 64, 3), np.uint8)))
    (folder / "deep.png").write_bytes(png(dutch_chips()[1][..., 0].astype(np.uint16) * 40))
    for name in ("cut.jpg", "cut.tif", "stack.npy", "rows.arrow", "items.json.gz", "a.avif", "notes.md", "._fork.png"):
        (folder / name).write_bytes(b"\xff\xd8 not much")
    outcome = geoexam("leakage", "add", "My <set>", folder, "-C", workspace.root, "--json")
    expected = {"images": 2, "plain_images": 1, "footprints": {"images": 1}, "unread_files": 6}
    assert expected.items() <= outcome.json.items() and "cut.jpg" in outcome.err
    again = add_training_set(workspace, "my set", folder, footprints_only=True, replace=True)
    assert (again.images, again.footprints) == (0, {"images": 1}) and list_training_sets(workspace) == [again]


def test_the_pieces_of_a_split_archive_count_as_unread(workspace, tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "a.png").write_bytes(png(dutch_chips()[1]))
    pieces = ("b.zip.001", "b.7z.002", "c.Z01", "d.r00", "e.tar.gz.aa", "f.tar.gzab", "g.tar.part-03", "h.tar.partaa")
    for name in (*pieces, "e.tar.gz.md5", "e.tar.gz.sha256", "e.tar.gz.asc", "notes.001.txt"):
        (folder / name).write_bytes(b"not much")
    added = add_training_set(workspace, "set", folder)
    assert (added.images, added.unread_files) == (1, len(pieces))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", "no zip", "Cannot unpack"),
        ("a.tar.gz", "no tar", "Cannot unpack"),
        ("a.parquet", "no table", "a.parquet"),
        ("a.csv", "", "no image or footprint"),
        ("a.docx", "words", "a.docx"),
        ("a.json", '{"raw_location": "POLYGON ((0 0, 5e5 0, 5e5 4e6, 0 0))"}', "not degrees"),
        ("a.json", '{"projection": "EPSG:32633", "coordinates": {}}', "lacks"),
        ("ssl4eo.csv", "0,45.0,120.0", "in that order"),
        (
            "a.json",
            '{"stac_version": "1", "type": "Catalog", "links": [{"rel": "item", "href": "http://127.0.0.1:9/a"}]}',
            "Save the items",
        ),
    ],
)
def test_bad_input_is_named_and_the_earlier_set_stays(workspace, tmp_path, name, content, message):
    before = add_training_set(workspace, "set", fmow(tmp_path))
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        add_training_set(workspace, "set", tmp_path / name, replace=True)
    assert list_training_sets(workspace) == [before] and matched(workspace, 73.915, 18.58)
    assert [path.name for path in folder_of(workspace, "set").parent.iterdir()] == ["set"]


def test_sets_are_listed_and_removed_by_name(workspace, tmp_path, geoexam):
    def leakage(*args, expect=0):
        return geoexam("leakage", *args, "-C", workspace.root, expect=expect)

    assert "leakage add" in leakage("check", expect=2).err
    leakage("add", "fMoW", fmow(tmp_path))
    assert "--replace" in leakage("add", "FMOW", fmow(tmp_path), expect=2).err
    assert "cannot name" in leakage("add", "..", fmow(tmp_path), expect=2).err
    assert "holds this workspace" in leakage("add", "all", tmp_path, expect=2).err
    assert "fMoW" in leakage("list").out and "'fmow'" in leakage("remove", "fmoww", expect=2).err
    (folder_of(workspace, "fMoW") / "set.json").write_text("{")
    assert "damaged" in leakage("list", expect=2).err
    leakage("remove", "fMoW")
    assert leakage("list", "--json").json == []


def test_longitudes_from_0_to_360_match(tmp_path):
    writer = FootprintWriter(tmp_path / "f.parquet")
    writer.add(Footprints("test", "a", [shapely.box(286, 40, 286.1, 40.1)]))
    writer.close()
    assert list(overlaps(tmp_path / "f.parquet", shapely.box([-73.99], 40.01, -73.98, 40.02), [None], 0)) == [0]
