"""Land cover under a chip, and whether the pixels bear it out."""

from collections.abc import Mapping

import numpy as np

from geoexam.facts import Drop, Facts
from geoexam.geo import indices, quality
from geoexam.geo.chips import Cutout

NAMES = {
    "forest": "forest",
    "cropland": "farmland",
    "grassland": "grassland or scrub",
    "built_up": "built-up land",
    "bare": "bare ground",
    "water": "open water",
    "wetland": "wetland",
    "snow": "snow or ice",
}
ALIKE = (
    {"cropland", "grassland", "bare"},
    {"wetland", "grassland", "cropland"},
    {"wetland", "water"},
    {"wetland", "forest"},
    {"grassland", "forest"},
)
_NDVI = {"forest": (0.45, 1), "built_up": (-0.1, 0.5), "bare": (-0.1, 0.25), "water": (-1, 0.15), "cropland": (0.1, 1)}
"""Where most pixels of a class have to lie. Forest without leaves is not asked about."""
_BRIGHTEST_WATER = 0.1


def masks_of(values: np.ndarray, legend: Mapping[int, str] | None) -> dict[str, np.ndarray]:
    """The pixels of each class that is present."""
    masks: dict[str, np.ndarray] = {}
    for code, name in (legend or {}).items():
        if np.count_nonzero(mask := values == code):
            masks[name] = masks[name] | mask if name in masks else mask
    return dict(sorted(masks.items()))


def ranked(masks: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
    """Classes and their shares of the image, largest first."""
    shares = ((name, int(np.count_nonzero(mask)) / mask.size) for name, mask in masks.items())
    return sorted(shares, key=lambda pair: -pair[1])


def cover_in(facts: Facts, grid: int = 0) -> dict[str, np.ndarray]:
    masks = masks_of(facts.sampled(grid), facts.evidence.grids[grid].legend)
    if sum(share for _, share in ranked(masks)) < 0.95:
        raise Drop("no_label_data")
    return masks


def require_seen(cutout: Cutout, name: str, mask: np.ndarray) -> None:
    """Land cover is mostly a model's output, of a whole year. This day's pixels have to agree with it."""
    if name != "snow" and (cutout.quality == quality.SNOW)[mask].mean() > 0.1:
        raise Drop("under_snow")
    if name not in _NDVI or not indices.has_indices(cutout):
        return
    low, high = _NDVI[name]
    if not indices.is_calibrated(cutout):  # Haze and gain squeeze the index toward zero, or below it.
        low = min(low, 0.1) if low > 0.2 else -1
    ndvi = indices.ndvi(cutout)
    agrees = (low <= ndvi) & (ndvi <= high)
    if name == "water":  # Beaches and tidal flats are often mapped as water, and have as low an index.
        agrees &= (
            cutout.physical("nir") < _BRIGHTEST_WATER if indices.is_calibrated(cutout) else indices.ndwi(cutout) > 0
        )
    if agrees[mask].mean() < (0.5 if name == "built_up" else 0.8):  # Towns have gardens.
        raise Drop("pixels_disagree_with_label")
