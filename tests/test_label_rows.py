"""Which rows of a user's label file are objects, and what is still complete without the rest."""

import json

import pytest
import shapely
from shapely.geometry import mapping

from geoexam import InputError, LabelOptions, add_city, add_labels
from geoexam.geo import ground
from geoexam.sources.snapshots import read_features
from tests.support.town import empty_workspace, write_geojson

SITE = (85.518, 27.629, 85.524, 27.635)
ROOFS = [shapely.box(85.519 + at / 1000, 27.63, 85.5192 + at / 1000, 27.6302) for at in range(3)]


@pytest.fixture
def workspace(tmp_path):
    add_city(workspace := empty_workspace(tmp_path), "site", SITE)
    return workspace


@pytest.fixture
def add(workspace, tmp_path):
    """Gives the features that are kept, and whether the labels are complete at the first roof."""

    def add(outlines, rows=None, label_class="building", **options):
        path = write_geojson(tmp_path / "labels.geojson", outlines, rows)
        area = write_geojson(tmp_path / "area.geojson", [shapely.box(*SITE).exterior])
        layer = add_labels(workspace, "site", path, LabelOptions(label_class, complete=True, area=area, **options))
        return read_features(workspace.root, layer), ground.area_of(layer.complete).contains(ROOFS[0].centroid)

    return add


@pytest.mark.parametrize(
    ("label_class", "tags", "fate"),
    [
        ("building", {"building": "yes", "location": "underground"}, "hidden"),
        ("building", {"Building": "yes", "LAYER": -1}, "hidden"),
        ("building", {"layer": "−1.0"}, "hidden"),
        ("building", {"underground": 1}, "doubtful"),
        ("building", {"building": "no"}, "hidden"),
        ("building", {"building": "proposed"}, "hidden"),
        ("building", {"demolished:building": "yes"}, "hidden"),
        ("building", {"was:building": "house"}, "hidden"),
        ("building", {"demolished": "Yes"}, "hidden"),
        ("building", {"is_underground": True}, "hidden"),
        ("building", {"other_tags": '"name"=>"Depot","location"=>"underground"'}, "hidden"),
        ("building", {"tags": {"razed:building": "yes"}}, "hidden"),
        ("swimming pool", {"location": "indoor"}, "hidden"),
        ("swimming pool", {"covered": "yes"}, "hidden"),
        ("road", {"tunnel": "T"}, "hidden"),
        ("building", {"building": "construction"}, "doubtful"),
        ("building", {"Status": "Under construction"}, "doubtful"),
        ("building", {"type": "ruins"}, "doubtful"),
        ("building", {"building:levels:underground": 2, "parking": "underground", "layer": 0}, "kept"),
        ("building", {"building": "house", "demolished:building": "barn", "was:amenity": "pub"}, "kept"),
        ("building", {"building": "roof", "covered": "yes", "layer": "-roofs"}, "kept"),
        ("building", {"demolished": False, "underground": 0, "proposed": "1998-04-01"}, "kept"),
        ("swimming pool", {"building": "no", "layer": -1}, "kept"),
        ("ruins", {"building": "ruins"}, "kept"),
        ("construction site", {"construction": "yes"}, "kept"),
        ("flood", {"status": "destroyed", "date": "2024-09-28"}, "kept"),
    ],
)
def test_what_cannot_be_seen_is_left_out(add, caplog, label_class, tags, fate):
    features, is_complete = add(ROOFS, [tags, {}, {}], label_class, date="2024-09-28")
    assert (len(features), is_complete) == (2 + (fate == "kept"), fate != "doubtful")
    assert ("1 feature left out" in caplog.text) == (fate != "kept")


RING = shapely.get_coordinates(ROOFS[0])
COURTYARD = ROOFS[0].difference(ROOFS[0].buffer(-5e-5))


@pytest.mark.parametrize(
    ("line", "area"),
    [
        (shapely.LineString(RING), ROOFS[0]),
        (shapely.LineString([*RING[:-1], RING[0] - (2e-6, 0)]), ROOFS[0]),
        (shapely.MultiLineString([RING[2:], RING[:3][::-1]]), ROOFS[0]),
        (COURTYARD.boundary, COURTYARD),
    ],
)
def test_a_closed_line_is_an_outline(add, line, area):
    features, is_complete = add([line, *ROOFS[1:]])
    assert len(features) == 3 and is_complete
    assert min(one.geometry.symmetric_difference(area).area for one in features) < 1e-3 * area.area


def test_an_open_line_costs_only_its_own_ground(add, caplog):
    features, is_complete = add([shapely.LineString(RING[:-1]), *ROOFS[1:]])
    assert ([one.geometry.geom_type for one in features], is_complete) == (["Polygon"] * 2, False)
    assert "1 feature left out as lines that do not close" in caplog.text


@pytest.mark.parametrize(("label_class", "closed"), [("road", 3), ("fence", 1)])
def test_a_loop_of_a_road_or_among_fences_stays_a_line(add, label_class, closed):
    lines = [shapely.LineString(roof.exterior.coords[: 5 if at < closed else 3]) for at, roof in enumerate(ROOFS)]
    assert [one.geometry.geom_type for one in add(lines, label_class=label_class)[0]] == ["LineString"] * 3


@pytest.mark.parametrize(
    ("last", "number"),
    [
        ("Total,85.5224,27.6299,", 3),
        ("TOTAL,,,POINT (85.5224 27.6299)", 3),
        ("Total,,,", 2),
        ("Total,,2,", 2),
        ("Total,2,2,", 2),
        ("Total,171.04,55.27,", 2),
        ("Total,2 stations,,,,", 2),
        ("Grand Total,85.52085,27.6332,", 2),
    ],
)
def test_a_place_called_total_is_kept_and_a_total_is_not(workspace, tmp_path, last, number):
    (path := tmp_path / "fuel.csv").write_text(f"name,lon,lat,wkt\nA,85.5196,27.6335,\nB,85.5221,27.6329,\n{last}\n")
    layer = add_labels(workspace, "site", path, LabelOptions("fuel station"))
    assert len(read_features(workspace.root, layer)) == number


def test_a_census_column_can_be_named(geoexam, workspace, tmp_path):
    rows = [{"Pop 2021": people, "population": "urban"} for people in ("1 200", 35, "2,500,000")]
    features = [{"geometry": mapping(one), "properties": row} for one, row in zip(ROOFS, rows, strict=True)]
    (path := tmp_path / "wards.geojson").write_text(json.dumps({"features": features}))
    command = "sources", "add-labels", path, "--city", "site", "-C", workspace.root
    layer = geoexam(*command, "--population-column", "pop_2021", "--json").json["layer"]
    kept = json.loads((workspace.root / layer["path"]).read_text())["features"]
    assert layer["theme"] == "population"
    assert sorted(int(one["properties"]["population"]) for one in kept) == [35, 1200, 2_500_000]
    assert "pop_2021" in geoexam(*command, "--population-column", "pop2021", expect=2).err
    assert "is for a census" in geoexam(*command, "--population-column", "pop_2021", "--class", "car", expect=2).err
    with pytest.raises(InputError, match="--population-column"):
        add_labels(workspace, "site", write_geojson(path, ROOFS), LabelOptions("population"))
