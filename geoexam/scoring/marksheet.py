"""Every model's mark on every question, as arrays that can be cut by task, level, city and the rest."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar, get_args

import numpy as np

from geoexam.answers.items import RESOLUTIONS, Benchmark, Item
from geoexam.answers.marking import Marker
from geoexam.answers.predictions import Predictions
from geoexam.errors import InputError
from geoexam.records import Level, Record
from geoexam.scoring.statistics import Clusters

Interval = tuple[float, float]
T = TypeVar("T")

BREAKDOWNS = {
    "dimension": "dimensions",
    "group": "groups",
    "task": "tasks",
    "format": "formats",
    "level": "levels",
    "city": "cities",
    "sensor": "sensors",
    "resolution": "resolutions",
    "split": "splits",
}
_IN_ORDER = {"level": get_args(Level), "resolution": tuple(RESOLUTIONS)}
_MARK = np.dtype([("score", float), ("iou", float), ("is_right", bool), ("status", object), ("answer", object)])


class Breakdowns(Record, Generic[T]):
    dimensions: dict[str, T]
    groups: dict[str, T]
    tasks: dict[str, T]
    formats: dict[str, T]
    levels: dict[str, T]
    """From easy to hard. A question with no level is in none of them."""
    cities: dict[str, T]
    sensors: dict[str, T]
    resolutions: dict[str, T] = {}
    splits: dict[str, T]

    def by(self, field: str) -> dict[str, T]:
        return getattr(self, BREAKDOWNS[field])


class Tally(Record):
    score: float
    """The mean over all questions, from 0 to 1. Unparsed and missing replies score 0."""
    interval: Interval
    questions: int
    points: float
    sets: int
    set_accuracy: float | None
    """The share of sibling sets in which every question is right."""
    box_iou: float | None
    mask_iou: float | None
    unparsed: int
    missing: int
    outages: int
    """Those of `missing` for which the predictions record an error."""
    score_of_replied: float | None
    """The mean over the questions that are not missing."""
    chance: float = 0.0
    macro: float = 0.0
    """The mean of the tasks' scores."""
    macro_interval: Interval = (0.0, 1.0)
    macro_chance: float = 0.0


@dataclass(frozen=True)
class Examinee:
    name: str
    predictions: Predictions
    marker: Marker

    def unknown_ids(self, items: Sequence[Item]) -> int:
        """How many predictions match no question. A file that has none for these questions is refused."""
        given, benchmark = {*self.predictions.responses, *self.predictions.outages}, self.marker.benchmark
        strangers = given - {item.id for item in benchmark.items}
        if not given:
            raise InputError(
                f"There is no prediction in {self.name}. Check that the run finished, and that this is its file."
            )
        if strangers == given:
            raise InputError(
                f"No prediction in {self.name} is for a question of {benchmark.folder}: theirs have ids like "
                f"{min(given)!r}, and its own like {benchmark.items[0].id!r}. Name the release that was asked."
            )
        if given.isdisjoint(item.id for item in items):
            raise InputError(
                f"No prediction in {self.name} is for the chosen questions. Give the --split and --level of its run."
            )
        return len(strangers)


