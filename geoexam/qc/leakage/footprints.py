"""The ground that a training set covers, kept as a Parquet file and compared a block at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from shapely.geometry import mapping

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import Record

_BLOCK = 100_000
_EDGES = ("west", "south", "east", "north")
_ALWAYS = (date.min.toordinal(), date.max.toordinal())
_CELLS_A_DEGREE = 4
_FAR_WEST = -160  # Only beyond it can a footprint need unwrapping.
_SCHEMA = pa.schema(
    [("name", pa.string()), ("wkb", pa.binary()), ("first", pa.int32()), ("last", pa.int32())]
    + [(edge, pa.float64()) for edge in _EDGES]
)


@dataclass(frozen=True)
class Footprints:
    """Some of a training set's images, as they lie in longitude and latitude."""

    layout: str
    names: Sequence[Any]
    areas: Any
    starts: Sequence[Any] | None = None
    """When each was taken. What cannot be read as a date counts as any time."""
    ends: Sequence[Any] | None = None


class Overlap(Record):
    name: str
    taken: str | None
    wkb: str
    only_shared: bool = False
    """Of a wide view, where the footprint is not known to be of the same acquisition."""


def period(when: Any) -> tuple[int, int]:
    """The first and last day that a date may mean, as ordinals."""
    return _period(str(when).strip()[:10].removesuffix(".0"))


@lru_cache(maxsize=65536)
def _period(text: str) -> tuple[int, int]:
    try:
        first, last = dates.span(text[:8] if text[:8].isdigit() else text)
    except ValueError:
        return _ALWAYS
    # Times counted in seconds would otherwise pass for days of the 1500s.
    return (first.toordinal(), last.toordinal()) if 1900 < first.year < 2200 else _ALWAYS


class FootprintWriter:
    def __init__(self, path: Path) -> None:
        self.layouts: Counter[str] = Counter()
        self.undated = 0
        self._file = pq.ParquetWriter(path, _SCHEMA)
        self._rows: list[tuple[str, Any, int, int]] = []

    def add(self, some: Footprints) -> None:
        starts = [None] * len(some.names) if some.starts is None else some.starts
        ends = starts if some.ends is None else some.ends
        areas = np.asarray(some.areas, object)
        west, south, east, north = shapely.bounds(areas).T
        placed = np.isfinite(west + south + east + north)
        if ((west < -181) | (east > 361) | (south < -91) | (north > 91))[placed].any():
            raise ValueError("its coordinates are not degrees of longitude and latitude")
        for name, area, start, end, is_placed in zip(some.names, areas, starts, ends, placed, strict=True):
            if is_placed:
                self._rows.append((str(name).encode(errors="replace").decode(), area, period(start)[0], period(end)[1]))
                if len(self._rows) >= _BLOCK:
                    self._flush()
        self.layouts += Counter({some.layout: int(placed.sum())})

    def close(self) -> None:
        self._flush()
        self._file.close()

    def _flush(self) -> None:
        if not self._rows:
            return
        names, listed, first, last = zip(*self._rows, strict=True)
        areas = np.array(listed, object)
        for row in np.flatnonzero(shapely.bounds(areas)[:, 0] > 180):  # Longitudes that run from 0 to 360.
            areas[row] = shapely.transform(areas[row], lambda xy: xy - np.array([360, 0]))
        for row in np.flatnonzero(shapely.bounds(areas)[:, 0] < _FAR_WEST):
            areas[row] = _unwrapped(areas[row])
        self.undated += first.count(_ALWAYS[0])
        self._file.write_table(pa.table([names, shapely.to_wkb(areas), first, last, *shapely.bounds(areas).T], _SCHEMA))
        self._rows = []


def _unwrapped(area: shapely.Geometry) -> shapely.Geometry:
    """An outline that was projected across the antimeridian jumps there, and is not the strip around the globe."""
    lons = np.abs(shapely.get_coordinates(area)[:, 0])
    jumps = 170 < lons.min() < 179.999999
    return ground.unwrap(area) if jumps else ground.area_of(mapping(area))


def overlaps(
    path: Path, patches: Sequence[Any], taken: Sequence[str | None], gap_days: int, wide: Sequence[bool] = ()
) -> dict[int, Overlap]:
    """For each patch that has one, a footprint that shares its ground and may be within `gap_days` of it.

    For a patch that is `wide`, one of its own day goes before any other.
    """
    found: dict[int, Overlap] = {}
    if not len(patches):
        return found
    tree, cells = shapely.STRtree(patches), _Cells(shapely.bounds(patches))
    periods = np.array([period(when) for when in taken])
    is_wide = (periods[:, 0] == periods[:, 1]) & np.array(wide or False)
    for block in pq.ParquetFile(path).iter_batches(_BLOCK):
        block = block.filter(cells.touched(np.column_stack([block[edge] for edge in _EDGES])))
        areas = shapely.make_valid(shapely.from_wkb(block["wkb"].to_numpy(zero_copy_only=False)))
        first, last = block["first"].to_numpy(), block["last"].to_numpy()
        rows, own = tree.query(areas, "intersects")
        timely = (first[rows] - gap_days <= periods[own, 1]) & (periods[own, 0] <= last[rows] + gap_days)
        same_day = (abs(first[rows] - periods[own, 0]) <= 1) & (abs(last[rows] - periods[own, 0]) <= 1)
        only_shared = is_wide[own] & ~same_day  # A day either way, since some sets give local dates.
        for row, patch, shared in zip(*(one[timely].tolist() for one in (rows, own, only_shared)), strict=True):
            is_news = patch not in found or found[patch].only_shared > shared
            if is_news and (not areas[row].area or ground.overlaps(patches[patch], [areas[row]])):
                name, when = block["name"][row].as_py(), _described(first[row], last[row])
                found[patch] = Overlap(name=name, taken=when, wkb=areas[row].wkb_hex, only_shared=shared)
    return found


def _described(first: int, last: int) -> str | None:
    if first == _ALWAYS[0] or last == _ALWAYS[1]:
        return None
    return " to ".join(dict.fromkeys(date.fromordinal(day).isoformat() for day in (first, last)))


class _Cells:
    """Says by arithmetic alone which boxes lie far from every patch, as nearly all of a global set does."""

    def __init__(self, boxes: np.ndarray) -> None:
        used = np.zeros((542 * _CELLS_A_DEGREE + 2, 182 * _CELLS_A_DEGREE + 2), np.int32)
        for west, south, east, north in np.unique(self._spans(boxes), axis=0):
            used[west + 1 : east + 1, south + 1 : north + 1] = 1
        self._sums = used.cumsum(axis=0).cumsum(axis=1)

    @staticmethod
    def _spans(boxes: np.ndarray) -> np.ndarray:
        degrees = np.clip(boxes + np.array([181, 91, 181, 91]), 0, [542, 182, 542, 182])
        return (degrees * _CELLS_A_DEGREE).astype(int) + np.array([0, 0, 1, 1])

    def touched(self, boxes: np.ndarray) -> np.ndarray:
        west, south, east, north = self._spans(boxes).T
        return self._sums[east, north] - self._sums[west, north] - self._sums[east, south] + self._sums[west, south] > 0
