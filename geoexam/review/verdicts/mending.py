"""Brings sibling sets up to date with their reviews: corrects them, refills them from spares, or finds them broken."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from geoexam.answers.formats import format_named
from geoexam.builders.catalogue import Catalogue
from geoexam.builders.questions import key_of, set_id
from geoexam.builders.stored_questions import SiblingSet, open_facts
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import ground
from geoexam.programs.evidence import ground_of, shares_too_much
from geoexam.records import Batch, Funnel, Question, Single
from geoexam.review.verdicts import correcting
from geoexam.review.verdicts.entries import Correction, content_of
from geoexam.review.verdicts.policy import Policy


@dataclass(eq=False)
class Lineage:
    """A set through all its changes."""

    built: SiblingSet
    now: SiblingSet
    spares: Sequence[Sequence[Single]]
    """For each place in the set."""
    history: dict[str, Question] = field(default_factory=dict)
    """Every question that has been in it, by content."""
    places: dict[str, int] = field(default_factory=dict)
    """Where each of those first stood, by id."""
    broken: str | None = None

    def note(self, members: Sequence[Question]) -> None:
        for place, question in enumerate(members):
            self.history.setdefault(content_of(question), question)
            self.places.setdefault(question.id, place)


class Mender:
    def __init__(self, policy: Policy, catalogue: Catalogue, locate: Callable[[str], Path]) -> None:
        self.policy, self.catalogue, self.locate = policy, catalogue, locate
        self.corrections = dict(policy.corrections)
        """Less those that failed a check and whose questions have been reopened since."""
        self.lineages: dict[str, Lineage] = {}
        """By the id of any question that has been in the set."""
        self.sets: dict[str, Lineage] = {}
        """By the id that the set has now."""
        self.outdated: dict[str, str] = {}
        """By content, stored questions that no longer hold, each with what has changed."""
        self.refused: dict[str, str] = {}
        """The check that a correction failed, by the id of its question."""
        self._failed_spares: set[tuple[str, tuple[str, ...]]] = set()
        """The task and images of spares that review has found at fault. In another set they would have a new id."""

    @property
    def questions(self) -> list[Question]:
        held = (one for lineage in self.sets.values() for one in lineage.history.items())
        return [question for content, question in held if content not in self.outdated]

    def lineage_of(self, question: Question) -> Lineage:
        return self.sets.get(question.siblings or question.id) or self.lineages[question.id]

    def mend_batch(self, batch: Batch) -> Batch:
        spares = defaultdict(list)
        for spare in batch.spares:
            for id in spare.stands_in_for:
                spares[id].append(spare.single)
        spare_images = {spare.single.images for spare in batch.spares}
        while True:  # Again whenever a spare has failed in one set, since another may have taken it already.
            lineages = [self.mended(built, [spares[one.id] for one in built]) for built in batch.sets]
            tried = (one for lineage in lineages for one in lineage.history.values() if one.images in spare_images)
            failed = {(one.task, one.images) for one in tried if self.is_out(one) and not self._is_reworded(one)}
            if failed <= self._failed_spares:
                break
            self._failed_spares |= failed
        sets = tuple(map(self._adopt, lineages))
        before, after = ({one.images for siblings in which for one in siblings} for which in (batch.sets, sets))
        replaced = len(before - after)
        unpaired = min(replaced, batch.funnel.dropped.get("no_siblings", 0))
        swapped = {"replaced_after_review": replaced} | ({"no_siblings": -unpaired} if unpaired else {})
        return batch.model_copy(
            update={"sets": sets, "funnel": batch.funnel + Funnel(dropped=swapped if replaced else {})}
        )

    def carry(self, lineage: Lineage) -> Lineage:
        """Takes in a set that the cities no longer give. It goes before any candidate that has one of its ids."""
        self._adopt(lineage)
        self.lineages |= {} if lineage.broken else dict.fromkeys(lineage.places, lineage)
        return lineage

    def merge(self, stored: SiblingSet, lineage: Lineage) -> None:
        """Leads the ids of another state of a set to the lineage that has its images."""
        for place, question in enumerate(stored):
            lineage.places.setdefault(question.id, place)
            self.lineages.setdefault(question.id, lineage)

    def mended(self, built: SiblingSet, spares: Sequence[Sequence[Single]]) -> Lineage:
        while True:  # Again whenever a correction has lapsed.
            standing = len(self.corrections)
            lineage = self._mend(Lineage(built, built, spares))
            if len(self.corrections) == standing:
                return lineage

    def _refuse(self, correction: Correction, check: str) -> None:
        """A question that stayed out for its failed correction could never be sent to review again."""
        if self.policy.ledger.rounds[correction.question] > correction.round:
            self.corrections.pop(correction.content, None)
        else:
            self.refused[correction.question] = check

    def _mend(self, lineage: Lineage) -> Lineage:
        members = list(lineage.now)
        lineage.note(members)
        applied: set[str] = set()
        while not lineage.broken and any(map(self.is_out, members)):
            if mended := self._step(members, lineage, applied):
                members = mended
                lineage.note(members)
                siblings = members[0].siblings and set_id([one.id for one in members])
                lineage.now = tuple(
                    one.model_copy(update={"siblings": siblings}) for one in sorted(members, key=lambda one: one.id)
                )
            else:
                is_withdrawn = any(self.policy.ledger.withdrawal_of(one) for one in members)
                changes = (self.outdated.get(content_of(one)) for one in members)
                lineage.broken = "withdrawn" if is_withdrawn else next(filter(None, changes), "rejected_in_review")
        return lineage

    def _adopt(self, lineage: Lineage) -> SiblingSet:
        self.sets[lineage.now[0].siblings or lineage.now[0].id] = lineage
        for id in lineage.places:
            self.lineages.setdefault(id, lineage)
        return lineage.now

    def is_out(self, question: Question) -> bool:
        return content_of(question) in self.corrections or self._is_lost(question)

    def _is_reworded(self, question: Question) -> bool:
        correction = self.corrections.get(content_of(question))
        return correction is not None and correction.key is None and correction.count is None

    def _step(self, members: list[Question], lineage: Lineage, applied: set[str]) -> list[Question] | None:
        """Keys first, then refills, then wording: a new wording gives new ids, which no verdict has reached."""
        due = {}
        for place, question in enumerate(members):
            correction = self.corrections.get(content := content_of(question))
            # A withdrawn image is replaced later on, so that what was settled about its set's wording stands.
            withdrawal = self.policy.ledger.withdrawal_of(question)
            is_void = content in self.outdated or (withdrawal and withdrawal.question)
            if correction and content not in applied and not is_void:
                due[place] = self.policy.ledger.pseudonymised(correction)
                applied.add(content)
        filled = [None if self.is_out(one) and place not in due else one for place, one in enumerate(members)]
        corrected: dict[int, Question | None] = {}
        for place in (place for place in due if due[place].key is not None):
            corrected[place] = self._with_key(members, place, due[place], list(filter(None, corrected.values())))
            filled[place] = None
        for place, changed in corrected.items():
            if changed and format_named(changed.format).takes_turns and len(members) > 1:
                filled[[one.answer for one in members].index(changed.answer)] = changed
            elif changed:
                filled[place] = changed
        for place in (place for place, one in enumerate(filled) if one is None):
            filled[place] = next(self._spares(members[place], place, lineage, list(filter(None, filled))), None)
        whole = list(filter(None, filled))
        return self._reworded(whole, due) if len(whole) == len(members) else None

    def _with_key(
        self, members: Sequence[Question], place: int, correction: Correction, corrected: Sequence[Question]
    ) -> Question | None:
        """`corrected` are the siblings whose keys have changed in the same step."""
        others, format = [*members[:place], *members[place + 1 :]], format_named(members[place].format)
        try:
            changed = correcting.with_key(members[place], correction)
            if format.takes_turns:
                if others and not correcting.overlaps_any(changed, others):
                    raise Drop("key_unbalances_the_set")
            elif correcting.overlaps_any(changed, [*others, *corrected]):
                raise Drop(format.overlap_fault)
            self._check(changed)
        except Drop as drop:
            self._refuse(correction, drop.reason)
            return None
        return None if self._is_lost(changed) else changed

    def _is_lost(self, question: Question) -> bool:
        standing, content = self.policy.standing(question), content_of(question)
        is_rejected = standing == "rejected" and content not in self.corrections
        return is_rejected or standing == "withdrawn" or content in self.outdated

    def _reworded(self, members: list[Question], due: dict[int, Correction]) -> list[Question] | None:
        stems = sorted((one for one in due.values() if one.stem), key=lambda one: one.at)
        ids = [one.id for one in members]  # Each new count changes them all.
        try:
            for place, correction in due.items():
                if correction.count is not None and ids[place] == correction.question:
                    members = correcting.with_count(members, place, correction)
                    for one in members:
                        self._check(one)
            for correction in stems[:1]:
                members = [correcting.with_stem(one, correction) for one in members]
        except Drop as drop:
            self._refuse(correction, drop.reason)
            return None
        return members

    def _check(self, question: Question) -> None:
        if not question.provenance.evidence.written:
            correcting.check_again(question, *self.truth_of(question), self.catalogue.checks)

    def truth_of(self, question: Question) -> tuple[Facts, Truth]:
        facts = open_facts(question, self.locate)
        return facts, self.catalogue.truth_of(question.provenance.builder, facts)

    def places_taken(self, siblings: Iterable[Question]) -> set[str]:
        """The parts of the image that hold the targets of boxes or masks. With two in one, a fixed guess would pay."""
        return {self.truth_of(one)[1].label for one in siblings if one.format in ("box", "mask")}

    def _spares(self, gone: Question, place: int, lineage: Lineage, others: Sequence[Question]) -> Iterator[Question]:
        """Spares under the stem and options of the question that they stand in for."""
        used = {one.images for one in lineage.history.values()}
        for single in lineage.spares[place]:
            if single.images in used or _shares_ground(single, others):
                continue
            if gone.format == "single_choice" and (
                single.label != correcting.option_of(gone) or set(single.near) & set(gone.options) - {single.label}
            ):
                continue
            if single.provenance.evidence.short_answer != gone.provenance.evidence.short_answer:
                continue
            rewordings = tuple(one for one in gone.provenance.evidence.corrections if one.of == "stem")
            evidence = single.provenance.evidence.model_copy(update={"corrections": rewordings})
            provenance = single.provenance.model_copy(update={"evidence": evidence})
            own = {
                "city": single.city,
                "images": single.images,
                "provenance": provenance,
                "explanation": single.explanation,
            }
            spare = correcting.worded(gone.model_copy(update=own), gone.question, gone.options)
            facts, truth = self.truth_of(spare)
            task = self.catalogue.answering(spare.provenance.builder)
            key = task and key_of(task, facts.side, truth, spare.options, spare.id)
            spare = spare.model_copy(update={"answer": key})
            if spare.provenance.evidence.short_answer and correcting.overlaps_any(spare, others):
                continue
            if truth.label in self.places_taken(others):
                continue
            is_judged = self.policy.votes(spare) or self.is_out(spare)
            if (spare.task, spare.images) in self._failed_spares and not is_judged:
                continue
            lineage.history[content_of(spare)], lineage.places[spare.id] = spare, place
            if not self._is_lost(spare):
                yield spare


def _shares_ground(single: Single, others: Sequence[Question]) -> bool:
    """A program's wide views may overlap, but not what decides them."""
    if single.provenance.evidence.program:
        return shares_too_much(ground_of(single.provenance), [ground_of(one.provenance) for one in others])
    patches = [patch for one in others for patch in ground.patches_of(one.provenance)]
    return any(ground.overlaps(one, patches) for one in ground.patches_of(single.provenance))
