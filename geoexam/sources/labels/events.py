"""What the lists of disasters have in common."""

from datetime import date
from typing import Any, Literal

import shapely
from shapely.geometry import shape

from geoexam.geo import ground
from geoexam.sources.snapshots import Feature

REACH_KM = 600
"""An event whose centre is further from a city is looked at only if it is listed for the city's country."""


def is_near(lon: float, lat: float, area: shapely.Geometry) -> bool:
    return bool(ground.GEOD.inv(lon, lat, area.centroid.x, area.centroid.y)[2] <= REACH_KM * 1000)


def within(area: shapely.Geometry, outlines: list[Any]) -> shapely.Geometry:
    """The part of an unwrapped area that GeoJSON outlines cover. A flood may have thousands, most of them far off."""
    near = [outline for outline in outlines if ground.unwrap(shape(outline)).envelope.intersects(area)]
    return ground.polygons_of(shapely.union_all([ground.area_of(outline) for outline in near]) & area)


def event(
    code: str, kind: str, name: str, time: str, part: shapely.Geometry, extent: Literal["mapped", "approximate"]
) -> list[Feature]:
    """An event as a feature, or nothing if `part` is empty."""
    tags = {"date": date.fromisoformat(time[:10]).isoformat(), "name": name, "extent": extent}
    return [] if part.is_empty else [Feature(kind, ground.wrap(part), tags, f"{code}-{kind}")]
