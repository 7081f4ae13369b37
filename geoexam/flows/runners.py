"""Where a build's tasks run: in Prefect's process pool, on a Dask cluster, or in the flow's own thread."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from httpx import HTTPError
from prefect import Task, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import ObjectNotFound
from prefect.futures import PrefectWrappedFuture
from prefect.states import Crashed
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner

from geoexam.flows import jobs
from geoexam.flows.cluster import dask_runner
from geoexam.flows.pool import process_pool
from geoexam.flows.schedule import Started
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


@task(name="start worker", cache_policy=NO_CACHE, persist_result=False)
def start_worker(folder: str) -> str:
    return jobs.guarded(jobs.code_version, folder)


def _dropping_all() -> Callable[..., None]:
    return lambda message_type, message_payload: None


class Runners(ExitStack):
    """Holds a task runner apart from the flow, since a pool that has lost a process must be replaced in mid-run."""

    def __init__(self, workspace: Workspace, has_server: bool) -> None:
        super().__init__()
        self._folder, settings = str(workspace.root), workspace.settings.run
        self._has_server = has_server
        self._runner: TaskRunner[Any] | None = None
        self._starting: list[Any] = []
        self._in_pools: list[PrefectWrappedFuture[Any, Any]] = []
        self.workers, self._wants_pool = settings.workers, settings.workers > 1 and not settings.dask_scheduler
        if settings.dask_scheduler:
            runner, self.workers = dask_runner(settings.dask_scheduler, self._folder, has_server)
            self._runner = self.enter_context(runner)

    def warm_up(self) -> None:
        """Starts the pool's processes, which need no server yet."""
        if self._wants_pool and not self._runner:
            # The thread that passes the workers' events on sees no temporary settings, and would start a second server.
            processors = [] if self._has_server else [_dropping_all]
            make = partial(ProcessPoolTaskRunner, self.workers, subprocess_message_processor_factories=processors)
            self._runner, self._open_gate = self.enter_context(
                process_pool(make, "geoexam.flows.orchestration", self.workers)
            )
            self._starting = [self._runner.submit(start_worker, {"folder": self._folder}) for _ in range(self.workers)]

    def start(self) -> None:
        """Waits for the pool's first worker, and does without the pool if it cannot write the same questions."""
        self.warm_up()
        if not self._wants_pool:
            return
        self._open_gate()
        try:
            if self._starting[0].result() == jobs.code_version(self._folder):
                return
            reason = "Some tasks or checks exist in this process alone."
        except Exception as error:
            reason = f"A worker process could not start: {jobs.describe(error)}"
        log.info("Building in one process. %s", reason)
        self.close()
        self._runner, self._wants_pool, self.workers = None, False, 1

    def replace_pool(self) -> None:
        self.close()
        self._runner = None
        self.start()

    def submit(self, task: Task[..., str], **parameters: Any) -> Started:
        if self._runner:
            future = self._runner.submit(task, parameters)
            if self._wants_pool and self._has_server:
                self._in_pools.append(future)
            return future
        done: Future[str] = Future()
        try:
            done.set_result(task(**parameters))
        except Exception as error:
            done.set_exception(error)
        return done

    def record_crashes(self) -> None:
        """A task whose process died has told the server nothing, and would be shown as running for ever.

        Call this last, since the server takes a moment to learn that a task began.
        """
        with get_client(sync_client=True) as client:
            for future in self._in_pools:
                if future.wrapped_future.done() and future.wrapped_future.exception():
                    with suppress(ObjectNotFound, HTTPError):  # It may never have begun.
                        client.set_task_run_state(future.task_run_id, Crashed(message="Its worker ended."), force=True)
