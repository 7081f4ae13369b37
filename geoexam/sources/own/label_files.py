"""Reads the features in a user's label files."""

import logging
import re
from contextlib import suppress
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
from geoexam.sources.raster_files import crs_name
from geoexam.sources.snapshots import Feature

log = logging.getLogger(__name__)
_KEPT_TAGS = ("name", "height", "population", "type", "date")
_PRESENT = ("yes", "true")
"""As in OpenStreetMap's `building=yes`, these say only that the feature is what the column is called."""
_ABSENT = ("no", "false")
_METRES = {"": 1, "m": 1, "metres": 1, "meters": 1, "ft": 0.3048, "feet": 0.3048}
_HEIGHT_COLUMN = re.compile(rf"height_?[(\[]?({'|'.join(_METRES)})[)\]]?")


def vector_features(path: Path, label_class: str | None, column: str | None, vocabulary: Vocabulary) -> list[Feature]:
    """Each feature's class is in `column`; where that is not given or is empty, it is `label_class`."""
    frame = read_vector(path, keep_empty=True)
    if (unplaced := shapely.is_missing(shapes := frame.geometry.to_numpy()) | shapely.is_empty(shapes)).any():
        log.warning("%s: %s left out for want of a geometry.", path, counted(int(unplaced.sum()), "feature"))
    columns = {name: field_name(name) for name in frame.columns if name != frame.geometry.name}
    if column and len(frame) and field_name(column) not in columns.values():
        raise unknown("column", column, columns.values(), f"{path} has: {', '.join(map(str, columns)) or 'none'}.")
    records = frame[list(columns)].to_dict("records") if columns else [{}] * len(frame)
    # Features of one file may spell a property in different cases.
    rows = [{columns[name]: value for name, value in record.items() if _text(value)} for record in records]
    decimal = decimal_mark(row["population"] for row in rows if isinstance(row.get("population"), str))
    counts_people = vocabulary.canonical(label_class or "") == "population"
    found = []
    for index in np.flatnonzero(~unplaced):
        row, where = rows[index], f"Feature {index + 1} of {path}"
        name = _class_of(row, column, label_class, vocabulary, where)
        if name is None:
            continue
        tags = {tag: _text(row[tag]) for tag in _KEPT_TAGS if tag in row} | _height(row)
        if (counts_people or name == "population") and isinstance(row.get("population"), str):
            tags["population"] = str(parse_count(tags["population"], decimal, where))
        found += [Feature(name, part, tags) for part in _single(shapes[index])]
    return found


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
