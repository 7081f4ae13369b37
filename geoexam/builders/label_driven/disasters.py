"""Which disaster struck between two dates: an event list, confirmed in the chip; or without one, its marks alone."""

from datetime import date

import numpy as np
import shapely

from geoexam.builders.framing import Stream
from geoexam.builders.label_driven.changed_ground import SUDDEN_DAYS, Pair, changed_ground
from geoexam.builders.label_driven.surface_change import BURNT, FLOODED, STRIPPED, VARIANT, change_in
from geoexam.builders.needs import IMAGERY, NEAR_INFRARED, TWO_DATES, either, labels_of
from geoexam.builders.pairing import series_of, through_time, unpaired_dates
from geoexam.builders.proposals import Proposal, interleave, side_by_side
from geoexam.builders.registry import COMMON_SENSE, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, indices
from geoexam.io import dates
from geoexam.shapes import Thing, raster_mask
from geoexam.sources.mosaic.windows import Mosaic

NONE = "None can be seen"
_MARKS, _NO_MARK = (BURNT, FLOODED, STRIPPED), "No such mark has appeared"
"""Pixels show these, and not what caused them."""
_NAMES = {"flood": "A flood", "fire": "A fire", "landslide": "A landslide", "earthquake": "An earthquake"}
_VISIBLE_DAYS = {"flood": 21, "fire": 60, "landslide": 180, "earthquake": 60}
_LEAST_SHARE = {"flood": 0.12, "fire": 0.2, "landslide": 0.05, "earthquake": 0.1}
_MOST_DAYS_BEFORE = 400
_QUIET = 0.015
_SAME_COLOUR = 40


def _lies_between(kind: str, day: str, before: str | None, after: str | None) -> bool:
    if kind not in _NAMES or before is None or after is None:
        return False
    struck, first, last = date.fromisoformat(day), dates.span(before)[1], dates.span(after)[0]
    return 0 < (struck - first).days <= _MOST_DAYS_BEFORE and 0 <= (last - struck).days <= _VISIBLE_DAYS[kind]


def _pairs_around_events(site: Site, series: list[Mosaic]) -> list[Pair]:
    events = site.vectors_on(series[0], "disasters", max_gap_days=None)
    pairs = {}
    for event in events.features if events else ():
        fitting = [
            (before, after)
            for before in reversed(series)
            for after in series
            if _lies_between(event.label_class, event.tags["date"], before.plan.datetime, after.plan.datetime)
        ]
        pairs.update({(before.key, after.key): (before, after) for before, after in fitting[:2]})
    return list(pairs.values())


def _around_events(site: Site, pairs: list[Pair]) -> Stream:
    for before, after in pairs:
        features = site.vectors_on(before, "disasters", max_gap_days=None)
        for windows in through_time(site, (before, after), "disaster"):
            yield Proposal("default", windows, (side_by_side(windows, bands.TRUE_COLOUR),), features=features)


def _propose(site: Site) -> Stream:
    yield from unpaired_dates(site)
    listed = [(series, _pairs_around_events(site, series)) for series in series_of(site)]
    streams = [_around_events(site, pairs) for _, pairs in listed]
    if unlisted := [series for series, pairs in listed if not pairs]:
        streams.append(changed_ground(site, unlisted, lambda days: 0 < days <= SUDDEN_DAYS, _MARKS, _NO_MARK))
    yield from interleave(streams)


def _damage(facts: Facts) -> dict[str, np.ndarray]:
    """For each kind that the bands can show, the pixels that changed as it would change them."""
    before, after = facts.cutouts
    brightening = indices.brightness(facts.displayed(1)) - indices.brightness(facts.displayed(0))
    signs = {"earthquake": np.abs(brightening - np.median(brightening)) > 35} if facts.gsd_m <= 1 else {}
    if indices.has_indices(before) and indices.has_indices(after):
        wet = indices.ndwi(after) > 0
        signs["flood"] = wet & (indices.ndwi(before) < -0.15)
        signs["landslide"] = ~wet & (indices.ndvi(before) - indices.ndvi(after) > 0.3) & (brightening > 25)
        old, new = indices.nbr(before), indices.nbr(after)
        if old is not None and new is not None:
            signs["fire"] = ~wet & (old - new > 0.1) & (brightening < -15)
    return signs


def _struck(facts: Facts, event: Thing, signs: dict[str, np.ndarray]) -> bool:
    kind = event.label_class
    # Cleared ground and rubble look like building work, so these two are believed only inside a mapped outline.
    if kind not in signs or (kind in ("landslide", "earthquake") and event.tags.get("extent") != "mapped"):
        return False
    inside = raster_mask(shapely.intersection(event.outline, facts.frame), facts.side)
    return bool((signs[kind] & inside).mean() >= _LEAST_SHARE[kind])


@task(
    _propose,
    group=COMMON_SENSE,
    size=200,
    needs=[IMAGERY, TWO_DATES, either(labels_of("disasters", "flood"), NEAR_INFRARED)],
    across_cities=True,
)
def disaster_discrimination(facts: Facts) -> Truth:
    """Flood, fire, landslide, earthquake or none, from views before and after."""
    if facts.evidence.variant == VARIANT:
        return change_in(facts, _MARKS, _NO_MARK)
    before, after = (cutout.chip.datetime for cutout in facts.cutouts)
    events = [one for one in facts.things if _lies_between(one.label_class, one.tags["date"], before, after)]
    signs = _damage(facts)
    listed = ", ".join(dict.fromkeys(f"{one.label_class} on {one.tags['date']}" for one in events))
    facts.note(f"Listed here between the two dates: {listed or 'no disaster'}.")
    for kind, pixels in signs.items():
        facts.note(f"{pixels.mean():.1%} of the view changed as {_NAMES[kind].lower()} would change it.")
        facts.tint(f"signs of {_NAMES[kind].lower()}", pixels, chip=1)
    kinds = {event.label_class for event in events if _struck(facts, event, signs)}
    noticed = {kind for kind, pixels in signs.items() if pixels.mean() > _QUIET}
    if len(kinds) == 1:
        return Truth(_NAMES[kinds.pop()], near=frozenset(_NAMES[kind] for kind in noticed if signs[kind].mean() > 0.05))
    # A scar may be in plain view although the bands that would confirm it are missing.
    may_show = any(
        event.tags.get("extent") == "mapped" or (event.label_class == "fire" and "fire" not in signs)
        for event in events
    )
    old, new = facts.displayed(0), facts.displayed(1)
    if kinds or noticed or may_show or "flood" not in signs or indices.likeness(old, new) < 0.8:
        raise Drop("damage_not_confirmed")
    # A river that has turned brown looks like a flood, though it has kept to its bed.
    overall = np.linalg.norm(new.mean(axis=(0, 1)) - old.mean(axis=(0, 1)))
    if overall > _SAME_COLOUR or (indices.colour_shift(old, new) > _SAME_COLOUR).mean() > 0.03:
        raise Drop("pixels_disagree_with_label")
    return Truth(NONE)
