"""Carries reviewed, paid and released sets into the next release, beside the candidates that the cities give now."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from geoexam.answers.formats import format_named
from geoexam.builders.answering_again import Answered, Examiner
from geoexam.builders.kept import KeptSet
from geoexam.builders.standing_in import find_stand_ins, stands_in
from geoexam.builders.stored_questions import SiblingSet, by_shared_evidence
from geoexam.prompts import load_wording
from geoexam.records import Batch, CityInputs, Funnel, Question, Single
from geoexam.review.verdicts import correcting
from geoexam.review.verdicts.entries import content_of
from geoexam.review.verdicts.mending import Lineage, Mender
from geoexam.workspace import Workspace

_Shown = tuple[str, tuple[str, ...]]
"""A task and images. Rewording changes ids, and leaves these."""


class Carrier:
    """Where the cities' `batches` hold a kept set they stand for it, and its pixels need not be read."""

    def __init__(
        self, workspace: Workspace, cities: Iterable[CityInputs], batches: Sequence[Batch], mender: Mender
    ) -> None:
        self.workspace, self.mender = workspace, mender
        self._batches = [mender.mend_batch(batch) for batch in batches]
        self._examiners = {inputs.city.id: Examiner(workspace, inputs, mender.locate) for inputs in cities}
        self._built, self._built_sets = dict(mender.lineages), dict(mender.sets)
        self._homes: dict[_Shown, Lineage] = {}
        self._sound: dict[_Shown, list[set[_Shown]]] = defaultdict(list)
        """The kept sets that need no mending, under each of their members."""
        self.answers: dict[str, Answered] = {}
        """By the content that was stored."""

    def carry(self, kept: Sequence[KeptSet]) -> list[Lineage]:
        """What has become of each. Of two with an image in common the older stands, unless a member has changed."""
        homes = [None if self._wants_a_refill(one) else self._built_home(one.questions) for one in kept]
        for one, holds in zip(kept, self._are_whole(kept, homes), strict=True):
            if holds and not any(map(self.mender.is_out, one.questions)):
                for shown in (members := _shown(one.questions)):
                    self._sound[shown].append(members)
        homes = [None if home and self._displaced_by(home) else home for home in homes]
        is_whole = self._are_whole(kept, homes)
        places = range(len(kept))
        carried = {place: self._adopt(kept[place], homes[place]) for place in places if is_whole[place]}
        in_use = [one for set_ in kept for one in set_.questions if not self._is_outdated(one)]
        for place in (place for place in places[::-1] if not is_whole[place]):
            carried[place] = self._adopt(kept[place], self._rekeyed_home(kept[place]), in_use)
            in_use += carried[place].now if not carried[place].broken else ()
        return [carried[place] for place in places]

    @property
    def batches(self) -> list[Batch]:
        """As review has left them, less the candidates that show what a carried set does."""
        return list(map(self._without_the_carried, self._batches))

    def _without_the_carried(self, batch: Batch) -> Batch:
        def stands(siblings: SiblingSet) -> bool:
            own = self._built_sets[siblings[0].siblings or siblings[0].id]
            homes = (self._homes.get((one.task, one.images)) for one in siblings)
            return all(home is None or home is own or home.broken for home in homes)

        sets = tuple(filter(stands, batch.sets))
        gone = sum(map(len, batch.sets)) - sum(map(len, sets))
        funnel = batch.funnel + Funnel(kept=-gone, dropped={"same_as_a_kept_question": gone} if gone else {})
        return batch.model_copy(update={"sets": sets, "funnel": funnel})

    def _built_home(self, questions: SiblingSet) -> Lineage | None:
        home = self._built.get(questions[0].id)
        return home if home and all(content_of(one) in home.history for one in questions) else None

    def _rekeyed_home(self, kept: KeptSet) -> Lineage | None:
        """Candidates with every id of a set whose options have changed hands."""
        home = self._built.get(kept.questions[0].id)
        return home if home and self._holds(home, kept) and any(map(self._is_outdated, kept.questions)) else None

    def _are_whole(self, kept: Sequence[KeptSet], homes: Sequence[Lineage | None]) -> list[bool]:
        pairs = list(zip(kept, homes, strict=True))
        self._examine([one for one, home in pairs if home is None])
        return [
            home is not None or not (any(map(self._is_changed, one.questions)) or self._wants_a_refill(one))
            for one, home in pairs
        ]

    def _wants_a_refill(self, kept: KeptSet) -> bool:
        """Programs about objects have no spares, so a stand-in is sought when review breaks one of their sets."""
        if not any(map(self.mender.is_out, kept.questions)):
            return False
        task = self.mender.catalogue.answering(kept.questions[0].provenance.builder)
        no_spares = [()] * len(kept.questions)
        return bool(task and task.about_objects and self.mender.mended(kept.questions, no_spares).broken)

    def _displaced_by(self, lineage: Lineage) -> set[_Shown]:
        """The members of sound sets that its refill would break up: one that another spare has filled, or lent one."""
        now, known = _shown(lineage.now), _shown(lineage.history.values())
        if lineage.broken or now <= _shown(lineage.built):
            return set()
        return set().union(*(members for one in now for members in self._sound.get(one, ()) if not members <= known))

    def _examine(self, kept: Sequence[KeptSet]) -> None:
        expected: list[Question | Single] = [question for one in kept for question in one.questions]
        expected += [spare for one in kept for spares in one.spares for spare in spares]
        for stored in (one for one in expected if one.city in self._examiners):
            self._examiners[stored.city].expect(stored)
        questions = by_shared_evidence(question for one in kept for question in one.questions)
        for question in sorted(questions, key=lambda one: one.city):
            if content_of(question) not in self.answers:
                self.answers[content_of(question)] = self._answered(question)

    def _answered(self, stored: Question | Single) -> Answered:
        examiner = self._examiners.get(stored.city)
        return examiner.examine(stored) if examiner else Answered(changed="city_removed")

    def _is_changed(self, question: Question) -> bool:
        answered = self.answers[content_of(question)]
        return answered.question is None or answered.has_new_key

    def _is_outdated(self, question: Question) -> bool:
        """Another of its options being right now would leave its set with two of one key."""
        answered = self.answers.get(content_of(question))
        if answered is None:
            return False
        return answered.question is None or (answered.has_new_key and format_named(question.format).takes_turns)

    def _adopt(self, kept: KeptSet, home: Lineage | None, in_use: Sequence[Question] = ()) -> Lineage:
        for content in map(content_of, filter(self._is_outdated, kept.questions)):
            self.mender.outdated[content] = self.answers[content].changed or ""
        taken = (self._homes.get((one.task, one.images)) for one in kept.questions)
        if lineage := next((one for one in taken if one and (not one.broken or self._holds(one, kept))), None):
            self.mender.merge(kept.questions, lineage)
            return lineage
        lineage = home or self._mended(kept, in_use)
        for content, one in lineage.history.items():
            if content not in self.mender.outdated:
                self._homes[one.task, one.images] = lineage
        return lineage

    def _holds(self, lineage: Lineage, kept: KeptSet) -> bool:
        return all(one.id in lineage.places for one in kept.questions)

    def _mended(self, kept: KeptSet, in_use: Sequence[Question]) -> Lineage:
        members = [one if self._is_outdated(one) else self._as_it_stands(one) for one in kept.questions]
        for place, stored in enumerate(kept.questions):
            answered, others = self.answers[content_of(stored)], [*members[:place], *members[place + 1 :]]
            if answered.has_new_key and correcting.overlaps_any(members[place], others):
                members[place], self.mender.outdated[content_of(stored)] = stored, answered.changed or ""
        needs_spares = any(map(self.mender.is_out, members))
        spares = [self._spares(kept, place) if needs_spares else [] for place in range(len(members))]
        gone = [place for place, one in enumerate(members) if content_of(one) in self.mender.outdated]
        if self._wants_a_refill(kept):
            gone = [place for place, one in enumerate(members) if self.mender.is_out(one)]
        if len(gone) == len(members):  # No review would be saved.
            return self.mender.carry(self.mender.mended(tuple(members), [()] * len(members)))
        for place in gone:
            spares[place] += self._stand_ins(members[place], members, in_use)
        task = members[0].task
        while displaced := self._displaced_by(lineage := self.mender.mended(tuple(members), spares)):
            is_superseded = not displaced.isdisjoint(_shown(members))
            spares = [[one for one in own if not (is_superseded or (task, one.images) in displaced)] for own in spares]
        return self.mender.carry(lineage)

    def _as_it_stands(self, stored: Question) -> Question:
        """With the same key, its verdicts stay bound to it, although a mask's content takes in its neighbours."""
        answered = self.answers[content_of(stored)]
        assert answered.question is not None
        question = answered.question.model_copy(update={"siblings": stored.siblings})  # It may have been in several.
        if not format_named(stored.format).key_is_file:
            return question
        anew = question.model_copy(update={"provenance": question.provenance.model_copy(update={"reviewed_as": None})})
        if answered.has_new_key or content_of(anew) == content_of(stored):
            return anew
        provenance = question.provenance.model_copy(update={"reviewed_as": content_of(stored)})
        return question.model_copy(update={"provenance": provenance})

    def _spares(self, kept: KeptSet, place: int) -> list[Single]:
        question = kept.questions[place]
        found = list(filter(None, (self._answered(one).single for one in (kept.spares[place] if kept.spares else ()))))
        if singles := self._singles[question.task]:
            wording = load_wording(self.workspace.root, question.task, self.mender.catalogue.tasks[question.task].stems)
            found += [one for one in singles if stands_in(one, question, wording)]
        return [one for one in found if (question.task, one.images) not in self._homes]

    @cached_property
    def _singles(self) -> dict[str, list[Single]]:
        """By task, the images that wait for a set across cities."""
        singles: dict[str, list[Single]] = defaultdict(list)
        for batch in self._batches:
            singles[batch.task] += batch.singles
        return singles

    def _stand_ins(self, gone: Question, members: Sequence[Question], in_use: Sequence[Question]) -> list[Single]:
        if (examiner := self._examiners.get(gone.city)) is None:
            return []
        places = self.mender.places_taken(one for one in members if not self.mender.is_out(one))
        return find_stand_ins(examiner, gone, [one for one in in_use if one.task == gone.task], places)


def _shown(questions: Iterable[Question]) -> set[_Shown]:
    return {(one.task, one.images) for one in questions}
