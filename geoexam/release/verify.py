"""`verify`: checks a release against itself, with nothing but its folder."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image
from pydantic import ValidationError

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.amending import amended
from geoexam.builders.catalogue import Catalogue, load_catalogue
from geoexam.builders.questions import key_of, question_id, set_id
from geoexam.builders.stored_questions import SiblingSet, by_shared_evidence, misnamed_raster, open_facts, sibling_sets
from geoexam.builders.views import image_name, render, render_mask
from geoexam.errors import DamagedRelease, explain
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.qc.answerable import labels_are_complete
from geoexam.records import Question, Record
from geoexam.release import summary
from geoexam.release.folder import Release, usable
from geoexam.release.manifest import CARD, LOCK, MANIFEST, QUESTIONS
from geoexam.release.programs import fault_in_program, fault_in_program_set
from geoexam.release.select import GroundInUse
from geoexam.release.withholding import spoilers
from geoexam.release.written import fault_in_written
from geoexam.store import sha256_file

_DRAWING_TOLERANCE = 3
"""In display steps: what another version of the imaging library may change."""
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")


class Problem(Record):
    question: str | None = None
    message: str


class Verification(Record):
    ok: bool
    files: int = 0
    questions: int = 0
    recomputed: int = 0
    problems: tuple[Problem, ...]


def verify(release: Release, catalogue: Catalogue | None = None) -> Verification:
    """Checks checksums and schema, draws each image again, and computes each answer again from its evidence.

    A release with tasks of a workspace's own needs that workspace's `catalogue`.
    """
    catalogue = catalogue or load_catalogue(None)
    problems: list[Problem] = []
    try:
        problems += _file_problems(release)
        questions = _read_questions(release, problems)
        release.lock  # noqa: B018  Reading it checks it.
    except DamagedRelease as error:
        return Verification(ok=False, problems=(*problems, Problem(message=str(error))))
    with ThreadPoolExecutor(4) as pool:
        questions = by_shared_evidence(questions)
        faults = list(pool.map(lambda question: fault_in(release, question, catalogue), questions))
    problems += [Problem(question=one.id, message=fault) for one, fault in zip(questions, faults, strict=True) if fault]
    in_use = GroundInUse()
    for question, fault in zip(questions, faults, strict=True):
        if not fault and not in_use.claim([question]):
            problems.append(Problem(question=question.id, message="its task uses this ground twice"))
    for siblings in sibling_sets(questions):
        if fault := _fault_in_set(siblings):
            problems += [Problem(question=question.id, message=fault) for question in siblings]
    for prediction, one in spoilers(questions, questions):
        problems.append(Problem(question=one.id, message=f"it shows the view that {prediction.id} withholds"))
    if summary.count(questions) != release.manifest.counts:
        problems.append(Problem(message=f"the counts in {MANIFEST} are not those of {QUESTIONS}"))
    return Verification(
        ok=not problems,
        files=len(release.manifest.files),
        questions=len(questions),
        recomputed=faults.count(None),
        problems=tuple(problems),
    )


def _file_problems(release: Release) -> Iterator[Problem]:
    listed = release.manifest.files
    present = {path.relative_to(release.folder).as_posix() for path in release.folder.rglob("*") if path.is_file()}
    for name in sorted({*listed, *present, QUESTIONS, LOCK, CARD} - {MANIFEST}):
        try:
            if name.endswith(_LEFT_BY_FILE_BROWSERS):
                continue
            if sha256_file(release.path(name)) != listed.get(name):
                yield Problem(message=f"{name} {'does not match its checksum' if name in listed else 'is not listed'}")
        except DamagedRelease as error:
            yield Problem(message=str(error))


def _read_questions(release: Release, problems: list[Problem]) -> list[Question]:
    if (sound := release.questions_by_line()) is not None:
        return sound
    rows = release.read_json(QUESTIONS)
    if not isinstance(rows, list):
        raise DamagedRelease(f"{QUESTIONS} is not a list")
    questions = []
    for number, row in enumerate(rows, start=1):
        try:
            questions.append(usable(Question.model_validate(row)))
        except (ValidationError, DamagedRelease) as error:
            name = row.get("id") if isinstance(row, dict) else None
            message = explain(error) if isinstance(error, ValidationError) else str(error)
            problems.append(Problem(question=str(name or f"row {number}"), message=message))
    return questions


def fault_in(release: Release, question: Question, catalogue: Catalogue) -> str | None:
    """What is wrong with one question, or None if its evidence gives its images and its key."""
    try:
        return _fault_in(release, question, catalogue)
    except DamagedRelease as error:
        return str(error)
    except Drop as drop:
        return f"its evidence gives no clear answer ({drop.reason})"
    except Exception as error:  # Evidence that was edited can break any step of reading it.
        return f"its evidence cannot be read ({type(error).__name__}: {error})"


def _fault_in(release: Release, question: Question, catalogue: Catalogue) -> str | None:
    if question.id != question_id(question.task, question.images, question.question, question.options):
        return "its id is not that of its task, images, stem and options"
    task, version = catalogue.tasks.get(question.task), question.provenance.builder.version
    is_written = question.provenance.evidence.written is not None
    form = "program" if question.provenance.evidence.program else question.format
    if task is None or not (is_written or (task.version, task.format) == (version, form)):
        return (
            f"its answer cannot be computed: version {version} of {question.task} is not installed or in the workspace"
        )
    facts = open_facts(question, release.path)
    if name := misnamed_raster(facts):
        return f"{name} does not hold the values that it is named for"
    for name, view in zip(question.images, facts.evidence.views, strict=True):
        pixels = _pixels(release, name)
        if image_name(pixels) != name or not _same_picture(pixels, render(facts, view)):
            return f"{name} is not the image that its evidence gives"
    if (city := release.lock.city(question.city)) is None:
        return f"its city, {question.city}, is not in {LOCK}"
    dev_share = release.manifest.settings["benchmark"]["dev_share"]
    if ground.split_of_question(question.provenance, dev_share, city) != question.split:
        return f"its ground is not in the {question.split} split"
    if is_written or question.method == "gpt_collaboration":
        return fault_in_written(release, question)
    fault = _fault_in_key(release, question, facts, amended(facts, task.answer(facts)), catalogue)
    return fault or (fault_in_program(release, question, facts) if facts.evidence.program else None)


def _fault_in_key(release: Release, question: Question, facts: Facts, truth: Truth, catalogue: Catalogue) -> str | None:
    if labels_are_complete(facts, truth):
        return "its answer needs complete labels, which its evidence does not have"
    if fault := _fault_in_masks(question, truth):
        return fault
    if question.options and truth.label not in question.options:
        return f"its evidence gives {truth.label!r}, which is not among its options"
    if unsafe := sorted(truth.near & set(question.options) - {truth.label}):
        return f"its evidence does not rule out the option {unsafe[0]!r}"
    key = key_of(catalogue.tasks[question.task], facts.side, truth, question.options, question.id)
    if question.format == "box" and isinstance(question.answer, tuple) and np.allclose(question.answer, key, 0, 1.5e-4):
        return None
    if key != question.answer:
        return f"its key is {question.answer}, but its evidence gives {key}"
    if question.format == "mask":
        stored, drawn = _pixels(release, str(key)), render_mask(facts, truth.outline)
        if stored.shape != drawn.shape or (stored != drawn).sum() > 2:
            return f"{key} is not the mask that its evidence gives"
    return None


def _fault_in_masks(question: Question, truth: Truth) -> str | None:
    evidence, calls = question.provenance.evidence, question.provenance.model_calls
    if evidence.segmented != (question.method == "model_assisted"):
        return f"its method is {question.method}, which its evidence does not bear out"
    if not evidence.segmented:
        return None
    masks = {item.id for item in evidence.objects if item.label or evidence.needs_review}
    accounted = masks & {call.get("object") for call in calls}
    if not calls or any(thing.id not in accounted for thing in truth.subjects):
        return "it rests on a mask that lacks its model call, or its label without being marked as needing review"
    return None


def _pixels(release: Release, name: str) -> np.ndarray:
    with Image.open(release.path(name), formats=["PNG"]) as image:
        limits.IMAGE_SIDE.require(max(image.size), name, DamagedRelease)
        return np.asarray(image)


def _same_picture(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and int(np.abs(one.astype(np.int16) - other).max()) <= _DRAWING_TOLERANCE


def _fault_in_set(siblings: SiblingSet) -> str | None:
    first = siblings[0]
    if first.siblings is None and first.provenance.evidence.written and first.task in REASONING_TASKS:
        return "it is listed twice" if len(siblings) > 1 else None
    if first.siblings != set_id([question.id for question in siblings]):
        return "its sibling set is not whole"
    if len({(one.task, one.question, one.options, one.split, one.method) for one in siblings}) > 1:
        return "its siblings differ in task, stem, options, split or method"
    if first.options and not len({one.answer for one in siblings}) == len(siblings) == len(set(first.options)):
        return "the options of its set are not each right exactly once"
    return fault_in_program_set(siblings) if first.provenance.evidence.program else None
