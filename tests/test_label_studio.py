"""Against the real server. Every review here is a fixture, made by a script under a fake account."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from geoexam import open_release, open_workspace
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.explaining import OUTLINES
from geoexam.builders.gpt_collaboration import accounts
from geoexam.builders.stored_questions import open_facts
from geoexam.builders.views import render
from geoexam.release.cut import preview
from geoexam.review.queue import Queue, make_queue
from geoexam.review.status import status as read_status
from geoexam.review.studio.client import Studio, connect
from geoexam.review.studio.pull import pull
from geoexam.review.studio.push import send
from geoexam.review.studio.server import installation, is_installed
from geoexam.review.verdicts.correcting import box_iou, worded
from geoexam.review.verdicts.entries import Verdict, content_of
from geoexam.review.verdicts.ledger import read_ledger
from geoexam.review.verdicts.mending import Mender
from tests.support import town as drawn
from tests.support.guides import Guide, commands_in
from tests.support.label_studio import Server, likeness, logged_in, results
from tests.support.models import ModelServer
from tests.support.prefect_server import PrefectServer
from tests.support.processes import environment, free_port, start, wait_until
from tests.support.releases import assert_full_sets, manifest_of, questions_of
from tests.support.reviews import ACCOUNTS
from tests.support.writers import Honest, forest_workspace, name_models

pytestmark = pytest.mark.heavy
SETTINGS = drawn.in_edition("[build]\nsets_per_task = 1\n[leakage]\nwaive = true\n")
TASKS = [f"--task={name}" for name in ("object_counting", "visual_grounding", "referring_expression_segmentation")]
WRITING = "[rules]\nmin_chip_px = 48\n[build]\nsets_per_task = 1\n[writing]\nwindow_px = 48\ntasks_per_window = 6\n"
WRITING += "min_changed_share = 0\nblind_tries = 1\nprograms = false\n"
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


@pytest.fixture(scope="module")
def desk(server, browser):
    with logged_in(browser, server.url, ACCOUNTS[0]) as desk:
        yield desk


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


def test_from_the_guide_to_errata(geoexam, guide, server, desk, browser, tmp_path, monkeypatch):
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

    assert desk.open(project) == id and not desk.says("The key:")
    desk.page.locator(".own").get_by_text(f"{key}. ").click()
    assert desk.says(f"The key: {key}")
    desk.press("a")
    desk.submit()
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


def pushed_from(geoexam, folder, *options):
    """The projects' ids by format, and the questions by id."""
    projects = geoexam("review", "push", "-C", folder, *options, "--json").json["projects"]
    questions = {one.id: one for one in make_queue(open_workspace(folder)).questions}
    return {name.split("/")[-1]: id for name, id in projects.items()}, questions


def verdicts_in(folder):
    return {one.question: one for one in read_ledger(open_workspace(folder)).of(Verdict)}


def images_of(folder, question):
    facts = open_facts(question, preview(open_workspace(folder)).mender.locate)
    return [render(facts, view) for view in facts.evidence.views]


def wrong_option(question):
    """Its digit and its letter."""
    return ("2", "B") if question.answer == "A" else ("1", "A")


def test_no_keystroke_changes_an_answer_or_loses_a_correction(geoexam, elsewhere, desk):
    projects, questions = pushed_from(geoexam, elsewhere, TASKS[0])
    changed = questions[desk.open(projects["single_choice"])]
    assert likeness(desk.seen(), *images_of(elsewhere, changed)) > 0.98
    assert not desk.says("The key") and not desk.says("Task:")
    desk.press("9")
    assert not desk.says("The key")
    desk.press(wrong_option(changed)[0], "k", str("ABCD".index(changed.answer) + 1), "k", "k", "a")
    assert desk.says(f"The key: {changed.answer}")
    desk.submit()

    corrected = questions[desk.next(changed.id)]
    digit, letter = wrong_option(corrected)
    desk.press(digit, "k", "c", digit)
    assert "Mark the right key" in desk.refusal()
    desk.press(digit)
    desk.submit()

    counted = questions[desk.next(corrected.id)]
    desk.press("c")
    assert desk.says("The key:") and "Mark the right key" in desk.refusal()
    desk.press("0")
    assert "Type the true count" in desk.refusal()
    desk.page.fill("[name=count]", "14")
    assert desk.says("In digits alone, or you reject the question")
    desk.press("Control+Enter")
    assert "Enter ends typing" in desk.page.evaluate(
        "getComputedStyle(document.activeElement.closest('form'), '::after').content"
    )
    desk.press("Enter")
    desk.submit()

    reworded = questions[desk.next(counted.id)]
    desk.page.locator(".own").get_by_text(f"{reworded.answer}. ").click()
    desk.press(wrong_option(reworded)[0], "s", "w")
    desk.write("How many, then?", "Shift+Enter")
    assert desk.says("Change something, or you reject the question")
    desk.submit()

    pulled = geoexam("review", "pull", "-C", elsewhere, "--json").json
    assert (pulled["verdicts"], pulled["invalid"], pulled["reread"]) == (4, {}, {})
    got = verdicts_in(elsewhere)
    expected = {
        changed.id: {"decision": "accept", "answer": wrong_option(changed)[1], "matched": False},
        corrected.id: {"decision": "correct", "answer": letter, "key": letter},
        counted.id: {"decision": "correct", "answer": None, "key": None, "count": 14},
        reworded.id: {"matched": True, "key": None, "stem": "How many, then?", "flags": ("rigour",)},
    }
    assert {id: got[id].model_dump(include=set(fields)) for id, fields in expected.items()} == expected


