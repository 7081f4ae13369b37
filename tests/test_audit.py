import json
import re
import shutil
import tracemalloc
from dataclasses import replace
from random import Random

import pytest

from geoexam.answers.items import Benchmark, Item
from geoexam.qc.audit import audit, audit_and_prune, audit_benchmark
from geoexam.qc.audit.gate import screen_items
from geoexam.qc.audit.page import SOLVERS
from geoexam.qc.audit.paper import Paper
from geoexam.qc.audit.solvers import solvers_for
from geoexam.release.folder import open_release
from geoexam.scoring.readers import read_benchmark
from tests.support.exams import PLACES, box_at, fair, perfect_sets, write_release
from tests.support.processes import ROOT


def place(item):
    return "ABCD".index(item.key[0])


def reworded(item, right, wrong):
    others = iter(wrong)
    return replace(item, options=tuple(right if at == place(item) else next(others) for at in range(4)))


def flagged_by(result):
    return {name for task in result.tasks for name, solver in task.solvers.items() if solver.flagged}


BIASES = {
    "position": lambda item, row: replace(item, key=("C",)),
    "option_text": lambda item, row: reworded(item, "not there", item.options),
    "numeric_rank": lambda item, row: reworded(item, f"{row * 9 + 3} m", [f"{row * 9 + n} m" for n in (1, 5, 7)]),
    "length": lambda item, row: reworded(item, f"{item.id}{row}", item.options),
    "stem_overlap": lambda item, row: replace(item, stem=f"Is the {item.options[place(item)]} what it shows?"),
    "option_overlap": lambda item, row: reworded(item, f"p{row} q{row} r{row}", [f"{c}{row} {c}x {c}y" for c in "pqr"]),
    "text_classifier": lambda item, row: reworded(item, f"likely x{row}", [f"{w} x{row}" for w in item.options]),
    "ids": lambda item, row: replace(item, id=f"q{row * 4 + place(item)}"),
    "file_names": lambda item, row: replace(item, images=(f"{item.options[place(item)]}_{row}.png",)),
    "image_size": lambda item, row: replace(item, sizes=((256 + place(item), 256),)),
    "row_order": lambda item, row: replace(item, key=("ABCD"[row % 4],)),
}


@pytest.mark.parametrize("solver", BIASES)
def test_a_bias_planted_in_half_of_a_task_is_caught_by_its_solver(solver):
    rng = Random(1)
    biased = [BIASES[solver](item, row) if rng.random() < 0.5 else item for row, item in enumerate(fair(160))]
    result = audit([*biased, *fair(40, seed=2, task="sound")])
    assert solver in flagged_by(result)
    assert result.flagged == ["scene_classification"]
    assert flagged_by(result) <= SOLVERS.keys()


def test_a_leak_in_the_text_is_not_laid_to_the_metadata():
    result = audit([BIASES["option_text"](item, 0) for item in fair()])
    assert flagged_by(result).isdisjoint({"ids", "file_names", "image_size", "row_order"})


def test_boxes_that_the_stem_gives_away_are_caught():
    rng = Random(0)
    items = [Item(str(row), "boxes", "box", f"Find the {rng.choice(PLACES[:4])}") for row in range(60)]
    assert audit([replace(item, corners=box_at(rng.random() * 0.8, rng.random() * 0.8)) for item in items]).passed
    for spot in (lambda item: 0.4, lambda item: PLACES.index(item.stem[9:]) * 0.25):
        assert flagged_by(audit([replace(item, corners=box_at(spot(item), 0.4)) for item in items])) == {
            "box_from_stem"
        }


def test_the_nearest_stems_are_found_without_holding_every_pair():
    count = 3000
    items = [Item(str(row), "boxes", "box", f"Find {PLACES[row % 4]}", corners=box_at(0, 0)) for row in range(count)]
    tracemalloc.start()
    solvers_for(Paper(items))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * count**2


def test_the_free_form_formats_are_audited():
    rng = Random(0)
    words = [rng.choice(PLACES[:6]) for _ in range(60)]
    truths = [rng.choice(["True", "False"]) for _ in range(60)]
    sound = [
        *(Item(f"t{n}", "truth", "true_false", f"A {words[n]} grew by {n} m.", key=(truths[n],)) for n in range(60)),
        *(Item(f"f{n}", "blank", "fill_blank", f"{words[n]} [BLANK1]", key=(rng.choice(PLACES),)) for n in range(60)),
        *(replace(item, format="multi_choice", key=tuple(rng.sample("ABCD", 2))) for item in fair(60, task="multi")),
    ]
    assert audit(sound).passed
    plant = {
        "truth": lambda item: replace(item, stem=f"Only {item.stem}" if item.key == ("False",) else item.stem),
        "blank": lambda item: replace(item, key=(item.stem[:5],)),
        "multi": lambda item: replace(item, key=("A", rng.choice("BCD"))),
    }
    assert audit([plant[item.task](item) for item in sound]).flagged == ["blank", "multi", "truth"]


