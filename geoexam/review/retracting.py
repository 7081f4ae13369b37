"""`withdraw` and `review reopen`."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from geoexam.errors import GeoexamError, InputError
from geoexam.records import Question, Record
from geoexam.release.cut import preview
from geoexam.release.folder import Release, versions_in
from geoexam.review.studio.server import pictures_of
from geoexam.review.verdicts.entries import Reopening, Withdrawal, now
from geoexam.review.verdicts.ledger import Ledger, append, read_ledger
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.policy import Policy
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_SHORTEST_PREFIX = 6
_SUSPECTED = "Able models agree on another answer."
"""Reviewers see it, so it does not say which."""


class Withdrawn(Record):
    questions: tuple[str, ...]
    """All that are kept out, those that show the ground of a withdrawn image included."""
    releases: tuple[str, ...]
    """Existing releases that hold some of them, and are left as they are."""


def withdraw(workspace: Workspace, names: Sequence[str], reason: str) -> Withdrawn:
    """A name is a question's id, or an image's path or file name. All are found before any is withdrawn."""
    if not reason.strip():
        raise InputError("--reason is empty. Say why; it is published in the errata.")
    released, known, _ = _known(workspace)
    withdrawals = [_withdrawal(name, known, reason.strip()) for name in names]
    ledger = read_ledger(workspace)
    corrections = Policy(ledger, workspace.settings.review).corrections.values()
    reworded = {one.question for one in corrections if one.stem or one.count is not None}
    if old := next((one.question for one in withdrawals if one.question in reworded), None):
        raise InputError(f"{old} was reworded in review and has a new id. Withdraw that, or its image.")
    earlier = set(map(_subject, ledger.of(Withdrawal)))
    append(workspace, {_subject(one): one for one in withdrawals if _subject(one) not in earlier}.values())
    gone = set(map(_id, filter(Ledger(withdrawals, workspace).withdrawal_of, known)))
    for picture in pictures_of(workspace).glob("*.png"):
        if picture.name[:16] in gone:
            picture.unlink(missing_ok=True)
    holding = (version for version, questions in released.items() if gone & set(map(_id, questions)))
    return Withdrawn(questions=tuple(sorted(gone)), releases=tuple(holding))


def reopen(workspace: Workspace, names: Sequence[str], reason: str = "") -> list[str]:
    """Sets the verdicts on these questions aside, so that the next push sends them out again.

    A question that review has given a new id is reopened under that too.
    """
    _, known, mender = _known(workspace)
    named = [_one(name, name, known, lambda one: [one.id], "question") for name in names]
    ids = list(dict.fromkeys([*named, *(new for id in named for new in (_successors(id, mender) if mender else ()))]))
    append(workspace, [Reopening(question=id, at=now(), reason=reason.strip()) for id in ids])
    return ids


def reopen_suspects(workspace: Workspace, ids: Sequence[str]) -> list[str]:
    """Those that have not been reopened as suspects before, since reviewers may have upheld their keys."""
    earlier = {one.question for one in read_ledger(workspace).of(Reopening) if one.reason == _SUSPECTED}
    new = [id for id in ids if id not in earlier]
    return reopen(workspace, new, _SUSPECTED) if new else []


def _successors(id: str, mender: Mender) -> list[str]:
    if not (lineage := mender.lineages.get(id)):
        return []
    images = {one.images for one in lineage.history.values() if one.id == id}
    return [one.id for one in lineage.now if one.images in images]


def _subject(withdrawal: Withdrawal) -> tuple[object, ...]:
    return withdrawal.question, withdrawal.image, withdrawal.chips


def _id(question: Question) -> str:
    return question.id


def _known(workspace: Workspace) -> tuple[dict[str, list[Question]], list[Question], Mender | None]:
    """What has been released can be withdrawn even while the workspace is due for a build."""
    released = {name: Release(workspace.releases / name).questions for name in versions_in(workspace.releases)}
    try:
        mender = preview(workspace).mender
    except GeoexamError as error:
        if not released:
            raise
        log.warning("Only released questions are searched. %s", error)
        mender = None
    built = mender.questions if mender else []
    return released, [*built, *(one for questions in released.values() for one in questions)], mender


def _withdrawal(name: str, known: Sequence[Question], reason: str) -> Withdrawal:
    def names_of(question: Question) -> list[str]:
        return [question.id, *(Path(image).stem for image in question.images)]

    found = _one(name, Path(name.strip().replace("\\", "/")).stem, known, names_of, "question or image")
    question = next(one for one in known if found in names_of(one))
    if found == question.id:
        return Withdrawal(question=found, at=now(), reason=reason)
    place = names_of(question).index(found) - 1
    panels = question.provenance.evidence.views[place].panels
    chips = tuple(question.provenance.chips[number] for number in sorted({panel.chip for panel in panels}))
    return Withdrawal(image=question.images[place], chips=chips, at=now(), reason=reason)


def _one(
    given: str, start: str, known: Sequence[Question], names_of: Callable[[Question], list[str]], kind: str
) -> str:
    start = start.strip().lower()
    matches = {name for one in known for name in names_of(one) if name.startswith(start)}
    if len(start) < _SHORTEST_PREFIX or len(matches) > 1:
        raise InputError(f"{given!r} is too short to name one {kind}. Give more of it.")
    if not matches:
        raise InputError(f"There is no {kind} {given!r} in this workspace. A release's report.html shows each id.")
    return matches.pop()
