"""Steps that follow a surface at each mark through a series of dates, and on to a date that is withheld."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from geoexam.errors import InputError
from geoexam.programs.interpreter import Run, arguments_of, computed, operation, swapped, walk
from geoexam.programs.measures import (
    BOXES,
    at_most,
    distance,
    holds,
    negated,
    on,
    over,
    require_one,
    require_shape,
    share,
)
from geoexam.programs.operands import advanced, surface, wide
from geoexam.programs.stage import MOST_DATES
from geoexam.programs.values import Amounts, Answer, Flags, listed
from geoexam.records import Marks, ShortAnswer, Step

_SPREAD, _STEADY, _ASKED = 15, 5, 10
"""In percent of a box: a plain advance, the most that still looks like none, and the advance that a stem asks about."""
_ROOM_TO_SPREAD = 12, 78
"""In percent. A box that is empty or full in the last view has no future to ask about."""


@dataclass(frozen=True)
class Timeline:
    """Whether each mark is a surface, on each date. The arrays are those of `Flags`, with the dates first."""

    state: str
    """What a mark is where it is true, such as "mostly water"."""
    marks: Marks
    sure: np.ndarray
    possible: np.ndarray
    demanding: np.ndarray

    @property
    def clear(self) -> np.ndarray:
        return np.asarray(self.sure | ~self.possible)

    def told(self) -> str:
        def images(row: np.ndarray) -> str:
            return " ".join(str(date + 1) for date in np.flatnonzero(row))

        by_history = defaultdict(list)
        for name, sure, doubt in zip(self.marks.names, self.sure[:, 0].T, ~self.clear[:, 0].T, strict=True):
            doubted = f" (in doubt in {images(doubt)})" if doubt.any() else ""
            by_history[f"in {images(sure) or 'none'}{doubted}"].append(name)
        return "; ".join(f"{', '.join(names)} {history}".strip() for history, names in sorted(by_history.items()))


@dataclass(frozen=True)
class Arrivals(Flags):
    """True of the marks that have become a surface. `turn` is the number of the image that first shows each so."""


def _on_each_date(name: str, marks: Marks, dates: int) -> list[Step]:
    if not 2 <= dates <= MOST_DATES:
        raise InputError(f"A series has 2 to {MOST_DATES} dates, not {dates}.")
    return [surface(name, date) for date in range(dates)]


def _being(name: str, marks: Marks, dates: int) -> list[Step]:
    masks = _on_each_date(name, marks, dates)
    if marks.shape == "dot":
        return [on(mask, marks) for mask in masks]
    return [holds(mask, marks) if name == "gap" else over(share(mask, marks), 50) for mask in masks]


def _broad_on_each_date(name: str, marks: Marks, dates: int, metres: float, across: float) -> list[Step]:
    return [wide(mask, across) for mask in _on_each_date(name, marks, dates)]


def _being_near(name: str, marks: Marks, dates: int, metres: float, across: float) -> list[Step]:
    return [at_most(distance(mask, marks), metres) for mask in _broad_on_each_date(name, marks, dates, metres, across)]


_CONDITIONS: dict[str, Callable[..., list[Step]]] = {"timeline": _being, "nearness": _being_near}
"""For each step that gives a timeline, from its arguments, the condition that it tests on each date."""


def _followed(run: Run, state: str, conditions: list[Step]) -> Timeline:
    if len(conditions) != run.stage.shown:
        raise InputError(f"A timeline follows all {run.stage.shown} images that are shown, not {len(conditions)}.")
    states = [run(step) for step in conditions]
    layers = ([getattr(one, layer) for one in states] for layer in ("sure", "possible", "demanding"))
    return Timeline(state, states[0].marks, *map(np.array, layers))


@operation(reads=_on_each_date)
def timeline(run: Run, name: str, marks: Marks, dates: int) -> Timeline:
    """On which of the `dates` images each dot lies on a surface, or each box is mostly that surface.

    A `gap` in a closed canopy is small, so a box need only hold one.
    """
    on_it = "on" if marks.shape == "dot" else "mostly"
    state = "partly cleared" if name == "gap" else f"{on_it} {'bare or built ground' if name == 'bare' else name}"
    return _followed(run, state, _being(name, marks, dates))


@operation(needs_scale=True, reads=_broad_on_each_date)
def nearness(run: Run, name: str, marks: Marks, dates: int, metres: float, across: float) -> Timeline:
    """On which of the `dates` images each dot is within `metres` of a surface that is at least `across` metres wide."""
    return _followed(run, "that near", _being_near(name, marks, dates, metres, across))


@operation()
def fits(run: Run, timeline: Timeline, pattern: str) -> Flags:
    """Whether each mark has just this history: a digit for each image, 1 where it is the surface and 0 where not."""
    if len(pattern) != len(timeline.sure) or set(pattern) - {"0", "1"}:
        raise InputError(f"A history has a 0 or a 1 for each of the {len(timeline.sure)} images. {pattern!r} has not.")
    wanted = np.array([digit == "1" for digit in pattern])[:, None, None]
    agrees = np.where(wanted, timeline.sure, ~timeline.possible)
    is_so = np.asarray(agrees.all(axis=0))
    differs = np.where(wanted, ~timeline.possible, timeline.sure).sum(axis=0)
    near_miss = (differs == 1) & timeline.clear.all(axis=0)
    return Flags(timeline.marks, is_so, differs == 0, near_miss, timeline.demanding.any(axis=0))


@operation()
def belies(run: Run, timeline: Timeline, pattern: str) -> Flags:
    """Whether the images contradict, at each mark, the history that a register gives. It is written as for `fits`."""
    found = computed(fits)(run, timeline, pattern)
    is_subtle = found.sure | found.tempting
    return Flags(timeline.marks, ~found.possible, ~found.sure, None, found.demanding | found.tempting, is_subtle)


@operation()
def switches(run: Run, timeline: Timeline) -> Amounts:
    """How many times each mark turns into the surface or out of it, from one image to the next."""
    known = timeline.clear[1:] & timeline.clear[:-1]
    low = (known & (timeline.sure[1:] != timeline.sure[:-1])).sum(axis=0)
    return Amounts(timeline.marks, low, low + (~known).sum(axis=0), None)


@operation()
def steady(run: Run, timeline: Timeline) -> Flags:
    """Whether each mark is the surface in every image, or in none."""
    changes = computed(switches)(run, timeline)
    return Flags(timeline.marks, changes.high == 0, changes.low == 0)


@operation()
def history(run: Run, timeline: Timeline) -> Answer:
    """The history of a single mark, in words, to be chosen among those of its siblings."""
    require_one(timeline.marks)
    clear = np.flatnonzero(timeline.clear[..., 0].all(axis=0)).tolist()
    patterns = {number: tuple(timeline.sure[:, number, 0].tolist()) for number in clear}
    told = {pattern: _history_in_words(timeline.state, pattern) for pattern in set(patterns.values())}
    keys = {number: told[pattern] for number, pattern in patterns.items()}
    return Answer(keys, None, lambda number: f"So its history is: {keys[number].lower()}.")


def _history_in_words(state: str, pattern: tuple[bool, ...]) -> str:
    spells = []
    for is_so, same in groupby(enumerate(pattern, start=1), key=lambda one: one[1]):
        first, *_, last = 2 * [number for number, _ in same]
        when = f"image {first}" if first == last else f"images {first} {'and' if last == first + 1 else 'to'} {last}"
        spells.append(f"{'' if is_so else 'not '}{state} in {when}")
    return ", then ".join(spells).capitalize()


@operation()
def arrivals(run: Run, timeline: Timeline) -> Arrivals:
    """Whether each mark is not the surface in the first image and is in a later one, and in which it first is."""
    first = timeline.possible.argmax(axis=0)
    is_sure = (first > 0) & np.take_along_axis(timeline.sure, first[None], axis=0)[0]
    never = ~timeline.possible.any(axis=0)
    possible = ~(never | timeline.sure[0])
    # Ground that was so from the start looks, in the last image, like ground that has become so.
    return Arrivals(
        timeline.marks,
        is_sure,
        possible,
        timeline.sure[0],
        timeline.demanding.any(axis=0),
        turn=np.where(is_sure, first + 1, 0),
    )


def _ordered(found: Arrivals, places: int | None) -> Answer:
    """The first few to change, or all. No two of them, nor the next, may have changed in the same image."""
    assert found.turn is not None
    orders, dull = {}, set()
    for number in np.flatnonzero(found.clear.all(axis=1) & found.sure.any(axis=1)).tolist():
        turns = sorted(zip(found.turn[number, found.sure[number]], found.names(found.sure[number]), strict=True))
        images = [image for image, _ in turns[: places and places + 1]]
        if len(set(images)) == len(images):
            orders[number] = turns[:places]
            dull |= {number} if len(turns) < 2 else set()

    def why(number: int) -> str:
        return f"The change first shows at {', then '.join(f'{name} in image {at}' for at, name in orders[number])}."

    def chosen(number: int) -> list[str]:
        return [name for _, name in orders[number]]

    rule = ShortAnswer(kind="name" if places else "order", names=found.marks.names)
    return Answer({number: listed(chosen(number)) for number in orders}, rule, why, chosen, dull)


@operation()
def in_order(run: Run, changes: Arrivals) -> Answer:
    """The marks that changed, from the earliest to the latest."""
    return _ordered(changes, None)


@operation()
def earliest(run: Run, changes: Arrivals) -> Answer:
    """The mark that changed before any other did."""
    return _ordered(changes, 1)


@operation()
def first_seen(run: Run, changes: Arrivals) -> Answer:
    """The number of the image in which a single mark first shows its change."""
    require_one(changes.marks)
    assert changes.turn is not None
    keys = {number: str(changes.turn[number, 0]) for number in np.flatnonzero(changes.sure[:, 0]).tolist()}
    return Answer(keys, ShortAnswer(kind="count"), lambda number: f"The change first shows in image {keys[number]}.")


@operation()
def changed_in(run: Run, changes: Arrivals, image: int) -> Flags:
    """Whether each mark first shows its change in the image of this number, counting from 1."""
    is_then = changes.sure & (changes.turn == image)
    return Flags(changes.marks, is_then, is_then | ~changes.clear, changes.sure & ~is_then, changes.demanding)


def misled_by_one_image(run: Run, program: Step) -> list[np.ndarray]:
    """For each image, the marks about which it alone would clearly mislead. Empty if no history is judged."""
    if (condition := arguments_of(program).get("condition")) is None:
        return []
    truth, hasty = run(condition), [run(arguments_of(one)["condition"]) for one in _from_one_image(program)]
    return [(one.sure & ~truth.possible) | (truth.sure & ~one.possible) for one in hasty]


def _from_one_image(program: Step) -> list[Step]:
    judged = [step for step in walk(program) if step.op in ("fits", "belies", "changed_in")]
    states = {
        step: next(_CONDITIONS[one.op](*one.of) for one in walk(step) if one.op in _CONDITIONS) for step in judged
    }
    shortcuts = []
    for date in range(max(map(len, states.values()), default=0)):
        hasty = program
        for step, state in states.items():
            is_so = step.op == "changed_in" or (str(step.of[1])[date] == "1") == (step.op == "fits")
            hasty = swapped(hasty, step, state[date] if is_so else negated(state[date]))
        shortcuts.append(hasty)
    return shortcuts


def _around_the_last_view(name: str, marks: Marks, dates: int) -> list[Step]:
    last = len(_on_each_date(name, marks, dates)) - 1
    return [surface(name, last), advanced(name, 0, last), advanced(name, last, last + 1)]


@operation(reads=_around_the_last_view, predicts=True)
def keeps_spreading(run: Run, name: str, marks: Marks, dates: int) -> Flags:
    """Whether a surface takes another tenth of each box between the last of `dates` images and the withheld date.

    It is clear only where the images point the same way: the surface was advancing there, or was not.
    """
    require_shape(marks, *BOXES)
    if (run.stage.shown, run.stage.withholds) != (dates, True):
        raise InputError(f"keeps_spreading needs {dates} dates that are shown, and one that is withheld.")
    now, lately, later = (computed(share)(run, run(step), marks) for step in _around_the_last_view(name, marks, dates))
    grows = (lately.low >= _SPREAD) & (later.low > _ASKED)
    stays = (lately.high <= _STEADY) & (later.high < _ASKED)
    has_room = (now.low >= _ROOM_TO_SPREAD[0]) & (now.high <= _ROOM_TO_SPREAD[1])

    def working() -> str:
        return f"from the first image to the last it took {lately.told()}; by the withheld date it took {later.told()}"

    return Flags(marks, grows & has_room, ~stays, stays & has_room, has_room, working=working)
