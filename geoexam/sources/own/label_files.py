"""Reads the features in a user's label files."""

import logging
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import shapely
from rasterio import features as raster_features
from rasterio.io import DatasetReader
from shapely.geometry import shape

from geoexam.errors import InputError, unknown
from geoexam.geo import ground
from geoexam.geo.vectors import read_vector
from geoexam.io.tables import decimal_mark, is_missing, parse_count, parse_number
from geoexam.io.text import counted, field_name, one_line
from geoexam.prompts import Vocabulary
from geoexam.sources.own.label_themes import theme_named
from geoexam.sources.own.unseen_labels import packed_tags, unseen
from geoexam.sources.raster_files import crs_name
from geoexam.sources.snapshots import Feature

log = logging.getLogger(__name__)
_KEPT_TAGS = ("name", "height", "population", "type", "date")
_PRESENT = ("yes", "true")
"""As in OpenStreetMap's `building=yes`, these say only that the feature is what the column is called."""
_ABSENT = ("no", "false")
_PACKED_TAGS = ("tags", "other_tags", "all_tags")
_CLOSING_SHARE = 0.02
"""Of a line's length, the gap between its ends that still counts as closed."""
_LEFT_OUT = {
    "hidden": "underground, covered, gone or not yet built",
    "doubtful": "being built, in ruins or perhaps underground. Labels are not complete there",
    "open": "lines that do not close. Labels are not complete there",
}
_METRES = {"": 1, "m": 1, "metres": 1, "meters": 1, "ft": 0.3048, "feet": 0.3048}
_HEIGHT_COLUMN = re.compile(rf"height_?[(\[]?({'|'.join(_METRES)})[)\]]?")


def vector_features(path: Path, label_class: str | None, column: str | None, vocabulary: Vocabulary) -> list[Feature]:
    """Each feature's class is in `column`; where that is not given or is empty, it is `label_class`."""
    return vector_labels(path, label_class, column, vocabulary)[0]


def vector_labels(
    path: Path, label_class: str | None, column: str | None, vocabulary: Vocabulary, people_column: str | None = None
) -> tuple[list[Feature], list[shapely.Geometry]]:
    """The features, and what was left out although the image may show it."""
    frame = read_vector(path, keep_empty=True)
    if (unplaced := shapely.is_missing(shapes := frame.geometry.to_numpy()) | shapely.is_empty(shapes)).any():
        log.warning("%s: %s left out for want of a geometry.", path, counted(int(unplaced.sum()), "feature"))
    columns = {name: field_name(name) for name in frame.columns if name != frame.geometry.name}
    for named in filter(None, (column, people_column)):
        if len(frame) and field_name(named) not in columns.values():
            raise unknown("column", named, columns.values(), f"{path} has: {', '.join(map(str, columns)) or 'none'}.")
    if people_column:
        others = {name: own for name, own in columns.items() if own != "population"}
        columns = others | {name: "population" for name, own in columns.items() if own == field_name(people_column)}
    records = frame[list(columns)].to_dict("records") if columns else [{}] * len(frame)
    # Features of one file may spell a property in different cases.
    rows = [{columns[name]: value for name, value in record.items() if _text(value)} for record in records]
    decimal = decimal_mark(row["population"] for row in rows if isinstance(row.get("population"), str))
    wanted = vocabulary.canonical(label_class or "")
    found, left_out = [], defaultdict[str, list[shapely.Geometry]](list)
    for index in np.flatnonzero(~unplaced):
        row, where = rows[index], f"Feature {index + 1} of {path}"
        name = _class_of(row, column, label_class, vocabulary, where)
        if name is None:
            continue
        if (theme_named(wanted) or theme_named(name)) in (None, "map", "landmarks"):
            is_building = field_name(column) == "building" or vocabulary.counts_as(name, vocabulary["building"])
            if why := unseen(_all_tags(records[index]), is_building, wanted):
                left_out[why].append(shapes[index])
                continue
        tags = {tag: _text(row[tag]) for tag in _KEPT_TAGS if tag in row} | _height(row)
        if "population" in (wanted, name) and isinstance(row.get("population"), str):
            tags["population"] = str(parse_count(tags["population"], decimal, where))
        found += [Feature(name, part, tags) for part in _single(shapes[index])]
    if theme_named(wanted) != "map":
        found, left_out["open"] = _with_lines_closed(found)
    for reason, these in left_out.items():
        if these:
            log.warning("%s: %s left out as %s.", path, counted(len(these), "feature"), _LEFT_OUT[reason])
    return found, left_out["doubtful"] + left_out["open"]


def _all_tags(record: dict[str, object]) -> dict[str, str]:
    packed = (packed_tags(cell) for name, cell in record.items() if field_name(name) in _PACKED_TAGS)
    return {field_name(name): text for own in (*packed, record) for name, cell in own.items() if (text := _text(cell))}


