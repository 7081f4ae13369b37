"""Placeholders for the scenes that a city is likely to get, for estimates that ask no provider."""

from collections.abc import Sequence
from datetime import date

import shapely

from geoexam.geo import ground
from geoexam.geo.bands import TRUE_COLOUR
from geoexam.records import Band, City, Scene
from geoexam.sources.imagery import wanted_dates
from geoexam.sources.imagery.source import BANDS, ImagerySource
from geoexam.sources.mosaic.planning import MOSAIC_PX
from geoexam.workspace import Workspace

_SURVEYS = {
    "naip": ("United States", shapely.box(-125, 24, -66, 49.5), 0.6),
    "swissimage": ("Switzerland", shapely.box(5.9, 45.8, 10.6, 47.85), 0.1),
    "linz": ("New Zealand", shapely.box(174.24, -37.3, 175.56, -36.02), 0.075),
}
"""By setting: the country, the ground and the pixel size. LINZ's are those of its default survey."""
_SENSORS = {"sentinel2": "sentinel-2", "landsat8": "landsat-8", "sentinel1": "sentinel-1"}


def expected_scenes(workspace: Workspace, city: City) -> list[Scene]:
    """Disaster dates, OpenAerialMap, Maxar and catalogues are left out: only a search tells of them."""
    settings, area = workspace.settings.imagery.for_city(city.id), ground.area_of(city.area)
    main, crs = wanted_dates.midsummer(settings.year, area), ground.utm_crs(area.centroid.x, area.centroid.y)

    def scene(sensor: str, day: date, gsd: float, roles: Sequence[str], covered: shapely.Geometry = area) -> Scene:
        return Scene(
            id=f"{sensor} {day}",
            provider="expected",
            collection=sensor,
            sensor=sensor,
            datetime=day.isoformat(),
            license="unknown",
            footprint=ground.to_geojson(ground.wrap(covered)),
            crs=crs,
            transform=(gsd, 0, 0, 0, -gsd, 0),
            bands={role: Band(href="", scale=None if sensor in _SURVEYS else 1) for role in roles},
        )

    def series(years: bool | Sequence[int], first: int) -> set[date]:
        return {main, *(main.replace(year=year) for year in wanted_dates.earlier_years(years, first, main.year)[0])}

    days, optical = series(settings.earlier_years, wanted_dates.SENTINEL2_FROM), wanted_dates.wanted_bands(settings)
    if settings.seasons and wanted_dates.has_seasons(area):
        days |= {main.replace(month=month) for month in wanted_dates.MIDDLE_MONTHS}
    if settings.cloudy:
        days.add(main.replace(month=6))
    scenes = [scene("sentinel-2", day, 10, (*optical, "scl")) for day in sorted(days) if settings.sentinel2 != "none"]
    if settings.landsat8:
        days = series(settings.landsat_years, wanted_dates.LANDSAT8_FROM)
        scenes += [scene("landsat-8", day, 30, (*optical, "qa_pixel")) for day in sorted(days)]
    if settings.sentinel1:
        scenes.append(scene("sentinel-1", main, 10, ("vv",)))
    for name, (country, reach, gsd) in _SURVEYS.items():
        if getattr(settings, name) and city.country.startswith(country) and reach.intersects(area):
            half = MOSAIC_PX * gsd * settings.fine_sheets**0.5 / 2
            patch = ground.project(area.centroid, ground.LONLAT, crs).buffer(half).bounds
            scenes.append(
                scene(name, main, gsd, BANDS if name == "naip" else TRUE_COLOUR, ground.footprint(patch, crs))
            )
    return scenes


def expected_from(source: ImagerySource, city: City) -> list[Scene]:
    """Those of `expected_scenes` that one source would give."""
    names = (_SENSORS.get(source.role), source.provider, source.collection)
    return [scene for scene in expected_scenes(source.workspace, city) if scene.sensor in names]
