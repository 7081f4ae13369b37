"""The checks that a question can be answered from what is shown."""

import numpy as np
import shapely

from geoexam.facts import Facts, Truth
from geoexam.geo import quality
from geoexam.qc.registry import check
from geoexam.records import Rules
from geoexam.shapes import raster_mask

_MIN_CONTRAST = 6
_MAX_INTRUSION = 0.15
_MIN_SOLIDITY = 0.9


def gap_px(width_px: float, rules: Rules) -> float:
    """The clear ground that an object needs around it. Large ones need more, since they lean and cast shadows."""
    return max(rules.min_gap_px, min(0.12 * width_px, 4 * rules.min_gap_px))


def speck_px(rules: Rules) -> float:
    """The area, in pixels, below which a patch of colour is not taken for an object."""
    return rules.min_object_px**2 / 4


@check
def chip_is_large_enough(facts: Facts, truth: Truth) -> str | None:
    return "chip_too_small" if any(cutout.side < facts.rules.min_chip_px for cutout in facts.cutouts) else None


@check
def ground_is_visible(facts: Facts, truth: Truth) -> str | None:
    for cutout in facts.cutouts:
        if cutout.quality.max() < quality.CLOUD:
            continue
        if (cutout.quality == quality.NO_DATA).mean() > facts.rules.max_obscured_share / 10:
            return "no_data"
        if not truth.about_cloud and (cutout.quality >= quality.CLOUD).mean() > facts.rules.max_obscured_share:
            return "cloud"
    hidden = facts.cutouts[0].quality >= quality.CLOUD
    asked_about = [thing.outline for thing in truth.subjects] + ([truth.searched] if truth.searched else [])
    if hidden.any() and any(hidden[raster_mask(area, facts.side)].any() for area in asked_about):
        return "subject_hidden"
    return None


@check
def image_shows_something(facts: Facts, truth: Truth) -> str | None:
    if truth.may_be_plain or truth.subjects or truth.searched:
        return None
    panels = {panel.chip: number for number, panel in enumerate(facts.evidence.views[0].panels)}
    channels = (one for number in panels.values() for one in np.moveaxis(facts.displayed(number)[::2, ::2], 2, 0))
    return None if any(channel.std() >= _MIN_CONTRAST for channel in channels) else "featureless"


@check
def subjects_are_large_enough(facts: Facts, truth: Truth) -> str | None:
    return "object_too_small" if any(thing.width < facts.rules.min_object_px for thing in truth.subjects) else None


@check
def subjects_are_whole(facts: Facts, truth: Truth) -> str | None:
    gap = facts.rules.min_gap_px
    for thing in truth.subjects:
        if "clipped" in thing.tags or not all(gap <= edge <= facts.side - gap for edge in thing.outline.bounds):
            return "cut_by_edge"
    return None


@check
def subjects_are_single(facts: Facts, truth: Truth) -> str | None:
    for thing in truth.subjects if facts.evidence.object_class else ():
        if len(shapely.get_parts(thing.outline)) > 1:
            return "object_in_several_parts"
        # In a mask, objects that touch are one patch, which then has a waist or a step.
        if "traced" in thing.tags and thing.outline.area < _MIN_SOLIDITY * thing.outline.convex_hull.area:
            return "merged_with_neighbour"
    return None


@check
def subjects_stand_apart(facts: Facts, truth: Truth) -> str | None:
    for thing in truth.subjects if truth.apart else ():
        if len(facts.things_near(thing.outline, gap_px(thing.width, facts.rules))) > 1:
            return "merged_with_neighbour"
    return None


@check
def boxes_hold_one_object(facts: Facts, truth: Truth) -> str | None:
    boxed = list(facts.boxed.values())
    for thing in boxed:
        if not facts.frame.contains(thing.frame):
            return "cut_by_edge"
        others = [other for other in facts.things_near(thing.frame) if other is not thing]
        if sum(other.outline.intersection(thing.frame).area for other in others) > _MAX_INTRUSION * thing.outline.area:
            return "box_holds_several"
    return "boxes_overlap" if len(boxed) == 2 and boxed[0].frame.distance(boxed[1].frame) < 1 else None


@check
def labels_are_complete(facts: Facts, truth: Truth) -> str | None:
    if truth.searched is None or (facts.complete is not None and facts.complete.buffer(0.05).contains(truth.searched)):
        return None
    return "labels_not_complete"
