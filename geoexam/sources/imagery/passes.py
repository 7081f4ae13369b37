"""A satellite's passes over a city, and the choice of one by its cloud."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Scene
from geoexam.sources.imagery.clouds import Sky, has_quality, measure_sky
from geoexam.sources.imagery.source import BANDS, ImagerySource
from geoexam.sources.stac_search import Item, Period, period_of

_SLIVER = 0.002
"""A tile that adds less of the city than this is not worth reading."""
_PARTLY_CLOUDY = (0.15, 0.7)


@dataclass(frozen=True)
class Pass:
    day: date
    items: tuple[Item, ...]
    """The fewest that cover what this day's do, best first."""
    coverage: float
    cloud: float
    """The provider's figure, as a share of whole tiles."""

    @property
    def zone(self) -> str:
        """The UTM zone of the grid that its mosaics will have."""
        return _zone_of(self.items[0])


def _zone_of(item: Item) -> str:
    told = item["properties"]
    return str(told.get("proj:epsg") or told.get("proj:code"))[-2:]


class Passes:
    """With `look` false no pixel is read, and the provider's cloud figure is taken on trust."""

    def __init__(self, source: ImagerySource, area: shapely.Geometry, look: bool = True) -> None:
        self.source, self.area, self.look, self.settings = source, area, look, source.settings
        self._searched: dict[Period, list[Pass]] = {}
        self._skies: dict[tuple[date, bytes], Sky] = {}

    def within(self, period: Period) -> list[Pass]:
        first, last = period
        known = next((found for (a, b), found in self._searched.items() if a <= first and last <= b), None)
        if known is None:
            by_day = defaultdict(list)
            for item in self.source.find(self.area, period):
                if item["id"] not in self.settings.exclude:
                    by_day[period_of(item)[0]].append(item)
            passes = (self._pass(day, items) for day, items in sorted(by_day.items()))
            known = self._searched[period] = [one for one in passes if one.items]
        return [one for one in known if first <= one.day <= last]

    def scenes(self, chosen: Pass, roles: Sequence[str] = BANDS) -> list[Scene]:
        return [scene for item in chosen.items if (scene := self.source.scene(item, self.area, roles))]

    def clear(self, period: Period, near: date, snow_hides: bool = False, zone: str | None = None) -> Pass | None:
        """The likeliest passes are tried first: those that cover the city, with little cloud on their tiles."""

        def rank(one: Pass) -> tuple[float, ...]:
            return -round(one.coverage, 1), one.cloud // 0.05, abs((one.day - near).days)

        found = (one for one in self.within(period) if zone in (None, one.zone))
        return self._first_clear(sorted(found, key=rank), lambda one: self.hidden(one, snow_hides))

    def nearest_clear(self, period: Period, near: date, place: shapely.Geometry) -> Pass | None:
        """As `clear`, for a part of the city and where every day counts."""
        ranked = sorted(self.within(period), key=lambda one: (one.cloud > 0.6, abs((one.day - near).days)))
        return self._first_clear(ranked, lambda one: self._sky(one, place).hidden)

    def partly_cloudy(self, period: Period) -> Pass | None:
        low, high = _PARTLY_CLOUDY
        ranked = sorted(self.within(period), key=lambda one: (-round(one.coverage, 1), abs(one.cloud - 0.4)))
        tried = ranked[: self.settings.max_tries]
        return next((one for one in tried if low <= self._sky(one, self.area).cloud <= high), None)

    def hidden(self, one: Pass, snow_hides: bool = False) -> float:
        sky = self._sky(one, self.area)
        return sky.hidden + sky.snow * snow_hides

    def _first_clear(self, ranked: list[Pass], hidden: Callable[[Pass], float]) -> Pass | None:
        tried = ranked[: self.settings.max_tries]
        best = next((one for one in tried if hidden(one) <= self.settings.clear_share), None)
        best = best or min(tried, key=hidden, default=None)
        return best if best and hidden(best) <= max(self.settings.max_cloud_share, self.settings.clear_share) else None

    def _sky(self, one: Pass, place: shapely.Geometry) -> Sky:
        if not self.look:
            return Sky(hidden=1 - one.coverage * (1 - one.cloud), cloud=one.cloud, snow=0)
        if (one.day, place.wkb) not in self._skies:
            scenes = self.scenes(one)
            if not all(map(has_quality, scenes)):
                raise SourceError(f"{self.source.name} has no scl or qa_pixel band, so it cannot serve as sentinel2.")
            self._skies[one.day, place.wkb] = measure_sky(self.source, scenes, place)
        return self._skies[one.day, place.wkb]

    def _pass(self, day: date, items: list[Item]) -> Pass:
        """Tiles overlap, and one may be there twice: reprocessed, or as the halves of a split datatake."""
        own_zone = ground.utm_crs(self.area.centroid.x, self.area.centroid.y)[-2:]
        outlines = {item["id"]: ground.area_of(item["geometry"]) for item in items}
        chosen: list[Item] = []
        left, cloud = self.area, 0.0

        def gain(item: Item) -> float:
            return float(left.intersection(outlines[item["id"]]).area / self.area.area)

        def merit(item: Item) -> tuple[object, ...]:
            told = item["properties"]
            # The tile's name comes before the processing time, so that all dates share a grid.
            details = ("s2:processing_baseline", "s2:mgrs_tile", "grid:code", "s2:generation_time")
            return (
                round(gain(item), 2),
                gain(item) > _SLIVER,
                _zone_of(item) == own_zone,
                *(str(told.get(k, "")) for k in details),
            )

        while gain(best := max(reversed(items), key=merit)) > _SLIVER:
            chosen.append(best)
            cloud += gain(best) * (best["properties"].get("eo:cloud_cover") or 0) / 100
            left = left.difference(outlines[best["id"]])
        coverage = 1 - left.area / self.area.area
        return Pass(day, tuple(chosen), coverage, round(cloud / coverage, 6) if chosen else 1)
