"""A question's evidence, opened for measuring, and the truth that is read from it.

Building and verifying both go through `Facts`, so an answer can rest on nothing that a release lacks.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import shapely
from shapely.geometry import shape

from geoexam.geo import colours, ground
from geoexam.geo.chips import Cutout
from geoexam.geo.display import to_rgb
from geoexam.geo.grids import Cells
from geoexam.records import Evidence, GeoJSON, Key, Rules
from geoexam.shapes import BOX, OUTLINE_TAG, Thing, disc, raster_mask


class Drop(Exception):
    """No fair question can be made of this. `reason` is counted in the funnel, `times` over."""

    def __init__(self, reason: str, times: int = 1) -> None:
        super().__init__(reason)
        self.reason, self.times = reason, times


def require_none_in(facts: "Facts", area: shapely.Geometry) -> None:
    def reach(thing: Thing) -> float:
        """A point's object may be larger than is assumed."""
        return facts.rules.min_gap_px + (thing.length / 2 if thing.is_point else 0)

    if any(thing.outline.distance(area) < reach(thing) for thing in facts.things):
        raise Drop("object_at_the_edge")


def require_outlines(*things: Thing) -> None:
    """For an answer that rests on shape, size or direction."""
    if any(thing.is_box for thing in things):
        raise Drop("box_is_no_outline")


def confusable(name: str, groups: Iterable[Collection[str]]) -> set[str]:
    """What a viewer could take `name` for, itself included, where each of `groups` holds names that look alike."""
    return {name}.union(*(group for group in groups if name in group))


@dataclass(frozen=True, eq=False)
class Truth:
    """What is so of one image."""

    label: str
    """The right option. For a box or mask, the part of the image that holds the target."""
    near: frozenset[str] = frozenset()
    """Options that are not clearly false of this image, and so are never offered with it."""
    value: float | None = None
    """For a number, the measured value; options are put in its order."""
    spacing: float = 1.0
    """The least ratio between `value` and that of any other option."""
    outline: shapely.Geometry | None = None
    """The target of a box or mask, in source pixels."""
    subjects: tuple[Thing, ...] = ()
    """The objects that the viewer has to make out."""
    apart: bool = True
    """Whether they must also stand apart from their neighbours."""
    searched: shapely.Geometry | None = None
    """Where the answer takes the labels to miss nothing, in source pixels."""
    about_cloud: bool = False
    may_be_plain: bool = False
    """Whether an image with hardly any contrast is a fair one for this answer."""
    explanation: tuple[str, ...] | None = None
    key: Key | None = None
    """Where the key is neither the label nor its letter: several letters, a boolean, or the texts of blanks."""
    format: Literal["box", "mask"] | None = None
    """Of a program that gives an `outline`, which is then in source pixels of its view as that is turned."""

    def clashes(self, other: "Truth") -> bool:
        """Whether the two are too close to be siblings."""
        if self.label == other.label or self.label in other.near or other.label in self.near:
            return True
        if self.value is None or other.value is None:
            return False
        low, high = sorted((self.value, other.value))
        return high < low * max(self.spacing, other.spacing)


@dataclass(frozen=True)
class Tint:
    name: str
    sure: np.ndarray
    possible: np.ndarray | None
    chip: int | None


@dataclass
class Workings:
    """What a task's function said and tinted on its way to a truth."""

    notes: list[str] = field(default_factory=list)
    tints: list[Tint] = field(default_factory=list)
    shades: list[tuple[str, np.ndarray, int | None]] = field(default_factory=list)
    panel: int | None = None


