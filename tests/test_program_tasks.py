"""The tasks of programs from end to end, read as an outside script would read their release."""

import inspect
import json
import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.transform import from_origin

import geoexam as api
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import TASKS
from geoexam.builders.programs.generate import SetWriter
from geoexam.facts import Drop
from geoexam.geo.chips import load_cutout
from geoexam.programs.evidence import ground_of
from geoexam.programs.interpreter import marks_in
from geoexam.qc.audit.glimpses import glimpses_of
from geoexam.qc.audit.partial_images import arrangements_in, partly, read_picture
from geoexam.records import Step
from geoexam.release.glimpsing import glimpses_from
from geoexam.review.settling import settle
from geoexam.review.verdicts.entries import Withdrawal
from geoexam.review.verdicts.ledger import append
from geoexam.scoring.readers import read_benchmark
from tests.support import landscape as drawn
from tests.support import town
from tests.support.kept import assert_cut_again_as_stored
from tests.support.releases import assert_full_sets, forge, key_text, manifest_of, questions_of, sets_of
from tests.support.reviews import accept_all, record

PROGRAM_TASKS = [
    name
    for name, task in TASKS.items()
    if task.format == "program" and not (name in REASONING_TASKS or task.about_objects)
]


def workspace_in(folder, settings):
    workspace = town.empty_workspace(folder, settings)
    drawn.add_landscape(workspace, folder)
    return workspace


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    workspace = workspace_in(tmp_path_factory.mktemp("lakes"), "[build]\nsets_per_level = 2\n")
    assert not api.build(workspace, tasks=PROGRAM_TASKS).failed
    return api.cut_release(workspace, "0.1.0", draft=True).folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    workspace = workspace_in(tmp_path_factory.mktemp("small"), "[build]\nsets_per_task = 3\n[leakage]\nwaive = true\n")
    api.build(workspace, tasks=["cover_comparison"])
    api.cut_release(workspace, "0.1.0", draft=True)
    return workspace.root


@pytest.fixture
def copy(small, tmp_path):
    return shutil.copytree(small, tmp_path / "copy")


def pictures(release, question):
    return [np.asarray(Image.open(release / name)) for name in question["images"]]


def evidence(question):
    return question["provenance"]["evidence"]


def key_of(question):
    return key_text(question) if question["options"] else question["answer"]


@pytest.mark.heavy
def test_every_task_has_every_level_and_every_level_both_formats(release):
    questions = questions_of(release)
    assert len(PROGRAM_TASKS) == 9 and len({(one["task"], one["level"]) for one in questions}) == 27
    assert len({(one["level"], one["format"]) for one in questions}) == 6
    assert all(one["explanation"] and evidence(one)["program"]["steps"] for one in questions)
    assert_full_sets(questions)
    assert manifest_of(release)["gates"]["blind_audit"]["passed"]


@pytest.mark.parametrize("built", [pytest.param("demo_release", marks=pytest.mark.heavy), "release"])
def test_siblings_have_the_same_marks_pixel_for_pixel_and_different_keys(request, built):
    folder = request.getfixturevalue(built)
    sets = sets_of([one for one in questions_of(folder) if "program" in evidence(one)])
    for siblings in sets[:: 3 if built == "demo_release" else 1]:
        inked = [[ink_in(image) for image in pictures(folder, one)] for one in siblings]
        assert all(np.array_equal(one, other) for own in inked[1:] for one, other in zip(own, inked[0], strict=True))
        marks = marks_in(Step.model_validate(evidence(siblings[0])["program"]["steps"]))
        assert any(map(np.any, inked[0])) == any(one.shape != "view" for one in marks)
        assert len({str(one["answer"]) for one in siblings}) == len(siblings)
    assert len(sets) > 40


