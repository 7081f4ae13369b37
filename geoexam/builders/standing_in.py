"""Looks for images that can take a lost question's place, under its stem and options, so that its siblings stay."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import rasterio

from geoexam.answers.formats import format_named
from geoexam.builders.answering_again import Examiner
from geoexam.builders.generate import examine, patch_of, store_evidence
from geoexam.builders.questions import single_of
from geoexam.facts import Drop
from geoexam.geo import ground
from geoexam.prompts import Wording
from geoexam.records import Question, Record, Single, likeness
from geoexam.store import digest

_PROPOSALS_TRIED, _ENOUGH = 2000, 3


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
    has_its_key = not gone.options or single.label == format_named(gone.format).recorded(gone)
    return has_its_key and wording.can_say(stem, new.variant, single.slots)


def find_stand_ins(examiner: Examiner, gone: Question, in_use: Sequence[Question]) -> list[Single]:
    """From the task's own proposals, on ground that none of the questions `in_use` has."""
    candidates, store = examiner.candidates, examiner.workspace.store
    task, evidence = candidates.catalogue.tasks.get(gone.task), gone.provenance.evidence
    if task is None or task.across_cities or evidence.program or evidence.written or task.lacks(examiner.inputs):
        return []
    recipe, taken = candidates.recipe(task), [patch for one in in_use for patch in ground.patches_of(one.provenance)]
    key = digest(candidates.key_of(task, __name__), recipe.wording, gone.id, sorted(one.id for one in in_use))
    found = store.get("stand_ins", key, _Found)
    if found and all(store.evidence(name).is_file() for one in found.singles for name in one.provenance.files):
        return list(found.singles)
    site, singles = examiner.site, list[Single]()
    proposals = (one for one in task.propose(site) if not isinstance(one, Drop) and one.variant == evidence.variant)
    wanted = format_named(gone.format).recorded(gone) if gone.options else None
    with rasterio.Env():
        for proposal in islice(proposals, _PROPOSALS_TRIED):
            with suppress(Drop):
                if ground.overlaps(patch := patch_of(proposal), taken):
                    continue
                if (draft := examine(proposal, patch, site, recipe)).truth.label != (wanted or draft.truth.label):
                    continue
                single = single_of(task, recipe.wording, site.city.id, draft, facts := proposal.facts(site.rules))
                if stands_in(single, gone, recipe.wording):
                    store_evidence(facts, store)
                    singles.append(single)
            if len(singles) == _ENOUGH * (1 if wanted else 3):
                break
    store.put("stand_ins", key, _Found(singles=tuple(singles)))
    return singles
