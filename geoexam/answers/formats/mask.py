"""The target's pixels. The key is the path of a PNG; a reviewer answers with a box, compared with its bounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoexam.answers import regions
from geoexam.answers.formats.base import AnswerFormat, Credit, Rule
from geoexam.answers.formats.box import is_same_box
from geoexam.answers.items import Box, Item
from geoexam.errors import InputError
from geoexam.records import Key

if TYPE_CHECKING:
    from geoexam.answers.marking import Marker


class MaskFormat(AnswerFormat):
    family = "region"
    control = "box"
    how_to_reply = "Reply with the outline as a list of [x, y] points, from 0 to 1 across and down the image."
    key_is_file = True
    reply_tokens = 1024

    def mark(self, item: Item, reply: str, marker: "Marker", folder: Path) -> Credit | None:
        key = marker.mask_of(item)
        if key is None:
            raise InputError(f"The key of {item.id}, {item.key[0]}, is missing or is not an image. Restore it.")
        mask = regions.mask_in(reply, folder, marker.settings.box_scale, (key.shape[1], key.shape[0]))
        if mask is None:
            return None
        iou = regions.mask_iou(mask, key)
        return Credit(iou, iou, regions.mask_bounds(mask))

    def is_right(self, credit: Credit) -> bool:
        return credit.iou > regions.RIGHT_ABOVE_IOU

    def chance(self, items: Sequence[Item], marker: "Marker") -> Sequence[float]:
        """That of outlining the whole image."""
        return [0.0 if key is None else float(key.mean()) for key in map(marker.mask_of, items)]

    def computed(self, label: str, box: Box | None, options: Sequence[str], id: str) -> Key:
        return f"masks/{id}.png"

    def same(self, one: Any, key: Any, rule: Rule) -> bool:
        return is_same_box(one, key)


FORMAT = MaskFormat()
