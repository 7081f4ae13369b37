"""Run in the environment of scripts/heavy/harnesses.sh. Writes what a consumer found in an export, as JSON.

Usage: datasets|lmms-eval EXPORT OUT [TASK...]
"""

import hashlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace


def pixels(image):
    return hashlib.sha256(image.tobytes()).hexdigest()


def with_datasets(export, out, config=None):
    import datasets

    return [
        row | {"images": list(map(pixels, row["images"])), "mask": row["mask"] and pixels(row["mask"])}
        for split in datasets.load_dataset(export, config).values()
        for row in split
    ]


def with_lmms_eval(export, out, *tasks):
    """Runs its evaluator, with an examinee that gives the key where the export has it."""
    from lmms_eval.api.model import lmms
    from lmms_eval.evaluator import evaluate
    from lmms_eval.tasks import TaskManager, get_task_dict

    asked = []

    class Examinee(lmms):
        def generate_until(self, requests):
            replies = []
            for prompt, _, visuals, number, task, split in (request.args for request in requests):
                doc = self.task_dict[task][split][number]
                asked.append({"id": doc["id"], "prompt": prompt, "images": list(map(pixels, visuals(doc)))})
                replies.append(doc["answer"] or "A")
            return replies

        loglikelihood = generate_until_multi_round = None

    examinee = Examinee()
    found = get_task_dict(list(tasks), TaskManager(include_path=export, include_defaults=False))
    examinee.task_dict = {name: task.dataset for name, task in found.items()}
    arguments = SimpleNamespace(output_path=out, process_with_media=False)
    results = evaluate(examinee, found, bootstrap_iters=0, cli_args=arguments)["results"]
    accuracy = {name: one.get("plain_accuracy,none", one.get("accuracy,none")) for name, one in results.items()}
    return {"asked": asked, "accuracy": accuracy}


if __name__ == "__main__":
    consumer, *arguments = sys.argv[1:]
    found = {"datasets": with_datasets, "lmms-eval": with_lmms_eval}[consumer](*arguments)
    Path(arguments[1], "found.json").write_text(json.dumps(found))
