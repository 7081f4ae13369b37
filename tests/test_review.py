"""Review without a server. The verdicts are fixtures under fake accounts."""

import json
import shutil
from types import SimpleNamespace

import pytest

from geoexam import Drop, open_release, open_workspace
from geoexam.records import Batch, Spare
from geoexam.release.cut import preview
from geoexam.release.filters.review import review_gate
from geoexam.release.verify.reviews import review_problems
from geoexam.review.retracting import reopen
from geoexam.review.settling import settle
from geoexam.review.status import status
from geoexam.review.studio.annotations import verdict_of
from geoexam.review.studio.client import Studio
from geoexam.review.studio.screens import Ticket
from geoexam.review.verdicts.correcting import option_of, with_stem, worded
from geoexam.review.verdicts.entries import Correction, Lot, Verdict, content_of
from geoexam.review.verdicts.error_rates import error_rate, krippendorff_alpha
from geoexam.review.verdicts.ledger import Ledger, public_files, read_ledger
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.policy import Policy
from geoexam.settings.review import ReviewSettings
from tests.support import town as drawn
from tests.support.label_studio import results
from tests.support.processes import free_port
from tests.support.releases import assert_full_sets, contents, forge, key_text, manifest_of, questions_of
from tests.support.reviews import ACCOUNTS, accept_all, record, waiting

SETTINGS = drawn.in_edition("[build]\nsets_per_task = 2\n[leakage]\nwaive = true\n")


