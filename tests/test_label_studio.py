"""Against the real server. Every review here is a fixture, made by a script under a fake account."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import pytest

from geoexam import open_workspace
from geoexam.builders.gpt_collaboration import accounts
from geoexam.records import Format, ShortAnswer
from geoexam.review.queue import Queue, make_queue
from geoexam.review.studio.client import Studio, connect
from geoexam.review.studio.pull import pull
from geoexam.review.studio.push import send
from geoexam.review.studio.screens import task_of
from geoexam.review.studio.server import installation, is_installed
from geoexam.review.verdicts.correcting import box_iou, worded
from geoexam.review.verdicts.entries import Verdict
from geoexam.review.verdicts.ledger import read_ledger
from tests.support import town as drawn
from tests.support.guides import Guide, commands_in
from tests.support.label_studio import Server, drag, logged_in, results, submit, wait_for_pictures
from tests.support.prefect_server import PrefectServer
from tests.support.processes import environment, free_port, start, wait_until
from tests.support.releases import assert_full_sets, manifest_of, questions_of
from tests.support.reviews import ACCOUNTS

pytestmark = pytest.mark.heavy
SETTINGS = "[build]\nsets_per_task = 1\n[leakage]\nwaive = true\n"
TASKS = [f"--task={name}" for name in ("object_counting", "visual_grounding", "referring_expression_segmentation")]
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b> $key"


@pytest.fixture(scope="module")
def built(geoexam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviewed")
    workspace = drawn.empty_workspace(folder, SETTINGS)
    drawn.add_town(workspace, folder)
    geoexam("build", "-C", workspace.root, *TASKS)
    return workspace.root


@pytest.fixture(scope="module")
def guide(geoexam):
    return Guide("docs/review.md", geoexam, monkeypatch=None)


@pytest.fixture(scope="module")
def server(built, guide, tmp_path_factory):
    if not is_installed():
        pytest.skip("Label Studio is not installed; `make test-all` installs it")
    server = Server(shutil.copytree(built, tmp_path_factory.mktemp("served") / "work space é"), free_port())
    server.start(*guide.commands("2."))
    try:
        server.tokens = [server.sign_up(account) for account in ACCOUNTS]
        assert all(server.tokens)
        yield server
    finally:
        server.stop()


@pytest.fixture
def elsewhere(built, server, tmp_path, monkeypatch):
    """Another workspace, whose files the server cannot see."""
    folder = shutil.copytree(built, tmp_path / "elsewhere")
    (folder / "geoexam.toml").write_text(f'{SETTINGS}[review]\nreviewers = 1\nurl = "{server.url}"\n')
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", server.access["token"])
    return folder


def accept_what_is_open(geoexam, server):
    pushed = geoexam("review", "push", "-C", server.workspace, "--json").json
    for task in (task for project in pushed["projects"].values() for task in server.tasks(project)):
        for token in server.tokens[len(task["annotations"]) : 2]:
            server.annotate(task, token, decision="accept")
    geoexam("review", "pull", "-C", server.workspace)
    return pushed


def test_from_the_guide_to_errata(geoexam, guide, server, browser, tmp_path, monkeypatch):
    folder, (_, second, third) = server.workspace, server.tokens
    monkeypatch.chdir(folder)

    def step(number):
        return guide.follow(number, run=lambda *arguments: geoexam(*arguments, "--json").json)

    assert server.sign_up("stranger@example.invalid", f"{server.url}/user/signup/") is None
    assert "running already" in geoexam("review", "serve", "-C", folder, expect=2).err
    step("1.")
    (pushed,), (again,) = step("3."), step("3.")
    assert pushed["added"] >= 9 and again["added"] == 0
    project = pushed["projects"]["routine/single_choice"]
    task = server.tasks(project)[0]
    id, key = task["data"]["id"], task["meta"]["geoexam"]["key"]

    with logged_in(browser, server.url, ACCOUNTS[0]) as page:
        page.goto(f"{server.url}/projects/{project}/data?labeling=1")
        wait_for_pictures(page)
        assert not page.get_by_text("The key:").is_visible()
        page.locator(".own").get_by_text(f"{key}. ").click()
        page.screenshot(path=tmp_path / "blind.png")
        page.keyboard.press("k")
        page.get_by_text("The key:").wait_for()
        page.keyboard.press("a")
        page.screenshot(path=tmp_path / "revealed.png")
        submit(page)
    server.annotate(task, second, answer="AB"[key == "A"], decision="reject", flags="rigour", comment=MARKUP)
    for other in (
        one for project in pushed["projects"].values() for one in server.tasks(project) if one["id"] != task["id"]
    ):
        for token in server.tokens[:2]:
            server.annotate(other, token, decision="accept")
    pulled, status = step("4.")
    assert pulled["verdicts"] == 2 * pushed["added"] and status["disputed"] == [id]

    (disputed,) = server.tasks(step("3.")[0]["projects"]["disputed/single_choice"])
    server.annotate(disputed, third, answer=key, decision="accept")
    server.annotate(disputed, second, decision="reject", flags="rigour", comment=MARKUP)
    with guide:
        step("4.")
        step("5.")
    first = questions_of(folder / "releases" / "1.0.0")
    assert len(first) == pushed["added"]
    traced = geoexam("trace", id, "-C", folder).out
    assert re.search(rf"reviewer-1, \S+: accept; own answer: {key}", traced) and "reviewer-3" in traced
    assert MARKUP in traced and "example.invalid" not in traced
    page = browser.new_page(viewport={"width": 1300, "height": 2000})
    page.goto((folder / "releases" / "1.0.0" / "report.html").as_uri() + f"#{id}")
    assert MARKUP in page.inner_text("#question dl") and not page.locator("#question dl b").count()
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    page.close()

    drawn.add_town(open_workspace(folder), tmp_path, "second", (531_000, 5_033_000), seed=2)
    geoexam("build", "-C", folder, "--city", "second", *TASKS[:2])
    added = accept_what_is_open(geoexam, server)["added"]
    geoexam("release", "1.1.0", "-C", folder)
    rows = questions_of(folder / "releases" / "1.1.0")
    assert [row for row in rows if row["city"] == "town"] == first and len(rows) == len(first) + added > len(first)

    boxed = next(row for row in rows if row["format"] == "box" and row["city"] == "second")
    image = next(row for row in first if row["format"] == "mask")["images"][0]
    geoexam("review", "reopen", boxed["id"], "-C", folder)
    (task,) = server.tasks(geoexam("review", "push", "-C", folder, "--json").json["projects"]["doubtful/box"])
    left, top, right, bottom = (100 * edge for edge in boxed["answer"])
    for token in server.tokens[:2]:
        box = {"x": left - 1, "y": top - 1, "width": right - left + 2, "height": bottom - top + 2}
        server.annotate(task, token, decision="correct", key=box)
    assert geoexam("review", "pull", "-C", folder, "--json").json["settled"]["corrected"] == [boxed["id"]]
    geoexam("withdraw", image, "--reason", "private land", "-C", folder)
    accept_what_is_open(geoexam, server)
    geoexam("release", "1.1.1", "-C", folder)
    geoexam("verify", "1.1.1", "-C", folder)
    patch = folder / "releases" / "1.1.1"
    assert_full_sets(questions_of(patch))
    assert image not in manifest_of(patch)["files"]
    changes = geoexam("diff", "1.1.0", "1.1.1", "-C", folder).out
    assert f"{boxed['id']} (visual_grounding): key corrected in review" in changes
    assert "withdrawn: private land" in changes


def test_every_screen_on_a_server_that_cannot_see_the_files(geoexam, server, elsewhere, browser, tmp_path):
    workspace = open_workspace(elsewhere)
    queue = make_queue(workspace)
    by_format = {one.format: one for one in queue.questions}
    plain = by_format["single_choice"]
    evidence = plain.provenance.evidence
    three = plain.provenance.model_copy(update={"evidence": evidence.model_copy(update={"views": evidence.views * 3})})
    plain = plain.model_copy(update={"images": plain.images * 3, "provenance": three, "method": "gpt_collaboration"})
    for format, options, key in (
        ("multi_choice", (MARKUP, "Roofs", "Trees"), ("A", "C")),
        ("true_false", (), False),
        ("fill_blank", (), ("red", "grey")),
    ):
        by_format[format] = worded(plain, f"{format} [BLANK1] {MARKUP}", options).model_copy(
            update={"format": format, "answer": key}
        )
    rule = ShortAnswer(kind="number", unit="m", tolerance=0.1, relative=True)
    ruled = three.model_copy(update={"evidence": three.evidence.model_copy(update={"short_answer": rule})})
    steps = ("The dot is 330 to 350 m from water.", MARKUP)
    by_format["short_answer"] = worded(plain, "How far is the dot from water, to within 10%?", ()).model_copy(
        update={"format": "short_answer", "answer": "340 m", "level": "hard", "explanation": steps, "provenance": ruled}
    )
    draft = accounts.AccountDraft(
        id="ab12",
        task="image_caption",
        city="town",
        image=accounts.image_path("ab12"),
        instruction="Describe it.",
        text=MARKUP,
        model="fake",
    )
    accounts.put_draft(workspace, draft, _a_picture(plain, queue))
    geoexam("review", "push", "-C", elsewhere)
    with connect(workspace) as studio:
        send(studio, Queue(list(by_format.values()), queue.policy, queue.mender))
        projects = {name.split("/")[-1]: project.id for name, project in studio.projects().items()}

    with logged_in(browser, server.url, ACCOUNTS[0]) as page:
        for screen in (*get_args(Format), "accounts"):
            page.goto(f"{server.url}/projects/{projects[screen]}/data?labeling=1")
            wait_for_pictures(page)
            _work_on(page, screen, by_format.get(screen))
            page.screenshot(path=tmp_path / f"{screen}.png")
            assert page.title() != "run" and not page.locator(".columns b").count()
            assert screen in ("single_choice", "box", "mask") or MARKUP in page.inner_text(".columns")
            submit(page)

    assert geoexam("review", "pull", "-C", elsewhere, "--json").json["invalid"] == {}
    verdicts = {one.question: one for one in read_ledger(workspace).of(Verdict)}
    got = {format: verdicts[one.id] for format, one in by_format.items()}
    assert all(got[format].matched for format in ("multi_choice", "true_false", "fill_blank", "box"))
    assert (got["single_choice"].stem, got["single_choice"].flags) == ("How many, then?", ("rigour",))
    assert got["true_false"].key is True and got["mask"].decision == "reject"
    assert (got["short_answer"].matched, got["short_answer"].key) == (True, "1200 m")
    assert box_iou(got["box"].key, (0.4, 0.4, 0.6, 0.6)) > 0.85
    (text,) = accounts.expert_texts(workspace).values()
    assert (text.author, text.text) == ("reviewer-1", "Houses on grass.")


def _a_picture(question, queue):

    pictures = []
    task_of(question, queue.mender, lambda name, picture: pictures.append(picture))
    return pictures[0]


def _work_on(page, screen, question):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def write(name, text):
        page.fill(f"textarea[name={name}], input[name={name}]", text)
        page.locator(".shown :is(h2, h3)").first.click()

    if screen == "accounts":
        press("c")
        return write("text", "Houses on grass.")
    if screen in ("box", "mask"):
        drag(page, ".shown", question.answer if screen == "box" else (0.1, 0.1, 0.3, 0.3))
    elif screen == "fill_blank":
        write("answer", "Red\ngrey")
    elif screen == "short_answer":
        assert "340" not in page.inner_text(".columns") and "330" not in page.inner_text(".columns")
        write("answer", "0.36 km")
    else:
        press(*{"single_choice": "1", "multi_choice": "13", "true_false": "2"}[screen])
    press("k")
    page.get_by_text("What is wrong").wait_for()
    press({"mask": "x", "multi_choice": "a", "fill_blank": "a"}.get(screen, "c"))
    if screen == "single_choice":
        press("w")
        write("stem", "How many, then?")
    elif screen == "short_answer":
        assert "The key: 340 m, within 10%" in page.inner_text(".judging")
        write("key", "1.2 km")
    elif screen == "true_false":
        press("Shift+1")
    elif screen in ("box", "mask"):
        wait_for_pictures(page, 2)
        page.wait_for_selector(".judging canvas")
        if screen == "box":
            drag(page, ".judging", (0.4, 0.4, 0.6, 0.6))
    return None


def test_odd_annotations_and_cut_off_commands(geoexam, server, elsewhere, tmp_path):
    workspace = open_workspace(elsewhere)
    with connect(workspace) as studio:
        pushing = start(environment(tmp_path), "geoexam", "review", "push", "-C", elsewhere)
        assert "Sending" in pushing.stderr.readline() and "Sending" in pushing.stderr.readline()
        pushing.kill()
        pushing.communicate()
        pushed = geoexam("review", "push", "-C", elsewhere, "--json").json
        tasks = [task for project in pushed["projects"].values() for task in server.tasks(project)]
        assert 0 < pushed["already_there"] < len(tasks) == len({task["data"]["id"] for task in tasks})
        assert len(tasks) == len(make_queue(workspace).questions) and len(studio.projects()) == 3

    edited, deleted, invalid, skipped, tidied = tasks[-5:]
    made = {task["id"]: server.annotate(task, decision="accept") for task in (tasks[0], edited, deleted, tidied)}
    server.annotate(invalid, answer="Z", decision="accept")
    server.call("POST", f"/api/tasks/{skipped['id']}/annotations/", json={"result": [], "was_cancelled": True})
    assert len(geoexam("review", "pull", "-C", elsewhere, "--json").json["invalid"]) == 1
    server.call("PATCH", f"/api/annotations/{made[edited['id']]['id']}/", json={"result": results(decision="reject")})
    server.call("DELETE", f"/api/annotations/{made[deleted['id']]['id']}/")
    server.call("DELETE", f"/api/tasks/{tidied['id']}/")
    geoexam("review", "push", "-C", elsewhere)  # Before the deletion has been pulled.
    geoexam("review", "pull", "-C", elsewhere)
    decisions = {one.question: one.decision for one in read_ledger(workspace).verdicts.values()}
    assert [decisions[task["data"]["id"]] for task in tasks[-5:]] == [
        "reject",
        "deleted",
        "invalid",
        "skipped",
        "accept",
    ]
    before = len(read_ledger(workspace).entries)
    geoexam("review", "pull", "-C", elsewhere)
    assert len(read_ledger(workspace).entries) == before


# A pull that is killed as it is about to store the second project's verdicts.
KILLED_PULL = """
import os, sys
from geoexam import open_workspace, store
from geoexam.review.studio.pull import pull

