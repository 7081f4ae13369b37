"""Cuts a stored question's evidence again, from a city's present pixels and labels, with no builder's help."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry import shape

from geoexam.builders.objects import RIVAL
from geoexam.builders.overlays import RasterOverlay
from geoexam.builders.programs.objects.staging import ObjectStaged
from geoexam.builders.programs.staging import StageSource
from geoexam.builders.site import SLOW_CHANGE_DAYS, Site, label_source
from geoexam.builders.stored_questions import require_drawable
from geoexam.builders.street_map import StreetMap, map_of
from geoexam.facts import Drop, Facts
from geoexam.geo import ground
from geoexam.geo.chips import Cutout
from geoexam.geo.grids import Cells
from geoexam.programs.interpreter import things_in
from geoexam.programs.stage import Placements
from geoexam.records import (
    Bounds,
    Chip,
    CityInputs,
    Evidence,
    GeoJSON,
    Grid,
    LabelSource,
    MappedObject,
    Provenance,
    Step,
)
from geoexam.sources.mosaic.planning import MOSAIC_PX, MosaicPlan
from geoexam.sources.mosaic.windows import Mosaic, Window

IMAGERY_CHANGED, LABELS_CHANGED = "imagery_changed", "labels_changed"
_ON_THE_GRID_PX = 0.01


def chips_of(provenance: Provenance) -> list[Chip]:
    return [*provenance.chips, *filter(None, [provenance.evidence.withheld])]


def plans_beside(plans: Sequence[MosaicPlan], inputs: CityInputs, chips: Iterable[Chip]) -> list[MosaicPlan]:
    """Mosaics for chips whose scenes the city still has, but now divides otherwise, or no longer reads."""
    scenes, more = {scene.id: scene for scene in inputs.scenes}, list[MosaicPlan]()
    for chip in chips:
        names, (left, bottom, right, top) = (chip.scene, *chip.other_scenes), chip.part_of or chip.bounds
        holding = (one for one in (*plans, *more) if _corner(one, chip, (left, bottom, right, top)))
        if scenes.keys() >= set(names) and not any(scenes[chip.scene] in one.scenes for one in holding):
            size = {"width": round((right - left) / chip.gsd_m), "height": round((top - bottom) / chip.gsd_m)}
            own = tuple(scene for scene in inputs.scenes if scene.id in names)
            if all(0 < pixels <= MOSAIC_PX for pixels in size.values()):
                more.append(MosaicPlan(scenes=own, crs=chip.crs, left=left, top=top, gsd_m=chip.gsd_m, **size))
    return more


def _corner(plan: MosaicPlan, chip: Chip, bounds: Bounds) -> tuple[int, int] | None:
    """The column and row at which `bounds` begin, if the mosaic holds them on the chip's own grid."""
    if (plan.crs, round(plan.gsd_m, 6)) != (chip.crs, chip.gsd_m):
        return None
    edges = [(x - plan.left) / plan.gsd_m for x in bounds[::2]] + [(plan.top - y) / plan.gsd_m for y in bounds[::-2]]
    left, right, top, bottom = whole = [round(edge) for edge in edges]
    is_on_grid = all(abs(edge - pixel) < _ON_THE_GRID_PX for edge, pixel in zip(edges, whole, strict=True))
    return (left, top) if is_on_grid and min(whole) >= 0 and right <= plan.width and bottom <= plan.height else None


