"""Reads the footprints in one file: vectors, GeoParquet, STAC, or a layout of `published`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
import shapely
from pyproj import CRS
from shapely.geometry import shape

from geoexam.geo import ground
from geoexam.geo.vectors import TABLE_SUFFIXES, read_vector
from geoexam.io import limits
from geoexam.io.tables import find_column
from geoexam.io.text import read_text
from geoexam.qc.leakage import published
from geoexam.qc.leakage.footprints import Footprints

JSON_SUFFIXES = (".json", ".geojson", ".ndjson", ".jsonl", ".geojsonl")
PARQUET_SUFFIXES = (".parquet", ".geoparquet", ".pq")
SUFFIXES = (*JSON_SUFFIXES, *PARQUET_SUFFIXES, ".gpkg", ".shp", ".fgb", ".csv", ".tsv")
_NAMES = ("id", "name", "image", "filename", "file", "path", "patch_id")
_DATES = ("datetime", "date", "timestamp", "acquisition_date", "acquisition_time", "acquired", "capture_date", "year")
_PERIOD = ("start_datetime", "end_datetime")
_PUBLISHED_COLUMNS = ("grid_cell", "centre_lon", "centre_lat", "s1_name")


def read_listing(path: Path, name: str, hint: str) -> Iterator[Footprints]:
    """`name` is the file's within its set. `hint` is the set's."""
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        yield from _parquet(path, name)
    elif suffix in JSON_SUFFIXES and (known := _json(path, name)):
        yield from known
    elif suffix in TABLE_SUFFIXES and (centres := published.from_centres(path, f"{hint} {name}")):
        yield centres
    else:
        frame = read_vector(path)
        yield _from_columns("vector file", name, frame, frame.geometry.to_numpy())


def _from_columns(layout: str, name: str, table: pd.DataFrame, areas: Any) -> Footprints:
    def column(*names: str) -> Any:
        return table[found].astype(object) if (found := find_column(map(str, table.columns), names)) else None

    names, taken = column(*_NAMES), column(*_DATES)
    starts, ends = (
        taken if edge is None else edge if taken is None else edge.where(edge.notna(), taken)
        for edge in map(column, _PERIOD)
    )
    numbered = (f"{name}, feature {row + 1}" for row in table.index)
    return Footprints(layout, list(numbered if names is None else names), areas, starts, ends)


def _parquet(path: Path, name: str) -> Iterator[Footprints]:
    file = pq.ParquetFile(path)
    geo = limits.parse_json((file.schema_arrow.metadata or {}).get(b"geo", "{}"), path)
    geometry = geo.get("primary_column", "geometry")
    about = geo.get("columns", {}).get(geometry, {})
    if about.get("encoding", "WKB") != "WKB":
        raise ValueError(f"its geometry is encoded as {about['encoding']}; save it with WKB")
    crs = CRS.from_user_input(about.get("crs") or ground.LONLAT).to_wkt()
    wanted = (geometry, *_NAMES, *_DATES, *_PERIOD, *_PUBLISHED_COLUMNS)  # The other columns may hold whole images.
    columns = [column for column in file.schema_arrow.names if find_column([column], wanted)]
    done = 0
    for block in file.iter_batches(100_000, columns=columns):
        table = block.to_pandas(ignore_metadata=True).set_axis(range(done, done := done + len(block)))
        if known := published.from_table(table):
            yield known
        elif geometry in table:
            areas = ground.project(shapely.from_wkb(table[geometry].to_numpy()), crs, ground.LONLAT)
            yield _from_columns("GeoParquet", name, table, areas)
        else:
            raise ValueError("it is neither GeoParquet nor the metadata of Major TOM or BigEarthNet")


def _documents(path: Path) -> list[Any]:
    """One, or one a line. None of a pipe, or of a file that is too large or not JSON: they are for `read_vector`."""
    if not path.is_file() or path.stat().st_size > limits.TEXT.most:
        return []
    text = read_text(path)
    for pieces in ([text], text.split("\n")):
        try:
            return [limits.parse_json(piece, path, ValueError) for piece in pieces if piece.strip()]
        except ValueError:
            continue
    return []


def _json(path: Path, name: str) -> list[Footprints]:
    """Nothing if the file is neither STAC nor in a layout of `published`."""
    documents = _documents(path)
    if not documents or not all(isinstance(one, dict) for one in documents):
        return []
    known = [found for one in documents if (found := published.from_document(name, one))]
    if len(known) == len(documents):
        return known
    pages = [one.get("features", [one]) for one in documents if not _is_catalogue(one)]
    items = [item for page in pages if isinstance(page, list) for item in page]
    if pages and not (items and isinstance(items[0], dict) and "stac_version" in items[0]):
        return []
    areas = [shape(item["geometry"]) if item["geometry"] else None for item in items]
    starts, ends = (
        [item["properties"].get(edge) or item["properties"].get("datetime") for item in items] for edge in _PERIOD
    )
    return [Footprints("STAC", [item["id"] for item in items], areas, starts, ends)]


def _is_catalogue(document: Any) -> bool:
    return (
        isinstance(document, dict) and "stac_version" in document and document.get("type") in ("Catalog", "Collection")
    )


def stac_links(path: Path) -> list[str]:
    """The children and items of a STAC catalogue; none of any other file."""
    documents = _documents(path) if path.suffix.lower() == ".json" else []
    links = documents[0].get("links") if documents and _is_catalogue(documents[0]) else None
    usable = [link for link in links if isinstance(link, dict)] if isinstance(links, list) else []
    return [str(link.get("href")) for link in usable if link.get("rel") in ("child", "item")]
