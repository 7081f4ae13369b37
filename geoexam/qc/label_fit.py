"""Checks, without a model, that a label lies on something: its outline should follow edges in the image."""

import numpy as np
import shapely
from scipy import ndimage

from geoexam.facts import Facts, Truth
from geoexam.geo.indices import brightness
from geoexam.qc.registry import check
from geoexam.shapes import Thing, raster_mask

_SAMPLES = 48
_NEAR_SHARE = 0.16
_FAR_SHARE = 0.8
"""Shifts, as shares of the object's width, that still count as in place, and that are searched for a better fit."""
_BETTER = 1.1
_POINT_CONTRAST = 40


@check
def boxed_labels_follow_edges(facts: Facts, truth: Truth) -> str | None:
    # Where the subject was singled out by its colour, the pixels have confirmed it already.
    things = [thing for thing in facts.boxed.values() if not (thing.is_point or thing.is_box)] if truth.apart else []
    return "label_off_the_object" if any(_fits_better_elsewhere(facts.rgb, thing) for thing in things) else None


@check
def points_lie_on_something(facts: Facts, truth: Truth) -> str | None:
    """A point's size is only assumed, so the pixels have to show something that large, unlike what is around it."""
    for thing in (thing for thing in truth.subjects if thing.is_point):
        centre, radius = thing.outline.centroid, thing.length / 2
        inner = raster_mask(centre.buffer(max(0.7 * radius, facts.rules.min_object_px / 2)), facts.side)
        around = raster_mask(centre.buffer(2.2 * radius).difference(centre.buffer(1.4 * radius)), facts.side)
        if not (inner.any() and around.any()):
            return "point_shows_nothing"
        contrast = np.median(facts.rgb[inner], axis=0) - np.median(facts.rgb[around], axis=0)
        if np.linalg.norm(contrast) < _POINT_CONTRAST:
            return "point_shows_nothing"
    return None


def _fits_better_elsewhere(rgb: np.ndarray, thing: Thing) -> bool:
    step = max(1, int(thing.width / 16))  # Edges are judged at the object's scale, not the sensor's.
    grey = ndimage.uniform_filter(brightness(rgb), step)[::step, ::step] if step > 1 else brightness(rgb)
    down, across = np.gradient(grey)
    along = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    points, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(thing.outline.boundary, at, normalized=True)) / step
        for at in (along, along + 0.001)
    )
    tangents = (ahead - points) / np.maximum(np.linalg.norm(ahead - points, axis=1, keepdims=True), 1e-9)
    reach = int(_FAR_SHARE * thing.width / step)
    shifts = np.arange(-reach, reach + 1)[:, None]
    columns, rows = (np.clip((points[:, axis] + shifts).astype(int), 0, len(grey) - 1) for axis in (0, 1))
    at = rows * len(grey) + columns[:, None]
    crossing = down.take(at) * tangents[:, 0]
    crossing -= across.take(at) * tangents[:, 1]
    # The root keeps one strong edge, such as a shadow's, from outweighing an outline that fits all round.
    strength = np.sqrt(np.abs(crossing, out=crossing), out=crossing).mean(axis=2)
    in_place = np.sqrt(shifts**2 + shifts.T**2) <= max(1.5, _NEAR_SHARE * thing.width / step)
    return bool(strength.max() > _BETTER * strength[in_place].max())
