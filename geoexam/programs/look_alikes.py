"""Ground that one date alone cannot tell from a change. Fresh char or mud may have colours that nothing else has."""

import numpy as np

from geoexam.programs.masks import Mask
from geoexam.programs.surfaces import Part

_HELD = 0.9
"""The share of a change that its most telling colours have to cover."""
_SAMPLE = np.s_[::2, ::2]


def coloured_like(change: Mask, date: Part) -> Mask:
    """Colours are taken as they are shown, in the order of how often the ground that has them changed."""
    surfaces, where = date
    shades = surfaces.shades[where]
    changed, unchanged = (
        np.bincount(shades[_SAMPLE][one[_SAMPLE]], minlength=1 << 15) for one in (change.sure, ~change.possible)
    )
    order = np.argsort(-changed / (changed + unchanged + 1), kind="stable")
    is_telling = np.zeros(len(order), bool)
    is_telling[order[: 1 + np.searchsorted(changed[order].cumsum(), _HELD * changed.sum())]] = True
    found = is_telling[shades]
    return Mask(found, found)
