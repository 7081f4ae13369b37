"""Builds and releases all 50 cities from COGs on loopback, at CHOICE's size and at ten times that.

    python benchmarks/scale.py [--times 1 10] [--cities 50] [--without-programs] [--folder DIR]

It needs ../shared/samples and 25 GB of disk, or 70 GB for ten times. The pixels are real, but
are not of these cities: see placed_samples.py. The server shares the cores. Placing the samples is not timed.
"""

import argparse
import io
import json
import math
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rasterio
from measuring import GEOEXAM, measure
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from placed_samples import Placed, search_by_place

import geoexam as api
from geoexam.builders.catalogue import load_catalogue
from tests.support.catalogue import Catalogue

QUESTIONS_A_CITY = 10_507 / 50
SETS_PER_TASK = {1: 4, 10: 56}
"""Enough for each size. The default, 25, lies between."""
LARGEST_SET = 4
PEER_SHARE = 10


def prepare(folder: Path, catalogue: Catalogue, count: int) -> list[Placed]:
    workspace = api.init_workspace(folder, "[labels]\nenabled = false\n" + catalogue.settings(fine_sheets=12))
    listed = json.loads(workspace.cities_file.read_text())
    workspace.cities_file.write_text(json.dumps(listed | {"features": listed["features"][:count]}))
    cities = [Placed(city, catalogue, workspace) for city in api.list_cities(workspace)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Placed.place, cities))
    return cities


def enlarge(cities: list[Placed]) -> None:
    """A task uses a patch of ground once, so ten times the questions take more aerial imagery."""
    for city in cities:
        city.survey(1)
        city.survey(2)


def quotas_for(built: dict, wanted: int) -> dict[str, int]:
    """CHOICE's sizes, all raised alike until they make up for the tasks that have no labels here."""
    made: Counter[str] = Counter()
    for city in built["cities"]:
        made.update({name: task["funnel"]["kept"] for name, task in city["tasks"].items() if task["sets"]})
    sizes = {name: task.size for name, task in load_catalogue(None).tasks.items() if name in made}
    for percent in range(1, 100_000):
        quotas = {name: size * percent // 100 for name, size in sizes.items()}
        if sum(min(quota, made[name]) - LARGEST_SET for name, quota in quotas.items()) >= wanted:
            return quotas
    raise SystemExit(f"The build made only {made.total():,} of {wanted:,} questions. Raise SETS_PER_TASK.")


def run(prepared: Path, home: Path, times: int, wanted: int, tasks: list[str]) -> None:
    shutil.copytree(prepared, home)
    settings = home / "geoexam.toml"
    settings.write_text(f"[build]\nsets_per_task = {SETS_PER_TASK[times]}\n{settings.read_text()}")
    build = [*GEOEXAM, "build", "--yes", "--json", "--task", ",".join(tasks), "-C", str(home)]
    built = measure(build)
    result = json.loads(built.output)
    print(f"{'build':12}{built}   {result['questions']:,} candidates, {len(result['cities'])} cities", flush=True)
    quotas = "".join(f"{name} = {quota}\n" for name, quota in quotas_for(result, wanted).items())
    settings.write_text(f"{settings.read_text()}\n[quotas]\n{quotas}")
    released = measure([*GEOEXAM, "release", "0.1.0", "--draft", "-C", str(home)])
    release = api.open_release("0.1.0", home)
    counts = release.manifest.counts
    print(f"{'release':12}{released}   {counts.questions:,} questions, {len(counts.tasks)} tasks")
    print(f"{'both':12}{built.seconds + released.seconds:7.1f} s", flush=True)
    print(f"{'build again':12}{measure(build)}")
    print(f"{'disk':12}cache {gigabytes(home / 'data' / 'cache'):.1f} GB, release {gigabytes(release.folder):.1f} GB")


def gigabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def peer(served: Path, release: Path) -> float:
    """Seconds for rasterio to read the COGs from disk and Pillow to write the images; a tenth is timed."""

    def read(path: Path) -> None:
        with rasterio.open(path) as raster:
            raster.read()

    cogs, images = (sorted(paths)[::PEER_SHARE] for paths in (served.rglob("*.tif"), release.glob("images/*")))
    pictures = [Image.open(path).copy() for path in images]
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(read, cogs))
        list(pool.map(lambda picture: picture.save(io.BytesIO(), "PNG"), pictures))
    return PEER_SHARE * (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--times", type=int, nargs="+", choices=SETS_PER_TASK, default=[1, 10])
    parser.add_argument("--cities", type=int, default=50)
    parser.add_argument("--folder", type=Path, help="Work here, and keep the last workspace.")
    parser.add_argument("--without-programs", action="store_true", help="Leave out the tasks of question programs.")
    chosen = parser.parse_args()
    known = load_catalogue(None).tasks
    tasks = [name for name in known if not (chosen.without_programs and known[name].format == "program")]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (chosen.folder or Path(temporary)).resolve()
        with Catalogue(folder / "served") as catalogue:
            cities = prepare(folder / "prepared", catalogue, chosen.cities)
            for times in sorted(set(chosen.times)):
                if times > 1:
                    enlarge(cities)
                search_by_place(catalogue)
                print(f"{times} times the full size", flush=True)
                shutil.rmtree(home := folder / "exam", ignore_errors=True)
                run(folder / "prepared", home, times, math.ceil(times * chosen.cities * QUESTIONS_A_CITY), tasks)
                if times == 1:
                    print(f"{'peer':12}{peer(catalogue.folder, home / 'releases' / '0.1.0'):7.1f} s", flush=True)


if __name__ == "__main__":
    main()
