"""Which flaw an image has, and which of four copies has none."""

from random import Random
from typing import get_args

import numpy as np

from geoexam.builders.framing import Stream, chip_sides, shuffled_windows
from geoexam.builders.label_driven.figures import QUADRANTS
from geoexam.builders.needs import IMAGERY
from geoexam.builders.proposals import Proposal, photograph
from geoexam.builders.registry import IMAGE_LEVEL, task
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, quality
from geoexam.geo.indices import brightness
from geoexam.records import Flaw, View
from geoexam.store import digest

_FLAWS: dict[Flaw | None, str] = {
    "gaussian_noise": "Gaussian noise (fine grain all over)",
    "salt_and_pepper": "Salt-and-pepper noise (black and white specks)",
    "stripes": "Stripe noise",
    "blur": "Blur",
    "low_resolution": "Low resolution (large square pixels)",
}
_CLOUD = "Cloud cover"
_SIZE_PX = 256
_MIN_SHARPNESS = 4.0
"""In display steps a shown pixel. Below it, the untouched image already looks blurred."""
_MAX_GRAIN = 22.0


def _propose(site: Site) -> Stream:
    flaws: tuple[Flaw, ...] = get_args(Flaw)
    windows = shuffled_windows(site.photographs, chip_sides(site, (256, 192, 128)), "quality")
    for number, window in enumerate(windows):
        rng = Random(digest("quality", window.bounds))
        clean, size = photograph(window).panels[0], max(_SIZE_PX, window.side)
        flawed = [
            clean.model_copy(update={"flaw": flaw, "seed": rng.getrandbits(31)})
            for flaw in rng.sample(flaws, len(flaws))
        ]
        if (window.quality == quality.CLOUD).mean() > 0.1:
            yield Proposal("flaw", (window,), (View(size_px=size, panels=(clean,)),))
        elif number % 3:
            yield from (Proposal("flaw", (window,), (View(size_px=size, panels=(panel,)),)) for panel in flawed[:3])
        else:
            for place in rng.sample(range(4), 4):
                panels = (*flawed[:place], clean, *flawed[place:3])
                yield Proposal("best", (window,), (View(size_px=size, panels=panels),))


@task(_propose, group=IMAGE_LEVEL, size=120, needs=[IMAGERY])
def image_quality(facts: Facts) -> Truth:
    """Which flaw an image has; the best of four copies."""
    view = facts.evidence.views[0]
    flaws = [panel.flaw for panel in view.panels]
    if flaws == [None]:
        return _cloud(facts)
    sharpness = _sharpness(facts.rgb) * facts.side / view.size_px
    if not _MIN_SHARPNESS <= sharpness <= _MAX_GRAIN:
        raise Drop("source_not_crisp")
    facts.note(f"The source is crisp: neighbouring pixels differ by {sharpness:.1f} display steps on average.")
    for place, flaw in enumerate(flaws):
        where = f"the {QUADRANTS[place].lower()} copy" if len(flaws) > 1 else "it"
        facts.note(f"Added to {where}: {_FLAWS.get(flaw, 'nothing').lower()}.", None if flaw else place)
    return Truth(_FLAWS[flaws[0]] if len(flaws) == 1 else QUADRANTS[flaws.index(None)])


def _sharpness(rgb: np.ndarray) -> float:
    """The mean step in brightness between neighbouring pixels."""
    grey = brightness(rgb)
    return float(np.abs(np.diff(grey, axis=0)).mean() + np.abs(np.diff(grey, axis=1)).mean()) / 2


def _cloud(facts: Facts) -> Truth:
    """The quality band takes bright roofs and sand for cloud, so the pixels have to agree with it."""
    clouded = facts.cutouts[0].quality == quality.CLOUD
    if facts.evidence.views[0].panels[0].bands != bands.TRUE_COLOUR or not 0.25 <= clouded.mean() <= 0.8:
        raise Drop("cloud_not_evident")
    whiteness = facts.rgb.min(axis=2)
    if np.median(whiteness[clouded]) < max(190, np.median(whiteness[~clouded]) + 60):
        raise Drop("cloud_not_evident")
    facts.note(f"The quality band gives {clouded.mean():.0%} of the view as cloud, and those pixels are white.")
    facts.tint("cloud", clouded)
    return Truth(_CLOUD, near=frozenset({_FLAWS["blur"]}), about_cloud=True)