def test_a_lone_pair_of_dates_gets_more_tries_at_how_much_changed_but_no_choice_of_counts(copy, monkeypatch):
    tried = []

    def fail(writer, staged, views, form):
        tried.append((writer.recipe.task.name, form))
        raise Drop("one_date_would_do")

    monkeypatch.setattr(SetWriter, "sibling_set", fail)
    api.build(api.open_workspace(copy), tasks=["change_location", "change_measurement"])
    tries = Counter((task, form.level) for task, form in tried)
    more = [
        tries["change_measurement", level] - tries["change_location", level] for level in ("easy", "medium", "hard")
    ]
    assert more == [20, 20, 0]
    assert {form.format for _, form in tried if form.family.name == "squares_that_changed"} == {"short_answer"}


def ink_in(image):
    """The colour of each pixel of pure yellow, cyan or magenta, as one number; 0 elsewhere."""
    red, green, blue = (image[..., channel].astype(np.uint32) for channel in range(3))
    colour = red << 16 | green << 8 | blue
    return colour * ((colour == 0xFFFF00) | (colour == 0x00FFFF) | (colour == 0xFF00FF))


def kinds_in(image):
    """From the colours of a false-colour picture alone. -1 is a mark."""
    red, green, blue = np.moveaxis(image.astype(int), 2, 0)
    is_mark = (blue == 0) | (image.max(axis=2) < 8)
    return np.select([is_mark, red < 0.7 * blue, red > 1.3 * green], [-1, drawn.WATER, drawn.VEGETATION], drawn.BARE)


@pytest.mark.heavy
def test_keys_on_shares_can_be_read_from_the_released_pictures(release):
    codes, checked = {"water": drawn.WATER, "vegetation": drawn.VEGETATION, "bare": drawn.BARE}, Counter()
    for question in questions_of(release):
        last = evidence(question)["program"]["steps"]
        inner = last["of"][0]
        measure = inner["of"][0] if inner.get("op") == "over" else inner
        if measure.get("op") != "share" or measure["of"][1]["shape"] == "cell":
            continue
        (mask, marks), kinds = measure["of"], [kinds_in(image) for image in pictures(release, question)]
        has = [one == codes[mask["of"][0]] for one in kinds]
        shown = {"surface": has[0], "gained": has[-1] & ~has[0], "lost": has[0] & ~has[-1]}[mask["op"]]
        left, _, right, _ = question["provenance"]["chips"][0]["bounds"]
        boxes = np.rint(np.array(marks["points"]) * shown.shape[1] / (right - left) * drawn.GSD).astype(int)
        found = np.array([100 * shown[y0:y1, x0:x1][kinds[0][y0:y1, x0:x1] >= 0].mean() for x0, y0, x1, y1 in boxes])
        names, key = np.array(marks["names"]), key_of(question)
        if last["op"] == "how_much":
            assert abs(found[0] - float(key.rstrip("%"))) < 7
        elif last["op"] in ("which", "count"):
            over = names[found > inner["of"][1]]
            assert key == (", ".join(over) if last["op"] == "which" else str(len(over)))
        else:
            assert key == ", ".join(names[np.argsort(-found)][: last["of"][1]][-1 if last["op"] == "greatest" else 0 :])
        checked[question["task"]] += 1
    assert len(checked) >= 4 and checked.total() >= 40


@pytest.mark.heavy
def test_a_patch_is_the_cell_of_its_key(release):
    questions = [one for one in questions_of(release, "patch_location") if "patch_of_the_view" in str(evidence(one))]
    assert questions
    for question in questions:
        view, patch = pictures(release, question)
        size, cells = evidence(question)["views"][0]["size_px"], evidence(question)["program"]["steps"]["of"][0]
        step, key = size / len(cells["names"]) ** 0.5, key_of(question)
        left, top = (len(view) - size + step * place for place in (ord(key[0]) - 65, int(key[1:]) - 1))
        cell = np.asarray(Image.fromarray(view).crop((left, top, left + step, top + step)).resize((32, 32)), float)
        sought = np.asarray(Image.fromarray(patch).resize((32, 32)), float)
        turned = [np.rot90(one, turns) for one in (sought, sought[::-1]) for turns in range(4)]
        assert min(np.abs(one - cell)[3:-3, 3:-3].mean() for one in turned) < 6


