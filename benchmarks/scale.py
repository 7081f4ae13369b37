"""Builds and releases cities by the default recipe, from COGs on loopback.

    python benchmarks/scale.py [--cities 50] [--times 1] [--folder DIR]

Every city has Sentinel-2 and Landsat on several dates, and every fifth has fine imagery with complete buildings.
It needs ../shared/samples and 2 GB of disk a city. The pixels are real, but are not of these cities: see
placed_samples.py. The server shares the cores, but its CPU time is not counted. Placing the samples is not timed.
"""

import argparse
import io
import json
import math
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import rasterio
from measuring import GEOEXAM, measure
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from placed_samples import Placed, search_by_place

import geoexam as api
from geoexam.builders.catalogue import load_catalogue
from tests.support.catalogue import Catalogue

FULL_SIZE_CITIES = 50
ONE_FINE_IN = 5
PEER_TIMES_ONE_IN = 10
VERSION = "0.1.0"


def prepare(home: Path, catalogue: Catalogue, count: int, times: int) -> list[str]:
    """The settings are the defaults, with quotas in proportion to the number of cities. Returns the cities' ids."""
    share = times * count / FULL_SIZE_CITIES
    quotas = "".join(f"{name} = {math.ceil(task.size * share)}\n" for name, task in load_catalogue(None).tasks.items())
    settings = f"[labels]\nenabled = false\n[sam]\nassist = false\n[quotas]\n{quotas}{catalogue.settings()}"
    workspace = api.init_workspace(home, settings)
    listed = json.loads(workspace.cities_file.read_text())
    workspace.cities_file.write_text(json.dumps(listed | {"features": listed["features"][:count]}))
    cities = api.list_cities(workspace)
    for number, city in enumerate(cities):
        Placed(city, catalogue, workspace).place(with_survey=number % ONE_FINE_IN == 0)
    search_by_place(catalogue)
    return [city.id for city in cities]


def run(home: Path, catalogue: Catalogue, cities: list[str]) -> None:
    def step(name: str, *arguments: str) -> tuple[float, str]:
        cost = measure([*GEOEXAM, *arguments, "-C", str(home)])
        print(f"{name:24}{cost}", flush=True)
        return cost.cpu_seconds, cost.output

    build = ("build", "--yes", "--json")
    first, _ = step("build, all but one city", *build, *(f"--city={city}" for city in cities[:-1]))
    last, built = step("one more city", *build)
    step("nothing changed", *build)
    released, _ = step("release", "release", VERSION, "--draft")
    release = api.open_release(VERSION, home)
    counts, pictures = release.manifest.counts, sorted(release.folder.glob("images/*"))
    programs = sum(bool(one.provenance.evidence.program) for one in release.questions)
    print(f"{json.loads(built)['questions']:,} candidates; released {counts.questions:,}", end=" ")
    print(f"in {len(counts.tasks)} tasks, {programs:,} of them programs, with {len(pictures):,} pictures")

    asked = [request for request in catalogue.log if request.path.endswith(".tif")]
    cogs = sorted({catalogue.folder / request.path[1:] for request in asked})
    fetched = sum(len(catalogue.file(request).body) for request in asked)
    (reading, decoded), (writing, larger) = peer_reads(cogs), peer_writes(pictures[::PEER_TIMES_ONE_IN])
    writing *= len(pictures) / len(pictures[::PEER_TIMES_ONE_IN])
    print(f"build and release {first + last + released:.1f} CPU s; peer {reading + writing:.1f}", end=" ")
    print(f"({reading:.1f} to read {len(cogs)} COGs, {writing:.1f} to write). Pictures are {larger:.2f} of its size")
    cache = home / "data" / "cache"
    kinds = ", ".join(f"{kind.name} {megabytes(kind.rglob('*')):,}" for kind in sorted(cache.iterdir()))
    print(f"MB: fetched {fetched / 1e6:,.0f}, or {decoded / 1e6:,.0f} decoded;", end=" ")
    print(f"release {megabytes(release.folder.rglob('*')):,}; cache {megabytes(cache.rglob('*')):,} ({kinds})")


def megabytes(paths: Iterable[Path]) -> int:
    return round(sum(path.stat().st_size for path in paths if path.is_file()) / 1e6)


def peer_reads(cogs: list[Path]) -> tuple[float, int]:
    """The CPU seconds in which rasterio reads them from disk, and the bytes of their pixels."""
    started, decoded = time.process_time(), 0
    for path in cogs:
        with rasterio.open(path) as raster:
            decoded += raster.read().nbytes
    return time.process_time() - started, decoded


def peer_writes(pictures: list[Path]) -> tuple[float, float]:
    """The CPU seconds in which Pillow writes them, and geoexam's bytes for each of Pillow's."""
    seconds, written = 0.0, io.BytesIO()
    for path in pictures:
        picture = Image.fromarray(np.asarray(Image.open(path)))
        started = time.process_time()
        picture.save(written, "PNG")
        seconds += time.process_time() - started
    return seconds, sum(path.stat().st_size for path in pictures) / written.tell()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cities", type=int, choices=range(2, FULL_SIZE_CITIES + 1), default=50, metavar="2..50")
    parser.add_argument("--times", type=int, default=1, help="Multiplies the quotas.")
    parser.add_argument("--folder", type=Path, help="Work in this new folder, and keep the workspace.")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (chosen.folder or Path(temporary)).resolve()
        with Catalogue(folder / "served") as catalogue:
            run(folder / "exam", catalogue, prepare(folder / "exam", catalogue, chosen.cities, chosen.times))


if __name__ == "__main__":
    main()
