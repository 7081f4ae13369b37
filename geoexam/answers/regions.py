"""Boxes and masks: reading them from replies, and their overlap with a key."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from geoexam.answers.box_notations import written_boxes
from geoexam.answers.items import Box, Point, Size, bounds_of, corners_of
from geoexam.answers.replies import number_lists
from geoexam.io import limits
from geoexam.io.paths import file_inside
from geoexam.settings.scoring import BoxOrder, BoxScale

RIGHT_ABOVE_IOU = 0.5
_MASK_FORMATS = ("PNG", "TIFF", "BMP", "JPEG", "WEBP", "GIF")
"""Pillow hands some others to outside programs."""
_OVERSHOOT = 1.5
"""A point this far out, in image widths, is on another scale than the one that was set."""


def box_in(reply: str, scale: BoxScale, size: Size | None, order: BoxOrder = "auto") -> tuple[Point, ...] | None:
    """The corners, from 0 to 1, of the one box in a reply. What is left to `auto`, the reply's notation decides."""
    boxes = written_boxes(reply)
    if len(boxes) != 1 or len((box := next(iter(boxes))).numbers) not in (4, 8):
        return None
    numbers = _x_first(box.numbers, box.order if order == "auto" or box.is_labelled else order)
    if not (points := _points(numbers, box.scale if scale == "auto" else scale, size)):
        return None
    if len(points) == 4:
        return points if shapely.Polygon(points).is_valid else None  # Two boxes in a row cross themselves.
    corners = corners_of((*points[0], *points[1]))
    if not box.degrees % 180:
        return corners
    turned = affinity.rotate(shapely.MultiPoint(corners), box.degrees % 180)
    return tuple((point.x, point.y) for point in turned.geoms)


def _x_first(numbers: Sequence[float], order: BoxOrder) -> Sequence[float]:
    if order == "yxyx":
        return [number for y, x in zip(numbers[::2], numbers[1::2], strict=True) for number in (x, y)]
    if order == "xywh" and len(numbers) == 4:
        x, y, width, height = numbers
        return x, y, x + width, y + height
    return numbers


def box_iou(corners: Sequence[Point], key: Sequence[Point]) -> float:
    (left, top, right, bottom), (x1, y1, x2, y2) = bounds_of(corners), bounds_of(key)
    if right <= x1 or x2 <= left or bottom <= y1 or y2 <= top:
        return 0.0
    first, second = (shapely.multipoints(points).convex_hull for points in (corners, key))
    shared = first.intersection(second).area
    return shared / (first.area + second.area - shared) if shared else 0.0


def _points(numbers: Sequence[float], scale: BoxScale, size: Size | None) -> tuple[Point, ...] | None:
    if scale == "pixels":
        if size is None:
            return None
        across, down = size
    else:
        across = down = (1000 if max(numbers) > _OVERSHOOT else 1) if scale == "auto" else scale
    points = tuple((x / across, y / down) for x, y in zip(numbers[::2], numbers[1::2], strict=True))
    return (
        points
        if all(math.isfinite(value) and abs(value) <= _OVERSHOOT for point in points for value in point)
        else None
    )


def read_mask(source: Path | IO[bytes], size: Size | None = None) -> np.ndarray | None:
    """True where the image is neither black nor transparent; None if it is no image."""
    try:
        with Image.open(source, formats=_MASK_FORMATS) as opened:
            image = opened.resize(size, Image.Resampling.NEAREST) if size else opened
            # White may come first in a palette. With no colours in it, the indices are all there is.
            if image.mode == "P" and any(image.getpalette() or ()):
                image = image.convert("RGBA")
            values = np.atleast_3d(np.asarray(image))
            has_alpha = image.mode in ("LA", "RGBA")
            if opened.format == "JPEG":  # Its ringing would count as part of the mask.
                values = values > 127
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    colours = values[..., :-1] * (values[..., -1:] > 0) if has_alpha else values
    return colours.max(axis=2) > 0


def mask_in(reply: str, folder: Path, scale: BoxScale, size: Size) -> np.ndarray | None:
    """From a `data:` URL, the path of an image under `folder`, or outlines."""
    text = reply.strip()
    if text.startswith("data:image/"):
        try:
            return read_mask(io.BytesIO(base64.b64decode(text.partition(",")[2])), size)
        except ValueError:
            return None
    if text.lower().endswith((".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")):
        # A reply is a model's text, so it may not name a file elsewhere on the machine.
        path = file_inside(folder, text.replace("\\", "/"))
        return read_mask(path, size) if path else None
    runs = {tuple(run) for run in number_lists(reply) if len(run) >= 6 and len(run) % 2 == 0}
    if not 0 < len(runs) <= limits.MASK_OUTLINES.most or None in (
        outlines := [_points(run, scale, size) for run in runs]
    ):
        return None
    mask = np.zeros(size[::-1], bool)
    for outline in outlines:
        _fill(mask, np.array(outline))
    return mask


def _fill(mask: np.ndarray, points: np.ndarray) -> None:
    """Sets the pixels whose centres have an odd number of the outline's edges to their left."""
    height, width = mask.shape
    (x1, y1), (x2, y2) = ((ends * (width, height) - 0.5).T for ends in (points, np.roll(points, 1, axis=0)))
    top, bottom = np.ceil([y1.min(), y1.max()]).clip(0, height).astype(int)
    ys = np.arange(top, bottom)
    edges, rows = np.nonzero((y1[:, None] <= ys) != (y2[:, None] <= ys))
    crossings = x1[edges] + (ys[rows] - y1[edges]) * (x2 - x1)[edges] / (y2 - y1)[edges]
    turns = np.zeros((len(ys), width + 1), bool)
    np.logical_xor.at(turns, (rows, np.ceil(crossings).clip(0, width).astype(int)), True)
    mask[top:bottom] |= np.logical_xor.accumulate(turns, axis=1)[:, :width]


def mask_iou(mask: np.ndarray, key: np.ndarray) -> float:
    either = np.count_nonzero(mask | key)
    return np.count_nonzero(mask & key) / either if either else 1.0


def mask_bounds(mask: np.ndarray) -> Box | None:
    """From 0 to 1; None if it is empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return None
    height, width = mask.shape
    return columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height
