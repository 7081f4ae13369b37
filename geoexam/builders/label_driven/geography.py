"""Which landmark, city or country an image or a map shows. Sets are formed across cities."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import shapely

from geoexam.builders.framing import Stream
from geoexam.builders.needs import CITY_VIEW, IMAGERY, either, labels_of
from geoexam.builders.overlays import VectorOverlay
from geoexam.builders.proposals import Proposal, interleave, photograph
from geoexam.builders.registry import COMMON_SENSE, IMAGE_LEVEL, SINGLE_INSTANCE, task
from geoexam.builders.site import Site
from geoexam.builders.street_map import LAND, MAP_PX, map_of
from geoexam.cities import gazetteer
from geoexam.cities.place_names import also_said_of, find_country
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import ground, quality
from geoexam.records import City, View
from geoexam.shapes import Thing
from geoexam.sources.mosaic.windows import Mosaic, Window

_LANDMARK_SIDES = (96, 128, 192, 256, 384, 512)
_LANDMARK_PX = 512
_CITY_PX = 768
_LEAST_CITY_VIEW_M = 6000
_LEAST_INK = 0.03


def _name(city: City) -> str:
    return f"{city.name}, {city.country}" if city.country and city.country != city.name else city.name


def _place_of(facts: Facts) -> City:
    place, chip = facts.evidence.place, facts.cutouts[0].chip
    if chip.dataset:
        raise Drop("data_set_is_no_place")
    if place is None or not ground.area_of(place.area).contains(ground.footprint(chip.bounds, chip.crs).centroid):
        raise Drop("outside_the_city")
    facts.note(f"The view is {facts.side * facts.gsd_m / 1000:.3g} km wide, and its middle lies in {_name(place)}.")
    return place


def _sized(window: Window, size_px: int) -> View:
    """One size for every city, whatever its imagery."""
    return photograph(window).model_copy(update={"size_px": size_px})


def _propose_map(site: Site) -> Stream:
    if (mosaic := map_of(site)) is None:
        return
    window = Window(mosaic, 0, 0, MAP_PX)
    yield Proposal(
        "default", (window,), (photograph(window),), sources=mosaic.sources, place=site.city, whole_city=True
    )


@task(_propose_map, group=IMAGE_LEVEL, size=157, needs=[labels_of("map", "road")], across_cities=True)
def map_recognition(facts: Facts) -> Truth:
    """Which city a map without names shows."""
    if (np.abs(facts.rgb.astype(int) - LAND).max(axis=2) > 20).mean() < _LEAST_INK:
        raise Drop("map_too_empty")
    return Truth(_name(_place_of(facts)))


def _landmark_views(site: Site, context: float) -> Iterator[tuple[Window, VectorOverlay] | Drop]:
    """Each landmark in the middle of a window `context` times its size, on the sharpest and clearest mosaics first."""
    for mosaic in sorted(site.photographs, key=_merit):
        overlay = site.vectors_on(mosaic, "landmarks")
        for index in np.argsort(-shapely.area(overlay.outlines), kind="stable") if overlay else ():
            assert overlay is not None
            left, top, right, bottom = overlay.outlines[index].bounds
            least = max(site.rules.min_chip_px, context * max(right - left, bottom - top))
            side = next((side for side in _LANDMARK_SIDES if side >= least), None)
            window = mosaic.window_at((left + right - side) / 2, (top + bottom - side) / 2, side) if side else None
            if window:
                yield window, overlay
            else:
                yield Drop("cut_by_edge" if side else "too_large_for_a_chip")


def _merit(mosaic: Mosaic) -> tuple[float, float]:
    return round(mosaic.plan.gsd_m, 1), round(float((mosaic.quality[::8, ::8] != quality.CLEAR).mean()), 2)


def _landmark(facts: Facts) -> Thing:
    """The named landmark that is nearest the middle of the image and large enough to know by its form."""
    seen = [thing for thing in facts.things if thing.tags.get("name") and "clipped" not in thing.tags]
    middle = facts.frame.centroid
    central = [thing for thing in seen if thing.outline.envelope.centroid.distance(middle) < 2]
    if len(central) != 1:
        raise Drop("several_landmarks" if central else "landmark_has_no_name")
    if central[0].width < 2 * facts.rules.min_object_px:
        raise Drop("object_too_small")
    facts.note(f"The labels name the landmark in the middle: {central[0].tags['name']}.")
    return central[0]


def _propose_landmarks(site: Site) -> Stream:
    for found in _landmark_views(site, 1.3):
        yield (
            found
            if isinstance(found, Drop)
            else Proposal("default", (found[0],), (_sized(found[0], _LANDMARK_PX),), features=found[1])
        )


@task(
    _propose_landmarks,
    group=SINGLE_INSTANCE,
    size=100,
    needs=[IMAGERY, labels_of("landmarks", "landmark")],
    across_cities=True,
)
def landmark_recognition(facts: Facts) -> Truth:
    """Which landmark is in the middle of the image."""
    landmark = _landmark(facts)
    near = frozenset(thing.tags["name"] for thing in facts.things if thing.tags.get("name"))
    return Truth(landmark.tags["name"], near=near, subjects=(landmark,), apart=False)


def _city_views(site: Site) -> Stream:
    middle = ground.area_of(site.city.area).centroid
    for mosaic in sorted(site.photographs, key=_merit):
        side = min(mosaic.plan.width, mosaic.plan.height, _CITY_PX)
        centre = mosaic.to_pixels(middle)
        window = mosaic.window_near(centre.x - side / 2, centre.y - side / 2, side)
        if window and side * mosaic.plan.gsd_m >= _LEAST_CITY_VIEW_M and window.box.contains(centre):
            yield Proposal("city", (window,), (_sized(window, _CITY_PX),), place=site.city, whole_city=True)


def _may_be_abroad(window: Window, country: str) -> bool:
    middle = window.footprint.centroid
    return _is_by_a_foreign_town(round(middle.x, 2), round(middle.y, 2), country)


@lru_cache(maxsize=4096)
def _is_by_a_foreign_town(lon: float, lat: float, country: str) -> bool:
    """A city's area may reach into another country, as Kinshasa's does. No borders are at hand, but towns are."""
    town = gazetteer.nearest(lon, lat)
    if town is None or town.fits(country) or town.km_from(lon, lat) > gazetteer.NEAR_KM:
        return False
    return gazetteer.nearest(lon, lat, country) is not None  # Or the gazetteer has no town of the country.


def _landmarks_in_countries(site: Site) -> Stream:
    for found in _landmark_views(site, 2) if site.city.country else ():
        if isinstance(found, Drop):
            yield found
        elif find_country(site.city.country) is None:  # "Scotland" could be offered beside "United Kingdom".
            yield Drop("country_not_known")
        elif _may_be_abroad(found[0], site.city.country):
            yield Drop("near_another_country")
        else:
            yield Proposal(
                "country", (found[0],), (_sized(found[0], _LANDMARK_PX),), features=found[1], place=site.city
            )


def _propose_whereabouts(site: Site) -> Stream:
    return interleave([_city_views(site), _landmarks_in_countries(site)])


@task(
    _propose_whereabouts,
    group=COMMON_SENSE,
    size=200,
    needs=[IMAGERY, either(CITY_VIEW, labels_of("landmarks", "landmark"))],
    across_cities=True,
)
def geospatial_determination(facts: Facts) -> Truth:
    """Which city a wide view shows; which country a landmark is in."""
    place = _place_of(facts)
    if facts.evidence.variant == "city":
        return Truth(_name(place))
    return Truth(place.country, also_said_of(place.country), subjects=(_landmark(facts),), apart=False)
