"""What each solver of choice questions may look at: for each option of each question, named cues with a strength."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from geoexam.qc.audit.paper import Paper

Cues = dict[Hashable, float]
Reader = Callable[[Paper], Iterator[list[Cues]]]

_NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?")
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SHORT_OPTION_WORDS = 8
_STRETCHES = (2, 4, 12)


class Crossed(NamedTuple):
    """A fact about a question, together with an option's place or text. Without a fact, that place or text alone."""

    fact: Hashable
    side: int | str


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _present(*names: Hashable) -> Cues:
    return dict.fromkeys(names, 1.0)


def _ranked(values: Sequence[float]) -> list[Cues]:
    """How many of the other options lie below and above each."""
    places = [(sum(other < value for other in values), sum(other > value for other in values)) for value in values]
    return [
        {("below", below): 1, ("above", above): 1, "slope": 2 * (below - above) / (len(values) - 1)}
        for below, above in places
    ]


def position(paper: Paper) -> Iterator[list[Cues]]:
    for texts in paper.texts:
        yield [_present(place, (place, len(texts))) for place in range(len(texts))]


def option_text(paper: Paper) -> Iterator[list[Cues]]:
    for texts in paper.texts:
        yield [_present(text) for text in texts]


def numeric_rank(paper: Paper) -> Iterator[list[Cues]]:
    for texts in paper.texts:
        numbers = [_number_in(text) for text in texts]
        known = [number for number in numbers if number is not None]
        ranks = iter(_ranked(known) if len(known) > 1 else [])
        yield [{} if number is None else next(ranks, {}) for number in numbers]


def _number_in(text: str) -> float | None:
    if found := _NUMBER.search(text):
        return float(found[0].replace(",", ""))
    return _NUMBER_WORDS.index(text) if text in _NUMBER_WORDS else None


def length(paper: Paper) -> Iterator[list[Cues]]:
    if paper.items[0].format == "true_false":
        for stretches in _stretches([len(item.stem) for item in paper.items]):
            yield [_present(*((stretch, place) for stretch in stretches)) for place in range(2)]
    else:
        yield from (_ranked([len(text) for text in texts]) for texts in paper.texts)


def stem_overlap(paper: Paper) -> Iterator[list[Cues]]:
    for item, texts in zip(paper.items, paper.texts, strict=True):
        stem = set(words(item.stem))
        yield _ranked([sum(map(len, stem.intersection(words(text)))) for text in texts])


def option_overlap(paper: Paper) -> Iterator[list[Cues]]:
    """Wrong options that were written from the right one each resemble it more than one another."""
    for texts in paper.texts:
        bags = [set(words(text)) for text in texts]
        yield _ranked([round(sum(len(bag & other) / (len(bag | other) or 1) for other in bags), 6) for bag in bags])


def text_classifier(paper: Paper) -> Iterator[list[Cues]]:
    """An option's words and word pairs, and for a short option, its text together with each word of the stem."""
    for item, texts in zip(paper.items, paper.texts, strict=True):
        stem = dict.fromkeys(words(item.stem))
        options = []
        for text in texts:
            own = words(text)
            crossed = [(word, "asks", text) for word in stem] if len(own) <= _SHORT_OPTION_WORDS else []
            options.append(_present(*own, *pairwise(own), *crossed))
        yield options


def ids(paper: Paper) -> Iterator[list[Cues]]:
    return _names(paper, [item.id for item in paper.items])


def file_names(paper: Paper) -> Iterator[list[Cues]]:
    paths = [item.images[0].replace("\\", "/") if item.images else "" for item in paper.items]
    return _names(paper, [path.removesuffix(PurePosixPath(path).suffix) for path in paths])


def _names(paper: Paper, names: list[str]) -> Iterator[list[Cues]]:
    orders = [re.sub(r"\d+", lambda digits: digits[0].zfill(12), name) for name in names]
    facts = []
    for name, width, *places in zip(names, paper.widths, _stretches(orders), _turns(paper, orders), strict=True):
        numbers = re.findall(r"\d{1,9}", name)
        cycle = [("cycle", int(numbers[-1]) % width)] if numbers else []
        parts = dict.fromkeys([*words(name), *re.findall(r"[^\W\d_]{3,}", name.casefold())])
        ends = ("first", name.rpartition("/")[2][:1]), ("last", name[-1:])
        facts.append([*parts, *ends, *cycle, *places[0], *places[1]] if name else [])
    for name, texts, options in zip(names, paper.texts, _crossed(paper, facts), strict=True):
        spelled = " ".join(["", *re.findall(r"[^\W\d_]+|\d+", name.casefold()), ""])
        for text, cues in zip(texts, options, strict=True):
            if f" {' '.join(words(text))} " in spelled:
                cues["spells the option"] = 3
        yield options


def image_size(paper: Paper) -> Iterator[list[Cues]]:
    areas = _stretches([sum(width * height for width, height in item.sizes) for item in paper.items])
    facts = [[item.sizes, len(item.images), *area] for item, area in zip(paper.items, areas, strict=True)]
    return _crossed(paper, facts)


def level(paper: Paper) -> Iterator[list[Cues]]:
    return _crossed(paper, [[item.level] if item.level else [] for item in paper.items])


def row_order(paper: Paper) -> Iterator[list[Cues]]:
    rows = range(len(paper.items))
    places = zip(rows, paper.widths, _stretches(rows), _turns(paper, rows), strict=True)
    return _crossed(paper, [[("cycle", row % width), *stretch, *turn] for row, width, stretch, turn in places])


def _stretches(values: Sequence[float] | Sequence[str]) -> list[list[Hashable]]:
    """Which half, quarter and twelfth of the sorted values each one lies in."""
    shares = np.searchsorted(np.sort(values), values) / len(values)
    return [[("stretch", count, int(share * count)) for count in _STRETCHES] for share in shares]


def _turns(paper: Paper, values: Sequence[float] | Sequence[str]) -> list[list[Hashable]]:
    """Each question's place among its siblings, when they are sorted by `values`."""
    turns: list[list[Hashable]] = [[] for _ in values]
    for rows in paper.members:
        for turn, row in enumerate(sorted(rows, key=values.__getitem__) if len(rows) > 1 else []):
            turns[row].append(("turn", turn))
    return turns


def _crossed(paper: Paper, facts: Sequence[Sequence[Hashable]]) -> Iterator[list[Cues]]:
    """A fact that holds of one question, or of all, tells nothing."""
    counts = Counter(fact for own in facts for fact in own)
    for own, texts in zip(facts, paper.texts, strict=True):
        telling = [None, *(fact for fact in own if 1 < counts[fact] < len(facts))]
        yield [_present(*(Crossed(fact, side) for fact in telling for side in option)) for option in enumerate(texts)]


OF_TEXT: dict[str, Reader] = {
    reader.__name__: reader
    for reader in (position, option_text, numeric_rank, length, stem_overlap, option_overlap, text_classifier)
}
OF_METADATA: dict[str, Reader] = {reader.__name__: reader for reader in (ids, file_names, image_size, row_order, level)}
