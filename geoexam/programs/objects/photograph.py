"""One date of a stage as it is shown, and what its pixels say of objects. Every question on it shares this."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import cv2
import numpy as np
import shapely

from geoexam.geo import colours, ground, quality
from geoexam.geo.display import stretched
from geoexam.io.memory import cache_of_pixels
from geoexam.programs.masks import Mask, closed, grown, shrunk
from geoexam.programs.stage import Date, Stage
from geoexam.records import Panel

T = TypeVar("T")
FOLIAGE = "foliage"
PIECE_PX = 8
"""What has no outline of its own, such as a road or a lake in a land cover, is held as pieces about this long."""
_STRIP_ROWS = 128
_PLAINLY, _ROUGHEST_WATER, _SHORE_PIECES = 0.45, 22, 5
_PLANTS = colours.Range((58, 130), (0.2, 1), (0, 0.75))


class Photograph:
    """Geometry is in pixels of the stage."""

    def __init__(self, date: Date, panel: Panel, top: int, left: int, height: int, width: int) -> None:
        self.date, self.panel, self.shape = date, panel, (height, width)
        self._where = slice(top, top + height), slice(left, left + width)
        bounds = date.whole.bounds
        self._step = np.array([1, -1]) * (bounds[2] - bounds[0]) / date.whole.quality.shape[1]
        self._origin = np.array([bounds[0], bounds[3]]) + self._step * [left, top]
        self._known: dict[tuple[Any, ...], Any] = {}

    def remembered(self, work: Callable[[], T], *key: object) -> T:
        if key not in self._known:
            self._known[key] = work()
        return self._known[key]

    def to_pixels(self, lonlat: Any) -> Any:
        projected = ground.project(lonlat, ground.LONLAT, self.date.whole.crs)
        return shapely.transform(projected, lambda xy: (xy - self._origin) / self._step)

    def square_at(self, left: float, top: float, side: float) -> tuple[float, float, float, float]:
        """Its bounds in the CRS of the pixels."""
        (west, north), (east, south) = self._origin + self._step * np.array([(left, top), (left + side, top + side)])
        return west, south, east, north

    @cached_property
    def rgb(self) -> np.ndarray:
        values, roles = self.date.whole.values, self.date.chip.bands
        pairs = zip(self.panel.bands, self.panel.stretch, strict=True)
        planes = [np.ascontiguousarray(stretched(values[roles.index(role)][self._where], one)) for role, one in pairs]
        return cv2.merge(planes * (3 // len(planes)))

    @property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def _hidden(self) -> Mask | None:
        is_hidden = self.date.whole.quality[self._where] >= quality.CLOUD
        return Mask(blocks := _share(is_hidden) > 0, blocks) if is_hidden.any() else None

    def is_clear(self, bounds: np.ndarray) -> np.ndarray:
        """Of cloud and gaps, for each of many boxes."""
        if self._hidden is None:
            return np.ones(len(bounds), bool)
        return share_of_boxes(self._hidden, bounds) == 0

    def is_lit(self, colour: str, bounds: np.ndarray) -> np.ndarray:
        """As `is_clear`, and with little of a colour in such shade that it makes no patch."""

        def shaded() -> Mask:
            hsv = colours.to_hsv(np.ascontiguousarray(self.rgb[::2, ::2]))
            found = colours.within(hsv, colours.Range(colours.CORE[colour].hue, (0.6, 1), (0.1, 0.4)))
            return Mask(pieces := _share(found.repeat(2, 0).repeat(2, 1)) > 0.5, pieces)

        return self.is_clear(bounds) & (share_of_boxes(self.remembered(shaded, "shaded", colour), bounds) < 0.25)

    def _inside(self, outline: shapely.Geometry, width: float) -> np.ndarray:
        """The hue, saturation and value of the pixels well inside an outline."""
        left, top, right, bottom = np.clip(outline.bounds, 0, np.tile(self.shape[::-1], 2)).astype(int)
        rows, columns = np.ogrid[top:bottom, left:right]
        inner = outline.buffer(-0.1 * width)
        shapely.prepare(inner)
        inside = self.rgb[top:bottom, left:right][shapely.contains_xy(inner, columns + 0.5, rows + 0.5)]
        return colours.to_hsv(inside[None])[0] if len(inside) else np.full((1, 3), np.nan)

    def colour_of(self, outline: shapely.Geometry, width: float) -> str | None:
        """None if its pixels have no one name."""
        return self.remembered(lambda: colours.name_of(self._inside(outline, width)), "colour", outline.wkb)

    def has_colour(self, outline: shapely.Geometry, width: float, colour: str) -> bool:
        """Of one that is all near a colour: whether so much of it is plainly that, that nobody would deny it."""
        return bool(colours.within(self._inside(outline, width), colours.CORE[colour]).mean() > _PLAINLY)

    def green_share(self, outline: shapely.Geometry, width: float) -> float:
        return float(colours.within(self._inside(outline, width), _PLANTS).mean())

    def patches(self, colour: str, least_px: float) -> np.ndarray:
        """The outlines of all that might be called a colour, or `FOLIAGE`, labelled or not."""

        def traced() -> np.ndarray:
            found = cv2.findContours(self._tinted(colour).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            # Holes run the other way round. A contour joins the centres of pixels, and so leaves out half of the rim.
            areas = [(-cv2.contourArea(one, oriented=True), one) for one in found if len(one) > 3]
            kept = [one for area, one in areas if area > 0 and area + cv2.arcLength(one, True) / 2 >= least_px]
            rings = [shapely.polygons(one[:, 0] + 0.5) for one in kept]
            return np.asarray(shapely.buffer(np.array(rings, object), 0.5, join_style="mitre", mitre_limit=1.5))

        found = self.remembered(traced, "patches", colour, least_px)
        return found[~shapely.is_empty(found)]

    def _tinted(self, colour: str) -> np.ndarray:
        if colour == FOLIAGE:
            return closed(grown(shrunk(self._leafy())), 3)
        strips = (self.rgb[top : top + _STRIP_ROWS] for top in range(0, len(self.rgb), _STRIP_ROWS))
        near = np.vstack([colours.roughly_tinted(cv2.split(one), colour) for one in strips])
        return closed(grown(shrunk(near)), 3)

    def _leafy(self) -> np.ndarray:
        """Green, bright in near infrared, or so dark that it could be either. In a grey image, that leaves the dark."""
        red, green, blue = np.moveaxis(self.rgb.astype(np.int16), -1, 0)
        light, roles = red + green + blue, self.date.chip.bands
        found = ((2 * green - red - blue) * 22 >= light) & (green >= red - 2) | (light < 150)
        if "nir" in roles and "red" in roles:
            nir, visible = (self.date.whole.values[roles.index(role)][self._where] for role in ("nir", "red"))
            found |= nir > np.float32(1.3) * visible
        return np.asarray(found)

    def pieces_of(self, date: Date, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of the pieces that may be a class of the land cover, and which surely are.

        Labels run over ships and under shallows, so a sure piece and all around it must look like the class.
        """

        def cut() -> tuple[np.ndarray, np.ndarray]:
            assert date.cover is not None
            (grid, cells), side = date.cover, max(self.shape)
            codes = cells.sample(self.square_at(0, 0, side), self.date.whole.crs, side)
            codes, legend = codes[: self.shape[0], : self.shape[1]], grid.legend or {}
            is_it = np.isin(codes, [code for code, label in legend.items() if label == name])
            if name == "water":
                looks_it = cv2.morphologyEx(self.grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < _ROUGHEST_WATER
            else:
                looks_it = self._leafy()
            near = grown(_share(is_it) > 0, _SHORE_PIECES if name == "water" else 1)
            may_be = near | (_share(~np.isin(codes, list(legend))) > 0)
            corners = np.argwhere(may_be)[:, ::-1] * PIECE_PX
            return np.hstack([corners, corners + PIECE_PX]), shrunk(_share(is_it & looks_it) > 0.8)[may_be]

        return self.remembered(cut, "pieces", date, name)


def share_of_boxes(pieces: Mask, bounds: np.ndarray) -> np.ndarray:
    """Of the pieces that each box touches, those in a mask."""
    last = np.tile(pieces.sure.shape[::-1], 2)
    left, top, right, bottom = (bounds // PIECE_PX + [0, 0, 1, 1]).clip(0, last).astype(int).T
    return np.asarray(pieces.counts(top, left, bottom, right)[0] / np.maximum((right - left) * (bottom - top), 1))


def _share(mask: np.ndarray) -> np.ndarray:
    """Of each piece."""
    padded = np.pad(mask, [(0, -extent % PIECE_PX) for extent in mask.shape])
    return np.asarray(
        padded.reshape(len(padded) // PIECE_PX, PIECE_PX, -1, PIECE_PX).mean(axis=(1, 3), dtype=np.float32)
    )


@cache_of_pixels(12)
def _shared(date: Date, panel: Panel, *window: int) -> Photograph:
    return Photograph(date, panel, *window)


def photograph_of(stage: Stage, date: int, panel: Panel) -> Photograph:
    rows, columns = stage.slices[date]
    unlabelled = Date(stage.dates[date].whole, stage.dates[date].chip)
    return _shared(unlabelled, panel.model_copy(update={"chip": 0}), rows.start, columns.start, *stage.shape)
