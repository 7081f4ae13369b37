"""Writes captions, change accounts and situations as sibling sets: each wrong option is true of another image."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from geoexam.builders.gpt_collaboration import accounts, text_checks
from geoexam.builders.gpt_collaboration.asking import NOT_STORED, Cast, read
from geoexam.builders.gpt_collaboration.material import VARIANT, Call, Material, file_of
from geoexam.builders.gpt_collaboration.reasoning import grounds_of
from geoexam.builders.gpt_collaboration.schemas import Account, Fits, Options, option_text, tidy
from geoexam.builders.questions import question_id, set_id
from geoexam.facts import Drop
from geoexam.models import Reply, Request
from geoexam.prompts import load_wording
from geoexam.prompts.instructions import Instructions
from geoexam.records import Question, Written, likeness
from geoexam.store import digest, to_json, write_atomic
from geoexam.workspace import Workspace

T = TypeVar("T")
SET_SIZE = 4
_LETTERS = "ABCD"


@dataclass(eq=False)
class _Member:
    material: Material
    text: str
    calls: list[Call]
    draft: Account | None = None
    expert: accounts.ExpertText | None = None
    option: str = ""
    place: int = 0
    """That of its option in the writer's reply."""
    fitting: list[tuple[str, set[str] | None]] = field(default_factory=list)
    """For each checker, the options that it holds true of this image, if it said."""


class Siblings:
    def __init__(
        self, workspace: Workspace, cast: Cast, prompts: Instructions, dropped: Mapping[str, Counter[str]]
    ) -> None:
        self.workspace, self.cast, self.prompts, self.dropped = workspace, cast, prompts, dropped

    def write(self, materials: Iterable[Material]) -> list[tuple[Question, ...]]:
        # Groups are fixed before any reply, so that one bad reply leaves the other groups' calls as they were.
        groups = _in_groups((_likeness(one), one) for one in materials)
        self._drop([group[0] for group in groups if len(group) == 1], "no_siblings")
        groups = [group for group in groups if len(group) > 1]
        members = self._accounts([one for group in groups for one in group])
        by_model = [[members[one] for one in group if one in members and not members[one].expert] for group in groups]
        by_experts = _in_groups(
            ((one.expert.author, _likeness(one.material)), one)
            for one in sorted(members.values(), key=lambda one: one.expert.written_at if one.expert else "")
            if one.expert
        )
        worded = self._worded(self._whole(map(self._without_repeats, (*by_model, *by_experts))))
        self._check(worded)
        checked = [(group, self._told_apart(group)) for group in worded]
        return [self._questions(kept, group) for group, kept in checked if self._whole([kept])]

    def _drop(self, materials: Iterable[Material], reason: str) -> None:
        for material in materials:
            self.dropped[material.task][reason] += 1

    def _whole(self, groups: Iterable[list[_Member]]) -> list[list[_Member]]:
        groups = list(groups)
        self._drop([group[0].material for group in groups if len(group) == 1], "no_siblings")
        return [group for group in groups if len(group) > 1]

    def _accounts(self, materials: list[Material]) -> dict[Material, _Member]:
        """An expert's text where there is one, and otherwise the model's draft if it passes."""

        def request(material: Material) -> Request:
            return Request(tuple(material.as_briefed()), self.prompts.text("account", material.task), Account)

        experts, members = accounts.expert_texts(self.workspace), {}
        for material, outcome in zip(materials, self.cast.ask(self.cast.writer, materials, request), strict=True):
            name = accounts.account_id(material.task, material.images[0])
            calls = [("writer", outcome)] if isinstance(outcome, Reply) else []
            if calls or not self.cast.replays:
                self._offer_to_experts(name, material, outcome)
            try:
                if expert := experts.get(name):
                    if not expert.text:
                        raise Drop("expert_declined")
                    members[material] = _Member(material, expert.text, calls, expert=expert)
                    continue
                _, draft = read(outcome, Account)
                if reason := text_checks.ungrounded(draft, material.measured):
                    raise Drop(reason)
                if not tidy(draft.account) or text_checks.mentions_priors([draft.account]):
                    raise Drop("mentions_priors" if tidy(draft.account) else "breaks_format")
                members[material] = _Member(material, tidy(draft.account), calls, draft)
            except Drop as drop:
                self._drop([material], drop.reason)
        return members

    def _offer_to_experts(self, name: str, material: Material, outcome: Reply | Drop) -> None:
        is_usable = isinstance(outcome, Reply) and not outcome.fault(Account)
        draft = accounts.AccountDraft(
            id=name,
            task=material.task,
            city=material.city,
            image=accounts.image_path(name),
            instruction=tidy(self.prompts.get(material.task).text),
            text=tidy(read(outcome, Account)[1].account) if is_usable else "",
            model=self.cast.writer.endpoint.name,
        )
        accounts.put_draft(self.workspace, draft, material.picture(material.images[0]))

    def _without_repeats(self, group: list[_Member]) -> list[_Member]:
        kept: list[_Member] = []
        for one in group:
            others = (text_checks.words_of(other.text) for other in kept)
            if text_checks.is_near_duplicate(text_checks.words_of(one.text), others, self.workspace.settings.writing):
                self._drop([one.material], "near_duplicate")
            else:
                kept.append(one)
        return kept

    def _worded(self, groups: list[list[_Member]]) -> list[list[_Member]]:
        """The writer turns each group's accounts into options of one length and form."""

        def request(group: list[_Member]) -> Request:
            return Request((_numbered(one.text for one in group),), self.prompts.text("options"), Options)

        kept = []
        for group, outcome in zip(groups, self.cast.ask(self.cast.writer, groups, request), strict=True):
            try:
                reply, worded = read(outcome, Options)
                options = [option_text(text) for text in worded.options]
                if len(options) != len(group) or not text_checks.are_distinct(options):
                    raise Drop("breaks_format")
                if text_checks.mentions_priors(options):
                    raise Drop("mentions_priors")
                if not _keep_their_order(options, [one.text for one in group]):
                    raise Drop("option_is_not_its_account")
            except Drop as drop:
                self._drop((one.material for one in group), drop.reason)
                continue
            for place, (one, option) in enumerate(zip(group, options, strict=True)):
                one.option, one.place = option, place
                one.calls.insert(0, ("writer", reply))
            kept.append(group)
        return kept

    def _check(self, groups: list[list[_Member]]) -> None:
        asked = [(one, _options_of(group)) for group in groups for one in group]

        def request(pair: tuple[_Member, tuple[str, ...]]) -> Request:
            material = pair[0].material
            sides = "The left half is the earlier view and the right half the later.\n" * (
                len(material.provenance.chips) == 2
            )
            return Request((*material.as_examined(), sides + _numbered(pair[1])), self.prompts.text("statements"), Fits)

        for checker in self.cast.checkers:
            for (one, options), outcome in zip(asked, self.cast.ask(checker, asked, request), strict=True):
                fitting = None
                if isinstance(outcome, Reply):
                    one.calls.append(("checker", outcome))
                    if not outcome.fault(Fits):
                        numbers = outcome.parsed(Fits).true_statements
                        fitting = {text for number, text in enumerate(options, start=1) if number in numbers}
                one.fitting.append((checker.endpoint.name, fitting))

    def _told_apart(self, group: list[_Member]) -> list[_Member]:
        """Less each image that half of the checkers or more find another's option true of. Its own option goes too."""
        kept = list(group)
        for one in group:
            verdicts = [fitting for _, fitting in one.fitting if fitting is not None]
            votes = [sum(other.option in fitting for fitting in verdicts) for other in kept if other is not one]
            if not verdicts or 2 * max(votes, default=0) >= len(verdicts):
                unheard = NOT_STORED if self.cast.replays else "checkers_gave_no_verdict"
                self._drop([one.material], "wrong_option_fits" if verdicts else unheard)
                kept.remove(one)
        return kept

    def _questions(self, kept: list[_Member], group: list[_Member]) -> tuple[Question, ...]:
        task, options = kept[0].material.task, _options_of(kept)
        wording = load_wording(self.workspace.root, task)
        stem = wording.stem(VARIANT, {}, Random(digest(options)))
        prompts = f"{wording.reference} {self.prompts.reference(task, 'account', 'options', 'statements')}"
        ids = [question_id(task, one.material.images, stem, options) for one in kept]
        # The options were worded and checked together, so the calls for those that fell out are evidence too.
        fallen = [one for one in group if one not in kept]
        questions = (
            Question(
                id=id,
                task=task,
                city=one.material.city,
                split=one.material.split,
                method="gpt_collaboration",
                format="single_choice",
                images=one.material.images,
                question=stem,
                options=options,
                answer=_LETTERS[options.index(one.option)],
                siblings=set_id(ids),
                provenance=one.material.recorded(
                    self._written(one, options, fallen),
                    [*one.calls, *(call for other in fallen for call in other.calls[1:])],
                    prompts,
                ),
            )
            for id, one in zip(ids, kept, strict=True)
        )
        return tuple(sorted(questions, key=lambda question: question.id))

    def _written(self, one: _Member, options: Sequence[str], fallen: list[_Member]) -> Written:
        texts = {accounts.evidence_name(other.expert): other.expert for other in (one, *fallen) if other.expert}
        for name, text in texts.items():
            write_atomic(self.workspace.store.evidence(name), to_json(text, indent=1))
        reply = one.calls[0][1]
        return Written(
            author=one.expert.author if one.expert else reply.model,
            reply=file_of(reply),
            place_in_reply=one.place,
            account=one.text,
            reasoning=tidy(one.draft.reasoning) if one.draft else "",
            rests_on=grounds_of(one.draft) if one.draft else (),
            disputes=tuple(filter(None, (_dispute(*verdict, one.option, options) for verdict in one.fitting))),
            files=tuple(texts),
        )


