"""Sentinel Hub: Sentinel-2 L2A, commercial or on the Copernicus Data Space, and Landsat 8, commercial only.

It serves pixels, not files. So an href describes a request, which is made into a GeoTIFF when it is first located.
"""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine

from geoexam.errors import GeoexamError, InputError, SourceError, how_to_install
from geoexam.geo import ground
from geoexam.records import Band, Scene
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources import http
from geoexam.sources.imagery import sentinel2
from geoexam.sources.imagery.registry import imagery_source
from geoexam.sources.imagery.source import LANDSAT8_TERMS, ImagerySource, Role
from geoexam.sources.new_rasters import new_raster
from geoexam.sources.stac_items import scene_with, when_of
from geoexam.sources.stac_search import Item, Period, boxes_of
from geoexam.store import digest, ensure_file
from geoexam.workspace import Workspace

DEPLOYMENTS = {
    "commercial": (
        "https://services.sentinel-hub.com",
        "https://services.sentinel-hub.com/auth/realms/main/protocol/openid-connect/token",
    ),
    "data_space": (
        "https://sh.dataspace.copernicus.eu",
        "https://identity.dataspace.copernicus.eu/auth/realms/CDSE/protocol/openid-connect/token",
    ),
}
MAX_SIDE_PX = 2500
_PASS = timedelta(minutes=5)
"""Holds all tiles of one pass over a city, and none of the next."""
_HREF = re.compile(r"sentinelhub:([\dTZ:-]+)/(\d+)/(-?\d+),(-?\d+),(-?\d+),(-?\d+)/([123]0)/([A-Z\d,]+)")
_QUALITY_BANDS = ("SCL", "BQA")
_LANDSAT_BANDS = {"red": "B04", "green": "B03", "blue": "B02", "nir": "B05", "swir16": "B06", "swir22": "B07"}
# Harmonised numbers have no offset, and dark ground is clamped to 0; that becomes 1, so that 0 means no data.
_EVALSCRIPT = """//VERSION=3
function setup() {{
  return {{input: [{{bands: {inputs}, units: {units}}}], output: {{bands: {count}, sampleType: "UINT16"}}}};
}}
function evaluatePixel(sample) {{
  return [{outputs}];
}}"""