@pytest.fixture(scope="module")
def built(geoexam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    workspace = drawn.empty_workspace(folder, SETTINGS)
    drawn.add_town(workspace, folder, seed=2)  # A town that leaves spares.
    geoexam("build", "-C", workspace.root, "--task", "object_counting", "--task", "visual_grounding")
    return workspace.root


@pytest.fixture(scope="module")
def final(geoexam, built, tmp_path_factory):
    folder = shutil.copytree(built, tmp_path_factory.mktemp("final") / "workspace")
    accept_all(folder)
    geoexam("release", "1.0.0", "-C", folder)
    return folder


@pytest.fixture
def unreviewed(built, tmp_path):
    return shutil.copytree(built, tmp_path / "workspace")


@pytest.fixture
def released(final, tmp_path):
    return shutil.copytree(final, tmp_path / "workspace")


def sets_in(folder, task):
    """Each set's lineage, the one with most spares first."""
    lineages = [one for one in preview(open_workspace(folder)).mender.sets.values() if one.now[0].task == task]
    return sorted(lineages, key=lambda one: -sum(map(bool, one.spares)))


def with_a_spare(folder):
    lineage = sets_in(folder, "object_counting")[0]
    return next(one for one, spares in zip(lineage.now, lineage.spares, strict=True) if spares), lineage.now


def correct(folder, question, **change):
    record(folder, [question], "correct", **change)
    return settle(open_workspace(folder))


def patch(geoexam, folder, version="1.0.1"):
    accept_all(folder)
    geoexam("release", version, "-C", folder)
    geoexam("verify", version, "-C", folder)
    rows = questions_of(folder / "releases" / version)
    assert_full_sets(rows)
    return {row["id"]: row for row in rows}, geoexam("diff", "1.0.0", version, "-C", folder, "--json").json


def test_no_final_release_before_a_whole_set_is_accepted(geoexam, unreviewed):
    assert "No question has been reviewed" in geoexam("release", "1.0.0", "-C", unreviewed, expect=1).err
    record(unreviewed, waiting(unreviewed), accounts=ACCOUNTS[:1])
    assert "not yet admitted a whole set" in geoexam("release", "1.0.0", "-C", unreviewed, expect=1).err
    assert not (unreviewed / "releases").exists()


def test_a_release_and_the_public_ledger_name_no_account(final):
    assert manifest_of(final / "releases" / "1.0.0")["review"]["reviewers"] == 2
    published = {**contents(final / "releases"), **public_files(open_workspace(final))}
    assert not any(b"example.invalid" in content for content in published.values())
    reviews = questions_of(final / "releases" / "1.0.0")[0]["provenance"]["reviews"]
    assert [one["reviewer"] for one in reviews] == ["reviewer-1", "reviewer-2"]


def test_siblings_are_far_apart_and_disputes_come_first(unreviewed):
    queue = waiting(unreviewed)
    sets = len({one.siblings for one in queue})
    assert len({one.siblings for one in queue[:sets]}) == sets > 2
    record(unreviewed, queue[-1:], "accept", ACCOUNTS[:1])
    record(unreviewed, queue[-1:], "reject", ACCOUNTS[1:2], matched=False)
    assert waiting(unreviewed)[0] == queue[-1]
    record(unreviewed, queue[-1:], "accept", ACCOUNTS[1:2], matched=True)
    figures = status(open_workspace(unreviewed)).figures
    assert (figures.accepted, figures.blind_accuracy) == (1, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_a_spare_that_failed_in_one_set_is_offered_to_no_other(released, order):
    gone, siblings = with_a_spare(released)
    single = preview(open_workspace(released)).mender.lineage_of(gone).spares[siblings.index(gone)][0]
    others = tuple(
        worded(one, f"Look: {one.question}", one.options).model_copy(update={"siblings": "b"}) for one in siblings
    )
    also_gone = others[siblings.index(gone)]
    spare = Spare(single=single, stands_in_for=(gone.id, also_gone.id))
    batch = Batch(city=gone.city, task=gone.task, sets=(siblings, others)[::order], spares=(spare,))

    def uses():
        fresh = preview(open_workspace(released)).mender
        mended = Mender(fresh.policy, fresh.catalogue, fresh.locate).mend_batch(batch)
        return [one for members in mended.sets for one in members if one.images == single.images]

    record(released, [gone, also_gone], "reject")
    first, _ = uses()
    record(released, [first], "reject")
    assert not uses()


def test_a_rejected_question_is_replaced_by_a_spare_with_the_same_options(geoexam, released):
    gone, siblings = with_a_spare(released)
    record(released, [gone], "reject")
    (spare,) = waiting(released)
    assert (spare.question, spare.options, spare.answer) == (gone.question, gone.options, gone.answer)
    rows, changes = patch(geoexam, released)
    assert {"task": gone.task, "old": gone.id, "new": spare.id, "reason": "rejected in review"} in changes["changed"]
    assert {one["old"] for one in changes["changed"]} == {one.id for one in siblings}
    assert not changes["added"] and not changes["removed"] and gone.id not in rows
    assert manifest_of(released / "releases" / "1.0.1")["review"]["error_rate"]["errors"] == 1


def test_a_reopened_set_leaves_with_one_patch_and_returns_with_the_next(geoexam, released):
    question, siblings = with_a_spare(released)
    geoexam("review", "reopen", question.id[:8], "--reason", "a reader doubts it", "-C", released)
    geoexam("release", "1.0.1", "-C", released)
    errata = json.loads((released / "releases" / "1.0.1" / "errata.json").read_text())
    assert {one["old"]: one["new"] for one in errata} == {one.id: None for one in siblings}
    assert sum("a reader doubts it" in one["reason"] for one in errata) == 1
    _, changes = patch(geoexam, released, "1.0.2")
    assert not (changes["added"] or changes["removed"] or changes["changed"])


def test_a_corrected_key_is_replayed_by_verify(geoexam, released):
    question, siblings = with_a_spare(released)
    displaced = next(one for one in siblings if one != question)
    assert correct(released, question, key=displaced.answer).corrected == (question.id,)
    rows, _ = patch(geoexam, released)
    assert rows[question.id]["answer"] == displaced.answer and displaced.id not in rows
    (correction,) = rows[question.id]["provenance"]["evidence"]["corrections"]
    assert (correction["was"], correction["now"]) == (option_of(question), option_of(displaced))
    correction["was"] = "99"
    forge(released / "releases" / "1.0.1", list(rows.values()))
    assert "correction_of_another_key" in geoexam("verify", "1.0.1", "-C", released, expect=1).out


def test_a_true_count_changes_the_options_and_reopens_the_same_ground(geoexam, released):
    counting, boxes = (sets_in(released, task) for task in ("object_counting", "visual_grounding"))
    question = counting[0].now[0]
    settled = correct(released, question, count=14)
    open_ids = {one.id for one in waiting(released)}
    assert set(settled.reopened) < open_ids and len(open_ids) == len(counting[0].now) + len(settled.reopened)
    assert set(settled.reopened) < {one.id for lineage in boxes for one in lineage.now}
    rows, changes = patch(geoexam, released)
    (new,) = (one["new"] for one in changes["changed"] if one["old"] == question.id)
    assert key_text(rows[new]) == "14" == rows[new]["options"][-1]


def test_new_wording_goes_to_the_whole_set_and_needs_review_again(geoexam, released):
    siblings = sets_in(released, "visual_grounding")[0].now
    correct(released, siblings[0], stem="Where is it?")
    assert [one.question for one in waiting(released)] == ["Where is it?"] * len(siblings)
    _, changes = patch(geoexam, released)
    assert [one["reason"] for one in changes["changed"]] == ["reworded in review"] * len(siblings)


def test_a_correction_that_fails_a_check_is_a_rejection(released):
    question = sets_in(released, "visual_grounding")[0].now[0]
    assert correct(released, question, key=(0.5, 0.5, 0.51, 0.51)).refused == {question.id: "object_too_small"}
    assert question.id not in {one.id for one in preview(open_workspace(released)).questions}


def test_a_question_whose_correction_failed_can_be_reopened_and_corrected_anew(released):
    question = sets_in(released, "visual_grounding")[0].now[0]
    correct(released, question, key=(0.5, 0.5, 0.51, 0.51))
    reopen(open_workspace(released), [question.id])
    assert question in waiting(released) and not status(open_workspace(released)).refused_corrections
    assert correct(released, question, key=(0.4, 0.4, 0.41, 0.41)).refused == {question.id: "object_too_small"}
    assert question.id not in {one.id for one in preview(open_workspace(released)).questions}
    reopen(open_workspace(released), [question.id])
    record(released, [question])
    assert now_showing(released, question).answer == question.answer and not waiting(released)


def test_a_withdrawn_image_takes_all_that_shows_its_ground(geoexam, released):
    question, _ = with_a_spare(released)
    geoexam("withdraw", question.images[0], "0" * 16, "--reason", "private", "-C", released, expect=2)
    assert not read_ledger(open_workspace(released)).withdrawal_of(question)
    gone = geoexam("withdraw", question.images[0], "--reason", "private", "-C", released, "--json").json
    assert question.id in gone["questions"] and gone["releases"] == ["1.0.0"]
    rows, _ = patch(geoexam, released)
    assert rows.keys().isdisjoint(gone["questions"])
    for name in (question.images[0], question.provenance.chips[0].pixels):
        assert not any(
            name in path or name.encode() in data for path, data in contents(released / "releases" / "1.0.1").items()
        )


def test_a_clean_sample_admits_the_rest_and_a_faulty_one_does_not(geoexam, unreviewed):
    everything = waiting(unreviewed)
    (unreviewed / "geoexam.toml").write_text(f"{SETTINGS}[review]\nsample_share = 0.25\nmax_error_rate = 0.55\n")
    sample = waiting(unreviewed)
    assert len(sample) == 8 < len(everything) and waiting(unreviewed) == sample
    faulty = next(one for one in sample if one.task == "visual_grounding")
    record(unreviewed, [one for one in sample if one != faulty])
    record(unreviewed, [faulty], "reject")
    assert {one.task for one in waiting(unreviewed)} == {"visual_grounding"}
    geoexam("release", "1.0.0", "-C", unreviewed)
    counted = [one for one in everything if one.task == "object_counting"]
    assert manifest_of(unreviewed / "releases" / "1.0.0")["review"]["sampled"] == len(counted) - 4


def policy_of(question, decisions, lots=(), **settings):
    about = {"question": question.id, "content": content_of(question), "at": "2030"}
    votes = [Verdict(source=str(n), reviewer=str(n), decision=one, **about) for n, one in enumerate(decisions)]
    return Policy(Ledger([*votes, *lots]), ReviewSettings(**settings))


def test_what_settles_a_disagreement_and_what_is_never_sampled(built):
    question, other = preview(open_workspace(built)).questions[:2]
    assert policy_of(question, ["accept", "skipped", "invalid"]).standing(question) == "pending"
    assert policy_of(question, ["accept", "reject"]).standing(question) == "disputed"
    assert policy_of(question, ["accept", "reject", "accept"]).standing(question) == "accepted"
    assert policy_of(question, ["accept", "accept", "reject"], disagreement="reject").standing(question) == "rejected"
    assert policy_of(question, ["accept"] * 2).standing(question.model_copy(update={"answer": "Z"})) == "pending"
    lot = Lot(city="town", task=question.task, drawn=(content_of(question),), rest=(content_of(other),))
    policy = policy_of(question, ["accept"] * 2, [lot], sample_share=0.5, max_error_rate=0.96)
    assert policy.standing(other) == "sampled"
    assert policy.standing(other.model_copy(update={"method": "gpt_collaboration"})) == "pending"


def test_alpha_and_intervals_match_published_values():
    # The nominal example with missing values in Krippendorff's "Computing Krippendorff's Alpha-Reliability".
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert krippendorff_alpha(units) == pytest.approx(0.743, abs=5e-4)
    assert krippendorff_alpha(["11", "11"]) is None
    rate = error_rate(2, 20)
    assert (rate.low, rate.high) == pytest.approx((0.0123, 0.3170), abs=1e-4)


@pytest.mark.parametrize(
    ("format", "form", "expected"),
    [
        ("single_choice", {"answer": "A"}, {"decision": "invalid"}),
        ("single_choice", {"decision": "correct", "key": "A"}, {"decision": "invalid"}),
        ("single_choice", {"decision": "correct", "count": "many"}, {"decision": "invalid"}),
        ("single_choice", {"decision": "correct", "count": "02"}, {"key": "B", "count": None}),
        ("single_choice", {"decision": "accept", "answer": "B", "key": "B"}, {"matched": False, "key": None}),
        ("box", {"decision": "correct", "key": {"x": "left"}}, {"decision": "invalid"}),
        (
            "box",
            {"decision": "correct", "key": {"x": 50, "y": 10, "width": 20, "height": 40, "rotation": 90}},
            {"key": (0.1, 0.1, 0.5, 0.3)},
        ),
    ],
)
def test_annotations_are_checked(format, form, expected):
    ticket = Ticket(
        question="q", content="c", round=0, format=format, stem="?", options=("1", "2"), key="A", share=(1, 1)
    )
    verdict = verdict_of({"result": results(**form), "updated_at": "2030-01-01T00:00:00Z"}, ticket, "source", "someone")
    assert verdict.model_dump(include=set(expected)) == expected


def second_screen_verdict(format, key, form, share=(1, 1)):
    about = {"question": "q", "content": "c", "round": 0, "stem": "?", "options": ("1", "2"), "share": share}
    annotation = {"result": results(**form | {"decision": form.get("decision", "accept")}), "updated_at": "2030-01-01"}
    return verdict_of(annotation, Ticket(format=format, key=key, screen=2, **about), "source", "someone")


@pytest.mark.parametrize(
    ("format", "key", "form", "expected"),
    [
        ("single_choice", "A", {"pressed_3": 1, "pressed_2": 1, "pressed_1": 1}, {"answer": "B"}),
        ("single_choice", "A", {"shown": 1, "pressed_1": 1}, {"answer": None, "matched": None}),
        ("multi_choice", ("A",), {"answer": "B", "pressed_1": 2}, {"answer": ("A", "B")}),
        ("multi_choice", ("A",), {"decision": "correct", "key": "A"}, {"decision": "accept", "key": None}),
        ("single_choice", "A", {"decision": "reword", "stem": "?"}, {"decision": "reject"}),
        ("single_choice", "A", {"decision": "correct", "count": "many"}, {"decision": "reject"}),
        ("single_choice", "A", {"decision": "correct", "key": "count", "count": "1"}, {"decision": "accept"}),
    ],
)
def test_what_the_screen_cannot_check_still_counts(format, key, form, expected):
    verdict = second_screen_verdict(format, key, form)
    assert verdict.model_dump(include=set(expected)) == expected and bool(verdict.problem) == ("decision" in form)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"decision": "correct", "key": "B", "count": "7", "stem": "Hm"}, ("B", None, None)),
        ({"decision": "correct", "key": "count", "count": "7", "stem": "Hm"}, (None, 7, None)),
        ({"decision": "reword", "key": "count", "count": "7", "stem": "Hm"}, (None, None, "Hm")),
    ],
)
def test_a_field_that_has_left_the_screen_is_not_read(form, expected):
    verdict = second_screen_verdict("single_choice", "A", form)
    assert (verdict.key, verdict.count, verdict.stem) == expected


