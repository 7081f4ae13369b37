"""What a mask's values or colours mean."""

import re

from geoexam.errors import InputError
from geoexam.io.tables import parse_number
from geoexam.sources.own.legends import read_classes

Palette = dict[int, str]
"""Classes by pixel value, or by `colour`. What it leaves out is unlabelled."""

COLOUR = 1 << 24
_FIX = "Write it as 1=building,2=water or #ff0000=building,#0000ff=water, or name a CSV or JSON file of such pairs."


def colour(red: int, green: int, blue: int) -> int:
    return COLOUR | red << 16 | green << 8 | blue


def read_palette(given: str) -> Palette:
    palette = read_classes(given, "palette", _FIX, _colour_of)
    if not (all(0 <= code < 1 << 16 for code in palette) or all(code >> 24 == 1 for code in palette)):
        raise InputError(f"The palette {given} mixes values and colours, or has a value outside 0 to 65535. {_FIX}")
    return palette


def _colour_of(text: str) -> int | None:
    """`#ff0000`, or red, green, blue and perhaps opacity, from 0 to 255."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return COLOUR | int(text[1:], 16)
    listed = text.removeprefix("rgba").removeprefix("rgb").strip("()[] ")
    # Between numbers that have spaces between them, a comma with no space is a decimal comma.
    parts = re.split(r"[,;]?\s+|;", listed) if re.search(r"[\s;]", listed) else listed.split(",")
    if len(parts) not in (3, 4):
        return None
    channels = [parse_number(part, f"The palette's colour {text!r}") for part in parts[:3]]
    if not all(channel.is_integer() and 0 <= channel < 256 for channel in channels):
        raise InputError(f"The palette's colour {text!r} is not three whole numbers from 0 to 255. {_FIX}")
    return colour(*map(int, channels))
