"""Reads and writes a workspace's `cities.geojson`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape

from geoexam.cities import areas, gazetteer
from geoexam.cities.place_names import country_name, key
from geoexam.cities.splitting import parse_split, with_splits
from geoexam.errors import InputError, unknown
from geoexam.geo import ground
from geoexam.geo.vectors import read_geojson, tidied
from geoexam.io.bundle import bundled
from geoexam.io.text import field_name, one_line, slug
from geoexam.records import City
from geoexam.store import to_json, write_atomic
from geoexam.workspace import CITIES_FILE, Workspace

_FIELDS = ("id", "name", "country", "reason")
_Entry = tuple[City, dict[str, Any]]
"""A city and its feature."""


def list_cities(workspace: Workspace) -> list[City]:
    """One that was typed in without a split is given the one that `fix_splits` will write down."""
    return [city for city, _ in _listed(workspace)]


@cache
def default_cities() -> tuple[City, ...]:
    """The cities that a new workspace starts with."""
    return tuple(city for city, _ in _entries(bundled(CITIES_FILE), True))


def find_city(workspace: Workspace, name: str) -> City:
    """The city with this id or name, in any letter case, with or without accents, or in another spelling."""
    cities = list_cities(workspace)
    matches = (
        [city for city in cities if city.id == slug(name)]
        or [city for city in cities if slug(name) in (slug(city.name), slug(f"{city.name} {city.country}"))]
        or _spelled_otherwise(name, cities)
    )
    if len(matches) > 1:
        raise InputError(f"Several cities are called {name!r}. Name one of: {', '.join(city.id for city in matches)}.")
    if not matches:
        fix = "See `geoexam cities list`, or add it with `geoexam cities add NAME`."
        raise unknown("city", name, [city.id for city in cities], fix)
    return matches[0]


def settled(workspace: Workspace, cities: Sequence[City]) -> list[City]:
    """New or changed cities, with the splits that they would be listed with."""
    if not workspace.splits_by_city:
        return list(cities)
    listed, changed = list_cities(workspace), {city.id for city in cities}
    kept = [city for city in listed if city.id not in changed]
    earlier = {city.id: city.split for city in listed}
    return with_splits([*kept, *cities], workspace.settings.benchmark.dev_share, earlier)[len(kept) :]


def fix_splits(workspace: Workspace) -> None:
    """Writes down the splits of cities that were typed in without one, so that no later change moves them."""
    with workspace.locked("cities"):
        if any(city.split and city.split != one["properties"].get("split") for city, one in _listed(workspace)):
            save_cities(workspace, [])


def save_cities(workspace: Workspace, cities: Sequence[City], without: str = "") -> None:
    """Lists new cities and updates known ones, keeping the user's own properties. The caller holds the lock."""
    features: dict[str, dict[str, Any]] = {}
    for city, feature in _listed(workspace):
        properties = feature["properties"] | city.model_dump(include={"split"})
        features[city.id] = feature | {"type": "Feature", "properties": properties, "geometry": city.area}
    features.pop(without, None)
    for city in cities:
        properties = features.get(city.id, {}).get("properties", {}) | city.model_dump(exclude={"area"})
        if workspace.splits_by_city and not city.split:
            properties.pop("split", None)
        features[city.id] = {"type": "Feature", "properties": properties, "geometry": city.area}
    lines = ",\n".join(to_json(feature) for feature in features.values())
    write_atomic(workspace.cities_file, f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n')


def _spelled_otherwise(name: str, cities: list[City]) -> list[City]:
    places = gazetteer.places_called(name)
    return [
        city
        for city in cities
        if any(
            key(city.name) in place.spellings and place.km_from(*areas.centre(shape(city.area))) <= gazetteer.NEAR_KM
            for place in places
        )
    ]


def _listed(workspace: Workspace) -> list[_Entry]:
    entries = _entries(workspace.cities_file, by_city := workspace.splits_by_city)
    if not by_city:
        return entries
    try:
        cities = with_splits([city for city, _ in entries], workspace.settings.benchmark.dev_share)
    except InputError as error:
        raise InputError(f"{workspace.cities_file}: {error}") from None
    return [(city, feature) for city, (_, feature) in zip(cities, entries, strict=True)]


def _entries(path: Path, by_city: bool) -> list[_Entry]:
    """Where ground cells decide, a `split` property is the user's own, and is not read."""
    try:
        features, geometries, crs = read_geojson(path)
    except InputError as error:
        raise InputError(f"{path} is not a GeoJSON list of cities. {error}") from None
    entries, fields = {}, (*_FIELDS, "split") if by_city else _FIELDS
    outlines = tidied(np.array(geometries, dtype=object), crs, path)
    for number, (feature, outline) in enumerate(zip(features, outlines, strict=True), start=1):
        properties = {field_name(k) if field_name(k) in fields else k: v for k, v in feature["properties"].items()}
        city = _city(properties, outline, f"Feature {number} of {path}")
        if by_city:
            city = city.model_copy(update={"split": parse_split(properties.get("split"), f"{path}: {city.name!r}")})
        if city.id in entries:
            raise InputError(f"{path} lists {city.id!r} twice. Rename or remove one.")
        entries[city.id] = city, feature | {"properties": properties}
    return list(entries.values())


def _city(properties: dict[str, Any], outline: shapely.Geometry | None, where: str) -> City:
    given_id, name, country, reason = (str(properties.get(field) or "").strip() for field in _FIELDS)
    name = one_line(name)
    if not (name and slug(given_id or name)):
        raise InputError(f'{where} is not a city. It needs a "name" property.')
    if outline is None or not outline.area > 0:
        raise InputError(
            f"{where}, {name!r}, has no area. Draw a polygon; or remove it, and give the point or the name alone to "
            "`geoexam cities import`."
        )
    area = ground.polygons_of(outline) if outline.geom_type == "GeometryCollection" else outline
    city_id = slug(given_id or name)
    return City(id=city_id, name=name, country=country_name(country), reason=reason, area=ground.to_geojson(area))