def test_the_picture_to_draw_on_is_whole_and_every_box_counts(geoexam, elsewhere, desk):
    projects, questions = pushed_from(geoexam, elsewhere, *TASKS[1:])
    new, id, met = (0.4, 0.4, 0.6, 0.6), desk.open(projects["box"]), []
    for size, steps in ((1366, 768), ("n", "c", new)), ((1440, 900), (new, "k", "c")), ((1280, 800), ("c",)):
        met.append(id)
        assert likeness(desk.seen(), *images_of(elsewhere, questions[id])) > 0.98
        for step in steps:
            desk.drag(step) if step is new else desk.press(step)
        assert desk.says("With neither, you reject the question")
        desk.page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))  # For the next to open in.
        desk.submit()
        id = desk.next(id)

    def shows_the_key():
        return (abs(desk.seen() - np.array(OUTLINES["key"][0])).max(axis=2) < 20).any()

    mask = questions[desk.open(projects["mask"])]
    desk.drag((0.1, 0.1, 0.3, 0.3))
    assert not shows_the_key()
    desk.press("k", "x")
    assert shows_the_key() and not desk.says("Correct the key")
    desk.submit()

    said = geoexam("review", "pull", "-C", elsewhere).out
    drawn_after, drawn_before, not_drawn, masked = map(verdicts_in(elsewhere).get, (*met, mask.id))
    assert drawn_after.answer is None and drawn_before.answer == drawn_before.key
    assert min(box_iou(drawn_after.key, new), box_iou(drawn_before.key, new)) > 0.9
    assert not_drawn.decision == "reject" and f"{met[2]}: a change counts as rejecting the question" in said
    assert masked.decision == "reject" and box_iou(masked.answer, (0.1, 0.1, 0.3, 0.3)) > 0.9


def test_the_lead_and_the_draft_hear_of_flags_objections_and_corrections(geoexam, server, elsewhere, desk, page):
    (elsewhere / "geoexam.toml").write_text(f'{SETTINGS}[review]\nurl = "{server.url}"\n')
    projects, questions = pushed_from(geoexam, elsewhere)
    tasks = {task["data"]["id"]: task for project in projects.values() for task in server.tasks(project)}
    flagged = desk.open(projects["single_choice"])
    desk.press("n", "w", "a")
    desk.submit()
    unbalancing = desk.next(flagged)
    digit, letter = wrong_option(questions[unbalancing])
    desk.press(digit, "c")
    desk.submit()
    boxed = next(one for one in questions.values() if one.format == "box")
    left, top, right, bottom = (100 * edge for edge in boxed.answer)
    box = {"x": left - 1, "y": top - 1, "width": right - left + 2, "height": bottom - top + 2}
    server.annotate(tasks[boxed.id], server.tokens[0], decision="correct", key=box)

    geoexam("review", "pull", "-C", elsewhere)
    said = geoexam("release", "0.1.0", "--draft", "-C", elsewhere).out
    draft, total, objected = elsewhere / "releases" / "0.1.0", len(questions), sorted([unbalancing, boxed.id])
    sentence = f"accepted 0, 3 are partly reviewed (2 with a verdict against), and {total - 3} are unreviewed."
    figures = manifest_of(draft)["review"]
    assert (figures["unsettled"], figures["objected"], figures["flagged"]) == (3, objected, {"rigour": [flagged]})
    page.goto((draft / "report.html").as_uri())
    card = (draft / "README.md").read_text()
    assert all(sentence in text for text in (said, card, page.inner_text("body")))
    assert "A reviewer objects to 2 of those" in card and "flagged 1 as unclear" in card
    assert all(mark in page.inner_text("#review") for mark in ("Objected to in review: 2", "Flagged as unclear: 1"))
    geoexam("verify", draft)

    second = partial(server.annotate, token=server.tokens[1], seconds=4000)
    second(tasks[flagged], decision="accept", flags="rigour")
    second(tasks[unbalancing], decision="correct", key=letter)
    second(tasks[boxed.id], decision="correct", key=box)
    pulled = geoexam("review", "pull", "-C", elsewhere).out
    said, status = geoexam("review", "status", "-C", elsewhere).out, read_status(open_workspace(elsewhere))
    assert f"{boxed.id}: corrected." in pulled and f"Corrected: {boxed.id}." in said
    assert status.tasks[boxed.task].get("corrected") == 1 and "rejected" not in status.tasks[boxed.task]
    assert f"{unbalancing}: corrected" not in pulled and len(status.left_out[unbalancing]) == 4
    assert all(f"{unbalancing}: its correction is adopted, but no spare" in text for text in (pulled, said))
    # The clock of each verdict is stopped at five minutes, and those in the browser took seconds.
    assert 180 < status.seconds_per_verdict < 240 and status.verdicts_due == 2 * (total - 5)
    assert f"{status.verdicts_due * status.seconds_per_verdict / 3600:.1f} hours of work remain" in said
    assert f"Flagged as unclear (rigour): {flagged}." in said


