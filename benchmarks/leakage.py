"""Times the search for leakage: by ground beside GeoPandas, and by pixels beside imagehash.

    python benchmarks/leakage.py [--images 10000]

Half of the million footprints lie around the 50 places that hold the chips, and half anywhere. The indexed images are
JPEGs of 256 px, made of warped patches of the bundled sample; among them are edited copies of real chips of other
places. pHash is given each query in eight orientations. Exits 1 if a target is missed.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geopandas as gpd
import imagehash
import numpy as np
import shapely
from PIL import Image

from geoexam.qc.leakage.compare import LeakageComparison
from geoexam.qc.leakage.index import ImageIndex
from geoexam.qc.leakage.register import THREADS, add_training_set
from geoexam.qc.leakage.training_sets import PIXELS, folder_of
from geoexam.records import Chip
from geoexam.workspace import Workspace, init_workspace

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.copies import EDITS, distractors, dutch_chips, edited, fine_chips, outcomes

CHIPS, FOOTPRINTS, GROUND_LIMIT_S = 10_000, 1_000_000, 30
HASH_BITS = 10


def timed(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*args), time.perf_counter() - started


def by_ground(workspace: Workspace, folder: Path) -> bool:
    rng = np.random.RandomState(0)
    places = rng.uniform([-150, -50], [170, 60], (50, 2))
    near = places[rng.randint(50, size=FOOTPRINTS // 2)] + rng.normal(0, 0.5, (FOOTPRINTS // 2, 2))
    corners = np.vstack([near, rng.uniform([-150, -50], [170, 60], (FOOTPRINTS // 2, 2))])
    areas = shapely.box(*corners.T, *(corners + 0.012).T)
    gpd.GeoDataFrame({"date": ["2020-06-01"] * FOOTPRINTS}, geometry=areas, crs=4326).to_parquet(folder / "set.parquet")
    centres = gpd.points_from_xy(*(places[rng.randint(50, size=CHIPS)] + rng.normal(0, 0.1, (CHIPS, 2))).T, crs=4326)
    patches = gpd.GeoSeries(centres).to_crs(3857).buffer(500, cap_style="square")
    names = dict.fromkeys(("scene", "provider", "sensor", "license"), "benchmark")
    fields = {"datetime": "2020-07-01", "crs": "EPSG:3857", "gsd_m": 10, "bands": (), "scales": (), "offsets": ()}
    chips = [Chip(**names, **fields, bounds=bounds) for bounds in patches.bounds.to_numpy().tolist()]

    made, adding = timed(add_training_set, workspace, "ground", folder / "set.parquet")
    comparison = LeakageComparison(workspace, [made], Path)
    _, comparing = timed(comparison.add, chips)
    joined, joining = timed(lambda: patches.to_crs(4326).to_frame().sjoin(gpd.read_parquet(folder / "set.parquet")))
    print(f"| {CHIPS:,} chips, {FOOTPRINTS:,} footprints | Time | Chips matched |\n|---|---|---|")
    print(f"| geoexam, `leakage add`, once | {adding:.1f} s | |")
    print(f"| geoexam, compare | {comparing:.1f} s | {sum(map(bool, comparison.chips.values())):,} |")
    print(f"| GeoPandas, read and `sjoin`; no dates, slivers count | {joining:.1f} s | {joined.index.nunique():,} |\n")
    return comparing < GROUND_LIMIT_S


def phash(image: Image.Image) -> np.uint64:
    return np.packbits(imagehash.phash(image).hash).view(np.uint64)[0]


def found_by_hash(hashes: np.ndarray, chips: list[np.ndarray]) -> int:
    found = 0
    for number, chip in enumerate(chips):
        turned = [Image.fromarray(np.rot90(side, turns)) for side in (chip, chip[::-1]) for turns in range(4)]
        apart = np.bitwise_count(np.array([phash(image) for image in turned])[:, None] ^ hashes).min(axis=0)
        found += bool(apart.argmin() == number and apart[number] <= HASH_BITS)
    return found


def by_pixels(workspace: Workspace, folder: Path, count: int) -> bool:
    chips = [*dutch_chips(), *fine_chips()]
    copies = [edited([chip], edit, number)[0] for (number, chip), edit in zip(enumerate(chips), itertools.cycle(EDITS))]
    (images := folder / f"images-{count}").mkdir()
    paths = [images / f"{number}.jpg" for number in range(count)]
    for path, image in zip(paths, itertools.chain(copies, distractors(count - len(copies))), strict=True):
        Image.fromarray(image).save(path, quality=90)

    _, indexing = timed(add_training_set, workspace, str(count), images)
    kept = folder_of(workspace, str(count)) / PIXELS
    counts, searching = timed(outcomes, ImageIndex(kept), chips)
    size = sum(path.stat().st_size for path in kept.rglob("*.*")) / count
    hashes, hashing = timed(lambda: np.array([phash(Image.open(path)) for path in paths]))
    hashed, looking = timed(found_by_hash, hashes, chips)
    for way, seconds, query, found, kept_bytes in (
        (f"geoexam, {THREADS} threads", indexing, searching, counts["found"], size),
        ("imagehash pHash, 1 thread", hashing, looking, hashed, 8),
    ):
        figures = f"{count / seconds:,.0f} | {query / len(chips) * 1e3:.0f} ms | {found} of {len(chips)}"
        print(f"| {way} | {count:,} | {figures} | {kept_bytes:,.0f} |", flush=True)
    return not counts["false"] and counts["found"] >= hashed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=10_000, help="In the larger index; the smaller has a tenth.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workspace = init_workspace(folder / "workspace")
        met = [by_ground(workspace, folder)]
        print(
            "| Way | Images | Indexed a second | A query | Copies found | Bytes an image |\n|---|---|---|---|---|---|"
        )
        met += [by_pixels(workspace, folder, count) for count in (options.images // 10, options.images)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
