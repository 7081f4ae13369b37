"""Real sample pixels, placed at each city and served on loopback as the default providers would serve them.

Satellite scenes are a patchwork of turned sample tiles over the city's whole area. Year by year, blobs of it grow
over another such patchwork. The aerial scene is Banepa, moved.
The questions made of them are good only for timing: none of this is the city's own ground.
"""

import json
import math
import zlib
from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.merge import merge
from scipy import ndimage

import geoexam as api
from geoexam.geo import ground
from geoexam.io.bundle import bundled
from geoexam.records import City
from geoexam.sources.imagery.wanted_dates import LANDSAT8_FROM, SENTINEL2_FROM
from tests.support.catalogue import COG, Catalogue, Tile
from tests.support.server import Request

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
BANEPA = bundled("data/sample/banepa")
PATCH_PX = 224
AERIAL_GSD_M = 0.527
COVER = {1: "water", 2: "forest", 4: "cropland", 5: "built_up", 6: "bare", 9: "grassland"}
BUILT_UP = 5
SENTINEL2_BANDS = {"B04": 10, "B03": 10, "B02": 10, "B08": 10, "B11": 20, "B12": 20}
LANDSAT_BANDS = ("red", "green", "blue", "nir08", "swir16", "swir22")
NIR, RADAR, CLASSES = 3, 6, 7
YEAR = 2023
CHANGED_A_YEAR = 0.03
MIDDLE_MONTHS = ("01", "04", "07", "10")


def _read(path: Path, bands: list[int]) -> np.ndarray:
    with rasterio.open(path) as raster:
        return raster.read(bands).astype(np.float32)


@cache
def _patches() -> list[np.ndarray]:
    """The six optical bands, radar power and land cover. The coast's cover is guessed from its pixels."""
    patches = []
    for place in ("brazil-coast", "chile-periurban", "denmark-fields", "tanzania-crops"):
        folder = SAMPLES / "terramesh-multimodal" / place
        optical = _read(folder / "S2L2A.tif", [4, 3, 2, 8, 11, 12]) - 1000 * (place == "chile-periurban")
        radar = 10 ** (_read(folder / "S1RTC.tif", [1]) / 10)
        patches.append(np.concatenate([optical, radar, _read(folder / "LULC.tif", [1])]))
    fine = _read(SAMPLES / "virginia-coast-s2" / "s2_10m.tif", [3, 2, 1, 4])
    swir = _read(SAMPLES / "virginia-coast-s2" / "s2_20m.tif", [1, 2]).repeat(2, 1).repeat(2, 2)
    coast = np.concatenate([fine, swir[:, : fine.shape[1], 1 : fine.shape[2] + 1]])
    coast[:NIR] -= np.array([250, 450, 750], np.float32)[:, None, None]  # Its haze, which the others are without.
    for row, column in ((0, 0), (300, 300), (600, 600), (1000, 1000)):
        part = coast[:, row : row + PATCH_PX, column : column + PATCH_PX]
        cover = np.select([part[NIR] < 900, part[NIR] > 6 * part[0]], [1, 2], 4)
        patches.append(np.concatenate([part, radar, cover[None]], dtype=np.float32))
    return patches


def _patchwork(side: int, rng: np.random.Generator) -> np.ndarray:
    def patch() -> np.ndarray:
        turned = np.rot90(_patches()[rng.integers(len(_patches()))], rng.integers(4), (1, 2)).copy()
        turned[:CLASSES] *= rng.uniform(0.92, 1.08)  # So that no two chips are the same picture.
        return turned

    count = math.ceil(side / PATCH_PX)
    return np.block([[patch() for _ in range(count)] for _ in range(count)])[:, :side, :side]


@cache
def _banepa() -> tuple[np.ndarray, Affine, gpd.GeoSeries, gpd.GeoSeries]:
    pixels, transform = merge(sorted(BANEPA.glob("tiles/*.tif")))
    buildings, complete = (gpd.read_file(BANEPA / name) for name in ("buildings.geojson.zip", "complete.geojson"))
    return pixels, transform, buildings.geometry, complete.geometry


def _write(path: Path, values: np.ndarray, crs: str, transform: Affine, **options: object) -> Path:
    values = np.array(values, ndmin=3, copy=None)
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    options = {"compress": "deflate", "level": 1, "predictor": "yes", "overviews": "none", **options}
    with rasterio.open(path, "w", "COG", width, height, count, crs, transform, values.dtype, **options) as cog:
        cog.write(values)
    return path


