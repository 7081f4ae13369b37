"""Checks the verdicts in each question's provenance against the review policy, `draft` and the figures of review."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from geoexam.errors import DamagedRelease, explain
from geoexam.records import Question
from geoexam.release.filters.review import review_gate
from geoexam.release.folder import Release
from geoexam.release.manifest import MANIFEST, Manifest
from geoexam.release.verify.gates import says_the_same
from geoexam.release.verify.result import Problem
from geoexam.review.verdicts.entries import VOTES, Verdict, content_of, content_with
from geoexam.review.verdicts.error_rates import error_rate
from geoexam.review.verdicts.figures import Doubts, ReviewFigures, doubts_about
from geoexam.review.verdicts.ledger import Ledger
from geoexam.review.verdicts.policy import ADMITTED, Policy, Standing, is_doubtful
from geoexam.review.verdicts.provenance import SAMPLED
from geoexam.settings.review import ReviewSettings


def review_problems(release: Release, questions: Sequence[Question]) -> Iterator[Problem]:
    manifest = release.manifest
    policy = Policy(Ledger([]), ReviewSettings.model_validate(manifest.settings["review"]))
    standings: list[Standing] = []
    as_built: list[Question] = []
    judged = []
    for question in questions:
        try:
            votes = [_vote(review, question) for review in question.provenance.reviews if review.get("current")]
            standings.append(standing := _standing(question, votes, policy))
        except DamagedRelease as error:
            standings.append("pending")
            yield Problem(question=question.id, message=str(error))
            continue
        judged.append((question.id, standing, votes))
        if question.provenance.evidence.corrections and not (manifest.review or manifest.previous):
            yield Problem(question=question.id, message="it is said to be corrected, but nothing was reviewed")
        elif standing == "rejected":
            yield Problem(question=question.id, message="its reviewers rejected it")
        elif standing not in ADMITTED and not manifest.draft:
            message = f"the release is final, but by its policy the review of this question is {standing}"
            yield Problem(question=question.id, message=message)
        elif standing == "accepted" and not question.provenance.evidence.corrections:
            as_built.append(question)
    doubts, gate = doubts_about(judged), manifest.gates.get("review")
    stated = Doubts(**manifest.review.model_dump(include=set(Doubts.model_fields))) if manifest.review else Doubts()
    due = review_gate(standings, doubts)
    is_silent = stated == Doubts()  # As releases were before they stated partial review.
    if gate and not (says_the_same(gate, due) or (is_silent and says_the_same(gate, review_gate(standings)))):
        yield Problem(message=f"the gate review is not borne out by the verdicts, which give: {due.detail}")
    misstated = [] if is_silent else [name for name, value in doubts if getattr(stated, name) != value]
    for subject in (*_wrong_figures(manifest, policy.settings, standings, as_built), *misstated):
        yield Problem(message=f"the figures of review in {MANIFEST} are not borne out by the verdicts: {subject}")


def _standing(question: Question, votes: list[Verdict], policy: Policy) -> Standing:
    if len({vote.reviewer for vote in votes}) < len(votes):
        raise DamagedRelease("one reviewer has two of its current verdicts")
    outcome = policy.outcome(votes)
    if {"decision": SAMPLED} not in question.provenance.reviews:
        return outcome
    objected = any(vote.decision != "accept" for vote in votes)
    if objected or is_doubtful(question) or policy.settings.sample_share == 1:
        raise DamagedRelease("it is said to be admitted by a sample, which the release's review policy does not allow")
    return "sampled"


def _vote(review: dict[str, object], question: Question) -> Verdict:
    try:
        vote = Verdict.model_validate(
            {name: value for name, value in review.items() if name != "current"} | {"source": ""}
        )
    except ValidationError as error:
        raise DamagedRelease(f"one of its reviews is no verdict: {explain(error)}") from None
    content = content_of(question)
    if (vote.question, vote.content) == (question.id, content) and vote.decision in VOTES:
        return vote
    if vote.key is not None and content_with(vote.question, vote.key) == content:  # Who gives a key accepts it.
        return vote.model_copy(update={"decision": "accept"})
    raise DamagedRelease(f"the current verdict of {vote.reviewer} is not one on this question with this key")


def _wrong_figures(
    manifest: Manifest, settings: ReviewSettings, standings: Sequence[Standing], as_built: Sequence[Question]
) -> Iterator[str]:
    """The figures also cover candidates that are not in the release, so those accepted `as_built` only bound them."""
    if (figures := manifest.review) is None:
        yield from ["there are none"] if as_built else []
        return
    accepted, sampled = standings.count("accepted"), standings.count("sampled")
    due = {
        "reviewers_per_question": settings.reviewers,
        "disagreement": settings.disagreement,
        "accepted": accepted,
        "sampled": sampled,
        "unreviewed": len(standings) - accepted - sampled,
    }
    yield from (f"{name} should be {value}" for name, value in due.items() if getattr(figures, name) != value)
    reviewers = {review["reviewer"] for one in as_built for review in one.provenance.reviews if review.get("current")}
    if figures.reviewers < len(reviewers):
        yield f"there are at least {len(reviewers)} reviewers"
    yield from _wrong_rates(figures, Counter(one.task for one in as_built))


def _wrong_rates(figures: ReviewFigures, accepted: Counter[str]) -> Iterator[str]:
    rates = figures.error_rates
    for task in sorted({*rates, *accepted}):
        rate = rates.get(task)
        if not rate or rate != error_rate(rate.errors, rate.reviewed) or rate.reviewed - rate.errors < accepted[task]:
            yield f"the error rate of {task}"
    errors, reviewed = sum(one.errors for one in rates.values()), sum(one.reviewed for one in rates.values())
    if figures.error_rate != error_rate(errors, reviewed):
        yield "the error rate of all tasks"
