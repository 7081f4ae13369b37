"""The functions that the task files name. lmms-eval runs this file as `utils.py`, where geoexam need not be."""

import json
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from geoexam.answers.short_answers import is_right

Doc = dict[str, Any]


def doc_to_visual(doc: Doc) -> list[Any]:
    return [image.convert("RGB") for image in doc["images"]]


def doc_to_text(doc: Doc, lmms_eval_specific_kwargs: Doc | None = None) -> str:
    return doc["prompt"]


def doc_to_target(doc: Doc) -> str:
    return doc["answer"] or ""


def record(doc: Doc, results: list[str]) -> Doc:
    return {"replies": {"id": doc["id"], "response": results[0], "file": f"{doc['split']}_{doc['format']}"}}


def mark(doc: Doc, results: list[str]) -> Doc:
    reply, key = (sorted(re.findall(r"\w+", text.upper())) for text in (results[0], doc["answer"]))
    return {**record(doc, results), "plain_accuracy": float(reply == key)}


def mark_by_rule(doc: Doc, results: list[str]) -> Doc:
    rule: Any = SimpleNamespace(**json.loads(doc["short_answer"]))
    return {**record(doc, results), "accuracy": float(is_right(rule, results[0], doc["answer"]))}


def save_replies(replies: list[Doc], args: Any) -> int:
    """Writes predictions for `geoexam score`, and gives their number."""
    folder = Path(getattr(args, "output_path", None) or ".") / "submissions"
    folder.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"id": reply["id"], "response": reply["response"]}) + "\n" for reply in replies)
    (folder / f"{replies[0]['file']}.jsonl").write_text("".join(lines), encoding="utf-8")
    return len(replies)
