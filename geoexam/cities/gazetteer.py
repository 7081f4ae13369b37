"""Finds places by name or position in the bundled gazetteer."""

import difflib
import gzip
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from geoexam.cities.place_names import country_name, find_country, key
from geoexam.errors import InputError
from geoexam.io.bundle import bundled

DOMINANCE = 20
"""A name means its largest place if that has this many times the people of the next: Paris is not Paris, Texas."""
NEAR_KM = 30
"""Two positions this close may be the same city."""
_EARTH_RADIUS_KM = 6371.0
_MOST_LISTED = 12


class UnknownPlaceError(InputError):
    """The gazetteer has no place of that name."""


@dataclass(frozen=True)
class Place:
    geonames_id: int
    name: str
    alpha2: str
    region: tuple[str, ...]
    """The name of its state or province, then the short form. Known in only a few countries."""
    lon: float
    lat: float
    population: int
    spellings: tuple[str, ...]
    """As `names.key` gives them, that of `name` first."""

    @property
    def country(self) -> str:
        return country_name(self.alpha2)

    def km_from(self, lon: float, lat: float) -> float:
        return float(_km(np.array([[self.lon, self.lat]]), lon, lat)[0])

    def is_called(self, name: str) -> bool:
        """Whether `name` is its own name, and not just another spelling."""
        return self.spellings[0] == key(name)

    def fits(self, qualifier: str) -> bool:
        """Whether `qualifier` is its country, its region or its GeoNames id."""
        country = find_country(qualifier)
        in_country = country is not None and country.alpha2 == self.alpha2
        return in_country or key(qualifier) in (*map(key, self.region), str(self.geonames_id))


def look_up(name: str, country: str = "") -> tuple[Place, list[str]]:
    """The place that `name` means, and how to ask for each much smaller namesake that was passed over.

    `name` may go on, after commas, with a region, a country or a GeoNames id.
    """
    bare, qualifiers = _parse(name)
    qualifiers += [country.strip()] if country.strip() else []
    everywhere = places_called(bare)
    if not everywhere:
        raise _unknown(bare, qualifiers)
    fitting = [place for place in everywhere if all(map(place.fits, qualifiers))]
    if not fitting:
        raise InputError(
            f"The gazetteer has no {bare!r} in {', '.join(qualifiers)!r}. Give one of these names, "
            f"or its area with --bbox W,S,E,N:\n{_listing(bare, everywhere)}"
        )
    first, *rest = _contenders(bare, fitting)
    # GeoNames also files a district's name under its city, so that city cannot win on size.
    has_district = any(
        place.is_called(bare) and not first.is_called(bare) and place.km_from(first.lon, first.lat) <= NEAR_KM
        for place in rest
    )
    if rest and (has_district or first.population < DOMINANCE * max(rest[0].population, 1)):
        raise InputError(
            f"Several places are called {name.strip()!r}. Give one of these names:\n{_listing(bare, [first, *rest])}"
        )
    return first, [_choice(bare, place, everywhere) for place in rest if place.is_called(bare)]


def places_called(name: str) -> list[Place]:
    """Every place with this name in any spelling, the most populous first."""
    gazetteer, wanted = _gazetteer(), key(name)
    places = (gazetteer.place(row) for row, line in enumerate(gazetteer.lines) if wanted and wanted in line)
    return sorted((place for place in places if wanted in place.spellings), key=lambda place: -place.population)


def nearest(lon: float, lat: float, country: str = "") -> Place | None:
    """The nearest place, in `country` if one is given. None if the gazetteer has no place there."""
    gazetteer = _gazetteer()
    distances = _km(gazetteer.positions, lon, lat)
    if country:
        known = find_country(country)
        distances[gazetteer.countries != (known.alpha2 if known else "")] = np.inf
    row = int(distances.argmin())
    return gazetteer.place(row) if np.isfinite(distances[row]) else None