moves = iter([store.move_into_place, lambda *paths: os.kill(os.getpid(), 9)])
store.move_into_place = lambda *paths: next(moves)(*paths)
pull(open_workspace(sys.argv[1]))
"""


def test_a_server_killed_during_a_push_and_a_killed_pull(geoexam, server, elsewhere, tmp_path, monkeypatch):
    add = Studio.add

    def port_is_free():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    def kill_after_the_first_request(*arguments):
        add(*arguments)
        server.process.kill()
        server.process.communicate()
        wait_until(port_is_free, 60)

    with monkeypatch.context() as patch:
        patch.setattr(Studio, "add", kill_after_the_first_request)
        assert "run the command again" in geoexam("review", "push", "-C", elsewhere, expect=1).err
    server.start()
    pushed = geoexam("review", "push", "-C", elsewhere, "--json").json
    projects = [server.tasks(project) for project in pushed["projects"].values()]
    ids = [task["data"]["id"] for tasks in projects for task in tasks]
    assert 0 < pushed["already_there"] < len(ids) == len(set(ids)) == pushed["already_there"] + pushed["added"]

    for tasks in projects:
        server.annotate(tasks[0], decision="accept")
    assert subprocess.run([sys.executable, "-c", KILLED_PULL, elsewhere], env=environment(tmp_path)).returncode == -9
    workspace = open_workspace(elsewhere)
    assert len(read_ledger(workspace).of(Verdict)) == 1
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pulled.verdicts for pulled in pool.map(pull, [workspace] * 2)) == [0, 2]
    assert len(read_ledger(workspace).of(Verdict)) == 3


def test_a_wrong_token_or_address_is_named(geoexam, server, elsewhere, monkeypatch):
    assert (
        "does not answer as Label Studio"
        in geoexam("review", "pull", "--url", f"{server.url}/nowhere", "-C", elsewhere, expect=2).err
    )
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "0" * 40)
    assert "refused the token" in geoexam("review", "push", "-C", elsewhere, expect=2).err


def test_a_stopped_server_loses_nothing_and_comes_back_behind_the_proxy(
    geoexam, guide, server, elsewhere, browser, tmp_path, monkeypatch
):
    pushed = geoexam("review", "push", "-C", elsewhere, "--json").json
    for project in pushed["projects"].values():
        server.annotate(server.tasks(project)[0], decision="accept")
    listing, listed = Studio.tasks, []

    def stop_after_the_first_project(*arguments, **options):
        if listed:
            server.stop()
        listed.append(True)
        return listing(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Studio, "tasks", stop_after_the_first_project)
        assert "run the command again" in geoexam("review", "pull", "-C", elsewhere, expect=1).err
    assert "review serve" in geoexam("review", "push", "-C", server.workspace, expect=1).err

    port = free_port()
    public = f"https://localhost:{port}"
    guide.stand_ins = {"https://review.example.org": public, "443": f"127.0.0.1:{port}"}
    guide.stand_ins |= {":8080": f":{server.port}", "/etc/ssl/review": tmp_path}
    server.start(*guide.commands("Remote colleagues"))
    assert server.access["invitation"].startswith(f"{public}/user/signup/?token=")
    assert geoexam("review", "pull", "-C", elsewhere, "--json").json["verdicts"] == 2
    assert len(read_ledger(open_workspace(elsewhere)).entries) == 3

    proxy = _start_proxy(tmp_path, dict(guide.blocks("Remote colleagues"))["nginx"])
    try:
        own = geoexam("review", "push", "-C", server.workspace, "--json").json["projects"]["routine/mask"]
        with logged_in(browser, public, ACCOUNTS[2]) as page:
            page.goto(f"{public}/projects/{own}/data?task={server.tasks(own)[0]['id']}")
            wait_for_pictures(page)
            page.goto(f"{public}/projects/{pushed['projects']['routine/single_choice']}/data?labeling=1")
            wait_for_pictures(page)
            for key in "1ka":
                page.keyboard.press(key)
            submit(page)
    finally:
        proxy.terminate()
        proxy.wait()
    assert geoexam("review", "pull", "-C", elsewhere, "--json").json["verdicts"] == 1


def _start_proxy(folder, recipe):
    """nginx with the recipe in the docs, on loopback and with a certificate made for the test."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin:{installation().parent}/nginx/usr/sbin")
    assert program, "scripts/heavy/label_studio.sh installs nginx"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout privkey.pem -out fullchain.pem"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    scratch = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    Path(folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f"http {{ access_log off; {scratch} {recipe} }}"
    )
    proxy = subprocess.Popen([program, "-e", folder / "nginx.log", "-c", folder / "nginx.conf"])
    wait_until((folder / "nginx.pid").exists, 20)
    return proxy


