import base64
import json
import shutil
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from PIL import Image

from geoexam.answers.items import GROUPS, Item, item_of
from geoexam.answers.predictions import read_predictions
from geoexam.answers.similarity import Similarity, model_files
from geoexam.builders.catalogue import load_catalogue
from geoexam.errors import InputError
from geoexam.io import limits
from geoexam.release.folder import open_release
from geoexam.scoring import statistics
from geoexam.scoring.readers import read_benchmark
from geoexam.settings.scoring import ScoringSettings
from tests.support.exams import box_at, fair, perfect_sets, right_reply, with_options, write_release, write_replies

SIX = [
    Item("s", "object_counting", "single_choice", "How many?", ("1", "2"), ("B",), split="dev", city="x", sensor="p"),
    Item("m", "planning_reasoning", "multi_choice", "Which?", tuple("wxyz"), ("A", "C"), split="test", city="x"),
    Item("t", "causal_chain", "true_false", "It flooded.", key=("False",), split="test", city="y"),
    Item("f", "causal_reasoning", "fill_blank", "[BLANK1], [BLANK2]", key=("farmland", "a river"), split="test"),
    Item("b", "visual_grounding", "box", "Where?", corners=box_at(0.2, 0.2, 0.4), images=("key.png",), split="test"),
    Item("k", "referring_expression_segmentation", "mask", "Which pixels?", key=("key.png",), split="test"),
]


def draw(path, right, side=20):
    pixels = np.zeros((side, side), np.uint8)
    pixels[:, :right] = 255
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture
def release(tmp_path):
    folder = write_release(tmp_path / "release", SIX)
    draw(folder / "key.png", 10)
    return folder


@pytest.fixture
def scored(geoexam, release, tmp_path):
    def run(replies, *options, expect=0):
        (tmp_path / "run").mkdir(exist_ok=True)
        path = write_replies(tmp_path / "run" / "replies.jsonl", replies)
        return geoexam("score", release, path, "--json", *options, expect=expect).json

    return run


def test_qwen_scores_315_of_420_and_8_boxes(geoexam, shared):
    folder = shared / "choice-subset"
    result = geoexam("score", folder, folder / "qwen2-vl-7b-replies.jsonl", "--json").json
    choice, box = result["formats"]["single_choice"], result["formats"]["box"]
    assert (choice["points"], choice["questions"], box["points"]) == (315, 420, 8)
    assert (result["unparsed"], result["missing"], len(result["tasks"])) == (0, 20, 23)


@pytest.mark.heavy
def test_the_keys_of_a_real_release_score_one(geoexam, town, tmp_path):
    release = open_release("0.1.0", town)
    shutil.copytree(release.folder / "masks", tmp_path / "masks")
    items = [item_of(question) for question in release.questions]
    assert tuple(replace(item, sizes=()) for item in items) == read_benchmark(release.folder).items
    path = write_replies(tmp_path / "keys.jsonl", {item.id: right_reply(item) for item in items})
    result = geoexam("score", "0.1.0", path, "-C", town, "--json").json
    assert (result["overall"], result["set_accuracy"], result["unparsed"], result["missing"]) == (1, 1, 0, 0)
    assert "Overall 100.0%" in geoexam("score", release.folder, path, "--by", "city", "--against", path).out


def test_groups_agree_with_the_tasks():
    assert len(GROUPS) == 37
    assert all(GROUPS[name] == task.group for name, task in load_catalogue(None).tasks.items() if name in GROUPS)


