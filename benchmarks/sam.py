"""What Segment Anything adds on the labelled samples, with a third of the labels removed and with all withheld.

    PYTHONPATH=. ~/.cache/geoexam-tools/sam/bin/python benchmarks/sam.py

`scripts/heavy/sam.sh` makes the environment. Embeddings and masks are kept in `--cache`, so accuracy needs no model
the second time. Speed is always measured afresh. A key is judged by asking its question again of all the labels.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import shapely
from sample_sites import SAMPLES, sites_workspace

import geoexam
from geoexam.builders.alignment import photograph_of
from geoexam.builders.candidates import CandidateStore
from geoexam.builders.city import open_site
from geoexam.builders.model_assisted import backends
from geoexam.builders.model_assisted.model import Tile, loaded
from geoexam.builders.model_assisted.outlined import Outlined
from geoexam.builders.model_assisted.spending import Allowance
from geoexam.builders.model_assisted.survey import iou, masks_of, surveyed
from geoexam.builders.model_assisted.weights import find_weights
from geoexam.builders.objects import RIVAL, Objects
from geoexam.builders.programs.objects.generate import generate_objects
from geoexam.builders.recutting import Recutter
from geoexam.builders.registry import Task
from geoexam.builders.site import Site
from geoexam.facts import Drop
from geoexam.flows.stages import fetch_city
from geoexam.geo.visibility import is_visible
from geoexam.records import Question
from geoexam.settings.sam import SamSettings
from geoexam.store import Store, digest

RGB = {"bands": ("red", "green", "blue")}
SITES = {
    "kampala": ("licence-unclear/kampala-drone/rgb_*.tif", RGB),
    "zanzibar": ("licence-unclear/zanzibar-drone/rgb_*.tif", RGB),
    "banepa": ("banepa-drone/mosaic.vrt", RGB),
    "catanduanes": ("licence-unclear/catanduanes-drone/rgb_*.tif", RGB),
    "atlanta": ("atlanta-spacenet/pan.tif", {"bands": ("pan",)}),
}
BANEPA_MOSAICS = (0, 4)
"""Two of its six."""
TASKS = ("object_counting", "object_presence", "visual_grounding", "attribute_recognition", "attribute_comparison")
PLAIN_OBJECTS = 16


class Trial:
    def __init__(self, name: str, cache: Path, settings: SamSettings) -> None:
        if not (root := cache / name).exists():
            labels = next((SAMPLES / SITES[name][0]).parent.glob("*buildings.geojson"))
            options = geoexam.LabelOptions("building", complete=True)
            geoexam.add_labels(sites_workspace(root, {name: SITES[name]}), name, labels, options)
        self.workspace, self.settings, self.store = geoexam.open_workspace(root), settings, Store(cache / "model")
        inputs = fetch_city(self.workspace, geoexam.list_cities(self.workspace)[0])
        self.site, self.batches = open_site(self.workspace, inputs), CandidateStore(self.workspace, inputs)
        if name == "banepa":
            self.site.mosaics = [self.site.mosaics[number] for number in BANEPA_MOSAICS]
        self.tasks = self.batches.catalogue.pick(TASKS)

    def with_a_third_removed(self, is_declared: bool) -> Site:
        def thinned(all_of: Objects) -> Objects:
            kept = [one for one in all_of.features if not is_removed(one[0].id)]
            complete = all_of.mosaic.to_lonlat(all_of.complete) if is_declared else None
            return Objects(all_of.mosaic, all_of.kind, kept, all_of.sources, complete, all_of.rules)

        return self.site.with_objects([thinned(one) for one in self.site.objects])

    def allowance(self, site: Site) -> Allowance:
        return Allowance(site, find_weights(self.settings, Path.cwd()), self.settings, self.store)

    def questions(self, site_for: Callable[[Task], Site]) -> Iterator[tuple[Task, Question]]:
        for task in self.tasks:
            wanted = self.workspace.settings.build.sets_per_level
            batch = generate_objects(site_for(task), self.batches.recipe(task), self.workspace.store, wanted)
            yield from ((task, question) for siblings in batch.sets for question in siblings)

    def judged(self, site_for: Callable[[Task], Site]) -> Counter[str]:
        counts, recutter = Counter[str](), Recutter(self.site)
        for task, question in self.questions(site_for):
            counts.update(("questions", str(question.level)))
            if not question.provenance.evidence.needs_review:
                counts[verdict(task, question, recutter)] += 1
        return counts

    def assisted(self, site: Site) -> list[Outlined]:
        return [one for one in self.allowance(site).with_found_things.objects if isinstance(one, Outlined)]


def is_removed(label_id: str) -> bool:
    return int(digest(label_id), 16) % 3 == 0


def verdict(task: Task, question: Question, recutter: Recutter) -> str:
    own = question.provenance.evidence
    plain = own.model_copy(update={"segmented": False, "objects": ()})
    facts, _ = recutter.facts(question.provenance.model_copy(update={"evidence": plain}))
    asked = task.answer(type(facts)(own, facts.cutouts, facts.rules, facts.grids))
    try:
        truth = task.answer(facts)
    except Drop:
        return "key in doubt"
    is_same = truth.label == asked.label and (truth.outline is None or iou(truth.outline, asked.outline) > 0.5)
    return "key upheld" if is_same else "key wrong"


def rivals(trial: Trial) -> Counter[str]:
    """Of the removed roofs that are visible and whole, those that a rival covers a quarter of."""
    counts = Counter[str]()
    for full, fewer in zip(trial.site.objects, trial.assisted(trial.with_a_third_removed(False)), strict=True):
        found = shapely.union_all([one.outline for one in fewer.things if one.id.startswith(RIVAL)])
        rgb, seen = photograph_of(full.mosaic), shapely.union_all([tile.window.box for tile in fewer.tiles])
        doubted = {one.feature.id for one in fewer.entries if one.is_doubtful}
        for thing, is_large in zip(full.things, full.large, strict=True):
            if is_large and seen.contains(thing.outline) and is_visible(rgb, thing):
                if is_removed(thing.id):
                    is_found = bool(found.intersection(thing.outline).area > thing.outline.area / 4)
                    counts.update({"removed": 1, "removed and found": int(is_found)})
                else:
                    counts.update({"kept": 1, "kept and confirmed": int(thing.id not in doubted)})
        free = seen.difference(shapely.union_all(full.outlines))
        counts.update({"open px": round(free.area), "open px left clear": round(free.difference(found).area)})
        counts.update({"mosaics": 1, "mosaics vouched for": int(fewer.complete is not None)})
    return counts


def things(trial: Trial) -> Counter[str]:
    """Those that stand apart, by how they meet the withheld labels. One on no label may be a car, or a roof."""
    counts, labels = Counter[str](), {one.mosaic: one for one in trial.site.objects}
    for found in trial.assisted(withheld(trial.site)):
        full = labels[found.mosaic]
        for thing, entry, is_apart in zip(found.things, found.entries, found.apart, strict=True):
            if is_apart and not entry.is_doubtful:
                under = full.outlines[full.near(thing.outline)]
                is_on = shapely.union_all(under).intersection(thing.outline).area > thing.outline.area / 2
                is_whole = max(iou(under, thing.outline), default=0) >= 0.65
                counts["one whole building" if is_whole else "part or several" if is_on else "on no label"] += 1
    return counts


def withheld(site: Site) -> Site:
    return site.with_objects([])


def accuracy(trial: Trial) -> dict[str, Counter[str]]:
    fewer, misdeclared = trial.with_a_third_removed(False), trial.with_a_third_removed(True)
    return {
        "rivals": rivals(trial),
        "things": things(trial),
        "a third removed, no model": trial.judged(lambda _: fewer),
        "a third removed and declared complete, no model": trial.judged(lambda _: misdeclared),
        "a third removed, with the model": trial.judged(trial.allowance(fewer).site_for),
        "all withheld, with the model": trial.judged(trial.allowance(withheld(trial.site)).site_for),
    }


def speed(trial: Trial) -> dict[str, float]:
    """CPU seconds for one tile. Plain use is timed on a few objects and scaled to the number of labels."""
    allowance, seconds = trial.allowance(trial.site), {}
    mosaic, (cached, *_) = next(iter(allowance.tiles.items()))
    labels, window = next(one for one in trial.site.objects if one.mosaic is mosaic), cached.window
    bounds = shapely.bounds(labels.outlines[labels.tree.query(window.box, "contains")]) - 2 * [
        window.column,
        window.row,
    ]
    boxes = list(map(tuple, bounds.astype(int).tolist()))
    library = loaded(cached.weights, trial.settings.device)  # Keeps loading out of the timings.
    with tempfile.TemporaryDirectory() as empty:
        tile = Tile(window, cached.weights, trial.settings.device, Store(Path(empty)))
        for name, work in (
            ("geoexam, image and boxes", lambda: masks_of(tile, boxes)),
            ("geoexam, from its cache", lambda: masks_of(tile, boxes)),
            ("geoexam, a grid of points", lambda: surveyed(tile)),
        ):
            start = time.process_time()
            work()
            seconds[name] = time.process_time() - start
    plain = plain_sam2 if cached.weights.backend == "sam2" else plain_segment_anything
    encode, decode = plain(library, cached.rgb(), boxes[:PLAIN_OBJECTS])
    seconds["library, image once and a call for each box"] = encode + decode * len(boxes)
    return {"boxes": len(boxes), **{name: round(value, 2) for name, value in seconds.items()}}


def plain_sam2(library: backends.Sam2, rgb: np.ndarray, boxes: list) -> tuple[float, float]:
    import torch

    pixels, start = backends.model_input(rgb, library.device), time.process_time()
    features = library.model.get_image_embeddings(pixels)
    encoded = time.process_time()
    for box in boxes:
        scaled = torch.tensor([[box]], device=library.device) * backends.INPUT_PX / len(rgb)
        logits = library.model(image_embeddings=features, input_boxes=scaled, multimask_output=False).pred_masks
        (torch.nn.functional.interpolate(logits[0], rgb.shape[:2], mode="bilinear") > 0).cpu()
    return encoded - start, (time.process_time() - encoded) / len(boxes)


def plain_segment_anything(library: backends.SegmentAnything, rgb: np.ndarray, boxes: list) -> tuple[float, float]:
    from segment_anything import SamPredictor

    predictor, start = SamPredictor(library.model), time.process_time()
    predictor.set_image(rgb)
    encoded = time.process_time()
    for box in boxes:
        predictor.predict(box=np.array(box), multimask_output=False)
    return encoded - start, (time.process_time() - encoded) / len(boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", nargs="*", default=list(SITES))
    parser.add_argument("--backend", choices=list(backends.EXTRAS), default="sam2")
    parser.add_argument("--weights", default="")
    parser.add_argument("--speed", action="store_true", help="time one tile of the first site instead")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "geoexam-tools" / "sam-benchmark")
    args = parser.parse_args()
    settings = SamSettings(backend=args.backend, weights=args.weights, device="cpu")
    for name in args.sites[: 1 if args.speed else None]:
        print(name, json.dumps((speed if args.speed else accuracy)(Trial(name, args.cache, settings)), indent=2))


if __name__ == "__main__":
    main()
