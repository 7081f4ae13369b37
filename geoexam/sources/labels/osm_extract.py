"""OpenStreetMap from an `.osm.pbf` file: a path, an address, or Geofabrik's smallest extract that holds the area."""

import json
from array import array
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import osmium
import shapely

from geoexam.errors import InputError, SourceError
from geoexam.geo import ground
from geoexam.settings.labels import is_address
from geoexam.sources import http
from geoexam.sources.labels import downloads, osm_elements
from geoexam.sources.labels.fetching import understood
from geoexam.sources.labels.osm_elements import Element, OsmReading, OsmRequest, Points
from geoexam.sources.labels.osm_tags import conditions
from geoexam.store import PARTIAL
from geoexam.workspace import Workspace

_REACH_DEG = 1.0
"""A way that starts further from the area is skipped unread, unless it is a shore or a river."""
_BUILDING_REACH_DEG = 0.03
_LARGE_FILE_BYTES = 100_000_000
_MIN_COVERED_SHARE = 0.5
"""Geofabrik's outlines end near the shore, so a coastal city's extract need not cover all of its area."""


def read(workspace: Workspace, request: OsmRequest, source: str) -> OsmReading:
    """`source` is "geofabrik", an address or a path."""
    outline = None
    if source == "geofabrik":
        source, outline = _smallest_extract(workspace, request.area)
    if not is_address(source):
        return _read_file(workspace, local_path(workspace, source), request, source, outline)
    with downloads.downloaded(workspace, source, ".osm.pbf") as path:
        return _read_file(workspace, path, request, http.redact(source), outline)


def local_path(workspace: Workspace, source: str) -> Path:
    path = workspace.root / Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Correct source under [labels.osm]; a path starts at the workspace.")
    return path


def probe(workspace: Workspace, source: str) -> str:
    if source == "geofabrik":
        return downloads.probe(workspace.settings.labels.osm.geofabrik_url, b"{", within=8)
    if is_address(source):
        return downloads.probe(source, b"OSMHeader", within=8)
    try:
        return f"{source} is of {_header(local_path(workspace, source))[0] or 'an unstated date'}"
    except (InputError, RuntimeError) as error:
        raise SourceError(f"Cannot read {source}: {error}") from None


def _smallest_extract(workspace: Workspace, area: shapely.Geometry) -> tuple[str, shapely.Geometry]:
    url = workspace.settings.labels.osm.geofabrik_url

    def make(target: Path) -> None:
        # An entry with no parent is a continent, of up to tens of gigabytes.
        entries = [entry for entry in http.get_json(url)["features"] if entry["properties"].get("parent")]
        regions = [(entry["properties"]["urls"]["pbf"], entry["geometry"]) for entry in entries if entry["geometry"]]
        target.write_text(json.dumps(regions), encoding="utf-8")

    with understood(url), downloads.shared(workspace, url, ".json", make) as path:
        regions = [(address, ground.area_of(outline)) for address, outline in json.loads(path.read_bytes())]
    shares = [(outline & area).area / area.area for _, outline in regions]
    best = max(shares, default=0)
    fitting = [region for region, share in zip(regions, shares, strict=True) if share >= best - 1e-6]
    if best < _MIN_COVERED_SHARE or not is_address((smallest := min(fitting, key=lambda region: region[1].area))[0]):
        raise SourceError("No extract of Geofabrik holds this city, so only Overpass or a file of your own can serve.")
    return smallest


def _read_file(
    workspace: Workspace, path: Path, request: OsmRequest, name: str, outline: shapely.Geometry | None
) -> OsmReading:
    try:
        # One file at a time, since a country's nodes take gigabytes.
        with (
            workspace.locked("osm-extract"),
            TemporaryDirectory(prefix=PARTIAL, dir=workspace.root / "data") as folder,
        ):
            date, box = _header(path)
            is_large = path.stat().st_size > _LARGE_FILE_BYTES and "," not in folder
            scan = _Scan(path, request, f"sparse_file_array,{folder}/nodes" if is_large else "flex_mem")
            elements = [element for element in scan.elements() if element and element.geometry.intersects(scan.box)]
            date = date or scan.last_edit()
            del scan
    except RuntimeError as error:
        raise downloads.UnreadableError(f"Cannot read {name} as an .osm.pbf file: {error}") from None
    known = outline or box or shapely.GeometryCollection([element.geometry for element in elements]).envelope
    covered = request.area if known.covers(request.area) else ground.polygons_of(request.area & known)
    return OsmReading(elements, date, covered)


