"""The filters that need no model. Each gives the reason to drop a written question, or None."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean

from geoexam.builders.gpt_collaboration.measured_facts import Measure
from geoexam.builders.gpt_collaboration.schemas import Grounded, WrittenItem
from geoexam.settings.writing import WritingSettings, WrittenFormat

SINGLE_OPTIONS, MULTI_OPTIONS = 5, 8
_MOST_BLANKS, _MOST_BLANK_WORDS = 3, 6
_PRIORS = re.compile(
    r"\b(?:priors\b|ND[VW]I\b|NIR\b|(?-i:D[EST]M)\b|infra-?red|false[- ]colou?r|palette|withheld|ground[- ]truth"
    r"|(?:label|segmentation|class|cover|use|objects?) (?:masks?|maps?)\b|(?:the|a) mask\b|measured facts?"
    r"|(?:elevation|height|terrain|surface) (?:model|map|data|raster|image)"
    r"|(?:label|segmentation|class|land[- ]cover|use|objects?|elevation|height|terrain) layers?\b"
    r"|(?:provided|given|auxiliary) (?:data|labels?|information|measurements?)|[a-z]+_\w+)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(
    r"(?i:\b(?:all|none|both|neither|any) of (?:the above\b|(?:the others?|these)"
    r"(?:$|[,;:]| (?:options?|answers?|choices?|statements?|is|are|appl(?:y|ies)|holds?|will|would)\b)))"
    r"|\b[Oo]ptions? [A-H]\b|^\(?[A-H][.):] |^(?:Both |Only )?[A-H](?:,| and| or) [A-H]\b"
)
_DIRECTION_OR_NUMBER = re.compile(
    r"(?:left|right|top|bottom|up|down|(?:north|south)?(?:east|west)|north|south)(?:ward|ern)?|upper|lower|toward"
    r"|side|edge|corner|half|\d+|one|two|three|four|five|six|seven|eight|nine|ten"
)
_FILLER = re.compile(
    "an?|and|are|as|at|be|been|by|for|from|has|have|in|into|is|its?|of|on|or|that|the|their|this|to|was|were|what"
    "|which|will|with|would|images?"
)


@dataclass(frozen=True)
class Order:
    """What is asked of the writer for one place. Orders come in turn, so formats and keys balance."""

    format: WrittenFormat
    turn: int

    @property
    def is_true(self) -> bool:
        return self.turn % 2 == 0

    @property
    def right_options(self) -> int:
        return 1 if self.format == "single_choice" else 2 + self.turn % 3

    def __str__(self) -> str:
        if self.format == "true_false":
            return f"Write one statement that is {'TRUE' if self.is_true else 'FALSE'} of this place."
        if self.format == "fill_blank":
            return f"Write one passage with {('one blank', 'two blanks', 'three blanks')[self.turn % 3]}."
        wrong = (SINGLE_OPTIONS if self.format == "single_choice" else MULTI_OPTIONS - 1) - self.right_options
        return f"Write one question with {self.right_options} right and {wrong} wrong options."


def ungrounded(reply: Grounded, measured: Sequence[Measure]) -> str | None:
    if not reply.usable:
        return "writer_declined"
    if not reply.reasoning.strip() or not any(map(str.strip, reply.observations)):
        return "no_reasoning"
    by_name = {measure.name: measure for measure in measured}
    for claim in reply.claims:
        if (measure := by_name.get(claim.fact.strip())) is None:
            return "cites_unknown_fact"
        if not measure.allows(claim.at_least, claim.at_most)[1]:
            return "contradicts_facts"
    return None


def doubts(reply: Grounded, measured: Sequence[Measure]) -> list[str]:
    """The claims that hold for some masks between the sure and the possible, but not for all."""
    by_name = {measure.name: measure for measure in measured}
    return [
        f"The surfaces leave a claim in doubt: the key needs {claim.at_least:g} to {claim.at_most:g}, and {measure}"
        for claim in reply.claims
        if not (measure := by_name[claim.fact.strip()]).allows(claim.at_least, claim.at_most)[0]
    ]


def objection(item: WrittenItem, order: Order, images_shown: int, settings: WritingSettings) -> str | None:
    texts = (item.stem, *item.right, *item.wrong)
    if not _fits_format(item, order.format):
        return "breaks_format"
    if mentions_priors(texts) or any(_names_an_unseen_view(text, images_shown) for text in texts):
        return "mentions_priors"
    if _gives_answer_away(item, order.format):
        return "gives_answer_away"
    if item.wrong and any(_NAMES_A_PLACE.search(text) for text in texts[1:]):
        return "key_position"
    if item.wrong and _length_tells(item, settings.max_length_ratio):
        return "key_length"
    return "true_false_balance" if order.format == "true_false" and item.right != (str(order.is_true),) else None


def mentions_priors(texts: Iterable[str]) -> bool:
    return any(map(_PRIORS.search, texts))


def are_distinct(texts: Sequence[str]) -> bool:
    return all(texts) and len({text.casefold() for text in texts}) == len(texts)


def words_of(*texts: str) -> frozenset[str]:
    words = re.findall(r"\w+", " ".join(texts).casefold())
    return frozenset(word.removesuffix("s") for word in words if not _FILLER.fullmatch(word))


def says_the_same(given: str, key: str) -> bool:
    said, wanted = words_of(given), words_of(key)
    return len(said & wanted) > len(said | wanted) * 0.6


def is_near_duplicate(words: frozenset[str], others: Iterable[frozenset[str]], settings: WritingSettings) -> bool:
    return any(len(words & other) > settings.max_similarity * len(words | other) for other in others)


def _names_an_unseen_view(text: str, images_shown: int) -> bool:
    """Not for accounts: the examinee of a change does see a later view."""
    numbers = re.findall(r"\b(?:image|view) (\d)\b", text, re.IGNORECASE)
    return "later view" in text.casefold() or any(int(number) > images_shown for number in numbers)


def _can_be_marked(blank: str) -> bool:
    """Blanks are marked by closeness of meaning, in which one direction or number is much like another."""
    return not all(map(_DIRECTION_OR_NUMBER.fullmatch, words_of(blank)))


def _fits_format(item: WrittenItem, format: WrittenFormat) -> bool:
    blanks = re.findall(r"\[BLANK\w*\]", item.stem, re.IGNORECASE)
    if len(item.stem.split()) < 4:
        return False
    if format == "fill_blank":
        numbered = [f"[BLANK{number}]" for number in range(1, len(item.right) + 1)]
        short = all(0 < len(text.split()) <= _MOST_BLANK_WORDS and ";" not in text for text in item.right)
        return blanks == numbered and 0 < len(blanks) <= _MOST_BLANKS and short and all(map(_can_be_marked, item.right))
    if blanks or not are_distinct((*item.right, *item.wrong)):
        return False
    right, wrong = len(item.right), len(item.wrong)
    if format == "true_false":
        return not item.stem.endswith("?")
    if format == "single_choice":
        return (right, wrong) == (1, SINGLE_OPTIONS - 1)
    return min(right, wrong) >= 2 and right + wrong <= MULTI_OPTIONS


def _gives_answer_away(item: WrittenItem, format: WrittenFormat) -> bool:
    if format == "true_false":
        return bool(re.search(r"\b(?:is|answer:) (?:true|false)\b|\((?:true|false)\)", item.stem, re.IGNORECASE))
    stem = words_of(item.stem)

    def echo(text: str) -> float:
        words = words_of(text)
        return len(words & stem) / len(words) if words else 0

    if format == "fill_blank":
        return any(echo(text) == 1 for text in item.right)
    return max(map(echo, item.right)) >= max(0.6, max(map(echo, item.wrong)) + 0.4)


def _length_tells(item: WrittenItem, ratio: float) -> bool:
    """A few characters do not stand out, however short the options."""
    right, wrong = mean(map(len, item.right)), [len(text) for text in item.wrong]
    low, high = (min(wrong), max(wrong)) if len(item.right) == 1 else (mean(wrong), mean(wrong))
    return right > max(high * ratio, high + 8) or right < min(low / ratio, low - 8)
