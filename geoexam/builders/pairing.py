"""Finds the same ground on mosaics of other dates."""

from collections.abc import Iterator, Sequence

from geoexam.builders.framing import chip_sides, shuffled_windows
from geoexam.builders.site import Site
from geoexam.geo import bands
from geoexam.sources.mosaic.windows import Mosaic, Window


def series_of(site: Site) -> list[list[Mosaic]]:
    """Dated true-colour mosaics of one sensor that share a pixel grid and overlap, each series in order of date."""
    dated = [
        one for one in site.photographs if one.plan.datetime and bands.natural(one.plan.roles) == bands.TRUE_COLOUR
    ]
    found: list[list[Mosaic]] = []
    for mosaic in sorted(dated, key=lambda mosaic: (mosaic.plan.datetime, mosaic.key)):
        series = next((series for series in found if _is_aligned(series[0], mosaic)), None)
        if series is None:
            found.append(series := [])
        series.append(mosaic)
    return [series for series in found if len(series) > 1]


def _is_aligned(one: Mosaic, other: Mosaic) -> bool:
    first, second = one.plan, other.plan
    steps = ((first.left - second.left) / first.gsd_m, (first.top - second.top) / first.gsd_m)
    same_grid = (first.crs, first.gsd_m) == (second.crs, second.gsd_m) and all(abs(n - round(n)) < 0.01 for n in steps)
    shared = one.footprint.intersection(other.footprint).area
    return same_grid and _calibration(one) == _calibration(other) and shared > 0.3 * one.footprint.area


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
