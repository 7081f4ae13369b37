"""Runs a task of programs in one city: for each level, families take turns until it has its sets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, zip_longest
from random import Random
from typing import Any

import numpy as np
import rasterio
import shapely

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.generate import Recipe, store_grids
from geoexam.builders.programs.families import Family
from geoexam.builders.programs.search import Views, photographed_views, slide
from geoexam.builders.programs.setting import FEW, LEVELS, Setting
from geoexam.builders.programs.staging import Staged, stages_of
from geoexam.builders.programs.thinning import SIBLINGS
from geoexam.builders.questions import key_of, options_of, question_id, set_id
from geoexam.builders.site import Site
from geoexam.builders.stored_overlays import store_overlays
from geoexam.builders.views import image_name, render
from geoexam.errors import InputError
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, ground
from geoexam.programs.evidence import OPEN_FORMATS, Reading, deciding_ground, shares_too_much
from geoexam.programs.interpreter import Run, arguments_of, forget_masks, kind_of, marks_in, measured_in, predicts
from geoexam.programs.matching import bands_of
from geoexam.programs.phrasing import phrases_for
from geoexam.programs.stage import Placements, Stage
from geoexam.programs.values import Answer, are_alike, are_even
from geoexam.qc import first_objection
from geoexam.records import (
    Batch,
    Builder,
    Evidence,
    Format,
    Funnel,
    Level,
    Panel,
    Program,
    Provenance,
    Question,
    Split,
    Step,
    View,
)
from geoexam.store import Store, digest

_LEAST_FAILURES, _FAILURES_FOR_A_SET = 6, 3
_SPARE_TRIES = {("change_measurement", "easy"): 20, ("change_measurement", "medium"): 20}
"""Where there is only one stage, which has one turn. Such tries are quick, and most find no ground with decoys."""
_NO_PHOTOS, _FAILURES_OF_NO_PHOTOS = "too_few_photographs", 3
"""Such a try is slow and has already been through several views, so it counts as several, until one succeeds."""
_VIEWS_TRIED, _VIEWS_TRIED_FOR_A_KEY = 40, 5
_KEYS_TRIED, _SIBLINGS_WITH_PHOTOS = 18, 3
_LEAST_SHOWN_PX, _PATCH_PX, _SHEET_PX = {"easy": 512, "medium": 768, "hard": 1024}, 320, 880


@dataclass(frozen=True)
class FamilyForm:
    family: Family
    level: Level
    format: Format


@dataclass(frozen=True)
class Sibling:
    facts: Facts
    truth: Truth
    split: Split
    ground: shapely.Geometry
    model_calls: tuple[dict[str, Any], ...] = ()
    run: Run | None = None


def generate_programs(site: Site, recipe: Recipe, store: Store, sets_per_level: int) -> Batch:
    writer = SetWriter(site, recipe, store)
    forms = [FamilyForm(family, *form) for family in recipe.task.families for form in family.forms]

    def fitting(staged: Staged, level: Level) -> list[FamilyForm]:
        return [form for form in forms if form.level == level and form.family.runs_on(staged.stage, level)]

    stages = [one for one in stages_of(site) if any(fitting(one, level) for level in LEVELS)]
    wanted = sets_wanted(recipe, sets_per_level)
    if not stages:
        writer.dropped["no_imagery_large_enough"] += 1
    with rasterio.Env():
        # A stage at a time, since masks are large. The first has a second turn, to make up for any that were barren.
        turns = [*stages, *stages[:1]] if len(stages) > 1 else stages
        for place, staged in enumerate(turns):
            views = Views(staged.stage, site.rules)
            for level in LEVELS:
                left = wanted[level] - len(writer.sets[level])
                sharing = sum(bool(fitting(one, level)) for one in stages[place:])
                make = partial(writer.sibling_set, staged, views)
                spare = _SPARE_TRIES.get((recipe.task.name, level), 0) if len(stages) == 1 else 0
                writer.fill(make, fitting(staged, level), -(-left // max(1, sharing)), spare)
            forget_masks()
    return writer.batch()


def sets_wanted(recipe: Recipe, sets_per_level: int) -> dict[Level, int]:
    """What `max_sets` leaves over goes to the harder levels."""
    return {level: min(sets_per_level, (recipe.max_sets + place) // 3) for place, level in enumerate(LEVELS)}


class SetWriter:
    """Makes one task's sibling sets in a city, keeping its keys even and its ground apart."""

    patience, setback = _LEAST_FAILURES, 1
    """How many tries may fail in any case, and how far each sets its family back in the queue."""
    hopeless: tuple[str, ...] = ()
    """Reasons for which a family is not tried again and again."""

    def __init__(self, site: Site, recipe: Recipe, store: Store, *seed: str) -> None:
        self.site, self.recipe, self.store = site, recipe, store
        self.sets: dict[Level, list[tuple[Question, ...]]] = {level: [] for level in reversed(LEVELS)}
        self.dropped: Counter[str] = Counter()
        self._made: Counter[object] = Counter()
        """Sets by family and by format, and questions by key, at each level."""
        self._used: dict[Level, list[shapely.Geometry]] = defaultdict(list)
        # Seeded by nothing that a correction of a credit or an address could change.
        self._seed = digest(recipe.task.name, site.city.id, *seed)
        self._tries = 0

    def batch(self) -> Batch:
        sets = tuple(one for in_turn in zip_longest(*self.sets.values()) for one in in_turn if one)
        kept, dropped = sum(map(len, sets)), dict(sorted(self.dropped.items()))
        funnel = Funnel(proposed=kept + sum(dropped.values()), kept=kept, dropped=dropped)
        return Batch(city=self.site.city.id, task=self.recipe.task.name, sets=sets, funnel=funnel)

    def fill(
        self,
        make: Callable[[FamilyForm], tuple[Question, ...]],
        forms: Sequence[FamilyForm],
        wanted: int,
        spare: int = 0,
    ) -> None:
        """`spare` more tries than usual may fail."""
        failed: Counter[FamilyForm] = Counter()

        def turn(form: FamilyForm) -> tuple[float, str]:
            made = 2 * self._made[form.level, form.family.name] + self._made[form.level, form.format] / sum(
                one.format == form.format for one in forms
            )
            return 2 * made + self.setback * failed[form], digest(self._seed, form.family.name, form.level, form.format)

        made = 0
        while forms and made < wanted and failed.total() < self.patience + spare + wanted + _FAILURES_FOR_A_SET * made:
            form = min(forms, key=turn)
            self.site.unmap()
            try:
                self.sets[form.level].append(make(form))
                self._made.update([(form.level, form.family.name), (form.level, form.format)])
                made += 1
            except Drop as drop:
                self.dropped[drop.reason] += 1
                failed[form] += _FAILURES_OF_NO_PHOTOS if drop.reason == _NO_PHOTOS and not self.sets[form.level] else 1
                if drop.reason in self.hopeless and failed[form] > 1:
                    forms = [one for one in forms if one != form]
                    del failed[form]

    def _next_rng(self) -> np.random.RandomState:
        self._tries += 1
        return np.random.RandomState(int(digest(self._seed, self._tries)[:8], 16))

    def sibling_set(
        self, staged: Staged, views: Views, form: FamilyForm, phrases: Mapping[str, str] | None = None
    ) -> tuple[Question, ...]:
        """One try, with fresh marks, at the program that the form's family builds. Raises `Drop` if it gives no set.

        `phrases` stand in for those of the wording, such as the `scenario`.
        """
        rng = self._next_rng()
        if (free := views.at(form.level, form.family.widest and bool(rng.randint(2)))) is None:
            raise Drop("no_clear_view_large_enough")
        is_reasoning = self.recipe.task.name in REASONING_TASKS or form.format not in ("single_choice", "short_answer")
        has_options, format = form.format == "single_choice", form.format if is_reasoning else None
        setting = Setting(staged.stage, form.level, free.side, rng, has_options, format)
        built = form.family.build(setting)
        if kind_of(built) is not Answer:
            raise InputError(f"The family {form.family.name} has to return a step that decides, such as `which`.")
        if predicts(built) != staged.withholds:
            raise InputError(f"{form.family.name} has to set `predicts` if it reads a withheld date, and only then.")
        has_photos = bool(marks_in(built)[-1].photo_px)
        searches = (
            photographed_views(views, free, setting, built) if has_photos else [slide(views, free, setting, built)]
        )
        siblings: list[Sibling] = []
        fewest = 2
        for steps, placements, answer in searches:
            _require_format(form, steps, answer)
            program = Program(family=form.family.name, level=form.level, steps=steps, phrases={}, format=format)
            if has_photos or len(set(answer.keys.values())) > 1:
                siblings = self._siblings(staged, form, program, placements, answer, rng, siblings)
            fewest = answer.fewest_options if form.format == "single_choice" else 2
            if len(siblings) >= _SIBLINGS_WITH_PHOTOS:
                break
        if len(siblings) < fewest:
            raise Drop(_NO_PHOTOS if has_photos else "no_siblings")
        self._used[form.level] += [one.ground for one in siblings]
        self._made.update((form.level, one.truth.label) for one in siblings)
        for source in staged.sources:
            source.store(self.store)
        stems = phrases_for(built, self.recipe.wording.stems)
        stems = stems | {name: stems[entry] for name, entry in setting.wording.items() if entry in stems}
        stems |= {name: (text,) for name, text in (phrases or {}).items()}
        return self._worded(form, siblings, stems, Random(rng.randint(2**31)))

    def _siblings(
        self,
        staged: Staged,
        form: FamilyForm,
        program: Program,
        placements: Placements,
        answer: Answer,
        rng: np.random.RandomState,
        earlier: Sequence[Sibling],
    ) -> list[Sibling]:
        """The `earlier`, and a view for each of several more keys. Those that the level has had least come first."""
        by_key = defaultdict(list)
        for number, key in answer.keys.items():
            if all(one.truth.label != key for one in earlier):
                by_key[key].append(number)
        order = sorted(rng.permutation(sorted(by_key)).tolist(), key=lambda key: self._made[form.level, key])
        if form.format == "multi_choice":
            order = _even_keys(order, {key: answer.chosen(by_key[key][0]) for key in order}, answer)
        waiting = [(key, number) for key in order for number in by_key[key][:_VIEWS_TRIED_FOR_A_KEY]]
        evidence = Evidence(
            variant=form.family.name,
            views=(),
            program=program,
            short_answer=answer.rule if form.format in OPEN_FORMATS else None,
        )
        found = list(earlier)
        for _ in range(_VIEWS_TRIED):
            if not waiting or len(found) == (2 if form.format == "true_false" else SIBLINGS):
                break
            key, number = waiting.pop(0)
            try:
                sibling = self._examine(staged, evidence, placements[[number]], found)
            except Drop as drop:
                self.dropped[drop.reason] += 1
                continue
            assert sibling.truth.label == key, "a program gives one answer, whether on a stage or on its evidence"
            found.append(sibling)
            waiting = [one for one in waiting if not are_alike(answer.rule, one[0], key)]
        return found if form.format != "multi_choice" or len(found) == len(order) else []

    def _examine(self, staged: Staged, evidence: Evidence, placed: Placements, others: Sequence[Sibling]) -> Sibling:
        assert evidence.program is not None
        steps, level = evidence.program.steps, evidence.program.level
        cutouts = staged.cut(int(placed.x[0]), int(placed.y[0]), placed.side)
        later = cutouts.pop() if staged.withholds else None
        views, chip = self._views(staged, steps, level, placed), cutouts[0].chip
        deciding = deciding_ground(steps, views, chip)
        if shares_too_much(deciding, [*self._used[level], *(one.ground for one in others)]):
            raise Drop("ground_already_used")
        patches = [ground.footprint(one.chip.bounds, one.chip.crs) for one in cutouts]
        split, too_wide = ground.split_of_view(self.site.city, patches, self.recipe.dev_share)
        if split is None or (others and split != others[0].split):
            raise Drop("on_both_splits")
        labels, grids = staged.labels_under(steps, placed)
        own = {"views": views, "whole_city": too_wide, "withheld": later and later.chip, **labels}
        facts = Facts(evidence.model_copy(update=own), cutouts, self.site.rules, grids, later)
        stems = self.recipe.wording.stems
        reading = Reading(facts, lambda name: stems[name][0] if name in stems else None)
        if reason := first_objection(self.recipe.checks, facts, truth := reading.truth):
            raise Drop(reason)
        return Sibling(facts, truth, split, deciding, run=reading.run)

    def keep(self, sibling: Sibling, staged: Staged) -> None:
        """Stores the files of its evidence."""
        for source in staged.sources:
            source.store(self.store)
        store_grids(sibling.facts, self.store)

    def _views(self, staged: Staged, steps: Step, level: Level, placed: Placements) -> tuple[View, ...]:
        return _views(staged.stage, steps, level, placed)

    def _worded(
        self, form: FamilyForm, siblings: Sequence[Sibling], stems: Mapping[str, Sequence[str]], rng: Random
    ) -> tuple[Question, ...]:
        task, wording = self.recipe.task, self.recipe.wording
        phrases: dict[str, str] = {}

        def choose(name: str) -> str | None:
            return phrases.setdefault(name, rng.choice(stems[name])) if name in stems else None

        labels = [one.truth.label for one in siblings]
        claim = None if form.format != "true_false" else "Yes" if "Yes" in labels else rng.choice(labels)
        readings = [Reading(_with_program(one.facts, claim=claim), choose, one.run) for one in siblings]
        stem, truths = readings[0].stem, [one.truth for one in readings]
        options = options_of(truths, rng) if form.format == "single_choice" else ()
        if options and all(len(one) <= 3 and one[0].isalpha() and one.isupper() for one in options):
            options = tuple(sorted(options))
        options = options or readings[0].options
        images = [tuple(image_name(render(one.facts, view)) for view in one.facts.evidence.views) for one in siblings]
        ids = [question_id(task.name, own, stem, options) for own in images]
        builder = Builder(name=task.name, version=task.version, prompt=wording.reference, rules=self.site.rules)

        def provenance(sibling: Sibling, reading: Reading) -> Provenance:
            counted, chips = reading.counted, tuple(one.chip for one in sibling.facts.cutouts)
            evidence = _with_program(sibling.facts, claim=claim, phrases=dict(sorted(phrases.items()))).evidence
            evidence = evidence.model_copy(update=counted)
            return Provenance(chips=chips, evidence=evidence, builder=builder, model_calls=sibling.model_calls)

        questions = [
            Question(
                id=id,
                task=task.name,
                city=self.site.city.id,
                split=sibling.split,
                method="model_assisted" if sibling.facts.evidence.segmented else "label_driven",
                format=form.format,
                images=own,
                question=stem,
                options=options,
                answer=key_of(task, sibling.facts.side, truth, options, id),
                level=form.level,
                explanation=truth.explanation,
                siblings=set_id(ids),
                provenance=provenance(sibling, reading),
            )
            for id, own, sibling, truth, reading in zip(ids, images, siblings, truths, readings, strict=True)
        ]
        for question, sibling in zip(questions, siblings, strict=True):
            as_stored = _with_program(sibling.facts, claim=claim, phrases=dict(phrases))
            store_overlays(self.store, task, question, Reading(as_stored, run=sibling.run))
        return tuple(sorted(questions, key=lambda question: question.id))


