"""All the right ones of several options. The key is a list of letters, and some of them alone score half."""

from collections.abc import Sequence
from typing import Any

from geoexam.answers.formats.base import Rule, is_list_of_texts
from geoexam.answers.formats.single_choice import ChoiceFormat
from geoexam.records import Key


class MultiChoice(ChoiceFormat):
    control = "several"
    how_to_reply = "Reply with the letters of all the right options, separated by commas."

    def fits(self, answer: Key, rule: Rule) -> bool:
        return is_list_of_texts(answer)

    def as_reply(self, answer: Any) -> str:
        return ", ".join(answer)

    def entered(self, texts: Sequence[str], rule: Rule) -> Key:
        return tuple(texts)


FORMAT = MultiChoice()
