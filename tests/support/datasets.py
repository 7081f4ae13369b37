"""Real drone tiles of Banepa and their mapped buildings, written in the layout of each labelled data set."""

import json
import warnings
from dataclasses import dataclass
from functools import cache

import geopandas
import numpy as np
import rasterio
import shapely
from PIL import Image
from rasterio import features
from shapely.affinity import affine_transform

from geoexam.io.bundle import bundled

SAMPLE = bundled("data/sample") / "banepa"


@dataclass
class Tile:
    pixels: np.ndarray
    crs: object
    transform: object
    roofs: list
    """In columns and rows."""

    def mask(self, building, rest):
        roofs = features.rasterize(self.roofs, self.pixels.shape[:2]).astype(bool)
        return np.where(roofs[..., None] if np.ndim(building) else roofs, building, rest).astype(np.uint8)

    @property
    def corners(self):
        return [shapely.get_coordinates(shapely.oriented_envelope(roof))[:4] for roof in self.roofs]


@cache
def tiles(count):
    buildings, found = geopandas.read_file(SAMPLE / "buildings.geojson.zip").geometry, []
    for path in sorted((SAMPLE / "tiles").glob("*.tif"))[::3]:
        with rasterio.open(path) as raster:
            buildings = buildings.to_crs(raster.crs)
            inside = buildings[buildings.intersects(shapely.box(*raster.bounds))]
            roofs = [affine_transform(roof, (~raster.transform).to_shapely()) for roof in inside]
            if len(roofs) > 8:
                found.append(Tile(np.moveaxis(raster.read([1, 2, 3]), 0, -1), raster.crs, raster.transform, roofs))
        if len(found) == count:
            break
    return found


