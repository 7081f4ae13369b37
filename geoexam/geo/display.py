"""From stored numbers to display values."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from geoexam.geo import bands
from geoexam.geo.chips import Cutout
from geoexam.records import Stretch

_WHITE_REFLECTANCE = 0.6
_WHITE_NIR_REFLECTANCE = 1.1  # Leaves are several times brighter in near infrared than any land is in visible light.
_SHOULDER = 4.0
_LOG_DECADES = 2.5


def choose_stretch(role: str, sample: np.ndarray, scale: float | None, offset: float, is_picture: bool) -> Stretch:
    """The stretch of one band, given a sample of its clear pixels.

    Reflectance gets one fixed curve, so that dates and places compare. A finished picture is shown as it is.
    Only what is uncalibrated is stretched by its own percentiles.
    """
    if role in bands.OPTICAL and is_picture:
        return Stretch(low=0, high=255)
    if role in bands.OPTICAL and scale:
        white = _WHITE_REFLECTANCE if role in (*bands.TRUE_COLOUR, "pan") else _WHITE_NIR_REFLECTANCE
        return Stretch(low=round(-offset / scale, 6), high=round((white - offset) / scale, 6), curve="soft")
    low, high = (float(f"{value:.5g}") for value in np.percentile(sample, [0.5, 99.5])) if sample.size else (0, 1)
    is_power = role not in bands.OPTICAL and low >= 0 and high > 5 * np.median(sample if sample.size else 0)
    if is_power:
        return Stretch(low=0, high=high or 1, curve="log")
    high = high if high > low else low + 1
    # A few bright roofs would leave the rest of the image dark.
    if role in bands.OPTICAL and sample.size and np.median(sample) - low < 0.28 * (high - low):
        return Stretch(low=low, high=low + 1.4 * (high - low), curve="soft")
    return Stretch(low=low, high=high)


def stretched(values: np.ndarray, stretch: Stretch) -> np.ndarray:
    if values.dtype == np.uint8 and (stretch.low, stretch.high, stretch.curve) == (0, 255, "linear"):
        return values
    if values.dtype in (np.uint8, np.uint16) and values.size:
        import cv2

        rows = values.reshape(-1, *values.shape[-1:])  # OpenCV would take a third axis for channels.
        return cv2.LUT(rows, _table(stretch)[: 256**values.itemsize]).reshape(values.shape)
    return _computed(values, stretch)


@lru_cache(maxsize=64)
def _table(stretch: Stretch) -> np.ndarray:
    return _computed(np.arange(2**16), stretch)


def _computed(values: np.ndarray, stretch: Stretch) -> np.ndarray:
    share = np.clip((values.astype(np.float64) - stretch.low) / (stretch.high - stretch.low), 0, 1)
    if stretch.curve == "soft":
        share = np.expm1(-_SHOULDER * share) / np.expm1(-_SHOULDER)
    elif stretch.curve == "log":
        share = 1 + np.log10(np.maximum(share, 10**-_LOG_DECADES)) / _LOG_DECADES
    return np.rint(share * 255).astype(np.uint8)


def to_rgb(cutout: Cutout, roles: Sequence[str], stretches: Sequence[Stretch]) -> np.ndarray:
    """Rows, columns and three channels, at the source's resolution. One band gives grey."""
    import cv2

    channels = [stretched(cutout.band(role), stretch) for role, stretch in zip(roles, stretches, strict=True)]
    return cv2.merge(channels * 3 if len(channels) == 1 else channels)
