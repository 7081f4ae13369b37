"""Today's object questions through review, corrections, changed labels, exports and scoring."""

import json
import shutil

import pytest
from shapely import affinity
from shapely.geometry import shape

import geoexam as api
from geoexam.builders.stored_questions import open_facts
from geoexam.programs.evidence import Reading
from geoexam.release.export import FORMATS
from geoexam.review.settling import settle
from tests.support import town as drawn
from tests.support.kept import Exam, assert_cut_again_as_stored, keys, with_other_builders
from tests.support.releases import contents, questions_of
from tests.support.reviews import accept_all, record, waiting

SETTINGS = "[build]\nsets_per_task = 3\n[sam]\nassist = false\n[leakage]\nwaive = true\n"
NAMES = ("object_counting", "object_presence", "visual_grounding", "referring_expression_segmentation")
HOUSES = [house.outline for house in drawn.houses(seed=2)]


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    workspace = drawn.empty_workspace(folder := tmp_path_factory.mktemp("objects"), SETTINGS, object_edition=2)
    drawn.add_town(workspace, folder, seed=2, mottled=True)
    api.build(workspace, tasks=NAMES)
    questions = accept_all(workspace.root)
    assert {one.format for one in questions} == {"single_choice", "short_answer", "box", "mask"}
    assert any(len(one.images) == 2 for one in questions), "some have photographs of sites"
    return workspace.root, sorted(questions, key=lambda one: (one.level != "easy", one.id))


@pytest.fixture
def exam(reviewed, tmp_path, monkeypatch):
    """Its builders propose nothing, so that each question stands on its own."""
    root = shutil.copytree(reviewed[0], tmp_path / "workspace")
    with_other_builders(monkeypatch, root)
    return Exam(root, reviewed[1], tmp_path, NAMES)


def first(exam, task, format):
    """A question that is about some house, and that house."""
    for question in (one for one in exam.questions if (one.task, one.format) == (task, format)):
        if subjects := Reading(open_facts(question, exam.workspace.store.evidence)).truth.subjects:
            (label,) = (one for one in question.provenance.evidence.objects if one.id == subjects[-1].id)
            return question, next(one for one in HOUSES if drawn.lonlat(one).intersects(shape(label.geometry)))
    raise AssertionError(f"no {format} of {task}")


@pytest.mark.heavy
def test_unchanged_evidence_is_cut_again_exactly(reviewed):
    assert_cut_again_as_stored(reviewed[0])


@pytest.mark.heavy
def test_a_count_follows_its_labels_and_goes_back_to_review(exam):
    question, house = first(exam, "object_counting", "short_answer")
    exam.label([one for one in HOUSES if one != house], license="ODbL-1.0")
    answered = exam.answered_again(question)
    assert (answered.changed, answered.question.answer) == ("labels_changed", str(int(question.answer) - 1))
    costs = exam.build()
    assert question.id in {*costs.reopened.get("labels_changed", ()), *costs.lost.get("labels_changed", ())}
    accept_all(exam.root)
    untouched = {one.siblings for one in exam.questions} - {
        one.siblings for one in exam.questions if one.id in exam.showing(house)
    }
    assert (
        keys(one for one in exam.questions if one.siblings in untouched).items()
        <= keys(exam.release().values()).items()
    )


@pytest.mark.heavy
def test_nudged_labels_reopen_a_box_or_a_mask_only_if_its_target_moves(exam):
    """A roof that is named by its colour is outlined from the pixels."""
    exam.label([affinity.translate(one, 0.5) for one in HOUSES])
    costs, locate, fates = exam.build(), exam.workspace.store.evidence, set()
    for question in (one for one in exam.questions if one.format in ("box", "mask")):
        if now := exam.answered_again(question).question:
            was, moved = (Reading(open_facts(one, locate)).truth.outline for one in (question, now))
            fates.add((was.hausdorff_distance(moved) > 0.01, question.id in costs.reopened.get("labels_changed", ())))
    assert fates - {(True, True)} == {(False, False)}


