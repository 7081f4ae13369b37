"""Writes PNG files of 8-bit pixels, about eight times as fast as Pillow. Equal pixels give equal bytes."""

import struct
from collections.abc import Callable, Sequence
from functools import partial

import deflate
import numpy as np
from zlib_ng import zlib_ng

Palette = Sequence[tuple[int, ...]]
_GREY, _RGB, _INDEXED = 0, 2, 3
_UP, _AVERAGE, _PAETH = 2, 3, 4
"""PNG's codes for colour types, and for the filters that guess a value from its neighbours."""
_ROWS_AT_A_TIME = 32
"""Few enough to stay in the processor's cache."""
_TRIED_STRIPS, _TRIED_SHARE = 3, 1 / 48


def png(pixels: np.ndarray, palette: Palette = ()) -> bytes:
    """Of grey, RGB, or places in an RGBA palette. Never change its bytes: paid replies are found by their hash."""
    return _file(pixels, palette, deflate.zlib_compress(_filtered(pixels, _UP).data, 1))


def small_png(pixels: np.ndarray) -> bytes:
    """Of a photograph, in whichever way packs a few of its rows best."""
    rows, step = max(2, round(len(pixels) * _TRIED_SHARE / _TRIED_STRIPS)), max(1, len(pixels) // _TRIED_STRIPS)
    strips = [pixels[top : top + 1 + rows] for top in range(step // 2, len(pixels), step)]
    tried = {code: b"".join(_filtered(one, code)[1:].tobytes() for one in strips) for code in (_AVERAGE, _PAETH)}
    code, pack = min(_WAYS, key=lambda way: len(way[1](tried[way[0]])))
    return _file(pixels, (), pack(_filtered(pixels, code).data))


def _in_runs(data: bytes | memoryview) -> bytes:
    packer = zlib_ng.compressobj(1, memLevel=9, strategy=zlib_ng.Z_RLE)
    return packer.compress(data) + packer.flush()


_WAYS: tuple[tuple[int, Callable[..., bytes | bytearray]], ...] = (
    (_PAETH, _in_runs),
    (_AVERAGE, partial(deflate.zlib_compress, compresslevel=1)),
    (_PAETH, partial(deflate.zlib_compress, compresslevel=2)),
)
"""A filter and a packer. Looking for more than runs pays only where the bands move together, as in aerial pictures."""


def _filtered(pixels: np.ndarray, code: int) -> np.ndarray:
    """Each row as the filter's code, and then what its guesses miss by."""
    rows = pixels.reshape(len(pixels), -1)
    bands = rows.shape[1] // pixels.shape[1]
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = code
    edged = np.zeros((1 + _ROWS_AT_A_TIME, bands + rows.shape[1]), np.uint8)
    for top in range(0, len(rows), _ROWS_AT_A_TIME):
        some = rows[top : top + _ROWS_AT_A_TIME]
        edged[0] = edged[-1]
        (near := edged[: 1 + len(some)])[1:, bands:] = some
        guess = _guess(code, near[1:, :-bands], near[:-1, bands:], near[:-1, :-bands])
        np.subtract(some, guess, out=filtered[top : top + len(some), 1:])
    return filtered


def _guess(code: int, left: np.ndarray, above: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """In bytes throughout, which NumPy works on many at a time."""
    if code == _UP:
        return above
    if code == _AVERAGE:
        return (left & above) + (left ^ above) // 2
    # Paeth's guess is the highest of the three if the corner is in their lowest third, and the other way about.
    down = corner - np.minimum(np.minimum(left, above), corner)
    up = np.maximum(np.maximum(left, above), corner) - corner
    return corner + up * (down <= up // 2).view(np.uint8) - down * (up <= down // 2).view(np.uint8)


def _file(pixels: np.ndarray, palette: Palette, packed: bytes | bytearray) -> bytes:
    kind = _RGB if pixels.ndim == 3 else _INDEXED if palette else _GREY
    colours = np.array(palette, np.uint8)
    chunks = (
        (b"IHDR", struct.pack(">2I5B", pixels.shape[1], len(pixels), 8, kind, 0, 0, 0)),
        *(((b"PLTE", colours[:, :3].tobytes()), (b"tRNS", colours[:, 3].tobytes())) if palette else ()),
        (b"IDAT", packed),
        (b"IEND", b""),
    )
    parts: list[bytes | bytearray] = [b"\x89PNG\r\n\x1a\n"]
    for name, content in chunks:
        check = zlib_ng.crc32(content, zlib_ng.crc32(name))
        parts += struct.pack(">I", len(content)), name, content, struct.pack(">I", check)
    return b"".join(parts)
