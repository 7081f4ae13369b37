"""Labels against the pixels: what can be seen, and what lies off its objects."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from shapely.affinity import translate

from geoexam.geo.visibility import is_visible
from geoexam.shapes import BOX, OUTLINE_TAG, Thing, disc
from tests.support import labelled

ROOF = shapely.box(40, 40, 70, 60)


@pytest.fixture(scope="module")
def atlanta(shared):
    return labelled.atlanta(shared / "samples")


def moved(thing, across, down):
    return replace(thing, outline=translate(thing.outline, across, down))


def test_houses_under_trees_and_in_shadow_are_not_visible(atlanta):
    seen = {int(thing.id) for thing in atlanta.things if is_visible(atlanta.rgb, thing)}
    assert seen & set(labelled.ATLANTA_HIDDEN) <= {11}  # A crown covers it, but its shadow follows its outline.
    assert len(seen & set(labelled.ATLANTA_PLAIN)) >= 14


def test_a_chip_and_its_mosaic_agree_on_what_is_visible(atlanta):
    chip, inner = atlanta.rgb[101:800, 57:756], shapely.box(87, 131, 726, 770)
    things = [thing for thing in atlanta.things if inner.contains(thing.outline)]
    on_chip = [is_visible(chip, moved(thing, -57, -101)) for thing in things]
    assert on_chip == [is_visible(atlanta.rgb, thing) for thing in things]
    assert set(on_chip) == {True, False}


@pytest.mark.parametrize(
    "thing",
    [
        Thing("outline", ROOF),
        Thing("box", ROOF.buffer(3).envelope, tags={OUTLINE_TAG: BOX}),
        Thing("point", disc(ROOF.centroid, 20), is_point=True),
    ],
    ids=lambda thing: thing.id,
)
def test_a_label_of_any_kind_is_visible_only_on_its_object(thing):
    ground = (np.random.RandomState(0).randint(-14, 15, (120, 200, 1)) + np.array([78, 112, 58])).astype(np.uint8)
    built = ground.copy()
    built[40:60, 40:70] = (200, 50, 45)
    assert is_visible(built, thing)
    assert not is_visible(ground, thing)
    assert not any(is_visible(built, moved(thing, across, 0)) for across in (80, 148, 400, -400))


def test_a_tree_must_be_green_where_there_is_colour_and_dark_where_there_is_none():
    def crown(colour, ground):
        rgb = np.full((60, 60, 3), ground, np.uint8)
        rgb[24:36, 24:36] = colour
        return is_visible(rgb, Thing("", disc(shapely.Point(30, 30), 10), is_point=True), "tree")

    assert crown((50, 90, 50), (170, 150, 130)) and crown(60, 150)
    assert not crown((60, 60, 60), (170, 150, 130)) and not crown(230, 150)
