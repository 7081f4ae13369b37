"""The satellite dates that the tasks want of a city."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import Scene
from geoexam.sources.imagery.passes import Pass, Passes
from geoexam.sources.imagery.source import BANDS
from geoexam.sources.snapshots import Feature
from geoexam.sources.stac_search import Period

TROPIC_DEG = 23.44
MIDDLE_MONTHS = (1, 4, 7, 10)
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


def main_pass(passes: Passes) -> Pass | None:
    """A clear day of the main year: in high summer if there is one, and free of snow if there is none."""
    year, summer = whole_year(passes.settings.year), midsummer(passes.settings.year, passes.area)
    passes.within(year)  # One search then serves every season.
    best = passes.clear(_heart(summer.year, summer.month), summer) if has_seasons(passes.area) else None
    if best and passes.hidden(best, snow_hides=True) <= passes.settings.clear_share:
        return best
    found = [one for one in (best, passes.clear(year, summer, snow_hides=True)) if one]
    return min(found, key=lambda one: passes.hidden(one, snow_hides=True), default=None) or passes.clear(year, summer)


def sentinel2_scenes(passes: Passes, main: Pass | None, events: Sequence[Feature]) -> list[Scene]:
    chosen = {one.day: (one, BANDS) for one in (main, *_other_passes(passes, main)) if one}
    for event, pair in _event_pairs(passes, events):
        for one in pair:
            if event.label_class == "fire" or one.day not in chosen:
                chosen[one.day] = one, (*BANDS, "swir22") if event.label_class == "fire" else BANDS
    return [scene for _, (one, roles) in sorted(chosen.items()) for scene in passes.scenes(one, roles)]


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
        for year in settings.earlier_years:
            then = date(year, main.day.month, min(main.day.day, 28))
            yield passes.clear(around(then, -_SAME_SEASON_DAYS, _SAME_SEASON_DAYS), then, snow_hides=True)
    if settings.cloudy:
        yield passes.partly_cloudy(whole_year(settings.year))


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
