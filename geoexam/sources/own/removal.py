"""Takes a user's own imagery or labels out of a city."""

from collections.abc import Sequence

from geoexam.cities import find_city
from geoexam.errors import unknown
from geoexam.sources.datasets.added import dataset_of
from geoexam.sources.datasets.adding import remove_dataset
from geoexam.sources.own.former_scenes import remember
from geoexam.sources.own.imagery import own_scenes
from geoexam.sources.own.labels import described_layers, forget_layer
from geoexam.sources.own.layer_rivals import dated_name
from geoexam.workspace import Workspace


def remove_sources(workspace: Workspace, city: str, names: Sequence[str]) -> None:
    """A label file's name stands for all its dates, and `NAME@DATE` for one.

    The copied data stays, since the locks of earlier releases name it.
    """
    city_id = find_city(workspace, city).id
    folder = workspace.sources_of(city_id)
    with workspace.locked("sources"):
        dataset = dataset_of(workspace, city_id)
        scenes = {scene.id: scene for scene in own_scenes(workspace, city_id)}
        layers = {file: {one.name, dated_name(one)} for file, one in described_layers(folder / "labels").items()}
        known = set(scenes).union(*layers.values(), [dataset.name] if dataset else [])
        for name in names:
            if name not in known:
                raise unknown("source", name, sorted(known), "`geoexam sources list` gives their names.")
        remember(workspace, city_id, removed := [scene for scene in scenes.values() if scene.id in names])
        for scene in removed:
            (folder / "imagery" / f"{scene.id}.json").unlink(missing_ok=True)
        for file in (file for file, called in layers.items() if called.intersection(names)):
            forget_layer(file)
    if dataset and dataset.name in names:
        remove_dataset(workspace, city_id)
