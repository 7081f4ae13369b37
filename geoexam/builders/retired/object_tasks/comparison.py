"""Whether two boxed objects have the same colour, and which is larger."""

from geoexam.builders.framing import Stream, boxed, over_objects, partners, shuffled, unfit
from geoexam.builders.needs import IMAGERY, OBJECTS
from geoexam.builders.objects import Objects
from geoexam.builders.registry import CROSS_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.retired.object_tasks.attributes import colour_of
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, confusable, require_outlines
from geoexam.geo import colours

_MOST_SIZE_RATIO = 4


def _by_size(objects: Objects) -> Stream:
    for index in shuffled(objects, "larger"):
        if drop := unfit(objects, index, outlined=True):
            yield drop
            continue
        area = objects.outlines[index].area
        others = partners(objects, index, lambda other: not unfit(objects, other, outlined=True))
        ratios = {other: max(ratio := objects.outlines[other].area / area, 1 / ratio) for other in others}
        other = next((one for one in others if objects.rules.size_ratio <= ratios[one] <= _MOST_SIZE_RATIO), None)
        yield Drop("no_partner") if other is None else boxed(objects, [index, other], "larger", siblings=2)


def _by_colour(objects: Objects) -> Stream:
    def has_one(index: int) -> bool:
        return objects.likely_colours[index] is not None and not unfit(objects, index, apart=False, outlined=True)

    for index in shuffled(objects, "same_colour") if objects.has_colour else ():
        # Most roofs are some grey or other, and two of those are neither clearly the same nor clearly not.
        if not has_one(index) or objects.likely_colours[index] not in colours.REACH:
            yield Drop("no_clear_colour")
            continue
        others = [
            one
            for one in partners(objects, index, has_one)
            if objects.things[one].frame.distance(objects.things[index].frame) > 1
        ]
        by_sameness = {
            objects.likely_colours[other] == objects.likely_colours[index]: other for other in reversed(others)
        }
        for other in by_sameness.values():
            yield boxed(objects, sorted([index, other]), "same_colour", siblings=2)
        if not others:
            yield Drop("no_partner")


def _propose(site: Site) -> Stream:
    return over_objects(site, _by_size, _by_colour)


@retired(_propose, group=CROSS_INSTANCE, size=350, needs=[IMAGERY, OBJECTS])
def attribute_comparison(facts: Facts) -> Truth:
    """Whether two objects have the same colour; which is larger."""
    pair = tuple(facts.boxed.values())
    if facts.evidence.variant == "same_colour":
        one, other = (colour_of(facts, thing) for thing in pair)
        if other != one and other in confusable(one, colours.ALIKE):
            raise Drop("colours_too_close")
        return Truth("Yes" if one == other else "No", subjects=pair, apart=False)
    require_outlines(*pair)
    (_, smaller), (ink, larger) = sorted(facts.boxed.items(), key=lambda item: item[1].outline.area)
    if larger.outline.area < facts.rules.size_ratio * smaller.outline.area:
        raise Drop("sizes_too_close")
    return Truth(f"The one in the {ink} box", subjects=pair)
