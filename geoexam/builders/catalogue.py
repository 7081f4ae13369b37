"""The tasks and checks that a workspace has: geoexam's, those of installed packages, and its own."""

import importlib.util
import sys
import threading
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from geoexam.builders.fingerprints import RUNNERS, fingerprint
from geoexam.builders.registry import TASKS, Task
from geoexam.errors import InputError, unknown
from geoexam.qc import CHECKS, Check
from geoexam.store import digest

ENTRY_POINT_GROUP = "geoexam.extensions"
_loading = threading.Lock()


@dataclass(frozen=True)
class Catalogue:
    tasks: dict[str, Task]
    checks: tuple[Check, ...]

    @property
    def fingerprint(self) -> str:
        """A hash of the code behind all of them."""
        return digest([self.code_of(task, *RUNNERS.values()) for task in self.pick(())])

    def code_of(self, task: Task, *runners: str) -> str:
        """A hash of the code behind a task and the checks, so that no candidate outlives a change to it."""
        functions = (task.compute, task.propose, *(family.build for family in task.families), *self.checks)
        return fingerprint(functions, runners)

    def pick(self, names: Iterable[str]) -> list[Task]:
        """The named tasks, or all of them if none is named."""
        wanted = [name.strip().lower().replace("-", "_") for name in names]
        for name in wanted:
            if name not in self.tasks:
                raise unknown("task", name, self.tasks, "`geoexam tasks` lists them.")
        return [task for name, task in sorted(self.tasks.items()) if name in wanted or not wanted]


def load_catalogue(workspace_root: Path | None) -> Catalogue:
    """Runs the Python files in the workspace's `builders/` and `qc/`. With None, no workspace's code is run."""
    folders = [workspace_root / "builders", workspace_root / "qc"] if workspace_root else []
    files = tuple(file for folder in folders for file in sorted(folder.glob("[!._]*.py")))
    with _loading:
        _load_installed()
        return _load(files, digest(*(file.read_bytes() for file in files)))


@cache
def _load_installed() -> None:
    for point in entry_points(group=ENTRY_POINT_GROUP):
        point.load()


@cache
def _load(files: tuple[Path, ...], contents: str) -> Catalogue:
    tasks, checks = dict(TASKS), list(CHECKS)
    try:
        for file in files:
            _run(file, f"geoexam_workspace_{contents}_{file.parent.name}_{file.stem}")
        return Catalogue(dict(TASKS), tuple(CHECKS))
    finally:  # One workspace's tasks must not appear in another's.
        TASKS.clear()
        TASKS.update(tasks)
        CHECKS[:] = checks


def _run(file: Path, name: str) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {lines[-1]}" if lines else str(file)
        raise InputError(f"{where}: {type(error).__name__}: {error}. Correct the file, or move it away.") from None
