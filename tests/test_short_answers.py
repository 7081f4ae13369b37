"""Short answers, levels and explanations, through scoring, exports, the audit, review and releases."""

import base64
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from random import Random
from typing import get_args

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from geoexam import open_release, open_workspace, read_benchmark
from geoexam.answers.formats import format_named
from geoexam.answers.items import Benchmark, Item
from geoexam.builders.views import png
from geoexam.qc.audit import audit, audit_benchmark
from geoexam.qc.audit.gate import screen_items
from geoexam.qc.audit.page import SOLVERS
from geoexam.records import Format, ShortAnswer
from geoexam.release import summary
from geoexam.release.cut import preview
from geoexam.review.settling import settle
from geoexam.review.status import status
from geoexam.review.studio.annotations import verdict_of
from geoexam.review.studio.push import inline
from geoexam.review.studio.screens import Ticket, task_of, template
from tests.support import town as drawn
from tests.support.releases import contents, forge, manifest_of, questions_of
from tests.support.reviews import ACCOUNTS, accept_all, record, waiting
from tests.support.short_answers import KEYS, STEP, ask_counts_openly, release_of_every_kind

METRES = ShortAnswer(kind="number", unit="m", tolerance=0.1, relative=True)
COUNT = ShortAnswer(kind="count")
REPLIES = {"7": "seven", "340 m": "0.36 km", "2.5 km²": "Answer: 290 ha", "35%": "31", "E1": "cell e1"}
REPLIES |= {"B2, C4": "C4 and B2", "B, D, A, C": "B > D > A > C"}


@pytest.fixture(scope="module")
def release(town, tmp_path_factory):
    return release_of_every_kind(town, tmp_path_factory.mktemp("short") / "release")


def saved(folder, responses):
    (folder / "replies.json").write_text(json.dumps(responses))
    return folder / "replies.json"


@pytest.mark.parametrize("name", get_args(Format))
def test_each_format_has_its_module_and_its_screen(name):
    assert type(format_named(name)).__module__.endswith(f".{name}")
    assert template("question.xml", format=name).count('name="answer"') == 1


def test_scoring_choices_and_short_answers_loads_no_library_for_regions(release, tmp_path):
    script = (
        "import sys, geoexam as g; g.score(g.read_benchmark(sys.argv[1]), g.read_predictions(sys.argv[2])); "
        "print({'shapely', 'PIL', 'rasterio'} & set(sys.modules))"
    )
    replies = saved(tmp_path, {one["id"]: one["answer"] for one in questions_of(release)})
    assert subprocess.check_output([sys.executable, "-c", script, release, replies], text=True) == "set()\n"


def test_scores_are_grouped_and_picked_by_level(geoexam, release, tmp_path):
    questions = questions_of(release)
    replies = {one["id"]: REPLIES.get(one["answer"], one["answer"]) for one in questions}
    replies |= {one["id"]: "7 or 8" for one in questions if one.get("level") == "easy"}
    file = saved(tmp_path, replies)
    scores = geoexam("score", release, file, "--json").json
    assert {name: (one["score"], one["questions"]) for name, one in scores["levels"].items()} == {
        "easy": (0, 2),
        "hard": (1, 12),
    }
    assert (scores["questions"], scores["unparsed"]) == (15, 2)
    assert geoexam("score", release, file, "--level", "hard", "--json").json["overall"] == 1
    assert "\nhard " in geoexam("score", release, file).out
    assert "no medium question. It has: easy, hard" in geoexam("score", release, file, "--level=medium", expect=2).err
    assert "Did you mean 'hard'" in geoexam("score", release, file, "--level", "hrad", expect=2).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"provenance": None}, "has no `short_answer` rule"),
        ({"answer": "far"}, "its key 'far' is not a number, in m"),
        ({"short_answer": {"kind": "essay"}}, "rule is not valid"),
    ],
)
def test_a_short_answer_that_cannot_be_marked_is_named(geoexam, release, tmp_path, change, message):
    question = next(one for one in questions_of(release) if one["answer"] == "340 m")
    (tmp_path / "questions.json").write_text(json.dumps([question | change]))
    assert message in geoexam("score", tmp_path, saved(tmp_path, {question["id"]: "1"}), expect=2).err


