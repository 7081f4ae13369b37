"""The files of a training set, wherever they lie: in a folder, in an archive, or behind a STAC catalogue."""

import gzip
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from geoexam.errors import InputError
from geoexam.io import limits
from geoexam.io.paths import inside
from geoexam.qc.leakage import listings, training_images
from geoexam.sources.own.archives import TarHeader
from geoexam.store import digest

_ARCHIVES = (".zip", ".tar", ".tgz", ".tbz2", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
_CHECKSUMS = (".sha", ".sig", ".asc", ".sfv", ".txt", ".md")
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_OTHER_DATA = (
    *(".npy", ".npz", ".h5", ".hdf", ".hdf5", ".nc", ".mat", ".pt", ".pth", ".pkl", ".safetensors"),
    *(".arrow", ".feather", ".mdb", ".tfrecord", ".tfrecords", ".7z", ".rar", ".gz", ".bz2", ".xz", ".zst"),
    *(".avif", ".jxl", ".j2k", ".ppm", ".pgm", ".img", ".ntf", ".vrt", ".kml", ".kmz"),
)
_VOLUME = re.compile(r"\.(?:[zr]\d\d+|(?:zip|7z|tar|tgz|gz|bz2|xz|zst)[._-]?(?:part[._-]?)?(?:\d+|[a-z]{2,3}))$")
"""One piece of an archive that was split, as by 7-Zip, `zip -s` or `split`."""
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@dataclass(frozen=True)
class TrainingFile:
    name: str
    """Its path within the set."""
    path: Path
    is_scratch: bool = False
    """It was taken out of an archive, and can go once it is read."""
    problem: str | None = None


def files_of(path: Path, scratch: Path) -> Iterator[TrainingFile]:
    if path.is_dir():
        yield from _folder(path, scratch)
    elif _is_archive(path.name):
        yield from _archive(path, "", scratch)
    else:
        yield from _linked(path)


def _is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVES)


def _is_read(name: str) -> bool:
    return name.lower().endswith((*training_images.SUFFIXES, *listings.SUFFIXES))


def _unread(name: str, path: Path) -> Iterator[TrainingFile]:
    """Notes and the like are passed over. What may hold images is owned up to."""
    if name.lower().endswith(_OTHER_DATA) or _is_archive(name):
        yield TrainingFile(name, path, problem="geoexam does not read this kind of file here")
    elif _VOLUME.search(name.lower()) and not name.lower().endswith(_CHECKSUMS):
        yield TrainingFile(name, path, problem="it is one piece of a split archive; join the pieces first")


def _folder(root: Path, scratch: Path) -> Iterator[TrainingFile]:
    seen = set()

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in seen or real == scratch.resolve():
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            name = path.relative_to(root).as_posix()
            if path.exists() and not path.is_file():  # A pipe or a device would never end.
                continue
            if _is_archive(name):
                yield from _archive(path, f"{name}/", scratch)
            else:
                yield from [TrainingFile(name, path)] if _is_read(name) else _unread(name, path)


def _linked(start: Path) -> Iterator[TrainingFile]:
    waiting, seen = [start], {start.resolve()}
    for path in waiting:
        yield TrainingFile(os.path.relpath(path, start.parent), path)
        for href in listings.stac_links(path):
            if "://" in href:
                raise InputError(
                    f"{path} links to {href.split('?')[0]}, and only files on this machine are read. "
                    "Save the items, as JSON or GeoParquet, and name that file or folder."
                )
            if not (target := inside(start.resolve().parent, path.resolve().parent / href)):
                raise InputError(f"{path} links to {href}, outside the catalogue. Name the folder that holds it all.")
            if target not in seen:
                seen.add(target)
                waiting.append(target)


def _archive(path: Path, prefix: str, scratch: Path) -> Iterator[TrainingFile]:
    """A member is written under a hash of its name, so no name or link in an archive decides where anything lands."""
    shapefiles = []
    try:
        for number, (inner, size, stream) in enumerate(_members(path)):
            member = PurePosixPath(inner.replace("\\", "/"))
            name, suffix = f"{prefix}{str(member).lstrip('/')}", member.suffix.lower()
            if member.name.startswith("."):
                continue
            if size > limits.UNPACKED.most:
                yield TrainingFile(name, path, problem=limits.UNPACKED.message("it"))
            elif suffix in (".shp", *_SHAPEFILE_PARTS):
                copy = _copied(stream, scratch / f"{digest(name[: -len(suffix)])}{suffix}")
                shapefiles += [TrainingFile(name, copy)] if suffix == ".shp" else []
            elif _is_read(member.name) and suffix:
                yield TrainingFile(name, _copied(stream, scratch / f"{digest(name, number)}{suffix}"), is_scratch=True)
            else:
                yield from _unread(name, path)
    except (*_DAMAGE, OSError) as error:
        raise InputError(
            f"Cannot unpack {path}: {error}. Download it again, or unpack it and name the folder."
        ) from None
    yield from shapefiles


def _copied(stream: IO[bytes], target: Path) -> Path:
    with target.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return target


def _require_within_limits(archive: Path, members: int, unpacked: int) -> None:
    """A training set may be of any size, since it is unpacked a few files at a time. But pictures hardly shrink."""
    limits.TRAINING_MEMBERS.require(members, archive)
    if unpacked > limits.UNPACKED.most:
        limits.TRAINING_EXPANSION.require(unpacked / archive.stat().st_size, archive)


def _members(path: Path) -> Iterator[tuple[str, int, Any]]:
    with ExitStack() as stack:
        if path.suffix.lower() == ".zip":
            zipped = stack.enter_context(zipfile.ZipFile(path))
            _require_within_limits(path, len(zipped.infolist()), sum(info.file_size for info in zipped.infolist()))
            for info in (info for info in zipped.infolist() if not info.is_dir()):
                with zipped.open(info) as stream:
                    yield info.filename, info.file_size, stream
            return
        source = stack.enter_context(pa.input_stream(path) if path.suffix == ".zst" else path.open("rb"))
        tar = stack.enter_context(tarfile.open(fileobj=source, mode="r|*", tarinfo=TarHeader))
        count = size = 0
        while member := tar.next():
            _require_within_limits(path, count := count + 1, size := size + member.size)
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep millions of them.
            if member.isfile():
                yield member.name, member.size, tar.extractfile(member)
