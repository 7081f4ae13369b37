"""Dozens of marks are never all clear by luck. So many more are laid, and those clear in every sibling are kept."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from geoexam.builders.programs.setting import CROWD, FEW, Setting, named
from geoexam.facts import Drop
from geoexam.programs.interpreter import OPERATIONS, Run, swapped
from geoexam.programs.operands import decoys_in, has_enough
from geoexam.programs.series import misled_by_one_image
from geoexam.programs.stage import Placements
from geoexam.programs.values import Flags
from geoexam.records import Format, Marks, Step

SIBLINGS = 4
_SIBLINGS_BY_FORMAT: dict[Format | None, tuple[int, ...]] = {
    "single_choice": (4, 3),
    "multi_choice": (3, 2),
    "true_false": (2,),
    "fill_blank": (3, 2),
}
"""For a reasoning question: the sizes of set that are tried, in turn."""
_SELECTIONS_TRIED = 8
_LEAST_OF_A_CROWD = 0.7
_LEAST_TAXING, _RARER_FIRST = 50, 36
"""Marks of a hard reasoning question."""


def thinned(run: Run, setting: Setting, program: Step, marks: Marks) -> tuple[Step, Placements]:
    """The program with other marks from the same pool, and a view for each sibling."""
    pool = _Pool(run, setting, program, marks)
    views = list(pool.siblings())
    best = None
    for count in _SIBLINGS_BY_FORMAT.get(setting.format, (len(views),))[-1 if pool.is_taxing else 0 :]:
        if 2 <= count <= len(views) and (found := pool.selection(views[:count])):
            best = swapped(program, marks, found[1]), run.placements[views[:count]]
            if found[0] == count:
                break
            if pool.is_taxing:
                raise Drop("answer_too_plain")
    if best is None:
        raise Drop("no_clear_answer")
    return best


class _Pool:
    """A condition, measured at every mark of a pool in many views."""

    def __init__(self, run: Run, setting: Setting, program: Step, marks: Marks) -> None:
        self.run, self.setting, self.program, self.marks = run, setting, program, marks
        self.pool, self.size, self.rng = setting.pools[marks], len(marks.points), setting.rng
        pooled = swapped(program, marks, self.pool)
        self.found: Flags = run(_condition(pooled))
        self.tempting, self.misled = self.found.tempting, misled_by_one_image(run, pooled)
        self.decoys = decoys_in(run, pooled)
        self.misled += self.decoys
        # Where options or a claim name the marks in an order, one that never changed would rule itself out.
        self._all_change = self.found.turn is not None and setting.format in ("single_choice", "true_false")
        self.usable = self.found.sure if self._all_change else self.found.clear
        self.is_taxing = setting.least_true > 0
        """Such a set has as few siblings as it may, since a mark seldom takes a close look in more than one view."""
        if self.size <= FEW:
            self.usable = self.usable & self.found.apt

    @cached_property
    def wanted(self) -> list[tuple[np.ndarray, float]]:
        """What each view should have some of. An easy question is not given the marks that need a close look."""
        found = self.found
        close = found.demanding & found.clear & (self.setting.level != "easy")
        keen = 9 if self.is_taxing else 3
        kinds = [(found.sure, 1), (~found.possible, 0.4), (close & found.sure, keen), (close & ~found.sure, keen)]
        kinds += [] if self.tempting is None else [(self.tempting, 1.5)]
        kinds += [(one, 2) for one in self.decoys]
        kinds += [] if found.turn is None else [(found.turn == turn, 1) for turn in np.unique(found.turn)[1:]]
        return [(kind & self.usable, strength) for kind, strength in kinds]

    def siblings(self) -> Iterator[int]:
        """Views that leave many marks clear in all of them, with enough of each wanted kind in each."""
        found, size, orientations = self.found, self.size, self.run.placements.orientation
        clear, enough, wanted = (
            self.usable.astype(np.float32),
            max(2 * size, 12) * (1 + self.is_taxing),
            [kind for kind, _ in self.wanted],
        )
        common, is_open = np.ones(clear.shape[1], np.float32), found.sure.any(axis=1) & ~found.possible.all(axis=1)
        earlier: list[np.ndarray] = []
        for _ in range(SIBLINGS - (size >= CROWD)):
            if not is_open.any():
                return
            counts = [one @ common for one in wanted] + [clear @ (one * common) for one in earlier]
            score = sum(np.sqrt(np.minimum(one / enough, 1)) for one in counts)
            score += 3 * np.minimum(clear @ common / (8 * size), 1) + self.rng.uniform(0, 0.3, len(clear))
            if self.is_taxing:  # True marks are scarce, in this view and in the last.
                held = [(found.sure @ common), *(clear @ (one * common) for one in earlier[:1])]
                score += 6 * np.sqrt(np.minimum(np.min(held, axis=0) / size, 1))
            if self.misled:
                score += 3 * np.all([(one & self.usable) @ common > 0 for one in self.misled], axis=0)
            yield (number := int(np.argmax(np.where(is_open, score, -1))))
            common *= clear[number]
            earlier += [one[number] for one in wanted]
            # Or the best next view would be this one again, hardly moved.
            is_open &= orientations != orientations[number]

    def selection(self, views: list[int]) -> tuple[int, Marks] | None:
        """The best of a few random choices of marks, and how many different keys it gives these views."""
        is_usable, size, rng = self.usable[views].all(axis=0), self.size, self.rng
        if self.setting.format == "multi_choice":  # Each option is then right as often as any other.
            is_usable &= self.found.sure[views].sum(axis=0) == 1
        common = np.flatnonzero(is_usable)
        least = round(size * _LEAST_OF_A_CROWD) if size >= CROWD or (self.setting.format and size > 5) else size
        least = min(least, _LEAST_TAXING) if self.is_taxing else least
        if len(common) < least:
            return None
        take = self.setting.spacer(self.pool, common.tolist(), size)
        kinds = [(kind[views][:, common], strength) for kind, strength in self.wanted]
        weights = [strength * kind / (kind.mean(axis=1, keepdims=True) + 0.02) for kind, strength in kinds]
        turns, needed = self._turns(views, common), []
        if (self.setting.format or self.decoys) and self.found.turn is None:
            needed = [
                row[common]
                for kind in (self.found.sure, self.tempting, *self.misled)
                if kind is not None
                for row in kind[views]
            ]

        def one_choice() -> tuple[float, int, Marks]:
            wish = sum((rng.exponential(1, len(views)) + 2 * self.is_taxing) @ one for one in weights)
            order = np.argsort(rng.exponential(1, len(common)) / wish**2)
            order = order if turns is None else _without_ties(order, turns)
            if self.is_taxing and turns is None:
                order = _led_by_the_rarer(order, self.found.sure[views][:, common])
            chosen = take(_led_by_one_of_each(order, needed))
            return self._judged(views, chosen) if len(chosen) >= least else (0, 0, self.marks)

        return max((one_choice() for _ in range(_SELECTIONS_TRIED // (1 + self.is_taxing))), key=lambda one: one[0])[1:]

    def _turns(self, views: list[int], common: np.ndarray) -> np.ndarray | None:
        """Where the answer is one mark or an order: a number for each true mark, which none in its view may share."""
        if self.found.turn is not None:
            return self.found.turn[views][:, common]
        is_one_mark = self.setting.format and self.program.op == "which_one"
        return self.found.sure[views][:, common].astype(int) if is_one_mark else None

    def _judged(self, views: list[int], chosen: list[int]) -> tuple[float, int, Marks]:
        where, found = np.ix_(views, chosen), self.found
        lures, turn = (None if one is None else one[where] for one in (self.tempting, found.turn))
        marks = named(self.pool, chosen)
        part = replace(found, marks=marks, sure=found.sure[where], possible=found.possible[where])
        answer = OPERATIONS[self.program.op].compute(
            self.run, replace(part, tempting=lures, turn=turn), *self.program.of[1:]
        )
        dull, load = set(answer.dull), 0.0
        for decoys in self.decoys:
            dull.update(np.flatnonzero(~has_enough(decoys[where], self.program)).tolist())
        if self.is_taxing:
            close = np.broadcast_to(found.demanding, found.sure.shape)[where].sum(axis=1)
            dull |= set(
                np.flatnonzero((close < self.setting.least_close) | (part.sure.sum(axis=1) < self.setting.least_true))
            )
            load = close.min() / self.size
        distinct = len({key for number, key in answer.keys.items() if number not in dull})
        # Counts that lie close together cannot be told apart without counting.
        spread = np.ptp(part.sure.sum(axis=1)) / self.size if self.setting.has_options else 0
        return distinct + load + (0 if lures is None else lures.any(axis=1).mean()) / 2 - spread, distinct, marks


def _without_ties(order: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """First the true marks, a view at a time and no two of a view with one turn; then those that are true in none."""
    is_true = turns[:, order] > 0
    is_open = is_true.any(axis=0) if turns.max() > 1 else is_true.sum(axis=0) == 1
    taken = []
    for view in list(range(len(turns))) * int(turns.max()):
        for place in np.flatnonzero(is_open & is_true[view])[:1]:
            taken.append(place)
            is_open &= ~(is_true & (turns[:, order] == turns[:, order[place], None])).any(axis=0)
    return order[[*taken, *np.flatnonzero(~is_true.any(axis=0))]]


def _led_by_one_of_each(order: np.ndarray, kinds: list[np.ndarray]) -> np.ndarray:
    first: list[int] = []
    for kind in kinds:
        first += [] if kind[first].any() else order[kind[order]][:1].tolist()
    return np.array([*first, *order[~np.isin(order, first)]], int)


def _led_by_the_rarer(order: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Each view's true marks, or false ones if those are fewer. They lie close together, and would be crowded out."""
    is_rarer = (sure == (sure.mean(axis=1, keepdims=True) < 0.5))[:, order]
    place = np.where(is_rarer, is_rarer.cumsum(axis=1), _RARER_FIRST).min(axis=0)
    return order[np.argsort(place.clip(max=_RARER_FIRST), kind="stable")]


def _condition(program: Step) -> Step:
    assert isinstance(program.of[0], Step)
    return program.of[0]
