"""Admits what the review policy allows."""

from collections.abc import Mapping, Sequence

from geoexam.records import Question
from geoexam.release.filters.base import Filter
from geoexam.release.manifest import Gate
from geoexam.review.verdicts.figures import Doubts, doubts_of
from geoexam.review.verdicts.policy import ADMITTED, Standing

NOT_REVIEWED = "not_reviewed"


class Review(Filter):
    def exclude(self, question: Question) -> str | None:
        mender = self.cut.mender
        if broken := mender.lineage_of(question).broken:
            return broken
        return None if self.cut.draft or mender.policy.standing(question) in ADMITTED else NOT_REVIEWED

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        policy = self.cut.mender.policy
        return {"review": review_gate([policy.standing(one) for one in released], doubts_of(policy, released))}


def review_gate(standings: Sequence[Standing], doubts: Doubts | None = None) -> Gate:
    accepted, sampled, total = standings.count("accepted"), standings.count("sampled"), len(standings)
    unsettled, objected = (doubts.unsettled or 0, len(doubts.objected or ())) if doubts else (0, 0)
    if not accepted + sampled + unsettled:
        return Gate(passed=None, detail=f"None of the {total:,} questions has been reviewed.")
    detail = f"Of {total:,} questions, reviewers accepted {accepted:,}"
    detail += f", a reviewed sample admitted {sampled:,}" if sampled else ""
    detail += f", {unsettled:,} are partly reviewed ({objected:,} with a verdict against)" if unsettled else ""
    detail += f", and {rest:,} are unreviewed" if (rest := total - accepted - sampled - unsettled) else ""
    return Gate(passed=None if rest or unsettled else True, detail=f"{detail}.")
