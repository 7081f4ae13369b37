"""What a withdrawal keeps out: an image's ground on its date, whatever the imagery is called, and copies of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import Chip, Question
from geoexam.review.verdicts.entries import Withdrawal
from geoexam.sources.own.copied_ground import CopyFinder
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.sources.stac_items import in_utc
from geoexam.workspace import Workspace


@dataclass(frozen=True)
class WithdrawnPatch:
    withdrawal: Withdrawal
    area: shapely.Geometry
    """In unwrapped longitude and latitude."""
    when: str | None
    scenes: frozenset[str]
    """Those known to show it, whatever date they are given."""
    is_nominal: bool
    """Its ground is no place, so another image that is laid there is not of it."""


class Withdrawals:
    """Indexed, since every candidate is looked up several times."""

    def __init__(self, entries: Sequence[Withdrawal], workspace: Workspace | None) -> None:
        self._order = {one: number for number, one in reversed(list(enumerate(entries)))}
        self._named = {name: one for one in reversed(entries) for name in (one.question, one.image) if name}
        finder = CopyFinder(workspace) if workspace else None
        self._patches = [patch for one in entries for chip in one.chips for patch in _patches(one, chip, finder)]
        self._tree = shapely.STRtree([patch.area for patch in self._patches])

    def first_of(self, question: Question) -> Withdrawal | None:
        found = [self._named[name] for name in (question.id, *question.images) if name in self._named]
        for chip in filter(None, (*question.provenance.chips, question.provenance.evidence.withheld)):
            found += [patch.withdrawal for patch in self.shown_by(chip)]
        return min(found, key=self._order.__getitem__, default=None)

    def shown_by(self, chip: Chip) -> list[WithdrawnPatch]:
        if not self._patches:
            return []
        return self.on(ground.footprint(chip.bounds, chip.crs), chip.datetime, (chip.scene, *chip.other_scenes))

    def in_evidence_of(self, chip: Chip) -> list[WithdrawnPatch]:
        """In the chip's file, which for a question program is a whole mosaic."""
        return self.shown_by(chip.model_copy(update={"bounds": chip.part_of or chip.bounds}))

    def on(self, area: shapely.Geometry, when: str | None, scenes: Sequence[str]) -> list[WithdrawnPatch]:
        """The patches that imagery of an unwrapped area and a date shows, as a mosaic of these scenes does."""
        near = (self._patches[index] for index in sorted(self._tree.query(area)))
        return [
            patch
            for patch in near
            if (not patch.scenes.isdisjoint(scenes) or (not patch.is_nominal and _is_same_date(patch.when, when, area)))
            and ground.overlaps(area, [patch.area])
        ]


def _patches(withdrawal: Withdrawal, chip: Chip, finder: CopyFinder | None) -> Iterator[WithdrawnPatch]:
    area, scenes = ground.footprint(chip.bounds, chip.crs), frozenset((chip.scene, *chip.other_scenes))
    yield WithdrawnPatch(withdrawal, area, chip.datetime, scenes, "position" in chip.nominal)
    for copy, there in finder.copies_of(scenes, area) if finder and chip.provider == OWN else ():
        yield WithdrawnPatch(withdrawal, there, copy.datetime, frozenset([copy.id]), "position" in copy.nominal)


def _is_same_date(one: str | None, other: str | None, area: shapely.Geometry) -> bool:
    """A provider's instant is in UTC, while a user may give the day as it was on the ground."""
    return dates.may_coincide(one, other) or dates.may_coincide(_local_day(one, area), _local_day(other, area))


def _local_day(when: str | None, area: shapely.Geometry) -> str | None:
    if when is None or len(when) <= len("YYYY-MM-DD"):
        return when
    return (in_utc(when) + timedelta(hours=area.centroid.x / 15)).date().isoformat()
