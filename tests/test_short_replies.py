"""Short answers, as models write them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoexam.answers.items import Item, prompt_of
from geoexam.answers.short_answers import is_right, keys_overlap, value_in, written
from geoexam.records import ShortAnswer

CELLS = tuple(f"{letter}{number}" for letter in "ABCDEFGHIJ" for number in range(1, 11))
COUNT = ShortAnswer(kind="count")
METRES = ShortAnswer(kind="number", unit="m", tolerance=0.1, relative=True)
AREA = ShortAnswer(kind="number", unit="km²", tolerance=0.2, relative=True)
SHARE = ShortAnswer(kind="number", unit="%", tolerance=5)
DOT = ShortAnswer(kind="name", names=tuple("ABCDEFGHI"))
CELL = ShortAnswer(kind="name", names=CELLS)
DOTS = ShortAnswer(kind="names", names=tuple("ABCDE"))
SOME_CELLS = ShortAnswer(kind="names", names=CELLS)
ORDER = ShortAnswer(kind="order", names=tuple("ABCD"))
RULES = (COUNT, METRES, AREA, SHARE, DOT, CELL, DOTS, SOME_CELLS, ORDER)

RIGHT = {
    (COUNT, "7"): [
        "7", "7.", " 7\n", "**7**", "Seven", "seven lakes", "7.0", "Answer: 7", "**Answer:** 7", "Answer: **7**",
        "The answer is 7.", "### Final Answer\n7", "Answer:\n\n7", "$\\boxed{7}$", "<answer>7</answer>", "`7`",
        '{"answer": 7}', '{"answer": "7 cells"}', "<think>3? 4? 8?</think>7", "There are 7 lakes.", "About 7", "(7)",
        "There are 7 lakes. Two of them lie in the north.", "7 of the 36 cells", "7 out of 36", "7, not 8",
        "I count 3 in the north and 4 in the south, so 7.", "3 + 4 = 7", "There are 7 lakes larger than 2 ha.",
        "Row 1 has 3.\nRow 2 has 4.\n\nIn total there are 7.", "7\n\nThere are 3 in the north and 4 in the south.",
        "7. The route crosses twice in the north.", "Answer: 6\nWait, I missed one. Final answer: 7",
        "The route crosses water **7** times: 3 in the north and 4 in the south.", "7 cells, such as B2 and C4.",
        "In image 2 there are 7 new ponds.", "Between 2018 and 2023, 7 cells gained water.", "Answer: 7 (3 + 4)",
        "I find 7 lakes:\n1. a large one\n2. two ponds' outlet\n3. 5 more", "7 cells are more than 10% water.",
        "Answer: 7, because 2 are too small", "The largest one is cut off. Answer: seven", "__7__", "Count: 7",
        "In the 6x6 grid, 7 cells are green.", "Answer: 7. I ignored 2 small ponds.",
        "It crosses seven times: four in the north, and three in the south.", '{"why": "3 and 4", "count": 7}',
    ],
    (COUNT, "0"): ["0", "zero", "None", "There are no lakes.", "The route never crosses water.", "Answer: none"],
    (COUNT, "1"): ["one", "It crosses once.", "Only one lake.", "There is a single island."],
    (COUNT, "23"): ["twenty-three", "Twenty three cells"],
    (METRES, "1200 m"): [
        "1200", "1200m", "1,200 m", "1 200 m", "1\u202f200 metres", "1.2 km", "1,2 km", "~1.25 kilometers", "1080 m",
        "1320 m", "≈1200 m", "1.2e3 m", "0.75 miles", "3,900 ft", "\\boxed{1{,}200\\,\\text{m}}", "$1.2\\text{ km}$",
        "twelve hundred metres", "one thousand two hundred m", "one point two km", "1200 m (1.2 km)", "1200 ± 100 m",
        "1.2 km, or 1200 m", "120 pixels × 10 m = 1200 m", "The scale bar is 500 m. The dot is 1.2 km from water.",
        "Dot A is approx. 1,200 m from the river, going by the 500 m scale bar.", "1200 m, within 10%",
        "It spans 2.4 bars of 500 m.\n\n**Answer: 1200 m**", "1200 m (range 1100-1300 m)", "a 1200-metre gap",
        "just over 1200 m", "From 2018 to 2023 it grew by 1200 m.",
    ],
    (AREA, "2.5 km²"): [
        "2.5", "2.5 km2", "2.5 km^2", "2.5 sq km", "2.5 sq. km", "2.5 square kilometres", "250 ha", "250 hectares",
        "2,500,000 m²", "2.5 million m²", "2.5 × 10⁶ m²", "\\boxed{2.5\\ \\text{km}^2}", "618 acres",
        "\\boxed{2.5 \\mathrm{km}^{2}}", "The lake is 2 km by 1.25 km, about 2.5 km².", "two and a half km²",
    ],
    (SHARE, "35%"): [
        "35", "35 %", "30%", "40 percent", "\\boxed{35\\%}", "thirty-five per cent",
        "About 35% is water.",
    ],
    (DOT, "B"): [
        "B", "b", "(B)", "**B**", "B.", "Dot B", "dot b", "Answer: B", "\\boxed{\\text{B}}", "B, not A",
        "A closer look shows that B is nearest.", "I think it is B.", "B is greener than A.", "It's B",
        "A is 20% green. C is 5%. The greenest is B.", "The greenest is B. A has hardly any.", "B (about 40%)",
        "Of A, B and C, the greenest is B.", "Dot B is closest to dot A.", "B, because A and C lie inland",
        "- **A**: 20%\n- **B**: 40%\n- **C**: 5%\n\nSo square B has the most.", "Dot B, a little N of the lake",
    ],
    (DOT, "A"): ["A", "a", "A.", "Dot A", "A is nearest.", "A lies closest", "The answer is A because it is wet"],
    (DOT, "I"): ["I", "Dot I", "I think it is I.", "I is the farthest"],
    (CELL, "J10"): ["J10", "j10", "J-10", "cell J10.", "Row 10, column J", "The patch lies in J10, not J1."],
    (CELL, "C4"): ["In the S2 view it is C4.", "The patch matches **C4**, next to the bridge in C5."],
    (DOTS, "A, C"): [
        "A, C", "C, A", "A and C", "a, c", "AC", "A & C", '["A", "C"]', "Dots A and C", "A\nC", "- A\n- C", "(A), (C)",
        "dot A and dot C", "A and C are joined to E by water.", "A and C, but not B", "A and C are wet; B is not.",
    ],
    (SOME_CELLS, "B2, C4"): [
        "C4 B2", "b2; c4", "B2 and C4", "**B2**, **C4**", "Answer:\n- B2\n- C4", "\\boxed{B2, C4}", "B2, C4, B2",
        "A1 is dry. B2 is wet, and C4 too.\n\nAnswer: B2, C4", "The cells are:\n* B2: a lake\n* C4: a river",
        '{"answer": ["B2", "C4"]}', "B2 (a lake) and C4 (near D4)", "B2 as well as C4",
    ],
    (ORDER, "B, D, A, C"): [
        "B > D > A > C", "B → D → A → C", "B -> D -> A -> C", "B-D-A-C", "BDAC", "b d a c", "B, D, A, and C",
        "B, then D, then A, then C", "1. B\n2. D\n3. A\n4. C", "\\boxed{B \\to D \\to A \\to C}", "B<D<A<C",
        "B first, then D, then A, and C last", "Answer: 1st B, 2nd D, 3rd A, 4th C",
        "From most to least:\n1. **B** (60%)\n2. **D** (40%)\n3. **A** (20%)\n4. **C** (5%)",
        "- A: 20%\n- B: 60%\n- C: 5%\n- D: 40%\n\nThe order is B, D, A, C.", "B (60%), D (40%), A (20%), C (5%)",
        "B, D, A, C\n\n- A: 20%\n- B: 60%\n- C: 5%\n- D: 40%",
        "1. Square B - dense\n2. Square D\n3. Square A\n4. Square C",
    ],
}  # fmt: skip
WRONG = {
    (COUNT, "7"): ["17", "70", "-7", "Answer: 8. At first I saw 7.", "There are 7 in the north. In total there are 9."],
    (METRES, "1200 m"): ["1079 m", "1321", "1200 km", "1.2 m", "1.2", "1200 ft"],
    (AREA, "2.5 km²"): ["2.5 ha", "2.5 m²"],
    (SHARE, "35%"): ["0.35", "41%"],
    (CELL, "J1"): ["J10", "K1"],
    (DOTS, "A, C"): ["A", "A, B, C", "A, C, Z", "None"],
    (ORDER, "B, D, A, C"): ["C, A, D, B", "B, D, A", "B, D, A, C, B"],
}
UNPARSED = {
    COUNT: [
        "", "7 or 8", "7-8", "7 to 8", "between 7 and 8", "seven or eight", "7, 8", "7\n8", "7/8", "At least 7", "7+",
        "7 or more", "more than 7", "7.5", "Not 7", "7 (or maybe 8)", "7. Or possibly 8.", "Answer: 7, maybe 8",
        "\\boxed{7} or \\boxed{8}", "**7** or 8", "I see 7.\nAnswer: 7 or 8", "I cannot tell.", "<think>It is 7",
        "There is no way to tell.", "No one could tell.", "7 because it is hazy, or 8", "7%",
        "I see 7.\nAnswer: I cannot be sure", "It could be 8. It could be 7.",
    ],
    METRES: [
        "1100-1300 m", "1100 m to 1300 m", "between 1.1 and 1.3 km", "1200 or 2400 m", "1200 m or 2400", "over 1200 m",
        "1200 m²", "120 pixels", "< 1200 m", "1200–1210 m", "\\boxed{\\frac{12}{00}}", "600, 1200 m",
        "between 1900 and 2000 metres",
    ],
    DOT: [
        "A or B", "B/C", "A, B", "A\nB", "Either B or C", "B, or maybe C", "Not B", "A closer view is needed",
        "Answer: A sharper image is needed", "It is a lake", "I cannot tell", "I'm not sure", "A 3D view would help",
    ],
    CELL: ["C4 or C5", "C4 to C6", "C4, C5", "C", "4"],
    SOME_CELLS: ["B2 or C4", "B2, C4 and maybe D1", "\\boxed{B2} or \\boxed{C4}", "B2, C4 (possibly D1)"],
    ORDER: ["B, D, A, C or B, A, D, C", "B > D = A > C", "A ranking is impossible"],
}  # fmt: skip


def cases(table):
    return [
        pytest.param(rule, key, reply, id=f"{key}: {reply!r}")
        for (rule, key), replies in table.items()
        for reply in replies
    ]


@pytest.mark.parametrize(("rule", "key", "reply"), cases(RIGHT))
def test_a_right_reply_is_right_however_it_is_written(rule, key, reply):
    assert is_right(rule, reply, key), value_in(rule, reply)


@pytest.mark.parametrize(("rule", "key", "reply"), cases(WRONG))
def test_a_wrong_reply_is_read_and_is_wrong(rule, key, reply):
    assert value_in(rule, reply) is not None and not is_right(rule, reply, key)


@pytest.mark.parametrize(("rule", "kind", "reply"), cases({(rule, rule.kind): UNPARSED[rule] for rule in UNPARSED}))
def test_a_hedge_a_range_or_a_refusal_is_no_answer(rule, kind, reply):
    assert value_in(rule, reply) is None


@given(st.data())
@settings(deadline=None, max_examples=400)
def test_any_key_scores_in_full(data):
    rule = data.draw(st.sampled_from([*RULES, *(ShortAnswer(kind="number", unit=unit) for unit in ("km", "ha"))]))
    if rule.names:
        most = 1 if rule.kind == "name" else None
        names = data.draw(st.lists(st.sampled_from(rule.names), min_size=1, max_size=most, unique=True))
        value = tuple(sorted(names) if rule.kind == "names" else names)
    else:
        value = data.draw(st.integers(0, 10**6)) / (
            1 if rule.kind == "count" else data.draw(st.sampled_from([1, 1000]))
        )
    key = written(rule, value)
    assert value_in(rule, key) == value
    assert is_right(rule, key, key) and is_right(rule, f"Dot A is 5 m from B2.\n\n**Answer:** {key}", key)


@given(
    st.sampled_from(RULES), st.text() | st.lists(st.sampled_from([*"AB17-.,()\n:%", " or ", "one", "e99"])).map("".join)
)
@settings(deadline=None, max_examples=400)
def test_whatever_is_read_can_be_written_and_read_again(rule, reply):
    value = value_in(rule, reply)
    assert value is None or value_in(rule, written(rule, value)) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("repeated", ["1 ", "A, ", "(", " ", "\n", "answer: ", "_", "**", "one ", "1", "- A\n"])
def test_a_model_that_loops_is_still_read(repeated):
    assert is_right(COUNT, f"{repeated * 20_000} \nAnswer: 7", "7")
    assert is_right(ORDER, f"{repeated * 20_000} \nAnswer: B, A", "B, A")


@pytest.mark.parametrize("rule", RULES)
def test_the_prompt_holds_no_answer_to_copy(rule):
    prompt = prompt_of(Item("1", "task", "short_answer", "What?", rule=rule))
    assert prompt.startswith('What?\nEnd your reply with "Answer:"') and value_in(rule, prompt) is None


def test_keys_overlap_where_one_reply_is_right_for_both():
    assert keys_overlap(METRES, "100 m", "120 m") and not keys_overlap(METRES, "125 m", "100 m")
    assert keys_overlap(DOTS, "A, C", "C, A") and not keys_overlap(ORDER, "A, C", "C, A")
    assert not keys_overlap(COUNT, "3", "4")
