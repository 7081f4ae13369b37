"""A city's disasters, from every list that is switched on, as one layer."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType

from geoexam.geo import ground
from geoexam.records import City, Layer
from geoexam.sources.labels import downloads, ems, gdacs
from geoexam.sources.labels.fetching import LabelJob, keep, placeholder
from geoexam.sources.snapshots import read_features, snapshot
from geoexam.workspace import Workspace

LISTS: dict[str, ModuleType] = {"ems": ems, "gdacs": gdacs}
_CLASSES = ("earthquake", "fire", "flood", "landslide")
_LIST_BYTES = 5_000_000


def jobs(workspace: Workspace, city: City) -> list[LabelJob]:
    settings, area, found = workspace.settings.labels, ground.area_of(city.area), []
    for name, source in LISTS.items():
        if settings.uses(name):
            terms = {"license": source.LICENSE, "credit": source.CREDIT}
            layer = placeholder(source.NAME, "disasters", area, classes=_CLASSES, **terms)
            fetch = partial(_fetch, workspace, city, source, layer)
            found.append(LabelJob(name, [layer], _LIST_BYTES, fetch, (getattr(settings, name), city.country)))
    return found


def merged(workspace: Workspace, layers: Sequence[Layer]) -> Layer:
    """It is dated by the day up to which all of its lists were read."""
    return keep(
        workspace,
        layers[0],
        snapshot([feature for layer in layers for feature in read_features(workspace.root, layer)]),
        name=" and ".join(layer.name for layer in layers),
        date=min(layer.date or "" for layer in layers),
        license=" AND ".join(layer.license for layer in layers),
        credit="; ".join(layer.credit for layer in layers),
    )


def lists_in(layer: Layer) -> list[str]:
    """The names of those that a merged layer is made of."""
    return [source.NAME for source in LISTS.values() if source.NAME in layer.name.split(" and ")]


def _fetch(workspace: Workspace, city: City, source: ModuleType, layer: Layer) -> list[Layer]:
    features = source.features(workspace, city, ground.area_of(city.area))
    return [keep(workspace, layer, snapshot(features), date=downloads.today().isoformat())]
