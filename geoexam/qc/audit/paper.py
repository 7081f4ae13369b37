"""The questions of one task and format, laid out as arrays, and the random keys that they are tested against."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from geoexam.answers.items import Item, bounds_of
from geoexam.answers.open_keys import best_constant, open_keys
from geoexam.answers.replies import plain
from geoexam.store import digest

Keys = np.ndarray
"""Questions, by the parts of a key (options, a box's edges, blanks, a short answer's figures), by draws."""
Solver = Callable[[Keys], np.ndarray]
"""Learns from each draw of keys afresh, and gives its credit on questions by draws. No set sees its own keys."""

_APART_BELOW_IOU, _HIT_IOU = 0.25, 0.5
_TIE = 1e-3


@dataclass(frozen=True)
class Paper:
    items: Sequence[Item]

    @property
    def name(self) -> tuple[str, str]:
        return self.items[0].task, self.items[0].format

    @property
    def is_choice(self) -> bool:
        return self.items[0].kind.family == "choice"

    @property
    def is_text(self) -> bool:
        return self.items[0].family == "words"

    @property
    def is_open(self) -> bool:
        return self.items[0].family == "rule"

    @cached_property
    def sets(self) -> np.ndarray:
        """The number of each question's sibling set."""
        return np.unique([item.unit for item in self.items], return_inverse=True)[1]

    @cached_property
    def members(self) -> list[list[int]]:
        members: list[list[int]] = [[] for _ in range(self.sets.max() + 1)]
        for row, number in enumerate(self.sets):
            members[number].append(row)
        return members

    @cached_property
    def texts(self) -> list[list[str]]:
        """A question with no options has one that is empty, which carries the cues of the question itself."""
        return [[plain(text) for text in item.choices.values()] or [""] for item in self.items]

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array([len(texts) for texts in self.texts])

    @cached_property
    def offered(self) -> np.ndarray:
        return np.arange(self.widths.max()) < self.widths[:, None]

    @cached_property
    def keys(self) -> Keys:
        """The real keys, as a single draw."""
        if self.is_choice:
            right = np.zeros(self.offered.shape, np.float32)
            right[self.offered] = [label in item.key for item in self.items for label in item.choices]
            return right[..., None]
        if self.is_open:
            return open_keys(self.items)[..., None]
        if self.is_text:
            numbers: dict[str, int] = {}
            blanks = np.full((len(self.items), max(len(item.key) for item in self.items), 1), -1)
            for row, item in enumerate(self.items):
                blanks[row, : len(item.key), 0] = [numbers.setdefault(plain(text), len(numbers)) for text in item.key]
            return blanks
        return np.array([bounds_of(item.corners) for item in self.items], np.float32)[..., None]

    @property
    def cells(self) -> int:
        """How many numbers a solver works on for each draw."""
        return self.keys.size

    @cached_property
    def chance(self) -> np.ndarray:
        """Of picking a right option, for each question."""
        return (self.keys[..., 0].sum(axis=1) / self.widths).astype(np.float32)

    @cached_property
    def best_constant(self) -> int:
        """How many short answers are right if each kind and unit, which the stem states, always gets one reply."""
        parts = rows_by(item.rule and (item.rule.kind, item.rule.unit) for item in self.items)
        return sum(best_constant(self.keys[rows, :, 0])[0] for rows in parts)

    @cached_property
    def is_perfect(self) -> np.ndarray:
        """Questions in a set whose text is one, and whose keys are even over the options or apart in the image.

        Short answers are balanced if no reply is right for over half of them, as in any sets of distinct keys.
        """
        perfect = np.zeros(len(self.items), bool)
        for rows in self.members:
            if len(rows) > 1 and len({(self.items[row].stem, self.items[row].options) for row in rows}) == 1:
                keys = self.keys[rows]
                if self.is_choice:
                    perfect[rows] = np.ptp(keys.sum(axis=0)[: self.widths[rows[0]]]) == 0
                elif self.is_open:
                    perfect[rows] = 2 * best_constant(keys[..., 0])[0] <= len(rows)
                elif not self.is_text:
                    pairs = combinations(keys[:, None], 2)
                    perfect[rows] = all(iou(first, second).item() < _APART_BELOW_IOU for first, second in pairs)
        return perfect

    def random_keys(self, rng: np.random.Generator, draws: int) -> Keys:
        if self.is_choice:
            return self._shuffled_options(rng, draws, self.sets)
        if self.is_open:
            return self._exchanged_answers(rng, draws)
        if self.is_text:
            order = rng.permuted(np.tile(np.arange(len(self.items))[:, None], draws), axis=0)
            return self.keys[order, :, 0].transpose(0, 2, 1)
        return self._moved_boxes(rng, draws)

    def _shuffled_options(self, rng: np.random.Generator, draws: int, together: np.ndarray) -> Keys:
        """Siblings share one shuffle, so a set keeps its pattern: each option right once, or one option always."""
        keys = np.zeros((*self.offered.shape, draws), np.float32)
        for width in np.unique(self.widths):
            rows = np.flatnonzero(self.widths == width)
            sets = np.unique(together[rows], return_inverse=True)[1]
            places = np.broadcast_to(np.arange(width, dtype=np.int8), (sets.max() + 1, draws, width))
            shuffles = rng.permuted(places, axis=2).transpose(0, 2, 1)
            keys[rows, :width] = self.keys[rows[:, None, None], shuffles[sets], 0]
        return keys

    @cached_property
    def _exchanges(self) -> list[list[int]]:
        places = zip(self.items, self.is_perfect, strict=True)
        return rows_by(item.unit if is_perfect else item.rule for item, is_perfect in places)

    def _exchanged_answers(self, rng: np.random.Generator, draws: int) -> Keys:
        """A perfect set's keys stay in it: they are its options. Any other goes to a question with the same rule."""
        order = np.zeros((len(self.items), draws), int)
        for rows in self._exchanges:
            order[rows] = rng.permuted(np.tile(np.array(rows)[:, None], draws), axis=0)
        return self.keys[order, :, 0].transpose(0, 2, 1)

    def _moved_boxes(self, rng: np.random.Generator, draws: int) -> Keys:
        """Each box anywhere in the image, at its own size. A perfect set's boxes stay: they are its options."""
        size = self.keys[:, 2:] - self.keys[:, :2]
        corner = rng.random((len(self.items), 2, draws), np.float32) * (1 - size)
        return np.where(self.is_perfect[:, None, None], self.keys, np.concatenate([corner, corner + size], axis=1))


