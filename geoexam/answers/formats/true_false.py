"""Whether a statement holds. The key is a boolean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from geoexam.answers.formats.base import Rule
from geoexam.answers.formats.single_choice import ChoiceFormat
from geoexam.answers.items import TRUTH_VALUES, Item
from geoexam.answers.replies import TRUTH_WORDS
from geoexam.records import Key


class TrueFalseFormat(ChoiceFormat):
    how_to_reply = "Reply with True or False."
    has_options = False

    def choices(self, options: Sequence[str]) -> dict[str, str]:
        return {value: value for value in TRUTH_VALUES}

    def fits(self, answer: Key, rule: Rule) -> bool:
        return isinstance(answer, bool)

    def keyed(self, item: Item, answer: Any) -> Item:
        return replace(item, key=(truth_of(answer) or str(answer),))

    def entered(self, texts: Sequence[str], rule: Rule) -> Key:
        return texts[0] == "True"


def truth_of(answer: Any) -> str | None:
    return TRUTH_WORDS.get(str(answer).strip().removesuffix(".").lower())


FORMAT = TrueFalseFormat()
