"""Label rasters on their own grids: classes are sampled, and totals are summed by overlap. Nothing is interpolated."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import product

import numpy as np
import shapely
from pyproj import CRS

from geoexam.geo import ground
from geoexam.geo.chips import raster_name
from geoexam.records import Bounds


def _beside(longitudes: np.ndarray, middle: float) -> np.ndarray:
    return longitudes - 360 * np.round((longitudes - middle) / 360)


@cache
def _is_geographic(crs: str) -> bool:
    return bool(CRS(crs).is_geographic)


@lru_cache(maxsize=64)
def _centres(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


@dataclass(frozen=True, eq=False)
class Cells:
    values: np.ndarray
    """Rows and columns, as float32 with NaN for no data."""
    crs: str
    bounds: Bounds

    @cached_property
    def name(self) -> str:
        """As a file of evidence."""
        return raster_name(self.values[None], self.crs, self.bounds)

    def _to_cells(self, x: np.ndarray, y: np.ndarray, crs: str) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows, with fractions."""
        left, bottom, right, top = self.bounds
        x, y = ground.transformer(crs, self.crs).transform(x, y) if crs != self.crs else (x, y)
        if _is_geographic(self.crs):  # To the same side of the antimeridian as the grid.
            x = _beside(x, (left + right) / 2)
            x = _beside(x, x.flat[0])  # A box across the seam of a global grid stays in one piece.
        rows, columns = self.values.shape
        return (x - left) / (right - left) * columns, (top - y) / (top - bottom) * rows

    def outline_of(self, bounds: Bounds, crs: str) -> shapely.Geometry:
        """A box in another CRS, in columns and rows."""
        edge = shapely.segmentize(shapely.box(*bounds), (bounds[2] - bounds[0]) / 4)
        return shapely.transform(edge, lambda x, y: self._to_cells(x, y, crs), interleaved=False)

    def window_under(self, bounds: Bounds, crs: str) -> tuple[slice, slice]:
        """The rows and columns that a box touches; they may be none."""
        first_column, first_row, last_column, last_row = self.outline_of(bounds, crs).bounds
        rows, columns = (
            slice(min(max(math.floor(first), 0), size), min(max(math.ceil(last), 0), size))
            for first, last, size in (
                (first_row, last_row, self.values.shape[0]),
                (first_column, last_column, self.values.shape[1]),
            )
        )
        return rows, columns

    def bounds_of(self, rows: slice, columns: slice) -> Bounds:
        left, bottom, right, top = self.bounds
        across, down = (right - left) / self.values.shape[1], (top - bottom) / self.values.shape[0]
        return (
            left + columns.start * across,
            top - rows.stop * down,
            left + columns.stop * across,
            top - rows.start * down,
        )

    def sample(self, bounds: Bounds, crs: str, side: int) -> np.ndarray:
        """The value under the centre of each pixel of a `side` by `side` image of a box."""
        left, bottom, right, top = bounds
        shares = _centres(side)
        x, y = left + shares * (right - left), top - shares * (top - bottom)
        height, width = self.values.shape
        if crs == self.crs:
            columns, rows = self._to_cells(x, y, crs)
            if 0 <= rows[0] <= rows[-1] < height and 0 <= columns[0] <= columns[-1] < width:
                first = int(columns[0])
                strips = self.values[rows.astype(int), first : int(columns[-1]) + 1]
                return strips.take(columns.astype(int) - first, axis=1)
        x, y = np.meshgrid(x, y)
        columns, rows = (np.floor(part).astype(int) for part in self._to_cells(x, y, crs))
        inside = ((rows >= 0) & (rows < height)) & ((columns >= 0) & (columns < width))
        if not inside.any():
            return np.full((side, side), np.nan, np.float32)
        return np.where(inside, self.values.take(rows * width + columns, mode="clip"), np.float32(np.nan))

    def shares_in(self, outline: shapely.Geometry) -> np.ndarray:
        """For each cell, the share of it that lies in an outline given in columns and rows."""
        rows, columns = np.mgrid[: self.values.shape[0], : self.values.shape[1]]
        shapely.prepare(outline)
        shares = shapely.contains_xy(outline, columns + 0.5, rows + 0.5).astype(float)
        # Only the cells beside the outline are made into polygons, which is slow.
        x, y = np.floor(shapely.get_coordinates(shapely.segmentize(outline, 1))).astype(int).T
        near = np.zeros(shares.shape, bool)
        for down, across in product((-1, 0, 1), repeat=2) if near.size else ():
            near[np.clip(y + down, 0, near.shape[0] - 1), np.clip(x + across, 0, near.shape[1] - 1)] = True
        cells = shapely.box(columns[near], rows[near], columns[near] + 1, rows[near] + 1)
        exact = shapely.contains(outline, cells).astype(float)
        cut = (exact == 0) & shapely.intersects(outline, cells)
        exact[cut] = shapely.area(shapely.intersection(cells[cut], outline))
        shares[near] = exact
        return shares
