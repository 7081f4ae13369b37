"""`leakage add`: reads a training set once, into an index of its images and a table of its footprints."""

import logging
import os
import shutil
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from PIL import Image
from pyproj.exceptions import ProjError
from rasterio.errors import RasterioError
from shapely.errors import ShapelyError

from geoexam.errors import InputError
from geoexam.io import dates
from geoexam.io.text import counted, require_file
from geoexam.qc.leakage import training_images
from geoexam.qc.leakage.files import TrainingFile, files_of
from geoexam.qc.leakage.footprints import Footprints, FootprintWriter
from geoexam.qc.leakage.index import IndexWriter, Part, indexed_parts
from geoexam.qc.leakage.listings import read_listing
from geoexam.qc.leakage.training_sets import ABOUT, FOOTPRINTS, PIXELS, TrainingSet, folder_of
from geoexam.store import PARTIAL, digest, sha256_file, staged
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
THREADS = min(16, os.cpu_count() or 1)
_PROBLEMS_SHOWN = 5
_UNREADABLE = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, SyntaxError, Image.DecompressionBombError),
    *(InputError, RasterioError, ShapelyError, ProjError, pa.ArrowException),
)
_TAKES = "Give images, a zip or tar of them, a vector file, GeoParquet, STAC, or a footprint file of docs/leakage.md."


@dataclass
class _Read:
    """What came of one file."""

    file: TrainingFile
    parts: list[Part] | None = None
    footprints: Iterable[Footprints] = field(default_factory=list)
    problem: str | None = None


def add_training_set(
    workspace: Workspace, name: str, path: str | Path, *, footprints_only: bool = False, replace: bool = False
) -> TrainingSet:
    """Whole or not at all. Files that cannot be read are counted, and the count goes on every card."""
    source, target = require_file(Path(path).expanduser()), folder_of(workspace, name)
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds this workspace, whose own images would match. Name the set's own folder.")
    with workspace.locked("training-sets"):
        if target.exists() and not replace:
            raise InputError(f"A training set called {name} is registered. Choose another name, or give --replace.")
        for leftover in target.parent.glob(f"{PARTIAL}*"):  # Of a run that was killed.
            shutil.rmtree(leftover, ignore_errors=True)
        with staged(target) as folder, warnings.catch_warnings(action="ignore"):
            folder.mkdir()
            made = _write(" ".join(name.split()), source, folder, footprints_only)
            (folder / ABOUT).write_text(made.model_dump_json(indent=1), encoding="utf-8")
            shutil.rmtree(target, ignore_errors=True)
    return made


def _write(name: str, source: Path, folder: Path, footprints_only: bool) -> TrainingSet:
    index, counts, problems = IndexWriter(folder / PIXELS), Counter[str](), []
    with TemporaryDirectory(dir=folder) as scratch, closing(FootprintWriter(folder / FOOTPRINTS)) as table:
        for number, read in enumerate(_read_all(files_of(source, Path(scratch)), name, footprints_only), start=1):
            try:
                for some in read.footprints:
                    table.add(some)
            except _UNREADABLE as error:
                read.problem = _explained(error, read.file)
            if read.problem:
                problems.append(f"{read.file.name}: {read.problem}")
            if read.parts is not None:
                index.add(read.file.name.encode(errors="replace").decode(), read.parts)
                counts["images" if read.parts else "plain"] += 1
                counts["unplaced"] += not read.footprints
            if read.file.is_scratch:
                read.file.path.unlink()
            if number % 2000 == 0:
                log.info("Read %s", counted(number, "file"))
    index.flush()
    if not counts["images"] and not table.layouts:
        why = [*problems[:1], *(["Its images are too plain to be recognised"] if counts["plain"] else [])]
        raise InputError(" ".join([f"{source} gave no image or footprint.", *(f"{one}." for one in why), _TAKES]))
    for problem in problems[:_PROBLEMS_SHOWN]:
        log.warning("Not read: %s", problem)
    return TrainingSet(
        name=name,
        digest=digest([sha256_file(path) for path in sorted(folder.rglob("*")) if path.is_file()]),
        images=counts["images"],
        plain_images=counts["plain"],
        unplaced_images=counts["unplaced"],
        footprints=dict(sorted(table.layouts.items())),
        undated_footprints=table.undated,
        unread_files=len(problems),
    )


def _read_all(files: Iterator[TrainingFile], hint: str, footprints_only: bool) -> Iterator[_Read]:
    """In order, and only a few files ahead, so that an archive is never on disk all at once."""
    with ThreadPoolExecutor(THREADS) as pool:
        ahead: deque[Future[_Read]] = deque()
        for file in files:
            ahead.append(pool.submit(_read, file, hint, footprints_only))
            if len(ahead) > 2 * THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _read(file: TrainingFile, hint: str, footprints_only: bool) -> _Read:
    if file.problem:
        return _Read(file, problem=file.problem)
    if file.path.suffix.lower() not in training_images.SUFFIXES:
        return _Read(file, footprints=read_listing(file.path, file.name, hint))
    try:
        area = training_images.footprint_of(file.path)
        placed = [Footprints("images", [file.name], [area], [dates.from_name(Path(file.name).name)])] if area else []
        return _Read(file, None if footprints_only else indexed_parts(training_images.read_picture(file.path)), placed)
    except _UNREADABLE as error:
        return _Read(file, problem=_explained(error, file))


def _explained(error: Exception, file: TrainingFile) -> str:
    text = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return text.replace(str(file.path), file.name).rstrip(".")
