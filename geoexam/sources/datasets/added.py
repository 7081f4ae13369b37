"""The one file that lists a data set's scenes and layers, so that no command opens a file for each image."""

from pathlib import Path

from pydantic import ValidationError

from geoexam.errors import InputError
from geoexam.records import Layer, Record, Scene
from geoexam.workspace import Workspace


class Dataset(Record):
    name: str
    scenes: tuple[Scene, ...]
    layers: tuple[Layer, ...]
    left_out: dict[str, int] = {}
    """Images, by reason."""

    @property
    def classes(self) -> list[str]:
        return sorted({name for layer in self.layers for name in layer.classes})


def index_file(workspace: Workspace, city_id: str) -> Path:
    return workspace.sources_of(city_id) / "dataset.json"


def dataset_of(workspace: Workspace, city_id: str) -> Dataset | None:
    path = index_file(workspace, city_id)
    try:
        return Dataset.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise InputError(f"{path} is damaged. Add the data set again with `geoexam sources add-dataset`.") from None
