"""The one reader: fills mosaics from their scenes, wherever they lie and whatever their grid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial, reduce

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.warp import reproject, transform_bounds
from rasterio.windows import Window

from geoexam.geo import bands, ground, quality
from geoexam.geo.chips import WARNING_FILTERS
from geoexam.records import Band, Scene
from geoexam.sources.mosaic.planning import MosaicPlan
from geoexam.sources.mosaic.scene_files import SceneFiles

QUALITY_DECODERS = {
    "scl": quality.from_scl,
    "qa_pixel": quality.from_qa_pixel,
    "pixel_qa": quality.from_pixel_qa,
    "bqa": quality.from_bqa,
    "bqa_precollection": quality.from_bqa_precollection,
}
_KERNEL_PX = 3
_MAX_OVERLAP = 0.2
"""Scenes that overlap less than this are read together, since one will not make the other needless."""
_THREADS = ThreadPoolExecutor(8, "file")
"""Kept between reads, since each new thread opens PROJ's database."""


@dataclass(frozen=True)
class Pixels:
    values: np.ndarray
    """Stored numbers, as bands, rows, columns."""
    quality: np.ndarray
    origin: np.ndarray
    """For each pixel, the index of the scene that it came from."""
    resampled: bool


@dataclass(frozen=True)
class _Piece:
    """The part of a mosaic that one file covers."""

    where: tuple[slice, slice]
    values: np.ndarray
    valid: np.ndarray
    resampled: bool


def read_mosaics(plans: Sequence[MosaicPlan], files: SceneFiles) -> list[Pixels]:
    """Each pixel comes, with all its bands, from the first scene that has data there.

    Mosaics may be scattered chips: a block that several need is fetched and decoded once. All are held in memory.
    """
    fillings = [_Filling(plan) for plan in plans]
    while waves := [wave for filling in fillings if (wave := filling.next_wave())]:
        _read_waves(waves, files)
        list(_THREADS.map(_Wave.merge, waves))
    return list(_THREADS.map(_Filling.finish, fillings))


class _Filling:
    """A mosaic that is being filled."""

    def __init__(self, plan: MosaicPlan) -> None:
        self.plan, self.scenes_read, self.resampled = plan, 0, False
        self.values: np.ndarray | None = None
        self.codes = np.full((plan.height, plan.width), quality.NO_DATA, np.uint8)
        self.origin = np.zeros(self.codes.shape, np.uint16)

    def next_wave(self) -> "_Wave | None":
        plan, first = self.plan, self.scenes_read
        if first == len(plan.scenes) or not (gaps := self.codes == quality.NO_DATA).any():
            return None
        self.scenes_read += _side_by_side(plan.scenes[first:])
        (top, bottom), (left, right) = (np.flatnonzero(gaps.any(axis))[[0, -1]].tolist() for axis in (1, 0))
        corner = {"left": plan.left + left * plan.gsd_m, "top": plan.top - top * plan.gsd_m}
        part = plan.model_copy(update={**corner, "width": right + 1 - left, "height": bottom + 1 - top})
        return _Wave(self, part, (top, left), {number: {} for number in range(first, self.scenes_read)})

    def add(self, number: int, stack: np.ndarray, codes: np.ndarray, where: tuple[slice, slice]) -> bool:
        """Returns whether the scene filled any gap."""
        fill = (self.codes[where] == quality.NO_DATA) & (codes != quality.NO_DATA)
        if self.values is None and fill.shape == self.codes.shape and fill.all():
            self.values, self.codes = stack, codes
            if number:
                self.origin[:] = number
            return True
        if self.values is None:
            self.values = np.zeros((len(stack), *self.codes.shape), stack.dtype)
        self.values = self.values.astype(np.promote_types(self.values.dtype, stack.dtype), copy=False)
        np.copyto(self.values[:, where[0], where[1]], stack, where=fill)
        np.copyto(self.codes[where], codes, where=fill)
        np.copyto(self.origin[where], number, where=fill)
        return bool(fill.any())

    def finish(self) -> Pixels:
        values = np.zeros((len(self.plan.roles), *self.codes.shape), np.uint8) if self.values is None else self.values
        self.codes[quality.untagged_fill(values, self.codes)] = quality.NO_DATA
        return Pixels(values, self.codes, self.origin, self.resampled)


@dataclass(frozen=True)
class _Wave:
    """Scenes that are read at once for the part of a mosaic that has gaps."""

    filling: _Filling
    part: MosaicPlan
    corner: tuple[int, int]
    pieces: dict[int, dict[str, _Piece]]
    """By scene number and role."""

    def merge(self) -> None:
        """Takes the scenes in their own order, whichever was read first."""
        for number in sorted(self.pieces):
            pieces, roles = self.pieces.pop(number), self.part.roles
            if len(pieces) < len(self.part.scenes[number].bands):  # A file misses the mosaic.
                continue
            where = _shared([piece.where for piece in pieces.values()])
            stack = np.stack([_crop(pieces[role].values, pieces[role].where, where) for role in roles])
            rows, columns = (
                slice(axis.start + by, axis.stop + by) for axis, by in zip(where, self.corner, strict=True)
            )
            if self.filling.add(number, stack, _quality(stack, pieces, where), (rows, columns)):
                self.filling.resampled |= any(pieces[role].resampled for role in roles)


