"""The checks for leakage that need no training set: by time, by text, and between the splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.records import Chip, Evidence, Question

_SAME_WORDING = 0.85
_SATELLITE_GSD_M, _WIDE_PX = 4, 192
_Pair = tuple[str, str]


def is_drawn(chip: Chip) -> bool:
    """A street map, which no sensor took."""
    return chip.sensor == "map"


def has_ground(chip: Chip) -> bool:
    return "position" not in chip.nominal and not is_drawn(chip)


def is_wide(chip: Chip) -> bool:
    """A satellite's view of kilometres. Global training sets cover nearly all such ground, on some day."""
    return chip.gsd_m >= _SATELLITE_GSD_M and (chip.part_of is not None or chip.side_px >= _WIDE_PX)


def too_early(chips: Iterable[Chip], earliest: str | None) -> str | None:
    """The reason to leave out imagery that is not known to have been taken on or after `earliest`."""
    for chip in chips if earliest else ():
        if is_drawn(chip):
            continue
        if chip.datetime is None:
            return "undated_imagery"
        if dates.span(chip.datetime)[0] < dates.span(str(earliest))[0]:
            return "imagery_too_early"
    return None


def dev_on_test_ground(questions: Sequence[Question]) -> list[str]:
    """The ids of `dev` questions that show ground of `test`. Views too wide for a cell span both by design."""
    shown: dict[str, dict[tuple[object, ...], list[str]]] = {"dev": defaultdict(list), "test": defaultdict(list)}
    for one in (one for one in questions if not _spans_cells(one.provenance.evidence)):
        for chip in filter(has_ground, one.provenance.chips):
            shown[one.split][chip.bounds, chip.crs].append(one.id)
    if not (shown["dev"] and shown["test"]):
        return []
    dev, test = ([ground.footprint(*place) for place in shown[split]] for split in ("dev", "test"))  # type: ignore[arg-type]
    tree = shapely.STRtree(test)
    shared = (ground.overlaps(patch, tree.geometries[tree.query(patch)]) for patch in dev)
    return [name for names, is_shared in zip(shown["dev"].values(), shared, strict=True) if is_shared for name in names]


def _spans_cells(evidence: Evidence) -> bool:
    return evidence.whole_city and not (evidence.place and evidence.place.split)


def repeats(questions: Sequence[Question]) -> dict[str, str]:
    """Model-written questions that say what one of an earlier set says, with the same key; and that one's id."""
    sets = defaultdict(list)
    for one in (one for one in questions if one.method == "gpt_collaboration" and not one.provenance.evidence.program):
        sets[one.siblings or one.id].append(one)
    frequency = Counter(pair for siblings in sets.values() for one in siblings for pair in _word_pairs(one))
    kept: list[tuple[str, set[_Pair]]] = []
    holders: dict[tuple[tuple[str, ...], _Pair], list[int]] = defaultdict(list)
    found: dict[str, str] = {}
    for siblings in sets.values():
        worded = []
        for one in siblings:
            key, pairs = _key(one), _word_pairs(one)
            marks = [(key, pair) for pair in _rarest(pairs, frequency)]
            for number in sorted({number for mark in marks for number in holders[mark]}):
                earlier, others = kept[number]
                if len(pairs & others) >= _SAME_WORDING * len(pairs | others):
                    found[one.id] = earlier
            worded.append((one.id, pairs, marks))
        for name, pairs, marks in () if any(one.id in found for one in siblings) else worded:
            for mark in marks:
                holders[mark].append(len(kept))
            kept.append((name, pairs))
    return found


def _rarest(pairs: set[_Pair], frequency: Counter[_Pair]) -> list[_Pair]:
    """So many that two texts of the same wording have one of them in common. No others need be compared."""
    return sorted(pairs, key=lambda pair: (frequency[pair], pair))[: len(pairs) - int(_SAME_WORDING * len(pairs)) + 1]


def _words(text: object) -> list[str]:
    return re.findall(r"\w+", str(text).casefold())


def _key(question: Question) -> tuple[str, ...]:
    """In words, so that shuffled options do not hide a repeat."""
    parts = question.answer if isinstance(question.answer, tuple) else (question.answer,)
    by_letter = {chr(ord("A") + place): option for place, option in enumerate(question.options)}
    return tuple(sorted(" ".join(_words(by_letter.get(str(part), part))) for part in parts))


def _word_pairs(question: Question) -> set[_Pair]:
    return {pair for text in (question.question, *question.options) for pair in pairwise(["", *_words(text), ""])}