def test_an_own_box_on_the_second_image_does_not_cost_the_verdict():
    form = {"answer": {"x": 60, "y": 10, "width": 20, "height": 20}, "decision": "reject"}
    verdict = second_screen_verdict("box", (0.1, 0.1, 0.2, 0.2), form, share=(0.5, 1))
    assert (verdict.decision, verdict.answer) == ("reject", None)


def test_verify_checks_partial_review_and_takes_a_draft_that_does_not_state_it(geoexam, unreviewed):
    first, second, *rest = waiting(unreviewed)
    record(unreviewed, [first], "reject", ACCOUNTS[:1])
    record(unreviewed, [second], "accept", ACCOUNTS[:1], flags=("rigour",))
    geoexam("release", "0.1.0", "--draft", "-C", unreviewed)
    release = open_release("0.1.0", unreviewed)
    stated = release.manifest
    assert "2 are partly reviewed (1 with a verdict against)" in stated.gates["review"].detail

    def problems(gate=stated.gates["review"], **figures):
        manifest = stated.model_copy(
            update={"gates": {"review": gate}, "review": stated.review.model_copy(update=figures)}
        )
        return [one.message for one in review_problems(SimpleNamespace(manifest=manifest), release.questions)]

    silent = review_gate(["pending"] * (len(rest) + 2))
    assert not problems() and not problems(silent, unsettled=None, objected=None, flagged=None)
    assert "gate review" in problems(silent)[0] and problems(objected=(second.id,))[0].endswith("objected")


