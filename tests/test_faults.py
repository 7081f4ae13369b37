"""Kills, damaged files, a full disk, and commands that meet."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from geoexam import add_city, build, cut_release, list_cities, open_workspace, store
from geoexam.cli import app
from geoexam.errors import DiskFull, InputError
from geoexam.flows.stages import fetch_city
from geoexam.io.locks import alone, in_use
from geoexam.io.scratch import Scratch
from geoexam.models import Model, Outage, Request, access, batches
from geoexam.records import Funnel
from geoexam.review.studio import tether
from geoexam.review.verdicts.entries import Reopening
from geoexam.review.verdicts.ledger import append, read_ledger
from geoexam.workspace import init_workspace
from tests.support.catalogue import TILE, Catalogue
from tests.support.models import ModelServer, failure
from tests.support.processes import ROOT, environment, files_of, wait_until
from tests.support.town import add_town, empty_workspace

BUILD = ("build", "--task", "object_counting")
RELEASE = ("release", "0.1.0", "--draft")
PRICES = {"input_usd_per_million": 0, "output_usd_per_million": 10_000, "max_output_tokens": 50}


def flipped(content):
    """In JSON, a digit becomes another, so that the file still parses."""
    middle = len(content) // 2
    digits = (at for at in range(middle, len(content)) if content[at - 1 : at + 1].isdigit())
    at = next(digits, middle) if content.startswith(b"{") else middle
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {"flipped": flipped, "cut": lambda content: content[: len(content) // 2], "empty": lambda content: b""}


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture(scope="module")
def small(geoexam, tmp_path_factory):
    """A built workspace, and the files of the release that it gives."""
    folder = tmp_path_factory.mktemp("small")
    workspace = empty_workspace(folder, "[build]\nsets_per_task = 1\n")
    add_town(workspace, folder)
    geoexam(*BUILD, "-C", workspace.root)
    geoexam(*RELEASE, "-C", workspace.root)
    released = files_of(workspace.releases)
    shutil.rmtree(workspace.releases)
    return workspace.root, released


@pytest.fixture
def root(small, tmp_path):
    return Path(shutil.copytree(small[0], tmp_path / "copy"))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(access, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(batches, "POLL_S", 0.001)
    with ModelServer(lambda chat: chat.text) as server:
        yield server


def test_no_flipped_bit_or_cut_of_a_record_is_believed(tmp_path):
    path, record = tmp_path / "record.json", Funnel(proposed=12, kept=4, dropped={"cloud": 8})
    store.write_record(path, record)
    whole = path.read_bytes()
    assert store.read_record(path, Funnel) == record and json.loads(whole)["kept"] == 4
    number = int.from_bytes(whole)
    flips = ((number ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole)))
    for content in (*flips, *(whole[:end] for end in range(len(whole)))):
        path.write_bytes(content)
        assert store.read_record(path, Funnel) is None, content
    path.write_text(record.model_dump_json())
    assert store.read_record(path, Funnel) == record


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_download_is_made_again(tmp_path, caplog, damage):
    path, made = tmp_path / "file", []
    for _ in range(2):
        store.ensure_file(path, lambda scratch: made.append(scratch.write_text("0123456789")))
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    store.ensure_file(path, lambda scratch: made.append(scratch.write_text("0123456789")))
    assert len(made) == 2 and path.read_text() == "0123456789" and f"{path} is damaged" in caplog.text


@pytest.mark.parametrize(
    "damage", [pytest.param(name, marks=[pytest.mark.heavy] * (name != "flipped")) for name in DAMAGE]
)
@pytest.mark.parametrize("kind", ["built/*", "cache/candidates/*/*", "cache/*/*/*.batch.json", "cache/evidence/*/*"])
def test_release_refuses_a_damaged_file_and_build_makes_it_again(geoexam, small, root, kind, damage):
    files = list((root / "data").glob(kind))
    for file in files:
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    refusal = geoexam(*RELEASE, "-C", root, expect=1).err
    assert files and "damaged" in refusal and "geoexam build" in refusal
    geoexam(*BUILD, "-C", root)
    geoexam(*RELEASE, "-C", root)
    assert files_of(root / "releases") == small[1]


def test_damage_that_leaves_no_trace_in_a_files_date_is_found_by_release_and_then_by_build(geoexam, small, root):
    file = next(root.glob("data/cache/evidence/*/*"))
    file.write_bytes(damaged := flipped(file.read_bytes()))
    os.utime(file, (1, 1))
    geoexam(*BUILD, "-C", root)
    assert file.read_bytes() == damaged, "a build with nothing to do reads no evidence"
    assert "geoexam build" in geoexam(*RELEASE, "-C", root, expect=1).err
    geoexam(*BUILD, "-C", root)
    assert file.read_bytes() == (small[0] / file.relative_to(root)).read_bytes()


@pytest.mark.parametrize(
    ("kind", "damage"),
    [("values.npy", "flipped"), ("quality.npy", "cut"), ("origin.npy", "empty"), ("json", "flipped")],
)
def test_a_damaged_mosaic_is_read_again(root, caplog, kind, damage):
    plans, workspace = root / "data/cache/sheets", open_workspace(root)
    before, (file,) = files_of(plans), plans.glob(f"*/*.{kind}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    fetch_city(workspace, list_cities(workspace)[0])
    assert files_of(plans) == before and f"{file} is damaged" in caplog.text


def test_a_changed_verdict_is_refused_but_other_line_ends_are_not(tmp_path):
    workspace = init_workspace(tmp_path)
    append(workspace, [Reopening(question="1234", at="2030")])
    (file,) = (tmp_path / "data/reviews").iterdir()
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_ledger(workspace).rounds["1234"] == 1
    edited = file.read_bytes().replace(b"1234", b"1235")
    for content in (b"", edited):
        file.write_bytes(content)
        with pytest.raises(InputError, match=r"damaged or was edited.*rename it 000001\.jsonl"):
            read_ledger(workspace)
    file.rename(file.with_name("000001.jsonl"))
    assert read_ledger(workspace).rounds["1235"] == 1


def test_what_cannot_be_made_again_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    workspace, target, flushed = init_workspace(tmp_path), tmp_path / "releases" / "1.0.0", {}
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.update({os.fstat(descriptor).st_ino: target.exists()}))
    workspace.store.put("candidates", "abcd", Funnel())
    assert not flushed
    with store.staged(target) as folder:
        store.write_atomic(folder / "images" / "a.png", b"picture")
    inside = {path.stat().st_ino: False for path in (target, *target.rglob("*"))}
    assert flushed == inside | {target.parent.stat().st_ino: True}


def test_a_disk_that_fills_during_a_call_keeps_its_reply_and_pays_for_no_other(server, tmp_path, monkeypatch):
    model, write = Model(init_workspace(tmp_path), server.endpoint(concurrency=1)), Path.write_bytes
    requests, capacity = [Request((str(number),)) for number in range(3)], []

    def used():
        return sum(map(len, files_of(tmp_path).values()))

    def write_if_it_fits(path, content):
        return no_room() if capacity and used() + len(content) > capacity[0] else write(path, content)

    server.respond = lambda chat: (capacity.append(used()), chat.text)[1]
    with monkeypatch.context() as patch, pytest.raises(DiskFull, match="no room on the disk"):
        patch.setattr(Path, "write_bytes", write_if_it_fits)
        model.ask_many(requests)
    assert len(server.chats) == 1 and model.stored(requests[0]).text == "0"
    assert [reply.text for reply in model.ask_many(requests)] == [chat.text for chat in server.chats] == list("012")


def test_a_damaged_reply_is_set_aside_and_a_torn_line_of_spending_harms_no_other(server, tmp_path, caplog):
    workspace, request = init_workspace(tmp_path), Request(("17",))
    model = Model(workspace, server.endpoint(**PRICES))
    path = model.replies.path(model.ask(request).key)
    path.write_bytes(damaged := path.read_bytes().replace(b'"text":"17"', b'"text":"16"'))
    with (workspace.replies / "spending.jsonl").open("a") as spending:
        spending.write('\n{"key": "torn", "usd": 9')
    assert model.ask(request).text == "17" and f"{path} is damaged" in caplog.text
    assert path.with_suffix(".damaged").read_bytes() == damaged
    assert Model(workspace, server.endpoint()).budget.spent() == pytest.approx(0.4)


def test_a_damaged_record_of_a_batch_is_not_paid_for_again_unasked(server, tmp_path):
    model = Model(init_workspace(tmp_path), server.endpoint(batch=True, retries=0))
    server.routes["/v1/batches/*"] = failure(500)
    with pytest.raises(Outage):
        model.ask(Request(("1",)))
    next(tmp_path.glob("data/replies/batches/*/*.json")).write_bytes(b"")
    with pytest.raises(InputError, match="delete it to send its calls again"):
        model.ask(Request(("1",)))
    assert len(server.batches) == 1


@pytest.mark.heavy
@pytest.mark.parametrize("words", [BUILD, RELEASE], ids=["build", "release"])
def test_a_disk_that_fills_ever_later(geoexam, small, root, monkeypatch, words):
    """Each run gets further than the last, until one has room for all."""
    if words is BUILD:
        geoexam("clean", "-C", root)
    move = store.move_into_place
    for room in range(100):
        moves = itertools.count()
        monkeypatch.setattr(
            store, "move_into_place", lambda *paths, n=moves, room=room: (move if next(n) < room else no_room)(*paths)
        )
        result = CliRunner().invoke(app, [*words, "-C", str(root)], catch_exceptions=False)
        if not result.exit_code:
            break
        assert result.exit_code == 1 and "no room on the disk" in result.output
        assert not list(root.rglob(".partial-*")) and not files_of(root / "releases")
    monkeypatch.undo()
    if words is BUILD:
        geoexam(*RELEASE, "-C", root)
    assert room > 0 and files_of(root / "releases") == small[1]


# Runs a command under ever larger limits on the size of a file, until it succeeds. Prints what each failure said.
CRAMPED = """
import json, resource, sys
from typer.testing import CliRunner
from geoexam.cli import app

