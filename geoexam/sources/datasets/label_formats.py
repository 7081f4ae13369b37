"""Reads one image's boxes or polygons, in its pixels."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely
from shapely.affinity import scale
from shapely.errors import ShapelyError

from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io import dates
from geoexam.io.text import one_line, parse_json, read_text
from geoexam.shapes import BOX, OUTLINE_TAG, TURNED_BOX
from geoexam.sources.snapshots import Feature

_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
_FAULTS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, ShapelyError, ElementTree.ParseError)
_RUINED = ("destroyed", "un-classified")


@dataclass
class Annotations:
    objects: list[Feature] = field(default_factory=list)
    """In columns and rows of the image, and named as the file names them."""
    unsure: list[shapely.Geometry] = field(default_factory=list)
    """Where the objects cannot be taken as complete."""
    classes: set[str] = field(default_factory=set)
    """Those that were looked for, whether or not any was found."""
    size: tuple[int, int] | None = None
    date: str | None = None
    gsd_m: float | None = None
    sensor: str | None = None
    in_shares: list[Feature] = field(default_factory=list)
    """More objects, in shares of the image's width and height."""
    is_as_shown: bool = False
    """Whether they were drawn on the image as its EXIF orientation turns it, whichever way round `size` is."""


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not {form}: {detail}. Correct the file, or check --layout.") from None


def _number(value: Any) -> float:
    """A coordinate has no thousands, so a comma is a decimal one."""
    return float(value.replace(",", ".") if isinstance(value, str) else value)


def points_of(numbers: Iterable[Any]) -> np.ndarray:
    points = np.array([_number(number) for number in numbers]).reshape(-1, 2)
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a number")
    return points


def _box(name: str, corners: np.ndarray) -> Feature:
    """From two opposite corners, or from all four."""
    outline = shapely.MultiPoint(corners).envelope if len(corners) == 2 else shapely.MultiPoint(corners).convex_hull
    is_upright = outline.area >= 0.999 * outline.envelope.area
    return Feature(name, outline, {OUTLINE_TAG: BOX if is_upright else TURNED_BOX})


def _dota(path: Path, _: int) -> Annotations:
    found = Annotations()
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), start=1):
        header, words = re.fullmatch(r"([a-z ]+):(.*)", line, re.IGNORECASE), line.split()
        if header and header[1].lower() == "gsd" and re.fullmatch(r"\s*\d{0,9}[.,]?\d{1,20}", header[2]):
            found.gsd_m = float(header[2].replace(",", ".")) or None
        elif words and not header:
            with reading(path, f"DOTA text at line {number}"):
                if len(words) < 9:
                    raise ValueError("a line has eight coordinates and then a class")
                name = words[8:-1] if len(words) > 9 and words[-1].isdecimal() else words[8:]
                found.objects.append(_box(" ".join(name), points_of(words[:8])))
    return found


def _xml(path: Path, _: int) -> Annotations:
    """Pascal VOC, with DIOR's turned boxes, or FAIR1M."""
    with reading(path, "VOC or FAIR1M XML"):
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml.*?\?>", "", read_text(path)))
        for node in root.iter():
            node.tag = node.tag.rpartition("}")[2].lower()
        if root.tag != "annotation":
            raise ValueError("it does not start with <annotation>")
        size = tuple(int(_number(root.findtext(f"size/{name}") or 0)) for name in ("width", "height"))
        objects = [_xml_object(node) for node in root.iter("object")]
        return Annotations(objects, size=(size[0], size[1]) if all(size) else None)


