"""Spectral indices of a chip."""

from functools import reduce

import numpy as np

from geoexam.geo.chips import Cutout


def _contrast(cutout: Cutout, high: str, low: str) -> np.ndarray:
    one, other = (np.maximum(cutout.physical(role), 0) for role in (high, low))
    return (one - other) / np.maximum(one + other, 1e-9)


def has_indices(cutout: Cutout) -> bool:
    return {"nir", "red", "green"} <= set(cutout.chip.bands)


def is_calibrated(cutout: Cutout) -> bool:
    return cutout.chip.scales[cutout.chip.bands.index("nir")] is not None


def ndvi(cutout: Cutout) -> np.ndarray:
    """High for green leaves."""
    return _contrast(cutout, "nir", "red")


def ndwi(cutout: Cutout) -> np.ndarray:
    """Above zero for open water."""
    return _contrast(cutout, "green", "nir")


def nbr(cutout: Cutout) -> np.ndarray | None:
    """Falls where vegetation has burnt. None without a short-wave infrared band."""
    role = next((role for role in ("swir22", "swir16") if role in cutout.chip.bands), None)
    return _contrast(cutout, "nir", role) if role else None


def colour_shift(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """How far each pixel's colour moved between two displayed images, beyond haze, which moves all alike."""
    differences = np.moveaxis(new, 2, 0).astype(np.int16, order="C") - np.moveaxis(old, 2, 0)
    return np.asarray(np.sqrt(sum((one - _median_difference(one)) ** 2 for one in differences)))


def _median_difference(differences: np.ndarray) -> float:
    """Of 8-bit values. Counting them takes a fraction of the time that `np.median` does."""
    below = np.bincount(differences.ravel() + 255).cumsum()
    return float(np.searchsorted(below, [(differences.size - 1) // 2, differences.size // 2], "right").mean() - 255)


def brightness(image: np.ndarray) -> np.ndarray:
    """The mean of the channels. Added one by one, which is several times as fast as `mean(axis=2)`."""
    return np.asarray(reduce(np.add, np.moveaxis(image, 2, 0), np.zeros(image.shape[:2])) / image.shape[2])


def likeness(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation in brightness of two displayed images of one place."""
    first, second = (brightness(image).ravel() for image in (one, other))
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0
