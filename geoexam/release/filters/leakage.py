"""Keeps out what a model may have been trained on."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from geoexam.builders.stored_questions import SiblingSet
from geoexam.errors import GeoexamError
from geoexam.io.text import counted
from geoexam.qc.leakage import rules
from geoexam.qc.leakage.training_sets import TrainingSet, list_training_sets
from geoexam.records import Chip, Question
from geoexam.release.filters.base import Cut, Filter
from geoexam.release.manifest import Gate

if TYPE_CHECKING:
    from geoexam.qc.leakage.compare import LeakageComparison

log = logging.getLogger(__name__)
_WAYS = {
    "leaked_pixels": "by pixels",
    "leaked_ground": "by ground",
    "imagery_too_early": "as too early",
    "undated_imagery": "as undated",
    "repeated_text": "as repeated text",
    "ground_in_both_splits": "as on the ground of test",
}


class Leakage(Filter):
    def __init__(self, cut: Cut) -> None:
        super().__init__(cut)
        self._settings = cut.workspace.settings.leakage
        self._sets = list_training_sets(cut.workspace)
        self._offered: dict[str, SiblingSet] = {}
        self._reasons: dict[str, str] = {}
        """By set, for those that were left out."""

    @cached_property
    def _comparison(self) -> "LeakageComparison":
        from geoexam.qc.leakage.compare import LeakageComparison  # OpenCV is loaded only where there is a set.

        return LeakageComparison(self.cut.workspace, self._sets, self.cut.locate)

    def prepare(self, offered: Sequence[SiblingSet]) -> None:
        self._offered |= {_unit(siblings[0]): siblings for siblings in offered}
        if self._sets:
            self._comparison.add(chip for siblings in offered for one in siblings for chip in one.provenance.chips)

    def exclude(self, question: Question) -> str | None:
        chips = question.provenance.chips
        reason = rules.too_early(chips, self._settings.earliest)
        if self._sets and not reason:
            self._comparison.add(chips)
            reason = max((f"leaked_{match.by}" for match in self._comparison.matches(chips)), default=None)
        if reason:
            self._reasons.setdefault(_unit(question), reason)
        return reason

    def prune(self, selected: Sequence[Question]) -> Mapping[str, str]:
        reasons = dict.fromkeys(rules.repeats(selected), "repeated_text")
        reasons |= dict.fromkeys(rules.dev_on_test_ground(selected), "ground_in_both_splits")
        self._reasons |= {_unit(one): reasons[one.id] for one in selected if one.id in reasons}
        if self._sets or self._reasons:
            log.info("Leakage: %s", self._left_out)
        if self._sets:
            from geoexam.qc.leakage.page import write_page

            page = self.cut.workspace.root / "leakage" / f"{self.cut.version}.html"
            offered = (one for siblings in self._offered.values() for one in siblings)
            write_page(page, f"candidates for {self.cut.version}", self._comparison, offered)
            log.info("The matches are side by side in %s", page)
        return reasons

    @property
    def _left_out(self) -> str:
        counts = Counter(reason for unit, reason in self._reasons.items() for _ in self._offered.get(unit, [unit]))
        ways = ", ".join(f"{counts[reason]:,} {way}" for reason, way in _WAYS.items() if counts[reason])
        return f"{counted(counts.total(), 'question')} left out, in whole sets: {ways}." if ways else "Nothing matched."

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        if not (self._sets or self.cut.draft or self._settings.waive):
            raise GeoexamError(
                f"No training set is registered, so {self.cut.version} cannot be checked for leakage. Register one "
                "with `geoexam leakage add NAME PATH`, or set `waive = true` under [leakage] in geoexam.toml."
            )
        if self._sets:
            detail = f"Checked against {', '.join(one.name for one in self._sets)}. {self._left_out}"
        else:
            detail = (
                f"Not checked against any training set{'; waived in the settings' if self._settings.waive else ''}."
            )
            detail += f" {self._left_out}" if self._reasons else ""
        chips = {chip for one in released for chip in one.provenance.chips}
        return {
            "leakage": Gate(
                passed=True if self._sets else None,
                detail=detail,
                checked=tuple(self._checked(released)),
                not_checked=tuple(self._not_checked(chips)),
            ),
            "split_by_ground": Gate(
                passed=True, detail="No chip of dev shares ground with one of test, views of whole cities apart."
            ),
        }

    def _checked(self, released: Sequence[Question]) -> Iterator[str]:
        gap = f"unless known to be over {counted(self._settings.gap_days, 'day')} apart"
        for one in self._sets:
            if one.footprints:
                yield f"{one.name}, by ground: {counted(sum(one.footprints.values()), 'footprint')}, {gap}."
            if one.images:
                yield f"{one.name}, by pixels: {counted(one.images, 'image')}."
        if self._settings.earliest:
            yield f"By time: no image is from before {self._settings.earliest}."
        if any(one.method == "gpt_collaboration" for one in released):
            yield "By text: no model-written question repeats another."

    def _not_checked(self, chips: set[Chip]) -> Iterator[str]:
        yield "Any other training set." if self._sets else "Any training set: none was registered."
        for one in self._sets:
            yield from _gaps(one)
            if shared := len(chips & self._comparison.only_shared[one.name]):
                yield (
                    f"{one.name}: it shares ground with {counted(shared, 'wide satellite view')}, kept since it is not "
                    "known to hold the same acquisition."
                )
        if self._sets and (plain := len(chips & self._comparison.plain)):
            yield f"By pixels: {counted(plain, 'chip')} too plain to match, and so not checkable."
        if self._sets and (unplaced := sum(not rules.has_ground(chip) for chip in chips)):
            yield f"By ground: {counted(unplaced, 'chip')} with no real position, or drawn as a map."
        if not self._settings.earliest:
            yield "By time: no earliest date of acquisition was set."


def _gaps(one: TrainingSet) -> Iterator[str]:
    if not one.images:
        yield f"{one.name}, by pixels: no image of it was indexed."
    if not one.footprints:
        yield f"{one.name}, by ground: no footprint of it was given."
    elif one.unplaced_images and list(one.footprints) == ["images"]:
        yield f"{one.name}, by ground: {counted(one.unplaced_images, 'image')} with no position."
    if one.plain_images:
        yield f"{one.name}, by pixels: {counted(one.plain_images, 'image')} too plain to match."
    if one.unread_files:
        yield f"{one.name}: {counted(one.unread_files, 'file')} that could not be read."


def _unit(question: Question) -> str:
    return question.siblings or question.id
