"""A task for Inspect AI: the questions as geoexam reads them, their images, and `task.py`."""

from pathlib import Path
from typing import Any

from geoexam.release.export.rows import ExportJob, ExportRow, Layout
from geoexam.store import to_json, write_atomic

_FIELDS = ("id", "task", "split", "format", "question", "options", "answer", "city", "siblings")


def _write(job: ExportJob) -> None:
    write_atomic(job.folder / "questions.json", to_json([_question(job, row) for row in job.rows], indent=1))
    # It is copied, not imported, since Inspect AI need not be installed here.
    write_atomic(job.folder / "task.py", Path(__file__).with_name("inspect_task.py").read_bytes())


def _question(job: ExportJob, row: ExportRow) -> dict[str, Any]:
    if row.mask:
        job.copy(row.mask)
    credit = {"licences": row.licences(), "credits": row.credits(), "canary": job.release.manifest.canary}
    return (
        {name: getattr(row, name) for name in _FIELDS}
        | {"images": list(map(job.copy, row.images))}
        | row.extras
        | credit
    )


def _usage(job: ExportJob) -> str:
    return (
        "With `inspect-ai` and geoexam installed, in this folder:\n\n"
        "    inspect eval task.py --model MODEL\n"
        "    python task.py logs/LOG.eval > MODEL.jsonl\n\n"
        "geoexam's own code marks every format, and a question whose key is held back is left unscored. `-T` sets "
        "`split`, `level`, `tasks`, `box_scale` and `box_order`. The second line is for `geoexam score`."
    )


LAYOUT = Layout(_write, _usage)
