"""Reads chips from four COGs over loopback HTTP, with geoexam's reader and with odc-stac or GDAL's range reading.

    python benchmarks/cog_reading.py [--repeats 3] [--delay-ms 50] [--peer odc-stac|gdal]

The scene is laid out as Sentinel-2's are: one file a band, 10 m, deflate, blocks of 1,024 px, overviews. Its pixels
are the bundled Landsat sample's, repeated. The server runs in a process of its own and delays every request. Each run
gets addresses of its own, so that no cache helps it. Exits 1 if the pixels differ or a target is missed.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import odc.stac
import pystac
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.windows import Window
from shapely.geometry import mapping

from geoexam.geo import ground
from geoexam.io.bundle import bundled
from geoexam.records import Band, Scene
from geoexam.sources.mosaic.planning import MosaicPlan
from geoexam.sources.mosaic.reader import read_mosaics
from geoexam.sources.mosaic.scene_files import SceneFiles

ROLES = ("red", "green", "blue", "nir")
CRS, GRID = "EPSG:32621", Affine(10, 0, 700_000, 0, -10, 7_200_000)
SIDE, BLOCK, CHIP = 6144, 1024, 256
CITY = Window(700, 700, 3100, 3100)
FOOTPRINT = ground.footprint(rasterio.transform.array_bounds(SIDE, SIDE, GRID), CRS)
Reader = Callable[[str, list[Window]], list[np.ndarray]]


@dataclass(frozen=True)
class Run:
    seconds: float
    requests: int
    sent: int


class GdalFiles(SceneFiles):
    """geoexam's reader as it would be without its sparse files: GDAL fetches the ranges, set up for COGs."""

    def __init__(self, threads: int) -> None:
        super().__init__(lambda _, href: href)
        self.options = {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
            "CPL_VSIL_CURL_CACHE_SIZE": 200_000_000,
            "GDAL_NUM_THREADS": threads,
        }

    @contextmanager
    def open(self, scene: Scene, href: str, indexes: Sequence[int], plan: Callable) -> Iterator[tuple[Any, Any]]:
        with rasterio.Env(**self.options), rasterio.open(href, driver="GTiff") as raster:
            yield raster, plan(raster)


def write_scene(folder: Path) -> None:
    with rasterio.open(next(bundled("data/sample/ciudad-del-este").glob("*.tif"))) as sample:
        blue, green, red = sample.read()
    profile = {"compress": "deflate", "predictor": 2, "blocksize": BLOCK, "nodata": 0, "num_threads": "all_cpus"}
    for role, band in zip(ROLES, (red, green, blue, red.T), strict=True):
        values = np.pad(band[:1000, :1000], (0, SIDE - 1000), "symmetric")
        with rasterio.open(folder / f"{role}.tif", "w", "COG", SIDE, SIDE, 1, CRS, GRID, "uint16", **profile) as file:
            file.write(values, 1)


def serve(folder: Path, delay_s: float, port: Any, counts: Any) -> None:
    files = {path.name: memoryview(path.read_bytes()) for path in folder.iterdir()}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            time.sleep(delay_s)
            whole = body = files.get(self.path.rsplit("/", 1)[-1], b"")
            span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            self.send_response(404 if not whole else 206 if span else 200)
            if whole and span:
                body = whole[int(span[1]) : int(span[2]) + 1]
                self.send_header("Content-Range", f"bytes {span[1]}-{int(span[1]) + len(body) - 1}/{len(whole)}")
            self.send_header("Accept-Ranges", "bytes")
            self.send_header("Content-Length", str(len(body)))
            body = b"" if self.command == "HEAD" else body
            with counts.get_lock():
                counts[0] += 1
                counts[1] += len(body)
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_: Any) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


