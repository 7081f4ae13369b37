"""Counts what a release holds and what was left out on the way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

from geoexam.builders.across_cities import ALL_CITIES
from geoexam.builders.effort import most_sets
from geoexam.builders.stored_questions import sibling_sets
from geoexam.records import Batch, CityInputs, Funnel, KeySource, Level, Question
from geoexam.release.manifest import Counts, Licence, Shortfall
from geoexam.release.select import Selection
from geoexam.settings.general import BuildSettings


def count(questions: Sequence[Question]) -> Counts:
    def by(field: str) -> dict[str, int]:
        return dict(sorted(Counter(getattr(question, field) for question in questions).items()))

    levels = Counter(question.level for question in questions)
    exposures = ({chip.exposed_to for chip in question.provenance.chips} for question in questions)
    return Counts(
        questions=len(questions),
        sets=len(sibling_sets(questions)),
        tasks=by("task"),
        cities=by("city"),
        splits=by("split"),
        formats=by("format"),
        levels={level: levels[level] for level in get_args(Level) if levels[level]} or None,
        keys=count_keys(questions),
        exposed=dict(sorted(Counter(name for names in exposures for name in names if name).items())),
    )


def count_keys(questions: Sequence[Question]) -> dict[KeySource, int]:
    found = Counter(question.provenance.evidence.key_source for question in questions)
    return {source: found[source] for source in get_args(KeySource)}


def funnels(batches: Sequence[Batch], selection: Selection, counts: Counts) -> dict[str, Funnel]:
    """Questions that only the previous release offered count as proposed too, so that each funnel adds up."""
    result = {}
    for task in sorted({*(batch.task for batch in batches if not batch.skipped), *counts.tasks, *selection.dropped}):
        building = sum((batch.funnel for batch in batches if batch.task == task), Funnel())
        dropped = (building + Funnel(dropped=selection.dropped.get(task, {}))).dropped
        kept = counts.tasks.get(task, 0)
        result[task] = Funnel(proposed=kept + sum(dropped.values()), kept=kept, dropped=dropped)
    return result


def shortfalls(
    batches: Sequence[Batch],
    quotas: Mapping[str, int],
    by_task: Mapping[str, Funnel],
    build: BuildSettings,
    cities: Sequence[CityInputs] = (),
) -> dict[str, Shortfall]:
    result, inputs = {}, {one.city.id: one for one in cities}
    for task, quota in sorted(quotas.items()):
        funnel = by_task.get(task, Funnel())
        if funnel.kept < quota and "over_quota" not in funnel.dropped:
            own = [batch for batch in batches if batch.task == task and batch.city != ALL_CITIES]
            result[task] = Shortfall(quota=quota, released=funnel.kept, cause=_cause(own, funnel, build, inputs))
    return result


def _cause(batches: list[Batch], funnel: Funnel, build: BuildSettings, inputs: Mapping[str, CityInputs]) -> str:
    if not batches:
        return "not built"
    limits = (most_sets(one.task, one.city, build, inputs.get(one.city)) for one in batches)
    capped = Counter(limit for batch, (most, limit) in zip(batches, limits, strict=True) if len(batch.sets) >= most)
    causes = [f"{number} of {len(batches)} cities reached build.{limit}" for limit, number in capped.items()]
    if skipped := Counter(batch.skipped for batch in batches if batch.skipped):
        causes.append(f"skipped in {skipped.total()} of {len(batches)} cities, where it {skipped.most_common(1)[0][0]}")
    if capped.total() + skipped.total() < len(batches):
        causes.append(f"material ran out ({main_reasons(funnel)})")
    return "; ".join(causes)


def main_reasons(funnel: Funnel, limit: int = 2) -> str:
    reasons = Counter(funnel.dropped).most_common(limit)
    return ", ".join(f"{number:,} {reason.replace('_', ' ')}" for reason, number in reasons) or "nothing to propose"


def licences(questions: Sequence[Question]) -> tuple[Licence, ...]:
    used: Counter[tuple[str, str, str]] = Counter()
    for provenance in (question.provenance for question in questions):
        imagery = {("imagery", chip.license, chip.credit) for chip in provenance.chips}
        used.update(imagery | {("labels", source.license, source.credit) for source in provenance.evidence.labels})
    return tuple(
        Licence(applies_to=part, license=license, credit=credit, questions=number)
        for (part, license, credit), number in sorted(used.items())
    )
