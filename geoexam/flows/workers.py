"""Runs jobs on several cores. Writing questions holds Python's lock, so each core needs a process.

This process is one of the workers: it has the libraries loaded already, and each further copy takes 200 MB.
"""

import logging
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from logging.handlers import QueueHandler
from typing import IO, Any

from geoexam.errors import GeoexamError, InputError
from geoexam.flows import jobs
from geoexam.flows.children import start_child
from geoexam.io import memory
from geoexam.sources.http import HttpError

Job = Callable[..., str]
_PASSING_STATUSES = (None, 408, 500, 502, 503, 504)


class TransientError(GeoexamError):
    """A failure that another try may not meet."""


def is_passing(task: Any, run: Any, state: Any) -> bool:
    """Prefect's test of whether to try a task again."""
    return isinstance(state.data, TransientError)


def _guarded(job: Job, *arguments: Any) -> str:
    """Prefect records what a task raises, and other processes must be able to unpickle it."""
    try:
        return job(*arguments)
    except InputError as error:
        failure: GeoexamError = InputError(str(error))
    except Exception as error:
        may_pass = type(error) is HttpError and error.status in _PASSING_STATUSES and error.wait_s is None
        failure = (TransientError if may_pass else GeoexamError)(jobs.describe(error))
    finally:
        memory.return_freed_memory()
    raise failure


class _Child:
    def __init__(self) -> None:
        self.process = start_child(__name__, os.environ)

    def run(self, job: Job, *arguments: Any) -> str:
        assert self.process.stdin and self.process.stdout
        try:
            _send(self.process.stdin, (job, arguments))
            while isinstance(reply := pickle.load(self.process.stdout), logging.LogRecord):
                if (logger := logging.getLogger(reply.name)).isEnabledFor(reply.levelno):
                    logger.handle(reply)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
            raise TransientError(
                "A worker process died. If memory ran out, lower workers under [run] in geoexam.toml."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return str(reply)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()


class Workers:
    def __init__(self, folder: str, count: int) -> None:
        self._waiting: queue.SimpleQueue[tuple[Future[str], Job, tuple[Any, ...]] | None] = queue.SimpleQueue()
        self._results: list[Future[str]] = []
        self._children = [_Child() for _ in range(count - 1)]
        self._lock, self._is_closed, self._count = threading.Lock(), False, count
        # Daemons, so that Ctrl-C need not wait for a job to end.
        threading.Thread(target=self._work, args=(_guarded,), daemon=True).start()
        for number in range(count - 1):
            threading.Thread(target=self._work_in_child, args=(number, folder), daemon=True).start()

    def run(self, job: Job, *arguments: Any) -> str:
        result: Future[str] = Future()
        with self._lock:
            if self._is_closed:
                raise GeoexamError("The build was stopped.")
            self._results.append(result)
            self._waiting.put((result, job, arguments))
        return result.result()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for result in self._results:
                if not result.done():
                    result.set_exception(GeoexamError("The build was stopped."))
            for _ in range(self._count):
                self._waiting.put(None)
        for child in self._children:
            child.stop()

    def _work_in_child(self, number: int, folder: str) -> None:
        def run(job: Job, *arguments: Any) -> str:
            with self._lock:
                if self._children[number].process.poll() is not None and not self._is_closed:
                    self._children[number].stop()
                    self._children[number] = _Child()
            return self._children[number].run(job, *arguments)

        # A child lacks the tasks and checks that a script or notebook has registered, and must then do nothing.
        with suppress(GeoexamError):
            if run(jobs.code_version, folder) == jobs.code_version(folder):
                self._work(run)
        self._children[number].stop()

    def _work(self, run: Callable[..., str]) -> None:
        while (waiting := self._waiting.get()) and not self._is_closed:
            result, job, arguments = waiting
            outcome: str | BaseException
            try:
                outcome = run(job, *arguments)
            except GeoexamError as error:
                outcome = error
            except BaseException as error:  # Such as sys.exit() in a user's task.
                outcome = GeoexamError(jobs.describe(error))
            with self._lock:
                if not result.done():
                    result.set_result(outcome) if isinstance(outcome, str) else result.set_exception(outcome)


_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


@contextmanager
def local_workers(folder: str, count: int) -> Iterator[None]:
    memory.share_one_heap()
    workers = Workers(folder, count)
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)
        workers.close()


def run_job(job: Job, *arguments: Any) -> str:
    """Runs a job on a free local worker, or on a cluster, in this thread."""
    workers = _workers.get()
    return workers.run(job, *arguments) if workers else _guarded(job, *arguments)


def abandon_jobs() -> None:
    if workers := _workers.get():
        workers.close()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    memory.collect_seldom()
    memory.share_one_heap()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a user's task prints must not get among the replies.
    incoming: queue.SimpleQueue[tuple[Job, tuple[Any, ...]]] = queue.SimpleQueue()
    outgoing: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def relay(step: Callable[[], None]) -> None:
        try:
            while True:
                step()
        finally:  # The parent has gone.
            os._exit(0)

    for step in (lambda: incoming.put(pickle.load(requests)), lambda: _send(replies, outgoing.get())):
        threading.Thread(target=relay, args=(step,), daemon=True).start()
    progress = logging.getLogger("geoexam")
    progress.handlers, progress.propagate = [QueueHandler(outgoing)], False
    progress.setLevel(logging.INFO)
    while True:
        job, arguments = incoming.get()
        try:
            outcome: object = _guarded(job, *arguments)
        except GeoexamError as error:
            outcome = error
        sys.stdout.flush()
        outgoing.put(outcome)


if __name__ == "__main__":
    from geoexam.flows import workers  # So that errors are pickled under this module's real name.

    workers._serve()
