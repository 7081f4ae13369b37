"""Chooses which of a city's mosaics programs run on, alone, in pairs and in series, and cuts their chips."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import combinations
from random import Random
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoexam.builders.pairing import overlap, trends_of
from geoexam.builders.site import Site
from geoexam.geo import bands, ground, quality
from geoexam.geo.chips import Cutout, Whole, geotiff, raster_name, stacked
from geoexam.geo.grids import Cells
from geoexam.io import dates, memory
from geoexam.programs.interpreter import forget_masks, measured_in
from geoexam.programs.stage import MOST_DATES, Date, Placements, Stage
from geoexam.records import Grid, LabelSource, Step
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import Store, write_atomic

LEAST_SIDE_PX, LEAST_SERIES_SIDE_PX = 192, 96
_LEAST_TO_PREDICT = 4
"""Dates of a series, so that three are left for the other questions."""
_MOST_SINGLES, _MOST_PAIRS, _RUNS_OF_EACH = 4, 3, 2
SERIES_SIDE_PX, _CHANGE_STEP_PX = 1280, 8
"""A hard view has room to slide in it."""
_SATELLITE_GSD_M, _AMPLE_PX = 4, 1800


class StageSource:
    """A mosaic as a file of evidence."""

    def __init__(self, site: Site, mosaic: Mosaic) -> None:
        self.mosaic, self.plan = mosaic, mosaic.plan
        self._labels = site.raster_on(mosaic, "land_cover")
        self._is_stored = False

    @cached_property
    def date(self) -> Date:
        whole = Whole(self.mosaic.values, self.mosaic.quality, self.plan.crs, self.plan.bounds)
        date = Date(whole, Window(self.mosaic, 0, 0, 1).cut(named=False).chip, self.cover)
        memory.unmap(whole.values)  # All of it was read, for its name.
        return date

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
        forget_masks()  # Encoding takes as much memory as they do.
        content = geotiff(stacked(whole.values, whole.quality), (*self.plan.roles, "quality"), whole.crs, whole.bounds)
        memory.unmap(whole.values)
        write_atomic(store.evidence(whole.name), content)
        if self.cover:
            grid, cells = self.cover
            write_atomic(store.evidence(grid.pixels), geotiff(cells.values[None], (grid.theme,), grid.crs, grid.bounds))


@dataclass(frozen=True)
class Staged:
    sources: tuple[StageSource, ...]
    withholds: bool = False
    """As that of its stage."""

    @cached_property
    def stage(self) -> Stage:
        found = [source.date for source in self.sources]
        if self.withholds:  # Evidence holds labels only for what is shown.
            found[-1] = Date(found[-1].whole, found[-1].chip)
        return Stage(tuple(found), self.withholds)

    def cut(self, x: int, y: int, side: int) -> list[Cutout]:
        places = zip(self.sources, self.stage.slices, strict=True)
        return [source.cut(columns.start + x, rows.start + y, side) for source, (rows, columns) in places]

    def labels_under(self, steps: Step, placed: Placements) -> tuple[dict[str, Any], list[Cells]]:
        """The fields of a question's evidence that hold its labels, and the cells of its grids."""
        shown = enumerate(self.sources[: self.stage.shown] if measured_in(steps) else ())
        covers = [
            (one.cover[0].model_copy(update={"chip": chip}), one.cover[1], one) for chip, one in shown if one.cover
        ]
        labels = tuple(dict.fromkeys(one.label_source for *_, one in covers))
        return {"grids": tuple(grid for grid, *_ in covers), "labels": labels}, [cells for _, cells, _ in covers]


_chosen: WeakKeyDictionary[Site, list[Staged]] = WeakKeyDictionary()


