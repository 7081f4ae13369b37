"""Keeps a written key that a checker or a measurement disputes out of drafts too, until reviewers accept it."""

from geoexam.records import Question
from geoexam.release.filters.base import Cut, Filter
from geoexam.release.filters.rebuilt import original_of
from geoexam.review.verdicts.policy import ADMITTED

DISPUTED = "disputed_and_not_reviewed"


class Disputes(Filter):
    def __init__(self, cut: Cut) -> None:
        super().__init__(cut)
        self._is_rebuilt = original_of(cut) is not None  # It has to hold what the original did, whatever that was.

    def exclude(self, question: Question) -> str | None:
        if question.provenance.evidence.key_source != "disputed" or self._is_rebuilt:
            return None
        return None if self.cut.mender.policy.standing(question) in ADMITTED else DISPUTED
