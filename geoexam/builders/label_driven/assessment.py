"""Vegetation, emissions, population and economic activity, judged from a daytime image."""

import math
from collections.abc import Iterator

import numpy as np
import shapely

from geoexam.builders.framing import Stream, chip_sides, each_kind_in_turn, shuffled_windows
from geoexam.builders.label_driven.figures import figure
from geoexam.builders.needs import IMAGERY, NEAR_INFRARED, either, labels_of
from geoexam.builders.overlays import RasterOverlay
from geoexam.builders.proposals import SHOWN_PX, Proposal, interleave, photograph, side_by_side
from geoexam.builders.registry import ASSESSMENT, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, indices
from geoexam.shapes import raster_mask
from geoexam.sources.mosaic.windows import Mosaic, Window

_SHARES = {
    "Little or none (under 15%)": (0, 0.15),
    "About a third": (0.2, 0.46),
    "About two thirds": (0.54, 0.8),
    "Nearly all (over 85%)": (0.85, 1),
}
_SPACING = {"population": 6, "co2": 10}
"""The ratio between options. An image shows how built up a place is, which gives these within a factor of a few."""
_MOST_PEOPLE_PER_M2 = 0.3
"""No district is as crowded. More is a fill value with no tag, or a density that was taken for a count."""
_BRIGHTER = 5
_DARK = 0.5
"""Radiance below this is the sensor's noise."""
_MOST_UNPAIRED = 200


def _windows(site: Site, mosaic: Mosaic, seed: str) -> Iterator[Window]:
    return shuffled_windows([mosaic], chip_sides(site), seed, slide=True)


def _vegetation(site: Site, mosaic: Mosaic) -> Stream:
    if {"nir", *bands.TRUE_COLOUR} <= set(mosaic.plan.roles):
        yield from (Proposal("vegetation", (one,), (photograph(one),)) for one in _windows(site, mosaic, "vegetation"))


def _vegetation_truth(facts: Facts) -> Truth:
    """Both the share that is surely green and the share that may be have to lie near the same option."""
    cutout = facts.cutouts[0]
    ndvi = indices.ndvi(cutout)
    sure, possible = (0.5, 0.3) if indices.is_calibrated(cutout) else (0.35, 0.15)
    # Brown heath and leaves in deep shade have a high index too, but do not look green.
    looks_green = facts.rgb[..., 1] >= np.maximum(facts.rgb[..., 0], 25)
    masks = (ndvi >= sure) & looks_green, ndvi >= possible
    surely, maybe = (mask.mean() for mask in masks)
    facts.tint("vegetation", *masks)
    facts.note(f"{surely:.0%} of the view is surely vegetation: it looks green, and its NDVI is {sure} or more.")
    facts.note(f"Up to {maybe:.0%} may be, with an NDVI of {possible} or more.")
    for label, (low, high) in _SHARES.items():
        if low - 0.03 <= surely and maybe <= high + 0.03 and low <= (surely + maybe) / 2 <= high:
            facts.note(f"The key stands for {low:.0%} to {high:.0%}.")
            return Truth(label, value=(low + high) / 2)
    raise Drop("between_options")


def _level(overlay: RasterOverlay, window: Window) -> int | None:
    mean = overlay.glance(window).mean()
    return round(math.log(mean, 2.5)) if mean > 0 else None


def _totals(site: Site, mosaic: Mosaic, theme: str) -> Stream:
    def slots(window: Window) -> dict[str, str]:
        return {"width": figure(window.side * mosaic.plan.gsd_m / 1000)}

    if overlay := site.raster_on(mosaic, theme):
        yield from each_kind_in_turn(
            ((_level(overlay, window), window) for window in _windows(site, mosaic, theme)),
            "no_label_data",
            lambda one: Proposal(
                theme, (one,), (photograph(one),), slots(one), siblings=3, fewest=2, rasters=((0, overlay),)
            ),
        )
    elif tracts := site.vectors_on(mosaic, theme):
        for one in _windows(site, mosaic, theme):
            yield Proposal(theme, (one,), (photograph(one),), slots(one), siblings=3, fewest=2, features=tracts)


def _under_chip(facts: Facts, number: int) -> tuple[np.ndarray, np.ndarray]:
    """The values of a grid's cells, and the share of each that lies in its chip."""
    cells, chip = facts.grids[number], facts.cutouts[facts.evidence.grids[number].chip].chip
    outline = cells.outline_of(chip.bounds, chip.crs)
    if outline.area < 1.5:
        raise Drop("grid_too_coarse")
    shares = np.where(cells.values >= 0, cells.shares_in(outline), 0)
    if shares.sum() < 0.95 * outline.area:
        raise Drop("no_label_data")
    return np.where(shares > 0, cells.values, 0).astype(float), shares


