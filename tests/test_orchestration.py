"""The real flows: on Prefect's temporary server, on a user's own, and on a Dask cluster."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import psutil
import pytest

from geoexam.builders.catalogue import load_catalogue
from geoexam.errors import InputError
from geoexam.flows import cluster, engine, jobs
from geoexam.flows.temporary_server import _copy_database
from geoexam.geo import ground
from geoexam.records import CityInputs
from geoexam.release import sharing
from geoexam.release.folder import open_release
from geoexam.workspace import open_workspace
from tests.support.guides import Guide
from tests.support.prefect_server import PrefectServer
from tests.support.processes import environment, files_of, free_port, start, wait_until
from tests.support.town import add_town, empty_workspace, write_geojson

TASKS = ("--task", "object_counting,object_localization")
FAR = (701_000, 5_003_000)
# A check that keeps every question, and makes the trouble that the files in the folder $TROUBLE ask for.
TROUBLE = """
import contextlib, os, pathlib, time
import geoexam
from geoexam.sources.http import HttpError

@geoexam.check
def trouble(facts, truth):
    if "TROUBLE" not in os.environ:
        return None
    folder = pathlib.Path(os.environ["TROUBLE"])
    if (folder / "raise").exists() and facts.cutouts[0].chip.bounds[0] > 700_000:
        raise KeyError("https://host/file.tif?sig=SECRET")
    if (folder / "busy").exists():
        (folder / "busy").unlink()
        raise HttpError("Try later.", 503)
    if (folder / "die").exists():
        with contextlib.suppress(FileNotFoundError):
            (folder / "die").unlink()
            os.kill(os.getpid(), 9)
    try:
        (folder / "hang").rename(folder / f"hanging-{os.getpid()}")
    except FileNotFoundError:
        return None
    time.sleep(600)
"""


@pytest.fixture
def root(tmp_path):
    workspace = empty_workspace(tmp_path, "[build]\nsets_per_task = 1\n[run]\n")
    add_town(workspace, tmp_path)
    add_town(workspace, tmp_path, "far", FAR, seed=2)
    (workspace.root / "qc" / "trouble.py").write_text(TROUBLE)
    return workspace.root


def use_dask(root, address):
    with (root / "geoexam.toml").open("a") as file:
        file.write(f'dask_scheduler = "{address}"\n')


def release(geoexam, root):
    assert "without a worker" not in geoexam("release", "0.1.0", "--draft", "-C", root).err
    files = files_of(root / "releases" / "0.1.0")
    assert json.loads(files["questions.json"])
    return files


def hanging(folder):
    return int(wait_until(lambda: list(folder.glob("hanging-*")))[0].name.split("-")[1])


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.heavy
def test_the_flow_equals_inline_and_outlives_a_failing_city_and_a_dead_worker(geoexam, root, tmp_path):
    inline = shutil.copytree(root, tmp_path / "inline")
    geoexam("build", "-C", inline, "--city", "town", *TASKS)
    (tmp_path / "raise").touch()
    (tmp_path / "die").touch()
    process = start(environment(tmp_path, TROUBLE=str(tmp_path)), "geoexam", "build", "-C", root, "--json", *TASKS)
    out, err = process.communicate(timeout=300)

    assert process.returncode == 1, err
    errors = {city["city"]: city["error"] for city in json.loads(out)["cities"]}
    assert errors["town"] is None
    assert errors["far"].startswith("KeyError: 'https://host/file.tif' (trouble.py, line")
    assert not (tmp_path / "die").exists()
    assert all(
        line.startswith(("town: ", "far: ", "Cities: ", "Starting Prefect", "Object tasks"))
        for line in err.splitlines()
    ), err
    assert "SECRET" not in out + err
    assert not list((tmp_path / "tmp").iterdir()) and not files_of(tmp_path / "prefect")
    assert release(geoexam, root) == release(geoexam, inline)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ('dask_scheduler = "my cluster"', "tcp://127.0.0.1:8786"),
        ('engine = "inline"\ndask_scheduler = "a:1"', "Remove"),
    ],
)
def test_unusable_cluster_settings_are_refused(geoexam, tmp_path, setting, advice):
    (tmp_path / "geoexam.toml").write_text(f"[run]\n{setting}\n")
    assert advice in geoexam("build", "-C", tmp_path, expect=2).err


def test_each_task_is_in_exactly_one_share(root):
    workspace = open_workspace(root)
    inputs = CityInputs.model_validate_json(jobs.fetch(str(root), "town"))
    for most, finely in ((1, True), (2, True), (100, True), (1, False), (100, False)):
        shares = jobs.shares(workspace, inputs, [], most, finely)
        assert min(most, 2) * finely <= len(shares) <= (most if finely else min(most, 2)) and all(shares)
        assert sorted(name for share in shares for name in share) == sorted(load_catalogue(root).tasks)


def test_a_missing_dask_extra_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[dask\]"'):
        cluster.dask_runner("tcp://127.0.0.1:8786", ".", has_server=True)


@pytest.mark.heavy
@pytest.mark.parametrize("ending", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)], ids=["ctrl-c", "kill"])
def test_a_stopped_build_leaves_no_process_or_database(root, tmp_path, ending):
    send, number = ending
    (tmp_path / "hang").touch()
    process = start(
        environment(tmp_path, TROUBLE=str(tmp_path)),
        *("geoexam", "build", "-C", root, *TASKS),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        hanging(tmp_path)
        children = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert len(children) == 4  # The server, two workers, and Python's tracker of their semaphores.
    assert process.returncode in (130, -signal.SIGKILL) and "Traceback" not in err, err
    wait_until(lambda: not any(map(is_alive, children)), 20)
    assert not list((tmp_path / "tmp").iterdir())


SCRIPT = """
import sys
import geoexam

