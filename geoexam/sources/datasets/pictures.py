"""Reads a data set's image, with its position if it has one, and writes rasters on its grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp

from geoexam.errors import InputError
from geoexam.geo import bands
from geoexam.sources.datasets.orientation import shown_to_stored, turn_of, turned
from geoexam.sources.new_rasters import new_raster
from geoexam.sources.own.imagery import ImageryOptions, roles_of
from geoexam.sources.raster_files import crs_name, mask_reader, open_picture, open_raster, require_fits_memory
from geoexam.store import digest


@dataclass(frozen=True)
class Position:
    crs: str
    transform: Affine


@dataclass(frozen=True)
class Picture:
    values: np.ndarray
    """Bands, rows, columns."""
    roles: tuple[str, ...]
    valid: np.ndarray | None
    nodata: float | None
    position: Position | None
    is_turned: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[2], self.values.shape[1]


def read_picture(
    path: Path,
    nir: Path | None,
    given: Sequence[str] | None,
    usual: Sequence[str] | None,
    labelled_at: tuple[int, int] | None = None,
) -> Picture:
    """`given` are the user's names for its bands, and `usual` the layout's, which may be more than it has.

    It is turned as its EXIF orientation says, unless it was `labelled_at` a size that only fits it as it is stored.
    """
    with open_picture(path) as raster:
        require_fits_memory(raster)
        is_grey = raster.count == 1 and raster.colorinterp[0] != ColorInterp.palette
        names = given or (usual[: raster.count] if usual else ["pan"] if is_grey else None)
        roles = roles_of(raster, ImageryOptions(bands=names))
        used = [index for index, role in enumerate(roles, start=1) if role != bands.SKIP]
        read_mask = mask_reader(raster, used)
        values, valid, nodata = raster.read(used), read_mask() > 0 if read_mask else None, raster.nodata
        is_placed = bool(raster.crs and (raster.crs.is_geographic or raster.crs.is_projected))
        is_placed &= not raster.transform.is_identity
        turn, stored = turn_of(raster), (raster.width, raster.height)
    turn = "" if "t" in turn and labelled_at == stored != stored[::-1] else turn
    values, valid = turned(values, turn), None if valid is None else turned(valid, turn)
    roles = [role for role in roles if role != bands.SKIP]
    if nir and "nir" not in roles:
        extra = read_band(nir, path, values.shape[1:])
        if extra.dtype != values.dtype:
            raise InputError(f"{nir} holds {extra.dtype} and its image {values.dtype}. Save them alike.")
        values, roles = np.concatenate([values, extra.data[None]]), [*roles, "nir"]
    return Picture(values, tuple(roles), valid, nodata, _position(path, turn) if is_placed else None, bool(turn))


def _position(path: Path, turn: str) -> Position:
    with open_raster(path) as raster:
        return Position(crs_name(raster), raster.transform * shown_to_stored(turn, raster.width, raster.height))


def read_band(path: Path, image: Path, shape: tuple[int, ...]) -> np.ma.MaskedArray:
    with open_picture(path) as raster:
        turn = turn_of(raster)
        size = (raster.height, raster.width) if "t" in turn else (raster.width, raster.height)
        require_same_size(path, size, image, (shape[1], shape[0]))
        return np.ma.asarray(turned(raster.read(1, masked=True), turn))


def require_same_size(path: Path, size: tuple[int, int], image: Path, image_size: tuple[int, int]) -> None:
    if size != image_size:
        raise InputError(
            f"{path} is for {size[0]} x {size[1]} pixels, but {image} has {image_size[0]} x {image_size[1]}. "
            "Correct it, or move it out of the data set."
        )


def write_raster(
    folder: Path, values: np.ndarray, position: Position, nodata: float | None, valid: np.ndarray | None = None
) -> str:
    """Returns the hash of the content, which names the file."""
    count, height, width = values.shape
    mask = b"" if valid is None else valid.tobytes()
    name = digest(values.tobytes(), mask, values.shape, values.dtype.name, position.crs, tuple(position.transform))
    profile = {"width": width, "height": height, "count": count, "dtype": values.dtype, "nodata": nodata}
    profile |= {"crs": position.crs, "transform": position.transform, "photometric": "minisblack"}
    profile |= {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), new_raster(folder / f"{name}.tif", **profile) as copy:
        copy.write(values)
        if valid is not None:
            copy.write_mask(valid)
    return name
