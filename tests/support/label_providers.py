"""Every provider of labels on a loopback `Server`, with a made-up town in replies shaped like the real ones."""

import gzip
import io
import json
import re
import zipfile
from urllib.parse import urlsplit

import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.io import MemoryFile
from shapely.geometry import mapping

from geoexam.geo import ground
from geoexam.records import City, Scene
from geoexam.sources import http
from geoexam.sources.labels import overpass as overpass_api
from geoexam.sources.labels.population import tiles_of
from geoexam.sources.snapshots import read_features
from geoexam.workspace import init_workspace
from tests.support.server import Reply, Server

TOWN = (10.0, 45.0, 10.04, 45.03)
OSM_DAY = "2025-03-04"
PEOPLE_PER_CELL, CARBON_PER_MONTH, RADIANCE = 7.0, 3.0, 20.0
_UNION = re.compile(r"^\($(.*?)^\)(?:->\.(\w+))?;$", re.MULTILINE | re.DOTALL)
_STATEMENT = re.compile(r"(way|rel)(?:\.(\w+))?((?:\[[^]]+\])*)(?:\([-\d.,]+\))?;")


def serve_labels(server, bounds):
    """Serves labels under /labels for a box, west to east, and returns their settings as TOML.

    The server needs a folder. East may be beyond 180. The town has two lakes, a park, a stadium, roads and a flood.
    """
    town = Town(server, bounds)
    town.serve_osm()
    town.serve_catalogue()
    town.serve_grids()
    town.serve_disasters()
    return settings_for(server)


def settings_for(server, only=None, **extra):
    """`only` names the providers to leave on; `extra` adds lines to a provider's table."""
    base = f"{server.url}/labels"
    tables = {
        "osm": f'overpass_url = "{base}/overpass"\ngeofabrik_url = "{base}/geofabrik.json"',
        **dict.fromkeys(("worldcover", "yearly_cover", "elevation", "height"), f'url = "{base}/stac"'),
        "population": f'url = "{base}/ghs/R{{row}}_C{{column}}.zip"',
        "co2": f'url = "{base}/odiac/{{yymm}}.tif.gz"',
        "night_lights": f'url = "{base}/lights"',
        "ems": f'url = "{base}/ems"',
        "gdacs": f'url = "{base}/gdacs"',
    }
    return "".join(
        f"[labels.{name}]\nenabled = {str(only is None or name in only).lower()}\n{text}\n{extra.get(name, '')}\n"
        for name, text in tables.items()
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0)
    monkeypatch.setattr(overpass_api, "PAUSE_S", 0)
    with Server(tmp_path / "served") as running:
        yield running


@pytest.fixture
def using(server, tmp_path):
    """Makes a workspace with only some providers on."""
    return lambda *only, name="work é", **extra: init_workspace(
        tmp_path / name, settings_for(server, only or None, **extra)
    )


def city_at(bounds, country=""):
    return City(id="town", name="Town", country=country, area=ground.to_geojson(ground.wrap(shapely.box(*bounds))))


def scene_of(bounds, day="2023-06-01", gsd=10):
    area = shapely.box(*bounds)
    crs = ground.utm_crs(*bounds[:2])
    corner = ground.project(shapely.Point(bounds[0], bounds[3]), ground.LONLAT, crs)
    return Scene(
        **{"id": f"{day}-{gsd}", "provider": "test", "collection": "test", "license": "CC0-1.0", "bands": {}},
        **{"sensor": "sentinel-2a" if gsd == 10 else "aerial", "datetime": day, "crs": crs},
        footprint=ground.to_geojson(ground.wrap(area)),
        transform=(gsd, 0, corner.x, 0, -gsd, corner.y),
    )


def features_of(workspace, layers, theme):
    return [found for layer in layers if layer.theme == theme for found in read_features(workspace.root, layer)]


def geotiff(values, transform, crs=ground.LONLAT, nodata=None):
    profile = {"width": values.shape[1], "height": values.shape[0], "count": 1, "dtype": values.dtype}
    with MemoryFile() as file:
        placed = {"crs": crs, "transform": transform, "nodata": nodata}
        with file.open(driver="GTiff", tiled=True, compress="deflate", **profile, **placed) as raster:
            raster.write(values, 1)
        return file.read()


def put(server, path, content):
    target = server.folder / "labels" / path
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    return f"{server.url}/labels/{path}"


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("tile.tif", content)
        archive.writestr("notes.pdf", "")
    return packed.getvalue()


def serve_months(server, carbon):
    for month in range(1, 13):
        put(server, f"odiac/23{month:02}.tif.gz", gzip.compress(carbon, 1))


