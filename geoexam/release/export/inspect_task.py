"""The benchmark as a task for Inspect AI, which runs this file as `task.py`. geoexam marks the replies.

inspect eval task.py --model MODEL -T split=dev
python task.py LOG > predictions.jsonl
"""

import json
import sys
from pathlib import Path
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log_samples
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import Score, Target, grouped, mean, scorer, stderr

from geoexam.answers.items import Benchmark, Item, prompt_of
from geoexam.answers.marking import Marker
from geoexam.answers.predictions import Predictions
from geoexam.scoring.choosing import chosen_items
from geoexam.scoring.evaluation import images_of
from geoexam.scoring.readers import read_benchmark
from geoexam.settings.scoring import ScoringSettings

QUESTIONS = Path(__file__).resolve().with_name("questions.json")


@task
def exam(
    split: str | None = None,
    level: str | list[str] | None = None,
    tasks: str | list[str] | None = None,
    box_scale: str | int = "auto",
    box_order: str = "auto",
) -> Task:
    benchmark = read_benchmark(QUESTIONS)
    items = chosen_items(benchmark, split, level, [tasks] if isinstance(tasks, str) else tasks or ())
    return Task([_sample(benchmark, item) for item in items], scorer=geoexam_score(box_scale, box_order))


def _sample(benchmark: Benchmark, item: Item) -> Sample:
    images = [ContentImage(image=str(path)) for path in images_of(benchmark, item)]
    return Sample(
        id=item.id,
        input=[ChatMessageUser(content=[*images, ContentText(text=prompt_of(item))])],
        target=", ".join(item.key),
        metadata={"task": item.task, "format": item.format, "level": item.level, "split": item.split, "set": item.unit},
    )


@scorer(metrics=[mean(), stderr(cluster="set"), grouped(mean(), "task", all="groups", all_label="macro")])
def geoexam_score(box_scale: str | int = "auto", box_order: str = "auto") -> Any:
    benchmark = read_benchmark(QUESTIONS)
    marker = Marker(benchmark, ScoringSettings.model_validate({"box_scale": box_scale, "box_order": box_order}))
    items = {item.id: item for item in benchmark.items}

    async def score(state: Any, target: Target) -> Score:
        item = items[state.sample_id]
        if not item.has_key:
            return Score.unscored(explanation="Its key is held back.")
        # A reply may name a mask's file. No file lies under QUESTIONS, so it cannot name the key's.
        mark = marker.mark(item, Predictions({item.id: state.output.completion}, {}, QUESTIONS))
        return Score(
            value=mark.score, answer=None if mark.answer is None else str(mark.answer), explanation=mark.status
        )

    return score


if __name__ == "__main__":
    for sample in read_eval_log_samples(sys.argv[1], all_samples_required=False):
        reply = {"error": sample.error.message} if sample.error else {"response": sample.output.completion}
        if sample.epoch == 1:
            print(json.dumps({"id": sample.id, **reply}))
