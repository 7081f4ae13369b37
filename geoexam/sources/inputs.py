"""Gathers what a city's questions are made from: the user's own files, and what providers gave when first asked."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from geoexam.errors import SourceError
from geoexam.records import City, CityInputs, Layer, Record, Scene
from geoexam.sources.datasets.added import dataset_of
from geoexam.sources.mosaic.scene_files import Locate
from geoexam.sources.own.conflicts import ConflictingSources, conflict_in
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.sources.own.imagery import own_scenes
from geoexam.sources.own.labels import own_layers
from geoexam.sources.snapshots import read_features
from geoexam.store import digest, read_record, report_damage, write_record
from geoexam.workspace import Workspace

if TYPE_CHECKING:
    from geoexam.sources.imagery.source import ImagerySource

_VERSION = 1


class _Fetched(Record):
    scenes: tuple[Scene, ...] = ()
    layers: tuple[Layer, ...] = ()


def gather(workspace: Workspace, city: City, refresh: bool = False) -> CityInputs:
    """Asks providers only if the store has no answer for this city and these settings, or to `refresh` it."""
    if not refresh and (known := gathered(workspace, city)):
        return known
    own = own_inputs(workspace, city)
    if conflict := conflict_in(workspace, own):
        raise ConflictingSources(conflict)
    if not asks_providers(workspace, own):
        return own
    fetched = _fetch(workspace, own, refresh)
    workspace.store.put("inputs", _key(workspace, own), fetched)
    return _joined(own, fetched)


def gathered(workspace: Workspace, city: City) -> CityInputs | None:
    """What `gather` would give, or None if it would have to ask a provider, or would refuse the city's own files."""
    own = own_inputs(workspace, city)
    if pinned := read_record(_pin_file(workspace, own), CityInputs):
        return pinned
    return None if conflict_in(workspace, own) else unpinned(workspace, own)


def unpinned(workspace: Workspace, own: CityInputs) -> CityInputs | None:
    """As `gathered`, for a city's own inputs, whatever has been pinned."""
    if not asks_providers(workspace, own):
        return own
    fetched = workspace.store.get("inputs", _key(workspace, own), _Fetched)
    return _joined(own, fetched) if fetched and all(is_held(workspace, layer) for layer in fetched.layers) else None


def own_inputs(workspace: Workspace, city: City) -> CityInputs:
    scenes, layers = own_scenes(workspace, city.id), own_layers(workspace, city.id)
    if dataset := dataset_of(workspace, city.id):
        scenes, layers = [*dataset.scenes, *scenes], [*dataset.layers, *layers]
    return CityInputs(city=city, scenes=tuple(scenes), layers=tuple(layers))


def asks_providers(workspace: Workspace, own: CityInputs) -> bool:
    if any(scene.dataset for scene in own.scenes):
        return False
    return not own.scenes or bool(workspace.settings.imagery.for_city(own.city.id).beside_own)


def is_current(workspace: Workspace, city: City, inputs: CityInputs) -> bool:
    """Whether `inputs` are still what the city would be built from."""
    return gathered(workspace, city) == inputs


def is_held(workspace: Workspace, layer: Layer) -> bool:
    path = workspace.root / layer.path
    # The digest of a user's own raster is that of its pixels, not of its file.
    is_own_raster = layer.is_raster and path.is_relative_to(workspace.sources_of(""))
    if path.is_file() and (is_own_raster or digest(path.read_bytes()) == layer.digest):
        return True
    report_damage(path)
    return False


def pin(workspace: Workspace, city: City, inputs: CityInputs | None) -> None:
    """Makes `inputs` the city's until its sources or settings change, or it is pinned to None."""
    earlier = set(_pins(workspace, city).glob("[!.]*.json"))
    if inputs:
        write_record(pinned := _pin_file(workspace, own_inputs(workspace, city)), inputs)
        earlier.discard(pinned)
    for path in earlier:
        path.unlink(missing_ok=True)


def locator(workspace: Workspace) -> Locate:
    @cache
    def remote(provider: str, collection: str) -> "ImagerySource":
        from geoexam.sources.imagery.providers import source_named

        return source_named(workspace, provider, collection)

    def locate(scene: Scene, href: str) -> str:
        if scene.provider == OWN:
            return str(workspace.root / href)
        return remote(scene.provider, scene.collection).locate(href)

    return locate


def _fetch(workspace: Workspace, own: CityInputs, refresh: bool) -> _Fetched:
    from geoexam.sources import imagery, labels

    city, settings = own.city, workspace.settings.imagery.for_city(own.city.id)
    if refresh:
        labels.forget_events(workspace, city)
    events = labels.fetch_events(workspace, city)
    features = read_features(workspace.root, events) if events else []
    # Kept apart, so that neither a failure of the labels nor a change of their settings chooses the scenes again.
    key = digest("scenes", _VERSION, city.area, settings.hashed, events and events.digest)
    chosen = None if refresh else workspace.store.get("inputs", key, _Fetched)
    if chosen is None:
        chosen = _Fetched(scenes=tuple(imagery.choose_scenes(workspace, city, features)))
        if not chosen.scenes and not own.scenes:
            raise SourceError(
                f"No provider has clear imagery of {city.name} in {settings.year}. Change year or max_cloud_share "
                "under [imagery], or add your own with `geoexam sources add-imagery`."
            )
        workspace.store.put("inputs", key, chosen)
    scenes = [*own.scenes, *chosen.scenes]
    if refresh:
        labels.forget_layers(workspace, city, scenes)
    layers = labels.fetch_layers(workspace, city, scenes)
    return _Fetched(scenes=chosen.scenes, layers=(events, *layers) if events else tuple(layers))


def _joined(own: CityInputs, fetched: _Fetched) -> CityInputs:
    return CityInputs(city=own.city, scenes=own.scenes + fetched.scenes, layers=own.layers + fetched.layers)


def _key(workspace: Workspace, own: CityInputs) -> str:
    settings, city = workspace.settings, own.city
    place = city.model_dump(mode="json", exclude={"name", "reason", "split"})
    return digest("inputs", _VERSION, place, own.scenes, settings.imagery.for_city(city.id).hashed, settings.labels)


def _pins(workspace: Workspace, city: City) -> Path:
    return workspace.root / "data" / "pinned" / city.id


def _pin_file(workspace: Workspace, own: CityInputs) -> Path:
    key = digest(_key(workspace, own), own.layers, *filter(None, [own.city.split]))
    return _pins(workspace, own.city) / f"{key}.json"
