"""Intervals and tests for scores that are not independent: siblings go together, and so may a city's questions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

SIGNIFICANT = 0.05
_ENOUGH_FREEDOM = 5
"""Six cities of one size have it, and about eight of unequal sizes."""


class Differences(NamedTuple):
    """One of each for every column. An interval leaves out 0 exactly when its p-value is under 0.05."""

    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    p_values: np.ndarray


class _Partition:
    def __init__(self, labels: Sequence[str]) -> None:
        index = np.unique(labels, return_inverse=True)[1]
        self.members = sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))))
        self.shares = np.bincount(index) / len(index)

    def __len__(self) -> int:
        return len(self.shares)

    def variance(self, residuals: np.ndarray) -> np.ndarray:
        """Of each column's mean, by Bell and McCaffrey's correction for few and unequal clusters."""
        return (1 / (1 - self.shares)) @ (self.members @ residuals) ** 2 / len(residuals) ** 2

    @property
    def freedom(self) -> float:
        """One less than the number of clusters if they are of one size, and fewer if they are not."""
        pulls = self.shares**2 / (1 - self.shares)
        return float(1 / ((self.shares**2).sum() + pulls.sum() ** 2 - (pulls**2).sum()))


class Clusters:
    """The set and city of each row. Each method takes a row for each question, and a column for each model or pair."""

    def __init__(self, sets: Sequence[str], cities: Sequence[str | None] | None = None) -> None:
        places = [city or unit for unit, city in zip(sets, cities or sets, strict=True)]
        self._sets, self._cities = _Partition(sets), _Partition(places)
        self._sets_in_cities = _Partition([f"{unit}\n{place}" for unit, place in zip(sets, places, strict=True)])

    def _spread(self, values: np.ndarray, added: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each mean, and its degrees of freedom.

        It is the variance between sets, plus what cities differ by beyond that. With enough cities, that is the usual
        variance between clusters. A few cities would make every such interval useless, so they widen it only as far as
        they are seen to differ, and never narrow it.
        """
        residuals = values - values.mean(axis=0)
        of_sets = self._sets.variance(residuals) + added + 1e-18
        if len(self._cities) < 2:
            return of_sets, np.full_like(of_sets, self._sets.freedom)
        of_cities = self._cities.variance(residuals) - self._sets_in_cities.variance(residuals)
        if self._cities.freedom >= _ENOUGH_FREEDOM:
            return of_sets + of_cities.clip(-of_sets / 2), np.full_like(of_sets, self._cities.freedom)
        of_cities = of_cities.clip(0)
        doubt = of_sets**2 / self._sets.freedom + of_cities**2 / self._cities.freedom  # Satterthwaite's.
        return of_sets + of_cities, ((of_sets + of_cities) ** 2 / doubt).clip(max=_ENOUGH_FREEDOM)

    def score_intervals(self, scores: np.ndarray) -> np.ndarray:
        """Wilson's 95% intervals, at the number of independent questions that would vary as much as these do."""
        mean = scores.mean(axis=0).clip(0, 1)
        count, freedom = np.full_like(mean, len(self._sets)), np.full_like(mean, np.inf)
        if len(self._sets) > 1:
            variance, measured = self._spread(scores)
            varies = mean * (1 - mean) > 1e-12
            count = np.where(varies, (mean * (1 - mean) / variance).clip(1, len(scores)), count)
            freedom = np.where(varies, measured, freedom)
        pull = stdtrit(freedom, 1 - SIGNIFICANT / 2) ** 2 / count
        centre, half = (mean + pull / 2) / (1 + pull), np.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        return np.stack([(centre - half).clip(0, mean), (centre + half).clip(mean, 1)], axis=1)

    def differences(self, values: np.ndarray) -> Differences:
        """Student's test and interval for each column's mean, from one standard error."""
        means = values.mean(axis=0)
        if len(self._sets) < 2:
            return Differences(means, np.full_like(means, -1), np.ones_like(means), np.ones_like(means))
        # Where few sets differ, their spread is too small to trust. Two more are imagined, one each way, as in
        # Bonett and Price's interval for paired proportions.
        squares = (self._sets.members @ values) ** 2
        differing = (squares > 1e-18).sum(axis=0)
        typical = np.where(differing, squares.sum(axis=0) / differing.clip(1), (len(values) / len(self._sets)) ** 2)
        variance, freedom = self._spread(values, 2 * typical / len(values) ** 2)
        half = stdtrit(freedom, 1 - SIGNIFICANT / 2) * np.sqrt(variance)
        p_values = 2 * stdtr(freedom, -np.abs(means) / np.sqrt(variance))
        return Differences(means, (means - half).clip(-1, means), (means + half).clip(means, 1), p_values)


def corrected(p_values: np.ndarray | Sequence[float]) -> np.ndarray:
    """By Holm's method, for the number of tests. The shape is kept."""
    flat = np.ravel(p_values)
    order = flat.argsort()
    result = np.empty(len(flat))
    result[order] = np.maximum.accumulate(flat[order] * np.arange(len(flat), 0, -1)).clip(max=1)
    return result.reshape(np.shape(p_values))


def score_interval(scores: Sequence[float], sets: Sequence[str]) -> tuple[float, float]:
    low, high = Clusters(sets).score_intervals(_column(scores))[0].tolist()
    return low, high


def difference_interval(differences: Sequence[float], sets: Sequence[str]) -> tuple[float, float]:
    found = Clusters(sets).differences(_column(differences))
    return found.lows.item(), found.highs.item()


def difference_p_value(differences: Sequence[float], sets: Sequence[str]) -> float:
    return Clusters(sets).differences(_column(differences)).p_values.item()


def _column(values: Sequence[float]) -> np.ndarray:
    return np.array(values, float)[:, None]