def _xml_object(node: ElementTree.Element) -> Feature:
    name = (node.findtext("possibleresult/name") or node.findtext("name") or "").strip()
    numbers: list[str | None]
    if node.find("points") is not None:
        numbers = [number for point in node.iterfind("points/point") for number in (point.text or "").split(",")]
    elif node.find("robndbox") is not None:
        numbers = [node.findtext(f"robndbox/{axis}_{corner}") for corner in _CORNERS for axis in "xy"]
    else:
        numbers = [node.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
    if not name or not numbers or None in numbers:
        raise ValueError("an object lacks its name or a coordinate")
    return _box(name, points_of(numbers))


def _xview2(path: Path, _: int) -> Annotations:
    """Its `gsd` is that of the multispectral sensor and not of the image, so it is not used."""
    with reading(path, "an xView2 label file"):
        content = parse_json(read_text(path), path)
        about = content.get("metadata", {})
        found = Annotations(classes={"building"}, sensor=str(about["sensor"]) if about.get("sensor") else None)
        found.date = dates.parse(about["capture_date"][:10]) if about.get("capture_date") else None
        found.size = (about["width"], about["height"]) if "width" in about else None
        for entry in content["features"]["xy"]:
            outline, damage = shapely.from_wkt(entry["wkt"]), entry["properties"].get("subtype")
            if outline is None:
                raise ValueError("a feature's wkt is null")
            if damage in _RUINED:  # Whether rubble is a building is not a fair question.
                found.unsure.append(outline)
            if damage != "un-classified":
                name = "destroyed_building" if damage == "destroyed" else "building"
                found.objects.append(Feature(name, outline, {"damage": damage} if damage else {}))
        return found


@dataclass(frozen=True)
class _Coco:
    images: list[dict[str, Any]]
    classes: dict[Any, str]
    by_image: dict[Any, list[dict[str, Any]]]
    is_label_studios: bool = False


def _coco_file(path: Path) -> _Coco:
    return _parsed_coco(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _parsed_coco(path: Path, _changed: int) -> _Coco:
    with reading(path, "COCO JSON"):
        content = _named(parse_json(read_text(path), path))
        if not isinstance(content, dict) or not {"images", "annotations", "categories"} <= content.keys():
            return _Coco([], {}, {})
        by_image = defaultdict(list)
        for entry in map(_named, content["annotations"]):
            by_image[_id(entry["image_id"])].append(entry)
        classes = {_id(one["id"]): one_line(one["name"]) for one in map(_named, content["categories"])}
        is_label_studios = isinstance(about := content.get("info"), dict) and about.get("contributor") == "Label Studio"
        return _Coco(list(map(_named, content["images"])), classes, by_image, is_label_studios)


def _named(entry: Any) -> Any:
    return {name.strip().lower(): value for name, value in entry.items()} if isinstance(entry, dict) else entry


def _id(value: Any) -> str:
    """Converters write one id as 1, 1.0 and "1" in the same file."""
    return str(value).strip().removesuffix(".0")


def coco_images(path: Path) -> list[str]:
    """The files that it names; none if it is some other JSON."""
    with reading(path, "COCO JSON"):
        return [image["file_name"].replace("\\", "/").removeprefix("./") for image in _coco_file(path).images]


def _coco(path: Path, number: int) -> Annotations:
    coco = _coco_file(path)
    with reading(path, "COCO JSON"):
        image = coco.images[number]
        found = Annotations(size=(int(image["width"]), int(image["height"])) if image.get("width") else None)
        found.is_as_shown = coco.is_label_studios
        for entry in coco.by_image.get(_id(image["id"]), ()):
            shape = _coco_object(coco.classes[_id(entry["category_id"])], entry)
            if _id(entry.get("iscrowd") or 0).lower() not in ("0", "false"):
                found.unsure.append(shape.geometry)
            elif coco.is_label_studios and found.size and entry.get("segmentation"):
                # It scales polygons, but not boxes, by the size at which the image is stored.
                found.in_shares += scaled([shape], 1 / found.size[0], 1 / found.size[1])
            else:
                found.objects.append(shape)
        return found


def _coco_object(name: str, entry: dict[str, Any]) -> Feature:
    if not name:
        raise ValueError(f"category {entry['category_id']} has no name")
    parts = entry.get("segmentation")
    rings = [points_of(ring) for ring in parts if len(ring) >= 6] if isinstance(parts, list) else []
    if not rings:
        corner, extent = points_of(entry["bbox"][:4])
        return _box(name, np.array([corner, corner + extent]))
    return box_or_outline(name, rings)


def box_or_outline(name: str, rings: list[np.ndarray]) -> Feature:
    """Converters often write a box as a polygon, so four corners are never taken for an outline."""
    if len(rings) == 1 and len(np.unique(rings[0], axis=0)) <= 4:
        return _box(name, rings[0])
    polygons = shapely.make_valid([shapely.Polygon(ring) for ring in rings])
    return Feature(name, ground.polygons_of(shapely.union_all(polygons)))


def scaled(features: Iterable[Feature], across: float, down: float) -> list[Feature]:
    return [replace(one, geometry=scale(one.geometry, across, down, origin=(0, 0))) for one in features]


READERS: dict[str, Callable[[Path, int], Annotations]] = {"dota": _dota, "xml": _xml, "coco": _coco, "xview2": _xview2}