def rows_by(labels: Iterable[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return list(rows.values())


def iou(first: Keys, second: Keys) -> np.ndarray:
    sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    areas = sum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    return shared / np.maximum(areas - shared, 1e-12)


def boxes_hit(keys: Keys, guesses: Keys) -> np.ndarray:
    return iou(keys, guesses) > _HIT_IOU


def top_option(scores: np.ndarray, keys: Keys, offered: np.ndarray) -> np.ndarray:
    """The chance that the best-scored option is right, with ties shared."""
    scores[~offered] = -np.inf
    best = scores >= scores.max(axis=1, keepdims=True) - _TIE
    return (keys * best).sum(axis=1) / best.sum(axis=1, dtype=np.uint8)


def is_auditable(item: Item) -> bool:
    if item.kind.family == "choice":
        return len(item.choices) > 1 and item.has_key and set(item.key) <= item.choices.keys()
    return bool(item.corners if item.kind.family == "region" else item.key)


def papers_of(items: Sequence[Item]) -> list[Paper]:
    parts = defaultdict(list)
    for item in filter(is_auditable, items):
        parts[item.task, item.format, item.family].append(item)
    return [Paper(parts[name]) for name in sorted(parts)]


def with_inferred_sets(items: Sequence[Item]) -> list[Item]:
    """For benchmarks that name no sets, such as a release's export: questions of one text are taken as siblings."""
    alike: dict[tuple[str, str], dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, item in enumerate(items):
        if item.kind.family == "choice":
            alike[item.task, item.format][item.stem, item.options].append(row)
    found = list(items)
    for rows in rows_by(item.rule and (item.task, item.stem, item.rule) for item in items):
        for row in rows if items[rows[0]].rule and len(rows) > 1 else ():
            found[row] = replace(items[row], siblings=f"row {rows[0]}")
    for groups in alike.values():
        for rows in _sets_among(list(groups.values()), items):
            for row in rows:
                found[row] = replace(items[row], siblings=f"row {rows[0]}")
    return found


def _sets_among(groups: list[list[int]], items: Sequence[Item]) -> Iterator[list[int]]:
    """Forming sets by their keys would bias the test, so large groups are split only if all of them are even."""
    large = [rows for rows in groups if len(rows) > len(items[rows[0]].choices)]
    yield from (rows for rows in groups if 1 < len(rows) <= len(items[rows[0]].choices))
    counts = [(Counter(items[row].key for row in rows), len(items[rows[0]].choices)) for rows in large]
    if all(len(keys) == width and len(set(keys.values())) == 1 for keys, width in counts):
        for rows in large:
            ordered = sorted(rows, key=lambda row: (items[row].key, digest(items[row].id)))
            count = len(rows) // len(items[rows[0]].choices)
            yield from (ordered[start::count] for start in range(count))