def _side_by_side(scenes: Sequence[Scene]) -> int:
    """How many of the first scenes hardly overlap."""
    if len(scenes) == 1:
        return 1
    outlines = np.array([ground.area_of(scene.footprint) for scene in scenes])
    later, earlier = shapely.STRtree(outlines).query(outlines)
    later, earlier = later[later > earlier], earlier[later > earlier]
    shared = np.bincount(later, shapely.area(shapely.intersection(outlines[later], outlines[earlier])), len(scenes))
    return int(min(np.flatnonzero(shared > _MAX_OVERLAP * shapely.area(outlines)), default=len(scenes)))


def _read_waves(waves: list[_Wave], files: SceneFiles) -> None:
    """Opens each file once for all the mosaics that need it, and reads the files side by side."""
    needs: dict[tuple[str, tuple[tuple[str, Band], ...]], list[tuple[_Wave, int]]] = defaultdict(list)
    for wave in waves:
        for number in wave.pieces:
            by_file = defaultdict(list)
            for role, band in wave.part.scenes[number].bands.items():
                by_file[band.href, role in bands.QUALITY].append((role, band))
            for (href, _), wanted in by_file.items():
                needs[href, tuple(wanted)].append((wave, number))

    def read(href: str, wanted: dict[str, Band], users: list[tuple[_Wave, int]]) -> None:
        plans, scene = [wave.part for wave, _ in users], users[0][0].part.scenes[users[0][1]]
        indexes = [band.index for band in wanted.values()]
        with files.open(scene, href, indexes, partial(_sources, plans)) as (raster, sources):
            for (wave, number), source in zip(users, sources, strict=True):
                if source is not None and (piece := _read_piece(raster, wanted, wave.part, source)):
                    for role, values in zip(wanted, piece.values, strict=True):
                        wave.pieces[number][role] = _Piece(piece.where, values, piece.valid, piece.resampled)

    list(_THREADS.map(lambda need: read(need[0], dict(need[1]), needs[need]), needs))


def _sources(plans: list[MosaicPlan], raster: DatasetReader) -> list[Window | None]:
    """The window of a raster that each mosaic needs."""
    windows = []
    for plan in plans:
        if (corner := _aligned_corner(raster, plan)) is None:
            needed = transform_bounds(plan.crs, raster.crs, *plan.bounds)
            windows.append(_window(needed, raster.transform, raster.shape, _KERNEL_PX))
            continue
        column, row = (max(0, offset) for offset in corner)
        width = min(raster.width, corner[0] + plan.width) - column
        height = min(raster.height, corner[1] + plan.height) - row
        windows.append(Window(column, row, width, height) if width > 0 and height > 0 else None)
    return windows


def _aligned_corner(raster: DatasetReader, plan: MosaicPlan) -> tuple[int, int] | None:
    """The column and row of the mosaic's corner in a raster whose pixels are the mosaic's own."""
    grid, gsd = raster.transform, plan.gsd_m
    column, row = (plan.left - grid.c) / gsd, (grid.f - plan.top) / gsd
    errors = (grid.a / gsd - 1, grid.e / gsd + 1, grid.b / gsd, grid.d / gsd, column - round(column), row - round(row))
    is_aligned = max(map(abs, errors)) < 1e-6 and _is_same_crs(raster.crs.wkt, plan.crs)
    return (round(column), round(row)) if is_aligned else None


@cache
def _is_same_crs(one: str, other: str) -> bool:
    return bool(CRS.from_user_input(one) == CRS.from_user_input(other))


def _read_piece(raster: DatasetReader, wanted: dict[str, Band], plan: MosaicPlan, source: Window) -> _Piece | None:
    values = raster.read([band.index for band in wanted.values()], window=source)
    valid = _valid(raster, list(wanted.values()), values, source)
    if (corner := _aligned_corner(raster, plan)) is not None:
        target = Window(source.col_off - corner[0], source.row_off - corner[1], source.width, source.height)
        return _Piece(target.toslices(), values, valid, resampled=False)
    placed = raster.window_transform(source)
    corners = [placed * (column, row) for column in (0, source.width) for row in (0, source.height)]
    covered = transform_bounds(raster.crs, plan.crs, *np.min(corners, axis=0), *np.max(corners, axis=0))
    if (target := _window(covered, plan.transform, (plan.height, plan.width), 0)) is None:
        return None
    is_quality = wanted.keys() <= set(bands.QUALITY)
    if is_quality and placed.b == placed.d == 0 and _is_same_crs(raster.crs.wkt, plan.crs):
        return _nearest(values, valid, ~placed * plan.transform, target)
    working = np.result_type(values.dtype, np.float32)
    warped = np.full((len(values), target.height, target.width), np.nan, working)
    is_whole = valid.all()
    # Told of no gaps, GDAL takes a kernel that is four times as fast.
    gaps = {"init_dest_nodata": False} if is_whole else {"src_nodata": np.nan, "dst_nodata": np.nan}
    floats = (values if is_whole else np.where(valid, values, np.nan)).astype(working)
    with WARNING_FILTERS:  # `reproject` swaps them.
        reproject(
            floats,
            warped,
            src_transform=placed,
            src_crs=raster.crs,
            dst_transform=plan.transform * Affine.translation(target.col_off, target.row_off),
            dst_crs=plan.crs,
            resampling=Resampling.nearest if is_quality else Resampling.cubic,
            **gaps,
        )
    valid = np.asarray(np.isfinite(warped).all(axis=0))
    warped[:, ~valid] = 0
    if values.dtype.kind != "f":
        limits = np.iinfo(values.dtype)
        warped = np.clip(np.rint(warped), limits.min, limits.max)
    return _Piece(target.toslices(), warped.astype(values.dtype), valid, resampled=True)


