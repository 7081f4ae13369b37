"""The providers that the settings turn on, and the one that a scene came from."""

from typing import get_args

from geoexam.cities import list_cities
from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources.imagery.catalogues import StacCatalogue
from geoexam.sources.imagery.earth_search import OFFSET_TESTED
from geoexam.sources.imagery.registry import IMAGERY_SOURCES
from geoexam.sources.imagery.source import ImagerySource, Role
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.workspace import Workspace


def switched_on(workspace: Workspace, settings: ImagerySettings, role: Role) -> list[ImagerySource]:
    kinds = [kind for _, kind in IMAGERY_SOURCES.built_in if kind.role == role and kind.is_on(settings)]
    own = [catalogue.name for catalogue in settings.catalogues]  # One of these may be older than a built-in namesake.
    found = [kind(workspace) for kind in sorted(kinds, key=lambda kind: kind.collection) if kind.provider not in own]
    for catalogue in settings.catalogues:
        if role == ("sentinel2" if catalogue.name == settings.sentinel2 else "survey"):
            found.append(StacCatalogue(workspace, catalogue))
    if role == "survey":
        taken = (OWN, *own)
        names = (name for name in dict.fromkeys(settings.sources) if name not in {one.provider for one in kinds})
        found += [IMAGERY_SOURCES.named(workspace.root, name, taken)(workspace) for name in names]
    return found


def configured_sources(workspace: Workspace) -> list[ImagerySource]:
    """Those that a build of some city would ask."""
    found = [source for role in get_args(Role) for source in switched_on(workspace, workspace.settings.imagery, role)]
    areas = [ground.area_of(city.area) for city in list_cities(workspace)]
    return [source for source in found if source.reach is None or any(map(source.reaches, areas))]


def source_named(workspace: Workspace, provider: str, collection: str) -> ImagerySource:
    """A locked scene may come from a provider that the settings no longer turn on."""
    provider, settings = provider.removesuffix(OFFSET_TESTED), workspace.settings.imagery
    named = [
        *(StacCatalogue(workspace, one) for one in settings.catalogues if one.name == provider),
        *(kind(workspace) for name, kind in IMAGERY_SOURCES.built_in if name == provider),
    ]
    if not named and provider in settings.sources:
        named = [IMAGERY_SOURCES.named(workspace.root, provider)(workspace)]
    if not named:
        raise SourceError(
            f"Some scenes are from the catalogue {provider}. Add it to `catalogues` under [imagery], or to `sources` "
            "if it is a package's or the workspace's own."
        )
    source = next((source for source in named if source.collection == collection), named[0])
    source.collection = source.collection and collection
    return source
