"""Error rates and agreement."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from scipy.special import betaincinv

from geoexam.records import Record


class Rate(Record):
    """The share of reviewed questions that were rejected or corrected, with its exact 95% interval."""

    errors: int
    reviewed: int
    rate: float
    low: float
    high: float


def upper_bound(errors: int, total: int, confidence: float = 0.95) -> float:
    """Clopper and Pearson's exact one-sided bound."""
    return 1.0 if errors >= total else float(betaincinv(errors + 1, total - errors, confidence))


def error_rate(errors: int, total: int) -> Rate | None:
    if not total:
        return None
    low, high = 1 - upper_bound(total - errors, total, 0.975), upper_bound(errors, total, 0.975)
    return Rate(errors=errors, reviewed=total, rate=round(errors / total, 4), low=round(low, 4), high=round(high, 4))


def krippendorff_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """For nominal values, given each unit's. None where no unit has two, or all values are the same."""
    totals: Counter[Hashable] = Counter()
    observed = 0.0
    for values in (Counter(unit) for unit in units if len(unit) > 1):
        totals += values
        observed += _unlike_pairs(values) / (values.total() - 1)
    expected = _unlike_pairs(totals)
    return round(1 - (totals.total() - 1) * observed / expected, 4) if expected else None


def _unlike_pairs(values: Counter[Hashable]) -> int:
    return values.total() ** 2 - sum(count**2 for count in values.values())