@pytest.mark.heavy
def test_questions_of_a_task_and_level_share_at_most_half_of_their_ground(release):
    grounds = defaultdict(list)
    for question in api.open_release(release).questions:
        grounds[question.task, question.level].append(ground_of(question.provenance))
    for one, other in (pair for own in grounds.values() for pair in combinations(own, 2)):
        assert one.intersection(other).area <= 0.501 * min(one.area, other.area)


@pytest.mark.heavy
def test_a_scale_bar_is_there_when_the_stem_needs_one_and_is_as_long_as_it_says(release):
    for question in questions_of(release):
        image, size = pictures(release, question)[0], evidence(question)["views"][0]["size_px"]
        assert (image.shape[0] > image.shape[1]) == ("scale bar" in question["question"])
        if image.shape[0] > image.shape[1]:
            bar = (image[(size + len(image)) // 2] == 255).all(axis=1)
            left, _, right, _ = question["provenance"]["chips"][0]["bounds"]
            metres = np.argmin(bar[np.argmax(bar) :]) * (right - left) / size
            assert min(abs(metres / one - 1) for one in (200, 500, 1000, 2000)) < 0.01


@pytest.mark.heavy
def test_the_release_verifies_and_its_keys_score_in_full(geoexam, release, tmp_path):
    questions = questions_of(release)
    assert geoexam("verify", release, "--json").json["recomputed"] == len(questions)
    replies = (json.dumps({"id": one["id"], "response": one["answer"]}) for one in questions)
    (tmp_path / "keys.jsonl").write_text("\n".join(replies))
    assert geoexam("score", release, tmp_path / "keys.jsonl", "--json").json["overall"] == 1
    assert len(list((release / "evidence").glob("*.tif"))) == 2, "one file a date, however many questions"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda one: one.update(answer=f"1{one['answer']}"), "but its evidence gives"),
        (lambda one: one.update(level="easy"), "its level is easy"),
        (lambda one: one["explanation"].pop(0), "its explanation is not"),
        (lambda one: evidence(one)["program"]["phrases"].update(scale_bar="", square="box"), "its stem is not"),
        (lambda one: evidence(one)["short_answer"].update(tolerance=9), "rule that marks"),
        (
            lambda one: evidence(one)["views"][0].update(orientation=evidence(one)["views"][0]["orientation"] ^ 1),
            "image",
        ),
    ],
)
def test_verify_finds_an_edit(geoexam, copy, edit, message):
    release = copy / "releases" / "0.1.0"
    questions = questions_of(release)
    edit(next(one for one in questions if one["level"] == "hard" and one["format"] == "short_answer"))
    forge(release, questions)
    assert message in geoexam("verify", release, expect=1).out


def test_verify_finds_another_overlay(geoexam, copy):
    release = copy / "releases" / "0.1.0"
    first, second = (release / "evidence" / f"{one['id']}.overlay.png" for one in sets_of(questions_of(release))[0][:2])
    shutil.copy(first, second)
    forge(release)
    assert "is not the overlay" in geoexam("verify", release, expect=1).out


def test_a_corrected_key_is_released_without_the_explanation_of_the_old_one(copy):
    workspace = api.open_workspace(copy)
    question = next(one for one in accept_all(copy) if one.format == "short_answer" and one.level == "hard")
    api.reopen(workspace, [question.id], "scripted doubt")
    record(copy, [question], "correct", key="0" if question.answer.isdigit() else "A1")
    assert settle(workspace).corrected == (question.id,)
    accept_all(copy)
    release = api.cut_release(workspace, "1.0.0")
    (corrected,) = (one for one in release.questions if one.id == question.id)
    assert corrected.answer != question.answer and corrected.explanation is None and api.verify(release).ok


