"""The few numbers that a solver reads from a part of a question's images."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from geoexam.answers.items import Benchmark, Item
from geoexam.qc.audit.partial_images import (
    Arrangement,
    ShownImage,
    arrangement_for,
    arrangements_in,
    read_picture,
    thumbnail,
)

OF_MARKS = ("marks_place", "marks_size", "marks_shape")
OF_A_DATE = ("first_date", "last_date")
THUMBNAIL = "thumbnail"
DATE_PX = 128
_THREADS, _AT_A_TIME = 4, 16
_QUARTERS = [(x, y, x + 0.5, y + 0.5) for y in (0, 0.5) for x in (0, 0.5)]


@dataclass(frozen=True, eq=False)
class Seen:
    whole: np.ndarray
    places: np.ndarray
    """A row for each named mark."""


@dataclass(frozen=True, eq=False)
class Glimpse:
    arrangement: Arrangement
    seen: dict[str, Seen]
    """By solver."""


def glimpse(arrangement: Arrangement, marked: ShownImage | None, panes: Sequence[np.ndarray]) -> Glimpse:
    """Of the marks on one picture, and of the first and last of `panes`. Either may be left out."""
    inks = marked.inks() if marked else [None] * 3
    seen = {name: Seen(row, np.zeros((0, 0))) for name, row in zip(OF_MARKS, _of_marks(inks), strict=True)}
    ends = [cv2.resize(pane, (DATE_PX,) * 2, interpolation=cv2.INTER_AREA) for pane in (*panes[:1], *panes[1:][-1:])]
    if ends:
        small = [_of_ground(thumbnail(pane), arrangement) for pane in ends]
        first, last = small[0], small[-1]
        seen[THUMBNAIL] = Seen(np.hstack([first.whole, last.whole]), np.hstack([first.places, last.places]))
    if ends and arrangement.shows_dates:
        seen |= {name: _of_ground(pane, arrangement) for name, pane in zip(OF_A_DATE, ends, strict=True)}
    return Glimpse(arrangement, seen)


def _of_marks(inks: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """Place, size and shape: of each ink, and then of the first against the second."""
    places, sizes, shapes = np.zeros((4, 4)), np.zeros((4, 4)), np.zeros((4, 5))
    drawn = [(number, ink) for number, ink in enumerate(inks) if ink is not None]
    for number, ink in drawn:
        points = cv2.findNonZero(ink)
        left, top, width, height = cv2.boundingRect(points)
        hull, moments = cv2.convexHull(points), cv2.moments(ink, binaryImage=True)
        short, long = np.add(sorted(cv2.minAreaRect(hull)[1]), 1)
        area, aspect = cv2.contourArea(hull) + 1, np.log(width / height)
        slant = moments["mu11"] / (np.sqrt(moments["mu20"] * moments["mu02"]) + 1)
        places[number] = np.divide([left, top, left + width, top + height], ink.shape[::-1] * 2)
        sizes[number] = np.log([area, long, len(points), cv2.connectedComponents(ink)[0]])
        shapes[number] = aspect, abs(aspect), np.log(long / short), slant, area / (width * height)
    if len(drawn) > 1:
        (one, _), (other, _) = drawn[:2]
        apart = (places[one] - places[other]).reshape(2, 2).mean(axis=0)
        places[-1] = np.tile(apart / (np.hypot(*apart) + 1e-6), 2)
        sizes[-1], shapes[-1] = sizes[one] - sizes[other], shapes[one] - shapes[other]
    return [rows.ravel().astype(np.float32) for rows in (places, sizes, shapes)]


def _of_ground(rgb: np.ndarray, arrangement: Arrangement) -> Seen:
    """Colour and texture: of the whole, of each quarter against it, and under each mark."""
    red, green, blue = cv2.split(rgb.astype(np.float32) / 255)
    grey = (red + green + blue) / 3
    hues = [(one - other) / (one + other + 0.1) for one, other in ((red, green), (green, blue))]
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    planes = cv2.merge([red, green, blue, *hues, spread, np.abs(cv2.Laplacian(grey, cv2.CV_32F))])
    boxes = np.array([*_QUARTERS, *arrangement.places.values()]) * len(rgb)
    left, top = np.clip(np.rint(boxes[:, :2]), 0, len(rgb) - 1).astype(int).T
    right, bottom = np.clip(np.rint(boxes[:, 2:]), np.transpose([left, top]) + 1, len(rgb)).astype(int).T
    sums = cv2.integral(planes, sdepth=cv2.CV_64F)
    under = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    quarters, places = np.split(under / ((right - left) * (bottom - top))[:, None], [len(_QUARTERS)])
    mean, deviation = (figures.ravel() for figures in cv2.meanStdDev(planes))
    marked = places.mean(axis=0) if len(places) else mean
    whole = np.hstack([mean, deviation, marked, *(quarters - mean)])
    return Seen(whole.astype(np.float32), np.hstack([places, places - marked]).astype(np.float32))


def glimpses_of(benchmark: Benchmark) -> dict[str, Glimpse]:
    """By id, of the questions whose images can all be read."""
    arrangements = arrangements_in(benchmark)

    def of(item: Item, contents: Sequence[bytes]) -> tuple[str, Glimpse | None]:
        pictures = [picture for picture in map(read_picture, contents) if picture]
        if not pictures or len(pictures) < max(len(contents), len(item.images)):
            return item.id, None
        arrangement = arrangement_for(item, arrangements, [picture.rgb.shape for picture in pictures])
        return item.id, glimpse(
            arrangement, pictures[0], [pane.cut(pictures[pane.image].rgb) for pane in arrangement.panes]
        )

    found: dict[str, Glimpse | None] = {}
    waiting: Iterable[tuple[Item, list[bytes]]] = benchmark.image_contents()
    with ThreadPoolExecutor(_THREADS) as pool:
        while some := list(islice(waiting, _AT_A_TIME)):
            found.update(pool.map(lambda pair: of(*pair), some))
    return {id: one for id, one in found.items() if one}
