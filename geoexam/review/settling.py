"""Turns the changes that reviewers agree on into corrections, and reopens what rests on the same facts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import shapely
from shapely.geometry import shape

from geoexam.answers.formats import format_named
from geoexam.facts import Drop
from geoexam.geo import ground
from geoexam.records import Question, Record
from geoexam.release.cut import preview
from geoexam.review.studio.annotations import is_same_key
from geoexam.review.verdicts.entries import Correction, Reopening, Verdict, content_of, now
from geoexam.review.verdicts.ledger import append, read_ledger
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.policy import Policy
from geoexam.workspace import Workspace


class Settled(Record):
    corrected: tuple[str, ...] = ()
    reopened: tuple[str, ...] = ()
    refused: dict[str, str] = {}
    """The check that a correction failed, by question. The question counts as rejected."""
    left_out: dict[str, tuple[str, ...]] = {}
    """By a question whose correction holds but leaves its set short of a question, the ids of that set."""


def settle(workspace: Workspace) -> Settled:
    mender = cache(lambda: preview(workspace).mender)  # Slow, and most pulls have no use for it.
    if not (due := list(_due(Policy(read_ledger(workspace), workspace.settings.review), mender))):
        return Settled()
    reopenings = _reopenings(due, mender())
    append(workspace, [*due, *reopenings])
    settled = outcome_of([one.question for one in due], preview(workspace).mender)
    return settled.model_copy(update={"reopened": tuple(one.question for one in reopenings)})


def outcome_of(ids: Iterable[str], mender: Mender) -> Settled:
    """What has become of the questions with these ids, whose corrections were adopted."""
    corrected, refused, left_out = [], {}, {}
    for id in dict.fromkeys(ids):
        lineage = mender.lineages.get(id)
        if id in mender.refused:
            refused[id] = mender.refused[id]
        elif lineage and lineage.broken:
            left_out[id] = tuple(one.id for one in lineage.now)
        else:
            corrected.append(id)
    return Settled(corrected=tuple(corrected), refused=refused, left_out=left_out)


def _due(policy: Policy, mender: Callable[[], Mender]) -> Iterator[Correction]:
    proposing = (one for one in policy.ledger.verdicts.values() if one.decision == "correct")
    for question, content, round in dict.fromkeys((one.question, one.content, one.round) for one in proposing):
        votes = policy.votes_on(content, round)
        if round != policy.ledger.rounds[question] or content in policy.corrections:
            continue
        if policy.outcome(votes) == "rejected" and (agreed := _agreed(votes, mender)):
            changes = agreed[0].model_dump(include={"stem", "key", "count"})
            reviewers = tuple(vote.reviewer for vote in agreed)
            yield Correction(
                question=question, content=content, round=round, at=agreed[-1].at, reviewers=reviewers, **changes
            )


def _agreed(votes: Sequence[Verdict], mender: Callable[[], Mender]) -> list[Verdict]:
    """The proposals, if no more reviewers reject outright and no two give different keys. Those with a key lead."""
    proposals = [vote for vote in votes if vote.decision == "correct"]
    keyed = [vote for vote in proposals if (vote.key, vote.count) != (None, None)]
    keys = [str(vote.count) if vote.key is None else vote.key for vote in keyed]
    if len(proposals) < sum(vote.decision == "reject" for vote in votes):
        return []
    differing = [key for key in keys if not is_same_key(keys[0], key)]
    # Numbers that differ may still agree, within the tolerance that only the question knows.
    if any(isinstance(key, str) and key[:1].isdecimal() for key in differing):
        lineage = mender().lineages.get(votes[0].question)
        if question := lineage and lineage.history.get(votes[0].content):
            format, rule = format_named(question.format), question.provenance.evidence.short_answer
            differing = [key for key in differing if not format.same(key, keys[0], rule)]
    return [] if differing else keyed or proposals


def _reopenings(due: Sequence[Correction], mender: Mender) -> list[Reopening]:
    questions = mender.questions
    by_content = {content_of(one): one for one in questions}
    of_keys = (one for one in due if (one.key, one.count) != (None, None))
    if not (corrected := [by_content[one.content] for one in of_keys if one.content in by_content]):
        return []
    shown = shapely.STRtree([shapely.GeometryCollection(ground.patches_of(one.provenance)) for one in questions])
    found: dict[str, Reopening] = {}
    for question in corrected:
        near = sorted(set(shown.query(ground.patches_of(question.provenance))[1]))
        reason = f"the key of {question.id}, which rests on the same fact, was corrected"
        for other in _on_the_same_fact(question, [questions[number] for number in near], mender):
            found.setdefault(other.id, Reopening(question=other.id, at=now(), reason=reason))
    return list(found.values())


def _on_the_same_fact(corrected: Question, others: Sequence[Question], mender: Mender) -> Iterator[Question]:
    """Those whose answers are read from the same labels, or with no labels the same scenes, at the same spot."""
    sources, patches = _sources(corrected), ground.patches_of(corrected.provenance)
    spot = _spot(corrected, mender)
    for other in others:
        if other.id == corrected.id or not sources & _sources(other):
            continue
        if not any(ground.overlaps(patch, patches) for patch in ground.patches_of(other.provenance)):
            continue
        if mender.policy.standing(other) not in ("rejected", "withdrawn") and spot.intersects(_spot(other, mender)):
            yield other


def _sources(question: Question) -> set[str]:
    provenance = question.provenance
    return {source.digest for source in provenance.evidence.labels} or {chip.scene for chip in provenance.chips}


def _spot(question: Question, mender: Mender) -> shapely.Geometry:
    """The region or the objects asked about, or else all that is shown."""
    evidence = question.provenance.evidence
    if evidence.region:
        return shape(evidence.region)
    try:
        truth = mender.truth_of(question)[1] if evidence.objects and not evidence.written else None
    except Drop:
        truth = None
    subjects = {thing.id for thing in truth.subjects} if truth and truth.searched is None else set()
    outlines = [shapely.make_valid(shape(item.geometry)) for item in evidence.objects if item.id in subjects]
    return shapely.union_all(outlines or ground.patches_of(question.provenance))