def _header(path: Path) -> tuple[str | None, shapely.Geometry | None]:
    with osmium.io.Reader(osmium.io.File(str(path), "pbf"), osmium.osm.NOTHING) as reader:
        header = reader.header()
    box, date = header.box(), header.get("osmosis_replication_timestamp")[:10] or None
    if not box.valid():
        return date, None
    corners = (box.bottom_left.lon, box.bottom_left.lat, box.top_right.lon, box.top_right.lat)
    return date, ground.area_of(ground.to_geojson(shapely.box(*corners)))


class _Scan:
    """Three passes over a file: its multipolygons, its tagged ways, and the ways of those multipolygons."""

    def __init__(self, path: Path, request: OsmRequest, storage: str) -> None:
        self.file, self.request, self.box = osmium.io.File(str(path), "pbf"), request, request.area.envelope
        self.west, self.south, self.east, self.north = self.box.bounds
        self.locations: Any = osmium.index.create_map(storage)
        self.conditions = conditions(*request.tags, *request.landmark_tags)
        self.newest = datetime.fromtimestamp(0, UTC)

    def last_edit(self) -> str | None:
        return self.newest.date().isoformat() if self.newest.year > 1970 else None

    def elements(self) -> Iterator[Element | None]:
        relations = [
            (relation.id, dict(relation.tags), [member.ref for member in relation.members if member.type == "w"])
            for relation in self._tagged(osmium.FileProcessor(self.file, osmium.osm.RELATION))
            if relation.tags.get("type") == "multipolygon"
        ]
        located = osmium.FileProcessor(self.file, osmium.osm.NODE | osmium.osm.WAY).with_locations(self.locations)
        for way in self._tagged(located.with_filter(osmium.filter.EntityFilter(osmium.osm.WAY))):
            if self._may_touch(way):
                points = [(node.lon, node.lat) if node.location.valid() else None for node in way.nodes]
                yield osm_elements.way(way.id, dict(way.tags), points)
        members = osmium.filter.IdFilter({ref for _, _, refs in relations for ref in refs})
        ways: Any = osmium.FileProcessor(self.file, osmium.osm.WAY).with_filter(members)
        nodes = {way.id: array("q", [node.ref for node in way.nodes]) for way in ways}
        for number, tags, refs in relations:
            starts = self._points([nodes[ref][0] for ref in refs if nodes.get(ref)])
            if any(point and self._is_within(point, _REACH_DEG) for point in starts):
                yield osm_elements.multipolygon(number, tags, [self._points(nodes.get(ref, ())) for ref in refs])

    def _tagged(self, objects: Any) -> Iterator[Any]:
        """Values are tested in libosmium if they can be, since a country has tens of millions of buildings."""
        pairs = [(key, value) for key, values in self.conditions.items() for value in values]
        takes_any = not all(self.conditions.values())
        sieve = osmium.filter.KeyFilter(*self.conditions) if takes_any else osmium.filter.TagFilter(*pairs)
        for found in objects.with_filter(sieve):
            if self.request.wants(found.tags):
                self.newest = max(self.newest, found.timestamp)
                yield found

    def _may_touch(self, way: Any) -> bool:
        if not len(way.nodes):
            return False
        start, tags = way.nodes[0].location, way.tags
        if not start.valid() or "waterway" in tags or tags.get("natural") == "coastline":
            return True
        return self._is_within((start.lon, start.lat), _BUILDING_REACH_DEG if "building" in tags else _REACH_DEG)

    def _is_within(self, point: tuple[float, float], reach: float) -> bool:
        east_of_edge = (point[0] - self.west + reach) % 360
        return (
            self.south - reach <= point[1] <= self.north + reach and east_of_edge <= self.east - self.west + 2 * reach
        )

    def _points(self, refs: Iterable[int]) -> Points:
        points: list[tuple[float, float] | None] = []
        for ref in refs:
            try:
                location = self.locations.get(ref)
                points.append((location.lon, location.lat))
            except KeyError:
                points.append(None)
        return points
