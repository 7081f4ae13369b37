"""OpenStreetMap's ways and multipolygons as shapes, assembled alike whichever way they were read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import shapely

from geoexam.geo import ground
from geoexam.sources.labels.osm_tags import Tags, fits

Points = Sequence[tuple[float, float] | None]
"""Longitude and latitude; None for a node that an extract has cut off."""
_LINES = "highway natural=coastline waterway=river|canal|stream"


@dataclass(frozen=True)
class OsmRequest:
    area: shapely.Geometry
    """Unwrapped."""
    tags: tuple[str, ...]
    landmark_tags: tuple[str, ...] = ()
    """These count only beside a `wikidata` tag."""
    year: int | None = None
    """The year at whose end the map is wanted; None for today's."""
    in_patches: bool = False
    """Whether nothing is wanted of the ground between the area's parts."""

    def wants(self, tags: Tags) -> bool:
        return fits(tags, *self.tags) or ("wikidata" in tags and fits(tags, *self.landmark_tags))


@dataclass(frozen=True)
class Element:
    id: str
    tags: Tags
    geometry: shapely.Geometry
    """Unwrapped."""


@dataclass(frozen=True)
class OsmReading:
    elements: list[Element]
    date: str | None
    covered: shapely.Geometry
    """The part of the requested area that the source has data for."""


def way(number: int, tags: Tags, points: Points) -> Element | None:
    is_ring = len(points) >= 4 and None not in points and points[0] == points[-1]
    if is_ring and (tags.get("area") == "yes" or not fits(tags, _LINES)):
        outline = ground.polygons_of(shapely.make_valid(ground.unwrap(shapely.Polygon(points))))
        return None if outline.is_empty else Element(f"way/{number}", tags, outline)
    runs = [list(run) for is_known, run in groupby(points, bool) if is_known]
    lines = [shapely.LineString(run) for run in runs if len(run) > 1]
    if not lines or not fits(tags, _LINES):
        return None
    return Element(
        f"way/{number}", tags, ground.unwrap(lines[0] if len(lines) == 1 else shapely.MultiLineString(lines))
    )


def multipolygon(number: int, tags: Tags, members: Sequence[Points]) -> Element | None:
    """None unless every ring closes, since part of an outline would give a wrong size. Holes go by nesting."""
    if not members or any(len(points) < 2 or None in points for points in members):
        return None
    ends = Counter(end for points in members for end in (points[0], points[-1]))
    if any(count % 2 for count in ends.values()):
        return None
    # An edge that two rings share, as neighbouring holes do, is no boundary.
    edges = Counter(frozenset(pair) for points in members for pair in pairwise(points))
    single = [list(edge) for edge, count in edges.items() if count % 2 and len(edge) == 2]
    if not single:
        return None
    rings = ground.unwrap(shapely.multilinestrings(single))
    outline = ground.polygons_of(shapely.make_valid(shapely.build_area(shapely.node(rings))))
    return None if outline.is_empty else Element(f"relation/{number}", tags, outline)
