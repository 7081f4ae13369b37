"""How well and how fast Segment Anything fits and checks building footprints.

    PYTHONPATH=. ~/.cache/geoexam-tools/sam/bin/python benchmarks/sam.py ../shared/samples/banepa-drone

A site is a folder with `osm_buildings.geojson` and RGB rasters. `scripts/heavy/sam.sh` makes the environment.
Embeddings and masks are kept in `--cache`, so accuracy is quick the second time. Speed is always measured afresh.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import rasterio
import shapely
from rasterio.warp import transform_bounds
from shapely.affinity import translate

import geoexam
from geoexam.builders.model_assisted import backends
from geoexam.builders.model_assisted.model import Tile, loaded
from geoexam.builders.model_assisted.weights import find_weights
from geoexam.builders.objects import Objects
from geoexam.builders.retired.object_tasks.assistant import Assistant
from geoexam.builders.retired.object_tasks.fitting import fit_labels, iou
from geoexam.builders.retired.object_tasks.masked import Masked
from geoexam.builders.site import Site
from geoexam.flows.stages import fetch_city
from geoexam.geo import quality
from geoexam.prompts import load_vocabulary
from geoexam.settings.sam import SamSettings
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import Store

SHIFT_M, SHIFT_DEG = 10, 37
DRAWS = 8
AREAS = {"chips": 1, "boxes": 0.55}
"""Sides, as shares of the builder's usual chip. The smaller is that of the box in a question about presence."""
PLAIN_OBJECTS = 16


def open_site(folder: Path, root: Path, settings: SamSettings) -> Assistant:
    if not (root / "geoexam.toml").exists():
        root.mkdir(parents=True, exist_ok=True)
        (root / "cities.geojson").write_text('{"type": "FeatureCollection", "features": []}')
        workspace, extents = geoexam.init_workspace(root), []
        rasters = sorted(folder.glob("*.vrt")) or sorted(folder.glob("*.tif"))
        for path in rasters:
            with rasterio.open(path) as raster:
                extents.append(shapely.box(*transform_bounds(raster.crs, "EPSG:4326", *raster.bounds)))
        geoexam.add_city(workspace, "site", shapely.union_all(extents).buffer(1e-3).bounds)
        geoexam.add_imagery(workspace, "site", rasters, geoexam.ImageryOptions(("red", "green", "blue")))
        geoexam.add_labels(
            workspace, "site", folder / "osm_buildings.geojson", geoexam.LabelOptions("building", complete=True)
        )
    workspace = geoexam.open_workspace(root)
    inputs = fetch_city(workspace, geoexam.list_cities(workspace)[0])
    mosaics = [Mosaic(workspace.store, plan) for plan in plan_mosaics(inputs, workspace.settings.build.max_sheets)]
    site = Site(root, inputs, mosaics, load_vocabulary(root), workspace.settings.rules)
    return Assistant(site, find_weights(settings, Path.cwd()), settings, workspace.store)


def chips_of(masked: Masked, share: float) -> list[Window]:
    """A plain grid of chips: those within the tiles that hold a whole building."""
    labels, plan, side = masked.labels, masked.mosaic.plan, round(share * masked.labels.side_for(0))
    corners = ((x, y) for y in range(0, plan.height - side + 1, side) for x in range(0, plan.width - side + 1, side))
    chips = (Window(masked.mosaic, x, y, side) for x, y in corners)
    clear = (chip for chip in chips if (chip.quality >= quality.CLOUD).mean() <= labels.rules.max_obscured_share)
    return [chip for chip in clear if masked.covered.covers(chip.box) and whole_in(labels, chip)]


def whole_in(labels: Objects, chip: Window) -> list[int]:
    return [index for index in sorted(labels.tree.query(chip.box, "contains")) if labels.large[index]]


def relabelled(masked: Masked, features: list, settings: SamSettings) -> Masked:
    labels = masked.labels
    return Masked(Objects(labels.mosaic, labels.kind, features, (), None, labels.rules), masked.tiles, settings)


def shifted(masked: Masked, settings: SamSettings) -> Masked:
    labels, angle = masked.labels, np.radians(SHIFT_DEG)
    step = SHIFT_M / labels.mosaic.plan.gsd_m * np.array([np.cos(angle), np.sin(angle)])
    moved = (labels.mosaic.to_lonlat(translate(outline, *step)) for outline in labels.outlines)
    pairs = zip(labels.features, moved, strict=True)
    return relabelled(masked, [(replace(one, geometry=there), size) for (one, size), there in pairs], settings)


def outcomes(masked: Masked, settings: SamSettings) -> Iterator[tuple[str, float]]:
    labels, moved = masked.labels, shifted(masked, settings)
    for thing in labels.things:
        if fit := masked.fits.get(thing.id):
            yield "IoU of mask and footprint", fit.agreement
            yield "IoU of the bare box and footprint", iou(thing.outline.envelope, thing.outline)
            yield "true labels that get a mask", thing.id in masked.masked
    for id in moved.fits:
        yield "shifted labels that get a mask", id in moved.masked
    for area, share in AREAS.items():
        for name, value in chip_outcomes(masked, moved, chips_of(masked, share), settings):
            yield f"{area}: {name}", value