def test_another_benchmarks_columns_of_the_same_names_are_left_alone(tmp_path):
    (tmp_path / "other.tsv").write_text(
        "index\tquestion\tA\tB\tanswer\tshort_answer\tlevel\tprovenance\n1\tWhat?\tsea\tland\tA\tsea\t3\tweb\n"
    )
    (item,) = read_benchmark(tmp_path / "other.tsv").items
    assert (item.format, item.key, item.rule, item.level) == ("single_choice", ("A",), None, None)


@pytest.mark.parametrize("format", ["choice", "vlrs", "vlmevalkit"])
def test_an_export_is_read_back_with_its_rules_and_levels(geoexam, release, tmp_path, format):
    assert not geoexam("export", release, "--format", format, "--out", tmp_path / "out", "--json").json["left_out"]
    original, items = read_benchmark(release).items, read_benchmark(tmp_path / "out").items
    assert sorted(repr((one.format, one.key, one.rule, one.level)) for one in items) == sorted(
        repr((one.format, one.key, one.rule, one.level)) for one in original
    )
    replies = saved(tmp_path, {one.id: REPLIES.get(one.key[0], one.key[0]) for one in items})
    assert geoexam("score", tmp_path / "out", replies, "--json").json["overall"] == 1


@pytest.mark.parametrize("format", ["choice", "vlrs", "vlmevalkit", "lmms-eval", "hf", "stac"])
def test_explanations_are_exported_and_held_back_with_the_keys(geoexam, release, tmp_path, format):
    def exported(name, *options):
        geoexam("export", release, "--format", format, "--out", tmp_path / name, *options)
        tables = (pq.read_table(file).drop_columns("images") for file in (tmp_path / name).rglob("*.parquet"))
        texts = (text for file, text in contents(tmp_path / name).items() if not file.endswith(".parquet"))
        return repr([*texts, *(table.to_pylist() for table in tables)])

    whole, held = exported("whole"), exported("held", "--hold-back")
    assert "The test steps" in whole and "The test steps" not in held and "The dev steps" in held
    assert held.count("relative") == whole.count("relative") >= 2 * len(KEYS)


def test_an_export_picks_levels(geoexam, release, without_levels, tmp_path):
    def export(source, format, *options, expect=0):
        return geoexam("export", source, "--format", format, "--out", tmp_path / "out", *options, expect=expect)

    assert "no levels" in export(without_levels, "hf", "--level=easy", expect=2).err
    assert "Leave out --level" in export(release, "rebuild", "--level=easy", expect=2).err
    assert "Only the easy questions" in export(release, "hf", "--level=easy").out
    (row,) = pq.read_table(tmp_path / "out" / "data" / "test.parquet").to_pylist()
    assert (row["level"], row["answer"], row["explanation"]) == ("easy", "7", ["=The test steps.", "Done."])
    assert row["prompt"].endswith('"Answer:" and then a whole number.')


def test_lmms_evals_functions_mark_by_the_rule_without_geoexam(geoexam, release, tmp_path):
    geoexam("export", release, "--format", "lmms-eval", "--out", tmp_path / "out")
    (task,), (table,) = ((tmp_path / "out").rglob(f"*dev_short_answer.{end}") for end in ("yaml", "parquet"))
    assert "utils.mark_by_rule" in task.read_text() and "metric: accuracy" in task.read_text()
    docs = pq.read_table(table).drop_columns("images").to_pylist()
    pairs = [(doc, reply) for doc in docs for reply in (REPLIES[doc["answer"]], "9 or B")]
    script = (
        "import json, runpy, sys; mark = runpy.run_path(sys.argv[1])['mark_by_rule']; "
        "print([mark(doc, [reply])['accuracy'] for doc, reply in json.load(sys.stdin)])"
    )
    command = [sys.executable, "-I", "-S", "-c", script, tmp_path / "out" / "utils.py"]
    assert json.loads(subprocess.check_output(command, input=json.dumps(pairs), text=True)) == [1, 0] * len(KEYS)


