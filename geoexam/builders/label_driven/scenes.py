"""What kind of scene a chip shows, and what a place is for."""

from collections import defaultdict
from random import Random

import shapely

from geoexam.builders.framing import Stream, chip_sides, each_kind_in_turn, shuffled_windows
from geoexam.builders.label_driven import cover, land_use
from geoexam.builders.label_driven.land_use import USES
from geoexam.builders.needs import IMAGERY, either, labels_of
from geoexam.builders.overlays import VectorOverlay
from geoexam.builders.proposals import Proposal, interleave, photograph
from geoexam.builders.registry import COMMON_SENSE, IMAGE_LEVEL, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth, confusable
from geoexam.geo import ground
from geoexam.records import Mark
from geoexam.shapes import Thing, raster_mask
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import digest

_DOMINANT = 0.7
_NOTICEABLE = 0.2
"""A class with this share of the image is not offered as a wrong option."""
_COVER_UNDER = {"forest": "forest", "farmland": "cropland", "residential": "built_up", "industrial": "built_up"}


def _by_cover(site: Site, mosaic: Mosaic) -> Stream:
    overlay = site.raster_on(mosaic, "land_cover")
    if overlay is None:
        return

    def dominant(window: Window) -> str | None:
        shares = cover.ranked(cover.masks_of(overlay.glance(window), overlay.layer.legend))
        return shares[0][0] if shares and shares[0][1] >= _DOMINANT else None

    windows = shuffled_windows([mosaic], chip_sides(site, (256, 128, 96), coarse=mosaic), "scene", slide=True)
    yield from each_kind_in_turn(
        ((dominant(window), window) for window in windows),
        "no_dominant_class",
        lambda window: Proposal("cover", (window,), (photograph(window),), fewest=2, rasters=((0, overlay),)),
    )


def _areas(overlay: VectorOverlay, seed: str) -> list[int]:
    """The areas of each use that this resolution can show, the uses in turn."""
    by_use = defaultdict(list)
    for index in sorted(range(len(overlay.features)), key=lambda index: digest(seed, overlay.features[index].id)):
        use = land_use.use_of(overlay.features[index].label_class)
        if use in USES and overlay.mosaic.plan.gsd_m <= USES[use].coarsest_gsd_m and overlay.outlines[index].area > 400:
            by_use[use].append(index)
    return list(interleave(by_use.values()))


def _by_use(site: Site, mosaic: Mosaic) -> Stream:
    overlay = site.vectors_on(mosaic, "land_use")
    side = chip_sides(site, (256, 128, 96), coarse=mosaic)[0]
    for index in _areas(overlay, "scene") if overlay else ():
        assert overlay is not None
        inside = overlay.outlines[index].intersection(shapely.box(0, 0, mosaic.plan.width, mosaic.plan.height))
        if inside.area < _DOMINANT * side**2:
            yield Drop("no_dominant_class")
            continue
        rng, (left, top, right, bottom) = Random(f"scene{overlay.features[index].id}"), inside.bounds
        spots = [
            (rng.uniform(left, right), rng.uniform(top, bottom)) for _ in range(min(40, int(4 * inside.area / side**2)))
        ]
        middle = shapely.maximum_inscribed_circle(inside, 1).coords[0]
        windows = (mosaic.window_near(x - side / 2, y - side / 2, side) for x, y in (middle, *spots))
        fitting = [one for one in windows if one and inside.intersection(one.box).area >= _DOMINANT * side**2]
        yield from (Proposal("use", (one,), (photograph(one),), features=overlay) for one in fitting[:4])


def _propose_scenes(site: Site) -> Stream:
    return interleave([propose(site, mosaic) for mosaic in site.photographs for propose in (_by_cover, _by_use)])


def _uses_in(facts: Facts, area: shapely.Geometry) -> dict[str, float]:
    """The share of `area` that each use has. Uses may overlap, as a park in a residential area does."""
    outlines = defaultdict(list)
    for thing in facts.things:
        outlines[land_use.use_of(thing.label_class)].append(thing.outline)
    return {use: shapely.union_all(own).intersection(area).area / area.area for use, own in outlines.items()}