def test_the_scheduled_flow_of_the_manual_pulls_reviews_and_builds(geoexam, server, elsewhere, tmp_path, monkeypatch):
    guide = Guide("docs/flows.md", geoexam, monkeypatch)
    monkeypatch.chdir(elsewhere)
    with PrefectServer(tmp_path) as prefect:
        env = environment(tmp_path, PREFECT_API_URL=prefect.url, PREFECT_RUNNER_POLL_FREQUENCY="1")
        pushing = start(env, "geoexam", "review", "push", "--json")
        pushed = json.loads(pushing.communicate()[0])
        server.annotate(server.tasks(pushed["projects"]["routine/single_choice"])[0], decision="accept")
        geoexam("clean")

        (_, script), *blocks = guide.blocks("Refresh on a schedule")
        Path(script.splitlines()[0].removeprefix("# ")).write_text(script)
        (_, *serve), run_now = (words for _, block in blocks for words in commands_in(block))
        with subprocess.Popen([sys.executable, *serve], env=env) as serving:
            try:
                (deployment,) = wait_until(lambda: prefect.read("deployments"))
                subprocess.run([sys.executable, "-m", *run_now], env=env, check=True, timeout=900)
            finally:
                serving.terminate()

        assert deployment["schedules"][0]["active"] and deployment["schedules"][0]["schedule"]["cron"] in script
        tables = {}
        for name in ("review-push", "review-pull", "build", "refresh"):
            (run,) = (
                one for one in prefect.flow_runs(f"geoexam-{name}", elsewhere) if one["state_type"] == "COMPLETED"
            )
            tables[name] = prefect.table(run)
    assert tables["review-push"][0]["added"] == pushed["added"] and tables["review-pull"][0]["verdicts"] == 1
    assert len(read_ledger(open_workspace(elsewhere)).verdicts) == 1
    assert {f"--task={row['task']}" for row in tables["refresh"] if row["kept"]} == set(TASKS)
    geoexam("release", "0.1.0", "--draft")
