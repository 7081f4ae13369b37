"""Turns a label's box or point into a mask that fits the pixels, and measures how well the two agree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from geoexam.builders.model_assisted.model import Prompt, Segment, Tile
from geoexam.builders.objects import Objects

_MIN_SOLIDITY = 0.9
_POINT_AREAS = (0.2, 5)
"""The least and most that a point's mask may cover, as multiples of the area assumed for its class."""
_MIN_POINT_SCORE = 0.7
_MAX_OFF_CENTRE = 0.5
"""How far a point may be from the centre of its mask, in radii."""


@dataclass(frozen=True, eq=False)
class Fit:
    tile: Tile
    prompt: Prompt
    mask: Segment
    agreement: float
    """The IoU of mask and footprint. For a point, 1 if the mask can be its object and 0 if not."""

    @cached_property
    def outline(self) -> shapely.Polygon:
        return self.tile.outline(self.mask)

    @property
    def is_one_piece(self) -> bool:
        return self.mask.solidity >= _MIN_SOLIDITY and self.outline.is_valid

    @property
    def call(self) -> dict[str, Any]:
        prompt = {"point" if len(self.prompt) == 2 else "box": list(self.prompt)}
        return {**describe(self.tile), "prompt": prompt, "score": self.mask.score}


def describe(tile: Tile) -> dict[str, Any]:
    """For provenance: the model, and the image that it saw."""
    window = tile.window
    image = {"crs": window.mosaic.plan.crs, "bounds": list(window.bounds), "side_px": window.side}
    return {**tile.weights.described, "image": image}


def iou(one: shapely.Geometry, other: shapely.Geometry) -> float:
    shared = shapely.make_valid(one).intersection(other).area
    return float(shared / (one.area + other.area - shared))


def fit_labels(objects: Objects, tiles: Sequence[Tile]) -> dict[int, Fit]:
    """By index, each object that is large enough and whole in a tile. It is prompted in the one where it is deepest."""
    by_tile = defaultdict(list)
    for index in np.flatnonzero(objects.large).tolist():
        outline = objects.outlines[index]
        if holding := [tile for tile in tiles if tile.window.box.contains(outline)]:
            by_tile[max(holding, key=lambda tile: tile.window.box.exterior.distance(outline))].append(index)
    fits = {}
    for tile, indexes in by_tile.items():
        prompts = [_prompt(objects, index, tile) for index in indexes]
        for index, prompt, masks in zip(indexes, prompts, tile.segment(prompts), strict=True):
            choices = (Fit(tile, prompt, mask, _agreement(objects, index, tile, mask)) for mask in masks)
            fits[index] = max(choices, key=lambda fit: (fit.agreement, fit.mask.score))
    return fits


def _prompt(objects: Objects, index: int, tile: Tile) -> Prompt:
    thing = objects.things[index]
    place = np.reshape(thing.centre if thing.is_point else thing.outline.bounds, (-1, 2))
    return tuple(np.rint(place - [tile.window.column, tile.window.row]).astype(int).ravel().tolist())


def _agreement(objects: Objects, index: int, tile: Tile, mask: Segment) -> float:
    thing, outline = objects.things[index], tile.outline(mask)
    if not thing.is_point:
        return iou(outline, thing.outline)
    if mask.score < _MIN_POINT_SCORE or not _POINT_AREAS[0] <= outline.area / thing.outline.area <= _POINT_AREAS[1]:
        return 0
    held = [other for other in objects.near(outline) if outline.contains(objects.outlines[other].centroid)]
    is_central = outline.centroid.distance(thing.outline.centroid) <= _MAX_OFF_CENTRE * (outline.area / np.pi) ** 0.5
    return float(held == [index] and is_central and tile.window.box.buffer(-1).contains(outline))