class Placed:
    """One city's scenes in a catalogue, and its labels in a workspace."""

    def __init__(self, city: City, catalogue: Catalogue, workspace: api.Workspace) -> None:
        self.city, self.catalogue, self.workspace = city, catalogue, workspace
        self.area = ground.area_of(city.area)
        self.tile = Tile.over(self.area)
        self.rng = np.random.default_rng(zlib.crc32(city.id.encode()))
        self.folder = catalogue.folder / "blobs" / city.id

    def place(self, with_survey: bool) -> None:
        side = round(self.tile.side_m / 10)
        now, long_ago, age = _patchwork(side, self.rng), _patchwork(side, self.rng), self._blobs(side, 150)

        def ground_in(year: int) -> np.ndarray:
            return np.where(age < np.quantile(age[::20, ::20], CHANGED_A_YEAR * (YEAR - year)), long_ago, now)

        winter, spring, summer, autumn = self._months
        for year in range(LANDSAT8_FROM, YEAR + 1):
            optical = ground_in(year)[:RADAR]
            self._landsat(f"{year}-{summer}-22", optical[:, ::3, ::3])
            if year >= SENTINEL2_FROM:
                self._sentinel2(f"{year}-{summer}-20", optical)
        for month, leaves in ((winter, 0.5), (spring, 0.8), (autumn, 0.8)):
            self._sentinel2(f"{YEAR}-{month}-20", now[:RADAR], leaves)
        self._sentinel2(f"{YEAR}-{summer}-05", now[:RADAR], cloud=self._blobs(side, 50) > 0.6)
        radar = {"vv": self._asset("radar", now[RADAR], 10, nodata=-32768)}
        self._add("sentinel-1-rtc", f"{YEAR}-{summer}-21", radar, platform="SENTINEL-1A")
        self._grids(now[CLASSES], ground_in(2018)[CLASSES])
        if with_survey:
            self._survey()

    def _blobs(self, side: int, across: int) -> np.ndarray:
        return ndimage.zoom(self.rng.random((side // across + 1,) * 2), across, order=1)[:side, :side]

    @property
    def _months(self) -> tuple[str, ...]:
        """Of winter, spring, summer and autumn."""
        return MIDDLE_MONTHS if self.area.centroid.y >= 0 else (*MIDDLE_MONTHS[2:], *MIDDLE_MONTHS[:2])

    def _asset(self, name: str, values: np.ndarray, gsd: float, **options: object) -> dict[str, object]:
        transform = self.tile.transform(gsd)
        path = _write(self.folder / f"{name}.tif", values, self.tile.crs, transform, **options)
        return {"href": self._address(path), "type": COG, "proj:transform": list(transform)[:6]}

    def _address(self, path: Path) -> str:
        return f"{self.catalogue.url}/{path.relative_to(self.catalogue.folder).as_posix()}"

    def _add(self, collection: str, day: str, assets: dict[str, dict[str, object]], **told: object) -> None:
        self.catalogue.add(collection, f"{self.city.id}_{collection}_{day}", day, self.tile, assets, **told)

    def _sentinel2(self, day: str, optical: np.ndarray, leaves: float = 1, cloud: np.ndarray | None = None) -> None:
        """Other seasons are the summer's pixels with less near infrared. Cloud is painted on."""
        cloud = np.zeros(optical.shape[1:], bool) if cloud is None else cloud
        optical = optical * np.float32(self.rng.uniform(0.97, 1.03)) + np.float32(6000) * cloud
        optical[NIR] *= leaves
        classes = np.where(cloud[::2, ::2], 9, 4).astype(np.uint8)
        assets = {"SCL": self._asset(f"{day}-SCL", classes, 20, nodata=0, overviews="auto", resampling="nearest")}
        for (band, gsd), values in zip(SENTINEL2_BANDS.items(), optical, strict=True):
            numbers = values[:: gsd // 10, :: gsd // 10].clip(1) + 1000
            assets[band] = self._asset(f"{day}-{band}", numbers.astype(np.uint16), gsd, nodata=0)
        told = {"platform": "Sentinel-2A", "s2:processing_baseline": "05.10", "eo:cloud_cover": 100 * cloud.mean()}
        self._add("sentinel-2-l2a", day, assets, **told, **{"s2:mgrs_tile": self.city.id})

    def _landsat(self, day: str, optical: np.ndarray) -> None:
        numbers = (optical.clip(1) * self.rng.uniform(0.97, 1.03) / 1e4 + 0.2) / 2.75e-5
        assets = {
            name: self._asset(f"{day}-{name}", values.astype(np.uint16), 30, nodata=0)
            for name, values in zip(LANDSAT_BANDS, numbers, strict=True)
        }
        assets["qa_pixel"] = self._asset(f"{day}-qa", np.full(optical.shape[1:], 21824, np.uint16), 30, nodata=1)
        told = {"platform": "landsat-8", "eo:cloud_cover": 1, "landsat:collection_category": "T1"}
        self._add("landsat-c2-l2", day, assets, **told)

    def _grids(self, cover: np.ndarray, cover_before: np.ndarray) -> None:
        """People, emissions and lights are made up, in step with the built-up share."""
        legend = self.folder / "legend.json"
        legend.write_text(json.dumps(COVER))
        for year, values in (("2023", cover), ("2018", cover_before)):
            known = np.where(np.isin(values, list(COVER)), values, 9).astype(np.uint8)
            self._label(f"cover-{year}", known, 10, api.LabelOptions("land_cover", legend=legend, date=year))
        built = ndimage.uniform_filter(np.float32(cover[::10, ::10] == BUILT_UP), 5).clip(0) + 0.005
        for theme, step, most in (("population", 1, 150), ("night_lights", 5, 60), ("co2", 5, 9000)):
            self._label(theme, built[::step, ::step] * most, 100 * step, api.LabelOptions(theme, date="2023"))

    def _label(self, name: str, values: np.ndarray, gsd: float, options: api.LabelOptions) -> None:
        path = _write(self.folder / f"{name}.tif", values, self.tile.crs, self.tile.transform(gsd))
        api.add_labels(self.workspace, self.city.id, path, options)

    def _survey(self) -> None:
        """Puts Banepa and its buildings in the middle of the city."""
        pixels, to_lonlat, buildings, complete = _banepa()
        centre = ground.project(self.area.centroid, ground.LONLAT, self.tile.crs)
        _, height, width = pixels.shape
        left, top = round(centre.x - width / 2 * AERIAL_GSD_M), round(centre.y + height / 2 * AERIAL_GSD_M)
        transform = Affine(AERIAL_GSD_M, 0, left, 0, -AERIAL_GSD_M, top)
        name = self.city.id
        shown = np.ceil(np.arange(256) * self.rng.uniform(0.85, 1)).astype(np.uint8)[pixels]
        path = self.catalogue.folder / "open" / f"{name}.tif"
        _write(path, shown, self.tile.crs, transform, nodata=0)
        visual = {"href": self._address(path), "type": COG, "proj:transform": list(transform)[:6]}
        item = self.catalogue.add("openaerialmap", name, "2023-06-01", self.tile, {"visual": visual}, gsd=0.5)
        outline = ground.footprint(rasterio.transform.array_bounds(height, width, transform), self.tile.crs)
        item |= {"geometry": ground.to_geojson(outline), "bbox": list(outline.bounds)}
        move = transform * ~to_lonlat
        labels, area = (self.folder / f"{kind}.gpkg" for kind in ("buildings", "complete"))
        for file, shapes in ((labels, buildings), (area, complete)):
            moved = shapely.transform(shapes.to_numpy(), lambda x, y: move * (x, y), interleaved=False)
            gpd.GeoSeries(moved, crs=self.tile.crs).to_file(file)
        options = api.LabelOptions("building", complete=True, area=area, date="2023-06-01")
        api.add_labels(self.workspace, self.city.id, labels, options)


def search_by_place(catalogue: Catalogue) -> None:
    """The tests' catalogue gives every city's items to each search, which no real one does."""
    outlines = shapely.STRtree([ground.area_of(item["geometry"]) for item in catalogue.items])

    def search(request: Request) -> dict[str, object]:
        asked = request.json
        near = (catalogue.items[index] for index in sorted(outlines.query(ground.bbox_area(*asked["bbox"]))))
        return {"features": [item for item in near if item["collection"] in asked["collections"]], "links": []}

    catalogue.routes["/stac/search"] = search
