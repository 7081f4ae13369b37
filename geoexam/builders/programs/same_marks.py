"""Finds other views for a stored program: the same dates, marks and stem, on other ground."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from geoexam.answers.formats import format_named
from geoexam.builders.generate import Recipe
from geoexam.builders.programs.generate import SetWriter
from geoexam.builders.programs.search import Views, slide
from geoexam.builders.programs.setting import Setting
from geoexam.builders.programs.staging import Staged
from geoexam.builders.questions import has_key
from geoexam.builders.site import Site
from geoexam.builders.stored_questions import without_backdrop
from geoexam.builders.views import image_name, render
from geoexam.facts import Drop
from geoexam.programs.evidence import Reading, ground_of
from geoexam.programs.stage import Placements
from geoexam.records import Evidence, Question, Single
from geoexam.store import Store, digest

_VIEWS_TRIED_FOR_A_KEY = 20


class SameMarks(SetWriter):
    def __init__(self, site: Site, recipe: Recipe, store: Store, in_use: Sequence[Question]) -> None:
        super().__init__(site, recipe, store)
        for one in in_use:
            if program := one.provenance.evidence.program:
                self._used[program.level].append(ground_of(one.provenance))

    def singles(self, staged: Staged, gone: Question) -> Iterator[Single]:
        """One for each key that could take the place of `gone`. Raises `Drop` if the stage gives no view."""
        evidence, side = (
            without_backdrop(gone.provenance.evidence).model_copy(update={"corrections": ()}),
            gone.provenance.chips[0].side_px,
        )
        program = evidence.program
        assert program is not None
        views, rng = Views(staged.stage, self.site.rules), np.random.RandomState(int(digest(gone.id)[:8], 16))
        if (free := views.free(side)) is None:
            raise Drop("no_clear_view_large_enough")
        setting = Setting(staged.stage, program.level, side, rng, bool(gone.options), program.format)
        _, placements, answer = slide(views, free, setting, program.steps)
        by_key = defaultdict(list)
        for number, key in answer.keys.items():
            by_key[key].append(placements[[number]])
        for alike in by_key.values():
            if found := self._single(staged, evidence, alike[:_VIEWS_TRIED_FOR_A_KEY], gone):
                yield found

    def _single(self, staged: Staged, evidence: Evidence, alike: list[Placements], gone: Question) -> Single | None:
        for placed in alike:
            try:
                facts = (sibling := self._examine(staged, evidence, placed, ())).facts
            except Drop:
                continue
            truth = Reading(facts).truth
            if format_named(gone.format).takes_turns and not has_key(self.recipe.task, facts, truth, gone):
                return None
            if sibling.split == gone.split:
                for source in staged.sources:
                    source.store(self.store)
                today = {"version": self.recipe.task.version, "rules": facts.rules}
                own = {
                    "chips": tuple(one.chip for one in facts.cutouts),
                    "evidence": facts.evidence,
                    "builder": gone.provenance.builder.model_copy(update=today),
                }
                return Single(
                    city=gone.city,
                    split=gone.split,
                    method=gone.method,
                    images=tuple(image_name(render(facts, view)) for view in facts.evidence.views),
                    slots={},
                    siblings=0,
                    label=truth.label,
                    explanation=truth.explanation,
                    provenance=gone.provenance.model_copy(update=own),
                )
        return None
