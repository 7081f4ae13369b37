"""A box around the target. The key is `[x1, y1, x2, y2]`, from 0 to 1."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import shapely

from geoexam.answers import regions
from geoexam.answers.formats.base import AnswerFormat, Credit, Rule
from geoexam.answers.items import Box, Item, bounds_of, corners_of
from geoexam.errors import InputError
from geoexam.records import Key, Question
from geoexam.store import to_json

if TYPE_CHECKING:
    from geoexam.answers.marking import Marker

SAME_BOX_IOU = 0.5
_CONSTANTS_TRIED = 100


class BoxFormat(AnswerFormat):
    family = "region"
    control = "box"
    how_to_reply = "Reply with [x1, y1, x2, y2], from 0 to 1 across and down the image."
    overlap_fault = "same_box_as_a_sibling"

    def mark(self, item: Item, reply: str, marker: "Marker", folder: Path) -> Credit | None:
        scale, size = marker.settings.box_scale, marker.size_of(item)
        if scale == "pixels" and not size:
            raise InputError(f"Boxes in pixels need the size of the image of {item.id}, which is missing. Restore it.")
        if not (corners := regions.box_in(reply, scale, size, marker.settings.box_order)):
            return None
        iou = regions.box_iou(corners, item.corners)
        return Credit(float(iou > regions.RIGHT_ABOVE_IOU), iou, bounds_of(corners))

    def chance(self, items: Sequence[Item], marker: "Marker") -> Sequence[float]:
        """That of the key which, given as every reply, is right most often."""
        keys = shapely.convex_hull(shapely.multipoints([item.corners for item in items]))
        replies = keys[:: len(keys) // _CONSTANTS_TRIED + 1, None]
        shared = shapely.area(shapely.intersection(replies, keys))
        right = shared > regions.RIGHT_ABOVE_IOU * (shapely.area(replies) + shapely.area(keys) - shared)
        return [float(right.mean(axis=1).max())] * len(items)

    def fits(self, answer: Key, rule: Rule) -> bool:
        parts = answer if isinstance(answer, tuple) else ()
        return len(parts) == 4 and all(isinstance(part, float) and math.isfinite(part) for part in parts)

    def computed(self, label: str, box: Box | None, options: Sequence[str], id: str) -> Key:
        assert box is not None, "a box task gives the outline of its target"
        left, top, right, bottom = (round(edge, 4) for edge in box)
        return left, top, right, bottom

    def keyed(self, item: Item, answer: Any) -> Item:
        is_points = isinstance(answer[0], list | tuple)
        corners = tuple((float(x), float(y)) for x, y in answer) if is_points else corners_of(answer)
        if len(corners) != 4 or not all(-0.5 <= number <= 1.5 for corner in corners for number in corner):
            raise ValueError(f"{answer} is not a box with coordinates from 0 to 1")
        return replace(item, corners=corners)

    def as_reply(self, answer: Any) -> str:
        return to_json(answer)

    def as_shown(self, question: Question) -> str:
        return json.dumps(question.answer)

    def same(self, one: Any, key: Any, rule: Rule) -> bool:
        return is_same_box(one, key)


def box_iou(one: Any, other: Any) -> float:
    """Of two upright boxes, which takes no geometry library."""
    first, second = (bounds_of(corners_of(box)) for box in (one, other))
    overlap = (*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    shared, *areas = (max(x2 - x1, 0) * max(y2 - y1, 0) for x1, y1, x2, y2 in (overlap, first, second))
    return shared / (sum(areas) - shared) if shared else 0.0


def is_same_box(one: Any, other: Any) -> bool:
    return isinstance(one, tuple) and isinstance(other, tuple) and box_iou(one, other) >= SAME_BOX_IOU


FORMAT = BoxFormat()
