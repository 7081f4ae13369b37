import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoexam.answers.items import Item, bounds_of, prompt_of
from geoexam.answers.predictions import read_predictions
from geoexam.answers.regions import box_in
from geoexam.answers.replies import blanks, chosen

OPTIONS = ("A lake", "Top left", "No", "storage_tanks")
SINGLE = Item("1", "task", "single_choice", "Which?", OPTIONS)
MULTI = Item("1", "task", "multi_choice", "Which?", OPTIONS)
TRUTH = Item("1", "task", "true_false", "It is a lake.")
ECHO = "A. A lake\nB. Top left\nC. No\nD. storage_tanks"


@pytest.mark.parametrize(
    "reply",
    [
        "B", "(b)", "b.", " B\n", "**B**", "[B]", "Ｂ", "B. Top left", "B) because A is a lake", "B, not A", "Option B",
        "The answer is B, not A", "The answer is not A. The answer is B.", "Answer: (b)", "**Answer:** B",
        "The correct answer is:\n\nB. Top left", "答案是B", "I would choose B.", "I think it is B", "Not A; it's B.",
        "<think>A? C? The answer is A.</think>\n\\boxed{B}", "Maybe A</think>B", "$\\boxed{\\text{B}}$",
        "<answer>B</answer>", '{"answer": "B"}', '```json\n{"answer": "B"}\n```', "top left.", "The answer is top left",
        "A closer look shows that B is correct.", "A is wrong. B is correct.", f"{ECHO}\nAnswer: B",
        "Answer: A\nWait, that is the shore. Final answer: B", "B\n\nThe lake in A is absent.",
        "The answer is B.\nA. is not there\nC. is not there", "The object is in the corner.\n\nB",
        "\x1b[32mB\x1b[0m", "B. A tower stands there.", "The answer is B. A lake is not visible.",
    ],
)  # fmt: skip
def test_a_reply_that_commits_is_read(reply):
    assert chosen(SINGLE, reply) == ("B",)


@pytest.mark.parametrize(
    "reply",
    [
        "", "  ", ECHO, ECHO.replace("\n", " "), f"Answer: {ECHO}", prompt_of(SINGLE),
        "A lake, Top left, No, storage tanks",
        "A B", "AB", "A, B", "A or B", "(A) and (B)", "A\nB", "B/C", "The answer is A or B", "Answer: B, C",
        "B. Top left\nC. No", "B. Top left or C. No", "\\boxed{A} or \\boxed{B}", "It is B, or maybe C",
        "A closer view is needed", "The answer is a matter of opinion", "The answer is: A closer view is needed",
        "I cannot tell", "There is no way to tell", "Not B", "The answer is not B", "B is wrong", "E",
        "<think>The answer is B", "A 3D view is needed", "A.I. cannot see images", "Answer: B, or possibly C",
    ],
)  # fmt: skip
def test_a_reply_that_does_not_commit_is_unparsed(reply):
    assert chosen(SINGLE, reply) is None


@pytest.mark.parametrize("reply", ["A", "a", "A.", "A lake", "A. A lake", "The answer is A because", "A is correct"])
def test_the_letter_a_is_told_from_the_article(reply):
    assert chosen(SINGLE, reply) == ("A",)


@pytest.mark.parametrize(
    ("reply", "letters"),
    [("3", ("B",)), ("There are 3 ships.", ("B",)), ("3 or 4", None), ("More than 3", None), ("13", None)],
)
def test_a_count_may_be_given_as_its_numeral(reply, letters):
    assert chosen(Item("1", "task", "single_choice", "How many?", ("2", "3", "4")), reply) == letters


@pytest.mark.parametrize(
    "reply",
    ["A, C", "AC", "c, a", "A and C", '["A", "C"]', "The answers are A and C, not B.", "A. A lake\nC. No",
     "\\boxed{A, C}", "Answer: (A), (C)", "A\nC", "Answer:\nA. A lake\nC. No", '{"answer": ["A", "C"]}'],
)  # fmt: skip
def test_several_letters(reply):
    assert chosen(MULTI, reply) == ("A", "C")


