"""`diff`: every change between two releases, and why."""

from collections.abc import Sequence

from geoexam.answers.formats import format_named
from geoexam.records import Question, Record
from geoexam.release.folder import Release, version_key
from geoexam.release.manifest import Erratum
from geoexam.release.pages.report import key_text
from geoexam.review.verdicts.entries import content_of


class Change(Record):
    task: str
    old: str | None
    new: str | None
    reason: str


class Difference(Record):
    old: str
    new: str
    added: tuple[Change, ...]
    removed: tuple[Change, ...]
    changed: tuple[Change, ...]
    unchanged: int


def diff(old: Release, new: Release) -> Difference:
    """Reasons come from the later release's errata, whichever of the two that is."""
    if version_key(old.manifest.version) > version_key(new.manifest.version):
        return _reversed(diff(new, old))
    before, after = ({one.id: one for one in release.questions} for release in (old, new))
    errata: dict[str, list[Erratum]] = {}
    for erratum in new.errata:
        if version_key(erratum.version) > version_key(old.manifest.version):
            errata.setdefault(erratum.old, []).append(erratum)
    changes = []
    for id, question in before.items():
        last, reasons = _follow(id, errata)
        if successor := after.get(id):
            if difference := _difference(question, successor):
                changes.append(Change(task=question.task, old=id, new=id, reason="; ".join([*reasons, difference])))
        else:
            reason = "; ".join(reasons) or _why_absent(question, new, "no longer")
            changes.append(Change(task=question.task, old=id, new=last if last in after else None, reason=reason))
    explained = {*before, *(change.new for change in changes)}
    return Difference(
        old=old.manifest.version,
        new=new.manifest.version,
        added=tuple(
            Change(task=one.task, old=None, new=id, reason=_why_absent(one, old, "newly"))
            for id, one in after.items()
            if id not in explained
        ),
        removed=tuple(change for change in changes if not change.new),
        changed=tuple(change for change in changes if change.new),
        unchanged=len(before) - len(changes),
    )


def _follow(id: str, errata: dict[str, list[Erratum]]) -> tuple[str | None, list[str]]:
    current: str | None = id
    since, reasons = version_key("0.0.0-0"), []
    while step := next((one for one in errata.get(current or "", ()) if version_key(one.version) > since), None):
        current, since = step.new, version_key(step.version)
        reasons.append(step.reason)
    return current, reasons


def _difference(old: Question, new: Question) -> str | None:
    if content_of(old) != content_of(new):
        return (
            "its mask changed"
            if format_named(old.format).key_is_file
            else f"key {key_text(old)} is now {key_text(new)}"
        )
    if old.split != new.split:
        return f"moved from {old.split} to {new.split}"
    if old.provenance.evidence.short_answer != new.provenance.evidence.short_answer:
        return "the rule that marks it changed"
    if old.level != new.level:
        return f"level {old.level or 'none'} is now {new.level or 'none'}"
    if old.siblings != new.siblings:
        return "its set has a new member"
    return "its explanation changed" if old.explanation != new.explanation else None


def _why_absent(question: Question, other: Release, when: str) -> str:
    counts = other.manifest.counts
    if other.manifest.levels and question.level not in other.manifest.levels:
        return f"{f'the level {question.level}' if question.level else 'a question with no level'} is {when} included"
    if question.city not in counts.cities:
        return f"the city {question.city} is {when} included"
    if question.task not in counts.tasks:
        return f"the task {question.task} is {when} included"
    return f"its set is {when} selected" + (" and admitted by review" if question.provenance.reviews else "")


def _reversed(forward: Difference) -> Difference:
    def turned(changes: Sequence[Change]) -> tuple[Change, ...]:
        return tuple(
            Change(task=one.task, old=one.new, new=one.old, reason=f"in {forward.new}: {one.reason}") for one in changes
        )

    return Difference(
        old=forward.new,
        new=forward.old,
        added=turned(forward.removed),
        removed=turned(forward.added),
        changed=turned(forward.changed),
        unchanged=forward.unchanged,
    )
