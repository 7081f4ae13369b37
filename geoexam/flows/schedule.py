"""The order in which a build's jobs start, and what a failure of one means for the rest."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from geoexam.errors import InputError
from geoexam.flows import jobs
from geoexam.flows.outcomes import CityRun
from geoexam.records import CityInputs
from geoexam.workspace import Workspace

_SHARES_PER_WORKER = 4
"""Cities are split until each worker has about this many shares, so that none is left alone with a large city.

A city that is split is measured in each of its shares.
"""


class Job(NamedTuple):
    """A city's fetch or, given the inputs that were fetched, a share of its tasks."""

    city_id: str
    inputs: str | None = None
    share: tuple[str, ...] = ()
    alone: bool = False
    """On its second try after a worker died, so that it has all the memory, and a second death is its own."""


class Started(Protocol):
    """The future of a job."""

    def result(self) -> str: ...

    def add_done_callback(self, fn: Callable[[Any], None], /) -> None: ...


def run_in_order(
    workspace: Workspace,
    city_ids: list[str],
    task_names: list[str],
    workers: int,
    start: Callable[[Job], Started],
    replace_pool: Callable[[], None],
    reach: Callable[[int], None] = lambda cities_done: None,
) -> dict[str, CityRun]:
    """Fetches keep only just ahead, so that mosaics are used while in memory and a stopped build has whole cities.

    Bad input is raised as soon as any job meets it. Any other failure is its city's alone. A worker that dies
    takes its pool and every started job with it, so only one job more than there are workers is started.
    """
    most_shares = min(workers, math.ceil(workers * _SHARES_PER_WORKER / max(1, len(city_ids))))
    last = city_ids[-workers:]  # Until these, a worker that is free can take another city.
    runs, unfetched = dict.fromkeys(city_ids, CityRun()), map(Job, city_ids)
    waiting = deque(islice(unfetched, workers))
    running: dict[Started, Job] = {}
    finished: SimpleQueue[Started] = SimpleQueue()
    is_broken, begun = False, set[str]()

    def has_room(job: Job) -> bool:
        is_shared = not (job.alone or any(other.alone for other in running.values()))
        return not running or (is_shared and not is_broken and len(running) <= workers)

    while waiting or running:
        while waiting and has_room(waiting[0]):
            job = waiting.popleft()
            running[future := start(job)] = job
            future.add_done_callback(finished.put)
        job = running.pop(future := finished.get())
        run = runs[job.city_id]
        try:
            result = future.result()
            if job.inputs is None:
                run = CityRun(inputs=(inputs := CityInputs.model_validate_json(result)))
                shares = jobs.shares(workspace, inputs, task_names, most_shares, job.city_id in last)
                waiting.extend(Job(job.city_id, result, tuple(share)) for share in shares)
            else:
                made = run.made + CityRun.model_validate_json(result).made
                run = run.model_copy(update={"made": tuple(sorted(made))})
        except InputError:
            raise
        except BrokenExecutor:
            is_broken = True
            if job.alone:
                run = CityRun(error=run.error or jobs.WORKER_DIED)
            else:
                waiting.appendleft(job._replace(alone=True))
        except Exception as error:
            run = CityRun(error=run.error or jobs.describe(error))
        runs[job.city_id] = run
        begun.add(job.city_id)
        reach(len(begun - {one.city_id for one in (*waiting, *running.values())}))
        if job.inputs is None and not job.alone:
            waiting.extend(islice(unfetched, 1))
        if is_broken and not running:
            replace_pool()
            is_broken = False
    return runs
