"""Temporary folders that do not pile up when their processes are killed."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from geoexam.io.locks import is_held

_LOCK, _MARK = ".lock", ".abandoned-unless-locked"


class Scratch(tempfile.TemporaryDirectory[str]):
    """Making one also removes those of killed processes."""

    def __init__(self, purpose: str) -> None:
        remove_abandoned()
        super().__init__(prefix=f"geoexam-{purpose}-", ignore_cleanup_errors=True)
        self._lock = FileLock(Path(self.name, _LOCK), thread_local=False)
        self._lock.acquire()
        Path(self.name, _MARK).touch()

    def cleanup(self) -> None:
        self._lock.release()
        super().cleanup()


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob("geoexam-*"):
        with suppress(OSError):  # It may be another user's.
            if (folder / _MARK).exists() and not folder.is_symlink() and not is_held(folder / _LOCK):
                shutil.rmtree(folder)
