"""The object tasks on the drawn town, whose every fact is known, and on scenes drawn to hold one kind of thing each."""

import re
import shutil
from collections import Counter, defaultdict

import cv2
import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from rasterio.transform import from_origin
from shapely.geometry import shape

import geoexam as api
from geoexam import programs as p
from geoexam.builders import TASKS
from geoexam.builders.candidates import built_batches, built_city
from geoexam.builders.city import open_site
from geoexam.builders.programs.objects.staging import subjects_of
from geoexam.builders.stored_questions import open_facts
from geoexam.builders.views import render
from geoexam.programs import objects as o
from geoexam.programs.evidence import Reading
from geoexam.programs.interpreter import Run, marks_in, photographed_in
from geoexam.programs.stage import Placements, oriented
from geoexam.records import Marks
from tests.support import town
from tests.support.object_oracle import Oracle
from tests.support.releases import forge, questions_of

OBJECT_TASKS = [name for name, task in TASKS.items() if task.about_objects]
GREY, BLUE, GRASS, SAND, LEAVES = (150, 150, 150), (40, 110, 205), (78, 112, 58), (190, 170, 140), (45, 85, 40)
BUILDINGS = o.objects("building", "building")
BLUE_ONES = o.coloured(BUILDINGS, "blue", "building with a blue roof")


def workspace_in(folder, sets=1):
    return town.empty_workspace(folder, f"[build]\nsets_per_level = {sets}\nalign_labels = false\n", object_edition=2)


def built(workspace, *tasks):
    assert not api.build(workspace, tasks=tasks).failed
    return [one for _, batches in built_batches(workspace) for batch in batches for own in batch.sets for one in own]


def key_of(question):
    return question.options[ord(question.answer) - ord("A")] if question.options else question.answer


@pytest.fixture(scope="module")
def in_town(tmp_path_factory):
    workspace = workspace_in(folder := tmp_path_factory.mktemp("town"))
    town.add_town(workspace, folder, mottled=True)
    return workspace, built(workspace, *OBJECT_TASKS)


def test_every_task_has_several_levels_and_every_level_has_choices_and_open_answers(in_town):
    questions = in_town[1]
    levels = Counter(task for task, _ in {(one.task, one.level) for one in questions})
    assert len(OBJECT_TASKS) == len(levels) == 10 and min(levels.values()) >= 2
    for level, side in {"easy": 256, "medium": 512, "hard": 768}.items():
        own = [one for one in questions if one.level == level]
        offered = {
            format for task in OBJECT_TASKS for one in TASKS[task].families for at, format in one.forms if at == level
        }
        assert offered == {one.format for one in questions} == {"single_choice", "short_answer", "box", "mask"}
        assert min(one.provenance.chips[0].side_px for one in own) >= side
    assert all(one.explanation and not re.search(r"[{}]|  ", one.question) for one in questions)


def test_every_key_is_what_the_plan_of_the_town_gives(in_town):
    workspace, questions = in_town
    for question in questions:
        oracle, key = Oracle(question), key_of(question)
        if question.format == "box":
            assert key == pytest.approx(np.divide(oracle.answer.bounds, oracle.side), abs=1.2 / oracle.side)
        elif question.format == "mask":
            outline = Reading(open_facts(question, workspace.store.evidence)).truth.outline
            assert outline.intersection(oracle.answer).area > 0.85 * outline.union(oracle.answer).area
        elif isinstance(oracle.answer, float):
            assert float(key.split()[0]) == pytest.approx(oracle.answer, rel=0.1)
        elif question.provenance.evidence.program.steps.op == "direction":
            assert re.findall("above|below|left|right", key.lower()) == oracle.answer.split()
        else:
            assert key == oracle.answer, question.question


def test_siblings_are_marked_alike_and_no_mark_is_fitted_to_a_subject(in_town):
    workspace, inked = in_town[0], defaultdict(set)
    for question in (one for one in in_town[1] if one.level != "hard"):
        facts = open_facts(question, workspace.store.evidence)
        image = render(facts, facts.evidence.views[0])
        inked[question.siblings].add(((image == 0) | (image == 255)).all(axis=2).tobytes())
        if question.task not in ("object_counting", "object_presence"):
            assert {one.shape for one in marks_in(facts.evidence.program.steps)} <= {"dot", "cell", "view"}
    assert all(len(own) == 1 for own in inked.values())


