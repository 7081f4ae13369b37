"""The providers that the settings turn on, and the one that a scene came from."""

from geoexam.errors import SourceError
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources.imagery.catalogues import StacCatalogue
from geoexam.sources.imagery.earth_search import OFFSET_TESTED, EarthSearch
from geoexam.sources.imagery.openaerialmap import OpenAerialMap
from geoexam.sources.imagery.planetary_computer import Landsat8, Naip, Sentinel1, Sentinel2
from geoexam.sources.imagery.sentinel_hub import SentinelHub, SentinelHubLandsat8
from geoexam.sources.imagery.source import ImagerySource
from geoexam.workspace import Workspace

_SENTINEL2: dict[str, type[ImagerySource]] = {kind.provider: kind for kind in (Sentinel2, EarthSearch, SentinelHub)}


def sentinel2_source(workspace: Workspace, settings: ImagerySettings) -> ImagerySource | None:
    if settings.sentinel2 in _SENTINEL2:
        return _SENTINEL2[settings.sentinel2](workspace)
    return next((StacCatalogue(workspace, one) for one in settings.catalogues if one.name == settings.sentinel2), None)


def landsat8_source(workspace: Workspace, settings: ImagerySettings) -> ImagerySource | None:
    if not settings.landsat8:
        return None
    return SentinelHubLandsat8(workspace) if settings.sentinel_hub.landsat8 else Landsat8(workspace)


def fine_sources(workspace: Workspace, settings: ImagerySettings) -> list[ImagerySource]:
    return [
        *([Naip(workspace)] if settings.naip else []),
        *([OpenAerialMap(workspace)] if settings.openaerialmap else []),
        *(StacCatalogue(workspace, one) for one in settings.catalogues if one.name != settings.sentinel2),
    ]


def configured_sources(workspace: Workspace) -> list[ImagerySource]:
    settings = workspace.settings.imagery
    satellites = [
        sentinel2_source(workspace, settings),
        landsat8_source(workspace, settings),
        Sentinel1(workspace) if settings.sentinel1 else None,
    ]
    return [*filter(None, satellites), *fine_sources(workspace, settings)]


def source_named(workspace: Workspace, provider: str, collection: str) -> ImagerySource:
    """A locked scene may come from a provider that the settings no longer turn on."""
    provider = provider.removesuffix(OFFSET_TESTED)
    kinds: list[type[ImagerySource]] = [
        *_SENTINEL2.values(),
        Landsat8,
        SentinelHubLandsat8,
        Sentinel1,
        Naip,
        OpenAerialMap,
    ]
    sources = [
        *(kind(workspace) for kind in kinds),
        *(StacCatalogue(workspace, one) for one in workspace.settings.imagery.catalogues),
    ]
    named = [source for source in sources if source.provider == provider]
    if not named:
        raise SourceError(f"Some scenes are from the catalogue {provider}. Add it to `catalogues` under [imagery].")
    source = next((source for source in named if source.collection == collection), named[0])
    source.collection = source.collection and collection
    return source
