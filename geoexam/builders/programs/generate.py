"""Runs a task of programs in one city: for each level, families take turns until it has its sets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_uppercase

import numpy as np
import rasterio
import shapely

from geoexam.builders.generate import Recipe
from geoexam.builders.programs.families import Family
from geoexam.builders.programs.search import Views, slide
from geoexam.builders.programs.setting import LEVELS, Setting
from geoexam.builders.programs.staging import Staged, stages_of
from geoexam.builders.programs.thinning import SIBLINGS
from geoexam.builders.questions import options_of, question_id, set_id
from geoexam.builders.site import Site
from geoexam.builders.views import image_name, render
from geoexam.errors import InputError
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, ground
from geoexam.programs.evidence import Reading, deciding_ground, shares_too_much
from geoexam.programs.interpreter import arguments_of, kind_of, marks_in, measured_in
from geoexam.programs.matching import bands_of
from geoexam.programs.stage import Placements, Stage
from geoexam.programs.values import Answer, are_alike
from geoexam.qc import first_objection
from geoexam.records import (
    Batch,
    Builder,
    Evidence,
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
_VIEWS_TRIED, _VIEWS_TRIED_FOR_A_KEY = 40, 5
_LEAST_SHOWN_PX, _PATCH_PX = {"easy": 512, "medium": 768, "hard": 1024}, 320


@dataclass(frozen=True)
class _Form:
    family: Family
    level: Level
    format: str


@dataclass(frozen=True)
class _Sibling:
    facts: Facts
    truth: Truth
    split: Split
    ground: shapely.Geometry


def generate_programs(site: Site, recipe: Recipe, store: Store, sets_per_level: int) -> Batch:
    writer = _Writer(site, recipe, store)
    forms = [_Form(family, *form) for family in recipe.task.families for form in family.forms]
    stages = [one for one in stages_of(site) if any(form.family.dates == len(one.sources) for form in forms)]
    # What `max_sets` leaves over goes to the harder levels.
    wanted = {level: min(sets_per_level, (recipe.max_sets + place) // 3) for place, level in enumerate(LEVELS)}
    if not stages:
        writer.dropped["no_imagery_large_enough"] += 1
    with rasterio.Env():
        # A stage at a time, since masks are large. The first has a second turn, to make up for any that were barren.
        turns = [*stages, *stages[:1]] if len(stages) > 1 else stages
        for place, staged in enumerate(turns):
            views = Views(staged.stage, site.rules)
            for level in LEVELS:
                left = wanted[level] - len(writer.sets[level])
                fitting = [form for form in forms if (form.level, form.family.dates) == (level, len(staged.sources))]
                writer.fill(staged, views, fitting, -(-left // max(1, len(stages) - place)))
    in_turn = (sets[place] for place in range(sets_per_level) for sets in writer.sets.values() if place < len(sets))
    sets = tuple(in_turn)
    kept, dropped = sum(map(len, sets)), dict(sorted(writer.dropped.items()))
    funnel = Funnel(proposed=kept + sum(dropped.values()), kept=kept, dropped=dropped)
    return Batch(city=site.city.id, task=recipe.task.name, sets=sets, funnel=funnel)


class _Writer:
    def __init__(self, site: Site, recipe: Recipe, store: Store) -> None:
        self.site, self.recipe, self.store = site, recipe, store
        self.sets: dict[Level, list[tuple[Question, ...]]] = {level: [] for level in reversed(LEVELS)}
        self.dropped: Counter[str] = Counter()
        self._made: Counter[object] = Counter()
        """Sets by family and by format, and questions by key, at each level."""
        self._used: dict[Level, list[shapely.Geometry]] = defaultdict(list)
        # Seeded by nothing that a correction of a credit or an address could change.
        self._seed = digest(recipe.task.name, site.city.id)
        self._tries = 0

    def fill(self, staged: Staged, views: Views, forms: Sequence[_Form], wanted: int) -> None:
        failed: Counter[_Form] = Counter()

        def turn(form: _Form) -> tuple[float, str]:
            made = 2 * self._made[form.level, form.family.name] + self._made[form.level, form.format] / sum(
                one.format == form.format for one in forms
            )
            return 2 * made + failed[form], digest(self._seed, form.family.name, form.level, form.format)

        made = 0
        while forms and made < wanted and failed.total() < _LEAST_FAILURES + wanted + _FAILURES_FOR_A_SET * made:
            form = min(forms, key=turn)
            try:
                self.sets[form.level].append(self._try(staged, views, form))
                self._made.update([(form.level, form.family.name), (form.level, form.format)])
                made += 1
            except Drop as drop:
                self.dropped[drop.reason] += 1
                failed[form] += 1

    def _try(self, staged: Staged, views: Views, form: _Form) -> tuple[Question, ...]:
        self._tries += 1
        rng = np.random.RandomState(int(digest(self._seed, self._tries)[:8], 16))
        if (free := views.at(form.level, form.family.widest and bool(rng.randint(2)))) is None:
            raise Drop("no_clear_view_large_enough")
        setting = Setting(staged.stage, form.level, free.side, rng, form.format == "single_choice")
        built = form.family.build(setting)
        if kind_of(built) is not Answer:
            raise InputError(f"The family {form.family.name} has to return a step that decides, such as `which`.")
        steps, placements, answer = slide(views, free, setting, built)
        if form.format == "short_answer" and answer.rule is None:
            raise InputError(f"{steps.op} needs options. List the levels of {form.family.name} under `choice` alone.")
        siblings = self._siblings(staged, form, steps, placements, answer, rng)
        if len(siblings) < (answer.fewest_options if form.format == "single_choice" else 2):
            raise Drop("no_siblings")
        self._used[form.level] += [one.ground for one in siblings]
        self._made.update((form.level, one.truth.label) for one in siblings)
        for source in staged.sources:
            source.store(self.store)
        return self._worded(form, siblings, Random(rng.randint(2**31)))

    def _siblings(
        self,
        staged: Staged,
        form: _Form,
        steps: Step,
        placements: Placements,
        answer: Answer,
        rng: np.random.RandomState,
    ) -> list[_Sibling]:
        """One view for each of several keys. The keys that the level has had least come first."""
        by_key = defaultdict(list)
        for number, key in answer.keys.items():
            by_key[key].append(number)
        order = sorted(rng.permutation(sorted(by_key)).tolist(), key=lambda key: self._made[form.level, key])
        waiting = [(key, number) for key in order for number in by_key[key][:_VIEWS_TRIED_FOR_A_KEY]]
        program = Program(family=form.family.name, level=form.level, steps=steps, phrases={})
        evidence = Evidence(
            variant=form.family.name,
            views=(),
            program=program,
            short_answer=answer.rule if form.format == "short_answer" else None,
        )
        found: list[_Sibling] = []
        for _ in range(_VIEWS_TRIED if len(by_key) > 1 else 0):
            if not waiting or len(found) == SIBLINGS:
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
        return found

    def _examine(self, staged: Staged, evidence: Evidence, placed: Placements, others: Sequence[_Sibling]) -> _Sibling:
        assert evidence.program is not None
        steps, level = evidence.program.steps, evidence.program.level
        cutouts = staged.cut(int(placed.x[0]), int(placed.y[0]), placed.side)
        views, chip = _views(staged.stage, steps, level, placed), cutouts[0].chip
        deciding = deciding_ground(steps, views, chip)
        if shares_too_much(deciding, [*self._used[level], *(one.ground for one in others)]):
            raise Drop("ground_already_used")
        patches = [ground.footprint(one.chip.bounds, one.chip.crs) for one in cutouts]
        split, too_wide = ground.split_of_view(self.site.city, patches, self.recipe.dev_share)
        if split is None or (others and split != others[0].split):
            raise Drop("on_both_splits")
        labelled = [(chip, one) for chip, one in enumerate(staged.sources) if one.cover and measured_in(steps)]
        covers = [(one.cover[0].model_copy(update={"chip": chip}), one.cover[1]) for chip, one in labelled if one.cover]
        own = {
            "views": views,
            "whole_city": too_wide,
            "grids": tuple(grid for grid, _ in covers),
            "labels": tuple(dict.fromkeys(one.label_source for _, one in labelled)),
        }
        facts = Facts(evidence.model_copy(update=own), cutouts, self.site.rules, [cells for _, cells in covers])
        stems = self.recipe.wording.stems
        truth = Reading(facts, lambda name: stems[name][0] if name in stems else None).truth
        if reason := first_objection(self.recipe.checks, facts, truth):
            raise Drop(reason)
        return _Sibling(facts, truth, split, deciding)

    def _worded(self, form: _Form, siblings: Sequence[_Sibling], rng: Random) -> tuple[Question, ...]:
        task, wording = self.recipe.task, self.recipe.wording
        phrases: dict[str, str] = {}

        def choose(name: str) -> str | None:
            return phrases.setdefault(name, rng.choice(wording.stems[name])) if name in wording.stems else None

        readings = [Reading(one.facts, choose) for one in siblings]
        stem, truths = readings[0].stem, [one.truth for one in readings]
        options = options_of(truths, rng) if form.format == "single_choice" else ()
        if options and all(len(one) <= 3 and one[0].isalpha() and one.isupper() for one in options):
            options = tuple(sorted(options))
        images = [tuple(image_name(render(one.facts, view)) for view in one.facts.evidence.views) for one in siblings]
        ids = [question_id(task.name, own, stem, options) for own in images]
        builder = Builder(name=task.name, version=task.version, prompt=wording.reference, rules=self.site.rules)

        def provenance(facts: Facts) -> Provenance:
            assert facts.evidence.program is not None
            program = facts.evidence.program.model_copy(update={"phrases": dict(sorted(phrases.items()))})
            evidence = facts.evidence.model_copy(update={"program": program})
            return Provenance(chips=tuple(one.chip for one in facts.cutouts), evidence=evidence, builder=builder)

        questions = (
            Question(
                id=id,
                task=task.name,
                city=self.site.city.id,
                split=sibling.split,
                method="label_driven",
                format=form.format,
                images=own,
                question=stem,
                options=options,
                answer=ascii_uppercase[options.index(truth.label)] if options else truth.label,
                level=form.level,
                explanation=truth.explanation,
                siblings=set_id(ids),
                provenance=provenance(sibling.facts),
            )
            for id, own, sibling, truth in zip(ids, images, siblings, truths, strict=True)
        )
        return tuple(sorted(questions, key=lambda question: question.id))


def _views(stage: Stage, steps: Step, level: Level, placed: Placements) -> tuple[View, ...]:
    """A view of each date, stretched alike; or, where a patch is sought, one view and the patch."""
    dates = [stage.part(number)[0] for number in range(len(stage.dates))]
    white = max(one.white for one in dates)

    def panel(date: int, roles: tuple[str, ...]) -> tuple[Panel]:
        return (Panel(chip=date, bands=roles, stretch=tuple(dates[date].stretch(role, white) for role in roles)),)

    side, orientation = placed.side, int(placed.orientation[0])
    size = max(side, _LEAST_SHOWN_PX[level])
    if measured_in(steps):
        return tuple(
            View(size_px=size, panels=panel(date, bands.FALSE_COLOUR), orientation=orientation)
            for date in range(len(dates))
        )
    asked, cells = arguments_of(steps), marks_in(steps)[-1].points
    cell, turn = divmod(int(placed.patch[0]), 8)
    patch = View(
        size_px=_PATCH_PX,
        panels=panel(asked["date"], bands_of(stage, asked["date"], asked["false_colour"])),
        orientation=turn if asked["turned"] else 0,
        crop=cells[cell % len(cells)],
    )
    return View(size_px=size, panels=panel(0, bands_of(stage, 0, False)), orientation=orientation), patch
