"""The steps of the reasoning tasks, on ground drawn so that each answer is plain."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from geoexam import InputError
from geoexam import programs as p
from geoexam.answers.formats import format_named
from geoexam.answers.items import Item
from geoexam.facts import Drop
from geoexam.programs.interpreter import Run
from geoexam.programs.operands import decoys_in
from geoexam.programs.phrasing import Speaker
from geoexam.programs.series import misled_by_one_image
from geoexam.programs.stage import Placements
from geoexam.prompts import load_wording
from geoexam.records import ShortAnswer
from tests.support import landscape as drawn
from tests.support.landscape import BARE, VEGETATION, WATER

SIDE = 200
LAKE, LAND = p.surface("water"), p.surface("land")


def ground(*boxes, rest=VEGETATION):
    kinds = np.full((SIDE, SIDE), rest)
    for kind, left, top, right, bottom in boxes:
        kinds[top:bottom, left:right] = kind
    return drawn.pixels(kinds)


def run_on(*dates, withholds=False):
    return Run(replace(drawn.stage_of(*dates), withholds=withholds), Placements(SIDE, *np.zeros((4, 1), int)))


def key(program, *dates, withholds=False):
    return run_on(*dates, withholds=withholds)(program).keys.get(0)


def marks(shape, *points, names="WXYZ"):
    return p.Marks(shape=shape, names=tuple(names[: len(points)]), points=points)


SHORE = ground((WATER, 0, 0, 50, SIDE), (BARE, 50, 0, SIDE, 60))


def belt(dots):
    away = p.distance(LAKE, dots)
    return p.on(p.surface("vegetation"), dots), p.over(away, 200), p.at_most(away, 500)


def test_a_site_meets_all_the_rules_or_breaks_some():
    dots = marks("dot", (85, 100), (58, 100), (130, 100), (85, 45))
    assert key(p.which(p.meets(*belt(dots))), SHORE) == "W"
    assert key(p.which(p.breaks(1, *belt(dots))), SHORE) == "X, Y, Z"
    assert key(p.which(p.broken(*belt(marks("dot", (58, 45))))), SHORE) == "R1, R2"
    assert key(p.which(p.broken(*belt(marks("dot", (70, 100))))), SHORE) is None, "it lies on a limit"


def test_lists_and_histories_are_checked():
    dots = marks("dot", (85, 100), (58, 100))
    with pytest.raises(InputError, match="takes Flags as `rules`"):
        p.meets(p.on(LAKE, dots), LAKE)
    with pytest.raises(InputError, match="about one mark"):
        key(p.which(p.broken(*belt(dots))), SHORE)
    with pytest.raises(InputError, match="each of the 2 images"):
        key(p.which(p.fits(p.timeline("water", dots, 2), "011")), SHORE, SHORE)


def test_a_flood_reaches_dry_points_within_its_distance():
    dots = marks("dot", (20, 100), (62, 100), (85, 100), (140, 100))
    assert key(p.which(p.overrun(LAKE, LAND, dots, 500)), SHORE) == "X, Y"
    assert key(p.which(p.overrun_only_by_more(LAKE, LAND, dots, 220, 500)), SHORE) == "Y"


@pytest.mark.parametrize(
    ("more_water", "bottom", "cut_off"),
    [([], 130, "1"), ([], 95, "0"), ([(WATER, 20, 150, 180, 175)], 130, "0"), ([], 114, None)],
    ids=["dammed", "too short", "another channel", "ends on the shore"],
)
def test_a_dam_cuts_off_only_what_has_no_other_way(more_water, bottom, cut_off):
    lakes = [(WATER, 15, 20, 70, 180), (WATER, 130, 20, 185, 180), (WATER, 70, 85, 130, 115), (WATER, 85, 10, 115, 40)]
    dots = marks("dot", (40, 40), (160, 60), (100, 25))
    step = p.severed(LAKE, marks("dot", (40, 100)), marks("line", (100, 70, 100, bottom)), dots)
    assert key(p.count(step), ground(*lakes, *more_water)) == cut_off


BOXES = [(20, 20, 60, 60), (120, 20, 160, 60), (20, 120, 60, 160), (120, 120, 160, 160)]
SQUARES = marks("square", *BOXES)


def years(*histories):
    return [
        ground(*((WATER, *box) for box, one in zip(BOXES, now, strict=False) if one == "1"))
        for now in zip(*histories, strict=True)
    ]


def test_histories_of_eight_dates():
    dates, followed = years("00000011", "01101111", "11111111", "00010000"), p.timeline("water", SQUARES, 8)
    changes = p.arrivals(followed)
    assert key(p.which(p.fits(followed, "01101111")), *dates) == "X"
    assert key(p.which(p.belies(followed, "11111111")), *dates) == "W, X, Z"
    assert key(p.which(p.at_least(p.switches(followed), 2)), *dates) == "X, Z"
    assert (key(p.in_order(changes), *dates), key(p.earliest(changes), *dates)) == ("X, Z, W", "X")
    assert key(p.which(p.changed_in(changes, 4)), *dates) == "Z"
    one = p.timeline("water", marks("square", BOXES[0]), 8)
    assert key(p.first_seen(p.arrivals(one)), *dates) == "7"
    assert key(p.history(one), *dates) == "Not mostly water in images 1 to 6, then mostly water in images 7 and 8"


def test_nearness_is_followed_as_a_shore_moves():
    dots, shores = marks("dot", (60, 100), (100, 100), (140, 100)), [ground((WATER, 0, 0, x, SIDE)) for x in (50, 90)]
    near = p.nearness("water", dots, 2, 250, 80)
    assert [key(p.which(p.fits(near, pattern)), *shores) for pattern in ("11", "01", "00")] == ["W", "X", "Y"]


def test_two_dates_of_one_month_are_named_by_their_days():
    run, stems = run_on(*years("01", "11")), load_wording(Path("nowhere"), "programs").stems
    for date, day in zip(run.stage.dates, ("2019-08-09", "2019-08-25"), strict=True):
        date.chip = date.chip.model_copy(update={"datetime": day})
    program = p.which(p.fits(p.timeline("water", SQUARES, 2), "01"))
    stem = Speaker(run, program, lambda name: stems.get(name, [None])[0], "fill_blank").stem(True)
    assert "image 1 of 9 August 2019, image 2 of 25 August 2019" in stem
    assert "each that is mostly water in image 2 only. The whole list is [BLANK1]." in stem


def test_places_that_changed_together_have_no_order():
    dates, changes = years("001", "011", "011", "000"), p.arrivals(p.timeline("water", SQUARES, 3))
    assert key(p.in_order(changes), *dates) is None and key(p.earliest(changes), *dates) is None


@pytest.mark.parametrize(
    ("histories", "would_do"), [(("01", "00", "00", "00"), True), (("01", "11", "00", "00"), False)]
)
def test_one_image_answers_a_history_unless_it_has_decoys(histories, would_do):
    program = p.which(p.fits(p.timeline("water", SQUARES, 2), "01"))
    assert all(one.any() for one in misled_by_one_image(run_on(*years(*histories)), program)) != would_do


@pytest.mark.parametrize(("brightness", "decoys"), [(1, ["X"]), (0.3, [])])
def test_lasting_water_is_a_decoy_only_if_it_looks_like_the_new(brightness, decoys):
    before, after = years("01", "11", "00", "00")
    left, top, right, bottom = np.add(SQUARES.points[1], (-5, -5, 5, 5))
    after[:, top:bottom, left:right] = after[:, top:bottom, left:right] * brightness
    run, condition = run_on(before, after), p.over(p.share(p.gained("water"), SQUARES), 25)
    found = [run(condition).names(one[0]) for one in decoys_in(run, p.which(condition))]
    assert run(p.which(condition)).keys == {0: "W"} and found == [["Y", "Z"], decoys]


@pytest.mark.parametrize(
    ("shores", "spreads"),
    [((75, 95, 115), "Yes"), ((95, 95, 95), "No"), ((75, 95, 95), None), ((95, 95, 115), None)],
    ids=["advancing", "steady", "stops", "starts"],
)
def test_a_prediction_follows_from_the_trend_and_not_from_the_last_view(shores, spreads):
    program = p.whether(p.keeps_spreading("water", marks("square", (70, 70, 130, 130)), 2))
    assert key(program, *(ground((WATER, 0, 0, shore, SIDE)) for shore in shores), withholds=True) == spreads


def test_a_clearing_is_known_by_the_closed_canopy_around_it():
    forest = ground()
    felled = forest.copy()
    felled[:, 30:35, 30:35] = np.array([400, 700, 800, 3000])[:, None, None]
    program = p.which(p.fits(p.timeline("gap", SQUARES, 2), "01"))
    assert key(program, forest, felled) == "W"
    assert key(program, forest, np.roll(felled, -13, axis=2)) is None, "it lies across the frame"
    with pytest.raises(Drop, match="no_closed_canopy"):
        key(program, ground(rest=BARE), felled)


@pytest.mark.parametrize(
    ("kind", "right", "reply", "score"),
    [
        ("count", "12", "BLANK1: twelve", 1),
        ("count", "12", "BLANK1: 13", 0),
        ("count", "1", "BLANK1: 7", 0),
        ("count", "12", "I count 12.", 1),
        ("names", "W, Y", "BLANK1: Y and W", 1),
        ("names", "W, Y", "BLANK1: W, X", 0),
        ("order", "W, Y", "BLANK1: Y, W", 0),
    ],
)
def test_a_computed_blank_is_marked_by_rule(kind, right, reply, score):
    rule, format = ShortAnswer(kind=kind, names=("W", "X", "Y") * (kind != "count")), format_named("fill_blank")
    item = Item("1", "causal_chain", "fill_blank", "[BLANK1]", key=(right,), rule=rule)
    assert format.mark(item, reply, None, None).score == score
    assert format.same(format.entered([reply.removeprefix("BLANK1: ")], rule), (right,), rule) == bool(score)
