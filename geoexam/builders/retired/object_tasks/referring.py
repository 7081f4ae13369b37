"""Expressions that fit exactly one object: "the blue one", "the largest", "the only one"."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import shapely
from scipy import ndimage

from geoexam.builders.framing import Stream, over_objects, shuffled, unfit
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal, photograph
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, require_none_in, require_outlines
from geoexam.geo import colours
from geoexam.prompts.vocabulary import with_article
from geoexam.qc.answerable import speck_px
from geoexam.shapes import Thing, raster_mask
from geoexam.sources.mosaic.windows import Window

Spot = tuple[float, float]
"""A place in the image, as shares of its width and height."""

_ROUNDS = 3
_RIVAL_SHARE = 0.06


def referent(facts: Facts) -> Truth | None:
    """The one object that the question's expression fits, as the subject of an unlabelled truth; None if none does."""
    asked = facts.evidence.asked
    if "colour" in asked:
        thing = _by_colour(facts, asked["colour"])
        return Truth("", subjects=(thing,), apart=False) if thing else None
    in_view = facts.things_near(facts.frame, facts.rules.min_gap_px)
    if not in_view:
        require_none_in(facts, facts.frame)
        return None
    target = max(in_view, key=lambda thing: thing.outline.area)
    if rivals := [thing.outline for thing in in_view if thing is not target]:
        if asked["by"] == "only" or not _outsizes(target.outline, rivals, facts.rules.size_ratio):
            raise Drop("expression_fits_several")
        if any(thing.is_point for thing in in_view):
            raise Drop("point_has_no_outline")
        require_outlines(*in_view)
    return Truth("", subjects=(target,), searched=facts.frame)


def _outsizes(target: shapely.Geometry, rivals: Sequence[shapely.Geometry], ratio: float) -> bool:
    """Objects that touch look like one, so they are measured together."""
    blocks = shapely.get_parts(shapely.union_all(shapely.buffer(rivals, 1, quad_segs=1)))
    return bool(target.area >= ratio * shapely.area(shapely.buffer(blocks, -1, quad_segs=1)).max())


def _by_colour(facts: Facts, colour: str) -> Thing | None:
    """The pixels, not the labels, show that no other object has the colour, so unmapped ones count too."""
    tinted = colours.tinted(facts.hsv, colour)
    patches, count = ndimage.label(tinted)
    areas = np.bincount(patches.ravel(), minlength=2)[1:]
    speck = speck_px(facts.rules)
    if not count or areas.max() < speck:
        return None
    rows, columns = np.nonzero(patches == areas.argmax() + 1)
    under = facts.things_near(shapely.Point(np.median(columns) + 0.5, np.median(rows) + 0.5))
    if len(under) != 1 or under[0].is_point or facts.colour_of(target := under[0]) != colour:
        raise Drop("no_clear_colour")
    if tinted[raster_mask(target.outline, facts.side)].mean() < 0.78:
        raise Drop("colour_does_not_fill_outline")
    elsewhere, _ = ndimage.label(
        tinted & ~raster_mask(target.outline.buffer(max(1.5, 0.08 * target.width)), facts.side)
    )
    rival = speck + min(_RIVAL_SHARE * target.outline.area, 0.002 * facts.side**2)
    if np.bincount(elsewhere.ravel(), minlength=2)[1:].max() >= rival:
        raise Drop("expression_fits_several")
    return target


def found(facts: Facts, place_of: Callable[[Thing, int], str]) -> Truth:
    """The truth about an expression that has to fit an object, labelled with where that object is."""
    truth = referent(facts)
    if truth is None:
        raise Drop("expression_fits_none")
    (target,) = truth.subjects
    return replace(truth, label=place_of(target, facts.side), outline=target.outline)


def ask_about(objects: Objects, window: Window, asked: Mapping[str, str]) -> Proposal:
    kind = objects.kind
    if "colour" in asked:
        target = kind.in_colour(asked["colour"])
    else:
        target = f"largest {kind.noun}" if asked["by"] == "largest" else kind.noun
    slots = {"target": target, "a_target": with_article(target)}
    return Proposal("default", (window,), (photograph(window),), slots, asked, objects=objects)


def described(site: Site, spots: Sequence[Spot], *, outlined: bool, largest: bool = True) -> Stream:
    """Proposes windows that put a describable object at one of `spots`."""

    def by_colour(objects: Objects) -> Stream:
        likely = objects.likely_colours if objects.has_colour and objects.large.any() else []
        vivid = [index for index in shuffled(objects, "colour") if likely and likely[index] in colours.REACH]
        for turn in range(_ROUNDS):
            for index in vivid:
                drop = unfit(objects, index, apart=False, outlined=True)
                patches = objects.patches_of(str(likely[index]))
                alone = (
                    window for window in _placed(objects, index, spots, turn) if len(patches.query(window.box)) == 1
                )
                window = None if drop else next(alone, None)
                if window:
                    yield ask_about(objects, window, {"by": "colour", "colour": str(likely[index])})
                elif turn == 0:
                    yield drop or Drop("expression_fits_several")

    def by_rank(objects: Objects) -> Stream:
        for turn in range(_ROUNDS) if objects.complete else ():
            for index in shuffled(objects, "rank"):
                drop = unfit(objects, index, outlined=outlined)
                proposal = None if drop else next(_ranked(objects, index, spots, turn, largest), None)
                if proposal or turn == 0:
                    yield proposal or drop or Drop("expression_fits_several")

    return over_objects(site, by_colour, by_rank)


def _ranked(objects: Objects, index: int, spots: Sequence[Spot], turn: int, largest: bool) -> Iterator[Proposal]:
    thing = objects.things[index]
    if not objects.vouched[index]:
        return
    for window in _placed(objects, index, spots, turn):
        if objects.is_complete(window.box):
            rivals = [other for other in objects.near(window.box, objects.rules.min_gap_px) if other != index]
            if not rivals:
                yield ask_about(objects, window, {"by": "only"})
            elif largest and _outsizes(thing.outline, objects.outlines[rivals].tolist(), objects.rules.size_ratio):
                yield ask_about(objects, window, {"by": "largest"})


def _placed(objects: Objects, index: int, spots: Sequence[Spot], turn: int) -> Iterator[Window]:
    """Each turn tries its own share of the spots, so that an object can serve whichever place a set lacks."""
    thing = objects.things[index]
    left, top, right, bottom = thing.outline.bounds
    side = objects.side_for(2.8 * max(right - left, bottom - top))
    if side is None:
        return
    rng = Random(f"placed{thing.id}")
    jitter = [(x + rng.uniform(-0.06, 0.06), y + rng.uniform(-0.06, 0.06)) for x, y in rng.sample(spots, len(spots))]
    for x, y in jitter[turn::_ROUNDS]:
        if window := objects.mosaic.window_at(thing.centre[0] - x * side, thing.centre[1] - y * side, side):
            yield window
