"""`review status`: how far review has come, as of the last pull. It changes nothing."""

from collections import Counter, defaultdict

from geoexam.builders.stored_questions import sibling_sets
from geoexam.records import Question, Record
from geoexam.release.cut import preview
from geoexam.review.queue import awaiting_review
from geoexam.review.settling import outcome_of
from geoexam.review.studio.pace import usual_seconds
from geoexam.review.verdicts.entries import Flag, content_of
from geoexam.review.verdicts.figures import ReviewFigures, doubts_of, review_figures
from geoexam.review.verdicts.policy import ADMITTED
from geoexam.workspace import Workspace


class Status(Record):
    questions: int
    """What the next release would hold if all that is open were accepted."""
    releasable: int
    """Those of them in sets that are admitted whole."""
    tasks: dict[str, dict[str, int]]
    """Those questions, and all that were corrected, rejected or withdrawn, by standing."""
    disputed: tuple[str, ...]
    refused_corrections: dict[str, str]
    reviewers: dict[str, dict[str, str | int]]
    """By pseudonym: the account, and its annotations by decision."""
    figures: ReviewFigures | None
    corrected: tuple[str, ...] = ()
    left_out: dict[str, tuple[str, ...]] = {}
    """As in `Settled`."""
    flagged: dict[Flag, tuple[str, ...]] = {}
    """Whatever has become of the questions. `figures` has those of the next release."""
    verdicts_due: int = 0
    """Before any further dispute, refill or correction."""
    seconds_per_verdict: float | None = None
    hours_left: float | None = None
    """Of all reviewers together."""


def status(workspace: Workspace) -> Status:
    next_release = preview(workspace)
    mender, chosen = next_release.mender, next_release.questions
    policy = mender.policy
    lost = [one for one in mender.questions if policy.standing(one) in ("rejected", "withdrawn")]
    tasks: dict[str, Counter[str]] = defaultdict(Counter)

    def is_corrected(question: Question) -> bool:
        return content_of(question) in mender.corrections and policy.standing(question) == "rejected"

    settled = outcome_of((one.id for one in lost if is_corrected(one)), mender)
    for question in (*chosen, *lost):
        is_mended = is_corrected(question) and question.id not in settled.refused
        tasks[question.task]["corrected" if is_mended else policy.standing(question)] += 1
    awaiting, seconds = awaiting_review(next_release, policy), usual_seconds(workspace)
    due = sum(max(policy.settings.reviewers - len(policy.votes(one)), 1) for one in awaiting)
    work: dict[str, Counter[str]] = defaultdict(Counter)
    for verdict in policy.ledger.verdicts.values():
        work[verdict.reviewer][verdict.decision] += 1
    return Status(
        questions=len(chosen),
        releasable=sum(
            len(siblings)
            for siblings in sibling_sets(chosen)
            if all(policy.standing(one) in ADMITTED for one in siblings)
        ),
        tasks={task: dict(counts) for task, counts in sorted(tasks.items())},
        disputed=tuple(one.id for one in chosen if policy.standing(one) == "disputed"),
        refused_corrections=mender.refused,
        reviewers={name: {"account": account, **work[account]} for account, name in policy.ledger.pseudonyms.items()},
        figures=review_figures(policy, mender.questions, chosen),
        corrected=settled.corrected,
        left_out=settled.left_out,
        flagged=doubts_of(policy, mender.questions).flagged or {},
        verdicts_due=due,
        seconds_per_verdict=seconds and round(seconds, 1),
        hours_left=seconds and round(due * seconds / 3600, 2),
    )
