"""What the checks of labels against pixels catch and what they cost, on the reference samples.

    PYTHONPATH=. python benchmarks/label_checks.py

Faults are planted: labels are moved onto empty ground, shifted as a whole, shifted in part, or laid on a mirror image.
"""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from shapely.affinity import translate

from geoexam.geo.label_shift import LabelShift, label_shift
from geoexam.geo.visibility import is_visible
from geoexam.shapes import Thing
from tests.support import labelled
from tests.support.labelled import Labelled

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
SHIFTS_M = (0, 2, 5, 17, 30)
DRONE = (("kampala", "a"), ("kampala", "b"), ("catanduanes", "a"), ("catanduanes", "b"), ("zanzibar", "a"))


def moved(thing: Thing, step: np.ndarray) -> Thing:
    return replace(thing, outline=translate(thing.outline, *step))


def on_image(sample: Labelled, things: list[Thing]) -> list[Thing]:
    frame = shapely.box(0, 0, *sample.rgb.shape[1::-1])
    return [thing for thing in things if frame.contains(thing.outline) and thing.width >= 8]


def quarters(sample: Labelled) -> list[Labelled]:
    """As a build cuts a large image into mosaics."""
    height, width = (extent // 2 for extent in sample.rgb.shape[:2])
    return [
        Labelled(
            sample.rgb[top : top + height, left : left + width].copy(),
            [moved(thing, -np.array([left, top])) for thing in sample.things],
            sample.gsd_m,
        )
        for top in (0, height)
        for left in (0, width)
    ]


def visibility(samples: list[Labelled], noun: str, rng: np.random.Generator) -> dict[str, str]:
    true, planted = [], []
    for sample in samples:
        things, tree = on_image(sample, sample.things), shapely.STRtree([thing.outline for thing in sample.things])
        strays = [moved(one, rng.uniform(0, sample.rgb.shape[1::-1]) - one.centre) for one in things * 3]
        empty = [one for one in on_image(sample, strays) if not len(tree.query(one.outline, "intersects"))]
        true += [is_visible(sample.rgb, thing, noun) for thing in things]
        planted += [is_visible(sample.rgb, thing, noun) for thing in empty]
    return {
        "true, kept": f"{sum(true)} of {len(true)}",
        "on unlabelled ground, kept": f"{sum(planted)} of {len(planted)}",
    }


def shifts(samples: list[Labelled], noun: str, rng: np.random.Generator) -> dict[str, object]:
    def measured(sample: Labelled, things: list[Thing]) -> LabelShift:
        return label_shift(sample.rgb, np.ones(sample.rgb.shape[:2], bool), on_image(sample, things), noun == "tree")

    found: dict[str, Counter[str]] = defaultdict(Counter)
    errors = [0.0]
    for sample in samples:
        for metres in SHIFTS_M:
            angle = rng.uniform(0, 2 * np.pi)
            step = metres / sample.gsd_m * np.array([np.cos(angle), np.sin(angle)])
            shift = measured(sample, [moved(thing, step) for thing in sample.things])
            found[f"{metres} m"][shift.finding] += 1
            if shift.finding == "shifted":
                errors.append(float(np.hypot(shift.across - step[0], shift.down - step[1]) * sample.gsd_m))
        step = np.array([10 / sample.gsd_m, 0])
        some = [moved(thing, step * (number % 3 == 0)) for number, thing in enumerate(sample.things)]
        found["a third by 10 m"][measured(sample, some).finding] += 1
        found["mirrored"][measured(replace(sample, rgb=sample.rgb[::-1].copy()), sample.things).finding] += 1
    return {**found, "largest error of a move, m": round(max(errors), 1)}


def main() -> None:
    rng, atlanta = np.random.default_rng(0), labelled.atlanta(SAMPLES)
    banepa = labelled.labelled(
        SAMPLES / "banepa-drone/mosaic.vrt", SAMPLES / "banepa-drone/osm_buildings.geojson", 0.13
    )
    groups = {
        "Atlanta": ([atlanta], "building"),
        "drone": ([*quarters(banepa), *(labelled.drone(SAMPLES, *site) for site in DRONE)], "building"),
        "trees": (labelled.trees(SAMPLES), "tree"),
    }
    report = {name: visibility(*group, rng) | shifts(*group, rng) for name, group in groups.items()}
    seen = {int(thing.id) for thing in atlanta.things if is_visible(atlanta.rgb, thing)}
    for name, rows in (("plain", labelled.ATLANTA_PLAIN), ("hidden", labelled.ATLANTA_HIDDEN)):
        report["Atlanta"][f"{name}, kept"] = f"{len(seen.intersection(rows))} of {len(rows)}"
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
