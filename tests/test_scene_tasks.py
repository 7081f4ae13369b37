"""The tasks that the bundled sample cannot feed, on the reference samples."""

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio.features import rasterize
from rasterio.transform import from_origin

import geoexam
from geoexam.builders.street_map import WATER
from geoexam.geo import ground, indices
from geoexam.geo.grids import Cells
from geoexam.io import dates
from tests.support import samples
from tests.support import town as drawn
from tests.support.explanations import assert_explained
from tests.support.kept import assert_cut_again_as_stored, with_other_builders
from tests.support.releases import assert_full_sets, key_text, questions_of, sets_of
from tests.support.reviews import accept_all, waiting

pytestmark = pytest.mark.heavy

# Several samples are under 100 pixels a side, or lie on both splits.
SETTINGS = "[benchmark]\ndev_share = 0\n[build]\nsets_per_task = 4\n[rules]\nmin_chip_px = 48\n"


@pytest.fixture
def made(shared, tmp_path):
    def make(cities, *tasks):
        workspace = drawn.empty_workspace(tmp_path, SETTINGS)
        for add in cities:
            add(workspace, shared / "samples")
        geoexam.build(workspace, tasks=tasks)
        release = geoexam.cut_release(workspace, "0.1.0", draft=True)
        assert geoexam.verify(release).problems == ()
        assert_cut_again_as_stored(workspace.root)
        questions = questions_of(release.folder)
        assert_full_sets(questions)
        assert_explained(release)
        assert {question["task"] for question in questions} == set(tasks)
        return questions, release.folder

    return make


def variants(questions):
    return {(question["task"], question["provenance"]["evidence"]["variant"]) for question in questions}


def test_land_cover(made):
    questions, _ = made([samples.terramesh, samples.raleigh], "scene_classification", "image_caption", "image_modality")
    keys = {key_text(question) for question in questions}
    assert {"Forest", "Built-up land", "Synthetic aperture radar (SAR)"} <= keys


def test_land_use_emissions_people_and_lights(made):
    tasks = ("scene_classification", "situation_inference", "environmental_assessment", "resource_assessment")
    questions, _ = made([samples.bolzano], *tasks)
    assert {variant for _, variant in variants(questions)} == {
        "use",
        "default",
        "co2",
        "vegetation",
        "population",
        "activity",
    }


def test_census_tracts(made):
    questions, _ = made([samples.olinda], "resource_assessment")
    assert all(1000 <= int(key_text(question).split()[1].replace(",", "")) <= 40_000 for question in questions)


def test_change(made):
    questions, _ = made([samples.pucallpa], "change_detection")
    assert "Forest was cleared, leaving open land" in map(key_text, questions)
    for question in questions:
        assert [chip["datetime"] for chip in question["provenance"]["chips"]] == ["1985", "2020"]


def test_seasons(made):
    questions, _ = made([samples.romania], "time_property")
    for question in questions:
        chip = question["provenance"]["chips"][
            ["Top left", "Top right", "Bottom left", "Bottom right"].index(key_text(question))
        ]
        assert chip["datetime"][5:7] == ("02" if "winter" in question["question"] else "07")
        assert len({str(panel["stretch"]) for panel in question["provenance"]["evidence"]["views"][0]["panels"]}) == 1


def test_a_fire(made):
    questions, folder = made([samples.pilbara], "disaster_discrimination")
    for question in questions:
        before, after = np.array_split(np.asarray(Image.open(folder / question["images"][0])).mean(axis=2), 2, axis=1)
        assert (before.mean() - after.mean() > 8) == (key_text(question) == "A fire")


def test_landmarks_and_cities(made):
    questions, _ = made(
        [samples.bolzano, samples.ciudad_del_este, samples.olinda], "landmark_recognition", "geospatial_determination"
    )
    views = [question for question in questions if question["provenance"]["evidence"]["whole_city"]]
    assert {one["city"]: key_text(one) for one in views} == {
        "bolzano": "Bolzano, Italy",
        "ciudad-del-este": "Ciudad del Este, Paraguay",
        "olinda": "Olinda, Brazil",
    }
    assert "Itaipu Dam" in map(key_text, questions)


