"""The list of one kind of source: geoexam's own, those of installed packages, and those in a workspace."""

import pkgutil
import threading
from collections import defaultdict
from functools import cache, cached_property
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

from geoexam.errors import InputError, unknown
from geoexam.io.extensions import WORKSPACE_MODULE, load_installed, python_files, run_file
from geoexam.store import digest

T = TypeVar("T")
_loading = threading.Lock()
_attempts = count()


class SourceRegistry(Generic[T]):
    def __init__(self, package: str, kind: str) -> None:
        """Every module of `package` may register a built-in source. `kind` is their table in the settings."""
        self._package, self._kind = package, kind
        self._by_module: dict[str, list[tuple[str, T]]] = defaultdict(list)

    def add(self, name: str, source: T, module: str) -> None:
        self._by_module[module].append((name, source))

    def is_built_in(self, module: str) -> bool:
        return module.startswith(f"{self._package}.")

    @cached_property
    def built_in(self) -> list[tuple[str, T]]:
        found = pkgutil.iter_modules(import_module(self._package).__path__, f"{self._package}.")
        return [entry for module in found for entry in self._by_module.get(import_module(module.name).__name__, ())]

    def added(self, root: Path) -> list[tuple[str, T]]:
        """Runs the Python files in the workspace's `sources/`."""
        files = python_files(root / "sources")
        with _loading:
            load_installed()
            own = _run(files, digest(str(root), *(file.read_bytes() for file in files)))
        shared = [name for name in list(self._by_module) if not name.startswith(WORKSPACE_MODULE)]
        modules = [*own, *(name for name in shared if not self.is_built_in(name))]
        return [entry for module in modules for entry in self._by_module.get(module, ())]

    def named(self, root: Path, name: str, taken: tuple[str, ...] = ()) -> T:
        """One that a package or the workspace has added. `taken` are names that stand for something else."""
        added = self.added(root)
        found = [source for called, source in added if called == name]
        if not found:
            fix = f"Put its file in sources/, install its package, or take it out of `sources` under [{self._kind}]."
            raise unknown(f"source of {self._kind}", name, dict(added), fix)
        if len(found) > 1 or name in (*taken, *dict(self.built_in)):
            raise InputError(f"More than one source of {self._kind} is called {name}. Rename yours.")
        return found[0]


@cache
def _run(files: tuple[Path, ...], version: str) -> list[str]:
    attempt = digest(version, next(_attempts))  # What a file registered before it failed must not count twice.
    return [run_file(file, attempt) for file in files]
