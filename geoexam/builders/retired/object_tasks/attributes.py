"""The colour, orientation or shape of a boxed object."""

import math
from collections.abc import Callable

import shapely

from geoexam.builders.framing import Stream, boxed, each_kind_in_turn, over_objects, shuffled, unfit
from geoexam.builders.needs import IMAGERY, OBJECTS
from geoexam.builders.objects import Objects
from geoexam.builders.registry import SINGLE_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.retired.object_tasks.positions import sector_of
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, confusable, require_outlines
from geoexam.geo import colours
from geoexam.records import Rules
from geoexam.shapes import Thing

_AXES = ("Left to right", "Bottom left to top right", "Top to bottom", "Top left to bottom right")


def orientation_of(thing: Thing, rules: Rules) -> str:
    require_outlines(thing)
    if thing.aspect < 1.7 or thing.fill < 0.85:
        raise Drop("no_long_axis")
    return sector_of(thing.axis_deg, _AXES, rules.angle_tolerance_deg)


def shape_of(thing: Thing, rules: Rules) -> str:
    require_outlines(thing)
    outline = thing.outline
    if thing.width < 1.5 * rules.min_object_px:  # A shape takes more pixels to see than a presence does.
        raise Drop("object_too_small")
    if thing.fill >= 0.95 and not 1.15 < thing.aspect < 1.9:
        return "Square" if thing.aspect <= 1.15 else "Long rectangle"
    if outline.area >= 0.88 * math.pi * shapely.minimum_bounding_radius(outline) ** 2:
        return "Round"
    missing = sorted(
        shapely.get_parts(thing.rectangle.difference(outline).buffer(-1).buffer(1)), key=lambda part: part.area
    )
    if len(missing) == 1 and 0.5 < thing.fill < 0.78 and not missing[0].is_empty:
        notch = Thing("notch", missing[0])
        corners = shapely.points(shapely.get_coordinates(thing.rectangle)[:4])
        if (
            notch.fill > 0.85
            and notch.width >= rules.min_object_px
            and shapely.dwithin(corners, notch.outline, 3).sum() == 1
        ):
            return "L-shaped"
    raise Drop("no_clear_shape")


def _each_value_in_turn(objects: Objects, variant: str, guess: Callable[[int], str | None]) -> Stream:
    def value(index: int) -> str | Drop | None:
        try:
            return unfit(objects, index, apart=variant != "colour", outlined=True) or guess(index)
        except Drop as drop:
            return drop

    values = ((value(index), index) for index in shuffled(objects, variant))
    siblings = 3 if variant == "shape" else 4
    # Yellow is one of the answers about colour; magenta is none.
    yield from each_kind_in_turn(
        values, "no_clear_colour", lambda index: boxed(objects, [index], variant, siblings, "magenta")
    )


def _by_colour(objects: Objects) -> Stream:
    if objects.has_colour:
        yield from _each_value_in_turn(objects, "colour", lambda index: objects.likely_colours[index])


def _by_orientation(objects: Objects) -> Stream:
    return _each_value_in_turn(
        objects, "orientation", lambda index: orientation_of(objects.things[index], objects.rules)
    )


def _by_shape(objects: Objects) -> Stream:
    return _each_value_in_turn(objects, "shape", lambda index: shape_of(objects.things[index], objects.rules))


def _propose(site: Site) -> Stream:
    return over_objects(site, _by_colour, _by_orientation, _by_shape)


def colour_of(facts: Facts, thing: Thing) -> str:
    colour = facts.colour_of(thing)
    if colour is None:
        raise Drop("no_clear_colour")
    return colour


@retired(_propose, group=SINGLE_INSTANCE, size=500, needs=[IMAGERY, OBJECTS])
def attribute_recognition(facts: Facts) -> Truth:
    """The colour, orientation or shape of an object."""
    (thing,) = facts.boxed.values()
    if facts.evidence.variant == "colour":
        colour = colour_of(facts, thing)
        near = frozenset(other.capitalize() for other in confusable(colour, colours.ALIKE) - {colour})
        return Truth(colour.capitalize(), near=near, subjects=(thing,), apart=False)
    measure = orientation_of if facts.evidence.variant == "orientation" else shape_of
    return Truth(measure(thing, facts.rules), subjects=(thing,))
