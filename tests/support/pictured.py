"""Made-up sibling sets with small pictures, in which the marks, one date or a thumbnail may tell the key."""

from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np

from geoexam.qc.audit.glimpses import glimpse
from geoexam.qc.audit.partial_images import Arrangement, Pane, ShownImage
from tests.support.exams import perfect_sets

SIDE = 64
WORDS = ("lake", "field", "quarry", "town")
COLOURS = np.array([(20, 40, 120), (40, 140, 40), (200, 180, 140), (120, 120, 120)])
QUARTERS = {name: (x, y, x + 0.5, y + 0.5) for name, x, y in zip("ABCD", (0, 0.5) * 2, (0, 0, 0.5, 0.5), strict=True)}


def sets(task, count=12, seed=0, **changes):
    """With one list of options, so that a key's letter is a number from 0 to 3."""
    items = perfect_sets(count, seed, task)
    return [replace(item, **{"options": WORDS, "stem": "Which?", "sizes": ()} | changes) for item in items]


def key_of(item):
    return "ABCD".index(item.key[0])


def ground(rng, *kinds):
    """Of one colour, or of one for each quarter."""
    colours = COLOURS[np.resize(kinds, (2, 2))].repeat(SIDE // 2, 0).repeat(SIDE // 2, 1)
    return np.clip(colours + rng.normal(0, 8, 3) + rng.normal(0, 6, colours.shape), 0, 255).astype(np.uint8)


def boxed(rng, place=None, size=None, shape=None, ink=(255, 255, 0)):
    """Each of the three is from 0 to 3, and random unless it is given."""
    place, size, shape = (rng.integers(4) if one is None else one for one in (place, size, shape))
    centre = 20 + 24 * np.array(divmod(place, 2)) + rng.integers(-2, 3, 2)
    reach = np.rint(4 * 1.4**size * 1.35 ** (np.array([1, -1]) * (shape - 1.5))).astype(int)
    return cv2.rectangle(ground(rng, rng.integers(4)), centre - reach, centre + reach, ink, 2)


def two_dates(rng, key, is_fair):
    """The key's quarter changes. Where it is not fair, it alone is water on the last date."""
    before = rng.integers(0 if is_fair else 1, 4, 4)
    after = before.copy()
    after[key] = (before[key] + rng.integers(1, 4)) % 4 if is_fair else 0
    return [ground(rng, *before), ground(rng, *after)]


def glimpses(items, draw, family=lambda item: "", places=None):
    """`draw` gives a question's images."""
    found = {}
    for item in items:
        images = draw(item)
        arrangement = Arrangement(
            tuple(map(Pane, range(len(images)))), len(images) > 1, family(item), family(item), places or {}
        )
        found[item.id] = glimpse(arrangement, ShownImage(images[0]), images)
    return found


def flagged_solvers(result):
    found = defaultdict(set)
    for task in result.tasks:
        for name in (name for name, solver in task.solvers.items() if solver.flagged):
            found[task.task].add(name)
    return found
