"""The reference samples that have labelled objects, as pictures with outlines in their pixels."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from shapely.affinity import affine_transform

from geoexam.geo.display import choose_stretch, stretched
from geoexam.shapes import Thing, disc

ATLANTA_PLAIN = (0, 5, 13, 14, 18, 20, 21, 24, 26, 27, 31, 34, 35, 36, 37, 41, 42)
ATLANTA_HIDDEN = (3, 4, 6, 7, 10, 11, 16, 19, 22, 28, 29, 30, 33, 38, 39)
"""Rows of Atlanta's file, model-labelled from crops. The other 11 are partly hidden."""


@dataclass(frozen=True)
class Labelled:
    rgb: np.ndarray
    things: list[Thing]
    gsd_m: float


def labelled(image, labels, gsd_m, point_size_m=6):
    with rasterio.open(image) as raster:
        values, to_pixels, crs = raster.read()[:3], (~raster.transform).to_shapely(), raster.crs
    if values.dtype != np.uint8:
        values = stretched(values, choose_stretch("pan", values[0, ::4, ::4].ravel(), None, 0, False)).repeat(3, axis=0)
    frame, things = shapely.box(0, 0, values.shape[2], values.shape[1]), []
    for row, geometry in enumerate(gpd.read_file(labels).to_crs(crs).geometry):
        outline = shapely.make_valid(affine_transform(geometry, to_pixels))
        is_point = outline.geom_type == "Point"
        if frame.intersects(outline):
            things.append(Thing(str(row), disc(outline, point_size_m / gsd_m) if is_point else outline, is_point))
    return Labelled(np.ascontiguousarray(np.moveaxis(values, 0, -1)), things, gsd_m)


def atlanta(samples):
    return labelled(samples / "atlanta-spacenet/pan.tif", samples / "atlanta-spacenet/buildings.geojson", 0.5)


def drone(samples, site, part="a"):
    folder = samples / "licence-unclear" / f"{site}-drone"
    return labelled(folder / f"rgb_{part}.tif", folder / "osm_buildings.geojson", 0.15)


def trees(samples, pattern="*"):
    files = sorted((samples / "california-naip").glob(f"*/{pattern}.geojson"))
    return [labelled(file.with_suffix(".tif"), file, 0.6) for file in files]
