"""Which of a benchmark's questions are asked, or scored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from geoexam.answers.items import Benchmark, Item, levels_named, no_such_level
from geoexam.errors import InputError, unknown
from geoexam.store import digest


def chosen_items(
    benchmark: Benchmark, split: str | None = None, level: str | Iterable[str] | None = None, tasks: Iterable[str] = ()
) -> list[Item]:
    """Those of one split, of some levels and of some tasks. There is at least one."""
    known, wanted = sorted({item.task for item in benchmark.items}), set(tasks)
    for task in sorted(wanted - set(known)):
        raise unknown("task", task, known, f"It has: {', '.join(known)}.")
    of_tasks = [item for item in benchmark.items if not wanted or item.task in wanted]
    items = [item for item in of_tasks if split in (None, item.split)]
    if not items:
        splits = sorted({item.split for item in of_tasks if item.split})
        raise unknown("split", str(split), splits, f"The questions are in: {', '.join(splits) or 'no split'}.")
    if (levels := levels_named(level)) and not any(item.level in levels for item in items):
        where = "What was chosen" if wanted else f"The {split} split" if split else str(benchmark.folder)
        raise no_such_level(levels, (item.level for item in items), where)
    return [item for item in items if not levels or item.level in levels]


def require_keys(items: Sequence[Item]) -> None:
    ((id, times),) = Counter(item.id for item in items).most_common(1)
    if times > 1:
        raise InputError(
            f"{times} questions have the id {id}, so their replies cannot be told apart. Give each its own."
        )
    for item in items:
        if not item.has_key:
            raise InputError(f"Question {item.id} has no key. Score against a copy of the benchmark that has its keys.")
        if item.kind.family == "choice" and not set(item.key) <= item.choices.keys():
            raise InputError(f"The key of {item.id}, {', '.join(item.key)}, is not among its options. Correct it.")


def sample_of(items: Sequence[Item], count: int, seed: int = 0) -> list[Item]:
    """Up to `count` questions, one of a set, from each task in turn. No key has a part in the draw.

    A smaller sample is the start of a larger one, so whoever stops early has still met the tasks evenly.
    """
    # An export names no sets, but its siblings still share their stem and options.
    has_sets = any(item.siblings for item in items)
    one_of_each = {
        item.unit if has_sets else digest(item.task, item.stem, item.options): item
        for item in sorted(items, key=lambda item: digest(seed, "sibling", item.id))
    }
    by_task = defaultdict(list)
    for _, item in sorted(one_of_each.items(), key=lambda entry: digest(seed, entry[0])):
        by_task[item.task].append(item)
    return [item for turn in zip_longest(*by_task.values()) for item in turn if item][:count]
