"""How many questions a city is likely to give of a task, and what stands in the way. No pixel is read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import needs
from geoexam.builders.candidates import CandidateCounts
from geoexam.builders.effort import most_sets
from geoexam.builders.programs.staging import LEAST_SERIES_SIDE_PX, LEAST_SIDE_PX
from geoexam.builders.programs.thinning import SIBLINGS
from geoexam.builders.registry import Task
from geoexam.builders.retired import OBJECT_TASKS
from geoexam.geo import bands
from geoexam.io.text import counted
from geoexam.records import Batch, CityInputs, Record
from geoexam.release.summary import main_reasons
from geoexam.sources.mosaic.planning import MosaicPlan, plan_mosaics
from geoexam.workspace import Workspace

_FILLED, _FILLED_IN_REASONING = 0.38, 0.24
"""The share of its sets that a task of surfaces fills: a little more than on the small reference samples."""
_ROOMY_PX = 768
"""The side of a scene below which yields fall with its area."""
_FINE_GSD_M = 2


class Forecast(Record):
    most: int
    likely: int | None
    """None where there is nothing to judge by."""
    is_built: bool = False
    obstacle: str | None = None
    """Why it gives none, or few."""


def forecasts(
    workspace: Workspace, cities: Sequence[tuple[CityInputs, bool]], tasks: Sequence[Task]
) -> list[dict[str, Forecast]]:
    """For each city, with whether its inputs are settled. Built cities speak for others with the same obstacles."""
    outlooks = [_Outlook(workspace, inputs, is_settled) for inputs, is_settled in cities]
    expected = [{task.name: outlook.expected(task) for task in tasks} for outlook in outlooks]
    built = [{task.name: outlook.built(task) for task in tasks} for outlook in outlooks]
    seen = defaultdict(list)
    for own, batches in zip(expected, built, strict=True):
        for name, batch in ((name, batch) for name, batch in batches.items() if batch):
            seen[name, own[name].obstacle].append(batch.funnel.kept)

    def settled(name: str, guess: Forecast, batch: Batch | None) -> Forecast:
        if batch:
            kept, ran_out = batch.funnel.kept, f"gave none: {main_reasons(batch.funnel)}"
            return Forecast(most=kept, likely=kept, is_built=True, obstacle=None if kept else guess.obstacle or ran_out)
        others = seen.get((name, guess.obstacle))
        return guess.model_copy(update={"likely": min(round(fmean(others)), guess.most)}) if others else guess

    return [
        {name: settled(name, guess, batches[name]) for name, guess in own.items()}
        for own, batches in zip(expected, built, strict=True)
    ]


def together(own: Sequence[Forecast], quota: int) -> tuple[int | None, int]:
    """The likely and the greatest number of one task's questions in a release of these cities."""
    likely = [one.likely for one in own if one.likely is not None]
    known = min(sum(likely), quota)
    return known if len(likely) == len(own) or known == quota else None, min(sum(one.most for one in own), quota)


def in_words(totals: Sequence[tuple[int | None, int]]) -> str:
    """Of what `together` gives for each task."""
    unknown = [most for likely, most in totals if likely is None]
    more = f", and up to {sum(unknown):,} more in {counted(len(unknown), 'task')} that only a build can tell"
    return f"about {counted(sum(likely or 0 for likely, _ in totals), 'question')}{more * bool(unknown)}"


def quotas_of(workspace: Workspace, tasks: Sequence[Task]) -> Mapping[str, int]:
    return {task.name: workspace.settings.quotas.get(task.name, task.size) for task in tasks}


class _Outlook:
    def __init__(self, workspace: Workspace, inputs: CityInputs, is_settled: bool) -> None:
        self.settings, self.inputs, self.is_settled = workspace.settings, inputs, is_settled
        self.batches = CandidateCounts(workspace, inputs)

    @cached_property
    def _plans(self) -> list[MosaicPlan]:
        return plan_mosaics(self.inputs, self.settings.build.max_sheets)

    def built(self, task: Task) -> Batch | None:
        # Looking up an assisted task's batch could download the model's weights.
        batch = self.batches.get(task) if self.is_settled and not self.batches.is_assisted(task) else None
        return batch if batch and not batch.skipped else None

    def expected(self, task: Task) -> Forecast:
        if lacking := self.batches.lacks(task):
            return Forecast(most=0, likely=0, obstacle=lacking)
        sets, _ = most_sets(task.name, self.inputs.city.id, self.settings.build, self.inputs)
        most = SIBLINGS * (min(sets, 3 * self.settings.build.sets_per_level) if task.families else sets)
        if self.batches.writing.writes(task, self.inputs):
            return Forecast(
                most=self.settings.writing.candidates_per_task + most * (task.format != "written"), likely=None
            )
        if task.name in OBJECT_TASKS or task.about_objects:
            return Forecast(most=most, likely=None, obstacle=self._too_coarse(task))
        if not task.families:
            return Forecast(most=most, likely=None)
        wanted = {*bands.FALSE_COLOUR} if needs.FALSE_COLOUR in task.needs else set()
        plans = [plan for plan in self._plans if wanted <= set(plan.roles) and not plan.scenes[0].nominal]
        if obstacle := self._too_small(task, plans):
            return Forecast(most=0, likely=0, obstacle=obstacle)
        room = min(1, max(plan.width * plan.height for plan in plans) / _ROOMY_PX**2)
        filled = _FILLED_IN_REASONING if task.name in REASONING_TASKS else _FILLED
        cramped = f"imagery under {_ROOMY_PX // 2} pixels a side has room for few views" if room < 1 / 4 else None
        return Forecast(most=most, likely=round(most * filled * room), obstacle=cramped)

    def _too_coarse(self, task: Task) -> str | None:
        finest = min((plan.gsd_m for plan in self._plans if bands.natural(plan.roles)), default=0)
        if finest <= _FINE_GSD_M:
            return None
        is_counted = not {needs.COMPLETE_OBJECTS, needs.COMPLETE_GROUND}.isdisjoint(task.needs)
        layers = [one for one in self.inputs.layers if one.theme == "objects" and (one.complete or not is_counted)]
        names = sorted({self.batches.vocabulary[name].plural for layer in layers for name in layer.classes})
        width = finest * self.settings.rules.min_object_px
        return (
            f"at {finest:.0f} m a pixel, it can ask only about {', '.join(names) or 'objects'} over {width:.0f} m wide"
        )

    def _too_small(self, task: Task, plans: Sequence[MosaicPlan]) -> str | None:
        """A task on surfaces has the bands that it needs, in `plans`, but none that a view fits."""
        if not plans:
            return "needs imagery with a real position and scale, inside the city"
        shown = {
            count for one in task.families for count in (one.dates if isinstance(one.dates, range) else [one.dates])
        }
        for count in sorted(shown, reverse=True):
            least = max(LEAST_SERIES_SIDE_PX if count > 2 else LEAST_SIDE_PX, self.settings.rules.min_chip_px)
            days = {(plan.datetime or "")[:10] for plan in plans if min(plan.width, plan.height) >= least}
            if len(days - {""} if count > 1 else days) >= count:
                return None
        widest = max(min(plan.width, plan.height) for plan in plans)
        found = f"has {counted(len(days - {''}), 'date')} that large" if days else f"has {widest} at most"
        return f"needs imagery of {least} pixels a side{f' on {count} dates' * (count > 1)}, and {found}"
