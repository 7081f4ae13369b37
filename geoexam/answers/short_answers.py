"""Reads a short answer from a reply, and marks it by its rule. A hedge, a range or a bound is no answer.

The lmms-eval export carries a copy of this file, so it uses only the standard library and `final_answer`.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from geoexam.answers.final_answer import both_ends, declarations, final_part
from geoexam.answers.mark_names import NAME_LABEL, names_in
from geoexam.answers.quantities import numbers_in, with_digits

if TYPE_CHECKING:
    from geoexam.records import ShortAnswer

Value = float | tuple[str, ...]
"""A number in the rule's unit, or names: sorted, unless their order counts."""

_SIGNS = {
    r'"(?:final_answer|count)"(?=:)': '"answer"',
    r"\\[dt]?frac\s*\{([^{}]*)\}\s*\{([^{}]*)\}": r"\1/\2",
    r"\}[\s$]{0,9}or[\s$]{0,9}\\boxed\s*\{": " or ",
    r"\\(?:to|(?:long)?[rR]ightarrow|succ|gt)\b": " > ",
    r"\\pm\b|\+/?-": "±",
    r"\\(?:approx|sim)\b": "≈",
    r"\\[gl]eq?\b": "≥",
    r"\\(?:times|cdot)\b|(?<=\d) ?\* ?(?=\d)": "×",
    r"(?<=\d)(?:\\,|\{,\})(?=\d{3})": ",",
    r"\\[,;:! ]|\\[()\[\]]|(?<=\d)~": " ",
    r"(?<=10)([⁰¹²³⁴-⁹]+)": r"^\1",
    r"(?<![A-Za-z\d])_+|_+(?![A-Za-z\d])": "",
}
_MAY_HOLD_SIGNS = re.compile(r'[\\"+*~_⁰¹²³⁴-⁹]')
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_LIST_ITEM = re.compile(r"[ \t]*(?:[-•+]|\d{1,2}[.)]|\d{1,2}(?:st|nd|rd|th)[.:)]?)[ \t]+(?=\S)")
_NAME_ALONE = re.compile(rf"\s*(?:{NAME_LABEL} )?[A-Z]\d{{0,2}}[.,;]?\s*(?:\([^()]*\)\s*)?", re.I)
_REFUSAL = re.compile(r"\b(?:cannot|can't|unable|unknown|unclear|unsure|not sure|impossible|undetermined|n/a)\b", re.I)
_DOUBT = r"(?:or|maybe|perhaps|possibly|alternatively|(?:it |there |that )?(?:could|might|may) (?:also )?be)\b"
_HEDGE = re.compile(rf"\b{_DOUBT}", re.I)
_SENTENCE_END = re.compile(
    rf"(?:(?<!approx)(?<!\bca)(?<!\bsq)(?<!\bi\.e)[.!?]\s+|\s*\n\s*)(?!\s|(?:but |though |\()?{_DOUBT})", re.I
)
_ASIDE = re.compile(rf"\((?!(?:but |though |and )?{_DOUBT})[^()]*\)", re.I)
_REASON = re.compile(r"\b(?:because|since|whereas|while|given|based on)\b|, (?:as|which|with|where)\b| [-–—] (?=[a-z])")
_CONCLUSION = re.compile(
    r"\b(?:therefore|thus|hence|total(?:l?ing)?|overall|altogether|in all|final(?:ly)?|conclu\w+|actually|"
    r"(?:that|this|which) (?:makes|gives|leaves))\b|(?:^|, )so\b",
    re.I,
)
_VERDICT = re.compile(r"\b(?:most|least|[a-z]{3,}est|best|order|ranking|only)\b", re.I)
_FILLER = re.compile(
    r"\b(?:about|approx(?:imately)?|roughly|around|and|then|square|sq|per ?cent|km2?|m2?|ha|(?:kilo)?met(?:er|re)s?|"
    rf"hectares?|times?|none)\b|\b{NAME_LABEL}\b|\b[A-Z]\d{{0,2}}\b|[\d\W]",
    re.I,
)


def is_right(rule: "ShortAnswer", reply: str, key: str) -> bool:
    given, wanted = value_in(rule, reply), value_in(rule, key)
    if isinstance(given, float) and isinstance(wanted, float):
        low, high = accepted(rule, wanted)
        return low <= given <= high
    return given is not None and given == wanted


def keys_overlap(rule: "ShortAnswer", one: str, other: str) -> bool:
    """Whether some reply is right for both."""
    first, second = value_in(rule, one), value_in(rule, other)
    if isinstance(first, float) and isinstance(second, float):
        return accepted(rule, max(first, second))[0] <= accepted(rule, min(first, second))[1]
    return first == second


def accepted(rule: "ShortAnswer", key: float) -> tuple[float, float]:
    """The least and the greatest number that is right, with room for the rounding of a converted unit."""
    reach = rule.tolerance * (abs(key) if rule.relative else 1) + 1e-9 * max(abs(key), 1)
    return key - reach, key + reach


def written(rule: "ShortAnswer", value: Value) -> str:
    """As a key is written."""
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    figure = f"{value:.6f}".rstrip("0").rstrip(".")
    return figure + ("%" if rule.unit == "%" else f" {rule.unit}" if rule.unit else "")


def value_in(rule: "ShortAnswer", reply: str) -> Value | None:
    """The one answer that a reply commits to, or None."""
    return _Reader.value(rule.kind, rule.unit, tuple(rule.names), reply)


