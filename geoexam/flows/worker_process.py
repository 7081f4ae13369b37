"""What a process of a pool does before its first task. It is also that process's main module."""

import gc
import logging
import os
import signal
import threading
from importlib import import_module
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait


class _ToParent(QueueHandler):
    def __init__(self, pipe: Connection) -> None:
        logging.Handler.__init__(self)
        self._pipe = pipe

    def enqueue(self, record: logging.LogRecord) -> None:
        self._pipe.send(record)


def set_up(module: str, workers: int, lifeline: Connection, gate: Connection, progress: Connection) -> None:
    """The parent closes `gate` when tasks may start. `lifeline` closes when it gives up on them, or however it ends."""
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):  # Their threads spin while they wait for a core.
        os.environ.setdefault(name, str(max(1, (os.cpu_count() or 1) // workers)))
    from geoexam.io import memory
    from geoexam.io.progress import STEP

    memory.share_one_heap()
    import_module(module)  # Now, while the parent has other things to do.

    log = logging.getLogger("geoexam")
    log.handlers, log.propagate = [_ToParent(progress)], False
    log.setLevel(STEP)
    gc.freeze()
    memory.collect_seldom()
    gc.enable()
    wait([gate])


def _end_with(lifeline: Connection) -> None:
    wait([lifeline])
    os._exit(1)


if __name__ == "__mp_main__":  # Before Prefect's long import.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    os.dup2(2, 1)  # What a user's task prints must not get into the command's JSON.
    gc.disable()
