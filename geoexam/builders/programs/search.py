"""Slides the ground under a program's marks, to find a view for each of several answers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from geoexam.builders.programs.photographing import photographed
from geoexam.builders.programs.setting import FEW, Setting
from geoexam.builders.programs.staging import LEAST_SERIES_SIDE_PX, LEAST_SIDE_PX
from geoexam.builders.programs.thinning import thinned
from geoexam.facts import Drop
from geoexam.geo import quality
from geoexam.programs.interpreter import Run, kind_of, marks_in, mask_of, measured_in
from geoexam.programs.masks import SPOT_STEP_PX, Mask
from geoexam.programs.operands import decoys_in, has_enough, on_one_date
from geoexam.programs.series import misled_by_one_image
from geoexam.programs.stage import Placements, Stage
from geoexam.programs.values import Answer, Flags, are_alike
from geoexam.records import Level, Rules, Step

_SIDES: dict[Level, tuple[int, int]] = {"easy": (256, LEAST_SIDE_PX), "medium": (512, 256), "hard": (1024, 448)}
"""In source pixels: the side of a view, and the least where the scene is smaller."""
_WIDEST_PX = 2048
_RARE_SHARE = 0.05
_SAMPLES, _FOR_LINES, _FOR_A_POOL = 2000, 400, 56


class Views:
    """Where on a stage a view is free of cloud and gaps."""

    def __init__(self, stage: Stage, rules: Rules) -> None:
        self.stage, self.rules = stage, rules
        codes = [date.whole.quality[where] for date, where in zip(stage.dates, stage.slices, strict=True)]
        self._obscured = [
            Mask(one == quality.NO_DATA, one >= quality.CLOUD) for one in codes if one.max(initial=0) >= quality.CLOUD
        ]
        self._found: dict[tuple[Level, bool], Placements | None] = {}

    def at(self, level: Level, widest: bool) -> Placements | None:
        """Of the largest side that the level wants and the stage has room for."""
        if (level, widest) not in self._found:
            is_short = level == "easy" and len(self.stage.dates) > 2  # Several small views make up for one wide.
            sizes = (_SIDES[level][0], LEAST_SERIES_SIDE_PX) if is_short else _SIDES[level]
            wanted, least = (max(side, -(-self.rules.min_chip_px // 32) * 32) for side in sizes)
            # A view nearly as large as the stage could hardly be moved.
            room = max(int(0.94 * min(self.stage.shape)), least if min(self.stage.shape) >= least else 0)
            sides = range(min(_WIDEST_PX if widest and level == "hard" else wanted, room) // 32 * 32, least - 1, -32)
            self._found[level, widest] = next(filter(None, map(self.free, sides)), None)
        return self._found[level, widest]

    def free(self, side: int) -> Placements | None:
        rng = np.random.RandomState(side)
        y, x = (rng.randint(0, extent - side + 1, 2 * _SAMPLES) for extent in self.stage.shape)
        free = self.are_free(found := Placements(side, x, y, x * 0, x * 0))
        return found[free] if len(free) > 0.02 * len(x) else None

    def are_free(self, placements: Placements) -> np.ndarray:
        """The numbers of those that lie on the stage, and clear of cloud."""
        side, (height, width) = placements.side, self.stage.shape
        x, y = placements.x.clip(0, width - side), placements.y.clip(0, height - side)
        is_free, most = (x == placements.x) & (y == placements.y), self.rules.max_obscured_share * side**2
        for mask in self._obscured:
            missing, obscured = mask.counts(y, x, y + side, x + side)
            is_free &= (missing <= most / 10) & (obscured <= most)
        return np.flatnonzero(is_free)

    def drawn(self, free: Placements, count: int, setting: Setting, program: Step) -> Placements:
        """At random, among those that the setting requires."""
        if not setting.required:
            return self._aimed(free, count, setting, program)
        run = Run(self.stage, self._aimed(free, 3 * _SAMPLES, setting, program))
        fitting = np.flatnonzero(np.all([run(step).sure[:, 0] for step in setting.required], axis=0))
        if not len(fitting):
            raise Drop("no_clear_answer")
        return run.placements[fitting[:count]]

    def _aimed(self, free: Placements, count: int, setting: Setting, program: Step) -> Placements:
        """Where a mask is rare, half are moved so that one of the marks falls on it. The rest are quiet controls."""
        rng = setting.rng
        some = free[rng.randint(0, len(free), count)]
        some = replace(some, orientation=rng.randint(0, 8, count), patch=rng.randint(0, 8 * 3600, count))
        masks = [mask_of(self.stage, step) for step in setting.aim or measured_in(program)]
        rarest = min((mask.spots for mask in masks), key=len, default=np.empty((0, 2)))
        if not 0 < len(rarest) < _RARE_SHARE * np.prod(self.stage.shape) / SPOT_STEP_PX**2:
            return some
        aimed_marks = marks_in(program)[: None if setting.aim else 1]
        points = [one for marks in aimed_marks for one in marks.points]
        centres = np.array([np.reshape(one, (-1, 2)).mean(axis=0) for one in points], int)
        rows, columns = some.on_stage(*centres.T)
        mark, spots = (
            (np.arange(count), rng.randint(0, len(centres), count)),
            rarest[rng.randint(0, len(rarest), count)],
        )
        aimed = replace(some, x=some.x + spots[:, 1] - columns[mark], y=some.y + spots[:, 0] - rows[mark])
        moved = self.are_free(aimed)[: count // 2]
        some.x[moved], some.y[moved] = aimed.x[moved], aimed.y[moved]
        return some


def slide(views: Views, free: Placements, setting: Setting, program: Step) -> tuple[Step, Placements, Answer]:
    """The program with its marks settled, and its answers on many views, less those that are not worth asking."""
    stage, marks, condition = views.stage, marks_in(program)[-1], program.of[0]
    reasons = setting.format is not None
    if isinstance(condition, Step) and issubclass(kind_of(condition), Flags) and marks in setting.pools:
        is_scarce = reasons and len(marks.names) <= FEW
        run = Run(stage, views.drawn(free, _FOR_A_POOL * (1 + is_scarce), setting, program), reasons=reasons)
        program, placements = thinned(run, setting, program, marks)
    else:
        placements = views.drawn(free, _FOR_LINES if marks.shape == "line" else _SAMPLES, setting, program)
    return program, placements, _worth_asking(Run(stage, placements, reasons=reasons), program)


def photographed_views(
    views: Views, free: Placements, setting: Setting, program: Step
) -> Iterator[tuple[Step, Placements, Answer]]:
    """As `slide`, for dots that are shown by photographs: one view at a time, each with dots of its own."""
    run = Run(views.stage, views.drawn(free, _FOR_A_POOL, setting, program), reasons=True)
    for steps, placed in photographed(run, setting, program, marks_in(program)[-1]):
        with suppress(Drop):
            yield steps, placed, _worth_asking(Run(views.stage, placed, reasons=True), steps)


def _worth_asking(run: Run, program: Step) -> Answer:
    answer: Answer = run(program)
    if not answer.keys:
        raise Drop("no_clear_answer")
    keys = {number: key for number, key in answer.keys.items() if number not in answer.dull}
    if not keys:
        raise Drop("answer_too_plain")
    misled = (np.asarray(one.any(axis=1)) for one in misled_by_one_image(run, program))
    for is_misled in (*misled, *(has_enough(one, program) for one in decoys_in(run, program))):
        if not (keys := {number: key for number, key in keys.items() if is_misled[number]}):
            raise Drop("one_date_would_do")
    for shortcut in on_one_date(program):
        numbers = list(keys)
        guessed = Run(run.stage, run.placements[numbers], guessing=True)(shortcut).keys
        for place in (place for place, key in guessed.items() if are_alike(answer.rule, key, keys[numbers[place]])):
            del keys[numbers[place]]
        if not keys:
            raise Drop("one_date_would_do")
    return replace(answer, keys=keys)
