"""The reader over HTTP: the same pixels as from disk, few bytes, and every fault an error."""

import logging
import re
import tempfile
import time
from itertools import count, pairwise

import numpy as np
import pytest
import rasterio
from affine import Affine
from shapely.geometry import mapping

from geoexam.errors import SourceError
from geoexam.geo import ground, quality
from geoexam.records import Band, Scene
from geoexam.sources import http
from geoexam.sources.mosaic import stored
from geoexam.sources.mosaic.planning import MosaicPlan
from geoexam.sources.mosaic.reader import read_mosaics
from geoexam.sources.mosaic.scene_files import SceneFiles
from geoexam.store import Store
from tests.support.mosaics import read_mosaic
from tests.support.server import Reply, Server

CRS, GRID, SIDE = "EPSG:32633", Affine(10, 0, 500_000, 0, -10, 5_000_000), 1000
VALUES = np.random.RandomState(0).randint(10, 240, (3, SIDE, SIDE)).astype(np.uint8)
COG = {"driver": "COG", "blocksize": 128, "compress": "deflate"}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0.001)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    with Server(tmp_path) as running:
        yield running
    assert not list((tmp_path / "tmp").iterdir())


def write(server, name="a.tif", values=VALUES, grid=GRID, mask=None, **profile):
    size = {"count": 3, "height": values.shape[1], "width": values.shape[2], "dtype": values.dtype}
    with rasterio.open(server.folder / name, "w", crs=CRS, transform=grid, **size, **(profile or COG)) as file:
        file.write(values)
        if mask is not None:
            file.write_mask(mask)
    outline = ground.footprint(rasterio.transform.array_bounds(*values.shape[1:], grid), CRS)
    bands = {role: Band(href=name, index=index) for index, role in enumerate(("red", "green", "blue"), start=1)}
    names = dict.fromkeys(("id", "provider", "collection", "sensor", "license"), name)
    return Scene(**names, datetime=None, footprint=mapping(outline), crs=CRS, transform=grid[:6], bands=bands)


def plan_of(*scenes, column=200, row=300, side=300, gsd=10):
    left, top = GRID * (column, row)
    return MosaicPlan(scenes=scenes, crs=CRS, left=left, top=top, gsd_m=gsd, width=side, height=side)


def signed(server):
    return lambda scene, href: f"{server.url}/{href}?se=2030&sig=SECRET"


def spans(server):
    return sorted(tuple(map(int, re.findall(r"\d+", request.headers["Range"]))) for request in server.log)


def is_block(request):
    return not request.headers["Range"].startswith("bytes=0-")


@pytest.mark.parametrize(
    "profile",
    [
        COG,
        COG | {"bigtiff": "yes", "compress": "zstd"},
        COG | {"compress": "jpeg", "mask": VALUES[0] > 30},
        {"driver": "GTiff", "blockysize": 7, "mask": VALUES[0] > 30},
        {"driver": "GTiff", "blockysize": SIDE, "interleave": "band"},
        {
            "driver": "GTiff",
            "tiled": True,
            "blockxsize": 16,
            "blockysize": 48,
            "interleave": "band",
            "endianness": "big",
        },
        {"driver": "JP2OpenJPEG", "codec": "JP2", "quality": 2},
    ],
    ids=["cog", "bigtiff", "jpeg and mask", "strips and mask", "one strip", "big-endian planes", "jpeg 2000"],
)
def test_http_gives_the_pixels_of_a_local_copy(server, profile):
    scene = write(server, **profile)
    for plan in (plan_of(scene), plan_of(scene, column=-50, row=850), plan_of(scene, column=255.5, gsd=13)):
        local, remote = read_mosaic(plan, lambda _, href: str(server.folder / href)), read_mosaic(plan, signed(server))
        assert (local.quality == quality.CLEAR).any()
        for name in ("values", "quality", "origin", "resampled"):
            assert np.array_equal(getattr(local, name), getattr(remote, name))


def test_a_directory_that_was_moved_to_the_end_of_the_file_is_found(server):
    scene = write(server, driver="GTiff", tiled=True)
    with rasterio.open(server.folder / "a.tif", "r+") as file:
        file.update_tags(note="x" * 40_000)
        file.build_overviews([2, 4])
    assert np.array_equal(read_mosaic(plan_of(scene), signed(server)).values, VALUES[:, 300:600, 200:500])


def test_scattered_chips_fetch_only_their_blocks_and_each_once(server):
    scene, corners = write(server), [(10, 10), (40, 30), (100, 20), (800, 800)]
    with SceneFiles(signed(server)) as files:
        chips = read_mosaics([plan_of(scene, column=x, row=y, side=64) for x, y in corners], files)
    for chip, (x, y) in zip(chips, corners, strict=True):
        assert np.array_equal(chip.values, VALUES[:, y : y + 64, x : x + 64])
    with rasterio.open(server.folder / "a.tif") as file:
        touched = sum(file.block_size(1, *block) for block in ((0, 0), (0, 1), (6, 6)))
    assert len(server.log) == 3
    assert sum(last + 1 - first for first, last in spans(server)) <= 1.2 * touched


