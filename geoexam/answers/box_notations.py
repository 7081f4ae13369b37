"""The ways in which models write a box, and what each says of its own order and scale. No key is looked at."""

import re
from functools import lru_cache
from typing import NamedTuple

from geoexam.answers.final_answer import DECLARATION, final_part
from geoexam.answers.replies import number_lists
from geoexam.settings.scoring import BoxOrder, BoxScale

_FIGURE = r"-?(?:\d{1,9}(?:\.\d*)?|\.\d+)"
_FIELD = re.compile(rf"""\b([a-z]{{1,6}}(?:_[a-z]{{1,3}})?_?\d?)["']?\s*[:=]\s*["']?({_FIGURE})""", re.I)
_FIELDS: dict[tuple[str, ...], BoxOrder] = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("minx", "miny", "maxx", "maxy"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("left", "top", "width", "height"): "xywh",
    ("x", "y", "width", "height"): "xywh",
    ("x", "y", "w", "h"): "xywh",
}
_GEOCHAT = re.compile(r"\{\s*" + rf"<({_FIGURE})>\s*" * 4 + rf"(?:\|\s*<({_FIGURE})>\s*)?\}}")
_PALIGEMMA, _PALIGEMMA_BINS = re.compile(r"<loc(\d{4})>" * 4), 1024
_FLORENCE = re.compile(r"<loc_(\d{1,3})>" * 4)
_Y_FIRST = re.compile(r"(?<![a-z])box_2d\b|\by_?(?:min|[01]),\s*x_?(?:min|[01]),\s*y", re.I)
_PERCENT = re.compile(r"(?<=\d) ?%")
_PIXELS = re.compile(r"(?<=\d) ?px\b", re.I)


class WrittenBox(NamedTuple):
    numbers: tuple[float, ...]
    """Four, or the x and y of each corner."""
    order: BoxOrder = "auto"
    scale: BoxScale = "auto"
    is_labelled: bool = False
    """Each number has its name beside it, so that no setting can put them in another order."""
    degrees: float = 0.0
    """Clockwise, about its centre."""


@lru_cache(maxsize=128)  # A reply is read again under each convention that might fit it.
def written_boxes(reply: str) -> frozenset[WrittenBox]:
    text = DECLARATION.split(final_part(reply))[-1]
    if tokens := _in_tokens(text):
        return frozenset(tokens)
    scale: BoxScale = "auto"
    if len(_PERCENT.findall(text)) >= 4:
        scale, text = 100, _PERCENT.sub("", text)
    elif len(_PIXELS.findall(text)) >= 4:
        scale, text = "pixels", _PIXELS.sub("", text)
    if labelled := _labelled(text, scale):
        return frozenset(labelled)
    order: BoxOrder = "yxyx" if _Y_FIRST.search(reply) else "auto"
    return frozenset(WrittenBox(tuple(numbers), order, scale) for numbers in number_lists(text) if len(numbers) >= 4)


def _in_tokens(text: str) -> set[WrittenBox]:
    geochat = {
        WrittenBox(tuple(map(float, edges)), scale=100, degrees=float(degrees or 0))
        for *edges, degrees in _GEOCHAT.findall(text)
    }
    paligemma = {
        WrittenBox(tuple(int(edge) / _PALIGEMMA_BINS for edge in edges), "yxyx", 1)
        for edges in _PALIGEMMA.findall(text)
    }
    florence = {WrittenBox(tuple(map(float, edges)), scale=1000) for edges in _FLORENCE.findall(text)}
    return geochat | paligemma | florence


def _labelled(text: str, scale: BoxScale) -> set[WrittenBox]:
    values: dict[str, list[float]] = {}
    for name, figure in _FIELD.findall(text):
        values.setdefault(name.lower().replace("_", ""), []).append(float(figure))
    names = next((names for names in _FIELDS if values.keys() >= set(names)), None)
    if names is None or "x3" in values:  # With a third corner, x1 to y2 are one side of the box.
        return set()
    boxes = zip(*(values[name] for name in names), strict=False)
    return {WrittenBox(numbers, _FIELDS[names], scale, is_labelled=True) for numbers in boxes}