def _nearest(values: np.ndarray, valid: np.ndarray, to_source: Affine, target: Window) -> _Piece:
    """Between grids with the same axes, as Sentinel-2's of 20 m and 10 m are, this is many times as fast as a warp."""
    rows, columns = (np.arange(*span) + 0.5 for span in target.toranges())
    for axis, places in ((-2, to_source.e * rows + to_source.f), (-1, to_source.a * columns + to_source.c)):
        indexes = np.floor(places + 1e-9).astype(int)
        outside = (indexes < 0) | (indexes >= valid.shape[axis])
        values, valid = values.take(indexes, axis, mode="clip"), valid.take(indexes, axis, mode="clip")
        np.moveaxis(valid, axis, 0)[outside] = False
    return _Piece(target.toslices(), values, valid, resampled=True)


def _valid(raster: DatasetReader, wanted: list[Band], values: np.ndarray, window: Window) -> np.ndarray:
    measured = [
        _is_measured(plane, raster.nodatavals[band.index - 1] if band.nodata is None else band.nodata)
        for band, plane in zip(wanted, values, strict=True)
    ]
    # In 8-bit imagery, one band of a deep shadow or a bright roof often equals the no-data value.
    valid = reduce(np.logical_or if values.dtype == np.uint8 else np.logical_and, measured)
    # Alpha is left alone: NAIP tags its near infrared as alpha.
    if raster.mask_flag_enums[wanted[0].index - 1] == [MaskFlags.per_dataset]:
        valid &= raster.read_masks(wanted[0].index, window=window) > 0
    return np.asarray(valid)


def _is_measured(plane: np.ndarray, nodata: float | None) -> np.ndarray:
    if plane.dtype.kind == "f":
        return np.asarray(np.isfinite(plane) if nodata is None else np.isfinite(plane) & (plane != nodata))
    if nodata is None or not float(nodata).is_integer():
        return np.ones(plane.shape, bool)
    return np.asarray(plane != int(nodata))  # Against a float, numpy would first convert every pixel.


def _quality(stack: np.ndarray, pieces: dict[str, _Piece], where: tuple[slice, slice]) -> np.ndarray:
    codes = np.full(stack.shape[1:], quality.CLEAR, np.uint8)
    for role, decode in QUALITY_DECODERS.items():
        if role in pieces:
            codes = decode(_crop(pieces[role].values, pieces[role].where, where))
    for piece in pieces.values():
        if not (valid := _crop(piece.valid, piece.where, where)).all():
            codes[~valid] = quality.NO_DATA
    return codes


def _window(bounds: tuple[float, ...], transform: Affine, shape: tuple[int, int], margin: int) -> Window | None:
    """The whole pixels of a grid that `bounds` touch."""
    left, bottom, right, top = bounds
    if right < left:  # Degrees, across the antimeridian: the grid lies on one side of it.
        left, right = (left, right + 360) if transform.c > 0 else (left - 360, right)
    columns, rows = np.array([~transform * (x, y) for x in (left, right) for y in (bottom, top)]).round(2).T
    column, row = max(0, math.floor(columns.min()) - margin), max(0, math.floor(rows.min()) - margin)
    width = min(shape[1], math.ceil(columns.max()) + margin) - column
    height = min(shape[0], math.ceil(rows.max()) + margin) - row
    return Window(column, row, width, height) if width > 0 and height > 0 else None


def _shared(wheres: list[tuple[slice, slice]]) -> tuple[slice, slice]:
    rows, columns = (
        slice(start := max(part.start for part in axis), max(start, min(part.stop for part in axis)))
        for axis in zip(*wheres, strict=True)
    )
    return rows, columns


def _crop(array: np.ndarray, held: tuple[slice, slice], wanted: tuple[slice, slice]) -> np.ndarray:
    rows, columns = (slice(w.start - h.start, w.stop - h.start) for h, w in zip(held, wanted, strict=True))
    return array[rows, columns]
