"""ESA WorldCover 2021. The map of 2020 was made another way, so the two would show change where there is none."""

from collections.abc import Sequence

from geoexam.geo import ground
from geoexam.records import City, Scene
from geoexam.sources.labels.fetching import LabelJob, placeholder
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.stac_products import StacProduct
from geoexam.sources.labels.wanted import sides
from geoexam.workspace import Workspace

NAME = "ESA WorldCover 2021"
YEAR = 2021
WATER, WETLAND, MANGROVE = 80, 90, 95
_LEGEND = {
    **{10: "forest", 20: "grassland", 30: "grassland", 40: "cropland", 50: "built_up", 60: "bare", 70: "snow"},
    **{WATER: "water", WETLAND: "wetland", MANGROVE: "forest"},
}
_FIELDS = {
    "legend": _LEGEND,
    "classes": tuple(sorted(set(_LEGEND.values()))),
    "date": str(YEAR),
    "license": "CC-BY-4.0",
    "credit": "© ESA WorldCover project 2021 / Contains modified Copernicus Sentinel data (2021) "
    "processed by ESA WorldCover consortium",
}
_PRODUCT = StacProduct("worldcover", "esa-worldcover", "map", bytes_per_km2=3_000)
probe = _PRODUCT.probe


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    return [
        _PRODUCT.job(workspace, placeholder(NAME, "land_cover", side, **_FIELDS), side, YEAR)
        for side in sides(ground.area_of(city.area))
    ]
