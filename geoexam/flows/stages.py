"""The stages of building one city. Each finds what is in the store and makes only the rest."""

import logging
from collections.abc import Sequence

from geoexam.builders.candidates import CandidateCounts
from geoexam.builders.generate import generate
from geoexam.builders.gpt_collaboration.written_tasks import write
from geoexam.builders.programs.generate import generate_programs
from geoexam.builders.site import Site
from geoexam.flows.memory import return_freed_memory
from geoexam.io.text import counted
from geoexam.records import City, CityInputs
from geoexam.sources.inputs import gather, locator
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.stored import is_stored, store_mosaics
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


def fetch_city(workspace: Workspace, city: City) -> CityInputs:
    """Settles a city's scenes and labels, and reads its mosaics into the store."""
    inputs = gather(workspace, city)
    plans = plan_mosaics(inputs, workspace.settings.build.max_sheets)
    missing = [plan for plan in plans if not is_stored(workspace.store, plan)]
    for done in store_mosaics(workspace.store, missing, locator(workspace)):
        log.info("%s: read mosaic %d of %d", city.name, done, len(missing))
    return inputs


def generate_city(workspace: Workspace, inputs: CityInputs, task_names: Sequence[str]) -> list[str]:
    """Makes a fetched city's candidates. Returns the names of the tasks that had to be run."""
    batches = CandidateCounts(workspace, inputs)
    tasks = batches.catalogue.pick(task_names)
    missing = [task for task in tasks if batches.computed(task) is None]
    unwritten = [task for task in tasks if batches.written(task) is None]
    if not (missing or unwritten):
        return []
    mosaics = [Mosaic(workspace.store, plan) for plan in plan_mosaics(inputs, workspace.settings.build.max_sheets)]
    settings = workspace.settings
    site = Site(workspace.root, inputs, mosaics, batches.vocabulary, settings.rules, settings.build.align_dates)
    assistant = None
    if any(map(batches.is_assisted, missing)):
        from geoexam.builders.model_assisted.assistant import Assistant  # It brings in OpenCV.

        assistant = Assistant(site, batches.weights, workspace.settings.sam, workspace.store)
    for task in missing:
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
            batches.put_written(task, batch := written[task.name])
            log.info("%s: %s, %s", inputs.city.name, task.name, counted(batch.funnel.kept, "written question"))
    return [task.name for task in tasks if task in missing or task in unwritten]
