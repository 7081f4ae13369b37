"""Dozens of marks are never all clear by luck. So many more are laid, and those clear in every sibling are kept."""

from collections.abc import Iterator

import numpy as np

from geoexam.builders.programs.setting import CROWD, Setting, named
from geoexam.facts import Drop
from geoexam.programs.interpreter import OPERATIONS, Run, swapped
from geoexam.programs.operands import on_one_date
from geoexam.programs.stage import Placements
from geoexam.programs.values import Flags
from geoexam.records import Marks, Step

SIBLINGS = 4
_SELECTIONS_TRIED = 8
_LEAST_OF_A_CROWD = 0.7


def thinned(run: Run, setting: Setting, program: Step, marks: Marks) -> tuple[Step, Placements]:
    """The program with other marks from the same pool, and a view for each sibling."""
    pool, size, rng = setting.pools[marks], len(marks.points), setting.rng
    pooled = swapped(program, marks, pool)
    found: Flags = run(_condition(pooled))
    tempting = found.tempting
    if shortcuts := on_one_date(pooled):
        hasty = Run(run.stage, run.placements, guessing=True)
        tempting = np.any([hasty(_condition(one)).sure for one in shortcuts], axis=0) & ~found.possible
    # What each view should have some of. An easy question is not given the marks that need a close look.
    close = found.demanding & found.clear & (setting.level != "easy")
    wanted = [(found.sure, 1), (~found.possible, 0.4), (close & found.sure, 3), (close & ~found.sure, 3)]
    wanted += [] if tempting is None else [(tempting, 1.5)]
    views = list(_siblings(found, [kind for kind, _ in wanted], run.placements, size, rng))
    common = np.flatnonzero(found.clear[views].all(axis=0))
    least = round(size * _LEAST_OF_A_CROWD) if size >= CROWD else size
    if len(views) < 2 or len(common) < least:
        raise Drop("no_clear_answer")
    take = setting.spacer(pool, common.tolist(), size)
    kinds = [(kind[views][:, common], strength) for kind, strength in wanted]
    weights = [strength * kind / (kind.mean(axis=1, keepdims=True) + 0.02) for kind, strength in kinds]

    def selection() -> tuple[float, Marks]:
        wish = sum(rng.exponential(1, len(views)) @ one for one in weights)
        chosen = take(np.argsort(rng.exponential(1, len(common)) / wish**2))
        if len(chosen) < least:
            return 0, marks
        where = np.ix_(views, chosen)
        lures = None if tempting is None else tempting[where]
        part = Flags(named(pool, chosen), found.sure[where], found.possible[where], lures)
        answer = OPERATIONS[program.op].compute(run, part, *program.of[1:])
        distinct = {key for number, key in answer.keys.items() if number not in answer.dull}
        # Counts that lie close together cannot be told apart without counting.
        spread = np.ptp(part.sure.sum(axis=1)) / size if setting.has_options else 0
        return len(distinct) + (0 if lures is None else lures.any(axis=1).mean()) / 2 - spread, part.marks

    best = max((selection() for _ in range(_SELECTIONS_TRIED)), key=lambda one: one[0])[1]
    return swapped(program, marks, best), run.placements[views]


def _condition(program: Step) -> Step:
    assert isinstance(program.of[0], Step)
    return program.of[0]


def _siblings(
    found: Flags, wanted: list[np.ndarray], placements: Placements, size: int, rng: np.random.RandomState
) -> Iterator[int]:
    """Views that leave many marks clear in all of them, with enough of each wanted kind in each."""
    clear, enough = found.clear.astype(np.float32), max(2 * size, 12)
    common, is_open = np.ones(clear.shape[1], np.float32), found.sure.any(axis=1) & ~found.possible.all(axis=1)
    earlier: list[np.ndarray] = []
    for _ in range(SIBLINGS - (size >= CROWD)):
        if not is_open.any():
            return
        counts = [one @ common for one in wanted] + [clear @ (one * common) for one in earlier]
        score = sum(np.sqrt(np.minimum(one / enough, 1)) for one in counts)
        score += 3 * np.minimum(clear @ common / (8 * size), 1) + rng.uniform(0, 0.3, len(clear))
        yield (number := int(np.argmax(np.where(is_open, score, -1))))
        common *= clear[number]
        earlier += [one[number] for one in wanted]
        # Or the best next view would be this one again, hardly moved.
        is_open &= placements.orientation != placements.orientation[number]
