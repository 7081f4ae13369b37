"""Checks that each stem asks what its evidence answers."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from geoexam.builders.catalogue import Catalogue
from geoexam.builders.stored_questions import sibling_sets
from geoexam.geo.colours import CORE
from geoexam.io.text import counted
from geoexam.programs.phrasing import phrases_for
from geoexam.prompts import LabelClass, load_vocabulary
from geoexam.prompts.vocabulary import with_article
from geoexam.records import Question
from geoexam.release import stems
from geoexam.release.folder import Release
from geoexam.release.manifest import LOCK
from geoexam.release.verify.result import Caveat, Problem, Remark
from geoexam.store import digest


def wording_remarks(release: Release, questions: Sequence[Question], catalogue: Catalogue) -> Iterator[Remark]:
    held = stems.phrasings_of(release.lock)
    for reference, phrasings in held.items():
        if not reference.endswith(f"+{digest(phrasings)[:8]}"):
            yield Problem(message=f"the phrasings of {reference} in {LOCK} are not those that it is named for")
    words, unchecked = _ClassWords(release, catalogue), 0
    for siblings in sibling_sets(questions):
        is_held = set(map(stems.reference_of, siblings)) <= {None, *held}
        unchecked += 0 if is_held else len(siblings)
        for question in siblings:
            if fault := _fault_in_rewordings(question) or (is_held and _fault_in_stem(question, release, words)):
                yield Problem(question=question.id, message=fault)
    yield from words.remarks()
    if unchecked:
        yield Caveat(
            message=f"The wording of {counted(unchecked, 'question')} was not compared with the evidence: "
            "the release does not hold the phrasings that it was made from."
        )


def _fault_in_rewordings(question: Question) -> str | None:
    stem: object = stems.built_stem(question)
    for rewording in (one for one in question.provenance.evidence.corrections if one.of == "stem"):
        if rewording.was != stem or not rewording.reviewers:
            return "a rewording of its stem names no reviewer, or does not start from the one before"
        stem = rewording.now
    return None if stem == question.question else "its stem is not the one that its reviewers gave"


def _fault_in_stem(question: Question, release: Release, words: "_ClassWords") -> str | None:
    if (reference := stems.reference_of(question)) is None:
        return None
    evidence, held = question.provenance.evidence, stems.phrasings_of(release.lock)
    if evidence.program:  # Its stem has been made again from these phrases.
        # A phrase such as `scenario` has no entry of its own: its family names the one that stands for it.
        entries = phrases_for(evidence.program.steps, held[reference])
        stand_ins = [text for own in entries.values() for text in own]
        alien = (name for name, text in evidence.program.phrases.items() if text not in entries.get(name, stand_ins))
        return next((f"its program's phrase for {name!r} is not among those of {reference}" for name in alien), None)
    faults = []
    for filling in stems.fillings(question, stems.versions_of(reference, held)):
        if not (fault := words.fault_in(question, filling)):
            return None
        faults.append(fault)
    return next(iter(faults), f"its stem is not one that {reference} gives for its evidence")


class _ClassWords:
    """Judges the words in the slots of a stem.

    A lock lists what each class is called. An older lock does not, and its builder may have had names of their own.
    So there, other words than geoexam's are a fault only where they cannot be such a name.
    """

    def __init__(self, release: Release, catalogue: Catalogue) -> None:
        self._listed, self._is_first = release.lock.class_words, release.manifest.previous is None
        self._vocabulary = load_vocabulary(None)
        self._built_in = {
            name for name, task in catalogue.tasks.items() if task.compute.__module__.startswith("geoexam.")
        }
        self._usual: set[tuple[object, ...]] = set()
        self._unusual: dict[str, tuple[tuple[object, ...], str]] = {}

    def fault_in(self, question: Question, filling: stems.Filling) -> str | None:
        evidence = question.provenance.evidence
        is_built_in = question.task in self._built_in  # The slots of anyone else's task may mean anything.
        for slot, words in filling if is_built_in else ():
            if not _says_what_is_asked(slot, words, evidence.asked):
                return f"its stem asks about {words!r}, and its evidence about {evidence.asked}"
        name = evidence.object_class or ""
        for slot, words in stems.class_words(question, filling):
            if self._listed is not None:
                fits = words in self._listed.get(stems.use_of(question, slot), ())
            else:
                fits = not is_built_in or self._may_name(question, slot, words)
            if not fits:
                return f"it asks about {words!r}, which is not what the release calls the class {name}"
        return None

    def _may_name(self, question: Question, slot: str, words: str) -> bool:
        evidence = question.provenance.evidence
        kind = self._vocabulary[evidence.object_class or ""]
        use = kind.name, slot, "colour" in evidence.asked
        if words == _slots(kind, evidence.asked).get(slot):
            self._usual.add(use)
            return True
        if kind.coloured and any(words == _slots(kind, {"colour": colour}).get("target") for colour in CORE):
            return False
        if kind.name in self._vocabulary.classes and any(
            words in theirs and not self._are_kin(kind, other) for other, theirs in self._words_of_classes
        ):
            return False
        self._unusual[question.id] = use, words
        return True

    def _are_kin(self, one: LabelClass, other: LabelClass) -> bool:
        return self._vocabulary.counts_as(one.name, other) or self._vocabulary.counts_as(other.name, one)

    @cached_property
    def _words_of_classes(self) -> list[tuple[LabelClass, set[str]]]:
        ways = [{"by": "only"}, {"by": "largest"}, *({"colour": colour} for colour in CORE)]
        kinds = self._vocabulary.classes.values()
        return [(kind, {words for asked in ways for words in _slots(kind, asked).values()}) for kind in kinds]

    def remarks(self) -> Iterator[Remark]:
        """A release that follows no other was built with one set of names."""
        unchecked = []
        for id, (use, words) in self._unusual.items():
            if self._is_first and use in self._usual:
                yield Problem(
                    question=id, message=f"it asks about {words!r}, and other questions call its class otherwise"
                )
            else:
                unchecked.append(f"{words!r} for {use[0]}")
        if unchecked:
            yield Caveat(
                message="The release does not list what it calls its classes. Other words than geoexam's are in "
                f"{counted(len(unchecked), 'question')}, such as {unchecked[0]}."
            )


def _slots(kind: LabelClass, asked: dict[str, str]) -> dict[str, str]:
    size = "largest " * (asked.get("by") == "largest")
    target = kind.in_colour(asked["colour"]) if "colour" in asked else size + kind.noun
    return {**kind.slots, "target": target, "a_target": with_article(target)}


def _says_what_is_asked(slot: str, words: str, asked: dict[str, str]) -> bool:
    if slot not in stems.TARGET_SLOTS:
        return words == asked.get(slot, words)
    if "colour" in asked:
        return re.search(rf"\b{re.escape(asked['colour'])}", words) is not None
    return bool(re.match("(an? )?largest ", words)) == (asked.get("by") == "largest")
