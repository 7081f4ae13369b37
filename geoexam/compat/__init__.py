"""Lets programs that were written for 0.1.0 import a module from where it was then. `moved.toml` lists them."""

import sys
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "geoexam."


@cache
def _moved() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("moved.toml").read_text(encoding="utf-8"))


def _home(old: str) -> str | None:
    package, _, module = old.rpartition(".")
    return _moved()["modules"].get(old) or (package and (home := _home(package)) and f"{home}.{module}") or None


class _OldNames(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        home = name.startswith(_PREFIX) and _home(name.removeprefix(_PREFIX))
        if not home or not (spec := find_spec(_PREFIX + home)):
            return None
        return ModuleSpec(name, self, loader_state=spec.name, is_package=spec.submodule_search_locations is not None)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        home = import_module(module.__spec__.loader_state)
        renamed = _moved()["names"].get(module.__name__.removeprefix(_PREFIX), {})
        vars(module)["__getattr__"] = lambda name: getattr(home, renamed.get(name, name))


sys.meta_path.append(_OldNames())
