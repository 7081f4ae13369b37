"""Reviewed, released and paid questions stay for as long as what they rest on does, and no longer."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import shapely
from shapely import affinity

import geoexam as api
from geoexam.builders import TASKS, retired
from geoexam.builders.candidates import built_batches
from geoexam.geo import ground
from geoexam.records import Written
from geoexam.review.settling import settle
from geoexam.review.verdicts.entries import content_of
from tests.support import town as drawn
from tests.support.kept import Exam, assert_cut_again_as_stored, keys, with_other_builders
from tests.support.releases import contents, questions_of
from tests.support.reviews import accept_all, record, waiting

SETTINGS = "[build]\nsets_per_task = 2\n[leakage]\nwaive = true\n"
NAMES = ("object_counting", "attribute_recognition", "visual_grounding", "referring_expression_segmentation")
SEED = 2
HOUSES = [house.outline for house in drawn.houses(seed=SEED)]


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    workspace = drawn.empty_workspace(folder, SETTINGS)
    drawn.add_town(workspace, folder, seed=SEED)
    api.build(workspace, tasks=NAMES)
    return workspace.root, accept_all(workspace.root)


@pytest.fixture
def exam(reviewed, tmp_path):
    return Exam(shutil.copytree(reviewed[0], tmp_path / "workspace"), reviewed[1], tmp_path, NAMES)


def with_evidence(question, **changes):
    evidence = question.provenance.evidence.model_copy(update=changes)
    return question.model_copy(update={"provenance": question.provenance.model_copy(update={"evidence": evidence})})


def counted_house(exam):
    question = next(one for one in exam.questions if one.task == "object_counting" and one.answer == "C")
    area = shapely.geometry.shape(question.provenance.evidence.region) if question.provenance.evidence.region else None
    area = area or ground.patches_of(question.provenance)[0]
    return question, next(one for one in HOUSES if area.contains(drawn.lonlat(one)))


def test_unchanged_evidence_is_cut_again_exactly(town_copy):
    assert_cut_again_as_stored(town_copy, every=3)


@pytest.mark.heavy
def test_a_new_credit_and_licence_cost_no_review_and_are_published(exam, monkeypatch):
    with_other_builders(monkeypatch, exam.root)
    exam.photograph(drawn.pixels(seed=SEED), license="CC-BY-4.0", credit="Another office")
    exam.label(HOUSES, license="ODbL-1.0")
    costs = exam.build()
    assert (costs.kept, costs.reopened, costs.lost) == (len(exam.questions), {}, {})
    released = exam.release().values()
    assert keys(released) == keys(exam.questions)
    assert {(chip.license, chip.credit) for one in released for chip in one.provenance.chips} == {
        ("CC-BY-4.0", "Another office")
    }
    assert {source.license for one in released for source in one.provenance.evidence.labels} == {"ODbL-1.0"}


@pytest.mark.parametrize(
    "stored_in", ["candidates", *(pytest.param(one, marks=pytest.mark.heavy) for one in ("kept", "release"))]
)
def test_reviews_outlive_the_builders_wherever_the_questions_lie(geoexam, exam, monkeypatch, stored_in):
    if stored_in == "release":
        exam.release()
    if stored_in != "kept":
        shutil.rmtree(exam.root / "data" / "kept")
    if stored_in != "candidates":
        shutil.rmtree(exam.root / "data" / "cache")
    with_other_builders(monkeypatch, exam.root)
    said = geoexam("build", "-C", exam.root, "--task", ",".join(NAMES)).out
    assert f"Reviewed questions: {len(exam.questions)} kept, 0 reopened, 0 lost." in said
    geoexam("clean", "-C", exam.root)
    exam.build()
    released = exam.release(fresh=True)
    bare = {id: one.provenance.model_copy(update={"reviews": ()}) for id, one in released.items()}
    assert bare == {one.id: one.provenance for one in exam.questions} and waiting(exam.root) == []


def test_reviews_of_questions_that_are_stored_nowhere_are_reported(exam, monkeypatch):
    for part in ("kept", "cache"):
        shutil.rmtree(exam.root / "data" / part)
    with_other_builders(monkeypatch, exam.root)
    assert exam.build().lost == {"no_longer_stored": tuple(sorted(keys(exam.questions)))}


def test_a_verdict_that_comes_after_a_rebuild_finds_its_question(tmp_path, monkeypatch, exam):
    shutil.rmtree(exam.root / "data" / "reviews")
    with_other_builders(monkeypatch, exam.root)
    exam.build()
    assert waiting(exam.root) == []
    record(exam.root, exam.questions)
    assert keys(exam.release().values()) == keys(exam.questions)


@pytest.mark.heavy
def test_a_deleted_footprint_reopens_what_counted_it_and_undoing_that_restores_the_review(geoexam, exam):
    question, house = counted_house(exam)
    exam.release()
    exam.label([one for one in HOUSES if one is not house])
    costs = exam.build()
    assert question.id in costs.reopened["labels_changed"]
    assert question.id not in keys(replacements := accept_all(exam.root))
    released = exam.release()
    gone = keys(exam.questions).keys() - released.keys()
    assert question.id in gone <= exam.showing(house) and len(replacements) >= len(gone)
    errata = {one.old: one for one in api.open_release("2.0.0", exam.root).errata}
    assert errata[question.id].reason == "labels changed" and errata[question.id].new in keys(replacements)

    exam.label(HOUSES)
    exam.build()
    assert keys(exam.release().values()).items() >= keys(exam.questions).items()


def test_a_written_question_is_lost_with_the_infrared_that_its_writer_saw(exam):
    question = next(one for one in exam.questions if one.task == "attribute_recognition")
    written = with_evidence(question, written=Written(author="writer", reply="evidence/reply.json"))
    assert exam.answered_again(written).question
    pixels = drawn.pixels(seed=SEED)
    pixels[3] //= 2
    exam.photograph(pixels)
    assert exam.answered_again(question).question and not exam.answered_again(written).question


@pytest.mark.heavy
def test_a_moved_outline_gives_its_box_another_key_under_the_same_id(exam):
    question = next(one for one in exam.questions if one.task == "visual_grounding")
    chip, (left, top, right, bottom) = question.provenance.chips[0], question.answer
    width = chip.bounds[2] - chip.bounds[0]
    centre = shapely.Point(chip.bounds[0] + width * (left + right) / 2, chip.bounds[3] - width * (top + bottom) / 2)
    exam.label([affinity.translate(one, 0.4) if one.contains(centre) else one for one in HOUSES])
    assert question.id in exam.build().reopened["labels_changed"]
    (again,) = (one for one in waiting(exam.root) if one.id == question.id)
    assert again.answer[0] == pytest.approx(left + 0.4 / width, abs=2e-4)
    assert question.id not in exam.release()


def test_a_mask_keeps_its_review_when_only_a_neighbour_is_edited(exam):
    masks = (one for one in exam.questions if one.format == "mask")
    question = max(masks, key=lambda one: len(one.provenance.evidence.objects))
    patch = ground.patches_of(question.provenance)[0]
    neighbours = [shapely.geometry.shape(one.geometry) for one in question.provenance.evidence.objects]
    outside = next(one for one in neighbours if not patch.contains(one))
    exam.label(
        [affinity.translate(one, 0.1) if outside.contains(drawn.lonlat(one.centroid)) else one for one in HOUSES]
    )
    exam.build()
    kept = exam.release()[question.id]
    assert kept.provenance.evidence.objects != question.provenance.evidence.objects
    assert content_of(kept) == content_of(question) and all(one["current"] for one in kept.provenance.reviews)


def test_a_mask_is_reopened_when_its_words_come_to_fit_another_object(exam):
    question = next(one for one in exam.questions if one.format == "mask" and len(one.provenance.evidence.objects) == 1)
    view = shapely.box(*question.provenance.chips[0].bounds)
    (house,) = (one for one in HOUSES if one.intersects(view))
    large = affinity.rotate(house, 180, view.centroid)
    exam.label([*HOUSES, affinity.scale(large, 2, 2)])
    stored = exam.answered_again(with_evidence(question, asked={"by": "largest"})).question
    assert not exam.answered_again(stored).has_new_key
    exam.label(HOUSES)
    answered = exam.answered_again(stored)
    assert answered.question and answered.has_new_key


def test_a_change_is_lost_when_corrected_dates_turn_it_round(exam):
    question = next(one for one in exam.questions if one.task == "attribute_recognition")
    options = api.ImageryOptions(("red", "green", "blue", "nir"), "2024-09-01", "CC0-1.0")
    other = drawn.write_raster(exam.files / "later.tif", drawn.pixels(seed=SEED)[::-1])
    api.add_imagery(exam.workspace, "town", [other], options)
    (chip,) = question.provenance.chips
    chips = chip, chip.model_copy(update={"datetime": "2024-09-01", "pixels": ""})
    pair = question.model_copy(update={"provenance": question.provenance.model_copy(update={"chips": chips})})
    exam.photograph(drawn.pixels(seed=SEED), date="2024-07-01")
    assert exam.answered_again(pair).question
    exam.photograph(drawn.pixels(seed=SEED), date="2024-10-01")
    assert not exam.answered_again(pair).question


def test_a_reviewed_refill_stays_when_its_set_would_now_take_another_spare(exam, monkeypatch):
    batches = (batch for _, own in built_batches(exam.workspace) for batch in own)
    spares = Counter(id for batch in batches for spare in batch.spares for id in spare.stands_in_for)
    rejected = next(one for one in exam.questions if one.format == "box" and spares[one.id] > 1)
    api.reopen(exam.workspace, [rejected.id])
    record(exam.root, [rejected], "reject")
    (refill,) = accept_all(exam.root)
    task, bounds = retired.RULES[refill.task, 1], refill.provenance.chips[0].bounds

    def propose(site):
        return (one for one in task.propose(site) if isinstance(one, api.Drop) or one.windows[0].bounds != bounds)

    monkeypatch.setitem(retired.RULES, (task.name, 1), replace(task, propose=propose))
    (exam.root / "builders" / "upgrade.py").write_text(f"# {exam.root}")
    assert exam.build().kept == len(exam.questions)
    assert exam.release().keys() == keys([*exam.questions, refill]).keys() - {rejected.id}


@pytest.mark.heavy
def test_a_lost_box_gives_way_to_one_in_its_own_part_of_the_image(exam):
    def quadrant(question):
        return tuple(np.add(question.answer[:2], question.answer[2:]) > 1)

    question = next(one for one in exam.questions if one.format == "box" and quadrant(one) == (False, True))
    pixels, (left, _, _, top) = drawn.pixels(seed=SEED), question.provenance.chips[0].bounds
    pixels[:, int((drawn.ORIGIN[1] - top) / drawn.GSD) + 2, int((left - drawn.ORIGIN[0]) / drawn.GSD) + 2] = 9
    exam.photograph(pixels)
    assert question.id in exam.build().lost["imagery_changed"]
    assert [quadrant(one) for one in waiting(exam.root) if one.format == "box"] == [quadrant(question)]


@pytest.mark.heavy
def test_a_reworded_question_is_reported_under_its_last_id_alone(exam):
    question, _ = counted_house(exam)
    api.reopen(exam.workspace, [question.id])
    record(exam.root, [question], "correct", stem="Count the buildings in the yellow outline.")
    settle(exam.workspace)
    (reworded,) = (one for one in accept_all(exam.root) if one.images == question.images)
    sibling = next(one for one in exam.questions if one.siblings == question.siblings and one is not question)
    exam.photograph(drawn.pixels(seed=SEED)[:, ::-1])
    lost = exam.build().lost["imagery_changed"]
    assert reworded.id in lost and sibling.id not in lost and len(lost) == len(exam.questions)


def test_the_reviews_of_a_removed_city_are_reported(exam):
    drawn.add_town(exam.workspace, exam.files, "other", origin=(701_000, 5_003_000), labels=False)
    cities = json.loads((path := exam.root / "cities.geojson").read_text())
    path.write_text(json.dumps(cities | {"features": cities["features"][1:]}))
    assert exam.build().lost == {"city_removed": tuple(sorted(keys(exam.questions)))}


@pytest.mark.heavy
def test_labels_that_come_to_agree_with_a_correction_keep_it(exam):
    question, house = counted_house(exam)
    without = [one for one in HOUSES if one is not house]
    true_count = int(question.options[2]) - 1
    siblings = [one for one in exam.questions if one.siblings == question.siblings]
    spare = next((one for one in siblings if one.options["ABCD".index(one.answer)] == str(true_count)), None)
    api.reopen(exam.workspace, [question.id])
    record(exam.root, [question], "correct", **({"key": spare.answer} if spare else {"count": true_count}))
    assert settle(exam.workspace).corrected == (question.id,)
    accept_all(exam.root)
    (corrected,) = (one for one in exam.release().values() if one.images == question.images)
    exam.label(without)
    exam.build()
    accept_all(exam.root)
    after = exam.release()[corrected.id]
    assert after.answer == corrected.answer and not after.provenance.evidence.corrections


@pytest.mark.heavy
def test_a_retouched_patch_is_never_released_as_it_was(exam):
    question, house = counted_house(exam)
    exam.release()
    pixels = drawn.pixels(seed=SEED)
    column, row = (house.centroid.x - drawn.ORIGIN[0]) / drawn.GSD, (drawn.ORIGIN[1] - house.centroid.y) / drawn.GSD
    pixels[:, int(row) - 2 : int(row) + 2, int(column) - 2 : int(column) + 2] = 100
    exam.photograph(pixels)
    assert question.id in exam.build().lost["imagery_changed"]
    accept_all(exam.root)
    assert keys(exam.questions).keys() - exam.release().keys() == exam.showing(house.centroid)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 6))])
def test_a_small_edit_changes_only_the_questions_that_rest_on_it(exam, seed):
    rng, houses, pixels = Random(seed), list(HOUSES), drawn.pixels(seed=SEED)
    shown = [one for one in HOUSES if exam.showing(one)]
    touched = set()
    for kind in rng.sample(["delete", "move", "add", "paint", "infrared"], 2):
        house = rng.choice([one for one in shown if one in houses])
        edited = house
        if kind == "delete":
            houses.remove(house)
        elif kind == "move":
            houses[houses.index(house)] = edited = affinity.translate(house, rng.uniform(-1, 1), rng.uniform(-1, 1))
        elif kind == "add":
            houses.append(edited := affinity.translate(affinity.scale(house, 0.6, 0.6), 14, 14))
        else:
            column, row = int((house.centroid.x - drawn.ORIGIN[0]) * 2), int((drawn.ORIGIN[1] - house.centroid.y) * 2)
            pixels[np.s_[3:] if kind == "infrared" else np.s_[:3], row, column] = 7
        touched |= set() if kind == "infrared" else exam.showing(house.union(edited).buffer(6))
    exam.label(houses)
    exam.photograph(pixels)
    costs = exam.build()
    accept_all(exam.root)
    released = exam.release()
    changed = {
        one.id for one in exam.questions if one.id not in released or content_of(released[one.id]) != content_of(one)
    }
    assert changed <= touched
    assert changed == {id for by_cause in (costs.reopened, costs.lost) for ids in by_cause.values() for id in ids}


def test_a_check_of_the_owners_applies_to_kept_questions(exam):
    (exam.root / "qc" / "none.py").write_text("from geoexam import check\ncheck(lambda facts, truth: 'unwanted')\n")
    assert exam.build().lost == {"unwanted": tuple(sorted(keys(exam.questions)))}


@pytest.mark.heavy
def test_a_retired_rule_answers_the_questions_that_were_built_by_it(exam, monkeypatch):
    exam.release()
    old = retired.RULES["object_counting", 1]
    with_other_builders(monkeypatch, exam.root)
    newer = replace(retired.RULES[old.name, 1], version=2, compute=lambda facts: api.Truth("many"))
    monkeypatch.setitem(TASKS, old.name, newer)
    settings = exam.root / "geoexam.toml"
    settings.write_text(settings.read_text().replace("object_edition = 1", "object_edition = 2"))
    exam.build()
    assert keys(exam.release().values()) == keys(exam.questions)


@pytest.mark.heavy
def test_a_rebuild_export_gives_its_release_when_the_builders_have_changed(exam, tmp_path, monkeypatch):
    shutil.rmtree(exam.root / "data" / "reviews")
    exam.release(draft=True)
    original = api.open_release("1.0.0", exam.root)
    api.export(original, "rebuild", tmp_path / "export")
    stranger = Exam(api.init_from(tmp_path / "export", tmp_path / "stranger").workspace.root, [], tmp_path, NAMES)
    with_other_builders(monkeypatch, stranger.root)
    assert api.build(stranger.workspace, tasks=NAMES, locked=True).questions == 0
    stranger.release(draft=True)
    for part in ("images", "masks", "evidence"):
        assert contents(stranger.root / "releases" / "1.0.0" / part) == contents(original.folder / part)
    assert questions_of(stranger.root / "releases" / "1.0.0") == questions_of(original.folder)


@pytest.mark.heavy
def test_mosaics_that_are_divided_anew_cost_no_review(exam, monkeypatch):
    monkeypatch.setattr("geoexam.sources.mosaic.planning.MOSAIC_PX", 400)
    shutil.rmtree(exam.root / "data" / "cache")
    assert exam.build().kept == len(exam.questions)
    assert keys(exam.release().values()) == keys(exam.questions)
