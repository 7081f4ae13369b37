"""Mirroring or turning a chip, with its labels, changes each answer as it should."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.geometry import shape

from geoexam import Drop, Facts, open_release
from geoexam.builders import TASKS
from geoexam.builders.retired import first_object_tasks
from geoexam.builders.retired.object_tasks.positions import ninth_of, sector_of
from geoexam.builders.stored_questions import open_facts
from geoexam.geo import ground
from geoexam.geo.chips import Cutout
from geoexam.shapes import Thing

# Each name as an arrow, with x to the right and y down. An axis is the same as its reverse.
ARROWS = {
    **{
        f"{row} {column}": (x, y)
        for y, row in ((-1, "Top"), (1, "Bottom"))
        for x, column in ((-1, "left"), (0, "centre"), (1, "right"))
    },
    **{"Middle left": (-1, 0), "Centre": (0, 0), "Middle right": (1, 0)},
    **{
        "Directly to the right": (1, 0),
        "Directly to the left": (-1, 0),
        "Directly above": (0, -1),
        "Directly below": (0, 1),
    },
    **{
        f"{row} and to the {column}": (x, y)
        for y, row in ((-1, "Above"), (1, "Below"))
        for x, column in ((-1, "left"), (1, "right"))
    },
}
AXES = {
    "Left to right": (1, 0),
    "Top to bottom": (0, 1),
    "Top left to bottom right": (1, 1),
    "Bottom left to top right": (1, -1),
}
TASK_NAMES = [
    *("object_counting", "object_presence", "object_localization", "hallucination_detection", "visual_grounding"),
    *("attribute_recognition", "attribute_comparison", "spatial_relationship", "physical_property"),
]


def moved(xy, turns, mirror):
    """About the origin: mirrored left to right, and then turned anticlockwise as seen."""
    x, y = np.asarray(xy, float).T
    x = -x if mirror else x
    for _ in range(turns):
        x, y = y, -x
    return np.stack([x, y], axis=-1)


def transformed(facts, turns, mirror):
    cutout, middle = facts.cutouts[0], facts.side / 2
    left, _, _, top = cutout.chip.bounds

    def array(values):
        return np.rot90(values[..., ::-1] if mirror else values, turns, axes=(-2, -1)).copy()

    def geometry(geojson):
        pixels = shapely.transform(
            facts.to_pixels(shape(geojson)), lambda xy: moved(xy - middle, turns, mirror) + middle
        )
        metres = shapely.transform(pixels, lambda xy: xy * [facts.gsd_m, -facts.gsd_m] + [left, top])
        return ground.to_geojson(ground.project(metres, cutout.chip.crs, ground.LONLAT))

    evidence = facts.evidence
    changes = {name: geometry(area) for name in ("region", "complete") if (area := getattr(evidence, name))}
    changes["objects"] = [one.model_copy(update={"geometry": geometry(one.geometry)}) for one in evidence.objects]
    return Facts(
        evidence.model_copy(update=changes),
        [Cutout(cutout.chip, array(cutout.values), array(cutout.quality))],
        facts.rules,
    )


@pytest.fixture(scope="module")
def cases(town):
    release = open_release("0.1.0", town)
    return {
        name: [open_facts(one, release.path) for one in release.questions if one.task == name] for name in TASK_NAMES
    }


@pytest.mark.parametrize("name", TASK_NAMES)
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(pick=st.integers(0, 99), turns=st.integers(0, 3), mirror=st.booleans())
def test_answers_turn_with_the_chip(cases, name, pick, turns, mirror):
    facts = cases[name][pick % len(cases[name])]
    task = (TASKS | first_object_tasks())[name]
    before, after = task.answer(facts), task.answer(transformed(facts, turns, mirror))
    if before.label in ARROWS:
        assert ARROWS[after.label] == tuple(moved(ARROWS[before.label], turns, mirror))
    elif before.label in AXES:
        assert AXES[after.label] in (tuple(sign * moved(AXES[before.label], turns, mirror)) for sign in (1, -1))
    elif name == "physical_property":  # Rounding to two figures may fall either way.
        assert after.value == pytest.approx(before.value, rel=0.1)
    else:
        assert after.label == before.label
    if before.outline:
        corners = moved(np.reshape(before.outline.bounds, (2, 2)) - facts.side / 2, turns, mirror) + facts.side / 2
        assert after.outline.bounds == pytest.approx((*corners.min(axis=0), *corners.max(axis=0)), abs=0.02)


@pytest.mark.parametrize("x", [31, 35, 62, 66])
def test_an_object_near_a_border_has_no_ninth(x):
    with pytest.raises(Drop, match="near_a_border"):
        ninth_of(Thing("", shapely.Point(x, 48).buffer(1)), 96)


def test_a_direction_between_two_names_has_none():
    assert sector_of(352, ("right", "up right"), 11) == "right"
    with pytest.raises(Drop, match="between_directions"):
        sector_of(20, ("right", "up right"), 11)
