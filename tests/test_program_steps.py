"""The interpreter, against plain sums. A key has to hold for any mask between the sure and the possible."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from geoexam import InputError, Setting
from geoexam import programs as p
from geoexam.programs.interpreter import Run, mask_of
from geoexam.programs.phrasing import Speaker
from geoexam.programs.values import number_in
from geoexam.prompts import load_wording
from tests.support import landscape as drawn

SIDE = 256
WATER, VEGETATION = p.surface("water"), p.surface("vegetation")
STAGE = drawn.stage_of(drawn.pixels(drawn.classes()))


@pytest.fixture
def setting():
    return Setting(STAGE, "easy", SIDE, np.random.RandomState(0), False)


def answers(program, surface=WATER, count=400, least=5):
    """Each clear key, with its view of the sure mask, the possible one, and two that lie between."""
    placed, mask = drawn.placements(count, SIDE), mask_of(STAGE, surface)
    keys = Run(STAGE, placed)(program).keys
    assert len(keys) >= least and len(set(keys.values())) > 1
    blotches = [ndimage.gaussian_filter(np.random.RandomState(n).normal(size=mask.sure.shape), 3) > 0 for n in (0, 1)]
    between = [mask.sure, mask.possible, *(mask.sure | (mask.possible & one) for one in blotches)]
    for number in list(keys)[:25]:
        for layer in between:
            x, y, orientation = placed.x[number], placed.y[number], placed.orientation[number]
            view = layer[y : y + SIDE, x : x + SIDE]
            view = np.fliplr(view) if orientation & 1 else view
            view = np.flipud(view) if orientation & 2 else view
            yield keys[number], view.T if orientation & 4 else view


def shares(view, marks):
    return np.array([100 * view[top:bottom, left:right].mean() for left, top, right, bottom in marks.points])


def distances(view, marks):
    field = ndimage.distance_transform_edt(~view) * drawn.GSD
    return np.array([field[y, x] for x, y in marks.points])


def names(marks, which):
    return ", ".join(np.array(marks.names)[which])


def test_rankings(setting):
    squares = setting.squares(4, 0.2)
    for key, view in answers(p.greatest(p.share(WATER, squares), 2)):
        assert key == squares.names[np.argsort(-shares(view, squares))[1]]
    for key, view in answers(p.falling(p.share(VEGETATION, squares), 3), VEGETATION, 2000):
        assert key == names(squares, np.argsort(-shares(view, squares))[:3])


def test_a_ranking_after_a_filter(setting):
    amounts = p.share(WATER, squares := setting.squares(5, 0.18))
    for key, view in answers(p.smallest(p.among(amounts, p.over(amounts, 25)))):
        found = shares(view, squares)
        assert key == squares.names[np.argmin(np.where(found > 25, found, np.inf))]


def test_conditions(setting):
    areas = p.area(WATER, boxes := setting.rectangles(4, 0.1, 0.25))
    sizes = np.array([(right - left) * (bottom - top) for left, top, right, bottom in boxes.points])
    condition = p.both(p.over(areas, 10_000), p.at_most(areas, 80_000))
    for key, view in answers(p.which(condition)):
        found = shares(view, boxes) * sizes
        assert key == names(boxes, (found > 10_000) & (found <= 80_000))
    dots = setting.dots(5)
    for key, view in answers(p.count(p.on(WATER, dots))):
        assert int(key) == sum(view[y, x] for x, y in dots.points)


def test_distances_do_not_rest_on_water_beyond_the_view(setting):
    dots = setting.dots(3, margin=0.1)
    for key, view in answers(p.rising(p.distance(WATER, dots), 3)):
        assert key == names(dots, np.argsort(distances(view, dots)))
    dot = setting.dots(1, margin=0.3)
    for key, view in answers(p.how_much(p.distance(WATER, dot), 20)):
        assert distances(view, dot)[0] == pytest.approx(number_in(key), rel=0.13)


def test_estimates_leave_half_of_their_tolerance_to_the_reader(setting):
    box = setting.squares(1, 0.4)
    for key, view in answers(p.how_much(p.share(WATER, box), 12)):
        assert abs(shares(view, box)[0] - number_in(key)) <= 6
    for key, view in answers(p.how_much(p.area(WATER, box), 30)):
        hectares = shares(view, box)[0] / 100 * (0.4 * SIDE * drawn.GSD) ** 2 / 1e4
        assert key.endswith(" ha") and hectares == pytest.approx(number_in(key), rel=0.16)


def test_crossings(setting):
    route = setting.route(2)
    bends = np.reshape(route.points[0], (-1, 2))
    legs = [
        np.linspace(*bends[leg : leg + 2], round(np.hypot(*(bends[leg + 1] - bends[leg]))), False) for leg in (0, 1)
    ]
    x, y = np.rint(np.vstack(legs)).astype(int).T
    for key, view in answers(p.how_many(p.crossings(WATER, route, 50))):
        assert int(key) == sum(wet and len(list(stretch)) >= 5 for wet, stretch in groupby(view[y, x]))


def test_connections_stay_inside_the_view(setting):
    origin, dots, land = setting.dots(1, "cyan", 0.3), setting.dots(3), p.surface("land")
    ((start_x, start_y),) = origin.points
    for key, view in answers(p.count(p.joined(land, origin, dots)), land):
        parts = ndimage.label(view)[0]
        assert int(key) == sum(parts[y, x] == parts[start_y, start_x] for x, y in dots.points)


def test_separate_parts(setting):
    box = setting.squares(1, 0.6)
    ((left, top, right, bottom),) = box.points
    for key, view in answers(p.how_many(p.parts(WATER, box, 20_000))):
        assert int(key) == (np.bincount(ndimage.label(view[top:bottom, left:right])[0].ravel())[1:] >= 200).sum()


def test_masks_combine(setting):
    squares, kinds = setting.squares(2, 0.2), drawn.classes()
    near = ndimage.distance_transform_edt(kinds != drawn.WATER) <= 10
    belt = p.overlap(p.within(WATER, 100), p.other_than(p.union(WATER, VEGETATION)))
    mask, truth = mask_of(STAGE, belt), near & (kinds == drawn.BARE)
    assert not (mask.sure & ~truth).any() and (truth & ~mask.possible).sum() == 0 and mask.sure.sum() > truth.sum() / 2
    either = p.either(p.over(p.share(WATER, squares), 60), p.at_most(p.share(WATER, squares), 20))
    for key, view in answers(p.count(either)):
        assert int(key) == (np.abs(shares(view, squares) - 40) > 20).sum()


def test_a_patch_that_matches_two_cells_is_not_asked(setting):
    tiled = np.tile(drawn.pixels(drawn.classes())[:, :128, :128], (1, 5, 5))
    program, placed = p.patch_cell(setting.grid(2)), drawn.placements(20, SIDE)
    assert Run(drawn.stage_of(tiled), placed)(program).keys == {} != Run(STAGE, placed)(program).keys


def test_a_stem_says_what_is_computed(setting):
    def stem(program):
        stems = load_wording(Path("absent"), "programs").stems
        run = Run(STAGE, drawn.placements(1, SIDE))
        return Speaker(run, program, lambda name: stems[name][0] if name in stems else None).stem(True)

    a, b, c = (p.over(p.area(WATER, setting.view()), limit) for limit in (125_000, 20_000, 30_000))
    assert "that (either the area of water is more than 12.5 ha or" in stem(p.count(p.both(p.either(a, b), c)))
    assert "or (the area of water is more than 2 ha and" in stem(p.count(p.either(a, p.both(b, c))))
    origin, dots = setting.dots(1, "cyan"), setting.dots(2)
    far = p.over(p.distance(p.wide(WATER, 80), dots), 200)
    text = stem(p.count(p.both(p.joined(p.surface("land"), origin, dots), far)))
    assert "nearest broad water" in text and "Ignore" not in text, "narrow water still parts the land"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda s: p.count(p.share(WATER, s.squares(2, 0.1))), "count takes Flags as `condition`, not Amounts"),
        (lambda s: p.share("water", s.view()), "share takes Mask as `surface`, not str"),
        (lambda s: p.greatest(p.distance(WATER, s.squares(2, 0.1))), "marks of shape dot, and was given a square"),
        (lambda s: p.greatest(p.share(p.surface("forest"), s.squares(2, 0.1))), "Use one of water, vegetation"),
        (lambda s: p.greatest(p.share(WATER, s.squares(2, 0.1)), 3), "2 marks, which have no place 3"),
        (lambda s: p.how_much(p.share(WATER, s.squares(2, 0.1)), 10), "about one mark, and was given 2"),
        (lambda s: p.how_much(p.share(p.lost("water"), s.view()), 10), "needs 2 dates"),
        (lambda s: p.over(p.among(one := p.share(WATER, s.view()), p.over(one, 9)), 9), "filters a ranking"),
        (lambda s: p.count(p.at_least(p.area(WATER, s.view()), 500)), "at_least takes a count"),
        (lambda s: p.count(p.over(p.parts(WATER, s.squares(2, 0.2), 9), 1)), "about one mark, and was given 2"),
        (lambda s: s.dots(500), "1 to 100 marks"),
    ],
)
def test_a_faulty_program_is_named(setting, build, message):
    with pytest.raises(InputError, match=message):
        Run(STAGE, drawn.placements(4, SIDE))(build(setting))
