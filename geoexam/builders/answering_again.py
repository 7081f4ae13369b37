"""Answers stored questions again on a city's present inputs, whether or not today's builder would propose them."""

import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
import shapely

from geoexam.answers.formats import format_named
from geoexam.builders.amending import amended
from geoexam.builders.candidates import CandidateStore
from geoexam.builders.city import open_site, read_missing
from geoexam.builders.generate import store_evidence, store_grids
from geoexam.builders.questions import key_of
from geoexam.builders.recutting import IMAGERY_CHANGED, LABELS_CHANGED, Recutter, chips_of, plans_beside
from geoexam.builders.registry import Task
from geoexam.builders.site import Site
from geoexam.builders.stored_questions import without_backdrop
from geoexam.builders.views import image_name, render
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import ground
from geoexam.qc import first_objection
from geoexam.qc.answerable import labels_are_complete
from geoexam.records import CityInputs, Provenance, Question, Record, Single
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.store import digest
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_SAME_OUTLINE_PX = 0.01


class Answered(Record):
    """A stored question or spare as it stands now. With no `question` and no `single`, it is lost."""

    question: Question | None = None
    single: Single | None = None
    changed: str | None = None
    """What it rests on that is not as it was."""
    has_new_key: bool = False


class Examiner:
    """For one city. What it finds goes to the store, so pixels are read only after a change."""

    def __init__(self, workspace: Workspace, inputs: CityInputs, locate: Callable[[str], Path]) -> None:
        self.workspace, self.inputs, self.locate = workspace, inputs, locate
        self.candidates = CandidateStore(workspace, inputs)
        self._expected: list[Provenance] = []

    def expect(self, stored: Question | Single) -> None:
        """Names what will be asked about, so that the city is opened with the ground of all of it."""
        self._expected.append(stored.provenance)

    @cached_property
    def site(self) -> Site:
        plans = plan_mosaics(self.inputs, self.workspace.settings.build.max_sheets)
        chips = (chip for provenance in self._expected for chip in chips_of(provenance))
        log.info("%s: answering kept questions again", self.inputs.city.name)
        read_missing(self.workspace, self.inputs.city, [*plans, *(more := plans_beside(plans, self.inputs, chips))])
        return open_site(self.workspace, self.inputs, more)

    @cached_property
    def recutter(self) -> Recutter:
        return Recutter(self.site)

    def examine(self, stored: Question | Single) -> Answered:
        if (task := self.candidates.catalogue.answering(stored.provenance.builder)) is None:
            return Answered(changed="task_removed")
        store, key = self.workspace.store, digest(self.candidates.key_of(task, __name__), stored)
        found = store.get("answered", key, Answered)
        now = found and (found.question or found.single)
        if found is None or (now and not all(self.locate(name).is_file() for name in now.provenance.files)):
            try:
                with rasterio.Env():
                    found = self._answered(stored, task)
            except Drop as drop:
                found = Answered(changed=drop.reason)
            if found.changed != "evidence_missing":
                store.put("answered", key, found)
        return found

    def _answered(self, stored: Question | Single, task: Task) -> Answered:
        old, settings = stored.provenance, self.workspace.settings
        facts, windows = self.recutter.facts(old)
        builder = old.builder.model_copy(update={"version": task.version, "rules": settings.rules})
        chips = tuple(cutout.chip for cutout in facts.cutouts[: len(old.chips)])
        new = old.model_copy(update={"chips": chips, "evidence": facts.evidence, "builder": builder})
        changed = _change(old, new)
        if not _shows_the_same(stored, facts) or (changed and not _wording_holds(old, new)):
            raise Drop(changed or "drawn_otherwise")
        if ground.split_of_question(new, settings.benchmark.dev_share, self.inputs.city) != stored.split:
            raise Drop("split_changed")
        if not all(self.locate(name).is_file() for name in old.evidence.paid_files):
            raise Drop("evidence_missing")
        try:
            facts, truth = _truth(task, facts)
            # A check that geoexam has gained since does not reach back. The owner's own do.
            checks = (one for one in self.candidates.catalogue.checks if changed or not _is_built_in(one))
            if truth.label and (reason := first_objection((labels_are_complete, *checks), facts, truth)):
                raise Drop(reason)
        except Drop as drop:
            raise Drop(changed or drop.reason) from None
        if facts.evidence.program:
            for window in windows:
                self.recutter.source(window.mosaic).store(self.workspace.store)
            store_grids(facts, self.workspace.store)
        else:
            store_evidence(facts, self.workspace.store)
        evidence = facts.evidence if _pixels(old) == _pixels(new) else without_backdrop(facts.evidence)
        stored = stored.model_copy(update={"provenance": new.model_copy(update={"evidence": evidence})})
        if isinstance(stored, Single):
            said = {"label": truth.label, "near": tuple(sorted(truth.near)), "explanation": truth.explanation}
            return Answered(single=stored.model_copy(update=said), changed=changed)
        return self._keyed(stored, old, task, facts, truth, changed)

    def _keyed(
        self, question: Question, old: Provenance, task: Task, facts: Facts, truth: Truth, changed: str | None
    ) -> Answered:
        if facts.evidence.written and not truth.label:  # Its key is the writer's.
            return Answered(question=question, changed=changed)
        try:
            key = key_of(task, facts.side, truth, question.options, question.id)
        except ValueError:  # The true answer is not among its options.
            return Answered(changed=changed or "task_changed", has_new_key=True)
        if truth.near & set(question.options) - {truth.label}:
            return Answered(changed=changed or "task_changed")
        if format_named(question.format).key_is_file:
            was = _old_target(task, old, facts)
            is_same = was is not None and was.hausdorff_distance(truth.outline) < _SAME_OUTLINE_PX
        else:
            is_same = (
                np.allclose(key, question.answer, 0, 1.5e-4) if question.format == "box" else key == question.answer
            )
        is_corrected = any(one.of == "key" for one in facts.evidence.corrections)
        said = {
            "answer": question.answer if is_same else key,
            "explanation": None if is_corrected else truth.explanation,
        }
        changed = changed or (None if is_same else "task_changed")
        return Answered(question=question.model_copy(update=said), changed=changed, has_new_key=not is_same)


