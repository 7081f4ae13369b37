"""Where and for when a city's scenes call for labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import City, Scene
from geoexam.sources.mosaic.planning import ground_steps

_FINE_M = 1.05
"""A metre, with room for a projection's scale error."""


def year_of(scene: Scene) -> int | None:
    return dates.middle(scene.datetime).year if scene.datetime else None


def main_year(scenes: Sequence[Scene]) -> int | None:
    """The year with the most days of imagery; of equals, the latest."""
    days = {dates.middle(scene.datetime) for scene in scenes if scene.datetime}
    years = Counter(day.year for day in days)
    return max(years, key=lambda year: (years[year], year), default=None)


def fine_ground(city: City, scenes: Sequence[Scene]) -> dict[int | None, shapely.Geometry]:
    """By year, the unwrapped part of a city under scenes of a metre or finer."""
    footprints = defaultdict(list)
    for scene in sorted(scenes, key=lambda scene: (year_of(scene) or 0, scene.id)):
        if max(ground_steps(scene)[:2]) <= _FINE_M:
            footprints[year_of(scene)].append(ground.area_of(scene.footprint))
    area = ground.area_of(city.area)
    found = {year: ground.polygons_of(shapely.union_all(parts) & area) for year, parts in footprints.items()}
    return {year: part for year, part in found.items() if not part.is_empty}


def sides(area: shapely.Geometry) -> list[shapely.Geometry]:
    """An unwrapped area's part on each side of the antimeridian, in plain longitudes."""
    whole = ground.wrap(area)
    if area.bounds[2] <= 180:
        return [whole]
    halves = (shapely.box(0, -90, 180, 90), shapely.box(-180, -90, 0, 90))
    return [part for half in halves if not (part := ground.polygons_of(whole & half)).is_empty]
