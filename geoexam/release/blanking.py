"""Blanks withdrawn ground in the evidence of other questions, since a program's is its whole mosaic."""

from collections.abc import Sequence

from rasterio.features import geometry_mask
from rasterio.transform import from_bounds

from geoexam.builders.questions import has_key
from geoexam.builders.stored_questions import by_shared_evidence, open_facts, without_backdrop
from geoexam.facts import Drop
from geoexam.geo import ground, quality
from geoexam.geo.chips import geotiff, raster_name, read_geotiff
from geoexam.records import Chip, Question
from geoexam.release.filters import Cut
from geoexam.release.select import Selection
from geoexam.store import write_atomic

RESTS_ON_IT = "rests_on_withdrawn_ground"


def without_withdrawn_ground(selection: Selection, cut: Cut) -> Selection:
    """A question stays if its blanked evidence gives the same key."""
    blanker, now, reasons = _Blanker(cut), {}, {}
    for question in by_shared_evidence(one for siblings in selection.sets for one in siblings):
        try:
            now[question.id] = blanker.blanked(question)
        except Drop:
            reasons[question.id] = RESTS_ON_IT
    left = selection.without(reasons)
    return Selection([tuple(now[one.id] for one in siblings) for siblings in left.sets], left.dropped, left.reasons)


class _Blanker:
    def __init__(self, cut: Cut) -> None:
        self.cut = cut
        self._names: dict[str, str] = {}

    def blanked(self, question: Question) -> Question:
        old = question.provenance
        chips, withheld = self._chips(old.chips), self._chips([*filter(None, [old.evidence.withheld])])
        if chips == old.chips and all(one == old.evidence.withheld for one in withheld):
            return question
        evidence = without_backdrop(old.evidence).model_copy(update={"withheld": next(iter(withheld), None)})
        new = question.model_copy(update={"provenance": old.model_copy(update={"chips": chips, "evidence": evidence})})
        facts, task = open_facts(new, self.cut.locate), self.cut.catalogue.answering(old.builder)
        truth = self.cut.catalogue.truth_of(old.builder, facts)
        if not (task and has_key(task, facts, truth, new)):
            raise Drop(RESTS_ON_IT)
        return new.model_copy(update={"explanation": new.explanation and truth.explanation})

    def _chips(self, chips: Sequence[Chip]) -> tuple[Chip, ...]:
        return tuple(one.model_copy(update={"pixels": self._file(one)}) if one.part_of else one for one in chips)

    def _file(self, chip: Chip) -> str:
        if chip.pixels not in self._names:
            self._names[chip.pixels] = self._blanked_file(chip)
        return self._names[chip.pixels]

    def _blanked_file(self, chip: Chip) -> str:
        assert chip.part_of is not None
        if not (patches := self.cut.mender.policy.ledger.withdrawals.in_evidence_of(chip)):
            return chip.pixels
        stack = read_geotiff(self.cut.locate(chip.pixels))
        areas = [ground.project(patch.area, ground.LONLAT, chip.crs) for patch in patches]
        gone = geometry_mask(areas, stack.shape[1:], from_bounds(*chip.part_of, *stack.shape[:0:-1]), invert=True)
        stack[:-1, gone], stack[-1, gone] = 0, quality.NO_DATA
        name = raster_name(stack, chip.crs, chip.part_of)
        content = geotiff(stack, (*chip.bands, "quality"), chip.crs, chip.part_of)
        write_atomic(self.cut.workspace.store.evidence(name), content)
        return name