def geoexam_chips(base: str, windows: list[Window], gdal_threads: int = 0) -> list[np.ndarray]:
    names = dict.fromkeys(("id", "provider", "collection", "sensor", "license"), "benchmark")
    bands = {role: Band(href=f"{base}/{role}.tif") for role in ROLES}
    scene = Scene(**names, datetime=None, footprint=mapping(FOOTPRINT), crs=CRS, transform=GRID[:6], bands=bands)
    plans = [
        MosaicPlan(scenes=(scene,), crs=CRS, left=left, top=top, gsd_m=GRID.a, width=window.width, height=window.height)
        for window in windows
        for left, top in [GRID * (window.col_off, window.row_off)]
    ]
    with GdalFiles(gdal_threads) if gdal_threads else SceneFiles(lambda _, href: href) as files:
        return [pixels.values for pixels in read_mosaics(plans, files)]


def odc_window(base: str, window: Window, threads: int | None = None) -> np.ndarray:
    properties = {"proj:epsg": int(CRS[5:]), "proj:shape": [SIDE, SIDE], "proj:transform": GRID[:6]}
    schemas = [f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json" for name in ("projection", "raster")]
    when = datetime(2020, 5, 18, tzinfo=UTC)
    item = pystac.Item("scene", mapping(FOOTPRINT), list(FOOTPRINT.bounds), when, properties, stac_extensions=schemas)
    for role in ROLES:
        fields = {"raster:bands": [{"data_type": "uint16", "nodata": 0}]}
        item.add_asset(role, pystac.Asset(f"{base}/{role}.tif", None, None, pystac.MediaType.COG, ["data"], fields))
    box = GeoBox((SIDE, SIDE), GRID, CRS)[window.toslices()]
    loaded = odc.stac.load([item], bands=ROLES, geobox=box, pool=threads)
    return np.stack([loaded[role].values[0] for role in ROLES])


def odc_chips(base: str, windows: list[Window]) -> list[np.ndarray]:
    return [odc_window(base, window) for window in windows]


def odc_chips_in_threads(base: str, windows: list[Window]) -> list[np.ndarray]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda window: odc_window(base, window), windows))


def rasterio_window(base: str, window: Window) -> np.ndarray:
    values = np.empty((len(ROLES), window.height, window.width), np.uint16)
    for role, band in zip(ROLES, values, strict=True):
        with rasterio.open(f"{base}/{role}.tif") as file:
            file.read(1, window=window, out=band)
    return values


def through_city(read: Callable[[str, Window], np.ndarray]) -> Reader:
    def cut(base: str, windows: list[Window]) -> list[np.ndarray]:
        city = read(base, CITY)
        corners = [(window.row_off - CITY.row_off, window.col_off - CITY.col_off) for window in windows]
        return [city[:, row : row + CHIP, column : column + CHIP] for row, column in corners]

    return cut


def as_one_window(read: Reader) -> Reader:
    return through_city(lambda base, window: read(base, [window])[0])


def chips_in(area: Window, count: int) -> list[Window]:
    rng = Random(count)
    corners = [(rng.randrange(area.width - CHIP), rng.randrange(area.height - CHIP)) for _ in range(count)]
    return [Window(area.col_off + column, area.row_off + row, CHIP, CHIP) for column, row in corners]


