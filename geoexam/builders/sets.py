"""Forms sibling sets: one image for each option, on ground that the task has not used."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import shapely

from geoexam.builders.proposals import Proposal
from geoexam.facts import Truth
from geoexam.geo import ground
from geoexam.records import Split

_SPARES_FOR_A_PLACE = 2
_SINGLES_FOR_AN_ANSWER = 6


@dataclass(frozen=True, eq=False)
class Draft:
    """A proposal that has an answer and has passed the checks. It holds no pixels, since thousands may wait."""

    proposal: Proposal
    truth: Truth
    split: Split
    patch: shapely.Geometry
    likeness: Hashable


class SetFormer:
    """Takes drafts one at a time, and closes a set as soon as it can be filled."""

    def __init__(self, limit: int, keeps_the_rest: bool = False) -> None:
        self.limit, self.keeps_the_rest = limit, keeps_the_rest
        self.singles: list[Draft] = []
        """For sets across cities."""
        self.sets: list[list[Draft]] = []
        self.spares: dict[Draft, list[Draft]] = {}
        """Left-over drafts, each with the members of sets whose place it could take."""
        self.dropped: Counter[str] = Counter()
        self._used: list[shapely.Geometry] = []
        self._waiting: dict[Hashable, dict[str, list[Draft]]] = defaultdict(lambda: defaultdict(list))

    @property
    def is_full(self) -> bool:
        return len(self.sets) >= self.limit

    def is_used(self, patch: shapely.Geometry) -> bool:
        return ground.overlaps(patch, self._used)

    def add(self, draft: Draft) -> None:
        alike = self._waiting[draft.likeness][draft.truth.label]
        if len(alike) >= max(self.limit, 8):
            self.dropped["no_siblings"] += 1
            return
        alike.append(draft)
        if not self._close_around(draft, draft.proposal.siblings):
            # A common answer may clash with the rare ones that a set needs, so the rarest gets to choose too.
            rarest = min(filter(None, self._waiting[draft.likeness].values()), key=len)[0]
            if rarest is not draft:
                self._close_around(rarest, rarest.proposal.siblings)

    def finish(self) -> None:
        """Makes smaller sets of what is left, and counts the rest as dropped."""
        for smaller in range(3):
            for draft in list(self._all_waiting()):
                size = draft.proposal.siblings - smaller
                still_waiting = draft in self._waiting[draft.likeness][draft.truth.label]
                if still_waiting and not self.is_full and (size >= draft.proposal.fewest or not smaller):
                    self._close_around(draft, size)
        self._keep_spares()
        for draft in self._all_waiting() if self.keeps_the_rest else ():
            if draft not in self.spares and self._has_room_for(draft):
                self.singles.append(draft)
        self.dropped["no_siblings"] += sum(draft not in self.singles for draft in self._all_waiting())
        self._waiting.clear()

    def _has_room_for(self, single: Draft) -> bool:
        is_rare = sum(one.truth.label == single.truth.label for one in self.singles) < _SINGLES_FOR_AN_ANSWER
        return is_rare and not ground.overlaps(single.patch, [one.patch for one in (*self.singles, *self.spares)])

    def _keep_spares(self) -> None:
        for members in self.sets:
            for member in members:
                others = [other for other in members if other is not member]
                fitting = (one for one in self._waiting[member.likeness][member.truth.label] if _fits(one, others))
                # Sets take turns, so that two of them seldom want the same spare.
                for spare in sorted(fitting, key=lambda one: len(self.spares.get(one, ())))[:_SPARES_FOR_A_PLACE]:
                    self.spares.setdefault(spare, []).append(member)

    def _all_waiting(self) -> Iterable[Draft]:
        return (draft for pool in self._waiting.values() for alike in pool.values() for draft in alike)

    def _close_around(self, draft: Draft, size: int) -> bool:
        pool, needed = self._waiting[draft.likeness], draft.proposal.must_offer
        if sum(map(bool, pool.values())) < size:
            return False
        members = [draft]
        for label in sorted(pool, key=lambda label: (label != needed, -len(pool[label]))):
            fitting = (other for other in pool[label] if _fits(other, members))
            if len(members) < size and label != draft.truth.label and (sibling := next(fitting, None)):
                members.append(sibling)
        if len(members) < size or (needed and all(member.truth.label != needed for member in members)):
            return False
        self._close(members)
        return True

    def _close(self, members: list[Draft]) -> None:
        self.sets.append(members)
        patches = [member.patch for member in members]
        self._used += patches
        spent = shapely.union_all(patches)
        shapely.prepare(spent)
        for pool in self._waiting.values():
            for label, alike in pool.items():
                others = [draft for draft in alike if draft not in members]
                touched = zip(others, shapely.intersects(spent, [one.patch for one in others]), strict=True)
                free = [one for one, touches in touched if not (touches and ground.overlaps(one.patch, patches))]
                self.dropped["ground_already_used"] += len(others) - len(free)
                pool[label] = free


def _fits(draft: Draft, members: list[Draft]) -> bool:
    if any(draft.truth.clashes(member.truth) for member in members):
        return False
    return not ground.overlaps(draft.patch, [member.patch for member in members])


class SingleKeeper(SetFormer):
    """For a task whose sets span cities: keeps a few drafts for each answer, each as a set of one."""

    def __init__(self, limit: int) -> None:
        super().__init__(4 * limit)

    def add(self, draft: Draft) -> None:
        if sum(members[0].truth.label == draft.truth.label for members in self.sets) < _SINGLES_FOR_AN_ANSWER:
            self._close([draft])
        else:
            self.dropped["no_siblings"] += 1
