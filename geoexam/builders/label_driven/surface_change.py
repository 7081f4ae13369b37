"""What the surfaces alone say changed between two chips. To change a threshold is to change keys."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, indices
from geoexam.geo.chips import Whole
from geoexam.programs.masks import Mask, at_least_wide, parts_with
from geoexam.programs.surfaces import Part, Surfaces, burnt, gained

VARIANT = "pixels"
BURNT = "Ground was burnt"
FLOODED = "Water covers ground that was dry"
DRIED = "Ground has appeared where there was water"
STRIPPED = "Vegetation gave way to bare ground or mud"
GROWN = "Vegetation has grown on bare ground"

_LEAST_SHARE = {BURNT: 0.12, FLOODED: 0.04, DRIED: 0.04, STRIPPED: 0.03, GROWN: 0.04}
_LEAST_DECOY = {BURNT: 0.02, FLOODED: 0.1, DRIED: 0.1, STRIPPED: 0.01, GROWN: 0.01}
_MOST_SHARE = 0.5
"""A view that has changed all over has nothing to be compared with, and its later date tells the answer."""
_LEAD = 3
_QUIET_FRINGE, _QUIET_POSSIBLE, _MOST_HIDDEN = 0.001, 0.015, 0.01
_BROAD_PX = 7
"""What possibly changed in narrower strips is a shore, a roadside or noise."""
_LEAST_LIKENESS, _SAME_COLOUR, _MOST_RECOLOURED = 0.8, 60, 0.02

Where = tuple[slice, slice]


@dataclass(frozen=True)
class _Change:
    sure: np.ndarray
    possible: np.ndarray
    """Where it is broad."""
    fringe: np.ndarray
    """All that is possible and joins what is sure, such as the tip of a mud flow."""
    looks: list[np.ndarray]
    """On each date, the ground that looks as it would before such a change, and as it would after."""


class Changes:
    """The changes of some kinds between two dates, for any part of the ground that they share."""

    def __init__(self, before: Part, after: Part, kinds: Collection[str], none: str) -> None:
        self._none, self._hidden = none, before[0].hidden[before[1]] | after[0].hidden[after[1]]
        self._changes = {kind: change for kind, change in _changes(before, after).items() if kind in kinds}

    def truth(self, where: Where = np.s_[:, :]) -> Truth:
        """The main change there.

        A change is offered only with views that show its before and its after on both dates, as an old scar beside
        unburnt ground does. So neither date alone rules an option out. The other changes are `near`.
        """
        if _share(self._hidden[where]) > _MOST_HIDDEN:
            raise Drop("cloud")
        sure = {kind: _share(change.sure[where]) for kind, change in self._changes.items()}
        possible = {kind: _share(change.possible[where]) for kind, change in self._changes.items()}
        main, second, *_ = sorted(sure, key=sure.__getitem__, reverse=True)
        fringes = {kind: _share(change.fringe[where]) for kind, change in self._changes.items()}
        is_quiet = max(possible.values()) <= _QUIET_POSSIBLE and max(fringes.values()) <= _QUIET_FRINGE
        rival = max(share for kind, share in possible.items() if kind != main)
        if not (is_quiet or max(_LEAST_SHARE[main], _LEAD * sure[second], rival) <= sure[main] <= _MOST_SHARE):
            raise Drop("no_single_change")
        decoys = {kind: min(_share(look[where]) for look in change.looks) for kind, change in self._changes.items()}
        told = frozenset(kind for kind, share in decoys.items() if share < _LEAST_DECOY[kind])
        if is_quiet:
            return Truth(self._none, near=told)
        # Old scars are too rare to be asked for in proportion.
        if main in told or (main != BURNT and 2 * decoys[main] < sure[main]):
            raise Drop("one_date_tells")
        doubted = {kind for kind in sure if _LEAD * max(possible[kind], fringes[kind]) > sure[main]}
        also_true = {STRIPPED} if main == BURNT else set()
        return Truth(main, near=(told | doubted | also_true) - {main})

    def show(self, facts: Facts) -> None:
        shown = 0
        for kind, change in sorted(self._changes.items(), key=lambda one: -_share(one[1].sure)):
            possible = change.sure | change.possible | change.fringe
            if _share(possible) >= _QUIET_FRINGE:
                facts.note(f"{kind}: surely {_share(change.sure):.1%} of the view, possibly {_share(possible):.1%}.")
                facts.tint(kind.lower(), change.sure, possible, chip=1)
                shown += 1
        if shown < len(self._changes):
            facts.note(f"Each {'other ' * bool(shown)}kind of change: under {_QUIET_FRINGE:.1%} of the view.")


def _share(mask: np.ndarray) -> float:
    return np.count_nonzero(mask) / mask.size


def _changes(before: Part, after: Part) -> dict[str, _Change]:
    def on_both(surface: str) -> list[Mask]:
        return [getattr(surfaces, surface)[where] for surfaces, where in (before, after)]

    water, green, dark = map(on_both, ("water", "vegetation", "scar"))
    try:
        burn = burnt(before, after)
        unburnt = Mask(~burn.possible, ~burn.possible)
    except Drop:  # No burn can be proved, but whatever has darkened may be one.
        burn = Mask(np.zeros_like(dark[1].sure), dark[1].sure & ~dark[0].possible)
        unburnt = Mask(~burn.sure, ~burn.sure)
    # Ground that is dark may be charred or wet, so only where it is light has vegetation surely met bare ground.
    light = [Mask(~(wet.sure | dim.sure), ~wet.sure) for wet, dim in zip(water, dark, strict=True)]
    scars = [*(_charred(surfaces)[where] for surfaces, where in (before, after)), *(~one.possible for one in dark)]
    shores = [*(one.sure for one in water), *(~one.possible for one in water)]
    leafless = (at_least_wide(~(leaves.sure | wet.possible), 3) for leaves, wet in zip(green, water, strict=True))
    clearings = [*(one.sure for one in green), *leafless]
    found = {
        BURNT: (burn, scars),
        FLOODED: (gained("water", before, after) & unburnt, shores),
        DRIED: (gained("water", after, before), shores),
        STRIPPED: (gained("vegetation", after, before) & light[1] & unburnt, clearings),
        GROWN: (gained("vegetation", before, after) & light[0], clearings),
    }
    return {
        kind: _Change(mask.sure, at_least_wide(mask.possible, _BROAD_PX), parts_with(mask.possible, mask.sure), looks)
        for kind, (mask, looks) in found.items()
    }


def _charred(surfaces: Surfaces) -> np.ndarray:
    """Patches of dark ground that show red in short-wave infrared, as a marsh does not."""
    if (swir := next(filter(surfaces.has, reversed(bands.SWIR)), None)) is None:
        return np.zeros_like(surfaces.hidden)
    return at_least_wide(surfaces.scar.sure & (surfaces.without_haze(swir) > 0.7 * surfaces.without_haze("nir")), 5)


def change_in(facts: Facts, kinds: Collection[str], none: str) -> Truth:
    """Of `kinds`, the main change between a question's two chips, or `none`."""
    before, after = (
        (Surfaces(Whole(one.values, one.quality, one.chip.crs, one.chip.bounds), one.chip), np.s_[:, :])
        for one in facts.cutouts
    )
    changes = Changes(before, after, kinds, none)
    truth = changes.truth()
    if facts.is_recording:
        changes.show(facts)
    old, new = facts.displayed(0), facts.displayed(1)
    # Building, for one, changes no surface that is measured.
    if truth.label == none and (
        indices.likeness(old, new) < _LEAST_LIKENESS
        or (indices.colour_shift(old, new) > _SAME_COLOUR).mean() > _MOST_RECOLOURED
    ):
        raise Drop("other_change_in_view")
    return truth
