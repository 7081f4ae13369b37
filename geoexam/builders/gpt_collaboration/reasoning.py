"""Writes the free-form reasoning questions: one a place, then the filters, the text-only model and the checkers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from geoexam.builders.gpt_collaboration import text_checks
from geoexam.builders.gpt_collaboration.asking import NOT_STORED, Cast, read
from geoexam.builders.gpt_collaboration.free_form import FreeForm
from geoexam.builders.gpt_collaboration.material import Material, file_of
from geoexam.builders.gpt_collaboration.schemas import SCHEMAS, CheckerReply, Grounded, Guess, Synonyms, item_of, tidy
from geoexam.builders.gpt_collaboration.text_checks import Order
from geoexam.builders.questions import question_id
from geoexam.facts import Drop
from geoexam.models import Reply, Request
from geoexam.prompts.instructions import Instructions
from geoexam.records import Question, Written
from geoexam.settings.writing import WritingSettings
from geoexam.store import digest

Answers = dict[FreeForm, list[list[str]]]
"""What was answered to each question, by one reader several times or by several."""


def orders_for(task: str, city: str, count: int, settings: WritingSettings) -> list[Order]:
    """Each task and city starts at another point of the cycle, so that those with few places balance too."""
    start, formats = int(digest(task, city)[:8], 16), settings.formats
    return [Order(formats[n % len(formats)], n // len(formats)) for n in range(start, start + count)]


class Reasoning:
    roles: tuple[str, ...] = ("writer", "text_only", "no_change", "checker", "synonyms")
    """The prompts that shape a question, besides those of its task and format."""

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
        sound = self._checked(self._needing_foresight(self._needing_images(candidates)))
        return [(self._question(one),) for one in sound]

    def _drop(self, one: FreeForm, reason: str) -> None:
        self.dropped[one.material.task][reason] += 1

    def _to_writer(self, ordered: tuple[Material, Order]) -> Request:
        material, order = ordered
        told = f"# Your order\n{order}\nBefore your stem, the examinee is told: {material.setting}"
        system = self.prompts.text("writer", material.task, order.format)
        return Request((*material.as_briefed(), told), system, SCHEMAS[order.format])

    def _filtered(self, ordered: list[tuple[Material, Order]], replies: list[Reply | Drop]) -> list[FreeForm]:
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
                doubts = text_checks.doubts(content, material.measured)
                kept.append(FreeForm(material, order, content, item, [("writer", reply)], doubts))
        return kept

    def _needing_images(self, candidates: list[FreeForm]) -> list[FreeForm]:
        """One guess may be luck, and a model's stated confidence says little. So it guesses several times."""
        system, tries = self.prompts.text("text_only"), self.settings.blind_tries
        asked = [(one, turn) for one in candidates for turn in range(tries)]
        replies = self.cast.ask(
            self.cast.text_only, asked, lambda pair: Request((pair[0].as_asked(pair[1]),), system, Guess, pair[1])
        )
        guesses = self._heard([one for one, _ in asked], replies, "text_only")
        for one, answers in list(guesses.items()):
            by_part = zip(*(one.right_parts(answer, turn) for turn, answer in enumerate(answers)), strict=True)
            if any(sum(rights) > tries * (1 + one.chance) / 2 for rights in by_part):
                self._drop(one, "answered_without_image")
                del guesses[one]
        return list(guesses)

    def _needing_foresight(self, candidates: list[FreeForm]) -> list[FreeForm]:
        """Less the predictions that are answered by taking the last image for the future."""

        def request(one: FreeForm) -> Request:
            last = one.material.picture(one.material.images[-1])
            return Request(("The last image:", last, one.as_asked()), self.prompts.text("no_change"), Guess)

        predictions = [one for one in candidates if one.material.provenance.evidence.withheld]
        replies = self.cast.ask(self.cast.checkers[0], predictions, request)
        answers = self._heard(predictions, replies, "no_change")
        for one, (answer,) in list(answers.items()):
            if all(one.right_parts(answer)):
                self._drop(one, "repeats_the_last_image")
                del answers[one]
        return [one for one in candidates if one in answers or one not in predictions]

    def _heard(self, asked: Sequence[FreeForm], replies: Sequence[Reply | Drop], role: str) -> Answers:
        """The guesses at each question. One that lacks a guess, or the meaning of one, has not been tried, and goes."""
        answers: Answers = defaultdict(list)
        unheard = {}
        for one, outcome in zip(asked, replies, strict=True):
            try:
                reply, guess = read(outcome, Guess)
                one.calls.append((role, reply))
                answers[one].append(guess.answer)
            except Drop as drop:
                unheard[one] = f"{role}_{drop.reason}"
        unheard |= self._compare_blanks({one: own for one, own in answers.items() if one not in unheard})
        for one, reason in unheard.items():
            self._drop(one, reason)
        return {one: own for one, own in answers.items() if one not in unheard}

    def _compare_blanks(self, answers: Answers) -> dict[FreeForm, str]:
        """Asks which of the words that were put in blanks mean their keys. Gives the reason where no reply says."""
        others = {one: words for one, own in answers.items() if (words := one.other_words(own))}

        def request(one: FreeForm) -> Request:
            pairs = (
                f'{number}. [BLANK{place + 1}]: "{one.key[place]}" and "{text}"'
                for number, (place, text) in enumerate(others[one], start=1)
            )
            return Request(("\n".join([one.item.stem, *pairs]),), self.prompts.text("synonyms"), Synonyms)

        unheard = {}
        for one, outcome in zip(others, self.cast.ask(self.cast.text_only, list(others), request), strict=True):
            try:
                reply, found = read(outcome, Synonyms)
                one.calls.append(("synonyms", reply))
                one.synonyms |= {pair for number, pair in enumerate(others[one], start=1) if number in found.same}
            except Drop as drop:
                unheard[one] = f"synonyms_{drop.reason}"
        return unheard

    def _to_checker(self, one: FreeForm) -> Request:
        """No checker can confirm the future from the past, so it sees the withheld view too."""
        later = [prior for prior in one.material.priors if prior.withheld][:1]
        outcome = (part for prior in later for part in ("What came to pass:", one.material.picture(prior.image)))
        return Request(
            (*one.material.as_examined(), *outcome, one.as_asked()), self.prompts.text("checker"), CheckerReply
        )

    def _checked(self, candidates: list[FreeForm]) -> list[FreeForm]:
        """A wrong answer is a dispute, for a person to settle. Only a flaw that every checker names drops."""
        verdicts: dict[FreeForm, list[tuple[str, CheckerReply]]] = {one: [] for one in candidates}
        for checker in self.cast.checkers:
            name, asked = checker.endpoint.name, list(verdicts)
            for one, outcome in zip(asked, self.cast.ask(checker, asked, self._to_checker), strict=True):
                one.calls += [("checker", outcome)] if isinstance(outcome, Reply) else []
                try:
                    verdicts[one].append((name, read(outcome, CheckerReply)[1]))
                except Drop as drop:
                    one.disputes.append(f"{name} gave no verdict ({drop.reason.replace('_', ' ')})")
                    if drop.reason == NOT_STORED:
                        self._drop(one, NOT_STORED)
                        del verdicts[one]
        for one, own in list(verdicts.items()):
            if sum(verdict.flaw != "none" for _, verdict in own) == len(self.cast.checkers):
                self._drop(one, "checkers_found_flaw")
                del verdicts[one]
        # Words that could not be compared count as another answer, which only sends the question to review.
        self._compare_blanks({one: [verdict.answer for _, verdict in own] for one, own in verdicts.items()})
        for one, own in verdicts.items():
            one.disputes += filter(None, (_dispute(one, *heard) for heard in own))
        return list(verdicts)

    def _question(self, one: FreeForm) -> Question:
        material, format, reply = one.material, one.order.format, one.calls[0][1]
        written = Written(
            author=reply.model,
            reply=file_of(reply),
            reasoning=tidy(one.reply.reasoning),
            rests_on=grounds_of(one.reply),
            disputes=tuple(one.disputes),
        )
        prompts = self.prompts.reference(material.task, format, *self.roles)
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


def _dispute(one: FreeForm, checker: str, verdict: CheckerReply) -> str | None:
    if verdict.flaw != "none":
        return tidy(f"{checker} finds a flaw ({verdict.flaw.replace('_', ' ')}): {verdict.reasoning}")
    if all(one.right_parts(verdict.answer)):
        return None
    return tidy(f"{checker} answers {', '.join(verdict.answer) or 'nothing'}: {verdict.reasoning}")


def grounds_of(reply: Grounded) -> tuple[str, ...]:
    claims = (f"{claim.fact} is from {claim.at_least:g} to {claim.at_most:g}" for claim in reply.claims)
    return tuple(map(tidy, (*reply.observations, *claims)))
