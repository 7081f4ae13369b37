"""Opens a stored question again: its set, and the facts in its evidence."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from geoexam.errors import DamagedRelease
from geoexam.facts import Facts
from geoexam.geo.chips import load_cutout, raster_name, read_geotiff
from geoexam.geo.grids import Cells
from geoexam.io import limits
from geoexam.records import Chip, Evidence, Grid, Question

SiblingSet = tuple[Question, ...]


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
    grids = [Cells(read_geotiff(locate(grid.pixels))[0], grid.crs, grid.bounds) for grid in provenance.evidence.grids]
    later = provenance.evidence.withheld if provenance.evidence.program else None
    withheld = load_cutout(later, locate(later.pixels)) if later else None
    return Facts(provenance.evidence, cutouts, provenance.builder.rules, grids, withheld)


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
    held: list[tuple[Chip | Grid, np.ndarray]] = [(one.chip, one.stacked()) for one in facts.cutouts if not one.whole]
    held += [(grid, cells.values[None]) for grid, cells in zip(facts.evidence.grids, facts.grids, strict=True)]
    wrong = (one.pixels for one, values in held if raster_name(values, one.crs, one.bounds) != one.pixels)
    parts = filter(None, (*facts.cutouts, facts.withheld))
    shared = (one.chip.pixels for one in parts if one.whole and one.whole.name != one.chip.pixels)
    return next(chain(wrong, shared), None)
