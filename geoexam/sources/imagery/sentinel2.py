"""What holds of Sentinel-2 L2A at every provider."""

from collections.abc import Mapping
from typing import Any

from geoexam.records import Band
from geoexam.sources.stac_search import Item, period_of

BAND_NAMES = {"red": "B04", "green": "B03", "blue": "B02", "nir": "B08", "swir16": "B11", "swir22": "B12", "scl": "SCL"}
SCALE = 0.0001
OFFSET = -0.1


def has_offset(item: Item) -> bool:
    """From baseline 04.00, ESA adds 1000 to every number. Old scenes were reprocessed, so the date does not tell."""
    return float(item["properties"]["s2:processing_baseline"]) >= 4


def calibrated(hrefs: Mapping[str, str], offset: float) -> dict[str, Band]:
    return {
        role: Band(href=href, nodata=0) if role == "scl" else Band(href=href, scale=SCALE, offset=offset, nodata=0)
        for role, href in hrefs.items()
    }


def copernicus_terms(item: Item) -> dict[str, Any]:
    """The sensor, and the credit that the Copernicus licence asks for."""
    return {
        "sensor": item["properties"].get("platform", "sentinel-2").lower(),
        "license": "Copernicus",
        "credit": f"Contains modified Copernicus Sentinel data {period_of(item)[0].year}",
    }
