"""A drawn town whose every fact is known: houses of plain colours and shapes on textured grass."""

import json
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from rasterio.features import rasterize
from rasterio.transform import from_origin
from scipy import ndimage
from shapely import affinity
from shapely.geometry import mapping

import geoexam

CRS = "EPSG:32633"
GSD = 0.5
SIDE = 1024
ORIGIN = (501_000, 5_003_000)
ROOFS = {"red": (200, 50, 45), "blue": (40, 110, 205), "grey": (135, 135, 135), "white": (235, 235, 232)}
_TO_LONLAT = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True)


@dataclass(frozen=True)
class House:
    outline: shapely.Polygon
    """In `CRS`."""
    colour: str


def houses(origin=ORIGIN, seed=1):
    rng, found = Random(seed), []
    for row in range(SIDE // 56):
        for column in range(SIDE // 56):
            if rng.random() < 0.42:
                width = rng.choice((5, 6.5, 8, 10))
                length = min(20, width * rng.choice((1, 1, 2, 2.4)))
                plan = shapely.box(-length / 2, -width / 2, length / 2, width / 2)
                x = origin[0] + (column + 0.6) * 28 + rng.uniform(-1.5, 1.5)
                y = origin[1] - (row + 0.6) * 28 + rng.uniform(-1.5, 1.5)
                outline = affinity.translate(affinity.rotate(plan, rng.choice((0, 45, 90, 135))), x, y)
                found.append(House(outline, rng.choice(("red", "blue", "grey", "grey", "white"))))
    return found


def lonlat(geometry):
    return shapely.transform(geometry, _TO_LONLAT.transform, interleaved=False)


def extent(origin=ORIGIN):
    return shapely.box(origin[0], origin[1] - SIDE * GSD, origin[0] + SIDE * GSD, origin[1])


def pixels(origin=ORIGIN, seed=1, mottled=False):
    """Red, green, blue and near infrared. On `mottled` grass, a small photograph fits one place only."""
    return _pixels(tuple(origin), seed, mottled).copy()


@lru_cache(maxsize=8)
def _pixels(origin, seed, mottled):
    grain = np.random.RandomState(seed).randint(-14, 15, (1, SIDE // 2, SIDE // 2)).repeat(2, axis=1).repeat(2, axis=2)
    image = np.array([78, 112, 58, 190])[:, None, None] + grain
    if mottled:
        image += (260 * ndimage.gaussian_filter(np.random.RandomState(seed).normal(size=(SIDE, SIDE)), 4)).astype(int)
    for colour, rgb in ROOFS.items():
        outlines = [house.outline for house in houses(origin, seed) if house.colour == colour]
        roofs = rasterize(outlines, (SIDE, SIDE), transform=from_origin(*origin, GSD, GSD)) > 0
        image[:, roofs] = np.array([*rgb, 110])[:, None]
    return image.clip(1, 254).astype(np.uint8)


def write_raster(path, values, crs=CRS, transform=None, **profile):
    count, height, width = values.shape
    transform = transform or from_origin(*ORIGIN, GSD, GSD)
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **profile) as raster:
        raster.write(values)
    return path


def write_geojson(path, geometries, properties=None):
    """`geometries` are in longitude and latitude."""
    features = [
        {"type": "Feature", "properties": properties[number] if properties else {}, "geometry": mapping(geometry)}
        for number, geometry in enumerate(geometries)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def add_town(workspace, files, name="town", origin=ORIGIN, seed=1, labels=True, mottled=False):
    """Writes the town's files into the folder `files`, and adds them as a city with complete labels."""
    geoexam.add_city(workspace, name, lonlat(extent(origin).buffer(50)).bounds)
    image = write_raster(files / f"{name}.tif", pixels(origin, seed, mottled), transform=from_origin(*origin, GSD, GSD))
    options = geoexam.ImageryOptions(("red", "green", "blue", "nir"), "2024-06-01", "CC0-1.0")
    geoexam.add_imagery(workspace, name, [image], options)
    outlines = write_geojson(files / f"{name}.geojson", [lonlat(house.outline) for house in houses(origin, seed)])
    area = write_geojson(files / f"{name}-area.geojson", [lonlat(extent(origin))])
    if labels:
        described = geoexam.LabelOptions("building", complete=True, area=area, date="2024", license="CC0-1.0")
        geoexam.add_labels(workspace, name, outlines, described)


def in_edition(settings, object_edition=1):
    """The first object tasks are quick and give choices, boxes and masks, so tests that need any questions use them."""
    if "object_edition" in settings:
        return settings
    before, _, after = settings.partition("[build]\n") if "[build]\n" in settings else ("", "", settings)
    as_given = "align_labels = false\n" * (object_edition == 1)  # Many of those tests lay labels on plain grass.
    return f"{before}[build]\nobject_edition = {object_edition}\n{as_given}{after}"


def empty_workspace(folder, settings="[build]\nsets_per_task = 3\n", object_edition=1):
    """A workspace with no city, in `folder / "workspace"`."""
    (folder / "workspace").mkdir(parents=True)
    (folder / "workspace" / "cities.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    return geoexam.init_workspace(folder / "workspace", in_edition(settings or "", object_edition))


def make_workspace(folder, **town):
    workspace = empty_workspace(folder)
    add_town(workspace, folder, **town)
    return workspace


def boxed_house(question, colour=None):
    """The house that a question draws its box of that colour, or its only box, around."""
    evidence = question["provenance"]["evidence"]
    (mark,) = (mark for mark in evidence["views"][0]["marks"] if colour in (None, mark["colour"]))
    (boxed,) = (one for one in evidence["objects"] if one["id"] == mark["object"])
    centre = shapely.geometry.shape(boxed["geometry"]).centroid
    return next(house for house in houses() if lonlat(house.outline).contains(centre))