def test_neighbouring_mosaics_share_the_blocks_along_their_edge(server, tmp_path, monkeypatch):
    monkeypatch.setattr("geoexam.sources.mosaic.stored.MOSAIC_PX", 300)
    scene, store = write(server), Store(tmp_path / "store")
    plans = [plan_of(scene, column=column) for column in (0, 300, 600)]
    assert list(stored.store_mosaics(store, plans, signed(server))) == [1, 2, 3]
    assert all(one[1] < other[0] for one, other in pairwise(spans(server)))
    read = [stored.open_mosaic(store, plan.key)[1][0] for plan in plans]
    assert np.array_equal(np.concatenate(read, axis=2), VALUES[:, 300:600, :900])


def test_a_later_scene_is_read_only_for_the_gaps_of_an_earlier_one(server):
    scenes = [write(server, values=VALUES[:, :, :480]), write(server, "b.tif", VALUES // 2), write(server, "c.tif")]
    pixels = read_mosaic(plan_of(*scenes), signed(server))
    assert np.array_equal(pixels.values[:, :, :280], VALUES[:, 300:600, 200:480])
    assert np.array_equal(pixels.values[:, :, 280:], VALUES[:, 300:600, 480:500] // 2)
    assert (pixels.origin == (np.arange(300) >= 280)).all()
    assert not server.asked("/c.tif")
    server.log[:] = server.asked("/b.tif")
    assert sum(last - first for first, last in spans(server)) < 4 * 3 * 128**2


def test_a_token_that_expires_in_mid_read_is_renewed(server, caplog):
    caplog.set_level(logging.DEBUG)
    scene, calls = write(server), count()
    server.routes["/a.tif"] = lambda got: Reply("", 403) if is_block(got) and got.query["sig"] == "SECRET0" else None
    pixels = read_mosaic(plan_of(scene, side=50), lambda _, href: f"{server.url}/{href}?sig=SECRET{next(calls) // 3}")
    assert np.array_equal(pixels.values, VALUES[:, 300:350, 200:250])
    assert [request.query["sig"] for request in server.log] == ["SECRET0", "SECRET0", "SECRET1"]
    assert "a.tif" in caplog.text and "SECRET" not in caplog.text


def changed(reply, **changes):
    return Reply(**vars(reply) | changes)


FAULTS = {
    "busy": lambda reply: Reply("later", 503),
    "hangs up": lambda reply: changed(reply, cut_at=100),
    "short body": lambda reply: changed(reply, body=reply.body[:-1]),
    "long body": lambda reply: changed(reply, body=reply.body + b"!"),
    "empty": lambda reply: Reply(b""),
    "other range": lambda reply: changed(reply, headers={"Content-Range": f"bytes 0-{len(reply.body) - 1}/9999999"}),
    "silent": lambda reply: time.sleep(0.6) or reply,
}
LASTING = {
    "refused": lambda reply: Reply("denied: /a.tif?se=2030&sig=SECRET", 403),
    "gone": lambda reply: Reply("", 404),
    "replaced": lambda reply: changed(reply, headers=reply.headers | {"ETag": '"new"'}),
    "login page": lambda reply: Reply("<html>Sign in</html>"),
    "garbled": lambda reply: changed(reply, body=bytes(len(reply.body))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(server, fault, monkeypatch):
    monkeypatch.setattr(http, "READ_TIMEOUT_S", 0.5)
    server.script("/a.tif", None, lambda request: FAULTS[fault](server.file(request)), None)
    assert np.array_equal(read_mosaic(plan_of(write(server)), signed(server)).values, VALUES[:, 300:600, 200:500])


@pytest.mark.parametrize("fault", FAULTS | LASTING)
def test_a_lasting_fault_is_an_error_without_secrets_and_stores_nothing(server, fault, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(http, "READ_TIMEOUT_S", 0.3 if fault == "silent" else 60)
    server.routes["/a.tif"] = lambda got: (FAULTS | LASTING)[fault](server.file(got)) if is_block(got) else None
    plan, store = plan_of(write(server), side=50), Store(tmp_path / "store")
    with pytest.raises(SourceError, match=r"a\.tif") as caught:
        list(stored.store_mosaics(store, [plan], signed(server)))
    assert "SECRET" not in str(caught.value) + capfd.readouterr().err
    assert len(server.log) <= 2 + http.RETRIES
    assert not store.root.exists()


@pytest.mark.parametrize("length", [2, 100, 500_000])
def test_a_file_that_is_cut_short_is_an_error_not_a_gap(server, length):
    scene, path = write(server, driver="GTiff", tiled=True), server.folder / "a.tif"
    path.write_bytes(path.read_bytes()[:length])
    for locate in (signed(server), lambda *_: str(path)):
        with pytest.raises(SourceError, match=r"a\.tif"):
            read_mosaic(plan_of(scene), locate)


def test_a_server_that_ignores_ranges_is_asked_once(server):
    scene = write(server)
    server.routes["/a.tif"] = (server.folder / "a.tif").read_bytes()
    assert np.array_equal(read_mosaic(plan_of(scene), signed(server)).values, VALUES[:, 300:600, 200:500])
    assert len(server.log) == 1
