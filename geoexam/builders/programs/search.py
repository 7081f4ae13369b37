"""Slides the ground under a program's marks, to find a view for each of several answers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from geoexam import quality
from geoexam.builders.programs.setting import Setting, named
from geoexam.builders.programs.stages import LEAST_SIDE_PX
from geoexam.facts import Drop
from geoexam.programs.inputs import on_one_date
from geoexam.programs.interpreter import OPERATIONS, Run, kind_of, marks_in, swapped
from geoexam.programs.masks import Mask
from geoexam.programs.stage import Placements, Stage
from geoexam.programs.values import Answer, Flags, are_alike
from geoexam.records import Level, Marks, Rules, Step

SIBLINGS = 4
_SIDES: dict[Level, tuple[int, int]] = {"easy": (256, LEAST_SIDE_PX), "medium": (512, 256), "hard": (1024, 448)}
"""In source pixels: the side of a view, and the least where the scene is smaller."""
_WIDEST_PX = 2048
_SAMPLES, _FOR_LINES, _FOR_A_POOL = 3000, 500, 96
_SELECTIONS_TRIED = 16


class Views:
    """Where on a stage a view is free of cloud and gaps."""

    def __init__(self, stage: Stage, rules: Rules) -> None:
        self.stage, self.rules = stage, rules
        codes = [date.whole.quality[where] for date, where in zip(stage.dates, stage.slices, strict=True)]
        self._obscured = [
            Mask(one == quality.NO_DATA, one >= quality.CLOUD) for one in codes if one.max() >= quality.CLOUD
        ]
        self._found: dict[tuple[Level, bool], Placements | None] = {}

    def at(self, level: Level, widest: bool) -> Placements | None:
        """Of the largest side that the level wants and the stage has room for."""
        if (level, widest) not in self._found:
            wanted, least = _SIDES[level]
            # A view nearly as large as the stage could hardly be moved.
            room = max(int(0.94 * min(self.stage.shape)), least if min(self.stage.shape) >= least else 0)
            sides = range(min(_WIDEST_PX if widest and level == "hard" else wanted, room) // 32 * 32, least - 1, -32)
            self._found[level, widest] = next(filter(None, map(self._free, sides)), None)
        return self._found[level, widest]

    def _free(self, side: int) -> Placements | None:
        rng = np.random.RandomState(side)
        y, x = (rng.randint(0, extent - side + 1, 2 * _SAMPLES) for extent in self.stage.shape)
        is_free, most = np.ones(len(x), bool), self.rules.max_obscured_share * side**2
        for mask in self._obscured:
            for sums, limit in zip(mask.sums, (most / 10, most), strict=True):
                is_free &= sums[y + side, x + side] - sums[y, x + side] - sums[y + side, x] + sums[y, x] <= limit
        return Placements(side, x, y, x * 0, x * 0)[np.flatnonzero(is_free)] if is_free.mean() > 0.02 else None


def _drawn(free: Placements, count: int, rng: np.random.RandomState) -> Placements:
    some = free[rng.randint(0, len(free), count)]
    return replace(some, orientation=rng.randint(0, 8, count), patch=rng.randint(0, 8 * 3600, count))


def slide(stage: Stage, free: Placements, setting: Setting, program: Step) -> tuple[Step, Placements, Answer]:
    """The program with its marks settled, and its answers on many views. Those that are not worth asking are left out."""
    marks, condition = marks_in(program)[-1], program.of[0]
    if isinstance(condition, Step) and kind_of(condition) is Flags and marks in setting.pools:
        program, placements = _thinned(Run(stage, _drawn(free, _FOR_A_POOL, setting.rng)), setting, program, marks)
    else:
        placements = _drawn(free, _FOR_LINES if marks.shape == "line" else _SAMPLES, setting.rng)
    answer: Answer = Run(stage, placements)(program)
    if not answer.keys:
        raise Drop("no_clear_answer")
    keys = {number: key for number, key in answer.keys.items() if number not in answer.dull}
    if not keys:
        raise Drop("answer_too_plain")
    for shortcut in on_one_date(program):
        numbers = list(keys)
        guessed = Run(stage, placements[numbers], guessing=True)(shortcut).keys
        for place in (place for place, key in guessed.items() if are_alike(answer.rule, key, keys[numbers[place]])):
            del keys[numbers[place]]
        if not keys:
            raise Drop("one_date_would_do")
    return program, placements, replace(answer, keys=keys)


def _thinned(run: Run, setting: Setting, program: Step, marks: Marks) -> tuple[Step, Placements]:
    """Twenty marks are seldom all clear by luck. So hundreds are laid, and those are kept that are clear in each sibling."""
    pool, size, rng = setting.pools[marks], len(marks.points), setting.rng
    pooled = swapped(program, marks, pool)
    found: Flags = run(pooled.of[0])  # type: ignore[arg-type]
    tempting = np.zeros_like(found.sure) if found.tempting is None else found.tempting
    if shortcuts := on_one_date(pooled):
        hasty = Run(run.stage, run.placements, guessing=True)
        tempting = np.any([hasty(one.of[0]).sure for one in shortcuts], axis=0) & ~found.possible  # type: ignore[arg-type]
    views = list(_siblings(found, tempting, run.placements, size, rng))
    common = np.flatnonzero(found.clear[views].all(axis=0))
    if len(views) < 2 or len(common) < size:
        raise Drop("no_clear_answer")
    take = setting.spacer(pool, common.tolist())
    # A mark is wanted the more, the rarer its kind is in a view.
    kinds = (found.sure[views][:, common], tempting[views][:, common], ~found.possible[views][:, common])
    weights = [(kind / (kind.mean(axis=1, keepdims=True) + 0.01)) for kind in kinds]

    def selection() -> tuple[float, Marks]:
        wanted = sum(
            (rng.exponential(1, len(views)) * strength) @ one
            for one, strength in zip(weights, (1, 1.5, 0.6), strict=True)
        )
        chosen = take(np.argsort(rng.exponential(1, len(common)) / wanted), size)
        if len(chosen) < size:
            return 0, marks
        part = Flags(named(pool, chosen), *(one[views][:, chosen] for one in (found.sure, found.possible, tempting)))
        if found.tempting is None and not shortcuts:
            part = replace(part, tempting=None)
        answer = OPERATIONS[program.op].compute(run, part, *program.of[1:])
        distinct = {key for number, key in answer.keys.items() if number not in answer.dull}
        return len(distinct) + 0.9 * tempting[views][:, chosen].any(axis=1).mean(), part.marks

    best = max((selection() for _ in range(_SELECTIONS_TRIED)), key=lambda one: one[0])[1]
    return swapped(program, marks, best), run.placements[views]


def _siblings(
    found: Flags, tempting: np.ndarray, placements: Placements, size: int, rng: np.random.RandomState
) -> Iterator[int]:
    """Views that leave many marks clear in all of them, with enough that are true and tempting in each."""
    clear, enough = found.clear.astype(np.float32), max(2 * size, 12)
    common, is_open = np.ones(clear.shape[1], np.float32), found.sure.any(axis=1) & ~found.possible.all(axis=1)
    needed: list[np.ndarray] = []
    for _ in range(SIBLINGS):
        counts = [one @ common for one in (found.sure, tempting, ~found.possible)] + [
            clear @ (one * common) for one in needed
        ]
        score = sum(np.sqrt(np.minimum(one / enough, 1)) for one in counts) + np.minimum(clear @ common / (8 * size), 1)
        if not is_open.any():
            return
        number = int(np.argmax(np.where(is_open, score + rng.uniform(0, 0.3, len(score)), -1)))
        yield number
        common *= clear[number]
        needed += [found.sure[number], tempting[number]]
        is_open &= (
            placements.orientation != placements.orientation[number]
        )  # Or the next would be nearly the same view.