sys.dont_write_bytecode = True
for limit in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    result = CliRunner().invoke(app, sys.argv[2:], catch_exceptions=False)
    if not result.exit_code:
        break
    print(json.dumps(result.output))
sys.exit(result.exit_code)
"""


@pytest.mark.heavy
def test_writes_that_the_system_cuts_short_are_named_and_never_kept(geoexam, small, root, tmp_path):
    (copied,) = root.glob("data/sources/town/imagery/*.tif")
    size = copied.stat().st_size
    imagery = ("--city=town", "--bands=red,green,blue,nir", "--date=2024-06-01", "--license=CC0-1.0")
    geoexam("clean", "-C", root)
    for words in (("sources", "add-imagery", small[0].parent / "town.tif", *imagery), BUILD, RELEASE):
        limits = json.dumps([0, 4096, size // 2, size - 100, 10**9])  # GDAL writes a file's end as it closes it.
        command = [sys.executable, "-c", CRAMPED, limits, *words, "-C", root]
        run = subprocess.run(command, env=environment(tmp_path, GEOEXAM_ENGINE="inline"), capture_output=True)
        assert run.returncode == 0, run.stderr.decode()
        assert run.stdout and all(b"no room on the disk" in said for said in run.stdout.splitlines()), run.stdout
    assert copied.stat().st_size == size and files_of(root / "releases") == small[1]


@pytest.mark.heavy
def test_killed_builds_and_releases_end_in_the_same_release():
    kills = ["build:inline=1", "release:inline=2", "--tasks=object_counting"]
    run = subprocess.run([sys.executable, ROOT / "benchmarks" / "kills.py", *kills], capture_output=True, text=True)
    assert "3 of 3 kills ended in the same release. Temporary files left: none." in run.stdout, run.stdout + run.stderr


def test_ctrl_c_says_what_to_do_and_leaves_no_half_release(geoexam, root, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(store, "move_into_place", interrupt)
    assert "run the same command again" in geoexam(*RELEASE, "-C", root, expect=130).err
    assert not list((root / "releases").iterdir())


def at_once(*jobs):
    """Each one's error, or None. Threads meet the same locks as processes do."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.exception() for future in list(map(pool.submit, jobs))]


