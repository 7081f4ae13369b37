"""The training sets that a workspace has registered. Each is kept whole, so its source may be moved or deleted."""

import shutil
from pathlib import Path

from pydantic import ValidationError

from geoexam.errors import InputError, unknown
from geoexam.io.text import counted, slug
from geoexam.records import Record
from geoexam.workspace import Workspace

ABOUT, FOOTPRINTS, PIXELS = "set.json", "footprints.parquet", "pixels"


class TrainingSet(Record):
    name: str
    digest: str
    """Of all that is kept of it."""
    images: int
    """Those in the index."""
    plain_images: int
    unplaced_images: int
    """Those that do not themselves say where they lie."""
    footprints: dict[str, int]
    """By the layout that they were read from."""
    undated_footprints: int
    unread_files: int

    @property
    def contents(self) -> str:
        return f"{counted(self.images, 'image')}, {counted(sum(self.footprints.values()), 'footprint')}"


def folder_of(workspace: Workspace, name: str) -> Path:
    if not 0 < len(slug(name).encode()) <= 100:
        raise InputError(f"{name!r} cannot name a training set. Give it a short name with a letter or a digit.")
    return _home(workspace) / slug(name)


def list_training_sets(workspace: Workspace) -> list[TrainingSet]:
    sets = []
    for folder in _folders(workspace):
        try:
            sets.append(TrainingSet.model_validate_json((folder / ABOUT).read_bytes()))
        except (ValidationError, FileNotFoundError):
            raise damaged(folder.name) from None
    return sets


def remove_training_set(workspace: Workspace, name: str) -> None:
    with workspace.locked("training-sets"):
        folder = folder_of(workspace, name)
        if not folder.is_dir():
            known = [folder.name for folder in _folders(workspace)]
            raise unknown("training set", name, known, "`geoexam leakage list` shows those that are registered.")
        shutil.rmtree(folder)


def damaged(name: str) -> InputError:
    return InputError(
        f"What was kept of the training set {name} is damaged. Add it again with `geoexam leakage add --replace`, "
        "or drop it with `geoexam leakage remove`."
    )


def _home(workspace: Workspace) -> Path:
    return workspace.root / "data" / "training_sets"


def _folders(workspace: Workspace) -> list[Path]:
    return sorted(path for path in _home(workspace).glob("[!.]*") if path.is_dir())
