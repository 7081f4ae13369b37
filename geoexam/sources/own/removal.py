"""Takes a user's own imagery or labels out of a city."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from geoexam.cities import find_city
from geoexam.errors import unknown
from geoexam.sources.datasets.added import dataset_of
from geoexam.sources.datasets.adding import remove_dataset
from geoexam.sources.own.imagery import own_scenes
from geoexam.sources.own.labels import described_layers
from geoexam.workspace import Workspace


def remove_sources(workspace: Workspace, city: str, names: Sequence[str]) -> None:
    """The copied data stays, since the locks of earlier releases name it."""
    city_id = find_city(workspace, city).id
    folder = workspace.sources_of(city_id)
    dataset = dataset_of(workspace, city_id)
    files: dict[str, list[Path]] = defaultdict(list, {dataset.name: []} if dataset else {})
    for scene in own_scenes(workspace, city_id):
        files[scene.id].append(folder / "imagery" / f"{scene.id}.json")
    for file, layer in described_layers(folder / "labels").items():
        files[layer.name].append(file)
    for name in names:
        if name not in files:
            raise unknown("source", name, files, "`geoexam sources list` gives their names.")
    for file in {file for name in names for file in files[name]}:
        file.unlink(missing_ok=True)
    if dataset and dataset.name in names:
        remove_dataset(workspace, city_id)
