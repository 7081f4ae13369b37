"""What the changes in a workspace have cost its reviews."""

from collections import defaultdict

from geoexam.builders.candidates import built_batches
from geoexam.builders.catalogue import load_catalogue
from geoexam.cities import list_cities
from geoexam.records import Question
from geoexam.release.filters import Cut
from geoexam.review.verdicts.entries import content_of
from geoexam.review.verdicts.figures import ReviewCosts
from geoexam.review.verdicts.ledger import read_ledger
from geoexam.review.verdicts.policy import ADMITTED
from geoexam.workspace import Workspace

_NOT_STORED = "no_longer_stored"


def review_costs(workspace: Workspace) -> ReviewCosts | None:
    """In the cities that are built and up to date, or removed. None where nothing has been reviewed."""
    if not read_ledger(workspace).verdicts or not (built := list(built_batches(workspace, strict=False))):
        return None
    cities, batches = [inputs for inputs, _ in built], [batch for _, own in built for batch in own]
    cut = Cut(workspace, "", True, load_catalogue(workspace.root), cities, batches, None)
    unbuilt = {city.id for city in list_cities(workspace)} - {inputs.city.id for inputs in cities}
    policy, carrier = cut.mender.policy, cut.carrier
    stored = [one for one in cut.keeping.in_use if unbuilt.isdisjoint(each.city for each in one.questions)]

    def is_judged(question: Question) -> bool:
        return policy.standing(question) in ADMITTED or bool(policy.votes(question))

    # A rewording gave one question several ids.
    last_ids = {(each.task, each.images): each.id for one in stored for each in one.questions if is_judged(each)}
    kept: set[str] = set()
    reopened, lost = defaultdict[str | None, set[str]](set), defaultdict[str | None, set[str]](set)
    for one, lineage in zip(stored, carrier.carry(stored), strict=True):
        now = set() if lineage.broken else set(map(content_of, lineage.now))
        is_settled = all(map(is_judged, lineage.now))
        for question in (*one.questions, *lineage.now):
            standing, content = policy.standing(question), content_of(question)
            if standing in ("rejected", "withdrawn") or not is_judged(question):
                continue
            answered = carrier.answers.get(content)
            if content in now:
                kept.add(question.id)
            elif last_ids.get((question.task, question.images), question.id) != question.id:
                continue
            elif answered and answered.has_new_key and now:
                reopened[answered.changed] |= set() if is_settled else {question.id}
            elif answered and (answered.has_new_key or answered.question is None):
                lost[answered.changed].add(question.id)
            elif lineage.broken in cut.mender.outdated.values():
                lost["sibling_lost"].add(question.id)
    known = {question.id for one in cut.keeping.in_use for question in one.questions} | cut.mender.lineages.keys()
    lost[_NOT_STORED] = {one.question for one in policy.ledger.verdicts.values() if one.decision == "accept"} - known
    return ReviewCosts(kept=len(kept), reopened=_listed(reopened, kept), lost=_listed(lost, kept))


def _listed(by_cause: dict[str | None, set[str]], kept: set[str]) -> dict[str, tuple[str, ...]]:
    return {str(cause): tuple(sorted(ids - kept)) for cause, ids in sorted(by_cause.items()) if ids - kept}
