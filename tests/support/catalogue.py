"""Made-up imagery on loopback, laid out as Planetary Computer's is: a STAC API, COGs, and tokens that expire."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import rasterio
import requests
import shapely
from rasterio.transform import from_origin
from scipy import ndimage

from geoexam.geo import ground
from tests.support.server import Reply, Server

SECRET = "s3cr3tSignature"
COG = "image/tiff; application=geotiff; profile=cloud-optimized"
REFLECTANCE = {"red": 0.09, "green": 0.11, "blue": 0.07, "nir": 0.3, "swir16": 0.2, "swir22": 0.15}
_S2_KEYS = {"red": "B04", "green": "B03", "blue": "B02", "nir": "B08", "swir16": "B11", "swir22": "B12"}


@dataclass(frozen=True)
class Tile:
    """A square of ground."""

    crs: str = "EPSG:32633"
    left: float = 501_000
    top: float = 5_004_000
    side_m: float = 1_800

    @classmethod
    def over(cls, area, crs=None):
        """The least tile, on a 60 m grid, that holds a longitude and latitude area."""
        crs = crs or ground.utm_crs(area.centroid.x, area.centroid.y)
        left, bottom, right, top = ground.project(area, ground.LONLAT, crs).bounds
        return cls(crs, left // 60 * 60 - 60, top // 60 * 60 + 120, max(right - left, top - bottom) // 60 * 60 + 300)

    def outline(self, inset_m=0):
        box = shapely.box(self.left, self.top - self.side_m, self.left + self.side_m, self.top)
        return ground.footprint(box.buffer(-inset_m).bounds, self.crs)

    def city_box(self):
        west, south, east, north = self.outline(150).bounds
        return west, south, east - 360 * (east > 180), north

    def transform(self, gsd):
        return from_origin(self.left, self.top, gsd, gsd)

    def texture(self, gsd):
        """Fields and grain, around 1, that are the same on every date."""
        side, rng = round(self.side_m / gsd), np.random.RandomState(int(self.left + self.top) % 2**31)
        fields = ndimage.zoom(rng.uniform(0.5, 1.7, (side // 12 + 1,) * 2), 12, order=0)[:side, :side]
        return fields + rng.uniform(-0.2, 0.2, (side, side))

    def western(self, share, gsd):
        side = round(self.side_m / gsd)
        return np.broadcast_to(np.arange(side) < share * side, (side, side))


TILE = Tile()


class Catalogue(Server):
    """`with Catalogue(folder) as catalogue:`, add items, and put `catalogue.settings()` in a workspace.

    Its own search has pages, and heeds only `collections`; `with catalogue.rustac()` uses a real server instead.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.items, self.token_life_s, self._tokens = [], 2700, {}
        self.stac = f"{self.url}/stac"
        search = {"rel": "search", "href": f"{self.stac}/search", "method": "POST"}
        root = {"stac_version": "1.0.0", "links": [search]}
        self.routes |= {
            **dict.fromkeys(("/stac", "/uploads", "/swiss"), root),
            "/stac/search": self.search,
            "/token/*": self._token,
            "/blobs/*": self._guard,
        }

    def settings(self, **chosen):
        """The [imagery] table, with every address on loopback. None leaves a setting at its default."""
        values = {
            **dict.fromkeys(("planetary_computer", "earth_search"), self.stac),
            **dict.fromkeys(("openaerialmap_url", "maxar_url"), f"{self.url}/uploads"),
            **dict.fromkeys(("swissimage", "linz"), False),  # Where they have no tiles at all, they have failed.
            "swissimage_url": f"{self.url}/swiss",
            "linz_url": f"{self.url}/linz/collection.json",
            "planetary_computer_tokens": f"{self.url}/token",
            "planetary_computer_storage": "127.0.0.1",
            "sentinel_hub.url": f"{self.url}/hub",
            "sentinel_hub.token_url": f"{self.url}/hub/token",
            **chosen,
        }
        return "[imagery]\n" + "".join(
            f"{name} = {json.dumps(value)}\n" for name, value in values.items() if value is not None
        )

    def add_sentinel2(self, day, tile=TILE, cloud=0.0, figure=None, baseline="05.10", name="33TWL", **properties):
        """Cloud lies on the western `cloud` of the tile; `figure` is the share that the item claims."""
        item_id = f"S2A_{day}_T{name}_N{baseline}"
        shift, clouded, texture = 1000 * (float(baseline) >= 4), tile.western(cloud, 10), tile.texture(10)
        assets = {}
        for role, key in _S2_KEYS.items():
            values, step = np.where(clouded, 8000, texture * REFLECTANCE[role] * 1e4) + shift, 1 + ("swir" in role)
            assets[key] = self.asset(item_id, key, values[::step, ::step], tile, 10 * step)
        assets["SCL"] = self.asset(item_id, "SCL", np.where(tile.western(cloud, 20), 9, 4), tile, 20, "uint8")
        told = {"platform": "Sentinel-2A", "s2:processing_baseline": baseline, "s2:mgrs_tile": name}
        told["eo:cloud_cover"] = 100 * (cloud if figure is None else figure)
        return self.add("sentinel-2-l2a", item_id, day, tile, assets, **told, **properties)

    def add_landsat(self, day, tile=TILE, platform="landsat-8", qa=21824):
        item_id, texture = f"{platform}_{day}_{tile.left}", tile.texture(30)
        assets = {
            key: self.asset(item_id, key, (texture * REFLECTANCE[key.removesuffix("08")] + 0.2) / 2.75e-5, tile, 30)
            for key in ("red", "green", "blue", "nir08", "swir16", "swir22")
        }
        assets["qa_pixel"] = self.asset(item_id, "qa_pixel", np.full(texture.shape, qa), tile, 30, nodata=1)
        told = {"platform": platform, "eo:cloud_cover": 1, "landsat:collection_category": "T1"}
        return self.add("landsat-c2-l2", item_id, day, tile, assets, **told)

    def add_sentinel1(self, day, tile=TILE):
        item_id, texture = f"S1A_{day}_{tile.left}_rtc", tile.texture(10)
        power = 0.1 * texture**3 * np.random.RandomState(1).gamma(4, 0.25, texture.shape)
        assets = {"vv": self.asset(item_id, "vv", power, tile, 10, "float32", -32768)}
        return self.add("sentinel-1-rtc", item_id, day, tile, assets, platform="SENTINEL-1A")

    def add_naip(self, day, tile, values=None, gsd=0.6):
        item_id = f"naip_{day}_{tile.left}"
        values = np.stack([tile.texture(gsd) * level for level in (80, 100, 60, 130)]) if values is None else values
        assets = {"image": self.asset(item_id, "image", values, tile, gsd, "uint8", None)}
        return self.add("naip", item_id, day, tile, assets, **{"naip:year": day[:4], "naip:state": "ga"})

    def add_upload(self, day, tile, count=3, **properties):
        """To OpenAerialMap."""
        item_id, values = f"upload_{day}_{tile.left}", np.stack([tile.texture(0.5) * 90] * count)
        assets = {"visual": self.asset(item_id, "visual", values, tile, 0.5, "uint8", None, container="open")}
        return self.add("openaerialmap", item_id, day, tile, assets, gsd=0.5, **properties)

    def add_swissimage(self, year, tile, values=None):
        """As swisstopo's API lists a tile: dated 1 January, with two files, and no word of their bands or grids."""
        item_id = f"swissimage-dop10_{year}_{tile.left}-{tile.top}"
        assets = {}
        for gsd in (2, 0.1):
            picture = np.stack([tile.texture(gsd) * 90] * 3) if values is None or gsd == 2 else values
            asset = self.asset(item_id, key := f"{item_id}_{gsd}_2056", picture, tile, gsd, "uint8", None, "open")
            assets[f"{key}.tif"] = {"href": asset["href"], "type": COG, "proj:epsg": 2056, "eo:gsd": gsd}
        item = self.add("ch.swisstopo.swissimage-dop10", item_id, f"{year}-01-01", tile, assets)
        item["properties"] = {"datetime": f"{year}-01-01T00:00:00Z"}
        return item

    def add_linz(self, tiles, names=(), values=None, gsd=0.5):
        """A survey as LINZ lays it out. Of the `names` that it lists, only `tiles`, by name, are there."""
        for name, tile in tiles.items():
            picture = np.stack([tile.texture(gsd) * level for level in (80, 100, 60)]) if values is None else values
            picture = [*picture, np.full(picture[0].shape, 255)]
            self.asset("tiles", name, picture, tile, gsd, "uint8", None, "linz", compress="webp", quality=100)
            period = {"start_datetime": "2024-01-31T11:00:00Z", "end_datetime": "2024-05-10T12:00:00Z"}
            self.routes[f"/linz/{name}.json"] = {
                **{"type": "Feature", "id": name, "collection": "01SURVEY", "properties": {"datetime": None, **period}},
                "links": [{"rel": "self", "href": f"./{name}.json"}],
                "assets": {"visual": {"href": f"./tiles/{name}.tif", "type": COG}},
                "geometry": ground.to_geojson(tile.outline()),
            }
        self.routes["/linz/collection.json"] = {
            **{"type": "Collection", "stac_version": "1.0.0", "license": "CC-BY-4.0", "linz:region": "auckland"},
            "providers": [{"name": "Auckland Council", "roles": ["licensor"]}, {"name": "LINZ", "roles": ["host"]}],
            "extent": {"spatial": {"bbox": [[174.2, -37.3, 175.6, -36]]}},
            "links": [{"rel": "item", "href": f"./{name}.json"} for name in {*names, *tiles}],
        }

    def add_maxar(self, day, tile, clouds=0, values=None):
        item_id, gsd = f"maxar-{day}-{tile.left}", 0.30517578125
        values = np.stack([tile.texture(gsd) * 90] * 3) if values is None else values
        visual = self.asset(item_id, "visual", values, tile, gsd, "uint8", None, "open")
        assets = {"ms_analytic": {"href": f"{self.url}/absent.tif", "type": COG}, "visual": visual}
        told = {"platform": "WV02", "gsd": 0.58, "tile:clouds_percent": clouds}
        return self.add("maxar-opendata", item_id, day, tile, assets, **told)

    def asset(self, item_id, key, values, tile, gsd, dtype="uint16", nodata=0, container="blobs", **options):
        """Writes a COG. Files in the container `blobs` need a token."""
        path, values = self.folder / container / item_id / f"{key}.tif", np.array(values, ndmin=3).astype(dtype)
        path.parent.mkdir(parents=True, exist_ok=True)
        count, height, width = values.shape
        with rasterio.open(
            path,
            "w",
            "COG",
            width,
            height,
            count,
            tile.crs,
            tile.transform(gsd),
            dtype,
            nodata,
            overviews="none",
            blocksize=128,
            **{"compress": "none"} | options,
        ) as cog:
            cog.write(values)
        href = f"{self.url}/{path.relative_to(self.folder).as_posix()}"
        return {"href": href, "type": COG, "proj:transform": list(tile.transform(gsd))[:6]}

    def add(self, collection, item_id, day, tile, assets, **properties):
        outline = ground.wrap(tile.outline())
        item = {
            **{"type": "Feature", "stac_version": "1.0.0", "id": item_id, "collection": collection, "links": []},
            **{"geometry": ground.to_geojson(outline), "bbox": list(outline.bounds), "assets": assets},
            "properties": {"datetime": f"{day}T10:00:00Z", "proj:epsg": int(tile.crs[5:]), **properties},
        }
        self.items.append(item)
        return item

    def expire_tokens(self):
        self._tokens = dict.fromkeys(self._tokens, datetime.now(UTC))

    def search(self, request):
        asked = request.json if request.body else {**request.query, "collections": [request.query.get("collections")]}
        found = [item for item in self.items if item["collection"] in asked["collections"]]
        first, limit = asked.get("token", 0), int(asked["limit"])
        onward = {
            "rel": "next",
            "href": f"{self.stac}/search",
            "method": "POST",
            "body": asked | {"token": first + limit},
        }
        return {"features": found[first : first + limit], "links": [onward] if first + limit < len(found) else []}

    @contextmanager
    def rustac(self):
        """Serves the items added so far from rustac, at `self.stac`."""
        listing, scripted = self.folder / "items.json", self.stac
        listing.write_text(json.dumps({"type": "FeatureCollection", "features": self.items}))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [Path(sys.executable).with_name("rustac"), "serve", "-a", address, "--create-collections", listing]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                self.stac = f"http://{address}"
                while server.poll() is None and not _answers(self.stac):
                    time.sleep(0.05)
                assert server.poll() is None, "rustac did not start"
                yield self
            finally:
                self.stac = scripted
                server.kill()

    def _token(self, request):
        signature, expiry = f"{SECRET}{len(self._tokens)}", datetime.now(UTC) + timedelta(seconds=self.token_life_s)
        self._tokens[signature] = expiry
        return {"msft:expiry": expiry.isoformat(), "token": f"sp=rl&sig={signature}"}

    def _guard(self, request):
        now = datetime.now(UTC)
        if self._tokens.get(request.query.get("sig"), now) <= now:
            return Reply("<Error><Code>AuthenticationFailed</Code></Error>", 403)
        return None


def _answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.ConnectionError:
        return False
