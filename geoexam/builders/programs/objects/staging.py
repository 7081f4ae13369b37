"""Lays a city's labelled objects on stages, and takes from them the labels that one question rests on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np
import shapely

from geoexam.builders.objects import Objects
from geoexam.builders.overlays import RasterOverlay
from geoexam.builders.programs.search import Views
from geoexam.builders.programs.staging import Staged, StageSource, is_same_ground
from geoexam.builders.site import Site, label_source
from geoexam.facts import Drop
from geoexam.geo import bands, ground
from geoexam.geo.grids import Cells
from geoexam.io import dates
from geoexam.programs.interpreter import Run, arguments_of, marks_in, walk
from geoexam.programs.objects.kinds import TAGS
from geoexam.programs.objects.labels import Labels, Layer, layer_name
from geoexam.programs.objects.placing import boxes_on_stage, dots_on_stage, frames
from geoexam.programs.stage import Placements, Stage
from geoexam.programs.things import widened
from geoexam.prompts import LabelClass
from geoexam.records import Grid, LabelSource, MappedObject, Step
from geoexam.sources.mosaic.windows import Mosaic, Window

COVERS = {"water": "body of water", "forest": "tree"}
"""The classes of a land cover that are asked about, and what a piece of each is called."""
_ROADS, _ROAD_WIDTH_M = ("road", "major_road"), 5
_COARSEST_COVER = 3
"""In pixels of the imagery, for a cell of land cover."""
_LEAST_SHARE_SEEN = 0.03
_MOST_SUBJECTS, _MOST_PAIRS = 8, 12


class ObjectStaged(Staged):
    """One date or two, with every class that is labelled on them."""

    def __init__(self, site: Site, sources: Sequence[StageSource]) -> None:
        super().__init__(tuple(sources))
        self.has_room_for = cache(lambda side: side <= min(self.stage.shape) and self.views.free(side) is not None)
        self.site, self._mapped = site, cache(self._map)
        self.layers = {
            (one.kind.name, date): one for date, source in enumerate(sources) for one in _laid_on(site, source.mosaic)
        }

    @cached_property
    def stage(self) -> Stage:
        mosaics = [one.mosaic for one in self.sources]
        panels = tuple(one.panel(bands.natural(one.plan.roles) or (), chip) for chip, one in enumerate(mosaics))
        labels = Labels(self._layer, panels, self.site.rules, self.heights.cells if self.heights else None)
        return Stage(tuple(one.date for one in self.sources), labels=labels)

    @cached_property
    def views(self) -> Views:
        return Views(self.stage, self.site.rules)

    @cached_property
    def heights(self) -> RasterOverlay | None:
        return self.site.raster_on(self.sources[0].mosaic, "height")

    @cached_property
    def covers(self) -> list[str]:
        """Those of `COVERS` that a land cover has, if it is about as fine as the imagery."""
        source = self.sources[0]
        if source.cover is None:
            return []
        (grid, cells), plan = source.cover, source.plan
        is_fine = cells.outline_of(plan.bounds, plan.crs).area * _COARSEST_COVER**2 >= plan.width * plan.height
        return [name for name in COVERS if is_fine and name in (grid.legend or {}).values()]

    def _map(self, kind: str, date: int) -> list[MappedObject]:
        objects = self.layers[kind, date]
        found = map(objects.as_evidence, range(len(objects.things)))
        return [
            one.model_copy(update={"tags": {name: one.tags[name] for name in TAGS if name in one.tags}})
            for one in found
        ]

    def _layer(self, kind: str, date: int) -> Layer:
        if (objects := self.layers.get((kind, date))) is None:
            return (), None
        return self._mapped(kind, date), objects.complete and ground.to_geojson(
            objects.mosaic.to_lonlat(objects.complete)
        )

    def window(self, placed: Placements, date: int = 0) -> Window:
        rows, columns = self.stage.slices[date]
        x, y = int(placed.x[0]) + columns.start, int(placed.y[0]) + rows.start
        return Window(self.sources[date].mosaic, x, y, placed.side)

    def labels_under(self, steps: Step, placed: Placements) -> tuple[dict[str, Any], list[Cells]]:
        used = classes_in(steps)
        if any(one not in self.layers for one in used):
            raise Drop("labels_changed")
        main = used[0][0] if used else None
        looks_around = any(step.op == "lies_near" for step in walk(steps))
        under_marks = frames(placed) if looks_around else _under_marks(Run(self.stage, placed), steps)
        found: list[MappedObject] = []
        for kind, date in used:
            objects, (rows, columns) = self.layers[kind, date], self.stage.slices[date]
            bounds = (under_marks if kind == main else frames(placed)) + np.tile([columns.start, rows.start], 2)
            whose = {"label_class": None if kind == main else kind, "chip": date or None}
            near = (self._mapped(kind, date)[index] for index in _near(objects, bounds))
            found += (one.model_copy(update=whose) if any(whose.values()) else one for one in near)
        complete = {one: self.layers[one].complete_in(self.window(placed, one[1])) for one in used}
        first = complete.pop((main or "", 0), None)
        rasters = list(self._rasters(steps, placed))
        sources = [*(source for one in used for source in self.layers[one].sources), *(one for *_, one in rasters)]
        fields = {
            "object_class": main,
            "objects": tuple(found),
            "complete": first,
            "also_complete": {layer_name(*one): area for one, area in complete.items() if area} or None,
            "segmented": any(self.layers[one].segmented for one in used),
            "needs_review": any(self.layers[one].needs_review for one in used),
            "grids": tuple(grid for grid, *_ in rasters),
            "labels": tuple(dict.fromkeys(sources)),
        }
        return fields, [cells for _, cells, _ in rasters]

    def _rasters(self, steps: Step, placed: Placements) -> Iterator[tuple[Grid, Cells, LabelSource]]:
        ops, source = {step.op for step in walk(steps)}, self.sources[0]
        if "cover" in ops and source.cover and source.label_source:
            yield *source.cover, source.label_source
        if "height_of" in ops and self.heights and (part := self.heights.under(self.window(placed), 0)):
            yield *part, self.heights.source


def classes_in(steps: Step) -> list[tuple[str, int]]:
    """Each with its date. The first is the class that the question is about."""
    given = (arguments_of(step) for step in walk(steps) if step.op == "objects")
    return list(dict.fromkeys((one["kind"], one["date"]) for one in given))


def _under_marks(run: Run, steps: Step) -> np.ndarray:
    marks = marks_in(steps)
    return np.vstack(
        [np.tile(dots_on_stage(run, one), 2) if one.shape == "dot" else boxes_on_stage(run, one) for one in marks]
    )


def _near(objects: Objects, bounds: np.ndarray) -> list[int]:
    """Those at some boxes, and their neighbours, on which it depends whether they stand apart."""
    gap = objects.rules.min_gap_px
    at_them = np.unique(objects.tree.query(shapely.box(*widened(bounds, 4 * gap + 2).T), "intersects")[1])
    around = widened(shapely.bounds(objects.outlines[at_them]).reshape(-1, 4), 8 * gap)
    return np.unique(objects.tree.query(shapely.box(*around.T))[1]).tolist()


def _laid_on(site: Site, mosaic: Mosaic) -> list[Objects]:
    return [*(one for one in site.objects if one.mosaic is mosaic), *_roads(site, mosaic)]


def _roads(site: Site, mosaic: Mosaic) -> list[Objects]:
    """Only where they are declared complete, since a street map leaves out tracks and drives."""
    layers = [one for one in site.layers_on(mosaic, "map") if one.complete and set(one.classes) & set(_ROADS)]
    chosen = site.nearest_in_date(mosaic, layers, None) if layers else ""
    if isinstance(chosen, str) or mosaic.plan.gsd_m * site.rules.min_object_px > 2 * _ROAD_WIDTH_M:
        return []
    features = (one for layer in chosen for one in site.features_on(layer, mosaic.footprint))
    lines = [(one, _ROAD_WIDTH_M) for one in features if one.label_class in _ROADS and not one.geometry.area]
    complete = shapely.union_all([ground.area_of(one.complete) for one in chosen if one.complete])
    complete = ground.polygons_of(complete.intersection(mosaic.footprint.buffer(1e-3, quad_segs=1)))
    sources = [label_source(one, mosaic.plan.datetime) for one in chosen]
    kind = site.vocabulary["road"].model_copy(update={"coloured": ""})
    return [Objects(mosaic, kind, lines, sources, shapely.segmentize(complete, 0.005), site.rules)] if lines else []


@dataclass(frozen=True)
class Subject:
    """A class, and the stages that show it alike, so that siblings may come from any of them."""

    kind: LabelClass
    stages: tuple[ObjectStaged, ...]
    is_cover: bool = False

    @property
    def is_spread(self) -> bool:
        """Whether it is ground, such as water or roads, and no set of separate objects."""
        return self.is_cover or self.kind.name == "road"

    @cached_property
    def typical_px(self) -> float:
        if self.is_spread:
            return 12 / self.stages[0].stage.gsd_m
        return float(np.median([one.layers[self.kind.name, 0].typical_length for one in self.stages]))


def subjects_of(site: Site) -> list[Subject]:
    """Those with most objects that are large enough to see come first, and ground last."""
    if __name__ not in site.worked_out:
        site.worked_out[__name__] = _found_in(site)
    return list(site.worked_out[__name__])


def _found_in(site: Site) -> list[Subject]:
    labelled = (one for one in site.photographs if _may_have_subjects(site, one))
    singles = [ObjectStaged(site, [StageSource(site, one)]) for one in labelled]
    alike: dict[tuple[Any, ...], list[ObjectStaged]] = defaultdict(list)
    for staged in (*singles, *_pairs(site, singles)):
        plan = staged.sources[0].plan
        look = len(staged.sources), round(plan.gsd_m, 6), bands.natural(plan.roles), plan.scenes[0].nominal
        for (name, date), objects in staged.layers.items():
            if date == len(staged.sources) - 1 and (name, 0) in staged.layers and shows(site, objects):
                alike[objects.kind, False, objects.segmented, objects.needs_review, look].append(staged)
        for name in staged.covers if len(staged.sources) == 1 else ():
            alike[site.vocabulary[name].model_copy(update={"noun": COVERS[name]}), True, look].append(staged)
    found = [Subject(kind, tuple(stages), is_cover) for (kind, is_cover, *_), stages in alike.items()]
    return sorted(found, key=lambda one: -_plenty(one))[:_MOST_SUBJECTS]


def _may_have_subjects(site: Site, mosaic: Mosaic) -> bool:
    is_fine = mosaic.plan.gsd_m <= 2 and bool(site.layers_on(mosaic, "land_cover"))
    has_room = min(mosaic.plan.width, mosaic.plan.height) >= site.rules.min_chip_px
    return has_room and (is_fine or any(shows(site, one) for one in _laid_on(site, mosaic)))


def shows(site: Site, objects: Objects) -> bool:
    """Whether enough are large enough to see, as houses at 10 m are not; or there are none, and their absence shows."""
    if objects.things:
        return bool(objects.large.mean() >= _LEAST_SHARE_SEEN)
    return objects.complete is not None and site.can_show(objects)


def _plenty(subject: Subject) -> int:
    return 0 if subject.is_spread else sum(int(one.layers[subject.kind.name, 0].large.sum()) for one in subject.stages)


def _pairs(site: Site, singles: Sequence[ObjectStaged]) -> list[ObjectStaged]:
    """Two dates of one ground, each with labels of its own date. Those farthest apart come first."""

    def label_dates(staged: ObjectStaged) -> set[str | None]:
        return {source.date for objects in staged.layers.values() for source in objects.sources}

    dated = [one for one in singles if one.sources[0].plan.datetime and None not in label_dates(one)]
    found = []
    for one, other in combinations(sorted(dated, key=lambda one: one.sources[0].plan.datetime or ""), 2):
        first, second = one.sources[0], other.sources[0]
        is_alike = bands.natural(first.plan.roles) == bands.natural(second.plan.roles)
        if is_alike and label_dates(one).isdisjoint(label_dates(other)) and is_same_ground(first, second):
            found.append((-(dates.gap_days(first.plan.datetime, second.plan.datetime) or 0), first, second))
    return [ObjectStaged(site, pair) for _, *pair in sorted(found, key=lambda one: one[0])[:_MOST_PAIRS]]