def serve_lights(server, months):
    """`months` are pairs of GeoTIFFs: radiance, and cloud-free nights. The listing comes in two pages."""
    keys = []
    for number, files in enumerate(months, 1):
        month, kind = f"2023{number:02}", "ecmslcfg" if number == len(months) else "ecm-slcorr"  # The bucket has both.
        stem = f"composites/npp_{month}_ops/DNB_npp_{month}01-{month}28_global_{kind}_v10_ops"
        for band, content in zip(("avg_rade9", "n_cf"), files, strict=True):
            keys.append(f"{stem}.{band}.tif")
            put(server, f"lights/{keys[-1]}", content)

    def listing(request):
        is_first = "continuation-token" not in request.query
        shown = [key for key in (keys[:3] if is_first else keys[3:]) if key.startswith(request.query["prefix"])]
        return (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<IsTruncated>{str(is_first).lower()}</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
            f"{''.join(f'<Contents><Key>{key}</Key></Contents>' for key in shown)}</ListBucketResult>"
        )

    server.routes["/labels/lights/"] = listing


def serve_items(server, items):
    """A STAC API that filters by collection alone, so that the client has to do the rest."""
    search = f"{server.url}/labels/stac/search"
    server.routes["/labels/stac"] = {"stac_version": "1.0.0", "links": [{"rel": "search", "href": search}]}
    server.routes[urlsplit(search).path] = lambda request: {
        "type": "FeatureCollection",
        "features": [item for item in items if item["collection"] == request.query["collections"]],
    }


def item(collection, name, href, area, year):
    period = {"start_datetime": f"{year}-01-01T00:00:00Z", "end_datetime": f"{year + 1}-01-01T00:00:00Z"}
    if collection != "io-lulc-annual-v02":
        period["end_datetime"] = f"{year}-12-31T23:59:59Z"
    return {
        **{"type": "Feature", "id": name, "collection": collection, "geometry": mapping(area), "links": []},
        "properties": {"datetime": None, **period},
        "assets": {"map" if collection == "esa-worldcover" else "data": {"href": href}},
    }


def osm_way(number, tags, geometry):
    points = [{"lat": lat, "lon": (lon + 180) % 360 - 180} for lon, lat in shapely.get_coordinates(geometry).tolist()]
    return {"type": "way", "id": number, "tags": tags, "geometry": points}


def overpass(elements):
    """A route that gives those of `elements` that a query's tag filters select."""

    def selects(filters, tags):
        for key, operator, value in re.findall(r'\["([^"]+)"(?:([=~])"([^"]+)")?\]', filters):
            if key not in tags or (operator and not re.search(value if operator == "~" else f"^{value}$", tags[key])):
                return False
        return True

    def route(request):
        if not request.headers["User-Agent"].startswith("geoexam/"):
            return Reply("Not Acceptable", 406)
        sets, found = {"": elements}, []
        for statements, name in _UNION.findall(request.form["data"]):
            picks = [_STATEMENT.fullmatch(line).groups("") for line in statements.strip().splitlines()]
            chosen = {
                id(entry)
                for kind, source, filters in picks
                for entry in sets[source]
                if entry["type"].startswith(kind) and selects(filters, entry["tags"])
            }
            sets[name or "_"] = found = [entry for entry in elements if id(entry) in chosen]
        return {"version": 0.6, "osm3s": {"timestamp_osm_base": f"{OSM_DAY}T10:00:00Z"}, "elements": found}

    return route


