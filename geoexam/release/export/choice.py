"""CHOICE's layout: a folder a task, with a JSON file, images and masks."""

from typing import Any

from geoexam.answers.items import corners_of
from geoexam.builders.catalogue import load_catalogue
from geoexam.release.export.rows import SHORT_ANSWERS, ExportJob, ExportRow, Layout
from geoexam.store import to_json, write_atomic

_BOX_FORM = "Give its four corners as (x, y), clockwise from the top left, from 0 to 1 across and down the image."


def _cannot_hold(row: ExportRow) -> str | None:
    if row.format not in ("single_choice", "short_answer", "box", "mask"):
        return f"{row.format} questions"
    return "several images a question" if len(row.images) > 1 else None


def _write(job: ExportJob) -> None:
    tasks = load_catalogue(None).tasks
    for task, rows in job.grouped(lambda row: row.task).items():
        home = f"{tasks[task].group if task in tasks else 'perception/custom'}/{task}"
        write_atomic(job.folder / home / f"{task}.json", to_json([_entry(job, row, home) for row in rows], indent=1))
    if any(row.rule for row in job.rows):
        job.notes.append(SHORT_ANSWERS.format("CHOICE"))


def _entry(job: ExportJob, row: ExportRow, home: str) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": row.id,
        "image_path": job.copy(row.images[0], f"{home}/images/{row.id}.png"),
        "question": f"{row.question} {_BOX_FORM}" if row.format == "box" else row.with_options("."),
    }
    if row.mask:
        entry["mask_path"] = job.copy(row.mask, f"{home}/masks/{row.id}.png")
    elif not row.is_held_back:
        entry["answer"] = corners_of(row.answer) if row.format == "box" else row.answer
    return entry | row.extras


def _usage(job: ExportJob) -> str:
    return (
        "The layout is CHOICE's: `DIMENSION/GROUP/TASK/TASK.json`, with paths relative to this folder. "
        "A key is a letter, a box's four corners from 0 to 1, or a `mask_path`. Both splits are in each file."
    )


LAYOUT = Layout(_write, _usage, _cannot_hold)