def _truth(task: Task, facts: Facts) -> tuple[Facts, Truth]:
    """Where the labels have come to say what the reviewers did, their correction of the key is no longer needed."""
    truth, corrections = task.answer(facts), facts.evidence.corrections
    if [one.now for one in corrections if one.of == "key"][-1:] == [truth.label]:
        evidence = facts.evidence.model_copy(
            update={"corrections": tuple(one for one in corrections if one.of != "key")}
        )
        facts = Facts(evidence, facts.cutouts, facts.rules, facts.grids, facts.withheld)
    masks = {one.id for one in facts.evidence.objects if one.label or facts.evidence.needs_review}
    if (
        facts.evidence.segmented
        and not facts.evidence.program
        and any(thing.id not in masks for thing in truth.subjects)
    ):
        raise Drop("no_mask_fits_the_label")
    return facts, amended(facts, truth)


def _change(old: Provenance, new: Provenance) -> str | None:
    """Credits, licences and names are left out: nothing rests on them."""

    def imagery(one: Provenance) -> list[object]:
        return [(chip.pixels, chip.datetime, chip.sensor, chip.scales, chip.offsets) for chip in chips_of(one)]

    def labels(one: Provenance) -> list[object]:
        return [tuple(one.evidence.objects), one.evidence.complete, one.evidence.also_complete, one.evidence.grids]

    parts = {
        IMAGERY_CHANGED: imagery,
        LABELS_CHANGED: labels,
        "city_changed": lambda one: one.evidence.place and one.evidence.place.model_dump(exclude={"reason"}),
        "rules_changed": lambda one: (one.builder.version, one.builder.rules),
    }
    return next((cause for cause, part in parts.items() if part(old) != part(new)), None)


def _shows_the_same(stored: Question | Single, facts: Facts) -> bool:
    shown = (panel for view in facts.evidence.views for panel in view.panels)
    if not all(set(panel.bands) <= set(facts.cutouts[panel.chip].chip.bands) for panel in shown):
        return False
    return tuple(image_name(render(facts, view)) for view in facts.evidence.views) == stored.images


def _wording_holds(old: Provenance, new: Provenance) -> bool:
    """A model's text rests on all that it saw. A stem says which date is the earlier, and a program's names them."""
    if old.evidence.written and not _writer_would_see_the_same(old, new):
        return False
    days = [[(chip.datetime or "")[:10] for chip in chips_of(one)] for one in (old, new)]
    if old.evidence.written or (old.evidence.program and len(chips_of(old)) > 1):
        return days[0] == days[1]
    orders = [[sorted(own).index(day) for day in own] for own in days]
    return orders[0] == orders[1]


def _writer_would_see_the_same(old: Provenance, new: Provenance) -> bool:
    """It also saw infrared and any withheld view, and those pictures are released. A further band changes neither."""
    pairs = zip(chips_of(old), chips_of(new), strict=True)
    changed = [(was, now) for was, now in pairs if was.pixels != now.pixels]
    has_more_bands = all(was in old.chips and set(was.bands) < set(now.bands) for was, now in changed)
    return has_more_bands and old.evidence.grids == new.evidence.grids


def _pixels(provenance: Provenance) -> list[str]:
    return [chip.pixels for chip in chips_of(provenance)]


def _old_target(task: Task, old: Provenance, now: Facts) -> shapely.Geometry | None:
    """A mask is not stored, and with other labels the same words may fit another object."""
    try:
        return task.answer(Facts(old.evidence, now.cutouts, old.builder.rules, now.grids)).outline
    except Drop:
        return None


def _is_built_in(check: object) -> bool:
    return getattr(check, "__module__", "").startswith("geoexam.")