@pytest.mark.parametrize(
    ("id", "reply", "points"),
    [
        ("s", "B", 1), ("s", "A", 0), ("m", "A, C", 1), ("m", "C", 0.5), ("m", "A, B", 0), ("m", "A, B, C", 0),
        ("t", False, 1), ("t", "True", 0), ("f", "BLANK1: Farmland; BLANK2: a river.", 1),
        ("f", "BLANK2: a river", 0.5),
        ("b", [0.2, 0.2, 0.6, 0.41], 1), ("b", "[200, 200, 600, 390]", 0), ("b", "[0.3, 0.3, 0.3, 0.3]", 0),
        ("k", "[[0, 0], [0.25, 0], [0.25, 1], [0, 1]]", 0.5),
        ("k", [[[0, 0], [0.5, 0], [0.5, 0.2], [0, 0.2]], [[0, 0.8], [0.5, 0.8], [0.5, 1], [0, 1]]], 0.4),
    ],
)  # fmt: skip
def test_each_format_has_its_rule(scored, id, reply, points):
    result = scored({id: reply})
    assert (result["overall"], result["unparsed"], result["missing"]) == (pytest.approx(points / 6), 0, 5)


def test_a_mask_is_a_file_beside_the_predictions_or_a_data_url(scored, tmp_path):
    (tmp_path / "run").mkdir()
    mask = draw(tmp_path / "run" / "mine.png", 30, side=40)
    url = "data:image/png;base64," + base64.b64encode(mask.read_bytes()).decode()
    for reply in ("mine.png", str(mask), url):
        assert scored({"k": reply})["mask_iou"] == pytest.approx(2 / 3)
    for reply in ("absent.png", "../release/key.png", "data:image/png;base64,AAAA", "I cannot draw"):
        assert scored({"k": reply})["unparsed"] == 1


@pytest.mark.parametrize(
    ("inside", "palette", "options"),
    [
        (0, [255, 255, 255, 0, 0, 0], {}),
        (1, [0, 0, 0, 128, 0, 0], {}),
        (0, [255, 0, 0, 255, 255, 255], {"transparency": 1}),
        (1, [0] * 6, {}),
    ],
    ids=["white first", "black first", "transparent ground", "no colours"],
)
def test_a_mask_with_a_palette_is_read_as_it_looks(scored, tmp_path, inside, palette, options):
    image = Image.frombytes("P", (40, 40), bytes([inside] * 20 + [1 - inside] * 20) * 40)
    image.putpalette(palette)
    (tmp_path / "run").mkdir()
    image.save(tmp_path / "run" / "mine.png", **options)
    assert scored({"k": "mine.png"})["mask_iou"] == 1


def test_the_box_scale_is_a_setting_and_an_option(geoexam, scored, tmp_path):
    geoexam("init", tmp_path / "ws")
    (tmp_path / "ws" / "geoexam.toml").write_text('[scoring]\nbox_scale = "pixels"\nblank_credit = "all"')
    reply = {"b": "[4, 4, 12, 12]", "f": "BLANK1: farmland"}
    assert scored(reply)["points"] == 0.5
    assert scored(reply, "-C", tmp_path / "ws")["points"] == 1
    assert scored(reply, "-C", tmp_path / "ws", "--box-scale", "100")["points"] == 0
    assert "box_scale = 7" in scored(reply, "--box-scale", "7", expect=2)["error"]


def test_breakdowns_and_splits(scored):
    result = scored({"s": "B", "m": "A", "t": "?"})
    assert result["dimensions"]["decision"]["score"] == 0.5
    assert result["groups"]["cognition/spatiotemporal"]["unparsed"] == 1
    assert (result["cities"]["x"]["score"], result["sensors"]["p"]["questions"]) == (0.75, 1)
    dev = scored({"s": "B", "m": "A", "stray": "A"}, "--split", "dev")
    assert (dev["overall"], dev["missing"], dev["unknown_ids"]) == (1, 0, 1)
    assert "dev, test" in scored({}, "--split", "val", expect=2)["error"]
    assert "'stray'" in scored({"stray": "A"}, expect=2)["error"]


