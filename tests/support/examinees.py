"""Simulated models that sit a simulated exam, for the leaderboard's tests and its benchmark.

It is not the model that `suspects` fits. Here a model weighs every answer by a noisy impression, and takes the best.
The truth gets a lift, by ability less difficulty. The noise is partly the question's, which misleads every model
alike, partly a family's, and partly the model's own. Weak models also favour a letter.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoexam.answers.items import Benchmark, Item
from geoexam.answers.predictions import Predictions
from geoexam.records import ShortAnswer

COUNT = ShortAnswer(kind="count")
LEVELS = ("easy", "medium", "hard")
TASKS, SIBLINGS, FAMILIES, COUNTS = 12, 4, 4, 12
"""The last third of the tasks ask for a count from 1 to `COUNTS`, and the rest have four options."""


@dataclass(frozen=True)
class World:
    models: int = 12
    sets: int = 500
    cities: int = 50
    city_spread: float = 0.3
    """Of difficulty between cities, and again of each model's ability between them."""
    shared_noise: float = 0.25
    """The share of the noise's variance that all models have in common. A family shares another 0.2."""
    hard: float = 0.1
    """The share of questions at which every model can only guess."""
    planted: float = 0.03
    """The share of keys that are wrong. They fall on hard questions too."""


@dataclass(frozen=True)
class Sitting:
    items: list[Item]
    picks: np.ndarray
    """Questions by models, from 0."""
    keys: np.ndarray
    is_planted: np.ndarray
    is_hard: np.ndarray

    @property
    def scores(self):
        return (self.picks == self.keys[:, None]).astype(float)

    @property
    def benchmark(self):
        return Benchmark("release", Path("simulated"), tuple(self.items))

    @property
    def predictions(self):
        """From `m00`, the weakest."""
        return {
            f"m{model:02}": Predictions(
                {item.id: _written(item.options, pick) for item, pick in zip(self.items, picks, strict=True)},
                {},
                Path(),
            )
            for model, picks in enumerate(self.picks.T)
        }


def _written(options, answer):
    return "ABCD"[answer] if options else str(answer + 1)


def simulate(world, seed):
    """The models and tasks are the same for every seed; the cities and questions are drawn anew."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    count, models = world.sets * SIBLINGS, world.models
    abilities = np.linspace(0, 2.5, models)
    by_task = fixed.normal(0, 0.4, (TASKS, 1)) + fixed.normal(0, 0.3, (TASKS, models))
    sets = np.arange(count) // SIBLINGS
    tasks, levels = sets % TASKS, sets // TASKS % len(LEVELS)
    sizes = rng.lognormal(0, 0.6, world.cities)
    cities = rng.choice(world.cities, world.sets, p=sizes / sizes.sum())[sets]
    by_city = world.city_spread * (rng.normal(size=(world.cities, 1)) + rng.normal(size=(world.cities, models)))
    by_set = rng.normal(0, 0.4, (world.sets, 1)) + rng.normal(0, 0.4, (world.sets, models))
    ease = 1.2 + 0.5 * (1 - levels) + rng.normal(0, 0.6, count)
    is_hard = rng.random(count) < world.hard
    lifts = (abilities + ease[:, None] + by_task[tasks] + by_city[cities] + by_set[sets]).clip(0) * ~is_hard[:, None]

    widths = np.where(tasks < TASKS * 2 // 3, SIBLINGS, COUNTS)
    truths = np.arange(count) % SIBLINGS * (widths // SIBLINGS) + rng.integers(widths // SIBLINGS)
    impressions = (
        np.sqrt(world.shared_noise) * rng.normal(size=(count, 1, COUNTS))
        + np.sqrt(0.2) * rng.normal(size=(count, FAMILIES, COUNTS))[:, np.arange(models) % FAMILIES]
        + np.sqrt(0.8 - world.shared_noise) * rng.normal(size=(count, models, COUNTS))
    )
    impressions[:, :, 0] += 0.8 * (1 - abilities / abilities.max())
    impressions[np.arange(count), :, truths] += lifts
    picks = np.where(np.arange(COUNTS) < widths[:, None, None], impressions, -np.inf).argmax(axis=2)

    is_planted = rng.random(count) < world.planted
    keys = (truths + is_planted * rng.integers(1, widths)) % widths
    items = []
    for row, key in enumerate(keys):
        options = ("lake", "field", "quarry", "harbour") if widths[row] == SIBLINGS else ()
        item = Item(
            f"{row:05}-{seed}",
            f"task_{tasks[row]:02}",
            "single_choice" if options else "short_answer",
            f"What lies at mark {sets[row]}?",
            options,
            siblings=f"set{sets[row]}",
            city=f"city-{cities[row]:02}",
            level=LEVELS[levels[row]],
            key=(_written(options, key),),
            rule=None if options else COUNT,
        )
        items.append(item)
    return Sitting(items, picks, keys, is_planted, is_hard)
