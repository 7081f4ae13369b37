"""Chooses what experts are asked to look at, and in which order."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from geoexam.builders.kept import KeptSet
from geoexam.records import Question
from geoexam.release.cut import Preview, preview
from geoexam.review.verdicts.entries import Dealt, Entry, Lot, content_of
from geoexam.review.verdicts.ledger import Ledger, append, read_ledger
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.policy import Policy, is_doubtful
from geoexam.store import digest
from geoexam.workspace import Workspace

_OPEN = ("pending", "disputed")


@dataclass(frozen=True)
class Queue:
    questions: list[Question]
    policy: Policy
    mender: Mender


def make_queue(workspace: Workspace) -> Queue:
    """Only what the next release would take goes to review. Samples and sets across cities are fixed here."""
    next_release = preview(workspace)
    policy = next_release.mender.policy
    # A correction sends its whole set to review, so no sample may admit a sibling.
    uncorrected = [
        question
        for question in next_release.questions
        if not any(one.provenance.evidence.corrections for one in next_release.mender.lineage_of(question).now)
    ]
    with workspace.locked("samples"):
        ledger = read_ledger(workspace)
        fixed: list[Entry] = [*_dealt(next_release, ledger), *_lots(uncorrected, policy, ledger)]
        next_release.keeping.save(*_as_built_and_now(next_release))
        append(workspace, fixed)
    policy = Policy(Ledger([*ledger.entries, *fixed], workspace), policy.settings, policy.sampled_before)
    return Queue(in_order(awaiting_review(next_release, policy), policy), policy, next_release.mender)


def _as_built_and_now(next_release: Preview) -> Iterator[KeptSet]:
    """Each set that may go out, so that its verdicts find it whatever has been built by the time that they come."""
    for lineage in dict.fromkeys(map(next_release.mender.lineage_of, next_release.questions)):
        if next_release.mender.outdated.keys().isdisjoint(map(content_of, lineage.built)):
            yield KeptSet(questions=lineage.built, spares=tuple(map(tuple, lineage.spares)))
        yield KeptSet(questions=lineage.now)


def _dealt(next_release: Preview, ledger: Ledger) -> list[Dealt]:
    known = {entry.questions[0].id for entry in ledger.of(Dealt)}
    chosen, lineages = {one.id for one in next_release.questions}, next_release.mender.sets
    across = {name for name, task in next_release.mender.catalogue.tasks.items() if task.across_cities}
    return [
        Dealt(questions=lineage.now)
        for lineage in lineages.values()
        if lineage.now[0].task in across and lineage.now[0].id in chosen and known.isdisjoint(lineage.places)
    ]


def _lots(questions: Sequence[Question], policy: Policy, ledger: Ledger) -> list[Lot]:
    """A task's sample is made large enough to reach the bound if it holds no error."""
    earlier = ledger.of(Lot)
    placed = {content for lot in earlier for content in (*lot.drawn, *lot.rest)}
    strata = defaultdict(list)
    for question in filter(policy.may_be_sampled, questions):
        if (content := content_of(question)) not in placed and policy.standing(question) == "pending":
            strata[question.task, question.city].append(content)
    sizes: Counter[str] = Counter()
    for (task, _), contents in strata.items():
        sizes[task] += len(contents)
    needed = math.ceil(math.log(0.05) / math.log(1 - policy.settings.max_error_rate))
    lots = []
    for (task, city), contents in sorted(strata.items()):
        lacking = needed - sum(len(lot.drawn) for lot in earlier if lot.task == task)
        size = math.ceil(len(contents) * max(policy.settings.sample_share, lacking / sizes[task]) - 1e-9)
        shuffled = tuple(sorted(contents, key=lambda content: digest("sample", content)))
        lots.append(Lot(city=city, task=task, drawn=shuffled[:size], rest=shuffled[size:]))
    return lots


def awaiting_review(next_release: Preview, policy: Policy) -> list[Question]:
    """A drawn question is reviewed even if its set has since been lost, or the sample would lean towards good sets."""
    drawn = {content for lot in policy.ledger.of(Lot) for content in lot.drawn if not policy.settled(content)}
    sample = [
        one for one in next_release.mender.questions if content_of(one) in drawn and policy.standing(one) in _OPEN
    ]
    under_way = {one.task for one in sample}
    chosen = [
        one
        for one in next_release.questions
        if (standing := policy.standing(one)) in _OPEN or (standing == "awaiting_sample" and one.task not in under_way)
    ]
    return list({content_of(one): one for one in (*sample, *chosen)}.values())


def in_order(questions: Sequence[Question], policy: Policy) -> list[Question]:
    """Disputed first, then doubtful and reopened. Within each, one of every set before a second of any."""
    seen: Counter[tuple[int, str]] = Counter()
    places = {}
    for question in sorted(questions, key=lambda one: digest("queue", one.id)):
        group = _urgency(question, policy), question.siblings or question.id
        places[question.id] = group[0], seen[group], group[1]
        seen[group] += 1
    return sorted(questions, key=lambda one: places[one.id])


def _urgency(question: Question, policy: Policy) -> int:
    if policy.standing(question) == "disputed":
        return 0
    if question.provenance.evidence.needs_review or policy.ledger.rounds[question.id]:
        return 1
    return 2 if is_doubtful(question) else 3
