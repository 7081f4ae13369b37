"""`data/kept`: the sets that people or money have been spent on, as they were built. Nothing here is ever removed.

No pixels are held, since they can be cut again. A writer's requests and replies are.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from geoexam.records import Question, Record, Single
from geoexam.store import digest, read_record, write_atomic, write_record
from geoexam.workspace import Workspace

_SETS_IN_A_FILE = 500


class KeptSet(Record):
    questions: tuple[Question, ...]
    spares: tuple[tuple[Single, ...], ...] = ()
    """For each place in the set."""
    paid_under: str | None = None
    """For a set that a model wrote: it stays in use, even unreviewed, while the owner's terms are these."""


class _File(Record):
    sets: tuple[KeptSet, ...]


def kept_sets(workspace: Workspace) -> Iterator[KeptSet]:
    """Oldest first."""
    for path in _files(workspace):
        yield from file.sets if (file := read_record(path, _File)) else ()


def keep(workspace: Workspace, sets: Iterable[KeptSet], locate: Callable[[str], Path]) -> None:
    """`locate` finds a file of their evidence."""
    waiting = iter(sets)
    while some := tuple(islice(waiting, _SETS_IN_A_FILE)):
        for name in {name for kept in some for one in kept.questions for name in one.provenance.evidence.paid_files}:
            if not (copy := kept_file(workspace, name)).exists() and locate(name).is_file():
                write_atomic(copy, locate(name).read_bytes())
        with workspace.locked("kept"):
            files, name = _files(workspace), digest(file := _File(sets=some))[:12]
            if not any(path.stem.endswith(name) and read_record(path, _File) for path in files):
                number = max((int(path.name[:6]) for path in files), default=0) + 1
                write_record(workspace.kept / "sets" / f"{number:06}-{name}.json", file)


def kept_file(workspace: Workspace, path_in_release: str) -> Path:
    return workspace.kept / "evidence" / path_in_release.rpartition("/")[2]


def _files(workspace: Workspace) -> list[Path]:
    return sorted((workspace.kept / "sets").glob(f"{'[0-9]' * 6}-*.json"))