def touched_bytes(folder: Path, windows: list[Window]) -> int:
    """By GDAL's account of the files, not the reader's."""
    blocks = {
        (row, column)
        for window in windows
        for row in range(window.row_off // BLOCK, (window.row_off + window.height - 1) // BLOCK + 1)
        for column in range(window.col_off // BLOCK, (window.col_off + window.width - 1) // BLOCK + 1)
    }
    total = 0
    for role in ROLES:
        with rasterio.open(folder / f"{role}.tif") as file:
            total += sum(file.block_size(1, *block) for block in blocks)
    return total


def measure(folder: Path, url: str, counts: Any, repeats: int, peer: str) -> bool:
    city, scattered = chips_in(CITY, 60), chips_in(Window(0, 0, SIDE, SIDE), 8)
    geoexam_window = as_one_window(geoexam_chips)
    ways: dict[str, tuple[Reader, list[Window]]] = {
        "odc-stac, chip by chip": (odc_chips, city),
        "odc-stac, chips on 8 threads": (odc_chips_in_threads, city),
        "odc-stac, one window, 8 threads": (through_city(lambda base, window: odc_window(base, window, 8)), city),
        "geoexam, chips": (geoexam_chips, city),
        "geoexam, one window": (geoexam_window, city),
        "rasterio, one window, local disk": (through_city(rasterio_window), city),
        "geoexam, one window, local disk": (geoexam_window, city),
        "odc-stac, 8 scattered chips on 8 threads": (odc_chips_in_threads, scattered),
        "geoexam, 8 scattered chips": (geoexam_chips, scattered),
    }
    if peer == "gdal":
        ways = {name: way for name, way in ways.items() if name.startswith("geoexam") and "local disk" not in name}
        for threads in (1, 8):
            by_gdal, name = partial(geoexam_chips, gdal_threads=threads), f"GDAL_NUM_THREADS={threads}"
            ways[f"{name}, chips"], ways[f"{name}, 8 scattered chips"] = (by_gdal, city), (by_gdal, scattered)
            ways[f"{name}, one window"] = as_one_window(by_gdal), city
    whole = rasterio_window(str(folder), Window(0, 0, SIDE, SIDE))
    runs: dict[str, list[Run]] = {name: [] for name in ways}
    for _ in range(repeats):  # In turns, so that a busy moment does not fall on one way alone.
        for name, (read, windows) in ways.items():
            counts[:] = 0, 0
            started = time.perf_counter()
            chips = read(str(folder) if "local disk" in name else f"{url}/{uuid.uuid4().hex}", windows)
            runs[name].append(Run(time.perf_counter() - started, *counts))
            for chip, window in zip(chips, windows, strict=True):
                assert np.array_equal(chip, whole[:, *window.toslices()]), f"{name}: wrong pixels"
    found = {name: sorted(taken, key=lambda run: run.seconds)[len(taken) // 2] for name, taken in runs.items()}
    print("| Way | Time | Spread | Requests | Bytes |\n|---|---|---|---|---|")
    for name, run in found.items():
        spread = statistics.pstdev(one.seconds for one in runs[name])
        print(f"| {name} | {run.seconds:.2f} s | {spread:.2f} s | {run.requests} | {run.sent / 1e6:.0f} MB |")
    touched = {"chips": city, "one window": [CITY], "8 scattered chips": scattered}
    return peer == "gdal" or report(found, {way: touched_bytes(folder, windows) for way, windows in touched.items()})


def report(found: dict[str, Run], touched: dict[str, int]) -> bool:
    limits = {"odc-stac, chip by chip": 0.1, "odc-stac, one window, 8 threads": 1.0}
    rows = [
        (f"{way}: time against {peer}", found[f"geoexam, {way}"].seconds / found[peer].seconds, limit)
        for way in ("chips", "one window")
        for peer, limit in limits.items()
    ]
    rows += [
        (f"{way}: bytes against touched blocks", found[f"geoexam, {way}"].sent / n, 1.2) for way, n in touched.items()
    ]
    print("\n| geoexam | Ratio | At most | Met |\n|---|---|---|---|")
    for name, ratio, limit in rows:
        print(f"| {name} | {ratio:.3f} | {limit} | {'yes' if ratio <= limit else 'NO'} |")
    for way in ("chips", "one window"):
        ratio = found[f"geoexam, {way}"].seconds / found["rasterio, one window, local disk"].seconds
        print(f"| {way}: time against local disk | {ratio:.2f} | 1.5, an aim | {'yes' if ratio <= 1.5 else 'no'} |")
    return all(ratio <= limit for _, ratio, limit in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--delay-ms", type=float, default=50)
    parser.add_argument("--peer", choices=("odc-stac", "gdal"), default="odc-stac")
    options = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"
    odc.stac.configure_rio(cloud_defaults=True)
    context = multiprocessing.get_context("spawn")
    port, counts = context.Queue(), context.Array("q", 2)
    with tempfile.TemporaryDirectory() as folder:
        write_scene(Path(folder))
        context.Process(target=serve, args=(Path(folder), options.delay_ms / 1000, port, counts), daemon=True).start()
        url = f"http://127.0.0.1:{port.get(timeout=120)}"
        is_met = measure(Path(folder), url, counts, options.repeats, options.peer)
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
