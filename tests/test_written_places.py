"""Which windows a writer is given, and what it is told of them."""

from collections import Counter

import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin

import geoexam
from geoexam.builders.gpt_collaboration import text_checks
from geoexam.builders.gpt_collaboration.material import Gatherer
from geoexam.builders.gpt_collaboration.schemas import Claim, Grounded
from geoexam.settings.writing import WritingSettings
from tests.support import landscape, town
from tests.support.landscape import BARE, VEGETATION, WATER
from tests.support.samples import bounds_of
from tests.support.writers import site_of

SIDE, WINDOW = 384, 96
SERIES = ("causal_chain", "temporal_counterfactual", "evolution_reasoning", "consistency_reasoning")
SINGLE = ("causal_reasoning", "mechanistic_interaction", "semantic_integration", "planning_reasoning")


def coast(flooded_px=0):
    """Four windows by four. The left column is sea, and water spreads down the right column from its top."""
    kinds = np.where(np.arange(SIDE)[:, None] // 12 % 2, VEGETATION, BARE).repeat(SIDE, axis=1)
    kinds[:, :WINDOW] = WATER
    kinds[: 3 * WINDOW, SIDE - flooded_px :] = WATER
    return landscape.pixels(kinds)


def gatherer(folder, dated, tasks, **settings):
    """`dated` are pixels by day, with bands of `scl` last if there are five."""
    workspace, (left, top) = town.empty_workspace(folder / "workspace"), landscape.ORIGIN
    geoexam.add_city(workspace, "coast", town.lonlat(shapely.box(left, top - 10 * SIDE, left + 10 * SIDE, top)).bounds)
    for day, values in dated.items():
        path = town.write_raster(folder / f"{day}.tif", values, town.CRS, from_origin(left, top, 10, 10))
        roles = (*landscape.BANDS, "scl")[: len(values)]
        options = geoexam.ImageryOptions(roles, day, "CC0-1.0", sensor="sentinel-2", scale=1e-4)
        geoexam.add_imagery(workspace, "coast", [path], options)
    return gathering(workspace, "coast", tasks, window_px=WINDOW, **settings)


def gathering(workspace, city, tasks, **settings):
    site, batches = site_of(workspace, city)
    made = Gatherer(site, WritingSettings(**settings), workspace.store, tasks)

    def gather(task):
        dropped = Counter()
        return made.gather(batches.recipe(batches.catalogue.tasks[task]), dropped), dict(dropped)

    return gather


def column_of(material):
    return round((material.provenance.chips[0].bounds[0] - landscape.ORIGIN[0]) / 10 / WINDOW)


def facts_of(material):
    return {one.name: (one.value, one.most) for one in material.measured}


@pytest.fixture(scope="module")
def flood(tmp_path_factory):
    dated = {"2019-08-09": coast(), "2019-08-25": coast(24), "2021-08-20": coast(48)}
    return gatherer(tmp_path_factory.mktemp("flood"), dated, (*SINGLE, "causal_chain", "state_prediction"))


def test_windows_where_something_happened_come_first_with_a_quiet_one_as_control(flood):
    found, dropped = flood("causal_chain")
    assert [facts_of(one)["water_gained_1_to_2"][0] > 15 for one in found] == [True, True, True, False]
    assert dropped == {"open_water": 4, "nothing_happened": 8}


def test_no_window_is_open_sea_and_none_goes_to_three_tasks(flood):
    found = [one for task in SINGLE for one in flood(task)[0]]
    assert 0 not in set(map(column_of, found))
    assert Counter(Counter(one.provenance.chips[0].bounds for one in found).values()) == {2: 12}


def test_a_prediction_is_asked_only_where_the_later_view_differs_from_the_last(flood):
    found, dropped = flood("state_prediction")
    assert [column_of(one) for one in found] == [3, 3, 3]
    assert dropped["later_view_repeats_the_last"] == 9
    assert "image 1, 9 August 2019; image 2, 25 August 2019. The question is about 20 August 2021." in found[0].setting


@pytest.mark.parametrize(("code", "reason"), [(9, "too_few_clear_dates"), (0, "too_few_dates_cover_the_window")])
def test_the_funnel_tells_cloud_from_missing_imagery(tmp_path, code, reason):
    clear = np.full((1, SIDE, SIDE), 4, np.uint16)
    spoilt = np.vstack([coast(), clear])
    spoilt[4 if code else slice(None), 150:160, 150:160] = code
    dated = {"2019-08-09": np.vstack([coast(), clear]), "2020-08-09": spoilt}
    assert gatherer(tmp_path, dated, SERIES[:1])(SERIES[0])[1] == {reason: 1, "open_water": 4, "nothing_happened": 10}


def test_the_funnel_says_when_dates_cannot_be_compared(tmp_path):
    dated = {"2019-08-09": coast(), "2020-08-09": coast().astype(np.float32)}
    assert gatherer(tmp_path, dated, SERIES[:1])(SERIES[0]) == ([], {"date_calibrated_otherwise": 2})


def test_marsh_is_not_told_as_open_water_and_a_claim_on_it_is_in_doubt(tmp_path):
    values, reeds = coast(), np.random.RandomState(0).rand(SIDE, SIDE) < 0.5
    values[:, :, 58:WINDOW] = np.where(reeds, [[[500]], [[620]], [[450]], [[520]]], values)[:, :, 58:WINDOW]
    found, _ = gatherer(tmp_path, {"2019-08-09": values}, SINGLE[:1], candidates_per_task=16)(SINGLE[0])
    material = next(one for one in found if column_of(one) == 0)
    low, high = facts_of(material)["water_1"]
    assert 50 <= low <= 62 and high == 100

    def judged(fact, least, most):
        claims = [Claim(fact=fact, at_least=least, at_most=most)]
        reply = Grounded(observations=["a shore"], usable=True, reasoning="So.", claims=claims)
        return text_checks.ungrounded(reply, material.measured) or len(text_checks.doubts(reply, material.measured))

    assert [judged("water_1", least, 100) for least in (40, 90)] == [0, 1]
    assert [judged("water_1_left", 90, 100), judged("water_1_left", 0, 50)] == [0, "contradicts_facts"]
    assert not any("_left" in line for line in material.told)


def test_haze_is_not_told_as_a_loss_of_vegetation(tmp_path):
    haze = np.array([1300, 1000, 800, 500])[:, None, None]
    thin = np.where(coast()[3] == 3800, np.array([300, 600, 500, 2400])[:, None, None], coast()).astype(np.uint16)
    dated = {"2019-08-09": thin, "2020-08-09": (thin + haze).astype(np.uint16)}
    (control,), dropped = gatherer(tmp_path, dated, SERIES[:1])(SERIES[0])
    facts = facts_of(control)
    assert facts["vegetation_1"][0] == facts["vegetation_2"][0] == 50
    assert facts["vegetation_lost_1_to_2"] == (0, 0) and dropped["nothing_happened"] == 11


def test_every_task_on_a_real_fire_starts_with_the_burn(shared, tmp_path):
    workspace, paths = town.empty_workspace(tmp_path), sorted(shared.glob("samples/corumba-fire-landsat8/*.tif"))
    geoexam.add_city(workspace, "corumba", bounds_of(paths[0]))
    geoexam.add_imagery(workspace, "corumba", paths, geoexam.ImageryOptions())
    gather = gathering(workspace, "corumba", SERIES, candidates_per_task=1)
    assert all(facts_of(gather(task)[0][0])["burnt_1_to_2"][0] >= 10 for task in SERIES)
