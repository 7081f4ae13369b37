"""What scoring, the audit, review and the exports ask of a format. The defaults suit a key that is one text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from geoexam.records import Key, Question, ShortAnswer

if TYPE_CHECKING:
    from geoexam.answers.items import Box, Item
    from geoexam.answers.marking import Marker

Rule = ShortAnswer | None
Control = Literal["one", "several", "text", "box"]


class Credit(NamedTuple):
    score: float
    iou: float = 0.0
    answer: Key | None = None
    """What the reply says, as a reviewer would enter it, so that `same` tells whether two replies agree."""


class AnswerFormat(ABC):
    family: Literal["choice", "words", "rule", "region"]
    """What the blind audit guesses: one of some options, texts, a value that a rule marks, or a place in the image."""
    control: Control
    """How a reviewer gives an answer."""
    how_to_reply = ""
    how_to_type = ""
    """For a reviewer, where the control is text."""
    has_options = False
    key_is_file = False
    """Such a key cannot be corrected, and its name says nothing of what it holds."""
    takes_turns = False
    """Whether each option is right once in a sibling set, so that a corrected key takes a sibling's place."""
    overlap_fault = "key_unbalances_the_set"
    reply_tokens = 128

    # Asking and marking.

    def instruction(self, item: "Item") -> str:
        return self.how_to_reply

    def choices(self, options: Sequence[str]) -> dict[str, str]:
        """The text of each choice, by the label that a key uses."""
        return dict(zip(ascii_uppercase, options, strict=False))

    @abstractmethod
    def mark(self, item: "Item", reply: str, marker: "Marker", folder: Path) -> Credit | None:
        """None if the reply commits to no answer. A file that it names lies in `folder`."""

    def is_right(self, credit: Credit) -> bool:
        return credit.score == 1

    def chance(self, items: Sequence["Item"], marker: "Marker") -> Sequence[float]:
        """What each question of one task is worth without its image. Here, with the commonest text in each place."""
        places = zip_longest(*(item.key for item in items))
        commonest = [Counter(text.casefold() for text in texts if text).most_common(1) for texts in places]
        shares = (
            fmean(best[0][0] == text.casefold() if best else 0 for best, text in zip(commonest, item.key, strict=False))
            for item in items
        )
        return [fmean(shares)] * len(items)

    # Keys.

    def fits(self, answer: Key, rule: Rule) -> bool:
        """Whether a release's `answer` is a key of this format."""
        return isinstance(answer, str)

    def computed(self, label: str, box: "Box | None", options: Sequence[str], id: str) -> Key:
        """The key of a computed truth, which has this label and these bounds, from 0 to 1."""
        return label

    def keyed(self, item: "Item", answer: Any) -> "Item":
        """With the key as any benchmark's file gives it. Raises ValueError for one that cannot be read."""
        return replace(item, key=texts_of(answer))

    def unoffered(self, item: "Item") -> str | None:
        """What the question offers, if its key is not among that."""
        return None

    def as_reply(self, answer: Any) -> str:
        """The key, as the instruction asks for it."""
        return str(answer)

    def as_shown(self, question: Question) -> str:
        """The key, for a person."""
        return self.as_reply(question.answer)

    # Review.

    def entered(self, texts: Sequence[str], rule: Rule) -> Key:
        """From the choices that a reviewer made or the lines that they typed, of which there is at least one."""
        return " ".join(texts)

    def same(self, one: Any, key: Any, rule: Rule) -> bool:
        """Whether a reviewer who answers `one` agrees with `key`."""
        return bool(one == key)

    def overlaps(self, one: Any, other: Any, rule: Rule) -> bool:
        """Whether one reply could be right for both keys, so that they cannot be siblings'."""
        return self.same(one, other, rule)

    def changes(self, key: Any, was: Any, rule: Rule) -> bool:
        """Whether a proposed key is another one. Raises ValueError, saying why, if it cannot replace `was`."""
        return bool(key != was)

    def recorded(self, question: Question) -> Key:
        """The key as an amendment records it."""
        return question.answer

    def telltales(self, question: Question) -> Sequence[str]:
        """Words that would give the key away in a stem."""
        return ()

    def wording_fault(self, question: Question, stem: str) -> str | None:
        """Why the question cannot take this stem."""
        return None


def texts_of(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list | tuple) else () if value in (None, "") else (str(value),)


def is_list_of_texts(answer: Key) -> bool:
    return isinstance(answer, tuple) and bool(answer) and isinstance(answer[0], str)
