import ast
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "geoexam"
LOWEST_FIRST = (
    *("records", "settings", "prompts", "cities", "sources", "models", "scoring"),
    *("programs", "qc", "builders", "release", "review", "flows", "cli"),
)


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which these tests would not follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_imports_point_one_way():
    uses = {}
    for path in PACKAGE.rglob("*.py"):
        parts = {name.split(".")[1] for name in imported_by(path) if name.startswith("geoexam.")}
        uses.setdefault(part_of(path), set()).update(parts - {part_of(path)})
    assert set(LOWEST_FIRST) == {"records", *(path.parent.name for path in PACKAGE.glob("*/__init__.py"))}
    for lower, higher in pairwise(LOWEST_FIRST):
        uses[higher].add(lower)
    TopologicalSorter(uses).prepare()  # Raises, naming the cycle, if anything reaches upwards.


def test_only_flows_import_prefect():
    paths = [path for path in PACKAGE.rglob("*.py") if any(name.startswith("prefect") for name in imported_by(path))]
    assert set(map(part_of, paths)) == {"flows"}