@pytest.mark.heavy
def test_a_missing_server_or_token_is_named(geoexam, built, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}"
    monkeypatch.delenv("LABEL_STUDIO_API_KEY", raising=False)
    assert "geoexam review serve" in geoexam("review", "push", "-C", built, expect=2).err
    assert "LABEL_STUDIO_API_KEY" in geoexam("review", "pull", "--url", url, "-C", built, expect=2).err
    assert "--public-url" in geoexam("review", "serve", "--public-url", "example.org", "-C", built, expect=2).err
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "fake")
    assert f"No Label Studio answers at {url}" in geoexam("review", "pull", "--url", url, "-C", built, expect=2).err


def test_a_rewording_keeps_every_blank(town):
    question = open_release("0.1.0", town).questions[0]
    blanks = {
        "format": "fill_blank",
        "question": "[BLANK1] lies by [BLANK2].",
        "answer": ("x1", "x2"),
        "siblings": None,
    }
    correction = Correction(question=question.id, content="", at="", reviewers=(), stem="Only [BLANK1] lies there.")
    with pytest.raises(Drop, match="wording_has_other_blanks"):
        with_stem(question.model_copy(update=blanks), correction)


def test_two_true_counts_in_one_set_both_stand(released):
    one, other, *_ = sets_in(released, "object_counting")[0].now
    record(released, [one], "correct", count=14)
    correct(released, other, count=20)
    keys = {
        question.images: option_of(question)
        for lineage in sets_in(released, "object_counting")
        for question in lineage.now
    }
    assert (keys[one.images], keys[other.images]) == ("14", "20")