@pytest.mark.parametrize("reply", [ECHO, "A closer view is needed", "NONE", ""])
def test_several_letters_are_not_guessed(reply):
    assert chosen(MULTI, reply) is None


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("True", "True"), ("false.", "False"), ("Yes, it is.", "True"), ("The statement is not true.", "False"),
        ("True or False? Answer: False", "False"), ("True. It would be false to say otherwise.", "True"),
        ("It is true that the image is false colour.", "True"), ("True or False", None), ("True\nFalse", None),
        ("No way to tell", None), ("I cannot say whether it is true", None), ("", None), ("True/False", None),
    ],
)  # fmt: skip
def test_true_or_false(reply, value):
    assert chosen(TRUTH, reply) == (value and (value,))


@pytest.mark.parametrize(
    ("reply", "texts"),
    [
        ("BLANK1: open land; BLANK2: a lake", ("open land", "a lake")),
        ("**Blank 2:** a lake\n[BLANK1]: open land.\nI hope that helps.", ("open land", "a lake")),
        ('{"BLANK1": "open land", "BLANK2": "a lake"}', ("open land", "a lake")),
        ('["open land", "a lake"]', ("open land", "a lake")),
        ("1. open land\n2. a lake", ("open land", "a lake")),
        ("BLANK2: a lake", ("", "a lake")),
        ("open land", None),
        ("BLANK1: ; BLANK2:", None),
    ],
)
def test_blanks(reply, texts):
    assert blanks(reply, 2) == texts


@pytest.mark.parametrize(
    ("reply", "scale"),
    [
        ("[0.1, 0.2, 0.5, 0.6]", "auto"), ("(100,200),(500,600)", "auto"), ("10 20 50 60", 100),
        ("<|box_start|>(100,200),(500,600)<|box_end|>", 1000),
        ('{"bbox_2d": [20, 20, 100, 60], "label": "x"}', "pixels"),
        ("x1=0.1, y1=0.2, x2=0.5, y2=0.6", 1), ("(x1, y1, x2, y2) of building 2 is [.5, .6, .1, .2].", 1),
        ("[[0.1, 0.2], [0.5, 0.2], [0.5, 0.6], [0.1, 0.6]]", 1), ("{<10><20><50><60>}", 100),
    ],
)  # fmt: skip
def test_boxes(reply, scale):
    assert bounds_of(box_in(reply, scale, (200, 100))) == pytest.approx((0.1, 0.2, 0.5, 0.6))


@pytest.mark.parametrize(
    "reply", ["", "[0.1, 0.2, 0.5]", "[100, 200, 500, 600]", "[0, 0, 1, 1] or [0, 0, 0.5, 0.5]", "[0, 0, 1e999, 1]"]
)
def test_no_box_is_guessed(reply):
    assert box_in(reply, 1, None) is None


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*'ABab ().,\n[]{}"1-', "answer is ", "\\boxed{", "<think>", "BLANK1:", "0.5", "\0"])))
def test_any_reply_gives_an_offered_answer_or_none(pieces):
    reply = "".join(pieces)
    for item in (SINGLE, MULTI, TRUTH):
        assert set(chosen(item, reply) or ()) <= item.choices.keys()
    assert len(blanks(reply, 2) or "12") == 2
    assert len(box_in(reply, "auto", None) or "1234") == 4


@pytest.mark.parametrize(
    ("item", "reply", "plainly"),
    [
        (MULTI, "A, C\n\nExplanation:\nA. seen\nB. absent\nC. seen", "A, C"),
        (MULTI, "A, C. B and D are wrong.", "A, C"),
        (MULTI, "Answer: A, C\nIncorrect answers: B, D", "A, C"),
        (MULTI, "The answers are B (Top left) and D (storage_tanks).", "B, D"),
        (SINGLE, "B. The wrong answer is A.", "B"),
        (SINGLE, "The answer is B (Top left) or D (storage_tanks)", ""),
        (TRUTH, "True-color image shows no water, so the statement is false.", "False"),
        (TRUTH, "Yes, the statement is false.", "False"),
        (TRUTH, "No-one can tell", ""),
    ],
)
def test_an_explanation_does_not_change_the_answer(item, reply, plainly):
    assert chosen(item, reply) == chosen(item, plainly)


def test_a_harness_outage_is_no_reply(tmp_path):
    (tmp_path / "p.jsonl").write_text('{"id": "1", "response": "Failed to obtain answer via API."}')
    (tmp_path / "q.jsonl").write_text('{"id": "1", "error": "Failed to obtain answer via API."}')
    assert read_predictions(tmp_path / "p.jsonl") == read_predictions(tmp_path / "q.jsonl")
