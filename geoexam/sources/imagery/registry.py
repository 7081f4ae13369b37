"""How a source of imagery is added."""

from typing import Any, TypeVar

from geoexam.sources.imagery.listed_files import ListedFiles, ListImages
from geoexam.sources.imagery.source import ImagerySource
from geoexam.sources.registry import SourceRegistry

IMAGERY_SOURCES: SourceRegistry[type[ImagerySource]] = SourceRegistry("geoexam.sources.imagery", "imagery")
S = TypeVar("S", bound=type[ImagerySource] | ListImages)


def imagery_source(source: S) -> S:
    """Adds a source: an `ImagerySource`, named by its `provider`, or a function that lists `ImageFile`s.

    One that is not built in is asked where `sources` under [imagery] names it.
    """
    kind: Any = source
    if not isinstance(source, type):
        kind = type(source.__name__, (ListedFiles,), {"provider": source.__name__, "listing": source})
    IMAGERY_SOURCES.add(kind.provider, kind, source.__module__)
    return source