def test_withdrawing_does_not_undo_a_rewording(geoexam, released):
    question = sets_in(released, "object_counting")[0].now[0]
    correct(released, question, stem="How many are outlined?")
    assert "new id" in geoexam("withdraw", question.id, "--reason", "test", "-C", released, expect=2).err
    geoexam("withdraw", question.images[0], "--reason", "test", "-C", released)
    now = [one for lineage in sets_in(released, "object_counting") for one in lineage.now]
    assert not any(one.siblings == question.siblings or one.images == question.images for one in now)
    assert any(one.question == "How many are outlined?" for one in now)


def now_showing(folder, question):
    return next((one for one in preview(open_workspace(folder)).questions if one.images == question.images), None)


def test_siblings_of_a_corrected_count_are_never_admitted_by_sample(unreviewed):
    (unreviewed / "geoexam.toml").write_text(f"{SETTINGS}[review]\nsample_share = 0.25\nmax_error_rate = 0.95\n")
    sample = waiting(unreviewed)
    miscounted = next(one for one in sample if one.task == "object_counting")
    record(unreviewed, [one for one in sample if one != miscounted])
    correct(unreviewed, miscounted, count=14)
    siblings = next(one.now for one in sets_in(unreviewed, "object_counting") if "14" in one.now[0].options)
    assert {one.id for one in siblings} <= {one.id for one in waiting(unreviewed)}
    lots = read_ledger(open_workspace(unreviewed)).of(Lot)
    assert {content_of(one) for one in siblings}.isdisjoint(one for lot in lots for one in (*lot.drawn, *lot.rest))