def save(path, content, tile=None):
    """An array as an image, with the position of `tile` if that is given; anything else as text or JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, np.ndarray):
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    elif path.suffix != ".tif":
        Image.fromarray(content).save(path)
    else:
        bands = np.moveaxis(np.atleast_3d(content), -1, 0)
        place = {"crs": tile.crs, "transform": tile.transform} if tile else {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with rasterio.open(path, "w", "GTiff", *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **place) as file:
                file.write(bands)


def _xml(tile, objects):
    height, width = tile.pixels.shape[:2]
    size = _tags(("width", "height"), (width, height))
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotation><size>{size}</size>{objects}</annotation>'


def _tags(names, values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in zip(names, values, strict=True))


def _voc_xml(tile, name):
    boxes = (_tags(("xmin", "ymin", "xmax", "ymax"), roof.bounds) for roof in tile.roofs)
    return _xml(tile, "".join(f"<object><name>{name}</name><bndbox>{box}</bndbox></object>" for box in boxes))


def _heights(tile):
    return tile.mask(9, 0).astype(np.float32) + 1450


def masks(folder, number, tile):
    for year in (2019, 2021):
        save(folder / f"images/{year}/t{number}.png", tile.pixels)
        save(folder / f"masks/{year}/t{number}_mask.png", tile.mask((255, 0, 0), (0, 255, 0)))
        save(folder / f"nir/{year}/t{number}.png", tile.pixels[..., 1])
    save(folder / f"dsm/t{number}.tif", _heights(tile))


def voc(folder, number, tile):
    save(folder / f"JPEGImages/{number}.jpg", tile.pixels)
    save(folder / f"Annotations/{number}.xml", _voc_xml(tile, "Buildings"))


def coco(folder, number, tile):
    save(folder / f"train/{number}.png", tile.pixels)
    path = folder / "annotations/instances_train.json"
    content = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "building"}]}
    content = json.loads(path.read_text()) if path.exists() else content
    content["images"].append({"id": number + 10, "file_name": f"{number}.png"})
    for left, top, right, bottom in (roof.bounds for roof in tile.roofs):
        box = [left, top, right - left, bottom - top]
        content["annotations"].append({"image_id": number + 10, "category_id": 7, "bbox": box, "segmentation": []})
    save(path, content)


def yolo(folder, number, tile):
    save(folder / f"images/train/{number}.png", tile.pixels)
    shares = (corners / tile.pixels.shape[1::-1] for corners in tile.corners)
    save(folder / f"labels/train/{number}.txt", "\n".join(f"1 {' '.join(map(str, one.ravel()))}" for one in shares))
    save(folder / "data.yaml", "names: [car, building]")


def dota(folder, number, tile):
    save(folder / f"train/images/P{number:04}.png", tile.pixels)
    lines = [f"{' '.join(map(str, corners.ravel()))} building 0" for corners in tile.corners]
    header = ["imagesource:GoogleEarth", f"gsd:{'null' if number % 2 else 0.53}"]
    save(folder / f"train/labelTxt-v1.0/labelTxt/P{number:04}.txt", "\r\n".join([*header, *lines]))


def dior(folder, number, tile):
    save(folder / f"JPEGImages-trainval/{number:05}.jpg", tile.pixels)
    save(folder / f"Annotations/Horizontal Bounding Boxes/{number:05}.xml", _voc_xml(tile, "storagetank"))
    names = [f"{axis}_{at}" for at in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]
    boxes = (f"<robndbox>{_tags(names, corners.ravel())}</robndbox>" for corners in tile.corners)
    objects = "".join(f"<object><name>storagetank</name>{box}</object>" for box in boxes)
    save(folder / f"Annotations/Oriented Bounding Boxes/{number:05}.xml", _xml(tile, objects))


def fair1m(folder, number, tile):
    save(folder / f"train/part1/images/{number}.tif", tile.pixels)
    rings = ("".join(f"<point>{x},{y}</point>" for x, y in (*corners, corners[0])) for corners in tile.corners)
    name = "<possibleresult><name>Dry Cargo Ship</name></possibleresult>"
    objects = "".join(f"<object>{name}<points>{ring}</points></object>" for ring in rings)
    save(folder / f"train/part1/labelXml/{number}.xml", _xml(tile, f"<objects>{objects}</objects>"))


def loveda(folder, number, tile):
    save(folder / f"Train/Urban/images_png/{number}.png", tile.pixels)
    save(folder / f"Train/Urban/masks_png/{number}.png", tile.mask(2, 7))
    save(folder / f"Test/Urban/images_png/{number + 100}.png", tile.pixels)


def potsdam(folder, number, tile):
    name = f"top_potsdam_2_{number + 7}"
    save(folder / f"2_Ortho_RGB/{name}_RGB.tif", tile.pixels, tile)
    save(folder / f"4_Ortho_RGBIR/{name}_RGBIR.tif", np.dstack([tile.pixels, tile.pixels[..., 1]]), tile)
    save(folder / f"5_Labels_all/{name}_label.tif", tile.mask((0, 0, 255), (0, 255, 255)))
    save(folder / f"1_DSM/dsm_potsdam_02_{number + 7:02}.tif", _heights(tile), tile)


def vaihingen(folder, number, tile):
    save(folder / f"top/top_mosaic_09cm_area{number}.tif", tile.pixels)
    save(folder / f"gts_for_participants/top_mosaic_09cm_area{number}.tif", tile.mask((0, 0, 255), (0, 255, 255)))
    save(folder / f"dsm/dsm_09cm_matching_area{number}.tif", _heights(tile))


def gid15(folder, number, tile):
    name = f"GF2_PMS1__L1A000056453{number}-MSS1"
    save(folder / f"GID/img_dir/train/{name}.tif", tile.pixels)
    save(folder / f"GID/ann_dir/train/{name}_15label.png", tile.mask(2, 6))


def xview2(folder, number, tile):
    for when, day in (("pre", "2015-01-03"), ("post", "2015-04-27")):
        name = f"nepal-earthquake_{number:08}_{when}_disaster"
        save(folder / f"train/images/{name}.png", tile.pixels)
        save(folder / f"train/targets/{name}_target.png", tile.mask(1, 0))
        damage = [{"subtype": "no-damage" if at else "destroyed"} for at in range(len(tile.roofs))]
        xy = [
            {"wkt": roof.wkt, "properties": {"feature_type": "building"} | (state if when == "post" else {})}
            for roof, state in zip(tile.roofs, damage, strict=True)
        ]
        about = {"capture_date": f"{day}T05:01:02.000Z", "gsd": 2.2, "sensor": "WORLDVIEW02"}
        save(folder / f"train/labels/{name}.json", {"features": {"xy": xy, "lng_lat": []}, "metadata": about})


def second(folder, number, tile):
    for which in (1, 2):
        save(folder / f"im{which}/{number:05}.png", tile.pixels // which)
        save(folder / f"label{which}/{number:05}.png", tile.mask((128, 0, 0), (255, 255, 255)))


def miniucd(folder, number, tile):
    for year in (2017, 2018):
        save(folder / f"train/image/{year}/9/{number}_1.png", tile.pixels)
    save(folder / f"train/mask_merge/2017_2018/9/{number}_1.png", tile.mask((3, 3, 1), (2, 8, 2)))


def spacenet7(folder, number, tile):
    place = f"L15-0331E-1257N_1327_316{number}_13"
    roofs = [affine_transform(roof, tile.transform.to_shapely()) for roof in tile.roofs]
    labels = geopandas.GeoSeries(roofs, crs=tile.crs).to_crs(4326).to_json()
    for month in ("2018_01", "2018_02"):
        name = f"global_monthly_{month}_mosaic_{place}"
        opaque = np.dstack([tile.pixels, tile.mask(255, 255)])
        save(folder / f"train/{place}/images/{name}.tif", opaque, tile)
        save(folder / f"train/{place}/labels/{name}_Buildings.geojson", labels)


def write(folder, layout, count=2):
    for number, tile in enumerate(tiles(count)):
        globals()[layout](folder, number, tile)
    return folder
