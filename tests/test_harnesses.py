"""Exports, read by the real `datasets` and lmms-eval in the environment of scripts/heavy/harnesses.sh."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from tests.support import read_with_harnesses
from tests.support.exports import key_as_reply, mixed_release
from tests.support.read_with_harnesses import pixels
from tests.support.releases import questions_of
from tests.support.short_answers import release_of_every_kind

pytestmark = pytest.mark.heavy
PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "geoexam-tools/harnesses/bin/python"


@pytest.fixture(scope="module")
def release(town, tmp_path_factory):
    return mixed_release(town, tmp_path_factory.mktemp("mixed") / "release")


@pytest.fixture
def read(geoexam, release, tmp_path):
    if not PYTHON.exists():
        pytest.skip("the harnesses are not installed; `make test-all` installs them")

    def run(consumer, format, *tasks, options=(), source=release):
        geoexam("export", source, "--format", format, "--out", tmp_path / "written", *options)
        moved = (tmp_path / "written").rename(tmp_path / "moved")
        offline = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
        command = [PYTHON, "-I", read_with_harnesses.__file__, consumer, moved, tmp_path, *tasks]
        done = subprocess.run(command, env=os.environ | offline, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads((tmp_path / "found.json").read_text())

    return run


def shown(release, question):
    return [pixels(Image.open(release / name)) for name in question["images"]]


def test_datasets_loads_every_option_and_image(read, release):
    rows = {row["id"]: row for row in read("datasets", "hf")}
    for question in questions_of(release):
        row = rows.pop(question["id"])
        assert all(row[name] == question[name] for name in ("question", "options", "split", "siblings"))
        assert (row["images"], row["answer"]) == (shown(release, question), key_as_reply(question))
        assert row["mask"] == (pixels(Image.open(release / row["answer"])) if row["format"] == "mask" else None)
    assert not rows


def test_datasets_loads_one_task_as_a_config(read, release):
    ids = {row["id"] for row in read("datasets", "hf", "object_counting")}
    assert ids == {question["id"] for question in questions_of(release, "object_counting")}


def test_lmms_eval_runs_the_tasks_and_geoexam_scores_its_replies(geoexam, read, release, tmp_path):
    tags = [f"geoexam_benchmark_0_1_0_{split}" for split in ("dev", "test")]
    found = read("lmms-eval", "lmms-eval", *tags, options=["--hold-back"])
    asked = {one["id"]: one for one in found["asked"]}
    for question in questions_of(release):
        request = asked.pop(question["id"])
        assert request["images"] == shown(release, question) and request["prompt"].startswith(question["question"])
        assert all(f". {text}\n" in request["prompt"] for text in question["options"])
    assert not asked
    marked = {name: value for name, value in found["accuracy"].items() if value is not None}
    assert marked == {f"{tags[0]}_{format}": 1 for format in ("single_choice", "multi_choice", "true_false")}

    predictions = tmp_path / "predictions.jsonl"
    predictions.write_text("".join(file.read_text() for file in (tmp_path / "submissions").glob("*.jsonl")))
    assert len(predictions.read_text().splitlines()) == len(questions_of(release))
    scores = geoexam("score", release, predictions, "--split", "dev", "--json").json
    assert not scores["missing"] and scores["overall"] == pytest.approx(10 / 11)  # A mask's name is no outline.


def test_the_harnesses_take_short_answers_with_their_levels_and_explanations(read, town, tmp_path):
    source = release_of_every_kind(town, tmp_path / "short")
    found = read("lmms-eval", "lmms-eval", "geoexam_benchmark_0_1_0_dev", source=source)
    assert found["accuracy"]["geoexam_benchmark_0_1_0_dev_short_answer"] == 1
    shutil.rmtree(tmp_path / "moved")
    rows = {row["id"]: row for row in read("datasets", "hf", source=source)}
    for question in questions_of(source):
        row = rows[question["id"]]
        assert (row["level"], row["explanation"]) == (question.get("level"), question.get("explanation", []))
