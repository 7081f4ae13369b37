"""Where one boxed object lies from another."""

import math

from geoexam.builders.framing import Stream, boxed, over_objects, partners, shuffled, unfit
from geoexam.builders.needs import IMAGERY, OBJECTS
from geoexam.builders.objects import Objects
from geoexam.builders.registry import CROSS_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.retired.object_tasks.positions import sector_of
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.records import Rules
from geoexam.shapes import Thing, direction_deg

DIRECTIONS = (
    *("Directly to the right", "Above and to the right", "Directly above", "Above and to the left"),
    *("Directly to the left", "Below and to the left", "Directly below", "Below and to the right"),
)


def direction_from(origin: Thing, thing: Thing, rules: Rules) -> str:
    dx, dy = (there - here for there, here in zip(thing.centre, origin.centre, strict=True))
    if math.hypot(dx, dy) < 0.75 * (thing.length + origin.length):
        raise Drop("too_close_for_a_direction")
    name = sector_of(direction_deg(dx, dy), DIRECTIONS, rules.angle_tolerance_deg)
    # A viewer also judges by the boxes: "directly" if they line up, and slantwise if they do not.
    (left, top, right, bottom), (x1, y1, x2, y2) = origin.frame.bounds, thing.frame.bounds
    overlap = max(
        (min(right, x2) - max(left, x1)) / min(right - left, x2 - x1),
        (min(bottom, y2) - max(top, y1)) / min(bottom - top, y2 - y1),
    )
    if overlap < 0.7 if name.startswith("Directly") else overlap > 0.1:
        raise Drop("between_directions")
    return name


def _pairs(objects: Objects) -> Stream:
    for index in shuffled(objects, "direction"):
        if drop := unfit(objects, index):
            yield drop
            continue
        for other in partners(objects, index, lambda other: not unfit(objects, other))[:3]:
            try:
                direction_from(objects.things[other], objects.things[index], objects.rules)
            except Drop as dropped:
                yield dropped
            else:
                yield boxed(objects, [index, other], "default")


def _propose(site: Site) -> Stream:
    return over_objects(site, _pairs)


@retired(_propose, group=CROSS_INSTANCE, size=300, needs=[IMAGERY, OBJECTS])
def spatial_relationship(facts: Facts) -> Truth:
    """Where one object lies from another."""
    origin, thing = facts.boxed["magenta"], facts.boxed["yellow"]
    return Truth(direction_from(origin, thing, facts.rules), subjects=(origin, thing))
