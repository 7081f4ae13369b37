"""What the surfaces say of a window: how much is water, vegetation or bare, and what changed. Each is an interval."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from geoexam import programs
from geoexam.builders.gpt_collaboration import measured_facts
from geoexam.builders.gpt_collaboration.measured_facts import Measure
from geoexam.builders.programs.staging import StageSource
from geoexam.builders.site import Site
from geoexam.facts import Drop
from geoexam.geo import bands, indices
from geoexam.geo.display import to_rgb
from geoexam.programs.interpreter import mask_of
from geoexam.programs.masks import Mask
from geoexam.programs.stage import Date, Stage
from geoexam.records import Step
from geoexam.sources.mosaic.windows import Mosaic, Window

COVERS = {name: programs.surface(name) for name in ("water", "vegetation", "bare")}
CHANGES = {
    "water_gained": programs.gained("water"),
    "water_lost": programs.lost("water"),
    "vegetation_gained": programs.gained("vegetation"),
    "vegetation_lost": programs.lost("vegetation"),
    "burnt": programs.burnt(),
}
_STEP_PX = 2
"""Masks are kept at every second pixel: a city has dozens of mosaics, and a share needs no more."""


def masks_on(stage: Stage, steps: Mapping[str, Step]) -> dict[str, Mask]:
    """Those that its bands can tell."""
    found = {}
    for name, step in steps.items():
        with suppress(Drop):
            found[name] = mask_of(stage, step)
    return found


class Survey:
    """Surfaces rest on figures of a whole mosaic, such as its haze, so they are measured once and then cut."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._dates: dict[Mosaic, Date] = {}
        self._masks: dict[tuple[Mosaic, ...], tuple[Stage, dict[str, Mask]]] = {}

    def under(self, *windows: Window) -> dict[str, Mask]:
        """The cover of one window, or the change between two of the same ground. Empty without near infrared."""
        mosaics = tuple(window.mosaic for window in windows)
        if mosaics not in self._masks:
            for mosaic in set(mosaics) - self._dates.keys():
                self._dates[mosaic] = StageSource(self.site, mosaic).date
            stage = Stage(tuple(self._dates[mosaic] for mosaic in mosaics))
            whole = masks_on(stage, COVERS if len(mosaics) == 1 else CHANGES)
            thinned = {name: one[::_STEP_PX, ::_STEP_PX] for name, one in whole.items()}
            self._masks[mosaics] = stage, {name: Mask(m.sure.copy(), m.possible.copy()) for name, m in thinned.items()}
        stage, masks = self._masks[mosaics]
        starts = (own.start - shared.start for own, shared in zip(windows[0].slices, stage.slices[0], strict=True))
        rows, columns = (slice(max(0, one) // _STEP_PX, (one + windows[0].side) // _STEP_PX) for one in starts)
        return {name: mask[rows, columns] for name, mask in masks.items()}

    def is_open_water(self, window: Window) -> bool:
        water = self.under(window).get("water")
        return water is not None and bool(water.sure.mean() + water.possible.mean() > 2 * 0.9)

    def changed_share(self, before: Window, after: Window) -> float:
        """From 0 to 1: of sure change, which haze is not. Without near infrared, of ground that looks different."""
        if changes := self.under(before, after):
            return float(np.any([mask.sure for mask in changes.values()], axis=0).mean())
        return float((indices.colour_shift(_look(before), _look(after)) > measured_facts.VISIBLE_STEP).mean())

    def measures(self, windows: Sequence[Window], views: Sequence[str]) -> Iterator[Measure]:
        for view, window in zip(views, windows, strict=True):
            for name, mask in self.under(window).items():
                yield from measured_facts.of_mask(f"{name}_{view}", mask)
        for (one, before), (other, after) in pairwise(zip(views, windows, strict=True)):
            if not (changes := self.under(before, after)):
                yield measured_facts.of_change(_look(before), _look(after), f"{one}_to_{other}")
            for name, mask in changes.items():
                yield from measured_facts.of_mask(f"{name}_{one}_to_{other}", mask)


def _look(window: Window) -> np.ndarray:
    panel = window.mosaic.panel(bands.natural(window.mosaic.plan.roles) or ())
    return to_rgb(window.cut(named=False), panel.bands, panel.stretch)
