"""The audit as a release uses it: audit, prune once, and judge what is left."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from geoexam.answers.items import Box, Item, corners_of, item_of
from geoexam.io.text import counted
from geoexam.qc.audit.auditing import Auditor
from geoexam.qc.audit.cues import OF_METADATA
from geoexam.qc.audit.glimpses import Glimpse
from geoexam.qc.audit.image_solvers import seen_papers
from geoexam.qc.audit.paper import Paper, Solver, papers_of, rows_by
from geoexam.qc.audit.results import Audit, SolverResult, TaskResult
from geoexam.qc.audit.solvers import Ask
from geoexam.records import Question, Record
from geoexam.store import digest

_FAULTS_OF_ONE_QUESTION = ("repeated_option", "key_not_offered", "no_key")
_PLAIN_GAIN = 0.75
"""Right answers beyond chance, over the root of the questions: one and a half standard errors, or more."""
_PARTS = {"text": "the text", "marks": "the marks", "date": "one date"}


class Pruning(Record):
    drop: dict[str, str]
    """Why each is left out, by id: `blind_audit`, `solved_by_thumbnail`, `helped_by_one_date` or a kind of lint."""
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
            audits = [self.after, *filter(None, [self.held_out])]
            parts = [words for seen, words in _PARTS.items() if any(one.flagged_for(seen) for one in audits)]
            return f"Solvers that see only {' or '.join(parts)} beat chance in {', '.join(self.leaking)}{pruned}."
        tried = counted(self.after.questions - sum(self.after.unsolved.values()), "question")
        level = f"at a significance level of {self.after.level:.0%} over all tasks"
        return f"No solver that sees only text, marks or one date beat chance on {tried}, {level}{pruned}."


def audit_and_prune(
    questions: Sequence[Question],
    *,
    seed: int = 0,
    ask: Ask | None = None,
    mask_bounds: Callable[[Question], Box] | None = None,
    glimpses: Mapping[str, Glimpse] | None = None,
) -> Pruning:
    """`questions` are in the order of the release. Sets are left out whole.

    Mask questions are audited if `mask_bounds` gives their boxes, and images if there are `glimpses` of them, by id.
    """
    items = [item_of(question) for question in questions]
    if mask_bounds:
        items = [
            replace(item, corners=corners_of(mask_bounds(question))) if item.kind.key_is_file else item
            for item, question in zip(items, questions, strict=True)
        ]
    return screen_items(items, seed=seed, ask=ask, glimpses=glimpses)


def screen_items(
    items: Sequence[Item], *, seed: int = 0, ask: Ask | None = None, glimpses: Mapping[str, Glimpse] | None = None
) -> Pruning:
    auditor = Auditor(seed, cache(ask) if ask else None, glimpses)
    before = auditor.audit(items)
    units = {item.id: item.unit for item in items}
    faults = [fault for fault in before.lint if fault.kind in _FAULTS_OF_ONE_QUESTION]
    reasons: dict[str, str] = {units[fault.question]: fault.kind for fault in faults if fault.question}
    reasons |= _not_hard(items, before, auditor.glimpses)
    flagged = {(result.task, result.format): result for result in before.tasks if result.flagged}
    judges: list[Item] = []
    for paper in papers_of(
        [item for item in items if (item.task, item.format) in flagged and item.unit not in reasons]
    ):
        guides, found = _guides(paper, seed), seen_papers(paper, auditor.glimpses)[0]
        # Of a few options, the sets that one date misses are missed by luck, and another solver answers them.
        for part in (paper, *found["marks"], *found["date"] * (not paper.is_choice)):
            _prune(part, flagged[paper.name], guides, auditor, reasons)
        judges += [item for item in paper.items if item.unit not in guides and item.unit not in reasons]
    while True:  # What is left of a family may be solved, though the whole of it was not.
        left, unseen = ([item for item in some if item.unit not in reasons] for some in (items, judges))
        after, held_out = auditor.audit(left) if reasons else before, auditor.audit(unseen) if flagged else None
        more = _not_hard(left, after, auditor.glimpses) | _helped_by_one_date(left, left, after, auditor)
        more |= _helped_by_one_date(left, unseen, held_out, auditor) if held_out else {}
        if not more:
            break
        reasons |= more
    # Where only a date was flagged, the text and marks have passed on all the questions, and are not tried twice.
    retried = {*before.flagged_for("text", "marks")} & {*(held_out.leaking if held_out else ())}
    return Pruning(
        drop={item.id: reasons[item.unit] for item in items if item.unit in reasons},
        leaking=tuple(sorted({*after.leaking, *retried})),
        before=before,
        held_out=held_out,
        after=after,
    )


def _not_hard(items: Sequence[Item], audit: Audit, glimpses: Mapping[str, Glimpse]) -> dict[str, str]:
    """A solved family goes whole. Picking out the questions that were guessed would keep only certain keys."""
    solved = {(one.task, one.format, one.family) for one in audit.thumbnails if one.solved and one.level == "hard"}
    return {
        item.unit: "solved_by_thumbnail"
        for item in items
        if item.level == "hard" and item.id in glimpses
        if (item.task, item.format, glimpses[item.id].arrangement.family) in solved
    }


def _helped_by_one_date(items: Sequence[Item], tried: Sequence[Item], audit: Audit, auditor: Auditor) -> dict[str, str]:
    """Where `audit` flags a date on `tried`, each family and level that it plainly helps with goes, one at least."""

    def kind(item: Item) -> tuple[object, ...]:
        look = auditor.glimpses.get(item.id)
        return item.task, item.format, item.level, look and look.arrangement.shows_dates and look.arrangement.family

    results = {(one.task, one.format): one for one in audit.tasks if one.flagged}
    helped: set[tuple[object, ...]] = set()
    for paper in papers_of([item for item in tried if (item.task, item.format) in results]):
        for part in seen_papers(paper, auditor.glimpses)[0]["date"]:
            outcomes, kinds = results[paper.name].solvers, rows_by(map(kind, part.items))
            for name, solve in auditor.solvers(part).items():
                if name in outcomes and outcomes[name].flagged:
                    excess = _excess(part, solve, outcomes[name])
                    gains = {kind(part.items[rows[0]]): excess[rows].sum() / len(rows) ** 0.5 for rows in kinds}
                    helped |= {one for one, gain in gains.items() if gain >= min(_PLAIN_GAIN, max(gains.values()))}
    return {item.unit: "helped_by_one_date" for item in items if helped and kind(item) in helped}


def _excess(paper: Paper, solve: Solver, outcome: SolverResult) -> np.ndarray:
    return np.asarray(solve(paper.keys)[:, 0] - (paper.chance if paper.is_choice else outcome.chance))


def _shuffled_sets(paper: Paper, *salt: object) -> list[list[int]]:
    return sorted(paper.members, key=lambda rows: digest(*salt, paper.items[rows[0]].unit))


def _guides(paper: Paper, seed: int) -> set[str]:
    """Half of the sets. Only they teach the solvers that prune, and say how much to prune."""
    return {paper.items[rows[0]].unit for rows in _shuffled_sets(paper, "guides", seed)[::2]}


def _prune(paper: Paper, result: TaskResult, guiding: set[str], auditor: Auditor, reasons: dict[str, str]) -> None:
    """For each flagged solver, adds to `reasons` that share of the sets it solves which brings the guides to chance.

    Dropping all that it solves would leave a leak the other way round.
    """
    guides = np.array([item.unit in guiding for item in paper.items])
    kept = np.array([item.unit not in reasons for item in paper.items])
    solvers = auditor.solvers(paper, guides)
    flagged = {name: outcome for name, outcome in result.solvers.items() if outcome.flagged and name in solvers}
    for name, outcome in sorted(flagged.items(), key=lambda pair: -pair[1].excess):
        excess = _excess(paper, solvers[name], outcome)
        if paper.is_open and outcome.sees == "text" and name not in OF_METADATA:
            excess[paper.is_perfect] = 0  # A balanced set gives its text nothing to go on.
        shuffled = _shuffled_sets(paper, name, auditor.seed)
        solved = [rows for rows in shuffled if kept[rows[0]] and excess[rows].sum() > 1e-4]
        surplus = sum(excess[rows].sum() for rows in solved if guides[rows[0]])
        share = max(excess[guides & kept].sum(), 0) / surplus if surplus else 0
        for half in (True, False):
            candidates = [rows for rows in solved if guides[rows[0]] == half]
            for rows in candidates[: math.ceil(share * len(candidates) - 1e-4)]:
                kept[rows], reasons[paper.items[rows[0]].unit] = False, "blind_audit"
