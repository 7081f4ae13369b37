"""Looks for images that can take a lost question's place, under its stem and options, so that its siblings stay."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from itertools import islice

import rasterio

from geoexam.answers.formats import format_named
from geoexam.builders.answering_again import Examiner
from geoexam.builders.generate import Recipe, examine, patch_of, store_evidence
from geoexam.builders.programs.same_marks import SameMarks, SameObjectMarks
from geoexam.builders.programs.staging import Staged
from geoexam.builders.questions import single_of
from geoexam.builders.recutting import chips_of
from geoexam.facts import Drop
from geoexam.geo import ground
from geoexam.programs.interpreter import photographed_in
from geoexam.prompts import Wording
from geoexam.records import Question, Record, Single, likeness
from geoexam.store import digest

_PROPOSALS_TRIED, _ENOUGH = 2000, 5


class _Found(Record):
    singles: tuple[Single, ...]


def stands_in(single: Single, gone: Question, wording: Wording) -> bool:
    """Whether it is worded and drawn as the question is, and has its key where there are options."""
    new, old = single.provenance.evidence, gone.provenance.evidence
    if (likeness(new, {}, single.split), new.asked) != (likeness(old, {}, gone.split), old.asked):
        return False
    if [mark.colour for mark in new.views[0].marks] != [mark.colour for mark in old.views[0].marks]:
        return False
    stem = next((str(one.was) for one in old.corrections if one.of == "stem"), gone.question)
    return _has_its_option(single.label, gone) and wording.can_say(stem, new.variant, single.slots)


def find_stand_ins(examiner: Examiner, gone: Question, in_use: Sequence[Question], places: Set[str]) -> list[Single]:
    """On ground that none of the questions `in_use` has, and with its target in none of its siblings' `places`."""
    candidates, store = examiner.candidates, examiner.workspace.store
    task, evidence = candidates.catalogue.answering(gone.provenance.builder), gone.provenance.evidence
    if task is None or task.across_cities or evidence.written or task.lacks(examiner.inputs):
        return []
    if evidence.program and evidence.segmented:  # The labels alone would not give what the model did.
        return []
    if evidence.program and photographed_in(evidence.program.steps):  # Its dots suit no other view.
        return []
    recipe = candidates.recipe(task)
    ids = sorted(one.id for one in in_use)
    key = digest(candidates.key_of(task, __name__), recipe.wording, gone.id, ids, sorted(places))
    found = store.get("stand_ins", key, _Found)
    if found is None or not all(
        examiner.locate(name).is_file() for one in found.singles for name in one.provenance.files
    ):
        search = _under_the_same_marks if evidence.program else _among_the_proposals
        elsewhere = (one for one in search(examiner, recipe, gone, in_use) if one.label not in places)
        with rasterio.Env():
            found = _Found(singles=tuple(islice(elsewhere, _ENOUGH)))
        store.put("stand_ins", key, found)
    return list(found.singles)


def _among_the_proposals(
    examiner: Examiner, recipe: Recipe, gone: Question, in_use: Sequence[Question]
) -> Iterator[Single]:
    site, variant = examiner.site, gone.provenance.evidence.variant
    taken = [patch for one in in_use for patch in ground.patches_of(one.provenance)]
    proposals = (one for one in recipe.task.propose(site) if not isinstance(one, Drop) and one.variant == variant)
    for proposal in islice(proposals, _PROPOSALS_TRIED):
        if ground.overlaps(patch := patch_of(proposal), taken):
            continue
        try:
            draft = examine(proposal, patch, site, recipe)
        except Drop:
            continue
        if _has_its_option(draft.truth.label, gone):
            single = single_of(recipe.task, recipe.wording, site.city.id, draft, facts := proposal.facts(site.rules))
            if stands_in(single, gone, recipe.wording):
                store_evidence(facts, examiner.workspace.store)
                yield single


def _under_the_same_marks(
    examiner: Examiner, recipe: Recipe, gone: Question, in_use: Sequence[Question]
) -> Iterator[Single]:
    """Its stem may name its dates, so they have to be the same."""
    recutter, chips = examiner.recutter, chips_of(gone.provenance)
    with suppress(Drop):
        sources = [recutter.source(recutter.cut(chip, recipe.task.about_objects)[0].mosaic) for chip in chips]
        if [one.plan.datetime for one in sources] == [chip.datetime for chip in chips]:
            staged = Staged(tuple(sources), withholds=gone.provenance.evidence.withheld is not None)
            given = examiner.site, recipe, examiner.workspace.store, in_use
            if recipe.task.about_objects:
                yield from SameObjectMarks(*given).singles(recutter.staged(*(one.mosaic for one in sources)), gone)
            else:
                yield from SameMarks(*given).singles(staged, gone)


def _has_its_option(label: str, gone: Question) -> bool:
    return not gone.options or label == format_named(gone.format).recorded(gone)
