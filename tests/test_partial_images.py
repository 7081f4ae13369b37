"""The audit's solvers that see only the marks, a thumbnail or one date, and the gate that they make."""

import base64
import io
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from geoexam.answers.items import corners_of
from geoexam.qc.audit import audit_benchmark, auditing
from geoexam.qc.audit.auditing import Auditor
from geoexam.qc.audit.gate import screen_items
from geoexam.qc.audit.page import SOLVERS
from geoexam.qc.audit.partial_images import ShownImage, partly, read_picture
from geoexam.records import ShortAnswer
from geoexam.release.filters import blind_audit
from geoexam.scoring.readers import read_benchmark
from tests.support.exams import with_options, write_release
from tests.support.pictured import QUARTERS, SIDE, boxed, flagged_solvers, glimpses, ground, key_of, sets, two_dates
from tests.support.releases import manifest_of, questions_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def only_images(monkeypatch):
    """Spares the time of the solvers that read text, and of most draws."""
    monkeypatch.setattr(auditing, "DRAWS", 499)
    monkeypatch.setattr(auditing, "solvers_for", lambda *_: {})


def audited(items, seen):
    return Auditor(0, None, seen).audit(items)


def encoded(rgb, format):
    Image.fromarray(rgb).save(content := io.BytesIO(), format, quality=90)
    return content.getvalue()


def test_marks_that_tell_by_place_size_or_shape_are_caught_and_others_are_not(rng, only_images):
    tasks = ("place", "size", "shape", "random", "alike", "unmarked")
    items = [item for seed, task in enumerate(tasks) for item in sets(task, seed=seed)]

    def draw(item):
        if item.task == "unmarked":  # Specks of an ink's colour tell the key, but they are ground.
            speckled = ground(rng, 0)
            speckled[::4, : 16 * key_of(item) : 4] = 255, 255, 0
            return [speckled]
        fixed = {"random": {}, "alike": dict.fromkeys(tasks[:3], 1)}.get(item.task, {item.task: key_of(item)})
        return [boxed(np.random.default_rng(1) if item.task == "alike" else rng, **fixed, ink=(255, 0, 255))]

    result = audited(items, glimpses(items, draw))
    found = flagged_solvers(result)
    assert found.keys() == set(tasks[:3]) and all(f"marks_{task}" in found[task] for task in found)
    assert {one.task for one in result.tasks if "marks" in one.not_tried} == {"alike", "unmarked"}
    assert set(result.tried) <= SOLVERS.keys()


def as_release(folder, items, images):
    write_release(folder, items)
    (folder / "images").mkdir()
    for item in items:
        for name, rgb in zip(item.images, images[item.id], strict=True):
            (folder / name).write_bytes(encoded(rgb, "PNG"))
    return folder


def as_vlrs_with_jpegs(folder, items, images):
    as_release(folder, items, images)
    for path in (folder / "images").iterdir():
        path.write_bytes(encoded(read_picture(path.read_bytes()).rgb, "JPEG"))
    rows = [
        {"id": one.id, "job": one.task, "qa_type": one.format, "image": one.images}
        | {"conversations": [{"from": "human", "value": with_options(one)}, {"from": "gpt", "value": one.key[0]}]}
        for one in items
    ]
    (folder / "bench.json").write_text(json.dumps(rows))
    return folder / "bench.json"


def as_table_that_holds_its_images(folder, items, images):
    """The last row shows the images of the first, by its index."""
    cells = [str([base64.b64encode(encoded(rgb, "PNG")).decode() for rgb in images[one.id]]) for one in items]
    rows = [("index", "category", "question", *"ABCD", "answer", "image")]
    rows += [(at, one.task, one.stem, *one.options, one.key[0], cells[at]) for at, one in enumerate(items)]
    rows += [(len(items), "borrowed", *rows[1][2:-1], 0)]
    (folder / "bench.tsv").write_text("\n".join("\t".join(map(str, row)) for row in rows))
    return folder / "bench.tsv"


