"""Labels against the pixels: what can be seen, and what lies off its objects."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from shapely.affinity import translate

import geoexam as api
from geoexam.builders import TASKS
from geoexam.builders.candidates import built_batches
from geoexam.builders.city import open_site
from geoexam.builders.recutting import Recutter
from geoexam.flows.stages import fetch_city
from geoexam.geo.label_shift import label_shift
from geoexam.geo.visibility import is_visible
from geoexam.shapes import BOX, OUTLINE_TAG, Thing, disc
from tests.support import labelled, town
from tests.support.samples import bounds_of

ROOF = shapely.box(40, 40, 70, 60)


@pytest.fixture(scope="module")
def atlanta(shared):
    return labelled.atlanta(shared / "samples")


def moved(thing, across, down):
    return replace(thing, outline=translate(thing.outline, across, down))


def test_houses_under_trees_and_in_shadow_are_not_visible(atlanta):
    seen = {int(thing.id) for thing in atlanta.things if is_visible(atlanta.rgb, thing)}
    assert not seen & set(labelled.ATLANTA_HIDDEN)
    assert len(seen & set(labelled.ATLANTA_PLAIN)) >= 15


def test_a_chip_and_its_mosaic_agree_on_what_is_visible(atlanta):
    chip, inner = atlanta.rgb[101:800, 57:756], shapely.box(87, 131, 726, 770)
    things = [thing for thing in atlanta.things if inner.contains(thing.outline)]
    on_chip = [is_visible(chip, moved(thing, -57, -101)) for thing in things]
    assert on_chip == [is_visible(atlanta.rgb, thing) for thing in things]
    assert set(on_chip) == {True, False}


@pytest.mark.parametrize(
    "thing",
    [
        Thing("outline", ROOF),
        Thing("box", ROOF.buffer(3).envelope, tags={OUTLINE_TAG: BOX}),
        Thing("point", disc(ROOF.centroid, 20), is_point=True),
    ],
    ids=lambda thing: thing.id,
)
def test_a_label_of_any_kind_is_visible_only_on_its_object(thing):
    ground = (np.random.RandomState(0).randint(-14, 15, (120, 200, 1)) + np.array([78, 112, 58])).astype(np.uint8)
    built = ground.copy()
    built[40:60, 40:70] = (200, 50, 45)
    assert is_visible(built, thing)
    assert not is_visible(ground, thing)
    assert not any(is_visible(built, moved(thing, across, 0)) for across in (80, 148, 400, -400))


def test_a_tree_must_be_green_where_there_is_colour_and_dark_where_there_is_none():
    def crown(colour, ground):
        rgb = np.full((60, 60, 3), ground, np.uint8)
        rgb[24:36, 24:36] = colour
        return is_visible(rgb, Thing("", disc(shapely.Point(30, 30), 10), is_point=True), "tree")

    assert crown((50, 90, 50), (170, 150, 130)) and crown(60, 150)
    assert not crown((60, 60, 60), (170, 150, 130)) and not crown(230, 150)


def shift_of(sample, things, **options):
    return label_shift(sample.rgb, np.ones(sample.rgb.shape[:2], bool), things, **options)


@pytest.mark.parametrize("metres", [3, 17, 40])
def test_a_shift_is_measured_though_half_the_houses_are_hidden(atlanta, metres):
    across, down = np.array([0.6, -0.8]) * metres / atlanta.gsd_m
    found = shift_of(atlanta, [moved(thing, across, down) for thing in atlanta.things])
    assert found.finding == "shifted"
    assert np.hypot(found.across - across, found.down - down) * atlanta.gsd_m < 1.5


def test_labels_that_no_one_move_would_mend_are_told_from_true_ones(shared, atlanta):
    kampala = labelled.drone(shared / "samples", "kampala")
    for sample in (atlanta, kampala):
        things, step = sample.things, 10 / sample.gsd_m
        assert shift_of(sample, things).finding == "in_place"
        assert (
            shift_of(sample, [moved(one, step * (n % 3 == 0), 0) for n, one in enumerate(things)]).finding == "uneven"
        )
        assert shift_of(replace(sample, rgb=sample.rgb[::-1].copy()), things).finding == "no_fit"
    assert shift_of(kampala, [moved(one, 60, 0) for one in kampala.things[:2]]).finding == "unknown"


def test_shifted_points_are_reported_but_never_taken_for_exact(shared):
    for sample in labelled.trees(shared / "samples", "santa_monica_2020_*"):
        assert shift_of(sample, sample.things, are_trees=True).finding == "in_place"
        found = shift_of(sample, [moved(thing, 20, 20) for thing in sample.things], are_trees=True)
        assert found.finding == "roughly_shifted"
        assert np.hypot(found.across - 20, found.down - 20) < 4


def town_with_labels(geoexam, folder, move, settings=""):
    """`move` gives each house's label from its number and outline. Returns the notes of `add-labels` and the site."""
    if not (folder / "workspace").exists():
        town.add_town(town.empty_workspace(folder, settings, object_edition=2), folder, labels=False)
    outlines = [town.lonlat(move(number, house.outline)) for number, house in enumerate(town.houses())]
    file, root = town.write_geojson(folder / "houses.geojson", outlines), folder / "workspace"
    added = geoexam(
        "sources", "add-labels", file, "-C", root, "--city=town", "--class=building", "--complete", "--json"
    )
    workspace = api.open_workspace(root)
    return added.json["notes"], open_site(workspace, fetch_city(workspace, api.list_cities(workspace)[0]))