def stages_of(site: Site) -> list[Staged]:
    """A few single dates, series and pairs. The satellites' clearest come first, and new ground before other dates.

    The last date of a long series settles predictions, and so no other stage has its ground from then on.
    """
    if site not in _chosen:
        usable = sorted((StageSource(site, one) for one in site.mosaics if _is_usable(one)), key=_rank)
        longest, *others = _series(site, usable)
        later = longest[-1] if len(longest) >= _LEAST_TO_PREDICT else None
        shown = [one for one in usable if not (later and _would_spoil(one, later))]
        sources = [one for one in shown if _side(one) >= LEAST_SIDE_PX]
        new_ground = [
            one for place, one in enumerate(sources) if not any(is_same_ground(one, other) for other in sources[:place])
        ]
        # The same ground on another date is worth measuring only where there is little of it.
        is_ample = (
            sum(one.mosaic.quality.size for one in new_ground if one.clear_share >= 0.9 and "nir" in one.plan.roles)
            >= _AMPLE_PX**2
        )
        singles = [(one,) for one in dict.fromkeys((*new_ground, *(() if is_ample else sources)))][:_MOST_SINGLES]
        series = _where_it_changed(site, longest)
        withheld = [series.pop()] if later else []
        # The longest is nearly always Landsat's, whose years reach further back.
        others = [[one for one in own if one in shown] for own in others if _is_satellite(own[0])]
        second = next((own for own in others if len(own) > 2 and own[0].plan.gsd_m != longest[0].plan.gsd_m), [])
        runs = _drawn(site, _runs(series), _runs(_where_it_changed(site, second))) if second else _runs(series)
        _chosen[site] = [Staged(one) for one in (*singles, *runs, *_pairs(sources))]
        _chosen[site] += [Staged((*one, *withheld), withholds=True) for one in _pasts(series)] if later else []
    return _chosen[site]


def forget_stages(site: Site) -> None:
    """With all that was measured on them."""
    _chosen.pop(site, None)
    memory.forget_pixels()


def _side(source: StageSource) -> int:
    return min(source.plan.width, source.plan.height)


def _days(source: StageSource) -> tuple[date, date]:
    return dates.span(source.plan.datetime or "")


def _would_spoil(source: StageSource, later: StageSource) -> bool:
    is_as_late = bool(source.plan.datetime) and _days(source)[1] >= _days(later)[0]
    return is_as_late and ground.overlaps(source.mosaic.footprint, [later.mosaic.footprint])


def _is_satellite(source: StageSource) -> bool:
    return source.plan.gsd_m >= _SATELLITE_GSD_M


def _series(site: Site, usable: list[StageSource]) -> list[list[StageSource]]:
    """Clear dates with near infrared that lie on one grid, each wholly after the one before. The longest come first."""
    clear = {one.mosaic: one for one in usable if "nir" in one.plan.roles and one.clear_share >= 0.9}
    found: list[list[StageSource]] = []
    for mosaics in trends_of(site) if len(clear) > 2 else ():
        series: list[StageSource] = []
        found.append(series)
        for source in (clear[one] for one in mosaics if one in clear):
            if not series or _days(series[-1])[1] < _days(source)[0]:
                series.append(source)
    return sorted(filter(None, found), key=len, reverse=True) or [[]]


