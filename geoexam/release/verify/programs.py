"""What `verify` checks of a question that a program made, beyond its images and key."""

from itertools import combinations

import numpy as np
from PIL import Image

from geoexam.answers.formats import format_named
from geoexam.answers.formats.base import texts_of
from geoexam.builders.stored_questions import SiblingSet
from geoexam.facts import Facts
from geoexam.programs.evidence import OPEN_FORMATS, Reading
from geoexam.programs.interpreter import as_drawn, predicts
from geoexam.programs.values import are_even
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.manifest import overlay_name
from geoexam.release.stems import built_stem


def fault_in_program(release: Release, question: Question, facts: Facts) -> str | None:
    evidence, reading = facts.evidence, Reading(facts)
    assert evidence.program is not None
    corrected = {one.of for one in evidence.corrections}
    if question.level != evidence.program.level:
        return f"its level is {question.level}, but its program's is {evidence.program.level}"
    usual = reading.answer.format or ("single_choice" if question.options else "short_answer")
    if question.format != (evidence.program.format or usual):
        return f"its format is {question.format}, which is not that of its program"
    if question.format != "single_choice" and question.options != reading.options:
        return "its options are not those that its program gives"
    if (evidence.withheld is not None) != predicts(evidence.program.steps):
        return "it withholds a date, which only a prediction does, or is a prediction that withholds none"
    if evidence.short_answer != (reading.answer.rule if question.format in OPEN_FORMATS else None):
        return "the rule that marks its replies is not that of its program"
    if {"region": evidence.region, "filter": evidence.filter} != reading.counted:
        return "its region or its filter is not that of its program"
    if built_stem(question) != reading.stem:
        return "its stem is not the one that its program gives"
    if question.explanation != (None if "key" in corrected else reading.truth.explanation):
        return "its explanation is not the one that its program gives"
    if "key" not in corrected and (rivals := reading.rivals(question.options)):
        return f"its evidence does not rule out the option {rivals[0]!r}"
    for view, drawn in enumerate(reading.overlays()):
        with Image.open(release.path(name := overlay_name(question, view)), formats=["PNG"]) as stored:
            if stored.size != drawn.shape[::-1] or not np.array_equal(np.asarray(stored), drawn):
                return f"{name} is not the overlay that its program gives"
    return None


def fault_in_program_set(siblings: SiblingSet) -> str | None:
    stored = (one.provenance.evidence.program for one in siblings)
    programs = [one and one.model_copy(update={"steps": as_drawn(one.steps)}) for one in stored]
    sizes = {tuple(view.size_px for view in one.provenance.evidence.views) for one in siblings}
    if len(sizes) > 1 or any(one != programs[0] for one in programs):
        return "its siblings differ in their programs or marks"
    first = siblings[0]
    format, rule = format_named(first.format), first.provenance.evidence.short_answer
    if any(format.overlaps(one.answer, other.answer, rule) for one, other in combinations(siblings, 2)):
        return "one reply would be right for two questions of its set"
    if first.format == "multi_choice" and not any(one.provenance.evidence.corrections for one in siblings):
        keys = [texts_of(one.answer) for one in siblings]
        if not are_even(keys, list(format.choices(first.options))):
            return "the options of its set are not each right equally often"
    return None
