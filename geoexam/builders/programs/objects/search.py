"""Finds views for a program about objects. Objects are scarce, so views and marks are aimed at them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from geoexam.builders.programs.objects.staging import ObjectStaged
from geoexam.builders.programs.setting import CROWD, Setting, named
from geoexam.facts import Drop
from geoexam.programs.interpreter import Run, arguments_of, kind_of, marks_in, swapped, things_in, things_of, walk
from geoexam.programs.objects.placing import bounds_in_view, boxes_on_stage, frames, in_view
from geoexam.programs.objects.reading import CONDITIONS
from geoexam.programs.objects.targets import Target, Those
from geoexam.programs.stage import Placements
from geoexam.programs.things import Things, lie_within
from geoexam.programs.values import Amounts, Answer, Flags
from geoexam.records import Level, Marks, Step

_VIEWS: dict[Level, int] = {"easy": 400, "medium": 300, "hard": 120}
_VIEWS_FOR_LUCK, _VIEWS_FOR_A_KEY = 2000, 24
_VIEWS_TO_CHOOSE_FROM, _VIEWS_PROBED, _VIEWS_TURNED, _PROBES = 150, 24, 8, 32
_ON_A_THING = ("at_dot", "area_at", "length_at")
"""Steps whose first dot has to lie on a thing."""
_SINGLING = ("only", "largest", "nearest")
_LEAST_IN_A_HARD_VIEW, _LEAST_RIVALS, _LARGEST_HARD_TARGET = 13, 5, 0.125
_LEAST_OF_A_CROWD, _AIMED_AT_A_KIND, _SELECTIONS_TRIED = 32, 160, 4
_EDGE, _MARKS_FOR_A_TRUE_ONE = 0.035, 7


@dataclass(frozen=True)
class Shot:
    """One view of one stage."""

    staged: ObjectStaged
    placed: Placements
    sites: Callable[[], Marks | None] | None = None
    """Chooses its photographed dots, which is slow."""
    subject: str | None = None
    """The id of the thing that it singles out."""

    def run(self) -> Run:
        return Run(self.staged.stage, self.placed)


Found = tuple[Step, Answer, list[tuple[str, Shot]]]
"""The program with its marks settled, an answer for its rule, and each view that is worth asking, with its key."""


def aimed(staged: ObjectStaged, setting: Setting, program: Step, count: int) -> Placements:
    """Most have a sure thing where the program needs one. The rest lie anywhere."""
    rng, side, things = setting.rng, setting.side, things_of(staged.stage, things_in(program)[0])
    last, tried = np.array(staged.stage.shape[::-1]) - side, 6 * count  # Many that are aimed leave a small stage.
    corners = rng.randint(0, last + 1, (tried, 2))
    nought = np.zeros(tried, int)
    turned = Placements(side, nought, nought, rng.randint(0, 8, tried), nought)
    spots = np.flatnonzero(things.sure)
    if _first(program).op == "outsizes":  # One of middling size has both larger and smaller around it.
        by_size = np.flatnonzero(things.distinct)[np.argsort(things.areas[things.distinct, 0], kind="stable")]
        spots = by_size[len(by_size) * 2 // 5 : -(-len(by_size) * 3 // 4)]
    if len(spots):
        spots = spots[rng.randint(0, len(spots), tried)]
        run, anywhere = Run(staged.stage, turned), corners[::4]
        if (places := _by_a_dot(run, setting, program, things.sides[spots])) is None:
            corners = (things.middles[spots] - _in_a_box(run, setting, marks_in(program)[-1])).clip(0, last)
        else:
            corners = things.middles[spots] - places
        if places is None or program.op == "cell_if_any":
            corners[::4] = anywhere
    some = replace(turned, x=corners[:, 0].astype(int), y=corners[:, 1].astype(int))
    return some[staged.views.are_free(some)[:count]]


def _by_a_dot(run: Run, setting: Setting, program: Step, sides: np.ndarray) -> np.ndarray | None:
    """Where each thing should lie: under the dot that needs one, or near a site but out of its photograph."""
    rng, steps, count = setting.rng, walk(program), len(sides)
    dots = [arguments_of(step)["marks"] for step in steps if step.op in _ON_A_THING]
    sites = [arguments_of(step)["marks"] for step in steps if step.op == "the_dot" and setting.level == "hard"]
    if sites:
        away, angle = setting.side * rng.uniform(0.04, 0.1, count) + sides[:, 1] / 2, rng.uniform(0, 2 * np.pi, count)
        offsets = away[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    elif dots and (len(dots[0].points) <= 3 or len(dots) > 1):
        offsets = rng.uniform(-0.15, 0.15, (count, 2)) * sides[:, :1]
    else:
        return None
    rows, columns = run.placements.on_stage(*np.array((sites or dots)[0].points[:1]).T)
    return np.asarray(np.hstack([columns, rows]) - offsets)


def _in_a_box(run: Run, setting: Setting, marks: Marks) -> np.ndarray:
    """For each view, some point of its one box, or else of all of it."""
    is_boxed = marks.shape in ("square", "rectangle") and len(marks.points) == 1
    boxes = boxes_on_stage(run, marks) if is_boxed else frames(run.placements)
    return np.asarray(boxes[:, :2] + setting.rng.uniform(0.05, 0.95, (len(boxes), 2)) * (boxes[:, 2:] - boxes[:, :2]))


def slide(stages: Sequence[ObjectStaged], setting: Setting, program: Step) -> Found:
    """With the marks as they are."""
    found, answer, is_clear = [], None, False
    needs_luck = _first(program).op in (*_ON_A_THING[1:], "number_of") and marks_in(program)[-1].shape != "view"
    count = _VIEWS_FOR_LUCK if needs_luck else _VIEWS[setting.level]
    for staged in stages:
        if not len(placements := aimed(staged, setting, program, count)):
            continue
        run = Run(staged.stage, placements)
        answer = run(program)
        assert answer is not None
        is_clear |= bool(answer.keys)
        seen: Counter[str] = Counter()
        worth = []
        for number, key in answer.keys.items():
            seen[key] += number not in answer.dull
            worth += [number] if number not in answer.dull and seen[key] <= _VIEWS_FOR_A_KEY else []
        apt = np.compress(_is_apt(Run(staged.stage, placements[worth]), setting, program), worth) if worth else ()
        for number in apt:
            shot = Shot(staged, placements[[number]], subject=_subject(run, program, number))
            found.append((answer.keys[number], shot))
    if answer is None or not found:
        raise Drop("answer_too_plain" if is_clear else "no_clear_answer")
    return program, answer, found


def _subject(run: Run, program: Step, number: int) -> str | None:
    targets = (run(step) for step in walk(program) if step.op in _SINGLING)
    return next((one.things.labels[one.numbers[number]].id for one in targets if one.numbers[number] >= 0), None)


def _is_apt(run: Run, setting: Setting, program: Step) -> np.ndarray:
    """Every condition of a description has to matter: some rival meets all the others."""
    is_apt, steps = np.ones(len(run.placements), bool), walk(program)
    for step in (one for one in steps if one.op in _SINGLING):
        described = _first(step)
        those: Those = run(described)
        for condition in (one for one in _chain(described) if one.op in CONDITIONS):
            looser: Those = run(
                _first(condition) if condition == described else swapped(described, condition, _first(condition))
            )
            layer = "sure" if condition == described else "possible"
            is_apt &= getattr(looser, layer).sum(axis=1) > getattr(those, layer).sum(axis=1)
    for step in (one for one in steps if one.op in _ON_A_THING[1:] and len(marks_in(one)[-1].points) <= 3):
        is_apt &= (run(step).low > 0).all(axis=1)
    if setting.level == "hard":
        everything, views = run(steps[0]), frames(run.placements)[:, None]
        is_apt &= lie_within(everything.bounds, views).sum(axis=1) >= _LEAST_IN_A_HARD_VIEW
        for step in (one for one in steps if one.op == "nearest"):  # Among few, any site would lead to the same.
            is_apt &= run(_first(step)).possible.sum(axis=1) >= _LEAST_RIVALS
        if program.op in ("box_around", "outline_of"):
            bounds = run(_first(program)).bounds
            is_apt &= (bounds[:, 2:] - bounds[:, :2]).max(axis=1) <= _LARGEST_HARD_TARGET * setting.side
    return is_apt


def _first(step: Step) -> Step:
    assert isinstance(step.of[0], Step)
    return step.of[0]


def _chain(step: Step) -> Iterator[Step]:
    """A step, its first argument, and so on down to the class."""
    yield step
    if isinstance(step.of[0], Step):
        yield from _chain(step.of[0])


def is_thinned(setting: Setting, program: Step) -> bool:
    """Whether there are too many marks for all to be clear by luck."""
    marks, inner = marks_in(program)[-1], _first(program)
    is_measured = kind_of(inner) in (Flags, Amounts) and not any(kind_of(one) is Those for one in walk(inner))
    return is_measured and marks in setting.pools and len(marks.points) > (3 if inner.op in _ON_A_THING else 1)


def thinned(stages: Sequence[ObjectStaged], setting: Setting, program: Step) -> Found:
    """Takes the views first, lays many marks on the things of each, and keeps some that are clear in all."""
    marks, inner = marks_in(program)[-1], _first(program)
    is_crowd = setting.level == "hard"
    shots = _richest(stages, setting, program, 3 if setting.has_options or len(marks.points) <= 4 else 2)
    pool = setting.pools[marks] = _aimed_pool(shots, setting, program, setting.pools[marks])
    values = [shot.run()(swapped(inner, marks, pool)) for shot in shots]
    usable = np.flatnonzero(np.all([_clear(one)[0] for one in values], axis=0))
    least = _LEAST_OF_A_CROWD if is_crowd else max(2, len(marks.points) // 2)
    least = -(-least // 2) if inner.op == "number_of" else least
    if len(usable) < least:
        raise Drop("no_clear_answer")
    take, best = setting.spacer(pool, usable.tolist(), len(marks.points)), None
    for tried in range(_SELECTIONS_TRIED):
        order = _in_turn(values, usable, setting.rng)
        chosen = take(_far_apart(values, usable, order) if inner.op in _ON_A_THING else order)
        if tried and inner.op not in _ON_A_THING:  # Where all true marks are taken, the counts would tie every time.
            spare = [index for index in chosen if _true(values[-tried % len(values)])[index]][:1]
            chosen = [index for index in chosen if index not in spare]
        if isinstance(values[0], Flags):  # Where true marks are scarce, so many plain ones would only be padding.
            room = max(least, _MARKS_FOR_A_TRUE_ONE * min(int(_true(one)[chosen].sum()) for one in values))
            first = set([index for index in usable[order].tolist() if index in chosen][:room])
            chosen = [index for index in chosen if index in first]
        if len(chosen) < least:
            continue
        kept = named(pool, chosen)
        steps = swapped(
            program, marks, kept.model_copy(update={"names": ("",) * len(chosen)}) if program.op == "total" else kept
        )
        answers: list[Answer] = [shot.run()(steps) for shot in shots]
        enough = [_true(one)[chosen].sum() >= setting.least_true for one in values]
        found = [
            (one.keys[0], shot)
            for one, shot, is_rich in zip(answers, shots, enough, strict=True)
            if is_rich and one.keys and not one.dull
        ]
        if best is None or len(dict(found)) > len(dict(best[2])):
            best = steps, answers[0], found
        if len(dict(found)) == len(shots):
            break
    if best is None or not best[2]:
        raise Drop("answer_too_plain" if best else "no_clear_answer")
    return best


def _clear(value: Flags | Amounts) -> np.ndarray:
    return np.asarray(value.clear if isinstance(value, Flags) else np.isfinite(value.high))


def _true(value: Flags | Amounts) -> np.ndarray:
    return np.asarray((value.sure if isinstance(value, Flags) else value.low > 0)[0])


def _richest(stages: Sequence[ObjectStaged], setting: Setting, program: Step, count: int) -> list[Shot]:
    """Views with many sure things, and with room for the marks that are aimed at those of the others."""
    marks, rng = marks_in(program)[-1], setting.rng
    pool, has_targets = setting.pools[marks], any(kind_of(one) is Target for one in walk(program))

    def measured(run: Run, points: np.ndarray) -> Flags | Amounts:
        value: Flags | Amounts = run(swapped(_first(program), marks, _with_points(pool, points)))
        return value

    shots, scores = [], []
    for staged in stages:
        if not len(placements := aimed(staged, setting, program, _VIEWS_TO_CHOOSE_FROM)):
            continue
        run = Run(staged.stage, placements)
        things: Things = run(things_in(program)[0])
        sure = things.bounds[(things.distinct if things.distinct.any() else things.sure) & things.on_known_ground]
        held = lie_within(sure, frames(placements)[:, None]).sum(axis=1)
        for step in (one for one in walk(program) if kind_of(one) is Target):
            held = held * run(step).is_clear
        best = np.argsort(-held, kind="stable")[:_VIEWS_PROBED]
        room = _clear(measured(Run(staged.stage, placements[best]), np.array(pool.points[:_PROBES]))).mean(axis=1)
        shots += [Shot(staged, placements[[number]]) for number in best]
        scores += (np.minimum(held[best], 4 * len(marks.points)) * (room + 0.05) ** 1.5).tolist()
    score, chosen = np.array(scores) * rng.uniform(0.7, 1, len(scores)), list[Shot]()
    needed = np.empty((0, len(pool.points[0])), int)
    while len(chosen) < count and score.any():
        # The marks that are true in the views so far have to be clear in the next, which may be turned to suit them.
        options = []
        for number in np.argsort(-score, kind="stable")[: _VIEWS_TURNED if len(needed) else 1]:
            staged, placed = shots[number].staged, shots[number].placed
            turned = placed if has_targets else replace(placed[[0] * 8], orientation=rng.permutation(8))
            fit = (
                _clear(measured(Run(staged.stage, turned), needed)).mean(axis=1)
                if len(needed)
                else np.ones(len(turned))
            )
            for shot, share in ((Shot(staged, turned[[place]]), share) for place, share in enumerate(fit)):
                options.append(
                    (score[number] * share**2 * np.prod([_unlikeness(shot, one) for one in chosen]), number, shot)
                )
        _, number, shot = max(options, key=lambda one: one[0])
        chosen.append(shot)
        score[number] = 0
        own = rng.permutation(_aimed_marks(shot, things_in(program)[0], pool, program, rng))[: 5 * _PROBES]
        if len(chosen) < count and len(own := _in_the_view(own, setting.side)):
            value = measured(shot.run(), own)
            needed = np.vstack([needed, own[_clear(value)[0] & _true(value)][:_PROBES]])
    if len(chosen) < 2:
        raise Drop("no_siblings")
    return chosen


def _unlikeness(one: Shot, other: Shot) -> float:
    first, second = one.placed, other.placed
    apart = np.abs(frames(first) - frames(second))[0, :2] / first.side
    shared = np.prod((1 - apart).clip(0)) * (one.staged is other.staged)
    return float(1 - shared * (1 if first.orientation[0] == second.orientation[0] else 0.4))


def _with_points(pool: Marks, points: np.ndarray) -> Marks:
    return pool.model_copy(update={"names": ("",) * len(points), "points": tuple(map(tuple, points.tolist()))})


def _in_the_view(points: np.ndarray, side: int) -> np.ndarray:
    return points[((points >= _EDGE * side) & (points <= (1 - _EDGE) * side)).all(axis=1)]


def _aimed_pool(shots: Sequence[Shot], setting: Setting, program: Step, pool: Marks) -> Marks:
    """Marks on or around the things of each view and their rivals, and some anywhere."""
    kinds = list(_chain(things_in(program)[0]))
    own = (_aimed_marks(shot, step, pool, program, setting.rng) for shot in shots for step in kinds)
    return _with_points(pool, _in_the_view(np.vstack([pool.points[: 3 * _AIMED_AT_A_KIND], *own]), setting.side))


def _aimed_marks(shot: Shot, kind: Step, pool: Marks, program: Step, rng: np.random.RandomState) -> np.ndarray:
    """The points of a few marks for each sure thing. Those of a count have one or two, with ground of any width."""
    things, given = things_of(shot.staged.stage, kind), np.array(pool.points[:_AIMED_AT_A_KIND])
    inside = rng.permutation(np.flatnonzero(things.sure & lie_within(things.bounds, frames(shot.placed))))
    some = np.repeat(inside[:_AIMED_AT_A_KIND], 4 if pool.shape == "dot" else 12)[: 5 * _AIMED_AT_A_KIND]
    if not len(some):
        return given[:0]
    middles, swing = in_view(shot.placed, things.middles[some], 0), rng.uniform(-1, 1, (len(some), 2))
    if pool.shape == "dot":
        reach = 2.2 * arguments_of(_first(program)).get("metres", 0) / shot.staged.stage.gsd_m
        return (middles + swing * (reach + 0.12 * things.sides[some, :1])).astype(int)
    sizes, own = (
        (given[:, 2:] - given[:, :2])[rng.randint(0, len(given), len(some))],
        bounds_in_view(shot.placed, things.bounds[some], 0),
    )
    if program.op != "total":
        corners = np.rint(
            (own[:, :2] + own[:, 2:] - sizes + swing * np.maximum(sizes - own[:, 2:] + own[:, :2] - 6, 4)) / 2
        )
        return np.hstack([corners, corners + sizes]).astype(int)
    apart = np.abs(middles[:, None] - middles[::12]).max(axis=2)
    mates = own[::12][
        np.argsort(apart, axis=1, kind="stable")[np.arange(len(some)), rng.randint(0, min(3, len(inside)), len(some))]
    ]
    both = np.hstack([np.minimum(own, mates)[:, :2], np.maximum(own, mates)[:, 2:]])
    own = np.where((both[:, 2:] - both[:, :2]).max(axis=1, keepdims=True) < 1.3 * sizes.max(), both, own)
    return np.rint(own + [-1, -1, 1, 1] * (4 + 0.4 * np.tile(sizes, 2) * rng.uniform(0, 1, own.shape) ** 2)).astype(int)


def _in_turn(values: Sequence[Flags | Amounts], usable: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """An order of the usable marks in which each view soon has true ones, near misses, and plain ones."""
    kinds = [(np.ones(len(usable)), 0.1)]
    for value in values:
        if isinstance(value, Amounts):  # Boxes that hold several come first.
            kinds.append(
                (value.low[0, usable] ** (2 * (value.unit is None)) * _true(value)[usable], rng.uniform(0.6, 1.4))
            )
            continue
        kinds.append((value.sure[0, usable], rng.uniform(0.6, 1.3)))
        kinds.append(((~value.possible if value.tempting is None else value.tempting)[0, usable], 1.0))
    # A mark that is of some kind in every view leaves more room for others.
    worth = np.sum([kind > 0 for kind, _ in kinds], axis=0) ** 3
    turns = np.full(len(usable), np.inf)
    for kind, rate in kinds:
        own = np.flatnonzero(kind)
        own = own[np.argsort(rng.exponential(1, len(own)) / (worth * kind)[own])]
        turns[own] = np.minimum(turns[own], (np.arange(len(own)) + 0.5) / rate)
    return np.argsort(turns, kind="stable")


def _far_apart(values: Sequence[Amounts], usable: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Without the marks whose amount is too like an earlier one's, in any view, to be ranked against it."""
    low, high = (np.array([getattr(one, end)[0, usable] for one in values]) for end in ("low", "high"))
    is_open, kept = np.ones(len(usable), bool), list[int]()
    for place in order.tolist():
        if is_open[place] and len(kept) < CROWD:
            kept.append(place)
            own_low, own_high = low[:, place, None], high[:, place, None]
            is_apart = values[0].exceeds(low, own_high) | values[0].exceeds(own_low, high) | (own_high == 0)
            is_open &= is_apart.all(axis=0)
    return np.array(kept, int)
