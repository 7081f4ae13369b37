"""Draws a program's views: the ground as it is turned, the marks on it, and a scale bar and names beside it."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from geoexam.geo.chips import Cutout
from geoexam.geo.display import to_rgb
from geoexam.programs.font import lettering
from geoexam.programs.interpreter import marks_in, needs_scale, photographed_in, things_in
from geoexam.programs.masks import grown
from geoexam.programs.stage import oriented
from geoexam.programs.values import length_in_words
from geoexam.records import Marks, Step, View

INKS = {"yellow": (255, 255, 0), "cyan": (0, 255, 255), "magenta": (255, 0, 255)}
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_UNTOUCHED, _PHOTOS_IN_A_ROW = 1, 4
Colour = tuple[int, int, int]


def round_number(value: float) -> float:
    """The nearest, by ratio, of 1, 1.5, 2, 2.5, 3, 4, 5, 6 or 8 times a power of ten."""
    power = 10 ** int(np.floor(np.log10(value)))
    return float(
        min((power * one for one in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)), key=lambda one: abs(np.log(one / value)))
    )


def photo_of(view: np.ndarray, point: Sequence[int], side_px: int) -> np.ndarray:
    """The ground around a point, turned or mirrored in a way that follows from its place."""
    (x, y), half = point, side_px // 2
    return oriented(view[y - half : y + half + 1, x - half : x + half + 1], (x + 3 * y) % 8)


class Page:
    """An image with room around its view. Names of cells and the scale bar go there, and so hide nothing."""

    def __init__(self, program: Step, size_px: int, side_px: int) -> None:
        self.marks, self.size, self.zoom = marks_in(program), size_px, size_px / side_px
        is_crowded = any(len(name) > 1 and one.shape != "cell" for one in self.marks for name in one.names)
        self.type_px = 2 + (size_px >= 900 and not is_crowded) + (size_px >= 1500)
        self.line_px = 2 + (size_px >= 1500)
        self.margin = 14 * self.type_px * any(one.shape == "cell" for one in self.marks)
        self.foot = 14 * self.type_px * needs_scale(program)
        self.shows_direction = program.op == "surfaces_along"
        self.photographed = photographed_in(program)
        self.is_sparing = bool(things_in(program))
        """A ring, or a name on black, would hide a small object."""

    def around(self, view: np.ndarray) -> np.ndarray:
        edges = self.margin, self.foot, self.margin, 0
        return cv2.copyMakeBorder(view, *edges, cv2.BORDER_CONSTANT) if any(edges) else view

    def draw_marks(self, image: np.ndarray) -> None:
        # Names come last, so that no line runs through one.
        drawn = [one for one in self.marks if not one.photo_px]
        for marks in drawn:
            for points in marks.points:
                self.draw_shape(image, marks, points, INKS[marks.colour])
        for marks in drawn:
            for name, points in zip(marks.names, marks.points, strict=True):
                self._draw_name(image, marks, name, self._placed(points))

    def _placed(self, points: Sequence[float], offset: float = 0) -> np.ndarray:
        return np.rint((np.reshape(points, (-1, 2)) + offset) * self.zoom).astype(int) + self.margin

    def draw_shape(
        self, image: np.ndarray, marks: Marks, points: Sequence[float], ink: Colour | int, bold: int = 0
    ) -> None:
        width = self.line_px + bold
        if marks.shape == "dot" or self.shows_direction:
            radius, width = (0, 4 + bold) if self.is_sparing else (3 * self.type_px, width)
            y, x = np.ogrid[-radius - width : radius + width + 1, -radius - width : radius + width + 1]
            ring = (x**2 + y**2 >= radius**2) & (x**2 + y**2 < (radius + width) ** 2)
            left, top = self._placed(points[:2], 0.5)[0] - radius - width
            _stamp(image, ring, left, top, ink)
        if marks.shape == "line":
            bends = self._placed(points, 0.5)
            corner = bends.min(axis=0)
            stroke = np.zeros(bends.max(axis=0)[::-1] - corner[::-1] + width, bool)
            for start, end in pairwise(bends - corner):
                x, y = np.rint(np.linspace(start, end, np.abs(end - start).max() + 1)).astype(int).T
                for down, across in np.ndindex(width, width):
                    stroke[y + down, x + across] = True
            _stamp(image, stroke, corner[0] - width // 2, corner[1] - width // 2, ink)
        elif marks.shape in ("square", "rectangle", "cell"):
            (left, top), (right, bottom) = self._placed(points)
            outside = width // 2 if marks.shape == "cell" else width
            frame = np.ones((bottom - top + 2 * outside, right - left + 2 * outside), bool)
            frame[width:-width, width:-width] = False
            _stamp(image, frame, left - outside, top - outside, ink, edged=marks.shape != "cell")

    def _draw_name(self, image: np.ndarray, marks: Marks, name: str, at: np.ndarray) -> None:
        (x, y), ink, unit = at[0], INKS[marks.colour], self.type_px
        clear = (4 + 3 * len(name)) * unit
        if marks.shape == "cell":
            across, down = at.mean(axis=0).astype(int)
            if y == self.margin:
                self._write(image, name[0], across, self.margin // 2, ink)
            if x == self.margin:
                self._write(image, name[1:], self.margin // 2, down, ink)
        elif marks.shape == "line" and name:
            across, down = (at[1] - at[0]) / np.hypot(*(at[1] - at[0]))
            beside = (at[0] + at[1]) / 2 + clear * np.array([down, -across])  # At an end, it would seem part of it.
            self._write(image, name, round(beside[0]), round(beside[1]), ink)
        elif marks.shape == "dot" and name and self.is_sparing:
            _stamp(image, lettering(name, 2), x + 7, y - 21, ink)
        elif marks.shape == "dot" and name:
            self._write(image, name, x + clear + 4, y, ink)
        elif name:
            self._write(image, name, x + clear - 5 * unit, y - 4 * unit - self.line_px - 1, ink)

    def _write(self, image: np.ndarray, text: str, x: int, y: int, ink: Colour) -> None:
        letters = lettering(text, self.type_px)
        left, top = x - letters.shape[1] // 2, y - letters.shape[0] // 2
        _stamp(image, np.ones(np.add(letters.shape, 2), bool), left - 1, top - 1, _BLACK)
        _stamp(image, letters, left, top, ink, edged=False)

    def draw_scale_bar(self, image: np.ndarray, metres_a_pixel: float) -> None:
        metres = min(
            (one * 10.0 ** np.floor(np.log10(self.size * metres_a_pixel / 3)) for one in (1, 2, 5)),
            key=lambda one: abs(one / metres_a_pixel - self.size / 4),
        )
        length, unit, y = round(metres / metres_a_pixel), self.type_px, len(image) - self.foot // 2
        left = self.margin + 4 * unit
        image[y - unit // 2 : y + unit // 2 + 1, left : left + length] = _WHITE
        for tick in np.linspace(left, left + length - 2, 5).round().astype(int):
            image[y - 3 * unit : y + 3 * unit, tick : tick + 2] = _WHITE
        text = length_in_words(metres)
        self._write(image, text, left + length + (4 + 3 * len(text)) * unit, y, _WHITE)

    def show_places(self, image: np.ndarray, ink: int) -> None:
        """On an overlay: where each photograph was cut."""
        if marks := self.photographed:
            for name, point in zip(marks.names, marks.points, strict=True):
                x, y = self._placed(point)[0]
                self.draw_shape(image, marks, point, ink)
                _stamp(image, lettering(name, self.type_px), x + 5 * self.type_px, y - 3 * self.type_px, ink)

    def sheet(self, view: np.ndarray) -> np.ndarray:
        """The photographs, in rows, each under its name and with its dot at the centre."""
        marks, step = self.photographed, self.size // _PHOTOS_IN_A_ROW
        assert marks and marks.photo_px
        image = np.zeros((step * -(-len(marks.names) // _PHOTOS_IN_A_ROW), self.size, 3), np.uint8)
        side, ink = step - 14 * self.type_px, INKS[marks.colour]
        for place, (name, point) in enumerate(zip(marks.names, marks.points, strict=True)):
            row, column = divmod(place, _PHOTOS_IN_A_ROW)
            left, top = column * step + (step - side) // 2, (row + 1) * step - side
            photo = np.ascontiguousarray(photo_of(view, point, marks.photo_px))
            photo = cv2.resize(photo, (side, side), interpolation=cv2.INTER_LINEAR_EXACT)
            self.draw_shape(photo, marks, [((side - 1) / 2 - self.margin) / self.zoom - 0.5] * 2, ink)
            image[top : top + side, left : left + side] = photo
            self._write(image, name, left + side // 2, top - 5 * self.type_px, ink)
        return image

    def outline(self, image: np.ndarray, names: Collection[str], ink: int) -> None:
        for name, points in zip(self.marks[-1].names, self.marks[-1].points, strict=True):
            if name in names:
                self.draw_shape(image, self.marks[-1], points, ink, bold=2)


def _stamp(image: np.ndarray, shape: np.ndarray, left: int, top: int, ink: Colour | int, edged: bool = True) -> None:
    """A black edge keeps a mark visible on sand, snow and cloud."""
    if edged and image.ndim == 3:
        _stamp(image, grown(np.pad(shape, 1)), left - 1, top - 1, _BLACK, edged=False)
    shape = shape[max(0, -top) : len(image) - top, max(0, -left) : image.shape[1] - left]
    left, top = max(0, left), max(0, top)
    rows, columns = np.divmod(np.flatnonzero(shape), shape.shape[1])
    image[rows + top, columns + left] = ink


def render(program: Step, views: Sequence[View], view: View, cutouts: Sequence[Cutout]) -> np.ndarray:
    (panel,) = view.panels
    cutout = cutouts[panel.chip]
    pixels = turned(to_rgb(cutout, panel.bands, panel.stretch), views[0].orientation or 0)
    if view.crop:
        left, top, right, bottom = view.crop
        pixels = turned(pixels[top:bottom, left:right].copy(), view.orientation or 0)
    if view.crop and photographed_in(program):
        return Page(program, view.size_px, cutout.side).sheet(pixels)
    if len(pixels) != view.size_px:
        # Of OpenCV's ways to enlarge smoothly, this alone gives the same bytes on every processor.
        pixels = cv2.resize(pixels, (view.size_px,) * 2, interpolation=cv2.INTER_LINEAR_EXACT)
    if view.crop:
        return pixels
    page, places, inks = _ink(program, view.size_px, cutout.side, cutout.chip.gsd_m)
    image = page.around(pixels)
    image.reshape(-1, 3)[places] = inks
    return image


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """As `oriented`, but laid out in rows, which takes NumPy several times as long."""
    if orientation & 3:
        pixels = cv2.flip(pixels, {1: 1, 2: 0, 3: -1}[orientation & 3])
    return cv2.transpose(pixels) if orientation & 4 else pixels


@lru_cache(maxsize=8)
def _ink(program: Step, size_px: int, side_px: int, gsd_m: float) -> tuple[Page, np.ndarray, np.ndarray]:
    """Which pixels are drawn on, and in what colour. Siblings share it."""
    page = Page(program, size_px, side_px)
    image = page.around(np.empty((size_px, size_px, 3), np.uint8))
    image[:] = _UNTOUCHED
    page.draw_marks(image)
    if page.foot:
        page.draw_scale_bar(image, gsd_m / page.zoom)
    places = np.flatnonzero(image[..., 0] != _UNTOUCHED)
    return page, places, image.reshape(-1, 3)[places]
