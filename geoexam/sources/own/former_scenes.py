"""Remembers the scenes that were replaced or removed, so that what was withdrawn of them is known in a copy."""

from collections.abc import Sequence

from geoexam.records import Record, Scene
from geoexam.store import digest, read_record, write_record
from geoexam.workspace import Workspace

_FOLDER = "former"


class _FormerScenes(Record):
    scenes: tuple[Scene, ...]


def remember(workspace: Workspace, city_id: str, scenes: Sequence[Scene]) -> None:
    if scenes:
        former = _FormerScenes(scenes=tuple(scenes))
        write_record(workspace.sources_of(city_id) / _FOLDER / f"{digest(former)}.json", former)


def former_scenes(workspace: Workspace) -> list[Scene]:
    files = sorted(workspace.sources_of("").glob(f"*/{_FOLDER}/[!.]*.json"))
    return [scene for file in files if (former := read_record(file, _FormerScenes)) for scene in former.scenes]
