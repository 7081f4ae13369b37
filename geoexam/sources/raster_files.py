"""Opens and copies the raster files that a user brings."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geoexam.errors import InputError
from geoexam.geo import bands, ground
from geoexam.io import limits
from geoexam.io.text import require_file
from geoexam.sources.mosaic.tiff_layout import SIGNATURES
from geoexam.sources.new_rasters import new_raster

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img", ".png", ".jpg", ".jpeg")
_COPY_PX = 2048
_PLAIN_DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "BMP"]
_PLAIN_SUFFIXES = (".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".bmp")


def open_plain(path: Path) -> DatasetReader:
    """A raster that holds its own pixels. GDAL goes by content, and would follow a VRT under any name, anywhere."""
    with rasterio.Env():
        raster = DatasetReader(path.absolute(), driver=_PLAIN_DRIVERS)
        try:
            if raster.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                raise RasterioIOError("it takes its overviews from another file")
            for sidecar in _sidecars(path):
                with sidecar.open("rb") as file:
                    if file.read(4) not in SIGNATURES:
                        raise RasterioIOError(f"{sidecar.name} beside it is not a TIFF")
                with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                    open_plain(sidecar).close()
        except BaseException:
            raster.close()
            raise
    return raster


def _sidecars(path: Path) -> list[Path]:
    """Overviews and masks, which GDAL opens unasked, in any format and letter case."""
    endings = (
        "".join(letters) for word in ("ovr", "msk") for letters in product(*zip(word, word.upper(), strict=True))
    )
    return [sidecar for ending in endings if os.path.isfile(sidecar := path.with_name(f"{path.name}.{ending}"))]  # noqa: PTH113


def require_fits_memory(raster: DatasetReader, shape: tuple[int, ...] | None = None) -> None:
    """Before a raster is read whole, or a part of this `shape` in all its bands."""
    height, width = shape or raster.shape
    size = height * width * sum(4 if name == "complex_int16" else np.dtype(name).itemsize for name in raster.dtypes)
    limits.PICTURE.require(size, f"{raster.name}, read {width:,} x {height:,} pixels at once,")


def require_readable_blocks(raster: DatasetReader) -> None:
    """GDAL decodes a whole block to give one pixel."""
    require_fits_memory(raster, max(raster.block_shapes, key=math.prod, default=(0, 0)))


@contextmanager
def open_picture(path: Path) -> Iterator[DatasetReader]:
    """A raster, with or without a position. Any failure to read it, now or in the block, is an `InputError`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            found = require_file(path)
            raster = open_plain(found) if found.suffix.lower() in _PLAIN_SUFFIXES else rasterio.open(found)
        with rasterio.Env(), raster:
            limits.RASTER.require(raster.width * raster.height, f"{path}, at {raster.width:,} x {raster.height:,},")
            require_readable_blocks(raster)
            yield raster
    except RasterioError as error:
        raise InputError(
            f"Cannot read {path} as a raster: {error.__cause__ or error}. Give a whole GeoTIFF, or a VRT called .vrt."
        ) from None


@contextmanager
def open_raster(path: Path) -> Iterator[DatasetReader]:
    """As `open_picture`, for one that has to be placed on the ground."""
    with open_picture(path) as raster:
        if not raster.crs or not (raster.crs.is_geographic or raster.crs.is_projected):
            raise InputError(
                f"{path} has no CRS, so it cannot be placed on the ground. Give it one, as with "
                "`rio edit-info --crs EPSG:CODE FILE`, or add the VRT or sidecar that places it."
            )
        if raster.transform.is_identity:
            raise InputError(f"{path} has a CRS but no position. Georeference it, as with `gdalwarp`.")
        if not np.isfinite(shapely.get_coordinates(outline := outline_of(raster))).all() or outline.bounds[3] > 91:
            raise InputError(f"The coordinates of {path} do not fit its CRS, {raster.crs}. Correct the CRS.")
        yield raster


def crs_name(raster: DatasetReader) -> str:
    code = raster.crs.to_epsg(confidence_threshold=90)
    return f"EPSG:{code}" if code else str(raster.crs.to_wkt())


