"""Finds the same ground on mosaics of other dates.

Dates are laid on each other at the nearest whole pixel. None is resampled, so adding a date changes no other's pixels.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from geoexam.builders.framing import chip_sides, shuffled_windows
from geoexam.builders.site import Site
from geoexam.facts import Drop
from geoexam.geo import bands, quality
from geoexam.geo.registration import shift_between
from geoexam.io import dates
from geoexam.sources.mosaic.windows import Mosaic, Window

MAX_SHIFT_PX = 1.5
"""Sure change is three pixels wide, so the sliver that such a shift leaves along an edge is never taken for it."""
_SAME_GRID_PX = 0.01
_SEASON_DAYS, _NEXT_YEAR_DAYS, _LEAST_YEARS = 45, 240, 4

_paired: WeakKeyDictionary[Site, tuple[list[list[Mosaic]], Counter[str]]] = WeakKeyDictionary()


def series_of(site: Site) -> list[list[Mosaic]]:
    """Dated true-colour mosaics of one ground and pixel size, each series in order of date.

    No two of a series lie more than `MAX_SHIFT_PX` apart once `same_ground`, or a stage, has laid them on each other.
    """
    return _pairing(site)[0]


def trends_of(site: Site) -> list[list[Mosaic]]:
    """As `series_of`, but one that has both seasons and a run of years is cut to the run: a trend is not the season."""
    return [_one_a_year(series) if site.aligns_dates else series for series in series_of(site)]


def _one_a_year(series: list[Mosaic]) -> list[Mosaic]:
    day = {mosaic: dates.middle(mosaic.plan.datetime or "").toordinal() for mosaic in series}
    if all(day[later] - day[earlier] > _NEXT_YEAR_DAYS for earlier, later in pairwise(series)):
        return series
    clear = {mosaic: clear_share(mosaic) for mosaic in series}

    def in_season_of(anchor: Mosaic) -> list[Mosaic]:
        off = {mosaic: abs(math.remainder(day[mosaic] - day[anchor], 365.25)) for mosaic in series}
        by_year: dict[int, Mosaic] = {}
        for mosaic in sorted(series, key=lambda mosaic: (-clear[mosaic], off[mosaic])):
            if off[mosaic] <= _SEASON_DAYS:
                by_year.setdefault(round((day[mosaic] - day[anchor]) / 365.25), mosaic)
        return [by_year[year] for year in sorted(by_year)]

    longest = max(map(in_season_of, series), key=len)
    return longest if len(longest) >= _LEAST_YEARS else series


def unpaired_dates(site: Site) -> list[Drop]:
    """For the funnel of a task on several dates: why dates that share ground with another are in no series."""
    return [Drop(reason, times) for reason, times in sorted(_pairing(site)[1].items())]


def residual_shift(one: Mosaic, other: Mosaic) -> float:
    """The pixels by which the ground of two dates of a series lies apart, once they are laid on each other.

    It is measured on the pixels. Where they show nothing to match, it is what their grids differ by.
    """
    return math.hypot(*(_misplacement(one, other) - _left_over(one, other)))


def overlap(one: Mosaic, other: Mosaic) -> list[tuple[slice, slice]]:
    """For each of two dates of a series, its rows and columns that lie on the other."""
    corner = _corner(one, other).round().astype(int)[::-1]
    start = np.maximum(corner, 0)
    stop = np.maximum(start, np.minimum(one.quality.shape, corner + other.quality.shape))
    spans = (((start - by).tolist(), (stop - by).tolist()) for by in (0, corner))
    return [(slice(first[0], last[0]), slice(first[1], last[1])) for first, last in spans]


def clear_share(mosaic: Mosaic) -> float:
    """To a tenth."""
    return round(float((mosaic.quality[::8, ::8] == quality.CLEAR).mean()), 1)


def _pairing(site: Site) -> tuple[list[list[Mosaic]], Counter[str]]:
    if site not in _paired:
        dated = [
            one for one in site.photographs if one.plan.datetime and bands.natural(one.plan.roles) == bands.TRUE_COLOUR
        ]
        groups: list[list[Mosaic]] = []
        for mosaic in sorted(dated, key=_by_date):
            group = next((group for group in groups if not _obstacle(site, group[0], mosaic)), None)
            if group is None:
                groups.append(group := [])
            group.append(mosaic)
        found = [series for group in groups for series in (_registered(group) if site.aligns_dates else [group])]
        alone = (series[0] for series in found if len(series) == 1)
        reasons = Counter(filter(None, (_why_alone(site, mosaic, dated) for mosaic in alone)))
        _paired[site] = [series for series in found if len(series) > 1], reasons
    return _paired[site]


def _by_date(mosaic: Mosaic) -> tuple[str | None, str]:
    return mosaic.plan.datetime, mosaic.seed


def _obstacle(site: Site, one: Mosaic, other: Mosaic) -> str | None:
    """What keeps two mosaics out of one series, before their pixels are compared."""
    if one.footprint.intersection(other.footprint).area <= 0.3 * one.footprint.area:
        return "other_ground"
    if (one.plan.crs, one.plan.gsd_m) != (other.plan.crs, other.plan.gsd_m):
        return "date_on_another_grid"
    if not site.aligns_dates and np.abs(_left_over(one, other)).max() >= _SAME_GRID_PX:
        return "date_on_another_grid"
    return None if _calibration(one) == _calibration(other) else "date_calibrated_otherwise"


def _why_alone(site: Site, mosaic: Mosaic, dated: Sequence[Mosaic]) -> str | None:
    """What parts a mosaic from the other date that it comes nearest to joining. None if its ground has no other."""
    obstacles = {_obstacle(site, other, mosaic) for other in dated if other.plan.datetime != mosaic.plan.datetime}
    if None in obstacles and site.aligns_dates:
        return "date_misaligned"
    return next((one for one in ("date_calibrated_otherwise", "date_on_another_grid") if one in obstacles), None)


def _registered(group: list[Mosaic]) -> list[list[Mosaic]]:
    """Splits dates into those that lie on each other. Each is measured once, against the clearest."""
    if len(group) == 1:
        return [group]
    middle_first = sorted(group, key=lambda mosaic: abs(2 * group.index(mosaic) - len(group)))
    reference = max(middle_first, key=clear_share)
    off = {mosaic: np.zeros(2) if mosaic is reference else _misplacement(reference, mosaic) for mosaic in group}
    usual = np.median([*off.values()], axis=0)

    def fit(one: Mosaic, other: Mosaic) -> bool:
        return math.hypot(*(off[other] - off[one] - _left_over(one, other))) <= MAX_SHIFT_PX

    found: list[list[Mosaic]] = []
    for mosaic in sorted(group, key=lambda mosaic: math.hypot(*(off[mosaic] - usual))):
        series = next((series for series in found if all(fit(one, mosaic) for one in series)), None)
        if series is None:
            found.append(series := [])
        series.append(mosaic)
    return [sorted(series, key=_by_date) for series in found]


def _corner(one: Mosaic, other: Mosaic) -> np.ndarray:
    """The column and row of `other`'s top left corner on `one`."""
    first, second = one.plan, other.plan
    return np.array([second.left - first.left, first.top - second.top]) / first.gsd_m


