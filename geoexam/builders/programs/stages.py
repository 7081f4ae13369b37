"""Chooses which of a city's sheets programs run on, alone and in pairs, and cuts their chips."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from geoexam import bands, dates, ground, quality
from geoexam.builders.site import Site
from geoexam.chips import Cutout, Whole, geotiff, raster_name, stacked
from geoexam.grids import Cells
from geoexam.programs.stage import Date, Stage
from geoexam.records import Grid, LabelSource
from geoexam.sources.canvas import Canvas, Window
from geoexam.store import Store, write_atomic

LEAST_SIDE_PX = 192
_MOST_SINGLES, _MOST_PAIRS = 4, 3
_SATELLITE_GSD_M = 4


class Source:
    """A sheet as a file of evidence."""

    def __init__(self, site: Site, canvas: Canvas) -> None:
        self.canvas, self.sheet = canvas, canvas.sheet
        self._labels = site.raster_on(canvas, "land_cover")
        self._is_stored = False

    @cached_property
    def date(self) -> Date:
        whole = Whole(self.canvas.values, self.canvas.quality, self.sheet.crs, self.sheet.bounds)
        return Date(whole, Window(self.canvas, 0, 0, 1).cut(named=False).chip, self.cover)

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
        return round(float((self.canvas.quality[::8, ::8] == quality.CLEAR).mean()), 1)

    def cut(self, column: int, row: int, side: int) -> Cutout:
        whole, chip = self.date.whole, Window(self.canvas, column, row, side).cut(named=False).chip
        return whole.cut(chip.model_copy(update={"pixels": whole.name, "part_of": whole.bounds}))

    def store(self, store: Store) -> None:
        """Once a build, even if the file is there, since it may have been damaged."""
        if self._is_stored:
            return
        whole, self._is_stored = self.date.whole, True
        content = geotiff(stacked(whole.values, whole.quality), (*self.sheet.roles, "quality"), whole.crs, whole.bounds)
        write_atomic(store.evidence(whole.name), content)
        if self.cover:
            grid, cells = self.cover
            write_atomic(store.evidence(grid.pixels), geotiff(cells.values[None], (grid.theme,), grid.crs, grid.bounds))


@dataclass(frozen=True)
class Staged:
    sources: tuple[Source, ...]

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
        sources = sorted((Source(site, one) for one in site.canvases if _is_usable(one)), key=_rank)
        new_ground = [
            one
            for place, one in enumerate(sources)
            if not any(_is_same_ground(one, other) for other in sources[:place])
        ]
        singles = [(one,) for one in dict.fromkeys((*new_ground, *sources))][:_MOST_SINGLES]
        _chosen[site] = [Staged(one) for one in (*singles, *_pairs(sources))]
    return _chosen[site]


def _is_usable(canvas: Canvas) -> bool:
    sheet = canvas.sheet
    can_be_shown = bands.natural(sheet.roles) or set(bands.FALSE_COLOUR) <= set(sheet.roles)
    return bool(can_be_shown) and min(sheet.width, sheet.height) >= LEAST_SIDE_PX and not sheet.scenes[0].nominal


def _rank(source: Source) -> tuple[object, ...]:
    sheet = source.sheet
    size = round(np.log2(min(sheet.width, sheet.height)))
    return (
        "nir" not in sheet.roles,
        sheet.gsd_m < _SATELLITE_GSD_M,
        -source.clear_share,
        -size,
        sheet.datetime or "",
        sheet.bounds,
    )


def _is_same_ground(one: Source, other: Source) -> bool:
    """At one resolution, and for the most part."""
    first, second = one.canvas.footprint, other.canvas.footprint
    is_alike = (one.sheet.crs, one.sheet.gsd_m) == (other.sheet.crs, other.sheet.gsd_m)
    return (
        is_alike
        and ground.overlaps(first, [second])
        and first.intersection(second).area > 0.4 * min(first.area, second.area)
    )


def _pairs(sources: list[Source]) -> list[tuple[Source, Source]]:
    """Clear dates first. Those that could show a fire are best close together, and the rest far apart."""

    def rank(pair: tuple[Source, Source]) -> tuple[object, ...]:
        days = dates.gap_days(pair[0].sheet.datetime, pair[1].sheet.datetime) or 0
        sees_fire = all({"swir16", "swir22"} & set(one.sheet.roles) for one in pair) and days < 120
        is_cloudy = min(one.clear_share for one in pair) < 0.9
        return any("nir" not in one.sheet.roles for one in pair), not sees_fire, is_cloudy, days if sees_fire else -days

    dated = sorted((one for one in sources if one.sheet.datetime), key=lambda one: one.sheet.datetime or "")
    possible = (
        (one, other)
        for one, other in combinations(dated, 2)
        if dates.span(one.sheet.datetime or "")[1] < dates.span(other.sheet.datetime or "")[0]
        and _is_same_ground(one, other)
        and _is_calibrated(one) == _is_calibrated(other)
    )
    chosen: list[tuple[Source, Source]] = []
    for pair in sorted(possible, key=rank):
        if len(chosen) < _MOST_PAIRS and not any(one in taken for taken in chosen for one in pair):
            chosen.append(pair)
    return chosen


def _is_calibrated(source: Source) -> bool:
    return source.sheet.scenes[0].bands[source.sheet.roles[0]].scale is not None
