"""Admits what the review policy allows."""

from collections.abc import Mapping, Sequence

from geoexam.records import Question
from geoexam.release.filters.base import Filter
from geoexam.release.manifest import Gate
from geoexam.review.verdicts.policy import ADMITTED, Standing

NOT_REVIEWED = "not_reviewed"


class Review(Filter):
    def exclude(self, question: Question) -> str | None:
        mender = self.cut.mender
        if broken := mender.lineage_of(question).broken:
            return broken
        return None if self.cut.draft or mender.policy.standing(question) in ADMITTED else NOT_REVIEWED

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        return {"review": review_gate([self.cut.mender.policy.standing(one) for one in released])}


def review_gate(standings: Sequence[Standing]) -> Gate:
    accepted, sampled, total = standings.count("accepted"), standings.count("sampled"), len(standings)
    if not accepted + sampled:
        return Gate(passed=None, detail=f"None of the {total:,} questions has been reviewed.")
    detail = f"Of {total:,} questions, reviewers accepted {accepted:,}"
    detail += f", a reviewed sample admitted {sampled:,}" if sampled else ""
    detail += f", and {rest:,} are unreviewed" if (rest := total - accepted - sampled) else ""
    return Gate(passed=None if rest else True, detail=f"{detail}.")
