"""The order in which a build's jobs start, and what a failure of one means for the rest."""

import math
from collections.abc import Callable
from itertools import islice
from queue import SimpleQueue
from typing import Any, Protocol

from geoexam.errors import InputError
from geoexam.flows import jobs
from geoexam.flows.outcomes import CityRun
from geoexam.records import CityInputs
from geoexam.workspace import Workspace

_SHARES_PER_WORKER = 8
"""Cities are split until each worker has about this many shares, so that none is left alone with a large city."""


class Started(Protocol):
    """The future of a job."""

    def result(self) -> str: ...

    def add_done_callback(self, fn: Callable[[Any], None], /) -> None: ...


def run_in_order(
    workspace: Workspace,
    city_ids: list[str],
    task_names: list[str],
    workers: int,
    fetch: Callable[[str], Started],
    generate: Callable[[str, str, list[str]], Started],
) -> dict[str, CityRun]:
    """`fetch` starts a city's fetch, and `generate` a share of its tasks, given the city and what was fetched.

    Fetches keep only just ahead, so that mosaics are used while in memory and a stopped build has whole cities.
    Bad input is raised as soon as any job meets it. Any other failure is its city's alone.
    """
    most_shares = min(workers, math.ceil(workers * _SHARES_PER_WORKER / max(1, len(city_ids))))
    runs, unfetched = dict.fromkeys(city_ids, CityRun()), iter(city_ids)
    running: dict[Started, tuple[str, bool]] = {}
    finished: SimpleQueue[Started] = SimpleQueue()

    def watch(job: Started, city_id: str, is_fetch: bool) -> None:
        running[job] = city_id, is_fetch
        job.add_done_callback(finished.put)

    def fetch_next(count: int) -> None:
        for city_id in islice(unfetched, count):
            watch(fetch(city_id), city_id, is_fetch=True)

    fetch_next(workers)
    while running:
        city_id, is_fetch = running.pop(job := finished.get())
        try:
            result = job.result()
            if is_fetch:
                runs[city_id] = CityRun(inputs=(inputs := CityInputs.model_validate_json(result)))
                for share in jobs.shares(workspace, inputs, task_names, most_shares):
                    watch(generate(city_id, result, share), city_id, is_fetch=False)
            else:
                made = runs[city_id].made + CityRun.model_validate_json(result).made
                runs[city_id] = runs[city_id].model_copy(update={"made": tuple(sorted(made))})
        except InputError:
            raise
        except Exception as error:
            runs[city_id] = CityRun(error=runs[city_id].error or jobs.describe(error))
        if is_fetch:
            fetch_next(1)
    return runs
