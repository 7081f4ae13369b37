"""Slides the ground under a program's marks, to find a view for each of several answers."""

from dataclasses import replace

import numpy as np

from geoexam import quality
from geoexam.builders.programs.setting import Setting
from geoexam.builders.programs.stages import LEAST_SIDE_PX
from geoexam.builders.programs.thinning import thinned
from geoexam.facts import Drop
from geoexam.programs.inputs import on_one_date
from geoexam.programs.interpreter import Run, kind_of, marks_in
from geoexam.programs.masks import Mask
from geoexam.programs.stage import Placements, Stage
from geoexam.programs.values import Answer, Flags, are_alike
from geoexam.records import Level, Rules, Step

_SIDES: dict[Level, tuple[int, int]] = {"easy": (256, LEAST_SIDE_PX), "medium": (512, 256), "hard": (1024, 448)}
"""In source pixels: the side of a view, and the least where the scene is smaller."""
_WIDEST_PX = 2048
_SAMPLES, _FOR_LINES, _FOR_A_POOL = 3000, 500, 96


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
    """The program with its marks settled, and its answers on many views, less those that are not worth asking."""
    marks, condition = marks_in(program)[-1], program.of[0]
    if isinstance(condition, Step) and kind_of(condition) is Flags and marks in setting.pools:
        program, placements = thinned(Run(stage, _drawn(free, _FOR_A_POOL, setting.rng)), setting, program, marks)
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
