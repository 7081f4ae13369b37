"""`trace`: one question's whole history, from its release alone."""

import base64
from pathlib import Path

from geoexam.builders.catalogue import Catalogue, load_catalogue
from geoexam.builders.explaining import Explanation, explain
from geoexam.builders.stored_questions import open_facts
from geoexam.errors import DamagedRelease, InputError
from geoexam.records import KeySource, Layer, Question, Record, Scene
from geoexam.release.folder import Release, versions_in
from geoexam.release.manifest import MANIFEST
from geoexam.release.pages.entries import DETAIL, Entry, entry_of, tints_of, with_pictures
from geoexam.release.pages.report import trace_page
from geoexam.release.verify import fault_in
from geoexam.store import write_atomic

_ONLY_MATCHED = "Its evidence gives its images. Its key is a model's word or review's correction, not computed."
CHECKED: dict[KeySource, str] = {
    "computed": "Its evidence gives its images and its key.",
    "model_written": _ONLY_MATCHED,
    "disputed": f"{_ONLY_MATCHED} It was disputed.",
}
"""What `verify` has shown of a question in which it finds no fault."""


class Trace(Record):
    release: str
    draft: bool
    question: Question
    siblings: tuple[str, ...]
    scenes: tuple[Scene, ...]
    layers: tuple[Layer, ...]
    key: KeySource
    fault: str | None
    """None if `verify` finds none."""


def trace(release: Release, question_id: str, catalogue: Catalogue | None = None) -> Trace:
    """`question_id` may be the first characters of an id."""
    question = _find(release, question_id)
    provenance = question.provenance
    scene_ids = {name for chip in provenance.chips for name in (chip.scene, *chip.other_scenes)}
    digests = {source.digest for source in provenance.evidence.labels}
    inputs = [inputs for inputs in release.lock.cities if inputs.city.id == question.city]
    return Trace(
        release=release.manifest.version,
        draft=release.manifest.draft,
        question=question,
        siblings=tuple(one.id for one in _set_of(release, question) if one is not question),
        scenes=tuple(scene for city in inputs for scene in city.scenes if scene.id in scene_ids),
        layers=tuple(layer for city in inputs for layer in city.layers if layer.digest in digests),
        key=provenance.evidence.key_source,
        fault=fault_in(release, question, catalogue or load_catalogue(None)),
    )


def write_trace_page(release: Release, question_id: str, target: Path, catalogue: Catalogue | None = None) -> Path:
    """A page of the question and its siblings that holds its own pictures, so that it can be sent to someone."""
    question, catalogue = _find(release, question_id), catalogue or load_catalogue(None)
    siblings = sorted(_set_of(release, question), key=lambda one: one is not question)
    write_atomic(target, trace_page(release.manifest, [_entry(release, one, catalogue) for one in siblings]))
    return target


def _entry(release: Release, question: Question, catalogue: Catalogue) -> Entry:
    fault = fault_in(release, question, catalogue)
    try:
        facts = open_facts(question, release.path)
        explanation = Explanation((), ()) if fault else explain(question, facts, catalogue)
        entry = entry_of(question, facts, explanation)
    except Exception as error:  # Evidence that was edited can break any step of drawing it.
        raise DamagedRelease(f"{question.id} cannot be shown: {fault or error}") from error
    entry[DETAIL]["trace"].insert(0, ("Checked", fault or CHECKED[question.provenance.evidence.key_source]))
    tints = tints_of(question, explanation)

    def inline(name: str) -> str:
        content = tints.get(name) or release.path(name).read_bytes()
        return f"data:image/png;base64,{base64.b64encode(content).decode()}"

    return with_pictures(entry, inline)


def latest_with(question_id: str, folder: Path) -> Release:
    """The latest release of a workspace that has this question; or `folder` itself, if it is a release."""
    if (folder / MANIFEST).is_file():
        return Release(folder)
    versions = versions_in(folder / "releases")
    if not versions:
        raise InputError(
            f"There is no release in {folder.resolve()}. Name one with --release, or its workspace with -C."
        )
    for version in reversed(versions):
        release = Release(folder / "releases" / version)
        if any(question.id.startswith(question_id.strip().lower()) for question in release.questions):
            return release
    return Release(folder / "releases" / versions[-1])


def _find(release: Release, question_id: str) -> Question:
    prefix = question_id.strip().lower()
    matches = [question for question in release.questions if prefix and question.id.startswith(prefix)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} questions have an id that starts with {question_id!r}. Give more of it.")
    if not matches:
        raise InputError(
            f"There is no question {question_id!r} in {release.folder}. Its report.html shows each id; "
            "name another release with --release."
        )
    return matches[0]


def _set_of(release: Release, question: Question) -> list[Question]:
    return [one for one in release.questions if one is question or (one.siblings and one.siblings == question.siblings)]
