"""Which of four views of one place is of a given season."""

from collections.abc import Sequence
from itertools import product
from random import Random

import numpy as np

from geoexam.builders.framing import Stream
from geoexam.builders.label_driven.figures import QUADRANTS
from geoexam.builders.needs import FOUR_SEASONS, NEAR_INFRARED
from geoexam.builders.pairing import series_of, through_time, unpaired_dates
from geoexam.builders.proposals import Proposal, interleave, side_by_side
from geoexam.builders.registry import ATTRIBUTE_REASONING, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, ground, indices, quality
from geoexam.geo.chips import Cutout
from geoexam.io import dates
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import digest

_PANEL_PX = 256
_NDVI_MARGIN = 0.12


def _four_views(site: Site, mosaics: list[Mosaic]) -> Stream:
    for windows in through_time(site, mosaics, "seasons"):
        cutouts = [window.cut(named=False) for window in windows]
        evident = [
            season for season in ("winter", "summer") if _looks_like(season, cutouts, dates.SEASONS.index(season))
        ]
        shuffled = Random(digest(windows[0].bounds)).sample(windows, 4)
        for season, turn in product(evident, range(4)):
            turned = (*shuffled[turn:], *shuffled[:turn])
            view = side_by_side(turned, bands.TRUE_COLOUR, max(_PANEL_PX, windows[0].side))
            yield Proposal("default", turned, (view,), {"season": season}, {"season": season})
        if not evident:
            yield Drop("season_not_evident")


def _most_distinct(series: list[Mosaic]) -> list[Mosaic]:
    """A mosaic for each season: of the clearest, the barest winter, the greenest summer, and two in between."""
    latitude = series[0].footprint.centroid.y
    usable = [mosaic for mosaic in series if "nir" in mosaic.plan.roles]
    hidden = {mosaic: (mosaic.quality[::4, ::4] >= quality.CLOUD).mean() for mosaic in usable}
    green = {}
    by_season = []
    for name in dates.SEASONS:
        own = [mosaic for mosaic in usable if dates.season(mosaic.plan.datetime, latitude) == name]
        by_season.append([mosaic for mosaic in own if hidden[mosaic] <= min(hidden[one] for one in own) + 0.005])
        for mosaic in by_season[-1]:
            green[mosaic] = indices.ndvi(Window(mosaic, 0, 0, min(*mosaic.quality.shape, 512)).cut(named=False)).mean()
    if not all(by_season):
        return []
    winter, summer = min(by_season[0], key=green.__getitem__), max(by_season[2], key=green.__getitem__)
    middle = (green[winter] + green[summer]) / 2
    spring, autumn = (min(own, key=lambda mosaic: abs(green[mosaic] - middle)) for own in by_season[1::2])
    return [winter, spring, summer, autumn]


def _propose(site: Site) -> Stream:
    yield from unpaired_dates(site)
    yield from interleave([_four_views(site, mosaics) for mosaics in map(_most_distinct, series_of(site)) if mosaics])


def _looks_like(season: str, cutouts: Sequence[Cutout], place: int) -> bool:
    green = np.array([indices.ndvi(cutout).mean() for cutout in cutouts])
    snow = np.array([(cutout.quality == quality.SNOW).mean() for cutout in cutouts])
    if season == "summer":
        return bool(green[place] >= np.delete(green, place).max() + _NDVI_MARGIN)
    is_barest = green[place] <= np.delete(green, place).min() - _NDVI_MARGIN
    return bool(np.delete(snow, place).max() < 0.03 and (snow[place] >= 0.3 or is_barest))


@task(_propose, group=ATTRIBUTE_REASONING, size=200, needs=[NEAR_INFRARED, FOUR_SEASONS])
def time_property(facts: Facts) -> Truth:
    """Which of four views is of winter, or of summer.

    The date gives the key, and the view must also look it: snowy or the least green, or by far the greenest.
    Spring and autumn are not asked for, since a viewer can seldom tell them apart.
    """
    chip = facts.cutouts[0].chip
    latitude = ground.footprint(chip.bounds, chip.crs).centroid.y
    seasons = [dates.season(cutout.chip.datetime, latitude) for cutout in facts.cutouts]
    if set(seasons) != set(dates.SEASONS):
        raise Drop("not_four_seasons")
    place = seasons.index(facts.evidence.asked["season"])
    if not _looks_like(facts.evidence.asked["season"], facts.cutouts, place):
        raise Drop("season_not_evident")
    for number, cutout in enumerate(facts.cutouts if facts.is_recording else ()):
        ndvi, snow = indices.ndvi(cutout), cutout.quality == quality.SNOW
        when = f"{QUADRANTS[number]}: {str(cutout.chip.datetime)[:10]}, in {seasons[number]}"
        facts.note(f"{when}; mean NDVI {ndvi.mean():.2f}, {snow.mean():.0%} snow.", place)
    return Truth(QUADRANTS[place])
