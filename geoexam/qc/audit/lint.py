"""Faults that show without solving anything."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal

from geoexam.answers.items import Benchmark, Item
from geoexam.answers.open_keys import best_constant, open_keys
from geoexam.answers.replies import plain
from geoexam.qc.audit.cues import words
from geoexam.records import Record

Kind = Literal[
    "repeated_option",
    "never_right",
    "key_not_offered",
    "no_key",
    "repeated_id",
    "usual_blank",
    "usual_answer",
    "missing_image",
    "missing_mask",
]

_FALSE_ALARMS = 0.01
_FEWEST_BLANKS = 10


class Fault(Record):
    kind: Kind
    task: str
    question: str | None = None
    detail: str


def lint(items: Sequence[Item]) -> list[Fault]:
    return [
        *(fault for item in items for fault in _of_one(item)),
        *_repeated_ids(items),
        *_never_right(items),
        *_usual_blanks(items),
        *_usual_answers(items),
    ]


def _fault(kind: Kind, item: Item, detail: str) -> Fault:
    return Fault(kind=kind, task=item.task, question=item.id, detail=detail)


def _of_one(item: Item) -> Iterator[Fault]:
    for text, times in Counter(map(plain, item.options)).items():
        if times > 1:
            yield _fault("repeated_option", item, f"{text!r} is offered {times} times")
    if not item.has_key:
        yield _fault("no_key", item, "it has no key")
    elif offered := item.kind.unoffered(item):
        yield _fault("key_not_offered", item, f"the key is {', '.join(item.key)}, of {offered}")


def _repeated_ids(items: Sequence[Item]) -> Iterator[Fault]:
    counts = Counter(item.id for item in items)
    for item in {item.id: item for item in items if counts[item.id] > 1}.values():
        yield _fault("repeated_id", item, f"{counts[item.id]} questions have this id")


def _never_right(items: Sequence[Item]) -> Iterator[Fault]:
    """Only the most offered options are examined: as many as keep the chance of any false alarm within 1%."""
    offers: Counter[tuple[str, str]] = Counter()
    luck: dict[tuple[str, str], float] = defaultdict(lambda: 1.0)
    wins: set[tuple[str, str]] = set()
    for item in items:
        right = {plain(item.choices[label]) for label in item.key if label in item.choices}
        wins.update((item.task, text) for text in right)
        for text, times in Counter(map(plain, item.choices.values())).items() if right else ():
            offers[item.task, text] += 1
            luck[item.task, text] *= (1 - len(right) / len(item.choices)) ** times
    ordered = sorted(luck, key=luck.__getitem__)
    for (task, text), risk in zip(ordered, accumulate(map(luck.__getitem__, ordered)), strict=True):
        if risk <= _FALSE_ALARMS and (task, text) not in wins:
            detail = f"{text!r} is offered {offers[task, text]} times and is never right"
            yield Fault(kind="never_right", task=task, detail=detail)


def _usual_blanks(items: Sequence[Item]) -> Iterator[Fault]:
    """Shuffling keys among questions, the test for blanks, cannot see that most of them are the same."""
    texts: dict[str, Counter[str]] = defaultdict(Counter)
    for item in items:
        if item.family == "words" and item.key:
            texts[item.task].update(" ".join(words(text)) for text in item.key)
    for task, counts in texts.items():
        ((text, times),) = counts.most_common(1)
        if counts.total() >= _FEWEST_BLANKS and 2 * times > counts.total():
            yield Fault(kind="usual_blank", task=task, detail=f"{text!r} fills {times} of {counts.total()} blanks")


def _usual_answers(items: Sequence[Item]) -> Iterator[Fault]:
    """The best constant reply sets chance, so no solver can show that it does too well."""
    parts = defaultdict(list)
    for item in items:
        if item.rule and item.key and item.family == "rule":
            parts[item.task, item.rule.kind, item.rule.unit].append(item)
    for (task, _, _), part in parts.items():
        times, row = best_constant(open_keys(part))
        if len(part) >= _FEWEST_BLANKS and 2 * times > len(part):
            detail = f"one reply, at or near {part[row].key[0]!r}, is right for {times} of {len(part)} short answers"
            yield Fault(kind="usual_answer", task=task, detail=detail)


def missing_files(benchmark: Benchmark, items: Sequence[Item]) -> Iterator[Fault]:
    """`items` have the sizes of the images, and the bounds of the masks, that could be read."""
    for item in items:
        if len(item.sizes) < max(len(item.images), 1):
            absent = [name for name in item.images if not benchmark.file(name)]
            detail = (
                f"there is no {', '.join(absent)}"
                if absent
                else f"{', '.join(item.images) or 'its image'} cannot be read"
            )
            yield _fault("missing_image", item, detail)
        if item.kind.key_is_file and item.key and not item.corners:
            yield _fault("missing_mask", item, f"{item.key[0]} is missing, empty or not an image")
