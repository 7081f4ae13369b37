"""Whether a leaderboard tells the truth, on simulated models: the wrong keys that it finds, and its intervals.

Usage: python -m benchmarks.leaderboard_truth [suspects] [intervals]
"""

import sys
from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from geoexam.scoring.leaderboard.ranking import leaderboard
from geoexam.scoring.statistics import SIGNIFICANT, Clusters, corrected
from tests.support.examinees import COUNTS, Sitting, World, simulate

USUAL = World()
EXAMS = 5
SITTINGS = 400


def by_majority(sitting: Sitting) -> set[int]:
    """One peer: most of the better half of the models give one other answer."""
    better = sitting.picks[:, np.argsort(-sitting.scores.sum(axis=0))[: max(3, sitting.picks.shape[1] // 2)]]
    votes = np.array([np.bincount(row, minlength=COUNTS) for row in better])
    return set(np.flatnonzero((2 * votes.max(axis=1) > better.shape[1]) & (votes.argmax(axis=1) != sitting.keys)))


def by_training(world: World, sittings: list[Sitting]) -> np.ndarray:
    """The other peer cheats: it learns from 48,000 questions of the same world whose planted keys it is told."""

    def features(sitting: Sitting) -> np.ndarray:
        wrong = sitting.picks != sitting.keys[:, None]
        votes = np.array(
            [np.bincount(row[mask], minlength=COUNTS) for row, mask in zip(sitting.picks, wrong, strict=True)]
        )
        camps, ranks = (~wrong, wrong & (sitting.picks == votes.argmax(axis=1)[:, None])), np.arange(world.models)
        others = [(votes > 0).sum(axis=1), votes.argmax(axis=1) == 0, [len(item.options) for item in sitting.items]]
        return np.column_stack([*(camp @ ranks**power for camp in camps for power in range(3)), *others])

    lesson = simulate(replace(world, sets=12_000), 99)
    learner = HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=12, random_state=0)
    return learner.fit(features(lesson), lesson.is_planted).predict_proba(np.vstack(list(map(features, sittings))))[
        :, 1
    ]


def by_leaderboard(sitting: Sitting) -> set[int]:
    suspects = set(leaderboard(sitting.benchmark, sitting.predictions).suspects)
    return {row for row, item in enumerate(sitting.items) if item.id in suspects}


def suspects() -> None:
    worlds = {
        "usual": USUAL,
        "30 models": replace(USUAL, models=30),
        "5 models": replace(USUAL, models=5),
        "errors unshared": replace(USUAL, shared_noise=0),
        "errors twice as shared": replace(USUAL, shared_noise=0.5),
        "30% hard": replace(USUAL, hard=0.3),
        "no wrong key": replace(USUAL, planted=0),
    }
    print(f"{EXAMS} exams of {4 * USUAL.sets:,} questions each")
    for name, world in worlds.items():
        sittings = [simulate(world, seed) for seed in range(100, 100 + EXAMS)]
        planted, hard = (np.concatenate([getattr(one, part) for one in sittings]) for part in ("is_planted", "is_hard"))
        scores = np.concatenate([one.scores for one in sittings]).mean(axis=0)
        print(f"{name}: models score {scores.min():.0%} to {scores.max():.0%}; {planted.sum()} keys planted")
        for method in (by_leaderboard, by_majority):
            named = np.concatenate([np.isin(np.arange(len(one.items)), list(method(one))) for one in sittings])
            found = (named & planted).sum()
            print(
                f"  {method.__name__:15}{named.sum():5} named; recall {found / max(planted.sum(), 1):4.0%} "
                f"({(named & planted & ~hard).sum() / max((planted & ~hard).sum(), 1):.0%} where models do not guess), "
                f"precision {found / max(named.sum(), 1):4.0%}; of the merely hard, {named[hard & ~planted].mean():.1%}"
            )
        if planted.any():
            hits = planted[np.argsort(-by_training(world, sittings))].cumsum()
            precise = hits >= 0.8 * np.arange(1, len(hits) + 1)
            print(
                f"  by_training    at best, recall {hits[precise].max(initial=0) / planted.sum():.0%} at precision 80%"
            )


def intervals() -> None:
    """The truth is the score on endless new cities. The peer takes every question as independent."""
    usual = replace(USUAL, models=6, sets=240, planted=0)
    worlds = {
        "50 cities": usual,
        "50 cities, all alike": replace(usual, city_spread=0),
        "50 cities, twice as unlike": replace(usual, city_spread=0.6),
        "10 cities": replace(usual, cities=10),
        "4 cities": replace(usual, cities=4),
        "10 cities, 144 questions": replace(usual, cities=10, sets=36),
    }
    print(f"Coverage in {SITTINGS} exams of {4 * usual.sets} questions, by {usual.models} models")
    for name, world in worlds.items():
        endless = replace(world, sets=9000, cities=9000)
        truth = np.mean([simulate(endless, 10_000 + seed).scores.mean(axis=0) for seed in range(10)], axis=0)
        first, second = np.triu_indices(world.models, 1)
        covered: dict[str, list[float]] = {"scores": [], "differences": [], "peer's scores": [], "false leads": []}
        for seed in range(SITTINGS):
            sitting = simulate(world, seed)
            scores, items = sitting.scores, sitting.items
            clusters = Clusters([item.unit for item in items], [item.city for item in items])
            for what, how in (("scores", clusters), ("peer's scores", Clusters([item.id for item in items]))):
                lows, highs = how.score_intervals(scores).T
                covered[what].append(np.mean((lows <= truth) & (truth <= highs)))
            gaps, true_gaps = scores[:, first] - scores[:, second], truth[first] - truth[second]
            found = clusters.differences(gaps)
            covered["differences"].append(np.mean((found.lows <= true_gaps) & (true_gaps <= found.highs)))
            covered["false leads"].append(
                (corrected(clusters.differences(gaps - true_gaps).p_values) < SIGNIFICANT).any()
            )
        print(f"  {name:28}" + "; ".join(f"{what} {np.mean(shares):.1%}" for what, shares in covered.items()))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["suspects", "intervals"]:
        {"suspects": suspects, "intervals": intervals}[part]()