@imagery_source
class SentinelHub(ImagerySource):
    provider = "sentinel_hub"
    role: Role = "sentinel2"
    collection = "sentinel-2-l2a"
    _defined_as = "SENTINEL2_L2A"
    _unit = "DN"
    _processing = {"harmonizeValues": True, "upsampling": "NEAREST"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        chosen = self.settings.sentinel_hub
        url, token_url = DEPLOYMENTS[chosen.deployment]
        self.url, self.token_url = chosen.url or url, chosen.token_url or token_url

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        return self._search(area, time=period, filter="eo:cloud_cover < 95")

    def find_ids(self, area: shapely.Geometry, ids: Sequence[str]) -> list[Item]:
        return self._search(area, ids=list(ids), time=("2013-01-01", "2100-01-01"))

    def probe(self) -> str:
        with self._client() as hub:
            hub.SentinelHubCatalog(self._config).get_collection(self.collection)
        return f"signed in at {self.url}"

    def _search(self, area: shapely.Geometry, **terms: Any) -> list[Item]:
        with self._client() as hub:
            catalog = hub.SentinelHubCatalog(self._config)
            boxes = [hub.BBox(box, hub.CRS.WGS84) for box in boxes_of(area)]
            found = {item["id"]: item for box in boxes for item in catalog.search(self.collection, bbox=box, **terms)}
        return [found[name] for name in sorted(found) if area.intersects(ground.area_of(found[name]["geometry"]))]

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        place, crs, left, top = _place(item, area, step_m=20)
        href = f"{place}/10/{','.join(sentinel2.BAND_NAMES[role] for role in roles)}"
        found = {role: Band(href=href, index=n, scale=sentinel2.SCALE, nodata=0) for n, role in enumerate(roles, 1)}
        found["scl"] = Band(href=f"{place}/20/SCL", nodata=0)
        known = {"crs": crs, "transform": (10, 0, left, 0, -10, top), "collection": self.collection}
        return scene_with(item, self.provider, found, **known, **sentinel2.copernicus_terms(item))

    def locate(self, href: str) -> str:
        key = digest(href)
        path = self.workspace.store.path("sentinel_hub", f"{key}.tif")
        with self.workspace.locked("sentinel_hub"):  # Requests are paid for, and limited by the minute.
            ensure_file(path, lambda scratch: self._download(href, scratch))
        return str(path)

    def _download(self, href: str, path: Path) -> None:
        asked = _HREF.fullmatch(href)
        if not asked:
            raise SourceError(f"{href} is not a request to Sentinel Hub.")
        epsg, left, bottom, right, top, gsd = (int(part) for part in asked.groups()[1:7])
        moment, names = datetime.fromisoformat(asked[1]), asked[8].split(",")
        width, height = (right - left) // gsd, (top - bottom) // gsd
        transform = Affine(gsd, 0, left, 0, -gsd, top)
        profile = {"nodata": 0, "tiled": True, "compress": "deflate", "predictor": 2}
        grid = {"width": width, "height": height, "crs": f"EPSG:{epsg}", "transform": transform}
        with new_raster(path, count=len(names), dtype="uint16", **grid, **profile) as raster:
            for row, column in product(range(0, height, MAX_SIDE_PX), range(0, width, MAX_SIDE_PX)):
                size = min(MAX_SIDE_PX, width - column), min(MAX_SIDE_PX, height - row)
                window = rasterio.windows.Window(column, row, *size)
                raster.write(self._pixels(moment, epsg, raster.window_bounds(window), size, names), window=window)

    def _pixels(
        self, moment: datetime, epsg: int, bounds: tuple[float, ...], size: tuple[int, int], names: list[str]
    ) -> np.ndarray:
        unit = "DN" if names[0] in _QUALITY_BANDS else self._unit
        factor = round(1 / sentinel2.SCALE) if unit == "REFLECTANCE" else 1
        least = int(names[0] not in _QUALITY_BANDS)
        outputs = ", ".join(f"Math.max(sample.{name} * {factor}, {least}) * sample.dataMask" for name in names)
        units = [*[unit] * len(names), "DN"]
        script = _EVALSCRIPT.format(inputs=[*names, "dataMask"], units=units, count=len(names), outputs=outputs)
        with self._client() as hub:
            # A collection's own address beats the configured one, and would send Data Space requests elsewhere.
            collection = hub.DataCollection[self._defined_as]
            if collection.service_url != self.url:
                collection = collection.define_from(f"{self._defined_as}_{digest(self.url)}", service_url=self.url)
            wanted = hub.SentinelHubRequest.input_data(
                collection,
                time_interval=(moment - _PASS, moment + _PASS),
                other_args={"processing": dict(self._processing)},
            )
            reply = hub.SentinelHubRequest.output_response("default", hub.MimeType.TIFF)
            request = hub.SentinelHubRequest(
                script, [wanted], [reply], hub.BBox(bounds, hub.CRS(epsg)), size=size, config=self._config
            )
            return np.moveaxis(request.get_data()[0].reshape(size[1], size[0], len(names)), -1, 0)

    @cached_property
    def _config(self) -> Any:
        from sentinelhub import SHConfig

        config = SHConfig(sh_base_url=self.url, sh_token_url=self.token_url)
        if not (config.sh_client_id and config.sh_client_secret):
            raise InputError("Sentinel Hub needs an OAuth client. Set SH_CLIENT_ID and SH_CLIENT_SECRET.")
        config.max_retries = 8  # Unset, the client answers 429 by trying for ever.
        config.max_download_attempts, config.download_sleep_time = 3, http.BACKOFF_S
        return config

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            import sentinelhub
        except ImportError:
            raise InputError(f"Sentinel Hub needs an extra. {how_to_install('sentinelhub')}") from None
        warnings.filterwarnings("ignore", category=sentinelhub.exceptions.SHRateLimitWarning)
        try:
            yield sentinelhub
        except GeoexamError:
            raise
        except Exception as error:  # The client lets through those of its OAuth, HTTP and TIFF libraries.
            raise SourceError(
                f"Sentinel Hub at {self.url} failed: {' '.join(http.redact(error).split())[:300]} "
                "A client works only on the deployment that issued it; see [imagery.sentinel_hub]."
            ) from None


@imagery_source
class SentinelHubLandsat8(SentinelHub):
    """It is served as reflectance alone, which is stored here on Sentinel-2's scale."""

    collection = "landsat-ot-l2"
    role = "landsat8"
    way_round = "landsat8 = false"
    _defined_as = "LANDSAT_OT_L2"
    _unit = "REFLECTANCE"
    _processing = {"upsampling": "NEAREST"}

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.landsat8 and settings.sentinel_hub.landsat8

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.url = self.settings.sentinel_hub.landsat_url

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        """The collection mixes in Landsat 9 and Tier 2, which the USGS product id tells apart."""
        items = super().find(area, period)
        if odd := next((item["id"] for item in items if not re.fullmatch(r"L\w0\d_\w+_(T\d|RT)", item["id"])), None):
            raise SourceError(f"Cannot tell the satellite and tier of {odd} at Sentinel Hub.")
        return [item for item in items if re.fullmatch(r"L\w08_\w+_T1", item["id"])]

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        place, crs, left, top = _place(item, area, step_m=30, edge_m=15)
        href = f"{place}/30/{','.join(_LANDSAT_BANDS[role] for role in roles)}"
        found = {role: Band(href=href, index=n, scale=sentinel2.SCALE, nodata=0) for n, role in enumerate(roles, 1)}
        found["qa_pixel"] = Band(href=f"{place}/30/BQA", nodata=0)
        known = {"crs": crs, "transform": (30, 0, left, 0, -30, top), "collection": self.collection}
        return scene_with(item, self.provider, found, **known, **LANDSAT8_TERMS)


def _place(item: Item, area: shapely.Geometry, step_m: int, edge_m: int = 0) -> tuple[str, str, int, int]:
    """The start of an href, and its CRS, left and top. Its sides lie `edge_m` past multiples of `step_m`."""
    crs = ground.utm_crs(area.centroid.x, area.centroid.y)
    covered = shapely.segmentize(area.intersection(ground.area_of(item["geometry"])), 0.02)
    steps = (np.array(ground.project(covered, ground.LONLAT, crs).bounds) - edge_m) / step_m
    left, bottom, right, top = (edge_m + step_m * (math.floor, math.ceil)[side > 1](steps[side]) for side in range(4))
    place = f"sentinelhub:{when_of(item['properties'])}/{crs.removeprefix('EPSG:')}/{left},{bottom},{right},{top}"
    return place, crs, left, top
