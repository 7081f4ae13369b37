"""VLRS-Bench's layout: one JSON list of conversations."""

from typing import Any

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.release.export.rows import SHORT_ANSWERS, ExportJob, ExportRow, Layout
from geoexam.store import to_json, write_atomic

FILE = "vlrs.json"
_TOKEN = "<image>"


def _cannot_hold(row: ExportRow) -> str | None:
    return f"{row.format} questions" if row.kind.family == "region" else None


def _write(job: ExportJob) -> None:
    write_atomic(job.folder / FILE, to_json([_entry(job, row) for row in job.rows], indent=1))
    if any(row.rule for row in job.rows):
        job.notes.append(SHORT_ANSWERS.format("VLRS-Bench"))


def _entry(job: ExportJob, row: ExportRow) -> dict[str, Any]:
    text = row.with_options(". ").replace(_TOKEN, "< image >")  # A loader would take it for one more image.
    turns = [("human", f"{_TOKEN}\n" * len(row.images) + text), ("gpt", row.key_text)]
    return {
        "id": row.id,
        "job": REASONING_TASKS[row.task].code if row.task in REASONING_TASKS else row.task,
        "qa_type": row.format,
        "image": [job.copy(name) for name in row.images],
        "conversations": [{"from": speaker, "value": value} for speaker, value in turns if value is not None],
        "times": _times(row),
        **row.extras,
    }


def _times(row: ExportRow) -> list[str]:
    """Of what is shown, never of a withheld acquisition. Empty where the date is unrecorded."""
    if row.provenance is None:
        return []
    shown = (row.provenance.chips[panel.chip] for view in row.provenance.evidence.views for panel in view.panels)
    return [(chip.datetime or "")[:7].replace("-", "_") for chip in shown]


def _usage(job: ExportJob) -> str:
    return (
        f"`{FILE}` is a list in VLRS-Bench's form, with image paths relative to this folder. "
        "`job` is VLRS-Bench's code for its 14 tasks, and the task's name for any other. Both splits are in it."
    )


LAYOUT = Layout(_write, _usage, _cannot_hold)
