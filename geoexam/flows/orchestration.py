"""The build as a Prefect flow: a task fetches each city, and a few tasks share the writing of its questions."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.settings import temporary_settings

from geoexam.errors import GeoexamError
from geoexam.flows import jobs
from geoexam.flows.outcomes import BuildResult, CityRun
from geoexam.flows.recording import FlowFailed, failing_without_secrets, outcome_of, own_server, publish_funnel
from geoexam.flows.runners import Runners
from geoexam.flows.schedule import Job, Started, run_in_order
from geoexam.flows.temporary_server import stop_if_unused, temporary_server
from geoexam.io import memory, progress
from geoexam.sources.http import redact
from geoexam.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)
SumUp = Callable[[dict[str, CityRun]], BuildResult]
Starting = tuple[Runners, Callable[[], None]]
"""With what waits until the server answers."""

_starting: ContextVar[Starting | None] = ContextVar("starting", default=None)
_handed_in: ContextVar[tuple[Runners, SumUp]] = ContextVar("handed_in")
"""What cannot be a parameter of the flow, since Prefect sends those to its server and to every worker."""

# Tasks pass one another text, which Prefect does not walk through, and leave caching to the store.
_UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
_RETRIED: dict[str, Any] = {
    "retries": 1,
    "retry_delay_seconds": 2,
    "retry_condition_fn": lambda task, run, state: isinstance(state.data, jobs.TransientError),
}


@task(task_run_name="fetch {city_id}", **_UNCACHED, **_RETRIED)
def fetch(folder: str, city_id: str) -> str:
    return jobs.guarded(jobs.fetch, folder, city_id)


@task(task_run_name="generate {city_id}", **_UNCACHED, **_RETRIED)
def generate(folder: str, city_id: str, inputs: str, task_names: list[str]) -> str:
    return jobs.guarded(jobs.generate, folder, inputs, task_names)


@task(task_run_name="city {city_id}", **_UNCACHED)
def city(city_id: str, error: str | None) -> None:
    """One state for a city, whichever step failed: asking its providers, a task, or a worker."""
    if error:
        raise GeoexamError(error)


@flow(name="geoexam-build", persist_result=False)
def build_flow(folder: str, city_ids: list[str], task_names: list[str]) -> BuildResult:
    return _build(folder, city_ids, task_names)  # Apart, since workers get a copy of a flow and of all that it names.


def _build(folder: str, city_ids: list[str], task_names: list[str]) -> BuildResult:
    runners, sum_up = _handed_in.get()
    try:
        with failing_without_secrets(), runners:
            if city_ids:
                runners.start()
            workspace, start = open_workspace(folder), partial(_start, runners, folder)
            with progress.bar("Cities", len(city_ids)) as reach:
                runs = run_in_order(
                    workspace, city_ids, task_names, runners.workers, start, runners.replace_pool, reach
                )
            result = sum_up(runs)
    finally:
        runners.record_crashes()
    for one in result.cities:
        city(one.city, one.trouble and redact(one.trouble), return_state=True)
    publish_funnel("geoexam-build", result.funnels())
    if result.failures():
        raise FlowFailed(result.failures(), result)
    return result


def _start(runners: Runners, folder: str, job: Job) -> Started:
    if job.inputs is None:
        return runners.submit(fetch, folder=folder, city_id=job.city_id)
    return runners.submit(generate, folder=folder, city_id=job.city_id, inputs=job.inputs, task_names=list(job.share))


def run_build(workspace: Workspace, city_ids: list[str], task_names: list[str], sum_up: SumUp) -> BuildResult:
    """Runs the stages of these cities. `sum_up` makes the whole build's result of their runs."""
    with ExitStack() as stack:
        runners, wait = _starting.get() or stack.enter_context(starting_workers(workspace))
        stack.callback(_handed_in.reset, _handed_in.set((runners, sum_up)))
        wait()
        return outcome_of(build_flow, str(workspace.root), city_ids, task_names)


@contextmanager
def starting_workers(workspace: Workspace) -> Iterator[Starting]:
    """For one build in the block. The server and the workers load while whatever comes before that is done."""
    memory.share_one_heap()
    url = own_server()
    with ExitStack() as stack:
        runners = stack.enter_context(Runners(workspace, has_server=bool(url)))
        if url:
            stop_if_unused()
            stack.enter_context(temporary_settings({"api.url": url}))
        else:
            log.info("Starting Prefect's temporary server")
            server = temporary_server()
            _bypass_proxies()
            stack.enter_context(temporary_settings({"api.url": server.url, "logging.to_api.enabled": False}))
            stack.enter_context(temporary_settings({"results.local_storage_path": server.home / "results"}))
            runners.warm_up()
        starting = runners, (lambda: None) if url else server.wait
        stack.callback(_starting.reset, _starting.set(starting))
        yield starting


def _bypass_proxies() -> None:
    """A proxy cannot reach this machine's loopback."""
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if "127.0.0.1" not in bypassed and bypassed != "*":
        os.environ["no_proxy"] = f"{bypassed},127.0.0.1".lstrip(",")
