"""What has to hold between the questions of a release."""

from collections.abc import Iterator, Sequence

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.questions import set_id
from geoexam.builders.stored_questions import SiblingSet, sibling_sets
from geoexam.records import Question
from geoexam.release.select import GroundInUse
from geoexam.release.verify.programs import fault_in_program_set
from geoexam.release.verify.result import Problem
from geoexam.release.withholding import spoilers


def set_problems(questions: Sequence[Question], sound: Sequence[Question]) -> Iterator[Problem]:
    """`sound` are the questions whose evidence could be read."""
    in_use = GroundInUse()
    for question in sound:
        if not in_use.claim([question]):
            yield Problem(question=question.id, message="its task uses this ground twice")
    for siblings in sibling_sets(questions):
        if fault := _fault_in_set(siblings):
            yield from (Problem(question=question.id, message=fault) for question in siblings)
    for prediction, one in spoilers(sound, sound):
        yield Problem(question=one.id, message=f"it shows the view that {prediction.id} withholds")


def _fault_in_set(siblings: SiblingSet) -> str | None:
    first = siblings[0]
    if first.siblings is None and first.provenance.evidence.written and first.task in REASONING_TASKS:
        return "it is listed twice" if len(siblings) > 1 else None
    if first.siblings != set_id([question.id for question in siblings]):
        return "its sibling set is not whole"
    if len({(one.task, one.question, one.options, one.split, one.method) for one in siblings}) > 1:
        return "its siblings differ in task, stem, options, split or method"
    takes_turns = first.options and first.format != "multi_choice"
    if takes_turns and not len({one.answer for one in siblings}) == len(siblings) == len(set(first.options)):
        return "the options of its set are not each right exactly once"
    return fault_in_program_set(siblings) if first.provenance.evidence.program else None
