"""Labels from public providers, kept as dated and licensed snapshots. Each provider is one module of `jobs`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType

from geoexam.errors import SourceError
from geoexam.records import City, Layer, Scene
from geoexam.sources.labels import (
    co2,
    disasters,
    elevation,
    height,
    lakes,
    night_lights,
    osm,
    population,
    worldcover,
    yearly_cover,
)
from geoexam.sources.labels.fetching import LabelJob, finished, forget, run
from geoexam.workspace import Workspace

__all__ = ["expected_layers", "fetch_events", "fetch_layers", "probes"]

_PROVIDERS: dict[str, ModuleType] = {
    "osm": osm,
    "worldcover": worldcover,
    "yearly_cover": yearly_cover,
    "elevation": elevation,
    "height": height,
    "population": population,
    "co2": co2,
    "night_lights": night_lights,
}


def fetch_events(workspace: Workspace, city: City) -> Layer | None:
    """The disasters that touched a city, or None if both lists are switched off."""
    found = _run_all(workspace, city, disasters.jobs(workspace, city))
    return disasters.merged(workspace, found) if found else None


def fetch_layers(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[Layer]:
    """Every other layer. Where one provider fails, the rest are still fetched and remembered before it is raised."""
    return lakes.confirmed(workspace, _run_all(workspace, city, _jobs(workspace, city, scenes)), scenes)


def expected_layers(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[tuple[Layer, int]]:
    """What both of the above would give, without the network, and roughly the bytes still to download for each.

    A download that cities share counts for each of them until it is made.
    """
    expected: list[tuple[Layer, int]] = []
    for job in [*disasters.jobs(workspace, city), *_jobs(workspace, city, scenes)]:
        layers = finished(workspace, job)
        if layers is None:
            expected += [(layer, job.size // len(job.expected)) for layer in job.expected]
        else:
            expected += [(layer, 0) for layer in layers]
    has_cover = any(layer.name == worldcover.NAME for layer, _ in expected)
    shown = [(layer, size) for layer, size in expected if layer.name != osm.OTHER_WATER]
    return [(lakes.hoped_for(layer, scenes) if has_cover else layer, size) for layer, size in shown]


def probes(workspace: Workspace) -> dict[str, Callable[[], str]]:
    """For each provider that is switched on, one small request that says what it found or raises `SourceError`."""
    return {
        f"labels.{name}": partial(module.probe, workspace)
        for name, module in {**_PROVIDERS, **disasters.LISTS}.items()
        if workspace.settings.labels.uses(name)
    }


def forget_events(workspace: Workspace, city: City) -> None:
    forget(workspace, disasters.jobs(workspace, city))


def forget_layers(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> None:
    forget(workspace, _jobs(workspace, city, scenes))


def _jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    used = [module for name, module in _PROVIDERS.items() if workspace.settings.labels.uses(name)]
    return [job for module in used for job in module.jobs(workspace, city, scenes)]


def _run_all(workspace: Workspace, city: City, jobs: Sequence[LabelJob]) -> list[Layer]:
    layers: list[Layer] = []
    failures: dict[str, str] = {}
    pool = ThreadPoolExecutor(4)
    try:
        for job, future in [(job, pool.submit(run, workspace, job)) for job in jobs]:
            try:
                layers += future.result()
            except SourceError as error:
                failures.setdefault(job.provider, f"[labels.{job.provider}] {error}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if failures:
        advice = "The next run asks only for what is missing. To do without a provider, set enabled = false under it."
        raise SourceError("\n".join([f"Labels of {city.name} could not be fetched.", *failures.values(), advice]))
    return layers