@pytest.mark.parametrize(
    ("lon", "lat", "country", "dropped"),
    [
        (15.32, -4.35, "CD", {}),
        (15.25, -4.295, "CD", {"near_another_country": 1}),
        (15.32, -4.35, "Kinshasa Province", {"country_not_known": 1}),
    ],
    ids=["Kinshasa", "Brazzaville", "part of a country"],
)
def test_a_landmark_is_put_only_in_a_country_that_is_sure(tmp_path, lon, lat, country, dropped):
    workspace, crs = drawn.empty_workspace(tmp_path, SETTINGS), "EPSG:32733"
    geoexam.add_city(workspace, "Kinshasa", (15.22, -4.47, 15.4, -4.29), country=country)
    x, y = ground.transformer(ground.LONLAT, crs).transform(lon, lat)
    grid = from_origin(round(x) - 128, round(y) + 128, 1, 1)
    geoexam.add_imagery(
        workspace, "kinshasa", [drawn.write_raster(tmp_path / "i.tif", drawn.pixels()[:3, :256, :256], crs, grid)]
    )
    outline = ground.project(shapely.Point(x, y).buffer(20), crs, ground.LONLAT)
    labels = drawn.write_geojson(tmp_path / "l.geojson", [outline], [{"name": "The Stadium"}])
    geoexam.add_labels(workspace, "kinshasa", labels, geoexam.LabelOptions("landmark"))
    (outcome,) = geoexam.build(workspace, tasks=["geospatial_determination"]).cities[0].tasks.values()
    assert (outcome.funnel.kept, outcome.funnel.dropped) == (0 if dropped else 1, dropped)


def test_maps_have_the_sea_on_the_right_side(made):
    questions, folder = made([samples.street_maps], "map_recognition")
    (monaco,) = (question for question in questions if key_text(question) == "Monaco")
    is_water = (np.asarray(Image.open(folder / monaco["images"][0])) == WATER).all(axis=2)
    assert is_water[-50:, -50:].all() and not is_water[:200, :200].any()


@pytest.mark.parametrize("source", ["tags", "raster"])
def test_heights(tmp_path, source):
    workspace = drawn.make_workspace(tmp_path, labels=False)
    houses = drawn.houses()
    heights = [(4, 13, 45)[number % 3] for number in range(len(houses))]
    tags = [{"height": height} for height in heights] if source == "tags" else None
    outlines = drawn.write_geojson(tmp_path / "b.geojson", [drawn.lonlat(house.outline) for house in houses], tags)
    geoexam.add_labels(workspace, "town", outlines, geoexam.LabelOptions("building"))
    if source == "raster":
        grid = from_origin(*drawn.ORIGIN, 1, 1)
        values = rasterize(zip((house.outline for house in houses), heights, strict=True), (512, 512), transform=grid)
        raster = drawn.write_raster(tmp_path / "hag.tif", values[None].astype("float32"), transform=grid)
        geoexam.add_labels(workspace, "town", raster, geoexam.LabelOptions("height"))
    geoexam.build(workspace, tasks=["physical_property"])
    assert_cut_again_as_stored(workspace.root)
    questions = questions_of(geoexam.cut_release(workspace, "0.1.0", draft=True).folder)
    asked = [question for question in questions if question["provenance"]["evidence"]["variant"] == "height"]
    assert asked
    for question in asked:
        assert key_text(question) == f"About {heights[houses.index(drawn.boxed_house(question))]} m"


def test_totals_are_summed_by_overlap(shared):
    with rasterio.open(next((shared / "samples" / "touggourt-grids").glob("GHS_POP*"))) as raster:
        cells = Cells(raster.read(1), raster.crs.to_wkt(), tuple(raster.bounds))
        row, column = np.unravel_index(cells.values.argmax(), raster.shape)
        x, y = raster.xy(row, column)
    shares = cells.shares_in(cells.outline_of((x, y - 500, x + 1500, y + 500), cells.crs))
    assert (cells.values * shares).sum() == pytest.approx(cells.values[row, column] / 2 + cells.values[row, column + 1])


def test_a_grid_is_found_across_the_antimeridian():
    cells = Cells(np.arange(4, dtype=np.float32).reshape(1, 4), "EPSG:4326", (179.98, -17.0, 180.02, -16.9))
    bounds = shapely.box(-179.999, -16.96, -179.981, -16.95).bounds
    assert cells.sample(bounds, "EPSG:4326", 2).tolist() == [[2, 3], [2, 3]]


