"""How two of a user's layers of one place stand to each other: a correction, a contradiction, or two dates."""

import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.io.text import counted
from geoexam.prompts import Vocabulary
from geoexam.records import Layer, Scene
from geoexam.sources.snapshots import Feature, read_features, snapshot, without_repeats
from geoexam.store import digest
from geoexam.workspace import Workspace

OTHER_FIXES = (
    "If they are of two dates, give each its own --date, and date the imagery too. "
    "If each is complete on its own ground or for its own class, say so with --area or --class."
)
_MOST = 0.5
_SAME_GROUND = 0.8
_EDGE_DEG = 2e-6
"""An object this near the edge of a tile may have been cut there."""


def dated_name(layer: Layer) -> str:
    """Singles out one date of a file that was added for several."""
    return f"{layer.name}@{layer.date or 'undated'}"


def removal_of(layer: Layer, city_id: str) -> str:
    return f"`geoexam sources remove {shlex.quote(dated_name(layer))} --city {city_id}`"


def doubt_about(one: Layer, other: Layer, city_id: str) -> str:
    return (
        f"{dated_name(one)} and {dated_name(other)} label the same things, and both are kept. If one corrects the "
        f"other, take the wrong one out, with {removal_of(one, city_id)} or {removal_of(other, city_id)}."
    )


def is_empty(layer: Layer) -> bool:
    """All such layers have one digest, whatever they say is absent and where."""
    return layer.digest == digest(snapshot([]))


def overlapping_pairs(layers: Sequence[Layer]) -> Iterator[tuple[Layer, Layer]]:
    extents = np.array([ground.area_of(layer.extent) for layer in layers], object)
    for one, other in sorted(shapely.STRtree(extents).query(extents).T.tolist()):
        if one < other and layers[one].theme == layers[other].theme:
            yield layers[one], layers[other]


class LayerComparer:
    """Judges by a city's own imagery, since two dates of labels are a series only if images tell them apart."""

    def __init__(self, workspace: Workspace, scenes: Sequence[Scene], vocabulary: Vocabulary) -> None:
        self._root, self._vocabulary = workspace.root, vocabulary
        self._max_gap_days = workspace.settings.rules.max_label_gap_days
        self._imagery = [(ground.area_of(scene.footprint), scene.datetime) for scene in scenes]

    def replaces(self, layer: Layer, earlier: Layer, is_same_path: bool) -> bool:
        if layer.digest == earlier.digest and earlier.date in (None, layer.date) and not is_empty(layer):
            return True
        if layer.name != earlier.name or not self.is_same_subject(layer, earlier):
            return False
        return layer.date == earlier.date or (is_same_path and not self._is_series(layer, earlier))

    def contradiction(self, one: Layer, other: Layer) -> str | None:
        """How two layers that each claim to say all about the same ground and time disagree, if they do."""
        if one.theme != other.theme or one.digest == other.digest or not self._is_same_time(one, other):
            return None
        if one.is_raster and other.is_raster:
            return "their values differ" if _shares(one, other)[1] > _SAME_GROUND else None
        if not (one.complete and other.complete) or one.is_raster or other.is_raster:
            return None
        first, second = ground.area_of(one.complete), ground.area_of(other.complete)
        shared = first.intersection(second).buffer(-_EDGE_DEG)
        # Deleting an object at the edge shrinks a file's hull, which must not hide that it is gone.
        is_whole = ground.shares(first, second)[1] > _SAME_GROUND and self._is_hull(one) and self._is_hull(other)
        unmatched = [] if shared.is_empty else self._unmatched(one, other)
        differing = sum(is_whole or shared.contains(ground.unwrap(feature.geometry)) for feature in unmatched)
        return f"{counted(differing, 'object')} in only one of them" if differing else None

    def may_be_correction(self, one: Layer, other: Layer) -> bool:
        """For a pair that is kept, whether its owner should be asked."""
        if not self.is_same_subject(one, other) or self._is_series(one, other):
            return False
        if not self._is_same_time(one, other):
            return bool(self._imagery)
        if one.is_raster or other.is_raster or one.digest == other.digest:
            return False
        total = len(self._features(one, other)) + len(self._features(other, one))
        return len(self._unmatched(one, other)) < _MOST * total

    def is_same_subject(self, one: Layer, other: Layer) -> bool:
        shares_a_class = not one.classes or bool(self._nouns(one) & self._nouns(other))
        return one.theme == other.theme and shares_a_class and _shares(one, other)[0] > _MOST

    def _is_same_time(self, one: Layer, other: Layer) -> bool:
        """By their own dates, or because some image would take both."""
        is_near = (dates.gap_days(one.date, other.date) or 0) <= self._max_gap_days
        is_tied = (
            dates.gap_days(one.date, when) == dates.gap_days(other.date, when) if when else is_near
            for when in self._imagery_dates(one, other)
        )
        return (dates.may_coincide(one.date, other.date) or any(is_tied)) and not self._is_series(one, other)

    def _is_series(self, one: Layer, other: Layer) -> bool:
        """Whether each is the nearer in date for some image."""
        nearer = set()
        for when in self._imagery_dates(one, other):
            first, second = dates.gap_days(one.date, when), dates.gap_days(other.date, when)
            if first is not None and second is not None and first != second:
                nearer |= {first < second} if min(first, second) <= self._max_gap_days else set()
        return len(nearer) == 2

    def _imagery_dates(self, one: Layer, other: Layer) -> set[str | None]:
        shared = ground.area_of(one.extent).intersection(ground.area_of(other.extent))
        return {when for outline, when in self._imagery if outline.intersects(shared)}

    def _nouns(self, layer: Layer) -> set[str]:
        return {self._vocabulary[name].noun for name in layer.classes}

    def _features(self, layer: Layer, other: Layer) -> list[Feature]:
        """Those of the classes that both have, each spelt one way."""
        nouns = {name: self._vocabulary[name].noun for name in layer.classes}
        shared = self._nouns(other).intersection(nouns.values())
        return [
            Feature(nouns[one.label_class], one.geometry, one.tags)
            for one in (_read(self._root, layer.model_dump_json()) if shared else ())
            if nouns[one.label_class] in shared
        ]

    def _unmatched(self, one: Layer, other: Layer) -> list[Feature]:
        """Of each layer, the features that would be added to the other's."""
        both = [self._features(one, other), self._features(other, one)]
        return [feature for pair in (both, both[::-1]) for feature in without_repeats(pair)[1]]

    def _is_hull(self, layer: Layer) -> bool:
        """Whether its ground is only that of its objects, and was not drawn."""
        outlines = [feature.geometry for feature in _read(self._root, layer.model_dump_json())]
        hull = ground.unwrap(shapely.GeometryCollection(outlines)).convex_hull
        return ground.shares(hull, ground.area_of(layer.complete or layer.extent))[1] > 0.999


@lru_cache(maxsize=4)
def _read(root: Path, layer_json: str) -> list[Feature]:
    return read_features(root, Layer.model_validate_json(layer_json))


def _shares(one: Layer, other: Layer) -> tuple[float, float]:
    return ground.shares(ground.area_of(one.extent), ground.area_of(other.extent))
