"""Outlines as SVG, and the report's map of each city."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import shapely
from shapely.affinity import affine_transform

from geoexam.geo import ground
from geoexam.records import Question
from geoexam.release.manifest import Lock
from geoexam.release.pages.provenance import in_degrees

_MAP_UNITS = 1000
_MOST_CHIPS_ON_A_MAP = 500


def svg_path(areas: Any) -> str:
    if not len(areas):
        return ""
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(list(areas))))
    corners = (f"{x:.1f},{y:.1f}" for x, y in shapely.get_coordinates(rings).tolist())
    outlines = (list(islice(corners, count))[:-1] for count in shapely.get_num_coordinates(rings).tolist())
    return "".join(f"M{' '.join(outline)}Z" for outline in outlines)


def city_maps(lock: Lock, questions: Sequence[Question]) -> list[dict[str, Any]]:
    """For each city, its imagery and its chips in a square frame, at one scale across and down."""
    chips: dict[str, dict[tuple[float, ...], Question]] = defaultdict(dict)
    for question in sorted(questions, key=lambda one: one.id):  # Ids are hashes, so the first are a fair sample.
        if len(own := chips[question.city]) < _MOST_CHIPS_ON_A_MAP:
            own.setdefault(tuple(ground.patches_of(question.provenance)[0].bounds), question)
    maps = []
    for inputs in (inputs for inputs in lock.cities if inputs.city.id in chips):
        if any(scene.nominal for scene in inputs.scenes):
            continue
        patches = shapely.box(*zip(*chips[inputs.city.id], strict=True))
        imagery = shapely.union_all([ground.area_of(scene.footprint).buffer(2e-6, 1) for scene in inputs.scenes])
        imagery = imagery.intersection(ground.area_of(inputs.city.area))
        west, south, east, north = shapely.total_bounds([imagery, *patches])
        lon, lat = (west + east) / 2, (south + north) / 2
        squeeze = math.cos(math.radians(lat))
        span = 1.06 * max((east - west) * squeeze, north - south)
        scale = _MAP_UNITS / span
        matrix = [scale * squeeze, 0, 0, -scale, _MAP_UNITS / 2 - lon * scale * squeeze, _MAP_UNITS / 2 + lat * scale]
        placed = [affine_transform(area, matrix) for area in (imagery, *patches)]
        # The smallest are drawn last, so that each can be clicked.
        drawn = sorted(
            zip(placed[1:], chips[inputs.city.id].values(), strict=True), key=lambda one: -round(one[0].area)
        )
        maps.append(
            {
                "city": inputs.city,
                "place": in_degrees(lon, lat, digits=2),
                "is_sample": len(patches) == _MOST_CHIPS_ON_A_MAP,
                "width_km": span * 111.2,
                "imagery": svg_path([placed[0].simplify(1)]),
                "chips": [{"path": svg_path([area]), "question": question} for area, question in drawn],
            }
        )
    return maps
