"""What `tasks` and `--dry-run` expect, and the balance of what is released."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import geoexam as api
from geoexam.builders.candidates import CandidateStore
from geoexam.builders.catalogue import load_catalogue
from geoexam.flows.forecast import forecasts
from geoexam.records import CityInputs
from geoexam.release import select
from geoexam.sources.inputs import gathered
from tests.support import landscape as drawn
from tests.support import town
from tests.support.series import add_date, place

DAYS = ("2020-07-01", "2021-07-01")


def listed(geoexam, workspace):
    return {one["task"]: one for one in geoexam("tasks", "-C", workspace.root, "--json").json["tasks"]}


def test_a_small_site_is_told_its_size_and_not_that_it_lacks_what_it_has(geoexam, tmp_path):
    workspace = place(tmp_path, side=100)
    for day in DAYS:
        add_date(workspace, day, drawn.pixels(drawn.classes())[1:, :100, :100], bands=drawn.BANDS[1:])
    tasks = listed(geoexam, workspace)
    for name in ("cover_comparison", "change_location"):
        assert (tasks[name]["questions"], tasks[name]["cities"]) == (0, [])
        assert "192 pixels a side" in tasks[name]["missing"] and "has 100 at most" in tasks[name]["missing"]
    assert "three dates" in tasks["causal_chain"]["missing"]
    plan = geoexam("build", "--dry-run", "-C", workspace.root)
    assert tasks["change_location"]["missing"] in plan.out and "about 0 questions" in plan.out


def test_a_built_city_counts_as_it_came_out_and_speaks_for_others(geoexam, tmp_path):
    workspace, task = place(tmp_path, "[build]\nsets_per_level = 1\n", side=256), "cover_comparison"
    add_date(workspace, DAYS[0], drawn.pixels(np.ones((256, 256), int)))
    assert listed(geoexam, workspace)[task]["most"] == 12
    api.build(workspace, tasks=[task])
    after = listed(geoexam, workspace)
    assert (after[task]["questions"], after[task]["most"], after[task]["cities"]) == (0, 0, [])
    assert after["image_quality"]["questions"] is None and after["image_quality"]["most"] == 100
    inputs, tasks = gathered(workspace, api.list_cities(workspace)[0]), load_catalogue(None).pick([task])
    alone, (_, beside) = (forecasts(workspace, [*built, (inputs, False)], tasks) for built in ([], [(inputs, True)]))
    assert (alone[0][task].likely, beside[task].likely) == (1, 0)


def test_default_cities_promise_ten_thousand_and_say_what_coarse_imagery_can_count(geoexam, tmp_path):
    workspace = town.empty_workspace(tmp_path, "", object_edition=2)
    api.add_city(workspace, "Lagos")
    tasks = listed(geoexam, workspace)
    (obstacle,) = tasks["object_counting"]["obstacles"]
    assert "only about lakes" in obstacle and tasks["object_counting"]["questions"] is None
    assert sum(min(50 * (one["questions"] or 0), one["quota"]) for one in tasks.values()) >= 10_000


@pytest.mark.parametrize(
    ("settings", "most"),
    [("", 16), ("cities_for_a_quota = 1", 100), ("sets_in_city = {lagos = 30}", 120), ("sets_per_task = 2", 8)],
)
def test_a_fetched_city_makes_its_share_of_a_plentiful_task_and_all_it_can_of_others(tmp_path, settings, most):
    workspace = town.empty_workspace(tmp_path, f"[build]\n{settings}\n", object_edition=2)
    inputs = CityInputs(city=api.add_city(workspace, "Lagos"))
    recipe = CandidateStore(workspace, inputs).recipe
    plentiful, scarce = load_catalogue(None).pick(["image_caption", "object_counting"])
    assert 4 * recipe(plentiful).max_sets == most
    assert recipe(scarce).max_sets == workspace.settings.build.of_city("lagos").sets_per_task


@pytest.mark.parametrize(("barred", "expected"), [(None, (8, 8, 8)), ("a", (8, 8, 8)), ("abc", (12, 12, 0))])
def test_levels_take_turns_and_make_up_for_one_that_runs_out(monkeypatch, barred, expected):
    monkeypatch.setattr(select.GroundInUse, "claim", lambda *_: True)
    levels = ("easy", "medium", "hard")

    def sets(city):
        for level in (*levels[::-1], *levels[::-1]):
            name = object()
            own = {"task": "t", "city": city, "level": level, "siblings": name}
            yield tuple(SimpleNamespace(id=(name, at), **own) for at in range(2 if level == "easy" else 4))

    def exclude(one):
        return "barred" if one.level == "hard" and one.city in (barred or "") else None

    batches = [SimpleNamespace(task="t", city=city, sets=tuple(sets(city))) for city in "abc"]
    chosen = Counter(one.level for own in select.select(batches, {"t": 24}, [], [exclude]).sets for one in own)
    assert tuple(chosen[level] for level in levels) == expected