class Facts:
    """Geometry here is in source pixels of the first chip, x to the right and y down."""

    def __init__(
        self,
        evidence: Evidence,
        cutouts: Sequence[Cutout],
        rules: Rules,
        grids: Sequence[Cells] = (),
        withheld: Cutout | None = None,
    ) -> None:
        """`withheld` is the later date on which a program's prediction is settled."""
        self.withheld = withheld
        self.evidence, self.cutouts, self.rules, self.grids = evidence, cutouts, rules, grids
        self.side = cutouts[0].side
        self.gsd_m = cutouts[0].chip.gsd_m
        self._displayed: dict[int, np.ndarray] = {}
        self._workings: Workings | None = None

    @contextmanager
    def recording(self) -> Iterator[Workings]:
        """Outside this, notes and tints are not kept, so that a build holds none of them."""
        self._workings = Workings()
        try:
            yield self._workings
        finally:
            self._workings = None

    @property
    def is_recording(self) -> bool:
        """For a note or tint that takes work which the answer does not."""
        return self._workings is not None

    def note(self, sentence: str, panel: int | None = None) -> None:
        """Says what was measured, to whoever checks the key. `panel` is the one that is the answer, if one is."""
        if self._workings:
            self._workings.notes.append(sentence)
            self._workings.panel = self._workings.panel if panel is None else panel

    def tint(self, name: str, sure: np.ndarray, possible: np.ndarray | None = None, *, chip: int | None = None) -> None:
        """Shows which source pixels were measured, on one chip or on all."""
        if self._workings:
            self._workings.tints.append(Tint(name, sure, possible, chip))

    def shade(self, unit: str, values: np.ndarray, *, chip: int | None = None) -> None:
        """Shows an amount at each source pixel."""
        if self._workings:
            self._workings.shades.append((unit, values, chip))

    @cached_property
    def frame(self) -> shapely.Polygon:
        return shapely.box(0, 0, self.side, self.side)

    def to_pixels(self, lonlat: Any) -> Any:
        chip = self.cutouts[0].chip
        left, _, right, top = chip.bounds
        step = np.array([1, -1]) * (right - left) / self.side
        return shapely.transform(ground.project(lonlat, ground.LONLAT, chip.crs), lambda xy: (xy - [left, top]) / step)

    def _area(self, geojson: GeoJSON | None) -> shapely.Geometry | None:
        return None if geojson is None else shapely.make_valid(self.to_pixels(shape(geojson)))

    @cached_property
    def things(self) -> list[Thing]:
        objects = tuple(self.evidence.objects)
        outlines = shapely.make_valid(self.to_pixels(ground.shapes([item.geometry for item in objects])))
        return [
            Thing(
                item.id,
                disc(outline, item.size_m / self.gsd_m) if item.size_m else outline,
                bool(item.size_m),
                # A mask that was fitted to a box is an outline.
                {name: value for name, value in item.tags.items() if not (item.label and name == OUTLINE_TAG)},
                item.label_class or self.evidence.object_class or "",
            )
            for item, outline in zip(objects, outlines, strict=True)
        ]

    @cached_property
    def outlines(self) -> np.ndarray:
        return np.array([thing.outline for thing in self.things], object)

    def things_near(self, area: shapely.Geometry, distance: float = 0) -> list[Thing]:
        return [self.things[index] for index in np.flatnonzero(shapely.distance(area, self.outlines) <= distance)]

    @cached_property
    def region(self) -> shapely.Geometry | None:
        return self._area(self.evidence.region)

    @cached_property
    def complete(self) -> shapely.Geometry | None:
        return self._area(self.evidence.complete)

    @cached_property
    def boxed(self) -> dict[str, Thing]:
        """The objects with a box drawn around them, by the box's colour."""
        marks = [mark for view in self.evidence.views for mark in view.marks if mark.object]
        by_id = {thing.id: thing for thing in self.things} if marks else {}
        return {mark.colour: by_id[str(mark.object)] for mark in marks}

    @property
    def rgb(self) -> np.ndarray:
        """The first panel as displayed, before it is enlarged, flawed or drawn on."""
        return self.displayed(0)

    def displayed(self, number: int) -> np.ndarray:
        if number not in self._displayed:
            panel = self.evidence.views[0].panels[number]
            self._displayed[number] = to_rgb(self.cutouts[panel.chip], panel.bands, panel.stretch)
        return self._displayed[number]

    def sampled(self, number: int) -> np.ndarray:
        """One of the grids, pixel for pixel under its chip."""
        cutout = self.cutouts[self.evidence.grids[number].chip]
        return self.grids[number].sample(cutout.chip.bounds, cutout.chip.crs, cutout.side)

    @cached_property
    def hsv(self) -> np.ndarray:
        return colours.to_hsv(self.rgb)

    def colour_of(self, thing: Thing) -> str | None:
        """The colour of the pixels well inside an outline, or None if it has no one name."""
        if thing.tags.get(OUTLINE_TAG) == BOX:  # Most of an upright box may be the ground around a slanting object.
            return None
        inside = self.rgb[raster_mask(thing.outline.buffer(-0.1 * thing.width), self.side)]
        return colours.name_of(colours.to_hsv(inside[None])[0]) if len(inside) else None
