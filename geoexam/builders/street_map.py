"""Draws a city's streets and water, with no names, as a mosaic like any other."""

from collections.abc import Sequence

import numpy as np
import shapely
from PIL import Image, ImageDraw

from geoexam.builders.site import Site, label_source
from geoexam.geo import bands, ground
from geoexam.records import Band, Layer, Scene, Stretch
from geoexam.sources.mosaic.planning import MosaicPlan
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.sources.snapshots import Feature
from geoexam.store import digest

MAP_PX = 768
LAND, WATER = (246, 244, 238), (150, 196, 232)
_FINER = 2  # Drawn this many times larger and then reduced, to smooth the lines.
_PENS = {"waterway": (WATER, 3), "road": ((140, 140, 140), 2), "major_road": ((50, 50, 50), 4)}


class StreetMap(Mosaic):
    def __init__(self, features: Sequence[Feature], layers: Sequence[Layer], area: shapely.Geometry) -> None:
        """A square in the middle of `area`."""
        crs = ground.utm_crs(area.centroid.x, area.centroid.y)
        left, bottom, right, top = ground.project(area, ground.LONLAT, crs).bounds
        gsd = float(f"{0.96 * min(right - left, top - bottom) / MAP_PX:.3g}")
        x, y = (
            round(middle + sign * gsd * MAP_PX / 2)
            for middle, sign in (((left + right) / 2, -1), ((bottom + top) / 2, 1))
        )
        scene = Scene(
            id=f"map-{digest([layer.digest for layer in layers])[:12]}",
            provider="drawn",
            collection="map",
            sensor="map",
            datetime=layers[0].date,
            license=layers[0].license,
            credit=layers[0].credit,
            footprint=ground.to_geojson(ground.wrap(area)),
            crs=crs,
            transform=(gsd, 0, x, 0, -gsd, y),
            bands={role: Band(href="") for role in bands.TRUE_COLOUR},
        )
        self.plan = MosaicPlan(scenes=(scene,), crs=crs, left=x, top=y, gsd_m=gsd, width=MAP_PX, height=MAP_PX)
        self.key, self.seed, self.resampled = self.plan.key, self.plan.seed, False
        self.sources = tuple(label_source(layer, layer.date) for layer in layers)
        self.stretch = dict.fromkeys(bands.TRUE_COLOUR, Stretch(low=0, high=255))
        self.quality = self.origin = np.zeros((MAP_PX, MAP_PX), np.uint8)
        self.values = np.moveaxis(self._drawn(features), -1, 0)

    def _drawn(self, features: Sequence[Feature]) -> np.ndarray:
        image = Image.new("RGB", (MAP_PX * _FINER,) * 2, LAND)
        pen = ImageDraw.Draw(image)

        def of_class(name: str) -> np.ndarray:
            geometries = np.array([one.geometry for one in features if one.label_class == name], object)
            return shapely.get_parts(shapely.transform(self.to_pixels(geometries), lambda xy: xy * _FINER))

        waters = [*sea(of_class("coastline"), shapely.box(0, 0, *image.size)), *of_class("water")]
        # Largest first, so that a lake on an island is not painted over.
        for water in sorted((one for one in waters if one.area), key=lambda one: -shapely.Polygon(one.exterior).area):
            for number, ring in enumerate(shapely.get_rings(water)):
                pen.polygon(list(ring.coords), LAND if number else WATER)
        for name, (colour, width) in _PENS.items():
            for line in of_class(name):
                pen.line(shapely.get_coordinates(line).ravel().tolist(), colour, width)
        return np.asarray(image.reduce(_FINER))


def map_of(site: Site) -> StreetMap | None:
    layers = [layer for layer in site.layers if layer.theme == "map"]
    mapped = shapely.union_all([ground.area_of(layer.extent) for layer in layers])
    area = ground.polygons_of(ground.area_of(site.city.area).intersection(mapped))
    if area.is_empty:
        return None
    return StreetMap([feature for layer in layers for feature in site.features_on(layer, area.envelope)], layers, area)


def sea(coastlines: np.ndarray, frame: shapely.Polygon) -> list[shapely.Polygon]:
    """The parts of a frame, with y down, that are sea. A coastline has the land on its left."""
    if not len(coastlines):
        return []
    parts = shapely.get_parts(shapely.polygonize([shapely.union_all([*coastlines, frame.exterior])]))
    corners = [shapely.get_coordinates(line) for line in coastlines]
    starts, ends = (np.concatenate([line[cut] for line in corners]) for cut in (slice(None, -1), slice(1, None)))
    steps = ends - starts
    to_right = steps[:, ::-1] * [-1, 1] / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-9) * 0.01
    wet, dry = ((starts + ends) / 2 + sign * to_right for sign in (1, -1))

    def is_sea(part: shapely.Polygon) -> bool:
        """A coastline with a gap leaves land and sea in one part, which has as many votes either way."""
        shapely.prepare(part)
        return bool(shapely.contains_xy(part, *wet.T).sum() > 3 * shapely.contains_xy(part, *dry.T).sum())

    return [part for part in parts if frame.contains(part.representative_point()) and is_sea(part)]