def balanced(sets, seed=0, task="open"):
    """Each wording has its own few keys, so that knowing the stem does better than any constant reply."""
    rng, items = Random(seed), []
    for number in range(sets):
        family = number % 6
        rule, keys = (
            (COUNT, [str(4 * family + n) for n in range(3)]),
            (METRES, [f"{100 * 2 ** (family + n)} m" for n in range(4)]),
            (ShortAnswer(kind="order", names=tuple("ABC")), ["A, B, C", "C, A, B", "B, A, C"]),
        )[family % 3]
        for key in rng.sample(keys, rng.randint(2, len(keys))):
            id = f"{rng.getrandbits(64):016x}"
            one = Item(id, task, "short_answer", f"Family f{family}?", key=(key,), siblings=str(number), rule=rule)
            items.append(replace(one, images=(f"{rng.getrandbits(64):016x}.png",), sizes=((512, 512),), level="hard"))
    return sorted(items, key=lambda item: item.id)


def flagged_by(result):
    return {name for task in result.tasks for name, solver in task.solvers.items() if solver.flagged}


@pytest.mark.parametrize("sets", [1, 2, 7, 30, 150])
def test_balanced_sets_are_neither_flagged_nor_pruned(tmp_path, sets):
    items = balanced(sets, seed=sets)
    verdict = screen_items(items)
    assert verdict.passed and not verdict.drop and not verdict.before.lint
    assert verdict.before.tasks[0].solvers.keys() <= SOLVERS.keys()
    unnamed = Benchmark("vlrs", tmp_path, tuple(replace(item, siblings=None) for item in items))
    assert not audit_benchmark(unnamed).flagged


def test_chance_is_the_best_constant_reply_which_need_be_no_key():
    keys = ["100 m", "120 m", "500 m", "900 m"]  # 109 m is right for the first two.
    result = audit([Item(key, "open", "short_answer", "How far?", key=(key,), rule=METRES) for key in keys])
    assert result.tasks[0].chance == 0.5


def test_leaks_of_short_answers_are_caught():
    sized = [replace(item, sizes=((500 + sum(map(ord, item.key[0])), 512),)) for item in balanced(60)]
    assert flagged_by(audit(sized)) == {"image_size"}
    told = [
        Item(str(n), "open", "short_answer", f"How many w{n % 8}?", key=(str(n % 8),), rule=COUNT) for n in range(64)
    ]
    assert "answer_from_stem" in flagged_by(audit(told))
    worded = [replace(item, stem=f"Take {item.id}: {item.key[0]} or so") for item in told]
    assert "language_model" in flagged_by(audit(worded, ask=lambda prompt: prompt.split(": ")[1][0]))
    sound = balanced(30)
    verdict = screen_items([*sound, *told])
    assert verdict.drop and verdict.drop.keys().isdisjoint(item.id for item in sound)


def test_the_lint_finds_a_usual_answer_and_a_name_that_is_not_offered():
    usual = [Item(str(n), "open", "short_answer", "How many?", key=(str(n * (n > 7)),), rule=COUNT) for n in range(12)]
    stray = Item("s", "dots", "short_answer", "Which?", key=("C",), rule=ShortAnswer(kind="name", names=("A", "B")))
    assert [fault.kind for fault in audit([*usual, stray]).lint] == ["key_not_offered", "usual_answer"]


def test_a_level_that_tells_the_key_is_caught():
    rng = Random(0)
    levels = [rng.choice(["easy", "hard"]) for _ in range(80)]
    items = [
        Item(f"{rng.random()}", "task", "single_choice", "?", ("x", "y"), ("AB"[level == "hard"],), level=level)
        for level in levels
    ]
    assert flagged_by(audit(items)) == {"level"}


CELLS = ShortAnswer(kind="names", names=("A1", "B2", "C4"))


