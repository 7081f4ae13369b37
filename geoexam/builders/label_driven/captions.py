"""The caption that fits. Every caption is made from facts by one pattern, so style tells nothing."""

from functools import partial
from itertools import islice, product

import numpy as np
import shapely

from geoexam.builders.framing import Stream, chip_sides, each_kind_in_turn, over_objects, shuffled_windows
from geoexam.builders.label_driven import cover
from geoexam.builders.needs import COMPLETE_OBJECTS, IMAGERY, either, labels_of
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal, interleave, photograph
from geoexam.builders.registry import IMAGE_LEVEL, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, confusable, require_none_in, require_outlines
from geoexam.sources.mosaic.windows import Mosaic, Window

_HALVES = {"left": (0, 0, 0.5, 1), "right": (0.5, 0, 1, 1), "upper": (0, 0, 1, 0.5), "lower": (0, 0.5, 1, 1)}
_OPPOSITE = {"left": "right", "right": "left", "upper": "lower", "lower": "upper"}
_PACKED, _FEW = 0.42, 0.13
"""Shares of the ground under objects: of a full scene, and the least of a half that is said to hold them."""
_MOST_WINDOWS = 3000


def _half(frame: shapely.Geometry, name: str) -> shapely.Geometry:
    left, top, right, _ = frame.bounds
    x1, y1, x2, y2 = (share * (right - left) for share in _HALVES[name])
    return shapely.box(left + x1, top + y1, left + x2, top + y2)


def _coverage(outlines: np.ndarray, area: shapely.Geometry) -> float:
    return float(shapely.area(shapely.clip_by_rect(outlines, *area.bounds)).sum() / area.area)


def _layout(outlines: np.ndarray, frame: shapely.Geometry) -> str | None:
    """How objects lie in a frame: "packed", "none", or the one half that holds them."""
    shares = {name: _coverage(outlines, _half(frame, name)) if len(outlines) else 0 for name in _HALVES}
    if min(shares.values()) >= _PACKED:
        return "packed"
    if not any(shares.values()):
        return "none"
    halves = [name for name in _HALVES if not shares[_OPPOSITE[name]]]
    return halves[0] if len(halves) == 1 and shares[halves[0]] >= _FEW and len(outlines) > 1 else None


def _layout_caption(layout: str, plural: str) -> str:
    if layout == "packed":
        return f"A scene filled from edge to edge with closely packed {plural}"
    if layout == "none":
        return f"A scene with no {plural} anywhere from edge to edge"
    return f"A scene with {plural} in its {layout} half and none in its {_OPPOSITE[layout]} half"


def _by_layout(site: Site, objects: Objects) -> Stream:
    side = objects.side_for(0)
    if side is None or objects.complete is None or not site.can_show(objects):
        return
    if any(thing.is_point for thing in objects.things):
        return

    def layout(window: Window) -> str | None:
        outlines = objects.outlines[objects.near(window.box)]
        if not objects.complete_touches(window.box) and shapely.area(outlines).sum() < _PACKED * window.side**2:
            return None
        found = _layout(outlines, window.box)
        empty = window.box if found == "none" else _half(window.box, _OPPOSITE[found]) if found in _HALVES else None
        return found if empty is None or objects.is_complete(empty) else None

    windows = islice(shuffled_windows([objects.mosaic], [side], "caption", slide=True), _MOST_WINDOWS)
    asked = {"plural": objects.kind.plural}
    yield from each_kind_in_turn(
        ((layout(window), window) for window in windows),
        "no_plain_caption",
        lambda window: Proposal("layout", (window,), (photograph(window),), asked, asked, objects=objects),
    )


def _layout_truth(facts: Facts) -> Truth:
    things, plural = facts.things_near(facts.frame), facts.evidence.asked["plural"]
    # Labels that overlap cover their ground once.
    outlines = shapely.get_parts(shapely.union_all([thing.outline for thing in things]))
    layout = _layout(outlines, facts.frame)
    if layout is None:
        raise Drop("no_plain_caption")
    halves = (f"{_coverage(outlines, _half(facts.frame, name)):.0%} of the {name} half" for name in _HALVES)
    facts.note(f"Labelled {plural} cover {', '.join(halves)}.")
    if layout == "packed":
        require_outlines(*things)
    if things and np.median([thing.width for thing in things]) < facts.rules.min_object_px:
        raise Drop("object_too_small")
    empty = facts.frame if layout == "none" else None if layout == "packed" else _half(facts.frame, _OPPOSITE[layout])
    if empty:
        require_none_in(facts, empty)
    nearly = [
        name for name in _HALVES if things and _coverage(outlines, _half(facts.frame, _OPPOSITE[name])) < _FEW / 2
    ]
    near = frozenset(_layout_caption(name, plural) for name in nearly)
    return Truth(_layout_caption(layout, plural), near=near, searched=empty)


