"""Unpacks the zip and tar files that imagery is downloaded in."""

import gzip
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from geoexam.errors import InputError, naming_a_full_disk
from geoexam.io import limits

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz", ".tar.bz2", ".tar.xz")
_WANTED = (".tif", ".tiff", ".jp2", ".xml", ".txt", ".json", ".tfw")
"""Not VRTs, which may name any file of this machine."""
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
_DEPTH = 8


class TarHeader(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """`tarfile` reads a long name or an extended header whole, whatever size it claims."""
        if not self.isfile() and self.size > limits.MB:
            raise tarfile.ReadError("a header claims over 1 MB")
        return super()._proc_member(tar)  # type: ignore[misc]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def unpack(archive: Path, folder: Path) -> None:
    """Writes its rasters and metadata as plain files. No name can lead out of `folder`."""
    folder.mkdir(parents=True)
    try:
        for name, content in _members(archive):
            parts = [part.replace(":", "_") for part in re.split(r"[/\\]", name) if part.strip(".")][-_DEPTH:]
            if parts and parts[-1].lower().endswith(_WANTED) and not parts[-1].startswith("."):
                target = folder.joinpath(*parts)
                with naming_a_full_disk(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (*_DAMAGE, OSError, ValueError) as error:
        raise InputError(f"Cannot unpack {archive}: {error}. Download it again, or unpack it yourself.") from None


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Neither library reads more of a member than the size that it states."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            _require_within_limits(archive, len(zipped.infolist()), sum(one.file_size for one in zipped.infolist()))
            for info in zipped.infolist():
                with zipped.open(info) as content:
                    yield info.filename, content
        return
    with tarfile.open(archive, tarinfo=TarHeader) as tar:
        size = 0
        for count, member in enumerate(tar, start=1):
            _require_within_limits(archive, count, size := size + member.size)
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, stream


def _require_within_limits(archive: Path, members: int, size: int) -> None:
    limits.IMAGERY_MEMBERS.require(members, archive)
    limits.UNPACKED.require(size, archive)