def _with_lines_closed(features: list[Feature]) -> tuple[list[Feature], list[shapely.Geometry]]:
    """And the lines that do not close. A class that is mostly of those, as fences are, stays as it is."""
    areas = [one.geometry if theme_named(one.label_class) == "map" else enclosed(one.geometry) for one in features]
    lead = Counter[str]()
    for feature, area in zip(features, areas, strict=True):
        lead[feature.label_class] += -1 if area is None else 1
    kept, unclosed = [], []
    for feature, area in zip(features, areas, strict=True):
        if area is feature.geometry or lead[feature.label_class] < 0:
            kept.append(feature)
        elif area is None:
            unclosed.append(feature.geometry)
        else:
            kept.append(replace(feature, geometry=area))
    return kept, unclosed


def enclosed(geometry: shapely.Geometry) -> shapely.Geometry | None:
    """Lines as the area that they outline, as from CAD or GPS, or None if one is open. Anything else as it is."""
    if shapely.get_dimensions(geometry) != 1:
        return geometry
    rings = []
    for line in shapely.get_parts(shapely.line_merge(geometry)):
        corners = shapely.get_coordinates(line)
        if len(corners) < 4 or np.linalg.norm(corners[0] - corners[-1]) > _CLOSING_SHARE * line.length:
            return None
        rings.append(shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False))
    area = ground.polygons_of(reduce(shapely.symmetric_difference, rings, shapely.Polygon()))
    return None if area.is_empty else area


def _class_of(
    row: dict[str, object], column: str | None, default: str | None, vocabulary: Vocabulary, where: str
) -> str | None:
    """None for a feature that says it is not what the column is called."""
    label = _text(row.get(field_name(column))) if column else ""
    if label.lower() in _ABSENT:
        return None
    label = (default or column or "") if label.lower() in _PRESENT else label or default or ""
    if not vocabulary.canonical(label):
        raise InputError(f"{where} has no {column}. Fill it in, or give --class for the rest.")
    if not any(letter.isalpha() for letter in label):
        raise InputError(
            f"{where} has the class {label!r}, which cannot be used in a question. "
            "Give --class NAME alone, or a --class-column that holds names."
        )
    return vocabulary.canonical(label)


def _height(row: dict[str, object]) -> dict[str, str]:
    """The tag in metres, from `12,5`, `40 ft` or a column such as `Height (ft)`. None where it is no length."""
    for name in sorted(name for name in row if name.startswith("height")):
        column, cell = _HEIGHT_COLUMN.fullmatch(name), re.fullmatch(r"(.*\d) ?([a-z]*)", _text(row[name]).lower())
        if column and cell and (unit := cell[2] or column[1]) in _METRES:
            # A tower may be thousands of feet high, but nothing built is thousands of metres.
            is_grouped = unit in ("ft", "feet") and re.fullmatch(r"[12],\d{3}(\.\d+)?", cell[1])
            with suppress(InputError):
                return {"height": _text(parse_number(cell[1].replace(",", "" if is_grouped else ".")) * _METRES[unit])}
    return {}


def raster_objects(raster: DatasetReader, legend: dict[int, str], unknown_at: np.ndarray) -> list[Feature]:
    """Each connected patch of a value in `legend` as one object.

    One that reaches the raster's edge or unknown ground may go on beyond it, and is tagged as clipped.
    """
    values = raster.read(1)
    wanted = np.isin(values, list(legend)) & ~unknown_at
    crs, tolerance = crs_name(raster), min(raster.res)
    known = _outline_of_pixels(raster, ~unknown_at).buffer(-tolerance / 2, join_style="mitre")
    shapely.prepare(known)
    found = []
    codes = np.where(wanted, values, 0).astype(np.int32)
    for outline, code in raster_features.shapes(codes, mask=wanted, transform=raster.transform):
        tags = patch_tags(is_clipped=not known.contains(shape(outline)))
        smooth = shapely.make_valid(shape(outline).simplify(tolerance))  # Without the stairs of the pixel grid.
        found.append(Feature(legend[int(code)], ground.project(smooth, crs, ground.LONLAT), tags))
    return found


def patch_tags(is_clipped: bool) -> dict[str, str]:
    """They tell the checks that a patch of a mask may be several objects, or only part of one."""
    return {"traced": "yes"} | ({"clipped": "yes"} if is_clipped else {})


def ground_under(raster: DatasetReader, pixels: np.ndarray) -> shapely.Geometry:
    """The outline of some of a raster's pixels, in unwrapped longitude and latitude."""
    lonlat = ground.project(_outline_of_pixels(raster, pixels), crs_name(raster), ground.LONLAT)
    return ground.polygons_of(shapely.make_valid(ground.unwrap(lonlat)))


def _outline_of_pixels(raster: DatasetReader, pixels: np.ndarray) -> shapely.Geometry:
    patches = raster_features.shapes(pixels.astype(np.uint8), mask=pixels, transform=raster.transform)
    return shapely.union_all(shapely.make_valid([shape(outline) for outline, _ in patches]))


def _text(value: object) -> str:
    import pandas as pd

    if isinstance(value, dict | list | np.ndarray) or pd.isna(value):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = one_line(text)
    return "" if is_missing(text) else text


def _single(geometry: shapely.Geometry) -> list[shapely.Geometry]:
    """A multipoint is several objects. A multipolygon is one object in several parts."""
    if geometry.geom_type == "MultiPoint":
        return list(shapely.get_parts(geometry))
    return [ground.polygons_of(geometry) if geometry.area > 0 else geometry]
