"""Chooses the ground and the dates that a model is asked to write about. No reply has a say in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from geoexam.builders.framing import shuffled_windows
from geoexam.builders.gpt_collaboration.tasks import Shows
from geoexam.builders.pairing import is_same_season, same_ground, trends_of
from geoexam.builders.proposals import interleave
from geoexam.builders.site import Site
from geoexam.facts import Drop
from geoexam.geo import bands, ground, indices, quality
from geoexam.io import dates
from geoexam.settings.writing import WritingSettings
from geoexam.sources.mosaic.windows import Mosaic, Window

_MOSTLY_CLEAR = 0.2
_LOOKED_AT_FOR_EACH = 4
_SAME_SEASON_DAYS = 45
_RIMS_PX = (0, 2, 4, 8, 16)


@dataclass(frozen=True)
class Spot:
    shown: tuple[Window, ...]
    """In order of date."""
    withheld: Window | None = None


class Places:
    def __init__(self, site: Site, settings: WritingSettings) -> None:
        self.site, self.settings = site, settings

    def offer(self, shows: Shows, seed: str) -> Iterator[Spot | Drop]:
        """For accounts, and for the first edition of the reasoning tasks. The rest are dealt by `Dealer`."""
        found, at_a_time = self.unranked(shows, seed), _LOOKED_AT_FOR_EACH * self.settings.candidates_per_task
        return found if shows == "one_date" else _most_changed_first(found, at_a_time)

    def unranked(self, shows: Shows, seed: str) -> Iterator[Spot | Drop]:
        if shows == "one_date":
            return interleave(
                (Spot((window,)) for window in self._windows(mosaic, seed)) for mosaic in self._single_dates
            )
        return interleave(self._through(series, later, shows, seed) for series, later in self._series)

    @cached_property
    def _series(self) -> list[tuple[list[Mosaic], Mosaic | None]]:
        """Each series with the mosaic that it keeps back for predictions, if it has the dates for one."""
        found = []
        for series in trends_of(self.site):
            last = next((mosaic for mosaic in reversed(series) if _hidden_share(mosaic) < _MOSTLY_CLEAR), None)
            found.append((series, last if last and len(self._well_before(series, last)) > 1 else None))
        return found

    def _well_before(self, series: Sequence[Mosaic], later: Mosaic) -> list[Mosaic]:
        return [mosaic for mosaic in series if _day(later) - _day(mosaic) >= self.settings.min_horizon_days]

    def _may_be_shown(self, mosaic: Mosaic) -> bool:
        return not mosaic.plan.datetime or not any(
            later and _day(mosaic) >= _day(later) and ground.overlaps(mosaic.footprint, [later.footprint])
            for _, later in self._series
        )

    @cached_property
    def _single_dates(self) -> list[Mosaic]:
        """Where mosaics overlap, the first has the ground: colour, then fine pixels, then neither cloud nor snow."""
        return sorted(
            filter(self._may_be_shown, self.site.photographs),
            key=lambda mosaic: (
                bands.natural(mosaic.plan.roles) != bands.TRUE_COLOUR,
                mosaic.plan.gsd_m,
                round(_hidden_share(mosaic, quality.SNOW), 1),
                -_day(mosaic),
                mosaic.seed,
            ),
        )

    def _windows(self, mosaic: Mosaic, seed: str) -> Iterator[Window]:
        """Reasoning needs surroundings, so these are wider than most chips."""
        plan = mosaic.plan
        room = min(plan.width, plan.height)
        usual = 512 if plan.gsd_m < 2 and room >= 1024 else 256
        side = max(self.settings.window_px or usual, self.site.rules.min_chip_px)
        # Windows shrink a little to keep off the empty rim of a reprojected image, which may have few others.
        rim = next((px for px in _RIMS_PX if _is_whole_inside(mosaic, px)), 0)
        return shuffled_windows([mosaic], [min(side, (room - 2 * rim) // max(1, room // side))], seed)

    def _through(self, series: list[Mosaic], later: Mosaic | None, shows: Shows, seed: str) -> Iterator[Spot | Drop]:
        if shows != "past":
            later = None
        elif later is None:
            yield Drop("no_later_date_to_withhold")
            return
        earlier = list(filter(self._may_be_shown, self._well_before(series, later) if later else series))
        for anchor in self._windows(later or series[0], seed):
            covering = [window for mosaic in earlier if (window := same_ground(anchor, mosaic))]
            reasons = [self.why_unclear(window) for window in covering]
            clear = [window for window, reason in zip(covering, reasons, strict=True) if not reason]
            if len(clear) < 2:
                is_cloud = len(reasons) - reasons.count("no_data") >= 2
                yield Drop("too_few_clear_dates" if is_cloud else "too_few_dates_cover_the_window")
            elif later and (reason := self.why_unclear(anchor)):
                yield Drop(f"{reason}_in_the_later_view")
            elif shows == "pair":
                yield Spot(max(combinations(clear, 2), key=_worth_comparing))
            else:
                yield Spot(_spread(clear, self.settings.max_dates - bool(later)), anchor if later else None)

    def why_unclear(self, window: Window) -> str | None:
        limit, codes = self.site.rules.max_obscured_share, window.quality
        if (codes == quality.NO_DATA).mean() > limit / 10:
            return "no_data"
        return "cloud" if (codes >= quality.CLOUD).mean() > limit else None


def _day(mosaic: Mosaic) -> int:
    return dates.middle(mosaic.plan.datetime).toordinal() if mosaic.plan.datetime else 0


def _is_whole_inside(mosaic: Mosaic, rim: int) -> bool:
    inside = mosaic.quality[rim : mosaic.plan.height - rim, rim : mosaic.plan.width - rim]
    return inside.size > 0 and not (inside == quality.NO_DATA).any()


def _hidden_share(mosaic: Mosaic, least_code: int = quality.CLOUD) -> float:
    codes = mosaic.quality[::8, ::8]
    imaged = codes[codes != quality.NO_DATA]
    return float((imaged >= least_code).mean()) if imaged.size else 1.0


def _spread(windows: list[Window], most: int) -> tuple[Window, ...]:
    """The first, the last, and others evenly between."""
    return tuple(windows[round(place)] for place in np.linspace(0, len(windows) - 1, min(most, len(windows))))


def _worth_comparing(pair: tuple[Window, Window]) -> tuple[bool, int]:
    apart = _day(pair[1].mosaic) - _day(pair[0].mosaic)
    return is_same_season(apart, _SAME_SEASON_DAYS), apart


def _most_changed_first(found: Iterator[Spot | Drop], at_a_time: int) -> Iterator[Spot | Drop]:
    """Most ground hardly changes. Some is still taken, or "it changes" would be the answer to every question."""

    def sameness(place: Spot) -> float:
        ends = (place.shown[0], place.withheld or place.shown[-1])
        first, last = (np.moveaxis(one.mosaic.values[(slice(3), *one.slices)][:, ::4, ::4], 0, 2) for one in ends)
        return round(indices.likeness(first, last), 3)

    while some := list(islice(found, at_a_time)):
        yield from (one for one in some if isinstance(one, Drop))
        ranked = sorted((one for one in some if isinstance(one, Spot)), key=sameness)
        for number in range(len(ranked)):
            yield ranked.pop(-1 if number % 3 == 2 else 0)