def outline_of(raster: DatasetReader) -> shapely.Geometry:
    """The raster's edge in unwrapped longitude and latitude."""
    corners = [(0, 0), (raster.width, 0), (raster.width, raster.height), (0, raster.height)]
    edge = shapely.Polygon([raster.transform * corner for corner in corners])
    lonlat = ground.project(shapely.segmentize(edge, edge.length / 16), crs_name(raster), ground.LONLAT)
    spans_globe = raster.crs.is_geographic and lonlat.bounds[2] - lonlat.bounds[0] > 180
    return lonlat if spans_globe else ground.unwrap(lonlat)


def copy_bands(raster: DatasetReader, indexes: Sequence[int], target: Path, scaled: bool = False) -> str:
    """Writes some bands, unchanged, as a tiled GeoTIFF with any transparency as its mask. Returns their hash.

    If `scaled`, the copy keeps the scale and offset that the file states.
    """
    dtype = np.result_type(*(raster.dtypes[index - 1] for index in indexes))
    if dtype.kind == "c":
        raise InputError(f"{raster.name} holds complex numbers. Convert it to amplitude or power first.")
    read_mask = mask_reader(raster, indexes)
    hasher = hashlib.sha256(repr((crs_name(raster), tuple(raster.transform), raster.shape, dtype.name)).encode())
    profile = {
        **{"driver": "GTiff", "width": raster.width, "height": raster.height, "count": len(indexes), "dtype": dtype},
        **{"crs": raster.crs, "transform": raster.transform, "nodata": raster.nodatavals[indexes[0] - 1]},
        **{"tiled": True, "compress": "deflate", "zlevel": 1, "photometric": "minisblack", "bigtiff": "if_safer"},
    }
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), new_raster(target, **profile) as copy:
        calibration = [(raster.scales[index - 1], raster.offsets[index - 1]) for index in indexes]
        if scaled and set(calibration) != {(1, 0)}:
            copy.scales, copy.offsets = zip(*calibration, strict=True)
            hasher.update(repr(calibration).encode())
        for row in range(0, raster.height, _COPY_PX):
            for column in range(0, raster.width, _COPY_PX):
                window = Window(column, row, min(_COPY_PX, raster.width - column), min(_COPY_PX, raster.height - row))
                if len(set(raster.dtypes)) == 1:
                    values = raster.read(list(indexes), window=window)
                else:
                    values = np.stack([raster.read(index, window=window).astype(dtype) for index in indexes])
                copy.write(values, window=window)
                hasher.update(values.tobytes())
                if read_mask:
                    mask = read_mask(window=window) > 0
                    copy.write_mask(mask, window=window)
                    hasher.update(mask.tobytes())
    return hasher.hexdigest()[:24]


def mask_reader(raster: DatasetReader, used: Sequence[int]) -> Callable[..., np.ndarray] | None:
    """Reads the raster's transparency or mask, if it has one, which is 0 where there is no data."""
    for index, colour in enumerate(raster.colorinterp, start=1):
        # Near infrared is often tagged as alpha. Real transparency is nearly all on or off.
        if colour == ColorInterp.alpha and index not in used and is_binary(raster, index):
            return partial(raster.read, index)
    has_mask = raster.mask_flag_enums[used[0] - 1] == [MaskFlags.per_dataset]
    return partial(raster.read_masks, used[0]) if has_mask else None


def stated_roles(raster: DatasetReader) -> list[str] | None:
    """The role of each band, if their descriptions make a picture or the raster is plain 8-bit colour."""
    described = [bands.role_of(text) if text else None for text in raster.descriptions]
    if bands.can_be_shown([role for role in described if role]):
        return [role or bands.SKIP for role in described]
    if raster.dtypes[0] == "uint8" and (raster.count == 3 or (raster.count == 4 and is_binary(raster, 4))):
        tagged = [colour.name for colour in raster.colorinterp[:3]]
        return tagged if set(tagged) == set(bands.TRUE_COLOUR) else list(bands.TRUE_COLOUR)
    return None


def sample_values(path: Path, index: int) -> np.ndarray:
    """Numbers from all over a band, without no-data or the zeros that fill gaps."""
    with open_picture(path) as raster:
        values = raster.read(index, out_shape=(min(512, raster.height), min(512, raster.width)))
        return np.asarray(values[np.isfinite(values) & (values != 0) & (values != raster.nodatavals[index - 1])])


def is_binary(raster: DatasetReader, index: int) -> bool:
    sample = raster.read(index, out_shape=(min(256, raster.height), min(256, raster.width)))
    return bool(((sample == 0) | (sample == sample.max())).mean() > 0.95)
