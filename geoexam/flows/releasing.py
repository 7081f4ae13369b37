"""`release`, on the workers that the settings name. They need no Prefect, which takes longer to start than they do."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import current_process, get_context

from geoexam.errors import InputError
from geoexam.flows.cluster import connect
from geoexam.flows.engine import uses_prefect
from geoexam.flows.pool import process_pool
from geoexam.io.text import counted
from geoexam.release import cut
from geoexam.release.folder import Release
from geoexam.release.sharing import Submit
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


def cut_release(
    workspace: Workspace,
    version: str,
    *,
    draft: bool = False,
    previous: str | None = None,
    fresh: bool = False,
    level: str | Iterable[str] | None = None,
) -> Release:
    """Writes `releases/VERSION`, whole or not at all.

    The questions of `previous`, by default the latest earlier version, are kept unless they are now excluded.
    `level` keeps to one level or several, and leaves out the questions that have none.
    """
    elsewhere = _workers_elsewhere(workspace)
    return cut.cut_release(
        workspace, version, draft=draft, previous=previous, fresh=fresh, level=level, elsewhere=elsewhere
    )


@contextmanager
def _workers_elsewhere(workspace: Workspace) -> Iterator[list[Submit]]:
    """This process is one of the workers, so that two of them take the memory of two processes."""
    settings = workspace.settings.run
    with ExitStack() as stack:
        if not uses_prefect(workspace):
            yield []
        elif settings.dask_scheduler and (threads := _on_dask(stack, settings.dask_scheduler)):
            yield threads
        elif current_process().daemon:  # As a worker of the user's own pool is, which may start no process.
            yield []
        else:
            yield [_new_process(stack, settings.workers) for _ in range(settings.workers - 1)]


def _new_process(stack: ExitStack, workers: int) -> Submit:
    """Each has a pool to itself, so that it can be given neighbouring questions."""
    pool, open_gate = stack.enter_context(
        process_pool(partial(ProcessPoolExecutor, 1, get_context("spawn")), "geoexam.release.write", workers)
    )
    open_gate()
    pool.submit(int)  # It loads while the questions are being chosen.
    return pool.submit


def _on_dask(stack: ExitStack, address: str) -> list[Submit]:
    """One for each thread of the cluster."""
    try:
        client = stack.enter_context(connect(address))
    except InputError as error:
        log.warning("Releasing on this machine alone. %s", error)
        return []
    threads = client.nthreads()
    log.info("Releasing with %s of %s", counted(len(threads), "worker"), address)
    submit = partial(client.submit, pure=False, allow_other_workers=True)
    return [partial(submit, workers=[worker]) for worker, count in threads.items() for _ in range(count)]