def _where_it_changed(site: Site, series: list[StageSource]) -> list[StageSource]:
    """A wide series is cut down to the part that changed most, since each of its dates is measured and released."""
    if len(series) < 3 or max(series[0].plan.width, series[0].plan.height) <= SERIES_SIDE_PX:
        return [*series]
    first, last, step = series[0].mosaic, series[-1].mosaic, _CHANGE_STEP_PX
    shared = _on_every_date(first, last, [one.mosaic for one in series[1:]])
    before, after = (
        one.values[one.plan.roles.index("nir")][where][::step, ::step].astype(np.float32)
        for one, where in zip((first, last), shared, strict=True)
    )
    is_seen = np.maximum(first.quality[shared[0]], last.quality[shared[1]])[::step, ::step] < quality.CLOUD
    change = np.where(is_seen, np.abs(after - before) / np.maximum(np.abs(after) + np.abs(before), 1e-6), 0) ** 2
    if min(change.shape) * step < LEAST_SIDE_PX:  # Some runs of its dates may still share more.
        return [*series]
    size = np.minimum(change.shape, SERIES_SIDE_PX // step)
    sums = sliding_window_view(change, size)[::4, ::4].sum(axis=(2, 3))
    row, column = (4 * step * int(one) for one in np.unravel_index(sums.argmax(), sums.shape))
    bounds = first.plan.bounds_of(shared[0][1].start + column, shared[0][0].start + row, *[SERIES_SIDE_PX] * 2)
    return [StageSource(site, one.mosaic.part(bounds)) for one in series]


def _on_every_date(first: Mosaic, last: Mosaic, later: list[Mosaic]) -> list[tuple[slice, slice]]:
    """As `overlap`, but only where none of the `later` dates stops short."""
    spans = np.array([[(one.start, one.stop) for one in overlap(first, other)[0]] for other in later])
    start = spans[..., 0].max(axis=0)
    stop = np.maximum(start, spans[..., 1].min(axis=0))
    moves = np.array([[one.start for one in where] for where in overlap(first, last)])
    return [
        (slice(start[0] + down, stop[0] + down), slice(start[1] + across, stop[1] + across))
        for down, across in (moves - moves[0]).tolist()
    ]


def _runs(series: list[StageSource]) -> list[tuple[StageSource, ...]]:
    """Of three dates or more: from end to end at three lengths, and close together at each end."""

    def spread(count: int) -> list[StageSource]:
        return [series[round(place)] for place in np.linspace(0, len(series) - 1, min(count, len(series)))]

    runs = (series[:4], spread(6), spread(MOST_DATES), spread(4), series[-4:], series[:3]) if len(series) > 2 else ()
    return list(dict.fromkeys(map(tuple, runs)))


def _drawn(site: Site, *of_each: list[tuple[StageSource, ...]]) -> list[tuple[StageSource, ...]]:
    """By lot, since the first runs give most of the questions, and no satellite or length should lead in every city."""
    rng = Random(site.city.id)
    runs = [run for own in of_each for run in rng.sample(own, min(len(own), _RUNS_OF_EACH))]
    return rng.sample(runs, len(runs))


def _pasts(series: list[StageSource]) -> list[tuple[StageSource, ...]]:
    """What a prediction shows. Change often slows, so the early dates are tried as well as the late."""
    return list(dict.fromkeys(map(tuple, (series[:3], series[:4], series[-4:]))))


def _is_usable(mosaic: Mosaic) -> bool:
    plan = mosaic.plan
    can_be_shown = bands.natural(plan.roles) or set(bands.FALSE_COLOUR) <= set(plan.roles)
    return bool(can_be_shown) and min(plan.width, plan.height) >= LEAST_SERIES_SIDE_PX and not plan.scenes[0].nominal


def _rank(source: StageSource) -> tuple[object, ...]:
    plan = source.plan
    size = round(np.log2(min(plan.width, plan.height)))
    return (
        "nir" not in plan.roles,
        not _is_satellite(source),
        -source.clear_share,
        -size,
        plan.datetime or "",
        plan.bounds,
    )


def is_same_ground(one: StageSource, other: StageSource) -> bool:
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
        and is_same_ground(one, other)
        and _is_calibrated(one) == _is_calibrated(other)
    )
    chosen: list[tuple[StageSource, StageSource]] = []

    def kind(pair: tuple[StageSource, StageSource]) -> tuple[object, ...]:
        return pair[0].plan.gsd_m, rank(pair)[1]

    waiting = sorted(possible, key=rank)
    while waiting and len(chosen) < _MOST_PAIRS:
        # Or one satellite, or one year's seasons, would give them all.
        chosen.append(min(waiting, key=lambda pair: (rank(pair)[0], kind(pair) in map(kind, chosen))))
        waiting = [pair for pair in waiting if set(pair).isdisjoint(chosen[-1])]
    return chosen


def _is_calibrated(source: StageSource) -> bool:
    return source.plan.scenes[0].bands[source.plan.roles[0]].scale is not None
