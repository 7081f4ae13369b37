"""Positions on the ground: projections, true sizes, and the split that ground lies in."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from pyproj import Geod, Transformer
from shapely.geometry import mapping, shape

from geoexam.records import Bounds, City, GeoJSON, Provenance, Split
from geoexam.store import digest

LONLAT = "EPSG:4326"
GEOD = Geod(ellps="WGS84")
CELL_DEG = 0.09
"""The height of a split cell, about 10 km. Changing it would move ground between splits."""
NOMINAL_AREA = (-150.0, -4.0, -100.0, 4.0)
"""Open ocean, where images without a position are laid out. It lies on the equator, so no season is ever read there."""
NOMINAL_CRS = "EPSG:3395"
NOMINAL_COLUMNS = 200
"""In `NOMINAL_AREA`, these take the place of split cells. An image lies in one, chosen by a hash of its pixels."""
_SEAM_LON = -169.0  # The Bering Strait: unlike the antimeridian, it crosses no city.


@lru_cache(maxsize=256)
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def project(geometry: Any, source: str, target: str) -> Any:
    """A geometry, or an array of them, in another CRS."""
    if source == target:
        return geometry
    return shapely.transform(geometry, transformer(source, target).transform, interleaved=False)


def to_geojson(geometry: shapely.Geometry) -> GeoJSON:
    """A longitude and latitude geometry as GeoJSON, to a millimetre."""

    def listed(value: Any) -> Any:
        return [listed(part) for part in value] if isinstance(value, tuple | list) else round(value, 8)

    if isinstance(geometry, shapely.Polygon) and not (shapely.get_num_interior_rings(geometry) or geometry.has_z):
        # Most labels are such, and `mapping` takes longer over them than all the rest.
        ring = [[round(x, 8), round(y, 8)] for x, y in shapely.get_coordinates(geometry).tolist()]
        return {"type": "Polygon", "coordinates": [ring] if ring else []}
    plain = mapping(geometry)
    if plain["type"] == "GeometryCollection":
        return {"type": plain["type"], "geometries": [to_geojson(part) for part in shapely.get_parts(geometry)]}
    return {"type": plain["type"], "coordinates": listed(plain["coordinates"])}


def shapes(geojsons: Sequence[GeoJSON]) -> np.ndarray:
    """GeoJSON geometries as an array. Polygons without holes, which most are, are made all at once."""
    found = np.empty(len(geojsons), object)
    rings = {}
    for index, one in enumerate(geojsons):
        if one["type"] == "Polygon" and len(one["coordinates"]) == 1 and len(one["coordinates"][0]) > 3:
            rings[index] = one["coordinates"][0]
        else:
            found[index] = shape(one)
    if rings:
        corners = [corner for ring in rings.values() for corner in ring]
        x, y = [corner[0] for corner in corners], [corner[1] for corner in corners]
        owners = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings.values()])
        found[list(rings)] = shapely.polygons(shapely.linearrings(x, y, indices=owners))
    return found


def unwrap(geometry: Any) -> Any:
    """Longitudes east of the antimeridian run on past 180, so that a place across it is one piece."""
    return shapely.transform(geometry, lambda x, y: (np.where(x < _SEAM_LON, x + 360, x), y), interleaved=False)


def area_of(geojson: GeoJSON) -> shapely.Geometry:
    """A GeoJSON area as a valid, unwrapped geometry, ready to compare with others."""
    geometry = shape(geojson)
    west, _, east, _ = geometry.bounds
    if any(map(_spans_globe, shapely.get_parts(geometry))):
        # It spans the globe, so it is extended over the seam instead of being cut there.
        geometry = polygons_of(shapely.make_valid(geometry))
        return shapely.union_all([geometry, shapely.transform(geometry, lambda xy: xy + np.array([360, 0]))])
    if west < _SEAM_LON < east < -90:
        return shapely.make_valid(geometry)
    return shapely.union_all(shapely.make_valid(shapely.get_parts(unwrap(geometry))))


def _spans_globe(part: shapely.Geometry) -> bool:
    """As against a small area that steps across the antimeridian without having been cut there."""
    west, _, east, _ = part.bounds
    has_far_corner = (np.abs(shapely.get_coordinates(part)[:, 0]) < -_SEAM_LON).any()
    return bool(east - west >= 359.999 or (west <= -179.9 and east >= 179.9 and has_far_corner))


def wrap(geometry: shapely.Geometry) -> shapely.Geometry:
    """The reverse of `unwrap` for areas: cut at the antimeridian, as GeoJSON asks."""
    if geometry.is_empty or geometry.bounds[2] <= 180:
        return geometry
    west = geometry.intersection(shapely.box(-180, -90, 180, 90))
    east = shapely.transform(geometry.intersection(shapely.box(180, -90, 540, 90)), lambda xy: xy - np.array([360, 0]))
    return polygons_of(shapely.union_all([west, east]))


def polygons_of(geometry: shapely.Geometry) -> shapely.Geometry:
    """Only the parts that have an area."""
    parts = [part for part in shapely.get_parts(shapely.get_parts(geometry)) if part.area > 0]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def bbox_area(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    """A box as an area; west beyond east means that it crosses the antimeridian."""
    return wrap(shapely.box(west, south, east + 360 if west > east else east, north))


def footprint(bounds: Bounds, crs: str) -> shapely.Geometry:
    """The unwrapped longitude and latitude outline of a small box in `crs`."""
    left, bottom, right, top = bounds
    lons, lats = [right, right, left, left], [bottom, top, top, bottom]
    if crs != LONLAT:
        lons, lats = transformer(crs, LONLAT).transform(lons, lats)
    return shapely.polygons([(lon + 360 * (lon < _SEAM_LON), lat) for lon, lat in zip(lons, lats, strict=True)])


def overlaps(patch: shapely.Geometry, others: Iterable[shapely.Geometry]) -> bool:
    """Whether `patch` shares ground with any of `others`. Neighbours that only meet at an edge do not."""
    candidates = np.fromiter(others, object)
    touching = candidates[shapely.intersects(patch, candidates)]
    return any(patch.intersection(one).area > 1e-4 * min(patch.area, one.area) for one in touching)


def shares(one: shapely.Geometry, other: shapely.Geometry) -> tuple[float, float]:
    """The ground that two areas have in common, as a share of the smaller and of the larger."""
    shared = one.intersection(other).area
    return (shared / min(one.area, other.area), shared / max(one.area, other.area)) if shared else (0.0, 0.0)


def patches_of(provenance: Provenance) -> list[shapely.Geometry]:
    """The ground that a question shows."""
    return [footprint(bounds, crs) for bounds, crs in sorted({(chip.bounds, chip.crs) for chip in provenance.chips})]


def utm_crs(lon: float, lat: float) -> str:
    zone = int((lon + 180) % 360 // 6) + 1
    return f"EPSG:{(32600 if lat >= 0 else 32700) + zone}"


def area_km2(area: shapely.Geometry) -> float:
    return sum(abs(GEOD.geometry_area_perimeter(part)[0]) for part in shapely.get_parts(area)) / 1e6


def is_nominal(area: shapely.Geometry) -> bool:
    """Whether an area holds images that have no position."""
    nominal = shapely.box(*NOMINAL_AREA)
    return bool(area.intersects(nominal) and shapely.within(shapely.get_parts(area), nominal.buffer(1e-3)).any())


def split_of_view(city: City, patches: Sequence[shapely.Geometry], dev_share: float) -> tuple[Split | None, bool]:
    """For a builder whose views may be wide: their split, as `split_of` gives it, and their `Evidence.whole_city`.

    A view is too wide only where ground cells decide, and none could hold it.
    """
    too_wide = city.split is None and any(map(_is_wider_than_a_cell, patches))
    return split_of(patches, dev_share, city, too_wide), too_wide


def _is_wider_than_a_cell(patch: shapely.Geometry) -> bool:
    west, south, east, north = patch.bounds
    across = (east - west) * math.cos(math.radians((south + north) / 2))
    return max(across, north - south) > CELL_DEG and not is_nominal(patch)


def split_of_question(provenance: Provenance, dev_share: float, city: City | None = None) -> Split | None:
    if city and city.split:  # Spares projecting its chips.
        return city.split
    return split_of(patches_of(provenance), dev_share, city, provenance.evidence.whole_city)


def split_of(
    patches: Iterable[shapely.Geometry], dev_share: float, city: City | None = None, whole_city: bool = False
) -> Split | None:
    """The split of `city`, if it has one. Or else that of the cells under `patches`, and None if they are of both."""
    if city and city.split:
        return city.split
    if whole_city:
        return "test"
    splits: set[Split] = set()
    for patch in patches:
        west, south, east, north = patch.bounds
        left, bottom, right, top = NOMINAL_AREA
        if left <= west and east <= right and bottom <= south and north <= top + 1e-6:
            draw = (math.floor((west - left) / (right - left) * NOMINAL_COLUMNS) + 0.5) / NOMINAL_COLUMNS
            splits.add("dev" if draw < dev_share else "test")
            continue
        splits.update(_cell_splits(patch.bounds, dev_share))
    return splits.pop() if len(splits) == 1 else None


def split_at(point: shapely.Point, dev_share: float) -> Split:
    """That of its cell, so that two outlines of one place mostly agree."""
    return next(_cell_splits(point.bounds, dev_share))


def _cell_splits(bounds: Bounds, dev_share: float) -> Iterator[Split]:
    west, south, east, north = bounds
    for row in range(math.floor(south / CELL_DEG), math.floor(north / CELL_DEG) + 1):
        columns = max(1, round(360 * math.cos(math.radians((row + 0.5) * CELL_DEG)) / CELL_DEG))
        first, last = (math.floor((lon + 180) / 360 * columns) for lon in (west, east))
        for column in range(first, last + 1):
            yield "dev" if _cell_draw(row, column % columns) < dev_share else "test"


@lru_cache(maxsize=65536)
def _cell_draw(row: int, column: int) -> float:
    return int(digest("cell", row, column)[:8], 16) / 16**8
