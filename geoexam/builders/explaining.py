"""Why a key is right: what was measured, in sentences, and where, as an overlay on each image.

It is worked out from the evidence whenever it is wanted, so no id, verdict or stored question depends on it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from geoexam.builders.amending import amended
from geoexam.builders.catalogue import Catalogue
from geoexam.builders.label_driven.cover import masks_of, ranked
from geoexam.builders.views import panel_boxes
from geoexam.facts import Drop, Facts, Tint, Truth, Workings
from geoexam.io.png import png
from geoexam.programs import evidence as programs
from geoexam.records import Question, View
from geoexam.shapes import Thing, direction_deg

Colour = tuple[int, ...]
Outlines = dict[str, list[shapely.Geometry]]

PALETTE: tuple[Colour, ...] = (
    *programs.PALETTE,
    *((*tint, 130) for tint in ((170, 60, 255), (255, 40, 40), (255, 255, 120))),
)
OUTLINES: dict[str, tuple[Colour, str]] = {
    "other": ((255, 255, 255), "other labels"),
    "subject": ((0, 240, 255), "what is asked about"),
    "key": ((57, 255, 20), "the key"),
}
INKS = (*PALETTE, *((*colour, 255) for colour, _ in OUTLINES.values()))
_WATER, _GREEN, _ORANGE = 2, 3, 4
_VIOLET, _RED, _PALE = range(len(programs.PALETTE), len(PALETTE))
_USUAL = {"water": _WATER, "vegetation": _GREEN, "forest": _GREEN, "built up": _RED}
_RAMP = (_PALE, _ORANGE, _RED)
_WRITTEN = "A language model wrote this key; it is not computed."
_MOST_CLASSES, _MOST_DESCRIBED = 4, 2


@dataclass(frozen=True)
class Overlay:
    codes: np.ndarray | None = None
    """For each pixel of the image, its place in `PALETTE`: solid where sure, and hatched where only possible."""
    outlines: Outlines = field(default_factory=dict)
    """By the kinds of `OUTLINES`, in pixels of the image."""
    stored: bytes | None = None
    """Its `file`, where that was read in place of `codes`."""

    @cached_property
    def file(self) -> bytes | None:
        """`codes` as a PNG."""
        return self.stored if self.codes is None else png(self.codes, PALETTE)

    def indexed(self, shape: tuple[int, ...]) -> np.ndarray:
        """For each pixel of an image of this shape, its place in `INKS`."""
        drawn = np.zeros(shape[:2], np.uint8) if self.codes is None else self.codes.copy()
        for kind, areas in self.outlines.items():
            rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(areas)))
            lines = [np.rint(shapely.get_coordinates(ring) - 0.5).astype(np.int32) for ring in rings]
            cv2.polylines(drawn, lines, True, (len(PALETTE) + list(OUTLINES).index(kind),), 1 if kind == "other" else 2)
        return drawn

    def over(self, image: np.ndarray) -> np.ndarray:
        """The RGB image with this drawn on it."""
        codes, drawn = self.indexed(image.shape), image.copy()
        inks = np.array(INKS, np.uint16)[codes[inked := codes > 0]]
        drawn[inked] = (image[inked] * (255 - inks[:, 3:]) + inks[:, :3] * inks[:, 3:]) // 255
        return drawn


@dataclass(frozen=True)
class Explanation:
    steps: tuple[str, ...]
    overlays: tuple[Overlay | None, ...]
    """One for each image. None where the key rests on no one part of it."""
    legend: tuple[tuple[Colour, str], ...] = ()
    """Each RGB colour in the overlays, and what it stands for."""
    truth: Truth | None = None
    """None for a program, and for a key that a model wrote."""


def explain(question: Question, facts: Facts, catalogue: Catalogue) -> Explanation:
    """Of a candidate or a released question, whose `facts` come from `open_facts`."""
    if facts.evidence.written or facts.evidence.program:
        return explain_truth(question, facts, None)
    if (task := catalogue.answering(question.provenance.builder)) is None:
        raise Drop("task_removed")
    with facts.recording() as workings:
        truth = amended(facts, task.answer(facts))
        if not (workings.tints or workings.shades):
            _note_grids(facts)
    return explain_truth(question, facts, truth, workings)


def explain_truth(
    question: Question, facts: Facts, truth: Truth | None, workings: Workings | None = None
) -> Explanation:
    """For a caller that has run the task already."""
    evidence, workings = facts.evidence, workings or Workings()
    if evidence.program:
        return explain_reading(question, programs.Reading(facts))
    if (written := evidence.written) or truth is None:
        said = (_WRITTEN, written.reasoning, *written.measured) if written else ()
        said += question.explanation or ()
        return Explanation((*filter(None, said), *_corrections(facts)), (None,) * len(evidence.views))
    steps = (*(question.explanation or truth.explanation or _of_objects(facts, truth)), *workings.notes)
    steps += _corrections(facts)
    tints, on_ground = _coded(workings), _outlines(question, facts, truth)
    overlays = tuple(_overlay(facts, view, on_ground, tints, workings.panel) for view in evidence.views)
    drawn = {kind for one in overlays if one for kind in one.outlines}
    legend = list(dict.fromkeys((PALETTE[code][:3], tint.name) for tint, code in tints))
    legend += [meaning for kind, meaning in OUTLINES.items() if kind in drawn]
    return Explanation(steps or (f"Its evidence gives: {truth.label}.",), overlays, tuple(legend), truth)


def _corrections(facts: Facts) -> tuple[str, ...]:
    keys = (one for one in facts.evidence.corrections if one.of == "key")
    return tuple(f"Reviewers corrected the key from {one.was} to {one.now}." for one in keys)


def explain_reading(question: Question, reading: programs.Reading) -> Explanation:
    facts = reading.facts
    drawn = [Overlay(codes) for codes in reading.overlays()]
    views = enumerate(facts.evidence.views)
    return Explanation(
        (*(question.explanation or reading.speaker.explanation()), *_corrections(facts)),
        tuple(None if view.crop else drawn[place % len(drawn)] for place, view in views),
        tuple(
            (PALETTE[code][:3], name)
            for code, name in reading.legend().items()
            if any(np.any(one.codes == code) for one in drawn)
        ),
    )


def _note_grids(facts: Facts) -> None:
    """For a task that draws nothing itself: the largest classes of its label rasters, or their values."""
    for number, grid in enumerate(facts.evidence.grids):
        values, theme = facts.sampled(number), grid.theme.replace("_", " ")
        if not grid.legend:
            facts.shade(grid.unit or theme, values, chip=grid.chip)
            continue
        masks = {name.replace("_", " "): mask for name, mask in masks_of(values, grid.legend).items()}
        shares = [(name, share) for name, share in ranked(masks) if share >= 0.005]
        which = f" of view {grid.chip + 1}" if len(facts.cutouts) > 1 else ""
        facts.note(f"The mapped {theme}{which} is {', '.join(f'{share:.0%} {name}' for name, share in shares)}.")
        for name, _ in shares[:_MOST_CLASSES]:
            facts.tint(name, masks[name], chip=grid.chip)


def _coded(workings: Workings) -> list[tuple[Tint, int]]:
    """Each tint with its place in the palette. Amounts are shown in thirds of the greatest."""
    top = max((np.nanmax(values, initial=0) for _, values, _ in workings.shades), default=0)
    edges = np.linspace(0, top, len(_RAMP) + 1)
    coded = [
        (Tint(f"{_figure(low)} to {_figure(high)} {unit}", (low < values) & (values <= high), None, chip), code)
        for unit, values, chip in workings.shades
        for (low, high), code in zip(pairwise(edges), _RAMP, strict=True)
    ]
    codes = {tint.name: code for tint, code in coded}
    for name in sorted((one.name for one in workings.tints), key=lambda name: name not in _USUAL):
        liked = (_USUAL.get(name, _VIOLET), _VIOLET, _ORANGE, _PALE, _RED, _GREEN, _WATER)
        codes.setdefault(name, next((code for code in liked if code not in codes.values()), _ORANGE))
    coded += [(tint, codes[tint.name]) for tint in workings.tints]
    return [(tint, code) for tint, code in coded if (tint.sure if tint.possible is None else tint.possible).any()]


def _outlines(question: Question, facts: Facts, truth: Truth) -> Outlines:
    """In source pixels."""
    others = [thing.outline for thing in facts.things if thing not in truth.subjects]
    key = truth.outline and {"box": truth.outline.envelope, "mask": truth.outline}.get(question.format)
    return {
        "other": list(shapely.clip_by_rect(others, -1, -1, facts.side + 1, facts.side + 1)) if others else [],
        "subject": [thing.outline for thing in truth.subjects if thing.outline is not key],
        "key": [key] if key else [],
    }


def _overlay(
    facts: Facts, view: View, on_ground: Outlines, tints: Sequence[tuple[Tint, int]], key_panel: int | None
) -> Overlay | None:
    boxes, scale = panel_boxes(view), view.size_px / facts.side
    codes = np.zeros(boxes[-1][:1:-1], np.uint8) if tints else None
    outlines: Outlines = {kind: [] for kind in OUTLINES}
    for place, (panel, (left, top, right, bottom)) in enumerate(zip(view.panels, boxes, strict=True)):
        if codes is not None:
            _paint(codes[top:bottom, left:right], [one for one in tints if one[0].chip in (None, panel.chip)])
        if facts.cutouts[panel.chip].chip.bounds == facts.cutouts[0].chip.bounds:
            for kind, areas in on_ground.items():
                outlines[kind] += _moved(areas, scale, left, top)
        if place == key_panel and len(boxes) > 1:
            outlines["key"].append(shapely.box(left + 2, top + 2, right - 2, bottom - 2))
    outlines = {kind: areas for kind, areas in outlines.items() if areas}
    return Overlay(codes, outlines) if outlines or tints else None


def _moved(areas: list[shapely.Geometry], scale: float, left: int, top: int) -> list[shapely.Geometry]:
    moved = shapely.transform(np.array(areas, object), lambda xy: xy * scale + (left, top))
    return list(moved[~shapely.is_empty(moved)])


def _paint(panel: np.ndarray, tints: Sequence[tuple[Tint, int]]) -> None:
    size = len(panel)
    hatching = sliding_window_view(np.arange(2 * size - 1) % 6 < 2, size)
    for layer in ("possible", "sure"):
        for tint, code in (one for one in tints if getattr(one[0], layer) is not None):
            mask = np.ascontiguousarray(getattr(tint, layer), np.uint8)
            shown = cv2.resize(mask, (size, size), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
            panel[shown & hatching if layer == "possible" else shown] = code


def _of_objects(facts: Facts, truth: Truth) -> Iterator[str]:
    """What any task that names its `subjects`, or where it `searched`, may have gone by."""
    subjects, inks = truth.subjects, {thing.id: ink for ink, thing in facts.boxed.items()}
    if truth.searched:
        yield from _of_search(facts, truth, truth.searched)
    names = [f"the one in the {inks[one.id]} box" if one.id in inks else f"the {_noun(one)}" for one in subjects]
    if len(subjects) > _MOST_DESCRIBED or (truth.searched and len(subjects) > 1):
        yield f"Those that are outlined cover {', '.join(_area(facts, one) for one in subjects)}."
        return
    if len(subjects) == 2:
        (x, y), (to_x, to_y) = (one.centre for one in subjects)
        ratio = subjects[1].outline.area / max(subjects[0].outline.area, 1e-9)
        yield (
            f"From {names[0]}, {names[1]} lies {_length(facts, np.hypot(to_x - x, to_y - y))} away, at "
            f"{direction_deg(to_x - x, to_y - y):.0f}° anticlockwise from the right. It is {ratio:.2f} times as large."
        )
    for name, thing in zip(names, subjects, strict=True):
        yield f"{name[0].upper()}{name[1:]} {_described(facts, thing)}."


def _of_search(facts: Facts, truth: Truth, area: shapely.Geometry) -> Iterator[str]:
    found = facts.things_near(area)
    where = "the view" if area.equals(facts.frame) else "the marked area" if facts.region else "the empty part"
    cut = sum(not area.covers(thing.outline) for thing in found)
    noun = (facts.evidence.object_class or "any class").replace("_", " ")
    edge = f", {cut} of them cut by its edge" if cut else ""
    yield f"The labels of {noun} hold {len(found) or 'none'} in {where}{edge}."
    others = [thing for thing in found if thing not in truth.subjects]
    if others and "colour" in facts.evidence.asked:
        colours = Counter(facts.colour_of(thing) or "of no one colour" for thing in others)
        yield f"By colour: {', '.join(f'{number} {colour}' for colour, number in colours.most_common())}."
    elif others and truth.subjects:
        largest = sorted(found, key=lambda thing: -thing.outline.area)[:2]
        yield f"The two largest cover {' and '.join(_area(facts, thing) for thing in largest)}."


def _described(facts: Facts, thing: Thing) -> str:
    across, down = (place / facts.side for place in thing.centre)
    where = f"has its centre {across:.0%} across and {down:.0%} down the view"
    if thing.is_point:
        return f"is labelled by a point, and {where}"
    size = f"{_length(facts, thing.length)} by {_length(facts, thing.length / thing.aspect)}"
    if thing.is_box:
        return f"is labelled by a box of {size}, and {where}"
    said = [f"measures {size}", f"covers {_area(facts, thing)}"]
    if thing.fill < 0.95:
        said.append(f"fills {thing.fill:.0%} of that rectangle")
    if thing.aspect > 1.15:
        said.append(f"has its long side at {thing.axis_deg:.0f}° anticlockwise from level")
    if "colour" in f"{facts.evidence.variant} {' '.join(facts.evidence.asked)}" and (colour := facts.colour_of(thing)):
        said.append(f"is {colour}")
    return f"{', '.join(said)}, and {where}"


def _noun(thing: Thing) -> str:
    return (thing.label_class or "outlined place").replace("_", " ")


def _unit(facts: Facts) -> tuple[float, str]:
    return (1, "px") if "scale" in facts.cutouts[0].chip.nominal else (facts.gsd_m, "m")


def _length(facts: Facts, pixels: float) -> str:
    scale, unit = _unit(facts)
    return f"{_figure(pixels * scale)} {unit}"


def _area(facts: Facts, thing: Thing) -> str:
    scale, unit = _unit(facts)
    return f"{_figure(thing.outline.area * scale**2)} {unit}²"


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"
