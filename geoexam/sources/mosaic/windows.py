"""A mosaic's pixels in the store, and the windows that are cut from them."""

import zlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from geoexam.geo import ground, quality
from geoexam.geo.chips import Cutout, raster_name, stacked
from geoexam.records import Bounds, Chip, Panel, Scene
from geoexam.sources.mosaic.planning import MosaicPlan
from geoexam.sources.mosaic.stored import open_mosaic
from geoexam.store import Store


class Mosaic:
    """A stored mosaic. Its arrays are mapped from disk, so a city of any size fits in memory."""

    def __init__(self, store: Store, plan: MosaicPlan, seed: str | None = None) -> None:
        self.plan, self.key, self.seed = plan, plan.key, seed or plan.seed
        self.sheet = plan  # Its name in 0.1.0, which users' proposers read.
        summary, arrays = open_mosaic(store, self.key)
        self.stretch, self.resampled = summary.stretch, summary.resampled
        self.values, self.quality, self.origin = arrays

    @cached_property
    def footprint(self) -> shapely.Geometry:
        return ground.footprint(self.plan.bounds, self.plan.crs)

    def part(self, bounds: Bounds) -> "Mosaic":
        """What it has of these bounds, to the nearest pixel."""
        plan, (west, south, east, north) = self.plan, bounds
        left, right = (
            np.rint((np.array([west, east]) - plan.left) / plan.gsd_m).clip(0, plan.width).astype(int).tolist()
        )
        top, bottom = (
            np.rint((plan.top - np.array([north, south])) / plan.gsd_m).clip(0, plan.height).astype(int).tolist()
        )
        if (size := {"width": right - left, "height": bottom - top}) == {"width": plan.width, "height": plan.height}:
            return self
        part, where = copy(self), np.s_[..., top:bottom, left:right]
        corner = {"left": plan.left + left * plan.gsd_m, "top": plan.top - top * plan.gsd_m}
        part.plan = part.sheet = plan.model_copy(update=corner | size)
        part.key, part.footprint = part.plan.key, ground.footprint(part.plan.bounds, plan.crs)
        part.values, part.quality = self.values[where], self.quality[where]
        part.origin = self.origin[where] if len(plan.scenes) > 1 else self.origin
        return part

    def to_pixels(self, lonlat: Any) -> Any:
        """Geometries in columns and rows of the mosaic."""
        origin, gsd = np.array([self.plan.left, self.plan.top]), self.plan.gsd_m
        return shapely.transform(
            ground.project(lonlat, ground.LONLAT, self.plan.crs), lambda xy: (xy - origin) / [gsd, -gsd]
        )

    def to_lonlat(self, in_pixels: Any) -> Any:
        origin, gsd = np.array([self.plan.left, self.plan.top]), self.plan.gsd_m
        return ground.project(
            shapely.transform(in_pixels, lambda xy: xy * [gsd, -gsd] + origin), self.plan.crs, ground.LONLAT
        )

    def panel(self, roles: tuple[str, ...], chip: int = 0) -> Panel:
        return Panel(chip=chip, bands=roles, stretch=tuple(self.stretch[role] for role in roles))

    def window_at(self, column: float, row: float, side: int) -> "Window | None":
        """The window with this top left corner, or None if it would leave the mosaic."""
        column, row = round(column), round(row)
        fits = 0 <= column <= self.plan.width - side and 0 <= row <= self.plan.height - side
        return Window(self, column, row, side) if fits else None

    def window_near(self, column: float, row: float, side: int) -> "Window | None":
        """As `window_at`, but slid back onto the mosaic."""
        last_column, last_row = self.plan.width - side, self.plan.height - side
        return self.window_at(min(max(column, 0), last_column), min(max(row, 0), last_row), side)

    def grid(self, side: int, step: int, seed: str) -> Iterator["Window"]:
        """Windows `step` apart, in a random order, leaving out those that are mostly without data."""
        rows, columns = (range((extent - side) % step // 2, extent - side + 1, step) for extent in self.quality.shape)
        # Unlike Generator's, RandomState's stream is promised never to change.
        order = np.random.RandomState(zlib.crc32(f"{seed}{self.seed}".encode())).permutation(len(rows) * len(columns))
        for row, column in (divmod(number, len(columns)) for number in order.tolist()):
            window = Window(self, columns[column], rows[row], side)
            sample = window.quality[::8, ::8]
            if not self._has_gaps or 2 * np.count_nonzero(sample == quality.NO_DATA) < sample.size:
                yield window

    @cached_property
    def _has_gaps(self) -> bool:
        return bool(self.quality.max() >= quality.NO_DATA)


@dataclass(frozen=True)
class Window:
    mosaic: Mosaic
    column: int
    row: int
    side: int

    @property
    def canvas(self) -> Mosaic:
        """`mosaic`, as users' proposers knew it in 0.1.0."""
        return self.mosaic

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.side), slice(self.column, self.column + self.side)

    @property
    def quality(self) -> np.ndarray:
        return self.mosaic.quality[self.slices]

    @cached_property
    def bounds(self) -> Bounds:
        return self.mosaic.plan.bounds_of(self.column, self.row, self.side, self.side)

    @cached_property
    def box(self) -> shapely.Polygon:
        """In columns and rows of the mosaic."""
        return self.grown(0)

    def grown(self, margin: float) -> shapely.Polygon:
        reach = self.side + margin
        return shapely.box(self.column - margin, self.row - margin, self.column + reach, self.row + reach)

    @cached_property
    def footprint(self) -> shapely.Geometry:
        return ground.footprint(self.bounds, self.mosaic.plan.crs)

    @property
    def scenes(self) -> list[Scene]:
        """Those that its pixels come from, the one with most first."""
        scenes = self.mosaic.plan.scenes
        if len(scenes) == 1:
            return [*scenes]
        shares = np.bincount(self.mosaic.origin[self.slices][self.quality != quality.NO_DATA], minlength=1)
        return [scenes[number] for number in np.argsort(-shares, kind="stable") if shares[number]] or [scenes[0]]

    def cut(self, named: bool = True) -> Cutout:
        """Its arrays are read-only views of the mosaic. Naming its file, by a hash of them, is most of the work."""
        plan, (scene, *others) = self.mosaic.plan, self.scenes
        roles = plan.roles
        values, codes = self.mosaic.values[(slice(None), *self.slices)], self.quality
        chip = Chip(
            scene=scene.id,
            other_scenes=tuple(other.id for other in others),
            provider=scene.provider,
            sensor=scene.sensor,
            datetime=scene.datetime,
            crs=plan.crs,
            bounds=self.bounds,
            gsd_m=round(plan.gsd_m, 6),
            license=scene.license,
            credit=scene.credit,
            bands=roles,
            scales=tuple(scene.bands[role].scale for role in roles),
            offsets=tuple(scene.bands[role].offset for role in roles),
            resampled=self.mosaic.resampled,
            pixels=raster_name(stacked(values, codes), plan.crs, self.bounds) if named else "",
            dataset=scene.dataset,
            exposed_to=scene.exposed_to,
            nominal=scene.nominal,
        )
        return Cutout(chip, values, codes)