def test_two_builds_and_then_two_releases_at_once(geoexam, small, root):
    geoexam("clean", "-C", root)
    workspace = open_workspace(root)
    assert at_once(*[lambda: build(workspace, tasks=["object_counting"])] * 2) == [None, None]
    (loser,) = filter(None, at_once(*[lambda: cut_release(workspace, "0.1.0", draft=True)] * 2))
    assert "never overwritten" in str(loser) and files_of(root / "releases") == small[1]


def test_cities_and_verdicts_added_at_once_are_all_kept(root):
    workspace, numbers = open_workspace(root), range(1, 5)
    cities = (lambda n=n: add_city(workspace, f"place {n}", (n, 0, n + 0.1, 0.1), "Gabon") for n in numbers)
    entries = (lambda n=n: append(workspace, [Reopening(question=str(n), at="2030")]) for n in numbers)
    assert not any(at_once(*cities, *entries))
    assert len(list_cities(workspace)) == 5 and sorted(read_ledger(workspace).rounds) == list("1234")


def test_clean_refuses_beside_a_command_and_then_removes_what_killed_ones_left(geoexam, root):
    leftovers = [".partial-a/copy.tif", "releases/.partial-b.0/images/c.png", "data/cache/inputs/ab/.partial-d.json"]
    for name in (*leftovers, "other workspace/.partial-e"):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_bytes(b"half")
    (root / "data/locks/build.1.killed.running").touch()
    before = files_of(root / "data/cache")
    with in_use(root, "build"):
        assert f"(build, process {os.getpid()})" in geoexam("clean", "-C", root, expect=1).err
    assert files_of(root / "data/cache") == before
    assert geoexam("clean", "-C", root, "--json").json["parts"]["unfinished"] == 12
    assert [path.name for path in root.rglob(".partial-*")] == [".partial-e"] and not list(root.rglob("*.running"))


