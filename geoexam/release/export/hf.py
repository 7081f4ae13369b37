"""A Hugging Face dataset: a Parquet file a split, a card that names them, and Croissant metadata."""

from geoexam.release.export.croissant import croissant
from geoexam.release.export.parquet import write_parquet
from geoexam.release.export.rows import ExportJob, Layout
from geoexam.store import to_json, write_atomic


def _files(job: ExportJob) -> dict[str, str]:
    return {split: f"data/{split}.parquet" for split in job.grouped(lambda row: row.split)}


def _write(job: ExportJob) -> None:
    files = _files(job)
    for split, rows in job.grouped(lambda row: row.split).items():
        write_parquet(job, rows, files[split])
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
            {"config_name": "default", "data_files": [{"split": s, "path": path} for s, path in _files(job).items()]}
        ],
    }
    return "".join(
        ["---\n", *(f"{name}: {to_json(value)}\n" for name, value in fields.items()), "---\n\n"]
    )  # JSON is YAML.


def _usage(job: ExportJob) -> str:
    return (
        "Read it with `datasets.load_dataset(FOLDER)`. Send a model a row's `images` and `prompt`; "
        "`answer` is the key, and `mask` that of a mask question. `croissant.json` describes every column."
    )


LAYOUT = Layout(_write, _usage, front_matter=_front_matter)
