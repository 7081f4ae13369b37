"""Divides a city's scenes into mosaics: the pieces of one day's imagery that are read once and cut into chips."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import shapely
from affine import Affine

from geoexam.geo import bands, ground
from geoexam.records import Bounds, CityInputs, Record, Scene
from geoexam.store import digest

MOSAIC_PX = 2048
_MAX_SCALE_ERROR = 0.01
_MAX_TURN_DEG = 20
"""How far from true north a grid's top may point. In a polar projection it may point anywhere."""


class MosaicPlan(Record):
    """A north-up grid of square pixels in ground metres, and the scenes that fill it, best first."""

    scenes: tuple[Scene, ...]
    crs: str
    left: float
    top: float
    gsd_m: float
    width: int
    height: int

    @property
    def key(self) -> str:
        return digest("sheet", 1, self)

    @property
    def seed(self) -> str:
        """For choices on it. Unlike `key`, it has no part in an address, a credit or a licence."""
        return digest(self.grid, self.datetime and self.datetime[:10], self.roles)

    @property
    def transform(self) -> Affine:
        return Affine(self.gsd_m, 0, self.left, 0, -self.gsd_m, self.top)

    @property
    def bounds(self) -> Bounds:
        return self.bounds_of(0, 0, self.width, self.height)

    @property
    def grid(self) -> tuple[str, Bounds, float]:
        """The same for mosaics whose pixels coincide."""
        return self.crs, self.bounds, self.gsd_m

    @property
    def roles(self) -> tuple[str, ...]:
        """The measured bands, in the order that they are stored."""
        return tuple(role for role in bands.MEASURED if role in self.scenes[0].bands)

    @property
    def datetime(self) -> str | None:
        return self.scenes[0].datetime

    def bounds_of(self, column: int, row: int, width: int, height: int) -> Bounds:
        left, right = (self.left + self.gsd_m * one for one in (column, column + width))
        top, bottom = (self.top - self.gsd_m * one for one in (row, row + height))
        return round(left, 4), round(bottom, 4), round(right, 4), round(top, 4)


def plan_mosaics(inputs: CityInputs, max_sheets: int) -> list[MosaicPlan]:
    """The mosaics of a city. Where one day's imagery has more than `max_sheets`, those with labels come first."""
    area = ground.area_of(inputs.city.area)
    labelled = shapely.union_all([ground.area_of(layer.extent) for layer in inputs.layers if layer.theme == "objects"])

    def priority(plan: MosaicPlan) -> tuple[bool, str]:
        return not labelled.intersects(ground.footprint(plan.bounds, plan.crs)), digest(plan.bounds)

    plans: list[MosaicPlan] = []
    for alike in _alike(inputs.scenes):
        found = sorted((plan for group in _adjoining(alike) for plan in _divide(group, area)), key=priority)
        pixels = np.cumsum([plan.width * plan.height for plan in found])
        plans += found[: int(np.searchsorted(pixels, max_sheets * MOSAIC_PX**2, side="right"))]
    return plans


def ground_steps(scene: Scene) -> tuple[float, float, float]:
    """The ground metres of one pixel along a row and down a column, and the angle in degrees between the two."""
    (across, down), bearings = _steps(scene)
    return across, down, (bearings[1] - bearings[0]) % 360


def _steps(scene: Scene) -> tuple[list[float], list[float]]:
    """The metres and the bearings of one pixel along a row and down a column."""
    centre = ground.project(ground.area_of(scene.footprint).centroid, ground.LONLAT, scene.crs)
    a, b, _, d, e, _ = scene.transform
    lons, lats = ground.transformer(scene.crs, ground.LONLAT).transform(
        [centre.x, centre.x + a, centre.x + b], [centre.y, centre.y + d, centre.y + e]
    )
    bearings, _, metres = ground.GEOD.inv([lons[0]] * 2, [lats[0]] * 2, lons[1:], lats[1:])
    return metres, bearings