def test_a_command_waits_for_clean(root, caplog):
    started = threading.Event()

    def command():
        with in_use(root, "build"):
            started.set()

    with caplog.at_level("INFO"), alone(root):
        threading.Thread(target=command).start()
        wait_until(lambda: "Waiting for `geoexam clean`" in caplog.text, 20)
        assert not started.is_set()
    assert started.wait(20)


def test_clean_keeps_what_a_provider_may_no_longer_have(geoexam, tmp_path):
    tile, words = replace(TILE, side_m=5700), ("build", "--task", "image_quality")
    with Catalogue(tmp_path / "served") as catalogue:
        catalogue.add_sentinel2("2023-07-20", tile)
        settings = "[benchmark]\ndev_share = 0\n[build]\nsets_per_task = 1\n[labels]\nenabled = false\n"
        root = empty_workspace(tmp_path, settings + catalogue.settings()).root
        add_city(open_workspace(root), "first", tile.city_box())
        geoexam(*words, "-C", root)
    before = files_of(root / "data/cache")
    for name in ("sheets/00/00.values.npy", "masks/00/00.json", "sentinel_hub/00/00.tif"):
        store.write_atomic(root / "data/cache" / name, "1234")

    cleaned = geoexam("clean", "-C", root, "--json").json
    assert cleaned["parts"]["sheets"] == 4 and cleaned["kept"].keys() == {"sheets", "masks", "sentinel_hub"}
    geoexam(*words, "-C", root)
    assert before.items() < files_of(root / "data/cache").items()
    geoexam("clean", "--all", "-C", root)
    assert [part.name for part in (root / "data/cache").iterdir()] == ["inputs"]


def test_the_temporary_folder_of_a_killed_process_goes_and_a_live_one_stays(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "geoexam-my-workspace").mkdir()
    with Scratch("live") as live:
        shutil.copytree(live, tmp_path / "geoexam-killed")  # The same files, which no process holds.
        with Scratch("next") as made:
            assert set(tmp_path.iterdir()) == {tmp_path / "geoexam-my-workspace", Path(live), Path(made)}


def test_a_tethered_server_ends_with_the_process_that_started_it():
    script = "import time; print('up', flush=True); time.sleep(600)"
    command = [sys.executable, "-I", tether.__file__, sys.executable, "-Ic", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        assert process.communicate(timeout=60)[0] == b""  # The pipe closes only when the server has gone too.