class _Gazetteer:
    """Lines are parsed only as they are needed, which keeps a look-up to a tenth of a second."""

    def __init__(self, text: str) -> None:
        self.lines = text.removesuffix("\n").split("\n")

    def place(self, row: int) -> Place:
        number, name, alpha2, region, lon, lat, population, spellings = self.lines[row].split("\t")
        regions = tuple(region.split("|")) if region else ()
        return Place(
            int(number), name, alpha2, regions, float(lon), float(lat), int(population), tuple(spellings.split("|"))
        )

    @cached_property
    def positions(self) -> np.ndarray:
        return np.array([line.split("\t")[4:6] for line in self.lines], dtype=float)

    @cached_property
    def countries(self) -> np.ndarray:
        return np.array([line.split("\t", 3)[2] for line in self.lines])


@cache
def _gazetteer() -> _Gazetteer:
    return _Gazetteer(gzip.decompress(bundled("data/gazetteer/places.tsv.gz").read_bytes()).decode())


def _km(positions: np.ndarray, lon: float, lat: float) -> np.ndarray:
    lons, lats = np.radians(positions).T
    lon, lat = np.radians([lon, lat])
    haversine = np.sin((lats - lat) / 2) ** 2 + np.cos(lats) * np.cos(lat) * np.sin((lons - lon) / 2) ** 2
    return 2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _parse(name: str) -> tuple[str, list[str]]:
    """The name itself, which may hold a comma as `Washington, D.C.` does, and what follows it."""
    parts = [part.strip() for part in name.replace("(", ",").replace(")", ",").split(",") if part.strip()] or [name]
    for count in range(len(parts), 1, -1):
        if places_called(", ".join(parts[:count])):
            return ", ".join(parts[:count]), parts[count:]
    return parts[0], parts[1:]


def _contenders(name: str, places: Sequence[Place]) -> list[Place]:
    """Another spelling of a place does not compete with a larger place's own name."""
    largest = max((place.population for place in places if place.is_called(name)), default=-1)
    return [place for place in places if place.is_called(name) or place.population > largest]


def _choice(name: str, place: Place, namesakes: Sequence[Place]) -> str:
    """A way to write `name` that means `place` and no other."""
    for qualifier in (*place.region[:1], place.country):
        if "," not in qualifier and _contenders(name, [p for p in namesakes if p.fits(qualifier)]) == [place]:
            return f"{name}, {qualifier}"
    return f"{name}, {place.geonames_id}"


def _listing(name: str, places: Sequence[Place]) -> str:
    namesakes = places_called(name)
    lines = [
        f'  "{_choice(name, place, namesakes)}": {place.name} in {place.country}, {place.population:,} people, '
        f"at {abs(place.lat):.2f} {'NS'[place.lat < 0]} {abs(place.lon):.2f} {'EW'[place.lon < 0]}"
        for place in places[:_MOST_LISTED]
    ]
    if len(places) > _MOST_LISTED:
        lines.append(f"  and {len(places) - _MOST_LISTED} smaller ones; add the country to see those.")
    return "\n".join(lines)


def _unknown(name: str, qualifiers: Sequence[str]) -> InputError:
    gazetteer, wanted = _gazetteer(), key(name)
    by_spelling = defaultdict(list)
    for place in map(gazetteer.place, range(len(gazetteer.lines))):
        for spelling in place.spellings if place.population >= 500_000 else place.spellings[:1]:
            by_spelling[spelling].append(place)
    likeness = {
        place: difflib.SequenceMatcher(None, wanted, spelling).ratio()
        for spelling in reversed(difflib.get_close_matches(wanted, by_spelling, n=30, cutoff=0.8))
        for place in by_spelling[spelling]
        if all(map(place.fits, qualifiers))
    }
    # Among spellings that are about as near, the large city is the likelier one.
    best = sorted(likeness, key=lambda place: -likeness[place] - 0.06 * np.log10(place.population + 1))[:3]
    hint = " or ".join(dict.fromkeys(f'"{place.name}, {place.country}"' for place in best))
    return UnknownPlaceError(
        f"Unknown place {name!r}.{f' Did you mean {hint}?' if hint else ''} The gazetteer lists towns of 15,000 "
        "people or more; for any other place, give its area with --bbox W,S,E,N."
    )
