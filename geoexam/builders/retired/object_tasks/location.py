"""Which ninth of the image holds a described object, and whether it is there at all."""

from dataclasses import replace
from itertools import product
from random import Random

from geoexam.builders.framing import Stream, shuffled, window_around
from geoexam.builders.needs import COMPLETE_OBJECTS, IMAGERY, OBJECTS
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import interleave
from geoexam.builders.registry import SINGLE_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.retired.object_tasks.positions import ninth_of
from geoexam.builders.retired.object_tasks.presence import empty_windows
from geoexam.builders.retired.object_tasks.referring import ask_about, described, found, referent
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import colours

ABSENT = "It is not in the image"
_SPOTS = [(x, y) for y in (0.19, 0.5, 0.81) for x in (0.19, 0.5, 0.81)]


def _propose(site: Site) -> Stream:
    return described(site, _SPOTS, outlined=False)


@retired(_propose, group=SINGLE_INSTANCE, size=500, needs=[IMAGERY, OBJECTS])
def object_localization(facts: Facts) -> Truth:
    """Which ninth of the image holds a described object."""
    return found(facts, ninth_of)


def _without_any(objects: Objects) -> Stream:
    side = objects.side_for(0)
    for window in empty_windows(objects, side, "absent") if side else ():
        yield ask_about(objects, window, {"by": "only"})


def _without_colour(objects: Objects) -> Stream:
    """Windows with objects of other colours, so that "not there" takes a look at each."""
    likely = objects.likely_colours if objects.has_colour and objects.large.any() else []
    in_use = [colour for colour in colours.REACH if likely.count(colour) >= 3]
    for turn, index in product(range(4), shuffled(objects, "absent") if in_use else ()):
        if not objects.vouched[index]:
            continue
        rng = Random(f"absent{turn}{objects.things[index].id}")
        colour, window = rng.choice(in_use), window_around(objects, objects.outlines[index], rng)
        if isinstance(window, Drop) or not objects.is_complete(window.box):
            continue
        if not len(objects.patches_of(colour).query(window.box)):
            yield ask_about(objects, window, {"by": "colour", "colour": colour})


def _propose_with_absence(site: Site) -> Stream:
    complete = [objects for objects in site.objects if objects.complete and site.can_show(objects)]
    absent = interleave(propose(objects) for objects in complete for propose in (_without_any, _without_colour))
    for proposal in described(site, _SPOTS, outlined=False, largest=False):
        if isinstance(proposal, Drop):
            yield proposal
            continue
        for one in (proposal, next(absent, None)):
            if one and not isinstance(one, Drop):
                yield replace(one, must_offer=ABSENT)


@retired(_propose_with_absence, group=SINGLE_INSTANCE, size=500, needs=[IMAGERY, COMPLETE_OBJECTS])
def hallucination_detection(facts: Facts) -> Truth:
    """Where a described object is, when it may not be there."""
    return Truth(ABSENT, searched=facts.frame) if referent(facts) is None else found(facts, ninth_of)
