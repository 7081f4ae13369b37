"""VLMEvalKit's layout: a TSV file for each split and format, with the images inside."""

import base64
import csv
import io
import re
from itertools import count
from pathlib import Path
from string import ascii_uppercase

import pandas as pd

from geoexam.release.export.rows import ExportJob, ExportRow, Layout
from geoexam.store import to_json

_SWITCHES_SCORING = re.compile("circular|mmbench|ccbench|mmcr")
_FORMULA = re.compile(r"[=@]|[+-](?![\d.]+$)")
_NO_BREAK_SPACE = "\u00a0"


def _files(job: ExportJob) -> dict[str, list[ExportRow]]:
    prefix = _SWITCHES_SCORING.sub("x", job.name)
    return job.grouped(lambda row: f"{prefix}_{row.split}_{row.format}")


def _write(job: ExportJob) -> None:
    index = count()
    for name, rows in _files(job).items():
        columns = {title: _kept_as_text(cells) for title, cells in _columns(rows).items()}
        columns["canary"] = _kept_as_text([job.release.manifest.canary] * len(rows))
        with (job.folder / f"{name}.tsv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t")
            writer.writerow(["index", *columns, "image_path", "image"])
            for row, *cells in zip(rows, *columns.values(), strict=True):
                images = [base64.b64encode(job.release.path(image).read_bytes()).decode() for image in row.images]
                # The harness keeps decoded images under these names, so they have to follow the pixels.
                names = [Path(image).name for image in row.images]
                writer.writerow([next(index), *cells, _one_or_list(names), _one_or_list(images)])
                if row.mask:
                    job.copy(row.mask)


def _columns(rows: list[ExportRow]) -> dict[str, list[str]]:
    """Columns A and B make the harness mark one letter, so other formats have their options in the question."""
    is_lettered = rows[0].kind.takes_turns
    columns = {
        "id": [row.id for row in rows],
        "question": [row.question if is_lettered else row.prompt for row in rows],
    }
    for place in range(max(len(row.options) for row in rows) if is_lettered else 0):
        columns[ascii_uppercase[place]] = ["".join(row.options[place : place + 1]) for row in rows]
    if not rows[0].is_held_back:
        columns["answer"] = [row.key_text or "" for row in rows]
    extras = [row.extras for row in rows]
    for name in sorted({name for own in extras for name in own}):
        cells = (own.get(name, "") for own in extras)
        columns[name] = [cell if isinstance(cell, str) else to_json(cell) for cell in cells]
    return columns | {"category": [row.task for row in rows], "split": [row.split for row in rows]}


def _kept_as_text(cells: list[str]) -> list[str]:
    """Pads what a spreadsheet would take for a formula, and what pandas would read as something else."""
    cells = [f" {cell}" if _FORMULA.match(cell) else cell for cell in cells]
    trial = io.StringIO(newline="")
    csv.writer(trial, delimiter="\t").writerows(enumerate(cells))
    trial.seek(0)
    read = pd.read_csv(trial, sep="\t", header=None)[1]
    return [
        cell + _NO_BREAK_SPACE if cell and (pd.isna(value) or str(value) != cell) else cell
        for cell, value in zip(cells, read, strict=True)
    ]


def _one_or_list(values: list[str]) -> str:
    return values[0] if len(values) == 1 else repr(values)


def _usage(job: ExportJob) -> str:
    return (
        "Copy the TSV files into `$LMUData`, and give their names to VLMEvalKit:\n\n"
        f"    python run.py --model MODEL --mode infer --data {' '.join(_files(job))}\n\n"
        "It can mark the `single_choice` files that have keys (leave out `--mode infer`). "
        "`geoexam score` marks them all, by the column `id`."
    )


LAYOUT = Layout(_write, _usage)
