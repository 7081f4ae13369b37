"""What is left of a question's images with only the marks, only a thumbnail, or only one date."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from PIL import Image, ImageOps

from geoexam.answers.items import Benchmark, Box, Item, plain_id
from geoexam.errors import InputError
from geoexam.io import limits
from geoexam.io.text import parse_json, read_text
from geoexam.programs.interpreter import marks_in, walk
from geoexam.records import Chip, Evidence, Marks

Part = Literal["marks", "thumbnail", "first-date", "last-date"]

THUMBNAIL_PX = 32
_INKS = ((255, 255, 0), (255, 0, 255), (0, 255, 255))
_LOSSLESS_REACH, _LOSSY_REACH = 20, 90
"""How far a pixel may be from an ink, in display steps. Format 1 drew in a warmer yellow, and JPEG dulls a line."""
_LEAST_MARK_PX = 12
"""Smaller specks of an ink's colour are ground, or noise."""
_BLANK = 128
_AROUND_A_DOT = 1 / 80


@dataclass(frozen=True)
class ShownImage:
    rgb: np.ndarray
    is_lossy: bool = False

    def inks(self) -> list[np.ndarray | None]:
        """Where it is yellow, magenta and cyan; None for an ink that it lacks."""
        reach = _LOSSY_REACH if self.is_lossy else _LOSSLESS_REACH
        found = (cv2.inRange(self.rgb, np.subtract(ink, reach), np.add(ink, reach)) for ink in _INKS)
        return [_without_specks(mask) for mask in found]


def _without_specks(mask: np.ndarray) -> np.ndarray | None:
    if cv2.countNonZero(mask) < _LEAST_MARK_PX:
        return None
    left, top, width, height = cv2.boundingRect(mask)
    inked = mask[top : top + height, left : left + width]
    _, parts, figures, _ = cv2.connectedComponentsWithStats(inked)
    inked[np.asarray(figures)[np.asarray(parts, np.int32), cv2.CC_STAT_AREA] < _LEAST_MARK_PX] = 0
    return mask if inked.any() else None


def read_picture(content: bytes) -> ShownImage | None:
    try:
        with Image.open(io.BytesIO(content)) as image:
            if max(image.size) > limits.IMAGE_SIDE.most:
                return None
            return ShownImage(
                np.asarray(ImageOps.exif_transpose(image).convert("RGB")), image.format in ("JPEG", "WEBP")
            )
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


