"""The screen on which an expert confirms or rewrites a model's caption or change account."""

from collections.abc import Callable, Sequence
from typing import Any

from geoexam.builders.gpt_collaboration.accounts import AccountDraft, drafts, expert_texts
from geoexam.review.studio.annotations import Form, Invalid
from geoexam.review.studio.client import Studio
from geoexam.review.studio.screens import template
from geoexam.review.verdicts.entries import VOTES
from geoexam.workspace import Workspace

PROJECT = "accounts"
_AT_ONCE = 10


def unwritten(workspace: Workspace) -> list[AccountDraft]:
    written = expert_texts(workspace)
    return [draft for draft in drafts(workspace) if draft.id not in written]


def send(studio: Studio, wanted: Sequence[AccountDraft], place: Callable[[str, bytes], str]) -> int:
    project = studio.projects().get(PROJECT)
    if not (project or wanted):
        return 0
    instruction = "Say only what the picture shows. Questions are made from the text at the next build."
    project = project or studio.create(PROJECT, "0 Accounts to write", template("account.xml"), instruction, 1)
    studio.prepare(project, 1)
    present = {task["meta"]["geoexam"]["account"] for task in studio.tasks(project)}
    missing = [draft for draft in wanted if draft.id not in present]
    for start in range(0, len(missing), _AT_ONCE):
        studio.add(project, [_task(studio.workspace, draft, place) for draft in missing[start : start + _AT_ONCE]])
    return len(missing)


def _task(workspace: Workspace, draft: AccountDraft, place: Callable[[str, bytes], str]) -> dict[str, Any]:
    picture = place(draft.id, (workspace.root / draft.image).read_bytes())
    return {
        "data": {"instruction": draft.instruction, "draft": draft.text or "It gave none.", "picture": picture},
        "meta": {"geoexam": {"account": draft.id, "draft": draft.text}},
    }


def text_in(annotation: dict[str, Any], draft: str) -> str:
    """Empty where the image deserves no question."""
    form = Form(annotation)
    decision = form.chosen("decision", VOTES)
    text = form.text("text") or (draft if decision == ["accept"] else "")
    if decision != ["reject"] and not text:
        raise Invalid("it has no text")
    return "" if decision == ["reject"] else text
