"""Applies a correction to a question or its set. What fails a check raises `Drop`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Literal

import numpy as np
import shapely

from geoexam.answers.formats import format_named
from geoexam.answers.formats.box import SAME_BOX_IOU, box_iou  # noqa: F401  Callers import them from here too.
from geoexam.builders.questions import question_id
from geoexam.facts import Drop, Facts, Truth
from geoexam.qc import Check, first_objection
from geoexam.records import Amendment, Key, Question
from geoexam.review.verdicts.entries import Correction
from geoexam.shapes import Thing


def option_of(question: Question) -> str:
    return str(format_named("single_choice").recorded(question))


def _noted(question: Question, correction: Correction, of: Literal["key", "stem"], was: Key, now: Key) -> Question:
    evidence = question.provenance.evidence
    amendment = Amendment(of=of, was=was, now=now, reviewers=correction.reviewers, at=correction.at)
    evidence = evidence.model_copy(update={"corrections": (*evidence.corrections, amendment)})
    provenance = question.provenance.model_copy(update={"evidence": evidence})
    # The computed steps lead to the key that the reviewers found wrong.
    explanation = None if of == "key" else question.explanation
    return question.model_copy(update={"provenance": provenance, "explanation": explanation})


def worded(question: Question, stem: str, options: Sequence[str]) -> Question:
    """The same images under another stem or other options, and so under another id."""
    id = question_id(question.task, question.images, stem, options)
    format = format_named(question.format)
    answer = format.computed("", None, options, id) if format.key_is_file else question.answer
    return question.model_copy(update={"id": id, "question": stem, "options": tuple(options), "answer": answer})


def with_stem(question: Question, correction: Correction) -> Question:
    assert correction.stem
    old, new = question.question.casefold(), correction.stem.casefold()
    format = format_named(question.format)
    # In a set, a hint helps on one question only as much as it misleads on the rest.
    keys = format.telltales(question) if question.siblings is None else ()
    if any(key.casefold() in new and key.casefold() not in old for key in keys):
        raise Drop("wording_gives_the_key_away")
    if fault := format.wording_fault(question, correction.stem):
        raise Drop(fault)
    noted = _noted(question, correction, "stem", question.question, correction.stem)
    return worded(noted, correction.stem, question.options)


def with_key(question: Question, correction: Correction) -> Question:
    assert correction.key is not None
    format = format_named(question.format)
    try:
        format.changes(correction.key, question.answer, question.provenance.evidence.short_answer)
    except ValueError:
        raise Drop("key_does_not_fit_the_question") from None
    changed = question.model_copy(update={"answer": correction.key})
    return _noted(changed, correction, "key", format.recorded(question), format.recorded(changed))


def overlaps_any(question: Question, others: Iterable[Question]) -> bool:
    """Whether one reply could be right for it and for one of them."""
    format, rule = format_named(question.format), question.provenance.evidence.short_answer
    return any(format.overlaps(question.answer, one.answer, rule) for one in others)


def with_count(siblings: Sequence[Question], place: int, correction: Correction) -> list[Question]:
    """The true count takes the place of the wrong one among the options of the whole set."""
    if siblings[place].provenance.evidence.written:
        raise Drop("options_of_a_written_question_are_fixed")
    if not format_named(siblings[place].format).takes_turns:
        raise Drop("count_does_not_fit_the_options")
    labels = [option_of(one) for one in siblings]
    wrong, labels[place] = labels[place], str(correction.count)
    options = [labels[place] if option == wrong else option for option in siblings[place].options]
    if not all(option.isdecimal() for option in options) or len(set(options)) < len(options):
        raise Drop("count_does_not_fit_the_options")
    options.sort(key=int)
    noted = [
        *siblings[:place],
        _noted(siblings[place], correction, "key", wrong, labels[place]),
        *siblings[place + 1 :],
    ]
    return [
        worded(one, one.question, options).model_copy(update={"answer": ascii_uppercase[options.index(label)]})
        for one, label in zip(noted, labels, strict=True)
    ]


def check_again(question: Question, facts: Facts, truth: Truth, checks: Sequence[Check]) -> None:
    """A corrected box is checked as the object that it is said to hold."""
    if question.format == "box":
        target = shapely.box(*np.multiply(question.answer, facts.side))
        truth = replace(truth, subjects=(Thing("corrected", target, False, {}, ""),), apart=False)
    if reason := first_objection(checks, facts, truth):
        raise Drop(reason)
    if truth.near & set(question.options) - {truth.label}:
        raise Drop("option_not_ruled_out")
