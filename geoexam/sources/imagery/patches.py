"""Aerial surveys hold far more pixels than the tasks need, so only a few patches of the latest are taken."""

import math

import shapely
from affine import Affine

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Scene
from geoexam.sources.imagery.clouds import has_quality, measure_sky
from geoexam.sources.imagery.source import ImagerySource
from geoexam.sources.mosaic.planning import MOSAIC_PX
from geoexam.sources.stac_search import Item, period_of

_MAX_CLOUD_PERCENT = 15
"""For imagery with no quality band, where the provider's figure is all there is."""
_MARGIN_PX = 16
"""Keeps a patch within its mosaics after rounding."""


class PatchesMissing(SourceError):
    """`scenes` are the patches that could be had."""

    def __init__(self, message: str, scenes: tuple[Scene, ...] = ()) -> None:
        super().__init__(message)
        self.scenes = scenes


def latest_patches(source: ImagerySource, area: shapely.Geometry, look: bool = True) -> list[Scene]:
    """Scenes on different ground, of the latest year and nearest the centre first, each cut to its share of mosaics."""
    settings = source.settings
    items = [item for item in source.find(area, None) if item["id"] not in settings.exclude]
    outlines = {item["id"]: ground.polygons_of(ground.area_of(item["geometry"]).intersection(area)) for item in items}

    def rank(item: Item) -> tuple[float, ...]:
        day = period_of(item)[1]
        return -day.year, round(outlines[item["id"]].distance(area.centroid), 4), -day.toordinal()

    chosen: list[Scene] = []
    failures: list[SourceError] = []
    taken, refused = shapely.Polygon(), 0
    for item in sorted((item for item in items if outlines[item["id"]].area), key=rank):
        outline = outlines[item["id"]]
        if len(chosen) + len(failures) == settings.fine_sheets or refused == settings.max_tries:
            break
        if outline.intersection(taken).area > outline.area / 2:
            continue
        try:
            scene = source.scene(item, area)
            if not (scene and _is_clear(source, item, scene, outline, look)):
                refused += 1
                continue
            chosen.append(scene)
        except SourceError as error:  # It keeps its place, so that its return displaces no other.
            failures.append(error)
        taken = taken.union(outline)
    side_px = MOSAIC_PX * math.isqrt(settings.fine_sheets // max(len(chosen) + len(failures), 1)) - _MARGIN_PX
    patches = [_cut(scene, outlines[scene.id], area.centroid, side_px) for scene in chosen]
    if failures:
        raise PatchesMissing(str(failures[0]), tuple(patches))
    return patches


def _is_clear(source: ImagerySource, item: Item, scene: Scene, outline: shapely.Geometry, look: bool) -> bool:
    if look and has_quality(scene):
        return measure_sky(source, [scene], outline).hidden <= source.settings.max_cloud_share
    told = item["properties"]
    return bool((told.get("tile:clouds_percent") or told.get("eo:cloud_cover") or 0) <= _MAX_CLOUD_PERCENT)


def _cut(scene: Scene, outline: shapely.Geometry, city_centre: shapely.Point, side_px: int) -> Scene:
    """The scene with its footprint narrowed to a square: at the city's centre if that fits, else at its own."""
    transform, half = Affine(*scene.transform), side_px / 2

    def square(centre: shapely.Point) -> shapely.Geometry:
        placed = ground.project(centre, ground.LONLAT, scene.crs)
        column, row = ~transform * (placed.x, placed.y)
        corners = [transform * (column + x * half, row + y * half) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        return ground.unwrap(ground.project(shapely.Polygon(corners), scene.crs, ground.LONLAT))

    patch = square(city_centre)
    if not outline.contains(patch):
        patch = square(outline.centroid if outline.contains(outline.centroid) else outline.representative_point())
    # Mosaics are planned for each connected piece of a mosaic, so a scene must be one piece.
    largest = max(shapely.get_parts(ground.polygons_of(patch.intersection(outline))), key=lambda part: part.area)
    return scene.model_copy(update={"footprint": ground.to_geojson(ground.wrap(largest))})