def _alike(scenes: Sequence[Scene]) -> list[list[Scene]]:
    """Scenes that can share a mosaic: one day, source, licence, resolution and calibration."""
    groups: dict[str, list[tuple[float, list[Scene]]]] = defaultdict(list)
    for scene in scenes:
        calibration = {role: (band.scale, band.offset) for role, band in scene.bands.items()}
        day = scene.datetime and scene.datetime[:10]
        alike = groups[
            digest(scene.provider, scene.collection, scene.sensor, day, scene.license, scene.credit, calibration)
            + (scene.dataset or "")
        ]
        gsd = max(ground_steps(scene)[:2])
        members = next((members for other, members in alike if abs(other / gsd - 1) < 0.05), None)
        if members is None:
            alike.append((gsd, members := []))
        members.append(scene)
    return [members for key in sorted(groups) for _, members in groups[key]]


def _adjoining(scenes: list[Scene]) -> Iterator[list[Scene]]:
    """Groups of scenes that touch, so that places far apart do not share a mostly empty mosaic."""
    if scenes[0].dataset:  # Each was labelled alone, so an object on a seam would be two.
        yield from ([scene] for scene in scenes)
        return
    outlines = shapely.buffer([ground.area_of(scene.footprint) for scene in scenes], 1e-6, quad_segs=1)
    for part in shapely.get_parts(shapely.union_all(outlines)):
        yield [scene for scene, inside in zip(scenes, shapely.intersects(part, outlines), strict=True) if inside]


def _divide(scenes: list[Scene], city_area: shapely.Geometry) -> Iterator[MosaicPlan]:
    outlines = np.array([ground.area_of(scene.footprint) for scene in scenes])
    covered = shapely.union_all(outlines).intersection(city_area)
    if covered.area == 0:
        return
    crs, grid = _grid(scenes[0], covered)
    gsd = grid.a
    left, bottom, right, top = ground.project(shapely.segmentize(covered, 0.02), ground.LONLAT, crs).bounds
    (first_column, first_row), (last_column, last_row) = ~grid * (left, top), ~grid * (right, bottom)
    for row, next_row in _spans(round(first_row), round(last_row)):
        for column, next_column in _spans(round(first_column), round(last_column)):
            x, y = grid * (column, row)
            width, height = next_column - column, next_row - row
            patch = ground.footprint((x, y - height * gsd, x + width * gsd, y), crs)
            if ground.overlaps(patch, [covered]):
                inside = tuple(
                    scene for scene, hit in zip(scenes, shapely.intersects(patch, outlines), strict=True) if hit
                )
                yield MosaicPlan(scenes=inside, crs=crs, left=x, top=y, gsd_m=gsd, width=width, height=height)


def _grid(scene: Scene, covered: shapely.Geometry) -> tuple[str, Affine]:
    """The scene's own grid if its pixels are true squares in metres; else one in UTM, no finer than the scene."""
    a, b, c, d, e, f = scene.transform
    across, down, angle = ground_steps(scene)
    is_true = all(abs(step - abs(a)) < _MAX_SCALE_ERROR * abs(a) for step in (across, down)) and abs(angle - 90) < 1
    is_north_up = abs(_steps(scene)[1][1] % 360 - 180) < _MAX_TURN_DEG
    if b == d == 0 and a > 0 and math.isclose(a, -e, rel_tol=1e-9) and is_true and is_north_up:
        return scene.crs, Affine(a, 0, c, 0, -a, f)
    gsd = float(f"{max(across, down):.3g}")
    return ground.utm_crs(covered.centroid.x, covered.centroid.y), Affine.scale(gsd, -gsd)


def _spans(start: int, stop: int) -> list[tuple[int, int]]:
    """Equal parts of at most `MOSAIC_PX`."""
    if stop <= start:
        return []
    edges = np.linspace(start, stop, math.ceil((stop - start) / MOSAIC_PX) + 1).round().astype(int).tolist()
    return list(pairwise(edges))
