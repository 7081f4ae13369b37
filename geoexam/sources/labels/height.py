"""Height above ground from the lidar surveys of USGS 3DEP, under fine imagery. One layer a tile."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from scipy import ndimage

from geoexam.cities.countries import country_code
from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import City, Layer, Scene
from geoexam.sources.labels import global_grids
from geoexam.sources.labels.fetching import LabelJob, placeholder
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.stac_products import StacProduct
from geoexam.sources.labels.wanted import fine_ground, sides
from geoexam.sources.stac_search import Item, period_of
from geoexam.workspace import Workspace

_NAME = "USGS 3DEP height above ground"
_FIELDS = {"unit": "m", "license": "LicenseRef-Public-Domain", "credit": "U.S. Geological Survey, 3D Elevation Program"}
_COUNTRIES = ("USA", "PRI", "VIR", "GUM", "MNP", "ASM")
_MAX_GAP_YEARS = 5
_LOWEST_M, _HIGHEST_M, _SPIKE_M = -2, 550, 20
_PRODUCT = StacProduct("height", "3dep-lidar-hag", "data", bytes_per_km2=800_000)
probe = _PRODUCT.probe


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    fine = fine_ground(city, scenes)
    if not fine or not (workspace.settings.labels.height.url or country_code(city) in _COUNTRIES):
        return []
    return [
        LabelJob(
            "height",
            [placeholder(_NAME, "height", side, **_FIELDS)],
            _PRODUCT.size(side),
            partial(_fetch, workspace, side, year),
            (_PRODUCT.url(workspace), year),
            may_be_empty=True,
        )
        for year, area in fine.items()
        for side in sides(area)
    ]


def without_outliers(heights: np.ndarray) -> np.ndarray:
    """Blanks pits, impossible heights, and the lone spikes that birds, wires and haze leave."""
    heights = np.where((heights >= _LOWEST_M) & (heights <= _HIGHEST_M), np.maximum(heights, 0), np.float32("nan"))
    third_highest = ndimage.rank_filter(np.nan_to_num(heights), -3, size=3)
    return np.where(heights > third_highest + _SPIKE_M, np.float32("nan"), heights)


def _fetch(workspace: Workspace, area: shapely.Geometry, year: int | None) -> list[Layer]:
    """Of surveys that overlap, the one nearest in date to the imagery."""

    def gap(item: Item) -> int:
        return abs(period_of(item)[0].year - (year or 9999))

    layers, wanted = [], area
    for item in sorted(_PRODUCT.items(workspace, area), key=gap):
        part = ground.polygons_of(wanted & ground.wrap(ground.area_of(item["geometry"])))
        if ground.area_km2(part) < 0.001 or (year and gap(item) > _MAX_GAP_YEARS):
            continue
        grid = _PRODUCT.cut(workspace, item, part)
        layer = placeholder(_NAME, "height", part, date=dates.describe(*period_of(item)), **_FIELDS)
        if kept := global_grids.keep_grid(workspace, layer, replace(grid, values=without_outliers(grid.values))):
            layers += kept
            wanted = wanted - part
    return layers
