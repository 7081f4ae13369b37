"""A surface as two masks: where it surely is, and where it possibly is. Every measure of it is an interval."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

SPOT_STEP_PX = 4
DOT_PX = 3
"""The ground this far around a dot has to be all of one kind."""
FAR = np.iinfo(np.uint16).max


def _morphed(mask: np.ndarray, operation: int, across: int) -> np.ndarray:
    if across <= 1:
        return mask
    across |= 1  # An even kernel has no centre, and would shift the mask.
    # A disc costs its area, and a square only its side.
    shape = cv2.MORPH_ELLIPSE if 3 < across <= 15 else cv2.MORPH_RECT
    kernel = cv2.getStructuringElement(shape, (across, across))
    return cv2.morphologyEx(np.ascontiguousarray(mask).view(np.uint8), operation, kernel).view(bool)


def grown(mask: np.ndarray, by_px: int = 1) -> np.ndarray:
    return _morphed(mask, cv2.MORPH_DILATE, 2 * by_px + 1)


def shrunk(mask: np.ndarray, by_px: int = 1) -> np.ndarray:
    return _morphed(mask, cv2.MORPH_ERODE, 2 * by_px + 1)


def at_least_wide(mask: np.ndarray, across_px: int) -> np.ndarray:
    return _morphed(mask, cv2.MORPH_OPEN, across_px)


def closed(mask: np.ndarray, gap_px: int) -> np.ndarray:
    return _morphed(mask, cv2.MORPH_CLOSE, gap_px)


def parts_of(mask: np.ndarray, diagonally: bool = True) -> tuple[int, np.ndarray]:
    """How many parts there are, counting the rest as one, and the number of each pixel's part; 0 is the rest."""
    return cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8), connectivity=8 if diagonally else 4)


def parts_with(mask: np.ndarray, seeds: np.ndarray, least_px: float = 1) -> np.ndarray:
    """The parts of a mask that hold at least so many pixels of `seeds`."""
    count, parts = parts_of(mask)
    kept = np.bincount(parts[seeds & mask], minlength=count) >= max(1, least_px)
    return kept[parts]


@dataclass(frozen=True, eq=False)
class Mask:
    sure: np.ndarray
    possible: np.ndarray
    """It includes `sure`."""
    reach_px: int = 0
    """How far from a pixel one has to look to judge it. Marks keep that far from the edge of the view."""

    def __invert__(self) -> "Mask":
        return Mask(~self.possible, ~self.sure, self.reach_px)

    def __and__(self, other: "Mask") -> "Mask":
        return Mask(self.sure & other.sure, self.possible & other.possible, max(self.reach_px, other.reach_px))

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(self.sure | other.sure, self.possible | other.possible, max(self.reach_px, other.reach_px))

    def __getitem__(self, where: tuple[slice, slice]) -> "Mask":
        return Mask(self.sure[where], self.possible[where], self.reach_px)

    @property
    def size(self) -> int:
        """In bytes, with what has been measured of it so far."""
        held = (one for own in tuple(vars(self).values()) for one in (own if isinstance(own, tuple) else (own,)))
        return sum(one.size if isinstance(one, Mask) else getattr(one, "nbytes", 0) for one in held)

    @cached_property
    def _sums(self) -> np.ndarray:
        """Integral images of `sure` and `possible`, as the halves of one number, so that one look-up gives both."""
        both = cv2.merge([np.ascontiguousarray(one).view(np.uint8) for one in (self.sure, self.possible)])
        return np.asarray(cv2.integral(both).view(np.int64)[..., 0])

    def counts(self, top: np.ndarray, left: np.ndarray, bottom: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
        """The sure and the possible pixels in each of many boxes."""
        take, top, bottom = self._sums.take, top * self._sums.shape[1], bottom * self._sums.shape[1]
        both = take(bottom + right) - take(top + right) - take(bottom + left) + take(top + left)
        return [both & 0xFFFFFFFF, both >> 32]

    @cached_property
    def under_a_dot(self) -> np.ndarray:
        """Of the square around each pixel that a dot stands for: 0 none is possible, 1 some is, 2 all is sure."""
        kernel = np.ones((2 * DOT_PX + 1,) * 2, np.uint8)
        sure, possible = (np.ascontiguousarray(one).view(np.uint8) for one in (self.sure, self.possible))
        return np.asarray(cv2.erode(sure, kernel) + cv2.dilate(possible, kernel))

    @cached_property
    def distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Whole pixels to the nearest pixel of `possible`, and of `sure`; `FAR` where there is none."""
        return _distances(self.possible), _distances(self.sure)

    @cached_property
    def spots(self) -> np.ndarray:
        """The rows and columns of an even sample of `sure`."""
        return SPOT_STEP_PX * np.argwhere(self.sure[::SPOT_STEP_PX, ::SPOT_STEP_PX])

    @cached_property
    def firm(self) -> "Mask":
        """The same for a dot or a line, which has a width of its own and must not graze an edge."""
        return Mask(shrunk(self.sure), grown(self.possible), self.reach_px)

    @cached_property
    def depth(self) -> np.ndarray:
        """0 well clear of the surface, 1 where it may be or is near, 2 on it, and 3 well inside it."""
        return self.firm.possible.view(np.uint8) + self.sure.view(np.uint8) + shrunk(self.sure, 2).view(np.uint8)


def _distances(mask: np.ndarray) -> np.ndarray:
    field = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.rint(np.minimum(field, FAR, out=field), out=field).astype(np.uint16)
