"""What a program about things adds to a question: its words, its overlay, its subjects, and what it counts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import cv2
import numpy as np
import shapely

from geoexam.programs.interpreter import Run, arguments_of, kind_of, marks_in, photographed_in, things_in, walk
from geoexam.programs.objects.kinds import thing_of
from geoexam.programs.objects.placing import boxes_on_stage, frames, outline_in_view
from geoexam.programs.objects.targets import Target, Those
from geoexam.programs.phrasing import Speaker
from geoexam.programs.things import Things
from geoexam.programs.values import Answer
from geoexam.prompts.vocabulary import with_article
from geoexam.records import Marks, ShortAnswer, Step
from geoexam.shapes import Thing

CONDITIONS = ("coloured", "elongated", "longer_than", "beside", "only_in", "toward", "around")
"""Steps that narrow their first argument."""
_SUBPIXEL_BITS = 4


class ObjectSpeaker(Speaker):
    """A phrase has another form for objects where the wording has one that starts with `objects_`."""

    told = (*Speaker.told, Those, Target)

    def _say(self, name: str, /, **slots: str) -> str:
        if name == "dot_note":  # It explains the ring that other programs draw.
            return ""
        return super()._say(own if self.phrases(own := f"objects_{name}") else name, **slots)

    def _slots(self, step: Step) -> dict[str, str]:
        slots, given = super()._slots(step), arguments_of(step)
        for name, value in given.items():
            if isinstance(value, Step) and kind_of(value) in (Things, Those):
                slots[f"a_{name}"] = with_article(slots[name])
        if isinstance(marks := given.get("marks"), Marks):
            is_whole = marks.shape == "view"
            slots |= {"ink": marks.colour, "within": "" if is_whole else f" {self._say(f'{marks.shape}_where')}"}
        if "way" in given:
            slots |= {name: self._say(f"{name}_{given['way']}") for name in ("way", "edge")}
        if kinds := things_in(step) if kind_of(step) is Answer else None:
            slots |= {"kind": self.words(kinds[0]), "a_kind": with_article(self.words(kinds[0]))}
        first = step.of[0]
        while isinstance(first, Step) and first.op == "inside":
            first = first.of[0]
        return slots | {
            "that": self._say("and_that" if isinstance(first, Step) and first.op in CONDITIONS[1:] else "that")
        }

    def words(self, step: Step, suffix: str = "", **more: str) -> str:
        is_single = step.op == "total" and len(self.marks.names) == 1 and not suffix
        return super().words(step, "_in_one" if is_single else suffix, **more)

    def _how_to_reply(self, rule: ShortAnswer | None, is_open: bool) -> str:
        return (self._say(f"reply_{self.program.op}") if is_open else "") or super()._how_to_reply(rule, is_open)

    @property
    def _uses_predicates(self) -> bool:
        return True

    def _shown(self) -> str:
        if sites := photographed_in(self.program):
            return self._say("from_above_with_photographs", count=str(len(sites.names)))
        return self._say("from_above" if len(self.run.stage.dates) == 1 else "from_above_twice")

    def is_told(self, step: Step) -> bool:
        return super().is_told(step) and step.op not in ("the_dot", "reference")


def counted_by(program: Step) -> Step | None:
    """The things that a program counts, if that is its answer."""
    inner = program.of[0]
    is_count = program.op == "total" and isinstance(inner, Step) and inner.op == "number_of"
    return things_in(program)[-1] if is_count else None


def _targets(run: Run, program: Step) -> Iterator[tuple[Things, int]]:
    for target in (run(step) for step in walk(program) if kind_of(step) is Target):
        if target.things is not None and target.is_clear[0]:
            yield target.things, target.numbers[0]


def subjects_of(run: Run, program: Step) -> tuple[Thing, ...]:
    """What is singled out or counted, in pixels of the north-up chip."""
    found = list(_targets(run, program))
    if step := counted_by(program):
        boxes = shapely.box(*boxes_on_stage(run, marks_in(program)[-1]).T)
        found += [(run(step), one) for one in np.unique(run(step).tree.query(boxes, "intersects")[1])]
    corner = frames(run.placements)[0, :2]
    things = {id(label := one.labels[number]): thing_of(label, one.outlines[number]) for one, number in found}
    return tuple(
        replace(one, outline=shapely.transform(one.outline, lambda xy: xy - corner)) for one in things.values()
    )


def tints_of_things(program: Step) -> dict[Step, int]:
    """Places in the overlay's palette."""
    return dict(zip(things_in(program), cycle((4, 3, 2))))


def paint_things(codes: np.ndarray, hatching: np.ndarray, run: Run, program: Step) -> None:
    """Solid where a thing is sure, and hatched where it is only possible. Targets are outlined as a key is."""

    def filled(outlines: np.ndarray) -> np.ndarray:
        canvas, scale = np.zeros(codes.shape, np.uint8), len(codes) / run.placements.side
        shown = shapely.get_parts(outline_in_view(run.placements, outlines, 0))
        for part in shown[shapely.get_type_id(shown) == shapely.GeometryType.POLYGON]:
            rings = (shapely.get_coordinates(ring) * scale - 0.5 for ring in shapely.get_rings(part))
            corners = [np.rint(ring.round(4) * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in rings]
            cv2.fillPoly(canvas, corners, (1,), shift=_SUBPIXEL_BITS)
        return canvas.view(bool)

    for step, tint in tints_of_things(program).items():
        things: Things = run(step)
        seen = things[things.tree.query(shapely.box(*frames(run.placements)[0]))]
        np.copyto(
            codes, np.uint8(tint), where=filled(seen.outlines[~seen.sure]) & hatching | filled(seen.outlines[seen.sure])
        )
    targets = np.array([one.outlines[number] for one, number in _targets(run, program)], object)
    rim = cv2.morphologyEx(filled(targets).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    np.copyto(codes, np.uint8(1), where=rim.view(bool))
