"""OpenStreetMap as layers: objects, land use, landmarks and a map."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import City, Layer, Scene, Theme
from geoexam.settings.labels import is_address
from geoexam.sources.labels import downloads, osm_extract, osm_tags, overpass, wanted
from geoexam.sources.labels.fetching import LabelJob, keep, placeholder
from geoexam.sources.labels.osm_elements import Element, OsmReading, OsmRequest
from geoexam.sources.labels.osm_tags import Classes, class_of, fits
from geoexam.sources.labels.registry import label_source
from geoexam.sources.snapshots import Feature, snapshot
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)

LAKES, OTHER_WATER = "OpenStreetMap lakes", "OpenStreetMap other water"
_LARGE, _SMALL = "OpenStreetMap large objects", "OpenStreetMap small objects"
_LAND_USE, _LANDMARKS, _MAP = "OpenStreetMap land use", "OpenStreetMap landmarks", "OpenStreetMap map"
_TERMS = {"license": "ODbL-1.0", "credit": "© OpenStreetMap contributors"}
_MIN_LANDMARK_M2 = 2_500
_MIN_YARD_WIDTH_M = 80
_EXTRACT_BYTES = 300_000_000

Sorted = Iterator[tuple[str, Feature]]
"""Features, each with the name of its layer."""


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    area = ground.area_of(city.area)
    found = [_job(workspace, OsmRequest(area, (*osm_tags.MAP_LINES.values(), osm_tags.WATER)), _map, 60_000)]
    tags = (*osm_tags.LARGE_OBJECTS.values(), *osm_tags.LAND_USE.values(), osm_tags.WATER, osm_tags.CHANNELS)
    request = OsmRequest(area, tags, tuple(osm_tags.LANDMARKS.values()), wanted.main_year(scenes))
    found.append(_job(workspace, request, _whole_city, 30_000))
    for year, part in wanted.fine_ground(city, scenes).items():
        request = OsmRequest(part, tuple(osm_tags.SMALL_OBJECTS.values()), year=year, in_patches=True)
        found.append(_job(workspace, request, _small, 600_000))
    return found


def probe(workspace: Workspace) -> str:
    source = workspace.settings.labels.osm.source
    return overpass.probe(workspace) if source in ("auto", "overpass") else osm_extract.probe(workspace, source)


def _job(
    workspace: Workspace, request: OsmRequest, sort: Callable[[list[Element]], Sorted], bytes_per_km2: int
) -> LabelJob:
    settings = workspace.settings.labels.osm
    expected = [
        placeholder(name, theme, request.area, classes=tuple(sorted(classes)), **_TERMS)
        for name, theme, classes in _LAYERS[sort]
    ]
    layers_of = partial(_layers, workspace, request, sort, expected)

    def fetch() -> list[Layer]:
        is_overpass = settings.source in ("auto", "overpass")
        return layers_of(
            overpass.read(workspace, request) if is_overpass else osm_extract.read(workspace, request, settings.source)
        )

    def from_geofabrik(error: SourceError, earlier: Sequence[Layer]) -> list[Layer]:
        """An extract shows today, so it never replaces the map of a past year."""
        if any(overpass.is_of_a_past_year(layer.date) for layer in earlier):
            raise error
        reason = str(error).removesuffix(overpass.OTHERWISE).rstrip(". ")
        log.warning("%s. Reading Geofabrik's map of today; `build --refresh` asks Overpass again.", reason)
        try:
            layers = layers_of(osm_extract.read(workspace, request, "geofabrik"))
        except SourceError as second:
            raise SourceError(f"{reason}. Geofabrik failed too: {second}") from None
        if not layers:
            raise SourceError(f"{reason}. Geofabrik's extract does not cover all of the city.")
        return layers

    if settings.source in ("auto", "overpass"):
        size = round(ground.area_km2(request.area) * bytes_per_km2)
        otherwise = from_geofabrik if settings.source == "auto" else None
        return LabelJob("osm", expected, size, fetch, (settings.overpass_url, request.year), otherwise=otherwise)
    if settings.source == "geofabrik" or is_address(settings.source):
        is_counted = sort is not _map or downloads.place_of(workspace, settings.source, ".osm.pbf").exists()
        size, version = 0 if is_counted else _EXTRACT_BYTES, settings.geofabrik_url
    else:
        size, version = 0, str(osm_extract.local_path(workspace, settings.source).stat().st_size)
    return LabelJob("osm", expected, size, fetch, (settings.source, version), may_be_empty=True)


def _layers(
    workspace: Workspace,
    request: OsmRequest,
    sort: Callable[[list[Element]], Sorted],
    expected: Sequence[Layer],
    reading: OsmReading,
) -> list[Layer]:
    """Ground that an extract lacks is left out of each layer's extent, and there is no map of part of a city."""
    if reading.covered.is_empty or (sort is _map and reading.covered.area < 0.99 * request.area.area):
        log.warning("The OpenStreetMap extract does not cover this city, so it gives no %s.", expected[0].theme)
        return []
    around = request.area.envelope if sort is _map else request.area
    shapely.prepare(around)
    kept = [
        element for element in reading.elements if request.wants(element.tags) and osm_tags.is_visible(element.tags)
    ]
    features = defaultdict(list)
    for name, feature in sort([element for element in kept if around.intersects(element.geometry)]):
        features[name].append(feature)
    fields = {"date": reading.date, "extent": ground.to_geojson(ground.wrap(reading.covered))}
    layers = []
    for layer in expected:
        # Lakes stay listed where there are none, since a second source may confirm just that.
        classes = (
            layer.classes if layer.name == LAKES else sorted({found.label_class for found in features[layer.name]})
        )
        layers.append(keep(workspace, layer, snapshot(features[layer.name]), classes=tuple(classes), **fields))
    return layers


