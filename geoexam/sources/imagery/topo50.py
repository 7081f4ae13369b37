"""LINZ names each tile by its place on New Zealand's Topo50 sheets, so its items need not be read to be placed."""

import re

import shapely

CRS = "EPSG:2193"
_NAME = re.compile(r"([A-C][A-HJ-NP-Z])(\d\d)_(500|1000|2000|5000|10000)_(\d{4}|\d{6})")
_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"
_LEFT, _TOP = 988_000, 6_234_000
"""Of the sheet AS00."""
_WIDTH_M, _HEIGHT_M, _SCALE = 24_000, 36_000, 50_000


def tile_named(name: str) -> shapely.Geometry | None:
    """`BA32_1000_2507` is row 25, column 7 of the 1:1,000 tiles of the sheet BA32. None for any other kind of name."""
    if not (found := _NAME.fullmatch(name)):
        return None
    (first, second), place = map(_LETTERS.index, found[1]), found[4]
    sheet_row, share = first * len(_LETTERS) + second - _LETTERS.index("S"), int(found[3]) / _SCALE
    row, column = int(place[: len(place) // 2]) - 1, int(place[len(place) // 2 :]) - 1
    left, top = _LEFT + (int(found[2]) + column * share) * _WIDTH_M, _TOP - (sheet_row + row * share) * _HEIGHT_M
    return shapely.box(left, top - share * _HEIGHT_M, left + share * _WIDTH_M, top)
