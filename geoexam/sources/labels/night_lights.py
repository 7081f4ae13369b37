"""VIIRS night lights: a year's median of the monthly cloud-free composites in the World Bank's Light Every Night."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import City, Layer, Scene
from geoexam.sources import http
from geoexam.sources.labels import global_grids
from geoexam.sources.labels.fetching import LabelJob, placeholder, understood
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.wanted import sides
from geoexam.workspace import Workspace

_RADIANCE = re.compile(r"composites/npp_(\d{6})[^/]*/[^/]*(?:slcorr|slcfg)[^/]*\.avg_rade9\.tif")
"""The composites that are corrected for stray light, under both of their names."""
_MIN_NIGHTS, _MIN_MONTHS = 2, 3
_YEAR_BYTES = 20_000_000
_FIELDS = {
    "unit": "nW/cm2/sr",
    "license": "ODbL-1.0",  # Its listing names the ODbL and links to CC BY 4.0; this is the stricter.
    "credit": "World Bank, Light Every Night; VIIRS data from NOAA, processed by the University of Michigan",
}


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    settings, found = workspace.settings.labels.night_lights, []
    for side in sides(ground.area_of(city.area)):
        name = f"VIIRS night lights {settings.year}"
        layer = placeholder(name, "night_lights", side, date=str(settings.year), **_FIELDS)
        found.append(
            LabelJob("night_lights", [layer], _YEAR_BYTES, partial(_fetch, workspace, layer, side), settings.url)
        )
    return found


def probe(workspace: Workspace) -> str:
    return f"{len(_months(workspace))} monthly composites of {workspace.settings.labels.night_lights.year}"


def _months(workspace: Workspace) -> list[tuple[str, str]]:
    """Each month's addresses of mean radiance and of the count of cloud-free nights. File names vary by year."""
    settings = workspace.settings.labels.night_lights
    base = settings.url.rstrip("/")
    keys = _listing(base, f"composites/npp_{settings.year}")
    months = {
        match[1]: (f"{base}/{quote(key)}", f"{base}/{quote(nights)}")
        for key in sorted(keys)
        if (match := _RADIANCE.fullmatch(key)) and (nights := key.replace(".avg_rade9.", ".n_cf.")) in keys
    }
    if len(months) < _MIN_MONTHS:
        raise SourceError(
            f"{http.redact(base)} has {len(months)} monthly composites of {settings.year}. Set another year."
        )
    return list(months.values())


def _listing(base: str, prefix: str) -> set[str]:
    keys: set[str] = set()
    params = {"list-type": "2", "prefix": prefix}
    with understood(base):
        while True:
            page = ElementTree.fromstring(http.request("GET", f"{base}/", params=params).content)
            keys |= {key.text or "" for key in page.iterfind("{*}Contents/{*}Key")}
            if page.findtext("{*}IsTruncated") == "false":
                return keys
            token = page.findtext("{*}NextContinuationToken")
            if not token or token == params.get("continuation-token"):
                raise ValueError("the listing breaks off")
            params["continuation-token"] = token


def _fetch(workspace: Workspace, layer: Layer, area: shapely.Geometry) -> list[Layer]:
    with ThreadPoolExecutor(4) as pool:
        months = list(pool.map(partial(_clear_cells, area), _months(workspace)))
    first = months[0]
    if any(month.values.shape != first.values.shape or not _aligned(month, first) for month in months):
        raise SourceError("The monthly composites of night lights are not on one grid. Set another year.")
    stack = np.stack([month.values for month in months])
    is_known = np.isfinite(stack).sum(axis=0) >= _MIN_MONTHS
    median = np.full_like(first.values, np.nan)
    median[is_known] = np.nanmedian(stack[:, is_known], axis=0)
    return global_grids.keep_grid(workspace, layer, replace(first, values=median))


def _aligned(one: global_grids.GlobalGrid, other: global_grids.GlobalGrid) -> bool:
    return one.transform.almost_equals(other.transform, abs(one.transform.a) / 10)


def _clear_cells(area: shapely.Geometry, month: tuple[str, str]) -> global_grids.GlobalGrid:
    """A cell that cloud or the midnight sun hid all month is stored as dark; its count of nights tells."""
    radiance, nights = (global_grids.cut_remote(href, area) for href in month)
    if nights.values.shape != radiance.values.shape or not _aligned(nights, radiance):
        raise SourceError(f"{http.redact(month[1])} is not on the grid of its radiance. Set another year.")
    is_clear = (nights.values >= _MIN_NIGHTS) & (radiance.values > -1.5)
    return replace(radiance, values=np.where(is_clear, np.maximum(radiance.values, 0), np.float32("nan")))
