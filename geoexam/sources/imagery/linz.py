"""One aerial survey of New Zealand, from Toitū Te Whenua Land Information New Zealand."""

import shapely

from geoexam.settings.imagery import ImagerySettings
from geoexam.sources.imagery.catalogues import OpenSurvey
from geoexam.sources.imagery.registry import imagery_source


@imagery_source
class Linz(OpenSurvey):
    """Each survey's collection states its own licence and licensor."""

    provider = "linz"
    way_round = "linz = false"
    reach = shapely.box(166, -47.5, 179, -34)

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        return settings.linz