def test_a_correction_reversed_after_a_reopening_stays_reversed(geoexam, released):
    question, siblings = with_a_spare(released)
    second, third = [one.answer for one in siblings if one != question][:2]
    correct(released, question, key=second)
    reopen(open_workspace(released), [question.id])
    correct(released, now_showing(released, question), key=question.answer)
    rows, changes = patch(geoexam, released)
    assert rows[question.id]["answer"] == question.answer
    assert not (changes["added"] or changes["removed"] or changes["changed"])
    reopen(open_workspace(released), [question.id])
    assert correct(released, question, key=third).corrected == (question.id,)
    assert now_showing(released, question).answer == third


def test_reopening_an_old_id_reaches_the_reworded_question(released):
    reworded, sibling, *_ = sets_in(released, "visual_grounding")[0].now
    correct(released, reworded, stem="Where is it?")
    accept_all(released)
    reopen(open_workspace(released), [sibling.id])
    assert [(one.images, one.question) for one in waiting(released)] == [(sibling.images, "Where is it?")]


def test_a_question_whose_rewording_was_taken_back_can_be_withdrawn(geoexam, released):
    question = sets_in(released, "visual_grounding")[0].now[0]
    correct(released, question, stem="Where is it?")
    record(released, [question])
    assert geoexam("withdraw", question.id, "--reason", "test", "-C", released, "--json").json["questions"]


def test_a_push_keeps_a_task_that_was_answered_since_it_was_listed():
    answers = {
        "api/tasks/1/annotations/": [{"was_cancelled": False}],
        "api/tasks/2/annotations/": [{"was_cancelled": True}],
    }
    deleted = []
    studio = Studio(SimpleNamespace(tasks=SimpleNamespace(delete=deleted.append)), "", None, False)
    studio.get = answers.__getitem__
    assert [studio.remove_unanswered({"id": number}) for number in (1, 2)] == [False, True]
    assert deleted == ["2"]
