"""OpenAerialMap: drone, aircraft and satellite uploads, each under its own licence."""

import logging
from collections.abc import Sequence

import shapely

from geoexam.errors import UnreadableError
from geoexam.geo import bands
from geoexam.records import Scene
from geoexam.settings.imagery import CatalogueSettings, ImagerySettings
from geoexam.sources.http import HttpError
from geoexam.sources.imagery.catalogues import StacCatalogue
from geoexam.sources.imagery.registry import imagery_source
from geoexam.sources.imagery.source import BANDS
from geoexam.sources.mosaic.planning import ground_steps
from geoexam.sources.stac_search import Item
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_COLLECTION_LICENSE = "CC-BY-4.0"
_COARSEST_M = 1.02


@imagery_source
class OpenAerialMap(StacCatalogue):
    provider = collection = "openaerialmap"
    way_round = "openaerialmap = false"
    is_crowdsourced = True

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.openaerialmap

    def __init__(self, workspace: Workspace) -> None:
        url, name = workspace.settings.imagery.openaerialmap_url, self.provider
        super().__init__(workspace, CatalogueSettings(name=name, url=url, collection=name, bands=bands.TRUE_COLOUR))

    def scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str] = BANDS) -> Scene | None:
        """Some uploads have been withdrawn, and some are damaged."""
        try:
            return super().scene(item, area, roles)
        except (HttpError, UnreadableError) as error:
            if isinstance(error, HttpError) and error.status not in (403, 404, 416):
                raise
            log.warning("Leaving out the OpenAerialMap upload %s. %s", item["id"], error)
            return None

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        properties = item["properties"]
        if properties.get("oam:acquisition_time_estimated"):  # It may be the day of the upload, years later.
            return None
        asset = item["assets"].get("visual") or item["assets"]["image"]
        if properties.get("oam:product_type", "visual") != "visual":
            return None
        if not self._is_picture(self._href(asset["href"]), item["id"]):  # An elevation model that does not say so.
            return None
        scene = super()._scene({**item, "assets": {"visual": asset}}, area, roles)
        # The item's `gsd` is at times in degrees.
        if scene is None or not 0 < max(ground_steps(scene)[:2]) <= _COARSEST_M:
            return None
        return scene.model_copy(
            update={
                "sensor": properties.get("oam:platform_type") or scene.sensor,
                "license": "-".join((properties.get("license") or _COLLECTION_LICENSE).split()),
                "credit": f"{properties.get('oam:producer_name') or scene.credit or 'Contributors'}, via OpenAerialMap",
            }
        )
