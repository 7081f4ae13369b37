"""Reads a user's vector file, whatever its format and CRS."""

import json
import re
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError
from shapely.geometry import shape

from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.io.scratch import Scratch
from geoexam.io.tables import Row, find_column, is_missing, parse_degrees, read_table
from geoexam.io.text import decoded, one_line, parse_json, read_text, require_file

if TYPE_CHECKING:  # pandas takes 80 MB, which a worker that only writes questions does not need.
    from geopandas import GeoDataFrame

LONGITUDE = ("longitude", "lon", "lng", "long", "lon_dd", "decimal_longitude", "longitud", "längengrad", "point_x", "x")
LATITUDE = ("latitude", "lat", "lat_dd", "decimal_latitude", "latitud", "breitengrad", "point_y", "y")
WKT = ("wkt", "geometry", "geom", "the_geom", "wkt_geom")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")

_JSON_SUFFIXES = (".geojson", ".json", ".geojsonl", ".geojsons", ".jsonl", ".ndjson")
_BINARY_SUFFIXES = (".gpkg", ".shp", ".fgb")
# GDAL gets only these: some of its other formats can point at any file or address.
_SHAPEFILE_MAGIC = b"\x00\x00\x27\x0a"
_BINARY_MAGIC = (b"SQLite format 3", b"fgb", _SHAPEFILE_MAGIC)
_SIDECARS = (".dbf", ".shx", ".prj", ".cpg")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_FORMATS = "GeoJSON, GeoPackage, shapefile, FlatGeobuf or CSV"


def read_vector(path: Path, *, keep_empty: bool = False) -> "GeoDataFrame":
    """A file's features, as valid 2D geometries in longitude and latitude, cut at the antimeridian.

    A zip file or a folder may hold the file. Features with no geometry are dropped, unless `keep_empty`. A CSV's
    columns are text, named in lower case; other formats keep their own names and types.
    """
    import geopandas as gpd
    import pandas as pd

    with unpacked(path) as file:
        frame = _read(file)
    geometries = tidied(frame.geometry.to_numpy(), frame.crs, path)
    columns = pd.DataFrame(frame.drop(columns=frame.geometry.name)).reset_index(drop=True)
    result = gpd.GeoDataFrame(columns, geometry=gpd.GeoSeries(geometries, crs=ground.LONLAT))
    return result if keep_empty else result[~_absent(geometries)].reset_index(drop=True)


def tidied(geometries: np.ndarray, crs: CRS | None, path: Path) -> np.ndarray:
    """The geometries of the file `path`: valid, 2D, in longitude and latitude, and cut at the antimeridian."""
    geometries = shapely.force_2d(geometries)
    return geometries if _absent(geometries).all() else _repaired(_in_degrees(geometries, crs, path))


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or the one data file in a folder or a zip file. Errors name `path`, which the user knows."""
    found = require_file(path)
    if found.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV (UTF-8).")
    if found.is_dir():
        yield _only_dataset([file for file in found.iterdir() if file.is_file()], path)
    elif not found.is_fifo() and not _is_zip(found):
        yield found
    else:
        with Scratch("unzipped") as scratch:
            file = _drained(found, Path(scratch, "piped")) if found.is_fifo() else found
            try:
                if _is_zip(file):
                    file = _unzipped(file, Path(scratch))
                yield file
            except InputError as error:
                raise InputError(str(error).replace(str(file), str(path))) from None


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() not in TABLE_SUFFIXES and _start_of(path).startswith(b"PK")


def _drained(pipe: Path, folder: Path) -> Path:
    """A copy, since a pipe can be read only once. With no suffix, it is a table unless it starts as something else."""
    folder.mkdir()
    with pipe.open("rb") as source, (copy := folder / pipe.name).open("wb") as target:
        target.writelines(limits.UNPACKED.capped(iter(lambda: source.read(limits.MB), b""), pipe))
    if copy.suffix or _is_json(start := _start_of(copy)) or start.startswith((b"PK\x03", *_BINARY_MAGIC)):
        return copy
    return copy.rename(copy.with_suffix(".csv"))


def _is_json(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def row_geometry(row: Row) -> shapely.Geometry | None:
    """The valid 2D geometry in a table row's WKT column, or else in its longitude and latitude columns."""
    cells = (row.get(find_column(row, names) or "", "") for names in (WKT, LONGITUDE, LATITUDE))
    wkt, lon, lat = ("" if is_missing(cell) else cell for cell in cells)
    if wkt:
        geometry = shapely.force_2d(shapely.from_wkt(one_line(wkt).removeprefix("SRID=4326;"), on_invalid="fix"))
        if geometry is None and wkt.upper().startswith("SRID="):
            raise InputError(f"{row.where} is in {wkt.partition(';')[0]:.20}. Convert it to degrees (EPSG:4326).")
        if geometry is None:
            raise InputError(f"{row.where}: {wkt!r:.60} is not WKT. Write it like POINT (3.4 6.5), longitude first.")
    elif lon and lat:
        geometry = shapely.Point(parse_degrees(lon, "longitude", row.where), parse_degrees(lat, "latitude", row.where))
    elif lon or lat:
        raise InputError(f"{row.where} has no {'latitude' if lon else 'longitude'}. Give both coordinates.")
    else:
        return None
    if geometry.is_empty:
        return None
    _require_degrees(geometry.bounds, row.where)
    return _repaired(np.array([geometry]))[0]