def _with_program(facts: Facts, **changes: object) -> Facts:
    assert facts.evidence.program is not None
    evidence = facts.evidence.model_copy(update={"program": facts.evidence.program.model_copy(update=changes)})
    return Facts(evidence, facts.cutouts, facts.rules, facts.grids, facts.withheld)


def _require_format(form: FamilyForm, steps: Step, answer: Answer) -> None:
    rule, name = answer.rule, form.family.name
    if form.format in OPEN_FORMATS and rule is None:
        raise InputError(f"{steps.op} needs options. List the levels of {name} under `choice` alone.")
    if form.format == "multi_choice" and not (rule and rule.kind == "names" and len(rule.names) <= FEW):
        raise InputError(f"A multi_choice ends in `which`, of at most {FEW} marks, and {name} does not.")


def _even_keys(order: list[str], chosen: Mapping[str, list[str]], answer: Answer) -> list[str]:
    """The first few keys among which each option is right equally often, and not always. Most have several right."""
    assert answer.rule is not None
    keys = sorted((key for key in order if len(chosen[key]) < len(answer.rule.names)), key=lambda key: "," not in key)
    groups = (group for size in (3, SIBLINGS, 2) for group in combinations(keys[:_KEYS_TRIED], size))
    return list(next((group for group in groups if are_even([chosen[key] for key in group], answer.rule.names)), ()))


