"""Reads a STAC item as a scene: which band is where, and how it is calibrated."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from geoexam.errors import SourceError
from geoexam.geo import bands
from geoexam.io import dates
from geoexam.records import Band, Scene

UNDATED = {"start_datetime": "1900-01-01T00:00:00Z", "end_datetime": "2099-12-31T23:59:59Z"}
"""STAC needs a time on every item, so an unrecorded one is written as this period."""


def scene_from_item(item: Mapping[str, Any], provider: str) -> Scene:
    """Takes band roles from `eo:bands` or `bands`, and calibration from `raster:bands`."""
    found: dict[str, Band] = {}
    for asset in item["assets"].values():
        found |= {role: band for role, band in bands_of(asset).items() if role not in found}
    return scene_with(item, provider, found)


def scene_with(item: Mapping[str, Any], provider: str, found: dict[str, Band], **known: Any) -> Scene:
    """The scene of these bands of an item. `known` are fields that the caller knows better than the item does."""
    if not bands.can_be_shown(found):
        raise SourceError(f"The STAC item {item['id']} has no bands that can be shown.")
    properties = item["properties"]
    grid = {} if "transform" in known else grid_of(item, found)
    if grid is None:
        raise SourceError(f"The STAC item {item['id']} does not give its projection.")
    given = {
        "id": item["id"],
        "collection": item.get("collection") or "",
        "sensor": properties.get("platform") or "unknown",
        "datetime": when_of(properties),
        "license": properties.get("license") or "unknown",
        "credit": ", ".join(party["name"] for party in properties.get("providers", [])),
        "footprint": item["geometry"],
    }
    return Scene(provider=provider, bands=found, **(given | grid | known))


def grid_of(item: Mapping[str, Any], found: dict[str, Band]) -> dict[str, Any] | None:
    """The `crs` and `transform` of the finest of these bands, if the item gives them."""
    hrefs = {band.href for band in found.values()}
    grids = [{**item["properties"], **asset} for asset in item["assets"].values() if asset["href"] in hrefs]
    placed = (grid for grid in grids if grid.get("proj:transform"))
    finest = min(placed, key=lambda grid: abs(grid["proj:transform"][0]), default={})
    epsg = finest.get("proj:epsg")
    crs = finest.get("proj:code") or (f"EPSG:{epsg}" if epsg else finest.get("proj:wkt2"))
    return {"crs": crs, "transform": tuple(finest["proj:transform"][:6])} if crs else None


def when_of(properties: Mapping[str, Any]) -> str | None:
    """An item's time, as precise as the item gives it."""
    if properties.get("datetime"):
        return in_utc(properties["datetime"]).strftime("%Y-%m-%dT%H:%M:%SZ")
    if properties["start_datetime"] == UNDATED["start_datetime"]:
        return None
    return dates.describe(*(date.fromisoformat(properties[key][:10]) for key in ("start_datetime", "end_datetime")))


def in_utc(text: str) -> datetime:
    """STAC's times are in UTC, though some catalogues leave the zone out."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def time_properties(when: str | None) -> dict[str, Any]:
    """The reverse of `when_of`."""
    if when is None:
        return {"datetime": None, **UNDATED}
    if len(when) > 10:
        return {"datetime": in_utc(when).isoformat()}
    first, last = dates.span(when)
    return {"datetime": None, "start_datetime": f"{first}T00:00:00Z", "end_datetime": f"{last}T23:59:59Z"}


def bands_of(asset: Mapping[str, Any]) -> dict[str, Band]:
    """By role, from STAC 1.0's `eo:bands` or 1.1's `bands`."""
    found = {}
    for index, described in enumerate(asset.get("eo:bands") or asset.get("bands") or []):
        names = (described.get(key) for key in ("common_name", "eo:common_name", "name"))
        role = bands.role_of(next(filter(None, names), ""))
        if role and role != bands.SKIP:
            found[role] = band_at(asset, index)
    return found


def band_at(asset: Mapping[str, Any], index: int) -> Band:
    """The band of an asset at a position from 0, with its calibration."""
    listed = asset.get("raster:bands") or asset.get("bands") or []
    described = {**asset, **(listed[index] if index < len(listed) else {})}
    nodata = described.get("nodata")
    return Band(
        href=asset["href"],
        index=index + 1,
        scale=described.get("scale", described.get("raster:scale")),
        offset=described.get("offset", described.get("raster:offset", 0)),
        nodata=None if nodata is None or not math.isfinite(float(nodata)) else nodata,
    )
