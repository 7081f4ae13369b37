"""One of several options. The key is its letter."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

from geoexam.answers.formats.base import AnswerFormat, Control, Credit, texts_of
from geoexam.answers.items import Box, Item
from geoexam.answers.replies import chosen
from geoexam.records import Key, Question

if TYPE_CHECKING:
    from geoexam.answers.marking import Marker


class ChoiceFormat(AnswerFormat):
    """What the formats that pick among choices share."""

    family = "choice"
    control: Control = "one"
    has_options = True

    def mark(self, item: Item, reply: str, marker: "Marker", folder: Path) -> Credit | None:
        picked = chosen(item, reply)
        if picked is None:
            return None
        return Credit(credit_for(picked, item.key), answer=self.entered(picked, None))

    def chance(self, items: Sequence[Item], marker: "Marker") -> Sequence[float]:
        return [1 / max(len(item.choices), 1) for item in items]

    def keyed(self, item: Item, answer: Any) -> Item:
        return replace(item, key=letters_of(answer))

    def unoffered(self, item: Item) -> str | None:
        return None if all(map(item.choices.get, item.key)) else ", ".join(item.choices) or "none"


class SingleChoice(ChoiceFormat):
    how_to_reply = "Reply with the letter of the one right option."
    takes_turns = True

    def computed(self, label: str, box: Box | None, options: Sequence[str], id: str) -> Key:
        return ascii_uppercase[options.index(label)]

    def as_shown(self, question: Question) -> str:
        return f"{question.answer}. {self.choices(question.options).get(str(question.answer))}"

    def recorded(self, question: Question) -> str:
        return question.options[ascii_uppercase.index(str(question.answer))]

    def telltales(self, question: Question) -> Sequence[str]:
        return (self.recorded(question),)


def credit_for(picked: Sequence[str], key: Sequence[str]) -> float:
    return 1.0 if set(picked) == set(key) else 0.5 if set(picked) < set(key) else 0.0


def letters_of(answer: Any) -> tuple[str, ...]:
    """`A, B`, `AB` or a list. Any other key is kept as it is, for the lint to report."""
    text = unicodedata.normalize("NFKC", ",".join(texts_of(answer))).strip()
    is_letters = re.fullmatch(r"\W*+(?:[A-Za-z](?:\W+[A-Za-z])*|(?=..)A?B?C?D?E?F?G?H?)\W*", text)
    return tuple(sorted(set(re.findall("[A-Z]", text.upper())))) if is_letters else (text,)


FORMAT = SingleChoice()
