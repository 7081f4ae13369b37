"""What the sources that failed have cost a city's build."""

from collections.abc import Sequence

from geoexam.builders.catalogue import load_catalogue
from geoexam.flows.outcomes import CityOutcome, FailedSource
from geoexam.records import City, CityInputs
from geoexam.sources.inputs import gathered, outages
from geoexam.sources.outages import SourceOutage
from geoexam.workspace import Workspace

_COSTS = {
    "all": "The city keeps what it gave before.",
    "some": "The city keeps what it has from it, and may lack some {}.",
    "nothing": "The city is built without its {}.",
}


def with_outages(workspace: Workspace, city: City, outcome: CityOutcome) -> CityOutcome:
    """A task that they would have fed waits for them, and needs no data of the user's own."""
    if outcome.error or not (failed := outages(workspace, city)) or not (inputs := gathered(workspace, city)):
        return outcome
    catalogue, tasks, sources = load_catalogue(workspace.root), dict(outcome.tasks), []
    for outage in failed:
        hoped_for, others = _with(inputs, failed), _with(inputs, [one for one in failed if one is not outage])
        skipped = (catalogue.tasks[name] for name, one in outcome.tasks.items() if one.skipped)
        alone = _with(inputs, [outage])
        waiting = [
            task.name
            for task in skipped
            if task.lacks(inputs) and (not task.lacks(alone) or (task.lacks(others) and not task.lacks(hoped_for)))
        ]
        for name in waiting:
            tasks[name] = tasks[name].model_copy(update={"skipped": "waits for a source that failed"})
        themes = ", ".join(dict.fromkeys(layer.theme.replace("_", " ") for layer in outage.layers))
        cost = _COSTS[outage.held].format(f"labels ({themes})" if themes else "imagery")
        sources.append(FailedSource(source=outage.source, error=outage.error, cost=cost, skipped=tuple(waiting)))
    return outcome.model_copy(update={"tasks": tasks, "failed_sources": tuple(sources)})


def _with(inputs: CityInputs, failed: Sequence[SourceOutage]) -> CityInputs:
    from geoexam.sources.labels import lakes, worldcover

    scenes = (*inputs.scenes, *(scene for one in failed for scene in one.scenes))
    layers = (*inputs.layers, *(layer for one in failed for layer in one.layers))
    confirms_lakes = any(one.source in ("labels.osm", "labels.worldcover") for one in failed)
    if confirms_lakes and any(layer.name == worldcover.NAME for layer in layers):
        layers = tuple(lakes.hoped_for(layer, scenes) for layer in layers)
    return inputs.model_copy(update={"scenes": scenes, "layers": layers})
