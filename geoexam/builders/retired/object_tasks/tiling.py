"""Chooses the few windows of a city that are worth encoding."""

import math
from collections.abc import Iterator

import numpy as np
import shapely

from geoexam.builders.objects import Objects
from geoexam.geo import quality
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import digest

_SIDES = (256, 512, 1024)
_OBJECTS_ACROSS = 10
"""The model draws masks on a grid of 256, so a typical object gets at least a dozen of its cells."""
_UNLABELLED_M = 70


def over_labels(objects: Objects) -> Iterator[Window]:
    """Each window holds the most objects that no earlier one holds. Those in complete labels count for more."""
    worth = objects.large * (1 + 3 * objects.vouched)
    windows = _overlapping(objects.mosaic, _OBJECTS_ACROSS * objects.typical_length)
    held = [objects.tree.query(window.box, "contains") for window in windows]
    while held and worth[held[best := int(np.argmax([worth[indexes].sum() for indexes in held]))]].any():
        yield windows[best]
        worth[held[best]] = 0


def over_ground(mosaic: Mosaic) -> list[Window]:
    """Windows in no special order, each mostly on ground that no earlier one covers."""
    chosen: list[Window] = []
    for window in sorted(_overlapping(mosaic, _UNLABELLED_M / mosaic.plan.gsd_m), key=lambda one: digest(one.bounds)):
        if window.box.intersection(covered_by(chosen)).area < window.box.area / 2:
            chosen.append(window)
    return chosen


def _overlapping(mosaic: Mosaic, least_px: float) -> list[Window]:
    """Windows over a whole mosaic, overlapping so that few objects are cut in all of them, less the mostly hidden."""
    plan = mosaic.plan
    side = min(next((side for side in _SIDES if side >= least_px), _SIDES[-1]), plan.width, plan.height)
    rows, columns = (
        np.linspace(0, extent - side, math.ceil((extent - side) / (0.88 * side)) + 1).round().astype(int).tolist()
        for extent in (plan.height, plan.width)
    )
    windows = (Window(mosaic, column, row, side) for row in rows for column in columns)
    return [window for window in windows if (window.quality[::8, ::8] >= quality.CLOUD).mean() < 0.5]


def covered_by(windows: list[Window]) -> shapely.Geometry:
    return shapely.union_all([window.box for window in windows])