def test_an_outage_is_missing_and_never_a_wrong_answer(geoexam, release, tmp_path):
    rows = [{"id": "s", "error": "503"}, {"id": "s", "response": "B"}, {"id": "s", "error": "503"}]
    rows += [{"id": "t", "response": "", "error": {"code": 429}}, {"id": "m", "response": None, "error": "timeout"}]
    path = tmp_path / "replies.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    other = write_replies(tmp_path / "other.jsonl", {"s": "B", "t": "False"})
    result = geoexam("score", release, path, "--json", "--against", other).json
    assert (result["missing"], result["outages"], result["unparsed"], result["score_of_replied"]) == (5, 2, 0, 1)
    assert (result["comparison"]["questions"], result["comparison"]["difference"]) == (1, 0)
    assert "Outages account for 2" in geoexam("score", release, path).out


def test_set_accuracy_and_comparison(geoexam, tmp_path):
    items = perfect_sets(30)
    known = sorted({item.siblings for item in items})[:15]
    release = write_release(tmp_path / "release", items)
    good = write_replies(tmp_path / "good", {item.id: item.key[0] if item.siblings in known else "A" for item in items})
    blind = write_replies(tmp_path / "blind", {item.id: "A" for item in items})
    result = geoexam("score", release, good, "--against", blind, "--json").json
    assert (result["overall"], result["set_accuracy"], result["sets"]) == (0.625, 0.5, 30)
    comparison = result["comparison"]
    assert (comparison["difference"], comparison["better"], comparison["worse"]) == (0.375, 45, 0)
    assert comparison["p_value"] < 0.001 < comparison["interval"][0]
    assert geoexam("score", release, good, "--against", good, "--json").json["comparison"]["p_value"] == 1


def test_intervals_and_tests_hold_their_level_when_siblings_go_together():
    rng, sets = Random(0), [str(row // 4) for row in range(160)]
    covered = naive = alarms = 0
    for _ in range(300):
        first, second = ([right for _ in range(40) for right in [float(rng.random() < 0.6)] * 4] for _ in range(2))
        low, high = statistics.score_interval(first, sets)
        covered += low <= 0.6 <= high
        low, high = statistics.score_interval(first, list(map(str, range(160))))
        naive += low <= 0.6 <= high
        alarms += statistics.difference_p_value(np.subtract(first, second), sets) <= 0.05
    assert naive < 240 < 276 <= covered
    assert alarms <= 21


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('{"id": "1", "response": "é"}\r\n\r\n{"id": 2, "response": "B", "ms": 3}\r\n', "utf-8-sig"),
        ('[\n{"id": "1",\n "response": "é"},\n{"id": "2", "response": "B"}]', "utf-16"),
        ('{"1": "é", "2": "B"}', "cp1252"),
        ('{"model": "m", "results": [{"id": 1, "response": "é"}, {"id": 2, "response": "B"}]}', "utf-8"),
        ('{"question_id": 1, "prediction": ["é"]}\n{"ID": "2", "Response": "B"}{"id": "2", "response": "B"}', "utf-8"),
        ('```jsonl\n// run 1\n{"id": 1, "response": "é"},\n{"id": 2, "response": "B"}\n```', "utf-8"),
        ("index;answer;prediction\n1.0;A;é\n2;A;B\n", "utf-8"),
    ],
)
def test_predictions_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "p").write_bytes(text.encode(encoding))
    assert read_predictions(tmp_path / "p").responses == {"1": "é", "2": "B"}


@pytest.mark.parametrize("text", [b'{"id": "1", "response": "B"}', b"id,response\n1,B\n"])
def test_predictions_may_come_through_a_pipe(text, piped):
    assert read_predictions(piped(text)).responses == {"1": "B"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": "1", "response": "A"}\n{"id": "2", "resp', r"not valid JSON \(line 2 .*closing quot"),
        ('{"id": "1", "response": "A"}\n\n{"id": "1", "response": "B"}', "line 3 gives a second, different response"),
        ('{"id": "1", "answer": "A"}', "has no response, only id, answer"),
        ('{"response": "A"}', "has no id"),
        ('["A", "B"]', "not an object"),
        ("PK\0\0", "not text"),
    ],
)
def test_bad_predictions_are_named(tmp_path, text, message):
    (tmp_path / "p").write_text(text)
    with pytest.raises(InputError, match=message):
        read_predictions(tmp_path / "p")


