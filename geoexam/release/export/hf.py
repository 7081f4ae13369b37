"""A Hugging Face dataset: Parquet files by split and by task, a card that names them, and Croissant metadata."""

from dataclasses import replace

from geoexam.release.export.croissant import croissant
from geoexam.release.export.parquet import write_parquet
from geoexam.release.export.rows import ExportJob, ExportRow, Layout
from geoexam.store import to_json, write_atomic

_WHOLE = "default"


def _configs(job: ExportJob) -> dict[str, dict[str, tuple[str, list[ExportRow]]]]:
    """The path and rows of each split, in the config of all the questions and in that of each task."""
    configs: dict[str, dict[str, tuple[str, list[ExportRow]]]] = {}
    for name, part in {_WHOLE: job, **{task: replace(job, rows=rows) for task, rows in _tasks(job).items()}}.items():
        folder = "data" if name == _WHOLE else f"tasks/{name}"
        splits = part.grouped(lambda row: row.split)
        configs[name] = {split: (f"{folder}/{split}.parquet", rows) for split, rows in splits.items()}
    return configs


def _tasks(job: ExportJob) -> dict[str, list[ExportRow]]:
    return job.grouped(lambda row: f"{row.task}_task" if row.task == _WHOLE else row.task)


def _write(job: ExportJob) -> None:
    configs = _configs(job)
    for path, rows in (file for splits in configs.values() for file in splits.values()):
        write_parquet(job, rows, path)
    files = {split: path for split, (path, _) in configs[_WHOLE].items()}
    write_atomic(job.folder / "croissant.json", to_json(croissant(job, files), indent=1))
    publishing = job.publishing
    if missing := [name for name in ("authors", "url", "date") if not getattr(publishing, name)]:
        job.notes.append(f"Croissant asks for {', '.join(missing)}, which this release's [publishing] settings lack.")


def _front_matter(job: ExportJob) -> str:
    fields = {
        "pretty_name": "".join(filter(str.isprintable, job.release.manifest.name)),
        "license": "other",
        "license_name": "by-source",
        "license_link": "README.md",
        "language": ["en"],
        "task_categories": ["visual-question-answering"],
        "tags": ["remote-sensing", "geospatial", "benchmark"],
        "configs": [
            {"config_name": name, "data_files": [{"split": split, "path": path} for split, (path, _) in splits.items()]}
            for name, splits in _configs(job).items()
        ],
    }
    return "".join(
        ["---\n", *(f"{name}: {to_json(value)}\n" for name, value in fields.items()), "---\n\n"]
    )  # JSON is YAML.


def _usage(job: ExportJob) -> str:
    return (
        "Read it with `datasets.load_dataset(FOLDER)`, or one task with `load_dataset(FOLDER, TASK)`. Send a model a "
        "row's `images` and `prompt`, and nothing else: `answer` is the key, `mask` that of a mask question, and a "
        "sensor or a date can tell it too. `croissant.json` describes every column."
    )


LAYOUT = Layout(_write, _usage, front_matter=_front_matter)
