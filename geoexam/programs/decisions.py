"""Steps that end a program. Each gives a key only where every mask between the sure and the possible agrees."""

from dataclasses import replace
from typing import Any

import numpy as np

from geoexam.errors import InputError
from geoexam.programs.interpreter import Run, operation
from geoexam.programs.measures import require_one, require_same_marks
from geoexam.programs.values import Amounts, Answer, Flags, in_words, listed, number_in
from geoexam.records import ShortAnswer

_MOST_ESTIMATES = 200
_ROOM_FOR_THE_EYE = 0.5
"""The share of a tolerance that is left to the reader, after the measure's own doubt."""


def _rows(where: np.ndarray) -> list[int]:
    return np.flatnonzero(where).tolist()


def ranking(amounts: Amounts, greatest: bool, places: range) -> tuple[np.ndarray, np.ndarray]:
    """The marks in order, and whether each of `places` is clearly apart from all before it and all after it."""
    low, high, worst = amounts.low, amounts.high, -np.inf if greatest else np.inf
    is_in = np.ones(low.shape, bool) if amounts.among is None else amounts.among.possible
    order = np.argsort(np.where(is_in, -low if greatest else high, np.inf), axis=1, kind="stable")
    low, high, is_in = (np.take_along_axis(one, order, axis=1) for one in (low, high, is_in))
    is_clear: Any = np.ones(len(order), bool)
    if amounts.among is not None:
        is_clear = np.take_along_axis(amounts.among.sure, order, axis=1)[:, : places.stop].all(axis=1)
    for cut in range(max(1, places.start), min(places.stop + 1, low.shape[1])):
        if greatest:
            is_clear &= amounts.exceeds(low[:, :cut].min(1), np.where(is_in, high, worst)[:, cut:].max(1))
        else:
            is_clear &= amounts.exceeds(np.where(is_in, low, worst)[:, cut:].min(1), high[:, :cut].max(1))
    return order, is_clear


def _ranked(amounts: Amounts, greatest: bool, places: range) -> Answer:
    names = amounts.marks.names
    if places.stop > len(names) or places.start < 0 or not places:
        raise InputError(f"There are {len(names)} marks, which have no place {places.stop}.")
    order, is_clear = ranking(amounts, greatest, places)

    def chosen(number: int) -> list[str]:
        return [names[index] for index in order[number, places.start : places.stop]]

    def why(number: int) -> str:
        key, end = listed(chosen(number)), "greatest" if greatest else "smallest"
        if places.start:
            ahead = listed(sorted(names[index] for index in order[number, : places.start]))
            return f"From the {end}, {key} clearly comes after {ahead} and before all the rest."
        return f"From the {end}, the order clearly begins {key}." if places.stop > 1 else f"{key} is clearly the {end}."

    dull = np.zeros(len(order), bool)
    if amounts.among is not None:  # The condition has to matter, and to leave a choice.
        unfiltered = np.argmax(amounts.low, axis=1) if greatest else np.argmin(amounts.high, axis=1)
        dull = (unfiltered == order[:, 0]) | (amounts.among.sure.sum(axis=1) < places.stop + 2)
    rule = ShortAnswer(kind="name" if len(places) == 1 else "order", names=names)
    keys = {number: listed(chosen(number)) for number in _rows(is_clear)}
    return Answer(keys, rule, why, chosen, set(_rows(dull)), min(3, len(names)))


@operation(ranks=True)
def greatest(run: Run, amounts: Amounts, place: int = 1) -> Answer:
    """The mark with the greatest amount, or the second greatest, and so on."""
    return _ranked(amounts, True, range(place - 1, place))


@operation(ranks=True)
def smallest(run: Run, amounts: Amounts, place: int = 1) -> Answer:
    return _ranked(amounts, False, range(place - 1, place))


@operation(ranks=True)
def falling(run: Run, amounts: Amounts, first: int) -> Answer:
    """The first few marks in order, from the greatest amount down."""
    return _ranked(amounts, True, range(first))


@operation(ranks=True)
def rising(run: Run, amounts: Amounts, first: int) -> Answer:
    return _ranked(amounts, False, range(first))


