"""How a product's stored numbers become reflectance, and what its pixels say of Sentinel-2's offset."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from geoexam.geo import bands
from geoexam.sources.own.products import file_names
from geoexam.sources.own.products.grouping import Group
from geoexam.sources.own.products.roles import Places
from geoexam.sources.raster_files import sample_values

log = logging.getLogger(__name__)
Factors = tuple[float, float]
"""A scale and an offset."""
TEN_THOUSANDTHS, SENTINEL2_OFFSET = 0.0001, -0.1
LANDSAT_LEVEL1, LANDSAT_LEVEL2 = (2e-5, -0.1), (2.75e-5, -0.2)
_FAR_BELOW_ZERO, _NEAR_ZERO = 800, 2000
"""With 1000 added, no ground is as dark as the first, and some is usually darker than the second."""
_BRIGHTEST = 1.3


class PixelSample:
    """The darkest and the brightest numbers of a scene's optical bands, stray pixels aside."""

    def __init__(self, places: Iterable[tuple[Path, int]]) -> None:
        samples = [sample_values(path, index) for path, index in places]
        ends = [np.percentile(values, [0.5, 95]) for values in samples if values.size] or [np.full(2, np.nan)]
        self.dark, self.bright = float(min(end[0] for end in ends)), float(max(end[1] for end in ends))

    @property
    def lack_offset(self) -> bool:
        """Dark pixels prove it."""
        return self.dark < _FAR_BELOW_ZERO

    @property
    def suggest_offset(self) -> bool:
        """Their absence proves nothing, since desert, snow and haze have none either."""
        return _FAR_BELOW_ZERO <= self.dark <= _NEAR_ZERO

    def fit(self, scale: float) -> bool:
        return self.bright * scale < _BRIGHTEST


def factors_of(
    group: Group, places: Places, sensor: str | None, scale: float | None, offset: float | None
) -> dict[str, Factors]:
    """By role; none where the product does not tell. `scale` and `offset` are the user's, and win."""
    optical = {role: place for role, place in places.items() if role in bands.OPTICAL}
    if not optical:
        return {}
    pixels = PixelSample((file.path, index) for file, index in optical.values())
    dtype = np.dtype(next(iter(optical.values()))[0].dtype)
    stated, sun = group.metadata.factors if group.metadata else {}, group.metadata.sun if group.metadata else 1
    if whole := _by_format(group, dtype, pixels):
        found, sun = dict.fromkeys(optical, whole), 1
    elif optical.keys() <= stated.keys():
        found = {role: stated[role] for role in optical}
    elif usual := _usual(group, sensor, dtype, pixels):
        found = dict.fromkeys(optical, usual)
    else:
        return {}
    if scale is not None:  # The product's offset means nothing beside another scale.
        found = {
            role: (scale, add if math.isclose(scale, own, rel_tol=0.01) else 0) for role, (own, add) in found.items()
        }
    if offset is not None:
        return {role: (own, offset) for role, (own, _) in found.items()}
    is_original = bool(stated) and group.path.suffix.lower() == ".jp2"
    if sensor == file_names.SENTINEL2 and any(add for _, add in found.values()) and not is_original:
        if pixels.lack_offset:
            log.info("%s has pixels too dark to hold Sentinel-2's offset of 1000, so none is taken off.", group.title)
            return {role: (own, 0) for role, (own, _) in found.items()}
        log.warning(
            "%s is read with --offset -0.1: by its name and its pixels, 1000 is added to its numbers. "
            "If that was already taken off, add it again with --offset 0.",
            group.title,
        )
    sun = sun if scale is None else 1
    return {role: (own / sun, add / sun) for role, (own, add) in found.items()}


def _by_format(group: Group, dtype: np.dtype, pixels: PixelSample) -> Factors | None:
    """Where the numbers are no longer those that the metadata describes."""
    if dtype.kind == "f" and pixels.fit(1):
        return 1, 0
    if "(raw)" in group.path.name.lower() and dtype.kind == "u":  # The Copernicus Browser fills the type's range.
        return 1 / np.iinfo(dtype).max, 0
    if "pixel_qa" in group.band_names or "_sr_band" in group.path.name.lower():  # Level 2 of Collection 1.
        return TEN_THOUSANDTHS, 0
    return None


def _usual(group: Group, sensor: str | None, dtype: np.dtype, pixels: PixelSample) -> Factors | None:
    """What every product of its kind has."""
    text, found = " ".join(group.texts), group.band_names
    if sensor is None or dtype.itemsize == 1:
        return None
    if sensor == file_names.SENTINEL2:
        if baseline := file_names.BASELINE.search(text):
            return TEN_THOUSANDTHS, SENTINEL2_OFFSET if int(baseline[1]) >= 400 else 0
        if file_names.ESA_FILE.search(
            text
        ):  # ESA has reprocessed the years before 2022, and added the offset to them too.
            return TEN_THOUSANDTHS, SENTINEL2_OFFSET
        # The Browser's files, once renamed, are told by numbers that are too high.
        return (TEN_THOUSANDTHS, 0) if "scl" in found or pixels.fit(TEN_THOUSANDTHS) else None
    if dtype.name == "int16":
        return None
    if "_L2S" in text.upper() or any(name.startswith("sr_") for name in found):
        return LANDSAT_LEVEL2
    is_level1 = file_names.is_product_id(text) or found & {"bqa", "qa_pixel"}
    if is_level1 and file_names.numbering_of(sensor) == file_names.OLI:
        log.warning(
            "%s has no MTL file beside it, so its reflectance is not corrected for the sun's height.", group.title
        )
        return LANDSAT_LEVEL1
    return None
