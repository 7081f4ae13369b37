"""Writes the reasoning tasks: a question a place, then the filters, the text-only model and the checkers."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from geoexam.builders.gpt_collaboration import text_checks
from geoexam.builders.gpt_collaboration.asking import NOT_STORED, Cast, read
from geoexam.builders.gpt_collaboration.material import Call, Material, file_of
from geoexam.builders.gpt_collaboration.schemas import (
    SCHEMAS,
    BlindGuess,
    CheckerReply,
    Grounded,
    WrittenItem,
    item_of,
    tidy,
)
from geoexam.builders.gpt_collaboration.text_checks import Order
from geoexam.builders.questions import question_id
from geoexam.facts import Drop
from geoexam.models import Reply, Request
from geoexam.prompts.instructions import Instructions
from geoexam.records import Question, Written
from geoexam.settings.writing import WritingSettings
from geoexam.store import digest

_HOW_TO_ANSWER = {
    "single_choice": "Answer with the letter of the one right option.",
    "multi_choice": "Answer with the letters of all the right options, one an entry.",
    "true_false": "Answer True or False.",
    "fill_blank": "Answer with a few words for each blank, in order, one an entry.",
}


@dataclass(eq=False)
class _Candidate:
    material: Material
    order: Order
    reply: Grounded
    item: WrittenItem
    calls: list[Call]
    disputes: list[str] = field(default_factory=list)
    flaws: int = 0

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

    @property
    def key(self) -> tuple[str, ...]:
        letters = [ascii_uppercase[place] for place, text in enumerate(self.options) if text in self.item.right]
        return tuple(letters) or self.item.right

    @property
    def as_asked(self) -> str:
        options = (f"{letter}. {text}" for letter, text in zip(ascii_uppercase, self.options, strict=False))
        return "\n".join([self.stem, *options, _HOW_TO_ANSWER[self.order.format]])

    def is_answered_by(self, answer: Sequence[str]) -> bool:
        if self.options:
            named = (re.match(r"\W*((?:[A-H]\b[\s,]*)+)", part.upper()) for part in answer)
            return {letter for found in named if found for letter in re.findall("[A-H]", found[1])} == set(self.key)
        return len(answer) == len(self.key) and all(map(_says_the_same, answer, self.key))

    def is_guessed_by(self, answer: Sequence[str]) -> bool:
        """Lenient, since a guess of "pool" for "swimming pool" shows that the image is not needed."""
        if self.order.format != "fill_blank" or len(answer) != len(self.key):
            return self.is_answered_by(answer)
        pairs = zip(map(text_checks.words_of, answer), map(text_checks.words_of, self.key), strict=True)
        return all(2 * len(said & wanted) > min(len(said), len(wanted)) for said, wanted in pairs)


def _says_the_same(given: str, key: str) -> bool:
    """Strict, since a paraphrase that is missed only sends the question to review."""
    said, wanted = text_checks.words_of(given), text_checks.words_of(key)
    return len(said & wanted) > len(said | wanted) * 0.6


def orders_for(task: str, city: str, count: int, settings: WritingSettings) -> list[Order]:
    """Each task and city starts at another point of the cycle, so that those with few places balance too."""
    start, formats = int(digest(task, city)[:8], 16), settings.formats
    return [Order(formats[n % len(formats)], n // len(formats)) for n in range(start, start + count)]


class Reasoning:
    def __init__(
        self, cast: Cast, prompts: Instructions, settings: WritingSettings, dropped: Mapping[str, Counter[str]]
    ) -> None:
        self.cast, self.prompts, self.settings, self.dropped = cast, prompts, settings, dropped

    def write(self, materials: Mapping[str, Sequence[Material]]) -> list[tuple[Question, ...]]:
        """All tasks take each step together, which keeps the endpoint busy."""
        ordered = [
            pair
            for task, own in materials.items()
            if own
            for pair in zip(own, orders_for(task, own[0].city, len(own), self.settings), strict=True)
        ]
        candidates = self._filtered(ordered, self.cast.ask(self.cast.writer, ordered, self._to_writer))
        return [(self._question(one),) for one in self._checked(self._needing_images(candidates))]

    def _to_writer(self, ordered: tuple[Material, Order]) -> Request:
        material, order = ordered
        told = f"# Your order\n{order}\nBefore your stem, the examinee is told: {material.setting}"
        system = self.prompts.text("writer", material.task, order.format)
        return Request((*material.as_briefed(), told), system, SCHEMAS[order.format])

    def _filtered(self, ordered: list[tuple[Material, Order]], replies: list[Reply | Drop]) -> list[_Candidate]:
        kept, seen = [], defaultdict[str, list[frozenset[str]]](list)
        for (material, order), outcome in zip(ordered, replies, strict=True):
            try:
                reply, content = read(outcome, SCHEMAS[order.format])
                item = item_of(content)
                if reason := text_checks.ungrounded(content, material.measured) or text_checks.objection(
                    item, order, len(material.images), self.settings
                ):
                    raise Drop(reason)
                words = text_checks.words_of(item.stem, *((*item.right, *item.wrong) if item.wrong else ()))
                if any(self.prompts.has_example(name, item.stem) for name in (material.task, order.format)):
                    raise Drop("copies_example")
                if text_checks.is_near_duplicate(words, seen[material.task], self.settings):
                    raise Drop("near_duplicate")
            except Drop as drop:
                self.dropped[material.task][drop.reason] += 1
            else:
                seen[material.task].append(words)
                kept.append(_Candidate(material, order, content, item, [("writer", reply)]))
        return kept

    def _needing_images(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """A lucky guess is no reason to drop: that would leave only questions whose likelier answer is wrong."""
        system, kept = self.prompts.text("text_only"), []
        replies = self.cast.ask(
            self.cast.text_only, candidates, lambda one: Request((one.as_asked,), system, BlindGuess)
        )
        for one, outcome in zip(candidates, replies, strict=True):
            try:
                reply, guess = read(outcome, BlindGuess)
            except Drop as drop:
                self.dropped[one.material.task][f"text_only_{drop.reason}"] += 1
                continue
            if guess.confidence_percent >= self.settings.blind_confidence and one.is_guessed_by(guess.answer):
                self.dropped[one.material.task]["answered_without_image"] += 1
            else:
                one.calls.append(("text_only", reply))
                kept.append(one)
        return kept

    def _to_checker(self, one: _Candidate) -> Request:
        """No checker can confirm the future from the past, so it sees the withheld view too."""
        later = [prior for prior in one.material.priors if prior.withheld][:1]
        outcome = (part for prior in later for part in ("What came to pass:", one.material.picture(prior.image)))
        return Request(
            (*one.material.as_examined(), *outcome, one.as_asked), self.prompts.text("checker"), CheckerReply
        )

    def _checked(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """A wrong answer is a dispute, for a person to settle. Only a flaw that every checker names drops."""
        for checker in self.cast.checkers:
            outcomes = self.cast.ask(checker, candidates, self._to_checker)
            heard = [_hear(one, checker.endpoint.name, said) for one, said in zip(candidates, outcomes, strict=True)]
            for one in (one for one, was_heard in zip(candidates, heard, strict=True) if not was_heard):
                self.dropped[one.material.task][NOT_STORED] += 1
            candidates = [one for one, was_heard in zip(candidates, heard, strict=True) if was_heard]
        for one in candidates:
            if one.flaws == len(self.cast.checkers):
                self.dropped[one.material.task]["checkers_found_flaw"] += 1
        return [one for one in candidates if one.flaws < len(self.cast.checkers)]

    def _question(self, one: _Candidate) -> Question:
        material, format, reply = one.material, one.order.format, one.calls[0][1]
        written = Written(
            author=reply.model,
            reply=file_of(reply),
            reasoning=tidy(one.reply.reasoning),
            rests_on=grounds_of(one.reply),
            disputes=tuple(one.disputes),
        )
        prompts = self.prompts.reference(material.task, format, "writer", "text_only", "checker")
        key = one.key
        return Question(
            id=question_id(material.task, material.images, one.stem, one.options),
            task=material.task,
            city=material.city,
            split=material.split,
            method="gpt_collaboration",
            format=format,
            images=material.images,
            question=one.stem,
            options=one.options,
            answer=key[0] if format == "single_choice" else key == ("True",) if format == "true_false" else key,
            siblings=None,
            provenance=material.recorded(written, one.calls, prompts),
        )


def _hear(one: _Candidate, checker: str, outcome: Reply | Drop) -> bool:
    """Records a checker's verdict. False if it has yet to be asked."""
    if isinstance(outcome, Reply):
        one.calls.append(("checker", outcome))
    try:
        _, verdict = read(outcome, CheckerReply)
    except Drop as drop:
        one.disputes.append(f"{checker} gave no verdict ({drop.reason.replace('_', ' ')})")
        return drop.reason != NOT_STORED
    if verdict.flaw != "none":
        one.flaws += 1
        one.disputes.append(tidy(f"{checker} finds a flaw ({verdict.flaw.replace('_', ' ')}): {verdict.reasoning}"))
    elif not one.is_answered_by(verdict.answer):
        one.disputes.append(tidy(f"{checker} answers {', '.join(verdict.answer) or 'nothing'}: {verdict.reasoning}"))
    return True


def grounds_of(reply: Grounded) -> tuple[str, ...]:
    claims = (f"{claim.fact} is from {claim.at_least:g} to {claim.at_most:g}" for claim in reply.claims)
    return tuple(map(tidy, (*reply.observations, *claims)))
