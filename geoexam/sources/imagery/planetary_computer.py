"""Microsoft Planetary Computer: Sentinel-2, Landsat 8, Sentinel-1 and NAIP, with no account."""

from collections.abc import Sequence

import shapely

from geoexam.records import Band, Scene
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources import stac_search
from geoexam.sources.imagery import sentinel2
from geoexam.sources.imagery.registry import imagery_source
from geoexam.sources.imagery.source import BANDS, LANDSAT8_TERMS, NOT_OVERCAST, ImagerySource, asset_keys
from geoexam.sources.stac_items import grid_of, scene_with
from geoexam.sources.stac_search import Item, Period
from geoexam.workspace import Workspace


class _PlanetaryComputer(ImagerySource):
    provider = "planetary_computer"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.url = self.settings.planetary_computer

    def locate(self, href: str) -> str:
        with self.advising():
            return stac_search.sign(self.settings, super().locate(href))


def _href(item: Item, key: str) -> str:
    return str(item["assets"][key]["href"]).partition("?")[0]


@imagery_source
class Sentinel2(_PlanetaryComputer):
    collection = "sentinel-2-l2a"
    role = "sentinel2"
    where = NOT_OVERCAST
    way_round = 'sentinel2 = "earth_search"'

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        hrefs = {
            role: _href(item, key) for role, key in asset_keys(item, (*roles, "scl"), sentinel2.BAND_NAMES).items()
        }
        found = sentinel2.calibrated(hrefs, sentinel2.OFFSET if sentinel2.has_offset(item) else 0)
        return scene_with(item, self.provider, found, **sentinel2.copernicus_terms(item))


@imagery_source
class Landsat8(_PlanetaryComputer):
    collection = "landsat-c2-l2"
    role = "landsat8"
    way_round = "landsat8 = false"
    # The collection mixes five satellites, and only Tier 1 lies true enough on the ground for labels.
    where = {**NOT_OVERCAST, "platform": {"eq": "landsat-8"}, "landsat:collection_category": {"eq": "T1"}}

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.landsat8 and not settings.sentinel_hub.landsat8

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        found = {
            role: Band(href=_href(item, key), scale=2.75e-5, offset=-0.2, nodata=0)
            for role, key in asset_keys(item, roles, {"nir": "nir08"}).items()
        }
        found["qa_pixel"] = Band(href=_href(item, "qa_pixel"), nodata=1)
        return scene_with(item, self.provider, found, **LANDSAT8_TERMS)


@imagery_source
class Sentinel1(_PlanetaryComputer):
    collection = "sentinel-1-rtc"
    role = "sentinel1"
    way_round = "sentinel1 = false"

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.sentinel1

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        role = "vv" if "vv" in item["assets"] else "hh"
        terms = sentinel2.copernicus_terms(item)
        terms |= {"license": "CC-BY-4.0", "credit": f"{terms['credit']}, terrain-corrected by Catalyst and Microsoft"}
        found = {role: Band(href=_href(item, role), scale=1, nodata=-32768)}
        grid = grid_of(item, found)
        if grid is None or grid["transform"][4] > 0:  # Items of late 2024 give a grid that is not their file's.
            grid = self._grid_in_file(item, found)
        return scene_with(item, self.provider, found, **terms, **grid)


@imagery_source
class Naip(_PlanetaryComputer):
    collection = "naip"
    way_round = "naip = false"

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.naip

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        """The latest survey of each state."""
        items = super().find(area, period)
        latest = {}
        for properties in sorted((item["properties"] for item in items), key=lambda found: found["naip:year"]):
            latest[properties["naip:state"]] = properties["naip:year"]
        return [item for item in items if item["properties"]["naip:year"] == latest[item["properties"]["naip:state"]]]

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        found = {role: Band(href=_href(item, "image"), index=index) for index, role in enumerate(BANDS, start=1)}
        credit = "USDA Farm Service Agency, National Agriculture Imagery Program"
        return scene_with(item, self.provider, found, sensor="naip", license="public-domain", credit=credit)