def essentials(items):
    return [(item.id, item.task, item.format, item.stem, item.options, item.key) for item in items]


@pytest.mark.parametrize("code", ["CR", "CR.", " cr. "])
def test_vlrs_form(tmp_path, code):
    jobs = {"planning_reasoning": "PR", "causal_chain": "ST-CCR", "causal_reasoning": code}
    rows = [
        {
            "id": item.id,
            "job": jobs[item.task],
            "qa_type": item.format,
            "image": ["images/1.png", "images/2.png"],
            "conversations": [
                {"from": "human", "value": f"<image>\n{with_options(item)}"},
                {"from": "gpt", "value": right_reply(item)},
            ],
        }
        for item in SIX[1:4]
    ]
    (tmp_path / "bench.json").write_text(json.dumps(rows))
    assert essentials(read_benchmark(tmp_path).items) == essentials(SIX[1:4])
    del rows[1]["job"]
    (tmp_path / "bench.json").write_text(json.dumps(rows))
    with pytest.raises(InputError, match="question 2 has no 'job'"):
        read_benchmark(tmp_path)


@pytest.mark.parametrize("is_huge", [False, True])
def test_vlmevalkit_form(tmp_path, monkeypatch, is_huge):
    picture = base64.b64encode(draw(tmp_path / "a.png", 3).read_bytes()).decode()
    rows = [
        ["index", "question", "A", "B", "C", "answer", "category", "image"],
        ["1", '"Two\nlines?"', "None", "3", "", "B", "counts", picture],
        ["2.0", "Which?", "x", "y", "z", "AC", "counts", "1"],
        ["1000001", '"Two\nlines?"', "3", "None", "", "A", "counts", "1"],
    ]
    (tmp_path / "bench.tsv").write_text("\n".join(map("\t".join, rows)))
    if is_huge:
        monkeypatch.setattr(limits.TABLE, "most", 10)
    items = read_benchmark(tmp_path / "bench.tsv").items
    assert essentials(items) == [
        ("1", "counts", "single_choice", "Two\nlines?", ("None", "3"), ("B",)),
        ("2", "counts", "multi_choice", "Which?", ("x", "y", "z"), ("A", "C")),
    ]
    assert [item.sizes for item in items] == [((20, 20),)] * 2


def test_choice_form_from_any_depth(tmp_path):
    home, items = "perception/image_level_comprehension/scene_classification", fair(3)
    rows = [
        {"id": item.id, "image_path": f"{home}/images/1.png", "question": with_options(item), "answer": item.key[0]}
        for item in items
    ]
    (tmp_path / home).mkdir(parents=True)
    (tmp_path / home / "scene_classification.json").write_text(json.dumps(rows))
    for path in (tmp_path, tmp_path / "perception", tmp_path / home, tmp_path / home / "scene_classification.json"):
        benchmark = read_benchmark(path)
        assert (benchmark.folder, essentials(benchmark.items)) == (tmp_path, essentials(items))


def test_what_cannot_be_scored_is_refused(geoexam, scored, release, tmp_path):
    replies = write_replies(tmp_path / "p", {"s": "A"})
    (tmp_path / "empty").mkdir()
    assert "holds no questions" in geoexam("score", tmp_path / "empty", replies, expect=2).err
    assert "no release or benchmark" in geoexam("score", tmp_path / "absent", replies, expect=2).err
    assert "--similarity-model" in scored({"f": "x; y"}, "--similarity-model", tmp_path / "empty", expect=2)["error"]
    rows = json.loads((release / "questions.json").read_text())
    (release / "questions.json").write_text(json.dumps([row | {"answer": None} for row in rows]))
    assert "has no key" in scored({"s": "A"}, expect=2)["error"]


