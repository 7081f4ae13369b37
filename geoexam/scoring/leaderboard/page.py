"""The leaderboard's page. Replies lie in small scripts beside it, which a page that is opened from disk may load."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from geoexam.answers.items import Item
from geoexam.io.paths import leaves_folder
from geoexam.scoring.leaderboard.difficulty import difficulties
from geoexam.scoring.leaderboard.results import OVERALL, Findings
from geoexam.scoring.marksheet import Tally
from geoexam.scoring.pages import write_page

_QUESTIONS_A_FILE = 50
_SHOWN = {"score", "interval", "chance", "macro", "macro_interval", "macro_chance", "set_accuracy"}
_SHOWN |= {"questions", "unparsed", "missing"}


def write_index(findings: Findings, folder: Path, files: Sequence[str]) -> None:
    board, sheet = findings.board, findings.sheet
    rows, status = {item.id: row for row, item in enumerate(sheet.items)}, sheet.marks["status"]
    # One letter for each mark: right, wrong, unparsed or missing.
    letters = np.select([sheet.marks["is_right"], status == "answered", status == "unparsed"], list("rwu"), "m")
    data = {
        "examinees": [one.name for one in findings.examinees],
        "models": len(board.models),
        "entrants": [one.name for one in board.entrants],
        "tables": {field: _groups(findings, field) for field in (OVERALL, *board.fields)},
        "marks": ["".join(row) for row in letters.tolist()],
        "difficulties": np.nan_to_num(difficulties(findings.models_sheet), nan=-1).round(3).tolist(),
        "suspects": [{"row": rows[one.id], **one.model_dump(mode="json")} for one in board.suspicions],
        "questionsAFile": _QUESTIONS_A_FILE,
    }
    write_page(
        "leaderboard.html",
        folder,
        board=board,
        title=findings.benchmark.folder.name,
        leads={(one.model, one.other): one for one in board.differences},
        files=[name for name in files if not name.startswith("replies/")],
        data=data,
    )


def _groups(findings: Findings, field: str) -> list[dict[str, Any]]:
    sheet, ranks = findings.sheet, findings.ranks(field)
    rows = {OVERALL: list(range(len(sheet.items)))} if field == OVERALL else sheet.rows_by(field)
    tallies = [entrant.tallies_by(field) for entrant in findings.board.entrants]
    return [
        {"name": name, "rows": rows[name], "ranks": ranks[name], "cells": [_cell(one.get(name)) for one in tallies]}
        for name in rows
    ]


def _cell(tally: Tally | None) -> dict[str, Any] | None:
    if tally is None:
        return None
    values = tally.model_dump(include=_SHOWN)
    return {name: None if value is None else np.round(value, 5).tolist() for name, value in values.items()}


def reply_files(findings: Findings, folder: Path) -> Iterator[tuple[str, str]]:
    items, marks = findings.sheet.items, findings.sheet.marks[["score", "answer"]]
    home = os.path.relpath(findings.benchmark.folder, folder)
    for number, start in enumerate(range(0, len(items), _QUESTIONS_A_FILE)):
        entries = [
            _entry(item, home)
            | {
                "replies": [
                    [_text(one.predictions.responses.get(item.id)), round(score, 3), answer]
                    for one, (score, answer) in zip(findings.examinees, marks[row].tolist(), strict=True)
                ]
            }
            for row, item in enumerate(items[start : start + _QUESTIONS_A_FILE], start)
        ]
        yield f"replies/{number}.js", f"receive({number}, {json.dumps(entries, separators=(',', ':'))});\n"


def _entry(item: Item, home: str) -> dict[str, Any]:
    def address(name: str) -> str | None:
        return None if leaves_folder(name) else quote(f"{home}/{name}".replace("\\", "/"))

    is_mask = item.kind.key_is_file
    return {
        "id": item.id,
        "about": [one for one in (item.task, item.level, item.city, item.sensor, item.split) if one],
        "stem": item.stem,
        "options": item.options,
        "images": list(filter(None, map(address, item.images))),
        "key": "" if is_mask else ", ".join(item.key),
        "corners": item.corners,
        "mask": address(item.key[0]) if is_mask else None,
    }


def _text(reply: str | None) -> str | None:
    return "(an image)" if reply and reply.startswith("data:image/") else reply
