import json
import zipfile

import geopandas as gpd
import pytest
import shapely
from shapely.geometry import mapping

from geoexam.errors import InputError
from geoexam.geo.vectors import read_vector
from geoexam.io import limits

PARK = shapely.box(8.5, 47.3, 8.6, 47.4)


def frame(crs="EPSG:4326"):
    return gpd.GeoDataFrame({"name": ["Zürich"]}, geometry=[PARK], crs="EPSG:4326").to_crs(crs)


def geojson(folder, *geometries, encoding="utf-8", **members):
    features = [
        {"type": "Feature", "properties": {"name": "Zürich"}, "geometry": None if g is None else mapping(g)}
        for g in geometries
    ]
    path = folder / "parks.geojson"
    document = {"type": "FeatureCollection", "features": features, **members}
    path.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return path


def zipped(folder, members):
    with zipfile.ZipFile(folder / "parks.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "parks.zip"


def assert_is_the_park(found):
    assert found.crs == "EPSG:4326"
    assert list(found["name"]) == ["Zürich"]
    assert shapely.hausdorff_distance(found.geometry[0], PARK) < 1e-6


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2056"])
@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp", ".fgb"])
def test_formats_and_projections(tmp_path, suffix, crs):
    path = tmp_path / f"my parks é{suffix}"
    frame(crs).to_file(path)
    assert_is_the_park(read_vector(path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_geojson_encodings(tmp_path, encoding):
    assert_is_the_park(read_vector(geojson(tmp_path, PARK, encoding=encoding)))


@pytest.mark.parametrize("name", ["urn:ogc:def:crs:EPSG::4326", "urn:ogc:def:crs:OGC:1.3:CRS84"])
def test_a_legacy_crs_keeps_longitude_first(tmp_path, name):
    assert_is_the_park(read_vector(geojson(tmp_path, PARK, crs={"type": "name", "properties": {"name": name}})))


def test_a_bare_geometry_and_one_feature_a_line(tmp_path):
    path = tmp_path / "parks.json"
    path.write_text(json.dumps(mapping(PARK)))
    assert read_vector(path).geometry[0].equals(PARK)
    path.write_text(2 * (json.dumps({"type": "Feature", "geometry": mapping(PARK)}) + "\n"))
    assert len(read_vector(path)) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_zipped_shapefile_with_no_declared_encoding(tmp_path, encoding):
    frame().to_file(tmp_path / "a.shp", encoding=encoding)
    parts = {
        f"../My Parks/A.{kind.upper()}": (tmp_path / f"a.{kind}").read_bytes() for kind in ("shp", "shx", "dbf", "prj")
    }
    assert_is_the_park(read_vector(zipped(tmp_path, {**parts, "__MACOSX/._A.shp": b"x", "notes.txt": b"x"})))


def test_tables(tmp_path):
    path = tmp_path / "parks.csv"
    path.write_text(f"Name;WKT\nZürich;{PARK.wkt}\nnowhere;\n", encoding="cp1252")
    assert_is_the_park(read_vector(path))
    path.write_text("Trees\nLatitude;Longitude;Kind\n47,35;8,555;oak\n")
    assert read_vector(path).geometry[0] == shapely.Point(8.555, 47.35)


def test_geometries_come_back_flat_valid_and_not_empty(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])
    sliver = shapely.Polygon([(0, 0), (1, 1), (2, 2)])
    path = geojson(tmp_path, None, shapely.force_3d(PARK, 400), shapely.Polygon(), bow_tie, sliver)
    found = read_vector(path)
    assert list(found.index) == [0, 1]
    assert found.is_valid.all() and not found.has_z.any()
    assert found.geometry[1].area == pytest.approx(0.5)
    assert len(read_vector(path, keep_empty=True)) == 5


def test_no_features(tmp_path):
    frame().iloc[:0].to_file(tmp_path / "none.gpkg")
    for path in (geojson(tmp_path), tmp_path / "none.gpkg"):
        assert read_vector(path).empty
        assert read_vector(path).crs == "EPSG:4326"


@pytest.mark.parametrize("east", [180.1, -179.9])
def test_an_area_across_the_antimeridian_is_cut_there(tmp_path, east):
    area = read_vector(geojson(tmp_path, shapely.box(179.9, -17, east, -16.9))).geometry[0]
    assert len(area.geoms) == 2
    assert area.area == pytest.approx(0.02)
    assert read_vector(geojson(tmp_path, area)).geometry[0].equals(area)


def test_the_whole_world_stays_whole(tmp_path):
    assert read_vector(geojson(tmp_path, shapely.box(-180, -90, 180, 90))).geometry[0].area == 360 * 180


@pytest.mark.parametrize(
    ("geometry", "members", "message"),
    [
        (shapely.Point(35.7, 139.7), {}, "look swapped"),
        (shapely.Point(465000, 5247000), {}, r"\(465000, 5247000\), which cannot be degrees"),
        (PARK, {"crs": "EPSG:32632"}, "look like degrees"),
        (PARK, {"crs": {"type": "name", "properties": {"name": "ours"}}}, "unknown crs"),
        (shapely.Point(float("nan"), 3), {}, "not numbers"),
    ],
)
def test_coordinates_that_cannot_be_right(tmp_path, geometry, members, message):
    with pytest.raises(InputError, match=message):
        read_vector(geojson(tmp_path, geometry, **members))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.geojson", b"", "not valid JSON"),
        ("a.geojson", b'{"features": [\n{,]}', "line 2"),
        ("a.geojson", b'{"features": [{"type": "Point"}, 3]}', "Feature [12] of"),
        pytest.param("a.geojson", b"[" * 100_000, "nesting of JSON", id="deep"),
        ("a.gpkg", b"SQLite format 3\0 and no more", "Cannot read"),
        ("a.gpkg", b"<OGRVRTDataSource/>", "does not read"),
        ("a.zip", b"PK and no more", "Cannot unzip"),
        ("a.dbf", b"", r"Name the \.shp"),
        ("a.csv", b"name,size\npark,3\n", "`lon` and `lat`"),
        ("a.csv", b"lon,lat\n3,\n", "line 2 has no latitude"),
        ("a.csv", b'wkt,n\n"SRID=32631;POINT (5 7)",1\n', "line 2 is in SRID=32631"),
        ("a.csv", b"wkt\nCIRCLE\n", "line 2: 'CIRCLE' is not WKT"),
    ],
)
def test_unreadable_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vector(tmp_path / name)


