"""The measured facts that a writer is given, and that its claims are held to."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from geoexam.geo import indices, quality
from geoexam.geo.chips import Cutout
from geoexam.io.text import slug
from geoexam.programs.masks import Mask

VISIBLE_STEP = 45
"""A distance between two displayed colours."""
_ALONG = {"": (0, 1), "first": (0, 0.5), "second": (0.5, 1), "middle": (0.25, 0.75)}
_PARTS = {
    "top": ("first", ""),
    "bottom": ("second", ""),
    "left": ("", "first"),
    "right": ("", "second"),
    "top_left": ("first", "first"),
    "top_right": ("first", "second"),
    "bottom_left": ("second", "first"),
    "bottom_right": ("second", "second"),
    "centre": ("middle", "middle"),
}
"""Of a view: the rows and the columns of each."""


@dataclass(frozen=True)
class Measure:
    name: str
    value: float
    meaning: str
    tolerance: float = 5
    """How far outside a claimed range the value may lie."""
    most: float | None = None
    """For an interval, which then starts at `value`."""
    is_told: bool = True
    """If not, the writer has to claim it by eye, and cannot copy it."""

    def __str__(self) -> str:
        if self.most is not None:
            return f"{self.name} = {self.value:g} to {self.most:g}%"
        return f"{self.name} = {self.value:.10g} ({self.meaning})"

    def allows(self, least: float, most: float) -> tuple[bool, bool]:
        """Whether it surely lies in a range, and whether it possibly does."""
        low, high = self.value, self.value if self.most is None else self.most
        least, most = least - self.tolerance, most + self.tolerance
        return least <= low and high <= most, least <= high and low <= most


def of_mask(name: str, mask: Mask) -> Iterator[Measure]:
    """Its share of the view, from the sure to the possible; and of each part of the view."""

    def measure(name: str, part: Mask, is_told: bool) -> Measure:
        low, high = math.floor(100 * part.sure.mean()), math.ceil(100 * part.possible.mean())
        return Measure(name, low, "", 2, high, is_told)

    yield measure(name, mask, True)
    for part, spans in _PARTS.items():
        rows, columns = (
            slice(*(round(end * extent) for end in _ALONG[span]))
            for span, extent in zip(spans, mask.sure.shape, strict=True)
        )
        yield measure(f"{name}_{part}", mask[rows, columns], False)


def of_pixels(cutout: Cutout, view: str) -> Iterator[Measure]:
    """By one threshold each. Accounts are still told these, since other words would void their paid replies."""
    if indices.has_indices(cutout) and indices.is_calibrated(cutout):
        yield _share(f"green_{view}", indices.ndvi(cutout) > 0.5, "% in green leaf")
        # The index misses narrow and shaded water, so none found is not stated as none.
        if (water := (indices.ndwi(cutout) > 0) & (cutout.quality != quality.SNOW)).mean() > 0.01:
            yield _share(f"water_{view}", water, "% wide open water; rivers may be missed", 10)
    elif indices.has_indices(cutout):
        meaning = "% in green leaf; uncalibrated, so rough and not comparable between dates"
        yield _share(f"green_{view}", indices.ndvi(cutout) > 0.2, meaning, 15)
    if (snow := cutout.quality == quality.SNOW).mean() > 0.01:
        yield _share(f"snow_{view}", snow, "% under snow")


def of_change(before: np.ndarray, after: np.ndarray, name: str) -> Measure:
    meaning = "% that looks different, beyond any shift that the whole image shares"
    return _share(f"changed_{name}", indices.colour_shift(before, after) > VISIBLE_STEP, meaning, 10)


def of_elevation(metres: np.ndarray) -> Iterator[Measure]:
    low, high, half = float(np.nanmin(metres)), float(np.nanmax(metres)), len(metres) // 2
    slack = max(2, (high - low) / 10)
    yield Measure("lowest_m", round(low), "the lowest ground", slack)
    yield Measure("highest_m", round(high), "the highest ground", slack)
    halves = {
        "top_above_bottom": (metres[:half], metres[half:]),
        "left_above_right": (metres[:, :half], metres[:, half:]),
    }
    for name, (one, other) in halves.items():
        rise = round(float(np.nanmean(one) - np.nanmean(other)))
        yield Measure(f"{name}_m", rise, "the difference in mean height of the two halves", slack)


def of_classes(masks: Mapping[str, np.ndarray], theme: str, view: str) -> Iterator[Measure]:
    for name, mask in masks.items():
        yield _share(f"{theme}_{slug(name).replace('-', '_')}_{view}", mask, f"% mapped as {name.replace('_', ' ')}")


def of_objects(counts: Mapping[str, int], view: str) -> Iterator[Measure]:
    for name, count in sorted(counts.items()):
        meaning = f"how many {name.replace('_', ' ')} objects are mapped; there may be more"
        yield Measure(f"count_{slug(name).replace('-', '_')}_{view}", count, meaning, count / 5)


def _share(name: str, mask: np.ndarray, meaning: str, tolerance: float = 5) -> Measure:
    return Measure(name, round(100 * float(mask.mean())), meaning, tolerance)