def test_shifted_labels_are_reported_in_metres_and_moved_back(geoexam, tmp_path):
    (note,), site = town_with_labels(geoexam, tmp_path, lambda _, outline: translate(outline, 12, 12))
    assert "17.0 m north-east" in note
    (objects,) = site.objects
    assert objects.sources[0].moved_m == pytest.approx((-12, -12), abs=0.2)
    roofs = shapely.STRtree(objects.mosaic.to_pixels(np.array([town.lonlat(one.outline) for one in town.houses()])))
    nearest = roofs.geometries[roofs.nearest(objects.outlines)]
    assert len(nearest) == len(town.houses()) and shapely.hausdorff_distance(nearest, objects.outlines).max() < 0.6
    for _ in range(2):  # The second has nothing to build.
        assert f"Note: town: {note}" in geoexam("build", "-C", site.root, "--task", "image_modality").out


def test_labels_of_which_some_are_shifted_are_left_out_until_they_are_corrected(geoexam, tmp_path):
    (note,), site = town_with_labels(geoexam, tmp_path, lambda n, outline: translate(outline, 0, -11 * (n % 2)))
    assert "11.0 m south" in note and "no question there rests on them" in note
    assert not site.objects and site.unused_labels == {"labels_shifted": len(town.houses())}
    notes, site = town_with_labels(geoexam, tmp_path, lambda _, outline: outline)
    assert not notes and site.objects[0].sources[0].moved_m is None


def test_with_alignment_off_a_shift_is_only_reported(geoexam, tmp_path):
    settings = "[build]\nalign_labels = false\n"
    (note,), site = town_with_labels(geoexam, tmp_path, lambda _, outline: translate(outline, -8, 0), settings)
    assert "8.0 m west" in note and "align_labels = true" in note
    assert site.objects[0].sources[0].moved_m is None


def test_no_question_of_shifted_atlanta_rests_on_a_hidden_house_or_off_a_roof(shared, tmp_path):
    folder, workspace = shared / "samples" / "atlanta-spacenet", town.empty_workspace(tmp_path, "", object_edition=2)
    footprints = gpd.read_file(folder / "buildings.geojson").geometry
    api.add_city(workspace, "atlanta", bounds_of(folder / "pan.tif"))
    api.add_imagery(workspace, "atlanta", [folder / "pan.tif"], api.ImageryOptions(("pan",)))
    file = town.write_geojson(tmp_path / "off.geojson", footprints.translate(12, 12).to_crs(4326))
    api.add_labels(workspace, "atlanta", file, api.LabelOptions("building", complete=True))
    (note,) = api.build(workspace, tasks=["object_counting"]).notes
    assert "m north-east" in note
    ((inputs, batches),) = built_batches(workspace)
    site, rows = open_site(workspace, inputs), set()
    true = shapely.STRtree(site.mosaics[0].to_pixels(footprints.to_crs(4326).to_numpy()))
    for question in (one for batch in batches for siblings in batch.sets for one in siblings):
        facts, (window,) = Recutter(site).facts(question.provenance)
        for counted in TASKS[question.task].answer(facts).subjects:
            (row,) = true.query(translate(counted.outline.centroid, window.column, window.row), "within")
            rows.add(int(row))
    assert rows and rows.isdisjoint(labelled.ATLANTA_HIDDEN)
