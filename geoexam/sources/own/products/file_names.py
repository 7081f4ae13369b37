"""What the names of files, folders and bands say of a product."""

import re
from datetime import date, timedelta

from geoexam.geo import bands
from geoexam.io import dates

SENTINEL2, OLI, TM = "sentinel-2", "landsat-8/9", "landsat-4/5/7"
"""The three ways that bands are numbered. Each is also the sensor's name, where no more is known."""
NUMBERS = {
    SENTINEL2: {"blue": 2, "green": 3, "red": 4, "nir": 8, "swir16": 11, "swir22": 12},
    OLI: {"blue": 2, "green": 3, "red": 4, "nir": 5, "swir16": 6, "swir22": 7, "pan": 8},
    TM: {"blue": 1, "green": 2, "red": 3, "nir": 4, "swir16": 5, "swir22": 7, "pan": 8},
}
QUALITY = ("scl", "qa_pixel", "pixel_qa", "bqa")
"""Best first."""


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


_NUMBERED = _word(rf"(?:(sr|st|toa|bt|gm)_)?b(?:and_?)?0?(8a|1[0-2]|[1-9])(?:_vcid_\d)?|({'|'.join(QUALITY)}|qa60)")
_WORDED = _word("red|green|blue|nir08|nir|swir16|swir22|swir1|swir2")
_RESOLUTION = _word(r"r?[126]0m")
_PRODUCT_ID = _word(r"S2[A-D]_MSIL(?:1C|2A)|L[COTE]0[45789]_L[12][A-Z]{2}|L[COTE][4578]\d{13}[A-Z]{3}\d\d")
_OLD_SCENE_ID = _word(r"L[COTE][4578]\d{6}((?:19|20)\d\d)([0-3]\d\d)[A-Z]{3}\d\d")
_LANDSAT = _word(r"(?:landsat[-_ ]*|l[cote]?)0?([45789])(-[59])?(?:\d{13}[a-z]{3}\d\d)?")
_SENTINEL2 = _word(r"sentinel[-_ ]*2[a-d]?|s2[a-d]?(?:_?l1c|_?l2a)?")
_BROWSER_PERIOD = re.compile(r"(\d{4}-\d\d-\d\d)[-_ T]\d\d.\d\d_(\d{4}-\d\d-\d\d)")
ESA_FILE = _word(r"T\d\d[A-Z]{3}_\d{8}T\d{6}")
BASELINE = re.compile(r"_N(\d{4})(?!\d)")


def band_in(text: str) -> tuple[str, str, str] | None:
    """The text before a band's name, the name in one spelling (`b2`, `sr_b2`, `scl`, `red`), and the text after."""
    if match := next(reversed(list(_NUMBERED.finditer(text))), None):
        kind, number, quality = match.groups()
        name = quality or (f"{kind}_b{number}" if kind else f"b{number}")
    elif match := next(reversed(list(_WORDED.finditer(text))), None):
        name = match[0]
    else:
        return None
    return text[: match.start()], name.lower(), text[match.end() :]


def without_resolution(text: str) -> str:
    return _RESOLUTION.sub("", text)


def is_product_id(text: str) -> bool:
    return bool(_PRODUCT_ID.search(text))


def sensor_in(text: str) -> str | None:
    if match := _LANDSAT.search(text):
        return numbering_of(f"landsat-{match[1]}") if match[2] else f"landsat-{match[1]}"
    return SENTINEL2 if _SENTINEL2.search(text) or ESA_FILE.search(text) else None


def numbering_of(sensor: str) -> str:
    return sensor if sensor in NUMBERS else OLI if sensor[-1] in "89" else TM


def day_in(text: str) -> str | None:
    """The Copernicus Browser gives the period that it made a mosaic of, and old Landsat names the day of the year."""
    if match := _OLD_SCENE_ID.search(text):
        return (date(int(match[1]), 1, 1) + timedelta(int(match[2]) - 1)).isoformat()
    period = match.groups() if (match := _BROWSER_PERIOD.search(text)) else ()
    days = [date.fromisoformat(day) for day in map(dates.from_name, period) if day]
    return dates.describe(min(days), max(days)) if days else dates.from_name(text)


def spellings(role: str, numbering: str | None) -> list[str]:
    """The names that a band of this role may have, best first."""
    number = NUMBERS.get(numbering or "", {}).get(role)
    numbered = [f"{kind}b{number}" for kind in ("sr_", "", "toa_")] if number else []
    narrow = ["b8a"] if (role, numbering) == ("nir", SENTINEL2) else []
    return [*numbered, role, *narrow, *(word for word in ("nir08", "swir1", "swir2") if bands.role_of(word) == role)]
