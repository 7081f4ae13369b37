"""Label snapshots: the one form in which every source's features are kept and read."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Layer
from geoexam.store import digest, to_json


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
