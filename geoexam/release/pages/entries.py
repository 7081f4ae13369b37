"""One question as the pages' script takes it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geoexam.builders.explaining import Explanation, explain_truth
from geoexam.builders.views import panel_boxes
from geoexam.facts import Facts, Truth
from geoexam.programs.evidence import overlay_count
from geoexam.programs.interpreter import walk
from geoexam.records import Marks, Question, Step
from geoexam.release.manifest import overlay_name
from geoexam.release.pages.maps import svg_path
from geoexam.release.pages.provenance import key_text, provenance_lines

Entry = dict[str, Any]
"""What a filter or a card needs, and under `DETAIL`, why the key is right and where it came from."""

DETAIL = "detail"
_LISTED = {"id", "task", "city", "split", "format", "images", "question", "options", "siblings", "level"}


def entry_of(question: Question, facts: Facts, truth: Truth | Explanation | None) -> Entry:
    """Its tints are named as `tints_of` names them."""
    explanation = truth if isinstance(truth, Explanation) else explain_truth(question, facts, truth)
    evidence, written = facts.evidence, facts.evidence.written
    trace = provenance_lines(question)
    if evidence.program:
        trace.append(("Program", f"{evidence.program.family}: {_in_steps(evidence.program.steps)}"))
    outlines = (one.outlines if one else {} for one in explanation.overlays)
    days = [(chip.datetime or "")[:10] for chip in question.provenance.chips]
    whole = {panel.chip for view in evidence.views if not view.crop for panel in view.panels}
    dated = ([one.chip for one in view.panels if not (view.crop and one.chip in whole)] for view in evidence.views)
    detail: dict[str, Any] = {
        "steps": explanation.steps,
        "legend": explanation.legend,
        "tints": _tint_names(question, explanation),
        "outlines": [{kind: svg_path(areas) for kind, areas in own.items()} for own in outlines],
        "dates": [[days[chip] for chip in chips] for chips in dated],
        "trace": trace,
        **({question.format: question.answer} if question.format in ("box", "mask") else {}),
        **({"priors": [prior.model_dump() for prior in written.priors]} if written else {}),
    }
    entry = {**question.model_dump(include=_LISTED), "key": key_text(question), DETAIL: detail}
    if cut := [place for place, view in enumerate(evidence.views) if view.crop]:
        entry["cut"] = cut
    if len(boxes := panel_boxes(evidence.views[0])) > 1:
        entry["panels"] = (np.array(boxes) / (boxes[-1][2:] * 2)).round(4).tolist()
    return entry


def _tint_names(question: Question, explanation: Explanation) -> list[str | None]:
    evidence = question.provenance.evidence
    count = overlay_count(evidence) if evidence.program else len(evidence.views)
    drawn = enumerate(one is not None and (one.codes is not None or one.stored) for one in explanation.overlays)
    return [overlay_name(question, place % count) if is_drawn else None for place, is_drawn in drawn]


def tints_of(question: Question, explanation: Explanation) -> dict[str, bytes]:
    """As PNGs, by their paths in a release."""
    named = zip(_tint_names(question, explanation), explanation.overlays, strict=True)
    return {name: one.file for name, one in named if name and one and one.file}


def with_pictures(entry: Entry, source: Callable[[str], str]) -> Entry:
    """With each picture's path replaced by what `source` gives for it."""
    detail = entry[DETAIL] | {"tints": [name and source(name) for name in entry[DETAIL]["tints"]]}
    detail["priors"] = [prior | {"image": source(prior["image"])} for prior in detail.get("priors", ())]
    detail |= {"mask": source(detail["mask"])} if "mask" in detail else {}
    return entry | {"images": list(map(source, entry["images"])), DETAIL: detail}


def _in_steps(last: Step) -> str:
    names = {step: f"#{number}" for number, step in enumerate(walk(last), start=1)}

    def said(given: object) -> str:
        if isinstance(given, Marks):
            return f"{len(given.points)} {given.shape}{'s' * (len(given.points) > 1)}"
        return names[given] if isinstance(given, Step) else f"{given:g}" if isinstance(given, float) else str(given)

    return "; ".join(f"{name} = {step.op}({', '.join(map(said, step.of))})" for step, name in names.items())
