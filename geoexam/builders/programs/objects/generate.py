"""Runs a task about objects in one city. Siblings may come from any stages that show their class alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
import rasterio

from geoexam.builders.generate import Recipe
from geoexam.builders.programs.generate import FamilyForm, SetWriter, Sibling, sets_wanted, sheet_view
from geoexam.builders.programs.objects.search import Shot, is_thinned, slide, thinned
from geoexam.builders.programs.objects.setting import ObjectSetting
from geoexam.builders.programs.objects.sites import with_sites
from geoexam.builders.programs.objects.staging import ObjectStaged, Subject, classes_in, subjects_of
from geoexam.builders.programs.setting import LEVELS
from geoexam.builders.programs.staging import Staged
from geoexam.builders.programs.thinning import SIBLINGS
from geoexam.builders.site import Site
from geoexam.errors import InputError
from geoexam.facts import Drop
from geoexam.programs.interpreter import kind_of, marks_in, needs_scale, photographed_in, swapped, things_in
from geoexam.programs.objects.labels import labels_on
from geoexam.programs.phrasing import phrases_for
from geoexam.programs.stage import Placements
from geoexam.programs.values import Answer, are_alike
from geoexam.records import Batch, Evidence, Level, Program, Question, Step, View
from geoexam.store import Store

_SIDES: dict[Level, tuple[int, int, int]] = {"easy": (256, 0, 4), "medium": (512, 224, 7), "hard": (768, 448, 12)}
"""The side of a view in source pixels, the least where the scene is smaller, and the least in lengths of an object."""
_WIDEST_PX = 1280
_SHOWN_PX: dict[Level, int] = {"easy": 640, "medium": 896, "hard": 1280}
_STAGES_IN_A_TRY, _VIEWS_TRIED, _VIEWS_TRIED_FOR_A_KEY = 4, 60, 8


def generate_objects(site: Site, recipe: Recipe, store: Store, sets_per_level: int) -> Batch:
    writer, wanted, subjects = (
        ObjectSetWriter(site, recipe, store),
        sets_wanted(recipe, sets_per_level),
        subjects_of(site),
    )
    forms = [FamilyForm(family, *form) for family in recipe.task.families for form in family.forms]

    def fitting(subject: Subject, level: Level) -> list[FamilyForm]:
        stage = subject.stages[0].stage
        return [form for form in forms if form.level == level and form.family.runs_on(stage, level)]

    writer.dropped.update(site.unused_labels)
    if not subjects and (too_small := sum(len(one.things) for one in site.objects)):
        writer.dropped["object_too_small"] += too_small
    with rasterio.Env():
        for level in LEVELS:
            turns = [one for one in subjects if fitting(one, level)]
            # The first has a second turn, to make up for any that were barren.
            for place, subject in enumerate([*turns, *turns[: len(turns) > 1]]):
                share = -(-(wanted[level] - len(writer.sets[level])) // max(1, len(turns) - place))
                writer.fill(partial(writer.object_set, subject), fitting(subject, level), share)
    return writer.batch()


class ObjectSetWriter(SetWriter):
    patience, setback = 10, 3
    hopeless = (
        *("labels_not_complete", "no_clear_colour", "no_clear_view_large_enough", "no_height"),
        *("no_object_stands_apart", "no_other_class", "scale_unknown"),
    )

    def object_set(self, subject: Subject, form: FamilyForm) -> tuple[Question, ...]:
        """One try, with fresh marks and a fresh description. Raises `Drop` if it gives no set."""
        rng = self._next_rng()
        side, stages = _stages_for(subject, form, rng)
        setting = ObjectSetting(subject, stages, form.level, side, rng, form.format == "single_choice")
        built = form.family.build(setting)
        if kind_of(built) is not Answer or not things_in(built):
            raise InputError(f"The family {form.family.name} has to return a step that decides something of objects.")
        if photographed_in(built) and setting.dates > 1:
            raise InputError(
                f"{form.family.name} has photographs of sites, which go with one date. Set its `dates` to 1."
            )
        search = with_sites if photographed_in(built) else thinned if is_thinned(setting, built) else slide
        steps, answer, found = search(stages, setting, built)
        _require_format(form, steps, answer)
        program = Program(family=form.family.name, level=form.level, steps=steps, phrases={})
        rule = answer.rule if form.format == "short_answer" else None
        evidence = Evidence(variant=form.family.name, views=(), program=program, short_answer=rule)
        siblings = self._one_for_each_key(evidence, form.level, answer, found, rng)
        if len(siblings) < (answer.fewest_options if setting.has_options else 2):
            raise Drop("no_siblings")
        self._used[form.level] += [one.ground for one, _ in siblings]
        self._made.update((form.level, one.truth.label) for one, _ in siblings)
        self._made.update((form.level, own) for _, shot in siblings if (own := _found_by_sites(shot)))
        for sibling, shot in siblings:
            self.keep(sibling, shot.staged)
        stems = phrases_for(steps, self.recipe.wording.stems)
        return self._worded(form, [one for one, _ in siblings], stems, Random(rng.randint(2**31)))

    def _one_for_each_key(
        self,
        evidence: Evidence,
        level: Level,
        answer: Answer,
        found: list[tuple[str, Shot]],
        rng: np.random.RandomState,
    ) -> list[tuple[Sibling, Shot]]:
        """The key that a set needs comes first, and then those that the level has had least."""
        by_key = defaultdict(list)
        for number in rng.permutation(len(found)):
            by_key[found[number][0]].append(found[number][1])
        order = sorted(by_key, key=lambda key: (key != answer.needed, self._made[level, key]))
        # Other sites make another question, but not if they lead to a thing that has been asked for.
        fresh = {key: [one for one in by_key[key] if not self._made[level, _found_by_sites(one)]] for key in order}
        waiting = [(key, shot) for key in order for shot in fresh[key][:_VIEWS_TRIED_FOR_A_KEY]]
        chosen: list[tuple[Sibling, Shot]] = []
        for _ in range(_VIEWS_TRIED if len(by_key) > 1 else 0):
            if not waiting or len(chosen) == SIBLINGS or (not chosen and answer.needed not in (None, waiting[0][0])):
                break
            key, shot = waiting.pop(0)
            try:
                sibling = self._examine(
                    shot.staged, _with_its_sites(evidence, shot), shot.placed, [one for one, _ in chosen]
                )
                # Evidence has only the labels nearby, and what it lacks can leave a question in doubt.
                if sibling.truth.label != key:
                    raise Drop("no_clear_answer")
            except Drop as drop:
                self.dropped[drop.reason] += 1
                continue
            chosen.append((sibling, shot))
            waiting = [
                one for one in waiting if not (are_alike(answer.rule, one[0], key) or one[0] in answer.near(key))
            ]
            if subject := _found_by_sites(shot):
                waiting = [one for one in waiting if _found_by_sites(one[1]) != subject]
        return chosen

    def _views(self, staged: Staged, steps: Step, level: Level, placed: Placements) -> tuple[View, ...]:
        size, orientation = max(placed.side, min(_SHOWN_PX[level], 4 * placed.side)), int(placed.orientation[0])
        panels = labels_on(staged.stage).panels
        views = tuple(View(size_px=size, panels=(panel,), orientation=orientation) for panel in panels)
        return (*views, sheet_view(panels[:1], placed.side)) if photographed_in(steps) else views

    def _examine(self, staged: Staged, evidence: Evidence, placed: Placements, others: Sequence[Sibling]) -> Sibling:
        """A model that has made the objects has the last word."""
        assert isinstance(staged, ObjectStaged) and evidence.program is not None
        sibling, window = super()._examine(staged, evidence, placed, others), staged.window(placed)
        for objects in (staged.layers[one] for one in classes_in(evidence.program.steps)[:1]):
            if reason := objects.objection(window, sibling.facts, sibling.truth):
                raise Drop(reason)
            sibling = replace(sibling, model_calls=objects.model_calls(sibling.facts, window))
        return sibling


def _found_by_sites(shot: Shot) -> tuple[ObjectStaged, str] | None:
    return (shot.staged, shot.subject) if shot.sites and shot.subject else None


def _with_its_sites(evidence: Evidence, shot: Shot) -> Evidence:
    assert evidence.program is not None
    if not (shot.sites and (old := photographed_in(evidence.program.steps)) and (own := shot.sites())):
        return evidence
    program = evidence.program.model_copy(update={"steps": swapped(evidence.program.steps, old, own)})
    return evidence.model_copy(update={"program": program})


def _stages_for(subject: Subject, form: FamilyForm, rng: np.random.RandomState) -> tuple[int, list[ObjectStaged]]:
    """The side of a view, and a few stages that have room for it. The first is likelier the more objects it has."""
    wanted, least, lengths = _SIDES[form.level]
    wanted = wanted * 3 // 2 if form.family.widest and form.level != "easy" else wanted
    wanted = min(max(wanted, -(-int(lengths * subject.typical_px) // 32) * 32), _WIDEST_PX)
    least = max(least, subject.stages[0].site.rules.min_chip_px)
    counts = [len(own.things) if (own := one.layers.get((subject.kind.name, 0))) else 1 for one in subject.stages]
    order = np.argsort(rng.exponential(1, len(counts)) / (np.sqrt(counts) + 0.01))
    stages = [subject.stages[number] for number in order]
    for first in stages:
        # A view as large as the stage could not be moved.
        room = min(first.stage.shape)
        widest = min(wanted, max(int(0.94 * room) // 32 * 32, min(least, room)))
        for side in (one for one in range(widest, least - 1, -64) if first.has_room_for(one)):
            return side, [first, *(one for one in stages if one is not first and one.has_room_for(side))][
                :_STAGES_IN_A_TRY
            ]
    raise Drop("no_clear_view_large_enough")


def _require_format(form: FamilyForm, steps: Step, answer: Answer) -> None:
    given = answer.format or ("short_answer" if answer.rule and form.format == "short_answer" else "single_choice")
    if form.format != given:
        raise InputError(f"{form.family.name} ends in {steps.op}, and so cannot be asked as a {form.format}.")
    if answer.format and (needs_scale(steps) or any(one.shape == "cell" for one in marks_in(steps))):
        raise InputError(f"{form.family.name} needs a scale bar or a grid, which would shift its {answer.format}.")
