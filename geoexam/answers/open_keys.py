"""Short answers as numbers, so that thousands of draws of them can be marked at once."""

import zlib
from collections.abc import Sequence

import numpy as np

from geoexam.answers.items import Item
from geoexam.answers.replies import labelled_blanks
from geoexam.answers.short_answers import accepted, value_in

_SORT, _VALUE, _LOW, _HIGH = range(4)


def open_keys(items: Sequence[Item], replies: Sequence[str] | None = None) -> np.ndarray:
    """For each key, or each reply to its question: what sort it is, its value, and the ends of what is right.

    A number's sort is its unit, and that of names is the names. A reply that cannot be read has no value.
    """
    rows = []
    for item, text in zip(items, replies or [item.key[0] for item in items], strict=True):
        assert item.rule
        value = value_in(item.rule, labelled_blanks(text).get(1, text))
        sort = zlib.crc32(repr((item.rule.kind, item.rule.unit, isinstance(value, tuple) and value)).encode())
        number = np.nan if value is None else 0.0 if isinstance(value, tuple) else value
        rows.append((sort, number, *accepted(item.rule, number)))
    return np.array(rows, float)


def hits(keys: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    value = guesses[:, _VALUE]
    return (keys[:, _SORT] == guesses[:, _SORT]) & (keys[:, _LOW] <= value) & (value <= keys[:, _HIGH])


def best_constant(keys: np.ndarray) -> tuple[int, int]:
    """The most keys that one reply is right for, and the row of one of them. That reply need be no key itself."""
    right = np.zeros(len(keys), int)
    for sort in np.unique(keys[:, _SORT]):
        rows = keys[:, _SORT] == sort
        lows, highs = keys[rows, _LOW], keys[rows, _HIGH]
        right[rows] = np.searchsorted(np.sort(lows), lows, "right") - np.searchsorted(np.sort(highs), lows)
    return int(right.max()), int(right.argmax())
