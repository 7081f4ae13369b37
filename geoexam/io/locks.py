"""How commands share a workspace. The system holds each lock, and frees it however its process ends."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from geoexam.errors import GeoexamError

log = logging.getLogger(__name__)
_COMMANDS_THAT_QUEUE = ("demo", "release", "review")


@contextmanager
def take_turn(root: Path, purpose: str) -> Iterator[None]:
    """Waits until no other thread or process is at the same `purpose`. It cannot be nested."""
    folder = root / "data" / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"{purpose}.lock")
    try:
        held = lock.acquire(timeout=1 if purpose in _COMMANDS_THAT_QUEUE else -1)
    except Timeout:
        log.info("Waiting for another `geoexam %s` in this workspace", purpose)
        held = lock.acquire()
    with held:
        yield


@contextmanager
def in_use(root: Path, command: str) -> Iterator[None]:
    """Keeps `clean` away, after waiting for one that is under way. Any number of commands may hold this."""
    with ExitStack() as stack:
        # A folder that was never worked in, or that cannot be written to, has nothing to fear.
        if (root / "data").is_dir() and (root / "geoexam.toml").is_file():
            with suppress(OSError):
                stack.enter_context(_announced(root, command))
                for cleaning in _running(root, "clean"):
                    log.info("Waiting for `geoexam clean` to finish")
                    with FileLock(cleaning):
                        pass
        yield


@contextmanager
def alone(root: Path) -> Iterator[None]:
    """For `clean`. Both sides announce themselves before they look, so neither can miss the other."""
    with _announced(root, "clean") as own:
        for other in _running(root):
            if other != own:
                command, process, _ = other.stem.split(".")
                raise GeoexamError(
                    f"Another command is using this workspace ({command}, process {process}), so nothing was freed. "
                    "Run `geoexam clean` when it has finished."
                )
        yield


def is_held(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def _announced(root: Path, command: str) -> Iterator[Path]:
    path = root / "data" / "locks" / f"{command}.{os.getpid()}.{uuid.uuid4().hex[:8]}.running"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path):
            yield path
    finally:
        with suppress(OSError):
            path.unlink()


def _running(root: Path, command: str = "*") -> Iterator[Path]:
    for path in sorted((root / "data" / "locks").glob(f"{command}.*.*.running")):
        if is_held(path):
            yield path
        else:  # Its command was killed.
            path.unlink(missing_ok=True)