@pytest.mark.parametrize(
    ("rule", "key", "form", "expected"),
    [
        (METRES, "340 m", {"answer": "0.36 km"}, {"answer": "360 m", "matched": True}),
        (METRES, "340 m", {"answer": "300 or 340"}, {"answer": "300 or 340", "matched": False, "decision": "accept"}),
        (METRES, "340 m", {"key": "1.2km"}, {"decision": "correct", "key": "1200 m"}),
        (METRES, "340 m", {"key": "350"}, {"problem": "it is marked as a correction, and changes nothing"}),
        (METRES, "340 m", {"key": "far"}, {"problem": "its key is not a number, in m"}),
        (METRES, "340 m", {"key": "-5"}, {"problem": "its key, -5 m, cannot be measured"}),
        (COUNT, "3", {"count": "4"}, {"decision": "invalid"}),
        (CELLS, "B2, C4", {"answer": "c4 b2", "key": "c4\na1"}, {"matched": True, "key": "A1, C4"}),
        (CELLS, "B2, C4", {"key": "B2, D9"}, {"problem": "its key names D9, which the image does not offer"}),
    ],
)
def test_what_a_reviewer_types_is_judged_by_the_rule(rule, key, form, expected):
    about = {"question": "q", "content": "c", "round": 0, "stem": "?", "options": (), "share": (1, 1)}
    ticket = Ticket(format="short_answer", key=key, rule=rule, **about)
    decision = "accept" if form.keys() == {"answer"} else "correct"
    results = [{"from_name": name, "value": {"text": [text]}} for name, text in form.items()]
    results.append({"from_name": "decision", "value": {"choices": [decision]}})
    verdict = verdict_of({"result": results, "updated_at": "2030-01-01T00:00:00Z"}, ticket, "source", "someone")
    assert verdict.model_dump(include=set(expected)) == expected


@pytest.fixture(scope="module")
def built(geoexam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    workspace = drawn.empty_workspace(folder, "[build]\nsets_per_task = 2\n[leakage]\nwaive = true\n")
    drawn.add_town(workspace, folder, seed=2)  # A town that leaves spares.
    geoexam("build", "-C", workspace.root, "--task", "object_counting", "--task", "visual_grounding")
    return workspace.root


@pytest.fixture(scope="module")
def without_levels(geoexam, built, tmp_path_factory):
    folder = shutil.copytree(built, tmp_path_factory.mktemp("plain") / "workspace")
    geoexam("release", "0.1.0", "--draft", "-C", folder)
    return folder / "releases" / "0.1.0"


@pytest.fixture
def home(built, tmp_path, monkeypatch):
    ask_counts_openly(monkeypatch)
    return shutil.copytree(built, tmp_path / "workspace")


def with_a_spare(folder):
    lineages = preview(open_workspace(folder)).mender.sets.values()
    lineage = next(one for one in lineages if one.now[0].level and any(one.spares))
    return next(one for one, spares in zip(lineage.now, lineage.spares, strict=True) if spares), lineage.now


def test_a_release_counts_and_picks_levels(geoexam, home, without_levels):
    assert "no medium question" in geoexam("release", "0.1.0", "--draft", "--level=medium", "-C", home, expect=2).err
    geoexam("release", "0.1.0", "--draft", "-C", home)
    assert "Levels:" in geoexam("release", "0.2.0", "--draft", "--level", "hard", "-C", home).out
    whole, hard = (open_release(version, home) for version in ("0.1.0", "0.2.0"))
    assert hard.questions == [one for one in whole.questions if one.level == "hard"]
    assert list(whole.manifest.counts.levels) == ["easy", "hard"] and hard.manifest.levels == ("hard",)
    assert summary.count(hard.questions) == hard.manifest.counts
    assert "- Levels: easy " in (whole.folder / "README.md").read_text()
    assert "left out with its set: other level" in geoexam("diff", "0.1.0", "0.2.0", "-C", home).out
    question = hard.questions[0]
    shown = geoexam("trace", question.id, "-C", home, expect=1).out  # The task itself computes a choice.
    assert f"{question.answer}, within 0.4" in shown and f"Explanation: {STEP.format(question.answer)}" in shown
    assert "levels" not in manifest_of(without_levels)["counts"]


def test_diff_reports_a_new_level_rule_or_explanation(geoexam, release, tmp_path):
    other, questions = shutil.copytree(release, tmp_path / "other"), questions_of(release)
    questions[1]["level"], questions[2]["explanation"], questions[3]["answer"] = "medium", ["Other."], "4 km²"
    questions[4]["provenance"]["evidence"]["short_answer"]["tolerance"] = 8
    forge(other, questions)
    assert [one["reason"] for one in geoexam("diff", release, other, "--json").json["changed"]] == [
        "level easy is now medium",
        "its explanation changed",
        "key 2.5 km², within 0.5 km² is now 4 km², within 0.5 km²",
        "the rule that marks it changed",
    ]


def test_a_reviewer_gets_the_rule_and_with_the_key_its_explanation(home):
    question, _ = with_a_spare(home)
    task = task_of(question, preview(open_workspace(home)).mender, lambda name, picture: name)
    assert Ticket.model_validate(task["meta"]["geoexam"]).rule == question.provenance.evidence.short_answer
    assert task["data"]["notes"].startswith(question.explanation[0]) and question.level in task["data"]["notes"]


def test_wide_views_fit_in_a_request():
    noise = np.random.default_rng(0).integers(90, 140, (2048, 4096, 3), np.uint8)
    address = inline(picture := png(noise))
    assert len(address) < len(picture) and inline(png(noise[:64])).startswith("data:image/png")
    assert Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).size == (4096, 2048)


