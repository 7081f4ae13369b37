"""The objects of one mosaic as the model leaves them: labels that it has checked, or things that it has found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from geoexam.builders.alignment import photograph_of
from geoexam.builders.model_assisted import rivals
from geoexam.builders.model_assisted.model import Prompt, Tile
from geoexam.builders.model_assisted.standing_out import standing_out
from geoexam.builders.model_assisted.survey import Found, described, iou, masks_of
from geoexam.builders.objects import RIVAL, Objects
from geoexam.facts import Facts
from geoexam.geo import ground
from geoexam.geo.visibility import is_visible
from geoexam.prompts import LabelClass
from geoexam.records import LabelSource, MappedObject, Rules
from geoexam.shapes import Thing
from geoexam.sources.mosaic.windows import Window
from geoexam.sources.snapshots import Feature
from geoexam.store import digest

OBJECT = LabelClass(name="object", noun="object", plural="objects", coloured="{colour} object", surface="object")
_LEAST_IOU, _LEAST_SCORE, _FILLS_A_BOX = 0.6, 0.7, 0.8
_POINT_AREAS = (0.2, 5)
"""The least and most that a point's mask may cover, as multiples of the area assumed for its class."""


@dataclass(frozen=True)
class Entry:
    feature: Feature
    size_m: float | None = None
    is_doubtful: bool = False
    found: Found | None = None
    label: shapely.Geometry | None = None
    """The point or box whose place the mask has taken."""


class Outlined(Objects):
    segmented = True

    def __init__(
        self,
        tiles: Sequence[Tile],
        kind: LabelClass,
        entries: Iterable[Entry],
        sources: Sequence[LabelSource],
        complete: shapely.Geometry,
        rules: Rules,
    ) -> None:
        """`complete` is in columns and rows of the mosaic."""
        mosaic, self.tiles, self.entries = tiles[0].window.mosaic, tiles, list(entries)
        self.needs_review = kind is OBJECT
        known = None if complete.is_empty else mosaic.to_lonlat(complete)
        super().__init__(mosaic, kind, [(one.feature, one.size_m) for one in self.entries], sources, known, rules)

    def as_evidence(self, index: int) -> MappedObject:
        entry = self.entries[index]
        more = {"doubtful": entry.is_doubtful or None, "label": entry.label and ground.to_geojson(entry.label)}
        return super().as_evidence(index).model_copy(update=more)

    def model_calls(self, facts: Facts, window: Window) -> tuple[dict[str, Any], ...]:
        """Each tile under the view, and the prompt of each mask in the evidence."""
        shown = {one.id for one in facts.evidence.objects}
        masks = (one for one in self.entries if one.feature.id in shown and (one.label or self.needs_review))
        calls = [{**one.found.call, "object": one.feature.id} for one in masks if one.found]
        under = [tile for tile in self.tiles if tile.window.box.intersects(window.box)]
        return (*map(described, under or self.tiles[:1]), *calls)


def things_found(tiles: Sequence[Tile], rules: Rules) -> Outlined:
    """Nothing is known between them, so none is counted or called absent, the only or the largest of all."""
    mosaic, entries, outlines = tiles[0].window.mosaic, [], []
    for found, kin in standing_out(tiles, photograph_of(mosaic), rules):
        outlines.append(found.outline)
        entries.append(Entry(_unlabelled("found/", found.outline, tiles[0]), found=found))
        entries += _rivals([kin] if kin else [], tiles[0])
    return Outlined(tiles, OBJECT, entries, (), shapely.union_all(outlines), rules)


def labels_checked(tiled: Mapping[Objects, Sequence[Tile]]) -> list[Outlined]:
    """One class on mosaics that look alike, which teach the model together."""
    entries = {objects: _confirmed(objects, tiles) for objects, tiles in tiled.items()}
    lessons = {objects: _lessons(objects, entries[objects], tiles) for objects, tiles in tiled.items()}
    likeness = rivals.learn([lesson for own in lessons.values() for lesson in own])
    checked = []
    for objects, tiles in tiled.items():
        seen = shapely.union_all([tile.window.box for tile in tiles])
        declared, found = objects.complete or shapely.Polygon(), []
        for lesson in lessons[objects] if likeness else ():
            assert likeness is not None
            found += rivals.rivals_in(lesson, likeness, declared)
        unlabelled = _rivals(found, tiles[0])
        is_searched = likeness and likeness.is_reliable
        complete = seen if is_searched else ground.polygons_of(seen.intersection(declared))
        both = [*entries[objects], *unlabelled]
        checked.append(Outlined(tiles, objects.kind, both, objects.sources, complete, objects.rules))
    return checked


