"""Tasks for lmms-eval: a YAML and a Parquet file for each split and format, and the functions that they name."""

import inspect
import re

from geoexam.answers import final_answer, mark_names, quantities, short_answers
from geoexam.release.export import lmms_eval_utils
from geoexam.release.export.parquet import write_parquet
from geoexam.release.export.rows import ExportJob, ExportRow, Layout

_TASK = """\
task: "{name}"
tag: "{tag}"
dataset_path: parquet
dataset_kwargs:
  data_files:
    test: "data/{name}.parquet"
test_split: test
output_type: generate_until
doc_to_visual: !function utils.doc_to_visual
doc_to_text: !function utils.doc_to_text
doc_to_target: !function utils.doc_to_target
process_results: !function utils.{process}
generation_kwargs:
  max_new_tokens: {tokens}
  temperature: 0
  do_sample: false
metadata:
  version: 1
metric_list:
  - metric: replies
    aggregation: !function utils.save_replies
    higher_is_better: true
"""
_ACCURACY = """\
  - metric: {metric}
    aggregation: mean
    higher_is_better: true
"""
_MARKERS = {"choice": ("mark", "plain_accuracy"), "rule": ("mark_by_rule", "accuracy")}
"""By family of formats, the function that the harness marks it with, and the name of the metric."""


def _utils() -> str:
    """One file that needs no geoexam: the functions that tasks name, after the code that marks short answers."""
    sources = map(inspect.getsource, (final_answer, quantities, mark_names, short_answers, lmms_eval_utils))
    return re.sub(r"(?m)^from geoexam.*\n", "", "\n\n".join(sources))


def _write(job: ExportJob) -> None:
    (job.folder / "utils.py").write_bytes(_utils().encode())
    for name, rows in job.grouped(lambda row: f"{_tag(job, row)}_{row.format}").items():
        write_parquet(job, rows, f"data/{name}.parquet")
        first = rows[0]
        process, metric = _MARKERS.get("" if first.is_held_back else first.kind.family, ("record", ""))
        task = _TASK.format(
            name=name,
            tag=_tag(job, first),
            process=process,
            tokens=first.kind.reply_tokens,
        )
        (job.folder / f"{name}.yaml").write_bytes((task + _ACCURACY.format(metric=metric) * bool(metric)).encode())


def _tag(job: ExportJob, row: ExportRow) -> str:
    return f"{job.name}_{row.split}"


def _usage(job: ExportJob) -> str:
    tags = ",".join(job.grouped(lambda row: _tag(job, row)))
    return (
        f"    lmms-eval --model MODEL --include_path FOLDER --tasks {tags} --output_path OUT\n\n"
        "Replies are saved in `OUT/submissions/` for `geoexam score`, which marks every format. "
        "`plain_accuracy` counts only replies that are the bare key; `accuracy` marks short answers as geoexam does."
    )


LAYOUT = Layout(_write, _usage)
