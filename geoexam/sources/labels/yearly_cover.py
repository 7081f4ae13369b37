"""Impact Observatory's land cover, made the same way each year, for the years of a city's Sentinel-2 scenes."""

from collections.abc import Sequence
from functools import partial

import shapely
from shapely.affinity import translate

from geoexam.geo import ground
from geoexam.records import City, Scene
from geoexam.sources import stac_search
from geoexam.sources.labels import downloads
from geoexam.sources.labels.fetching import LabelJob, placeholder, understood
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.stac_products import StacProduct, midyear
from geoexam.sources.labels.wanted import sides, year_of
from geoexam.sources.stac_search import Item
from geoexam.workspace import Workspace

_FIRST_YEAR, _LAST_YEAR = 2017, 2023
_LEGEND = {1: "water", 2: "forest", 4: "wetland", 5: "cropland", 7: "built_up", 8: "bare", 9: "snow", 11: "grassland"}
_FIELDS = {
    "legend": _LEGEND,
    "classes": tuple(sorted(_LEGEND.values())),
    "license": "CC-BY-4.0",
    "credit": "Impact Observatory, Microsoft and Esri",
}


class _Supercells(StacProduct):
    """Tiles at the antimeridian have broken outlines that circle the globe, so tiles are chosen by their grids."""

    def items(self, workspace: Workspace, area: shapely.Geometry, year: int | None = None) -> list[Item]:
        assert year is not None
        url = self.url(workspace)
        search = partial(stac_search.search, url, self.collection, None, midyear(year))
        with understood(url):
            listed = downloads.daily(workspace, (url, self.collection, year), search)
            return [item for item in listed if _footprint(item).intersects(ground.unwrap(area))]


def _footprint(item: Item) -> shapely.Geometry:
    properties = item["properties"]
    if "proj:bbox" not in properties:
        return ground.area_of(item["geometry"])
    crs = properties.get("proj:code") or f"EPSG:{properties['proj:epsg']}"
    outline = ground.project(shapely.segmentize(shapely.box(*properties["proj:bbox"]), 50_000), crs, ground.LONLAT)
    first = shapely.get_coordinates(outline)[0, 0]
    joined = shapely.transform(outline, lambda x, y: (first + (x - first + 180) % 360 - 180, y), interleaved=False)
    return shapely.MultiPolygon([translate(joined, turn) for turn in (-360, 0, 360)])


_PRODUCT = _Supercells("yearly_cover", "io-lulc-annual-v02", "data", bytes_per_km2=1_500)
probe = _PRODUCT.probe


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    seen = {year_of(scene) for scene in scenes if scene.sensor.lower().startswith("sentinel-2")}
    years = sorted({min(max(year, _FIRST_YEAR), _LAST_YEAR) for year in seen if year})
    found = []
    for year in years:
        for side in sides(ground.area_of(city.area)):
            layer = placeholder(f"Impact Observatory land cover {year}", "land_cover", side, date=str(year), **_FIELDS)
            found.append(_PRODUCT.job(workspace, layer, side, year))
    return found
