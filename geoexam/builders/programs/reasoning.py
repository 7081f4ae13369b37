"""The computed forms of seven of VLRS-Bench's tasks. A model may write more questions under the same names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from geoexam import programs as p
from geoexam.builders.gpt_collaboration import tasks as written_tasks  # noqa: F401  It makes the tasks.
from geoexam.builders.needs import FALSE_COLOUR, FOUR_DATES, THREE_DATES, TWO_DATES
from geoexam.builders.programs.families import Build, family, give_programs
from geoexam.builders.programs.setting import BROAD_PX, LEVELS, Setting
from geoexam.builders.programs.tasks import EASY, HARD, MEDIUM
from geoexam.facts import Drop
from geoexam.programs.interpreter import marks_in
from geoexam.records import Level, Marks, Step

FEW = EASY + MEDIUM
"""The levels with few enough marks to be options."""
SEVERAL, SERIES = range(2, 9), range(3, 9)
WITH_PHOTOS = range(2, 8)
"""The photographs take the place of an eighth image."""
_PHOTO_PX = 40
_SURFACES = ("water", "vegetation", "bare")
_SITES = {
    "pump_house": ("bare", "water"),
    "campsite": ("vegetation", "water"),
    "mooring": ("water", "bare"),
    "fish_farm": ("water", "vegetation"),
    "timber_yard": ("bare", "vegetation"),
    "apiary": ("vegetation", "bare"),
}
"""The surface that each stands on, and the one that it has to be near, but not too near."""
_INLAND_SITES = {"depot": ("land", "water"), "campsite": _SITES["campsite"]}
_PLOTS = {
    "nature_reserve": ("water", "vegetation", "bare"),
    "boatyard": ("water", "bare", "vegetation"),
    "garden_suburb": ("bare", "vegetation", "water"),
}
"""Two surfaces that each needs some of, and one that it can take little of."""

for _name, _needs in {
    "planning_reasoning": (),
    "evaluation_reasoning": (),
    "counterfactual_reasoning": (),
    "evolution_reasoning": (TWO_DATES,),
    "consistency_reasoning": (TWO_DATES,),
    "causal_chain": (THREE_DATES,),
    "state_prediction": (FOUR_DATES,),
}.items():
    give_programs(_name, needs=(FALSE_COLOUR, *_needs))


def _pick(s: Setting, condition: Step) -> Step:
    """One mark where options or a claim name it, and else all that qualify; of a crowd, perhaps their number."""
    if s.level == "hard":
        s.demand()
        return p.count(condition) if s.has_options else s.one_of(p.which, p.which, p.which, p.count)(condition)
    return p.which_one(condition) if s.format in ("single_choice", "true_false") else p.which(condition)


def _how_many(s: Setting) -> int:
    return s.by_level(4, 9, 99 if s.side >= 600 else 81)


def _small_squares(s: Setting, count: int) -> Marks:
    return s.squares(count, max(s.by_level(0.07, 0.045, 0.03), 14 / s.side))


def _broad(s: Setting, name: str) -> Step:
    return p.wide(p.surface(name), s.metres(s.by_level(6, BROAD_PX, BROAD_PX)))


def _use(s: Setting, uses: Mapping[str, tuple[str, ...]], slot: str = "use") -> tuple[str, ...]:
    """The surfaces of something that the scene has room for. The stem then names it."""
    possible = [use for use, names in uses.items() if s.has(*(_broad(s, name) for name in names[:2]))]
    if not possible:
        s.surface()  # It may have a more telling reason.
        raise Drop("too_few_surfaces")
    s.word(**{slot: f"{(use := s.one_of(*possible))}_use"})
    return uses[use]


def _site_rules(s: Setting, dots: Marks) -> list[Step]:
    ground, beside = _use(s, _SITES)
    near = s.side * s.by_level(0.07, 0.04, 0)
    rules = _in_a_belt(s, dots, ground, beside, near, 2.5 * near)
    (third,) = (_broad(s, name) for name in _SURFACES if name not in (ground, beside))
    if s.level != "easy" and s.has(third) and s.one_of(True, False):
        rules.append(p.over(p.distance(third, dots), s.metres(near)))
    return rules


def _in_a_belt(s: Setting, dots: Marks, ground: str, beside: str, near: float, far: float) -> list[Step]:
    away = p.distance(_broad(s, beside), dots)
    return [p.on(p.surface(ground), dots), p.over(away, s.metres(near)), p.at_most(away, s.metres(far))]


def _photographed_inland(s: Setting) -> tuple[Marks, float, float]:
    """With two distances from water, in pixels. A photograph that showed the shore would answer with no search."""
    dots, water = s.photographed(_PHOTO_PX), s.present(_broad(s, "water"))
    s.eligible.append(p.over(p.distance(water, dots), _PHOTO_PX / 2 * s.gsd_m))
    return dots, max(0.08 * s.side, 1.3 * _PHOTO_PX), 0.2 * s.side


def _rules_for_photographs(s: Setting) -> list[Step]:
    dots, near, far = _photographed_inland(s)
    ground, beside = _use(s, _INLAND_SITES)
    return _in_a_belt(s, dots, ground, beside, near, far)


def _plot_rules(s: Setting, squares: Marks, slot: str = "use") -> list[Step]:
    first, second, unwanted = (p.share(p.surface(name), squares) for name in _use(s, _PLOTS, slot))
    rules = [p.over(first, s.one_of(10, 25)), p.over(second, s.one_of(10, 25)), p.at_most(unwanted, 25)]
    return rules + [p.at_most(first, 50)] * (s.level != "easy")


def _plots(s: Setting, count: int) -> Marks:
    return s.squares(count, s.by_level(0.18, 0.1, 0))


def _every_form(task: str, blanks: Sequence[Level] = FEW, **more: Any) -> Callable[[Build], Build]:
    """A crowd has too many marks to be options, and a claim about it would be right by luck half the time."""
    return family(task, choice=FEW, multi_choice=FEW, true_false=FEW, fill_blank=blanks, **more)


@_every_form("planning_reasoning")
def site_that_meets_the_rules(s: Setting) -> Step:
    s.word(scenario="siting_scenario")
    return _pick(s, p.meets(*_site_rules(s, s.dots(_how_many(s)))))


@_every_form("planning_reasoning")
def plot_that_meets_the_rules(s: Setting) -> Step:
    s.word(scenario="plots_scenario")
    return _pick(s, p.meets(*_plot_rules(s, _plots(s, _how_many(s)))))


@family("planning_reasoning", fill_blank=HARD)
def photographed_sites_that_meet_the_rules(s: Setting) -> Step:
    s.word(scenario="siting_scenario")
    return p.which(p.meets(*_rules_for_photographs(s)))


@family("planning_reasoning", choice=EASY, multi_choice=FEW, true_false=EASY, fill_blank=FEW)
def crossing_that_meets_the_rules(s: Setting) -> Step:
    s.word(scenario="crossing_scenario")
    lines = s.lines(s.by_level(4, 8, 0), s.by_level(0.25, 0.15, 0))
    stretches = p.crossings(s.surface("water"), lines, s.metres(5))
    ends = p.ends_on(s.surface("land", "vegetation"), lines)
    return _pick(s, p.meets(ends, p.at_least(stretches, 1), p.at_most(stretches, 1)))


@family("evaluation_reasoning", choice=EASY, multi_choice=EASY, true_false=EASY, fill_blank=EASY)
def rules_that_a_site_breaks(s: Setting) -> Step:
    s.word(scenario="site_plan_scenario")
    (dot,) = s.apart(s.dots(1, margin=0.25))
    return _pick(s, p.broken(*_site_rules(s, dot)))


@family("evaluation_reasoning", choice=FEW, multi_choice=FEW, true_false=FEW, fill_blank=FEW)
def rules_that_a_plot_breaks(s: Setting) -> Step:
    s.word(scenario="plot_plan_scenario")
    (square,) = s.apart(_plots(s, 1))
    return _pick(s, p.broken(*_plot_rules(s, square)))


@family("evaluation_reasoning", multi_choice=MEDIUM, true_false=MEDIUM, fill_blank=MEDIUM)
def rules_that_a_scheme_breaks(s: Setting) -> Step:
    s.word(scenario="scheme_scenario")
    dot, square = s.apart(s.dots(1, margin=0.2), _plots(s, 1))
    return p.which(p.broken(*_site_rules(s, dot)[:3], *_plot_rules(s, square, "other_use")[:2]))


@family("evaluation_reasoning", choice=HARD, fill_blank=HARD)
def photographed_sites_that_need_one_waiver(s: Setting) -> Step:
    s.word(scenario="waiver_scenario")
    return (p.count if s.has_options else p.which)(p.breaks(1, *_rules_for_photographs(s)))


@_every_form("counterfactual_reasoning")
def sites_that_would_be_overrun(s: Setting) -> Step:
    advancing = s.present(*(_broad(s, name) for name in ("water", "water", "bare")))
    is_flood = advancing == _broad(s, "water")
    s.word(scenario="flood_scenario" if is_flood else "clearing_scenario")
    ground = s.surface("land" if is_flood else "vegetation")
    return _pick(s, p.overrun(advancing, ground, s.dots(_how_many(s)), s.metres(s.side * s.by_level(0.08, 0.05, 0))))


@family("counterfactual_reasoning", fill_blank=HARD)
def photographed_sites_that_would_be_flooded(s: Setting) -> Step:
    s.word(scenario="flood_scenario")
    dots, *spreads = _photographed_inland(s)
    return p.which(p.overrun_only_by_more(_broad(s, "water"), p.surface("land"), dots, *map(s.metres, spreads)))


@family("counterfactual_reasoning", choice=FEW, multi_choice=FEW, true_false=FEW, fill_blank=FEW)
def sites_that_a_barrier_would_cut_off(s: Setting) -> Step:
    ground = s.surface("water", "water", "land")
    s.word(scenario="dam_scenario" if ground.of[0] == "water" else "fence_scenario")
    barrier = s.lines(1, s.one_of(0.2, 0.35, 0.5), "magenta")
    origin = s.beside(barrier, s.one_of(0.06, 0.1))
    s.require(p.on(ground, origin), p.ends_on(p.other_than(ground), barrier))
    return _pick(s, p.severed(ground, origin, barrier, s.dots(s.by_level(5, 9, 0))))


def _timeline(s: Setting, name: str, marks: Marks) -> Step:
    return p.timeline(name, marks, s.dates)


def _reach(s: Setting) -> float:
    """A hard question often follows nearness to a surface, which takes a measurement on each date. Or else 0."""
    return s.metres(s.one_of(15, 25)) if s.level == "hard" and s.one_of(True, True, False) else 0


def _places(s: Setting, name: str, count: int, reach: float) -> Step:
    if reach:
        return p.nearness(name, s.dots(count), s.dates, reach, s.metres(BROAD_PX))
    return _timeline(s, name, _small_squares(s, count))


def _photographed_places(s: Setting, name: str, reach: float) -> Step:
    dots = s.photographed(_PHOTO_PX)
    return p.nearness(name, dots, s.dates, reach, s.metres(BROAD_PX)) if reach else _timeline(s, name, dots)


@family("evolution_reasoning", choice=FEW, true_false=FEW, dates=SEVERAL)
def history_of_a_place(s: Setting) -> Step:
    s.word(scenario="record_scenario")
    (name, _), (square,) = s.history(), s.apart(_small_squares(s, 1))
    return p.history(_timeline(s, name, square))


@family("evolution_reasoning", choice=MEDIUM, fill_blank=FEW, dates=SERIES)
def when_a_place_changed(s: Setting) -> Step:
    s.word(scenario="record_scenario")
    (name, _), (square,) = s.arriving(), s.apart(_small_squares(s, 1))
    return p.first_seen(p.arrivals(_timeline(s, name, square)))


@_every_form("evolution_reasoning", LEVELS, dates=SEVERAL)
def places_with_a_history(s: Setting) -> Step:
    s.word(scenario="survey_scenario")
    name, pattern = s.history(reach := _reach(s))
    return _pick(s, p.fits(_places(s, name, _how_many(s), reach), pattern))


@family("evolution_reasoning", fill_blank=HARD, dates=WITH_PHOTOS)
def photographed_sites_with_a_history(s: Setting) -> Step:
    s.word(scenario="survey_scenario")
    name, pattern = s.history(reach := _reach(s))
    return p.which(p.fits(_photographed_places(s, name, reach), pattern))


@family("evolution_reasoning", fill_blank=HARD, dates=SERIES)
def places_that_changed_back(s: Setting) -> Step:
    s.word(scenario="survey_scenario")
    name, _ = s.history(reach := _reach(s))
    return _pick(s, p.at_least(p.switches(_places(s, name, _how_many(s), reach)), 2))


@family("consistency_reasoning", choice=FEW, multi_choice=FEW, true_false=FEW, fill_blank=FEW, dates=SEVERAL)
def statements_that_are_contradicted(s: Setting) -> Step:
    s.word(scenario="report_scenario")
    name, pattern = s.history()
    squares = s.apart(*(_small_squares(s, 1) for _ in range(s.by_level(3, 4, 0))))
    first, *others = (_timeline(s, name, squares[place]) for place in s.rng.permutation(len(squares)))
    statements = [p.fits(first, pattern)]
    statements += [s.one_of(p.steady(one), p.fits(one, s.one_of("0", "1") * s.dates)) for one in others]
    return _pick(s, p.contradicted(*sorted(statements, key=lambda one: marks_in(one)[-1].names)))


@family("consistency_reasoning", multi_choice=MEDIUM, fill_blank=MEDIUM + HARD, dates=SEVERAL)
def entries_that_are_contradicted(s: Setting) -> Step:
    s.word(scenario="register_scenario")
    name, pattern = s.history(reach := _reach(s))
    pattern = s.one_of(*[pattern] * (s.level != "hard"), "1" * s.dates, "0" * s.dates)
    return _pick(s, p.belies(_places(s, name, _how_many(s), reach), pattern))


@family("consistency_reasoning", fill_blank=HARD, dates=WITH_PHOTOS)
def photographed_entries_that_are_contradicted(s: Setting) -> Step:
    s.word(scenario="register_scenario")
    name, _ = s.history(reach := _reach(s))
    return p.which(p.belies(_photographed_places(s, name, reach), s.one_of("1", "0") * s.dates))


def _changes(s: Setting, count: int) -> tuple[Step, int]:
    """With an image in which there are many."""
    s.word(scenario="sequence_scenario")
    name, image = s.arriving(reach := _reach(s))
    return p.arrivals(_places(s, name, count, reach)), image


@family("causal_chain", true_false=EASY, fill_blank=FEW, dates=SERIES)
def place_that_changed_first(s: Setting) -> Step:
    return p.earliest(_changes(s, s.by_level(4, 9, 0) if s.format == "fill_blank" else 2)[0])


@family("causal_chain", true_false=MEDIUM, fill_blank=LEVELS, dates=SERIES)
def order_of_changes(s: Setting) -> Step:
    s.demand(true=2)
    return p.in_order(_changes(s, _how_many(s) if s.format == "fill_blank" else 2)[0])


@family("causal_chain", choice=FEW, multi_choice=FEW, fill_blank=MEDIUM + HARD, dates=SERIES)
def places_that_changed_together(s: Setting) -> Step:
    return _pick(s, p.changed_in(*_changes(s, _how_many(s))))


def _spreading(s: Setting, count: int) -> Step:
    name = s.advancing()
    s.demand(true=3, close=6)
    # Among so many squares some are near the limit, which the stem then has to state.
    s.word(scenario="wide_forecast_scenario" if s.level == "hard" else "forecast_scenario", use=f"{name}_use")
    squares = s.squares(count, s.one_of(*s.by_level((30, 44), (30, 44), (26, 32))) / s.side)
    return p.keeps_spreading(name, s.apart(squares)[0] if count == 1 else squares, s.dates)


@family("state_prediction", choice=EASY, true_false=EASY, dates=SEVERAL, predicts=True)
def whether_it_keeps_spreading(s: Setting) -> Step:
    return p.whether(_spreading(s, 1))


@_every_form("state_prediction", LEVELS, dates=SEVERAL, predicts=True)
def places_where_it_keeps_spreading(s: Setting) -> Step:
    return _pick(s, _spreading(s, s.by_level(4, 8, 45)))
