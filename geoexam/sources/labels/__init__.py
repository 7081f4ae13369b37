"""Labels from public providers, kept as dated and licensed snapshots. Each is one module, with a `@label_source`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from geoexam.errors import SourceError
from geoexam.io import progress
from geoexam.records import City, Layer, Scene
from geoexam.settings.labels import LabelSettings
from geoexam.sources import http
from geoexam.sources.labels import disasters, lakes, osm, worldcover
from geoexam.sources.labels.fetching import LabelJob, finished, forget, run
from geoexam.sources.labels.registry import LABEL_SOURCES, LabelProvider
from geoexam.sources.outages import SourceOutage
from geoexam.workspace import Workspace

__all__ = ["Asking", "expected_layers", "fetch_events", "fetch_layers", "probes"]


@dataclass
class Asking:
    """With one of these, a provider that fails is noted in `outages`, and what it gave `earlier` stands in."""

    earlier: Sequence[Layer] = ()
    refresh: bool = False
    outages: list[SourceOutage] = field(default_factory=list)


def fetch_events(workspace: Workspace, city: City, asking: Asking | None = None) -> Layer | None:
    """The disasters that touched a city, in a layer that is named after the lists that were read. None if none was."""
    # A city keeps only the merged layer, so that stands in for each of its lists.
    before = next((layer for layer in (asking.earlier if asking else ()) if disasters.lists_in(layer)), None)
    lists = Asking([before.model_copy(update={"name": name}) for name in disasters.lists_in(before)] if before else [])
    if asking:
        lists.refresh, lists.outages = asking.refresh, asking.outages
    found = _run_all(workspace, city, disasters.jobs(workspace, city), asking and lists)
    if any(layer is one for layer in found for one in lists.earlier):
        return before
    return disasters.merged(workspace, found) if found else None


def fetch_layers(
    workspace: Workspace, city: City, scenes: Sequence[Scene], asking: Asking | None = None
) -> list[Layer]:
    """Every other layer. Without `asking`, a failure is raised, once the rest have been fetched and remembered."""
    return lakes.confirmed(workspace, _run_all(workspace, city, _jobs(workspace, city, scenes), asking), scenes)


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
    http.introduce(workspace.settings.run.contact)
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


def _run_all(workspace: Workspace, city: City, jobs: Sequence[LabelJob], asking: Asking | None) -> list[Layer]:
    now, results = asking or Asking(), list[list[Layer] | None]()
    errors: dict[str, SourceError] = {}
    pool = ThreadPoolExecutor(4)
    try:
        futures = [pool.submit(run, workspace, job, now.refresh, [*filter(job.gives, now.earlier)]) for job in jobs]
        for job, future in progress.each(f"{city.name}: labels", [*zip(jobs, futures, strict=True)]):
            try:
                results.append(future.result())
            except SourceError as error:
                errors.setdefault(job.provider, error)
                results.append(finished(workspace, job))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    layers = [layer for result in results for layer in result or ()]
    for provider, cause in errors.items():
        unanswered = [
            job for job, result in zip(jobs, results, strict=True) if job.provider == provider and result is None
        ]
        fresh = [(layer.name, layer.extent) for layer in layers]
        older = (layer for layer in now.earlier if any(job.gives(layer) for job in unanswered))
        layers += [layer for layer in older if (layer.name, layer.extent) not in fresh]
        has_some = any(job.gives(layer) for job in jobs if job.provider == provider for layer in layers)
        is_added = provider in workspace.settings.labels.sources
        way_round = (
            "take it out of `sources` under [labels]" if is_added else f"set enabled = false under [labels.{provider}]"
        )
        now.outages.append(
            SourceOutage(
                source=f"labels.{provider}",
                error=f"{str(cause).rstrip('.')}. To do without it, {way_round}.",
                held="all" if not unanswered else "some" if has_some else "nothing",
                layers=tuple(layer for job in unanswered for layer in job.expected),
            )
        )
    if errors and asking is None:
        failures = (f"[{one.source}] {one.error}" for one in now.outages)
        raise SourceError("\n".join([f"Labels of {city.name} could not be fetched.", *failures]))
    return layers
