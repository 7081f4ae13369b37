"""Runs the program in a question's evidence, for its key, stem, explanation, overlay and deciding ground."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from string import ascii_uppercase

import cv2
import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import ground
from geoexam.programs.drawing import Page, turned
from geoexam.programs.interpreter import Run, arguments_of, marks_in, measured_in, photographed_in, things_in, walk
from geoexam.programs.objects.labels import labels_in
from geoexam.programs.objects.reading import ObjectSpeaker, counted_by, paint_things, subjects_of, tints_of_things
from geoexam.programs.phrasing import Phrases, Speaker
from geoexam.programs.stage import Date, Placements, Stage, unoriented
from geoexam.programs.values import Answer, are_alike, number_in
from geoexam.records import Chip, Evidence, Key, Marks, Provenance, Step, View

OPEN_FORMATS = ("short_answer", "fill_blank")
"""Those whose replies are marked by the answer's rule."""
MOST_SHARED = 0.5
"""Of the ground that decides them, between two questions of one task and level."""
_TINTS = {"water": (0, 255, 255), "vegetation": (60, 255, 0), "other": (255, 150, 0)}
PALETTE = ((0, 0, 0, 0), (255, 0, 255, 255), *((*tint, 130) for tint in _TINTS.values()))
"""Of an overlay: nothing, the marks that make up the key or what a withheld date adds, and the surfaces."""


