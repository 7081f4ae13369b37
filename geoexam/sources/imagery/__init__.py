"""Imagery from providers: one file a provider, and the choice of scenes that they share."""

import logging
from collections.abc import Callable, Sequence

from geoexam.cities.areas import require_within_limit
from geoexam.geo import ground
from geoexam.records import City, Scene
from geoexam.sources.imagery import wanted_dates
from geoexam.sources.imagery.passes import Passes
from geoexam.sources.imagery.providers import configured_sources, switched_on
from geoexam.sources.snapshots import Feature
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


def choose_scenes(workspace: Workspace, city: City, events: Sequence[Feature] = (), look: bool = True) -> list[Scene]:
    """A source may have nothing for a city; one that fails raises. With `look` false, no cloud is measured."""
    require_within_limit(city)  # cities.geojson may have been edited by hand.
    settings, area = workspace.settings.imagery.for_city(city.id), ground.area_of(city.area)
    scenes: list[Scene] = []
    near = wanted_dates.midsummer(settings.year, area)
    for source in switched_on(workspace, settings, "sentinel2"):
        log.info("%s: choosing Sentinel-2 dates", city.name)
        with source.advising():
            passes = Passes(source, area, look)
            main = wanted_dates.main_pass(passes)
            scenes += wanted_dates.sentinel2_scenes(passes, main, events)
        if main:
            near = main.day
        else:
            log.warning("%s: no clear Sentinel-2 date in %d; see year and max_cloud_share", city.name, settings.year)
    for source in switched_on(workspace, settings, "landsat8"):
        with source.advising():
            scenes += wanted_dates.landsat8_scenes(Passes(source, area, look), near)
    for source in switched_on(workspace, settings, "sentinel1"):
        passes = Passes(source, area, look)
        with source.advising():
            if nearest := wanted_dates.nearest_radar(passes, near):
                scenes += passes.scenes(nearest)
    for source in switched_on(workspace, settings, "survey"):
        with source.advising():
            scenes += source.choose(area, look)
    return scenes


def probes(workspace: Workspace) -> dict[str, Callable[[], str]]:
    return {source.name: source.probe for source in configured_sources(workspace)}
