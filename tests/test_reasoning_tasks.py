"""The computed forms of the reasoning tasks from end to end, read as an outside script would read their release."""

import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import geoexam as api
from geoexam.answers.formats import format_named
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import TASKS
from geoexam.records import LabelSource
from geoexam.release.filters.withheld import Withheld
from geoexam.review.settling import settle
from tests.support import lake_years, town
from tests.support.releases import assert_full_sets, forge, manifest_of, questions_of, sets_of
from tests.support.reviews import accept_all, record
from tests.test_program_tasks import ink_in

COMPUTED = [name for name in REASONING_TASKS if TASKS[name].families]
FORMATS = {"single_choice", "multi_choice", "true_false", "fill_blank"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("years")
    workspace = town.empty_workspace(folder, "[build]\nsets_per_level = 1\n[leakage]\nwaive = true\n")
    lake_years.add_lake_years(workspace, folder)
    assert not api.build(workspace, tasks=COMPUTED).failed
    api.cut_release(workspace, "0.1.0", draft=True)
    return workspace.root


@pytest.fixture(scope="module")
def release(built):
    return built / "releases" / "0.1.0"


def evidence(question):
    return question["provenance"]["evidence"]


def test_seven_tasks_are_computed_in_four_formats_with_no_model(release):
    questions = questions_of(release)
    assert len(COMPUTED) == 7 and {one["task"] for one in questions} == set(COMPUTED)
    assert {one["format"] for one in questions} == FORMATS
    assert all(one["method"] == "label_driven" and one["explanation"] for one in questions)
    assert all(("[BLANK1]" in one["question"]) == (one["format"] == "fill_blank") for one in questions)
    assert manifest_of(release)["gates"]["blind_audit"]["passed"]


def test_text_and_marks_tell_siblings_apart_in_no_format(release):
    assert_full_sets(questions_of(release))
    for siblings in sets_of(questions_of(release)):
        inks = [ink_in(np.asarray(Image.open(release / one["images"][-1]))) for one in siblings]
        assert inks[0].any() and all(np.array_equal(one, inks[0]) for one in inks)
        assert len({str(one["answer"]) for one in siblings}) == len(siblings)
        if siblings[0]["format"] == "multi_choice":
            times_right = Counter(letter for one in siblings for letter in one["answer"])
            assert len(times_right) == len(siblings[0]["options"]) and len(set(times_right.values())) == 1


def test_every_date_has_a_name_and_an_overlay_of_its_own(release):
    question = next(one for one in questions_of(release) if len(one["images"]) == 4)
    assert "image 2 of August 2018, image 3 of August 2019" in question["question"]
    assert len(list((release / "evidence").glob(f"{question['id']}.overlay*.png"))) == 4


def test_the_date_that_settles_a_prediction_is_never_shown(release):
    questions = questions_of(release)
    withheld = {
        (one["task"], evidence(one)["withheld"]["datetime"][:10]) for one in questions if evidence(one)["withheld"]
    }
    assert withheld == {("state_prediction", lake_years.DAYS[-1])}
    assert max(chip["datetime"][:10] for one in questions for chip in one["provenance"]["chips"]) == lake_years.DAYS[-2]


def test_the_release_verifies_and_its_keys_score_in_full(geoexam, release, tmp_path):
    questions = api.open_release(release).questions
    assert geoexam("verify", release, "--json").json["recomputed"] == len(questions)
    replies = ({"id": one.id, "response": format_named(one.format).as_reply(one.answer)} for one in questions)
    (tmp_path / "keys.jsonl").write_text("\n".join(map(json.dumps, replies)))
    assert geoexam("score", release, tmp_path / "keys.jsonl", "--json").json["overall"] == 1


def of_format(format):
    return lambda one: one["format"] == format


EDITS = [
    (of_format("true_false"), lambda one: one.update(answer=not one["answer"]), "but its evidence gives"),
    (of_format("multi_choice"), lambda one: one.update(answer=["A", "B", "C", "D"]), "but its evidence gives"),
    (of_format("fill_blank"), lambda one: evidence(one)["short_answer"].update(tolerance=3), "rule that marks"),
    (of_format("single_choice"), lambda one: evidence(one)["program"].update(format="short_answer"), "its format is"),
    (lambda one: evidence(one)["withheld"], lambda one: evidence(one).update(withheld=None), "cannot be read"),
]


def test_verify_finds_an_edit_in_any_format(release, tmp_path):
    copy, questions, expected = shutil.copytree(release, tmp_path / "copy"), questions_of(release), {}
    for is_wanted, edit, message in EDITS:
        edit(question := next(one for one in questions if is_wanted(one) and one["id"] not in expected))
        expected[question["id"]] = message
    series = next(one for one in questions if len(one["images"]) == 4 and one["id"] not in expected)
    shutil.copy(*(copy / "evidence" / f"{series['id']}.overlay{part}.png" for part in ("", ".4")))
    forge(copy, questions)
    problems = api.verify(api.open_release(copy)).problems
    for id, message in (expected | {series["id"]: "overlay.4.png is not the overlay"}).items():
        assert any(one.question == id and message in one.message for one in problems), message


@pytest.mark.heavy
def test_reviewers_can_correct_a_blank_and_several_choices(built, tmp_path):
    copy = shutil.copytree(built, tmp_path / "copy")
    workspace, questions = api.open_workspace(copy), accept_all(copy)
    several = next(one for one in questions if one.format == "multi_choice")
    blank = next(one for one in questions if one.format == "fill_blank" and one.provenance.evidence.short_answer.names)
    keys = {
        several.id: tuple("ABCDEFGHIJKL"[: len(several.options)]),
        blank.id: (", ".join(blank.provenance.evidence.short_answer.names),),
    }
    api.reopen(workspace, list(keys), "scripted doubt")
    for question in (several, blank):
        record(copy, [question], "correct", key=keys[question.id])
    assert set(settle(workspace).corrected) == set(keys)
    accept_all(copy)
    release = api.cut_release(workspace, "1.0.0")
    assert {one.id: one.answer for one in release.questions if one.id in keys} == keys and api.verify(release).ok


@pytest.mark.parametrize("other", ["new", "labelled", "reviewed", "released"])
def test_a_computed_prediction_gives_way_to_a_question_that_could_not_be_made_again(built, release, other):
    rests_on_labels = other == "labelled"
    prediction = next(one for one in api.open_release(release).questions if one.provenance.evidence.withheld)
    source = LabelSource(name="roofs", digest="", date=None, gap_days=None, license="CC0-1.0")
    own = prediction.provenance.evidence
    later = own.model_copy(update={"program": None, "withheld": None, "labels": (source,) * rests_on_labels})
    provenance = prediction.provenance.model_copy(update={"chips": (own.withheld,), "evidence": later})
    spoiler = prediction.model_copy(update={"id": "later", "siblings": None, "provenance": provenance})
    draft = SimpleNamespace(questions=[spoiler] * (other == "released"), manifest=SimpleNamespace(draft=True))
    policy = SimpleNamespace(standing=lambda one: "accepted" if one is spoiler and other == "reviewed" else "pending")
    cut = SimpleNamespace(earlier=draft, workspace=api.open_workspace(built), mender=SimpleNamespace(policy=policy))
    dropped = Withheld(cut).prune([prediction, spoiler])
    expected = {"later": "shows_withheld_view"} if other == "new" else {prediction.id: "withheld_view_is_needed"}
    assert dropped == expected