def chip_outcomes(
    masked: Masked, moved: Masked, chips: list[Window], settings: SamSettings
) -> Iterator[tuple[str, bool]]:
    labels = masked.labels
    kept = [chip for chip in chips if not masked.disagrees_in(chip.box) and not masked.has_look_alike_in(chip.box)]
    for chip in chips:
        yield "true, kept by the fit check", not masked.disagrees_in(chip.box)
        yield "shifted, dropped by the fit check", moved.disagrees_in(chip.box)
        yield "true, kept by both checks", chip in kept
    for draw in range(DRAWS):
        rng = Random(draw)
        gone = {chip: rng.choice(whole_in(labels, chip)) for chip in chips[draw % 4 :: 4]}
        fewer = relabelled(masked, [one for n, one in enumerate(labels.features) if n not in gone.values()], settings)
        for chip, roof in gone.items():
            yield "that roof itself marked", fewer.has_look_alike_in(labels.outlines[roof])
            dropped = fewer.disagrees_in(chip.box) or fewer.has_look_alike_in(chip.box)
            yield "one roof unlabelled, dropped", dropped
            if chip in kept:
                yield "the same, of those kept with every label", dropped


def accuracy(assistants: list[Assistant]) -> dict[str, dict[str, float]]:
    found = defaultdict(list)
    for assistant in assistants:
        for masked in assistant.masked.values():
            for name, value in outcomes(masked, assistant.settings):
                found[name].append(value)
    return {name: {"mean": round(float(np.mean(values)), 3), "n": len(values)} for name, values in found.items()}


def speed(assistant: Assistant) -> dict[str, float]:
    """Seconds for one tile and all its labels. Plain use is timed on a few objects and scaled to that number."""
    labels, (tile, *_) = next(iter(assistant.tiles.items()))
    weights, device, seconds = assistant.weights, assistant.settings.device, {}
    library = loaded(weights, device)  # Keeps loading out of the timings.
    with tempfile.TemporaryDirectory() as empty:
        for name in ("geoexam", "geoexam, from its cache"):
            start = time.perf_counter()
            fits = fit_labels(labels, [Tile(tile.window, weights, device, Store(Path(empty)))])
            seconds[name] = time.perf_counter() - start
    boxes = [fit.prompt for fit in fits.values()][:PLAIN_OBJECTS]
    encode, decode = (plain_sam2 if weights.backend == "sam2" else plain_segment_anything)(library, tile.rgb(), boxes)
    seconds["library, image and box for each object"] = (encode + decode) * len(fits)
    seconds["library, image once and a call for each box"] = encode + decode * len(fits)
    return {"objects": len(fits), **{name: round(value, 2) for name, value in seconds.items()}}


def plain_sam2(library: backends.Sam2, rgb: np.ndarray, boxes: list) -> tuple[float, float]:
    import torch

    pixels, start = backends.model_input(rgb, library.device), time.perf_counter()
    features = library.model.get_image_embeddings(pixels)
    features[-1].cpu()  # Waits for a GPU.
    encoded = time.perf_counter()
    for box in boxes:
        scaled = torch.tensor([[box]], device=library.device) * backends.INPUT_PX / len(rgb)
        logits = library.model(image_embeddings=features, input_boxes=scaled, multimask_output=False).pred_masks
        (torch.nn.functional.interpolate(logits[0], rgb.shape[:2], mode="bilinear") > 0).cpu()
    return encoded - start, (time.perf_counter() - encoded) / len(boxes)


def plain_segment_anything(library: backends.SegmentAnything, rgb: np.ndarray, boxes: list) -> tuple[float, float]:
    from segment_anything import SamPredictor

    predictor, start = SamPredictor(library.model), time.perf_counter()
    predictor.set_image(rgb)
    predictor.features.cpu()  # Waits for a GPU.
    encoded = time.perf_counter()
    for box in boxes:
        predictor.predict(box=np.array(box), multimask_output=False)
    return encoded - start, (time.perf_counter() - encoded) / len(boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", type=Path, nargs="+")
    parser.add_argument("--backend", choices=list(backends.EXTRAS), default="sam2")
    parser.add_argument("--weights", default="")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--images", type=int, default=8, help="the most tiles of a site")
    parser.add_argument("--only", choices=("accuracy", "speed"))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "geoexam-tools" / "sam-benchmark")
    args = parser.parse_args()
    settings = SamSettings(backend=args.backend, weights=args.weights, device=args.device, max_images=args.images)
    assistants = [open_site(folder, args.cache / folder.name, settings) for folder in args.sites]
    report = {
        "model": assistants[0].weights.described,
        "accuracy": accuracy(assistants) if args.only != "speed" else None,
        "seconds an image": speed(assistants[0]) if args.only != "accuracy" else None,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
