"""The `inspect` export, run by the real Inspect AI in the environment of scripts/heavy/inspect_ai.sh."""

import json
import os
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest

from geoexam.answers.items import prompt_of
from geoexam.answers.predictions import read_predictions
from geoexam.scoring.readers import read_benchmark
from tests.support.exams import right_reply
from tests.support.exports import mixed_release

pytestmark = pytest.mark.heavy
PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "geoexam-tools/inspect-ai/bin/python"
RUN = """
import base64, hashlib, json, sys
from inspect_ai import eval
from inspect_ai.model import ModelOutput, ModelUsage, get_model

replies = json.load(sys.stdin)

def examinee(messages, *_):
    *images, text = messages[0].content
    seen = hashlib.sha256(b"".join(base64.b64decode(one.image.partition(",")[2]) for one in images)).hexdigest()
    output = ModelOutput.from_content("scripted", replies[seen + text.text])
    output.usage = ModelUsage()  # Or else a tokenizer is downloaded, to count them.
    return output

(log,) = eval("task.py", model=get_model("mockllm/model", custom_outputs=examinee), display="none")
assert log.status == "success", log.error
scores = {sample.id: sample.scores["geoexam_score"].value for sample in log.samples}
metrics = {name: one.value for name, one in log.results.scores[0].metrics.items()}
print(json.dumps({"log": log.location, "scores": scores, "metrics": metrics}))
"""


def test_inspect_runs_the_export_and_scores_as_geoexam_does(geoexam, town, tmp_path):
    if not PYTHON.exists():
        pytest.skip("Inspect AI is not installed; `make test-all` installs it")
    release = mixed_release(town, tmp_path / "release")
    geoexam("export", release, "--format", "inspect", "--out", tmp_path / "written", "--hold-back")
    export, items = (tmp_path / "written").rename(tmp_path / "moved é"), read_benchmark(release).items

    def run(*arguments, given=None):
        private = {"XDG_DATA_HOME": str(tmp_path / "data"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        done = subprocess.run(
            [PYTHON, *arguments], input=given, env=os.environ | private, cwd=export, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    # The examinee knows a question only by its images and prompt, and wraps a choice in words.
    replies = {
        sha256(b"".join((release / name).read_bytes() for name in item.images)).hexdigest() + prompt_of(item): (
            f"<think>A?</think>The answer is {right_reply(item)}." if item.options else right_reply(item)
        )
        for item in sorted(items, key=lambda item: item.split == "dev")  # Some are in both splits, with other keys.
    }
    found = json.loads(run("-c", RUN, given=json.dumps(replies)))
    scored = {id: value for id, value in found["scores"].items() if value == value}
    # A reply that names the key's file is no mask.
    assert scored == {item.id: float(item.format != "mask") for item in items if item.split == "dev"}

    (tmp_path / "model.jsonl").write_text(run("task.py", found["log"]))
    assert read_predictions(tmp_path / "model.jsonl").responses.keys() == {item.id for item in items}
    own = geoexam("score", release, tmp_path / "model.jsonl", "--split", "dev", "--json").json
    assert (found["metrics"]["mean"], found["metrics"]["macro"]) == pytest.approx((own["overall"], own["macro"]))