@dataclass(frozen=True)
class Marksheet:
    items: Sequence[Item]
    marks: np.ndarray
    """A row for each item and a column for each examinee, with the fields of `_MARK`."""
    chance: np.ndarray
    set_sizes: Mapping[str | None, int]
    """In the whole benchmark."""

    @property
    def scores(self) -> np.ndarray:
        return self.marks["score"]

    @cached_property
    def replied(self) -> np.ndarray:
        return (self.marks["status"] == "answered") | (self.marks["status"] == "unparsed")

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters([item.unit for item in self.items], [item.city for item in self.items])

    def part(self, rows: Sequence[int] | np.ndarray) -> "Marksheet":
        return Marksheet([self.items[row] for row in rows], self.marks[rows], self.chance[rows], self.set_sizes)

    def of_examinees(self, columns: Sequence[int]) -> "Marksheet":
        return Marksheet(self.items, self.marks[:, list(columns)], self.chance, self.set_sizes)

    def rows_by(self, field: str) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, item in enumerate(self.items):
            if name := getattr(item, field):
                rows[name].append(row)
        return {name: rows[name] for name in _IN_ORDER.get(field) or sorted(rows) if name in rows}

    def parts_by(self, field: str) -> dict[str, "Marksheet"]:
        return {name: self.part(rows) for name, rows in self.rows_by(field).items()}

    def tallies(self) -> list[Tally]:
        """One for each examinee."""
        scores, status, formats = self.scores, self.marks["status"], self.rows_by("format")
        tasks = list(self.rows_by("task").values())
        macro = np.mean([scores[rows].mean(axis=0) for rows in tasks], axis=0)
        weighted = np.empty(scores.shape)  # Its mean is the macro average, and it varies as that does.
        for rows in tasks:
            weighted[rows] = macro + (scores[rows] - scores[rows].mean(axis=0)) * len(scores) / len(rows) / len(tasks)
        # A set that spans two cities or sensors counts towards the set accuracy of neither.
        sets = [rows for name, rows in self.rows_by("siblings").items() if self._is_whole(name, rows)]
        all_right = np.array([self.marks["is_right"][rows].all(axis=0) for rows in sets]).reshape(-1, len(macro))
        intervals, macro_intervals = map(self.clusters.score_intervals, (scores, weighted))
        return [
            Tally(
                score=scores[:, column].mean(),
                interval=intervals[column].tolist(),
                questions=len(scores),
                points=scores[:, column].sum(),
                sets=len(sets),
                set_accuracy=_mean(all_right[:, column]),
                box_iou=_mean(self.marks["iou"][formats.get("box", []), column]),
                mask_iou=_mean(self.marks["iou"][formats.get("mask", []), column]),
                unparsed=int((status[:, column] == "unparsed").sum()),
                missing=int((~self.replied[:, column]).sum()),
                outages=int((status[:, column] == "outage").sum()),
                score_of_replied=_mean(scores[self.replied[:, column], column]),
                chance=self.chance.mean(),
                macro=macro[column],
                macro_interval=macro_intervals[column].tolist(),
                macro_chance=np.mean([self.chance[rows].mean() for rows in tasks]),
            )
            for column in range(len(macro))
        ]

    def broken_down(self) -> list[dict[str, dict[str, Tally]]]:
        """The fields of `Breakdowns`, for each examinee."""
        tallies = {
            plural: {name: part.tallies() for name, part in self.parts_by(field).items()}
            for field, plural in BREAKDOWNS.items()
        }
        return [
            {plural: {name: each[column] for name, each in parts.items()} for plural, parts in tallies.items()}
            for column in range(self.marks.shape[1])
        ]

    def _is_whole(self, siblings: str, rows: Sequence[int]) -> bool:
        return len(rows) == self.set_sizes.get(siblings)


def mark_all(benchmark: Benchmark, items: Sequence[Item], examinees: Sequence[Examinee]) -> Marksheet:
    marks = np.empty((len(items), len(examinees)), _MARK)
    for row, item in enumerate(items):
        for column, examinee in enumerate(examinees):
            mark = examinee.marker.mark(item, examinee.predictions)
            marks[row, column] = mark.score, mark.iou, mark.is_right, mark.status, mark.answer
    chance = _chances(benchmark, items, examinees[0].marker)
    return Marksheet(items, marks, chance, Counter(item.siblings for item in benchmark.items))


def _chances(benchmark: Benchmark, items: Sequence[Item], marker: Marker) -> np.ndarray:
    """Measured on all the keys of a task, since in a few of them some one reply always does well."""
    papers: dict[tuple[str, ...], list[Item]] = {(item.task, item.format, item.family): [] for item in items}
    for item in benchmark.items:
        if item.has_key and (paper := (item.task, item.format, item.family)) in papers:
            papers[paper].append(item)
    chance = {
        item.id: value
        for some in papers.values()
        for item, value in zip(some, some[0].kind.chance(some, marker), strict=True)
    }
    return np.array([chance[item.id] for item in items])


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