@pytest.mark.heavy
def test_blanks_are_scored_by_the_real_minilm(scored, tmp_path):
    name = ScoringSettings().similarity_model
    similarity = Similarity(name)
    # The figures in the documentation of sentence-transformers.
    assert similarity("The new movie is awesome", "The new movie is so great") == pytest.approx(0.8939, abs=0.002)
    assert similarity("The cat sits outside", "The dog plays in the garden") == pytest.approx(0.2838, abs=0.002)
    replies = {"f": "BLANK1: farm land; BLANK2: a runway"}
    assert scored(replies)["points"] == 0.5
    (tmp_path / "model").mkdir()
    for file in model_files(name):
        (tmp_path / "model" / file.name).symlink_to(file)
    assert scored({"f": "farm land; the river"}, "--similarity-model", tmp_path / "model")["points"] == 1


def test_every_rival_is_compared_by_name_and_by_the_chosen_groups(geoexam, tmp_path):
    items = [replace(item, city="xy"[int(item.siblings, 16) % 2]) for item in perfect_sets(30)]
    release = write_release(tmp_path / "release", items)
    keys = {item.id: item.key[0] for item in items}
    own, equal = (write_replies(tmp_path / name, keys) for name in ("own.jsonl", "equal.jsonl"))
    blind = write_replies(tmp_path / "blind.jsonl", dict.fromkeys(keys, "A"))
    command = ("score", release, own, "--against", blind, "--against", equal, "--by", "city")
    first, second = geoexam(*command, "--json").json["comparisons"]
    assert (first["name"], first["cities"]["x"]["difference"], second["name"]) == ("blind", 0.75, "equal")
    assert first["p_corrected"] == pytest.approx(2 * first["p_value"], rel=1e-6, abs=0) and second["p_value"] == 1
    rest = geoexam(*command).out.split("own less blind")[1]
    assert "own less equal" in rest and "\ncity " in rest and "scene_classification" not in rest


def test_an_interval_leaves_out_zero_exactly_when_its_test_is_significant():
    rng = np.random.default_rng(0)
    for count in (4, 9, 40, 200):
        clusters = statistics.Clusters([str(row // 3) for row in range(count)], rng.choice(list("abc"), count).tolist())
        found = clusters.differences(rng.choice([-1.0, 0, 1], (count, 400), p=[0.1, 0.65, 0.25]))
        assert ((found.lows > 0) | (found.highs < 0)).tolist() == (found.p_values < 0.05).tolist()
    # As by the exact sign test, five questions that all go one way are too few, and seven are enough.
    sets = list(map(str, range(100)))
    assert [statistics.difference_p_value([1] * n + [0] * (100 - n), sets) < 0.05 for n in (5, 7)] == [False, True]
    assert statistics.corrected([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_predictions_with_nothing_to_score_are_refused(scored, geoexam, release, tmp_path):
    assert "There is no prediction" in scored({}, expect=2)["error"]
    assert "--split" in scored({"s": "B"}, "--split", "test", expect=2)["error"]
    (tmp_path / "rival.jsonl").write_text("\n")
    assert "no prediction in rival" in scored({"s": "B"}, "--against", tmp_path / "rival.jsonl", expect=2)["error"]


def test_chance_is_a_guess_or_the_best_constant_reply(geoexam, release, tmp_path):
    keys = [("A",), ("A", "B"), ("A", "C"), ("B", "C")]
    items = [SIX[0], SIX[2], SIX[5], *(replace(SIX[1], id=f"m{n}", key=key) for n, key in enumerate(keys))]
    items += [replace(SIX[4], id=f"b{n}", corners=box_at(x, 0)) for n, x in enumerate([0, 0.01, 0.4, 0.6, 0.8])]
    items += [replace(SIX[3], id=f"f{n}", key=("a dam", str(n))) for n in range(2)]
    write_release(release, items)
    result = geoexam("score", release, write_replies(tmp_path / "p", {"s": "B"}), "--json").json
    halves = dict.fromkeys(["single_choice", "true_false", "mask", "multi_choice"], 0.5)
    assert {name: one["chance"] for name, one in result["formats"].items()} == halves | {"box": 0.4, "fill_blank": 0.75}
    assert (result["overall"], result["macro"]) == pytest.approx((1 / 14, 1 / 6))
