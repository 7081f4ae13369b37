"""Builds and releases cities by the default recipe, from COGs on loopback, with the default engine and workers.

    python benchmarks/scale.py [--cities 50] [--repeats 3] [--folder DIR]

Every city has Sentinel-2 and Landsat on several dates, and every fifth has fine imagery with complete buildings.
It needs ../shared/samples and 2 GB of disk a city. The pixels are real, but are not of these cities: see
placed_samples.py. The server shares the cores, but its CPU time is not counted. Placing the samples is not timed.
"""

import argparse
import io
import json
import math
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import rasterio
from measuring import GEOEXAM, Cost, measure
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from placed_samples import Placed, search_by_place

import geoexam as api
from geoexam.builders.catalogue import load_catalogue
from tests.support.catalogue import Catalogue

FULL_SIZE_CITIES = 50
ONE_FINE_IN = 5
PEER_TIMES_ONE_IN = 10
CORES = 2
VERSION = "0.1.0"
BUILD, RELEASE = ("build", "--yes", "--json"), ("release", VERSION, "--draft")

Figures = dict[str, float]


def settings(catalogue: Catalogue, cities: int) -> str:
    """The defaults, with quotas in proportion to the number of cities."""
    share = cities / FULL_SIZE_CITIES
    quotas = "".join(f"{name} = {math.ceil(task.size * share)}\n" for name, task in load_catalogue(None).tasks.items())
    return f"[labels]\nenabled = false\n[sam]\nassist = false\n[quotas]\n{quotas}{catalogue.settings()}"


def keep_cities(workspace: api.Workspace, which: slice) -> None:
    listed = json.loads(workspace.cities_file.read_text())
    workspace.cities_file.write_text(json.dumps(listed | {"features": listed["features"][which]}))


def prepare(unbuilt: Path, catalogue: Catalogue, count: int) -> list[str]:
    """Returns the cities' ids."""
    workspace = api.init_workspace(unbuilt, settings(catalogue, count))
    keep_cities(workspace, slice(count))
    cities = api.list_cities(workspace)
    for number, city in enumerate(cities):
        Placed(city, catalogue, workspace).place(with_survey=number % ONE_FINE_IN == 0)
    search_by_place(catalogue)
    return [city.id for city in cities]


def afresh(unbuilt: Path) -> Path:
    shutil.rmtree(home := unbuilt.with_name("exam"), ignore_errors=True)
    return shutil.copytree(unbuilt, home)


def step(home: Path, *arguments: str) -> Cost:
    return measure([*GEOEXAM, *arguments, "-C", str(home)])


def of(name: str, *costs: Cost) -> Figures:
    return {
        f"{name}, s": sum(one.seconds for one in costs),
        f"{name}, CPU s": sum(one.cpu_seconds for one in costs),
        f"{name}, MB PSS": max(one.pss_mb for one in costs),
    }


def a_tenth(unbuilt: Path, catalogue: Catalogue, count: int) -> Figures:
    """The last tenth of the cities."""
    home, few = afresh(unbuilt), max(1, count // 10)
    (home / "geoexam.toml").write_text(settings(catalogue, few))
    keep_cities(api.open_workspace(home), slice(-few, None))
    figures = of("a tenth", step(home, *BUILD), step(home, *RELEASE))
    return figures | {"a tenth, questions": api.open_release(VERSION, home).manifest.counts.questions}


def all_of_them(unbuilt: Path, catalogue: Catalogue, cities: list[str], repeat: int) -> Figures:
    home = afresh(unbuilt)
    catalogue.log.clear()
    first = step(home, *BUILD, *(f"--city={city}" for city in cities[:-1]))
    last, again, released = step(home, *BUILD), step(home, *BUILD), step(home, *RELEASE)
    figures = of("build", first, last) | of("release", released) | of("build and release", first, last, released)
    figures |= of("one more city", last) | of("nothing changed", again)

    release = api.open_release(VERSION, home)
    pictures = sorted(release.folder.glob("images/*"))
    sample = pictures[repeat % PEER_TIMES_ONE_IN :: PEER_TIMES_ONE_IN]
    asked = [request for request in catalogue.log if request.path.endswith(".tif")]
    cogs = sorted({catalogue.folder / request.path[1:] for request in asked})
    (reading, decoded), (writing, larger) = peer_reads(cogs), peer_writes(sample)
    figures |= {"peer, CPU s": reading + writing * len(pictures) / len(sample), "peer's reading, CPU s": reading}
    figures |= {
        "picture bytes / peer's": larger,
        "fetched, MB": sum(len(catalogue.file(request).body) for request in asked) / 1e6,
        "fetched and decoded, MB": decoded / 1e6,
        "cache, MB": megabytes((home / "data" / "cache").rglob("*")),
        "release, MB": megabytes(release.folder.rglob("*")),
        "candidates": json.loads(last.output)["questions"],
        "questions": len(release.questions),
        "pictures": len(pictures),
    }
    for kinds in (
        (one.level for one in release.questions),
        (one.provenance.chips[0].sensor for one in release.questions),
    ):
        figures |= {f"questions: {kind}": count for kind, count in sorted(Counter(filter(None, kinds)).items())}

    # One set of the cheapest task has to be made again, so nearly all of this is the engine's start and end.
    with (home / "geoexam.toml").open("a") as file:
        file.write("[build]\nsets_in_task = {image_modality = 1}\n")
    return figures | of("start-up", step(home, *BUILD, f"--city={cities[-1]}", "--task=image_modality"))


def against_targets(found: Figures, cities: int) -> Figures:
    share = found["build, s"] / cities
    return {
        "CPU / peer's (target 1)": found["build and release, CPU s"] / found["peer, CPU s"],
        "time / peer's on all cores (1)": found["build and release, s"] / (found["peer, CPU s"] / CORES),
        "cache / (2 fetched + release) (1)": found["cache, MB"] / (2 * found["fetched, MB"] + found["release, MB"]),
        "one more city less start-up / share (1.5)": (found["one more city, s"] - found["start-up, s"]) / share,
        "questions / a tenth's": found["questions"] / found["a tenth, questions"],
        "time / a tenth's (11)": found["build and release, s"] / found["a tenth, s"],
        "CPU / a tenth's": found["build and release, CPU s"] / found["a tenth, CPU s"],
    }


def megabytes(paths: Iterable[Path]) -> float:
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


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


def report(runs: list[Figures]) -> None:
    print(f"\nMedian of {len(runs)}, and lowest to highest")
    for name in runs[0]:
        values = [run.get(name, 0) for run in runs]
        figures = statistics.median(values), min(values), max(values)
        middle, lowest, highest = (f"{one:,.{0 if one >= 100 else 1 if one >= 10 else 2}f}" for one in figures)
        print(f"{name:44}{middle:>8}  ({lowest} to {highest})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cities", type=int, choices=range(2, FULL_SIZE_CITIES + 1), default=50, metavar="2..50")
    parser.add_argument("--repeats", type=int, default=3, help="Each starts with an empty cache.")
    parser.add_argument("--folder", type=Path, help="Work in this new folder, and keep the last workspace.")
    chosen, runs = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary:
        folder = (chosen.folder or Path(temporary)).resolve()
        with Catalogue(folder / "served") as catalogue:
            cities = prepare(unbuilt := folder / "unbuilt", catalogue, chosen.cities)
            for repeat in range(chosen.repeats):
                found = a_tenth(unbuilt, catalogue, len(cities)) | all_of_them(unbuilt, catalogue, cities, repeat)
                runs.append(found | against_targets(found, len(cities)))
                report(runs)


if __name__ == "__main__":
    main()
