"""The page that shows each match side by side. It holds a training set's pixels, so it stays out of releases."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from geoexam.geo import ground
from geoexam.qc.leakage.compare import LeakageComparison, Match
from geoexam.qc.leakage.features import fitted
from geoexam.qc.leakage.index import Copy
from geoexam.qc.leakage.training_images import chip_picture
from geoexam.records import Chip, Question, Single
from geoexam.store import write_atomic

_TEMPLATES = Path(__file__).parent / "templates"
_MOST_SHOWN = 5000
_VIEW_CHIPS = 3


def write_page(target: Path, title: str, comparison: LeakageComparison, asked: Iterable[Question | Single]) -> None:
    uses: dict[Chip, list[str]] = defaultdict(list)
    for one in asked:
        for chip in one.provenance.chips:
            uses[chip].append(f"{one.task} {one.id}" if isinstance(one, Question) else f"unworded, {one.city}")
    matches = [(chip, match) for chip in uses for match in comparison.chips[chip]]
    matches.sort(key=lambda pair: pair[1].by != "pixels")
    plain = [chip for chip in uses if chip in comparison.plain]
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("leakage.html").render(
        title=title,
        sets=comparison.sets,
        chips=len(uses),
        total=len(matches),
        matches=[_shown(comparison, chip, match) | {"uses": uses[chip]} for chip, match in matches[:_MOST_SHOWN]],
        plain_total=len(plain),
        plain=[{"chip": chip, "picture": _thumbnail(comparison, chip)} for chip in plain[:_MOST_SHOWN]],
    )
    write_atomic(target, page.encode(errors="replace"))


def _shown(comparison: LeakageComparison, chip: Chip, match: Match) -> dict[str, Any]:
    shown: dict[str, Any] = {"chip": chip, "match": match, "picture": _thumbnail(comparison, chip)}
    if match.found:
        jpeg = comparison.index(match.training_set).picture(match.found)
        height, width = np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)).shape
        return shown | {"theirs": _inline(jpeg), "size": (width, height), "matrix": _upright(match.found)}
    assert match.overlap
    # Degrees are square enough over a few chips, once both are scaled by the chip's own sides.
    patch = ground.footprint(chip.bounds, chip.crs)
    west, south, east, north = patch.bounds
    centre, sides = np.array([west + east, south + north]) / 2, np.array([east - west, south - north]) * _VIEW_CHIPS
    own, theirs = shapely.transform(
        [patch, shapely.from_wkb(match.overlap.wkb)], lambda xy: (xy - centre) / sides * 100 + 50
    )
    near = shapely.get_parts(
        shapely.get_parts(shapely.make_valid(theirs.buffer(0.5, 2)).intersection(shapely.box(-5, -5, 105, 105)))
    )
    areas = [_points(part.exterior.coords) for part in near if part.area]
    return shown | {"outline": _points(own.exterior.coords), "areas": areas}


def _upright(copy: Copy) -> str:
    """The SVG transform that turns the training image as the chip is, with the chip from 0 to 100."""
    left, right = (100, 0) if copy.mirrored else (0, 100)
    corners = np.column_stack([copy.corners, np.ones(4)])
    return _points(np.linalg.lstsq(corners, np.array([[left, 0], [right, 0], [right, 100], [left, 100]]))[0], 3)


def _points(corners: Iterable[Any], digits: int = 1) -> str:
    return " ".join(f"{x:.{digits}f},{y:.{digits}f}" for x, y in corners)


def _thumbnail(comparison: LeakageComparison, chip: Chip) -> str:
    picture = fitted(chip_picture(chip, comparison.locate(chip.pixels)))
    return _inline(cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes())


def _inline(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
