"""What changed between two dates: yearly land cover, confirmed by the pixels; or without it, the surfaces alone."""

from functools import reduce
from itertools import combinations, product

import numpy as np

from geoexam.builders.framing import Stream, each_kind_in_turn
from geoexam.builders.label_driven import cover
from geoexam.builders.label_driven.changed_ground import SUDDEN_DAYS, changed_ground
from geoexam.builders.label_driven.surface_change import BURNT, DRIED, FLOODED, GROWN, STRIPPED, VARIANT, change_in
from geoexam.builders.needs import IMAGERY, NEAR_INFRARED, TWO_DATES, TWO_LAND_COVERS, either
from geoexam.builders.pairing import is_same_season, series_of, through_time, unpaired_dates
from geoexam.builders.proposals import Proposal, interleave, side_by_side
from geoexam.builders.registry import CROSS_INSTANCE, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, indices
from geoexam.io import dates
from geoexam.records import Layer
from geoexam.sources.mosaic.windows import Mosaic, Window

Masks = dict[str, np.ndarray]

NO_CHANGE = "Little or nothing changed"
_OPEN = ("cropland", "grassland", "bare", "wetland")
_CHANGES = {
    "Buildings spread over land that had none": ({*_OPEN, "forest"}, {"built_up"}),
    "Forest was cleared, leaving open land": ({"forest"}, {"cropland", "grassland", "bare"}),
    "Forest grew on open land": ({"cropland", "grassland", "bare"}, {"forest"}),
    "Water covered what had been land": ({*_OPEN, "forest", "built_up"}, {"water"}),
    "Land appeared where there had been water": ({"water"}, {*_OPEN, "forest", "built_up"}),
}
"""Moves among the kinds of open land are left out: they are mostly the season, or the classifier's noise."""
_IN_PIXELS = (BURNT, FLOODED, DRIED, STRIPPED, GROWN)
_CHANGED, _UNCHANGED = 0.12, 0.01
_MOST_DAYS_OFF = 270
_MOST_SEASON_SHIFT_DAYS = 60


def _changed(before: Masks, after: Masks) -> Masks:
    nowhere = np.zeros_like(next(iter(before.values())))

    def any_of(masks: Masks, names: set[str]) -> np.ndarray:
        return reduce(np.logical_or, (mask for name, mask in masks.items() if name in names), nowhere)

    return {label: any_of(before, old) & any_of(after, new) for label, (old, new) in _CHANGES.items()}


def _main_change(before: Masks, after: Masks) -> str | None:
    if not before or not after:
        return None
    (label, share), (_, second), *_ = cover.ranked(_changed(before, after))
    return NO_CHANGE if share < _UNCHANGED else label if share >= max(_CHANGED, 4 * second) else None


def _compared(site: Site, mosaics: tuple[Mosaic, Mosaic], layers: tuple[Layer, Layer]) -> Stream:
    before, after = (site.overlay(mosaic, layer) for mosaic, layer in zip(mosaics, layers, strict=True))
    if before is None or after is None:
        return

    def glanced(windows: tuple[Window, ...]) -> str | None:
        pairs = zip((before, after), windows, strict=True)
        return _main_change(*(cover.masks_of(one.glance(window), one.layer.legend) for one, window in pairs))

    yield from each_kind_in_turn(
        ((glanced(windows), windows) for windows in through_time(site, mosaics, "change")),
        "no_single_change",
        lambda windows: Proposal(
            "default", windows, (side_by_side(windows, bands.TRUE_COLOUR),), fewest=2, rasters=((0, before), (1, after))
        ),
    )


def _by_land_cover(site: Site, series: list[Mosaic]) -> list[Stream]:
    streams = []
    for first, last in combinations(series, 2):
        apart = dates.gap_days(first.plan.datetime, last.plan.datetime) or 0
        if is_same_season(apart, _MOST_SEASON_SHIFT_DAYS):
            old, new = (_covers_of(site, mosaic) for mosaic in (first, last))
            # Two products draw their classes differently, so their difference is no change on the ground.
            pairs = [
                (one, other)
                for one, other in product(old, new)
                if one.legend == other.legend and str(one.date) < str(other.date)
            ]
            streams += [_compared(site, (first, last), pair) for pair in pairs[:1]]
    return streams


def _is_not_the_season(days_apart: int) -> bool:
    return 0 < days_apart <= SUDDEN_DAYS or is_same_season(days_apart, _MOST_SEASON_SHIFT_DAYS)


def _propose(site: Site) -> Stream:
    yield from unpaired_dates(site)
    mapped = [(series, _by_land_cover(site, series)) for series in series_of(site)]
    streams = [stream for _, own in mapped for stream in own]
    if unmapped := [series for series, own in mapped if not own]:
        streams.append(changed_ground(site, unmapped, _is_not_the_season, _IN_PIXELS, NO_CHANGE))
    yield from interleave(streams)


def _covers_of(site: Site, mosaic: Mosaic) -> list[Layer]:
    gaps = [(dates.gap_days(layer.date, mosaic.plan.datetime), layer) for layer in site.layers_on(mosaic, "land_cover")]
    near = [(gap, layer) for gap, layer in gaps if gap is not None and gap <= _MOST_DAYS_OFF]
    return [layer for _, layer in sorted(near, key=lambda pair: pair[0])]


@task(_propose, group=CROSS_INSTANCE, size=200, needs=[IMAGERY, TWO_DATES, either(TWO_LAND_COVERS, NEAR_INFRARED)])
def change_detection(facts: Facts) -> Truth:
    """What changed between two dates."""
    if facts.evidence.variant == VARIANT:
        return change_in(facts, _IN_PIXELS, NO_CHANGE)
    before, after = cover.cover_in(facts, 0), cover.cover_in(facts, 1)
    label = _main_change(before, after)
    if label is None:
        raise Drop("no_single_change")
    old, new = facts.displayed(0), facts.displayed(1)
    moved = indices.colour_shift(old, new)
    changes = _changed(before, after)
    for kind, share in cover.ranked(changes)[:2]:
        facts.note(f"{kind}: {share:.1%} of the view, by the land cover of the two dates.")
    if label == NO_CHANGE:
        if (moved > (60 if indices.likeness(old, new) >= 0.8 else 35)).mean() > 0.05:
            raise Drop("pixels_disagree_with_label")
        return Truth(label)
    mask = changes[label]
    facts.tint(label.lower(), mask, chip=1)
    if np.median(moved[mask]) < max(30, 2 * np.median(moved[~mask]) if not mask.all() else 0):
        raise Drop("pixels_disagree_with_label")
    for cutout, masks in zip(facts.cutouts, (before, after), strict=True):
        name = max(masks, key=lambda name: (masks[name] & mask).sum())
        cover.require_seen(cutout, name, masks[name] & mask)
    near = {other for other, changed in changes.items() if changed.mean() > 2 * _UNCHANGED}
    if (before.get("forest", ~mask) & mask).any():  # Building on forest is also clearing it.
        near.add("Forest was cleared, leaving open land")
    return Truth(label, near=frozenset(near))