def _dispute(checker: str, fitting: set[str] | None, own: str, options: Sequence[str]) -> str | None:
    if fitting is None:
        return f"{checker} gave no verdict"
    letters = ", ".join(letter for letter, text in zip(_LETTERS, options, strict=False) if text in fitting)
    return None if fitting & set(options) == {own} else f"{checker} holds true: {letters or 'no option'}"


def _keep_their_order(options: Sequence[str], texts: Sequence[str]) -> bool:
    """A writer that swapped two options would give two wrong keys."""
    shared = [[len(text_checks.words_of(option) & text_checks.words_of(text)) for text in texts] for option in options]
    return all(row[place] == max(row) for place, row in enumerate(shared))


def _likeness(material: Material) -> Hashable:
    return material.task, likeness(material.provenance.evidence, {}, material.split)


def _in_groups(kinds: Iterable[tuple[Hashable, T]]) -> list[list[T]]:
    alike = defaultdict(list)
    for kind, one in kinds:
        alike[kind].append(one)
    return [own[first : first + SET_SIZE] for own in alike.values() for first in range(0, len(own), SET_SIZE)]


def _options_of(group: Iterable[_Member]) -> tuple[str, ...]:
    return tuple(sorted((one.option for one in group), key=digest))


def _numbered(texts: Iterable[str]) -> str:
    return "\n".join(f"{number}. {text}" for number, text in enumerate(texts, start=1))
