"""What review has shown, in numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from geoexam.answers.formats import format_named
from geoexam.records import Key, Question, Record, absent
from geoexam.review.verdicts.entries import Flag, Verdict, content_of
from geoexam.review.verdicts.error_rates import Rate, error_rate, krippendorff_alpha
from geoexam.review.verdicts.policy import ADMITTED, Policy, Standing


class ReviewFigures(Record):
    reviewers: int
    """How many people gave verdicts."""
    reviewers_per_question: int
    disagreement: str
    accepted: int
    """Released questions that reviewers accepted one by one."""
    sampled: int
    """Released questions that a sample of their city and task admitted."""
    unreviewed: int
    """Released questions that review has not admitted. Only a draft has any."""
    unsettled: int | None = absent()
    """Those of them that have a verdict."""
    objected: tuple[str, ...] | None = absent()
    """The ids of those of them that have a verdict against."""
    flagged: dict[Flag, tuple[str, ...]] | None = absent()
    """The ids of released questions, accepted ones too, that a reviewer has flagged."""
    error_rate: Rate | None
    """Of candidates as they were built. The faulty ones that were found are not in the release."""
    error_rates: dict[str, Rate] = {}
    """The same, by task."""
    agreement: float | None
    """Krippendorff's alpha on accepting or not. None where no question had two verdicts, or all were alike."""
    answer_agreement: float | None = None
    """The same, on the options and short answers that reviewers gave before they saw the key."""
    blind_accuracy: float | None = None
    """How often a reviewer's own answer was the key."""


class ReviewCosts(Record):
    """Of the questions that have a verdict or were admitted by sample, less those that review itself set aside."""

    kept: int = 0
    reopened: dict[str, tuple[str, ...]] = {}
    """By cause, those with another key now. They, or what took their place in the set, await review."""
    lost: dict[str, tuple[str, ...]] = {}
    """By cause. They return, with their verdicts, if the change is undone."""


class Doubts(Record):
    """What the verdicts on some questions leave open, as `ReviewFigures` states it."""

    unsettled: int | None = None
    objected: tuple[str, ...] | None = None
    flagged: dict[Flag, tuple[str, ...]] | None = None


def doubts_about(questions: Iterable[tuple[str, Standing, Sequence[Verdict]]]) -> Doubts:
    """From each question's id, standing and current verdicts."""
    unsettled: dict[str, bool] = {}
    flagged: dict[Flag, set[str]] = defaultdict(set)
    for id, standing, votes in questions:
        if votes and standing not in ADMITTED:
            unsettled[id] = any(vote.decision != "accept" for vote in votes)
        for flag in (flag for vote in votes for flag in vote.flags):
            flagged[flag].add(id)
    return Doubts(
        unsettled=len(unsettled) or None,
        objected=tuple(sorted(id for id, is_objected_to in unsettled.items() if is_objected_to)) or None,
        flagged={flag: tuple(sorted(ids)) for flag, ids in sorted(flagged.items())} or None,
    )


def doubts_of(policy: Policy, questions: Iterable[Question]) -> Doubts:
    return doubts_about((one.id, policy.standing(one), policy.votes(one)) for one in questions)


def review_figures(policy: Policy, built: Iterable[Question], chosen: Sequence[Question]) -> ReviewFigures | None:
    """Rates are of the `built` candidates before any correction, so that mending an error does not hide it."""
    if not policy.ledger.verdicts:
        return None
    judged = [
        (question, votes)
        for question in {content_of(one): one for one in built if not one.provenance.evidence.corrections}.values()
        if (votes := policy.settled(content_of(question)) or policy.votes(question))
    ]
    if not judged:
        return None
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for question, votes in judged:
        outcomes[question.task][
            "rejected" if content_of(question) in policy.corrections else policy.outcome(votes)
        ] += 1
    rates = {task: error_rate(n["rejected"], n["rejected"] + n["accepted"]) for task, n in sorted(outcomes.items())}
    overall = sum(outcomes.values(), Counter[str]())
    standings = Counter(map(policy.standing, chosen))
    matches = [vote.matched for _, votes in judged for vote in votes if vote.matched is not None]
    return ReviewFigures(
        reviewers=len({vote.reviewer for _, votes in judged for vote in votes}),
        reviewers_per_question=policy.settings.reviewers,
        disagreement=policy.settings.disagreement,
        accepted=standings["accepted"],
        sampled=standings["sampled"],
        unreviewed=len(chosen) - standings["accepted"] - standings["sampled"],
        **dict(doubts_of(policy, chosen)),
        error_rate=error_rate(overall["rejected"], overall["rejected"] + overall["accepted"]),
        error_rates={task: rate for task, rate in rates.items() if rate},
        agreement=krippendorff_alpha([vote.decision == "accept" for vote in votes] for _, votes in judged),
        answer_agreement=krippendorff_alpha(
            _answers(question, votes)
            for question, votes in judged
            if format_named(question.format).family in ("choice", "rule")
        ),
        blind_accuracy=round(sum(matches) / len(matches), 4) if matches else None,
    )


def _answers(question: Question, votes: Sequence[Verdict]) -> list[Key]:
    """Reviewers' own. Each counts as the key, or as an earlier answer, where the question's rule takes it for that."""
    format, rule = format_named(question.format), question.provenance.evidence.short_answer
    given = [vote.answer for vote in votes if vote.answer is not None]
    return [next((one for one in (question.answer, *given) if format.same(own, one, rule)), own) for own in given]
