"""How many objects there are, in a whole chip or inside an outline drawn through the gaps."""

from random import Random

import shapely
from shapely import affinity

from geoexam.builders.framing import Stream, over_objects, partners, shuffled, unfit, window_around
from geoexam.builders.needs import COMPLETE_OBJECTS, IMAGERY
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal, photograph
from geoexam.builders.registry import SINGLE_INSTANCE
from geoexam.builders.retired import retired
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.records import Mark
from geoexam.shapes import Thing

_MOST_OUTLINED = 8
_MOST_COUNTED = 15
_MIN_CONVEXITY = 0.8


def _in_outlines(objects: Objects) -> Stream:
    def countable(index: int) -> bool:
        return objects.vouched[index] and not unfit(objects, index)

    for index in shuffled(objects, "outline") if objects.complete else ():
        if not countable(index):
            yield unfit(objects, index) or Drop("labels_not_complete")
            continue
        rng = Random(f"outline{objects.things[index].id}")
        group = [index, *partners(objects, index, countable)][:_MOST_OUTLINED]
        # Large groups are rare, so the largest that works is offered, and then one smaller.
        while (region := _outline(objects, group, rng)) is None and len(group) > 1:
            group.pop()
        smaller = _outline(objects, group[: rng.randrange(1, len(group))], rng) if len(group) > 1 else None
        yield _outlined(objects, region, rng) if region else Drop("no_gap_for_an_outline")
        if smaller:
            yield _outlined(objects, smaller, rng)


def _outlined(objects: Objects, region: shapely.Geometry, rng: Random) -> Proposal | Drop:
    window = window_around(objects, region, rng)
    if isinstance(window, Drop):
        return window
    view = photograph(window, [Mark(colour="yellow")])
    return Proposal("outline", (window,), (view,), objects.kind.slots, objects=objects, region=region)


def _outline(objects: Objects, group: list[int], rng: Random) -> shapely.Geometry | None:
    """A simple outline around `group` that keeps clear of every other object, or None."""
    tight = objects.rules.min_gap_px / 2 + 0.6
    loose = max(tight, 0.22 * objects.typical_length)
    members = shapely.union_all(objects.outlines[group])
    # A lobe of open ground, so that the outline's size and shape do not give the count.
    reach = objects.typical_length
    lobe = affinity.translate(members.centroid, rng.uniform(-1.5, 1.5) * reach, rng.uniform(-1.5, 1.5) * reach)
    hull = _grown(shapely.union_all([members, lobe.buffer(reach / 2, 2)]).convex_hull, loose)
    others = shapely.union_all(objects.outlines[[other for other in objects.near(hull, loose) if other not in group]])
    roomy = hull.difference(_grown(others, loose)).union(_grown(members, loose)).difference(_grown(others, tight))
    assert objects.complete is not None
    if not roomy.contains(members):
        return None
    if not objects.is_complete(around := _grown(hull, 2)):
        roomy = roomy.intersection(_grown(objects.complete.intersection(around), -1))
    tidy = _grown(_grown(roomy, -loose), loose).intersection(roomy)
    for part in shapely.get_parts(tidy.simplify(0.4)):
        is_simple = part.geom_type == "Polygon" and not part.interiors
        if is_simple and part.area > _MIN_CONVEXITY * part.convex_hull.area and part.contains(members):
            return part
    return None


def _grown(area: shapely.Geometry, distance: float) -> shapely.Geometry:
    return area.buffer(distance, join_style="mitre", mitre_limit=1.3)


def _in_whole_chips(objects: Objects) -> Stream:
    """Slides a window about each object, looking for a place where nothing is cut, small or merged."""
    side = objects.side_for(6 * objects.typical_length) or objects.side_for(0)
    margin = objects.rules.min_gap_px
    for index in shuffled(objects, "whole") if objects.complete else ():
        if unfit(objects, index):
            continue
        if not objects.vouched[index]:  # No window around it can lie where the labels are complete.
            yield Drop("no_clean_window")
            continue
        rng = Random(f"whole{objects.things[index].id}")
        for _ in range(4):
            window = window_around(objects, objects.outlines[index], rng, side)
            if isinstance(window, Drop) or not objects.is_complete(window.box):
                continue
            inside = objects.near(window.box, margin)
            is_whole = shapely.contains(window.grown(-margin), objects.outlines[inside]).all()
            if is_whole and not any(unfit(objects, other) for other in inside):
                yield Proposal("image", (window,), (photograph(window),), objects.kind.slots, objects=objects)
                break
        else:
            yield Drop("no_clean_window")


def _looks_like_an_annex(thing: Thing, of: Thing) -> bool:
    """Something small close to something large is seen as a part of it, since a shadow often fills the gap."""
    return thing.outline.area < of.outline.area / 2 and thing.outline.distance(of.outline) < 0.6 * thing.width


def _propose(site: Site) -> Stream:
    return over_objects(site, _in_outlines, _in_whole_chips)


@retired(_propose, group=SINGLE_INSTANCE, size=500, needs=[IMAGERY, COMPLETE_OBJECTS])
def object_counting(facts: Facts) -> Truth:
    """How many objects of a class."""
    area = facts.region or facts.frame
    if not facts.frame.covers(area):
        raise Drop("cut_by_edge")
    if facts.things_near(area.exterior, facts.rules.min_gap_px / 2):
        raise Drop("cut_by_outline" if facts.region else "cut_by_edge")
    inside = facts.things_near(area)
    if len(inside) > _MOST_COUNTED:
        raise Drop("too_many_to_count")
    if any(_looks_like_an_annex(thing, other) for thing in inside for other in inside):
        raise Drop("merged_with_neighbour")
    return Truth(str(len(inside)), value=len(inside), subjects=tuple(inside), searched=area)