print("The script runs.")

@geoexam.check
def only_in_this_script(facts, truth):
    print("Its check runs.")

print(geoexam.build(geoexam.open_workspace(sys.argv[1]), tasks=["object_counting"]).failed)
"""


@pytest.mark.heavy
def test_a_script_runs_once_with_its_own_check_and_a_busy_provider_is_tried_again(root, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "busy").touch()
    (tmp_path / "raise").touch()
    env = environment(tmp_path, TROUBLE=str(tmp_path))
    done = subprocess.run([sys.executable, tmp_path / "script.py", root], env=env, capture_output=True, text=True)
    first, *checks, last = done.stdout.splitlines()
    assert (first, set(checks), last, done.stderr) == ("The script runs.", {"Its check runs."}, "['far']", "")
    assert not (tmp_path / "busy").exists()


def leaving_all_to_the_last(next_for):
    return lambda runs, place: next_for(runs, place) if place else None


def test_commands_with_no_work_for_prefect_do_not_import_it(geoexam, root, monkeypatch):
    build = ("build", "-C", root, "--city", "town", "--task", "object_counting")
    geoexam(*build)
    in_threads = release(geoexam, root)
    shutil.rmtree(root / "releases")
    monkeypatch.setenv("GEOEXAM_ENGINE", "prefect")
    monkeypatch.setattr(engine, "sys", SimpleNamespace(modules={}))  # Another test may have imported Prefect.
    for module in ("orchestration", "recording"):
        monkeypatch.setitem(sys.modules, f"geoexam.flows.{module}", None)
    geoexam(*build)
    assert "No training set" in geoexam("leakage", "check", "-C", root, expect=2).err
    monkeypatch.setattr(sharing._Runs, "next_for", leaving_all_to_the_last(sharing._Runs.next_for))
    assert release(geoexam, root) == in_threads


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[:5000], lambda whole: b"x" * len(whole)])
def test_a_damaged_empty_database_is_not_used(tmp_path, damage):
    kept, copy = tmp_path / "kept #1.db", tmp_path / "copy.db"
    assert not _copy_database(kept, copy)
    with closing(sqlite3.connect(kept)) as database:
        database.executescript("CREATE TABLE flow (id); CREATE TABLE flow_run (id);")
    assert _copy_database(kept, tmp_path / "whole.db")
    kept.write_bytes(damage(kept.read_bytes()))
    assert not _copy_database(kept, copy) and not copy.exists()


@pytest.mark.heavy
@pytest.mark.parametrize("absent", ["Prefect server", "Dask scheduler"])
def test_an_absent_server_is_bad_input(root, tmp_path, absent):
    address, env = f"127.0.0.1:{free_port()}", environment(tmp_path)
    if absent == "Dask scheduler":
        use_dask(root, address)
    else:
        env["PREFECT_API_URL"] = f"http://{address}/api"
    process = start(env, "geoexam", "build", "-C", root)
    _, err = process.communicate(timeout=120)
    assert (
        process.returncode == 2 and err.splitlines()[-1].startswith(f"Error: No {absent} answers at") and address in err
    ), err


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with PrefectServer(tmp_path_factory.mktemp("prefect")) as running:
        yield running


def finish(process, expect=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == expect and "Traceback" not in err, err
    return out + err


@pytest.mark.heavy
def test_the_server_shows_what_failed_and_each_funnel(geoexam, root, server, tmp_path):
    def run(*arguments, expect):
        return finish(start(env, "geoexam", *arguments, "-C", root), expect)

    env = environment(tmp_path, TROUBLE=str(tmp_path), PREFECT_API_URL=server.url, PREFECT_LOGGING_LEVEL="INFO")
    env |= {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
    (tmp_path / "raise").touch()
    (tmp_path / "die").touch()
    assert "Failed: far: KeyError" in run("build", *TASKS, expect=1)
    (build,) = server.flow_runs("geoexam-build", folder=root)
    assert build["state_type"] == "FAILED" and "far: KeyError" in build["state"]["message"]
    wait_until(lambda: {("city town", "COMPLETED"), ("city far", "FAILED")} <= server.task_states(build), 60)
    assert not {state for _, state in server.task_states(build)} & {"RUNNING", "PENDING"}
    rows = server.table(build)
    assert [row["task"] for row in rows] == TASKS[1].split(",")
    assert all(row["proposed"] > row["kept"] == 4 and row["dropped"] for row in rows)

    run("release", "0.1.0", "--draft", expect=0)
    (cut,), made = server.flow_runs("geoexam-release", folder=root), open_release("0.1.0", root)
    assert cut["state_type"] == "COMPLETED" and sum(row["kept"] for row in server.table(cut)) == len(made.questions)

    chip = made.questions[0].provenance.chips[0]
    trained = write_geojson(tmp_path / "trained.geojson", [ground.footprint(chip.bounds, chip.crs)])
    geoexam("leakage", "add", "trained", trained, "-C", root)
    assert "questions match" in run("leakage", "check", "0.1.0", expect=1)
    (check,) = server.flow_runs("geoexam-leakage-check", folder=root)
    assert check["state_type"] == "FAILED" and server.table(check)[0]["matched"] > 0

    assert "with no password" in run("review", "pull", "--url", f"http://me:SECRET@127.0.0.1:{free_port()}", expect=2)
    assert [one["state_type"] for one in server.flow_runs("geoexam-review-pull", folder=root)] == ["FAILED"]
    assert server.read("logs")
    assert "SECRET" not in json.dumps([server.read(kind) for kind in ("flow_runs", "task_runs", "logs", "artifacts")])


@pytest.mark.heavy
def test_a_release_does_not_need_the_server_that_would_record_it(root, tmp_path):
    env = environment(tmp_path, PREFECT_API_URL=f"http://127.0.0.1:{free_port()}/api")
    said = finish(start(env, "geoexam", "release", "one", "-C", root), expect=2)
    assert "This run is not recorded. No Prefect server answers" in said and "is not a version" in said


@pytest.mark.heavy
def test_the_cluster_guide_gives_the_local_release_even_when_a_worker_is_killed(
    geoexam, root, server, tmp_path, monkeypatch
):
    guide = Guide("docs/flows.md", geoexam, monkeypatch, tasks=TASKS[1])
    guide.stand_ins = {"4200": server.port, "8786": free_port(), "8787": free_port()}
    local = shutil.copytree(root, tmp_path / "local")
    monkeypatch.chdir(root)
    guide.follow("3.")
    disturbed = shutil.copytree(root, tmp_path / "disturbed")

    with guide, ExitStack() as stack:

        def run(*arguments, **options):
            exported = {name: value for name, value in os.environ.items() if name == "PREFECT_API_URL"}
            env = environment(tmp_path, TROUBLE=str(tmp_path), **exported)
            process = stack.enter_context(start(env, *arguments, start_new_session=True, **options))
            stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
            return process

        commands = (*guide.commands("1."), *guide.commands("2."))
        *_, workers = (run(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for words in commands)
        geoexam("build", "-C", local, *TASKS)

        guide.follow("4.", run=lambda *arguments: finish(run("geoexam", *arguments)))
        (tmp_path / "hang").touch()
        building = run("geoexam", "build", "-C", disturbed, *TASKS)
        busy = hanging(tmp_path)
        next(one for one in psutil.Process(workers.pid).children(recursive=True) if one.pid == busy).kill()
        finish(building)
        said = finish(run("geoexam", "release", "0.1.0", "--draft", "-C", root))
        assert "Releasing with " in said and "without a worker" not in said

    runs = [run for folder in (root, disturbed) for run in server.flow_runs("geoexam-build", folder=folder)]
    assert [run["state_type"] for run in runs] == ["COMPLETED"] * 2
    expected = release(geoexam, local)
    assert files_of(root / "releases" / "0.1.0") == expected
    assert release(geoexam, disturbed) == expected
