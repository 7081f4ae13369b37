"""Opens a stored question again: its set, and the facts in its evidence."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from pathlib import Path

from geoexam.errors import DamagedRelease
from geoexam.facts import Facts
from geoexam.geo.chips import last_written, load_cutout, raster_name, read_geotiff
from geoexam.geo.grids import Cells
from geoexam.io import limits
from geoexam.records import Bounds, Evidence, Grid, Question

SiblingSet = tuple[Question, ...]
_READING_A_GRID = threading.Lock()


def sibling_sets(questions: Iterable[Question]) -> list[SiblingSet]:
    sets = defaultdict(list)
    for question in questions:
        sets[question.siblings or question.id].append(question)
    return [tuple(members) for members in sets.values()]


def by_shared_evidence(questions: Iterable[Question]) -> list[Question]:
    """Those whose chips are parts of the same files come together, so that each file is read and measured once."""

    def shared(question: Question) -> list[str]:
        files = [chip.pixels for chip in question.provenance.chips if chip.part_of]
        return [*files, "", question.task, question.siblings or ""] if files else []

    return sorted(questions, key=shared)


def open_facts(question: Question, locate: Callable[[str], Path]) -> Facts:
    """`locate` finds a GeoTIFF of the evidence, in a release or in the store."""
    provenance = question.provenance
    require_drawable(provenance.evidence, question.id)
    cutouts = [load_cutout(chip, locate(chip.pixels)) for chip in provenance.chips]
    grids = [_load_cells(grid, locate(grid.pixels)) for grid in provenance.evidence.grids]
    later = provenance.evidence.withheld if provenance.evidence.program else None
    withheld = load_cutout(later, locate(later.pixels)) if later else None
    return Facts(provenance.evidence, cutouts, provenance.builder.rules, grids, withheld)


def _load_cells(grid: Grid, path: Path) -> Cells:
    """The land cover under a program's mosaic is as large as a city, and hundreds of questions share it."""
    with _READING_A_GRID:
        return _cells(path, grid.crs, grid.bounds, last_written(path))


@lru_cache(maxsize=9)
def _cells(path: Path, crs: str, bounds: Bounds, _written: object) -> Cells:
    return Cells(read_geotiff(path)[0], crs, bounds)


def require_drawable(evidence: Evidence, name: str) -> None:
    for view in evidence.views:
        limits.IMAGE_SIDE.require(view.size_px * max(1, len(view.panels) // 2), f"An image of {name}", DamagedRelease)


def without_backdrop(evidence: Evidence) -> Evidence:
    """Less the pictures of the whole mosaic that a program's writer saw, for when some of it may no longer be shown."""
    if (scenario := evidence.scenario) is None:
        return evidence
    files = tuple(name for name in scenario.files if name.endswith(".json"))
    return evidence.model_copy(update={"scenario": scenario.model_copy(update={"files": files})})


def misnamed_raster(facts: Facts) -> str | None:
    """The first file of the evidence that does not hold the values that its name is a hash of."""
    held = ((one.chip, one.stacked()) for one in facts.cutouts if not one.whole)
    wrong = (one.pixels for one, values in held if raster_name(values, one.crs, one.bounds) != one.pixels)
    grids = zip(facts.evidence.grids, facts.grids, strict=True)
    labels = (grid.pixels for grid, cells in grids if cells.name != grid.pixels)
    parts = filter(None, (*facts.cutouts, facts.withheld))
    shared = (one.chip.pixels for one in parts if one.whole and one.whole.name != one.chip.pixels)
    return next(chain(wrong, labels, shared), None)