class Recutter:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.source = cache(lambda mosaic: StageSource(site, mosaic))
        self._part = cache(Mosaic.part)
        self._features = cache(site.vectors_on)
        self.staged = cache(lambda *mosaics: ObjectStaged(site, [self.source(one) for one in mosaics]))

    def facts(self, provenance: Provenance) -> tuple[Facts, list[Window]]:
        """The same views and marks on today's evidence. Raises `Drop` where some of that is gone."""
        require_drawable(stored := provenance.evidence, "a kept question")
        has_things = bool(stored.program and things_in(stored.program.steps))
        cut = (self.cut(chip, has_things) for chip in chips_of(provenance))
        windows, cutouts = map(list, zip(*cut, strict=True))
        if stored.program and has_things:
            return self._with_things(stored, stored.program.steps, windows, cutouts), windows
        rasters = [self._raster(stored, grid, windows[grid.chip]) for grid in stored.grids]
        sources = [source for _, _, source in rasters]
        changes: dict[str, object] = {"grids": tuple(grid for grid, _, _ in rasters)}
        changes |= {"place": stored.place and self.site.city, "withheld": stored.withheld and cutouts[-1].chip}
        if stored.object_class:
            changes |= self._objects(stored, windows[0], Facts(stored, cutouts, self.site.rules), sources)
        elif isinstance(drawn := windows[0].mosaic, StreetMap):
            sources = list(drawn.sources)
        elif stored.written:
            sources = [self._cited(one, windows[0]) for one in stored.labels]
        elif stored.objects or (stored.labels and not rasters):
            changes |= self._other_features(stored, windows[0], sources)
        evidence = stored.model_copy(update=changes | {"labels": tuple(dict.fromkeys(sources))})
        later = cutouts.pop() if stored.withheld and stored.program else None
        return Facts(evidence, cutouts, self.site.rules, [cells for _, cells, _ in rasters], later), windows

    def _with_things(self, stored: Evidence, steps: Step, windows: list[Window], cutouts: list[Cutout]) -> Facts:
        staged = self.staged(*(window.mosaic for window in windows))
        (rows, columns), window = staged.stage.slices[0], windows[0]
        placed = (window.column - columns.start, window.row - rows.start, stored.views[0].orientation or 0, 0)
        if stored.segmented and stored.needs_review:  # A model's own proposals rest on the pixels alone.
            return Facts(stored, cutouts, self.site.rules)
        labels, grids = staged.labels_under(steps, Placements(window.side, *(np.array([one]) for one in placed)))
        if [grid.theme for grid in labels["grids"]] != [grid.theme for grid in stored.grids]:
            raise Drop(LABELS_CHANGED)
        by_label = {(one.chip, shape(one.label or one.geometry).wkb): one for one in stored.objects}
        olds = [by_label.get((one.chip, shape(one.geometry).wkb)) for one in labels["objects"]]
        found = tuple(map(_as_stored, labels["objects"], olds))
        labels |= {"objects": found, "segmented": stored.segmented, "needs_review": stored.needs_review}
        if stored.segmented:
            labels |= _as_the_model_left_it(
                stored, staged, [one for one, old in zip(found, olds, strict=True) if not old]
            )
        return Facts(stored.model_copy(update=labels), cutouts, self.site.rules, grids)

    @cached_property
    def _map(self) -> list[Mosaic]:
        return list(filter(None, [map_of(self.site)]))

    def cut(self, chip: Chip, has_things: bool = False) -> tuple[Window, Cutout]:
        """The same pixels, whatever their date has become; or else whatever the chip's date has there now."""
        windows = self._windows(chip, None if has_things else chip.part_of)  # Objects are laid over whole mosaics.
        found = sorted(windows, key=lambda one: _day(one.mosaic.plan.datetime) != _day(chip.datetime))
        for window in found:
            if (cutout := self._cutout(chip, window)).chip.pixels == chip.pixels:
                return window, cutout
        for window in found:
            if _day(window.mosaic.plan.datetime) == _day(chip.datetime) and window.scenes[0].sensor == chip.sensor:
                return window, self._cutout(chip, window)
        raise Drop(LABELS_CHANGED if chip.sensor == "map" else IMAGERY_CHANGED)

    def _windows(self, chip: Chip, part: Bounds | None) -> Iterator[Window]:
        for whole in self._map if chip.sensor == "map" else self.site.mosaics:
            mosaic = self._part(whole, part) if part and _corner(whole.plan, chip, part) else whole
            if corner := _corner(mosaic.plan, chip, chip.bounds):
                yield Window(mosaic, *corner, chip.side_px)

    def _cutout(self, chip: Chip, window: Window) -> Cutout:
        return self.source(window.mosaic).cut(window.column, window.row, window.side) if chip.part_of else window.cut()

    def _raster(self, stored: Evidence, grid: Grid, window: Window) -> tuple[Grid, Cells, LabelSource]:
        if stored.program:
            source = self.source(window.mosaic)
            if source.cover and source.label_source:
                return source.cover[0].model_copy(update={"chip": grid.chip}), source.cover[1], source.label_source
        elif (overlay := self._overlay(stored, grid, window.mosaic)) and (part := overlay.under(window, grid.chip)):
            return *part, overlay.source
        raise Drop(LABELS_CHANGED)

    def _overlay(self, stored: Evidence, grid: Grid, mosaic: Mosaic) -> RasterOverlay | None:
        """The raster that was used, or one of its date, before any other that has come nearer in date."""
        cited = {source.digest for source in stored.labels}
        layers = [one for one in self.site.layers_on(mosaic, grid.theme) if one.is_raster and one.date == grid.date]
        for layer in sorted(layers, key=lambda layer: layer.digest not in cited):
            if (overlay := self.site.overlay(mosaic, layer)) and (overlay.source.gap_days or 0) <= SLOW_CHANGE_DAYS:
                return overlay
        return self.site.raster_on(mosaic, grid.theme)

    def _objects(self, stored: Evidence, window: Window, old: Facts, sources: list[LabelSource]) -> dict[str, object]:
        if stored.segmented and stored.needs_review:  # A model's own proposals rest on the pixels alone.
            return {}
        on_it = (one for one in self.site.objects if one.mosaic is window.mosaic)
        if (objects := next((one for one in on_it if one.kind.name == stored.object_class), None)) is None:
            raise Drop(LABELS_CHANGED)
        sources[:0] = objects.sources
        area = old.region or shapely.union_all([thing.frame for thing in old.boxed.values()] or [old.frame])
        by_label = {shape(one.label or one.geometry).wkb: one for one in stored.objects}
        near = objects.mapped_near(translate(area, window.column, window.row))
        found = tuple(_as_stored(one, by_label.get(shape(one.geometry).wkb)) for one in near)
        if not {one.id for one in found} >= {thing.id for thing in old.boxed.values()}:
            raise Drop(LABELS_CHANGED)
        complete = stored.complete and objects.complete_in(window)
        if stored.segmented:  # The model vouched for no more than it had seen.
            complete = _in_both(complete, stored.complete)
        return {"objects": found, "complete": complete}

    def _other_features(self, stored: Evidence, window: Window, sources: list[LabelSource]) -> dict[str, object]:
        classes, cited = {one.label_class for one in stored.objects}, {one.name for one in stored.labels}
        themes = (one.theme for one in self.site.layers if one.name in cited or classes.intersection(one.classes))
        for theme in dict.fromkeys(theme for theme in themes if theme != "objects"):
            if features := self._features(window.mosaic, theme, None if theme == "disasters" else SLOW_CHANGE_DAYS):
                sources[:0] = features.sources
                return {"objects": features.under(window)}
        raise Drop(LABELS_CHANGED)

    def _cited(self, source: LabelSource, window: Window) -> LabelSource:
        """What a writer was shown cannot be shown to it again, so it has to be there still."""
        for layer in self.site.layers:
            if (layer.digest, layer.date) == (source.digest, source.date):
                return label_source(layer, window.mosaic.plan.datetime).model_copy(update={"gap_days": source.gap_days})
        raise Drop(LABELS_CHANGED)


