"""The audit as a release uses it: audit, prune once, and judge what is left."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from geoexam.answers.items import Box, Item, corners_of, item_of
from geoexam.io.text import counted
from geoexam.qc.audit.auditing import Audit, Auditor, TaskResult
from geoexam.qc.audit.cues import OF_METADATA
from geoexam.qc.audit.paper import Paper, papers_of
from geoexam.qc.audit.solvers import Ask, solvers_for
from geoexam.records import Question, Record
from geoexam.store import digest

_FAULTS_OF_ONE_QUESTION = ("repeated_option", "key_not_offered", "no_key")


class Pruning(Record):
    drop: dict[str, str]
    """The reason, by id, for each question to leave out: `blind_audit`, or a kind of lint. Sets go whole."""
    leaking: tuple[str, ...]
    """Tasks that can still be answered blind once those are gone."""
    before: Audit
    held_out: Audit | None
    """Of the pruned tasks' remaining questions that did not guide the pruning. None if nothing was flagged."""
    after: Audit
    """Of all that remains."""

    @property
    def passed(self) -> bool:
        return not self.leaking

    @property
    def summary(self) -> str:
        pruned = f" after {counted(len(self.drop), 'question')} had been left out" if self.drop else ""
        if self.leaking:
            return f"Text-only solvers beat chance in {', '.join(self.leaking)}{pruned}."
        tried = self.after.questions - sum(self.after.unsolved.values())
        level = f"at {self.after.level:.0%} over all tasks and solvers"
        return f"No text-only solver beat chance on {counted(tried, 'question')}, {level}{pruned}."


def audit_and_prune(
    questions: Sequence[Question],
    *,
    seed: int = 0,
    ask: Ask | None = None,
    mask_bounds: Callable[[Question], Box] | None = None,
) -> Pruning:
    """`questions` are in the order of the release. Mask questions are audited if `mask_bounds` gives their boxes."""
    items = [item_of(question) for question in questions]
    if mask_bounds:
        items = [
            replace(item, corners=corners_of(mask_bounds(question))) if item.kind.key_is_file else item
            for item, question in zip(items, questions, strict=True)
        ]
    return screen_items(items, seed=seed, ask=ask)


def screen_items(items: Sequence[Item], *, seed: int = 0, ask: Ask | None = None) -> Pruning:
    ask = cache(ask) if ask else None
    audit = Auditor(seed, ask).audit
    before = audit(items)
    units = {item.id: item.unit for item in items}
    faults = [fault for fault in before.lint if fault.kind in _FAULTS_OF_ONE_QUESTION]
    reasons: dict[str, str] = {units[fault.question]: fault.kind for fault in faults if fault.question}
    flagged = {(result.task, result.format): result for result in before.tasks if result.flagged}
    judges: list[Item] = []
    for paper in papers_of(
        [item for item in items if (item.task, item.format) in flagged and item.unit not in reasons]
    ):
        guides = _guides(paper, seed)
        kept = _prune(paper, flagged[paper.name], guides, seed, ask)
        reasons |= {item.unit: "blind_audit" for item, keep in zip(paper.items, kept, strict=True) if not keep}
        judges += [item for item, judge in zip(paper.items, kept & ~guides, strict=True) if judge]
    held_out = audit(judges) if flagged else None
    after = audit([item for item in items if item.unit not in reasons]) if reasons else before
    return Pruning(
        drop={item.id: reasons[item.unit] for item in items if item.unit in reasons},
        leaking=tuple(sorted({*after.flagged, *(held_out.flagged if held_out else ())})),
        before=before,
        held_out=held_out,
        after=after,
    )


def _shuffled_sets(paper: Paper, *salt: object) -> list[list[int]]:
    return sorted(paper.members, key=lambda rows: digest(*salt, paper.items[rows[0]].unit))


def _guides(paper: Paper, seed: int) -> np.ndarray:
    """Half of the sets. Only they teach the solvers that prune, and say how much to prune."""
    guides = np.zeros(len(paper.items), bool)
    for rows in _shuffled_sets(paper, "guides", seed)[::2]:
        guides[rows] = True
    return guides


def _prune(paper: Paper, result: TaskResult, guides: np.ndarray, seed: int, ask: Ask | None) -> np.ndarray:
    """For each flagged solver, drops that share of the sets it solves which would bring the guides to chance.

    Dropping all that it solves would leave a leak the other way round.
    """
    kept = np.ones(len(paper.items), bool)
    solvers = solvers_for(paper, ask, teachers=guides)
    chance = paper.chance if paper.is_choice else result.chance
    names = [name for name, outcome in result.solvers.items() if outcome.flagged and name in solvers]
    for name in sorted(names, key=lambda name: -result.solvers[name].excess):
        excess = solvers[name](paper.keys)[:, 0] - chance
        if paper.is_open and name not in OF_METADATA:  # A balanced set gives its text nothing to go on.
            excess[paper.is_perfect] = 0
        solved = [rows for rows in _shuffled_sets(paper, name, seed) if kept[rows[0]] and excess[rows].sum() > 1e-4]
        surplus = sum(excess[rows].sum() for rows in solved if guides[rows[0]])
        share = max(excess[guides & kept].sum(), 0) / surplus if surplus else 0
        for half in (True, False):
            candidates = [rows for rows in solved if guides[rows[0]] == half]
            for rows in candidates[: math.ceil(share * len(candidates) - 1e-4)]:
                kept[rows] = False
    return kept
