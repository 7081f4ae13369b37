"""A few words for each blank of the stem. The key is a list of texts, and a reply may mean the same in other words.

A computed question has one blank, for a number or for names, and its rule marks that as it would a short answer.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoexam.answers.final_answer import final_part
from geoexam.answers.formats.base import AnswerFormat, Credit, Rule, is_list_of_texts, texts_of
from geoexam.answers.formats.short_answer import FORMAT as SHORT
from geoexam.answers.items import Item
from geoexam.answers.replies import blanks, labelled_blanks, plain
from geoexam.records import Key, Question

if TYPE_CHECKING:
    from geoexam.answers.marking import Marker


class FillBlankFormat(AnswerFormat):
    family = "words"
    control = "text"
    how_to_reply = "Fill each blank, in the form BLANK1: text; BLANK2: text"
    how_to_type = "with ; between blanks"

    def instruction(self, item: Item) -> str:
        return "End your reply with BLANK1: and then what fills the blank." if item.rule else self.how_to_reply

    def mark(self, item: Item, reply: str, marker: "Marker", folder: Path) -> Credit | None:
        if item.rule:
            labelled = labelled_blanks(final_part(reply)).get(1)
            return SHORT.mark(item, labelled or reply, marker, folder)
        given = blanks(reply, len(item.key))
        if given is None:
            return None
        right = [
            bool(text) and (text == key or marker.similarity(text, key) >= marker.settings.blank_similarity)
            for text, key in zip(map(plain, given), map(plain, item.key), strict=True)
        ]
        score = sum(right) / len(right) if marker.settings.blank_credit == "share" else float(all(right))
        return Credit(score, answer=tuple(map(plain, given)))

    def chance(self, items: Sequence[Item], marker: "Marker") -> Sequence[float]:
        return SHORT.chance(items, marker) if all(item.rule for item in items) else super().chance(items, marker)

    def fits(self, answer: Key, rule: Rule) -> bool:
        return is_list_of_texts(answer) and (rule is None or SHORT.fits(_only(answer), rule))

    def keyed(self, item: Item, answer: Any) -> Item:
        if isinstance(answer, str) and (labelled := labelled_blanks(answer)):
            return replace(item, key=tuple(labelled[number] for number in sorted(labelled)))
        return super().keyed(item, answer)

    def unoffered(self, item: Item) -> str | None:
        return SHORT.unoffered(item)

    def as_reply(self, answer: Any) -> str:
        return "; ".join(f"BLANK{number}: {text}" for number, text in enumerate(answer, start=1))

    def as_shown(self, question: Question) -> str:
        return "; ".join(texts_of(question.answer))

    def entered(self, texts: Sequence[str], rule: Rule) -> Key:
        return (str(SHORT.entered(texts, rule)),) if rule else tuple(texts)

    def same(self, one: Any, key: Any, rule: Rule) -> bool:
        if rule:
            return SHORT.same(_only(one), _only(key), rule)
        return [text.casefold() for text in texts_of(one)] == [text.casefold() for text in texts_of(key)]

    def overlaps(self, one: Any, other: Any, rule: Rule) -> bool:
        return SHORT.overlaps(_only(one), _only(other), rule) if rule else self.same(one, other, rule)

    def changes(self, key: Any, was: Any, rule: Rule) -> bool:
        if len(key) != len(was):
            raise ValueError("its key does not have one text for each blank")
        return SHORT.changes(_only(key), _only(was), rule) if rule else super().changes(key, was, rule)

    def telltales(self, question: Question) -> Sequence[str]:
        return texts_of(question.answer)

    def wording_fault(self, question: Question, stem: str) -> str | None:
        old, new = (sorted(re.findall(r"\[blank\d+\]", text.casefold())) for text in (question.question, stem))
        return SHORT.wording_fault(question, stem) if old == new else "wording_has_other_blanks"


def _only(key: Any) -> str:
    """The text of a key that has one blank."""
    return "\n".join(texts_of(key))


FORMAT = FillBlankFormat()