def test_the_same_inputs_give_the_same_questions_and_a_workspace_can_reword_them(copy):
    before = questions_of(copy / "releases" / "0.1.0")
    shutil.rmtree(copy / "data" / "cache")
    (copy / "prompts" / "programs.toml").write_text('[stems]\nfalse_colour = ["Plants are red here."]\n')
    workspace = api.open_workspace(copy)
    api.build(workspace, tasks=["cover_comparison"])
    release = api.cut_release(workspace, "0.2.0", draft=True, fresh=True)
    after = questions_of(release.folder)
    assert sorted((one["images"], key_of(one)) for one in after) == sorted(
        (one["images"], key_of(one)) for one in before
    )
    assert all(one["question"].startswith("Plants are red here.") for one in after) and api.verify(release).ok


def test_land_cover_goes_into_the_evidence(tmp_path):
    workspace = workspace_in(tmp_path, "[build]\nsets_per_task = 2\n")
    placed = town.CRS, town.from_origin(*drawn.ORIGIN, drawn.GSD, drawn.GSD)
    cover = town.write_raster(tmp_path / "cover.tif", drawn.classes()[None].astype(np.uint8) + 1, *placed)
    options = api.LabelOptions("land_cover", legend="1=water,2=forest,3=bare", date="2020")
    api.add_labels(workspace, "lakes", cover, options)
    api.build(workspace, tasks=["cover_comparison"])
    release = api.cut_release(workspace, "0.1.0", draft=True)
    assert all(one.provenance.evidence.grids and one.provenance.evidence.labels for one in release.questions)
    assert api.verify(release).ok


def test_a_scene_without_water_gets_no_question_on_it_and_the_build_says_why(tmp_path, monkeypatch):
    dry = np.maximum(drawn.classes(), drawn.VEGETATION)
    monkeypatch.setattr(drawn, "classes", lambda date: dry)
    built = (
        api.build(workspace_in(tmp_path, "[build]\nsets_per_level = 1\n"), tasks=["connectivity", "change_location"])
        .cities[0]
        .tasks
    )
    assert (
        built["connectivity"].funnel.kept == 0 and "no_clear_vegetation_lost" in built["change_location"].funnel.dropped
    )


def test_a_larger_least_chip_gives_wider_easy_views(tmp_path):
    workspace = workspace_in(tmp_path, "[build]\nsets_per_level = 1\n[rules]\nmin_chip_px = 300\n")
    api.build(workspace, tasks=["patch_location"])
    easy = api.cut_release(workspace, "0.1.0", draft=True, level="easy").questions
    assert {one.provenance.chips[0].side_px for one in easy} == {320}


def test_a_family_is_under_thirty_lines():
    families = [one for name in PROGRAM_TASKS for one in TASKS[name].families]
    assert len(families) > 27 and max(len(inspect.getsourcelines(one.build)[0]) for one in families) < 30


def test_a_programs_evidence_is_cut_again_exactly(release, tmp_path):
    assert_cut_again_as_stored(shutil.copytree(release.parents[1], tmp_path / "copy"), every=4)


def test_withdrawn_ground_is_blanked_in_the_evidence_of_the_other_questions(copy):
    workspace, before = api.open_workspace(copy), api.open_release("0.1.0", copy)
    whole = before.questions[0].provenance.chips[0]
    left, bottom, *_ = whole.part_of
    chip = whole.model_copy(update={"bounds": (left, bottom, left + 8 * whole.gsd_m, bottom + 8 * whole.gsd_m)})
    assert load_cutout(chip, before.path(chip.pixels)).values.all()
    append(workspace, [Withdrawal(image="images/a-corner.png", chips=(chip,), at="2030", reason="private ground")])
    api.cut_release(workspace, "0.2.0", draft=True)
    after = api.cut_release(workspace, "0.3.0", draft=True)
    assert api.verify(after).ok and after.questions == api.open_release("0.2.0", copy).questions
    same_mosaic = [one for kept in after.questions for one in kept.provenance.chips if one.datetime == chip.datetime]
    assert same_mosaic and chip.pixels not in after.manifest.files
    for name in {one.pixels for one in same_mosaic}:
        assert not load_cutout(chip, after.path(name)).values.any()


