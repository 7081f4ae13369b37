"""Describes the Parquet files of an export in Croissant 1.0."""

from collections.abc import Mapping
from typing import Any

from geoexam.release.export.parquet import COLUMNS, Column
from geoexam.release.export.rows import ExportJob
from geoexam.release.pages.card import citation
from geoexam.store import sha256_file

_TERMS = (
    "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace samplingRate separator source subField transform"
)
_DATA_TYPES = {"string": "sc:Text", "float64": "sc:Float", "image": "sc:ImageObject"}
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


def croissant(job: ExportJob, files: Mapping[str, str]) -> dict[str, Any]:
    """`files` gives the path of each split. What the publisher has not stated is left out, not made up."""
    manifest, publishing = job.release.manifest, job.publishing
    fields = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": job.name,
        "alternateName": manifest.name,
        "version": manifest.version,
        "description": f"{len(job.rows):,} questions for vision-language models about satellite and aerial images.",
        "license": sorted({licence.license for licence in manifest.licences} | {publishing.license} - {""}),
        "url": publishing.url,
        "creator": [{"@type": "sc:Person", "name": name} for name in publishing.authors],
        "datePublished": publishing.date and publishing.date.isoformat(),
        "citeAs": citation(manifest, publishing),
        "distribution": [_file(job, split, path) for split, path in files.items()],
        "recordSet": [
            {"@type": "cr:RecordSet", "@id": split, "name": split, "field": [_field(split, one) for one in COLUMNS]}
            for split in files
        ],
    }
    return {name: value for name, value in fields.items() if value}


def _file(job: ExportJob, split: str, path: str) -> dict[str, str]:
    return {
        "@type": "cr:FileObject",
        "@id": f"{split}.parquet",
        "name": f"{split}.parquet",
        "contentUrl": path,
        "encodingFormat": "application/x-parquet",
        "sha256": sha256_file(job.folder / path),
    }


def _field(split: str, column: Column) -> dict[str, Any]:
    is_image = column.kind == "image"
    source = {"fileObject": {"@id": f"{split}.parquet"}, "extract": {"column": column.name}}
    return {
        "@type": "cr:Field",
        "@id": f"{split}/{column.name}",
        "name": column.name,
        "description": column.description,
        "dataType": _DATA_TYPES[column.kind],
        "repeated": column.is_list,
        "source": source | ({"transform": {"jsonPath": "bytes"}} if is_image else {}),
    }
