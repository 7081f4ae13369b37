"""Whether two images show the same pixels: one turn, scale and shift must fit their points, and then their detail."""

from dataclasses import dataclass

import cv2
import numpy as np

from geoexam.qc.leakage.features import distances

_MOST_BITS = 36
_LEAST_POINTS = 5
_SCALES = (0.2, 5)
_LEAST_SHARED_PX = 32**2
_LEAST_LIKENESS = 0.6
_DETAIL_PX = (1.0, 3.0)


@dataclass(frozen=True)
class Alignment:
    matrix: np.ndarray
    """From the pixels of one image to those of the other."""
    points: int

    @property
    def scale(self) -> float:
        return float(np.hypot(*self.matrix[0, :2]))


def fit_points(
    points: np.ndarray, codes: np.ndarray, other_points: np.ndarray, other_codes: np.ndarray
) -> Alignment | None:
    apart = distances(codes[:, None], other_codes[None])
    nearest, rows = apart.argmin(axis=1), np.arange(len(codes))
    paired = rows[(apart[rows, nearest] <= _MOST_BITS) & (apart.argmin(axis=0)[nearest] == rows)]
    paired = paired[np.argsort(apart[paired, nearest[paired]], kind="stable")[:60]]
    if len(paired) < _LEAST_POINTS:
        return None
    source, target = points[paired], other_points[nearest[paired]].astype(np.float32)
    matrix, agree = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=2, maxIters=500)
    if matrix is None:
        return None
    # SIFT gives one spot several times, with other directions. Such repeats are no further proof.
    spots = min(len({*map(tuple, (side[agree.ravel() > 0] // 3).tolist())}) for side in (source, target))
    fit = Alignment(matrix, spots)
    return fit if spots >= _LEAST_POINTS and _SCALES[0] <= fit.scale <= _SCALES[1] else None


def detail_agrees(grey: np.ndarray, other: np.ndarray, fit: Alignment) -> bool:
    """Over all that the two share, so that a logo or a row of like houses is not enough."""
    if fit.scale > 1:  # The finer image is brought to the coarser one.
        grey, other, fit = other, grey, Alignment(cv2.invertAffineTransform(fit.matrix), fit.points)
    size = other.shape[::-1]
    smooth = cv2.GaussianBlur(grey, (0, 0), 0.4 / fit.scale)
    moved = cv2.warpAffine(smooth, fit.matrix, size, borderMode=cv2.BORDER_REFLECT)
    shared = cv2.erode(cv2.warpAffine(np.ones_like(grey), fit.matrix, size), np.ones((5, 5), np.uint8)) > 0
    if shared.sum() < _LEAST_SHARED_PX:
        return False
    first, second = (_detail(image)[shared] for image in (moved, other))
    return bool((first * second).sum() > _LEAST_LIKENESS * np.sqrt((first**2).sum() * (second**2).sum()))


def _detail(grey: np.ndarray) -> np.ndarray:
    fine, coarse = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma) for sigma in _DETAIL_PX)
    return np.tanh((fine - coarse) / 6)  # One strong edge, such as a shore, must not outweigh all the rest.
