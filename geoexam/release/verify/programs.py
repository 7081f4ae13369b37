"""What `verify` checks of a question that a program made, beyond its images and key."""

from itertools import combinations

import numpy as np
from PIL import Image

from geoexam.builders.stored_questions import SiblingSet
from geoexam.facts import Facts
from geoexam.programs.evidence import Reading
from geoexam.programs.values import are_alike
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.manifest import overlay_name


def fault_in_program(release: Release, question: Question, facts: Facts) -> str | None:
    evidence, reading = facts.evidence, Reading(facts)
    assert evidence.program is not None
    corrected = {one.of for one in evidence.corrections}
    if question.level != evidence.program.level:
        return f"its level is {question.level}, but its program's is {evidence.program.level}"
    if evidence.short_answer != (reading.answer.rule if question.format == "short_answer" else None):
        return "the rule that marks its replies is not that of its program"
    stems = [one.now for one in evidence.corrections if one.of == "stem"]
    if question.question != (stems[-1] if stems else reading.stem):
        return "its stem is not the one that its program gives"
    if question.explanation != (None if "key" in corrected else reading.truth.explanation):
        return "its explanation is not the one that its program gives"
    if "key" not in corrected and (rivals := reading.rivals(question.options)):
        return f"its evidence does not rule out the option {rivals[0]!r}"
    drawn = reading.overlay()
    with Image.open(release.path(overlay_name(question)), formats=["PNG"]) as stored:
        is_same = stored.size == drawn.shape[::-1] and np.array_equal(np.asarray(stored), drawn)
    return None if is_same else f"{overlay_name(question)} is not the overlay that its program gives"


def fault_in_program_set(siblings: SiblingSet) -> str | None:
    programs = [one.provenance.evidence.program for one in siblings]
    sizes = {tuple(view.size_px for view in one.provenance.evidence.views) for one in siblings}
    if len(sizes) > 1 or any(one != programs[0] for one in programs):
        return "its siblings differ in their programs or marks"
    rule = siblings[0].provenance.evidence.short_answer
    if any(are_alike(rule, str(one.answer), str(other.answer)) for one, other in combinations(siblings, 2)):
        return "one reply would be right for two questions of its set"
    return None