@pytest.mark.parametrize(
    ("when", "latitude", "season"),
    [
        ("2023-01-15", 48, "winter"),
        ("2023-01-15", -34, "summer"),
        ("2023-10", -34, "spring"),
        ("2023-01-15", 6, None),
        ("2023-03-02", 48, None),
        ("2023", 48, None),
    ],
)
def test_seasons_follow_the_hemisphere(when, latitude, season):
    assert dates.season(when, latitude) == season


def test_a_small_area_across_the_antimeridian_is_not_the_globe():
    uncut = shapely.Polygon([(179.95, -17), (-179.95, -17), (-179.95, -16.9), (179.95, -16.9)])
    assert ground.area_of(ground.to_geojson(uncut)).area == pytest.approx(0.01)
    assert ground.area_of(ground.to_geojson(shapely.box(-180, 0, 180, 1))).contains(shapely.Point(185, 0.5))


@pytest.mark.parametrize("side", [1, 2, 7, 96])
def test_a_colour_shift_is_measured_from_the_median_of_each_channel(side):
    old, new = np.random.default_rng(side).integers(0, 256, (2, side, side, 3), np.uint8)
    moved = new.astype(float) - old
    expected = np.linalg.norm(moved - np.median(moved, axis=(0, 1)), axis=2)
    assert indices.colour_shift(old, new) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("wkt", "rings"),
    [
        ("POLYGON EMPTY", []),
        ("POLYGON ((0 0, 1.000000004 0, 0 1, 0 0))", [[[0, 0], [1, 0], [0, 1], [0, 0]]]),
        ("POLYGON Z ((0 0 5, 1 0 5, 0 1 5, 0 0 5))", [[[0, 0, 5], [1, 0, 5], [0, 1, 5], [0, 0, 5]]]),
        (
            "POLYGON ((0 0, 9 0, 0 9, 0 0), (1 1, 1 2, 2 1, 1 1))",
            [[[0, 0], [9, 0], [0, 9], [0, 0]], [[1, 1], [1, 2], [2, 1], [1, 1]]],
        ),
    ],
)
def test_a_polygon_keeps_its_holes_and_heights_as_geojson(wkt, rings):
    assert ground.to_geojson(shapely.from_wkt(wkt)) == {"type": "Polygon", "coordinates": rings}


def test_a_set_across_cities_that_went_out_for_review_stays_as_it_was_dealt(shared, tmp_path, monkeypatch):
    workspace = drawn.empty_workspace(tmp_path, SETTINGS)
    for add in (samples.bolzano, samples.olinda):
        add(workspace, shared / "samples")
    geoexam.build(workspace, tasks=["geospatial_determination"])
    sent = [one for one in waiting(workspace.root) if one.provenance.evidence.whole_city]
    samples.ciudad_del_este(workspace, shared / "samples")
    geoexam.build(workspace, tasks=["geospatial_determination"])
    assert len(sent) == 2 and all(one in waiting(workspace.root) for one in sent)

    with_other_builders(monkeypatch, workspace.root)
    geoexam.build(workspace, tasks=["geospatial_determination"])
    assert [one for one in waiting(workspace.root) if one.provenance.evidence.whole_city] == sent


def test_scenes_and_captions_with_no_siblings_at_home_find_them_abroad_and_keep_them(shared, tmp_path):
    workspace = drawn.empty_workspace(tmp_path, "[benchmark]\ndev_share = 0\n[leakage]\nwaive = true\n")
    tasks = ["scene_classification", "image_caption"]
    samples.terramesh(workspace, shared / "samples", ["denmark-fields", "chile-periurban", "brazil-coast"])
    samples.raleigh(workspace, shared / "samples")
    geoexam.build(workspace, tasks=tasks)
    sent = accept_all(workspace.root)
    before = questions_of(geoexam.cut_release(workspace, "1.0.0").folder)
    assert {one["task"] for one in before} == set(tasks) and len(before) == len(sent)
    assert all(len({one["city"] for one in siblings}) > 1 for siblings in sets_of(before))
    assert {"Forest", "Farmland"} <= set(map(key_text, before))

    samples.terramesh(workspace, shared / "samples", ["canada-snow"])
    geoexam.build(workspace, tasks=tasks)
    release = geoexam.cut_release(workspace, "1.1.0", draft=True, fresh=True)
    after = questions_of(release.folder)
    assert [one for one in after if one["provenance"]["reviews"]] == before
    assert "Snow or ice" in map(key_text, after) and geoexam.verify(release).problems == ()
    assert_full_sets(after)
