"""Labels from public providers, kept as dated and licensed snapshots. Each is one module, with a `@label_source`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from geoexam.errors import SourceError
from geoexam.records import City, Layer, Scene
from geoexam.settings.labels import LabelSettings
from geoexam.sources.labels import disasters, lakes, osm, worldcover
from geoexam.sources.labels.fetching import LabelJob, finished, forget, run
from geoexam.sources.labels.registry import LABEL_SOURCES, LabelProvider
from geoexam.workspace import Workspace

__all__ = ["expected_layers", "fetch_events", "fetch_layers", "probes"]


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
    lists = {name: module.probe for name, module in disasters.LISTS.items() if workspace.settings.labels.uses(name)}
    found = {provider.name: provider.probe for provider in _switched_on(workspace)} | lists
    return {f"labels.{name}": partial(probe, workspace) for name, probe in found.items()}


def forget_events(workspace: Workspace, city: City) -> None:
    forget(workspace, disasters.jobs(workspace, city))


def forget_layers(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> None:
    forget(workspace, _jobs(workspace, city, scenes))


def _switched_on(workspace: Workspace) -> list[LabelProvider]:
    """The built-in ones come in the order of their settings, which is that of their layers in a lock."""
    settings, built_in = workspace.settings.labels, dict(LABEL_SOURCES.built_in)
    ordered = [name for name in {**LabelSettings.model_fields, **built_in} if name in built_in and settings.uses(name)]
    added = (LABEL_SOURCES.named(workspace.root, name, (*disasters.LISTS,)) for name in dict.fromkeys(settings.sources))
    return [*(built_in[name] for name in ordered), *added]


def _jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    return [job for provider in _switched_on(workspace) for job in provider.jobs(workspace, city, scenes)]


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
        added = failures.keys() & set(workspace.settings.labels.sources)
        way_round = "take it out of `sources` under [labels]" if added else "set enabled = false under it"
        advice = f"The next run asks only for what is missing. To do without a provider, {way_round}."
        raise SourceError("\n".join([f"Labels of {city.name} could not be fetched.", *failures.values(), advice]))
    return layers
