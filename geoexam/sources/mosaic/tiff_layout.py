"""Where a TIFF file keeps its directories and its blocks. GDAL does all the decoding."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from geoexam.io import limits

Span = tuple[int, int]
"""The first byte, and the one after the last."""
Read = Callable[[Sequence[Span]], list[bytes]]

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUBFILE, _WIDTH, _HEIGHT, _SAMPLES, _PLANAR = 254, 256, 257, 277, 284
_STRIP_OFFSETS, _STRIP_ROWS, _STRIP_SIZES = 273, 278, 279
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_SIZES = 322, 323, 324, 325
_MASK, _BY_BAND = 4, 2
_TYPE_BYTES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
_UNSIGNED = (3, 4, 16)
_MAX_DIRECTORIES = 200


@dataclass(frozen=True)
class Image:
    """Offsets and sizes are by plane, row and column of blocks."""

    block_width: int
    block_height: int
    offsets: np.ndarray
    sizes: np.ndarray

    def spans(self, indexes: Sequence[int], window: Window) -> list[Span]:
        """The blocks that hold these bands, counted from 1, in a window."""
        planes = [index - 1 for index in indexes if index <= len(self.offsets)] if len(self.offsets) > 1 else [0]
        rows, columns = (
            slice(axis.start // step, -(-axis.stop // step))
            for axis, step in zip(window.toslices(), (self.block_height, self.block_width), strict=True)
        )
        offsets, sizes = (array[planes, rows, columns].ravel().tolist() for array in (self.offsets, self.sizes))
        return [(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True) if size]


def full_size_images(read: Read) -> list[Image]:
    """The image, then its mask if it has one. Reads every byte that GDAL needs to open the file."""
    first, *others = _directories(read)
    masks = [tags for tags in others if _SUBFILE in tags and tags[_SUBFILE][0] == _MASK]
    return [_image(tags) for tags in (first, *masks)]


def _directories(read: Read) -> Iterator[dict[int, np.ndarray]]:
    (head,) = read([(0, 16)])
    order, is_big = "<" if head[:2] == b"II" else ">", b"+" in head[2:4]
    pointer, counter = (struct.Struct(order + code) for code in ("QQ" if is_big else "IH"))
    entry = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))
    (at,) = pointer.unpack_from(head, 8 if is_big else 4)
    claimed = 0

    def within_limit(spans: Sequence[Span]) -> list[bytes]:
        nonlocal claimed
        limits.TIFF_HEADER.require(claimed := claimed + sum(stop - start for start, stop in spans), "it", ValueError)
        return read(spans)

    for _ in range(_MAX_DIRECTORIES):
        start = at + counter.size
        (count,) = counter.unpack(*read([(at, start)]))
        (table,) = within_limit([(start, start + count * entry.size + pointer.size)])
        values, elsewhere, kinds = {}, {}, {}
        for tag, kind, length, value in entry.iter_unpack(table[: -pointer.size]):
            if tag in kinds:  # As libtiff does, or other blocks would be fetched than are decoded.
                continue
            kinds[tag], size = kind, length * _TYPE_BYTES.get(kind, 1)
            if size <= pointer.size:
                values[tag] = value[:size]
            else:
                elsewhere[tag] = (offset := pointer.unpack(value)[0], offset + size)
        values |= zip(elsewhere, within_limit(list(elsewhere.values())), strict=True)
        yield {
            tag: np.frombuffer(value, f"{order}u{_TYPE_BYTES[kinds[tag]]}")
            for tag, value in values.items()
            if kinds[tag] in _UNSIGNED
        }
        (at,) = pointer.unpack(table[-pointer.size :])
        if not at:
            return
    raise ValueError("its directories do not end")


def _image(tags: dict[int, np.ndarray]) -> Image:
    width, height = int(tags[_WIDTH][0]), int(tags[_HEIGHT][0])
    if _TILE_WIDTH in tags:
        across, down = int(tags[_TILE_WIDTH][0]), int(tags[_TILE_HEIGHT][0])
        offsets, sizes = tags[_TILE_OFFSETS], tags[_TILE_SIZES]
    else:
        across, down = width, min(height, int(tags.get(_STRIP_ROWS, [height])[0]))
        offsets, sizes = tags[_STRIP_OFFSETS], tags[_STRIP_SIZES]
    planes = int(tags.get(_SAMPLES, [1])[0]) if tags.get(_PLANAR, [1])[0] == _BY_BAND else 1
    shape = (planes, -(-height // down), -(-width // across))
    if 0 in shape:
        raise ValueError("it has no pixels")
    return Image(across, down, offsets.reshape(shape), sizes.reshape(shape))
