"""Measures how far a layer of labels lies from its objects in an image, with no model.

All the labels are slid over the image together. One fits many places by chance, but many fit only one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import shapely

from geoexam.geo.visibility import edge_directions, rim_samples
from geoexam.shapes import Thing

_WIDTH_PX, _REACH_PX = 14, 96
"""The image is shrunk until a typical object is this wide, and shifts of up to so many of its pixels are tried."""
_IN_PLACE, _ELSEWHERE, _PAST_A_SHADOW = 0.15, 0.5, 1.5
"""In widths of a typical object: a shift that does no harm, and those that put a label on other ground."""
_SURE, _SOME = 8.0, 4.0
"""Fits, in standard deviations of the fit at all shifts."""
_LEAD = 1.5
_FEWEST, _MANY, _MOST = 3, 10, 600


@dataclass(frozen=True)
class LabelShift:
    finding: Literal["in_place", "unknown", "shifted", "roughly_shifted", "uneven", "no_fit"]
    """Only `shifted` is exact enough to undo. `uneven` is where some of the labels lie apart from the rest."""
    across: float = 0
    down: float = 0
    """The pixels by which the labels lie right of and below their objects."""


@dataclass(frozen=True)
class _Peak:
    place: np.ndarray
    """The move that fits best, in shrunk pixels."""
    fit: float
    rival: float
    unmoved: float

    @property
    def is_sure(self) -> bool:
        return self.fit >= _SURE and self.fit >= _LEAD * self.rival


def label_shift(rgb: np.ndarray, seen: np.ndarray, things: Sequence[Thing], are_trees: bool = False) -> LabelShift:
    """`things` are in pixels of `rgb`, and wide enough to be made out. Only pixels that are `seen` have a say."""
    outlined = [thing for thing in things if not (thing.is_point or thing.is_box)]
    by_edges = len(outlined) >= min(_MANY, len(things) / 2)
    things = outlined if by_edges else things
    if len(things) < _FEWEST:
        return LabelShift("unknown")
    things = things[:: math.ceil(len(things) / _MOST)]
    slider = _Slider(rgb, seen, things, by_edges, are_trees)
    peak = slider.best(np.arange(len(things)))
    distance = float(np.hypot(*peak.place))

    def found(finding: Literal["shifted", "roughly_shifted", "uneven"], at: _Peak) -> LabelShift:
        return LabelShift(finding, *(-slider.step * at.place).tolist())

    if not by_edges:  # A point may be anywhere on its object, and a shadow stands out as well as what casts it.
        is_far = distance > (_ELSEWHERE if are_trees and _has_colour(rgb) else _PAST_A_SHADOW) * slider.width
        if is_far and len(things) >= _MANY and peak.fit >= max(_SOME + 1, 2 * peak.unmoved):
            return found("roughly_shifted", peak)
        return LabelShift("in_place" if peak.unmoved >= _SOME else "unknown")
    if peak.fit >= _SURE and (others := slider.dissenting(peak)):
        return found("uneven", max((peak, others), key=lambda one: np.hypot(*one.place)))
    if distance > slider.tolerance and peak.fit >= _SURE:
        if peak.is_sure:
            return found("shifted", peak)
        if peak.fit >= _LEAD * peak.unmoved:
            return found("roughly_shifted", peak)
    if peak.unmoved >= _SOME:
        return LabelShift("in_place")
    return LabelShift("no_fit" if len(things) >= _MANY else "unknown")


class _Slider:
    """An image, as what a label should lie on, and each label as the pixels that should lie on that."""

    def __init__(
        self, rgb: np.ndarray, seen: np.ndarray, things: Sequence[Thing], by_edges: bool, are_trees: bool
    ) -> None:
        width = float(np.median([thing.width for thing in things]))
        self.step = step = max(1, round(width / _WIDTH_PX))
        self.width = width / step
        self.tolerance = max(2.0, (_IN_PLACE if by_edges else _ELSEWHERE / 2) * self.width)
        self.centres = np.array([thing.centre for thing in things]) / step
        field = edge_directions(rgb, step) if by_edges else _spots(rgb, step, self.width, are_trees)
        planes = np.dstack([field.real, field.imag]).astype(np.float32)
        # Streets and furrows give a whole district one direction, which says nothing of where a label lies.
        planes -= cv2.blur(planes, (round(self.width * (1 if by_edges else 4)) | 1,) * 2)
        planes *= cv2.erode(seen[::step, ::step].astype(np.uint8), np.ones((5, 5), np.uint8))[..., None]
        self.planes = np.pad(planes, ((_REACH_PX,) * 2, (_REACH_PX,) * 2, (0, 0)))
        self.marks = []
        for thing, centre in zip(things, self.centres, strict=True):
            places, directions = centre[None] * step, np.ones(1, complex)
            if by_edges:
                rim = shapely.boundary(thing.outline.simplify(step))
                places, directions = rim_samples(rim, min(400, max(4, round(rim.length / step))))
            inside = ((places >= step) & (places < np.array(seen.shape[::-1]) - step)).all(axis=1)
            weights = np.column_stack([directions.real, directions.imag])
            self.marks.append(((places[inside] / step).astype(int), weights[inside]))

    def best(self, members: np.ndarray) -> _Peak:
        places, weights = (np.concatenate([self.marks[member][part] for member in members]) for part in (0, 1))
        if not len(places):
            return _Peak(np.zeros(2), 0, 0, 0)
        (left, top), (width, height) = places.min(axis=0), np.ptp(places, axis=0) + 1
        template = np.zeros((height, width, 2), np.float32)
        template[places[:, 1] - top, places[:, 0] - left] = weights
        ground = self.planes[top : top + height + 2 * _REACH_PX, left : left + width + 2 * _REACH_PX]
        fits = cv2.matchTemplate(ground, template, cv2.TM_CCORR)
        fits = (fits - fits.mean()) / max(float(fits.std()), 1e-3)
        moves = np.moveaxis(np.indices(fits.shape)[::-1], 0, -1) - _REACH_PX
        from_best = np.linalg.norm(moves - moves.reshape(-1, 2)[fits.argmax()], axis=2)
        summit = (from_best < 2) & (fits >= 0.6 * fits.max())
        return _Peak(
            place=np.average(moves[summit], axis=0, weights=fits[summit] + 1e-9),
            fit=float(fits.max()),
            rival=float(fits[from_best > 2 * self.tolerance].max()),
            unmoved=float(fits[np.linalg.norm(moves, axis=2) <= self.tolerance].max()),
        )

    def dissenting(self, whole: _Peak) -> _Peak | None:
        """The best move of a quarter of the ground, or of the labels that fit worst, if it surely is another."""
        column, row = np.rint(whole.place).astype(int) + _REACH_PX
        fits = np.array(
            [(self.planes[at[:, 1] + row, at[:, 0] + column] * weights).sum() for at, weights in self.marks]
        )
        fits /= [max(1, len(at)) for at, _ in self.marks]
        quarters = (self.centres > np.median(self.centres, axis=0)) @ np.array([1, 2])
        worst = np.flatnonzero(fits < 0.25 * np.percentile(fits, 80))
        for members in (worst, *(np.flatnonzero(quarters == quarter) for quarter in range(4))):
            if len(members) >= max(2 * _FEWEST, len(fits) / 10):
                part = self.best(members)
                if part.is_sure and np.hypot(*(part.place - whole.place)) > _ELSEWHERE * self.width:
                    return part
        return None


def _has_colour(rgb: np.ndarray) -> bool:
    return bool((rgb[::8, ::8, 0] != rgb[::8, ::8, 1]).any())


def _spots(rgb: np.ndarray, step: int, width: float, are_trees: bool) -> np.ndarray:
    """How much each place looks like the middle of an object: green for a tree, else unlike its surroundings."""
    small = cv2.blur(rgb, (step, step), anchor=(0, 0))[::step, ::step].astype(np.float32)
    middles = cv2.GaussianBlur(small, (0, 0), width / 6)
    red, green, blue = np.moveaxis(middles, -1, 0)
    if are_trees and _has_colour(rgb):
        return np.asarray(np.clip((2 * green - red - blue) / (red + green + blue + 30), 0, 0.1))
    return np.asarray(np.sqrt(np.linalg.norm(middles - cv2.GaussianBlur(small, (0, 0), width / 1.5), axis=2)))