def test_a_language_model_is_one_more_solver():
    items = fair(40)
    knowledge = {item.stem: item.key[0] for item in items}
    knowing = audit(items, ask=lambda prompt: f"The answer is {knowledge[prompt.splitlines()[1]]}.")
    assert flagged_by(knowing) == {"language_model"}
    assert audit(items, ask=lambda prompt: "I need the image.").tasks[0].solvers["language_model"].score == 0.25


def test_perfect_sets_score_exactly_chance_and_hide_no_leak(tmp_path):
    sets = perfect_sets(40)
    for items in (sets, [replace(item, siblings=None) for item in sets]):
        result = audit_benchmark(Benchmark("choice", tmp_path, tuple(items)))
        assert {result.tasks[0].solvers[name].score for name in ("position", "option_text", "text_classifier")} == {
            0.25
        }
        assert (result.passed, result.tasks[0].sets) == (True, 40)
    assert "position" in flagged_by(audit([*sets, *(replace(item, key=("A",)) for item in fair(20, seed=5))]))
    assert "position" in flagged_by(audit([replace(item, key=("A",)) for item in sets]))
    assert flagged_by(audit(sorted(sets, key=lambda item: (item.siblings, item.key)))) == {"row_order"}


def test_the_audit_is_seeded():
    assert audit(fair(30)) == audit(fair(30)) != audit(fair(30), seed=1)


def test_tiny_and_unusable_tasks_do_not_end_the_audit():
    lone = [fair(1)[0], Item("b", "box", "box", "", corners=box_at(0, 0)), Item("f", "f", "fill_blank", "", key=("x",))]
    result = audit([*lone, Item("m", "masks", "mask", "Which?", key=("m.png",))])
    assert (result.passed, len(result.tasks), result.unsolved) == (True, 3, {"masks": 1})
    assert audit([]).tasks == ()


def test_lint(tmp_path):
    items = [replace(item, options=(*item.options, "Can't judge"), sizes=()) for item in fair(40)]
    items[0] = replace(items[0], options=("Lake", "lake.", "x", "y"))
    items[1] = replace(items[1], key=("F",))
    items[2] = replace(items[2], key=())
    items[3] = replace(items[3], id=items[4].id)
    items += [Item(f"f{n}", "blanks", "fill_blank", "[BLANK1]", key=("water",), sizes=((1, 1),)) for n in range(10)]
    found = {fault.kind: fault for fault in audit_benchmark(Benchmark("choice", tmp_path, tuple(items))).lint}
    kinds = ("repeated_option", "key_not_offered", "no_key", "repeated_id")
    assert [found.pop(kind).question for kind in kinds] == [item.id for item in items[:4]]
    assert "can't judge" in found["never_right"].detail
    assert found.keys() == {"never_right", "usual_blank", "missing_image"}


def test_choice_subset_is_flagged(geoexam, shared, tmp_path):
    result = geoexam("audit", shared / "choice-subset", "--json", "--out", tmp_path, expect=1).json
    expected = {"hallucination_detection", "object_presence", "object_counting", "change_detection", "image_caption"}
    assert expected <= set(result["flagged"])
    assert sum(fault["kind"] == "repeated_option" for fault in result["lint"]) == 6


@pytest.mark.heavy
def test_choice_subset_with_random_keys_is_not_flagged(shared):
    benchmark = read_benchmark(shared / "choice-subset")
    clean = 0
    for seed in range(20):
        rng = Random(seed)
        items = [replace(one, key=(rng.choice([*one.choices]),)) if one.options else one for one in benchmark.items]
        result = audit_benchmark(replace(benchmark, items=tuple(items)), seed=seed)
        clean += not result.flagged and all(fault.kind != "never_right" for fault in result.lint)
    assert clean >= 19


def test_the_demo_needs_its_images(geoexam, demo_release, tmp_path):
    result = geoexam("audit", demo_release, "--json", "--out", tmp_path).json
    assert (result["flagged"], result["lint"], result["unsolved"]) == ([], [], {})
    for task in result["tasks"]:
        if task["format"] == "single_choice":
            assert task["solvers"]["text_classifier"]["excess"] == task["solvers"]["position"]["excess"] == 0
    verdict = audit_and_prune(open_release(demo_release).questions)
    assert (verdict.passed, verdict.drop) == (True, {})