def test_reviewers_agree_within_the_tolerance(home):
    questions = [one for one in waiting(home) if one.level]
    for question in questions:
        for account, off in zip(ACCOUNTS, (-0.3, 0.3), strict=False):
            record(home, [question], accounts=[account], answer=str(int(question.answer) + off), matched=True)
    assert status(open_workspace(home)).figures.answer_agreement == 1


def test_a_corrected_key_is_replayed_and_loses_its_explanation(geoexam, home):
    accept_all(home)
    geoexam("release", "1.0.0", "-C", home)
    question, siblings = with_a_spare(home)
    for account, key in zip(ACCOUNTS, ("40", "40.3"), strict=False):
        record(home, [question], "correct", [account], key=key)
    assert settle(open_workspace(home)).corrected == (question.id,)
    accept_all(home)
    geoexam("release", "1.0.1", "-C", home)
    after = {one.id: one for one in open_release("1.0.1", home).questions}
    corrected = after[question.id]
    assert (corrected.answer, corrected.explanation, corrected.level) == ("40", None, question.level)
    assert preview(open_workspace(home)).mender.truth_of(corrected)[1].label == "40"
    assert all(after[one.id].explanation == one.explanation for one in siblings if one != question)
    assert "key corrected in review" in geoexam("diff", "1.0.0", "1.0.1", "-C", home).out


def test_keys_that_the_rule_tells_apart_settle_nothing(home):
    question, _ = with_a_spare(home)
    for account, key in zip(ACCOUNTS, ("40", "41"), strict=False):
        record(home, [question], "correct", [account], key=key)
    assert not settle(open_workspace(home)).corrected


@pytest.mark.parametrize(
    "fault", ["same_answer_as_a_sibling", "key_does_not_fit_the_question", "wording_drops_the_tolerance"]
)
def test_a_correction_that_would_spoil_the_set_is_refused(home, fault):
    question, siblings = with_a_spare(home)
    near = f"{next(one for one in siblings if one != question).answer}.5"
    change = {"same": {"key": near}, "key": {"key": "many"}, "wording": {"stem": "How many?"}}[fault.split("_")[0]]
    record(home, [question], "correct", **change)
    assert settle(open_workspace(home)).refused == {question.id: fault}


def test_two_siblings_are_not_corrected_to_one_key(home):
    _, siblings = with_a_spare(home)
    record(home, siblings[:2], "correct", key="40")
    assert list(settle(open_workspace(home)).refused.values()) == ["same_answer_as_a_sibling"]


def test_a_spare_has_its_own_explanation_and_the_sets_level_and_format(home):
    accept_all(home)
    gone, _ = with_a_spare(home)
    record(home, [gone], "reject")
    (spare,) = waiting(home)
    assert spare.images != gone.images and spare.explanation == ("A spare's own.",)
    assert (spare.format, spare.level, spare.answer) == ("short_answer", gone.level, gone.answer)


@pytest.mark.heavy
def test_the_gallery_filters_by_level_and_hides_explanations_with_the_keys(geoexam, home, browser):
    geoexam("release", "0.1.0", "--draft", "-C", home)
    hard = [one for one in open_release("0.1.0", home).questions if one.level == "hard"]
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.goto((home / "releases" / "0.1.0" / "report.html").as_uri())
    page.select_option("#level", "hard")
    page.wait_for_selector(".explanation")
    assert sorted(page.locator(".explanation").all_inner_texts()) == sorted(one.explanation[0] for one in hard)
    page.uncheck("#show-keys")
    assert not page.locator(".explanation").first.is_visible()
    page.close()
