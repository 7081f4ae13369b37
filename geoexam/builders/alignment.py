"""Whether a layer of objects lies on a fine image, how it is moved back, and what the user is told."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import shapely

from geoexam.geo import bands, quality
from geoexam.geo.display import stretched
from geoexam.prompts import Vocabulary
from geoexam.records import Layer, Rules
from geoexam.shapes import Thing, disc
from geoexam.sources.mosaic.windows import Mosaic
from geoexam.sources.snapshots import Feature

COARSEST_M = 2.05
"""On coarser imagery the objects are lakes, parks and airports, whose outlines need follow no edge."""
Finding = Literal["in_place", "unknown", "shifted", "roughly_shifted", "uneven", "no_fit"]
REFUSED: dict[Finding, str] = {
    "roughly_shifted": "labels_shifted",
    "uneven": "labels_shifted",
    "no_fit": "labels_do_not_fit_image",
}
"""The reason in the funnel."""
_COMPASS = ("east", "north-east", "north", "north-west", "west", "south-west", "south", "south-east")
_MOST_NOTES = 5


@dataclass(frozen=True, eq=False)
class LayerFit:
    layer: Layer
    mosaic: Mosaic
    finding: Finding
    east_m: float = 0
    north_m: float = 0
    """From the objects to their labels."""

    @property
    def day(self) -> str:
        return (self.mosaic.plan.datetime or "")[:10]

    @property
    def is_off(self) -> bool:
        return self.finding not in ("in_place", "unknown")

    @property
    def move_m(self) -> tuple[float, float] | None:
        """East and north, where the labels can be put back on their objects."""
        return (0 - self.east_m, 0 - self.north_m) if self.finding == "shifted" else None

    def moved(self, lonlat: Any) -> Any:
        if not self.move_m:
            return lonlat
        step = np.array(self.move_m) * [1, -1] / self.mosaic.plan.gsd_m
        return self.mosaic.to_lonlat(shapely.transform(self.mosaic.to_pixels(lonlat), lambda xy: xy + step))

    def moved_features(self, features: list[Feature]) -> list[Feature]:
        if not self.move_m:
            return features
        geometries = self.moved(np.array([feature.geometry for feature in features], object))
        return [replace(feature, geometry=there) for feature, there in zip(features, geometries, strict=True)]


def measure(
    layer: Layer, features: Sequence[Feature], mosaic: Mosaic, vocabulary: Vocabulary, rules: Rules
) -> LayerFit:
    gsd = mosaic.plan.gsd_m
    if gsd > COARSEST_M:
        return LayerFit(layer, mosaic, "unknown")
    from geoexam.geo.label_shift import label_shift  # It brings in OpenCV.

    seen, kinds = mosaic.quality < quality.CLOUD, {name: vocabulary[name] for name in layer.classes}
    outlines = shapely.make_valid(mosaic.to_pixels(np.array([feature.geometry for feature in features], object)))
    things = []
    for feature, outline in zip(features, outlines, strict=True):
        is_point = outline.geom_type == "Point"
        size = is_point and (layer.point_size_m or kinds[feature.label_class].point_size_m)
        thing = Thing(feature.id, disc(outline, size / gsd) if size else outline, is_point, feature.tags)
        if thing.outline.geom_type.endswith("Polygon") and thing.outline.area >= 0.75 * rules.min_object_px**2:
            column, row = map(math.floor, thing.centre)
            if 0 <= row < seen.shape[0] and 0 <= column < seen.shape[1] and seen[row, column]:
                things.append(thing)
    if not things:
        return LayerFit(layer, mosaic, "unknown")
    are_trees = all(kind.noun.endswith(("tree", "palm")) for kind in kinds.values())
    shift = label_shift(photograph_of(mosaic), seen, things, are_trees)
    return LayerFit(layer, mosaic, shift.finding, round(shift.across * gsd, 1), round(0 - shift.down * gsd, 1))


def photograph_of(mosaic: Mosaic) -> np.ndarray:
    """The whole mosaic as it is displayed."""
    roles = bands.natural(mosaic.plan.roles) or ()
    channels = [stretched(mosaic.values[mosaic.plan.roles.index(role)], mosaic.stretch[role]) for role in roles]
    return np.dstack(channels * (3 // len(channels)))


def notes_on(alignments: Sequence[LayerFit], are_heeded: bool) -> list[str]:
    """One for each layer, date and finding, with the largest shift among its mosaics."""
    groups: dict[tuple[str, str, Finding], list[LayerFit]] = {}
    for one in alignments:
        if one.is_off:
            groups.setdefault((one.layer.name, one.day, one.finding), []).append(one)
    notes = []
    for (name, day, _), group in groups.items():
        dated = sum((one.layer.name, one.day) == (name, day) for one in alignments)
        image = f"the imagery of {day}" if day else "the undated imagery"
        image += f" ({len(group)} of {dated} mosaics)" if len(group) < dated else ""
        notes.append(_note(max(group, key=lambda one: math.hypot(one.east_m, one.north_m)), image, are_heeded))
    more = len(notes) - _MOST_NOTES
    return [*notes[:_MOST_NOTES], f"So it is with {more} more layers or dates."] if more > 1 else notes


def _note(found: LayerFit, image: str, is_heeded: bool) -> str:
    name, east, north = found.layer.name, found.east_m, found.north_m
    away = f"{math.hypot(east, north):.1f} m {_COMPASS[round(math.atan2(north, east) / (math.pi / 4)) % 8]}"
    back = (
        f"{abs(east):.1f} m {'west' if east > 0 else 'east'} and {abs(north):.1f} m {'south' if north > 0 else 'north'}"
    )
    fault, advice = {
        "shifted": (f"The labels {name} lie {away} of their objects in {image}", ""),
        "roughly_shifted": (
            f"The labels {name} seem to lie about {away} of their objects in {image}",
            f"Lay them over the imagery in a GIS, try a move of {back}, and add the file again once they fit",
        ),
        "uneven": (
            f"Some of the labels {name} lie {away} of their objects in {image}, and others do not",
            "Lay them over the imagery in a GIS, move those that are off, and add the file again",
        ),
        "no_fit": (
            f"The labels {name} follow no edges in {image}, where they are or anywhere near",
            "Lay them over the imagery in a GIS, check the coordinate system and date of both, and add the corrected "
            "file again. If they do lie on their objects, set align_labels = false under [build]",
        ),
    }[found.finding]
    if not is_heeded:
        return f"{fault}. They are used as they are, so keys may be wrong: set align_labels = true under [build]."
    if found.move_m:
        return f"{fault}. For its questions they are moved {back}; the file needs no change."
    return f"{fault}, so no question there rests on them. {advice}."
