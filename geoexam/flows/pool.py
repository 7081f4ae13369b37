"""Prefect's process pool, set up so that its processes end with the build, and leave the user's script alone."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from prefect.task_runners import ProcessPoolTaskRunner

from geoexam.flows import worker_process


@contextmanager
def process_pool(workers: int, keeps_history: bool) -> Iterator[tuple[ProcessPoolTaskRunner, Callable[[], None]]]:
    """The runner, and what to call once Prefect's server answers: until then its workers load, but run nothing.

    An error in the block ends the workers at once, where Prefect would wait for their tasks.
    """
    with ExitStack() as stack:
        (lifeline, alive), (gate, shut), (progress, reporting) = (Pipe(duplex=False) for _ in range(3))
        relay = threading.Thread(target=_relay, args=(progress,), daemon=True)
        relay.start()
        stack.callback(relay.join, timeout=5)
        for end in (lifeline, alive, gate, shut, reporting):
            stack.enter_context(end)
        # A spawned process runs the main module again, which would start a script's build again in each worker.
        main = sys.modules["__main__"]
        stack.callback(setattr, main, "__spec__", getattr(main, "__spec__", None))
        main.__spec__ = worker_process.__spec__
        runner = ProcessPoolTaskRunner(
            workers,
            # The thread that passes the workers' events on sees no temporary settings, and would start a second server.
            subprocess_message_processor_factories=[] if keeps_history else [_dropping_all],
            initializer=worker_process.set_up,
            initargs=(lifeline, gate, reporting),
        )
        with runner:
            try:
                yield runner, shut.close
            except BaseException:
                alive.close()
                raise
            finally:
                shut.close()


def _dropping_all() -> Callable[..., None]:
    return lambda message_type, message_payload: None


def _relay(progress: Connection) -> None:
    """The workers' progress goes to this process's handlers."""
    with progress, suppress(EOFError, OSError):
        while record := progress.recv():
            if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                logger.handle(record)
