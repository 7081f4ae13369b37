"""The satellite dates that the tasks want of a city."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import islice

import numpy as np
import shapely

from geoexam.geo import bands, ground
from geoexam.io import dates
from geoexam.records import Scene
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources.imagery.passes import Pass, Passes
from geoexam.sources.imagery.source import BANDS
from geoexam.sources.snapshots import Feature
from geoexam.sources.stac_search import Period

TROPIC_DEG = 23.44
MIDDLE_MONTHS = (1, 4, 7, 10)
SENTINEL2_FROM, LANDSAT8_FROM = 2017, 2013
"""Sentinel-2's first year of surface reflectance everywhere, and Landsat 8's first."""
_MOST_EARLIER = 7
_SAME_SEASON_DAYS = 40
_BEFORE_DAYS = (-75, -3)
"""An event is often dated by its report, a day or two after it began."""
_AFTER_DAYS = {"flood": (1, 15), "fire": (3, 60)}
_AFTER_DAYS_OTHERWISE = (1, 45)


def whole_year(year: int) -> Period:
    return date(year, 1, 1), date(year, 12, 31)


def around(day: date, first: int, last: int) -> Period:
    return day + timedelta(first), day + timedelta(last)


def midsummer(year: int, area: shapely.Geometry) -> date:
    return date(year, 7 if area.centroid.y >= 0 else 1, 20)


def has_seasons(area: shapely.Geometry) -> bool:
    return bool(abs(area.centroid.y) > TROPIC_DEG)


def wanted_bands(settings: ImagerySettings) -> tuple[str, ...]:
    return (*BANDS, *bands.SWIR) if settings.swir else BANDS


def earlier_years(setting: bool | Sequence[int], first: int, main: int) -> tuple[list[int], list[int]]:
    """The years that a series wants, and those that stand in for any with no clear date."""
    if not isinstance(setting, bool):
        return list(setting), []
    every = range(first, main) if setting else ()
    spread = np.linspace(first, main, min(len(every), _MOST_EARLIER), endpoint=False).round().astype(int).tolist()
    return spread, [year for year in every if year not in spread]


def main_pass(passes: Passes) -> Pass | None:
    """A clear day of the main year: in high summer if there is one, and free of snow if there is none."""
    year, summer = whole_year(passes.settings.year), midsummer(passes.settings.year, passes.area)
    passes.within(year)  # One search then serves every season.
    best = passes.clear(_heart(summer.year, summer.month), summer) if has_seasons(passes.area) else None
    if best and passes.hidden(best, snow_hides=True) <= passes.settings.clear_share:
        return best
    found = [one for one in (best, passes.clear(year, summer, snow_hides=True)) if one]
    return min(found, key=lambda one: passes.hidden(one, snow_hides=True), default=None) or passes.clear(year, summer)


def sentinel2_scenes(passes: Passes, main: Pass | None, events: Sequence[Feature] = ()) -> list[Scene]:
    chosen = {one.day: one for one in (main, *_other_passes(passes, main)) if one}
    usual = [scene for one in chosen.values() for scene in passes.scenes(one, wanted_bands(passes.settings))]
    return with_event_dates(usual, event_scenes(passes, events))


def event_scenes(passes: Passes, events: Sequence[Feature]) -> list[Scene]:
    roles = wanted_bands(passes.settings)
    for_fire = roles if "swir22" in roles else (*roles, "swir22")
    pairs = _event_pairs(passes, events)
    burnt = {one.day for event, pair in pairs for one in pair if event.label_class == "fire"}
    chosen = {one.day: one for _, pair in pairs for one in pair}
    return [scene for day, one in chosen.items() for scene in passes.scenes(one, for_fire if day in burnt else roles)]


def with_event_dates(usual: Sequence[Scene], of_events: Sequence[Scene]) -> list[Scene]:
    """In order of date. A day that both have is the event's, which may need a further band."""
    taken = set(map(day_of, of_events))
    return sorted([*(scene for scene in usual if day_of(scene) not in taken), *of_events], key=day_of)


def day_of(scene: Scene) -> str:
    return (scene.datetime or "")[:10]


def landsat8_scenes(passes: Passes, near: date) -> list[Scene]:
    settings = passes.settings
    if not (main := passes.clear(whole_year(settings.year), near, snow_hides=True)):
        return []
    chosen = {one.day: one for one in (main, *_same_season(passes, main, settings.landsat_years, LANDSAT8_FROM))}
    return [scene for _, one in sorted(chosen.items()) for scene in passes.scenes(one, wanted_bands(settings))]


def nearest_radar(passes: Passes, near: date) -> Pass | None:
    found = passes.within(around(near, -_SAME_SEASON_DAYS, _SAME_SEASON_DAYS))
    return min(found, key=lambda one: (-round(one.coverage, 1), abs((one.day - near).days)), default=None)


def _heart(year: int, month: int) -> Period:
    return date(year, month, 1), date(year, month + 1, 15)


def _other_passes(passes: Passes, main: Pass | None) -> Iterator[Pass | None]:
    settings = passes.settings
    if settings.seasons and has_seasons(passes.area):
        for month in MIDDLE_MONTHS:
            first, last = _heart(settings.year, month)
            if not (main and first <= main.day <= last):
                yield passes.clear((first, last), first.replace(day=20))
    if main:
        yield from _same_season(passes, main, settings.earlier_years, SENTINEL2_FROM)
    if settings.cloudy:
        yield passes.partly_cloudy(whole_year(settings.year))


def _same_season(passes: Passes, main: Pass, years: bool | Sequence[int], first: int) -> Iterator[Pass]:
    """The main date's time of year in other years, in the tropics too, and on its grid, so that they form a series."""
    wanted, spare = earlier_years(years, first, main.day.year)
    days = (date(year, main.day.month, min(main.day.day, 28)) for year in (*wanted, *spare))
    found = (
        passes.clear(around(day, -_SAME_SEASON_DAYS, _SAME_SEASON_DAYS), day, snow_hides=True, zone=main.zone)
        for day in days
    )
    return islice(filter(None, found), len(wanted))


def _event_pairs(passes: Passes, events: Sequence[Feature]) -> list[tuple[Feature, tuple[Pass, Pass]]]:
    """Mapped damage comes first, then the latest events. One with no clear view on both sides gives way to the next."""
    by_event: dict[tuple[str, str], list[Feature]] = {}
    for event in sorted(events, key=lambda one: (one.tags.get("extent") == "mapped", one.tags["date"]), reverse=True):
        by_event.setdefault((event.label_class, event.tags["date"]), []).append(event)
    pairs: list[tuple[Feature, tuple[Pass, Pass]]] = []
    for (kind, when), parts in list(by_event.items())[: 4 * passes.settings.max_events]:
        if len(pairs) == passes.settings.max_events:
            break
        struck = shapely.union_all(shapely.make_valid(ground.unwrap([part.geometry for part in parts])))
        place, day = passes.area.intersection(struck), dates.middle(when)
        place = place if place.area else passes.area
        after = passes.nearest_clear(around(day, *_AFTER_DAYS.get(kind, _AFTER_DAYS_OTHERWISE)), day, place)
        if after and (before := passes.nearest_clear(around(day, *_BEFORE_DAYS), day, place)):
            pairs.append((parts[0], (before, after)))
    return pairs
