"""Which tasks a workspace can feed, judged without reading a pixel or asking a provider."""

from collections import Counter

from geoexam.builders.catalogue import load_catalogue
from geoexam.cities import list_cities
from geoexam.flows.dry_run import expected_inputs
from geoexam.flows.forecast import forecasts, quotas_of, together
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
    """Those that have all it needs, less any that were built and gave nothing."""
    likely: tuple[str, ...]
    """Those not yet fetched whose providers usually give all it needs."""
    missing: str | None
    """Where no city has, what stands in the way."""
    questions: int | None = None
    """In a release, roughly. None where only a build can tell."""
    most: int = 0
    obstacles: dict[str, int] = {}
    """Why cities give none or few, with how many do, the commonest first."""


def task_readiness(workspace: Workspace) -> list[Readiness]:
    listed, tasks = list_cities(workspace), load_catalogue(workspace.root).pick(())
    known = {city.id: inputs for city in listed if (inputs := gathered(workspace, city))}
    cities = [(known.get(city.id) or expected_inputs(workspace, city)[0], city.id in known) for city in listed]
    by_city, quotas, found = forecasts(workspace, cities, tasks), quotas_of(workspace, tasks), []
    for task in tasks:
        own = {city.id: its[task.name] for city, its in zip(listed, by_city, strict=True)}
        ready = [city for city, one in own.items() if one.most]
        met = [sum(need.is_met(inputs) for need in task.needs) for inputs, _ in cities]
        nearest = (
            own[listed[met.index(max(met))].id].obstacle if met else "needs a city: add one with `geoexam cities add`"
        )
        likely, most = together(list(own.values()), quotas[task.name])
        found.append(
            Readiness(
                task=task.name,
                asks=task.asks,
                format=task.format,
                quota=quotas[task.name],
                needs=(*(need.what for need in task.needs), *["a language model"] * (task.format == "written")),
                cities=tuple(city for city in ready if city in known),
                likely=tuple(city for city in ready if city not in known),
                missing=None if ready else nearest,
                questions=likely,
                most=most,
                obstacles=dict(Counter(one.obstacle for one in own.values() if one.obstacle).most_common()),
            )
        )
    return found
