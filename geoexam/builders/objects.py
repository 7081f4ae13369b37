"""The labelled objects of one class on one mosaic."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from geoexam.facts import Facts, Truth
from geoexam.geo import bands, colours, ground
from geoexam.geo.display import stretched
from geoexam.prompts import LabelClass
from geoexam.qc.answerable import gap_px, speck_px
from geoexam.records import GeoJSON, LabelSource, MappedObject, Rules
from geoexam.shapes import Thing, disc
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.sources.snapshots import Feature

RIVAL = "rival/"
"""Begins the id of something unlabelled that a model has seen."""
_STRIDE = 2
"""Patches of colour are looked for in every second pixel. The answer looks at them all."""
_SIDES = (96, 128, 192, 256, 384, 512, 768, 1024)


class Objects:
    """Geometry here is in columns and rows of the mosaic. Objects are referred to by their index in `things`."""

    segmented = False
    needs_review = False

    def __init__(
        self,
        mosaic: Mosaic,
        kind: LabelClass,
        features: Sequence[tuple[Feature, float | None]],
        sources: Sequence[LabelSource],
        complete: shapely.Geometry | None,
        rules: Rules,
    ) -> None:
        """`features` come with the diameter of those that are points; `complete` is in longitude and latitude."""
        self.mosaic, self.kind, self.sources, self.rules = mosaic, kind, tuple(sources), rules
        self.features = features
        outlines = shapely.make_valid(mosaic.to_pixels(np.array([feature.geometry for feature, _ in features], object)))
        gsd = mosaic.plan.gsd_m
        self.things = [
            Thing(feature.id, disc(outline, size / gsd) if size else outline, bool(size), feature.tags)
            for (feature, size), outline in zip(features, outlines, strict=True)
        ]
        self.outlines = np.array([thing.outline for thing in self.things], object)
        self.tree = shapely.STRtree(self.outlines)
        self.complete = None if complete is None else shapely.make_valid(mosaic.to_pixels(complete))
        shapely.prepare(self.complete)
        self._mapped: dict[int, MappedObject] = {}
        self._patches: dict[str, shapely.STRtree] = {}

    def on(self, mosaic: Mosaic, sources: Sequence[LabelSource]) -> "Objects":
        """The same objects on another date's mosaic of the same grid. Call it before any pixels are looked at."""
        self.large  # noqa: B018  Worked out first, so that the copy shares it.
        other = copy(self)
        other.mosaic, other.sources, other._patches = mosaic, tuple(sources), {}
        return other

    @property
    def has_colour(self) -> bool:
        return bool(self.kind.coloured) and bands.natural(self.mosaic.plan.roles) == bands.TRUE_COLOUR

    @cached_property
    def _rectangle_sides(self) -> np.ndarray:
        """Width and length of each object."""
        left, top, right, bottom = shapely.bounds(self.outlines).T
        sides = np.sort(np.column_stack([right - left, bottom - top]), axis=1)
        # Where even the upright box is too small, as for every house at 10 m, it will do.
        sizable = sides.prod(axis=1) >= self.rules.min_object_px**2
        corners = shapely.get_coordinates(shapely.oriented_envelope(self.outlines[sizable])).reshape(-1, 5, 2)
        sides[sizable] = np.sort(np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2), axis=1)
        return sides

    @cached_property
    def large(self) -> np.ndarray:
        return self._rectangle_sides[:, 0] >= self.rules.min_object_px

    @cached_property
    def ids_of_large(self) -> list[bytes]:
        return [self.things[index].id.encode() for index in np.flatnonzero(self.large).tolist()]

    @cached_property
    def apart(self) -> np.ndarray:
        gaps = [gap_px(width, self.rules) for width in self._rectangle_sides[:, 0]]
        near, _ = self.tree.query(self.outlines, "dwithin", np.array(gaps))
        return np.bincount(near, minlength=len(self.things)) == 1

    @cached_property
    def vouched(self) -> np.ndarray:
        return shapely.contains(self.complete, self.outlines)

    @cached_property
    def typical_length(self) -> float:
        lengths = self._rectangle_sides[self.large, 1]
        return float(np.median(lengths)) if len(lengths) else 2 * self.rules.min_object_px

    @cached_property
    def likely_colours(self) -> list[str | None]:
        """A quick guess from five pixels of each object, so that most of no one colour are never cut out."""
        centres = shapely.get_coordinates(shapely.point_on_surface(self.outlines))
        reach = self._rectangle_sides[:, 0, None, None] / 5
        probes = (centres[:, None] + reach * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])).astype(int)
        columns, rows = np.moveaxis(np.clip(probes, 0, np.array(self.mosaic.quality.shape[::-1]) - 1), -1, 0)
        hsv = colours.to_hsv(np.dstack(self._displayed(rows, columns)))
        agreed = {name: colours.within(hsv, core).sum(axis=1) >= 4 for name, core in colours.CORE.items()}
        return [next((name for name in agreed if agreed[name][index]), None) for index in range(len(self.things))]

    def patches_of(self, colour: str) -> shapely.STRtree:
        """Boxes around the patches of a colour on the mosaic, labelled or not, that are more than specks."""
        import cv2

        if colour not in self._patches:
            boxes = []
            if colour in self.likely_colours:
                tinted = colours.roughly_tinted(self._displayed(np.s_[::_STRIDE], np.s_[::_STRIDE]), colour)
                found = cv2.connectedComponentsWithStats(tinted.view(np.uint8), connectivity=4)[2][1:]
                left, top, width, height, _ = _STRIDE * found[found[:, 4] * _STRIDE**2 >= speck_px(self.rules)].T
                boxes = shapely.box(left, top, left + width, top + height)
            self._patches[colour] = shapely.STRtree(boxes)
        return self._patches[colour]

    def _displayed(self, rows: np.ndarray | slice, columns: np.ndarray | slice) -> list[np.ndarray]:
        """The red, green and blue of some pixels of the mosaic."""
        roles, values, stretch = self.mosaic.plan.roles, self.mosaic.values, self.mosaic.stretch
        return [stretched(values[roles.index(role)][rows, columns], stretch[role]) for role in bands.TRUE_COLOUR]

    def side_for(self, extent_px: float) -> int | None:
        """The smallest usual chip that spans `extent_px` and several typical objects; None where there is no room."""
        room = min(self.mosaic.plan.width, self.mosaic.plan.height)
        least = self.rules.min_chip_px
        sides = [side for side in (least, *_SIDES) if max(extent_px, least) <= side <= room]
        return next((side for side in sides if side >= 4 * self.typical_length), sides[-1] if sides else None)

    def near(self, area: shapely.Geometry, distance: float = 0) -> list[int]:
        found = self.tree.query(area, "dwithin", distance) if distance else self.tree.query(area, "intersects")
        return sorted(found.tolist())

    def is_complete(self, area: shapely.Geometry) -> bool:
        return self.complete is not None and bool(self.complete.contains(area))

    def complete_touches(self, area: shapely.Geometry) -> bool:
        return self.complete is not None and bool(self.complete.intersects(area))

    def mapped_near(self, area: shapely.Geometry) -> tuple[MappedObject, ...]:
        """As evidence, every object in `area` or close enough to bear on one that is."""
        indexes = self.near(area, max(4 * self.rules.min_gap_px + 1, self.typical_length))
        for index in indexes:
            if index not in self._mapped:
                self._mapped[index] = self.as_evidence(index)
        return tuple(self._mapped[index] for index in indexes)

    def as_evidence(self, index: int) -> MappedObject:
        feature, size = self.features[index]
        return MappedObject(id=feature.id, geometry=ground.to_geojson(feature.geometry), size_m=size, tags=feature.tags)

    def objection(self, window: Window, facts: Facts, truth: Truth) -> str | None:
        """A model's reason to drop a question about these objects. Labels alone give none."""
        return None

    def model_calls(self, facts: Facts, window: Window) -> tuple[dict[str, Any], ...]:
        return ()

    def complete_in(self, window: Window) -> GeoJSON | None:
        around = window.grown(2)
        if self.complete is None or not self.complete_touches(around):
            return None
        part = around if self.complete.contains(around) else ground.polygons_of(self.complete.intersection(around))
        return None if part.is_empty else ground.to_geojson(self.mosaic.to_lonlat(part))
