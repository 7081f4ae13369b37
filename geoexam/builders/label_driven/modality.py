"""Which kind of image this is."""

from collections.abc import Collection

import numpy as np

from geoexam.builders.framing import Stream, chip_sides, shuffled_windows
from geoexam.builders.needs import MODALITIES
from geoexam.builders.proposals import SHOWN_PX, Proposal
from geoexam.builders.registry import IMAGE_LEVEL, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands
from geoexam.records import View

TRUE_COLOUR = "True-colour optical"
FALSE_COLOUR = "False-colour infrared"
GREYSCALE = "Greyscale optical (panchromatic or one band)"
RADAR = "Synthetic aperture radar (SAR)"
NIGHT = "Night-time lights"

_BY_BANDS: dict[tuple[str, ...], str] = {
    bands.TRUE_COLOUR: TRUE_COLOUR,
    bands.FALSE_COLOUR: FALSE_COLOUR,
    ("pan",): GREYSCALE,
    ("red",): GREYSCALE,
    **{(role,): RADAR for role in bands.RADAR},
    (bands.NIGHT,): NIGHT,
}


def _showings(roles: Collection[str]) -> dict[str, tuple[str, ...]]:
    """For each modality that these bands can give, the bands to show."""
    return {label: shown for shown, label in reversed(_BY_BANDS.items()) if set(shown) <= set(roles)}


def _propose(site: Site) -> Stream:
    available = {label for mosaic in site.mosaics for label in _showings(mosaic.plan.roles)}
    for window in shuffled_windows(site.mosaics, chip_sides(site), "modality"):
        for shown in _showings(window.mosaic.plan.roles).values():
            view = View(size_px=max(SHOWN_PX, window.side), panels=(window.mosaic.panel(shown),))
            yield Proposal("default", (window,), (view,), siblings=min(4, max(2, len(available))))


@task(_propose, group=IMAGE_LEVEL, size=60, needs=[MODALITIES])
def image_modality(facts: Facts) -> Truth:
    """True colour, false colour, greyscale, radar or night lights."""
    label = _BY_BANDS[facts.evidence.views[0].panels[0].bands]
    red, green, blue = np.moveaxis(facts.rgb, -1, 0).astype(np.int16, order="C")
    reddish = (red > 1.3 * np.maximum(green, blue) + 12).mean()
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    # False colour is known by its red vegetation, and true colour by having colour but not that.
    if label == FALSE_COLOUR and reddish < 0.2:
        raise Drop("modality_not_evident")
    if label == TRUE_COLOUR and (reddish > 0.1 or (spread > 14).mean() < 0.3):
        raise Drop("modality_not_evident")
    if label in (GREYSCALE, RADAR) and np.median(red) < 35:  # So dark that it could pass for night.
        raise Drop("modality_not_evident")
    if label == NIGHT and ((red < 60).mean() < 0.25 or red.max() < 150):  # Night is known by lights in the dark.
        raise Drop("modality_not_evident")
    shown = facts.evidence.views[0].panels[0].bands
    inks = "red, green and blue" if len(shown) > 1 else "grey"
    facts.note(f"It shows the band{'s' * (len(shown) > 1)} {', '.join(shown)} as {inks}.")
    facts.note(f"{(spread > 14).mean():.0%} of the view has colour, and {reddish:.0%} is red.")
    return Truth(label)
