"""Tunes how a process frees memory. The calls to glibc do nothing on other systems."""

import ctypes
import gc
import sys

_M_ARENA_MAX = -8


def collect_seldom() -> None:
    """Labels and questions are millions of objects that live long, and the collector would keep walking them."""
    gc.set_threshold(50_000, 20, 20)


def share_one_heap() -> None:
    """Call before threads start, or each gets a heap of its own that never shrinks."""
    _call("mallopt", _M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
