"""How a source of labels is added."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import urlsplit

from geoexam.errors import InputError, SourceError
from geoexam.geo import ground
from geoexam.io.text import slug
from geoexam.records import City, Layer, Scene
from geoexam.sources import http
from geoexam.sources.labels.fetching import LabelJob, keep, placeholder
from geoexam.sources.own.label_themes import theme_named
from geoexam.sources.own.labels import LabelOptions, read_labels
from geoexam.sources.registry import SourceRegistry
from geoexam.store import PARTIAL
from geoexam.workspace import Workspace

_NO_NAME = "labels"


@dataclass(frozen=True)
class LabelFile:
    source: str | Callable[[Path], Path]
    """A web address; or a function that writes the file into the empty folder that it is given, and returns it."""
    options: LabelOptions
    """Its `area` is relative to the workspace."""


ListLabels = Callable[[Workspace, City, Sequence[Scene]], Iterable[LabelFile | LabelJob]]
F = TypeVar("F", bound=ListLabels)


@dataclass(frozen=True)
class LabelProvider:
    name: str
    listing: ListLabels

    @property
    def probe(self) -> Callable[[Workspace], str]:
        """For `doctor`: the function called `probe` in its file, if there is one."""
        return getattr(sys.modules[self.listing.__module__], "probe", lambda _: "loaded; it has no `probe`")

    def jobs(self, workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
        listed = enumerate(self.listing(workspace, city, scenes))
        return [one if isinstance(one, LabelJob) else self._job(workspace, city, one, place) for place, one in listed]

    def _job(self, workspace: Workspace, city: City, file: LabelFile, place: int) -> LabelJob:
        options, area = file.options, ground.area_of(city.area)
        expected = placeholder(self.name, theme_named(options.label_class or "") or "objects", area, license="unknown")
        expected = expected.model_copy(update={"complete": expected.extent if options.complete else None})
        inputs = (file.source if isinstance(file.source, str) else place), repr(asdict(options))
        return LabelJob(self.name, [expected], 0, partial(self._fetch, workspace, city, file), inputs)

    def _fetch(self, workspace: Workspace, city: City, file: LabelFile) -> list[Layer]:
        options = replace(file.options, area=file.options.area and workspace.root / file.options.area)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=workspace.root) as scratch:
            folder, copy = Path(scratch, "fetched"), Path(scratch, "copy")
            folder.mkdir()
            path = _download(file.source, folder) if isinstance(file.source, str) else Path(file.source(folder))
            try:
                layer = read_labels(workspace, city, path, options, copy)
            except InputError as error:
                raise SourceError(str(error).replace(str(path), path.name)) from None
            return [keep(workspace, layer, copy.read_bytes(), name=f"{self.name}: {path.name}")]


LABEL_SOURCES: SourceRegistry[LabelProvider] = SourceRegistry("geoexam.sources.labels", "labels")


def label_source(listing: F) -> F:
    """Adds a source, named after the decorated function, which lists a city's `LabelFile`s and fetches nothing.

    It is asked where `sources` under [labels] names it. A built-in one is named after its file, and is on by default.
    """
    module = listing.__module__
    name = module.rpartition(".")[2] if LABEL_SOURCES.is_built_in(module) else listing.__name__
    LABEL_SOURCES.add(name, LabelProvider(name, listing), module)
    return listing


def _download(address: str, folder: Path) -> Path:
    """Its endings are kept, since they tell the format."""
    parts = PurePosixPath(urlsplit(address).path).name.split(".")
    http.download(
        address, path := folder / ".".join(slug(part)[:60] or _NO_NAME for part in parts[:1] + parts[1:][-2:])
    )
    return path
