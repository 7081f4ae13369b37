"""`review status`: how far review has come, from the ledger alone. It changes nothing."""

from collections import Counter, defaultdict

from geoexam.builders.stored_questions import sibling_sets
from geoexam.records import Record
from geoexam.release.cut import preview
from geoexam.review.verdicts.figures import ReviewFigures, review_figures
from geoexam.review.verdicts.policy import ADMITTED
from geoexam.workspace import Workspace


class Status(Record):
    questions: int
    """What the next release would hold if all that is open were accepted."""
    releasable: int
    """Those of them in sets that are admitted whole."""
    tasks: dict[str, dict[str, int]]
    """Those questions, and all that were rejected or withdrawn, by standing."""
    disputed: tuple[str, ...]
    refused_corrections: dict[str, str]
    reviewers: dict[str, dict[str, str | int]]
    """By pseudonym: the account, and its annotations by decision."""
    figures: ReviewFigures | None


def status(workspace: Workspace) -> Status:
    next_release = preview(workspace)
    mender, chosen = next_release.mender, next_release.questions
    policy = mender.policy
    lost = [one for one in mender.questions if policy.standing(one) in ("rejected", "withdrawn")]
    tasks: dict[str, Counter[str]] = defaultdict(Counter)
    for question in (*chosen, *lost):
        tasks[question.task][policy.standing(question)] += 1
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
    )
