"""What a leaderboard holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geoexam.answers.items import Benchmark
from geoexam.records import Record
from geoexam.scoring.conventions import ConventionHint
from geoexam.scoring.leaderboard.difficulty import LevelStep
from geoexam.scoring.leaderboard.suspects import Suspicion
from geoexam.scoring.marksheet import BREAKDOWNS, Breakdowns, Examinee, Interval, Marksheet, Tally
from geoexam.scoring.statistics import SIGNIFICANT, Differences, corrected
from geoexam.settings.scoring import ScoringSettings

OVERALL = "overall"
HUMANS = "Humans"


class Entrant(Breakdowns[Tally], Tally):
    name: str
    overall: float
    """The same as `score`."""
    rank: int | None = None
    """1 more than the number of models that are really better. People have none."""
    unknown_ids: int = 0
    settings: ScoringSettings | None = None
    hint: ConventionHint | None = None

    def tallies_by(self, field: str) -> dict[str, Tally]:
        return {OVERALL: self} if field == OVERALL else self.by(field)


class Lead(Record):
    """One model's score less that of a model below it."""

    model: str
    other: str
    difference: float
    interval: Interval
    p_value: float
    p_corrected: float
    """For all the pairs of models."""
    is_real: bool


class Leaderboard(Record):
    questions: int
    models: tuple[Entrant, ...]
    """The best first."""
    humans: Entrant | None
    """Everyone's answers together, on the questions that they were asked."""
    differences: tuple[Lead, ...]
    level_steps: tuple[LevelStep, ...]
    suspects: tuple[str, ...]
    """The ids of questions whose keys look wrong, the likeliest first."""
    suspicions: tuple[Suspicion, ...]
    notes: tuple[str, ...]

    @property
    def entrants(self) -> list[Entrant]:
        return [*self.models, *([self.humans] if self.humans else [])]

    @property
    def fields(self) -> list[str]:
        """The breakdowns that the questions have."""
        return [field for field in BREAKDOWNS if self.models[0].by(field)]


@dataclass(frozen=True)
class PairTests:
    """Every pair of models on one group of questions. In each pair, `first` is the higher on the leaderboard."""

    first: np.ndarray
    second: np.ndarray
    found: Differences
    p_corrected: np.ndarray

    @classmethod
    def of(cls, parts: dict[str, Marksheet]) -> dict[str, "PairTests"]:
        """For each row of one breakdown, corrected as one family."""
        first, second = np.triu_indices(next(iter(parts.values())).marks.shape[1], 1)
        found = [part.clusters.differences(part.scores[:, first] - part.scores[:, second]) for part in parts.values()]
        p_values = corrected(np.array([one.p_values for one in found]))
        return {name: cls(first, second, one, ps) for name, one, ps in zip(parts, found, p_values, strict=True)}

    def leads(self, names: Sequence[str]) -> list[Lead]:
        columns = (column.tolist() for column in (self.first, self.second, *self.found, self.p_corrected))
        return [
            Lead(
                model=names[first],
                other=names[second],
                difference=mean,
                interval=(low, high),
                p_value=p_value,
                p_corrected=p_corrected,
                is_real=p_corrected < SIGNIFICANT,
            )
            for first, second, mean, low, high, p_value, p_corrected in zip(*columns, strict=True)
        ]

    def ranks(self, models: int) -> list[int]:
        losers = np.where(self.found.means > 0, self.second, self.first)[self.p_corrected < SIGNIFICANT]
        return (1 + np.bincount(losers, minlength=models)).tolist()


@dataclass(frozen=True)
class Findings:
    """A leaderboard with all that its files are written from."""

    board: Leaderboard
    benchmark: Benchmark
    examinees: Sequence[Examinee]
    """The models in the leaderboard's order, and then each person."""
    sheet: Marksheet
    """With a column for each of the examinees."""
    tests: dict[str, dict[str, PairTests]]
    """By `OVERALL` or a breakdown, and then by its rows."""

    @property
    def models_sheet(self) -> Marksheet:
        return self.sheet.of_examinees(range(len(self.board.models)))

    def ranks(self, field: str) -> dict[str, list[int]]:
        return {name: tests.ranks(len(self.board.models)) for name, tests in self.tests[field].items()}
