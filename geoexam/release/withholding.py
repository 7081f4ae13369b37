"""Finds the questions whose images would show what a prediction asks about."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import Chip, Question


def spoilers(
    predictions: Sequence[Question], questions: Sequence[Question], whole_scenes: bool = False
) -> Iterator[tuple[Question, Question]]:
    """Pairs of a prediction and a question that shows its ground at the withheld date or later, by any sensor."""
    withheld = [(one, chip) for one in predictions if (chip := one.provenance.evidence.withheld)]
    if not withheld:
        return
    patches = np.array([ground.footprint(chip.bounds, chip.crs) for _, chip in withheld], object)
    tree = shapely.STRtree(patches)
    by_scene = {name: number for number, (_, chip) in enumerate(withheld) for name in _scenes(chip)}
    for question in questions:
        spoilt = set()
        for chip in question.provenance.chips:
            patch = ground.footprint(chip.bounds, chip.crs)
            for number in tree.query(patch, "intersects"):
                if _is_as_late(chip, withheld[number][1]) and ground.overlaps(patch, [patches[number]]):
                    spoilt.add(number)
            spoilt |= {by_scene[name] for name in _scenes(chip) if whole_scenes and name in by_scene}
        yield from ((withheld[number][0], question) for number in sorted(spoilt))


def _scenes(chip: Chip) -> list[tuple[str, str, str | None]]:
    return [(chip.provider, name, (chip.datetime or "")[:10]) for name in (chip.scene, *chip.other_scenes)]


def _is_as_late(chip: Chip, withheld: Chip) -> bool:
    if chip.datetime is None or withheld.datetime is None:
        return False
    return dates.span(chip.datetime)[1] >= dates.span(withheld.datetime)[0]
