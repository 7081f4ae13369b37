"""Reads a released stem back into the phrasing that it was made from, and the words that filled its slots."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files

from geoexam.builders.label_driven.figures import figure
from geoexam.io.text import field_name
from geoexam.prompts.wording import SLOT
from geoexam.records import Question
from geoexam.release.manifest import Lock, Phrasings

Filling = list[tuple[str, str]]
"""Each slot of a phrasing, with its words."""

TARGET_SLOTS = ("target", "a_target")
CLASS_SLOTS = ("noun", "plural", "a_noun", "surface", *TARGET_SLOTS)
_METRES_IN_A_WIDTH = {"physical_property": 1, "environmental_assessment": 1000, "resource_assessment": 1000}


def phrasings_of(lock: Lock) -> Mapping[str, Phrasings]:
    """By reference. For a lock from before locks held any, those that geoexam itself came with at that time."""
    return first_phrasings() if lock.phrasings is None else lock.phrasings


@cache
def first_phrasings() -> dict[str, Phrasings]:
    return dict(json.loads(files("geoexam.compat").joinpath("phrasings.json").read_bytes()))


def reference_of(question: Question) -> str | None:
    """Of the wording file that its stem comes from. None where a model wrote the stem."""
    evidence = question.provenance.evidence
    if evidence.scenario or (evidence.written and evidence.written.place_in_reply is None):
        return None
    references = question.provenance.builder.prompt.split()
    return next((name for name in references if not name.startswith("writing/")), "")


def versions_of(reference: str, held: Mapping[str, Phrasings]) -> list[Phrasings]:
    """Of the same file. A spare takes the stem of the set that it joins, which may be of another version."""
    return [one for name, one in held.items() if name.partition("@")[0] == reference.partition("@")[0]]


def built_stem(question: Question) -> str:
    """As it was before any reviewer reworded it."""
    rewordings = (str(one.was) for one in question.provenance.evidence.corrections if one.of == "stem")
    return next(rewordings, question.question)


def fillings(question: Question, versions: Iterable[Phrasings]) -> Iterator[Filling]:
    """One for each phrasing of its variant that gives its stem, with the width of its own image."""
    stem, variant = built_stem(question), field_name(question.provenance.evidence.variant)
    for phrasing in (phrasing for version in versions for phrasing in version.get(variant, ())):
        for sized in _with_width(phrasing, question):
            if (filling := _filling(sized, stem)) is not None:
                yield filling


def class_words(question: Question, filling: Filling) -> Filling:
    """The part of a filling that names the question's class. A caption names it in its options instead."""
    evidence = question.provenance.evidence
    named = (*filling, *evidence.asked.items()) if evidence.object_class else ()
    return [(slot, words) for slot, words in named if slot in CLASS_SLOTS]


def use_of(question: Question, slot: str) -> str:
    """What a slot's words stand for, such as `plural of building` or `target of building, red`."""
    evidence = question.provenance.evidence
    singled_out = sorted(evidence.asked.values()) if slot in TARGET_SLOTS else []
    return ", ".join([f"{slot} of {evidence.object_class}", *singled_out])


def _with_width(phrasing: str, question: Question) -> set[str]:
    if not (unit := _METRES_IN_A_WIDTH.get(question.task)):
        return {phrasing}
    left, _, right, _ = question.provenance.chips[0].bounds
    # Bounds are rounded, so a width on the edge between two figures may have been given as either.
    widths = [(right - left + error) / unit for error in (-1e-3, 1e-3)]
    texts = {f"{width:,.0f}" if unit == 1 and width >= 10 else figure(width) for width in widths}
    pieces = SLOT.split(phrasing)
    return {
        "".join(
            piece if place % 2 == 0 else text if piece.lower() == "width" else f"{{{piece}}}"
            for place, piece in enumerate(pieces)
        )
        for text in texts
    }


def _filling(phrasing: str, stem: str) -> Filling | None:
    """Each slot takes as little as it can. A regular expression could take for ever on a stranger's phrasing."""
    first, *rest = SLOT.split(phrasing)
    if not stem.startswith(first):
        return None
    filling, left = [], stem.removeprefix(first)
    for place in range(0, len(rest), 2):
        slot, text = rest[place : place + 2]
        end = left.rfind(text) if place == len(rest) - 2 else left.find(text)
        if end < 0:
            return None
        filling.append((slot.lower(), left[:end]))
        left = left[end + len(text) :]
    return None if left else filling