def sheet_view(panels: tuple[Panel, ...], side: int) -> View:
    """Of photographs, which may be cut from anywhere in the first view."""
    return View(size_px=_SHEET_PX, panels=panels, crop=(0, 0, side, side))


def _views(stage: Stage, steps: Step, level: Level, placed: Placements) -> tuple[View, ...]:
    """A view of each date, stretched alike; or, where a patch is sought, one view and the patch."""
    dates = [stage.part(number)[0] for number in range(stage.shown)]
    white = max(one.white for one in dates)

    def panel(date: int, roles: tuple[str, ...]) -> tuple[Panel]:
        return (Panel(chip=date, bands=roles, stretch=tuple(dates[date].stretch(role, white) for role in roles)),)

    side, orientation = placed.side, int(placed.orientation[0])
    size = max(side, _LEAST_SHOWN_PX[level])
    if measured_in(steps):
        sheet = sheet_view(panel(0, bands.FALSE_COLOUR), side)
        return tuple(
            View(size_px=size, panels=panel(date, bands.FALSE_COLOUR), orientation=orientation)
            for date in range(len(dates))
        ) + (sheet,) * bool(marks_in(steps)[-1].photo_px)
    asked, cells = arguments_of(steps), marks_in(steps)[-1].points
    cell, turn = divmod(int(placed.patch[0]), 8)
    patch = View(
        size_px=_PATCH_PX,
        panels=panel(asked["date"], bands_of(stage, asked["date"], asked["false_colour"])),
        orientation=turn if asked["turned"] else 0,
        crop=cells[cell % len(cells)],
    )
    return View(size_px=size, panels=panel(0, bands_of(stage, 0, False)), orientation=orientation), patch