def _rivals(patches: Sequence[shapely.Geometry], tile: Tile) -> list[Entry]:
    """Snapped to a quarter of a pixel, which leaves no sliver to collapse when they are stored."""
    parts = shapely.get_parts(ground.polygons_of(shapely.union_all(patches, grid_size=0.25)))
    return [Entry(_unlabelled(RIVAL, part, tile), is_doubtful=True) for part in parts]


def _unlabelled(role: str, outline: shapely.Geometry, tile: Tile) -> Feature:
    lonlat = tile.window.mosaic.to_lonlat(outline)
    return Feature("", lonlat, id=f"{role}{digest(ground.to_geojson(lonlat))[:12]}")


def _confirmed(objects: Objects, tiles: Sequence[Tile]) -> list[Entry]:
    """An outline that no mask meets is in doubt. A point or a box takes the outline of its mask, if it has one."""
    entries = [Entry(feature, size, is_doubtful=True) for feature, size in objects.features]
    depths = np.array([tile.window.box.exterior.distance(objects.outlines) for tile in tiles]).reshape(len(tiles), -1)
    depths[~np.array([shapely.contains(tile.window.box, objects.outlines) for tile in tiles])] = -1
    for number, tile in enumerate(tiles):
        own = np.flatnonzero(objects.large & (depths.argmax(axis=0) == number) & (depths[number] >= 0)).tolist()
        for index, masks in zip(own, masks_of(tile, [_prompt(objects.things[one], tile) for one in own]), strict=True):
            thing, (feature, size) = objects.things[index], objects.features[index]
            best = max(
                (one for one in masks if _fits(one, thing, objects)), key=lambda one: one.mask.score, default=None
            )
            if not (thing.is_point or thing.is_box):
                entries[index] = Entry(feature, is_doubtful=best is None)
            elif best:
                masked = replace(feature, geometry=objects.mosaic.to_lonlat(best.outline))
                entries[index] = Entry(masked, found=best, label=feature.geometry)
            else:
                entries[index] = Entry(feature, size)
    return entries


def _prompt(thing: Thing, tile: Tile) -> Prompt:
    place = np.reshape(thing.centre if thing.is_point else thing.outline.bounds, (-1, 2))
    return tuple(np.rint(place - [tile.window.column, tile.window.row]).astype(int).ravel().tolist())


def _fits(found: Found, thing: Thing, objects: Objects) -> bool:
    outline = found.outline
    if not (thing.is_point or thing.is_box):
        return bool(iou(shapely.make_valid(outline), thing.outline) >= _LEAST_IOU)
    if found.mask.score < _LEAST_SCORE or not found.is_whole:
        return False
    if thing.is_box:
        return bool(iou(outline.envelope, thing.outline.envelope) >= _FILLS_A_BOX)
    held = [one for one in objects.near(outline) if outline.contains(objects.outlines[one].centroid)]
    is_central = outline.centroid.distance(thing.outline.centroid) <= (outline.area / np.pi) ** 0.5 / 2
    return len(held) == 1 and is_central and _POINT_AREAS[0] <= outline.area / thing.outline.area <= _POINT_AREAS[1]


def _lessons(objects: Objects, entries: Sequence[Entry], tiles: Sequence[Tile]) -> list[rivals.Lesson]:
    rgb = photograph_of(objects.mosaic)
    pairs = list(zip(entries, objects.things, strict=True))
    outlines = np.array([one.found.outline if one.found else thing.outline for one, thing in pairs], object)
    is_example = np.array(
        [not one.is_doubtful and is_visible(rgb, thing, objects.kind.noun) for one, thing in pairs], bool
    )
    near = [shapely.dwithin(outlines, tile.window.box, objects.typical_length) for tile in tiles]
    return [rivals.Lesson(tile, outlines[on & is_example], outlines[on]) for tile, on in zip(tiles, near, strict=True)]
