"""Draws a question's images again, and computes its key again, from its evidence."""

import numpy as np
from PIL import Image

from geoexam.builders.amending import amended
from geoexam.builders.catalogue import Catalogue
from geoexam.builders.questions import key_of, question_id
from geoexam.builders.registry import Task
from geoexam.builders.stored_questions import misnamed_raster, open_facts
from geoexam.builders.views import image_name, render, render_mask
from geoexam.errors import DamagedRelease
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.qc.answerable import labels_are_complete
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.manifest import LOCK
from geoexam.release.verify.programs import fault_in_program
from geoexam.release.verify.scenarios import fault_in_scenario
from geoexam.release.verify.written import fault_in_written

_DRAWING_TOLERANCE = 3
"""In display steps: what another version of the imaging library may change."""


def fault_in(release: Release, question: Question, catalogue: Catalogue) -> str | None:
    """What is wrong with one question, or None if its evidence gives its images, and its key or the reply with it."""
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
    task, version = catalogue.answering(question.provenance.builder), question.provenance.builder.version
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
    if is_written:
        return fault_in_written(release, question)
    has_scenario = facts.evidence.scenario or question.method == "gpt_collaboration"
    if has_scenario and (fault := fault_in_scenario(release, question)):
        return fault
    fault = _fault_in_key(release, question, facts, amended(facts, task.answer(facts)), task)
    return fault or (fault_in_program(release, question, facts) if facts.evidence.program else None)


def _fault_in_key(release: Release, question: Question, facts: Facts, truth: Truth, task: Task) -> str | None:
    if labels_are_complete(facts, truth):
        return "its answer needs complete labels, which its evidence does not have"
    if fault := _fault_in_masks(question, truth):
        return fault
    if question.options and truth.key is None and truth.label not in question.options:
        return f"its evidence gives {truth.label!r}, which is not among its options"
    if unsafe := sorted(truth.near & set(question.options) - {truth.label}):
        return f"its evidence does not rule out the option {unsafe[0]!r}"
    key = key_of(task, facts.side, truth, question.options, question.id)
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
    # A program takes a label that the model has confirmed as it is, and is never about a mask that is in doubt.
    used = {one.id for one in evidence.objects if one.id in masks and not one.doubtful and not one.label_class}
    if not calls or not accounted >= (used if evidence.program else {thing.id for thing in truth.subjects}):
        return "it rests on a mask that lacks its model call, or its label without being marked as needing review"
    return None


def _pixels(release: Release, name: str) -> np.ndarray:
    with Image.open(release.path(name), formats=["PNG"]) as image:
        limits.IMAGE_SIDE.require(max(image.size), name, DamagedRelease)
        return np.asarray(image)


def _same_picture(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and int(np.abs(one.astype(np.int16) - other).max()) <= _DRAWING_TOLERANCE
