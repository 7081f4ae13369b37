"""One city as its tasks see it: mosaics of pixels, with the labels that are near enough in date laid over them."""

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geoexam.builders import alignment
from geoexam.builders.alignment import LayerFit
from geoexam.builders.objects import Objects
from geoexam.builders.overlays import RasterOverlay, VectorOverlay, cells_under
from geoexam.geo import bands, ground
from geoexam.io import dates, memory
from geoexam.prompts import LabelClass, Vocabulary
from geoexam.records import CityInputs, LabelSource, Layer, Rules
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.sources.own.label_themes import theme_named
from geoexam.sources.snapshots import Feature, read_features, without_repeats

SLOW_CHANGE_DAYS = 1830
"""How far from the imagery in date land use, population and the like may be."""
_SAME_SHARE = 0.8
"""Two scenes that share this much of the smaller are of the same ground."""
_RASTERS_KEPT = 16


class Site:
    def __init__(
        self,
        root: Path,
        inputs: CityInputs,
        mosaics: Sequence[Mosaic],
        vocabulary: Vocabulary,
        rules: Rules,
        aligns_dates: bool = True,
        aligns_labels: bool = True,
    ) -> None:
        self.aligns_dates, self.aligns_labels = aligns_dates, aligns_labels
        self._alignments: dict[tuple[int, str], LayerFit] = {}
        self.root, self.city, self.layers = root, inputs.city, inputs.layers
        self.mosaics, self.vocabulary, self.rules = mosaics, vocabulary, rules
        self.canvases = mosaics  # Their name in 0.1.0, which users' proposers read.
        self._cells_under = lru_cache(_RASTERS_KEPT)(cells_under)
        self._indexed: dict[str, tuple[list[Feature], shapely.STRtree]] = {}
        self.worked_out: dict[str, Any] = {}
        """What builders keep from its objects for the next task, by their module's name."""
        self._complete: dict[tuple[int, ...], shapely.Geometry] = {}

    @cached_property
    def photographs(self) -> list[Mosaic]:
        """The mosaics that can be shown in true colour or panchromatic."""
        return [mosaic for mosaic in self.mosaics if bands.natural(mosaic.plan.roles)]

    def unmap(self) -> None:
        """Or every mosaic that was ever looked at would count as this process's memory."""
        for mosaic in self.mosaics:
            memory.unmap(mosaic.values)

    def features_on(self, layer: Layer, area: shapely.Geometry) -> list[Feature]:
        """A layer's features that touch an unwrapped area."""
        if layer.digest not in self._indexed:
            features = read_features(self.root, layer)
            geometries = ground.unwrap(np.array([feature.geometry for feature in features], object))
            self._indexed[layer.digest] = features, shapely.STRtree(geometries)
        features, tree = self._indexed[layer.digest]
        return [features[index] for index in np.sort(tree.query(area, "intersects")).tolist()]

    def layers_on(self, mosaic: Mosaic, theme: str) -> list[Layer]:
        near = (self.layers[index] for index in sorted(self._extents.query(mosaic.footprint, "intersects")))
        return [layer for layer in near if layer.theme == theme]

    @cached_property
    def _extents(self) -> shapely.STRtree:
        return shapely.STRtree([ground.area_of(layer.extent) for layer in self.layers])

    def nearest_in_date(self, mosaic: Mosaic, layers: Sequence[Layer], max_gap_days: int | None) -> list[Layer] | str:
        """Those of `layers` nearest in date to a mosaic, or the reason why none can be trusted on it."""
        limit = self.rules.max_label_gap_days if max_gap_days is None else max_gap_days
        gaps = [dates.gap_days(layer.date, mosaic.plan.datetime) for layer in layers]
        least = min((gap for gap in gaps if gap is not None), default=None)
        if least is not None and least <= limit:
            return [layer for layer, gap in zip(layers, gaps, strict=True) if gap == least]
        undated = [layer for layer, gap in zip(layers, gaps, strict=True) if gap is None]
        if not undated:
            return "labels_too_far_in_date"
        # With a date missing, labels are trusted only if there is no doubt about which imagery they describe.
        same_ground = [other for other in self.photographs if ground.overlaps(mosaic.footprint, [other.footprint])]
        known = {other.plan.datetime is not None for other in same_ground}
        if len(known) > 1 or (mosaic.plan.datetime is None and _is_stacked(mosaic)):
            return "undated_among_several_dates"
        for found in ({other.plan.datetime for other in same_ground}, {layer.date for layer in undated}):
            days = [dates.middle(when) for when in found if when]
            if days and (max(days) - min(days)).days > limit:
                return "undated_among_several_dates"
        return undated

    def _trusted(self, mosaic: Mosaic, theme: str, is_raster: bool, max_gap_days: int) -> list[Layer]:
        layers = [layer for layer in self.layers_on(mosaic, theme) if layer.is_raster == is_raster]
        chosen = self.nearest_in_date(mosaic, layers, max_gap_days) if layers else []
        return [] if isinstance(chosen, str) else chosen

    def raster_on(self, mosaic: Mosaic, theme: str, max_gap_days: int = SLOW_CHANGE_DAYS) -> RasterOverlay | None:
        """The raster of a theme that is nearest in date to a mosaic, if one is near enough."""
        layers = self._trusted(mosaic, theme, True, max_gap_days)
        shares = [round(_share_under(layer, mosaic), 2) for layer in layers]
        return self.overlay(mosaic, layers[shares.index(max(shares))]) if layers else None

    def overlay(self, mosaic: Mosaic, layer: Layer) -> RasterOverlay | None:
        cells = self._cells_under(self.root / layer.path, layer.name, mosaic.plan.bounds, mosaic.plan.crs)
        source = label_source(layer, mosaic.plan.datetime)
        return RasterOverlay(cells, layer, source, mosaic) if cells.values.size else None

    def vectors_on(
        self, mosaic: Mosaic, theme: str, max_gap_days: int | None = SLOW_CHANGE_DAYS
    ) -> VectorOverlay | None:
        """The features of a theme on a mosaic. With no `max_gap_days`, of every layer, whatever its date."""
        if max_gap_days is None:
            layers = [layer for layer in self.layers_on(mosaic, theme) if not layer.is_raster]
        else:
            layers = self._trusted(mosaic, theme, False, max_gap_days)
        by_layer = [self.features_on(layer, mosaic.footprint) for layer in layers]
        features = [feature for own in without_repeats(by_layer) for feature in own]
        sources = [label_source(layer, mosaic.plan.datetime) for layer in layers]
        return VectorOverlay(features, sources, mosaic) if features else None

    @property
    def objects(self) -> list[Objects]:
        return self._laid_over[0]

    def can_show(self, objects: Objects) -> bool:
        """Whether objects of this class are large enough to see at this resolution, so that their absence shows."""
        gsd_m = objects.mosaic.plan.gsd_m
        alike = (other for other in self.objects if other.kind == objects.kind and other.things)
        return any(other.large.any() for other in alike if other.mosaic.plan.gsd_m >= 0.8 * gsd_m)

    def with_objects(self, objects: Sequence[Objects], unused: Counter[str] | None = None) -> "Site":
        """The same city with other objects in place of its labelled ones."""
        other = copy(self)
        other.worked_out = {}
        other._laid_over = list(objects), unused or Counter()
        return other

    @property
    def unused_labels(self) -> Counter[str]:
        """How many objects, on how many mosaics, could not be used at all, by reason."""
        return self._laid_over[1]

    def alignment(self, layer: Layer, mosaic: Mosaic) -> LayerFit:
        if (key := (id(layer), mosaic.key)) not in self._alignments:
            features = self.features_on(layer, mosaic.footprint)
            self._alignments[key] = alignment.measure(layer, features, mosaic, self.vocabulary, self.rules)
        return self._alignments[key]

    def _is_off_beside(self, found: LayerFit) -> bool:
        """Whether labels that are too few to be judged on a fine mosaic are off on another of that day."""
        plan = found.mosaic.plan
        if found.finding != "unknown" or plan.gsd_m > alignment.COARSEST_M:
            return False
        alike = (one for one in self.photographs if (one.plan.datetime or "")[:10] == found.day)
        under = (one for one in alike if found.layer in self.layers_on(one, "objects"))
        return any(self.alignment(found.layer, one).is_off for one in under)

    @property
    def notes_on_labels(self) -> list[str]:
        """What the user should know of the layers of objects that lie off their images."""
        self._laid_over  # noqa: B018  Each layer is measured as it is laid over a mosaic.
        return alignment.notes_on(list(self._alignments.values()), self.aligns_labels)

    @cached_property
    def _laid_over(self) -> tuple[list[Objects], Counter[str]]:
        found: list[Objects] = []
        unused: Counter[str] = Counter()
        by_grid: dict[object, Objects | str] = {}
        for mosaic in self.photographs:
            layers = self.layers_on(mosaic, "objects")
            kinds = [self.vocabulary[name] for name in sorted({name for layer in layers for name in layer.classes})]
            # A class may be spelt in both the singular and the plural.
            for kind in {kind.noun: kind for kind in kinds}.values():
                if not self._can_ask_about(kind, layers):
                    continue
                holding = [
                    layer for layer in layers if kind.noun in (self.vocabulary[one].noun for one in layer.classes)
                ]
                chosen = self.nearest_in_date(mosaic, holding, kind.max_gap_days)
                laid = chosen if isinstance(chosen, str) else self._objects(mosaic, kind, chosen, by_grid)
                if isinstance(laid, str):
                    unused[laid] += sum(len(self._of_kind(layer, kind, mosaic)) for layer in holding)
                else:
                    found.append(laid)
        return found, +unused

    def _can_ask_about(self, kind: LabelClass, layers: list[Layer]) -> bool:
        vocabulary = self.vocabulary
        beside = [vocabulary[name] for layer in layers if kind.name in layer.classes for name in layer.classes]
        # Among plain "buildings" there may be more "houses" than those labelled so.
        has_wider = any(one.noun != kind.noun and vocabulary.counts_as(kind.name, one) for one in beside)
        is_denial = any(vocabulary.denies(kind.name, one) for one in beside)
        return not (kind.cover or theme_named(kind.name) or has_wider or is_denial)

    def _of_kind(self, layer: Layer, kind: LabelClass, mosaic: Mosaic, move: LayerFit | None = None) -> list[Feature]:
        margin_m = 64 * mosaic.plan.gsd_m + (math.hypot(move.east_m, move.north_m) if move else 0)
        around = mosaic.footprint.buffer(margin_m / 50_000, quad_segs=1)
        names = {name for name in layer.classes if self.vocabulary.counts_as(name, kind)}
        found = [feature for feature in self.features_on(layer, around) if feature.label_class in names]
        return move.moved_features(found) if move else found

    def _objects(
        self, mosaic: Mosaic, kind: LabelClass, layers: list[Layer], by_grid: dict[object, Objects | str]
    ) -> Objects | str:
        """The dates of one grid share their geometry."""
        measured = [self.alignment(layer, mosaic) for layer in layers]
        placed = measured if self.aligns_labels else [LayerFit(layer, mosaic, "unknown") for layer in layers]
        if refusals := [alignment.REFUSED[one.finding] for one in placed if one.finding in alignment.REFUSED]:
            return refusals[0]
        if self.aligns_labels and any(map(self._is_off_beside, placed)):
            return "labels_shifted"
        sources = [label_source(one.layer, mosaic.plan.datetime, one.move_m) for one in placed]
        key = mosaic.plan.grid, kind.name, *((id(one.layer), one.move_m) for one in placed)
        if key not in by_grid:
            by_grid[key] = self._laid_on(mosaic, kind, placed)
        return laid if isinstance(laid := by_grid[key], str) else laid.on(mosaic, sources)

    def _laid_on(self, mosaic: Mosaic, kind: LabelClass, placed: list[LayerFit]) -> Objects | str:
        features: dict[str, tuple[Feature, float | None]] = {}
        layers = [one.layer for one in placed]
        by_layer = without_repeats([self._of_kind(one.layer, kind, mosaic, one) for one in placed])
        for layer, own in zip(layers, by_layer, strict=True):
            geometries = np.array([feature.geometry for feature in own], object)
            points = (shapely.get_type_id(geometries) == shapely.GeometryType.POINT).tolist()
            for feature, is_point, area in zip(own, points, shapely.area(geometries).tolist(), strict=True):
                size = (layer.point_size_m or kind.point_size_m) if is_point else None
                # An object that cannot be given an outline would be missing from counts, so the class is left out.
                if not size and area == 0:
                    return "points_without_size" if is_point else "lines_are_not_objects"
                features[feature.id] = feature, size
        declared = self._complete_area(layers)
        complete = ground.polygons_of(declared.intersection(mosaic.footprint.buffer(1e-3, quad_segs=1)))
        for one in (one for one in placed if one.move_m):  # It may have been drawn on the labels or on the image.
            complete = ground.polygons_of(complete.intersection(ground.unwrap(one.moved(complete))))
        densified = None if complete.is_empty else shapely.segmentize(complete, 0.005)
        return Objects(mosaic, kind, list(features.values()), (), densified, self.rules)

    def _complete_area(self, layers: list[Layer]) -> shapely.Geometry:
        if (key := tuple(map(id, layers))) not in self._complete:
            self._complete[key] = shapely.union_all([ground.area_of(one.complete) for one in layers if one.complete])
        return self._complete[key]


def _share_under(layer: Layer, mosaic: Mosaic) -> float:
    return float(ground.area_of(layer.extent).intersection(mosaic.footprint).area / mosaic.footprint.area)


def _is_stacked(mosaic: Mosaic) -> bool:
    """Whether a mosaic was filled from different pictures of the same ground, and not from tiles side by side."""
    by_file = {min(band.href for band in scene.bands.values()): scene for scene in mosaic.plan.scenes}
    outlines = [ground.area_of(scene.footprint) for scene in by_file.values()]
    return any(
        one.intersection(other).area > _SAME_SHARE * min(one.area, other.area)
        for one, other in combinations(outlines, 2)
        if one.intersects(other)
    )


def label_source(layer: Layer, imagery_date: str | None, moved_m: tuple[float, float] | None = None) -> LabelSource:
    return LabelSource(
        name=layer.name,
        digest=layer.digest,
        date=layer.date,
        gap_days=dates.gap_days(layer.date, imagery_date),
        license=layer.license,
        credit=layer.credit,
        complete_by=layer.complete_by,
        moved_m=moved_m,
    )
