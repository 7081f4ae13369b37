"""Names for parts of an image and for directions in it, given only where they are beyond doubt."""

import shapely

from geoexam.builders.label_driven.figures import QUADRANTS
from geoexam.facts import Drop
from geoexam.shapes import Thing

NINTHS = (
    *("Top left", "Top centre", "Top right"),
    *("Middle left", "Centre", "Middle right"),
    *("Bottom left", "Bottom centre", "Bottom right"),
)
_BORDER_SHARE = 0.25


def ninth_of(thing: Thing, side: int) -> str:
    cell = side / 3
    (column, across), (row, down) = (divmod(position / cell, 1) for position in thing.centre)
    # The image's own edge is no border between two answers.
    doubtful = any(
        (share < _BORDER_SHARE and place > 0) or (share > 1 - _BORDER_SHARE and place < 2) or not 0 <= place <= 2
        for place, share in ((column, across), (row, down))
    )
    home = shapely.box(column * cell, row * cell, (column + 1) * cell, (row + 1) * cell)
    if doubtful or thing.outline.intersection(home).area < 0.75 * thing.outline.area:
        raise Drop("near_a_border")
    return NINTHS[int(row * 3 + column)]


def quadrant_of(thing: Thing, side: int) -> str:
    """The quarter of the image that holds all of an object, so that siblings' targets never overlap."""
    left, top, right, bottom = (edge >= side / 2 for edge in thing.outline.bounds)
    if left != right or top != bottom:
        raise Drop("near_a_border")
    return QUADRANTS[2 * top + left]


def sector_of(angle_deg: float, names: tuple[str, ...], tolerance_deg: float) -> str:
    """`names` are 45 degrees apart, anticlockwise from the right."""
    nearest = round(angle_deg / 45)
    if abs(angle_deg - 45 * nearest) > tolerance_deg:
        raise Drop("between_directions")
    return names[nearest % len(names)]
