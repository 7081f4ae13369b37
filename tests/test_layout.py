"""The layers themselves are checked by import-linter, in `make lint`."""

import ast
import tomllib
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "geoexam"
MOVED = tomllib.loads((PACKAGE / "compat" / "moved.toml").read_text())


def test_the_top_level_is_small():
    assert len(list(PACKAGE.glob("*.py"))) <= 10


def test_every_part_has_a_layer():
    (layers, _) = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    parts = {one.stem for one in PACKAGE.glob("[!_]*.py")} | {one.parent.name for one in PACKAGE.glob("*/__init__.py")}
    layered = {word.split(".")[1] for layer in layers["layers"] for word in layer.split() if "." in word}
    assert parts - {"compat"} == layered


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path.relative_to(PACKAGE)))
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1}


def test_a_moved_module_is_still_found_where_it_was():
    for old, new in MOVED["modules"].items():
        was, now = import_module(f"geoexam.{old}"), import_module(f"geoexam.{new}")
        assert all(getattr(was, name) is getattr(now, name) for name in vars(now) if not name.startswith("_"))
    for old, names in MOVED["names"].items():
        was = import_module(f"geoexam.{old}")
        assert {name: getattr(was, name).__name__ for name in names} == names


def test_old_imports_give_the_same_objects_and_a_wrong_one_still_fails():
    from geoexam.release.verdicts.ledger import read_ledger
    from geoexam.sources.canvas import Canvas

    from geoexam import ground
    from geoexam.review.verdicts import ledger
    from geoexam.sources.mosaic.windows import Mosaic

    assert (Canvas, read_ledger, ground.LONLAT) == (Mosaic, ledger.read_ledger, "EPSG:4326")
    with pytest.raises(ModuleNotFoundError):
        import_module("geoexam.release.verdicts.nothing")
