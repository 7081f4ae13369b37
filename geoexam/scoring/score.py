"""`score`: a model's results on a benchmark, broken down, and compared with other models'."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from geoexam.answers.items import Benchmark
from geoexam.answers.marking import Marker
from geoexam.answers.predictions import Predictions
from geoexam.errors import InputError
from geoexam.records import Record
from geoexam.scoring.choosing import chosen_items, require_keys
from geoexam.scoring.conventions import ConventionHint, convention_hint
from geoexam.scoring.marksheet import BREAKDOWNS, Breakdowns, Examinee, Interval, Marksheet, Tally, mark_all
from geoexam.scoring.statistics import corrected
from geoexam.settings.scoring import ScoringSettings


class ScoreDifference(Record):
    """This model less the other, on the questions that both replied to."""

    difference: float
    interval: Interval
    p_value: float
    """Under 0.05 exactly when the interval leaves out 0."""
    questions: int
    better: int
    worse: int
    p_corrected: float = 1.0
    """For all the rivals, and all the rows of its breakdown."""


class Comparison(Breakdowns[ScoreDifference], ScoreDifference):
    name: str
    other_overall: float
    left_out: int
    hint: ConventionHint | None = None
    """About the other model."""


class Scores(Breakdowns[Tally], Tally):
    overall: float
    """The same as `score`."""
    unknown_ids: int
    """Predictions for questions that the benchmark does not have."""
    settings: ScoringSettings
    comparison: Comparison | None
    """The first of `comparisons`."""
    comparisons: tuple[Comparison, ...] = ()
    hint: ConventionHint | None = None


def score(
    benchmark: Benchmark,
    predictions: Predictions,
    settings: ScoringSettings | None = None,
    *,
    split: str | None = None,
    level: str | Iterable[str] | None = None,
    against: Predictions | Mapping[str, Predictions] | None = None,
    settings_of: Mapping[str, ScoringSettings] | None = None,
) -> Scores:
    """`level` keeps to one level, or to several. `against` is another model, or several by name.

    `settings_of` is for those of them whose boxes are read another way.
    """
    marker = Marker(benchmark, settings or ScoringSettings())
    items = chosen_items(benchmark, split, level)
    require_keys(items)
    others = {"the other model": against} if isinstance(against, Predictions) else against or {}
    rivals = [
        Examinee(name, replies, marker.under((settings_of or {}).get(name, marker.settings)))
        for name, replies in others.items()
    ]
    model = Examinee("the file of predictions", predictions, marker)
    unknown_ids, *_ = [examinee.unknown_ids(items) for examinee in (model, *rivals)]
    sheet = mark_all(benchmark, items, [model, *rivals])
    comparisons, own = _compare(sheet, rivals), sheet.of_examinees([0])
    (whole,), (breakdowns,) = own.tallies(), own.broken_down()
    return Scores(
        **whole.model_dump(),
        **breakdowns,
        overall=whole.score,
        unknown_ids=unknown_ids,
        settings=marker.settings,
        comparison=next(iter(comparisons), None),
        comparisons=comparisons,
        hint=convention_hint(items, model),
    )


def _compare(sheet: Marksheet, rivals: Sequence[Examinee]) -> tuple[Comparison, ...]:
    """The first column with each of the others."""
    pairs = []
    for column, rival in enumerate(rivals, start=1):
        shared = np.flatnonzero(sheet.replied[:, [0, column]].all(axis=1))
        if not len(shared):
            raise InputError(
                f"These predictions and those of {rival.name} have no question in common. Ask both the same ones."
            )
        pairs.append(sheet.of_examinees([0, column]).part(shared))
    overall = _differences([{"": pair} for pair in pairs])
    tables = {plural: _differences([pair.parts_by(field) for pair in pairs]) for field, plural in BREAKDOWNS.items()}
    return tuple(
        Comparison(
            **overall[place][""],
            **{plural: table[place] for plural, table in tables.items()},
            name=rival.name,
            other_overall=sheet.scores[:, place + 1].mean(),
            left_out=len(sheet.items) - len(pairs[place].items),
            hint=convention_hint(sheet.items, rival),
        )
        for place, rival in enumerate(rivals)
    )


def _differences(tables: Sequence[Mapping[str, Marksheet]]) -> list[dict[str, dict[str, Any]]]:
    """The fields of `ScoreDifference` for each rival and row, corrected as one family of tests."""
    found = [{name: _difference(pair) for name, pair in table.items()} for table in tables]
    tests = [test for table in found for test in table.values()]
    for test, p_value in zip(tests, corrected([test["p_value"] for test in tests]), strict=True):
        test["p_corrected"] = p_value
    return found


def _difference(pair: Marksheet) -> dict[str, Any]:
    gaps = pair.scores[:, :1] - pair.scores[:, 1:]
    mean, low, high, p_value = (column.item() for column in pair.clusters.differences(gaps))
    counts = {"questions": len(gaps), "better": int((gaps > 0).sum()), "worse": int((gaps < 0).sum())}
    return {"difference": mean, "interval": (low, high), "p_value": p_value, **counts}