@pytest.mark.parametrize("write", [as_release, as_vlrs_with_jpegs, as_table_that_holds_its_images])
def test_leaks_are_found_in_the_images_of_any_benchmark(write, rng, tmp_path, only_images):
    marked, fair, unfair = sets("marked"), sets("fair", seed=1), sets("unfair", seed=2)
    images = {one.id: [boxed(rng, place=key_of(one))] for one in marked}
    images |= {one.id: two_dates(rng, key_of(one), one.task == "fair") for one in (*fair, *unfair)}
    items = [
        replace(one, images=tuple(f"images/{one.id}-{at}.png" for at in range(len(images[one.id]))))
        for one in (*marked, *fair, *unfair)
    ]
    result = audit_benchmark(read_benchmark(write(tmp_path, items, images)))
    found = flagged_solvers(result)
    assert found.keys() == {"marked", "unfair"} and "marks_place" in found["marked"] and "last_date" in found["unfair"]
    assert all("thumbnail" not in one.not_tried for one in result.tasks)


def test_images_that_are_missing_or_damaged_are_said_to_be_untried(geoexam, rng, tmp_path):
    items = [*sets("damaged", 1), *sets("missing", 1, seed=1)]
    folder = as_release(tmp_path / "release", items, {one.id: [boxed(rng)] for one in items})
    for item in items:
        path = folder / item.images[0]
        path.write_bytes(path.read_bytes()[:200]) if item.task == "damaged" else path.unlink()
    result = geoexam("audit", folder, "--out", tmp_path, "--json", expect=1).json
    assert [task["not_tried"]["marks"] for task in result["tasks"]] == ["its images were not read"] * 2
    assert result["too_small"] == ["damaged", "missing"] and not result["flagged"]


def test_counts_names_lists_and_boxes_are_answered_in_their_own_formats(rng, only_images):
    def rekeyed(task, seed, key, **changes):
        return [replace(one, key=key(key_of(one))) for one in sets(task, 9, seed, **{"options": ()} | changes)]

    def short(task, seed, kind, key):
        rule = ShortAnswer(kind=kind, names=() if kind == "count" else tuple(QUARTERS))
        return rekeyed(task, seed, lambda at: (key(at),), format="short_answer", rule=rule)

    items = [
        *short("count", 0, "count", str),
        *short("name", 1, "name", "ABCD".__getitem__),
        *short("names", 2, "names", ["A, B", "C", "none", "B, C, D"].__getitem__),
        *rekeyed("multi", 3, lambda at: ("ABCD"[at], "ABCD"[at - 1]), format="multi_choice", options=tuple(QUARTERS)),
        *sets("choice", seed=4, options=tuple(QUARTERS)),
    ]
    boxes = [
        replace(one, key=(), corners=corners_of([*QUARTERS.values()][key_of(one)]))
        for one in sets("box", seed=5, format="box", options=())
    ]

    def draw(item, is_fair):
        like = rng.choice([one for one in (*items, *boxes) if one.task == item.task]) if is_fair else item
        if item.corners:
            return [boxed(rng, place=int(4 * like.corners[0][0] + 2 * like.corners[0][1]))]
        named = "ABCD"[: int(like.key[0])] if item.task == "count" else "".join(like.key)
        return [ground(rng, 1), ground(rng, *(int(name not in named) for name in QUARTERS))]

    everything = [*items, *boxes]
    found = flagged_solvers(audited(everything, glimpses(everything, lambda one: draw(one, False), places=QUARTERS)))
    assert found == {one.task: {"last_date"} for one in items} | {"box": {"marks_place"}}
    assert not audited(everything, glimpses(everything, lambda one: draw(one, True), places=QUARTERS)).flagged


def test_a_usual_key_or_a_set_with_one_picture_is_not_laid_to_the_images(rng):
    usual = [replace(one, siblings=None, key=("A",) if row % 5 else one.key) for row, one in enumerate(sets("usual"))]
    same = [replace(one, key=("ABCD"[int(one.siblings, 16) % 4],)) for one in sets("same", seed=1)]

    def draw(item):
        own = np.random.default_rng(int(item.siblings or item.id, 16))
        return [boxed(own), ground(own, own.integers(4))]

    result = audited([*usual, *same], glimpses([*usual, *same], draw))
    assert result.flagged_for("text") == ["usual"] and not result.flagged_for("marks", "date")


def test_pruning_takes_the_sets_that_one_date_answers_and_leaves_the_keys_even(rng, only_images):
    items = sets("change", 60, options=(), format="short_answer", rule=ShortAnswer(kind="name", names=tuple(QUARTERS)))
    unfair = set(sorted({one.siblings for one in items})[:40])
    seen = glimpses(items, lambda one: two_dates(rng, key_of(one), one.siblings not in unfair), places=QUARTERS)
    verdict = screen_items(items, glimpses=seen)
    left = [one for one in items if one.id not in verdict.drop]
    assert verdict.before.flagged == ["change"] and verdict.passed
    assert len(left) >= 48 and sum(one.siblings in unfair for one in left) < 0.3 * len(left)
    assert len(set(Counter(one.key for one in left).values())) == 1


