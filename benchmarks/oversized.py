"""Gives each oversized input to the real command, under a cap on memory and time, and measures its refusal.

Run it from the checkout, on Linux: python -m benchmarks.oversized
"""

import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import shapely

from geoexam.io import limits
from geoexam.io.limits import GB, MB, Limit
from tests.support import town as drawn
from tests.support.catalogue import Catalogue
from tests.support.oversized import blank_raster, boastful_zip, sparse_file
from tests.support.releases import forge, questions_of
from tests.support.server import Reply

MEMORY_CAP = 2 * GB
TIME_CAP_S = 60
ENVIRONMENT = {"GEOEXAM_ENGINE": "inline", "DO_NOT_TRACK": "1", "OPENBLAS_NUM_THREADS": "1"}
# A child's peak starts at its parent's size, so a small process stands between this one and the command.
LAUNCHER = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss);"
    "sys.exit(code)"
)
Case = tuple[str, str, Limit]


def capped(command: str, folder: Path) -> tuple[int, str, str]:
    """The exit status, the output, and the figures as cells of a table."""
    started = time.perf_counter()
    geoexam = ["timeout", "-s", "KILL", str(TIME_CAP_S), sys.executable, "-m", "geoexam", *command.split()]
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *geoexam],
        cwd=folder,
        env=os.environ | ENVIRONMENT | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    seconds, (*output, used) = time.perf_counter() - started, done.stdout.splitlines()
    cpu_seconds, peak_kb = map(float, used.split())
    figures = f"{seconds:.1f} | {cpu_seconds:.1f} | {peak_kb / 1024:,.0f}"
    return done.returncode, "\n".join([*output, done.stderr]), figures


def gzipped_zeros(size: int, start: bytes = b"") -> bytes:
    """One megabyte is compressed and then repeated. The stream has no end, which is never reached."""
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(bytes(MB)) + packer.flush(zlib.Z_FULL_FLUSH)) * (size // MB)


def files(folder: Path) -> Iterator[Case]:
    yield "The whole Earth as a city", "cities add Earth --bbox=-180,-90,180,90", limits.CITY_AREA
    drawn.write_geojson(folder / "many.geojson", [shapely.Point(1, 1)] * 20_000, [{"name": "a"}] * 20_000)
    yield "20,000 cities", "cities import many.geojson", limits.CITIES
    blank_raster(folder / "vast.tif", 1_000_000)
    yield "Imagery a million pixels a side", "sources add-imagery vast.tif --city town", limits.RASTER
    for name in ("images", "masks"):
        (folder / "set" / name).mkdir(parents=True)
        blank_raster(folder / "set" / name / "a.tif", 90_000, 3 if name == "images" else 1)
    labels = "sources add-labels --city town --class building"
    yield "A label mask 90,000 pixels a side", f"{labels} set/masks/a.tif", limits.PICTURE
    yield "A data set's image of that size", "sources add-dataset set --layout masks --palette 1=tree", limits.PICTURE
    sparse_file(folder / "long.csv", 20 * GB, b"name,lon,lat\n")
    yield "A CSV of 20 GB", "cities import long.csv", limits.TABLE
    sparse_file(folder / "long.geojson", 20 * GB, b"{")
    yield "GeoJSON of 20 GB", f"{labels} long.geojson", limits.TEXT
    sparse_file(folder / "long.jsonl", 20 * GB, b"{")
    yield "Predictions of 20 GB", "score 0.1.0 long.jsonl", limits.TEXT
    (folder / "deep.json").write_text("[" * 1_000_000)
    yield "JSON a million levels deep", "audit deep.json", limits.JSON_DEPTH
    boastful_zip(folder / "bomb.zip", [f"{number}.shp" for number in range(100)], GB)
    yield "A zipped shapefile that states 100 GB", f"{labels} bomb.zip", limits.UNPACKED
    boastful_zip(folder / "crowd.zip", map(str, range(200_000)), 0)
    yield "A zip of 200,000 files as labels", f"{labels} crowd.zip", limits.ZIP_MEMBERS
    header = tarfile.TarInfo("a.png")
    header.size = 20 * GB
    (folder / "bomb.tar.gz").write_bytes(gzipped_zeros(header.size, header.tobuf()))
    yield "A training set of 20 MB that unpacks to 20 GB", "leakage add a bomb.tar.gz", limits.TRAINING_EXPANSION


def releases(folder: Path) -> Iterator[Case]:
    release = shutil.copytree(folder / "workspace" / "releases" / "0.1.0", folder / "theirs")
    question = questions_of(release)[0]
    blank_raster(release / question["provenance"]["chips"][0]["pixels"], 100_000)
    forge(release, [question])
    yield "A release's evidence of 30 GB", "verify theirs", limits.EVIDENCE
    question["provenance"]["evidence"]["views"][0]["size_px"] = 100_000
    forge(release, [question])
    yield "A question's image 100,000 pixels a side", "verify theirs", limits.IMAGE_SIDE
    sparse_file(release / "questions.json", 20 * GB, b"[")
    yield "A `questions.json` of 20 GB", "export theirs --format hf --out out", limits.RELEASE_FILE


def replies(server: Catalogue) -> Iterator[Case]:
    bomb = Reply(gzipped_zeros(20 * GB), headers={"Content-Encoding": "gzip"})
    server.routes["/stac"] = Reply(b"", headers={"Content-Length": 20 * GB})
    yield "A provider's reply that states 20 GB", "build --city elsewhere", limits.PROVIDER_REPLY
    server.routes["/stac"] = server.routes["/v1/chat/completions"] = bomb
    yield "A provider's reply that unpacks to 20 GB", "build --city elsewhere", limits.PROVIDER_REPLY
    asking = f"eval 0.1.0 --model m --base-url {server.url}/v1 --limit 1"
    yield "A model's reply that unpacks to 20 GB", asking, limits.MODEL_REPLY


def main() -> None:
    failed = False
    with tempfile.TemporaryDirectory() as scratch, Catalogue(Path(scratch) / "served") as server:
        folder = Path(scratch)
        settings = f"[build]\nsets_per_task = 1\n[sam]\nassist = false\n[labels]\nenabled = false\n{server.settings()}"
        drawn.add_town(drawn.empty_workspace(folder, settings), folder)
        preparing = (
            "build --task object_counting",
            "release 0.1.0 --draft",
            "cities add elsewhere --bbox 15,45,15.1,45.1",
        )
        for command in preparing:
            code, output, _ = capped(f"{command} -C workspace", folder)
            if code:
                raise SystemExit(output)
        print("| Input | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        for cases in (files(folder), releases(folder), replies(server)):
            for name, command, limit in cases:
                code, output, figures = capped(f"{command} -C workspace", folder)
                is_refused = code in (1, 2) and f"{limit} for {limit.of}" in output and "Traceback" not in output
                print(f"| {name} | {figures} |" + f" NOT REFUSED: {output[-400:]}" * (not is_refused))
                failed |= not is_refused
    sys.exit(failed)


if __name__ == "__main__":
    main()
