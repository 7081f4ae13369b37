"""Maxar's open data on disasters, for non-commercial use, as OpenAerialMap's catalogue lists it."""

from collections.abc import Sequence

import shapely
from affine import Affine

from geoexam.records import Scene
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources.imagery.catalogues import OpenSurvey
from geoexam.sources.imagery.registry import imagery_source
from geoexam.sources.stac_search import Item, Period


@imagery_source
class Maxar(OpenSurvey):
    provider, collection = "maxar", "maxar-opendata"
    way_round = "maxar = false"
    terms = {"asset": "visual", "license": "CC-BY-NC-4.0", "credit": "Maxar Open Data Program"}

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.maxar

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        """There is no cloud mask, and one percent of a tile is most of a patch."""
        return [item for item in super().find(area, period) if not item["properties"].get("tile:clouds_percent")]

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        """Every file has pixels of 0.3 m, whatever the camera saw. The rules on size count those that it did."""
        if (scene := super()._scene(item, area, roles)) is None:
            return None
        enlarged = max(1, round((item["properties"].get("gsd") or 0) / scene.transform[0]))
        return scene.model_copy(update={"transform": tuple(Affine(*scene.transform) * Affine.scale(enlarged))[:6]})
