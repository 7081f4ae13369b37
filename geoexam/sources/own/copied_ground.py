"""Finds the pixels of a patch of one scene in the user's other scenes, which may lie elsewhere or bear another date."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

import shapely
from affine import Affine
from pydantic import BaseModel, ValidationError
from shapely.affinity import affine_transform

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.io.paths import leaves_folder
from geoexam.records import Scene
from geoexam.sources.datasets.added import dataset_of
from geoexam.sources.own.former_scenes import former_scenes
from geoexam.sources.own.imagery import own_scenes
from geoexam.sources.own.pixel_samples import is_equal_at, pixel_likeness
from geoexam.sources.own.scene_copies import MOST
from geoexam.workspace import Workspace


class _LockedCity(BaseModel):
    scenes: list[Scene]


class _LockedScenes(BaseModel):
    cities: list[_LockedCity]


class CopyFinder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._compared: dict[tuple[int, int], bool] = {}

    def copies_of(self, scene_ids: Collection[str], area: shapely.Geometry) -> Iterator[tuple[Scene, shapely.Geometry]]:
        """Each scene in use that holds what these showed of an unwrapped area, and where it has it."""
        for original in self._called(scene_ids):
            patch = ground.polygons_of(area.intersection(ground.area_of(original.footprint)))
            for scene in (scene for scene in self._in_use if scene != original and not patch.is_empty):
                if is_equal_at(self._workspace.root, original, scene, patch):
                    yield scene, patch
                elif self._is_same_picture(original, scene):
                    yield scene, _carried(patch, original, scene)

    def _is_same_picture(self, original: Scene, scene: Scene) -> bool:
        if (pair := (id(original), id(scene))) not in self._compared:
            likeness = pixel_likeness(self._workspace.root, original, scene)
            is_of_date = dates.may_coincide(original.datetime, scene.datetime)
            self._compared[pair] = (likeness.close if is_of_date else likeness.equal) >= MOST
        return self._compared[pair]

    def _called(self, scene_ids: Collection[str]) -> list[Scene]:
        known = [scene for scene in (*self._in_use, *self._former) if scene.id in scene_ids]
        missing = set(scene_ids) - {scene.id for scene in known}
        return known + [self._released[name] for name in sorted(missing) if name in self._released]

    @cached_property
    def _in_use(self) -> list[Scene]:
        workspace, scenes = self._workspace, []
        for city_id in sorted(folder.name for folder in workspace.sources_of("").glob("[!.]*/")):
            dataset = dataset_of(workspace, city_id)
            scenes += [*own_scenes(workspace, city_id), *(dataset.scenes if dataset else ())]
        return scenes

    @cached_property
    def _former(self) -> list[Scene]:
        return former_scenes(self._workspace)

    @cached_property
    def _released(self) -> dict[str, Scene]:
        """Only a lock describes a scene that was removed before former ones were remembered."""
        found: dict[str, Scene] = {}
        for lock in sorted(self._workspace.releases.glob("*/geoexam.lock")):
            with suppress(ValidationError):
                cities = _LockedScenes.model_validate_json(lock.read_bytes()).cities
                found |= {scene.id: scene for city in cities for scene in city.scenes if _is_inside(scene)}
        return found


def _is_inside(scene: Scene) -> bool:
    """A release may have come with a stranger's export."""
    return not any(leaves_folder(band.href) for band in scene.bands.values())


def _carried(area: shapely.Geometry, original: Scene, copy: Scene) -> shapely.Geometry:
    """The ground on which `copy` lays the pixels that `original` has on `area`."""
    moving = Affine(*copy.transform) * ~Affine(*original.transform)
    moved = affine_transform(ground.project(area, ground.LONLAT, original.crs), moving.to_shapely())
    return ground.unwrap(ground.project(moved, copy.crs, ground.LONLAT))
