"""Rows as a Parquet file whose images the `datasets` library decodes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from geoexam.records import Format
from geoexam.release.export.rows import ExportJob, ExportRow
from geoexam.store import to_json

_ROWS_A_GROUP = 100
_TYPES = {
    "string": pa.string(),
    "float64": pa.float64(),
    "image": pa.struct([("bytes", pa.binary()), ("path", pa.string())]),
}


@dataclass(frozen=True)
class Column:
    name: str
    description: str
    kind: Literal["string", "float64", "image"] = "string"
    is_list: bool = False

    @property
    def field(self) -> pa.Field:
        return pa.field(self.name, pa.list_(_TYPES[self.kind]) if self.is_list else _TYPES[self.kind])

    @property
    def feature(self) -> dict[str, Any]:
        one = {"_type": "Image"} if self.kind == "image" else {"_type": "Value", "dtype": self.kind}
        return {"_type": "Sequence", "feature": one} if self.is_list else one


COLUMNS = (
    Column("id", "Names the question in predictions."),
    Column("task", "The kind of question."),
    Column("split", "dev or test."),
    Column("method", "How the question was made."),
    Column("format", f"One of: {', '.join(get_args(Format))}."),
    Column("level", "easy, medium or hard. Null where the task has no levels."),
    Column("images", "What the examinee is shown, in order.", "image", is_list=True),
    Column("question", "The stem alone."),
    Column("options", "The texts of options A, B and so on.", is_list=True),
    Column("prompt", "The stem, the options and how to write the answer."),
    Column("answer", "The key, written as the prompt asks; for a mask, its name. Null if held back."),
    Column("short_answer", "The rule that marks a short answer, as JSON. Null for other formats."),
    Column(
        "explanation", "The steps from the evidence to the key. Empty if there are none, or if held back.", is_list=True
    ),
    Column("mask", "The key of a mask question, white on the target. Null if held back.", "image"),
    Column("city", "The place. Null if held back."),
    Column("sensor", "What took its imagery. If held back, null wherever it could tell the key."),
    Column("resolution", "Ground metres a source pixel. If held back, null wherever it could tell the key.", "float64"),
    Column("date", "Those of the images, in order, as far as they are known. Null if held back."),
    Column("siblings", "The id of its set. Null if it has none, or if held back."),
    Column("licences", "Those of its imagery and labels. Empty if held back.", is_list=True),
    Column("credits", "Whom to credit for its imagery and labels. Empty if held back.", is_list=True),
    Column("canary", "The same in every row, to filter training data by."),
)


def write_parquet(job: ExportJob, rows: list[ExportRow], name: str) -> None:
    features = {column.name: column.feature for column in COLUMNS}
    schema = pa.schema([column.field for column in COLUMNS], {"huggingface": to_json({"info": {"features": features}})})
    (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(job.folder / name, schema) as writer:
        for start in range(0, len(rows), _ROWS_A_GROUP):
            group = [_cells(job, row) for row in rows[start : start + _ROWS_A_GROUP]]
            writer.write_table(pa.Table.from_pylist(group, schema))


def _cells(job: ExportJob, row: ExportRow) -> dict[str, Any]:
    def image(name: str) -> dict[str, Any]:
        return {"bytes": job.release.path(name).read_bytes(), "path": Path(name).name}

    return vars(row) | {
        "images": [image(name) for name in row.images],
        "prompt": row.prompt,
        "answer": row.key_text,
        "short_answer": to_json(row.rule) if row.rule else None,
        "explanation": row.explanation or (),
        "mask": image(row.mask) if row.mask else None,
        "licences": row.licences(),
        "credits": row.credits(),
        "canary": job.release.manifest.canary,
    }
