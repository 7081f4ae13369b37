"""Element 84's Earth Search: Sentinel-2 L2A on AWS, with no account."""

import logging
from collections.abc import Sequence

import numpy as np
import shapely
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geoexam.geo import ground
from geoexam.records import Scene
from geoexam.sources.imagery import sentinel2
from geoexam.sources.imagery.registry import imagery_source
from geoexam.sources.imagery.source import NOT_OVERCAST, ImagerySource, asset_keys
from geoexam.sources.stac_items import scene_with
from geoexam.sources.stac_search import Item
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
OFFSET_TESTED = "+offset_tested"
"""Ends the provider's name in a scene, and so in its chips, where the pixels decided the offset."""
_FAR_BELOW_ZERO = 800
"""With the offset still in, this number would be a reflectance of -0.02."""
_TELLING_SHARE = 0.05
_TESTED_PX = 512


@imagery_source
class EarthSearch(ImagerySource):
    provider = "earth_search"
    role = "sentinel2"
    where = NOT_OVERCAST
    way_round = 'sentinel2 = "planetary_computer"'

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.url, self.collection = self.settings.earth_search, self.settings.earth_search_collection

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        # Where the flag is true the pixels have lost the offset, though the item still declares it.
        is_removed = item["properties"].get("earthsearch:boa_offset_applied")
        provider, offset = self.provider, sentinel2.OFFSET if sentinel2.has_offset(item) and not is_removed else 0
        if offset and is_removed is False:
            if not self._has_lost_offset(item, area):
                log.info("Leaving out %s: neither its flag nor its pixels settle its offset", item["id"])
                return None
            provider, offset = provider + OFFSET_TESTED, 0
        hrefs = {role: item["assets"][role]["href"] for role in asset_keys(item, (*roles, "scl"), {})}
        return scene_with(item, provider, sentinel2.calibrated(hrefs, offset), **sentinel2.copernicus_terms(item))

    def _has_lost_offset(self, item: Item, area: shapely.Geometry) -> bool:
        """Dark pixels prove it. Their absence proves nothing, since desert and snow have none."""
        spot = area.intersection(ground.area_of(item["geometry"])).representative_point()

        def around(raster: DatasetReader) -> Window:
            row, column = raster.index(*ground.project(spot, ground.LONLAT, raster.crs.to_wkt()).coords[0])
            near = Window(column - _TESTED_PX // 2, row - _TESTED_PX // 2, _TESTED_PX, _TESTED_PX)
            return near.crop(raster.height, raster.width)

        with self.open(item["assets"]["blue"]["href"], item["id"], plan=around) as raster:
            blue = raster.read(1, window=around(raster))
        return bool(blue.any() and np.mean(blue[blue > 0] < _FAR_BELOW_ZERO) > _TELLING_SHARE)
