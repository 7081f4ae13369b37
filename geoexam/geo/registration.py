"""Measures how far apart two pictures of the same ground lie."""

import cv2
import numpy as np

_MOST_SIDE_PX, _LEAST_SIDE_PX, _REACH_PX = 768, 48, 32
_PEAK_PX = 3
_LEAST_LEAD = 1.5
"""How many times as well as any other shift the best must fit."""


def shift_between(one: np.ndarray, other: np.ndarray, seen: np.ndarray) -> tuple[float, float] | None:
    """The columns and rows by which the ground in `other` lies right of and below that in `one`, up to 32.

    Edges are matched, since a field that was dark may now be bright. Only pixels that are `seen` have a say.
    None where no one shift stands out, as on open water.
    """
    if min(seen.shape) < _LEAST_SIDE_PX:
        return None
    middle = tuple(slice(max(0, (extent - _MOST_SIDE_PX) // 2), (extent + _MOST_SIDE_PX) // 2) for extent in seen.shape)
    inside = cv2.erode(seen[middle].astype(np.uint8), np.ones((9, 9), np.uint8))
    first, second = (_edges(picture[middle]) * inside for picture in (one, other))
    reach = min(_REACH_PX, min(inside.shape) // 6)
    fit = cv2.matchTemplate(second, first[reach:-reach, reach:-reach], cv2.TM_CCORR)
    row, column = (int(place) for place in np.unravel_index(fit.argmax(), fit.shape))
    rivals = fit.copy()
    rivals[max(0, row - _PEAK_PX) : row + _PEAK_PX + 1, max(0, column - _PEAK_PX) : column + _PEAK_PX + 1] = 0
    if not (0 < row < 2 * reach and 0 < column < 2 * reach) or fit[row, column] <= _LEAST_LEAD * rivals.max():
        return None
    across, down = _summit(*fit[row, column - 1 : column + 2]), _summit(*fit[row - 1 : row + 2, column])
    return column - reach + across, row - reach + down


def _edges(picture: np.ndarray) -> np.ndarray:
    """How much more of an edge each pixel is than those around it. The root keeps one bright roof from deciding."""
    values = np.nan_to_num(picture.astype(np.float32))
    strength = np.sqrt(np.hypot(cv2.Sobel(values, cv2.CV_32F, 1, 0), cv2.Sobel(values, cv2.CV_32F, 0, 1)))
    return np.asarray(strength - cv2.blur(strength, (7, 7)))


def _summit(before: float, at: float, after: float) -> float:
    """Where a parabola through three neighbours peaks, from the middle one."""
    return float((before - after) / (2 * (before - 2 * at + after)))