def _require_degrees(bounds: Sequence[float], where: str) -> None:
    """Refuses west, south, east and north that cannot be degrees. Longitudes may run from 0 to 360."""
    west, south, east, north = bounds
    if -180.001 <= west <= east <= 360 and -90.001 <= south <= north <= 90.001:
        return
    x, y = max(west, east, key=abs), max(south, north, key=abs)
    if abs(x) <= 90 and abs(y) <= 180:
        raise InputError(
            f"{where} has a latitude of {y:g}, so latitude and longitude look swapped. Put longitude first."
        )
    raise InputError(
        f"{where} has coordinates such as ({x:.10g}, {y:.10g}), which cannot be degrees. "
        "Convert them to longitude and latitude (EPSG:4326), or save them as a GeoPackage with their true CRS."
    )


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4096)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check its permissions.") from None


def _read(path: Path) -> "GeoDataFrame":
    if path.suffix.lower() in _SIDECARS:
        raise InputError(f"{path} is one part of a shapefile. Name the .shp file beside it.")
    start = _start_of(path)
    if start.startswith(_BINARY_MAGIC):
        return _read_binary(path, is_shapefile=start.startswith(_SHAPEFILE_MAGIC))
    if path.suffix.lower() in _JSON_SUFFIXES or _is_json(start):
        features, geometries, crs = read_geojson(path)
        return _frame([feature["properties"] for feature in features], geometries, crs)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _read_csv(path)
    raise InputError(f"{path} is damaged, or in a format that geoexam does not read. Save it as {_FORMATS}.")


def _only_dataset(files: Iterable[Path], label: Path) -> Path:
    files = sorted(file for file in files if not file.name.startswith("."))
    # Notes and metadata often lie beside the data, as .json or .txt.
    for suffixes in ((*_BINARY_SUFFIXES, ".geojson"), _JSON_SUFFIXES, (".csv", ".tsv")):
        found = [file for file in files if file.suffix.lower() in suffixes]
        if len(found) > 1:
            names = ", ".join(file.name for file in found[:10])
            raise InputError(f"{label} holds several layers: {names}. Name one file, unzipped if need be.")
        if found:
            return found[0]
    raise InputError(f"{label} holds no vector file. Give {_FORMATS}.")


