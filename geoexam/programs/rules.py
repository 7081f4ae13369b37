"""Steps that hold marks to a numbered list: the rules of a plan, or the statements of a report."""

from collections.abc import Sequence

import numpy as np

from geoexam.errors import InputError
from geoexam.programs.interpreter import Run, operation
from geoexam.programs.measures import require_one, require_same_marks
from geoexam.programs.values import Flags, listed
from geoexam.records import Marks

LISTS = {"meets": "R", "breaks": "R", "broken": "R", "contradicted": "S"}
"""The steps that number their conditions, and the letter before each number."""


def item_names(op: str, count: int) -> tuple[str, ...]:
    return tuple(f"{LISTS[op]}{number}" for number in range(1, count + 1))


def _require_a_list(conditions: Sequence[Flags]) -> None:
    if not 2 <= len(conditions) <= 9:
        raise InputError(f"A list has 2 to 9 conditions, not {len(conditions)}.")


def _tally(rules: Sequence[Flags]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and the most rules that each mark breaks, and how many of them take a close look."""
    _require_a_list(rules)
    for rule in rules[1:]:
        require_same_marks(rules[0], rule)
    least, most = sum(~rule.possible for rule in rules), sum(~rule.sure for rule in rules)
    return np.asarray(least), np.asarray(most), np.asarray(sum(rule.demanding & rule.clear for rule in rules))


def _faults(rules: Sequence[Flags]) -> str:
    named = zip(item_names("meets", len(rules)), rules, strict=True)
    return "; ".join(f"{name} is broken by {listed(rule.names(~rule.possible[0]))}" for name, rule in named)


@operation()
def meets(run: Run, *rules: Flags) -> Flags:
    """Whether each mark meets all of 2 to 9 rules, which the stem numbers. A wrong one of a few breaks exactly one."""
    least, most, close = _tally(rules)
    near_miss = (least == 1) & (most == 1)
    return Flags(
        rules[0].marks, most == 0, least == 0, near_miss, (close > 0) & (most <= 1), most <= 1, lambda: _faults(rules)
    )


@operation()
def breaks(run: Run, number: int, *rules: Flags) -> Flags:
    """Whether each mark breaks exactly `number` of 2 to 9 rules, which the stem numbers."""
    least, most, close = _tally(rules)
    sure, possible = (least == number) & (most == number), (least <= number) & (number <= most)
    return Flags(rules[0].marks, sure, possible, least > number, close > 0, working=lambda: _faults(rules))


def _unmet(op: str, conditions: Sequence[Flags]) -> Flags:
    _require_a_list(conditions)
    for condition in conditions:
        require_one(condition.marks)
    names = item_names(op, len(conditions))
    sure, possible = np.hstack([one.sure for one in conditions]), np.hstack([one.possible for one in conditions])
    return Flags(Marks(shape="view", names=names, points=((),) * len(names)), ~possible, ~sure)


@operation()
def broken(run: Run, *rules: Flags) -> Flags:
    """Which of 2 to 9 rules a plan breaks. Each is about a single mark, and `which` or `count` then names rules."""
    return _unmet("broken", rules)


@operation()
def contradicted(run: Run, *statements: Flags) -> Flags:
    """Which of 2 to 9 statements are false. Each is about a single mark, and `which` or `count` names statements."""
    return _unmet("contradicted", statements)
