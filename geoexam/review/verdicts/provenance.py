"""Writes each released question's reviews into its provenance, under pseudonyms."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from geoexam.records import Question
from geoexam.review.verdicts.entries import VOTES, Verdict
from geoexam.review.verdicts.mending import Mender

SAMPLED = "admitted_by_sample"


def with_reviews(questions: Sequence[Question], mender: Mender) -> list[Question]:
    verdicts = defaultdict(list)
    for verdict in mender.policy.ledger.verdicts.values():
        if verdict.decision in VOTES:
            verdicts[verdict.question].append(verdict)
    return [_with_reviews(question, verdicts, mender) for question in questions]


def _with_reviews(question: Question, verdicts: dict[str, list[Verdict]], mender: Mender) -> Question:
    """Verdicts on an earlier key or wording, or from before a reopening, are listed too, as not `current`."""
    policy, lineage = mender.policy, mender.lineage_of(question)
    ids = {one.id for one in lineage.history.values() if one.images == question.images}
    current = {vote.source for vote in policy.votes(question)}
    reviews: list[dict[str, Any]] = [
        policy.ledger.pseudonymised(verdict).model_dump(mode="json", exclude={"kind", "source"}, exclude_defaults=True)
        | {"current": verdict.source in current}
        for verdict in sorted((one for id in ids for one in verdicts[id]), key=lambda one: (one.at, one.source))
    ]
    if policy.standing(question) == "sampled":
        reviews.append({"decision": SAMPLED})
    if not reviews and not question.provenance.reviews:
        return question
    return question.model_copy(
        update={"provenance": question.provenance.model_copy(update={"reviews": tuple(reviews)})}
    )