def _map(elements: list[Element]) -> Sorted:
    for element in elements:
        kind = class_of(element.tags, {"water": osm_tags.WATER} if element.geometry.area else osm_tags.MAP_LINES)
        if kind:
            yield _MAP, _feature(element, kind)


def _small(elements: list[Element]) -> Sorted:
    for element, kind in _areas(elements, osm_tags.SMALL_OBJECTS):
        yield _SMALL, _object(element, kind)


def _whole_city(elements: list[Element]) -> Sorted:
    for element, kind in _areas(elements, osm_tags.LARGE_OBJECTS):
        yield _LARGE, _object(element, kind)
    for element, kind in _areas(elements, osm_tags.LAND_USE):
        # Railway land is mostly the verge of a line.
        if kind != "railway_yard" or _width_m(element.geometry) >= _MIN_YARD_WIDTH_M:
            yield _LAND_USE, _feature(element, kind)
    for element, kind in _areas(elements, osm_tags.LANDMARKS):
        name, entity = osm_tags.name_of(element.tags), element.tags.get("wikidata", "")
        if name and re.fullmatch(r"Q\d+", entity) and ground.area_km2(element.geometry) * 1e6 >= _MIN_LANDMARK_M2:
            yield _LANDMARKS, _feature(element, kind, name=name, wikidata=entity)
    yield from _waters([element for element in elements if fits(element.tags, osm_tags.WATER, osm_tags.CHANNELS)])


def _waters(waters: list[Element]) -> Sorted:
    """Water of no stated kind is a lake only if it touches no other water."""
    tree = shapely.STRtree([element.geometry for element in waters])
    for element in waters:
        is_lake = element.geometry.area > 0 and osm_tags.is_lake(element.tags)
        if is_lake or (is_lake is None and len(tree.query(element.geometry, "intersects")) == 1):
            yield LAKES, _object(element, "lake")
        elif element.tags.get("waterway") != "stream":
            yield OTHER_WATER, _feature(element, "water")


def _areas(elements: list[Element], classes: Classes) -> Iterator[tuple[Element, str]]:
    for element in elements:
        if (kind := class_of(element.tags, classes)) and element.geometry.area > 0:
            yield element, kind


def _width_m(outline: shapely.Geometry) -> float:
    flat = ground.project(outline, ground.LONLAT, ground.utm_crs(outline.centroid.x, outline.centroid.y))
    return float(2 * shapely.maximum_inscribed_circle(flat, 5).length)


def _object(element: Element, kind: str) -> Feature:
    height = osm_tags.height_m(element.tags.get("height", ""))
    return _feature(element, kind, name=osm_tags.name_of(element.tags), height=f"{height:g}" if height else None)


def _feature(element: Element, kind: str, **tags: str | None) -> Feature:
    # Plain longitudes, and no cut at the antimeridian: readers of snapshots unwrap them into one shape again.
    geometry = shapely.transform(element.geometry, lambda x, y: (np.where(x > 180, x - 360, x), y), interleaved=False)
    return Feature(kind, geometry, {key: value for key, value in tags.items() if value}, element.id)


_LAYERS: dict[Callable[[list[Element]], Sorted], list[tuple[str, Theme, Sequence[str]]]] = {
    _map: [(_MAP, "map", [*osm_tags.MAP_LINES, "water"])],
    _small: [(_SMALL, "objects", list(osm_tags.SMALL_OBJECTS))],
    _whole_city: [
        (_LARGE, "objects", list(osm_tags.LARGE_OBJECTS)),
        (LAKES, "objects", ["lake"]),
        (OTHER_WATER, "map", ["water"]),
        (_LAND_USE, "land_use", list(osm_tags.LAND_USE)),
        (_LANDMARKS, "landmarks", list(osm_tags.LANDMARKS)),
    ],
}
