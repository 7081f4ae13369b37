"""Which tasks a workspace can feed, judged without reading a pixel or asking a provider."""

from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.gpt_collaboration.writing import Writing
from geoexam.cities import list_cities
from geoexam.flows.dry_run import expected_inputs
from geoexam.records import Record
from geoexam.sources.inputs import gathered
from geoexam.workspace import Workspace


class Readiness(Record):
    task: str
    asks: str
    format: str
    quota: int
    needs: tuple[str, ...]
    cities: tuple[str, ...]
    """Those that have all it needs."""
    likely: tuple[str, ...]
    """Those not yet fetched whose providers usually give all it needs."""
    missing: str | None
    """Where no city has, what would enable it."""


def task_readiness(workspace: Workspace) -> list[Readiness]:
    listed = list_cities(workspace)
    known = {city.id: inputs for city in listed if (inputs := gathered(workspace, city))}
    cities = [known.get(city.id) or expected_inputs(workspace, city)[0] for city in listed]
    found, writing = [], Writing(workspace)
    for task in load_catalogue(workspace.root).pick(()):
        by_model = task.format == "written"
        no_model = writing.lacking if by_model else None
        ready = tuple(inputs.city.id for inputs in cities if not no_model and not writing.lacks(task, inputs))
        nearest = max(cities, key=lambda inputs: sum(need.is_met(inputs) for need in task.needs), default=None)
        lacking = "needs a city: add one with `geoexam cities add`"
        if nearest:
            lacking = "; and ".join(filter(None, (no_model, task.lacks(nearest))))
        found.append(
            Readiness(
                task=task.name,
                asks=task.asks,
                format=task.format,
                quota=workspace.settings.quotas.get(task.name, task.size),
                needs=(*(need.what for need in task.needs), *["a language model"] * by_model),
                cities=tuple(city_id for city_id in ready if city_id in known),
                likely=tuple(city_id for city_id in ready if city_id not in known),
                missing=None if ready else lacking,
            )
        )
    return found
