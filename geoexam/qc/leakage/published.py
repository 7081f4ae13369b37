"""The files in which well-known training sets say where their images lie."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geoexam.geo import ground
from geoexam.io.tables import parse_degrees, read_table
from geoexam.qc.leakage.footprints import Footprints

_MAJOR_TOM_M, _SSL4EO_M, _BIGEARTHNET_M = 10_680, 2_640, 1_200
_XBD_PX = 1024
_CENTRE_COLUMNS = ("id", "centre x", "centre y")
_BIGEARTHNET_PATCH = r"_(\d{8})T\d{6}_N\d+_R\d+_T(\d\d[N-X][A-Z]{2})_(\d+)_(\d+)$"
_MGRS_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"


def from_document(name: str, document: dict[str, Any]) -> Footprints | None:
    """None if the JSON is in none of the known layouts."""
    if "raw_location" in document:
        return Footprints("fMoW", [name], [shapely.from_wkt(document["raw_location"])], [document.get("timestamp")])
    if "projection" in document and isinstance(corners := document.get("coordinates"), dict):
        bottom = corners["lry"] if "lry" in corners else corners["lly"]  # The Sentinel-1 files misname it.
        area = ground.footprint((corners["ulx"], bottom, corners["lrx"], corners["uly"]), document["projection"])
        taken = document.get("acquisition_date") or document.get("acquisition_time")
        return Footprints("BigEarthNet", [name], [area], [taken])
    if isinstance(document.get("features"), dict) and "lng_lat" in document["features"]:
        return _xbd_labels(name, document)
    if document and all(key.endswith("_disaster.png") for key in document):
        return Footprints("xBD", list(document), [_xbd_tile(*entry) for entry in document.values()])
    return None


def _xbd_tile(transform: Sequence[float], crs: str) -> shapely.Geometry:
    """`transform` is in GDAL's order."""
    return ground.project(_placed(np.reshape(transform, (2, 3)).T, _XBD_PX, _XBD_PX), crs, ground.LONLAT)


def _xbd_labels(name: str, document: dict[str, Any]) -> Footprints:
    """Buildings are given both in pixels and in degrees, which places the whole tile."""
    pixels, degrees = (
        shapely.get_coordinates(shapely.from_wkt([building["wkt"] for building in document["features"][space]]))
        for space in ("xy", "lng_lat")
    )
    if len(pixels) < 3 or len(pixels) != len(degrees):
        raise ValueError("its buildings do not place the tile; xview_geotransforms.json does")
    matrix = np.linalg.lstsq(np.column_stack([np.ones(len(pixels)), pixels]), degrees)[0]
    about = document["metadata"]
    area = _placed(matrix, about.get("width", _XBD_PX), about.get("height", _XBD_PX))
    return Footprints("xBD", [name], [area], [about.get("capture_date")])


def _placed(matrix: np.ndarray, width: int, height: int) -> shapely.Geometry:
    return shapely.Polygon(np.array([[1, 0, 0], [1, width, 0], [1, width, height], [1, 0, height]]) @ matrix)


def from_table(table: pd.DataFrame) -> Footprints | None:
    """None if the columns are in none of the known layouts."""
    if {"grid_cell", "centre_lon", "centre_lat"} <= {*table.columns}:
        areas = _around(table["centre_lon"].to_numpy(float), table["centre_lat"].to_numpy(float), _MAJOR_TOM_M)
        taken = table["timestamp"].tolist() if "timestamp" in table else None
        return Footprints("Major TOM", table["grid_cell"].tolist(), areas, taken)
    if {"patch_id", "s1_name"} <= {*table.columns}:
        return _bigearthnet_patches(table["patch_id"])
    return None


def _bigearthnet_patches(names: pd.Series) -> Footprints:
    """Version 2 gives no coordinates, but a patch's name holds its Sentinel-2 tile, column and row."""
    days, tiles, columns, rows = names.str.extract(_BIGEARTHNET_PATCH).to_numpy().T
    if pd.isna(tiles).any():
        raise ValueError(f"{names[pd.isna(tiles)].iloc[0]!r} is not the name of a BigEarthNet patch")
    epsg, left, top = np.array([_tile_corner(tile) for tile in tiles]).T
    x, y = left + (columns.astype(int) + 0.5) * _BIGEARTHNET_M, top - (rows.astype(int) + 0.5) * _BIGEARTHNET_M
    return Footprints("BigEarthNet", names.tolist(), _squares(epsg, x, y, _BIGEARTHNET_M), days.tolist())


@lru_cache(maxsize=1024)
def _tile_corner(tile: str) -> tuple[int, int, int]:
    """The EPSG code and top left of a northern Sentinel-2 tile: its MGRS square, moved out to the 60 m grid."""
    zone, (band, column, row) = int(tile[:2]), map(_MGRS_LETTERS.index, tile[2:])
    left = (column % 8 + 1) * 100_000
    bottom = (row - (5 if zone % 2 == 0 else 0)) % 20 * 100_000
    middle_of_band = (band - _MGRS_LETTERS.index("N") + 0.5) * 8 * 111_000
    bottom += round((middle_of_band - bottom) / 2_000_000) * 2_000_000  # The letters of rows repeat every 2,000 km.
    return 32600 + zone, left // 60 * 60, -(-(bottom + 100_000) // 60) * 60


def from_centres(path: Path, hint: str) -> Footprints | None:
    """SSL4EO-S12's rows of id, longitude and latitude. They have no header, so a name has to say what they are."""
    if not re.search(r"ssl4eo|center_coords|checked_locations", hint, re.IGNORECASE):
        return None
    rows = read_table(path, unnamed=_CENTRE_COLUMNS)
    if not rows or tuple(rows[0])[:3] != _CENTRE_COLUMNS:
        return None
    lon = np.array([parse_degrees(row["centre x"], "longitude", row.where) for row in rows])
    lat = np.array([parse_degrees(row["centre y"], "latitude", row.where) for row in rows])
    return Footprints("SSL4EO-S12", [row["id"] for row in rows], _around(lon, lat, _SSL4EO_M))


def _around(lon: np.ndarray, lat: np.ndarray, side_m: float) -> np.ndarray:
    if not ((np.abs(lat) <= 90) & (np.abs(lon) <= 360)).all():
        raise ValueError("its centres are not degrees of longitude and latitude, in that order")
    epsg = np.where(lat >= 0, 32601, 32701) + ((lon + 180) % 360 // 6).astype(int)
    x, y = np.empty((2, len(lon)))
    for code in np.unique(epsg):
        own = epsg == code
        x[own], y[own] = ground.transformer(ground.LONLAT, f"EPSG:{code}").transform(lon[own], lat[own])
    return _squares(epsg, x, y, side_m)


def _squares(epsg: np.ndarray, x: np.ndarray, y: np.ndarray, side_m: float) -> np.ndarray:
    """Upright in their UTM zones, as Sentinel-2's pixels are."""
    areas = shapely.box(x - side_m / 2, y - side_m / 2, x + side_m / 2, y + side_m / 2)
    for code in np.unique(epsg):
        areas[epsg == code] = ground.project(areas[epsg == code], f"EPSG:{code}", ground.LONLAT)
    return areas