def _those(run: Run, condition: Flags, as_count: bool) -> Answer:
    count, size = condition.sure.sum(axis=1), len(condition.marks.names)

    def chosen(number: int) -> list[str]:
        return condition.names(condition.sure[number])

    dull = ((count < max(1, size // (20 if run.reasons else 8))) | (count > size - size // 3)) & (size > 4)
    if run.reasons and condition.tempting is not None:
        dull |= ~condition.tempting.any(axis=1)
    rows = _rows(condition.clear.all(axis=1) & (as_count | (count > 0)))
    return Answer(
        {number: str(count[number]) if as_count else listed(chosen(number)) for number in rows},
        ShortAnswer(kind="count") if as_count else ShortAnswer(kind="names", names=condition.marks.names),
        lambda number: f"That is {count[number]} of the {size}.",
        chosen,
        set(_rows(dull)),
    )


@operation()
def which(run: Run, condition: Flags) -> Answer:
    """All the marks that meet a condition. There is at least one."""
    return _those(run, condition, as_count=False)


@operation()
def count(run: Run, condition: Flags) -> Answer:
    """How many marks meet a condition."""
    return _those(run, condition, as_count=True)


@operation()
def which_one(run: Run, condition: Flags) -> Answer:
    """The only mark that meets a condition."""
    found = _those(run, condition, as_count=False)
    keys = {number: key for number, key in found.keys.items() if "," not in key}
    is_tempted = np.ones(len(condition.sure)) if condition.tempting is None else condition.tempting.any(axis=1)
    rule = ShortAnswer(kind="name", names=condition.marks.names)
    return replace(found, keys=keys, rule=rule, dull=set(_rows(is_tempted == 0)))


@operation()
def whether(run: Run, condition: Flags) -> Answer:
    """Yes or no, of a single mark."""
    require_one(condition.marks)
    keys = {number: "Yes" if condition.sure[number, 0] else "No" for number in _rows(condition.clear[:, 0])}
    dull = set() if condition.tempting is None else set(_rows(~(condition.sure | condition.tempting)[:, 0]))
    return Answer(keys, None, lambda number: f"So the answer is {keys[number].lower()}.", dull=dull, fewest_options=2)


@operation()
def how_many(run: Run, amounts: Amounts, least: int = 0) -> Answer:
    """A count at a single mark. Those under `least` are not worth asking for."""
    require_one(amounts.marks)
    if amounts.unit:
        raise InputError("how_many takes a count. Ask for any other amount with how_much.")
    low = amounts.low[:, 0]
    keys = {number: str(int(low[number])) for number in _rows(low == amounts.high[:, 0])}
    why = "The sure and the possible parts match one to one, so the count is {}."
    return Answer(
        keys, ShortAnswer(kind="count"), lambda number: why.format(keys[number]), dull=set(_rows(low < least))
    )


def _estimate(amounts: Amounts, low: np.ndarray, high: np.ndarray, tolerance: float) -> Answer:
    unit, middle = amounts.unit, (low + high) / 2
    if unit is None:
        raise InputError("A count is exact. Ask for it with how_many.")
    is_share = unit == "%"
    rule = ShortAnswer(
        kind="number", unit=unit, tolerance=tolerance if is_share else tolerance / 100, relative=not is_share
    )
    keys = {}
    reach = (1 - _ROOM_FOR_THE_EYE) * rule.tolerance * (1 if is_share else middle)
    dull = (middle < 8) | (middle > 92) if is_share else middle < 3 * amounts.gap
    narrow = np.isfinite(high) & (low > 0) & (high <= low + 2 * reach)
    for number in [*_rows(narrow & ~dull)[:_MOST_ESTIMATES], *_rows(narrow & dull)[:1]]:
        key = in_words(middle[number], unit)
        value = number_in(key) * (1 if is_share else middle[number] / number_in(in_words(middle[number], unit, 9)))
        doubt = max(value - low[number], high[number] - value)
        if doubt <= (1 - _ROOM_FOR_THE_EYE) * rule.tolerance * (1 if is_share else value):
            keys[number] = key
    return Answer(keys, rule, lambda number: f"The middle of that range is {keys[number]}.", dull=set(_rows(dull)))


@operation()
def how_much(run: Run, amounts: Amounts, tolerance: float) -> Answer:
    """The amount at a single mark, to within `tolerance`: points of a share, or percent of any other amount."""
    require_one(amounts.marks)
    return _estimate(amounts, amounts.low[:, 0], amounts.high[:, 0], tolerance)


@operation()
def how_much_at_greatest(run: Run, amounts: Amounts, by: Amounts, tolerance: float) -> Answer:
    """The amount at the mark where another amount, or the same, is greatest."""
    require_same_marks(amounts, by)
    first = _ranked(by, True, range(1))
    is_first = np.isin(np.arange(len(by.low)), list(first.keys))
    order = ranking(by, True, range(1))[0][:, :1]
    low, high = (np.take_along_axis(one, order, 1)[:, 0] for one in (amounts.low, amounts.high))
    found = _estimate(amounts, low, np.where(is_first, high, np.inf), tolerance)
    keys = found.keys
    return Answer(
        keys,
        found.rule,
        lambda number: f"The one to measure is {first.keys[number]}, and the middle of its range is {keys[number]}.",
        first.chosen,
        found.dull | first.dull,
    )
