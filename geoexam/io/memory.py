"""Tunes how a process frees memory. The calls to glibc do nothing on other systems."""

import ctypes
import gc
import mmap
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_M_ARENA_MAX = -8
_clearers: list[Callable[[], None]] = []


def cache_of_pixels(most: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """An `lru_cache` that `forget_pixels` empties."""

    def cached(work: Callable[P, T]) -> Callable[P, T]:
        _clearers.append((remembering := lru_cache(most)(work)).cache_clear)
        return remembering  # type: ignore[return-value]

    return cached


def forget_pixels() -> None:
    """Or a worker would hold one city's while it builds the next."""
    for clear in _clearers:
        clear()
    gc.collect()
    return_freed_memory()


def collect_seldom() -> None:
    """Labels and questions are millions of objects that live long, and the collector would keep walking them."""
    gc.set_threshold(50_000, 20, 20)


def share_one_heap() -> None:
    """Call before threads start, or each gets a heap of its own that never shrinks."""
    _call("mallopt", _M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    _call("malloc_trim", 0)


def unmap(array: object) -> None:
    """Gives back the pages of an array that is mapped from a file. They come again when it is next read."""
    while array is not None and not isinstance(array, mmap.mmap):
        array = getattr(array, "base", None)
    if array is not None and sys.platform == "linux":
        array.madvise(mmap.MADV_DONTNEED)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
