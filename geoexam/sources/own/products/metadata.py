"""Reads the metadata file of a product: Sentinel-2's MTD or Landsat's MTL."""

import math
import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from geoexam.errors import InputError
from geoexam.io.text import read_text
from geoexam.sources.own.products import file_names

FILE = re.compile(r"(?:(.*?)[_.]?MTL\.(?:txt|xml|json)|MTD_MSIL(?:1C|2A)\.xml)", re.IGNORECASE)
"""Its group is the start of the names of the product's other files."""
_MTL_FIELD = re.compile(r'\b([A-Z][A-Z0-9_]{0,60})(?:"? *[=:] *"?|>)([^"<,}\s]+)')
"""In the text, JSON and XML forms alike."""
_LEVEL2 = "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"
_MSI_BAND_IDS = {"blue": "1", "green": "2", "red": "3", "nir": "7", "swir16": "11", "swir22": "12"}


@dataclass(frozen=True)
class Metadata:
    sensor: str
    day: str
    factors: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The scale and offset of each role."""
    sun: float = 1
    """What they are still to be divided by: the sine of the sun's elevation, for Landsat's Level 1."""


def read_metadata(path: Path) -> Metadata:
    try:
        return _mtd(path) if path.name.upper().startswith("MTD_") else _mtl(path)
    except (KeyError, ValueError, ZeroDivisionError, ElementTree.ParseError) as error:
        fault = f"it has no {error.args[0]}" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read the metadata {path}: {fault}. Download the product again.") from None


def _mtd(path: Path) -> Metadata:
    elements = ElementTree.fromstring(read_text(path).strip()).iter()
    fields = {
        re.sub(r"^(?:L2A_|L1C_)?(?:BOA_|TOA_|RADIO_)?", "", one.tag) + one.get("band_id", ""): (one.text or "").strip()
        for one in elements
    }
    steps = float(fields["QUANTIFICATION_VALUE"])
    factors = {
        role: (1 / steps, float(fields.get(f"ADD_OFFSET{number}", 0)) / steps) for role, number in _MSI_BAND_IDS.items()
    }
    return Metadata(file_names.SENTINEL2, date.fromisoformat(fields["PRODUCT_START_TIME"][:10]).isoformat(), factors)


def _mtl(path: Path) -> Metadata:
    text = read_text(path)
    # A Level 2 file also has the factors of the Level 1 product that it was made from, under the same keys.
    fields = dict(reversed(_MTL_FIELD.findall(text.partition(_LEVEL2)[2] + text)))
    sensor = file_names.sensor_in(fields["SPACECRAFT_ID"])
    if sensor is None or fields.get("SENSOR_ID") == "MSS":
        raise InputError(f"{path} is of Landsat's MSS, which has no blue band. Use a product of TM, ETM+ or OLI.")
    day = date.fromisoformat(fields.get("ACQUISITION_DATE") or fields["DATE_ACQUIRED"]).isoformat()
    factors = {
        role: (float(fields[f"REFLECTANCE_MULT_BAND_{number}"]), float(fields[f"REFLECTANCE_ADD_BAND_{number}"]))
        for role, number in file_names.NUMBERS[file_names.numbering_of(sensor)].items()
        if f"REFLECTANCE_MULT_BAND_{number}" in fields
    }
    elevation = 90 if _LEVEL2 in text else float(fields["SUN_ELEVATION"])
    if not elevation > 0:
        raise InputError(f"{path} is of a scene taken at night, with the sun at {elevation:g}°. Use one taken by day.")
    return Metadata(sensor, day, factors, math.sin(math.radians(elevation)))
