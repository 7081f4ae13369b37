"""Which satellite a product is from, and so which of its bands has which role."""

import logging
from collections.abc import Sequence

from geoexam.errors import InputError
from geoexam.geo import bands
from geoexam.sources.own.products import file_names
from geoexam.sources.own.products.file_names import OLI, SENTINEL2, TM
from geoexam.sources.own.products.grouping import Group, ProductFile
from geoexam.sources.raster_files import sample_values

log = logging.getLogger(__name__)
Places = dict[str, tuple[ProductFile, int]]
"""The file and index of each role."""
_TOP_BITS = 2**14


def sensor_of(group: Group, given: str) -> str | None:
    """From `--sensor`, the metadata, a product's id, bands that only one satellite has, or a word in a name."""
    if sensor := file_names.sensor_in(given) or (group.metadata and group.metadata.sensor):
        return sensor
    if any("mss" in text.lower() for text in group.texts):
        return None
    ids = [sensor for text in group.texts if file_names.is_product_id(text) and (sensor := file_names.sensor_in(text))]
    words = [sensor for sensor in map(file_names.sensor_in, group.texts) if sensor]
    certain = _told_by_bands(group)
    is_landsat = any(name.startswith(("sr_", "st_")) or name in file_names.QUALITY[1:] for name in group.band_names)
    fitting = [
        one
        for one in words
        if certain in (None, file_names.numbering_of(one)) and not (is_landsat and one == SENTINEL2)
    ]
    return next(iter(ids + fitting), None) or certain or _likeliest(group, is_landsat)


def _told_by_bands(group: Group) -> str | None:
    found = group.band_names
    if found & {"b8a", "b12", "scl", "qa60"}:
        return SENTINEL2
    if found & {"sr_b6", "st_b10"}:
        return OLI
    if "st_b6" in found:
        return TM
    for file in group.files:
        for index, name in file.band_names.items():
            if name == "qa_pixel":  # Only OLI can judge cirrus, which the top two bits are for.
                return OLI if sample_values(file.path, index).max(initial=0) >= _TOP_BITS else TM
    return None


def _likeliest(group: Group, is_landsat: bool) -> str | None:
    """From the size of the pixels, and the bands that someone would choose."""
    found = {name.rpartition("_")[2] for name in group.band_names}
    pixel_m = group.files[len(group.files) // 2].pixel_m
    if not is_landsat and pixel_m > 8 and {"b2", "b3", "b4"} <= found:
        is_pan_sized = 14 < pixel_m < 16
        if ("b8" in found and not is_pan_sized and (pixel_m < 25 or "b5" not in found)) or (
            len(found) == 3 and pixel_m < 14
        ):
            return SENTINEL2
    if not (is_landsat or 25 < pixel_m < 35):
        return None
    if {"b1", "b5", "b7"} <= found and ("b6" not in found or group.files[0].dtype == "uint8"):
        return TM
    if {"b6", "b7"} <= found and group.files[0].dtype == "uint16":
        return OLI
    if {"b2", "b3", "b4"} <= found and "b1" not in found and group.files[0].dtype != "uint8":
        log.warning("%s is taken for Landsat 8 or 9, where B2 is blue. If it is not, give --sensor.", group.title)
        return OLI
    return None


def places_of(group: Group, sensor: str | None, wanted: Sequence[str] | None) -> Places:
    """The finest of each band. Landsat's panchromatic band, which has another grid, is taken only if `wanted`."""
    numbering = sensor and file_names.numbering_of(sensor)
    held: Places = {}
    for file in group.files:
        for index, name in file.band_names.items():
            held.setdefault(name, (file, index))
    places = {}
    for role in bands.OPTICAL:
        best = next((name for name in file_names.spellings(role, numbering) if name in held), None)
        if best and (role in wanted if wanted else role != "pan"):
            places[role] = held[best]
    if quality := next((name for name in file_names.QUALITY if name in held), None):
        file, index = held[quality]
        # Before Collection 1, the top two bits were the confidence of cloud, which is at least 1. Now they are unused.
        is_old = quality == "bqa" and sample_values(file.path, index).max(initial=0) >= _TOP_BITS
        places["bqa_precollection" if is_old else quality] = file, index
    listed = ", ".join(sorted(name.upper() for name in held))
    if missing := [role for role in wanted or () if role in bands.MEASURED and role not in places]:
        raise InputError(f"{group.title} has no {missing[0]} band: it holds {listed}. Leave --bands out.")
    if bands.can_be_shown(places):
        return places
    if sensor is None and not held.keys() <= {*bands.ROLES}:
        raise InputError(
            f"{group.title} holds {listed}, and what those are depends on the satellite. Give --sensor, such as "
            "sentinel-2, landsat-8 or landsat-7. For another, give --bands with a role for each band, or for each "
            "file in the order that you name them."
        )
    numbers = file_names.NUMBERS.get(numbering or "", {})
    absent = (f"{role} (B{numbers[role]})" if numbers else role for role in bands.TRUE_COLOUR if role not in places)
    raise InputError(
        f"{group.title} gives only {', '.join(places) or listed}, which makes no picture without "
        f"{' and '.join(absent)}. Name the folder that holds all the bands, and leave --bands out."
    )
