"""`build --locked`: the inputs that a lock names, and what has become of them at their providers."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from geoexam.errors import GeoexamError, InputError, SourceError, explain
from geoexam.geo import bands, ground
from geoexam.io import limits
from geoexam.io.paths import leaves_folder
from geoexam.io.text import read_text
from geoexam.io.versions import require_known_release
from geoexam.records import CityInputs, Scene
from geoexam.release.folder import versions_in
from geoexam.release.manifest import LOCK, Lock
from geoexam.sources.inputs import is_held
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.workspace import Workspace


def read_lock(workspace: Workspace) -> Lock:
    """The workspace's own lock, or else that of its latest release."""
    latest = [workspace.releases / version / LOCK for version in versions_in(workspace.releases)[-1:]]
    path = next((path for path in (workspace.root / LOCK, *latest) if path.is_file()), None)
    if path is None:
        raise InputError(f"There is no {LOCK}. Copy one from a release into {workspace.root}, or leave out --locked.")
    try:
        content = limits.parse_json(read_text(path), path)
        require_known_release(path, content)
        lock = Lock.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        detail = explain(error) if isinstance(error, ValidationError) else repr(error)
        raise InputError(f"{path} is not a lock: {detail}. Copy it from the release again.") from None
    for inputs in lock.cities:
        _require_inside(path, inputs)
    return lock


def restore(workspace: Workspace, inputs: CityInputs) -> None:
    """Fetches the snapshots that the workspace lacks. Fails unless they come back as they were."""
    own_files = (band.href for scene in inputs.scenes if scene.provider == OWN for band in scene.bands.values())
    absent = [layer for layer in inputs.layers if not is_held(workspace, layer)]
    own_layers = [layer.path for layer in absent if _is_own(workspace, inputs, layer.path)]
    if lost := [*(href for href in own_files if not (workspace.root / href).is_file()), *own_layers]:
        raise SourceError(f"The lock needs {lost[0]}, which no provider has. Add it again with `geoexam sources`.")
    if not absent:
        return
    from geoexam.sources import labels

    asking = labels.Asking()  # A provider that none of them is from may be down.
    offered = [
        labels.fetch_events(workspace, inputs.city, asking),
        *labels.fetch_layers(workspace, inputs.city, list(inputs.scenes), asking),
    ]
    names = {layer.name for layer in offered if layer}
    faults = [
        f"{layer.name} {'has changed' if layer.name in names else 'is gone'} ({layer.path})"
        for layer in absent
        if not is_held(workspace, layer)
    ]
    if faults and asking.outages:
        failures = (f"{one.source}: {one.error.partition(' To do without')[0]}" for one in asking.outages)
        raise SourceError(f"The lock needs labels that could not be fetched. {' '.join(failures)}")
    if faults:
        raise SourceError(
            f"At the provider, {', '.join(faults)}. Copy each from the workspace that made the release, "
            "or build without --locked."
        )


def drift(workspace: Workspace, inputs: CityInputs) -> list[str]:
    """The locked scenes that their providers have changed or no longer list."""
    by_source = defaultdict(list)
    for scene in inputs.scenes:
        if scene.provider != OWN:
            by_source[scene.provider, scene.collection].append(scene)
    notes: list[str] = []
    for (provider, collection), scenes in by_source.items():
        try:
            notes += _drift_at(workspace, inputs, scenes)
        except GeoexamError as error:
            notes.append(f"could not check {provider} {collection}: {error}")
    return [f"{inputs.city.id}: {note}" for note in notes]


def _drift_at(workspace: Workspace, inputs: CityInputs, scenes: list[Scene]) -> Iterator[str]:
    from geoexam.sources.imagery.providers import source_named

    source, area = source_named(workspace, scenes[0].provider, scenes[0].collection), ground.area_of(inputs.city.area)
    items = {item["id"]: item for item in source.find_ids(area, [scene.id for scene in scenes])}
    for scene in scenes:
        if scene.id not in items:
            yield f"the scene {scene.id} is gone from {source.name}"
            continue
        now = source.scene(items[scene.id], area, [role for role in scene.bands if role not in bands.QUALITY])
        # The footprint may have been cut to a patch.
        changed = [name for name, value in scene if name != "footprint" and getattr(now, name, None) != value]
        if changed:
            yield f"the scene {scene.id} has changed at {source.name}: {', '.join(changed)}"


def _is_own(workspace: Workspace, inputs: CityInputs, path: str) -> bool:
    return (workspace.root / path).is_relative_to(workspace.sources_of(inputs.city.id) / "labels")


def _require_inside(lock: Path, inputs: CityInputs) -> None:
    """A lock may come from a stranger, so it may name no file outside the workspace."""
    hrefs = (band.href for scene in inputs.scenes if scene.provider == OWN for band in scene.bands.values())
    for name in (*hrefs, *(layer.path for layer in inputs.layers)):
        if leaves_folder(name):
            raise InputError(f"{lock} names {name}, outside the workspace. Copy the lock from the release again.")
