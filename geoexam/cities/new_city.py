"""Turns what a user gives (a name, a point or an outline) into a city that could be listed."""

import re
from dataclasses import dataclass, replace

import shapely
from shapely.geometry import shape

from geoexam.cities import areas, gazetteer
from geoexam.cities.gazetteer import NEAR_KM, Place
from geoexam.cities.place_names import country_name
from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io.text import slug
from geoexam.records import City, Split

_FAR_KM = 60
_ABROAD_KM = 500


@dataclass(frozen=True)
class ProposedCity:
    city: City
    drawn: bool
    """Whether the user chose the outline, and not just the place."""
    place: Place | None = None
    """The gazetteer's entry for it, if there is one."""
    namesakes: tuple[str, ...] = ()
    """How to ask for the smaller places of this name that were passed over."""

    def in_split(self, split: Split | None) -> "ProposedCity":
        return replace(self, city=self.city.model_copy(update={"split": split}))


def by_name(name: str, country: str = "", reason: str = "") -> ProposedCity:
    """The city takes the gazetteer's name, so that München and Munich are one."""
    _require_name(name)
    place, namesakes = gazetteer.look_up(name, country)
    area = areas.square(place.lon, place.lat, areas.side_km(place.population))
    return ProposedCity(_city(place.name, place.country, reason, area), False, place, tuple(namesakes))


def by_geometry(name: str, geometry: shapely.Geometry, country: str = "", reason: str = "") -> ProposedCity:
    """An outline is kept as it is; a point gets a square."""
    _require_name(name)
    drawn = geometry.area > 0
    if not drawn and shapely.get_num_coordinates(geometry) > 1:
        raise InputError(f"{name!r} is a {geometry.geom_type} with no area. Give one point or a polygon.")
    lon, lat = areas.centre(geometry)
    namesakes = gazetteer.places_called(name.partition(",")[0])
    _refuse_misplaced(name, country, lon, lat, namesakes)
    place = next((place for place in namesakes if place.km_from(lon, lat) <= NEAR_KM), None)
    if (lon, lat) == (0, 0) and not drawn:
        raise InputError(
            f"{name!r} is at 0, 0, which stands for an unknown position. Correct or empty its coordinates."
        )
    if drawn:
        return ProposedCity(_city(name, country, reason, ground.polygons_of(geometry)), True, place)
    area = areas.square(lon, lat, areas.side_km(place.population if place else 0))
    return ProposedCity(_city(name, country.strip() or (place.country if place else ""), reason, area), False, place)


def check_position(city: City) -> None:
    """For a city that may have been written into `cities.geojson` by hand."""
    lon, lat = areas.centre(shape(city.area))
    _refuse_misplaced(city.name, city.country, lon, lat, gazetteer.places_called(city.name.partition(",")[0]))


def _require_name(name: str) -> None:
    if not slug(name):
        raise InputError(f"The city name {name!r} has no letters or digits. Give it a name.")
    if re.search(r"[\x00-\x08\x0e-\x1b\x7f]", name):
        raise InputError(f"The city name {name!r} holds control characters. Remove them.")
    if len(slug(name).encode()) > 150:  # The id names folders.
        raise InputError(f"The city name {name[:40]!r}... is too long. Shorten it.")


def _city(name: str, country: str, reason: str, area: shapely.Geometry) -> City:
    name = " ".join(name.split())
    city_id = slug(name)
    return City(id=city_id, name=name, country=country_name(country), reason=reason, area=ground.to_geojson(area))


def _refuse_misplaced(name: str, country: str, lon: float, lat: float, namesakes: list[Place]) -> None:
    """A position is wrong if it is far from the place or country named, and a mirror image of it is not."""
    if any(place.km_from(lon, lat) <= _FAR_KM for place in namesakes):
        return
    slips = [
        ((x, y), "A minus sign looks wrong", "Correct the sign") for x, y in ((-lon, lat), (lon, -lat), (-lon, -lat))
    ]
    if abs(lon) <= 90:
        slips.insert(0, ((lat, lon), "Latitude and longitude look swapped", "Swap them"))
    here = gazetteer.nearest(lon, lat, country) if country.strip() else None
    is_abroad = here is not None and here.km_from(lon, lat) > _ABROAD_KM
    for mirrored, cause, fix in slips:
        meant = next((place for place in namesakes if place.km_from(*mirrored) <= NEAR_KM), None)
        if meant is None and is_abroad and (there := gazetteer.nearest(*mirrored, country)):
            meant = there if there.km_from(*mirrored) <= _FAR_KM else None
        if meant:
            raise InputError(
                f"{cause}: {name!r} is given at longitude {lon:g}, latitude {lat:g}, but "
                f"{meant.name}, {meant.country} is at longitude {meant.lon:g}, latitude {meant.lat:g}. {fix}."
            )