def test_a_retouched_pixel_costs_only_the_views_that_show_it(copy, tmp_path):
    workspace, before = api.open_workspace(copy), accept_all(copy)
    chips = {one.id: one.provenance.chips[0] for one in before}
    places = [(row, column) for row in range(3, drawn.SIDE, 32) for column in range(3, drawn.SIDE, 32)]

    def showing(place):
        point = shapely.Point(
            drawn.ORIGIN[0] + (place[1] + 0.5) * drawn.GSD, drawn.ORIGIN[1] - (place[0] + 0.5) * drawn.GSD
        )
        return {
            id
            for id, chip in chips.items()
            if chip.datetime.startswith("2020") and shapely.box(*chip.bounds).contains(point)
        }

    place = min(filter(showing, places), key=lambda place: len(showing(place)))
    pixels = drawn.pixels(drawn.classes(0))
    pixels[:, place[0], place[1]] //= 2
    path = town.write_raster(
        tmp_path / "lakes_2020-07-01.tif", pixels, town.CRS, from_origin(*drawn.ORIGIN, drawn.GSD, drawn.GSD)
    )
    api.add_imagery(
        workspace,
        "lakes",
        [path],
        api.ImageryOptions(drawn.BANDS, "2020-07-01", "CC0-1.0", sensor="sentinel-2", scale=1e-4),
    )
    costs = api.build(workspace, tasks=["cover_comparison"]).reviews
    assert costs.lost == {"imagery_changed": tuple(sorted(showing(place)))} and not costs.reopened
    accept_all(copy)
    release = api.cut_release(workspace, "1.0.0")
    assert api.verify(release).ok and chips.keys() - {one.id for one in release.questions} == showing(place)


def test_the_blind_audits_gate_reads_from_the_evidence_what_the_audit_reads_from_the_images(release):
    opened, benchmark = api.open_release(release), read_benchmark(release)
    some = {one.task: one.model_copy(update={"level": "hard"}) for one in opened.questions if one.level == "easy"}
    early = glimpses_from(list(some.values()), opened.path)
    late = glimpses_of(replace(benchmark, items=tuple(one for one in benchmark.items if one.id in early)))
    assert any(one.arrangement.places for one in late.values()) and any(
        one.arrangement.shows_dates for one in late.values()
    )
    for id, look in late.items():
        assert look.arrangement == early[id].arrangement and look.seen.keys() == early[id].seen.keys()
        for name, seen in look.seen.items():
            colours = slice(None) if name.startswith("marks") else slice(0, 3)
            assert np.allclose(seen.whole[colours], early[id].seen[name].whole[colours], atol=0.04)


@pytest.mark.parametrize("part", ["marks", "thumbnail", "first-date", "last-date"])
def test_a_partial_image_keeps_the_marks_and_withholds_the_rest(release, part):
    benchmark = read_benchmark(release)
    arrangements = arrangements_in(benchmark)
    item = next(one for one in benchmark.items if (one.task, one.level) == ("change_location", "easy"))
    pictures = [read_picture((release / name).read_bytes()) for name in item.images]
    images = partly(pictures, arrangements[item.id], part)
    for at, (picture, image) in enumerate(zip(pictures, images, strict=True)):
        marks = sum(ink > 0 for ink in picture.inks() if ink is not None) > 0
        assert marks.any() and (image[marks] == picture.rgb[marks]).all()
        assert (image == picture.rgb).all() == (part == ("first-date", "last-date")[at])
        colours = len(np.unique(image[..., 0][: image.shape[1]][~marks[: image.shape[1]]]))
        assert (colours == 1) == (part in ("marks", ("last-date", "first-date")[at]))