def test_each_photograph_fits_its_site_best_and_has_its_dot_on_it(in_town):
    workspace, questions = in_town
    by_task = {one.task: one for one in questions if len(one.images) == 2}
    assert set(by_task) == set(OBJECT_TASKS) - {"object_counting"}
    assert {one.level for one in by_task.values()} == {"hard"}
    for question in by_task.values():
        facts = open_facts(question, workspace.store.evidence)
        sites, sheet = photographed_in(facts.evidence.program.steps), render(facts, facts.evidence.views[1])
        photos = [sheet[top : top + 192, left : left + 192] for top in (28, 248) for left in (14, 234, 454, 674)]
        assert f"photographs of {len(photos)} sites" in question.question
        for photo in photos:
            assert np.argwhere((photo == (255, 255, 0)).all(axis=2)).mean(axis=0) == pytest.approx([95.5] * 2, abs=1)
        view = np.ascontiguousarray(oriented(facts.displayed(0), facts.evidence.views[0].orientation)[..., 1])
        small = cv2.resize(photos[0][..., 1], (sites.photo_px,) * 2, interpolation=cv2.INTER_AREA)
        matches = (cv2.matchTemplate(view, oriented(small, turn).copy(), cv2.TM_SQDIFF) for turn in range(8))
        assert np.add(min(map(cv2.minMaxLoc, matches))[2], sites.photo_px // 2).tolist() == list(sites.points[0])


def test_sites_lead_to_each_object_once(in_town):
    workspace, questions = in_town
    subjects = [
        (one.task, thing.id)
        for one in questions
        if len(one.images) == 2
        for thing in Reading(open_facts(one, workspace.store.evidence)).truth.subjects
    ]
    assert len(set(subjects)) == len(subjects) > 10


def test_an_outside_script_can_count_again_from_the_labels(in_town):
    counts = [one for one in in_town[1] if one.task == "object_counting"]
    for question in counts:
        evidence = question.model_dump()["provenance"]["evidence"]
        region = (
            shape(evidence["region"])
            if evidence["region"]
            else town.lonlat(shapely.box(*question.provenance.chips[0].bounds))
        )
        inside = [one for one in town.houses() if region.intersects(town.lonlat(one.outline))]
        assert evidence["class"] == "building" and key_of(question).isdigit()
        if "filter" in evidence:
            assert (
                evidence["filter"] in question.question
                and question.level != "easy"
                and int(key_of(question)) <= len(inside)
            )
        else:
            assert int(key_of(question)) == len(inside)
    assert max(int(key_of(one)) for one in counts) >= 8


def test_a_thing_that_is_not_there_is_one_answer_of_every_set(in_town):
    keys = defaultdict(list)
    for question in (one for one in in_town[1] if one.task == "hallucination_detection"):
        keys[question.siblings].append(key_of(question))
    assert keys and all(sum(one in ("none", "It is not in the image") for one in own) == 1 for own in keys.values())


@pytest.mark.heavy
def test_a_release_verifies_and_a_changed_region_filter_or_label_does_not(in_town, tmp_path):
    release = api.cut_release(in_town[0], "0.1.0", draft=True).folder
    assert api.verify(api.open_release(release)).recomputed == len(in_town[1])
    for change in ({"region": None}, {"filter": "tall"}, {"objects": []}, {"class": "ship"}):
        questions = questions_of(copy := shutil.copytree(release, tmp_path / next(iter(change))))
        count = next(one for one in questions if (one["task"], one["level"]) == ("object_counting", "hard"))
        count["provenance"]["evidence"].update(change)
        forge(copy, questions)
        assert count["id"] in {one.question for one in api.verify(api.open_release(copy)).problems}


class Scene:
    """Shapes are in its pixels."""

    def __init__(self, folder, side=384, gsd=0.5, sets=1):
        self.folder, self.side, self.grid = folder, side, from_origin(*town.ORIGIN, gsd, gsd)
        self.workspace, self.whole = workspace_in(folder, sets), shapely.box(0, 0, side, side)
        api.add_city(self.workspace, "place", self.lonlat(self.whole.buffer(1000)).bounds)

    def lonlat(self, outline):
        return town.lonlat(shapely.affinity.affine_transform(outline, self.grid.to_shapely()))

    def file(self, suffix):
        return self.folder / f"{len(list(self.folder.iterdir()))}.{suffix}"

    def raster(self, values):
        return town.write_raster(self.file("tif"), values, transform=self.grid)

    def mask(self, outlines):
        return rasterize(outlines, (self.side, self.side)) > 0

    def paint(self, painted, ground=GRASS, date="2024-06-01"):
        image = np.array(ground)[:, None, None] + np.random.RandomState(0).randint(-8, 9, (1, self.side, self.side))
        for colour, outlines in painted.items():
            image[:, self.mask(outlines)] = np.array(colour)[:, None]
        options = api.ImageryOptions(("red", "green", "blue"), date)
        api.add_imagery(self.workspace, "place", [self.raster(image.astype(np.uint8))], options)

    def label(self, name, outlines, complete=None, date="2024", tags=None):
        path = town.write_geojson(self.file("geojson"), list(map(self.lonlat, outlines)), tags)
        area = town.write_geojson(self.file("geojson"), [self.lonlat(complete or self.whole)])
        api.add_labels(self.workspace, "place", path, api.LabelOptions(name, complete=True, area=area, date=date))

    def run(self):
        """On all of it, north up."""
        api.build(self.workspace, tasks=["image_quality"])
        (subject, *_) = subjects_of(open_site(self.workspace, built_city(self.workspace, "place").inputs))
        return Run(subject.stages[0].stage, Placements(self.side, *np.zeros((4, 1), int)))


def block(x, y, width=20, height=20):
    return shapely.box(x, y, x + width, y + height)


def squares(*corners):
    return Marks(
        shape="square",
        names=tuple("ABCDEFGHJ"[: len(corners)]),
        points=tuple((x, y, x + 64, y + 64) for x, y in corners),
    )


def test_each_kind_of_doubt_leaves_a_count_open(tmp_path):
    plain, pair, small = block(20, 20), [block(110, 20), block(131, 20)], block(215, 25, 6, 6)
    hidden, across, annexed = block(300, 20), block(60, 120), [block(105, 105, 30, 30), block(139, 110, 9, 9)]
    scene = Scene(tmp_path)
    scene.paint({GREY: [plain, *pair, small, across, *annexed]})
    scene.label(
        "building",
        [plain, *pair, small, hidden, across, *annexed, block(392, 200)],
        complete=shapely.box(0, 0, 384, 250),
    )
    cases = {
        (10, 10): (1, 1),
        (200, 100): (0, 0),
        **dict.fromkeys([(100, 10), (190, 10), (280, 10), (6, 100), (95, 95), (200, 300)], (0, np.inf)),
    }
    found = scene.run()(o.number_of(BUILDINGS, squares(*cases)))
    assert list(zip(found.low[0], found.high[0], strict=True)) == list(cases.values())


def test_a_label_that_ends_where_its_roof_does_not_is_not_measured(tmp_path):
    true, too_long, joined = (block(x, 40, 60, 24) for x in (20, 120, 220))
    blue = block(20, 140, 60, 24)
    scene = Scene(tmp_path)
    scene.paint({GREY: [true, block(120, 40, 42, 24), joined, block(220, 65, 60, 24)], BLUE: [block(20, 140, 48, 24)]})
    scene.label("building", [true, too_long, joined, blue])
    run, dots = scene.run(), Marks(shape="dot", names=tuple("ABC"), points=((40, 52), (140, 52), (240, 52)))
    assert run(o.length_at(BUILDINGS, dots)).high[0].tolist() == [pytest.approx(30, abs=0.5), np.inf, np.inf]
    found = run(o.length_at(BLUE_ONES, Marks(shape="dot", names=("",), points=((40, 152),))))
    assert found.low[0, 0] <= 24 and found.high[0, 0] >= 30


def test_walls_around_grass_or_a_yard_are_not_surely_a_building(tmp_path):
    roofed, half_built, ring = (block(x, 30, 40, 40) for x in (22, 122, 222))
    ring = ring.difference(block(238, 46, 8, 8))
    scene = Scene(tmp_path)
    scene.paint({GREY: [roofed, half_built.difference(block(124, 32, 8, 36)), ring]})
    scene.label("building", [roofed, half_built, ring])
    found = scene.run()(o.contains(BUILDINGS, squares((10, 18), (110, 18), (210, 18))))
    assert (found.sure[0].tolist(), found.possible[0].tolist()) == ([1, 0, 0], [1, 1, 1])


def test_a_site_has_its_place_only_if_its_neighbours_are_clearly_apart(tmp_path):
    scene = Scene(tmp_path)
    scene.paint({GREY: [block(20, 20)]})
    scene.label("building", [block(20, 20)])
    run, drawn = scene.run(), Marks(shape="dot", names=tuple("123"), points=((300, 40), (100, 200), (200, 210)))
    sites = drawn.model_copy(update={"photo_px": 21})
    for marks, place in ((drawn, 1), (sites, 0), (sites, 4)):
        with pytest.raises(api.InputError, match="photographed dots, and a place from 1 to their number, 3"):
            run(o.site(marks, "left", place))
    assert run(o.site(sites, "left", 2)).told() == "52% across the view and 55% down, which is in photograph 3"
    assert [run(o.site(sites, "up", place)).is_clear[0] for place in (1, 2, 3)] == [True, False, False]


def test_an_unlabelled_roof_is_a_rival_and_a_leaning_one_is_keyed_where_it_shows(tmp_path):
    roofs, unlabelled, grey = (
        [block(30, 30, 40, 30), block(130, 30, 26, 22), block(40, 130, 14, 14)],
        block(230, 230, 50, 50),
        block(140, 140, 60, 60),
    )
    scene = Scene(tmp_path)
    scene.paint({BLUE: [*roofs, unlabelled], GREY: [grey]})
    scene.label("building", [shapely.affinity.translate(one, 3, 2) for one in (*roofs, grey)])
    run = scene.run()

    def largest(side, place):
        return run(
            o.largest(o.inside(BLUE_ONES, Marks(shape="square", names=("",), points=((5, 5, side, side),))), place)
        )

    assert largest(210, 1).bounds[0] == pytest.approx(roofs[0].bounds, abs=0.6)
    assert largest(210, 2).bounds[0] == pytest.approx(roofs[1].bounds, abs=0.6)
    assert not largest(380, 1).is_clear[0] and not largest(380, 2).is_clear[0]


def test_objects_are_described_by_roads_and_by_a_fine_land_cover(tmp_path):
    houses, road, lake = (
        [block(40, 60), block(150, 60), block(150, 200), block(265, 235, 36, 36)],
        shapely.LineString([(0, 88), (100, 88)]),
        block(303, 200, 81, 150),
    )
    scene = Scene(tmp_path)
    scene.paint({GREY: houses, SAND: [road.buffer(5)], (20, 40, 70): [lake]})
    scene.label("building", houses)
    scene.label("road", [road])
    cover = scene.raster(1 + scene.mask([lake])[None].astype(np.uint8))
    api.add_labels(
        scene.workspace, "place", cover, api.LabelOptions("land_cover", legend="1=grass,2=water", date="2024")
    )
    run, dots = (
        scene.run(),
        Marks(shape="dot", names=tuple("ABCD"), points=((50, 70), (160, 70), (160, 210), (290, 260))),
    )
    for others, key in ((o.objects("road", "road"), "A"), (o.cover("water", "body of water"), "D")):
        assert run(p.which(o.lies_on(o.beside(BUILDINGS, others), dots))).keys == {0: key}


def test_a_land_cover_is_sure_only_where_the_pixels_agree(tmp_path):
    lake, ship = block(200, 0, 184, 384), [block(x, y, 6, 6) for x in range(240, 330, 12) for y in range(90, 180, 12)]
    scene = Scene(tmp_path)
    scene.paint({(20, 40, 70): [lake], GREY: ship})
    cover = scene.raster(1 + scene.mask([lake])[None].astype(np.uint8))
    api.add_labels(
        scene.workspace, "place", cover, api.LabelOptions("land_cover", legend="1=grass,2=water", date="2024")
    )
    found = scene.run()(
        o.contains(o.cover("water", "body of water"), squares((250, 250), (250, 100), (120, 250), (20, 20)))
    )
    assert (found.sure[0].tolist(), found.possible[0].tolist()) == ([1, 0, 0, 0], [1, 1, 1, 0])


def test_a_dot_is_on_a_blue_roof_only_where_the_blue_is(tmp_path):
    terrace = [block(40, 40, 40, 60), block(80, 40, 40, 60)]
    scene = Scene(tmp_path)
    scene.paint({BLUE: [block(40, 50, 80, 50)], GREY: [block(40, 40, 80, 10)]})
    scene.label("building", terrace)
    found = scene.run()(o.lies_on(BLUE_ONES, Marks(shape="dot", names=tuple("AB"), points=((60, 75), (60, 51)))))
    assert (found.sure[0].tolist(), found.possible[0].tolist()) == ([1, 0], [1, 1])


def test_a_roof_in_shade_or_a_part_of_a_roof_is_not_clearly_another_kind(tmp_path):
    shaded, part, whole = block(40, 40, 40, 40), block(140, 40, 14, 14), block(240, 40, 14, 14)
    scene = Scene(tmp_path)
    scene.paint({(10, 35, 75): [shaded], BLUE: [part, whole]})
    scene.label("building", [shaded, whole])
    run, dots = scene.run(), Marks(shape="dot", names=tuple("ABC"), points=((60, 60), (147, 47), (247, 47)))
    assert run(o.lies_on(BLUE_ONES, dots)).clear[0].tolist() == [False, False, True]
    assert run(o.lies_on(o.longer_than(BLUE_ONES, 15), dots)).clear[0].tolist() == [False, False, True]


def scattered(side, step, seed=0):
    rng = np.random.RandomState(seed)
    return [
        (x + rng.randint(-6, 7), y + rng.randint(-6, 7))
        for x in range(30, side - 40, step)
        for y in range(30, side - 40, step)
    ], rng


@pytest.mark.heavy
def test_odd_outlines_and_a_mosaic_with_none_stop_no_task(tmp_path):
    scene, corners = Scene(tmp_path), scattered(384, 60)[0]
    forms = (
        lambda x, y: block(x, y, 36, 36).difference(block(x + 10, y + 10, 14, 14)),
        lambda x, y: shapely.MultiPolygon([block(x, y, 12, 30), block(x + 18, y, 12, 30)]),
        lambda x, y: shapely.Polygon([(x, y), (x + 30, y + 30), (x + 30, y), (x, y + 30)]),
        lambda x, y: shapely.Polygon([(x, y), (x + 24, y), (x + 36, y), (x + 24, y), (x + 24, y + 20), (x, y + 20)]),
        lambda x, y: block(x, y, 30, 0.01),
        lambda x, y: block(x, y),
    )
    outlines = [forms[number % len(forms)](*corner) for number, corner in enumerate(corners)]
    scene.paint({BLUE: [one.buffer(0.1) for one in outlines[::2]], GREY: [one.buffer(0.1) for one in outlines[1::2]]})
    scene.label("building", [*outlines, outlines[-1]], complete=shapely.box(0, 0, 1300, 384))
    scene.grid *= scene.grid.translation(900, 0)
    scene.paint({})
    assert len({one.task for one in built(scene.workspace, *OBJECT_TASKS)}) >= 3


def test_dated_labels_give_questions_on_what_came_or_went(tmp_path):
    scene, (corners, rng) = Scene(tmp_path, 576, sets=2), scattered(576, 70)
    fates = rng.choice(["stays", "comes", "goes", "never"], len(corners))
    years = {
        year: [block(*corner) for corner, fate in zip(corners, fates, strict=True) if fate in ("stays", own)]
        for year, own in (("2016", "goes"), ("2022", "comes"))
    }
    for year, houses in years.items():
        scene.paint({GREY: houses}, date=f"{year}-06-01")
        scene.label("building", houses, date=year)
    questions = [one for one in built(scene.workspace, "object_counting", "object_presence") if len(one.images) == 2]
    assert {one.task for one in questions} == {"object_counting", "object_presence"}
    for question in (one for one in questions if one.task == "object_counting"):
        region, fate = (
            shape(question.provenance.evidence.region),
            "goes" if "first image only" in question.question else "comes",
        )
        inside = [
            own for corner, own in zip(corners, fates, strict=True) if region.intersects(scene.lonlat(block(*corner)))
        ]
        assert int(key_of(question)) == inside.count(fate) < len(inside)


def test_trees_are_counted_by_their_own_crowns_and_unlabelled_green_is_in_doubt(tmp_path):
    points = [shapely.Point(one) for one in ((30, 30), (55, 50), (120, 30), (127, 33), (220, 40))]
    scene = Scene(tmp_path)
    scene.paint({LEAVES: [one.buffer(6) for one in (*points[:4], shapely.Point(310, 40))]}, SAND)
    scene.label("tree", points)
    found = scene.run()(
        o.number_of(o.objects("tree", "tree"), squares((10, 10), (100, 10), (190, 10), (280, 10), (10, 200)))
    )
    assert found.high[0].tolist() == [2, np.inf, np.inf, np.inf, 0]


def test_houses_at_ten_metres_are_too_small_though_one_is_not(tmp_path):
    scene, houses = (
        Scene(tmp_path, gsd=10),
        [block(x, y, 2, 2) for x, y in scattered(384, 30)[0]] + [block(2, 2, 14, 14)],
    )
    scene.paint({GREY: houses})
    scene.label("building", houses)
    assert not built(scene.workspace, "object_presence")
    ((_, (batch,)),) = built_batches(scene.workspace)
    assert batch.funnel.dropped == {"object_too_small": len(houses)}


def test_lakes_at_ten_metres_are_measured_and_found(tmp_path):
    scene, (corners, rng) = Scene(tmp_path, 512, gsd=10), scattered(512, 95)
    lakes = [shapely.Point(x + 20, y + 20).buffer(rng.choice([7, 10, 15, 23])) for x, y in corners]
    scene.paint({(20, 40, 70): lakes}, SAND)
    scene.label("lake", lakes)
    questions = built(scene.workspace, "physical_property", "visual_grounding")
    assert {one.task for one in questions} == {"physical_property", "visual_grounding"}
    assert all("lake or pond" in one.question for one in questions)
    areas = [float(key_of(one).split()[0]) for one in questions if str(key_of(one)).endswith(" ha")]
    assert areas and all(min(abs(area / (one.area / 100) - 1) for one in lakes) < 0.06 for area in areas)


@pytest.mark.parametrize("source", ["tag", "raster"])
def test_heights_come_from_a_tag_or_a_raster(tmp_path, source):
    scene, (corners, rng) = Scene(tmp_path, 640), scattered(640, 80)
    houses, heights = [block(*corner) for corner in corners], rng.choice([4, 14, 50], len(corners))
    scene.paint({GREY: houses})
    scene.label("building", houses, tags=[{"height": str(one)} for one in heights] if source == "tag" else None)
    if source == "raster":
        values = rasterize(zip(houses, heights.tolist(), strict=True), (640, 640), dtype="float32")[None]
        api.add_labels(scene.workspace, "place", scene.raster(values), api.LabelOptions("height", date="2024"))
    questions = [one for one in built(scene.workspace, "physical_property") if "height" in one.question]
    assert questions
    for question in questions:
        facts = open_facts(question, scene.workspace.store.evidence)
        (subject,) = Reading(facts).truth.subjects
        outline = next(shape(one.geometry) for one in facts.evidence.objects if one.id == subject.id)
        (height,) = (own for one, own in zip(houses, heights, strict=True) if scene.lonlat(one).intersects(outline))
        assert key_of(question) == f"{height} m"