def _unzipped(path: Path, folder: Path) -> Path:
    """The one data file, with its sidecars. They get names of ours, so none can land outside `folder`."""
    try:
        with zipfile.ZipFile(path) as archive:
            limits.ZIP_MEMBERS.require(len(archive.infolist()), path)
            limits.UNPACKED.require(sum(member.file_size for member in archive.infolist()), path)
            members = {Path(one.filename.replace("\\", "/")): one for one in archive.infolist() if not one.is_dir()}
            data = _only_dataset(members, path)
            for name, member in members.items():
                if str(name).lower() in (str(data.with_suffix(one)).lower() for one in (data.suffix, *_SIDECARS)):
                    member.filename = f"layer{name.suffix.lower()}"
                    archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"Cannot unzip {path}: {error}. Zip it again, with no password.") from None
    if _start_of(file := folder / f"layer{data.suffix.lower()}").startswith(b"PK\x03"):
        raise InputError(f"{path} holds another archive. Unzip it and name the file inside.")
    return file


def _read_binary(path: Path, is_shapefile: bool) -> "GeoDataFrame":
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    parts = _shapefile_parts(path) if is_shapefile else {path.suffix.lower(): path}
    try:
        with _plainly_named(parts) as plain, warnings.catch_warnings(action="ignore"):
            layers = [name for name, kind in pyogrio.list_layers(plain) if kind]
            if len(layers) > 1:
                raise InputError(
                    f"{path} holds several layers: {', '.join(layers)}. Save the one you mean as a file of its own."
                )
            if not layers:
                raise InputError(f"{path} holds no layer with geometries. Name a file that does.")
            options = {"encoding": "ISO-8859-1"} if _is_undeclared(parts) else {}
            about = pyogrio.read_info(plain, layer=layers[0], **options)
            limits.FEATURES.require(about["features"], path)
            if is_shapefile and (options or about["encoding"] != "UTF-8"):
                return _decoded(pyogrio.read_dataframe(plain, on_invalid="fix", encoding="ISO-8859-1"), path)
            return pyogrio.read_dataframe(plain, layer=layers[0], on_invalid="fix")
    except UnicodeDecodeError:
        raise InputError(
            f"The text in {path} is not in the encoding that it declares. Correct its .cpg file."
        ) from None
    except (DataSourceError, DataLayerError, ShapelyError, ProjError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as {_FORMATS}.") from None


def _shapefile_parts(path: Path) -> dict[str, Path]:
    """By their suffix in lower case. On Windows, the parts' names may differ in case."""
    beside = [file for file in path.parent.iterdir() if file.stem.lower() == path.stem.lower()]
    beside.sort(key=lambda file: file.stem == path.stem)
    parts = {".shp": path} | {file.suffix.lower(): file for file in beside if file.suffix.lower() in _SIDECARS}
    if ".shx" not in parts:
        raise InputError(f"{path} has no .shx file. Keep a shapefile's .shp, .shx, .dbf and .prj together.")
    return parts


def _is_undeclared(parts: dict[str, Path]) -> bool:
    """Whether a shapefile names no encoding, or only the "ANSI" that most programs write whatever the text is."""
    return ".dbf" in parts and ".cpg" not in parts and _start_of(parts[".dbf"])[29:30] in (b"\0", b"\x57")


@contextmanager
def _plainly_named(parts: dict[str, Path]) -> Iterator[Path]:
    """The first part, under a name by which GDAL finds them all. It takes a path with `!` or `#` for an address."""
    (suffix, first), *_ = parts.items()
    if not re.search("[!#?;:]", str(first)) and all(file == first.with_suffix(key) for key, file in parts.items()):
        yield first
        return
    with Scratch("renamed") as scratch:
        for key, file in parts.items():
            shutil.copyfile(file, Path(scratch, f"layer{key}"))
        yield Path(scratch, f"layer{suffix}")


def _decoded(frame: "GeoDataFrame", path: Path) -> "GeoDataFrame":
    """A shapefile that declares no encoding was read byte for byte, as Latin-1."""
    texts = frame.select_dtypes(["object", "string"]).columns
    cells = (*frame.columns, *frame[texts].to_numpy().flat)
    stored = list(dict.fromkeys(cell for cell in cells if isinstance(cell, str) and not cell.isascii()))
    read = decoded("\0".join(["", *stored]).encode("latin-1"), path).split("\0")[1:]
    spelled = dict(zip(stored, read, strict=True))
    in_utf8 = (cell for cell in stored if "\ufffd" not in cell.encode("latin-1").decode(errors="replace"))
    if 2 * sum(spelled[cell].encode() != cell.encode("latin-1") for cell in in_utf8) > len(stored):
        raise InputError(f"The text in {path} mixes UTF-8 with another encoding. Mend it in a GIS, and save it again.")
    columns = {name: frame[name].map(lambda cell: spelled.get(cell, cell)) for name in texts}
    return frame.assign(**columns).rename(columns=spelled)


def read_geojson(path: Path) -> tuple[list[dict[str, Any]], list[shapely.Geometry | None], CRS]:
    """The features, each with its `properties`; their geometries as they are written; and the CRS of those.

    GDAL's driver would drop a damaged hole or part without a word, and take an unknown `crs` for degrees.
    GEOS would refuse a ring that is not closed.
    """
    document = parse_json(read_text(path), path)
    document = _members(document) if isinstance(document, dict) else {"features": document}
    listed = document.get("features", [document])
    if not isinstance(listed, list):
        raise InputError(f"{path} has no list of features. Save it as a GeoJSON FeatureCollection.")
    features, geometries = [], []
    for number, given in enumerate(listed, start=1):
        try:
            feature = _members(given)
            if "geometry" not in feature and feature["type"].lower() != "feature":
                feature = {"geometry": feature, "properties": feature.get("properties")}
            geometries.append(_shape(feature["geometry"]) if feature.get("geometry") else None)
            features.append(feature | {"properties": dict(feature.get("properties") or {})})
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError, ShapelyError):
            raise InputError(
                f'Feature {number} of {path} is not GeoJSON. It needs "type": "Feature" and a geometry whose '
                "coordinates are numbers, with three corners or more in each ring. Correct or remove it."
            ) from None
    return features, geometries, _legacy_crs(document, path)


