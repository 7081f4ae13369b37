"""Runs the solvers, and tests them all together against random keys."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from geoexam.answers.items import Benchmark, Item, corners_of
from geoexam.qc.audit.glimpses import OF_A_DATE, OF_MARKS, THUMBNAIL, Glimpse, glimpses_of
from geoexam.qc.audit.image_solvers import SeenPaper, seen_papers, solvers_on
from geoexam.qc.audit.lint import lint, missing_files
from geoexam.qc.audit.paper import Paper, Solver, papers_of, with_inferred_sets
from geoexam.qc.audit.results import DRAWS, LEVEL, Audit, SolverResult, TaskResult, ThumbnailResult
from geoexam.qc.audit.solvers import Ask, solvers_for
from geoexam.store import digest

_CELLS_AT_ONCE = 1_000_000
_TAIL = 0.025
_LEAST_SPREAD = 2.0
"""In questions. Keeps one lucky hit, in a task where hits are rare, from outweighing every other task."""


def audit_benchmark(benchmark: Benchmark, *, seed: int = 0, ask: Ask | None = None) -> Audit:
    """As `audit`, with what the benchmark's images and masks add."""
    items = [_measured(benchmark, item) for item in benchmark.items]
    if not any(item.siblings for item in items):
        items = with_inferred_sets(items)
    result = Auditor(seed, ask, glimpses_of(benchmark)).audit(items)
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

    def __init__(self, seed: int, ask: Ask | None, glimpses: Mapping[str, Glimpse] | None = None) -> None:
        self.seed, self.ask, self.glimpses = seed, ask, glimpses or {}
        self._trials: dict[tuple[object, ...], _Trial] = {}

    def audit(self, items: Sequence[Item]) -> Audit:
        papers = papers_of(items)
        parts = [seen_papers(paper, self.glimpses) for paper in papers]
        blind = [self._trial(paper) for paper in papers]
        sighted = [[self._trial(one) for one in (*found["marks"], *found["date"])] for found, _ in parts]
        # Each kind has its own bar. The few that see images could not be heard among hundreds that see text.
        _judge_together(blind)
        _judge_together([trial for trials in sighted for trial in trials])
        unasked = {} if self.ask else {"language_model": "no model was named"}
        solved = Counter(item.task for paper in papers for item in paper.items)
        return Audit(
            questions=len(items),
            seed=self.seed,
            tasks=tuple(
                _task_result(trial, others, reasons | unasked)
                for trial, others, (_, reasons) in zip(blind, sighted, parts, strict=True)
            ),
            unsolved=Counter(item.task for item in items) - solved,
            lint=tuple(lint(items)),
            thumbnails=tuple(self._thumbnail(one) for found, _ in parts for one in found[THUMBNAIL]),
        )

    def _thumbnail(self, paper: SeenPaper) -> ThumbnailResult:
        """Most fall far short, and need no draws."""
        first, count = paper.items[0], len(paper.items)
        chance = paper.chance.mean() if paper.is_choice else paper.best_constant / count if paper.is_open else 0
        score, halfway = solvers_on(paper)[THUMBNAIL](paper.keys).mean(), (1 + chance) / 2
        points = self._trial(paper).points[THUMBNAIL] if score >= halfway else None
        return ThumbnailResult(
            task=first.task,
            format=first.format,
            level=first.level,
            family=paper.glimpses[0].arrangement.family,
            questions=count,
            chance=round(float(chance), 4),
            score=round(float(score), 4),
            limit=round(float(halfway), 4),
            solved=points is not None and points[0] > points[1:].max() + 1e-3,
        )

    def solvers(self, paper: Paper, teachers: np.ndarray | None = None) -> dict[str, Solver]:
        return solvers_on(paper, teachers) if isinstance(paper, SeenPaper) else solvers_for(paper, self.ask, teachers)

    def _trial(self, paper: Paper) -> "_Trial":
        key = (*paper.items, isinstance(paper, SeenPaper) and paper.solvers)
        if key not in self._trials:
            self._trials[key] = _Trial(paper, _points(paper, self.seed, self.solvers(paper)))
        return self._trials[key]


def _points(paper: Paper, seed: int, solvers: Mapping[str, Solver]) -> dict[str, np.ndarray]:
    """What each solver earns in all: under the real keys, then under each draw."""
    rng = np.random.default_rng(int(digest(seed, paper.name), 16))
    step = max(16, _CELLS_AT_ONCE // paper.cells)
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

    luckiest: np.ndarray
    """Under each draw, the greatest strength among the trials that are judged with this one."""

    def __init__(self, paper: Paper, points: dict[str, np.ndarray]) -> None:
        self.paper, self.points = paper, points
        self.expected = float(paper.chance.sum(dtype=float) if paper.is_choice else np.mean([*points.values()]))
        self.centres = dict.fromkeys(points, self.expected)
        if paper.is_open:
            self.expected = float(paper.best_constant)
        if paper.is_open or isinstance(paper, SeenPaper):
            # Knowing which keys a set has is no leak, as knowing a choice's options is none. That differs by solver.
            self.centres = {name: max(float(row.mean()), self.expected) for name, row in points.items()}
        tails = {name: np.sort(row)[-int(_TAIL * len(row)) :].mean() for name, row in points.items()}
        self.spreads = {name: max(tail - self.centres[name], _LEAST_SPREAD) for name, tail in tails.items()}
        self.strengths = {name: (row - self.centres[name]) / self.spreads[name] for name, row in points.items()}

    def result(self, name: str) -> SolverResult:
        count, earned = len(self.paper.items), self.points[name][0]
        bar = np.sort(self.luckiest)[-int(LEVEL * (DRAWS + 1))]
        p_value = (1 + int((self.luckiest >= self.strengths[name][0] - 1e-6).sum())) / (DRAWS + 1)
        return SolverResult(
            score=round(earned / count, 4),
            excess=round((earned - self.expected) / count, 4) + 0.0,
            limit=round((self.centres[name] + bar * self.spreads[name]) / count, 4),
            p_value=p_value,
            flagged=p_value <= LEVEL,
            sees="marks" if name in OF_MARKS else "date" if name in OF_A_DATE else "text",
            questions=count,
            chance=round(self.expected / count, 4),
        )


def _judge_together(trials: Sequence[_Trial]) -> None:
    luckiest = np.max([np.zeros(DRAWS), *(row[1:] for trial in trials for row in trial.strengths.values())], axis=0)
    for trial in trials:
        trial.luckiest = luckiest


def _task_result(blind: _Trial, sighted: Sequence[_Trial], not_tried: dict[str, str]) -> TaskResult:
    paper, trials = blind.paper, {name: trial for trial in (blind, *sighted) for name in trial.points}
    solvers = {name: trial.result(name) for name, trial in trials.items()}
    best = max(solvers, key=lambda name: (solvers[name].flagged, round(trials[name].strengths[name][0], 4)))
    return TaskResult(
        task=paper.name[0],
        format=paper.name[1],
        questions=len(paper.items),
        sets=sum(len(rows) > 1 for rows in paper.members),
        chance=round(blind.expected / len(paper.items), 4),
        best=best,
        excess=solvers[best].excess,
        p_value=solvers[best].p_value,
        flagged=solvers[best].flagged,
        solvers=solvers,
        key_places=tuple(map(int, paper.keys[..., 0].sum(axis=0))) if paper.is_choice else (),
        not_tried=not_tried,
    )
