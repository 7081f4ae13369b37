"""What a label's columns say of whether it can be seen from above, in the words of OpenStreetMap and its exports."""

import re
from collections.abc import Mapping
from typing import Literal

from geoexam.errors import InputError
from geoexam.io.tables import parse_number
from geoexam.io.text import field_name

Unseen = Literal["hidden", "doubtful"]
"""Where a doubtful one is, the image may show something that is like its class."""

_STATES: dict[str, Unseen] = {
    **dict.fromkeys(("underground", "underwater", "indoor", "demolished", "razed", "removed"), "hidden"),
    **dict.fromkeys(("proposed", "planned", "was"), "hidden"),
    **dict.fromkeys(("construction", "under_construction", "destroyed", "collapsed", "ruins"), "doubtful"),
}
_FLAGS = (*_STATES, "tunnel", "covered")
_COLUMNS_OF_STATES = ("building", "highway", "railway", "location", "status", "state", "type", "lifecycle")
_KINDS = ("building", "man_made", "leisure", "amenity", "natural", "highway", "railway", "aeroway")
_YES, _NO = ("yes", "true", "t", "y"), ("no", "false")
_HSTORE = re.compile(r'"([^"]+)"\s*(?:=>|:)\s*"([^"]*)"')


def packed_tags(cell: object) -> dict[str, object]:
    """The tags in one cell: an object, or text as in GDAL's `other_tags` or in JSON."""
    return dict(cell) if isinstance(cell, Mapping) else dict(_HSTORE.findall(cell if isinstance(cell, str) else ""))


def unseen(tags: Mapping[str, str], is_building: bool, wanted: str) -> Unseen | None:
    """A state that the `wanted` class is named for, as in `ruins`, hides nothing."""
    tags = {name: field_name(value) if value[:1].isalpha() else value for name, value in tags.items()}
    said = {tags.get(name) for name in _COLUMNS_OF_STATES}
    flags = {state: value for name, value in tags.items() if (state := name.removeprefix("is_")) in _FLAGS}
    said |= {state for state, value in flags.items() if value in _YES or _number(value) == 1}
    if all(tags.get(kind, "no") in _NO for kind in _KINDS):  # Or something else has taken its place.
        prefixed = (name.partition(":") for name, value in tags.items() if value not in _NO)
        said |= {state for state, _, kind in prefixed if kind in _KINDS and (state != "was" or kind == "building")}
    if is_building:
        is_hidden = tags.get("building") in _NO or _number(tags.get("layer", "")) < 0
    else:
        is_hidden = bool(said & {"tunnel", "covered"}) or tags.get("parking") == "underground"
    found = {how for state, how in _STATES.items() if state in said and state.removesuffix("s") not in wanted}
    if found and _number(tags.get("underground", "")) == 1:  # It may be a count of storeys.
        return "doubtful"
    return "doubtful" if "doubtful" in found else "hidden" if found or is_hidden else None


def _number(text: str) -> float:
    try:
        return parse_number(text) if text else 0
    except InputError:
        return 0
