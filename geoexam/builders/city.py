"""Runs the tasks of one city that have no candidates in the store."""

import logging
from collections.abc import Sequence

from geoexam.builders.candidates import CandidateCounts
from geoexam.builders.generate import generate
from geoexam.builders.gpt_collaboration.written_tasks import write
from geoexam.builders.kept import KeptSet, keep
from geoexam.builders.programs.generate import generate_programs
from geoexam.builders.retired.seeds import seeds_of_format_1
from geoexam.builders.site import Site
from geoexam.io import progress
from geoexam.io.memory import return_freed_memory
from geoexam.io.text import counted
from geoexam.prompts import load_vocabulary
from geoexam.records import City, CityInputs
from geoexam.sources.inputs import locator
from geoexam.sources.mosaic.planning import MosaicPlan, plan_mosaics
from geoexam.sources.mosaic.stored import is_stored, store_mosaics
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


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
    root, settings = workspace.root, workspace.settings
    return Site(root, inputs, mosaics, load_vocabulary(root), settings.rules, settings.build.align_dates)


def generate_city(workspace: Workspace, inputs: CityInputs, task_names: Sequence[str]) -> list[str]:
    """Makes a fetched city's candidates. Returns the names of the tasks that had to be run."""
    batches = CandidateCounts(workspace, inputs)
    tasks = batches.catalogue.pick(task_names)
    missing = [task for task in tasks if batches.computed(task) is None]
    unwritten = [task for task in tasks if batches.written(task) is None]
    if not (missing or unwritten):
        return []
    site = open_site(workspace, inputs)
    assistant = None
    if any(map(batches.is_assisted, missing)):
        from geoexam.builders.retired.object_tasks.assistant import Assistant  # It brings in OpenCV.

        assistant = Assistant(site, batches.weights, workspace.settings.sam, workspace.store)
    for task in progress.each(f"{inputs.city.name}: tasks", missing):
        if task.format == "program":
            batch = generate_programs(
                site, batches.recipe(task), workspace.store, workspace.settings.build.sets_per_level
            )
        else:
            rounds = assistant.rounds(task) if assistant and batches.is_assisted(task) else ()
            batch = generate(site, batches.recipe(task), workspace.store, rounds)
        batches.put(task, batch)
        return_freed_memory()
        log.info("%s: %s, %s", inputs.city.name, task.name, counted(batch.funnel.kept, "question"))
    if unwritten:
        written = write(site, [batches.recipe(task) for task in unwritten], batches.writing)
        for task in unwritten:
            batch, terms = written[task.name], batches.writing.terms(task.name, inputs.city.id)
            keep(workspace, (KeptSet(questions=one, paid_under=terms) for one in batch.sets), workspace.store.evidence)
            batches.put_written(task, batch)
            log.info("%s: %s, %s", inputs.city.name, task.name, counted(batch.funnel.kept, "written question"))
    return [task.name for task in tasks if task in missing or task in unwritten]