class Reading:
    """A program, run on the one placement that a question shows. `phrases` stand in for those that it stores."""

    def __init__(self, facts: Facts, phrases: Phrases | None = None, run: Run | None = None) -> None:
        """`run` is that of an earlier reading of the same steps and evidence."""
        assert facts.evidence.program is not None
        self.facts, self.program, self.steps = facts, facts.evidence.program, facts.evidence.program.steps
        self.run = run or _run_of(facts, self.steps)
        phrases = phrases or self.program.phrases.get
        self.is_about_things = bool(things_in(self.steps))
        speaker = ObjectSpeaker if self.is_about_things else Speaker
        self.speaker = speaker(self.run, self.steps, phrases, self.program.format, self.program.claim)

    @cached_property
    def answer(self) -> Answer:
        answer = self.run(self.steps)
        if 0 not in answer.keys:
            raise Drop("no_clear_answer")
        return answer

    @property
    def truth(self) -> Truth:
        key, rule = self.answer.keys[0], self.answer.rule
        value = number_in(key) if rule and rule.kind in ("count", "number") else None
        return Truth(
            key,
            self.answer.near(key) - {key},
            value,
            outline=self.answer.outline(0),
            subjects=subjects_of(self.run, self.steps) if self.is_about_things else (),
            apart=False,
            explanation=self.speaker.explanation(),
            key=self._key,
            format=self.answer.format,
        )

    @property
    def counted(self) -> dict[str, object]:
        """The `region` and the `filter` of the evidence, with which anyone can count again from the labels."""
        if (things := counted_by(self.steps)) is None:
            return {"region": None, "filter": None}
        drawn = deciding_ground(self.steps, self.facts.evidence.views, self.facts.cutouts[0].chip)
        is_whole = marks_in(self.steps)[-1].shape == "view"
        return {
            "region": None if is_whole else ground.to_geojson(ground.wrap(drawn)),
            "filter": None if things.op == "objects" else self.speaker.words(things),
        }

    @property
    def _key(self) -> Key | None:
        key, claim = self.answer.keys[0], self.program.claim
        if self.program.format == "multi_choice":
            return tuple(ascii_uppercase[self.options.index(name)] for name in self.answer.chosen(0))
        if self.program.format == "fill_blank":
            return (key,)
        return None if claim is None else are_alike(self.answer.rule, claim, key)

    @property
    def options(self) -> tuple[str, ...]:
        """Of a `multi_choice`: all that the answer could have named. A single choice has its siblings' keys."""
        return self.answer.rule.names if self.answer.rule and self.program.format == "multi_choice" else ()

    @property
    def stem(self) -> str:
        return self.speaker.stem(self.facts.evidence.short_answer is not None)

    def rivals(self, options: Sequence[str]) -> list[str]:
        """The other options that are too near the key to be clearly wrong."""
        key = self.answer.keys[0]
        return [option for option in options if option != key and are_alike(self.answer.rule, option, key)]

    def overlays(self) -> list[np.ndarray]:
        """As many as `overlay_count` says."""
        count = overlay_count(self.facts.evidence)
        return [self.overlay(view) for view in range(count)] if count > 1 else [self.overlay()]

    def overlay(self, view: int | None = None) -> np.ndarray:
        """To lay over one view or all, in `PALETTE`: a surface is solid where sure, and hatched where only possible."""
        last = self.run.stage.shown - 1
        masks = [step for step in measured_in(self.steps) if view in (None, min(_date_of(step), last))]
        size = self.facts.evidence.views[0].size_px
        page, codes = Page(self.steps, size, self.facts.side), np.zeros((size, size), np.uint8)
        hatching, placed = _hatching(size), self.run.placements
        north_up = np.s_[placed.y[0] : placed.y[0] + placed.side, placed.x[0] : placed.x[0] + placed.side]
        for layer in ("possible", "sure"):
            for step in masks:
                part = turned(getattr(self.run(step), layer)[north_up].view(np.uint8), int(placed.orientation[0]))
                shown = cv2.resize(part, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
                tint = np.full_like(codes, 1 if _date_of(step) > last else _tint_of(step))
                cv2.copyTo(tint, shown & hatching if layer == "possible" else shown, codes)
        if self.is_about_things:
            paint_things(codes, hatching, self.run, self.steps)
        codes = page.around(codes)
        page.show_places(codes, 1)
        page.outline(codes, self.answer.chosen(0), 1)
        return np.ascontiguousarray(codes)

    def legend(self) -> dict[int, str]:
        """What each place in `PALETTE` stands for in the overlays."""
        named: dict[int, list[str]] = {1: ["what the key names" if not self.is_about_things else "what is asked about"]}
        if marks_in(self.steps)[-1].photo_px and self.answer.chosen(0):
            named[1] = ["where each photograph lies, bold if the key names it"]
        elif photographed_in(self.steps):
            named[1].append("where each photograph lies")
        for step in measured_in(self.steps):
            if _date_of(step) >= self.run.stage.shown:
                named[1].append("what the withheld date adds")
            else:
                undated = self.speaker.phrases(str(step.of[0])) if step.op == "surface" else None
                named.setdefault(int(_tint_of(step)), []).append(undated or self.speaker.words(step))
        for step, tint in tints_of_things(self.steps).items():
            named.setdefault(tint, []).append(self.speaker.words(step))
        return {code: "; ".join(dict.fromkeys(filter(None, own))) or "what is measured" for code, own in named.items()}


@lru_cache(maxsize=4)
def _hatching(size: int) -> np.ndarray:
    return sliding_window_view(np.arange(2 * size - 1) % 6 < 2, size).copy()


def overlay_count(evidence: Evidence) -> int:
    """A reasoning question has one for each image. Any other has one, which fits all its images but a patch."""
    assert evidence.program is not None
    whole_views = sum(not view.crop for view in evidence.views)
    return whole_views if evidence.program.format and measured_in(evidence.program.steps) else 1


def _date_of(mask: Step) -> int:
    """The latest that it is measured on."""
    named = (arguments_of(step).get(name, 0) for step in walk(mask) for name in ("date", "before", "after"))
    return int(max(*named, any(step.op in ("gained", "lost", "burnt") for step in walk(mask))))


def _tint_of(mask: Step) -> np.uint8:
    """Its place in the overlay's palette."""
    first = walk(mask)[0]
    name = first.of[0] if first.op == "surface" and first.of[0] in _TINTS else "other"
    return np.uint8(2 + list(_TINTS).index(str(name)))


def answer(facts: Facts) -> Truth:
    """The function of every task that is made of programs."""
    return Reading(facts).truth


def _run_of(facts: Facts, steps: Step) -> Run:
    grids = zip(facts.evidence.grids, facts.grids, strict=True)
    covers = {grid.chip: (grid, cells) for grid, cells in grids if grid.theme == "land_cover"}
    cutouts = filter(None, (*facts.cutouts, facts.withheld))
    dates = [Date(one.whole, one.chip, covers.get(number)) for number, one in enumerate(cutouts) if one.whole]
    labels = labels_in(facts) if things_in(steps) else None
    stage, views = Stage(tuple(dates), facts.withheld is not None, labels), facts.evidence.views
    corners = {
        (column - columns.start, row - rows.start)
        for date, (rows, columns) in zip(dates, stage.slices, strict=True)
        for column, row in [date.whole.corner_of(date.chip.bounds)]
    }
    if len(corners) > 1 or len({view.orientation for view in views if not view.crop}) > 1:
        raise Drop("views_are_not_aligned")
    crop = _patch(steps, views)
    patch = 8 * marks_in(steps)[-1].points.index(crop) + (views[-1].orientation or 0) if crop else 0
    placed = (*corners.pop(), views[0].orientation or 0, patch)
    return Run(stage, Placements(facts.side, *(np.array([one]) for one in placed)))


def _patch(steps: Step, views: Sequence[View]) -> tuple[int, int, int, int] | None:
    return views[-1].crop if steps.op == "patch_cell" else None


def _outlines(marks: Marks, side: int) -> np.ndarray:
    """The ground under each mark, in pixels of the view. For a dot or a line, that is what lies close around it."""
    if marks.shape == "dot":
        return shapely.buffer(shapely.points(marks.points), side / 40, cap_style="square")
    if marks.shape == "line":
        lines = [shapely.linestrings(np.reshape(points, (-1, 2))) for points in marks.points]
        return shapely.buffer(lines, side / 80, quad_segs=1)
    return shapely.box(*np.transpose(marks.points))


@lru_cache(maxsize=8)
def _under_marks(steps: Step, side: int) -> shapely.Geometry:
    """Where sites are shown by photographs, the rest of the view is only searched."""
    deciding = [sites] if (sites := photographed_in(steps)) else marks_in(steps)
    return shapely.union_all([one for marks in deciding for one in _outlines(marks, side)])


def deciding_ground(steps: Step, views: Sequence[View], chip: Chip) -> shapely.Geometry:
    """A patch, if the question shows one; or else what lies under its marks, which may be the whole view."""
    (left, _, right, top), side, orientation = chip.bounds, chip.side_px, views[0].orientation or 0
    in_view = shapely.box(*patch) if (patch := _patch(steps, views)) else _under_marks(steps, side)

    def placed(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = unoriented(u, v, orientation, side + 1)  # These are corners of pixels, of which there is one more.
        return left + x * (right - left) / side, top - y * (right - left) / side

    return ground.unwrap(ground.project(shapely.transform(in_view, placed, interleaved=False), chip.crs, ground.LONLAT))


def ground_of(provenance: Provenance) -> shapely.Geometry:
    assert provenance.evidence.program is not None
    return deciding_ground(provenance.evidence.program.steps, provenance.evidence.views, provenance.chips[0])


def shares_too_much(one: shapely.Geometry, others: Sequence[shapely.Geometry]) -> bool:
    touching = (others[index] for index in shapely.STRtree(others).query(one))
    return any(one.intersection(other).area > (MOST_SHARED + 1e-6) * min(one.area, other.area) for other in touching)
