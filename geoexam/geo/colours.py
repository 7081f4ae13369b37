"""Colour names for displayed pixels.

Each name has a core, where nobody would call the colour anything else, and a wider reach, where somebody might
call it that. A key is taken from the core; a rival is looked for in the reach.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image


class Range(NamedTuple):
    hue: tuple[float, float]
    saturation: tuple[float, float]
    value: tuple[float, float]


_ANY_HUE = (0, 360)
CORE = {
    "red": Range((342, 12), (0.42, 1), (0.45, 1)),
    "orange": Range((20, 36), (0.6, 1), (0.78, 1)),
    "yellow": Range((47, 62), (0.5, 1), (0.75, 1)),
    "green": Range((95, 165), (0.35, 1), (0.3, 1)),
    "blue": Range((197, 235), (0.42, 1), (0.42, 1)),
    "white": Range(_ANY_HUE, (0, 0.1), (0.86, 1)),
    "grey": Range(_ANY_HUE, (0, 0.11), (0.33, 0.68)),
    "black": Range(_ANY_HUE, (0, 0.4), (0, 0.17)),
}
REACH = {
    "red": Range((320, 20), (0.28, 1), (0.3, 1)),
    "orange": Range((10, 45), (0.42, 1), (0.55, 1)),
    "yellow": Range((38, 70), (0.36, 1), (0.6, 1)),
    "blue": Range((180, 255), (0.27, 1), (0.38, 1)),
}
"""Only colours that stand out from open ground can single an object out."""
ALIKE = ({"red", "orange"}, {"orange", "yellow"}, {"grey", "black"}, {"grey", "white"})
"""Pairs that light and shade can turn into one another, so that they are never set against each other."""
_PALE_BLUE = Range((195, 240), (0.17, 1), (0.56, 1))
"""Sheet metal under a blue sky, which some would call blue and others grey."""
_MAJORITY = 0.72
_HSV_UNITS = np.array([360 / 255, 1 / 255, 1 / 255], np.float32).reshape(3, 1, 1)


def to_hsv(rgb: np.ndarray) -> np.ndarray:
    """Hue in degrees, then saturation and value from 0 to 1, along the last axis of an image."""
    planes = np.asarray(Image.fromarray(rgb).convert("HSV")).transpose(2, 0, 1).astype(np.float32, order="C")
    planes *= _HSV_UNITS  # Each is kept in one piece, which makes this and `within` several times as fast.
    return planes.transpose(1, 2, 0)


def within(hsv: np.ndarray, limits: Range) -> np.ndarray:
    hue, saturation, value = hsv[..., 0], hsv[..., 1], hsv[..., 2]
    first, last = limits.hue
    in_hue = (hue >= first) & (hue <= last) if first < last else (hue >= first) | (hue <= last)
    in_saturation = (saturation >= limits.saturation[0]) & (saturation <= limits.saturation[1] + 1e-6)
    return in_hue & in_saturation & (value >= limits.value[0]) & (value <= limits.value[1] + 1e-6)


def name_of(hsv: np.ndarray) -> str | None:
    """The colour of a list of pixels, or None if they are mixed or lie between two names."""
    shares = ((name, np.count_nonzero(within(hsv, core)) / (hsv.size // 3)) for name, core in CORE.items())
    return next((name for name, share in shares if share >= _MAJORITY), None)


def tinted(hsv: np.ndarray, name: str) -> np.ndarray:
    """The pixels of an image that might be called `name`, less lone ones."""
    near = _in_reach(hsv, name)
    blocks = near[:-1, :-1] & near[1:, :-1] & near[:-1, 1:] & near[1:, 1:]
    padded = np.zeros(np.add(near.shape, 1), bool)
    padded[1:-1, 1:-1] = blocks
    return padded[:-1, :-1] | padded[1:, :-1] | padded[:-1, 1:] | padded[1:, 1:]


def roughly_tinted(channels: Sequence[np.ndarray], name: str) -> np.ndarray:
    """As `tinted` with its lone pixels, from six bits of each channel: quick enough for a mosaic, and for no key."""
    red, green, blue = (channel >> 2 for channel in channels)
    return _reach_table(name).take(red.astype(np.uint32) << 12 | green.astype(np.uint16) << 6 | blue)


@cache
def _reach_table(name: str) -> np.ndarray:
    middles = np.indices((64, 64, 64), np.uint8).reshape(3, 512, 512) * 4 + 2
    return _in_reach(to_hsv(np.dstack(tuple(middles))), name).ravel()


def _in_reach(hsv: np.ndarray, name: str) -> np.ndarray:
    near = within(hsv, REACH[name])
    return near | within(hsv, _PALE_BLUE) if name == "blue" else near