def test_the_page_is_never_written_in_a_release(geoexam, tmp_path, monkeypatch):
    release = shutil.copytree(ROOT / "tests" / "fixtures" / "format-2" / "releases" / "1.0.0", tmp_path / "0.1.0")
    monkeypatch.chdir(release / "images")
    for _ in range(2):
        assert geoexam("audit", "..", "--json").json["page"] == str(tmp_path / "audit-0.1.0.html")
    assert "inside the release" in geoexam("audit", "..", "--out", "page.html", expect=2).err
    (tmp_path / "notes.html").write_text("mine")
    assert "not the page of an audit" in geoexam("audit", "..", "--out", tmp_path / "notes.html", expect=2).err
    geoexam("verify", release)
    (release / json.loads((release / "questions.json").read_text())[0]["images"][0]).unlink()
    assert "Missing image" in geoexam("audit", "..", expect=1).out


def test_a_release_drops_whole_sets(town):
    questions = open_release("0.1.0", town).questions
    assert audit_and_prune(questions).drop == {}
    first = next(question for question in questions if question.options)
    faulty = [one.model_copy(update={"answer": "H"}) if one is first else one for one in questions]
    verdict = audit_and_prune(faulty, mask_bounds=lambda question: (0, 0, 0.1, 0.1))
    assert {id for id, reason in verdict.drop.items() if reason == "key_not_offered"} == {
        one.id for one in questions if one.siblings == first.siblings
    }


def test_pruning_brings_a_leaking_task_to_chance_and_leaves_the_others():
    biased = [BIASES["length"](item, row) if row % 5 < 2 else item for row, item in enumerate(fair(400))]
    items = [*Random(0).sample(biased, 400), *perfect_sets(10, seed=3, task="sound")]
    verdict = screen_items(items)
    assert (verdict.before.flagged, verdict.passed) == (["scene_classification"], True)
    assert verdict.drop.keys() <= {item.id for item in biased}
    assert 120 < len(verdict.drop) < 240
    assert 0.4 < verdict.held_out.questions / (400 - len(verdict.drop)) < 0.6
    assert abs(verdict.after.tasks[0].solvers["length"].excess) < 0.1
    assert "had been left out" in verdict.summary


def test_pruning_takes_leaking_sets_whole_and_keeps_perfect_ones():
    sound = perfect_sets(20)
    leaking = [replace(item, key=("A",)) for item in perfect_sets(20, seed=1)]
    verdict = screen_items(sorted([*sound, *leaking], key=lambda item: item.id))
    assert (verdict.passed, verdict.drop.keys()) == (True, {item.id for item in leaking})


def test_what_still_leaks_after_one_pruning_is_reported():
    rng = Random(0)
    verdict = screen_items([replace(item, key=(rng.choice("AAB"),)) for item in fair(400)])
    assert verdict.drop
    assert verdict.leaking == ("scene_classification",) == tuple(verdict.held_out.flagged)
    assert "beat chance in scene_classification" in verdict.summary


@pytest.mark.heavy
def test_the_page_plots_each_task_and_keeps_text_as_text(geoexam, browser, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    items = [*(replace(item, key=("A",)) for item in fair(40, task=name)), *fair(40, seed=1)]
    result = geoexam("audit", write_release(tmp_path / "r", items), "--out", tmp_path, "--json", expect=1).json
    page = browser.new_page()
    page.goto(f"file://{result['page']}")
    assert page.locator("#tasks tr.flagged a").all_inner_texts() == [name]
    assert (page.locator("img").count(), page.locator("figure svg").count()) == (0, 2)
    dot, band = (page.locator(f"#tasks tr.flagged {shape}").bounding_box() for shape in ("circle", ".luck"))
    assert dot["x"] > band["x"] + band["width"]
    assert f"beat chance by more than luck in {name}" in page.inner_text(".verdict")
    assert not page.locator("#too-small").count()


@pytest.mark.heavy
def test_the_page_warns_of_small_tasks_and_names_the_solvers_not_tried(geoexam, page, tmp_path):
    items = [*fair(40), *(replace(item, key=("A",)) for item in fair(2, seed=1, task="tiny"))]
    result = geoexam("audit", write_release(tmp_path / "r", items), "--out", tmp_path, "--json", expect=1).json
    page.goto(f"file://{result['page']}")
    assert re.match("No solver .* beat chance by more than luck", page.inner_text(".verdict"))
    assert "1 of the 2 rows" in page.inner_text("#too-small")
    assert page.locator("#tasks tr:has(.small) a").all_inner_texts() == ["tiny"]
    untried = page.inner_text("#not-tried")
    assert "language model" in untried and "first date" in untried and "position" not in untried
    assert "No: no model was named" in page.inner_text("#solvers tr:has-text('language model')")