def _members(given: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in given.items()}


def _shape(geometry: dict[str, Any]) -> shapely.Geometry:
    members = _members(geometry)
    if "geometries" in members:
        return shapely.GeometryCollection([_shape(part) for part in members["geometries"]])
    return shape({"type": members["type"].strip(), "coordinates": _flat(members["coordinates"])})


def _flat(coordinates: list[Any]) -> list[Any]:
    """Without heights and measures, which Shapely takes only if every position has a height and none a measure."""
    match coordinates:
        case [[list(), *_], *_]:
            return [_flat(part) for part in coordinates]
        case [list(), *_]:
            return [position if len(position) == 2 else position[:2] for position in coordinates]
    return coordinates[:2]


def _legacy_crs(document: dict[str, Any], path: Path) -> CRS:
    member = document.get("crs")
    if not member:
        return CRS(ground.LONLAT)
    try:
        if isinstance(member, str):
            return CRS(member)
        return CRS(member["properties"].get("name") or f"EPSG:{member['properties']['code']}")
    except (AttributeError, KeyError, TypeError, ProjError):
        raise InputError(
            f"{path} has an unknown crs, {json.dumps(member)[:120]}. Name it by its code, such as EPSG:32631."
        ) from None


def _read_csv(path: Path) -> "GeoDataFrame":
    rows = read_table(path, known=(*WKT, *LONGITUDE, *LATITUDE), is_named_total=_last_has_a_position)
    wkt, lon, lat = (find_column(rows[0] if rows else (), names) for names in (WKT, LONGITUDE, LATITUDE))
    if rows and not (wkt or (lon and lat)):
        raise InputError(
            f"{path} has the columns {', '.join(rows[0])}. Add a header with `lon` and `lat`, or with `wkt`."
        )
    geometries = [row_geometry(row) for row in rows]
    return _frame(
        [{name: cell for name, cell in row.items() if name != wkt} for row in rows], geometries, ground.LONLAT
    )


