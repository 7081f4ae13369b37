"""A program's overlays, drawn while the build holds its masks, so that a release need not measure them again."""

import shapely
from pydantic import ConfigDict

from geoexam.builders.explaining import Colour, Explanation, Overlay, explain_reading
from geoexam.builders.fingerprints import fingerprint
from geoexam.builders.registry import Task
from geoexam.facts import Truth
from geoexam.programs.evidence import Reading
from geoexam.records import Question, Record
from geoexam.store import Store, digest

_KIND = "overlays"


class _StoredOverlays(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    files: tuple[bytes | None, ...]
    legend: tuple[tuple[Colour, str], ...]
    outline: bytes | None
    """Of a box's or a mask's target, as WKB."""


def store_overlays(store: Store, task: Task, question: Question, reading: Reading) -> None:
    made, outline = explain_reading(question, reading), shapely.to_wkb(reading.answer.outline(0))
    files = tuple(one and one.file for one in made.overlays)
    store.put(_KIND, _key(task, question), _StoredOverlays(files=files, legend=made.legend, outline=outline))


def stored_explanation(store: Store | None, task: Task | None, question: Question) -> Explanation | None:
    """With overlays that have only their files, and a truth that has only its outline.

    None unless this code built the question, and its evidence has not been corrected since.
    """
    if not (store and task and question.provenance.evidence.program and question.explanation):
        return None
    if (stored := store.get(_KIND, _key(task, question), _StoredOverlays)) is None:
        return None
    overlays = tuple(Overlay(stored=file) if file else None for file in stored.files)
    return Explanation(
        question.explanation, overlays, stored.legend, Truth("", outline=shapely.from_wkb(stored.outline))
    )


def _key(task: Task, question: Question) -> str:
    code = fingerprint((task.compute, *(family.build for family in task.families)), [__name__])
    return digest(code, question.provenance.model_dump_json(include={"chips", "evidence", "builder"}).encode())