def _use_of(facts: Facts, area: shapely.Geometry) -> tuple[str, set[str]]:
    """The one use of an area, and the uses that are not clearly false of it."""
    shares = _uses_in(facts, area)
    dominant = [use for use, share in shares.items() if share >= _DOMINANT]
    if len(dominant) != 1 or dominant[0] not in USES:
        raise Drop("no_dominant_class")
    (use,) = dominant
    by_share = sorted(shares.items(), key=lambda one: -one[1])
    listed = ", ".join(f"{share:.0%} {name.replace('_', ' ')}" for name, share in by_share if share >= 0.005)
    facts.note(f"The mapped use of the {'view' if area is facts.frame else 'outlined place'} is {listed}.")
    if facts.is_recording:
        outlines = [thing.outline for thing in facts.things if land_use.use_of(thing.label_class) == use]
        facts.tint(use.replace("_", " "), raster_mask(shapely.union_all(outlines), facts.side))
    if use in _COVER_UNDER:
        cover.require_seen(facts.cutouts[0], _COVER_UNDER[use], raster_mask(area, facts.side))
    noticeable = {other for other, share in shares.items() if share >= _NOTICEABLE and other in USES}
    return use, confusable(use, land_use.ALIKE) | noticeable


@task(
    _propose_scenes,
    group=IMAGE_LEVEL,
    size=400,
    needs=[IMAGERY, either(labels_of("land_cover"), labels_of("land_use"))],
    rest_across_cities=True,
)
def scene_classification(facts: Facts) -> Truth:
    """The land cover or land use that fills the scene."""
    if facts.evidence.variant == "use":
        use, unsure = _use_of(facts, facts.frame)
        return Truth(USES[use].scene, near=frozenset(USES[other].scene for other in unsure))
    masks = cover.cover_in(facts)
    (name, share), *others = cover.ranked(masks)
    if share < _DOMINANT or name not in cover.NAMES:
        raise Drop("no_dominant_class")
    cover.require_seen(facts.cutouts[0], name, masks[name])
    noticeable = {other for other, part in others if part >= _NOTICEABLE and other in cover.NAMES}
    near = frozenset(cover.NAMES[other].capitalize() for other in confusable(name, cover.ALIKE) | noticeable)
    return Truth(cover.NAMES[name].capitalize(), near=near, may_be_plain=name in ("water", "forest", "bare"))


def _outlined_places(site: Site, mosaic: Mosaic) -> Stream:
    overlay = site.vectors_on(mosaic, "land_use")
    for index in _areas(overlay, "situation") if overlay else ():
        assert overlay is not None
        parts = shapely.get_parts(ground.polygons_of(overlay.outlines[index]))
        outline = shapely.Polygon(max(parts, key=lambda part: part.area).exterior)
        left, top, right, bottom = outline.bounds
        least = max(site.rules.min_chip_px, 1.15 * max(right - left, bottom - top))
        side = next((side for side in (96, 128, 192, 256, 384) if side >= least), None)
        window = mosaic.window_near((left + right - side) / 2, (top + bottom - side) / 2, side) if side else None
        if window is None or not window.box.contains(outline):
            yield Drop("cut_by_edge" if window else "too_large_for_a_chip")
        else:
            view = photograph(window, [Mark(colour="yellow")])
            yield Proposal("default", (window,), (view,), fewest=2, features=overlay, region=outline.simplify(0.5))


def _propose_situations(site: Site) -> Stream:
    return interleave([_outlined_places(site, mosaic) for mosaic in site.photographs])


@task(_propose_situations, group=COMMON_SENSE, size=300, needs=[IMAGERY, labels_of("land_use")])
def situation_inference(facts: Facts) -> Truth:
    """What someone would go to an outlined place for."""
    assert facts.region is not None
    place = Thing("place", facts.region)
    if place.width < 2.5 * facts.rules.min_object_px:  # A use shows in what is inside the outline, not in its size.
        raise Drop("object_too_small")
    use, unsure = _use_of(facts, facts.region)
    near = frozenset(USES[other].purpose for other in unsure)
    return Truth(USES[use].purpose, near=near, subjects=(place,), apart=False)
