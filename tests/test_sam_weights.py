"""Real weights through both back ends, in the environment that scripts/heavy/sam.sh makes."""

import json
import os
import subprocess
from itertools import permutations
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

import geoexam as api
from geoexam.store import sha256_file
from tests.support import town

pytestmark = pytest.mark.heavy
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "geoexam-tools" / "sam"
WEIGHTS = {"sam2": HOME / "weights" / "sam2.1-hiera-tiny", "segment-anything": HOME / "weights" / "sam-vit-base"}


def with_torch(*args, expect=0):
    if not (HOME / "ready").exists():
        pytest.skip("the environment with torch is absent; `make test-all` makes it")
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every run would compile the libraries anew.
    done = subprocess.run([HOME / "bin" / "python", *args], env=env, capture_output=True, text=True)
    assert done.returncode == expect and "Traceback" not in done.stderr, done.stderr
    return done


def workspace_for(folder, backend, weights=None, object_edition=1):
    sam = f"[sam]\nbackend = '{backend}'\nweights = '{weights or WEIGHTS[backend]}'\nmax_images = 2\n"
    return town.empty_workspace(folder, f"[build]\nsets_per_level = 1\n{sam}", object_edition)


# One image, prompted with boxes and with points. Gives each mask's IoU with its footprint.
IOUS = """
import json, sys
import geoexam
from geoexam.builders.retired.object_tasks.fitting import fit_labels, iou
from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.site import Site
from geoexam.builders.candidates import CandidateStore
from geoexam.flows.stages import fetch_city
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.sources.mosaic.planning import plan_mosaics

workspace = geoexam.open_workspace(sys.argv[1])
inputs = fetch_city(workspace, geoexam.list_cities(workspace)[0])
batches, mosaic = CandidateStore(workspace, inputs), Mosaic(workspace.store, plan_mosaics(inputs, 1)[0])
footprints, points = Site(workspace.root, inputs, [mosaic], batches.vocabulary, workspace.settings.rules).objects
tile = Tile(Window(mosaic, 0, 0, min(mosaic.quality.shape)), batches.weights, "auto", workspace.store)
fits = list(fit_labels(footprints, [tile]).values())
boxes, nearby = [fit.agreement for fit in fits], tile.segment_nearby([fit.prompt for fit in fits[:6]])
alike = [iou(tile.outline(mask), fit.outline.buffer(0)) for fit, (mask,) in zip(fits, nearby)]
accepted = [fit.outline for fit in fit_labels(points, [tile]).values() if fit.agreement]
from_points = [max(iou(mask, outline) for outline in footprints.outlines) for mask in accepted]
print(json.dumps({"boxes": boxes, "points": from_points, "nearby": alike, "torch": "torch" in sys.modules}))
"""


@pytest.mark.parametrize("backend", WEIGHTS)
def test_real_weights_outline_real_roofs_once(shared, tmp_path, backend):
    workspace, site = workspace_for(tmp_path, backend), shared / "samples" / "banepa-drone"
    with rasterio.open(site / "mosaic.vrt") as mosaic:
        bounds = mosaic.window_bounds(((1800, 2250), (1300, 1750)))
    api.add_city(workspace, "Banepa", bounds)
    api.add_imagery(workspace, "banepa", [site / "mosaic.vrt"], api.ImageryOptions(("red", "green", "blue")))
    outlines = geopandas.read_file(site / "osm_buildings.geojson", bbox=bounds).geometry.to_numpy()
    for name, labels in (("building", outlines), ("roof", shapely.centroid(outlines))):
        file = town.write_geojson(tmp_path / f"{name}.geojson", labels)
        api.add_labels(workspace, "banepa", file, api.LabelOptions(name, point_size_m=8))

    first, again = (json.loads(with_torch("-c", IOUS, workspace.root).stdout) for _ in range(2))
    assert len(first["boxes"]) >= 8 and np.mean(first["boxes"]) >= 0.75
    assert len(first["points"]) >= 3 and np.median(first["points"]) >= 0.6
    assert np.median(first["nearby"]) >= 0.85
    assert first["torch"] and again == {**first, "torch": False}


def test_a_release_made_with_real_weights_verifies_without_torch(geoexam, tmp_path):
    workspace = workspace_for(tmp_path, "sam2", object_edition=2)
    town.add_town(workspace, tmp_path, labels=False)
    two_thirds = [town.lonlat(house.outline) for number, house in enumerate(town.houses()) if number % 3]
    api.add_labels(
        workspace, "town", town.write_geojson(tmp_path / "some.geojson", two_thirds), api.LabelOptions("house")
    )
    with_torch("-m", "geoexam", "build", "-C", workspace.root, "--task", "object_counting")
    with_torch("-m", "geoexam", "release", "0.1.0", "--draft", "-C", workspace.root)
    folder = workspace.releases / "0.1.0"
    geoexam("verify", folder)
    assert "model_assisted" in {one["method"] for one in json.loads((folder / "questions.json").read_text())}
    (model,) = json.loads((folder / "geoexam.lock").read_text())["models"]
    assert model == f"sam2 sam2.1-hiera-tiny sha256:{sha256_file(WEIGHTS['sam2'] / 'model.safetensors')}"


CHECKPOINT = """
import sys
from pathlib import Path
import numpy as np, torch
from geoexam.builders.model_assisted import backends
from geoexam.builders.model_assisted.weights import find_weights
from geoexam.settings.sam import SamSettings

def load(path):
    return backends.load(find_weights(SamSettings(backend="segment-anything", weights=path), Path()), "cpu")

from_hub = load(sys.argv[1])
torch.save(from_hub.model.state_dict(), Path(sys.argv[2]) / "sam_vit_b.pth")
features, box = [np.random.RandomState(0).randn(256, 64, 64)], np.array([[0.2, 0.2, 0.6, 0.7]])
print(np.array_equal(from_hub.decode(features, box)[0], load(sys.argv[2]).decode(features, box)[0]))
"""


def test_a_checkpoint_in_metas_format_gives_the_same_masks(tmp_path):
    assert with_torch("-c", CHECKPOINT, WEIGHTS["segment-anything"], tmp_path).stdout.strip() == "True"
    (tmp_path / "sam_vit_b.pth").unlink()


@pytest.mark.parametrize(("backend", "other"), list(permutations(WEIGHTS)))
def test_the_other_back_ends_weights_are_refused(tmp_path, backend, other):
    workspace = workspace_for(tmp_path, backend, WEIGHTS[other])
    town.add_town(workspace, tmp_path)
    refusal = with_torch("-m", "geoexam", "build", "-C", workspace.root, "--task", "spatial_relationship", expect=2)
    assert f"does not hold weights for the {backend} back end" in refusal.stderr
