"""What the verdicts and the settings make of each question."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from geoexam.records import Question
from geoexam.review.verdicts.entries import VOTES, Correction, Lot, Verdict, content_of, content_with
from geoexam.review.verdicts.error_rates import upper_bound
from geoexam.review.verdicts.ledger import Ledger
from geoexam.settings.review import ReviewSettings

Outcome = Literal["accepted", "rejected", "disputed", "pending"]
Standing = Literal["accepted", "sampled", "rejected", "withdrawn", "disputed", "pending", "awaiting_sample"]
ADMITTED = ("accepted", "sampled")


def is_doubtful(question: Question) -> bool:
    """No label stands behind all of it, or a reviewer has changed it."""
    provenance = question.provenance
    return (
        question.method == "gpt_collaboration"
        or provenance.evidence.needs_review
        or provenance.evidence.is_complete_by_a_model
        or bool(provenance.evidence.corrections)
    )


class Policy:
    def __init__(self, ledger: Ledger, settings: ReviewSettings, sampled_before: Iterable[str] = ()) -> None:
        """`sampled_before` is the content that an earlier release admitted by sample; a new city cannot undo that."""
        self.ledger, self.settings = ledger, settings
        self.sampled_before = set(sampled_before)
        self._last_round = max(ledger.rounds.values(), default=0)
        self._lot_of = {content: lot for lot in ledger.of(Lot) for content in lot.rest}
        self._votes: dict[tuple[str, int], dict[str, Verdict]] = defaultdict(dict)
        votes = sorted((one for one in ledger.verdicts.values() if one.decision in VOTES), key=lambda one: one.at)
        for vote in votes:
            cast = self._votes[vote.content, vote.round]
            first = cast.get(vote.reviewer, vote)  # Only a reviewer's first answer was given without the key.
            cast[vote.reviewer] = (
                vote if first is vote else vote.model_copy(update=first.model_dump(include={"answer", "matched"}))
            )
        for vote in [vote for cast in self._votes.values() for vote in cast.values()]:
            if vote.key is not None and vote.stem is None:  # Who gives a key has judged the question with that key.
                accepting = vote.model_copy(update={"decision": "accept", "answer": None, "matched": None})
                self._votes[content_with(vote.question, vote.key), vote.round].setdefault(vote.reviewer, accepting)

    def votes_on(self, content: str, round: int) -> list[Verdict]:
        """Each reviewer's latest."""
        return list(self._votes.get((content, round), {}).values())

    def votes(self, question: Question) -> list[Verdict]:
        return self.votes_on(content_of(question), self.ledger.rounds[question.id])

    def settled(self, content: str) -> list[Verdict]:
        """The votes of the last round that reached a decision, if any did."""
        rounds = (self.votes_on(content, round) for round in range(self._last_round, -1, -1))
        return next((votes for votes in rounds if self.outcome(votes) in ("accepted", "rejected")), [])

    def outcome(self, votes: list[Verdict]) -> Outcome:
        accepting = sum(vote.decision == "accept" for vote in votes)
        objecting = len(votes) - accepting
        if objecting and self.settings.disagreement == "reject":
            return "rejected"
        if len(votes) < self.settings.reviewers:
            return "pending"
        return "accepted" if accepting > objecting else "rejected" if objecting > accepting else "disputed"

    def standing(self, question: Question) -> Standing:
        if self.ledger.withdrawal_of(question):
            return "withdrawn"
        votes = self.votes(question)
        outcome = self.outcome(votes)
        if outcome != "pending" or not self.may_be_sampled(question):
            return outcome
        content = content_of(question)
        if content in self.sampled_before:
            return "sampled"
        lot = self._lot_of.get(content)
        return self._lot_standings[id(lot)] if lot else "pending"

    def may_be_sampled(self, question: Question) -> bool:
        if self.settings.sample_share == 1 or is_doubtful(question) or self.ledger.rounds[question.id]:
            return False
        return all(vote.decision == "accept" for vote in self.votes(question))

    @cached_property
    def _lot_standings(self) -> dict[int, Standing]:
        """A lot needs its own sample to be good enough, and the bound over all of its task's samples too."""
        by_task: dict[str, list[tuple[Lot, int | None]]] = defaultdict(list)
        for lot in self.ledger.of(Lot):
            outcomes = [self.outcome(self.settled(content)) for content in lot.drawn]
            is_settled = set(outcomes) <= {"accepted", "rejected"}
            by_task[lot.task].append((lot, outcomes.count("rejected") if is_settled else None))
        standings: dict[int, Standing] = {}
        limit = self.settings.max_error_rate
        for lots in by_task.values():
            settled = [(errors, len(lot.drawn)) for lot, errors in lots if errors is not None]
            passes = upper_bound(sum(errors for errors, _ in settled), sum(size for _, size in settled)) <= limit
            for lot, errors in lots:
                if errors is not None and errors > limit * len(lot.drawn):
                    standings[id(lot)] = "pending"
                elif errors is not None and passes:
                    standings[id(lot)] = "sampled"
                else:
                    standings[id(lot)] = "pending" if len(settled) == len(lots) else "awaiting_sample"
        return standings

    @cached_property
    def corrections(self) -> dict[str, Correction]:
        """By the content that they change. One lapses if its verdicts are taken back, or a later round decides anew."""
        return {
            correction.content: correction
            for correction in self.ledger.of(Correction)
            if self.outcome(votes := self.settled(correction.content)) == "rejected"
            and votes[0].round == correction.round
            and any(
                (vote.stem, vote.key, vote.count) == (correction.stem, correction.key, correction.count)
                for vote in votes
            )
        }
