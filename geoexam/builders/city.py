"""Runs the tasks of one city that have no candidates in the store."""

import logging
from collections.abc import Sequence

from geoexam.builders import alignment
from geoexam.builders.candidates import CandidateCounts
from geoexam.builders.generate import generate
from geoexam.builders.gpt_collaboration.written_tasks import write
from geoexam.builders.kept import KeptSet, keep
from geoexam.builders.programs.generate import generate_programs
from geoexam.builders.programs.objects.generate import generate_objects
from geoexam.builders.programs.staging import forget_stages
from geoexam.builders.registry import Task
from geoexam.builders.retired.seeds import seeds_of_format_1
from geoexam.builders.site import Site
from geoexam.geo import ground
from geoexam.io import dates, progress
from geoexam.io.memory import forget_pixels, return_freed_memory
from geoexam.io.text import counted
from geoexam.prompts import load_vocabulary
from geoexam.records import City, CityInputs, Layer, Record
from geoexam.sources.inputs import locator, own_inputs
from geoexam.sources.mosaic.planning import MosaicPlan, plan_mosaics
from geoexam.sources.mosaic.stored import is_stored, store_mosaics
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.store import digest
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_FIRST_LOOK = 2


def read_missing(workspace: Workspace, city: City, plans: Sequence[MosaicPlan]) -> None:
    missing = [plan for plan in plans if not is_stored(workspace.store, plan)]
    with progress.bar(f"{city.name}: reading mosaics", len(missing)) as reach:
        for done in store_mosaics(workspace.store, missing, locator(workspace)):
            reach(done)


def open_site(workspace: Workspace, inputs: CityInputs, more: Sequence[MosaicPlan] = ()) -> Site:
    """A city whose mosaics, and `more`, are in the store."""
    plans = plan_mosaics(inputs, workspace.settings.build.max_sheets)
    seeds = {} if workspace.splits_by_city else seeds_of_format_1(workspace, inputs)
    places = {seed: place for place, seed in enumerate(seeds)}
    plans.sort(key=lambda plan: (places.get(plan.seed, len(places)), plan.seed))
    mosaics = [Mosaic(workspace.store, plan, seeds.get(plan.seed)) for plan in (*plans, *more)]
    return _site(workspace, inputs, mosaics)


def _site(workspace: Workspace, inputs: CityInputs, mosaics: Sequence[Mosaic]) -> Site:
    root, rules, build = workspace.root, workspace.settings.rules, workspace.settings.build
    return Site(root, inputs, mosaics, load_vocabulary(root), rules, build.align_dates, build.align_labels)


class _Notes(Record):
    notes: tuple[str, ...]


def _notes_key(workspace: Workspace, inputs: CityInputs) -> str:
    return digest(inputs, workspace.settings.rules, workspace.settings.build.align_labels)


def _note(workspace: Workspace, inputs: CityInputs, site: Site) -> None:
    workspace.store.put("notes", _notes_key(workspace, inputs), _Notes(notes=tuple(site.notes_on_labels)))


def notes_on_labels(workspace: Workspace, inputs: CityInputs) -> list[str]:
    """What was found when the city was built, so that a build with nothing to do says it again."""
    stored = workspace.store.get("notes", _notes_key(workspace, inputs), _Notes)
    return [f"{inputs.city.name}: {note}" for note in stored.notes] if stored else []


def notes_on_new_labels(workspace: Workspace, city: City, layer: Layer) -> list[str]:
    """A first look, at the few mosaics of the user's own fine imagery that a new layer covers most of."""
    own, extent = own_inputs(workspace, city), ground.area_of(layer.extent)
    planned = plan_mosaics(own, workspace.settings.build.max_sheets) if layer.theme == "objects" else []
    under = [(extent.intersection(ground.footprint(one.bounds, one.crs)).area, one) for one in planned]
    under.sort(key=lambda pair: (dates.gap_days(layer.date, pair[1].datetime) or 0, -pair[0]))
    plans = [plan for area, plan in under if area and plan.gsd_m <= alignment.COARSEST_M][:_FIRST_LOOK]
    read_missing(workspace, city, plans)
    mosaics = [Mosaic(workspace.store, plan) for plan in plans]
    return _site(workspace, own.model_copy(update={"layers": (layer,)}), mosaics).notes_on_labels


def generate_city(workspace: Workspace, inputs: CityInputs, task_names: Sequence[str]) -> list[str]:
    """Makes a fetched city's candidates. Returns the names of the tasks that had to be run."""
    batches = CandidateCounts(workspace, inputs)
    tasks = batches.catalogue.pick(task_names)
    missing = [task for task in tasks if batches.computed(task) is None]
    unwritten = [task for task in tasks if batches.written(task) is None]
    if missing or unwritten:
        _run(workspace, inputs, batches, missing, unwritten)
        forget_pixels()
    return [task.name for task in tasks if task in missing or task in unwritten]


def _most_dates(task: Task) -> int:
    """Each date that is measured stays in memory, so the tasks that need most come last."""
    return max(max(one.dates) if isinstance(one.dates, range) else one.dates for one in task.families)


def _run(
    workspace: Workspace, inputs: CityInputs, batches: CandidateCounts, missing: list[Task], unwritten: list[Task]
) -> None:
    site = open_site(workspace, inputs)
    assisted, assistant, allowance = [task for task in missing if batches.is_assisted(task)], None, None
    if any(task.about_objects for task in assisted):
        from geoexam.builders.model_assisted.spending import Allowance  # It brings in OpenCV.

        allowance = Allowance(site, batches.weights, workspace.settings.sam, workspace.store)
    if not all(task.about_objects for task in assisted):
        from geoexam.builders.retired.object_tasks.assistant import Assistant

        assistant = Assistant(site, batches.weights, workspace.settings.sam, workspace.store)
    # These come first, so that the surfaces that they share can go before the others take memory.
    on_surfaces = sorted((task for task in missing if task.families and not task.about_objects), key=_most_dates)
    others = [task for task in missing if task not in on_surfaces]
    if not on_surfaces:
        _note(workspace, inputs, site)
    for task in progress.each(f"{inputs.city.name}: tasks", [*on_surfaces, *others]):
        if task.format == "program":
            run = generate_objects if task.about_objects else generate_programs
            seen = allowance.site_for(task) if allowance and task in assisted else site
            batch = run(seen, batches.recipe(task), workspace.store, workspace.settings.build.sets_per_level)
        else:
            rounds = assistant.rounds(task) if assistant and batches.is_assisted(task) else ()
            batch = generate(site, batches.recipe(task), workspace.store, rounds)
        if task in on_surfaces[-1:]:
            if not unwritten:
                forget_stages(site)
            _note(workspace, inputs, site)
        batches.put(task, batch)
        site.unmap()
        return_freed_memory()
        log.info("%s: %s, %s", inputs.city.name, task.name, counted(batch.funnel.kept, "question"))
    if unwritten:
        written = write(site, [batches.recipe(task) for task in unwritten], batches.writing)
        for task in unwritten:
            batch, terms = written[task.name], batches.writing.terms(task.name, inputs.city.id)
            keep(workspace, (KeptSet(questions=one, paid_under=terms) for one in batch.sets), workspace.store.evidence)
            batches.put_written(task, batch)
            log.info("%s: %s, %s", inputs.city.name, task.name, counted(batch.funnel.kept, "written question"))
