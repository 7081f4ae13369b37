"""Chooses which of a city's mosaics programs run on, alone and in pairs, and cuts their chips."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from geoexam.builders.site import Site
from geoexam.geo import bands, ground, quality
from geoexam.geo.chips import Cutout, Whole, geotiff, raster_name, stacked
from geoexam.geo.grids import Cells
from geoexam.io import dates
from geoexam.programs.stage import Date, Stage
from geoexam.records import Grid, LabelSource
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import Store, write_atomic

LEAST_SIDE_PX = 192
_MOST_SINGLES, _MOST_PAIRS = 4, 3
_SATELLITE_GSD_M = 4


class StageSource:
    """A mosaic as a file of evidence."""

    def __init__(self, site: Site, mosaic: Mosaic) -> None:
        self.mosaic, self.plan = mosaic, mosaic.plan
        self._labels = site.raster_on(mosaic, "land_cover")
        self._is_stored = False

    @cached_property
    def date(self) -> Date:
        whole = Whole(self.mosaic.values, self.mosaic.quality, self.plan.crs, self.plan.bounds)
        return Date(whole, Window(self.mosaic, 0, 0, 1).cut(named=False).chip, self.cover)

    @cached_property
    def cover(self) -> tuple[Grid, Cells] | None:
        if self._labels is None:
            return None
        cells, layer = self._labels.cells, self._labels.layer
        name = raster_name(cells.values[None], cells.crs, cells.bounds)
        grid = Grid(
            theme=layer.theme, crs=cells.crs, bounds=cells.bounds, legend=layer.legend, date=layer.date, pixels=name
        )
        return grid, cells

    @property
    def label_source(self) -> LabelSource | None:
        return self._labels.source if self._labels else None

    @cached_property
    def clear_share(self) -> float:
        return round(float((self.mosaic.quality[::8, ::8] == quality.CLEAR).mean()), 1)

    def cut(self, column: int, row: int, side: int) -> Cutout:
        whole, chip = self.date.whole, Window(self.mosaic, column, row, side).cut(named=False).chip
        return whole.cut(chip.model_copy(update={"pixels": whole.name, "part_of": whole.bounds}))

    def store(self, store: Store) -> None:
        """Once a build, even if the file is there, since it may have been damaged."""
        if self._is_stored:
            return
        whole, self._is_stored = self.date.whole, True
        content = geotiff(stacked(whole.values, whole.quality), (*self.plan.roles, "quality"), whole.crs, whole.bounds)
        write_atomic(store.evidence(whole.name), content)
        if self.cover:
            grid, cells = self.cover
            write_atomic(store.evidence(grid.pixels), geotiff(cells.values[None], (grid.theme,), grid.crs, grid.bounds))


@dataclass(frozen=True)
class Staged:
    sources: tuple[StageSource, ...]

    @cached_property
    def stage(self) -> Stage:
        return Stage(tuple(source.date for source in self.sources))

    def cut(self, x: int, y: int, side: int) -> list[Cutout]:
        places = zip(self.sources, self.stage.slices, strict=True)
        return [source.cut(columns.start + x, rows.start + y, side) for source, (rows, columns) in places]


_chosen: WeakKeyDictionary[Site, list[Staged]] = WeakKeyDictionary()


def stages_of(site: Site) -> list[Staged]:
    """A few single dates, then a few pairs. The satellites' clearest come first, and new ground before other dates."""
    if site not in _chosen:
        sources = sorted((StageSource(site, one) for one in site.mosaics if _is_usable(one)), key=_rank)
        new_ground = [
            one
            for place, one in enumerate(sources)
            if not any(_is_same_ground(one, other) for other in sources[:place])
        ]
        singles = [(one,) for one in dict.fromkeys((*new_ground, *sources))][:_MOST_SINGLES]
        _chosen[site] = [Staged(one) for one in (*singles, *_pairs(sources))]
    return _chosen[site]


def _is_usable(mosaic: Mosaic) -> bool:
    plan = mosaic.plan
    can_be_shown = bands.natural(plan.roles) or set(bands.FALSE_COLOUR) <= set(plan.roles)
    return bool(can_be_shown) and min(plan.width, plan.height) >= LEAST_SIDE_PX and not plan.scenes[0].nominal


def _rank(source: StageSource) -> tuple[object, ...]:
    plan = source.plan
    size = round(np.log2(min(plan.width, plan.height)))
    return (
        "nir" not in plan.roles,
        plan.gsd_m < _SATELLITE_GSD_M,
        -source.clear_share,
        -size,
        plan.datetime or "",
        plan.bounds,
    )


def _is_same_ground(one: StageSource, other: StageSource) -> bool:
    """At one resolution, and for the most part."""
    first, second = one.mosaic.footprint, other.mosaic.footprint
    is_alike = (one.plan.crs, one.plan.gsd_m) == (other.plan.crs, other.plan.gsd_m)
    return (
        is_alike
        and ground.overlaps(first, [second])
        and first.intersection(second).area > 0.4 * min(first.area, second.area)
    )


def _pairs(sources: list[StageSource]) -> list[tuple[StageSource, StageSource]]:
    """Clear dates first. Those that could show a fire are best close together, and the rest far apart."""

    def rank(pair: tuple[StageSource, StageSource]) -> tuple[object, ...]:
        days = dates.gap_days(pair[0].plan.datetime, pair[1].plan.datetime) or 0
        sees_fire = all({"swir16", "swir22"} & set(one.plan.roles) for one in pair) and days < 120
        is_cloudy = min(one.clear_share for one in pair) < 0.9
        return any("nir" not in one.plan.roles for one in pair), not sees_fire, is_cloudy, days if sees_fire else -days

    dated = sorted((one for one in sources if one.plan.datetime), key=lambda one: one.plan.datetime or "")
    possible = (
        (one, other)
        for one, other in combinations(dated, 2)
        if dates.span(one.plan.datetime or "")[1] < dates.span(other.plan.datetime or "")[0]
        and _is_same_ground(one, other)
        and _is_calibrated(one) == _is_calibrated(other)
    )
    chosen: list[tuple[StageSource, StageSource]] = []
    for pair in sorted(possible, key=rank):
        if len(chosen) < _MOST_PAIRS and not any(one in taken for taken in chosen for one in pair):
            chosen.append(pair)
    return chosen


def _is_calibrated(source: StageSource) -> bool:
    return source.plan.scenes[0].bands[source.plan.roles[0]].scale is not None