def test_what_a_model_wrote_on_several_dates_and_a_short_answer(geoexam, server, desk, demo, tmp_path, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", server.access["token"])
    folder = forest_workspace(tmp_path, f'{WRITING}[review]\nurl = "{server.url}"\n').root
    with ModelServer(Honest()) as models:
        name_models(folder, models)
        geoexam("build", "-C", folder, "--task=evolution_reasoning,image_caption")
    workspace, (projects, questions) = (
        open_workspace(folder),
        pushed_from(geoexam, folder, "--task=evolution_reasoning"),
    )
    written = {one.format: one for one in questions.values() if one.task == "evolution_reasoning"}

    def sit(format):
        question = written[format]
        assert desk.open(projects[format]) == question.id and not desk.says("Written by")
        return question

    several = sit("multi_choice")
    images = images_of(folder, several)
    assert len({chip.datetime for chip in several.provenance.chips}) == len(images) >= 3
    assert all(likeness(desk.seen(number), image) > 0.98 for number, image in enumerate(images))
    desk.press("z")
    desk.page.locator(".lens").first.hover(position={"x": 2, "y": 2})
    corners = [image[: len(image) // 3, : len(image) // 3] for image in images]
    assert all(likeness(desk.seen(number), corner) > 0.98 for number, corner in enumerate(corners))
    desk.press("Shift+3")
    assert desk.page.locator(".view:visible").count() == 1 and likeness(desk.seen(), corners[2]) > 0.98
    digits = [str("ABCDEFGH".index(letter) + 1) for letter in several.answer]
    stray = next(digit for digit in "1234" if digit not in digits)
    desk.press(stray, "Control+z", *digits, "k", digits[0], stray, "c", f"Alt+{stray}")
    assert desk.says("It follows.") and desk.says("Written by writer")
    desk.submit()

    desk.press(str("ABCDEFGH".index(sit("single_choice").answer) + 1), "a")
    desk.submit()
    desk.press("2" if sit("true_false").answer else "1", "c")
    desk.submit()
    desk.write("; ".join(sit("fill_blank").answer))
    desk.press("c")
    desk.write("only one")
    assert desk.says("or you reject the question")
    desk.submit()

    # A computed question, and users' text in a stem, an option and an explanation.
    release = open_release("0.1.0", demo)
    rules = ((one, one.provenance.evidence.short_answer) for one in release.questions if one.format == "short_answer")
    measured = next(one for one, rule in rules if rule.unit == "m" and one.provenance.evidence.program)
    measured = measured.model_copy(update={"question": f"{measured.question} {MARKUP}"})
    patched = next(one for one in release.questions if one.task == "patch_location" and one.format == "single_choice")
    marked = worded(patched, f"Which? {MARKUP}", (MARKUP, "Neither")).model_copy(
        update={"format": "single_choice", "answer": "A", "explanation": (MARKUP,)}
    )
    policy = make_queue(workspace).policy
    with connect(workspace) as studio:
        mender = Mender(policy, load_catalogue(demo), release.path)
        projects = send(studio, Queue([measured, marked], policy, mender)).projects
    desk.open(projects["routine/single_choice"])
    whole = [desk.seen(0), desk.seen(1)]
    desk.press("z")
    for zoomed in (0, 1):  # What is cut from a view zooms apart from it.
        desk.page.locator(".lens").nth(zoomed).hover(position={"x": 2, "y": 2})
        assert [np.array_equal(desk.seen(number), whole[number]) for number in (0, 1)] == [zoomed == 1, zoomed == 0]
    desk.press("1")
    assert desk.page.inner_text(".screen").replace("\u2060", "").count(MARKUP) == 4
    assert desk.page.title() != "run" and not desk.page.locator(".screen b").count()
    desk.open(projects["routine/short_answer"])
    bare, metres = desk.seen(), float(measured.answer.split()[0])
    assert desk.says(MARKUP) and not desk.says(measured.explanation[0])
    desk.write(f"{metres / 1000} km")
    assert desk.says(measured.explanation[0]) and desk.says(f"The key: {measured.answer}, within")
    assert not np.array_equal(desk.seen(), bare)
    desk.press("o", "c")
    assert np.array_equal(desk.seen(), bare)
    desk.write("99 km")
    desk.submit()

    geoexam("review", "push", "-C", folder, "--task=image_caption")
    with connect(workspace) as studio:
        confirmed = desk.open(studio.projects()["accounts"].id)
    desk.press("a")
    desk.submit()
    rewritten = desk.next(confirmed)
    desk.press("c")
    assert "Type your own text" in desk.refusal()
    desk.page.fill("[name=text]", "Stumps among trees.")
    desk.press("Shift+Enter")
    desk.submit()

    pulled = geoexam("review", "pull", "-C", folder, "--json").json
    assert (pulled["verdicts"], pulled["accounts"], pulled["invalid"]) == (5, 2, {})
    got = {one.format: verdicts_in(folder)[one.id] for one in (*written.values(), measured)}
    assert {format for format, one in got.items() if not one.matched} == {"true_false"}
    assert got["multi_choice"].key == ("ABCD"[int(stray) - 1],) and got["single_choice"].decision == "accept"
    assert got["true_false"].key is (not written["true_false"].answer)
    assert got["fill_blank"].decision == "reject" and "each blank" in pulled["reread"][written["fill_blank"].id]
    assert got["short_answer"].key == "99000 m"
    texts, drafts = accounts.expert_texts(workspace), {one.id: one.text for one in accounts.drafts(workspace)}
    assert (texts[confirmed].text, texts[rewritten].text) == (drafts[confirmed], "Stumps among trees.")


def test_a_project_of_the_first_screen_is_still_pulled_and_gets_no_new_task(geoexam, server, elsewhere):
    workspace = open_workspace(elsewhere)
    geoexam("review", "pull", "-C", elsewhere)
    mark = f"[geoexam {(elsewhere / 'data/label-studio/workspace-id').read_text()} routine/single_choice]"
    old = server.call("POST", "/api/projects/", json={"title": "First", "description": mark})["id"]
    answered, empty, unanswered, new = (one for one in make_queue(workspace).questions if one.format == "single_choice")
    tickets = [
        {"question": one.id, "content": content_of(one), "round": 0, "format": one.format, "stem": one.question}
        | {"options": one.options, "key": one.answer, "share": [1, 1]}
        for one in (answered, empty, unanswered)
    ]
    tasks = [{"data": {"id": one["question"]}, "meta": {"geoexam": one}} for one in tickets]
    server.call("POST", f"/api/projects/{old}/import", json=tasks)
    first, second, _ = server.tasks(old)
    server.annotate(first, reveal="Show the key", answer=answered.answer, decision="accept")
    server.annotate(second, decision="correct")
    projects = geoexam("review", "push", "-C", elsewhere, TASKS[0], "--json").json["projects"]
    assert [task["data"]["id"] for task in server.tasks(projects["routine/single_choice"])] == [new.id]
    assert len(server.tasks(old)) == 3
    assert list(geoexam("review", "pull", "-C", elsewhere, "--json").json["invalid"]) == [empty.id]
    assert verdicts_in(elsewhere)[answered.id].matched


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
        with logged_in(browser, public, ACCOUNTS[2]) as desk:
            desk.open(own, f"task={server.tasks(own)[0]['id']}")
            desk.open(pushed["projects"]["routine/single_choice"])
            desk.press("1", "a")
            desk.submit()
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
