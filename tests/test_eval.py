import io
import json
import re

import pytest
from PIL import Image

from geoexam import open_release
from geoexam.answers.items import Item
from geoexam.models import access
from tests.support.exams import write_release
from tests.support.llama_cpp import llama_cpp as llama_cpp
from tests.support.models import ModelServer, failure, out_of_quota, refusal
from tests.support.processes import ROOT

TASK = "object_counting"


@pytest.fixture
def exam(town, geoexam, tmp_path, monkeypatch):
    """Runs `eval` outside any workspace, against a model that knows the right option of each image."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(access, "FIRST_PAUSE_S", 0.001)
    release = town / "releases" / "0.1.0"
    questions = [one for one in open_release(release).questions if one.task == TASK]
    right = {(release / one.images[0]).read_bytes(): one.options["ABCD".index(one.answer)] for one in questions}

    def knows(chat):
        return f"The answer is {re.search(rf'^(.)[.] {right[chat.images[0]]}$', chat.text, re.MULTILINE)[1]}."

    with ModelServer(knows) as server:
        asking = ("eval", release, "--model", "org/m", "--base-url", server.base_url, "--task", TASK, "--json")
        server.run = lambda *more, expect=0: geoexam(*asking, *more, expect=expect).json
        server.score = lambda result: geoexam("score", release, result["predictions"], "--json").json["tasks"][TASK]
        server.release, server.count = release, len(questions)
        yield server


@pytest.mark.parametrize("rotate", [0, 1, 6])
def test_a_right_model_scores_in_full_however_the_options_turn(exam, rotate):
    assert exam.score(exam.run("--rotate", rotate))["score"] == 1
    assert len(exam.chats) == exam.count and {len(chat.images) for chat in exam.chats} == {1}
    offered = [[int(number) for number in re.findall(r"^.[.] (\d+)$", chat.text, re.MULTILINE)] for chat in exam.chats]
    assert all(numbers.index(min(numbers)) == rotate % len(numbers) for numbers in offered)


def test_a_part_of_the_images_can_be_sent_and_is_a_run_of_its_own(exam, geoexam):
    exam.respond = lambda chat: "A"
    result = exam.run("--only", "marks")
    assert result["predictions"].endswith("-only-marks.jsonl") and result["answered"] == exam.count
    for chat in exam.chats:
        colours = {colour for _, colour in Image.open(io.BytesIO(chat.images[0])).getcolors()}
        assert colours <= {(128, 128, 128), (255, 238, 0)} and chat.text.startswith("Only the marks")
    for more, said in {
        ("--out", result["predictions"]): "other than this run's",
        ("--only", "first-date"): "None of these questions shows several dates",
        ("--only", "dates"): "first-date",
        ("--only", "marks", "--no-images"): "Give one of them",
    }.items():
        asking = ("eval", exam.release, "--model", "org/m", "--base-url", exam.base_url, "--task", TASK)
        assert said in geoexam(*asking, *more, expect=2).err


def test_without_images_a_fixed_reply_is_at_chance(exam):
    exam.respond = lambda chat: "A"
    scores = exam.score(exam.run("--no-images"))
    assert scores["points"] == scores["sets"] and not any(chat.images for chat in exam.chats)


def test_an_outage_is_missing_and_only_it_is_asked_again(exam):
    knows = exam.respond
    exam.respond = lambda chat: failure(503) if chat.images == exam.chats[0].images else knows(chat)
    scores = exam.score(exam.run(expect=1))
    assert (scores["outages"], scores["unparsed"], scores["score_of_replied"]) == (1, 0, 1)
    assert exam.run("--dry-run")["calls"] == 1
    exam.respond, before = knows, len(exam.chats)
    assert exam.score(exam.run())["score"] == 1 and len(exam.chats) == before + 1


def test_spent_quota_keeps_what_was_answered_and_a_refusal_is_the_models_own(exam):
    script = [refusal(), "A"]
    exam.respond = lambda chat: script.pop(0) if script else out_of_quota()
    result = exam.run("--concurrency", 1, expect=1)
    assert (result["answered"], result["refused"], len(exam.chats)) == (2, 1, 3) and "credit" in result["stopped"]
    assert (exam.score(result)["unparsed"], exam.score(result)["missing"]) == (1, exam.count - 2)


def test_predictions_overwrite_neither_a_release_nor_another_file(exam, tmp_path):
    assert "inside the release" in exam.run("--out", exam.release / "p.jsonl", expect=2)["error"]
    (tmp_path / "mine.jsonl").write_text(mine := json.dumps({"id": "1", "response": "A"}))
    assert "another --out" in exam.run("--out", "mine.jsonl", expect=2)["error"]
    assert (tmp_path / "mine.jsonl").read_text() == mine and not exam.chats


def test_an_image_is_sent_however_its_path_is_spelled(geoexam, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item = Item("1", TASK, "single_choice", "How many?", ("1", "2"), ("B",), images=("images\\caf\u00e9.png",))
    folder = write_release(tmp_path / "theirs", [item])
    (folder / "images").mkdir()
    Image.new("RGB", (8, 8)).save(picture := folder / "images" / "cafe\u0301.png")
    with ModelServer(lambda chat: "B") as server:
        geoexam("eval", folder, "--model", "m", "--base-url", server.base_url)
    assert [list(chat.images) for chat in server.chats] == [[picture.read_bytes()]]


def test_the_audit_can_ask_a_language_model(exam, geoexam):
    exam.respond = lambda chat: "A"
    release = ROOT / "tests" / "fixtures" / "format-2" / "releases" / "1.0.0"
    result = geoexam("audit", release, "--model", "m", "--base-url", exam.base_url, "--json")
    assert "language_model" in result.out
    assert exam.chats and len({chat.text for chat in exam.chats}) == len(exam.chats)


@pytest.mark.heavy
def test_eval_then_score_against_llama_cpp(llama_cpp, town_copy, geoexam):
    chosen = ("--model", llama_cpp.name, "--base-url", llama_cpp.base_url, "--concurrency", 1, "--max-tokens", 24)
    result = geoexam("eval", "0.1.0", *chosen, "--task", TASK, "--limit", 2, "-C", town_copy, "--json").json
    scores = geoexam("score", "0.1.0", result["predictions"], "-C", town_copy, "--json").json
    assert (scores["questions"] - scores["missing"], scores["unparsed"]) == (2, 0)
    replies = [json.loads(path.read_bytes()) for path in (town_copy / "data/replies/calls").glob("*/*.json")]
    assert len(replies) == 2 and all(reply["input_tokens"] > 100 for reply in replies)
    geoexam("verify", town_copy / "releases" / "0.1.0")
