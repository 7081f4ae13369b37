"""Hashes of the code that decides a task's candidates, so that they go stale with it and with no other."""

import re
import sys
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from geoexam.store import digest

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^ *from (geoexam[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_DECIDING = (
    *("geoexam.builders", "geoexam.programs", "geoexam.qc", "geoexam.prompts", "geoexam.geo", "geoexam.io.dates"),
    *("geoexam.facts", "geoexam.shapes", "geoexam.records", "geoexam.cities.gazetteer", "geoexam.cities.place_names"),
    *("geoexam.sources.mosaic.planning", "geoexam.sources.mosaic.windows", "geoexam.sources.own.label_themes"),
    "geoexam.answers.formats",
)
"""The rest fetches, stores or prints. What it gives a task is in the city's inputs, which are hashed too."""
RUNNERS = {
    "labels": "geoexam.builders.generate",
    "programs": "geoexam.builders.programs.generate",
    "objects": "geoexam.builders.programs.objects.generate",
    "assisted": "geoexam.builders.retired.object_tasks.assistant",
    "outlined": "geoexam.builders.model_assisted.spending",
    "written": "geoexam.builders.gpt_collaboration.written_tasks",
}
"""What runs each form of task."""
_OF_SOME_TASKS = ("programs", "model_assisted", "gpt_collaboration", "label_driven", "object_tasks")


def fingerprint(functions: Iterable[object], modules: Iterable[str] = ()) -> str:
    """Of the files that hold `functions`, of `modules`, of what those import, and of the code that runs every task."""
    named = {getattr(getattr(one, "func", one), "__module__", "") for one in functions} | set(modules)
    return _fingerprint(frozenset(named))


@cache
def _fingerprint(modules: frozenset[str]) -> str:
    common = _common()
    return digest(*sorted(_source(name) for name in common | _imported(modules, common)))


@cache
def _common() -> frozenset[str]:
    return _imported(["geoexam.builders.city"], (), _OF_SOME_TASKS)


def _imported(roots: Iterable[str], known: Collection[str], leaving: Collection[str] = ()) -> frozenset[str]:
    found, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found and name not in known and set(name.split(".")).isdisjoint(leaving):
            found.add(name)
            waiting += _imports_of(name)
    return frozenset(found)


@cache
def _imports_of(module: str) -> list[str]:
    found = []
    for package, names in _IMPORT.findall(_source(module).decode(errors="replace")):
        for name in re.findall(r"\w+", names):
            found.append(f"{package}.{name}" if _own_file(f"{package}.{name}") else _home(package, name))
    return [name for name in found if name.startswith(_DECIDING)]


def _home(package: str, name: str) -> str:
    """The module behind a public name, which a user's task imports from `geoexam` itself."""
    return getattr(getattr(sys.modules[package], name, None), "__module__", "") if package == "geoexam" else package


@cache
def _source(module: str) -> bytes:
    file = _own_file(module) or getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_bytes() if file and Path(file).is_file() else b""


@cache
def _own_file(module: str) -> Path | None:
    """Found without importing it, since some bring in heavy libraries."""
    stem = _ROOT.joinpath(*module.split("."))
    files = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py") if module.startswith("geoexam.") else ()
    return next(filter(Path.is_file, files), None)
