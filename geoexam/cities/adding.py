"""Adds cities to a workspace: all of those proposed, or none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Literal

import shapely
from shapely.geometry import shape

from geoexam.cities import areas, gazetteer, new_city
from geoexam.cities.listing import default_cities, list_cities, save_cities, settled
from geoexam.cities.new_city import ProposedCity
from geoexam.cities.place_names import key
from geoexam.cities.splitting import parse_split
from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io.text import slug
from geoexam.records import City, Split
from geoexam.workspace import Workspace

SPLIT_BY_CELLS = "This workspace is split by ground cells, so a city has no split of its own"
_SAME_PLACE_DEG = 0.1
_SAME_OUTLINE_DEG = 1e-6


@dataclass(frozen=True)
class Addition:
    city: City
    action: Literal["added", "replaced", "unchanged"]
    namesakes: tuple[str, ...] = ()
    """How to ask for the smaller places of this name that were passed over."""


def add_city(
    workspace: Workspace, name: str, bbox: Sequence[float] | None = None, country: str = "", split: str | None = None
) -> City:
    """Adds a place by its name, or by its box: west, south, east, north in degrees. Adding it again changes nothing.

    A box or a `split` replaces that of a default city that has no data or build yet.
    """
    return add_place(workspace, name, bbox, country, split).city


def add_place(
    workspace: Workspace, name: str, bbox: Sequence[float] | None = None, country: str = "", split: str | None = None
) -> Addition:
    """`add_city`, with an account of what it did."""
    if split and not workspace.splits_by_city:
        raise InputError(f"{SPLIT_BY_CELLS}. Leave out --split, or make a new workspace with `geoexam init`.")
    if bbox is None:
        proposal = propose_name(workspace, name, country)
    else:
        proposal = new_city.by_geometry(name, areas.box(bbox), country)
    return add_all(workspace, [proposal.in_split(parse_split(split, repr(name)))])[0]


def propose_name(workspace: Workspace, name: str, country: str = "", reason: str = "") -> ProposedCity:
    """Looks in the gazetteer, and then among the places that were listed by their area."""
    try:
        return new_city.by_name(name, country, reason)
    except gazetteer.UnknownPlaceError:
        for city in list_cities(workspace):
            if city.id == slug(name):
                return ProposedCity(city, drawn=True)
        raise


def add_all(workspace: Workspace, proposed: Sequence[ProposedCity]) -> list[Addition]:
    with workspace.locked("cities"):
        listed = {city.id: city for city in list_cities(workspace)}
        additions: list[Addition] = []
        given: dict[str, Split | None] = {}
        for proposal in proposed:
            city = proposal.city
            if proposal.drawn and city.id in given and not _same_outline(listed[city.id], city):
                raise InputError(f"{city.name!r} is given twice, with different areas. Rename or remove one.")
            addition = _settle(workspace, proposal, listed)
            if addition.action != "unchanged":
                areas.require_within_limit(addition.city)
            if city.split and city.split != addition.city.split:
                addition = _moved(workspace, addition, city.split, given)
            listed[addition.city.id] = addition.city
            given[addition.city.id] = city.split or given.get(addition.city.id)
            additions.append(addition)
        changed = {addition.city.id: addition.city for addition in additions if addition.action != "unchanged"}
        if changed:
            save_cities(workspace, cities := settled(workspace, list(changed.values())))
            listed |= {city.id: city for city in cities}
    return [replace(addition, city=listed[addition.city.id]) for addition in additions]


def _moved(workspace: Workspace, addition: Addition, split: Split, given: Mapping[str, Split | None]) -> Addition:
    """A listed city in another split than it has."""
    city = addition.city
    if given.get(city.id):
        raise InputError(f"{city.name!r} is given twice, as dev and as test. Remove one.")
    if city.split and (not _is_default(city) or _has_data(workspace, city.id)):
        raise InputError(
            f"{city.name!r} is listed already, as {city.split}, and a split is fixed when a city is added. Give "
            f"{city.split} or no split; or, to move all its questions to {split}, edit {workspace.cities_file}."
        )
    return replace(addition, city=city.model_copy(update={"split": split}), action="replaced")


def _is_default(city: City) -> bool:
    return city.id in {default.id for default in default_cities()}


def _settle(workspace: Workspace, proposal: ProposedCity, listed: dict[str, City]) -> Addition:
    city = proposal.city
    if not proposal.drawn:
        if same := next((known for known in listed.values() if _same_place(proposal, known)), None):
            return Addition(same, "unchanged", proposal.namesakes)
        free_id = next(city_id for city_id in _ids(proposal) if city_id not in listed)
        return Addition(city.model_copy(update={"id": free_id}), "added", proposal.namesakes)
    known = listed.get(city.id)
    if known is None:
        return Addition(city, "added")
    if _same_outline(known, city):
        return Addition(known, "unchanged")
    is_default = _is_default(city)
    if not is_default or _has_data(workspace, city.id):
        raise InputError(
            f"{city.name!r} is listed already, with another area{' that has data or a build' if is_default else ''}. "
            f"Choose another name, or edit {workspace.cities_file}."
        )
    # The old country and reason hold only for the old place.
    kept = known if _near(known, city) else city
    details = {"name": known.name, "country": city.country or kept.country, "reason": city.reason or kept.reason}
    return Addition(city.model_copy(update=details), "replaced")


def _same_place(proposal: ProposedCity, known: City) -> bool:
    spelled = proposal.place is not None and key(known.name) in proposal.place.spellings
    return (spelled or key(known.name) == key(proposal.city.name)) and _near(known, proposal.city)


def _same_outline(one: City, other: City) -> bool:
    return bool(shapely.hausdorff_distance(shape(one.area), shape(other.area)) <= _SAME_OUTLINE_DEG)


def _near(one: City, other: City) -> bool:
    return bool(ground.area_of(one.area).distance(ground.area_of(other.area).centroid) <= _SAME_PLACE_DEG)


def _ids(proposal: ProposedCity) -> Iterator[str]:
    """Ids for a place, the plainest first: `portland`, `portland-maine`, `portland-2`."""
    city = proposal.city
    yield city.id
    if qualifier := proposal.place.region[0] if proposal.place and proposal.place.region else city.country:
        yield slug(f"{city.id} {qualifier}")
    yield from (f"{city.id}-{number}" for number in count(2))


def _has_data(workspace: Workspace, city_id: str) -> bool:
    """Whatever a workspace keeps for one city is named by its id, one folder below `data`."""
    folders = [folder for folder in (workspace.root / "data").glob("*/") if folder.name != "locks"]
    kept = [path for folder in folders for path in folder.iterdir() if path.stem == city_id]
    return any(path.is_file() or any(map(Path.is_file, path.rglob("*"))) for path in kept)
