"""A city's area, from a box or around a point."""

import math
import re
from collections.abc import Sequence

import shapely

from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.io.tables import parse_degrees
from geoexam.records import City

MIN_SIDE_KM = 10
MAX_SIDE_KM = 20


def side_km(population: int) -> int:
    """10 km up to 100,000 people, and 2 km more for each doubling, to 20 km."""
    return min(MAX_SIDE_KM, round(MIN_SIDE_KM + 2 * math.log2(max(1, population / 100_000))))


def square(lon: float, lat: float, side: float) -> shapely.Geometry:
    """A box around a point, no side of which is longer than `side` kilometres."""
    if abs(lat) > 89:
        raise InputError(f"The latitude {lat:g} is too near the pole for a square. Give the area as a box.")
    south, north = (ground.GEOD.fwd(lon, lat, azimuth, side * 500)[1] for azimuth in (180, 0))
    widest = min(max(0.0, south), north)
    half = ground.GEOD.fwd(0, widest, 90, side * 500)[0]
    west, east = ((edge + 180) % 360 - 180 for edge in (lon - half, lon + half))
    low, high = [math.ceil(x * 1e4) / 1e4 for x in (west, south)], [math.floor(x * 1e4) / 1e4 for x in (east, north)]
    return ground.bbox_area(*low, *high)


def parse_bbox(text: str) -> list[float]:
    """`W,S,E,N` as it is typed or pasted. With semicolons or spaces between, the numbers may have decimal commas."""
    for separator in (";", r",?\s+", ","):
        sides = re.split(separator, text.strip("[]() "))
        if len(sides) == 4:
            return [parse_degrees(side, "latitude" if i % 2 else "longitude", "--bbox") for i, side in enumerate(sides)]
    raise InputError(f"--bbox {text!r} needs four numbers: west, south, east, north, such as 3.3,6.4,3.5,6.6.")


def box(bbox: Sequence[float]) -> shapely.Geometry:
    given = ",".join(f"{value:g}" for value in bbox)
    if len(bbox) != 4 or not all(math.isfinite(value) for value in bbox):
        raise InputError(f"The box {given} needs four numbers: west, south, east, north, in degrees.")
    west, south, east, north = bbox
    if not (-90 <= south < north <= 90 and -180 <= west <= 180 and -180 <= east <= 180):
        swapped = max(abs(west), abs(east)) <= 90 < max(abs(south), abs(north)) <= 180
        raise InputError(
            f"The box {given} is not west, south, east, north in degrees"
            f"{': latitude and longitude look swapped' if swapped else ''}. "
            "Longitudes come first and lie within 180; latitudes lie within 90, south below north."
        )
    if west == east or (west > east and not 0 < east + 360 - west <= 20):
        raise InputError(f"The box {given} has its west at or beyond its east. Give west first.")
    return ground.bbox_area(west, south, east, north)


def require_within_limit(city: City) -> None:
    """The box counts, and not the outline, because label rasters are cut to it."""
    west, south, east, north = map(math.radians, ground.area_of(city.area).bounds)
    km2 = (ground.GEOD.a / 1000) ** 2 * min(east - west, math.tau) * (math.sin(north) - math.sin(south))
    limits.CITY_AREA.require(km2, f"{city.name}, which spans {km2:,.0f} km²,")


def centre(geometry: shapely.Geometry) -> tuple[float, float]:
    """The longitude and latitude of the middle, across the antimeridian too."""
    point = ground.unwrap(geometry).centroid
    return (point.x - 360 if point.x > 180 else point.x), point.y


def bounds_of(city: City) -> tuple[float, float, float, float]:
    """West, south, east and north, as `--bbox` takes them: across the antimeridian, west is beyond east."""
    west, south, east, north = ground.area_of(city.area).bounds
    return round(west - 360 if west >= 180 else west, 8), south, round(east - 360 if east > 180 else east, 8), north
