"""Turns an image as its EXIF orientation says, since labelling tools show it so."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from affine import Affine
from PIL import ExifTags, Image
from rasterio.io import DatasetReader

_STEPS = {2: "x", 3: "xy", 4: "y", 5: "t", 6: "yt", 7: "xyt", 8: "xt"}
"""From stored to shown: reverse the columns, reverse the rows, transpose."""


def turn_of(raster: DatasetReader) -> str:
    """Its steps. A GeoTIFF has none, since a GIS shows it as it is stored."""
    if raster.driver == "GTiff" and raster.crs:
        return ""
    unreadable = OSError, SyntaxError, ValueError, Image.DecompressionBombError
    with suppress(*unreadable), warnings.catch_warnings(action="ignore"), Image.open(Path(raster.name)) as image:
        # A PNG's own method would decode its pixels first.
        return _STEPS.get(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1), "")
    return ""


def turned(values: np.ndarray, turn: str) -> np.ndarray:
    """The last two axes are rows and columns."""
    if not turn:
        return values
    values = values[..., :: -1 if "y" in turn else 1, :: -1 if "x" in turn else 1]
    return (values.swapaxes(-1, -2) if "t" in turn else values).copy()


def shown_to_stored(turn: str, width: int, height: int) -> Affine:
    """Of an image that is stored at this size."""
    (a, c), (e, f) = ((-1, side) if axis in turn else (1, 0) for axis, side in (("x", width), ("y", height)))
    return Affine(a, 0, c, 0, e, f) * (Affine.permutation() if "t" in turn else Affine.identity())