def _share_in(mask: np.ndarray, half: str) -> float:
    x1, y1, x2, y2 = (round(share * len(mask)) for share in _HALVES[half])
    return float(np.count_nonzero(mask[y1:y2, x1:x2]) / np.count_nonzero(mask))


def _composition(masks: dict[str, np.ndarray]) -> tuple[str, str, str] | None:
    """The main class, the second, and the half that holds the second."""
    shares = cover.ranked(masks)
    if len(shares) < 2 or shares[0][1] < 0.55 or shares[1][1] < 0.15:
        return None
    (main, _), (second, _) = shares[:2]
    half = max(_HALVES, key=lambda name: _share_in(masks[second], name))
    is_plain = {main, second} <= set(cover.NAMES) and second not in confusable(main, cover.ALIKE)
    return (main, second, half) if is_plain and _share_in(masks[second], half) >= 0.85 else None


def _cover_caption(main: str, second: str, half: str) -> str:
    return f"Mostly {cover.NAMES[main]}, with {cover.NAMES[second]} mainly in the {half} half"


def _by_cover(site: Site, mosaic: Mosaic, closely: bool = False) -> Stream:
    overlay = site.raster_on(mosaic, "land_cover")
    if overlay is None:
        return
    sides = chip_sides(site, (256, 128, 96), coarse=mosaic)
    windows = shuffled_windows([mosaic], sides, "caption", slide=True)
    if closely:
        windows = islice(mosaic.grid(sides[-1], sides[-1] // 6, "caption"), _MOST_WINDOWS)
    yield from each_kind_in_turn(
        ((_composition(cover.masks_of(overlay.glance(window), overlay.layer.legend)), window) for window in windows),
        "no_plain_caption",
        lambda window: Proposal("cover", (window,), (photograph(window),), fewest=2, rasters=((0, overlay),)),
    )


def _cover_truth(facts: Facts) -> Truth:
    masks = cover.cover_in(facts)
    composition = _composition(masks)
    if composition is None:
        raise Drop("no_plain_caption")
    _, second, half = composition
    facts.note(f"{_share_in(masks[second], half):.0%} of the {cover.NAMES[second]} lies in the {half} half.")
    for name in composition[:2]:
        cover.require_seen(facts.cutouts[0], name, masks[name])
    shares = {name: share for name, share in cover.ranked(masks) if name in cover.NAMES}
    mains = {other for name, share in shares.items() if share > 0.35 for other in confusable(name, cover.ALIKE)}
    seconds = {
        (other, half)
        for name, half in product(shares, _HALVES)
        if shares[name] > 0.04 and _share_in(masks[name], half) > 0.55
        for other in confusable(name, cover.ALIKE)
    }
    near = frozenset(_cover_caption(main, *second) for main, second in product(mains, seconds))
    return Truth(_cover_caption(*composition), near=near)


def _propose(site: Site) -> Stream:
    by_cover, offered = [_by_cover(site, mosaic) for mosaic in site.photographs], 0
    for proposal in interleave([over_objects(site, partial(_by_layout, site)), *by_cover]):
        offered += isinstance(proposal, Proposal)
        yield proposal
    if offered < 2:  # No set can form at home, so a closer search is worth its time.
        yield from interleave(_by_cover(site, mosaic, closely=True) for mosaic in site.photographs[:1])


@task(
    _propose,
    group=IMAGE_LEVEL,
    size=200,
    needs=[IMAGERY, either(labels_of("land_cover"), COMPLETE_OBJECTS)],
    rest_across_cities=True,
)
def image_caption(facts: Facts) -> Truth:
    """The caption that fits the scene."""
    return _layout_truth(facts) if facts.evidence.variant == "layout" else _cover_truth(facts)
