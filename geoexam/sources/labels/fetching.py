"""One request for layers, whose finished result is kept so that it is made only once."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from pydantic import TypeAdapter, ValidationError

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Layer, Theme
from geoexam.sources import http
from geoexam.store import digest, write_atomic
from geoexam.workspace import Workspace

_FOLDER = "data/snapshots"
_VECTOR_THEMES = ("objects", "land_use", "map", "landmarks", "disasters")
_LAYERS = TypeAdapter(list[Layer])
_YEAR = re.compile(r" \d{4}$")


@dataclass(frozen=True)
class LabelJob:
    provider: str
    """Its table under [labels]."""
    expected: Sequence[Layer]
    size: int
    """Roughly the bytes to download."""
    fetch: Callable[[], list[Layer]]
    inputs: Any
    """Whatever else, besides `expected`, decides the result."""
    may_be_empty: bool = False
    """Otherwise no layers may mean a gap in the provider's catalogue, and the next run asks again."""
    otherwise: Callable[[SourceError, Sequence[Layer]], list[Layer]] | None = None
    """A second choice. It takes the failure, and the layers that would stand in if it raised too."""

    @property
    def key(self) -> str:
        return f"{self.provider}-{digest(list(self.expected), self.inputs)}"

    def gives(self, layer: Layer) -> bool:
        """Whether a layer is of this kind, of whatever year, and whichever file of an added source it was."""
        kinds = {_YEAR.sub("", one.name) for one in self.expected}
        return _YEAR.sub("", layer.name.partition(": ")[0]) in kinds


def placeholder(name: str, theme: Theme, area: shapely.Geometry, **fields: Any) -> Layer:
    """A layer over an unwrapped area that has no content yet."""
    suffix = ".geojson" if theme in _VECTOR_THEMES else ".tif"
    extent = ground.to_geojson(ground.wrap(area))
    return Layer(name=name, theme=theme, path=f"{_FOLDER}/unfetched{suffix}", digest="", extent=extent, **fields)


def keep(workspace: Workspace, layer: Layer, content: bytes, **changes: Any) -> Layer:
    """Writes a placeholder's content, under the name of its hash."""
    name = digest(content)
    path = f"{_FOLDER}/{name}{Path(layer.path).suffix}"
    write_atomic(workspace.root / path, content)
    return layer.model_copy(update={"path": path, "digest": name, **changes})


def finished(workspace: Workspace, job: LabelJob) -> list[Layer] | None:
    """The result of an earlier run, unless a snapshot of it is missing or was edited."""
    try:
        layers = _LAYERS.validate_json(_record(workspace, job).read_bytes())
        is_whole = all(digest((workspace.root / layer.path).read_bytes()) == layer.digest for layer in layers)
    except (FileNotFoundError, ValidationError):
        return None
    return layers if is_whole else None


def run(workspace: Workspace, job: LabelJob, refresh: bool = False, earlier: Sequence[Layer] = ()) -> list[Layer]:
    """An earlier result is replaced only by a whole new one. `earlier` are the city's layers of this kind."""
    http.introduce(workspace.settings.run.contact)
    with workspace.locked(job.key):
        if (known := finished(workspace, job)) is not None and not refresh:
            return known
        try:
            layers = job.fetch()
        except SourceError as error:
            if job.otherwise is None:
                raise
            layers = job.otherwise(error, known or earlier)
        if not (layers or job.may_be_empty):
            return known or []
        write_atomic(_record(workspace, job), _LAYERS.dump_json(layers))
        return layers


@contextmanager
def understood(url: str) -> Iterator[None]:
    """Turns a reply of an unforeseen shape into a `SourceError`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, SyntaxError, shapely.errors.ShapelyError) as error:
        raise SourceError(
            f"{http.redact(url)} did not answer as expected ({http.redact(repr(error))[:200]}). Check the address."
        ) from None


def forget(workspace: Workspace, jobs: Iterable[LabelJob]) -> None:
    """Makes the next run ask again. The snapshots stay, since a lock may name them."""
    for job in jobs:
        _record(workspace, job).unlink(missing_ok=True)


def _record(workspace: Workspace, job: LabelJob) -> Path:
    return workspace.root / _FOLDER / "fetched" / f"{job.key}.json"
