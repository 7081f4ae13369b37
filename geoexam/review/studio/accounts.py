"""The screen on which an expert confirms or rewrites a model's caption or change account."""

import io
from collections.abc import Sequence
from typing import Any

from PIL import Image

from geoexam.builders.gpt_collaboration.accounts import AccountDraft, drafts, expert_texts
from geoexam.review.studio.annotations import Form, Invalid
from geoexam.review.studio.client import Studio
from geoexam.review.studio.screens import Place, template, viewer
from geoexam.review.verdicts.entries import VOTES
from geoexam.workspace import Workspace

PROJECT = "accounts"
_AT_ONCE = 10
_DECISIONS = [
    {"value": "The draft is right", "alias": "accept", "hotkey": "a"},
    {"value": "Write my own text", "alias": "correct", "hotkey": "c"},
    {"value": "This image deserves no question", "alias": "reject", "hotkey": "x"},
]


def unwritten(workspace: Workspace) -> list[AccountDraft]:
    written = expert_texts(workspace)
    return [draft for draft in drafts(workspace) if draft.id not in written]


def send(studio: Studio, wanted: Sequence[AccountDraft], place: Place) -> int:
    projects = studio.projects()
    project = projects.get(PROJECT)
    held = (task for one in projects.values() if one.name == PROJECT for task in studio.tasks(one))
    present = {task["meta"]["geoexam"]["account"] for task in held}
    missing = [draft for draft in wanted if draft.id not in present]
    if not (project or missing):
        return 0
    instruction = "Say only what the picture shows. Questions are made from the text at the next build."
    project = project or studio.create(PROJECT, "0 Accounts to write", template("account.xml"), instruction, 1)
    studio.prepare(project, 1)
    for start in range(0, len(missing), _AT_ONCE):
        studio.add(project, [_task(studio.workspace, draft, place) for draft in missing[start : start + _AT_ONCE]])
    return len(missing)


def _task(workspace: Workspace, draft: AccountDraft, place: Place) -> dict[str, Any]:
    picture = (workspace.root / draft.image).read_bytes()
    width, height = Image.open(io.BytesIO(picture)).size
    data = {
        "id": draft.id,
        "instruction": draft.instruction,
        "draft": draft.text or "It gave none.",
        "picture": viewer([(width / height, {"photo": place(draft.id, picture)})]),
        "decisions": _DECISIONS if draft.text else _DECISIONS[1:],
    }
    return {"data": data, "meta": {"geoexam": {"account": draft.id, "draft": draft.text}}}


def text_in(annotation: dict[str, Any], draft: str) -> str:
    """Empty where the image deserves no question."""
    form = Form(annotation)
    decision = form.chosen("decision", VOTES)
    text = form.text("text") or (draft if decision == ["accept"] else "")
    if decision != ["reject"] and not text:
        raise Invalid("it has no text")
    return "" if decision == ["reject"] else text
