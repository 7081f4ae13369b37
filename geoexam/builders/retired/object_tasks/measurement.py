"""The length, area or height of a boxed object, with the image's scale given."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from geoexam.builders.framing import Stream, boxed, each_kind_in_turn, over_objects, shuffled, unfit
from geoexam.builders.label_driven.figures import figure, rounded
from geoexam.builders.needs import IMAGERY, OBJECTS
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal
from geoexam.builders.registry import ATTRIBUTE_REASONING
from geoexam.builders.retired import retired
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, require_outlines
from geoexam.shapes import Thing, raster_mask
from geoexam.sources.mosaic.windows import Window

_MIN_FILL = 0.8
_LOWEST_M, _TALLEST_M = 2.5, 830
_HEIGHT_SPACING = 3
"""From above, a height shows only in shadow and lean, so options are far apart."""


def _sizes(objects: Objects, variant: str) -> Stream:
    """Small, middling and large objects in turn, all at one scale so that they share a stem."""
    side = objects.side_for(5 * objects.typical_length) or objects.side_for(0)

    def size(index: int) -> int | Drop | None:
        drop = unfit(objects, index, outlined=True)
        return drop or (round(math.log(objects.things[index].length, 1.3)) if side else None)

    sizes = ((size(index), index) for index in shuffled(objects, variant))
    yield from each_kind_in_turn(sizes, "chip_too_small", lambda index: boxed(objects, [index], variant, side=side))


def _heights(site: Site, objects: Objects) -> Stream:
    side = objects.side_for(5 * objects.typical_length)
    if objects.kind.name not in ("building", "house") or side is None or not objects.large.any():
        return
    overlay = site.raster_on(objects.mosaic, "height")

    def level(index: int) -> int | None:
        height = _tagged_height(objects.things[index])
        if height is None and overlay:
            x, y = objects.things[index].centre
            height = float(overlay.glance(Window(objects.mosaic, int(x) - 1, int(y) - 1, 2)).mean())
        return (
            round(math.log(height, 1.7)) if height and height > 0 and not unfit(objects, index, outlined=True) else None
        )

    def propose(index: int) -> Proposal | Drop:
        proposal = boxed(objects, [index], "height", siblings=3, side=side)
        return replace(proposal, rasters=((0, overlay),)) if overlay and isinstance(proposal, Proposal) else proposal

    if overlay or any("height" in thing.tags for thing in objects.things):
        yield from each_kind_in_turn(
            ((level(index), index) for index in shuffled(objects, "height")), "no_height", propose
        )


def _tagged_height(thing: Thing) -> float | None:
    try:
        height = float(thing.tags.get("height", ""))
    except ValueError:
        return None
    return height if _LOWEST_M <= height <= _TALLEST_M else None


def _height(facts: Facts, thing: Thing) -> float:
    """From the tag or from the raster under the roof. Where there are both, they have to agree."""
    heights = [height] if (height := _tagged_height(thing)) else []
    if facts.grids:
        under = facts.sampled(0)[raster_mask(thing.outline.buffer(-0.15 * thing.width), facts.side)]
        low, middle, high = np.percentile(under, [20, 50, 80]) if under.size else (np.nan,) * 3
        if not (low >= _LOWEST_M and high <= min(1.4 * low, _TALLEST_M)):
            raise Drop("no_single_height")
        heights.append(float(middle))
    if not heights or max(heights) > 1.4 * min(heights):
        raise Drop("no_single_height")
    facts.note(f"The labels give its height as {' and '.join(f'{one:.1f} m' for one in heights)}.")
    return heights[0]


def _propose(site: Site) -> Stream:
    return over_objects(
        site, partial(_sizes, variant="length"), partial(_sizes, variant="area"), partial(_heights, site)
    )


@retired(_propose, group=ATTRIBUTE_REASONING, size=300, needs=[IMAGERY, OBJECTS])
def physical_property(facts: Facts) -> Truth:
    """The length, area or height of an object, given the scale."""
    (thing,) = facts.boxed.values()
    if "scale" in facts.cutouts[0].chip.nominal:
        raise Drop("scale_unknown")
    require_outlines(thing)
    if facts.evidence.variant == "height":
        height = round(_height(facts, thing))
        return Truth(f"About {height} m", value=height, spacing=_HEIGHT_SPACING, subjects=(thing,))
    if facts.evidence.variant == "area":
        area = rounded(thing.outline.area * facts.gsd_m**2)
        return Truth(f"About {figure(area)} m²", value=area, spacing=facts.rules.numeric_ratio**2, subjects=(thing,))
    if thing.fill < _MIN_FILL and thing.aspect > 1.15:
        raise Drop("no_long_axis")
    length = rounded(thing.length * facts.gsd_m)
    return Truth(f"About {figure(length)} m", value=length, spacing=facts.rules.numeric_ratio, subjects=(thing,))
