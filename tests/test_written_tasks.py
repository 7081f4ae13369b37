"""Questions that a model writes, from real imagery to a release, through the real client and a scripted server."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import shapely

from geoexam import ImageryOptions, add_city, add_imagery, open_workspace
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import TASKS
from geoexam.builders.gpt_collaboration import accounts
from geoexam.builders.gpt_collaboration.schemas import CheckerReply
from geoexam.io.bundle import bundled
from geoexam.models import Reply
from geoexam.review.settling import settle
from geoexam.store import read_record
from tests.support import reviews
from tests.support.kept import with_other_builders
from tests.support.llama_cpp import llama_cpp as llama_cpp
from tests.support.models import ModelServer, out_of_quota
from tests.support.releases import assert_full_sets, forge, key_text, manifest_of, questions_of
from tests.support.samples import bounds_of
from tests.support.town import empty_workspace
from tests.support.writers import Honest, account_of, forest_workspace, name_models

pytestmark = pytest.mark.heavy

FORMATS = ("single_choice", "multi_choice", "true_false", "fill_blank")
ACCOUNT_TASKS = ("image_caption", "change_detection", "situation_inference")
QUARTERS = "[rules]\nmin_chip_px = 48\n[build]\nsets_per_task = 3\n[writing]\nwindow_px = 48\nmax_dates = 3\n"
# The forest has four quiet windows in all.
QUARTERS += "tasks_per_window = 6\nmin_changed_share = 0\nblind_tries = 1\nprograms = false\n"
KEY = "GEOEXAM_TEST_KEY"
ALL = ",".join((*REASONING_TASKS, *ACCOUNT_TASKS, "image_modality"))


@dataclass
class Forest:
    root: Path
    chats: list

    @property
    def release(self):
        return self.root / "releases" / "0.1.0"


@pytest.fixture(scope="module")
def server():
    with ModelServer(Honest(), key="secret-of-the-test") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv(KEY, server.key)
        yield server


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return forest_workspace(tmp_path_factory.mktemp("forest"), QUARTERS).root


@pytest.fixture(scope="module")
def forest(geoexam, server, bare, tmp_path_factory):
    root = Path(shutil.copytree(bare, tmp_path_factory.mktemp("written") / "workspace"))
    name_models(root, server, api_key_env=KEY)
    server.respond, server.chats = Honest(), []
    geoexam("build", "-C", root, "--task", ALL)
    geoexam("release", "0.1.0", "--draft", "-C", root)
    return Forest(root, list(server.chats))


@pytest.fixture
def fresh(bare, server, tmp_path):
    server.respond, server.chats = Honest(), []
    return Path(shutil.copytree(bare, tmp_path / "workspace"))


@pytest.fixture
def again(forest, server, tmp_path):
    server.chats = []
    return Path(shutil.copytree(forest.root, tmp_path / "moved é"))


def written(release):
    return [one for one in questions_of(release) if one["method"] == "gpt_collaboration"]


def evidence_of(question):
    return question["provenance"]["evidence"]


def test_every_task_reaches_a_release_in_every_format(geoexam, forest, tmp_path):
    questions = written(forest.release)
    found = {(one["task"], one["format"]) for one in questions if one["task"] in REASONING_TASKS}
    assert found == {(task, format) for task in REASONING_TASKS for format in FORMATS}
    assert not any(evidence_of(one)["needs_review"] for one in questions)
    assert geoexam("verify", forest.release, "--json").json["ok"]
    lock = json.loads((forest.release / "geoexam.lock").read_text())
    assert {model.split()[0] for model in lock["models"]} == {"writer", "first", "second", "blind"}
    assert any(prompt.startswith("writing/causal_chain.toml@1+") for prompt in lock["prompts"])
    geoexam("export", forest.release, "--format", "vlrs", "--out", tmp_path / "vlrs")
    rows = {row["id"]: row for row in json.loads((tmp_path / "vlrs" / "vlrs.json").read_text())}
    for one in (one for one in questions if one["task"] in REASONING_TASKS):
        assert rows[one["id"]]["job"] == REASONING_TASKS[one["task"]].code
        assert len(rows[one["id"]]["times"]) == len(one["images"])
        assert "2020_08" not in rows[one["id"]]["times"]


def test_no_key_reaches_the_disk(forest, server):
    assert not [path for path in forest.root.rglob("*.json*") if server.key.encode() in path.read_bytes()]


@pytest.mark.parametrize("task", ACCOUNT_TASKS)
def test_each_wrong_option_is_the_account_of_a_sibling(forest, task):
    questions = [one for one in written(forest.release) if one["task"] == task]
    assert_full_sets(questions)
    assert all(key_text(one) == account_of((forest.release / one["images"][0]).read_bytes()) for one in questions)


def test_only_the_writer_sees_priors_and_the_text_only_model_no_image(forest):
    by_schema = {schema: [chat for chat in forest.chats if chat.schema == schema] for schema in ("Choice", "Verdict")}
    assert all("Near infrared" in chat.text and "vegetation_1 = " in chat.text for chat in by_schema["Choice"])
    assert not any("infrared" in chat.text or "vegetation_1" in chat.text for chat in by_schema["Verdict"])
    assert {len(chat.images) for chat in forest.chats if chat.model == "blind"} == {0}


def test_the_withheld_acquisition_is_evidence_and_in_no_image(geoexam, forest, tmp_path):
    questions = questions_of(forest.release)
    predictions = [one for one in questions if evidence_of(one)["withheld"]]
    assert {REASONING_TASKS[one["task"]].dimension for one in predictions} == {"prediction"}
    assert len(predictions) == 16
    shown = [chip for one in questions for chip in one["provenance"]["chips"]]
    for later in (evidence_of(one)["withheld"] for one in predictions):
        assert later["datetime"].startswith("2020-08-29")
        assert (forest.release / later["pixels"]).is_file()
        same = (shapely.box(*chip["bounds"]) for chip in shown if chip["scene"] == later["scene"])
        assert not any(box.intersection(shapely.box(*later["bounds"])).area for box in same)
    assert manifest_of(forest.release)["gates"]["withheld_views"]["passed"]
    page = tmp_path / "trace.html"
    said = geoexam("trace", predictions[0]["id"], "--release", forest.release, "--out", page).out
    assert "Withheld:" in said
    assert "2020-08-29" in said
    assert "The later view" in page.read_text()


def test_a_question_that_shows_a_predictions_ground_later_is_dropped(geoexam, again):
    workspace, images = open_workspace(again), sorted(bundled("data/sample/romania").glob("s2_*.tif"))
    add_city(workspace, "late", bounds_of(images[0]))
    for month, image in enumerate(images, 1):
        described = {"date": f"2021-{month:02}-01", "license": "Copernicus", "scale": 1e-4, "offset": 0}
        add_imagery(workspace, "late", [image], ImageryOptions(("blue", "green", "red", "nir", "scl"), **described))
    made = geoexam("build", "-C", again, "--city", "late", "--task", "image_modality", "--json").json["questions"]
    geoexam("release", "0.2.0", "--draft", "--fresh", "-C", again)
    release = again / "releases" / "0.2.0"
    assert made and manifest_of(release)["funnel"]["image_modality"]["dropped"]["shows_withheld_view"]
    assert {one["city"] for one in questions_of(release)} == {"romania"}


def test_a_second_build_calls_no_model_with_a_key_or_without(geoexam, forest, again, server, monkeypatch):
    geoexam("build", "-C", again, "--task", ALL)
    shutil.rmtree(again / "data" / "cache" / "candidates")
    shutil.rmtree(again / "data" / "kept")  # So that only the replies are left.
    shutil.rmtree(again / "data" / "built")
    monkeypatch.delenv(KEY)
    tasks = ("shape_prediction", "image_caption")
    geoexam("build", "-C", again, "--task", ",".join(tasks))
    geoexam("release", "0.2.0", "--draft", "--fresh", "-C", again)
    assert not server.chats
    assert written(again / "releases" / "0.2.0") == [one for one in written(forest.release) if one["task"] in tasks]


@pytest.mark.parametrize("stop", ["quota", pytest.param("budget", marks=pytest.mark.heavy)])
def test_a_stopped_run_fails_and_resumes_without_repeating_a_call(geoexam, fresh, server, stop):
    prices = {"input_usd_per_million": 0, "output_usd_per_million": 1000, "max_output_tokens": 20, "concurrency": 1}
    name_models(fresh, server, "[models]\nbudget_usd = 0.13\n" * (stop == "budget"), api_key_env=KEY, **prices)
    honest = server.respond
    if stop == "quota":
        server.respond = lambda chat: honest(chat) if len(server.chats) <= 6 else out_of_quota()
    command = ("build", "-C", fresh, "--task", "causal_reasoning")
    assert ("budget" if stop == "budget" else "out of credit") in geoexam(*command, expect=1).out
    geoexam("release", "0.1.0", "--draft", "-C", fresh, expect=1)
    del server.chats[6:]
    assert len(server.chats) == 6
    server.respond, settings = honest, fresh / "geoexam.toml"
    settings.write_text(settings.read_text().replace("0.13", "9"))
    assert geoexam(*command, "--json").json["questions"] == 4
    assert len({json.dumps(chat.body) for chat in server.chats}) == len(server.chats) == 17


def test_without_a_model_or_its_key_the_tasks_are_skipped_and_say_so(geoexam, fresh, server, monkeypatch):
    def missing():
        listed = {one["task"]: one["missing"] for one in geoexam("tasks", "-C", fresh, "--json").json["tasks"]}
        built = geoexam("build", "-C", fresh, "--task", "causal_reasoning", "--json").json["cities"][0]["tasks"]
        assert built["causal_reasoning"]["skipped"] == listed["causal_reasoning"]
        assert "model" not in listed["planning_reasoning"], "it has a computed form too"
        return {listed[task] for task in REASONING_TASKS if not TASKS[task].families}

    monkeypatch.setenv("OPENAI_API_KEY", server.key)
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    assert all("API key" in why and "[models.writer]" in why for why in missing())
    name_models(fresh, server, api_key_env="GEOEXAM_UNSET_KEY")
    assert all("GEOEXAM_UNSET_KEY" in why for why in missing())
    assert not server.chats


def test_a_dry_run_gives_calls_and_cost_and_calls_nothing(geoexam, fresh, server, forest):
    name_models(fresh, server, api_key_env=KEY, input_usd_per_million=1, output_usd_per_million=10)
    plan = geoexam("build", "-C", fresh, "--task", ALL, "--dry-run", "--json").json
    assert plan["total"]["model_calls"] >= len(forest.chats)
    assert plan["model_usd"] > 0
    assert not server.chats
    assert geoexam("build", "-C", forest.root, "--task", ALL, "--dry-run", "--json").json["total"]["model_calls"] == 0


def test_a_workspace_overrides_a_prompt_and_a_broken_one_is_named(geoexam, again, server):
    (again / "prompts" / "writing").mkdir()
    own = again / "prompts" / "writing" / "causal_reasoning.toml"
    own.write_text('version = 2\ntext = "Ask about {rivers}."\n', encoding="utf-16")
    geoexam("build", "-C", again, "--task", "causal_reasoning,planning_reasoning")
    assert Counter("Ask about {rivers}." in chat.system for chat in server.chats if chat.model == "writer") == {True: 4}
    own.write_text('txt = "x"')
    assert "txt is not a known name" in geoexam("build", "-C", again, expect=2).err
    own.rename(own.with_name("causal_reasonin.toml"))
    assert "causal_reasoning.toml" in geoexam("build", "-C", again, expect=2).err


def test_experts_texts_replace_drafts_and_form_sets_of_their_own(geoexam, again):
    workspace = open_workspace(again)
    drafts = [one for one in accounts.drafts(workspace) if one.task == "image_caption"]
    texts = ["A stream crosses dense beech forest", "Two clearings lie along one ridge"]
    assert accounts.add_text(workspace, drafts[0].id, "fixture", "To be corrected")
    for draft, text in zip(drafts, texts, strict=False):
        assert accounts.add_text(workspace, draft.id, "fixture", text)
        assert not accounts.add_text(workspace, draft.id, "fixture", text)
    assert len(list((again / "data" / "accounts" / "texts").iterdir())) == 3
    assert "geoexam build" in geoexam("release", "0.2.0", "--draft", "-C", again, expect=1).err
    shutil.rmtree(again / "data" / "built")
    geoexam("build", "-C", again, "--task", "image_caption")
    # The scripted checkers know only the model's accounts, and so dispute the experts'.
    reviews.record(again, [one for one in reviews.waiting(again) if one.task == "image_caption"])
    geoexam("release", "0.2.0", "--draft", "-C", again, "--fresh")
    captions = questions_of(again / "releases" / "0.2.0", "image_caption")
    assert_full_sets(captions)
    by_expert = [one for one in captions if evidence_of(one)["written"]["author"] == "fixture"]
    assert (len(captions), {tuple(sorted(one["options"])) for one in by_expert}) == (4, {tuple(texts)})
    geoexam("verify", again / "releases" / "0.2.0")


def test_verify_names_each_key_that_is_not_the_writers(geoexam, again):
    release = again / "releases" / "0.1.0"
    questions = [one for one in questions_of(release) if one["task"] in ("causal_reasoning", "image_caption")]
    for one in questions:
        one["answer"] = {
            "single_choice": "A" if one["answer"] == "B" else "B",
            "multi_choice": list("ABCDEF"),
            "true_false": not one["answer"],
            "fill_blank": ["a", "b"],
        }[one["format"]]
    forge(release, questions)
    problems = geoexam("verify", release, "--json", expect=1).json["problems"]
    assert {one["question"] for one in problems if "writer's reply" in one["message"]} == {
        one["id"] for one in questions
    }


def test_a_disputed_key_stays_out_of_drafts_until_it_is_reviewed_and_is_counted_apart(geoexam, fresh, server):
    honest = server.respond

    def respond(chat):
        reply = honest(chat)  # It overhears the true key, which the checkers then give.
        return reply | {"blanks": ["a car park", "a quarry"]} if chat.schema == "FillBlank" else reply

    server.respond = respond
    name_models(fresh, server, api_key_env=KEY)
    geoexam("build", "-C", fresh, "--task", "causal_reasoning,image_modality")
    geoexam("release", "0.1.0", "--draft", "-C", fresh)
    first, second = (fresh / "releases" / version for version in ("0.1.0", "0.2.0"))
    assert manifest_of(first)["funnel"]["causal_reasoning"]["dropped"]["disputed_and_not_reviewed"] == 1
    assert {one["format"] for one in written(first)} == set(FORMATS) - {"fill_blank"}

    disputed = reviews.waiting(fresh)[0]
    assert disputed.answer == ("a car park", "a quarry")
    reviews.record(fresh, [disputed])
    geoexam("release", "0.2.0", "--draft", "-C", fresh)
    computed = len(questions_of(second, "image_modality"))
    assert computed and manifest_of(second)["counts"]["keys"] == {
        "computed": computed,
        "model_written": 3,
        "disputed": 1,
    }
    said = geoexam("verify", second).out
    assert f"{computed} of {computed + 4} answers follow from their evidence; 4 are a model's word" in said
    assert "1 of those disputed" in said
    card = f"Keys: {computed} computed from their evidence, 3 model-written, 1 model-written and disputed."
    assert card in (second / "README.md").read_text()
    assert "<b>1</b> disputed keys" in (second / "report.html").read_text()
    for one in (disputed.id, written(first)[0]["id"]):
        traced = geoexam("trace", one, "--release", second).out
        assert "a model's word" in traced and "gives its images and its key" not in traced
        assert ("It was disputed" in traced) == (one == disputed.id)


def test_reviewed_questions_reach_a_final_release_with_their_corrections(geoexam, again, tmp_path):
    with (again / "geoexam.toml").open("a") as settings:
        settings.write("[leakage]\nwaive = true\n")
    waiting = reviews.waiting(again)
    by_format = {one.format: one for one in waiting if one.task == "causal_chain" and one.provenance.evidence.written}
    keys = {
        "single_choice": "A" if by_format["single_choice"].answer == "B" else "B",
        "multi_choice": ("A", "B", "C", "D", "E"),
        "true_false": not by_format["true_false"].answer,
        "fill_blank": ("felling", "regrowth"),
    }
    for format, key in keys.items():
        reviews.record(again, [by_format[format]], "correct", key=key)
    settle(open_workspace(again))
    for _ in range(2):
        reviews.accept_all(again)
    geoexam("release", "1.0.0", "-C", again)
    release = again / "releases" / "1.0.0"
    assert {one["id"] for one in written(release)} == {one["id"] for one in written(again / "releases" / "0.1.0")}
    corrected = {one["format"]: one["answer"] for one in written(release) if one["task"] == "causal_chain"}
    assert corrected == json.loads(json.dumps(keys))
    geoexam("verify", release)
    geoexam("trace", by_format["single_choice"].id, "--release", release, "--out", tmp_path / "trace.html")
    geoexam("export", release, "--format", "vlrs", "--out", tmp_path / "vlrs")


def test_a_rebuild_export_gives_the_same_questions_with_no_key(geoexam, forest, server, tmp_path, monkeypatch):
    server.chats, other = [], tmp_path / "other"
    monkeypatch.delenv(KEY)
    geoexam("export", "0.1.0", "-C", forest.root, "--format", "rebuild", "--out", tmp_path / "export")
    geoexam("init", other, "--from", tmp_path / "export")
    geoexam("build", "-C", other, "--locked", "--task", ALL)
    geoexam("release", "0.1.0", "--draft", "-C", other)
    assert questions_of(other / "releases" / "0.1.0") == questions_of(forest.release)
    assert not server.chats


def test_a_killed_run_resumes_without_repeating_a_finished_call(geoexam, fresh, server):
    name_models(fresh, server, api_key_env=KEY, concurrency=1)
    command, honest = ["build", "-C", str(fresh), "--task", "causal_reasoning"], server.respond

    def kill_at_the_seventh(chat):
        if len(server.chats) == 7:
            process.kill()
        return honest(chat)

    server.respond = kill_at_the_seventh
    process = subprocess.Popen([sys.executable, "-m", "geoexam", *command])
    assert process.wait(120) != 0
    assert geoexam(*command, "--json").json["questions"] == 4
    times_asked = Counter(json.dumps(chat.body) for chat in server.chats)
    assert [body for body, times in times_asked.items() if times > 1] == [json.dumps(server.chats[6].body)]


@pytest.mark.parametrize("role", ["writer", "checkers"])
def test_a_real_server_writes_and_checks(geoexam, llama_cpp, server, tmp_path, role):
    """One image a role. So small a model proves the plumbing, and writes nothing worth keeping."""
    workspace, image = empty_workspace(tmp_path), min(bundled("data/sample/netherlands").glob("*.tif"))
    root = workspace.root
    add_city(workspace, "fields", bounds_of(image))
    add_imagery(workspace, "fields", [image], ImageryOptions(("red", "green", "blue"), "2018", "CC-BY-4.0"))
    real = llama_cpp.model_dump(include={"base_url", "temperature"}) | {"max_output_tokens": 150}
    tables = (
        server.table(one, llama_cpp.name, **real) if one == role else server.table(one, api_key_env=KEY)
        for one in ("writer", "checkers", "text_only")
    )
    writing = '[writing]\ncandidates_per_task = 1\nwindow_px = 128\nformats = ["true_false"]\n'
    (root / "geoexam.toml").write_text(writing + "".join(tables))
    server.respond = Honest()
    built = geoexam("build", "-C", root, "--task", "semantic_integration", "--json").json
    replies = [read_record(path, Reply) for path in root.glob("data/replies/calls/*/*.json")]
    (reply,) = (one for one in replies if one.model == llama_cpp.name)
    assert len(reply.images) == 1
    assert reply.input_tokens > 200
    first_field = "observations" if role == "writer" else next(iter(CheckerReply.model_fields))
    assert reply.text.lstrip("{ \n\t").startswith(f'"{first_field}"')
    assert built["cities"][0]["tasks"]["semantic_integration"]["funnel"]["proposed"] >= 1


def test_paid_questions_outlive_the_builders_and_the_cache_but_not_another_writer(
    geoexam, forest, tmp_path, monkeypatch
):
    root = Path(
        shutil.copytree(forest.root, tmp_path / "workspace", ignore=shutil.ignore_patterns("releases", "cache"))
    )
    with_other_builders(monkeypatch, root)
    geoexam("build", "-C", root, "--task", ALL)
    geoexam("release", "0.1.0", "--draft", "-C", root)
    geoexam("verify", "0.1.0", "-C", root)
    paid = [one for one in questions_of(forest.release) if one["provenance"]["model_calls"]]
    assert questions_of(root / "releases" / "0.1.0") == paid

    settings = root / "geoexam.toml"
    settings.write_text(settings.read_text().replace('name = "writer"', 'name = "another"'))
    assert "gave no question" in geoexam("release", "0.2.0", "--draft", "--fresh", "-C", root, expect=1).err
