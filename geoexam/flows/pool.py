"""A pool of processes, set up so that they end with the command, and leave the user's script alone."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from geoexam.flows import worker_process

Pool = TypeVar("Pool", bound=AbstractContextManager[Any])


@contextmanager
def process_pool(make: Callable[..., Pool], module: str, workers: int) -> Iterator[tuple[Pool, Callable[[], None]]]:
    """The pool, and what to call when its work may start: until then its workers load `module`, but run nothing.

    An error in the block ends the workers at once, where the pool would wait for their tasks.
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
        with make(initializer=worker_process.set_up, initargs=(module, workers, lifeline, gate, reporting)) as pool:
            try:
                yield pool, shut.close
            except BaseException:
                alive.close()
                raise
            finally:
                shut.close()


def _relay(progress: Connection) -> None:
    """The workers' progress goes to this process's handlers."""
    with progress, suppress(EOFError, OSError):
        while record := progress.recv():
            if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                logger.handle(record)
