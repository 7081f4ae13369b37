"""All the right ones of several options. The key is a list of letters, and some of them alone score half."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from geoexam.answers.formats.base import Rule, is_list_of_texts
from geoexam.answers.formats.single_choice import ChoiceFormat, credit_for
from geoexam.answers.items import Item
from geoexam.records import Key

if TYPE_CHECKING:
    from geoexam.answers.marking import Marker


class MultiChoice(ChoiceFormat):
    control = "several"
    how_to_reply = "Reply with the letters of all the right options, separated by commas."

    def chance(self, items: Sequence[Item], marker: "Marker") -> Sequence[float]:
        """That of the best constant reply, which is one of the keys or a single letter."""
        keys = Counter(item.key for item in items)
        replies = {*keys, *((letter,) for key in keys for letter in key)}
        points = max(sum(credit_for(reply, key) * times for key, times in keys.items()) for reply in replies)
        return [points / len(items)] * len(items)

    def fits(self, answer: Key, rule: Rule) -> bool:
        return is_list_of_texts(answer)

    def as_reply(self, answer: Any) -> str:
        return ", ".join(answer)

    def entered(self, texts: Sequence[str], rule: Rule) -> Key:
        return tuple(texts)


FORMAT = MultiChoice()
