"""Plain files, written atomically and named by a hash of what went into them."""

import errno
import hashlib
import json
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from deflate import crc32
from pydantic import BaseModel, ValidationError

from geoexam.errors import naming_a_full_disk

log = logging.getLogger(__name__)
R = TypeVar("R", bound=BaseModel)
PARTIAL = ".partial-"
"""Begins the name of whatever is still being written."""
_SEAL = b'{"checksum":"%08x",'
_SEAL_BYTES = len(_SEAL % 0)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} has no JSON form")


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON of plain values and records, the same text for the same value."""
    return json.dumps(value, default=_plain, ensure_ascii=False, indent=indent)


_canonical = json.JSONEncoder(default=_plain, sort_keys=True).encode


def digest(*parts: Any) -> str:
    """A 96-bit hash, in hex, of bytes, plain values and records."""
    hasher = hashlib.sha256()
    for part in parts:
        data = memoryview(part if isinstance(part, bytes | memoryview) else _canonical(part).encode())
        hasher.update(data.nbytes.to_bytes(8, "big"))
        hasher.update(data)
    return hasher.hexdigest()[:24]


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path) -> int:
    """Quick, and meant for accidents: it proves nothing about a stranger's file."""
    total = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            total = crc32(chunk, total)
    return total


def is_intact(path: Path, expected_checksum: int) -> bool:
    """Whether a file is there and unchanged. Damage is reported."""
    with suppress(FileNotFoundError):
        if checksum(path) == expected_checksum:
            return True
    report_damage(path)
    return False


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a hidden path beside `target`; the file or folder made there becomes `target` only on success."""
    scratch = target.with_name(f"{PARTIAL}{uuid.uuid4().hex[:12]}{target.suffix}")
    with naming_a_full_disk(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            move_into_place(scratch, target)
        except BaseException:
            remove(scratch)
            raise


def remove(path: Path) -> None:
    """A file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def move_into_place(finished: Path, target: Path) -> None:
    """Renames a file or folder so that a power cut leaves it whole or absent.

    Waiting for the disk is spared in the cache, which has checksums, and in a folder that is itself being staged.
    """
    is_cached = target.parts[-5:-3] == ("data", "cache")
    if is_cached or any(part.startswith(PARTIAL) for part in target.parts):
        finished.replace(target)
        return
    if finished.is_dir():
        paths = finished.rglob("*")
        with ThreadPoolExecutor(32) as pool:  # A file system serves many such requests with one flush.
            while some := list(islice(paths, 2000)):  # Each request takes 2 kB while it waits.
                list(pool.map(_flush, some))
    _flush(finished)
    finished.replace(target)
    _flush(target.parent)


def _flush(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # Windows and some network file systems cannot flush a folder.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def write_atomic(target: Path, content: bytes | str) -> None:
    with staged(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_record(path: Path, record: BaseModel) -> None:
    """As JSON whose first field is a checksum of the rest, since a changed digit would still be valid."""
    content = record.model_dump_json().encode()
    write_atomic(path, _SEAL % crc32(content) + content[1:])


def read_record(path: Path, record_type: type[R]) -> R | None:
    """None if it is absent or damaged; damage is reported. A file from before there were checksums is trusted."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    body = b"{" + content[_SEAL_BYTES:]
    try:  # A checksum that does not match stays in, as a field that no record allows.
        return record_type.model_validate_json(body if content.startswith(_SEAL % crc32(body)) else content)
    except ValidationError:
        report_damage(path)
        return None


def report_damage(path: Path) -> None:
    with suppress(FileNotFoundError):
        _report_once(path, path.stat().st_mtime_ns)


@cache
def _report_once(path: Path, _written_ns: int) -> None:
    log.warning("%s is damaged, and has to be made again.", path)


def ensure_file(path: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` write the file, unless it is there and matches the checksum beside it.

    One without a checksum, as from a rebuild export, is trusted and given one.
    """
    seal = path.with_name(f"{path.name}.crc")
    with suppress(FileNotFoundError):
        if seal.read_bytes() == b"%08x" % checksum(path):
            return path
        report_damage(path)
        path.unlink()
    seal.unlink(missing_ok=True)
    if not path.exists():
        with staged(path) as scratch:
            make(scratch)
    write_atomic(seal, b"%08x" % checksum(path))
    return path


@dataclass(frozen=True)
class Store:
    """Results that can be made again. Two writers of one key write the same content, so no lock is needed."""

    root: Path

    def path(self, kind: str, name: str) -> Path:
        return self.root.joinpath(kind, name[:2], name)

    def evidence(self, path_in_release: str) -> Path:
        return self.path("evidence", path_in_release.rpartition("/")[2])

    def put(self, kind: str, key: str, record: BaseModel) -> None:
        write_record(self.path(kind, f"{key}.json"), record)

    def get(self, kind: str, key: str, record_type: type[R]) -> R | None:
        """The stored record, or None if it is absent or damaged and so has to be made again."""
        return read_record(self.path(kind, f"{key}.json"), record_type)
