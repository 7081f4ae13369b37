"""Reads a user's list of cities."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import shapely

from geoexam.cities import areas, gazetteer, new_city
from geoexam.cities.adding import SPLIT_BY_CELLS, Addition, add_all, propose_name
from geoexam.cities.new_city import ProposedCity
from geoexam.cities.splitting import parse_split
from geoexam.errors import InputError
from geoexam.geo.vectors import LATITUDE, LONGITUDE, TABLE_SUFFIXES, WKT, read_vector, row_geometry, unpacked
from geoexam.io import limits
from geoexam.io.tables import Row, find_column, is_missing, parse_degrees, read_table, table_text
from geoexam.io.text import slug
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_NAME = (
    *("name", "city", "city_name", "cities", "town", "name_en", "place", "site", "site_name"),
    *("stadt", "ville", "ciudad", "cidade", "nom", "nombre"),
)
_COUNTRY = ("country", "country_name", "country_code", "iso3", "iso2", "adm0name", "land", "pays", "pais")
_REGION = ("state", "province")
_SPLIT = ("split", "splits")
_SIDES = (
    ("west", "min_lon", "lon_min", "xmin", "minx", "left", "w"),
    ("south", "min_lat", "lat_min", "ymin", "miny", "bottom", "s"),
    ("east", "max_lon", "lon_max", "xmax", "maxx", "right", "e"),
    ("north", "max_lat", "lat_max", "ymax", "maxy", "top", "n"),
)
_REAL_NAMES = ("Nan", "None", "NA")
"""Two towns and a country, though they look like missing values."""
_KNOWN = (*_NAME, *_COUNTRY, *LONGITUDE, *LATITUDE, *WKT, *(names[0] for names in _SIDES))


@dataclass(frozen=True)
class _Entry:
    where: str
    cells: Mapping[str, Any]
    geometry: shapely.Geometry | None = None


def import_cities(workspace: Workspace, path: Path) -> list[Addition]:
    """Adds every city of a vector file or table, or none if one is at fault. Importing again changes nothing."""
    path = Path(path)
    with unpacked(path) as file:
        proposed = _proposals(workspace, file)
    return add_all(workspace, proposed)


def _proposals(workspace: Workspace, path: Path) -> list[ProposedCity]:
    entries = _table_entries(path) if path.suffix.lower() in TABLE_SUFFIXES else _vector_entries(path)
    if not entries:
        raise InputError(f"{path} lists no cities. Give one a row or a feature, each with a name.")
    limits.CITIES.require(len(entries), path)
    if not find_column(entries[0].cells, _NAME):
        columns = ", ".join(entries[0].cells) or "none"
        raise InputError(
            f"{path} has no `name` column (it has: {columns}). Call the one with the cities' names `name`."
        )
    proposed, by_city = [], workspace.splits_by_city
    if not by_city and find_column(entries[0].cells, _SPLIT):
        log.warning("%s. The split column of %s is not used.", SPLIT_BY_CELLS, path.name)
    for entry in entries:
        with _located(entry.where):
            proposal = _propose(workspace, entry)
            split = parse_split(_cell(entry.cells, _SPLIT), repr(proposal.city.name)) if by_city else None
            proposed.append(proposal.in_split(split))
    return proposed


def _table_entries(path: Path) -> list[_Entry]:
    text = table_text(path)
    has_header = find_column(re.split(r'[\n\t;,|"]', text[:10_000]), _KNOWN)
    if not has_header and not re.search(r"\d\.\d|[\t;,|] ?-?\d{1,3}\b|\0", text):
        # With no header and no coordinates, each line is a name, perhaps with its country.
        names = (re.sub(r"[\t;|]", ",", line).replace('"', "").strip(" ,") for line in text.split("\n"))
        numbered = enumerate(names, start=1)
        return [_Entry(f"{path}, line {n}", {"name": name}) for n, name in numbered if name and name[0] != "#"]
    rows = read_table(path, known=_KNOWN, text=text)
    if rows and not has_header:
        raise InputError(
            f"{path} has no header that names its columns. Add one such as `name,lon,lat`, in the order of the columns."
        )
    return [_Entry(row.where, row, _row_area(row)) for row in rows]


def _row_area(row: Row) -> shapely.Geometry | None:
    sides = ["" if is_missing(side := _cell(row, names)) else side for names in _SIDES]
    if all(sides):
        bbox = [parse_degrees(side, "latitude" if i % 2 else "longitude", row.where) for i, side in enumerate(sides)]
        with _located(row.where):
            return areas.box(bbox)
    if sum(map(bool, sides)) > 1:
        missing = " or ".join(names[0] for names, side in zip(_SIDES, sides, strict=True) if not side)
        raise InputError(f"{row.where} has no {missing}. A box needs west, south, east and north.")
    return row_geometry(row)


def _vector_entries(path: Path) -> list[_Entry]:
    frame = read_vector(path, keep_empty=True)
    columns = frame.drop(columns="geometry").astype(object)
    cells = columns.where(columns.notna(), None).to_dict("index")
    return [_Entry(f"{path}, feature {i + 1}", cells[i], geometry) for i, geometry in enumerate(frame.geometry)]


def _propose(workspace: Workspace, entry: _Entry) -> ProposedCity:
    name, country, reason = (_cell(entry.cells, names) for names in (_NAME, _COUNTRY, ("reason",)))
    reason = "" if is_missing(reason) else reason
    if not name:
        raise InputError("The name is empty. Fill it in, or remove the entry.")
    if is_missing(country) and not (country == "NA" and _in_namibia(name, entry.geometry)):
        country = ""
    if entry.geometry is None:
        region = _cell(entry.cells, _REGION)
        if region and any(place.fits(region) for place in gazetteer.places_called(name)):
            name = f"{name}, {region}"
        return propose_name(workspace, name, country, reason)
    if entry.geometry.is_empty:
        raise InputError(f"The outline of {name!r} has no area. Draw it again, or give a point.")
    proposal = new_city.by_geometry(name, entry.geometry, country, reason)
    # Another workspace's ids, such as `lagos-portugal`, keep namesakes apart. Row numbers are not ids.
    given_id = slug(_cell(entry.cells, ("id",)))
    if given_id.startswith(f"{proposal.city.id}-") and len(given_id.encode()) <= 200:
        return replace(proposal, city=proposal.city.model_copy(update={"id": given_id}))
    return proposal


def _in_namibia(name: str, geometry: shapely.Geometry | None) -> bool:
    if geometry is None or geometry.is_empty:
        return any(place.alpha2 == "NA" for place in gazetteer.places_called(name))
    nearest = gazetteer.nearest(*areas.centre(geometry))
    return nearest is not None and nearest.alpha2 == "NA"


def _cell(cells: Mapping[str, Any], names: tuple[str, ...]) -> str:
    """The text under the first of `names` that has any."""
    texts = {column: str(value).strip() for column, value in cells.items() if value is not None}
    filled = {column: text for column, text in texts.items() if not is_missing(text) or text in _REAL_NAMES}
    return filled.get(find_column(filled, names) or "", "")


@contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {str(error).replace('with --bbox W,S,E,N', 'in the file')}") from None
