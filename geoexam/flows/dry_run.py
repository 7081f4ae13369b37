"""`build --dry-run`: what a build would fetch and make, and roughly what that takes."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import computed_field

from geoexam.builders.candidates import CandidateCounts, CandidateStore
from geoexam.builders.registry import Task
from geoexam.errors import SourceError
from geoexam.flows.forecast import Forecast, forecasts, quotas_of, together
from geoexam.geo import bands
from geoexam.io.text import counted
from geoexam.models import Estimate
from geoexam.records import City, CityInputs, Record
from geoexam.sources import http
from geoexam.sources.inputs import own_inputs
from geoexam.sources.mosaic.planning import MosaicPlan, plan_mosaics
from geoexam.sources.mosaic.stored import is_stored
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
Basis = Literal["known", "searched", "typical"]

# Round assumptions, not measurements.
BYTES_PER_S = 5e6
_SEARCH_S_PER_SCENE = 10
_TASK_S_PER_MEGAPIXEL = 0.1
_TASK_BYTES = 10e6
_DOWNLOADED_SHARE = 1.1
"""Of a mosaic's bytes: files are compressed, but whole blocks come with them."""


class CityPlan(Record):
    city: str
    basis: Basis
    """Whether the scenes are settled, were found by a search alone, or are what such a city usually gets."""
    scenes: tuple[str, ...]
    download_bytes: int
    disk_bytes: int
    seconds: int
    model_calls: int = 0
    """At most; stored replies are not asked for again."""
    model_usd: float | None = 0
    """None where a model has no prices."""
    tasks: tuple[str, ...]
    """Those that the city can feed."""
    lacking: dict[str, str]
    forecast: dict[str, Forecast] = {}