def _last_has_a_position(rows: list[Row]) -> bool:
    """A spreadsheet's total has none, or else the sum or the number of the coordinates above it."""
    try:
        last = row_geometry(rows[-1])
    except InputError:
        return False
    if last is None or "(" in rows[-1].get(find_column(rows[-1], WKT) or "", ""):
        return last is not None
    own, above = (shapely.get_coordinates(one) for one in (last, [row_geometry(row) for row in rows[:-1]]))
    is_sum = np.allclose(own, above.sum(axis=0), 0, 0.51 if len(above) > 1 else 1e-9)  # It may be shown rounded.
    return not (is_sum or (own == len(above)).all())


def _frame(properties: list[dict[str, Any]], geometries: list[Any], crs: Any) -> "GeoDataFrame":
    import geopandas as gpd
    import pandas as pd

    columns = pd.DataFrame(properties, index=range(len(properties))).drop(columns="geometry", errors="ignore")
    return gpd.GeoDataFrame(columns, geometry=gpd.GeoSeries(geometries, crs=crs))


def _absent(geometries: np.ndarray) -> np.ndarray:
    return shapely.is_missing(geometries) | shapely.is_empty(geometries)


def _in_degrees(geometries: np.ndarray, crs: CRS | None, path: Path) -> np.ndarray:
    if crs is None or crs.is_engineering or crs.name.lower().startswith("undefined"):
        raise InputError(f"{path} has no CRS. Assign one in a GIS and save it again; a shapefile needs its .prj file.")
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise InputError(f"{path} has coordinates that are not numbers. Remove the features with NaN or Infinity.")
    bounds = shapely.total_bounds(geometries)
    if crs.is_geographic:
        _require_degrees(bounds, str(path))
    elif np.abs(bounds[[0, 2]]).max() <= 180 and np.abs(bounds[[1, 3]]).max() <= 90:
        raise InputError(
            f"{path} is said to be in {crs.name}, but coordinates such as ({bounds[0]:g}, {bounds[1]:g}) look like "
            "degrees. Set its CRS to EPSG:4326."
        )
    try:
        if not crs.equals(ground.LONLAT, ignore_axis_order=True):
            geometries = ground.project(geometries, crs.to_wkt(), ground.LONLAT)
        if np.isfinite(shapely.get_coordinates(geometries)).all():
            return geometries
    except (ProjError, ShapelyError):
        pass
    raise InputError(f"The coordinates of {path} do not fit its CRS, {crs.name}. Assign the right CRS in a GIS.")


def _repaired(geometries: np.ndarray) -> np.ndarray:
    west, _, east, _ = shapely.bounds(geometries).T
    for index in np.flatnonzero((east > 180) | (east - west > 350)):
        sides = shapely.bounds(shapely.get_parts(geometries[index]))
        if east[index] > 180 or (sides[:, 2] - sides[:, 0] > 350).any():
            geometries[index] = _cut_at_antimeridian(geometries[index])
    invalid = ~shapely.is_valid(geometries)
    geometries[invalid] = _valid(geometries[invalid])
    return geometries


def _valid(geometry: Any) -> Any:
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def _cut_at_antimeridian(geometry: shapely.Geometry) -> shapely.Geometry:
    """Handles longitudes past 180, and outlines that jump from 179 to -179."""
    pieces = []
    for part in shapely.get_parts(geometry):
        lons = np.abs(shapely.get_coordinates(part)[:, 0])
        if len(lons) and 175 < lons.min() < 179.999999:
            part = shapely.transform(part, lambda x, y: (x % 360, y), interleaved=False)
        part = _valid(part)
        beyond = part.intersection(shapely.box(180, -91, 540, 91)) if part.bounds[2] > 180 else shapely.Point()
        sides = [
            part.intersection(shapely.box(-180, -91, 180, 91)),
            shapely.transform(beyond, lambda xy: xy - (360, 0)),
        ]
        pieces += [side for side in sides if shapely.get_dimensions(side) == shapely.get_dimensions(part)]
    return shapely.union_all(pieces)
