"""Gives an image that has no position a spot of its own on the nominal grid."""

import math

import shapely
from affine import Affine

from geoexam.errors import InputError
from geoexam.geo import ground

_GAP_M = 1000
"""Labels are looked for a little way around an image, and must not reach the next."""


class Placer:
    def __init__(self) -> None:
        area = ground.project(shapely.box(*ground.NOMINAL_AREA), ground.LONLAT, ground.NOMINAL_CRS)
        self._left, self._bottom, right, self._top = area.bounds
        self._column_m = (right - self._left) / ground.NOMINAL_COLUMNS
        self._taken: dict[int, list[tuple[float, float]]] = {}

    def place(self, name: str, content_hash: str, width: int, height: int, gsd_m: float) -> Affine:
        """The hash chooses the column, and so the split. Other images can only move this one along its column."""
        longest = self._column_m - _GAP_M
        if max(width, height) * gsd_m > longest:
            raise InputError(
                f"{name} has no position, and at {gsd_m:g} m a pixel it spans over {longest / 1000:.0f} km. "
                "Check --gsd, georeference it, or cut it into tiles."
            )
        column = int(content_hash[:8], 16) % ground.NOMINAL_COLUMNS
        taken, needed = self._taken.setdefault(column, []), height * gsd_m + _GAP_M
        rows = math.floor((self._top - self._bottom - needed) / _GAP_M)
        for step in range(rows):
            top = math.floor(self._top) - (int(content_hash[8:16], 16) + step) % rows * _GAP_M
            if all(top <= low or top - needed >= high for low, high in taken):
                taken.append((top - needed, top))
                return Affine(gsd_m, 0, round(self._left + column * self._column_m + _GAP_M / 2), 0, -gsd_m, top)
        raise InputError(f"The nominal grid has no room for {name}. Lower --limit.")