def _total(facts: Facts) -> float:
    if facts.grids:
        values, shares = _under_chip(facts, 0)
    else:
        in_view = shapely.intersection(facts.outlines, facts.frame)
        covered = shapely.union_all(in_view).area
        if covered < 0.95 * facts.frame.area:
            raise Drop("no_label_data")
        if shapely.area(in_view).sum() > 1.02 * covered:  # Districts over their blocks would count people twice.
            raise Drop("labels_overlap")
        if any("clipped" in thing.tags for thing in facts.things):
            raise Drop("grid_too_coarse")
        values = np.array([float(thing.tags["population"]) for thing in facts.things])
        shares = shapely.area(in_view) / shapely.area(facts.outlines)
        if facts.is_recording:
            crowding = values / (shapely.area(facts.outlines) * facts.gsd_m**2 / 10_000)
            districts = np.array([raster_mask(outline, facts.side) for outline in in_view])
            facts.shade("people a hectare", crowding[districts.argmax(axis=0)] * districts.any(axis=0))
    total = float((values * shares).sum())
    parts = f"{np.count_nonzero(shares)} mapped {'cells' if facts.grids else 'districts'}"
    facts.note(f"The view, {figure(facts.side * facts.gsd_m / 1000)} km wide, lies on {parts}.")
    unit = "tonnes of CO2" if facts.evidence.variant == "co2" else "people"
    facts.note(f"Each taken by its share in view, they hold {total:,.0f} {unit}.")
    # A cell's people may all live in its part outside the image, and one cell may be a power station.
    if total <= 0 or (values * shares)[shares > 0.5].sum() < 0.6 * total:
        raise Drop("mostly_in_cut_cells")
    if facts.evidence.variant == "co2" and values.max() > 10 * np.median(values[shares > 0]):
        raise Drop("point_source")
    return total


def _amount(facts: Facts, unit: str, least: float) -> Truth:
    total = _total(facts)
    if total < least:
        raise Drop("too_little_to_judge")
    if facts.evidence.variant == "population" and total > _MOST_PEOPLE_PER_M2 * (facts.side * facts.gsd_m) ** 2:
        raise Drop("implausible_label")
    value = float(f"{total:.1g}")
    return Truth(f"About {value:,.0f}{unit}", value=value, spacing=_SPACING[facts.evidence.variant])


def _propose_environment(site: Site) -> Stream:
    mosaics = site.photographs
    return interleave(
        [
            interleave([_vegetation(site, one) for one in mosaics]),
            interleave([_totals(site, one, "co2") for one in mosaics]),
        ]
    )


@task(_propose_environment, group=ASSESSMENT, size=200, needs=[IMAGERY, either(NEAR_INFRARED, labels_of("co2"))])
def environmental_assessment(facts: Facts) -> Truth:
    """The share of green vegetation; the level of CO2 emissions."""
    return _amount(facts, " tonnes", 10) if facts.evidence.variant == "co2" else _vegetation_truth(facts)


def _differ_in_light(one: float, other: float) -> bool:
    return max(one, other) >= _BRIGHTER * max(min(one, other), _DARK)


def _lit_pairs(site: Site, mosaic: Mosaic) -> Stream:
    """Each bright window beside a dim one, either way round."""
    overlay, roles = site.raster_on(mosaic, "night_lights"), bands.natural(mosaic.plan.roles)
    if overlay is None or roles is None:
        return
    lights = ((float(overlay.glance(window).mean()), window) for window in _windows(site, mosaic, "lights"))
    unpaired: list[tuple[float, Window]] = []
    for lit in (lit for lit in lights if lit[0] >= 0):
        partner = next((other for other in unpaired if _differ_in_light(lit[0], other[0])), None)
        if partner is None:
            unpaired = [*unpaired[-_MOST_UNPAIRED:], lit]
            yield Drop("no_partner")
            continue
        unpaired.remove(partner)
        for windows in ((lit[1], partner[1]), (partner[1], lit[1])):
            view = side_by_side(windows, roles, max(SHOWN_PX, windows[0].side))
            yield Proposal("activity", windows, (view,), siblings=2, rasters=((0, overlay), (1, overlay)))


def _activity_truth(facts: Facts) -> Truth:
    left, right = (
        float(np.average(values, weights=shares)) for values, shares in (_under_chip(facts, n) for n in (0, 1))
    )
    if not _differ_in_light(left, right):
        raise Drop("between_options")
    brighter = int(right > left)
    facts.note(f"The mean radiance at night is {left:.1f} on the left, and {right:.1f} on the right.", brighter)
    # Light spills far beyond its source, so the brighter place must also be the less green.
    if indices.has_indices(facts.cutouts[0]):
        green = [(indices.ndvi(cutout) > 0.5).mean() for cutout in facts.cutouts]
        if green[brighter] > max(green[1 - brighter], 0.3):
            raise Drop("pixels_disagree_with_label")
    return Truth(("The left one", "The right one")[brighter], value=brighter)


def _propose_resources(site: Site) -> Stream:
    mosaics = site.photographs
    people = interleave([_totals(site, one, "population") for one in mosaics])
    return interleave([people, interleave([_lit_pairs(site, one) for one in mosaics])])


@task(
    _propose_resources,
    group=ASSESSMENT,
    size=600,
    needs=[IMAGERY, either(labels_of("population"), labels_of("night_lights"))],
)
def resource_assessment(facts: Facts) -> Truth:
    """How many people live in an area; which of two is more active, with night lights as the proxy."""
    return _amount(facts, "", 10) if facts.evidence.variant == "population" else _activity_truth(facts)