def test_missing_files(tmp_path):
    path = tmp_path / "a.shp"
    with pytest.raises(InputError, match="There is no file"):
        read_vector(path)
    frame().to_file(path)
    for suffix, message in ((".prj", "has no CRS"), (".shx", r"no \.shx")):
        path.with_suffix(suffix).unlink()
        with pytest.raises(InputError, match=message):
            read_vector(path)


def test_several_layers_are_not_guessed_between(tmp_path):
    for layer in ("parks", "lakes"):
        frame().to_file(tmp_path / "a.gpkg", layer=layer)
    with pytest.raises(InputError, match="several layers: parks, lakes"):
        read_vector(tmp_path / "a.gpkg")
    with pytest.raises(InputError, match=r"several layers: a\.geojson, b\.geojson"):
        read_vector(zipped(tmp_path, {"a.geojson": "{}", "b.geojson": "{}"}))
    with pytest.raises(InputError, match="several layers"):
        read_vector(zipped(tmp_path, {f"{year}/{'long' * 20}.geojson": "{}" for year in (2020, 2021)}))


def test_an_oversized_archive_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits.UNPACKED, "most", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_vector(zipped(tmp_path, {"a.geojson": " " * 11}))


@pytest.mark.parametrize("name", ["spot.csv", "spot.geojson", "spot.zip"])
def test_a_file_may_come_through_a_pipe(name, piped, tmp_path):
    (tmp_path / "spot.csv").write_text("lon,lat\n3.5,6.5\n")
    (tmp_path / "spot.geojson").write_text('{"type": "Point", "coordinates": [3.5, 6.5]}')
    with zipfile.ZipFile(tmp_path / "spot.zip", "w") as archive:
        archive.write(tmp_path / "spot.geojson", "spot.geojson")
    assert list(read_vector(piped((tmp_path / name).read_bytes())).geometry) == [shapely.Point(3.5, 6.5)]
