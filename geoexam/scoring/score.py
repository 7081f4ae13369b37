"""`score`: a model's results on a benchmark, broken down, and compared with another model's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from geoexam.answers.items import Benchmark, Item, levels_named, no_such_level
from geoexam.answers.marking import MarkedReply, Marker
from geoexam.answers.predictions import Predictions
from geoexam.errors import InputError, unknown
from geoexam.records import Level, Record
from geoexam.scoring import statistics
from geoexam.settings.scoring import ScoringSettings

Interval = tuple[float, float]

BREAKDOWNS = {
    "dimension": "dimensions",
    "group": "groups",
    "task": "tasks",
    "format": "formats",
    "level": "levels",
    "city": "cities",
    "sensor": "sensors",
    "split": "splits",
}


class Tally(Record):
    score: float
    """The mean over all questions, from 0 to 1. Unparsed and missing replies score 0."""
    interval: Interval
    questions: int
    points: float
    sets: int
    set_accuracy: float | None
    """The share of sibling sets in which every question is right."""
    box_iou: float | None
    mask_iou: float | None
    unparsed: int
    missing: int
    outages: int
    """Those of `missing` for which the predictions record an error."""
    score_of_replied: float | None
    """The mean over the questions that are not missing."""


class ScoreDifference(Record):
    """This model less the other, on the questions that both replied to."""

    difference: float
    interval: Interval
    p_value: float
    questions: int
    better: int
    worse: int


class Comparison(ScoreDifference):
    other_overall: float
    left_out: int
    tasks: dict[str, ScoreDifference]


class Scores(Tally):
    overall: float
    """The same as `score`."""
    unknown_ids: int
    """Predictions for questions that the benchmark does not have."""
    dimensions: dict[str, Tally]
    groups: dict[str, Tally]
    tasks: dict[str, Tally]
    formats: dict[str, Tally]
    levels: dict[str, Tally]
    """From easy to hard. A question with no level is in none of them."""
    cities: dict[str, Tally]
    sensors: dict[str, Tally]
    splits: dict[str, Tally]
    settings: ScoringSettings
    comparison: Comparison | None


def score(
    benchmark: Benchmark,
    predictions: Predictions,
    settings: ScoringSettings | None = None,
    *,
    split: str | None = None,
    level: str | Iterable[str] | None = None,
    against: Predictions | None = None,
) -> Scores:
    """`level` keeps to one level, or to several."""
    marker = Marker(benchmark, settings or ScoringSettings())
    items = _scorable(benchmark, split, levels_named(level))
    unknown_ids = _unknown_ids(benchmark, predictions)
    marks = [marker.mark(item, predictions) for item in items]
    comparison = None
    if against:
        _unknown_ids(benchmark, against)
        comparison = _compare(marks, [marker.mark(item, against) for item in items])
    set_sizes = Counter(item.siblings for item in items)
    whole = _tally(marks, set_sizes)
    return Scores(
        **whole.model_dump(),
        **{name: _broken_down(marks, field, set_sizes) for field, name in BREAKDOWNS.items()},
        overall=whole.score,
        unknown_ids=unknown_ids,
        settings=marker.settings,
        comparison=comparison,
    )


def _scorable(benchmark: Benchmark, split: str | None, levels: Sequence[Level]) -> list[Item]:
    items = [item for item in benchmark.items if split in (None, item.split)]
    if split is not None and not items:
        splits = sorted({item.split for item in benchmark.items if item.split})
        raise unknown("split", split, splits, f"The questions are in: {', '.join(splits) or 'no split'}.")
    if levels:
        held, items = [item.level for item in items], [item for item in items if item.level in levels]
        if not items:
            raise no_such_level(levels, held, f"The {split} split" if split else str(benchmark.folder))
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
    return items


def _unknown_ids(benchmark: Benchmark, predictions: Predictions) -> int:
    given = {*predictions.responses, *predictions.outages}
    strangers = given - {item.id for item in benchmark.items}
    if given and strangers == given:
        raise InputError(
            f"No prediction is for a question of {benchmark.folder}: theirs have ids like {min(given)!r}, and its own "
            f"like {benchmark.items[0].id!r}. Name the release that the model was asked."
        )
    return len(strangers)


def _tally(marks: Sequence[MarkedReply], set_sizes: Counter[str | None]) -> Tally:
    scores = [mark.score for mark in marks]
    members = defaultdict(list)
    for mark in marks:
        members[mark.item.siblings].append(mark.is_right)
    # A set that spans two cities or sensors counts towards the set accuracy of neither.
    sets = [rights for name, rights in members.items() if name and len(rights) == set_sizes[name]]
    return Tally(
        score=fmean(scores),
        interval=statistics.score_interval(scores, [mark.item.unit for mark in marks]),
        questions=len(marks),
        points=sum(scores),
        sets=len(sets),
        set_accuracy=_mean([all(rights) for rights in sets]),
        box_iou=_mean([mark.iou for mark in marks if mark.item.format == "box"]),
        mask_iou=_mean([mark.iou for mark in marks if mark.item.format == "mask"]),
        unparsed=sum(mark.status == "unparsed" for mark in marks),
        missing=sum(mark.is_missing for mark in marks),
        outages=sum(mark.status == "outage" for mark in marks),
        score_of_replied=_mean([mark.score for mark in marks if not mark.is_missing]),
    )


def _broken_down(marks: Sequence[MarkedReply], field: str, set_sizes: Counter[str | None]) -> dict[str, Tally]:
    parts = defaultdict(list)
    for mark in marks:
        if name := getattr(mark.item, field):
            parts[name].append(mark)
    names = levels_named(parts) if field == "level" else sorted(parts)
    return {name: _tally(parts[name], set_sizes) for name in names}


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _compare(marks: Sequence[MarkedReply], others: Sequence[MarkedReply]) -> Comparison:
    pairs = [pair for pair in zip(marks, others, strict=True) if not (pair[0].is_missing or pair[1].is_missing)]
    if not pairs:
        raise InputError("The two files of predictions have no question in common. Ask both models the same ones.")
    tasks = sorted({mark.item.task for mark, _ in pairs})
    return Comparison(
        **_difference(pairs).model_dump(),
        other_overall=fmean(mark.score for mark in others),
        left_out=len(marks) - len(pairs),
        tasks={task: _difference([pair for pair in pairs if pair[0].item.task == task]) for task in tasks},
    )


def _difference(pairs: Sequence[tuple[MarkedReply, MarkedReply]]) -> ScoreDifference:
    differences, sets = [mark.score - other.score for mark, other in pairs], [mark.item.unit for mark, _ in pairs]
    return ScoreDifference(
        difference=fmean(differences),
        interval=statistics.difference_interval(differences, sets),
        p_value=statistics.difference_p_value(differences, sets),
        questions=len(pairs),
        better=sum(difference > 0 for difference in differences),
        worse=sum(difference < 0 for difference in differences),
    )
