"""Label snapshots: the one form in which every source's features are kept and read."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Layer
from geoexam.store import digest, to_json

_SAME_SHARE = 0.8
"""Two outlines that share this much of their union are of the same thing."""
_SAME_POINT_DEG = 2e-6


@dataclass(frozen=True)
class Feature:
    label_class: str
    geometry: shapely.Geometry
    """In longitude and latitude."""
    tags: dict[str, str] = field(default_factory=dict)
    id: str = ""
    """The source's own id; where it has none, the snapshot gives one from the geometry."""


def snapshot(features: Iterable[Feature]) -> bytes:
    """GeoJSON that is the same whatever order the features come in. A feature given twice is kept once."""
    lines: dict[tuple[str, str], str] = {}
    for feature in features:
        # Lines keep their direction: a coastline's says which side is sea.
        is_area = feature.geometry.area > 0
        geometry = ground.to_geojson(
            shapely.orient_polygons(shapely.normalize(feature.geometry)) if is_area else feature.geometry
        )
        # Two events on the same ground are two features.
        shape_id = (digest(geometry, feature.tags["date"]) if "extent" in feature.tags else digest(geometry))[:10]
        properties = {**dict(sorted(feature.tags.items())), "class": feature.label_class}
        line = to_json(
            {"type": "Feature", "id": feature.id or shape_id, "properties": properties, "geometry": geometry}
        )
        lines[feature.label_class, shape_id] = min(line, lines.get((feature.label_class, shape_id), line))
    body = ",\n".join(sorted(lines.values()))
    return f'{{"type": "FeatureCollection", "features": [\n{body}\n]}}\n'.encode()


def read_features(workspace_root: Path, layer: Layer) -> list[Feature]:
    try:
        content = (workspace_root / layer.path).read_bytes()
    except FileNotFoundError:
        content = b""
    if digest(content) != layer.digest:
        raise SourceError(f"The snapshot {layer.path} is missing or was edited. Add the labels {layer.name} again.")
    entries = json.loads(content)["features"]
    geometries = ground.shapes([entry["geometry"] for entry in entries])
    return [
        Feature(entry["properties"].pop("class"), geometry, entry["properties"], entry["id"])
        for entry, geometry in zip(entries, geometries, strict=True)
    ]


def without_repeats(by_layer: list[list[Feature]]) -> list[list[Feature]]:
    """Each layer's features, less those that an earlier layer has too, as where files overlap or one is a copy."""
    kept = by_layer[:1]
    for features in by_layer[1:]:
        earlier = [feature for own in kept for feature in own]
        tree = shapely.STRtree([feature.geometry for feature in earlier])
        geometries = np.array([feature.geometry for feature in features], object)
        pairs = tree.query(geometries, "dwithin", _SAME_POINT_DEG).T if earlier and features else ()
        repeats = {new for new, old in pairs if _is_same(features[new], earlier[old])}
        kept.append([feature for index, feature in enumerate(features) if index not in repeats])
    return kept


def _is_same(one: Feature, other: Feature) -> bool:
    def said(feature: Feature) -> tuple[str | None, ...]:
        return feature.label_class, feature.tags.get("date"), feature.tags.get("population")

    if said(one) != said(other):
        return False
    first, second = shapely.make_valid([one.geometry, other.geometry])
    if first.area == 0 or second.area == 0:
        return bool(first.hausdorff_distance(second) <= _SAME_POINT_DEG)
    return bool(first.intersection(second).area >= _SAME_SHARE * first.union(second).area)
