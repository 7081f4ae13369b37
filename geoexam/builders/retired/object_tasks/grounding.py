"""The box, or the mask, of a described object."""

from geoexam.builders.framing import Stream
from geoexam.builders.needs import IMAGERY, OBJECTS
from geoexam.builders.registry import CROSS_INSTANCE, SINGLE_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.retired.object_tasks.positions import quadrant_of
from geoexam.builders.retired.object_tasks.referring import described, found
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, require_outlines

_SPOTS = [(x, y) for y in (0.2, 0.3, 0.7, 0.8) for x in (0.2, 0.3, 0.7, 0.8)]


def _propose(site: Site) -> Stream:
    return described(site, _SPOTS, outlined=True)


def _target(facts: Facts) -> Truth:
    truth = found(facts, quadrant_of)
    if truth.subjects[0].is_point:
        raise Drop("point_has_no_outline")
    return truth


@retired(_propose, group=SINGLE_INSTANCE, size=600, needs=[IMAGERY, OBJECTS], format="box")
def visual_grounding(facts: Facts) -> Truth:
    """The box of a described object."""
    return _target(facts)


@retired(_propose, group=CROSS_INSTANCE, size=500, needs=[IMAGERY, OBJECTS], format="mask")
def referring_expression_segmentation(facts: Facts) -> Truth:
    """The mask of a described object."""
    truth = _target(facts)
    require_outlines(*truth.subjects)
    return truth
