"""Finds other views for a stored program: the same dates, marks and stem, on other ground."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from geoexam.answers.formats import format_named
from geoexam.builders.generate import Recipe
from geoexam.builders.programs.generate import SetWriter
from geoexam.builders.programs.objects import search as among_objects
from geoexam.builders.programs.objects.generate import ObjectSetWriter
from geoexam.builders.programs.objects.staging import ObjectStaged, subjects_of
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
from geoexam.records import Evidence, Question, Single, Step
from geoexam.store import Store, digest

_VIEWS_TRIED_FOR_A_KEY, _STAGES_TRIED = 20, 6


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
        rng = np.random.RandomState(int(digest(gone.id)[:8], 16))
        setting = Setting(staged.stage, program.level, side, rng, bool(gone.options), program.format)
        by_key = defaultdict(list)
        for key, own, placed in self._slid(staged, setting, program.steps):
            by_key[key].append((own, placed))
        for alike in by_key.values():
            if found := self._single(evidence, alike[:_VIEWS_TRIED_FOR_A_KEY], gone):
                yield found

    def _slid(self, staged: Staged, setting: Setting, steps: Step) -> list[tuple[str, Staged, Placements]]:
        views = Views(staged.stage, self.site.rules)
        if (free := views.free(setting.side)) is None:
            raise Drop("no_clear_view_large_enough")
        _, placements, answer = slide(views, free, setting, steps)
        return [(key, staged, placements[[number]]) for number, key in answer.keys.items()]

    def _single(self, evidence: Evidence, alike: list[tuple[Staged, Placements]], gone: Question) -> Single | None:
        for staged, placed in alike:
            try:
                facts = (sibling := self._examine(staged, evidence, placed, ())).facts
            except Drop:
                continue
            truth, counted = (reading := Reading(facts)).truth, reading.counted
            if format_named(gone.format).takes_turns and not has_key(self.recipe.task, facts, truth, gone):
                return None
            if sibling.split == gone.split:
                self.keep(sibling, staged)
                today = {"version": self.recipe.task.version, "rules": facts.rules}
                own = {
                    "chips": tuple(one.chip for one in facts.cutouts),
                    "evidence": facts.evidence.model_copy(update=counted),
                    "model_calls": sibling.model_calls or gone.provenance.model_calls,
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
                    near=tuple(sorted(truth.near)),
                    explanation=truth.explanation,
                    provenance=gone.provenance.model_copy(update=own),
                )
        return None


class SameObjectMarks(SameMarks, ObjectSetWriter):
    def _slid(self, staged: Staged, setting: Setting, steps: Step) -> list[tuple[str, Staged, Placements]]:
        """On the question's own stage, or on a few others that show its class alike."""
        assert isinstance(staged, ObjectStaged)
        mosaics = [one.mosaic for one in staged.sources]
        groups = (one.stages for one in subjects_of(self.site))
        alike = next(
            (own for own in groups if mosaics in ([one.mosaic for one in its.sources] for its in own)), [staged]
        )
        stages = sorted(alike, key=lambda one: one.sources[0].mosaic is not mosaics[0])[:_STAGES_TRIED]
        found = among_objects.slide([one for one in stages if one.has_room_for(setting.side)], setting, steps)[2]
        return [(key, shot.staged, shot.placed) for key, shot in found]
