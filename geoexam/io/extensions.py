"""Runs the code that extends geoexam: installed packages, and Python files in a workspace."""

import importlib.util
import sys
import traceback
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from geoexam.errors import InputError

ENTRY_POINT_GROUP = "geoexam.extensions"
WORKSPACE_MODULE = "geoexam_workspace_"
"""Begins the module name of each file of a workspace."""


@cache
def load_installed() -> None:
    for point in entry_points(group=ENTRY_POINT_GROUP):
        point.load()


def python_files(*folders: Path) -> tuple[Path, ...]:
    return tuple(file for folder in folders for file in sorted(folder.glob("[!._]*.py")))


def run_file(file: Path, version: str) -> str:
    """Returns its module's name, which `version` keeps apart from that of other workspaces and earlier edits."""
    name = f"{WORKSPACE_MODULE}{version}_{file.parent.name}_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {lines[-1]}" if lines else str(file)
        raise InputError(f"{where}: {type(error).__name__}: {error}. Correct the file, or move it away.") from None
    return name
