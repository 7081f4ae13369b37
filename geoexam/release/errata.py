"""What became of the questions of earlier releases, with old ids mapped to new."""

from collections.abc import Mapping, Sequence

from geoexam.builders.stored_questions import sibling_sets
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.manifest import Erratum
from geoexam.review.verdicts.entries import content_of
from geoexam.review.verdicts.mending import Mender


def errata(
    version: str, earlier: Release, released: Sequence[Question], reasons: Mapping[str, str], mender: Mender
) -> list[Erratum]:
    """The earlier release's own errata come first, so that an id can be followed across any number of versions."""
    now = {one.id: one for one in released}
    found = list(earlier.errata)
    for siblings in sibling_sets(earlier.questions):
        lineage = mender.lineage_of(siblings[0])
        successors = [one for one in lineage.now if one.id in now]
        newcomers = [one for one in successors if one.images not in {old.images for old in siblings}]
        newcomers.sort(key=lambda one: lineage.places[one.id])
        for old in sorted(siblings, key=lambda one: lineage.places.get(one.id, 0)):
            same = now.get(old.id) or next((one for one in successors if one.images == old.images), None)
            if same and content_of(same) == content_of(old):
                continue
            new = same or (newcomers.pop(0) if newcomers else None)
            left_out = "a sibling's corrected key took its place" if new else reasons.get(lineage.now[0].id, "")
            reason = _change(old, same) if same else _own_reason(old, mender) or _set_reason(left_out)
            found.append(Erratum(version=version, old=old.id, new=new.id if new else None, reason=reason))
    return found


def _change(old: Question, new: Question) -> str:
    if old.question != new.question:
        return "reworded in review"
    if old.options != new.options:
        return "options changed, since a count in its set was corrected"
    return "key corrected in review" if new.provenance.evidence.corrections else "key changed with its labels"


def _own_reason(question: Question, mender: Mender) -> str | None:
    policy, ledger = mender.policy, mender.policy.ledger
    if withdrawal := ledger.withdrawal_of(question):
        return f"withdrawn: {ledger.pseudonymised(withdrawal).reason}"
    if change := mender.outdated.get(content_of(question)):
        return change.replace("_", " ")
    if content_of(question) in mender.corrections:
        return "found faulty in review; its set could not be released with the correction"
    standing = policy.standing(question)
    if standing == "rejected":
        return "rejected in review"
    if ledger.rounds[question.id] and standing != "accepted":
        return f"reopened, and not yet accepted again: {ledger.reopened_for(question.id)}".rstrip(": ")
    return None


def _set_reason(reason: str) -> str:
    return reason if " " in reason else f"left out with its set: {reason.replace('_', ' ')}"