def _as_the_model_left_it(stored: Evidence, staged: ObjectStaged, added: list[MappedObject]) -> dict[str, object]:
    """Its masks, doubts and rivals hold until a label, or a declaration, that it relied on is gone."""
    now = {
        (date, shape(objects.as_evidence(index).geometry).wkb)
        for (_, date), objects in staged.layers.items()
        for index in range(len(objects.things))
    }
    labelled = (one for one in stored.objects if not one.id.startswith(RIVAL))
    declared = {one.name for objects in staged.layers.values() for one in objects.sources if one.complete_by}
    if any((one.chip or 0, shape(one.label or one.geometry).wkb) not in now for one in labelled):
        raise Drop(LABELS_CHANGED)
    if any(one.complete_by and one.name not in declared for one in stored.labels):
        raise Drop(LABELS_CHANGED)
    return {"objects": (*stored.objects, *added), "complete": stored.complete, "also_complete": stored.also_complete}


def _as_stored(now: MappedObject, stored: MappedObject | None) -> MappedObject:
    """An object whose outline is unchanged keeps the id that marks know it by, and any mask that was fitted to it."""
    if stored is None:
        return now
    return stored.model_copy(update={"tags": now.tags}) if stored.label else now.model_copy(update={"id": stored.id})


def _in_both(now: GeoJSON | None, stored: GeoJSON | None) -> GeoJSON | None:
    both = now and stored and ground.polygons_of(shape(now).buffer(1e-7).intersection(shape(stored)))
    return ground.to_geojson(both) if both else None


def _day(when: str | None) -> str | None:
    return when and when[:10]
