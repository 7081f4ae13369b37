"""The one place where a release's questions are chosen."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import shapely

from geoexam.builders.proposals import interleave
from geoexam.builders.stored_questions import SiblingSet
from geoexam.geo import ground
from geoexam.programs.evidence import ground_of, shares_too_much
from geoexam.records import Batch, Level, Question
from geoexam.store import digest

Exclusion = Callable[[Question], str | None]
"""Gives the reason to keep a question, and with it its set, out of a release."""

_INDEX_DEG = 0.02


@dataclass(frozen=True)
class Selection:
    sets: list[SiblingSet]
    dropped: dict[str, Counter[str]]
    """Questions left out, by task and reason."""
    reasons: dict[str, str]
    """The same, by id."""

    def without(self, reasons: Mapping[str, str]) -> "Selection":
        """Less each set that has a question whose id is in `reasons`."""
        kept, dropped = [], defaultdict(Counter, {task: counts.copy() for task, counts in self.dropped.items()})
        by_id = dict(self.reasons)
        for questions in self.sets:
            if reason := next((reasons[one.id] for one in questions if one.id in reasons), None):
                dropped[questions[0].task][reason] += len(questions)
                by_id |= {one.id: reason for one in questions}
            else:
                kept.append(questions)
        return Selection(kept, dict(dropped), by_id)


class GroundInUse:
    """The patches of ground that each task has used. A program's wide views may overlap, but not what decides them."""

    def __init__(self) -> None:
        self._patches: dict[tuple[str, int, int], list[shapely.Geometry]] = defaultdict(list)
        self._deciding: dict[tuple[str, str | None], list[shapely.Geometry]] = defaultdict(list)

    def claim(self, questions: Sequence[Question]) -> bool:
        """Takes the ground of all the questions for their task, unless some of it is taken."""
        if program := questions[0].provenance.evidence.program:
            used = self._deciding[questions[0].task, program.level]
            deciding = [ground_of(one.provenance) for one in questions]
            is_free = not any(shares_too_much(one, used) for one in deciding)
            used += deciding * is_free
            return is_free
        wanted = [
            (cell, patch)
            for one in questions
            for patch in ground.patches_of(one.provenance)
            for cell in _cells(one.task, patch)
        ]
        if any(ground.overlaps(patch, self._patches[cell]) for cell, patch in wanted):
            return False
        for cell, patch in wanted:
            self._patches[cell].append(patch)
        return True


def _cells(task: str, patch: shapely.Geometry) -> list[tuple[str, int, int]]:
    west, south, east, north = (math.floor(edge / _INDEX_DEG) for edge in patch.bounds)
    return [(task, column, row) for column in range(west, east + 1) for row in range(south, north + 1)]


def select(
    batches: Sequence[Batch], quotas: Mapping[str, int], previous: Sequence[SiblingSet], exclusions: Sequence[Exclusion]
) -> Selection:
    """Whole sets: those of the previous release first, then one from each city in turn, up to each task's quota.

    Each turn goes to the level of which the task has fewest.
    """
    offered: dict[str | None, SiblingSet] = {}
    streams = [batch.sets for batch in sorted(batches, key=lambda batch: digest(batch.task, batch.city))]
    for questions in (*previous, *interleave(streams)):
        offered[questions[0].siblings or questions[0].id] = questions  # A set built again keeps its earlier place.
    chosen: list[SiblingSet] = []
    dropped: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, str] = {}
    counts: Counter[str] = Counter()
    ids: set[str] = set()
    in_use = GroundInUse()
    levels: Counter[tuple[str, Level | None]] = Counter()
    earlier = len({questions[0].siblings or questions[0].id for questions in previous})
    for questions in _scarcest_level_first(list(offered.values()), earlier, levels):
        task = questions[0].task
        reason = next((reason for exclude in exclusions for one in questions if (reason := exclude(one))), None)
        if not reason and counts[task] + len(questions) > quotas.get(task, 0):
            reason = "over_quota"
        if not reason and any(one.id in ids for one in questions):  # As where a data set has an image twice.
            reason = "same_as_another_question"
        if not reason and not in_use.claim(questions):
            reason = "ground_already_used"
        if reason:
            dropped[task][reason] += len(questions)
            reasons |= {one.id: reason for one in questions}
        else:
            chosen.append(questions)
            ids.update(one.id for one in questions)
            counts[task] += len(questions)
            levels[task, questions[0].level] += len(questions)
    return Selection(chosen, dict(dropped), reasons)


def _scarcest_level_first(
    sets: Sequence[SiblingSet], earlier: int, chosen: Counter[tuple[str, Level | None]]
) -> Iterator[SiblingSet]:
    """After the `earlier` sets. The caller keeps `chosen` up to date, so that what it leaves out is made up for."""
    yield from sets[:earlier]
    waiting: dict[str, dict[Level | None, deque[SiblingSet]]] = defaultdict(lambda: defaultdict(deque))
    for questions in sets[earlier:]:
        waiting[questions[0].task][questions[0].level].append(questions)
    for task, by_level in waiting.items():
        while counts := {level: chosen[task, level] for level, own in by_level.items() if own}:
            yield by_level[min(counts, key=counts.__getitem__)].popleft()
