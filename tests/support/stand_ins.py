"""Every default provider on loopback for one city: recorded replies, moved there, over real pixels of other places.

Made up are the quality bands, which are all clear, the tokens, the upload's item, and the town of the labels.
"""

import json
from dataclasses import replace

import numpy as np
import rasterio

from geoexam.geo import ground
from tests.support import label_providers as labels
from tests.support.catalogue import Tile

_S2_BANDS = {"s2_10m.tif": ("B02", "B03", "B04", "B08"), "s2_20m.tif": ("B11", "B12")}


class StandIns:
    def __init__(self, catalogue, shared, city):
        self.catalogue, self.shared, self.area = catalogue, shared, ground.area_of(city.area)
        self.tile = Tile.over(self.area)
        root = json.dumps(self.recorded("pc_root")).replace(
            "https://planetarycomputer.microsoft.com/api/stac/v1", catalogue.stac
        )
        catalogue.routes["/stac"] = json.loads(root)

    def settings(self):
        """Only addresses, so that every switch keeps its default."""
        lines = (self.catalogue.settings(swissimage=None, linz=None) + labels.settings_for(self.catalogue)).splitlines()
        return "\n".join(line for line in lines if not line.startswith("enabled")) + "\n"

    def recorded(self, name):
        return json.loads((self.shared / "recorded" / f"{name}.json").read_text(encoding="utf-8"))

    def pixels(self, name, gsd, tile=None):
        """A sample, mirrored until it fills the tile."""
        side = round((tile or self.tile).side_m / gsd)
        with rasterio.open(self.shared / "samples" / name) as raster:
            values = raster.read(window=((0, min(side, raster.height)), (0, min(side, raster.width))))
        return np.pad(values, [(0, 0), *((0, side - size) for size in values.shape[1:])], "symmetric")

    def add(self, name, day, files, **properties):
        """A recorded item, with these `files` as its assets: by key, the pixels, their size, type and no-data value."""
        item, outline = self.recorded(name), self.tile.outline()
        item |= {"id": f"{item['id']}_{day}", "geometry": ground.to_geojson(outline), "bbox": list(outline.bounds)}
        when = {key: f"{day}T10:00:00Z" for key in item["properties"] if key.endswith("datetime")}
        item["properties"] |= {"proj:epsg": int(self.tile.crs[5:]), **when, **properties}
        for key, (values, *form) in files.items():
            item["assets"][key] |= self.catalogue.asset(item["id"], key, values, self.tile, *form)
        self.catalogue.items.append(item)

    def add_sentinel2(self, day):
        files = {"SCL": (np.full([round(self.tile.side_m / 20)] * 2, 4), 20, "uint8")}
        for gsd, (name, keys) in zip((10, 20), _S2_BANDS.items(), strict=True):
            # The recorded item is of a baseline that adds 1000.
            stack = self.pixels(f"virginia-coast-s2/{name}", gsd) + 1000
            files |= {key: (band, gsd) for key, band in zip(keys, stack, strict=True)}
        self.add("pc_s2_l2a_pb0511", day, files)

    def add_landsat(self, day):
        """Of the same ground as the Sentinel-2 scene, at 30 m and on Landsat's scale."""
        fine, coarse = (
            self.pixels(f"virginia-coast-s2/{name}", gsd) for name, gsd in zip(_S2_BANDS, (10, 20), strict=True)
        )
        stack = np.concatenate([fine, coarse.repeat(2, 1).repeat(2, 2)])[:, 1::3, 1::3]
        keys = ("blue", "green", "red", "nir08", "swir16", "swir22")
        files = {key: ((band / 1e4 + 0.2) / 2.75e-5, 30) for key, band in zip(keys, stack, strict=True)}
        self.add("pc_landsat8_c2_l2", day, files | {"qa_pixel": (np.full(stack.shape[1:], 21824), 30, "uint16", 1)})

    def add_sentinel1(self, day):
        power = 10 ** (self.pixels("terramesh-multimodal/brazil-coast/S1RTC.tif", 10)[0] / 10)
        self.add("pc_s1_rtc", day, {"vv": (power, 10, "float32", -32768)})

    def add_upload(self, day):
        tile = replace(self.tile, left=self.tile.left + 9000, top=self.tile.top - 9000, side_m=128)
        visual = self.catalogue.asset(
            "drone", "visual", self.pixels("banepa-drone/mosaic.vrt", 0.125, tile), tile, 0.125, "uint8", None, "open"
        )
        self.catalogue.add("openaerialmap", "drone", day, tile, {"visual": visual}, license="CC-BY-4.0")

    def serve_labels(self):
        """The lists of disasters are the recorded ones, and Overpass's replies hold the recorded relation."""
        routes = self.catalogue.routes
        town = labels.Town(self.catalogue, self.area.bounds)
        town.serve_osm()
        town.serve_catalogue()
        town.serve_grids()
        names = {
            "esa-worldcover": "pc_esa_worldcover",
            "io-lulc-annual-v02": "pc_io_lulc_annual_v02",
            "cop-dem-glo-30": "pc_cop_dem_glo_30",
        }
        for item in (one for one in town.items if one["collection"] in names):
            recorded = self.recorded(names[item["collection"]])
            item["properties"] = recorded["properties"] | item["properties"]
            item["assets"] = {key: one | item["assets"].get(key, {}) for key, one in recorded["assets"].items()}
        overpass, relation = routes["/labels/overpass"], self.recorded("overpass_relation_geom")["elements"]
        routes["/labels/overpass"] = lambda asked: (
            (reply := overpass(asked)) | {"elements": reply["elements"] + relation}
        )
        activations = self.recorded("cems_activations_page")
        routes["/labels/ems/public-activations-info/"] = activations | {
            "next": None,
            "count": len(activations["results"]),
        }
        routes["/labels/gdacs/events/geteventlist/SEARCH"] = {"features": [self.recorded("gdacs_event")]}
