"""The order of a build's jobs, with jobs that have ended by the time they are started."""

from concurrent.futures import BrokenExecutor, Future

import pytest

from geoexam.errors import InputError, SourceError
from geoexam.flows.jobs import WORKER_DIED
from geoexam.flows.outcomes import CityRun
from geoexam.flows.schedule import run_in_order
from geoexam.records import City, CityInputs
from tests.support.town import empty_workspace

CITIES, TASK = list("abcdef"), "object_counting"


@pytest.fixture
def run(tmp_path):
    workspace, started = empty_workspace(tmp_path), []

    def run(workers, failures, deaths=()):
        """A job that is in `deaths` breaks the pool, once for each time that it is there."""
        deaths, is_broken = list(deaths), False

        def start(job):
            nonlocal is_broken
            started.append(name := f"{'generate' if job.inputs else 'fetch'} {job.city_id}")
            if name in deaths and not is_broken:
                deaths.remove(name)
                is_broken = True
            future, city = Future(), City(id=job.city_id, name=job.city_id, area={})
            if failure := BrokenExecutor() if is_broken else failures.get(name):
                future.set_exception(failure)
            else:
                future.set_result((CityRun(made=job.share) if job.inputs else CityInputs(city=city)).model_dump_json())
            return future

        def replace_pool():
            nonlocal is_broken
            is_broken = False

        return run_in_order(workspace, CITIES, [TASK], workers, start, replace_pool)

    run.started = started
    return run


def test_a_city_is_written_before_those_far_behind_it_are_fetched(run):
    run(2, {})
    assert run.started[:5] == ["fetch a", "fetch b", "generate a", "fetch c", "generate b"]


def test_only_the_last_cities_are_split_finely(run, monkeypatch):
    fine = {}

    def shares(workspace, inputs, task_names, most, finely):
        fine[inputs.city.id] = finely
        return [task_names]

    monkeypatch.setattr("geoexam.flows.jobs.shares", shares)
    run(2, {})
    assert fine == dict.fromkeys("abcd", False) | dict.fromkeys("ef", True)


@pytest.mark.parametrize("workers", [1, 2, 10])
def test_failures_leave_the_other_cities_built_even_when_they_fill_the_window(run, workers):
    runs = run(workers, dict.fromkeys(("fetch a", "fetch b", "generate d", "fetch f"), SourceError("Gone.")))
    assert {city: one.error or one.made for city, one in runs.items()} == {
        **dict.fromkeys("abdf", "Gone."),
        **dict.fromkeys("ce", (TASK,)),
    }


@pytest.mark.parametrize("job", ["fetch a", "generate a"])
def test_bad_input_stops_the_build_before_the_other_cities_are_fetched(run, job):
    with pytest.raises(InputError):
        run(1, {job: InputError("Correct it.")})
    assert "fetch c" not in run.started


@pytest.mark.parametrize("workers", [1, 2, 10])
@pytest.mark.parametrize("job", ["fetch a", "generate c", "generate f"])
def test_only_a_job_that_kills_its_worker_twice_fails_its_city(run, workers, job):
    built = dict.fromkeys(CITIES, (TASK,))
    for deaths, expected in ((1, built), (2, built | {job[-1]: WORKER_DIED})):
        runs = run(workers, {}, [job] * deaths)
        assert {city: one.error or one.made for city, one in runs.items()} == expected
