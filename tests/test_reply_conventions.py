"""Replies in the notations and languages that models use, and benchmarks in the tables that people make."""

import csv
import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import shapely
from PIL import Image

from geoexam.answers.items import Item, bounds_of
from geoexam.answers.regions import box_in, mask_in
from geoexam.answers.replies import chosen
from geoexam.answers.short_answers import value_in
from geoexam.records import ShortAnswer
from geoexam.scoring.readers import read_benchmark
from tests.support.exams import box_at, write_release, write_replies

AREAS = Item("1", "task", "single_choice", "How large?", ("108 m2", "216 m2", "432 m2", "864 m2"))
TRUTH = Item("1", "task", "true_false", "It is a lake.")


@pytest.mark.parametrize(
    "reply",
    [
        '[{"box_2d": [200, 100, 600, 500], "label": "roof"}]', '{"bbox_2d": [100, 200, 500, 600]}',
        '{"ymin": 200, "xmin": 100, "ymax": 600, "xmax": 500}', "x_max=0.5, x_min=0.1, y_max=0.6, y_min=0.2",
        '{"top": 0.2, "left": 0.1, "bottom": 0.6, "right": 0.5}', '{"x": 0.1, "y": 0.2, "width": 0.4, "height": 0.4}',
        "As [ymin, xmin, ymax, xmax]: [200, 100, 600, 500]", "The roof is at {<10><20><50><60>|<0>}.",
        "{<10><20><50><60>|<90>}", "{<10><20><50><60>}", "<loc0205><loc0102><loc0614><loc0512> roof",
        "roof<loc_100><loc_200><loc_500><loc_600>", "[10%, 20%, 50%, 60%]", "[20px, 20px, 100px, 60px]",
        "x1=0.1 y1=0.2 x2=0.5 y2=0.2 x3=0.5 y3=0.6 x4=0.1 y4=0.6",
        "\\boxed{[0.1, 0.2, 0.5, 0.6]} This answer is based on 2 roofs.",
    ],
)  # fmt: skip
def test_a_notation_that_names_itself_is_read(reply):
    assert bounds_of(box_in(reply, "auto", (200, 100))) == pytest.approx((0.1, 0.2, 0.5, 0.6), abs=0.001)


def test_geochat_turns_its_box_clockwise_and_a_setting_outranks_all_but_names():
    assert box_in("{<30><40><70><60>|<90>}", "auto", None)[0] == pytest.approx((0.6, 0.3))
    assert bounds_of(box_in('{"box_2d": [1, 2, 5, 6]}', 100, None, "xyxy")) == (0.01, 0.02, 0.05, 0.06)
    assert bounds_of(box_in("ymin=2, xmin=1, ymax=6, xmax=5", 100, None, "yxyx")) == (0.01, 0.02, 0.05, 0.06)
    for hedge in ("{<1><2><5><6>} {<3><4><7><8>}", "x1=1 y1=2 x2=5 y2=6, or x1=3 y1=4 x2=7 y2=8"):
        assert box_in(hedge, "auto", None) is None


def test_an_outline_holds_the_pixels_that_shapely_says(tmp_path):
    rng = np.random.default_rng(0)
    xs, ys = np.meshgrid((np.arange(37) + 0.5) / 37, (np.arange(23) + 0.5) / 23)
    for count in range(3, 30):
        points = rng.uniform(-0.2, 1.2, (count, 2)).round(5)
        mask = mask_in(str(points.tolist()), tmp_path, 1, (37, 23))
        assert np.array_equal(mask, shapely.contains_xy(shapely.Polygon(points), xs, ys))


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    rng = Random(0)
    asked = Item("", "visual_grounding", "box", "Where?", images=("a.png",))
    items = [replace(asked, id=f"q{n}", corners=box_at(rng.random() * 0.8, rng.random() * 0.8)) for n in range(20)]
    release = write_release(tmp_path_factory.mktemp("boxes"), items)
    Image.new("L", (400, 400)).save(release / "a.png")
    return release, {item.id: bounds_of(item.corners) for item in items}


@pytest.mark.parametrize(
    ("write", "flags"),
    [
        (lambda box: json.dumps({"bbox_2d": [round(400 * edge) for edge in box]}), "--box-scale pixels"),
        (lambda box: [box[1], box[0], box[3], box[2]], "--box-order yxyx"),
        (lambda box: [100 * box[0], 100 * box[1], 20, 20], "--box-scale 100 --box-order xywh"),
    ],
)
def test_a_convention_that_fits_far_better_is_advised_and_not_applied(geoexam, boxes, tmp_path, write, flags):
    release, keys = boxes
    path = write_replies(tmp_path / "model.jsonl", {id: write(box) for id, box in keys.items()})
    assert geoexam("score", release, path, "--json").json["overall"] < 0.3
    assert geoexam("score", release, path).out.endswith(f"pass {flags}\n")
    advised = geoexam("score", release, path, "--json", *flags.split()).json
    assert (advised["overall"], advised["hint"]) == (1, None)


def test_wrong_boxes_get_no_advice_and_no_reply_gets_its_own_reading(geoexam, boxes, tmp_path):
    release, keys = boxes
    wrong = write_replies(tmp_path / "wrong", dict(zip(keys, reversed(keys.values()), strict=True)))
    assert geoexam("score", release, wrong, "--json").json["hint"] is None
    mixed = {id: [edge * (400, 1000)[n % 2] for edge in box] for n, (id, box) in enumerate(keys.items())}
    for scale in ("auto", "pixels"):
        result = geoexam("score", release, write_replies(tmp_path / "mixed", mixed), "--json", "--box-scale", scale)
        assert result.json["overall"] == 0.5


