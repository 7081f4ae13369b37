"""How hard the models found each question, and whether the levels are in that order."""

from itertools import pairwise
from typing import Literal

import numpy as np

from geoexam.records import Record
from geoexam.scoring.marksheet import Interval, Marksheet
from geoexam.scoring.statistics import SIGNIFICANT, corrected


class LevelStep(Record):
    """From one level to the next, on the tasks that have both."""

    easier: str
    harder: str
    drop: float
    """Of the able models' mean score above chance, within a task."""
    interval: Interval
    p_corrected: float
    verdict: Literal["holds", "reversed", "unclear"]
    tasks: dict[str, float]
    """The drop in each."""


def difficulties(sheet: Marksheet) -> np.ndarray:
    """1 less the mean score of the models that replied; NaN where none did."""
    replies = sheet.replied.sum(axis=1)
    return 1 - sheet.scores.sum(axis=1) / np.where(replies, replies, np.nan)


def discriminations(sheet: Marksheet) -> np.ndarray:
    """Over the models that replied, the correlation of a question's scores with their means on all the others."""
    replied = sheet.replied
    others = (sheet.scores.sum(axis=0) - sheet.scores) / (replied.sum(axis=0) - 1).clip(1)
    counts = replied.sum(axis=1, keepdims=True)
    own, rest = (
        replied * (values - (values * replied).sum(axis=1, keepdims=True) / counts.clip(1))
        for values in (sheet.scores, others)
    )
    spread = np.sqrt((own**2).sum(axis=1) * (rest**2).sum(axis=1))
    return (own * rest).sum(axis=1) / np.where((spread > 1e-12) & (counts[:, 0] > 2), spread, np.nan)


def level_steps(sheet: Marksheet) -> list[LevelStep]:
    """Levels are compared within tasks and above chance, so that neither task nor format can pass for a level."""
    asked = sheet.part(np.flatnonzero(sheet.replied.any(axis=1)))
    levels = asked.rows_by("level")
    found = [_step(asked.part(levels[easier] + levels[harder]), easier, harder) for easier, harder in pairwise(levels)]
    steps = [step for step in found if step]
    return [
        step.model_copy(update={"p_corrected": p_value} | ({} if p_value < SIGNIFICANT else {"verdict": "unclear"}))
        for step, p_value in zip(steps, corrected([step.p_corrected for step in steps]).tolist(), strict=True)
    ]


def _step(sheet: Marksheet, easier: str, harder: str) -> LevelStep | None:
    """As if it were the only test, and significant."""
    mixed = [rows for rows in sheet.rows_by("task").values() if len({sheet.items[row].level for row in rows}) == 2]
    if not mixed:
        return None
    sheet = sheet.part(np.concatenate(mixed))
    above_chance = 1 - difficulties(sheet) - sheet.chance
    is_easier = np.array([item.level == easier for item in sheet.items])
    drops, pulls = {}, np.empty(len(is_easier))
    for task, rows in sheet.rows_by("task").items():
        sides = [np.array(rows)[is_easier[rows] == side] for side in (True, False)]
        drops[task] = float(above_chance[sides[0]].mean() - above_chance[sides[1]].mean())
        for side, sign in zip(sides, (1, -1), strict=True):
            pulls[side] = sign * (above_chance[side] - above_chance[rows].mean()) * len(rows) / len(side)
    # The mean of the pulls is the tasks' mean drop, weighted by their sizes.
    drop, low, high, p_value = (column.item() for column in sheet.clusters.differences(pulls[:, None]))
    verdict: Literal["holds", "reversed"] = "holds" if drop > 0 else "reversed"
    return LevelStep(
        easier=easier, harder=harder, drop=drop, interval=(low, high), p_corrected=p_value, verdict=verdict, tasks=drops
    )
