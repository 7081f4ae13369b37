"""Imagery from providers: one file a provider, and the choice of scenes that they share."""

import logging
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import cast

from geoexam.cities.areas import require_within_limit
from geoexam.geo import ground
from geoexam.records import City, Record, Scene
from geoexam.sources.imagery import wanted_dates
from geoexam.sources.imagery.passes import Passes
from geoexam.sources.imagery.providers import configured_sources, switched_on
from geoexam.sources.imagery.source import ImagerySource, Role
from geoexam.sources.snapshots import Feature
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


class SceneChoice(Record):
    scenes: tuple[Scene, ...] = ()
    main_day: date | None = None


Ask = Callable[[ImagerySource, object, Callable[[], SceneChoice]], SceneChoice]
"""Takes a source, whatever decides its answer besides the city and the settings, and the function that asks it."""


def _directly(source: ImagerySource, about: object, choose: Callable[[], SceneChoice]) -> SceneChoice:
    with source.advising():
        return choose()


def choose_scenes(
    workspace: Workspace, city: City, events: Sequence[Feature] = (), look: bool = True, ask: Ask = _directly
) -> list[Scene]:
    """A source may have nothing for a city; one that fails raises, unless `ask` deals with that.

    With `look` false, no cloud is measured.
    """
    require_within_limit(city)  # cities.geojson may have been edited by hand.
    settings, area = workspace.settings.imagery.for_city(city.id), ground.area_of(city.area)
    scenes: list[Scene] = []
    near = wanted_dates.midsummer(settings.year, area)
    for source in switched_on(workspace, settings, "sentinel2"):
        passes = Passes(source, area, look)
        usual = ask(source, None, partial(_sentinel2, city, passes))
        about = [(one.label_class, one.tags, one.geometry.wkb_hex) for one in events]
        of_events = ask(source, about, partial(_of_events, passes, events)).scenes if events else ()
        scenes += wanted_dates.with_event_dates(usual.scenes, of_events)
        near = usual.main_day or near
    for role, choose in (("landsat8", _landsat8), ("sentinel1", _radar), ("survey", _survey)):
        for source in switched_on(workspace, settings, cast(Role, role)):
            if source.reaches(area):
                scenes += ask(source, None, partial(choose, Passes(source, area, look), near)).scenes
    return scenes


def _sentinel2(city: City, passes: Passes) -> SceneChoice:
    log.info("%s: choosing Sentinel-2 dates", city.name)
    if not (main := wanted_dates.main_pass(passes)):
        log.warning("%s: no clear Sentinel-2 date in %d; see year and max_cloud_share", city.name, passes.settings.year)
    return SceneChoice(scenes=tuple(wanted_dates.sentinel2_scenes(passes, main)), main_day=main.day if main else None)


def _of_events(passes: Passes, events: Sequence[Feature]) -> SceneChoice:
    return SceneChoice(scenes=tuple(wanted_dates.event_scenes(passes, events)))


def _landsat8(passes: Passes, near: date) -> SceneChoice:
    return SceneChoice(scenes=tuple(wanted_dates.landsat8_scenes(passes, near)))


def _radar(passes: Passes, near: date) -> SceneChoice:
    nearest = wanted_dates.nearest_radar(passes, near)
    return SceneChoice(scenes=tuple(passes.scenes(nearest) if nearest else ()))


def _survey(passes: Passes, near: date) -> SceneChoice:
    return SceneChoice(scenes=tuple(passes.source.choose(passes.area, passes.look)))


def probes(workspace: Workspace) -> dict[str, Callable[[], str]]:
    return {source.name: source.probe for source in configured_sources(workspace)}
