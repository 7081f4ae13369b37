"""Gathers what a city's questions are made from: the user's own files, and what providers gave when first asked."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from geoexam.errors import SourceError
from geoexam.records import City, CityInputs, Layer, Record, Scene, absent
from geoexam.sources.datasets.added import dataset_of
from geoexam.sources.mosaic.scene_files import Locate
from geoexam.sources.outages import SourceOutage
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
    outages: tuple[SourceOutage, ...] | None = absent()


def gather(workspace: Workspace, city: City, refresh: bool = False, built: CityInputs | None = None) -> CityInputs:
    """Asks providers only if the store has no answer for this city and these settings, or to `refresh` it.

    A source that fails is noted in `outages`, and what it gave to `built`, the city as it was last built, stands in.
    """
    if not refresh and (known := gathered(workspace, city)):
        return known
    return gather_again(workspace, city, refresh, built)


def gather_again(workspace: Workspace, city: City, refresh: bool, built: CityInputs | None) -> CityInputs:
    """Asks the sources that have not answered yet, or all to `refresh` them."""
    own = own_inputs(workspace, city)
    if conflict := conflict_in(workspace, own):
        raise ConflictingSources(conflict)
    if not asks_providers(workspace, own):
        return own
    fetched = _fetch(workspace, own, refresh, built if built and built.city.area == city.area else None)
    workspace.store.put("inputs", _key(workspace, own), fetched)
    return _joined(own, fetched)


def outages(workspace: Workspace, city: City) -> tuple[SourceOutage, ...]:
    """The sources that failed when the city's providers were last asked."""
    own = own_inputs(workspace, city)
    fetched = workspace.store.get("inputs", _key(workspace, own), _Fetched) if asks_providers(workspace, own) else None
    return (fetched.outages if fetched else None) or ()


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


def _fetch(workspace: Workspace, own: CityInputs, refresh: bool, built: CityInputs | None) -> _Fetched:
    from geoexam.sources import labels
    from geoexam.sources.imagery.fetching import SceneFetcher

    city, store = own.city, workspace.store
    last = store.get("inputs", _key(workspace, own), _Fetched) or _Fetched()
    earlier, failed = built or last, {one.source for one in last.outages or () if one.held != "all"}
    of_providers = (layer for layer in earlier.layers if layer.path.startswith("data/snapshots/"))
    asking = labels.Asking([layer for layer in of_providers if is_held(workspace, layer)], refresh)
    events = labels.fetch_events(workspace, city, asking)
    fetcher = SceneFetcher(workspace, city, earlier.scenes, refresh)
    # Version 0.1.0 stored one choice for all sources.
    settings = workspace.settings.imagery.for_city(city.id)
    old_key = digest("scenes", _VERSION, city.area, settings.hashed, events and events.digest)
    if not refresh and (chosen := store.get("inputs", old_key, _Fetched)):
        scenes = list(chosen.scenes)
    else:
        # A list of disasters that is back adds dates, and must displace none that questions now rest on.
        features = read_features(workspace.root, events) if events else []
        scenes = fetcher.fetch(features, lambda source: () if refresh or source in failed else last.scenes)
    if not scenes and not own.scenes:
        raise _without_imagery(city, settings.year, fetcher.errors)
    if refresh:
        store.path("inputs", f"{old_key}.json").unlink(missing_ok=True)
    layers = labels.fetch_layers(workspace, city, [*own.scenes, *scenes], asking)
    layers = [events, *layers] if events else layers
    return _Fetched(scenes=tuple(scenes), layers=tuple(layers), outages=(*fetcher.outages, *asking.outages) or None)


def _without_imagery(city: City, year: int, errors: dict[str, SourceError]) -> SourceError:
    if not errors:
        return SourceError(
            f"No provider has clear imagery of {city.name} in {year}. Change year or max_cloud_share "
            "under [imagery], or add your own with `geoexam sources add-imagery`."
        )
    first = next(iter(errors.values()))  # Its kind tells whether another try is worth while.
    first.args = ("\n  ".join(["No source gave imagery.", *(f"{name}: {error}" for name, error in errors.items())]),)
    return first


def _joined(own: CityInputs, fetched: _Fetched) -> CityInputs:
    missing = tuple(one.source for one in fetched.outages or () if one.held != "all")
    scenes, layers = own.scenes + fetched.scenes, own.layers + fetched.layers
    return CityInputs(city=own.city, scenes=scenes, layers=layers, missing=missing or None)


def _key(workspace: Workspace, own: CityInputs) -> str:
    settings, city = workspace.settings, own.city
    place = city.model_dump(mode="json", exclude={"name", "reason", "split"})
    return digest("inputs", _VERSION, place, own.scenes, settings.imagery.for_city(city.id).hashed, settings.labels)


def _pins(workspace: Workspace, city: City) -> Path:
    return workspace.root / "data" / "pinned" / city.id


def _pin_file(workspace: Workspace, own: CityInputs) -> Path:
    key = digest(_key(workspace, own), own.layers, *filter(None, [own.city.split]))
    return _pins(workspace, own.city) / f"{key}.json"
