"""Labels and imagery unlike the samples, which could give wrong keys."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from pyproj import Transformer
from rasterio.enums import ColorInterp
from rasterio.transform import from_origin
from shapely import affinity

import geoexam
from geoexam import ImageryOptions, InputError, LabelOptions
from geoexam.builders.site import Site
from geoexam.geo import ground
from geoexam.geo.grids import Cells
from geoexam.prompts import load_vocabulary
from geoexam.sources.inputs import own_inputs
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.sources.snapshots import read_features
from tests.support import town as drawn
from tests.support.releases import key_text, questions_of

OUTLINES = [house.outline for house in drawn.houses()]
X, Y = drawn.ORIGIN


@pytest.fixture
def workspace(tmp_path):
    return drawn.make_workspace(tmp_path, labels=False)


@pytest.fixture
def add(workspace, tmp_path):
    def add(name, outlines, label_class=None, rows=None, **options):
        path = drawn.write_geojson(tmp_path / f"{name}.geojson", [drawn.lonlat(one) for one in outlines], rows)
        return geoexam.add_labels(workspace, "town", path, LabelOptions(label_class, **options))

    return add


@pytest.fixture
def add_mask(workspace, tmp_path):
    def add(values, label_class=None, nodata=None, **options):
        path = drawn.write_raster(tmp_path / "mask.tif", values[None], nodata=nodata)
        return geoexam.add_labels(workspace, "town", path, LabelOptions(label_class, **options))

    return add


def site_of(workspace):
    geoexam.build(workspace, tasks=["image_quality"])
    inputs = own_inputs(workspace, geoexam.cities.find_city(workspace, "town"))
    mosaics = [Mosaic(workspace.store, plan) for plan in plan_mosaics(inputs, 4)]
    return Site(workspace.root, inputs, mosaics, load_vocabulary(workspace.root), workspace.settings.rules)


def counts(workspace):
    return {objects.kind.noun: len(objects.things) for objects in site_of(workspace).objects}


def funnel(workspace, task):
    return geoexam.build(workspace, tasks=[task]).cities[0].tasks[task].funnel


def released(workspace, *tasks):
    geoexam.build(workspace, tasks=tasks)
    return questions_of(geoexam.cut_release(workspace, "0.1.0", draft=True).folder)


def tracts(side):
    steps = range(0, 512, side)
    return [shapely.box(X + x, Y - y - side, X + x + side, Y - y) for x in steps for y in steps]


def test_people_are_counted_once_and_a_fill_value_never(workspace, add):
    rows = [{"population": (5, 100, 65535)[int(tract.centroid.x - X) // 192]} for tract in tracts(32)]
    add("census", tracts(32), "population", rows)
    add("copy", [affinity.translate(tract, 0.01) for tract in tracts(32)], "population", rows)
    keys = {key_text(one) for one in released(workspace, "resource_assessment")}
    # A chip of 64 m holds four tracts: of 5 people, of 100, or two of each.
    assert keys - {"About 200"} == {"About 20", "About 400"}


def test_districts_over_their_blocks_give_no_total(workspace, add):
    add("blocks", tracts(32), "population", [{"population": 10}] * 256)
    add("districts", tracts(64), "population", [{"population": 40}] * 64)
    assert set(funnel(workspace, "resource_assessment").dropped) == {"labels_overlap"}


def test_objects_in_two_overlapping_files_are_taken_once(workspace, add):
    add("north", OUTLINES[:90], "building")
    add("south", [affinity.translate(one, 0.05) for one in OUTLINES[60:]], "building")
    assert counts(workspace) == {"building": len(OUTLINES)}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["yes", "house", "School", "apartments"], {"building": 120}),
        (["house", "house", "house", "school"], {"house": 90, "school": 30}),
        (["Solar panel", "solar panels", "solar_panel", "road"], {"solar panel": 90}),
        (["vehicle", "car", "buses", "Cargo Truck"], {"vehicle": 120}),
        (["building", "non-building", "Not a building", "non-residential building"], {"building": 60}),
        (["Truck", "Cargo Truck", "pickup trucks", "no truck"], {"truck": 90}),
        (["house", "detached house", "pond", "fish pond"], {"house": 60, "lake or pond": 60}),
        (["park", "park", "park", "car park"], {"park": 90, "car park": 30}),
        (["ship", "cargo ship", "warship", "place of worship"], {"ship": 90, "place of worship": 30}),
    ],
)
@pytest.mark.heavy
def test_classes_of_one_file_that_mean_the_same_are_counted_together(workspace, add, names, expected):
    add("all", OUTLINES[:120], None, [{"building": name} for name in names * 30], class_column="building")
    assert counts(workspace) == expected


def test_a_class_that_is_only_a_number_is_refused(add):
    with pytest.raises(InputError, match=r"class '3'.*--class-column that holds names"):
        add("ids", OUTLINES[:1], None, [{"type_id": 3}], class_column="type_id")


def test_names_lose_control_characters(workspace, add):
    layer = add("sights", OUTLINES[:1], "landmark", [{"name": "\x1b[32mTown\xa0hall\x1b[0m\x00"}])
    assert read_features(workspace.root, layer)[0].tags["name"] == "Town hall"


def test_a_class_of_the_workspace_may_be_written_as_in_the_labels(workspace):
    (workspace.root / "prompts" / "classes.toml").write_text('["Wind Turbine"]\naliases = ["Wind mill"]\n')
    assert load_vocabulary(workspace.root).canonical("wind mills") == "wind_turbine"


def test_an_object_in_several_parts_is_not_measured(workspace, add):
    add("pairs", [one.union(affinity.translate(one, 0, 22)) for one in OUTLINES[::9] if one.area < 60], "building")
    outcome = funnel(workspace, "physical_property")
    assert not outcome.kept and "object_in_several_parts" in outcome.dropped


def test_land_use_whose_outline_crosses_itself_and_has_a_spike_is_asked_about(workspace, add):
    bow_tie = shapely.Polygon([(0, 0), (120, 120), (120, 0), (0, 120), (0, 0), (-20, -20)])
    add("uses", [affinity.translate(bow_tie, X + 100, Y - 300)], "land_use", [{"use": "park"}], class_column="use")
    assert funnel(workspace, "situation_inference").dropped == {"no_siblings": 1}


def test_a_point_is_not_compared_in_size(workspace, add):
    shapes = [one if one.area > 120 else one.centroid for one in OUTLINES]
    add("mixed", shapes, "building", complete=True, point_size_m=4)
    assert "point_has_no_outline" in funnel(workspace, "object_localization").dropped


def test_touching_objects_in_a_mask_are_not_counted_as_one(workspace, add_mask):
    cell = np.zeros((128, 128), np.uint8)
    cell[40:60, 40:60] = cell[54:74, 60:80] = 1
    add_mask(np.tile(cell, (8, 8)), "building", complete=True)
    assert set(funnel(workspace, "object_counting").dropped) & {"merged_with_neighbour", "no_siblings"} == {
        "merged_with_neighbour"
    }


def test_a_mask_keeps_instances_apart_and_knows_what_its_edge_cuts(workspace, add_mask):
    values = np.zeros((100, 100), np.uint8)
    values[20:40, 20:40], values[20:40, 40:60], values[80:, 20:40] = 1, 2, 1
    layer = add_mask(values, legend="0=non-building,1=building,2=building")
    assert layer.classes == ("building",)
    assert sorted("clipped" in one.tags for one in read_features(workspace.root, layer)) == [False, False, True]


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [("uint8", 255, 255), ("uint8", 255, None), ("int16", -1, None), ("float32", np.nan, np.nan)],
)
def test_a_mask_is_not_complete_where_it_says_nothing(add_mask, dtype, fill, nodata):
    values = np.zeros((100, 100), dtype)
    values[20:40, 20:40], values[:, 50:] = 1, fill
    layer = add_mask(values, nodata=nodata, legend="1=building", complete=True)
    assert ground.area_km2(ground.area_of(layer.complete)) * 1e6 == pytest.approx(50 * 25, rel=0.01)


def test_a_declared_area_does_not_make_a_mask_complete_where_it_says_nothing(add_mask, tmp_path):
    values = np.zeros((100, 100), np.uint8)
    values[20:40, 20:40], values[:, 50:] = 1, 2

    def declare(area):
        file = drawn.write_geojson(tmp_path / "area.geojson", [drawn.lonlat(area)])
        return add_mask(values, legend="1=building,2=cloud", complete=True, area=file)

    layer = declare(shapely.box(X - 100, Y - 30, X + 100, Y))
    assert ground.area_km2(ground.area_of(layer.complete)) * 1e6 == pytest.approx(25 * 30, rel=0.01)
    with pytest.raises(InputError, match="says nothing of the ground in"):
        declare(shapely.box(X + 30, Y - 30, X + 100, Y))


@pytest.mark.heavy
def test_a_raster_whose_no_data_value_is_corrected_is_built_again(workspace, add_mask):
    people = np.full((1024, 1024), 0.01, np.float32)
    people[:, ::8] = 9
    add_mask(people, "population")
    assert set(funnel(workspace, "resource_assessment").dropped) == {"implausible_label"}
    add_mask(people, "population", nodata=9)
    assert "implausible_label" not in funnel(workspace, "resource_assessment").dropped


@pytest.mark.parametrize("tags", ["blue green red", "blue green red alpha"])
def test_bands_are_taken_in_the_order_that_the_file_tags_them(workspace, tmp_path, tags):
    path = drawn.write_raster(tmp_path / "bgr.tif", np.full((len(tags.split()), 64, 64), 200, np.uint8))
    with rasterio.open(path, "r+") as raster:
        raster.colorinterp = [ColorInterp[name] for name in tags.split()]
    (scene,) = geoexam.add_imagery(workspace, "town", [path])
    assert {role: band.index for role, band in scene.bands.items()} == {"blue": 1, "green": 2, "red": 3}


def test_what_a_mask_means(workspace, add_mask):
    values = np.eye(4, dtype=np.uint8).repeat(20, 0).repeat(20, 1)
    assert add_mask(values + 1, legend="0=unclassified,1=trees,2=water").legend == {1: "forest", 2: "water"}
    flood = add_mask(values, "Flooded", date="2024-05-30")
    assert (flood.theme, flood.classes) == ("disasters", ("flood",))
    with pytest.raises(InputError, match="whole numbers"):
        add_mask(values.astype(np.float32) / 2, "building")


def test_a_scaled_south_up_raster_gives_metres(workspace, tmp_path):
    centimetres = np.repeat(np.array([1200, 3000], np.int16), 32).reshape(1, 8, 8)
    path = drawn.write_raster(tmp_path / "hag.tif", centimetres, transform=Affine(64, 0, X, 0, 64, Y - 512))
    with rasterio.open(path, "r+") as raster:
        raster.scales = (0.01,)
    geoexam.add_labels(workspace, "town", path, LabelOptions("height"))
    site = site_of(workspace)
    plan = site.mosaics[0].plan
    heights = site.raster_on(site.mosaics[0], "height").cells.sample(plan.bounds, plan.crs, 2)
    assert heights[:, 0] == pytest.approx([30, 12])


def test_a_chip_on_the_seam_of_a_global_grid_does_not_span_the_globe():
    cells = Cells(np.ones((180, 360), np.float32), "EPSG:4326", (-180, -90, 180, 90))
    x, y = Transformer.from_crs(4326, 32760, always_xy=True).transform(180, -17)
    assert cells.outline_of((x - 5e3, y - 5e3, x + 5e3, y + 5e3), "EPSG:32760").area < 0.01


@pytest.mark.parametrize("first_date", [None, "2024-06-01"])
def test_labels_are_not_laid_on_undated_imagery_that_has_a_rival(tmp_path, first_date):
    workspace = drawn.empty_workspace(tmp_path)
    geoexam.add_city(workspace, "town", drawn.lonlat(drawn.extent()).bounds)
    for seed, date in ((1, first_date), (5, None)):
        image = drawn.write_raster(tmp_path / f"flight-{seed}.tif", drawn.pixels(seed=seed)[:3, :512, :512])
        geoexam.add_imagery(workspace, "town", [image], ImageryOptions(date=date))
    labels = drawn.write_geojson(tmp_path / "b.geojson", [drawn.lonlat(one) for one in OUTLINES])
    geoexam.add_labels(workspace, "town", labels, LabelOptions("building", date="2024"))
    assert [one.mosaic.plan.datetime for one in site_of(workspace).objects] == ([first_date] if first_date else [])


def test_absence_is_not_asked_where_the_class_could_not_be_seen(workspace, add, tmp_path):
    coarse = drawn.write_raster(
        tmp_path / "coarse.tif", drawn.pixels()[:3, ::8, ::8], transform=from_origin(X, Y, 4, 4)
    )
    geoexam.add_imagery(workspace, "town", [coarse], ImageryOptions(date="2024-06-02"))
    add("roofs", OUTLINES, "building", complete=True, date="2024")
    site = site_of(workspace)
    assert {one.mosaic.plan.gsd_m: site.can_show(one) for one in site.objects} == {0.5: True, 4: False}


@pytest.mark.parametrize(
    ("crs", "place", "grid", "metres"),
    [
        ("EPSG:3413", (18.96, 69.65), Affine.scale(0.5, -0.5), 1),  # True to scale here, but turned by 64 degrees.
        ("EPSG:2263", (-73.95, 40.7), Affine.rotation(30) * Affine.scale(0.5, -0.5), 0.3048),
        ("EPSG:32645", (85.5, 27.6), Affine(0, 0.5, 0, 0.5, 0, 0), 1),
        ("EPSG:32760", (180, -16.8), Affine.scale(0.5, 0.5), 1),
    ],
    ids=["polar", "turned feet", "turned by a right angle", "south up on the antimeridian"],
)
@pytest.mark.heavy
def test_the_town_elsewhere(tmp_path, crs, place, grid, metres):
    to_lonlat = Transformer.from_crs(crs, 4326, always_xy=True)
    middle = Affine.translation(*to_lonlat.transform(*place, direction="INVERSE"))
    grid = middle * Affine.scale(1 / metres) * grid * Affine.translation(-512, -512)
    matrix = (grid * ~from_origin(X, Y, 0.5, 0.5)).to_shapely()
    moved = np.array([affinity.affine_transform(one, matrix) for one in OUTLINES])
    workspace = drawn.empty_workspace(tmp_path, "[benchmark]\ndev_share = 0\n[build]\nsets_per_task = 2\n")
    lon, lat = place
    geoexam.add_city(workspace, "town", (lon - 0.02, lat - 0.01, (lon + 180.02) % 360 - 180, lat + 0.01))
    geoexam.add_imagery(workspace, "town", [drawn.write_raster(tmp_path / "a.tif", drawn.pixels()[:3], crs, grid)])
    lonlat = shapely.transform(moved, to_lonlat.transform, interleaved=False)
    labels = drawn.write_geojson(tmp_path / "b.geojson", lonlat)
    geoexam.add_labels(workspace, "town", labels, LabelOptions("building", complete=True))
    questions = released(workspace, "object_counting")
    assert len(questions) == 8
    for question in questions:
        chip, region = question["provenance"]["chips"][0], question["provenance"]["evidence"]["region"]
        assert chip["crs"][:8] in ("EPSG:326", "EPSG:327") and chip["gsd_m"] == pytest.approx(0.5, rel=0.01)
        drawn_in = (
            (shapely.geometry.shape(region), "EPSG:4326") if region else (shapely.box(*chip["bounds"]), chip["crs"])
        )
        assert int(key_text(question)) == shapely.intersects(ground.project(*drawn_in, crs), moved).sum()


def test_what_is_left_out_is_said(workspace, tmp_path, caplog):
    lon, lat = drawn.lonlat(OUTLINES[0].centroid).coords[0]
    (tmp_path / "trees.csv").write_text(f"lon,lat,name\n,,Elm\n{lon},{lat},Oak\n")
    layer = geoexam.add_labels(workspace, "town", tmp_path / "trees.csv", LabelOptions("tree"))
    assert [one.tags["name"] for one in read_features(workspace.root, layer)] == ["Oak"]
    (folder := tmp_path / "tiles").mkdir()
    tile, _ = (drawn.write_raster(folder / name, drawn.pixels()[:3, :64, :64]) for name in ("a.tif", "b.tif"))
    rasterio.shutil.copy(tile, folder / "mosaic.vrt", driver="VRT")
    geoexam.add_imagery(workspace, "town", [folder])
    assert "1 feature left out" in caplog.text and "b.tif is in no VRT" in caplog.text


def test_empty_files_for_other_classes_or_ground_are_all_kept(workspace, add, tmp_path):
    west, east = (shapely.box(X + shift, Y - 100, X + shift + 100, Y) for shift in (0, 200))
    for label_class, area in (("ship", west), ("aircraft", west), ("ship", east), ("ship", east.buffer(-5))):
        outline = drawn.write_geojson(tmp_path / "area.geojson", [drawn.lonlat(area)])
        add("none", [], label_class, complete=True, area=outline)
    layers = own_inputs(workspace, geoexam.cities.find_city(workspace, "town")).layers
    assert sorted(layer.classes for layer in layers) == [("aircraft",), ("ship",), ("ship",)]


def test_a_legend_may_come_through_a_pipe(add_mask, piped):
    legend = piped(b"value,class\n1,building\n")
    assert add_mask(np.tri(64, dtype=np.uint8), legend=str(legend)).classes == ("building",)