class _Reader:
    def __init__(self, kind: str, unit: str | None, names: tuple[str, ...]) -> None:
        self.kind, self.unit, self.names = kind, unit, names
        self.is_numeric = kind in ("count", "number")
        # Replies that differ in their working still end in the same few answers.
        self.answers = lru_cache(maxsize=256)(self._answers)
        self._announced = lru_cache(maxsize=256)(self._first_sentence)

    @staticmethod
    @lru_cache(maxsize=4096)  # A key is read again for each reply, sibling and audit.
    def value(kind: str, unit: str | None, names: tuple[str, ...], reply: str) -> Value | None:
        reader = _reader(kind, unit, names)
        # The likeliest place that says anything decides, so that a hedge there is not made good elsewhere.
        found = next(filter(None, map(reader.answers, reader.places(reply))), [])
        first = found[0] if found else None
        if isinstance(first, float):  # It may be said again, rounded, in another unit.
            close = 0.02 if kind == "number" else 0
            return (
                first
                if all(isinstance(one, float) and math.isclose(one, first, rel_tol=close) for one in found)
                else None
            )
        return first if len(set(found)) == 1 else None

    def _answers(self, sentence: str) -> list[Value | None]:
        """All that a sentence puts forward, without its asides and reasons. None stands for a range or a hedge."""
        for text in (_ASIDE.sub(" ", sentence), re.sub("[()]", " ", sentence)):
            reason = _REASON.search(text)
            is_cut = reason and not _HEDGE.search(text, reason.end())
            for part in (text[: reason.start()], text) if reason and is_cut else (text,):
                if found := self._all_in(part):
                    return found
        return []

    def _all_in(self, text: str) -> list[Value | None]:
        if self.is_numeric:
            lead, _, rest = text.partition(": ")
            whole, before, after = (numbers_in(part, self.unit, self.kind == "count") for part in (text, lead, rest))
            # "3 times: once in the north, and twice in the south" goes on to its parts.
            return [*(before if before and len(after) > 1 and None not in after and not _HEDGE.search(rest) else whole)]
        runs = names_in(text, self.names)
        if self.kind == "name":
            return [run if run and len(set(run)) == 1 else None for run in runs]
        return [tuple(sorted(set(run))) if run and self.kind == "names" else run for run in runs]

    def places(self, reply: str) -> Iterator[str]:
        """Where the answer may stand, the likeliest first."""
        for sign, plain in _SIGNS.items() if _MAY_HOLD_SIGNS.search(reply) else ():
            reply = re.sub(sign, plain, reply)
        listed = re.sub(r"(?m)^([ \t]*)\* ", r"\1- ", reply) if "* " in reply else reply
        text = re.sub(r"\\[a-z]*|\{|\}|#", "", both_ends(final_part(listed)))
        for declared in declarations(text):
            for sentence in self._announced(text[declared.end() :]):
                yield sentence
                if _REFUSAL.search(sentence):  # Its working is not searched for what it would not commit to.
                    return
        text = self._figured(text)
        sentences = self._sentences(text)
        telling = [one for one in sentences if self.answers(one)]
        if not telling:
            return
        first, last = telling[0], telling[-1]
        if all(map(self._is_bare, telling)):  # Nothing but answers, and so one list, or a hedge.
            yield ", ".join(telling)
        if self._is_bare(last) or _CONCLUSION.search(last):
            yield last
        if self._is_bare(first):
            yield first
        bold = map(self._figured, _BOLD.findall(reply))
        stressed = {one for one in bold if one in text and self._is_bare(one) and self.answers(one)}
        if len(stressed) == 1 and not re.search(rf"\b{_DOUBT}|\bbetween\b|\d ?(?:to|[-–]) ?\d", text):
            yield stressed.pop()
        yield from (one for one in reversed(telling) if _CONCLUSION.search(one))
        # A reply that opens with its answer goes on to speak of the others.
        opens = first == sentences[0] and (len(self.answers(last)) > 1 or _VERDICT.search(first))
        yield first if opens and not _VERDICT.search(last) else last

    def _figured(self, text: str) -> str:
        return with_digits(text) if self.is_numeric else text

    def _first_sentence(self, text: str) -> list[str]:
        return self._sentences(self._figured(text), is_announced=True)[:1]

    def _is_bare(self, sentence: str) -> bool:
        return not _FILLER.sub("", _ASIDE.sub("", sentence))

    def _sentences(self, text: str, is_announced: bool = False) -> list[str]:
        """A list of names joins the line that leads to it. Any other list is working, unless it is all there is."""
        lines: list[str] = []
        items: list[str] = []
        for line in (*filter(str.strip, text.splitlines()), ""):
            item = _LIST_ITEM.match(line)
            if item or (not self.is_numeric and _NAME_ALONE.fullmatch(line)):
                items.append(line[item.end() if item else 0 :])
                continue
            if items and not self.is_numeric:
                heads = ", ".join(re.split(r":|\s[-–—]\s", _ASIDE.sub("", one))[0] for one in items)
                if lines and lines[-1].rstrip().endswith(":"):
                    lines[-1] += f" {heads}"
                elif (not lines and (is_announced or not line)) or all(map(_NAME_ALONE.fullmatch, items)):
                    lines.append(heads)
            elif items and not lines and (is_announced or not line):
                lines += items
            items = []
            lines.append(line)
        if self.is_numeric and len(text.strip().splitlines()) == 1:  # "7. It crosses twice in the north" is no list.
            lines = [text.strip().removeprefix("- ")]
        return [one for one in _SENTENCE_END.split("\n".join(lines).strip()) if one.strip()]


_reader = lru_cache(maxsize=64)(_Reader)