class Town:
    def __init__(self, server, bounds):
        self.server, self.bounds, self.area = server, bounds, shapely.box(*bounds)
        self.lakes = [self.box(0.1, 0.1, 0.25, 0.25), self.box(0.7, 0.7, 0.85, 0.8)]
        self.water = list(self.lakes)
        around = self.area.buffer(0.03, join_style="mitre")
        self.sides = [part.envelope for part in shapely.get_parts(ground.wrap(around))]
        self.elements = []

    def box(self, *shares):
        """A box given in shares of the town's width and height."""
        return shapely.box(*self.at(*shares[:2]), *self.at(*shares[2:]))

    def at(self, x, y):
        west, south, east, north = self.bounds
        return west + x * (east - west), south + y * (north - south)

    def add(self, tags, geometry):
        self.elements.append(osm_way(len(self.elements) + 1, tags, geometry))

    def serve_osm(self):
        for lake in self.lakes:
            self.add({"natural": "water", "water": "lake"}, lake)
        self.add({"leisure": "park"}, self.box(0.4, 0.1, 0.6, 0.3))
        self.add({"leisure": "stadium", "name": "Stade", "wikidata": "Q1"}, self.box(0.1, 0.6, 0.2, 0.7))
        self.add({"landuse": "residential"}, self.box(0.3, 0.4, 0.65, 0.9))
        self.add({"building": "yes", "height": "12 m"}, self.box(0.4, 0.5, 0.405, 0.505))
        for share in np.linspace(0.05, 0.95, 10):
            self.add({"highway": "primary"}, shapely.LineString([self.at(share, 0.3), self.at(share, 0.6)]))
            self.add({"highway": "residential"}, shapely.LineString([self.at(0.3, share), self.at(0.65, share)]))
        self.server.routes["/labels/overpass"] = overpass(self.elements)

    def grid(self, area, cell, crs=ground.LONLAT):
        """The shape and transform of a grid over `area` whose lines are multiples of `cell`."""
        outline = ground.project(shapely.segmentize(area, 0.05), ground.LONLAT, crs)
        left, bottom, right, top = np.round(np.array(outline.bounds) / cell).astype(int).tolist()
        return (top - bottom, right - left), Affine(cell, 0, left * cell, 0, -cell, top * cell)

    def cover(self, area, cell, crs, land, water):
        shape, transform = self.grid(area, cell, crs)
        wet = [
            ground.project(part, ground.LONLAT, crs)
            for one in self.water
            for part in shapely.get_parts(ground.wrap(one))
        ]
        values = rasterize(wet, shape, fill=land, default_value=water, transform=transform, dtype="uint8")
        return geotiff(values, transform, crs, 0)

    def level(self, area, cell, value, crs=ground.LONLAT):
        shape, transform = self.grid(area, cell, crs)
        return geotiff(np.full(shape, value, np.float32), transform, crs)

    def serve_catalogue(self):
        self.items = []
        for number, side in enumerate(self.sides):
            utm = ground.utm_crs(side.centroid.x, side.centroid.y)
            yearly = self.cover(side, 10, utm, 7, 1)
            for collection, year, content in [
                ("esa-worldcover", 2020, self.cover(side, 1 / 12000, ground.LONLAT, 10, 10)),
                ("esa-worldcover", 2021, self.cover(side, 1 / 12000, ground.LONLAT, 50, 80)),
                ("cop-dem-glo-30", 2021, self.level(side, 1 / 3600, 120)),
                ("3dep-lidar-hag", 2021, self.level(side, 10, 12, utm)),
                *(("io-lulc-annual-v02", year, yearly) for year in range(2017, 2024)),
            ]:
                name = f"{collection}-{year}-{number}"
                self.items.append(item(collection, name, put(self.server, f"{name}.tif", content), side, year))
        serve_items(self.server, self.items)

    def serve_grids(self):
        for side in self.sides:
            tile = zipped(self.level(side, 100, PEOPLE_PER_CELL, "ESRI:54009"))
            for row, column in [(3, 19), *tiles_of(side)]:
                path = self.server.folder / "labels" / f"ghs/R{row}_C{column}.zip"
                if (row, column) in tiles_of(side) or not path.exists():
                    put(self.server, f"ghs/{path.name}", tile)
        belt = self.sides[0] if len(self.sides) == 1 else shapely.union_all(self.sides).envelope
        cell = 1 / 120 if len(self.sides) == 1 else 1 / 20  # Across the antimeridian, the files circle the globe.
        serve_months(self.server, self.level(belt, cell, CARBON_PER_MONTH))
        serve_lights(self.server, [(self.level(belt, cell / 2, RADIANCE), self.level(belt, cell / 2, 9))] * 3)

    def serve_disasters(self):
        routes, centre = self.server.routes, shapely.Point(self.sides[0].centroid)
        flood = {
            "geometry": mapping(ground.wrap(self.box(0.3, 0.0, 0.9, 0.08))),
            "properties": {"event_type": "5-Flood"},
        }
        outlines = put(self.server, "observedEventA.json", json.dumps({"features": [flood]}).encode())
        activation = {
            **{"code": "EMSR001", "name": "Flood in the town", "category": "Flood", "countries": []},
            **{"eventTime": "2023-05-16T06:00:00", "centroid": centre.wkt},
        }
        product = {"type": "DEL", "layers": [{"name": "EMSR001_observedEventA_v1_VT", "json": outlines}]}
        aoi = {"extent": ground.wrap(self.area).wkt, "products": [product]}
        routes["/labels/ems/public-activations-info/"] = {"count": 1, "next": None, "results": [activation]}
        routes["/labels/ems/public-activations/"] = {"results": [{**activation, "aois": [aoi]}]}
        routes["/labels/gdacs/events/geteventlist/SEARCH"] = Reply(status=204)
