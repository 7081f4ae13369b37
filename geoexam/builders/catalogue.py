"""The tasks and checks that a workspace has: geoexam's, those of installed packages, and its own."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from geoexam.builders.amending import amended
from geoexam.builders.fingerprints import RUNNERS, fingerprint
from geoexam.builders.registry import TASKS, Task
from geoexam.builders.retired import RULES, first_object_tasks
from geoexam.errors import unknown
from geoexam.facts import Drop, Facts, Truth
from geoexam.io.extensions import load_installed, python_files, run_file
from geoexam.qc import CHECKS, Check
from geoexam.records import Builder
from geoexam.store import digest
from geoexam.workspace import open_workspace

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

    def answering(self, builder: Builder) -> Task | None:
        """The task that answers a stored question: the retired rule that it was built by, or else today's."""
        return RULES.get((builder.name, builder.version)) or self.tasks.get(builder.name)

    def truth_of(self, builder: Builder, facts: Facts) -> Truth:
        """With reviewers' corrections."""
        if (task := self.answering(builder)) is None:
            raise Drop("task_removed")
        return amended(facts, task.answer(facts))

    def pick(self, names: Iterable[str]) -> list[Task]:
        """The named tasks, or all of them if none is named."""
        wanted = [name.strip().lower().replace("-", "_") for name in names]
        for name in wanted:
            if name not in self.tasks:
                raise unknown("task", name, self.tasks, "`geoexam tasks` lists them.")
        return [task for name, task in sorted(self.tasks.items()) if name in wanted or not wanted]


def load_catalogue(workspace_root: Path | None) -> Catalogue:
    """The tasks of the workspace's edition, and its own. With None, today's, and no workspace's code is run."""
    catalogue = answering_catalogue(workspace_root)
    if workspace_root and open_workspace(workspace_root).settings.build.object_edition == 1:
        return Catalogue(catalogue.tasks | first_object_tasks(), catalogue.checks)
    return catalogue


def answering_catalogue(workspace_root: Path | None) -> Catalogue:
    """Enough for stored questions. Runs the Python files in `builders/` and `qc/`, and reads no settings."""
    folders = [workspace_root / "builders", workspace_root / "qc"] if workspace_root else []
    files = python_files(*folders)
    with _loading:
        load_installed()
        return _load(files, digest(*(file.read_bytes() for file in files)))


@cache
def _load(files: tuple[Path, ...], contents: str) -> Catalogue:
    tasks, checks = dict(TASKS), list(CHECKS)
    try:
        for file in files:
            run_file(file, contents)
        return Catalogue(first_object_tasks() | TASKS, tuple(CHECKS))
    finally:  # One workspace's tasks must not appear in another's.
        TASKS.clear()
        TASKS.update(tasks)
        CHECKS[:] = checks