@pytest.mark.parametrize(
    "reply",
    [
        "正确选项是B", "我選擇 B", "屋顶长12米，宽9米，故选B", "正確答案為B", "答案应该是B。", "选项B正确",
        "不选A，选B", "A不正确，B是正确的。", "答案：选项B", "答案是B，错误答案是A", "正解はBです。", "答え：B",
        "정답은 B입니다", "La respuesta correcta es la B.", "La bonne réponse est B",
        "Die richtige Antwort lautet: B, nicht A", "Jawabannya adalah B",
        "A resposta correta é a opção B", "La risposta è B", "Правильный ответ: B", "Đáp án là B",
        "One is \\boxed{108 m²}, and there are two.\n\n**Answer: B**", "\\boxed{108 m²} each, so option B.",
        "One is \\boxed{108 m²}.\n\n**B**", "\\boxed{A}\nNo, there are two. The answer is B.", "\\boxed{108 m²}，故选B",
        "\\boxed{B}\nThis answer is based on the scale bar.", "\\boxed{B}. The answer is a guess.",
        "Answer: A\nBut there are two: \\boxed{B}", "\\boxed{216 m2}. Option A is one roof.",
        "Answer: B\nCheck: \\boxed{12 m}", "\\boxed{12}\nFinal answer: 216 m2", "正解は「B」です", "我认为是B",
    ],
)  # fmt: skip
def test_the_final_choice_is_read_in_any_language(reply):
    assert chosen(AREAS, reply) == ("B",)


@pytest.mark.parametrize(
    "reply",
    ["答案是A或B", "选A还是B", "不选B", "不是B", "B不正确", "错误的答案是B", "无法判断",
     "La respuesta es A o B", "Antwort: A oder B", "Ответ: A или B", "正解はAまたはB",
     "\\boxed{108 m²}\nAnswer: A or B", "\\boxed{12}"],
)  # fmt: skip
def test_a_hedge_or_a_denial_is_no_choice_in_any_language(reply):
    assert chosen(AREAS, reply) is None


@pytest.mark.parametrize("reply", ["答案是A和C", "选A、C", "La respuesta es A y C", "Réponse : A et C", "正解はAとC"])
def test_several_choices_in_other_languages(reply):
    assert chosen(replace(AREAS, format="multi_choice"), reply) == ("A", "C")


@pytest.mark.parametrize(
    ("reply", "value"),
    [("正确", "True"), ("是的，这是湖。", "True"), ("不正确。", "False"), ("答案：错误", "False"),
     ("该说法是错误的。", "False"), ("Verdadero.", "True"), ("Réponse : faux", "False"), ("Нет, это поле.", "False"),
     ("是否正确无法判断", None), ("Non saprei", None), ("正确或错误", None)],
)  # fmt: skip
def test_true_or_false_in_other_languages(reply, value):
    assert chosen(TRUTH, reply) == (value and (value,))


@pytest.mark.parametrize(
    "reply",
    [
        "North: \\boxed{3}. South: \\boxed{4}.\nAnswer: 7",
        "\\boxed{7}. This answer is based on 36 cells.",
        "Respuesta: 7",
    ],
)
def test_a_final_short_answer_outranks_a_boxed_step(reply):
    assert value_in(ShortAnswer(kind="count"), reply) == 7


@pytest.mark.parametrize(
    ("cell", "answer"),
    [("['Farm', 'A port']", "B"), ('["A. Farm", "B. A port"]', "B"), ("['Farm' 'A port']", "A port"),
     ('{"B": "A port", "A": "Farm"}', "B"), ("Farm | A port", "b"), ("(A) Farm\n(B) A port", "B"),
     ("A. Farm B. A port", "B")],
)  # fmt: skip
def test_options_in_one_cell(tmp_path, cell, answer):
    with (tmp_path / "bench.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Question", "Options", "Answer", "Question Type"], ["What?", cell, answer, "use"]])
    (item,) = read_benchmark(tmp_path / "bench.csv").items
    assert (item.id, item.task, item.options, item.key) == ("0", "use", ("Farm", "A port"), ("B",))


def test_options_that_are_no_list_are_refused(geoexam, tmp_path):
    (tmp_path / "bench.csv").write_text("question,options,answer\nWhat?,Farm or port,A\n")
    assert "line 2 cannot be read: its options" in geoexam("audit", tmp_path / "bench.csv", expect=2).err


def test_the_cases_from_the_field(geoexam, shared, tmp_path):
    cues, tables = shared / "field/b-choice-cues", shared / "field/c-options-column"
    assert geoexam("score", cues / "bench.tsv", cues / "replies.jsonl", "--json").json["points"] == 7
    assert read_benchmark(tables / "bench.csv").items == read_benchmark(tables / "bench_with_index.csv").items
    audit = geoexam("audit", tables / "bench.csv", "--json", "--out", tmp_path, expect=1).json
    found = {(task["task"], task["format"], task["flagged"]) for task in audit["tasks"]}
    assert found == {("land_use", "single_choice", True), ("land_cover", "single_choice", False)}
