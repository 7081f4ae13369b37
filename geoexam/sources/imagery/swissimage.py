"""SWISSIMAGE, swisstopo's orthophoto of Switzerland at 10 cm."""

from collections.abc import Sequence

import shapely

from geoexam.records import Scene
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources.imagery.catalogues import OpenSurvey
from geoexam.sources.imagery.registry import imagery_source
from geoexam.sources.stac_search import Item


@imagery_source
class Swissimage(OpenSurvey):
    provider, collection = "swissimage", "ch.swisstopo.swissimage-dop10"
    way_round = "swissimage = false"
    reach = shapely.box(5.9, 45.8, 10.6, 47.85)
    terms = {
        "asset": "*_0.1_2056.tif",
        "license": "LicenseRef-swisstopo",
        "credit": "Federal Office of Topography swisstopo",
    }

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.swissimage

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        """A tile is put together from a year's flights, so an item's day says nothing of the season."""
        scene = super()._scene(item, area, roles)
        return scene and scene.model_copy(update={"datetime": scene.datetime and scene.datetime[:4]})
