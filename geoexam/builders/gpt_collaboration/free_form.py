"""A question whose key is the writer's word, on its way through the filters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from geoexam.builders.gpt_collaboration import text_checks
from geoexam.builders.gpt_collaboration.material import Call, Material
from geoexam.builders.gpt_collaboration.schemas import Grounded, WrittenItem, option_text
from geoexam.builders.gpt_collaboration.text_checks import Order
from geoexam.store import digest

_HOW_TO_ANSWER = {
    "single_choice": "Answer with the letter of the one right option.",
    "multi_choice": "Answer with the letters of all the right options, one an entry.",
    "true_false": "Answer True or False.",
    "fill_blank": "Answer with a few words for each blank, in order, one an entry.",
}


@dataclass(eq=False)
class FreeForm:
    material: Material
    order: Order
    reply: Grounded
    item: WrittenItem
    calls: list[Call]
    disputes: list[str] = field(default_factory=list)
    synonyms: set[tuple[int, str]] = field(default_factory=set)
    """Other words that a model holds to mean the same as a blank's key, each after the place of its blank."""

    @property
    def stem(self) -> str:
        return f"{self.material.setting} {self.item.stem}"

    @property
    def options(self) -> tuple[str, ...]:
        """The writer has no say in their order. A single key takes each place in turn."""
        if not self.item.wrong:
            return ()
        single = self.order.format == "single_choice"
        mixed = (*self.item.wrong, *(() if single else self.item.right))
        options = sorted(mixed, key=lambda text: digest(self.material.images, text))
        if single:
            options.insert(self.order.turn % text_checks.SINGLE_OPTIONS, self.item.right[0])
        return tuple(options)

    def _lettered(self, shift: int) -> dict[str, str]:
        options = self.options
        return {ascii_uppercase[place]: options[(place + shift) % len(options)] for place in range(len(options))}

    @property
    def key(self) -> tuple[str, ...]:
        return self._letters_of_key(0) or self.item.right

    def _letters_of_key(self, shift: int) -> tuple[str, ...]:
        return tuple(letter for letter, text in self._lettered(shift).items() if text in self.item.right)

    @property
    def chance(self) -> float:
        """Of being right by a guess: in a blank, or in all of any other format."""
        return {"single_choice": 1 / text_checks.SINGLE_OPTIONS, "true_false": 0.5}.get(self.order.format, 0)

    def as_asked(self, shift: int = 0) -> str:
        """`shift` moves the options round, so that a liking for one letter is not taken for knowing the answer."""
        options = (f"{letter}. {text}" for letter, text in self._lettered(shift).items())
        return "\n".join([self.stem, *options, _HOW_TO_ANSWER[self.order.format]])

    def right_parts(self, answer: Sequence[str], shift: int = 0) -> list[bool]:
        """Whether each blank is right. Any other format has one part."""
        if self.options:
            named = (re.match(r"\W*((?:[A-H]\b[\s,]*)+)", part.upper()) for part in answer)
            letters = {letter for found in named if found for letter in re.findall("[A-H]", found[1])}
            return [letters == set(self._letters_of_key(shift))]
        given = [*map(option_text, answer), *[""] * len(self.key)]
        return [
            text_checks.says_the_same(given[place], key) or (place, given[place]) in self.synonyms
            for place, key in enumerate(self.key)
        ]

    def other_words(self, answers: Sequence[Sequence[str]]) -> list[tuple[int, str]]:
        """What was put in a blank and is not known to mean its key, each after the place of its blank."""
        if self.order.format != "fill_blank":
            return []
        found = {
            (place, option_text(text))
            for answer in answers
            for place, (text, is_right) in enumerate(zip(answer, self.right_parts(answer), strict=False))
            if not is_right and option_text(text)
        }
        return sorted(found)
