"""Runs the solvers, and tests them all together against random keys."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import computed_field

from geoexam.answers.items import Benchmark, Item, corners_of
from geoexam.qc.audit.lint import Fault, lint, missing_files
from geoexam.qc.audit.paper import Paper, papers_of, with_inferred_sets
from geoexam.qc.audit.solvers import Ask, solvers_for
from geoexam.records import Record
from geoexam.store import digest

LEVEL = 0.01
DRAWS = 1999
_CELLS_AT_ONCE = 1_000_000
_TAIL = 0.025
_LEAST_SPREAD = 2.0
"""In questions. Keeps one lucky hit, in a task where hits are rare, from outweighing every other task."""


class SolverResult(Record):
    score: float
    excess: float
    limit: float
    """The score above which it is flagged. It may be over 1 in a task that is too small to judge."""
    p_value: float
    """The share of random keys under which some solver, in some task, does as well."""
    flagged: bool


class TaskResult(Record):
    task: str
    format: str
    questions: int
    sets: int
    chance: float
    """For short answers, the score of the best constant reply."""
    best: str
    """The solver that lies farthest beyond what luck gives it."""
    excess: float
    """Of that solver's score over chance."""
    p_value: float
    flagged: bool
    solvers: dict[str, SolverResult]
    key_places: tuple[int, ...]
    """How often the first option is right, the second, and so on."""


class Audit(Record):
    questions: int
    seed: int
    draws: int = DRAWS
    level: float = LEVEL
    tasks: tuple[TaskResult, ...]
    """One for each format of each task."""
    unsolved: dict[str, int]
    """Questions, by task, that no solver was tried on, for want of a usable key."""
    lint: tuple[Fault, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flagged(self) -> list[str]:
        return sorted({result.task for result in self.tasks if result.flagged})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not (self.flagged or self.lint)


def audit_benchmark(benchmark: Benchmark, *, seed: int = 0, ask: Ask | None = None) -> Audit:
    """As `audit`, with what the benchmark's images and masks add."""
    items = [_measured(benchmark, item) for item in benchmark.items]
    if not any(item.siblings for item in items):
        items = with_inferred_sets(items)
    result = audit(items, seed=seed, ask=ask)
    return result.model_copy(update={"lint": (*result.lint, *missing_files(benchmark, items))})


def _measured(benchmark: Benchmark, item: Item) -> Item:
    from geoexam.answers.regions import mask_bounds, read_mask

    path = benchmark.file(item.key[0]) if item.kind.key_is_file and item.key else None
    mask = read_mask(path) if path else None
    bounds = None if mask is None else mask_bounds(mask)
    return replace(item, sizes=benchmark.sizes_of(item), corners=corners_of(bounds) if bounds else item.corners)


def audit(items: Sequence[Item], *, seed: int = 0, ask: Ask | None = None) -> Audit:
    """Flags a task by Westfall and Young's maximum statistic: sound questions are flagged in 1% of audits at most.

    `items` are in the order of their file. Masks are guessed by their `corners`, where they have them.
    """
    return Auditor(seed, ask).audit(items)


class Auditor:
    """Remembers each task's trial, so that a second audit works only on the tasks that have changed."""

    def __init__(self, seed: int, ask: Ask | None) -> None:
        self.seed, self.ask = seed, ask
        self._trials: dict[tuple[Item, ...], _Trial] = {}

    def audit(self, items: Sequence[Item]) -> Audit:
        trials = [self._trial(paper) for paper in papers_of(items)]
        drawn = (row[1:] for trial in trials for row in trial.strengths.values())
        luckiest = np.max([np.zeros(DRAWS), *drawn], axis=0)
        solved = Counter(item.task for trial in trials for item in trial.paper.items)
        return Audit(
            questions=len(items),
            seed=self.seed,
            tasks=tuple(trial.result(luckiest) for trial in trials),
            unsolved=Counter(item.task for item in items) - solved,
            lint=tuple(lint(items)),
        )

    def _trial(self, paper: Paper) -> "_Trial":
        key = tuple(paper.items)
        if key not in self._trials:
            self._trials[key] = _Trial(paper, _points(paper, self.seed, self.ask))
        return self._trials[key]


def _points(paper: Paper, seed: int, ask: Ask | None) -> dict[str, np.ndarray]:
    """What each solver earns in all: under the real keys, then under each draw."""
    solvers = solvers_for(paper, ask)
    rng = np.random.default_rng(int(digest(seed, paper.name), 16))
    step = max(16, _CELLS_AT_ONCE // paper.keys.size)
    earned = {name: [solve(paper.keys).sum(axis=0, dtype=float)] for name, solve in solvers.items()}
    for done in range(0, DRAWS, step):
        keys = paper.random_keys(rng, min(step, DRAWS - done))
        for name, solve in solvers.items():
            earned[name].append(solve(keys).sum(axis=0, dtype=float))
    # A task with nothing to learn from, such as a single question, still gets its row.
    return {name: np.concatenate(parts) for name, parts in earned.items()} or {
        "position": np.full(DRAWS + 1, paper.chance.sum(dtype=float))
    }


class _Trial:
    """Puts one task's solvers on the scale that all tasks share: 1 is the mean of a solver's luckiest draws."""

    def __init__(self, paper: Paper, points: dict[str, np.ndarray]) -> None:
        self.paper, self.points = paper, points
        self.expected = float(paper.chance.sum(dtype=float) if paper.is_choice else np.mean([*points.values()]))
        self.centres = dict.fromkeys(points, self.expected)
        if paper.is_open:
            # Knowing which keys a set has is no leak, as knowing a choice's options is none. That differs by solver.
            self.expected = float(paper.best_constant)
            self.centres = {name: max(float(row.mean()), self.expected) for name, row in points.items()}
        tails = {name: np.sort(row)[-int(_TAIL * len(row)) :].mean() for name, row in points.items()}
        self.spreads = {name: max(tail - self.centres[name], _LEAST_SPREAD) for name, tail in tails.items()}
        self.strengths = {name: (row - self.centres[name]) / self.spreads[name] for name, row in points.items()}

    def result(self, luckiest: np.ndarray) -> TaskResult:
        paper, count = self.paper, len(self.paper.items)
        bar = np.sort(luckiest)[-int(LEVEL * (DRAWS + 1))]
        solvers = {}
        for name, row in self.points.items():
            p_value = (1 + int((luckiest >= self.strengths[name][0] - 1e-6).sum())) / (DRAWS + 1)
            solvers[name] = SolverResult(
                score=round(row[0] / count, 4),
                excess=round((row[0] - self.expected) / count, 4) + 0.0,
                limit=round((self.centres[name] + bar * self.spreads[name]) / count, 4),
                p_value=p_value,
                flagged=p_value <= LEVEL,
            )
        best = max(solvers, key=lambda name: round(self.strengths[name][0], 4))
        return TaskResult(
            task=paper.name[0],
            format=paper.name[1],
            questions=count,
            sets=sum(len(rows) > 1 for rows in paper.members),
            chance=round(self.expected / count, 4),
            best=best,
            excess=solvers[best].excess,
            p_value=solvers[best].p_value,
            flagged=solvers[best].flagged,
            solvers=solvers,
            key_places=tuple(map(int, paper.keys[..., 0].sum(axis=0))) if paper.is_choice else (),
        )