def test_a_date_that_only_narrows_the_choice_is_flagged_and_its_family_goes_without_a_refusal(rng, only_images):
    def draw(item):
        """The key's quarter turns to water. Of the others one stays water, one stays land and one dries."""
        states = np.insert(rng.permutation([(0, 0), (2, 2), (0, 2)]), key_of(item), (2, 0), axis=0)
        return [ground(rng, *date) for date in states.T]

    hinted, fair = (sets("change", count, seed, options=tuple(QUARTERS)) for seed, count in enumerate((30, 10)))
    seen = glimpses(hinted, draw, lambda _: "gain", QUARTERS)
    seen |= glimpses(fair, lambda one: two_dates(rng, key_of(one), True), lambda _: "either_way", QUARTERS)
    verdict = screen_items([*hinted, *fair], glimpses=seen)
    assert verdict.before.flagged_for("date") == ["change"] and verdict.before.tasks[0].solvers["last_date"].score < 0.6
    assert verdict.passed and verdict.after.passed and verdict.drop == {one.id: "helped_by_one_date" for one in hinted}


def test_a_thumbnail_keeps_out_of_hard_only_the_family_that_it_solves(rng, only_images):
    """It is right by luck of a quarter of `fine`, and has a real but slight edge in `slight`."""
    shown = {("plain", "hard"): 1, ("plain", "medium"): 1, ("fine", "hard"): 0, ("slight", "hard"): 0.45}
    parts = {
        kind: sets("task", 40 if kind[0] == "slight" else 10, seed, level=kind[1]) for seed, kind in enumerate(shown)
    }
    kinds = {one.id: kind for kind, own in parts.items() for one in own}
    items = [one for own in parts.values() for one in own]

    def draw(item):
        return [ground(rng, key_of(item) if rng.random() < shown[kinds[item.id]] else rng.integers(4))]

    verdict = screen_items(items, glimpses=glimpses(items, draw, lambda one: kinds[one.id][0]))
    assert verdict.drop == {one.id: "solved_by_thumbnail" for one in parts["plain", "hard"]}
    assert (verdict.before.not_hard, verdict.before.passed, verdict.passed) == (["task"], False, True)
    results = {(one.family, one.level): one for one in verdict.after.thumbnails}
    assert results["plain", "medium"].solved and verdict.after.passed
    assert results["slight", "hard"].score > 0.45 and results["fine", "hard"].score > 0


def test_the_first_object_tasks_stay_with_a_warning_and_any_other_is_pruned(geoexam, town_copy, monkeypatch):
    first = town_copy / "releases" / "0.1.0"
    gate, leaky = manifest_of(first)["gates"]["blind_audit"], "spatial_relationship"
    assert leaky in gate["warning"] and {one["id"] for one in questions_of(first, leaky)} <= set(gate["excused"])
    monkeypatch.setattr(blind_audit, "OBJECT_TASKS", set())
    tasks = manifest_of(first)["settings"]["quotas"].keys() - {leaky, "visual_grounding"}
    with (town_copy / "geoexam.toml").open("a") as settings:
        settings.write("\n[quotas]\n" + "".join(f"{task} = 0\n" for task in tasks))
    geoexam("release", "0.2.0", "--draft", "--fresh", "-C", town_copy)
    manifest = manifest_of(town_copy / "releases" / "0.2.0")
    assert "excused" not in manifest["gates"]["blind_audit"] and leaky not in manifest["counts"]["tasks"]
    assert manifest["funnel"][leaky]["dropped"]["blind_audit"] == len(questions_of(first, leaky))


def test_a_thumbnail_loses_what_is_finer_than_32_pixels():
    stripes = np.tile(np.uint8([0, 200]), (SIDE, SIDE // 2))[..., None].repeat(3, 2)
    arrangement = glimpses(sets("one", 1)[:1], lambda _: [stripes]).popitem()[1].arrangement
    assert (partly([ShownImage(stripes)], arrangement, "thumbnail")[0] == 100).all()
