"""Runs a release's gates again, as far as its own files allow."""

import re
from collections.abc import Iterator, Sequence

from geoexam.builders.catalogue import Catalogue
from geoexam.qc.audit import audit_and_prune
from geoexam.qc.leakage import rules
from geoexam.records import Question
from geoexam.release.filters import outages
from geoexam.release.filters.blind_audit import BlindAudit, is_of_a_first_object_task, mask_bounds_from
from geoexam.release.filters.licences import terms_by_licence
from geoexam.release.folder import Release
from geoexam.release.glimpsing import glimpses_from
from geoexam.release.manifest import MANIFEST, Gate
from geoexam.release.verify.result import Caveat, Problem, Remark

_IN_EVERY_RELEASE = ("commercial_use", "review", "leakage", "split_by_ground", "blind_audit")
_WITHHELD = "withheld_views"
_NEVER_LEFT_UNDONE = ("split_by_ground", "blind_audit", _WITHHELD)


def says_the_same(stated: Gate, due: Gate) -> bool:
    """By result and numbers, since another version of geoexam may word them otherwise."""
    return stated.passed == due.passed and _numbers(stated.detail) == _numbers(due.detail)


def _numbers(text: str) -> list[int]:
    return [int(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*", text)]


def gate_remarks(release: Release, questions: Sequence[Question]) -> Iterator[Remark]:
    """Review has a check of its own, and withheld views are looked for with the sets."""
    gates = release.manifest.gates
    predictions = sum(one.provenance.evidence.withheld is not None for one in questions)
    for name in (name for name in (*_IN_EVERY_RELEASE, *[_WITHHELD] * bool(predictions)) if name not in gates):
        yield Problem(message=f"{MANIFEST} lacks the gate {name}")
    for name, gate in gates.items():
        if gate.passed is False or (gate.passed is None and name in _NEVER_LEFT_UNDONE):
            yield Problem(message=f"the gate {name} has not been passed")
        if name not in (*_IN_EVERY_RELEASE, _WITHHELD, outages.GATE):
            yield Caveat(message=f"The gate {name} cannot be run again from the release.")
        yield from _of_the_excused(name, gate, release, questions)
    if _WITHHELD in gates and not (predictions and predictions in _numbers(gates[_WITHHELD].detail)):
        yield Problem(message=f"the gate {_WITHHELD} is not of the release's {predictions} predictions")
    yield from _commercial_use(release, questions)
    yield from _missing_sources(release)
    if "leakage" in gates:
        yield from _leakage(gates["leakage"], release.manifest.draft, questions)


def _of_the_excused(name: str, gate: Gate, release: Release, questions: Sequence[Question]) -> Iterator[Remark]:
    if gate.warning:
        yield Caveat(message=gate.warning)
    if not gate.excused:
        return
    if not (gate.warning and set(gate.excused) <= {one.id for one in questions}):
        yield Problem(message=f"the gate {name} excuses questions without a warning, or some that the release lacks")
    are_old = set(gate.excused) <= {one.id for one in questions if is_of_a_first_object_task(one)}
    if not (release.manifest.previous or "rebuild" in release.manifest.gates or (are_old and name == BlindAudit.gate)):
        yield Problem(message=f"the gate {name} excuses questions of an earlier release, but this one follows none")


def _missing_sources(release: Release) -> Iterator[Remark]:
    gate = release.manifest.gates.get(outages.GATE)
    for source in outages.missing_in(release.lock.cities):
        if not (gate and source in gate.detail):
            yield Problem(message=f"{MANIFEST} does not say that {source} had failed, as the lock does")
    if gate:
        yield Caveat(message=gate.detail)


def _commercial_use(release: Release, questions: Sequence[Question]) -> Iterator[Problem]:
    publishing, gate = release.publishing, release.manifest.gates.get("commercial_use")
    terms = terms_by_licence(questions, publishing.open_licenses)
    doubtful = [licence for licence in terms if terms[licence] != "open"]
    if doubtful and ((gate and gate.passed) or not publishing.allow_non_commercial):
        yield Problem(message=f"the release is said to allow commercial use, which {doubtful[0]} is not known to")


def _leakage(gate: Gate, is_draft: bool, questions: Sequence[Question]) -> Iterator[Remark]:
    """A release holds nothing of the training sets but what this gate says of them."""
    names_a_set = any(re.search(", by (ground|pixels): ", line) for line in gate.checked)
    if gate.passed and not (names_a_set and gate.detail.startswith("Checked against")):
        yield Problem(message="the gate leakage is said to be passed, but names no training set that was checked")
    elif gate.passed:
        yield Caveat(message="The comparison with training sets cannot be run again, since the release holds none.")
    elif not is_draft and "waived" not in gate.detail:
        yield Problem(message="the release is final, but the gate leakage was neither passed nor waived")
    for earliest in re.findall(r"^By time: no image is from before (\S+)\.$", "\n".join(gate.checked), re.MULTILINE):
        for one in (one for one in questions if rules.too_early(one.provenance.chips, earliest)):
            yield Problem(question=one.id, message=f"the gate leakage allows no image from before {earliest}")
    for id, other in rules.repeats(questions).items():
        yield Problem(question=id, message=f"it repeats {other}")
    for id in rules.dev_on_test_ground(questions):
        yield Problem(question=id, message="it is in dev, and shows ground of test")


def blind_audit_remarks(release: Release, questions: Sequence[Question], catalogue: Catalogue) -> Iterator[Remark]:
    """With today's solvers. Where the release met an earlier edition of them, what they find is only a warning."""
    if (gate := release.manifest.gates.get(BlindAudit.gate)) is None:
        return
    excused = set(gate.excused or ())
    judged = [one for one in questions if one.id not in excused]
    bounds, glimpses = mask_bounds_from(catalogue, release.path), glimpses_from(judged, release.path)
    verdict = audit_and_prune(judged, mask_bounds=bounds, glimpses=glimpses)
    tasks = sorted({*verdict.before.flagged, *(one.task for one in judged if one.id in verdict.drop)})
    if not tasks:
        return
    found = f"blind audit finds questions of {', '.join(tasks)} faulty, or answerable without their whole images"
    if BlindAudit.edition_in(release.manifest) == BlindAudit.edition:
        yield Problem(message=f"the {found}")
    else:
        yield Caveat(message=f"Today's {found}. The release met another edition of it.")
