"""What steps pass on. Arrays have a row for each placement and a column for each mark."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import shapely

from geoexam.answers.short_answers import keys_overlap
from geoexam.records import Marks, ShortAnswer

Unit = Literal["m", "km", "m²", "ha", "km²", "%"]
_SIZES: dict[Unit | None, float] = {"km": 1e3, "ha": 1e4, "km²": 1e6}


def in_words(value: float, unit: Unit | None, digits: int = 2) -> str:
    """`value` is in metres, square metres or percent."""
    if unit in (None, "%"):
        return f"{round(value, digits - 2):g}{unit or ''}"
    return f"{np.format_float_positional(value / _SIZES.get(unit, 1), digits, fractional=False, trim='-')} {unit}"


def length_in_words(metres: float) -> str:
    return in_words(metres, "km" if metres >= 1000 else "m", 9)


def area_unit(view_m: float) -> Unit:
    return "km²" if view_m > 5500 else "ha"


def number_in(key: str) -> float:
    return float(key.split()[0].removesuffix("%"))


def listed(names: list[str]) -> str:
    return ", ".join(names) or "none"


@dataclass(frozen=True)
class Amounts:
    """A measure of each mark, as an interval that holds it for any mask between the sure and the possible."""

    marks: Marks
    low: np.ndarray
    high: np.ndarray
    unit: Unit | None
    """In which it is stated; it is held in metres, square metres or percent. None for a count."""
    gap: float = 0
    ratio: float = 1
    """By how much, and how many times over, two amounts must differ for the eye to tell."""
    among: "Flags | None" = None
    """The marks that take part, if not all do."""

    def exceeds(self, one: np.ndarray | float, other: np.ndarray | float, gap: float | None = None) -> np.ndarray:
        gap = self.gap if gap is None else gap
        return np.asarray(one > np.maximum(np.multiply(other, self.ratio), np.add(other, gap)))

    def told(self) -> str:
        def span(low: float, high: float) -> str:
            least, most = (in_words(one, self.unit) if np.isfinite(one) else None for one in (low, high))
            if most is None:
                return f"at least {least}" if low else "uncertain"
            return most if least == most else f"{number_in(str(least)):g} to {most}"

        spans = zip(self.marks.names, self.low[0], self.high[0], strict=True)
        return ", ".join(f"{name} {span(low, high)}".strip() for name, low, high in spans)


@dataclass(frozen=True)
class Flags:
    """A condition on each mark: surely true, or at least possibly. The rest are clearly false."""

    marks: Marks
    sure: np.ndarray
    possible: np.ndarray
    tempting: np.ndarray | None = None
    """False, but true of one who skips a step."""
    demanding: np.ndarray | np.bool_ = np.False_
    """Plain on a close look, but not at a glance: a point near a shore, or a box of mixed ground."""
    apt: np.ndarray | np.bool_ = np.True_
    """Worth being one of only a few marks: right, or wrong for a reason that takes some finding."""
    working: Callable[[], str] | None = None
    """For the explanation: what was measured at the first placement, where no inner step tells it."""
    turn: np.ndarray | None = None
    """Where the true marks come in an order, the place of each."""

    @property
    def clear(self) -> np.ndarray:
        return np.asarray(self.sure | ~self.possible)

    def names(self, row: np.ndarray) -> list[str]:
        return [self.marks.names[index] for index in np.flatnonzero(row)]

    def told(self) -> str:
        working = f"; {self.working()}" if self.working else ""
        if len(self.marks.names) == 1:
            return ("true" if self.sure[0, 0] else "in doubt" if self.possible[0, 0] else "false") + working
        unclear = self.names(~self.clear[0])
        doubt = f"; in doubt, without bearing on the key, for {listed(unclear)}" if unclear else ""
        return f"true of {listed(self.names(self.sure[0]))}{doubt}{working}"


@dataclass(frozen=True)
class Answer:
    keys: dict[int, str]
    """For each placement whose answer is clear."""
    rule: ShortAnswer | None
    """None for an answer that can only be chosen among options."""
    why: Callable[[int], str]
    """The last sentence of a placement's explanation."""
    chosen: Callable[[int], list[str]] = lambda _: []
    """The marks that make up the answer."""
    dull: set[int] = field(default_factory=set)
    """Placements whose answer is right, but not worth asking for."""
    fewest_options: int = 3
    needed: str | None = None
    """A key that every set has to include."""
    near: Callable[[str], frozenset[str]] = lambda _: frozenset()
    """The keys that a viewer could take a key for."""
    format: Literal["box", "mask"] | None = None
    outline: Callable[[int], shapely.Geometry | None] = lambda _: None
    """Of the target of a box or mask, in source pixels of the view."""


def are_alike(rule: ShortAnswer | None, one: str, other: str) -> bool:
    """Whether one reply could be right for both keys."""
    return keys_overlap(rule, one, other) if rule and rule.kind == "number" else one == other


def are_even(keys: Sequence[Collection[str]], options: Sequence[str]) -> bool:
    """Whether each option is in as many of the keys as any other, so that choosing it blind gains nothing."""
    return len({sum(option in key for key in keys) for option in options}) == 1
