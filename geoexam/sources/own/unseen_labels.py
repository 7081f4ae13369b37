"""What a label's columns say of whether it can be seen from above, in the words of OpenStreetMap and its exports."""

import re
from collections.abc import Mapping
from typing import Literal

from geoexam.io.text import field_name

Unseen = Literal["hidden", "doubtful"]
"""Where a doubtful one is, the image may show something that is like its class."""

_STATES: dict[str, Unseen] = {
    **dict.fromkeys(("underground", "underwater", "indoor", "demolished", "razed", "removed"), "hidden"),
    **dict.fromkeys(("proposed", "planned", "was"), "hidden"),
    **dict.fromkeys(("construction", "under_construction", "destroyed", "collapsed", "ruins"), "doubtful"),
}
_COLUMNS_OF_STATES = ("building", "highway", "railway", "location", "status", "state", "type", "lifecycle")
_KINDS = ("building", "man_made", "leisure", "amenity", "natural", "highway", "railway", "aeroway")
_YES, _NO = ("yes", "true", "t", "y", "1"), ("no", "false")
_HSTORE = re.compile(r'"([^"]+)"\s*(?:=>|:)\s*"([^"]*)"')


def packed_tags(cell: object) -> dict[str, object]:
    """The tags in one cell: an object, or text as in GDAL's `other_tags` or in JSON."""
    return dict(cell) if isinstance(cell, Mapping) else dict(_HSTORE.findall(cell if isinstance(cell, str) else ""))


def unseen(tags: Mapping[str, str], is_building: bool, wanted: str) -> Unseen | None:
    """A state that the `wanted` class is named for, as in `ruins`, hides nothing."""
    tags = {name: field_name(value) if value[:1].isalpha() else value for name, value in tags.items()}
    said = {tags.get(name) for name in _COLUMNS_OF_STATES}
    said |= {name.removeprefix("is_") for name, value in tags.items() if value in _YES}
    if all(tags.get(kind, "no") in _NO for kind in _KINDS):  # Or something else has taken its place.
        prefixed = (name.partition(":") for name, value in tags.items() if value not in _NO)
        said |= {state for state, _, kind in prefixed if kind in _KINDS and (state != "was" or kind == "building")}
    if is_building:
        is_hidden = tags.get("building") in _NO or bool(re.fullmatch(r"-[1-9]\d*", tags.get("layer", "")))
    else:
        is_hidden = bool(said & {"tunnel", "covered"}) or tags.get("parking") == "underground"
    found = {how for state, how in _STATES.items() if state in said and state.removesuffix("s") not in wanted}
    return "doubtful" if "doubtful" in found else "hidden" if found or is_hidden else None