class Plan(Record):
    cities: tuple[CityPlan, ...]
    questions: dict[str, tuple[int | None, int]] = {}
    """By task, the likely number, if there is one, and the greatest."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> dict[str, int]:
        summed = ("download_bytes", "disk_bytes", "seconds", "model_calls")
        totals = {name: sum(getattr(city, name) for city in self.cities) for name in summed}
        return {"scenes": sum(len(city.scenes) for city in self.cities), **totals}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def model_usd(self) -> float | None:
        costs = [city.model_usd for city in self.cities]
        return None if None in costs else round(sum(filter(None, costs)), 2)

    def in_words(self) -> str:
        total, calls = self.total, counted(self.total["model_calls"], "model call")
        if total["model_calls"]:
            cost = "set prices under [models] for a cost" if self.model_usd is None else f"about ${self.model_usd:,.2f}"
            calls = f"up to {calls} ({cost})"
        return (
            f"{counted(len(self.cities), 'city', 'cities')}: {counted(total['scenes'], 'scene')}, about "
            f"{size(total['download_bytes'])} to download, {size(total['disk_bytes'])} of disk, "
            f"{calls}, and roughly {duration(total['seconds'])} "
            f"at {size(BYTES_PER_S)}/s"
        )


def make_plan(
    workspace: Workspace, places: Sequence[tuple[City, CityInputs | None]], tasks: Sequence[Task], search: bool = False
) -> Plan:
    """For cities whose inputs are not given, `search` asks the catalogues. Nothing is written."""
    found: list[tuple[Basis, CityInputs, int]] = []
    for city, known in places:
        basis, inputs, sizes = ("known", known, {}) if known else _unfetched(workspace, city, search)
        if any(earlier != "known" for earlier, _, _ in found):
            sizes.pop("co2", None)  # One download of the whole world serves every city.
        found.append((basis, inputs, sum(sizes.values())))
    yields = forecasts(workspace, [(inputs, basis == "known") for basis, inputs, _ in found], tasks)
    quotas = quotas_of(workspace, tasks)
    return Plan(
        cities=tuple(_plan_city(workspace, *one, tasks, own) for one, own in zip(found, yields, strict=True)),
        questions={name: together([own[name] for own in yields], quota) for name, quota in quotas.items()},
    )


def _unfetched(workspace: Workspace, city: City, search: bool) -> tuple[Basis, CityInputs, dict[str, int]]:
    if search:
        try:
            with http.hurried():
                return "searched", *expected_inputs(workspace, city, search=True)
        except SourceError as error:
            log.warning("%s: %s The figures are those of a typical city.", city.name, error)
    return "typical", *expected_inputs(workspace, city)


def _plan_city(
    workspace: Workspace,
    basis: Basis,
    inputs: CityInputs,
    label_bytes: int,
    tasks: Sequence[Task],
    forecast: dict[str, Forecast],
) -> CityPlan:
    known = basis == "known"
    batches = CandidateCounts(workspace, inputs)
    lacking = {task.name: why for task in tasks if (why := batches.lacks(task))}
    to_run = [task for task in tasks if task.name not in lacking and not forecast[task.name].is_built]
    writing = batches.writing
    unwritten = [
        task for task in tasks if writing.can_feed(task, inputs) and not (known and _is_written(batches, task))
    ]
    calls = sum((writing.estimate(task, inputs) for task in unwritten if writing.models.writer), Estimate())
    plans = plan_mosaics(inputs, workspace.settings.build.max_sheets) if to_run else []
    missing = [plan for plan in plans if not is_stored(workspace.store, plan)]
    remote = sum(_bytes_in_files(plan) for plan in missing if plan.scenes[0].provider != OWN)
    download = label_bytes + remote * _DOWNLOADED_SHARE
    work_s = len(to_run) * sum(plan.width * plan.height for plan in plans) / 1e6 * _TASK_S_PER_MEGAPIXEL
    # Each stored pixel also has a quality code and the number of its scene.
    stored = sum(_bytes(plan) + 3 * plan.width * plan.height for plan in missing)
    return CityPlan(
        city=inputs.city.id,
        basis=basis,
        scenes=tuple(scene.id for scene in inputs.scenes),
        download_bytes=round(download),
        disk_bytes=round(label_bytes + stored + len(to_run) * _TASK_BYTES),
        seconds=round(download / BYTES_PER_S + work_s + (0 if known else _SEARCH_S_PER_SCENE * len(inputs.scenes))),
        model_calls=calls.calls,
        model_usd=calls.usd and round(calls.usd, 2),
        tasks=tuple(task.name for task in tasks if task.name not in lacking),
        lacking=lacking,
        forecast=forecast,
    )


def _is_written(batches: CandidateStore, task: Task) -> bool:
    """A task that waits only for a key is not, so that its cost can be had before the key is set."""
    batch = batches.written(task)
    return batch is not None and not batch.skipped


def expected_inputs(workspace: Workspace, city: City, search: bool = False) -> tuple[CityInputs, dict[str, int]]:
    """Stand-ins for the inputs of a city not yet fetched, and by theme, the bytes of its labels' downloads."""
    from geoexam.sources import imagery, labels
    from geoexam.sources.imagery.expected import expected_scenes

    own = own_inputs(workspace, city)
    remote = imagery.choose_scenes(workspace, city, look=False) if search else expected_scenes(workspace, city)
    scenes = [*own.scenes, *remote]
    expected = labels.expected_layers(workspace, city, scenes)
    layers = (*own.layers, *(layer for layer, _ in expected))
    sizes: dict[str, int] = Counter()
    for layer, count in expected:
        sizes[layer.theme] += count
    return CityInputs(city=city, scenes=tuple(scenes), layers=layers), sizes


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else counted(round(seconds / 60) or 1, "minute")


def _bytes(plan: MosaicPlan) -> int:
    """Uncalibrated bands are taken to have 8 bits, reflectance 16 and radar 32."""
    scales = (plan.scenes[0].bands[role].scale for role in plan.roles)
    each = (4 if role in ("vv", "hh") else 2 if scale else 1 for role, scale in zip(plan.roles, scales, strict=True))
    return plan.width * plan.height * sum(each)


def _bytes_in_files(plan: MosaicPlan) -> float:
    """Sentinel-2's short-wave infrared comes at 20 m, a quarter of the pixels that are stored."""
    coarse = set(plan.roles) & set(bands.SWIR) if plan.scenes[0].sensor.startswith("sentinel-2") else ()
    return _bytes(plan) * (1 - 0.75 * len(coarse) / len(plan.roles))