@pytest.mark.heavy
def test_a_lost_choice_gets_another_view_under_the_same_marks(exam):
    question = next(one for one in exam.questions if one.options == ("Yes", "No") or one.options == ("No", "Yes"))
    siblings = [one for one in exam.questions if one.siblings == question.siblings]
    yes, no = sorted(siblings, key=lambda one: one.options["AB".index(one.answer)] == "No")
    labels = [shape(one.geometry) for one in yes.provenance.evidence.objects]
    exam.label([one for one in HOUSES if not any(label.intersects(drawn.lonlat(one)) for label in labels)])
    assert yes.id in exam.build().reopened["labels_changed"]
    (stand_in,) = (
        one for one in accept_all(exam.root) if one.provenance.evidence.program == yes.provenance.evidence.program
    )
    released = exam.release()
    assert (stand_in.question, stand_in.answer) == (yes.question, yes.answer)
    assert released[stand_in.id].siblings == released[no.id].siblings


@pytest.mark.heavy
@pytest.mark.parametrize("format", ["single_choice", "box"])
def test_a_rejected_question_is_replaced_again_and_again_and_its_siblings_stay(reviewed, tmp_path, format):
    exam = Exam(shutil.copytree(reviewed[0], tmp_path / "workspace"), reviewed[1], tmp_path, NAMES)
    rejected = next(one for one in exam.questions if one.format == format)
    api.reopen(exam.workspace, [rejected.id])
    record(exam.root, [rejected], "reject")
    (refill,) = waiting(exam.root)
    record(exam.root, [refill], "reject")
    (last,) = accept_all(exam.root)
    assert len({one.images for one in (rejected, refill, last)}) == 3 and last.question == rejected.question
    assert exam.release().keys() == keys([*exam.questions, last]).keys() - {rejected.id}


@pytest.mark.heavy
def test_corrections_of_a_count_a_box_and_a_stem_are_released_and_verify(exam):
    exam.build()
    (count, _), (box, _) = first(exam, "object_counting", "short_answer"), first(exam, "visual_grounding", "box")
    mask, _ = first(exam, NAMES[-1], "mask")
    left, top, right, bottom = box.answer
    taller, stem = (left, top, right, round(bottom + (bottom - top) * 0.6, 4)), f"Look closely. {mask.question}"
    api.reopen(exam.workspace, [count.id, box.id, mask.id])
    record(exam.root, [count], "correct", key="99")
    record(exam.root, [box], "correct", key=taller)
    record(exam.root, [mask], "correct", stem=stem)
    assert not settle(exam.workspace).refused
    accept_all(exam.root)
    released = exam.release()
    assert (released[count.id].answer, released[count.id].explanation) == ("99", None)
    assert released[box.id].answer == taller
    assert [one.question for one in released.values() if one.images == mask.images] == [stem]


@pytest.mark.heavy
def test_they_are_exported_scored_and_rebuilt_whatever_the_builders_propose(geoexam, exam, tmp_path):
    exam.build()
    assert keys(exam.release().values()) == keys(exam.questions)
    release = exam.root / "releases" / "1.0.0"
    for format in FORMATS:
        result = geoexam("export", release, "--format", format, "--out", tmp_path / format, "--json").json
        assert result["questions"] + sum(result["left_out"].values()) == len(exam.questions)
    shutil.copytree(release / "masks", tmp_path / "masks")
    rows = [{"id": one["id"], "response": one["answer"]} for one in questions_of(release)]
    (tmp_path / "replies.json").write_text(json.dumps(rows))
    assert geoexam("score", release, tmp_path / "replies.json", "--json").json["overall"] == 1
    stranger = api.init_from(tmp_path / "rebuild", tmp_path / "stranger").workspace
    (stranger.root / "builders" / "upgrade.py").write_text(f"# {stranger.root}")
    assert api.build(stranger, tasks=NAMES, locked=True).questions == 0
    again = api.cut_release(stranger, "1.0.0").folder
    assert questions_of(again) == questions_of(release)
    assert all(contents(again / part) == contents(release / part) for part in ("images", "masks", "evidence"))