@dataclass(frozen=True)
class Pane:
    """Where one view of the ground lies among a question's images."""

    image: int
    side_px: int | None = None
    """None if it fills the image."""
    panel: int | None = None
    """Its place in a grid. Otherwise what is around it, above and to the left, is a margin."""

    def cut(self, rgb: np.ndarray) -> np.ndarray:
        if (side := self.side_px) is None or side > min(rgb.shape[:2]):
            return rgb
        below, beside = np.subtract(rgb.shape[:2], side)
        top, left = (beside, beside) if self.panel is None else (self.panel // 2 * below, self.panel % 2 * beside)
        return rgb[top : top + side, left : left + side]


@dataclass(frozen=True)
class Arrangement:
    """What a question's stem and marks say of its images. None of it depends on the key."""

    panes: tuple[Pane, ...]
    shows_dates: bool
    """Whether each pane is of another date."""
    family: str = ""
    asks: str = ""
    """The same for questions that differ only in their wording, their numbers and where their marks are."""
    places: Mapping[str, Box] = field(default_factory=dict)
    """The ground under each named mark, from 0 to 1 of a pane."""


def arrangement_of(evidence: Evidence, chips: Sequence[Chip]) -> Arrangement:
    views = [view for view in evidence.views if not view.crop]
    shows_dates = len({chips[panel.chip].datetime for view in views for panel in view.panels}) > 1
    panes: list[Pane] = []
    for image, view in enumerate(views):
        if len(view.panels) == 1:
            panes.append(Pane(image, view.size_px))
        else:
            panes += [Pane(image, view.size_px, at) for at in range(len(view.panels))] if shows_dates else [Pane(image)]
    steps = evidence.program and evidence.program.steps
    named = {one for step in (walk(steps) if steps else ()) for one in (step.op, *step.of) if isinstance(one, str)}
    marks = [one for one in marks_in(steps)[-1:] if not one.photo_px] if steps else []
    places = {name: box for own in marks for name, box in _places(own, chips[0].side_px)}
    asks = " ".join([evidence.variant, *sorted(named)])
    return Arrangement(tuple(panes), shows_dates, evidence.variant, asks, places)


def _places(marks: Marks, side_px: int) -> Iterator[tuple[str, Box]]:
    reach = _AROUND_A_DOT * (marks.shape == "dot")
    for name, points in zip(marks.names, marks.points, strict=False):
        xs, ys = points[::2], points[1::2]
        left, top, right, bottom = (edge / side_px for edge in (min(xs), min(ys), max(xs), max(ys)))
        yield name, (left - reach, top - reach, right + reach, bottom + reach)


def guessed_arrangement(sizes: Sequence[Sequence[int]]) -> Arrangement:
    """Without evidence, several images of one size are taken for dates."""
    shows_dates = len(sizes) > 1 and len(set(map(tuple, sizes))) == 1
    return Arrangement(tuple(map(Pane, range(len(sizes)))), shows_dates)


def arrangements_in(benchmark: Benchmark) -> dict[str, Arrangement]:
    """By id, of those questions of a release whose evidence can be read."""
    path = benchmark.file("questions.json") if benchmark.form == "release" else None
    found = {
        plain_id(row.get("id")): _arrangement_in(row) for row in (parse_json(read_text(path), path) if path else ())
    }
    return {id: arrangement for id, arrangement in found.items() if arrangement}


def _arrangement_in(row: Mapping[str, Any]) -> Arrangement | None:
    try:
        evidence, chips = row["provenance"]["evidence"], row["provenance"]["chips"]
        needed = {name: evidence[name] for name in ("variant", "views", "program") if name in evidence}
        arrangement = arrangement_of(Evidence.model_validate(needed), [Chip.model_validate(chip) for chip in chips])
        return arrangement if arrangement.panes[-1].image < len(row["images"]) else None
    except (LookupError, TypeError, ValueError, ArithmeticError):
        return None


def arrangement_for(item: Item, arrangements: Mapping[str, Arrangement], sizes: Sequence[Sequence[int]]) -> Arrangement:
    return arrangements.get(item.id) or guessed_arrangement(sizes)


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(rgb, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA)


def partial_pngs(item: Item, paths: Sequence[Path], arrangements: Mapping[str, Arrangement], part: Part) -> list[bytes]:
    pictures = [picture for path in paths if (picture := read_picture(path.read_bytes()))]
    if len(pictures) < len(paths):
        raise InputError(f"An image of {item.id} is damaged or too large: {', '.join(item.images)}. Restore it.")
    images = partly(pictures, arrangement_for(item, arrangements, [picture.rgb.shape for picture in pictures]), part)
    return [cv2.imencode(".png", image[..., ::-1])[1].tobytes() for image in images]


def partly(pictures: Sequence[ShownImage], arrangement: Arrangement, part: Part) -> list[np.ndarray]:
    """Images of the same sizes with the same marks, so that the stem still fits them."""
    images = [picture.rgb.copy() for picture in pictures]
    panes = [pane.cut(images[pane.image]) for pane in arrangement.panes]
    if part == "thumbnail":
        for pane in (*panes, *images[arrangement.panes[-1].image + 1 :]):
            pane[:] = cv2.resize(thumbnail(pane), pane.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    else:
        for pane in images if part == "marks" else panes[1:] if part == "first-date" else panes[:-1]:
            pane[:] = _BLANK
    for image, picture in zip(images, pictures, strict=True):
        for ink in (ink for ink in picture.inks() if ink is not None):
            image[ink > 0] = picture.rgb[ink > 0]
    return images
