"""Objects whose outlines are masks, and the checks that the model makes of a chip."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.objects import Objects
from geoexam.builders.retired.object_tasks.fitting import Fit, describe, fit_labels
from geoexam.builders.retired.object_tasks.look_alikes import find_look_alikes
from geoexam.builders.retired.object_tasks.tiling import covered_by
from geoexam.facts import Facts, Truth
from geoexam.geo import ground
from geoexam.records import MappedObject
from geoexam.settings.sam import SamSettings
from geoexam.sources.mosaic.windows import Window


class Segmented(Objects):
    """What the model has outlined in some tiles of a mosaic."""

    segmented = True
    tiles: Sequence[Tile]
    fits: Mapping[str, Fit]
    """By id, every object that the model was prompted with."""

    def model_calls(self, facts: Facts, window: Window) -> tuple[dict[str, Any], ...]:
        encodings = [describe(tile) for tile in self.tiles if tile.window.box.intersects(window.box)]
        prompted = (item.id for item in facts.evidence.objects if item.id in self.fits)
        return (*encodings, *({**self.fits[id].call, "object": id} for id in prompted))


class Masked(Segmented):
    """Labelled objects. One whose mask does not agree with its label keeps the label, and is never asked about."""

    def __init__(self, labels: Objects, tiles: Sequence[Tile], settings: SamSettings) -> None:
        self.labels, self.tiles, self._min_chip_iou = labels, tiles, settings.min_chip_iou
        self.covered = covered_by([tile.window for tile in tiles])
        mosaic, fits = labels.mosaic, fit_labels(labels, tiles)
        self.fits = {labels.things[index].id: fit for index, fit in fits.items()}
        # A chip about an object at the tiles' edge reaches beyond them, and its evidence needs what lies there.
        kept = labels.near(self.covered, tiles[0].window.side)
        self._label_of = {labels.things[index].id: index for index in kept}
        self.masked = {
            id
            for id, fit in self.fits.items()
            if fit.agreement and fit.agreement >= settings.min_object_iou and fit.is_one_piece
        }
        features = [
            (replace(feature, geometry=mosaic.to_lonlat(self.fits[feature.id].outline)), None)
            if feature.id in self.masked
            else (feature, size)
            for feature, size in (labels.features[index] for index in kept)
        ]
        searched = ground.polygons_of(self.covered.intersection(labels.complete or shapely.Polygon()))
        complete = None if searched.is_empty else mosaic.to_lonlat(searched)
        super().__init__(mosaic, labels.kind, features, labels.sources, complete, labels.rules)

    def as_evidence(self, index: int) -> MappedObject:
        item = super().as_evidence(index)
        if item.id not in self.masked:
            return item
        return item.model_copy(update={"label": self.labels.as_evidence(self._label_of[item.id]).geometry})

    @cached_property
    def look_alikes(self) -> shapely.STRtree:
        return shapely.STRtree(find_look_alikes(self.labels, self.tiles))

    def disagrees_in(self, area: shapely.Geometry) -> bool:
        """Whether the footprints in an area miss their masks as a whole, as they do when a layer is shifted."""
        things = (self.labels.things[index] for index in self.labels.near(area))
        ious = [self.fits[thing.id].agreement for thing in things if thing.id in self.fits and not thing.is_point]
        return bool(ious) and bool(np.median(ious) < self._min_chip_iou)

    def has_look_alike_in(self, area: shapely.Geometry) -> bool:
        return bool(len(self.look_alikes.query(area.buffer(-self.rules.min_gap_px), "intersects")))

    def objection(self, window: Window, facts: Facts, truth: Truth) -> str | None:
        if self.disagrees_in(window.box):
            return "labels_disagree_with_image"
        if any(thing.id not in self.masked for thing in truth.subjects):
            return "no_mask_fits_the_label"
        # Masks stop short of one another where roofs touch, so the footprints have a say in what stands apart.
        labels = [self._label_of[thing.id] for thing in truth.subjects if truth.apart]
        if any(not (self.labels.apart[index] or self.labels.things[index].is_point) for index in labels):
            return "merged_with_neighbour"
        if facts.evidence.asked.get("by") == "largest" and any(one.is_point for one in facts.things_near(facts.frame)):
            return "point_has_no_outline"
        if truth.searched and self.has_look_alike_in(translate(truth.searched, window.column, window.row)):
            return "unlabelled_look_alike"
        return None
