"""Chooses the tiles of a city that the model sees, and has it outline all that it can in them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from geoexam.builders.model_assisted.model import Prompt, Segment, Tile
from geoexam.geo import quality
from geoexam.sources.mosaic.windows import Mosaic, Window

_FINEST_M = 0.25
"""Finer imagery is given to the model as it is, and coarser at twice its size."""
_POINTS_ACROSS, _STRIDE = 24, 7 / 8


@dataclass(frozen=True, eq=False)
class Found:
    """One mask of one prompt."""

    tile: Tile
    prompt: Prompt
    mask: Segment

    @cached_property
    def outline(self) -> shapely.Polygon:
        """In columns and rows of the mosaic. Empty where the model found nothing, or ground without an end."""
        return self.tile.outline(self.mask)

    @property
    def is_whole(self) -> bool:
        """Whether it is one piece with no holes, clear of its tile's edge."""
        is_solid = self.mask.solidity >= 0.9 and self.outline.is_valid
        return bool(is_solid and self.tile.window.grown(-2).contains(self.outline))

    @property
    def call(self) -> dict[str, Any]:
        prompt = {"point" if len(self.prompt) == 2 else "box": list(self.prompt)}
        return {**described(self.tile), "prompt": prompt, "score": self.mask.score}


def described(tile: Tile) -> dict[str, Any]:
    """For provenance: the model, and the image that it saw."""
    window = tile.window
    image = {"crs": window.mosaic.plan.crs, "bounds": list(window.bounds), "side_px": window.side}
    return {**tile.weights.described, "image": image}


def windows_on(mosaic: Mosaic) -> list[Window]:
    """From the top left, overlapping so that few objects are cut in all of them, less the mostly hidden."""
    plan = mosaic.plan
    usual, room = 1024 if plan.gsd_m < _FINEST_M else 512, min(plan.width, plan.height)
    side = room if room < 1.25 * usual else usual
    rows, columns = (
        np.linspace(0, extent - side, math.ceil((extent - side) / (_STRIDE * side) - 0.15) + 1).round().astype(int)
        for extent in (plan.height, plan.width)
    )
    windows = (Window(mosaic, column, row, side) for row in rows.tolist() for column in columns.tolist())
    return [window for window in windows if (window.quality[::8, ::8] >= quality.CLOUD).mean() < 0.5]


def masks_of(tile: Tile, prompts: Sequence[Prompt]) -> list[list[Found]]:
    found = zip(prompts, tile.segment_nearby(prompts), strict=True)
    return [[Found(tile, prompt, mask) for mask in masks] for prompt, masks in found]


def surveyed(tile: Tile) -> list[list[Found]]:
    """The masks of each point of a grid: of a part, of a whole and of a group, where the model sees all three."""
    window = tile.window
    steps = ((np.arange(_POINTS_ACROSS) + 0.5) * window.side / _POINTS_ACROSS).astype(int).tolist()
    return masks_of(tile, [(x, y) for y in steps for x in steps if window.quality[y, x] < quality.CLOUD])


def iou(one: Any, other: Any) -> Any:
    shared = shapely.area(shapely.intersection(one, other))
    return shared / np.maximum(shapely.area(one) + shapely.area(other) - shared, 1e-9)
