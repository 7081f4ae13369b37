"""A static STAC catalogue: a collection a split, and an item a question."""

from datetime import datetime
from typing import Any

import pystac
import shapely
from pyproj.exceptions import ProjError

from geoexam.errors import DamagedRelease
from geoexam.geo import ground
from geoexam.records import Provenance
from geoexam.release.export.rows import ExportJob, ExportRow, Layout
from geoexam.sources.stac_items import time_properties

_WORLD = [-180.0, -90.0, 180.0, 90.0]


def _write(job: ExportJob) -> None:
    manifest = job.release.manifest
    description = "Questions for vision-language models about satellite and aerial images."
    catalogue = pystac.Catalog(job.name, description, f"{manifest.name} {manifest.version}")
    for split, rows in job.grouped(lambda row: row.split).items():
        items = [_item(job, row) for row in rows]
        collection = pystac.Collection(split, f"The {split} split.", _extent(items), license="other")
        collection.add_link(pystac.Link("license", "../README.md", "text/markdown"))
        collection.add_items(items)
        catalogue.add_child(collection)
    catalogue.normalize_and_save(str(job.folder), pystac.CatalogType.SELF_CONTAINED)


def _extent(items: list[pystac.Item]) -> pystac.Extent:
    boxes = [item.bbox for item in items if item.bbox]
    is_plain = boxes and all(box[0] <= box[2] for box in boxes)
    bounds = shapely.total_bounds([shapely.box(*box) for box in boxes]).tolist() if is_plain else _WORLD
    times = [datetime.fromisoformat(item.properties[f"{end}_datetime"]) for item in items for end in ("start", "end")]
    return pystac.Extent(pystac.SpatialExtent([bounds]), pystac.TemporalExtent([[min(times), max(times)]]))


def _item(job: ExportJob, row: ExportRow) -> pystac.Item:
    fields = ("task", "split", "method", "format", "question", "options", "answer", "city", "siblings")
    described = {name: getattr(row, name) for name in fields} | {"licences": row.licences(), "credits": row.credits()}
    described |= row.extras
    properties = {f"geoexam:{name}": value for name, value in described.items() if value not in (None, [])}
    properties["geoexam:canary"] = job.release.manifest.canary
    has_place = row.provenance and not any("position" in chip.nominal for chip in row.provenance.chips)
    try:
        geometry, box = _place(row.provenance) if row.provenance and has_place else (None, None)
        start, end = _period([chip.datetime for chip in row.provenance.chips] if row.provenance else [None])
    except (ValueError, ProjError, shapely.errors.ShapelyError) as error:
        raise DamagedRelease(f"The place or date of {row.id} cannot be read: {error}") from None
    item = pystac.Item(row.id, geometry, box, None, properties, start, end)
    for number, name in enumerate(row.images, start=1):
        item.add_asset(f"image_{number}", _asset(job, name, pystac.MediaType.PNG, "visual"))
    if row.mask:
        item.add_asset("mask", _asset(job, row.mask, pystac.MediaType.PNG, "labels"))
    for number, chip in enumerate(row.provenance.chips if row.provenance else (), start=1):
        item.add_asset(f"source_{number}", _asset(job, chip.pixels, pystac.MediaType.GEOTIFF, "data"))
    return item


def _asset(job: ExportJob, name: str, media_type: str, role: str) -> pystac.Asset:
    return pystac.Asset(f"../../{job.copy(name)}", media_type=media_type, roles=[role])


def _place(provenance: Provenance) -> tuple[dict[str, Any], list[float]]:
    outline = shapely.union_all(ground.patches_of(provenance))
    west, south, east, north = outline.bounds
    box = [west - 360 * (west > 180), south, east - 360 * (east > 180), north]
    return ground.to_geojson(shapely.orient_polygons(ground.wrap(outline))), [round(edge, 7) for edge in box]


def _period(times: list[str | None]) -> tuple[datetime, datetime]:
    stated = [time_properties(when) for when in times]
    moments = [datetime.fromisoformat(moment) for one in stated for moment in one.values() if moment]
    return min(moments), max(moments)


def _usage(job: ExportJob) -> str:
    return (
        "Open `catalog.json` with `pystac.Catalog.from_file`. Each question is an item, with its text and key in "
        "`geoexam:` properties. The assets `image_1`, `image_2` and so on are all that an examinee may see."
    )


LAYOUT = Layout(_write, _usage)
