"""The country that a city lies in."""

from shapely.geometry import shape

from geoexam.cities import areas, gazetteer
from geoexam.cities.place_names import find_country
from geoexam.records import City

_REACH_KM = 300


def country_code(city: City) -> str | None:
    """The ISO alpha-3 code of the city's country, or else of the nearest place; None if none is within 300 km.

    Near a border the nearest place may lie across it, so a city there should name its country.
    """
    country = find_country(city.country)
    if country is None:
        lon, lat = areas.centre(shape(city.area))
        place = gazetteer.nearest(lon, lat)
        country = find_country(place.alpha2) if place and place.km_from(lon, lat) <= _REACH_KM else None
    return country.alpha3 if country else None
