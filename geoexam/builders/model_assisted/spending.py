"""Spends a city's allowance of tiles, and gives its tasks the objects that come of them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import shapely

from geoexam.builders.model_assisted.assisting import COARSEST_PROPOSED_M, needs_a_class
from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.model_assisted.outlined import labels_checked, things_found
from geoexam.builders.model_assisted.survey import windows_on
from geoexam.builders.model_assisted.weights import Weights
from geoexam.builders.objects import Objects
from geoexam.builders.registry import Task
from geoexam.builders.site import Site
from geoexam.geo import bands
from geoexam.settings.sam import SamSettings
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.store import Store

_FEW_LABELS = 5
"""A mosaic with fewer that are large enough is also searched for things with no class."""


class Allowance:
    """A mosaic that gets no tile keeps its labels as they are."""

    def __init__(self, site: Site, weights: Weights, settings: SamSettings, store: Store) -> None:
        self.site, self.weights, self.settings, self.store = site, weights, settings, store
        self._labels = {
            mosaic: [one for one in site.objects if one.mosaic is mosaic and one.large.any()]
            for mosaic in site.photographs
            if mosaic.plan.gsd_m <= COARSEST_PROPOSED_M
        }

    def site_for(self, task: Task) -> Site:
        return self.with_checked_labels if needs_a_class(task) else self.with_found_things

    @cached_property
    def with_checked_labels(self) -> Site:
        alike: dict[object, dict[Objects, list[Tile]]] = defaultdict(dict)
        for mosaic, tiles in self.tiles.items():
            for objects in self._labels[mosaic]:
                look = round(mosaic.plan.gsd_m, 2), bands.natural(mosaic.plan.roles), (mosaic.plan.datetime or "")[:10]
                alike[objects.kind, look][objects] = tiles
        checked = {old: new for tiled in alike.values() for old, new in zip(tiled, labels_checked(tiled), strict=True)}
        return self.site.with_objects([checked.get(one, one) for one in self.site.objects], self.site.unused_labels)

    @cached_property
    def with_found_things(self) -> Site:
        labelled = self.with_checked_labels
        bare = (tiles for mosaic, tiles in self.tiles.items() if self._is_to_search(mosaic))
        found = [objects for tiles in bare if (objects := things_found(tiles, self.site.rules)).things]
        return labelled.with_objects([*labelled.objects, *found], labelled.unused_labels) if found else labelled

    @cached_property
    def tiles(self) -> dict[Mosaic, list[Tile]]:
        tiles, left = {}, self.settings.max_images
        for mosaic in self._in_order():
            windows = windows_on(mosaic)
            # A block around the labels, since a view cannot reach over ground that the model has not seen.
            outlines = [outline for objects in self._labels[mosaic] for outline in objects.outlines[objects.large]]
            centres = shapely.get_coordinates(shapely.centroid(outlines or [one.box for one in windows]))
            middle = np.median(centres, axis=0) if windows else 0
            windows.sort(key=lambda one: np.abs(np.array([one.column, one.row]) + one.side / 2 - middle).max())
            if chosen := windows[:left]:
                tiles[mosaic] = [Tile(window, self.weights, self.settings.device, self.store) for window in chosen]
                left -= len(chosen)
        return tiles

    def _in_order(self) -> Iterator[Mosaic]:
        """The model adds most where labels are many, and nobody has declared them complete."""

        def worth(mosaic: Mosaic) -> float:
            return sum(float((one.large * (4 - 3 * one.vouched)).sum()) for one in self._labels[mosaic])

        ranked = sorted(self._labels, key=lambda mosaic: -worth(mosaic))
        return (mosaic for mosaic in ranked if self._labels[mosaic] or self._is_to_search(mosaic))

    def _is_to_search(self, mosaic: Mosaic) -> bool:
        return self.settings.propose_objects and sum(one.large.sum() for one in self._labels[mosaic]) < _FEW_LABELS
