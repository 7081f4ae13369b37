"""A count, a number with a unit, a name, a set of names or an order. The key is one text, and a rule marks a reply."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoexam.answers.formats.base import AnswerFormat, Credit, Rule, texts_of
from geoexam.answers.items import Item
from geoexam.answers.open_keys import best_constant, open_keys
from geoexam.answers.short_answers import is_right, keys_overlap, value_in, written
from geoexam.records import Key, Question, ShortAnswer

if TYPE_CHECKING:
    from geoexam.answers.marking import Marker

_ASKED_FOR = {
    "count": "a whole number",
    "number": "a number",
    "name": "a name",
    "names": "all the names, separated by commas",
    "order": "the names in order, separated by commas",
}


class ShortAnswerFormat(AnswerFormat):
    family = "rule"
    control = "text"
    how_to_type = "in the form that the question asks for"
    overlap_fault = "same_answer_as_a_sibling"
    reply_tokens = 1024

    def instruction(self, item: Item) -> str:
        """It has no example, which a model that cannot see would copy."""
        return f'End your reply with "Answer:" and then {asked_for(item.rule) if item.rule else "the answer alone"}.'

    def mark(self, item: Item, reply: str, marker: "Marker", folder: Path) -> Credit | None:
        assert item.rule
        if (value := value_in(item.rule, reply)) is None:
            return None
        return Credit(float(is_right(item.rule, reply, item.key[0])), answer=written(item.rule, value))

    def chance(self, items: Sequence[Item], marker: "Marker") -> Sequence[float]:
        """That of the best constant reply for each kind and unit, which the stem states."""
        sorts = [item.rule and (item.rule.kind, item.rule.unit) for item in items]
        alike = {sort: [item for item, its in zip(items, sorts, strict=True) if its == sort] for sort in set(sorts)}
        shares = {sort: best_constant(open_keys(some))[0] / len(some) for sort, some in alike.items()}
        return [shares[sort] for sort in sorts]

    def fits(self, answer: Key, rule: Rule) -> bool:
        return isinstance(answer, str) and rule is not None and value_in(rule, answer) is not None

    def keyed(self, item: Item, answer: Any) -> Item:
        key = ", ".join(texts_of(answer))
        rule = item.rule or _evident_rule(key)
        if value_in(rule, key) is None:
            raise ValueError(f"its key {key!r:.60} is not {asked_for(rule)}")
        return replace(item, key=(key,), rule=rule)

    def unoffered(self, item: Item) -> str | None:
        return ", ".join(item.rule.names) if item.rule and _strangers(item.rule, item.key[0]) else None

    def as_shown(self, question: Question) -> str:
        rule = question.provenance.evidence.short_answer
        if not (rule and rule.tolerance):
            return str(question.answer)
        unit = "%" if rule.relative else " points" if rule.unit == "%" else f" {rule.unit}" if rule.unit else ""
        return f"{question.answer}, within {_tolerance(rule)}{unit}"

    def entered(self, texts: Sequence[str], rule: Rule) -> Key:
        """Written as keys are, so that equal answers are equal texts. One that cannot be read is kept as it is."""
        text = "\n".join(texts)
        return written(rule, value) if rule and (value := value_in(rule, text)) is not None else text

    def same(self, one: Any, key: Any, rule: Rule) -> bool:
        return rule is not None and is_right(rule, str(one), str(key))

    def overlaps(self, one: Any, other: Any, rule: Rule) -> bool:
        return rule is not None and keys_overlap(rule, str(one), str(other))

    def changes(self, key: Any, was: Any, rule: Rule) -> bool:
        if rule is None:
            raise ValueError("its question has no rule to read a key by")
        value = value_in(rule, key) if isinstance(key, str) else None
        if value is None:
            raise ValueError(f"its key is not {asked_for(rule)}")
        if strangers := _strangers(rule, key):
            raise ValueError(f"its key names {strangers[0]}, which the image does not offer")
        if isinstance(value, tuple) and len(set(value)) < len(value):
            raise ValueError("its key has a name twice")
        if not isinstance(value, tuple) and (value < 0 or (rule.unit == "%" and value > 100)):
            raise ValueError(f"its key, {key}, cannot be measured")
        return not self.same(key, was, rule)

    def wording_fault(self, question: Question, stem: str) -> str | None:
        """Replies are marked by the rule whatever the stem says, so the stem has to go on saying it."""
        rule = question.provenance.evidence.short_answer
        if not (rule and rule.tolerance):
            return None
        figure = re.compile(rf"(?<![\d.]){re.escape(_tolerance(rule))}(?!\.?\d)")
        return "wording_drops_the_tolerance" if figure.search(question.question) and not figure.search(stem) else None


def asked_for(rule: ShortAnswer) -> str:
    return _ASKED_FOR[rule.kind] + (f", in {'percent' if rule.unit == '%' else rule.unit}" if rule.unit else "")


def _tolerance(rule: ShortAnswer) -> str:
    return f"{rule.tolerance * (100 if rule.relative else 1):g}"


def _strangers(rule: ShortAnswer, key: str) -> list[str]:
    value = value_in(rule, key)
    return [name for name in value if name not in rule.names] if rule.names and isinstance(value, tuple) else []


def _evident_rule(key: str) -> ShortAnswer:
    """For a file that has lost its rules. A tolerance, or whether order counts, cannot be told from a key."""
    if key.isascii() and key.isdecimal():
        return ShortAnswer(kind="count")
    if re.fullmatch(r"[A-Z]\d{0,2}", key):
        return ShortAnswer(kind="name")
    raise ValueError(f"it has no `short_answer` rule, which says how its key {key!r:.60} is marked")


FORMAT = ShortAnswerFormat()
