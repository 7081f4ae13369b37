"""Searches pairs of dates for ground whose surfaces changed, and for quiet ground that could pass for it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import combinations

import numpy as np

from geoexam.builders.framing import Stream
from geoexam.builders.label_driven.surface_change import VARIANT, Changes, change_in
from geoexam.builders.pairing import clear_share, overlap, same_ground
from geoexam.builders.proposals import SHOWN_PX, Proposal, interleave
from geoexam.builders.site import Site
from geoexam.facts import Drop, Truth
from geoexam.geo import bands
from geoexam.geo.chips import Whole
from geoexam.io import dates
from geoexam.programs.surfaces import Surfaces
from geoexam.records import Panel, View
from geoexam.sources.mosaic.windows import Mosaic, Window

SUDDEN_DAYS = 60
"""Dates further apart, but for whole years, differ by the season."""
_MOST_PAIRS, _WINDOWS_TRIED = 4, 2000
_FINEST_GSD_M = 4
"""In finer imagery, shadows and leaning roofs move by many pixels from one date to the next."""

Pair = tuple[Mosaic, Mosaic]
_Found = tuple[Truth, tuple[Window, Window]]


def changed_ground(
    site: Site, series: Iterable[list[Mosaic]], may_be_apart: Callable[[int], bool], kinds: Collection[str], none: str
) -> Stream:
    """Proposals for `change_in`, from a few pairs of dates that lie a fitting number of days apart."""
    pairs = [
        pair for one in series for pair in combinations(filter(_has_surfaces, one), 2) if may_be_apart(_days(pair))
    ]
    if not pairs:
        yield Drop("no_dates_to_compare")
    elif not site.aligns_dates:  # A shift that was never measured would pass for change.
        yield Drop("align_dates_is_off")
    else:
        yield from interleave(_on_pair(site, pair, kinds, none) for pair in _few(pairs))


def _has_surfaces(mosaic: Mosaic) -> bool:
    return "nir" in mosaic.plan.roles and mosaic.plan.gsd_m >= _FINEST_GSD_M


def _days(pair: Pair) -> int:
    return dates.gap_days(pair[0].plan.datetime, pair[1].plan.datetime) or 0


def _few(pairs: list[Pair]) -> list[Pair]:
    """The clearest and furthest apart, with no date twice."""
    clear = {mosaic: clear_share(mosaic) for mosaic in {one for pair in pairs for one in pair}}
    chosen: list[Pair] = []
    for pair in sorted(pairs, key=lambda pair: (-min(clear[one] for one in pair), -_days(pair))):
        if len(chosen) < _MOST_PAIRS and not any(one in taken for taken in chosen for one in pair):
            chosen.append(pair)
    return chosen


def _on_pair(site: Site, pair: Pair, kinds: Collection[str], none: str) -> Stream:
    view, found, dropped = _survey(site, pair, kinds, none)
    yield from (Drop(reason, times) for reason, times in sorted(dropped.items()))
    colour = "red" if view.panels[0].bands == bands.FALSE_COLOUR else "green"
    # Siblings share their slots. Were they of different cities, the landscape would tell which could burn or flood.
    slots = {"vegetation": colour, "city": site.city.id}
    truths = {(truth.label, truth.near): truth for own in found.values() for truth, _ in own}.values()

    def rivals(truth: Truth) -> int:
        return len({other.label for other in truths if not truth.clashes(other)})

    def of_one_answer(own: list[_Found]) -> Stream:
        taken: list[Window] = []
        for truth, windows in sorted(own, key=lambda one: -rivals(one[0])):
            proposal = Proposal(VARIANT, windows, (view,), slots, fewest=2)
            try:
                if not rivals(truth):
                    raise Drop("no_siblings" if len(found) == 1 else "one_date_tells")
                if any(_is_mostly_on(windows[0], other) for other in taken):
                    raise Drop("ground_already_used")
                # Haze and the range of values are judged anew on a chip, so each reading checks the other.
                on_chip = change_in(proposal.facts(site.rules, named=False), kinds, none)
                if on_chip.label != truth.label or not rivals(on_chip):
                    raise Drop("no_single_change")
            except Drop as drop:
                yield drop
            else:
                taken.append(windows[0])
                yield proposal

    yield from interleave(of_one_answer(own) for _, own in sorted(found.items(), key=lambda one: len(one[1])))


def _is_mostly_on(one: Window, other: Window) -> bool:
    return 2 * max(abs(one.column - other.column), abs(one.row - other.row)) < one.side


def _survey(
    site: Site, pair: Pair, kinds: Collection[str], none: str
) -> tuple[View, dict[str, list[_Found]], Counter[str]]:
    """How the pair is shown; by answer, the windows that have one; and why the others have none."""
    before, after = surfaces = [_surfaces(mosaic) for mosaic in pair]
    swir = [role for role in bands.SWIR if all(one.has(role) and one.is_calibrated for one in surfaces)]
    # Burnt ground and water are both dark in near infrared, and only the short-wave tells them apart.
    roles = (swir[-1], "nir", "red") if swir else bands.FALSE_COLOUR
    panels = tuple(
        Panel(chip=chip, bands=roles, stretch=tuple(one.stretch(role, before.white) for role in roles))
        for chip, one in enumerate(surfaces)
    )
    # A burn is believed only where it is large, so a view that could show one has to be wide.
    side = max(site.rules.min_chip_px, 96 if pair[0].plan.gsd_m >= 20 else 256 if swir else 128)
    (rows, columns), others = overlap(*pair)
    changes = Changes((before, (rows, columns)), (after, others), kinds, none)
    found, dropped = defaultdict(list), Counter[str]()
    step = int(np.clip(math.sqrt(pair[0].quality.size / _WINDOWS_TRIED), side // 16, side // 2))
    for window in pair[0].grid(side, step, none):
        if later := same_ground(window, pair[1]):
            row, column = window.row - rows.start, window.column - columns.start
            try:
                truth = changes.truth(np.s_[row : row + side, column : column + side])
                found[truth.label].append((truth, (window, later)))
            except Drop as drop:
                dropped[drop.reason] += 1
    return View(size_px=max(SHOWN_PX, side), panels=panels), found, dropped


def _surfaces(mosaic: Mosaic) -> Surfaces:
    whole = Whole(mosaic.values, mosaic.quality, mosaic.plan.crs, mosaic.plan.bounds)
    return Surfaces(whole, Window(mosaic, 0, 0, 1).cut(named=False).chip)