def _left_over(one: Mosaic, other: Mosaic) -> np.ndarray:
    return np.asarray((corner := _corner(one, other)) - corner.round())


def _misplacement(one: Mosaic, other: Mosaic) -> np.ndarray:
    """By how many columns and rows `other` puts the ground elsewhere on the map than `one` does."""
    own, others = overlap(one, other)
    seen = (one.quality[own] < quality.CLOUD) & (other.quality[others] < quality.CLOUD)
    first, second = (mosaic.values[mosaic.plan.roles.index("red")] for mosaic in (one, other))
    shift = shift_between(first[own], second[others], seen)
    return np.zeros(2) if shift is None else np.array(shift) + _left_over(one, other)


def _calibration(mosaic: Mosaic) -> tuple[object, ...]:
    """Dates that are compared are stretched alike, which takes stored numbers of the same kind."""
    return mosaic.values.dtype, mosaic.plan.scenes[0].bands["red"].scale is None


def is_same_season(days_apart: int, slack_days: int) -> bool:
    """Whether two dates fall at one time of year, in different years."""
    return days_apart > 300 and min(days_apart % 365, -days_apart % 365) <= slack_days


def same_ground(window: Window, mosaic: Mosaic) -> Window | None:
    """A window's ground on a mosaic that is aligned with its own, if that mosaic has all of it."""
    own, other = window.mosaic.plan, mosaic.plan
    across, down = (own.left - other.left) / own.gsd_m, (other.top - own.top) / own.gsd_m
    return mosaic.window_at(window.column + across, window.row + down, window.side)


def through_time(site: Site, mosaics: Sequence[Mosaic], seed: str) -> Iterator[tuple[Window, ...]]:
    """Windows on the first of some aligned mosaics, each with the same ground on the others."""
    for window in shuffled_windows(mosaics[:1], chip_sides(site, (128, 96)), seed, slide=True):
        others = [same_ground(window, mosaic) for mosaic in mosaics[1:]]
        if all(others):
            yield window, *filter(None, others)
