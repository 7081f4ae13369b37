"""Writes a release folder."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rasterio.errors import RasterioError

from geoexam.builders.catalogue import Catalogue
from geoexam.builders.explaining import PALETTE, explain
from geoexam.builders.stored_questions import by_shared_evidence, misnamed_raster, open_facts
from geoexam.builders.views import image_name, png, render, render_mask
from geoexam.errors import GeoexamError
from geoexam.io import progress
from geoexam.records import Question
from geoexam.release.manifest import CARD, ERRATA, LOCK, MANIFEST, QUESTIONS, REPORT, REPORT_PARTS, Lock, Manifest
from geoexam.release.pages.card import dataset_card
from geoexam.release.pages.entries import Entry, entry_of, tints_of
from geoexam.release.pages.report import write_report
from geoexam.settings.publishing import PUBLISHING, PublishingSettings
from geoexam.store import PARTIAL, sha256_file, staged, to_json

_AT_A_TIME = 1000
_THREADS = 4


def write_release(
    target: Path,
    manifest: Manifest,
    lock: Lock,
    questions: Sequence[Question],
    catalogue: Catalogue,
    locate: Callable[[str], Path],
    more_files: Mapping[str, bytes],
) -> None:
    for leftover in target.parent.glob(f"{PARTIAL}*"):  # Of a run that was killed; the caller holds the lock.
        shutil.rmtree(leftover, ignore_errors=True)
    if ERRATA in more_files:
        manifest = manifest.model_copy(update={"errata": len(json.loads(more_files[ERRATA]))})
    with staged(target) as folder:
        files = _Files(folder)
        for name, content in more_files.items():
            files.write(name, content)
        entries = _write_questions(files, questions, catalogue, locate)
        parts = write_report(folder / REPORT, manifest, lock, questions, entries)
        with (folder / QUESTIONS).open("w", encoding="utf-8", newline="\n") as file:
            for number, question in enumerate(questions):
                file.write(f"{',' if number else '['}\n{question.model_dump_json()}")
            file.write("\n]\n")
        publishing = PublishingSettings.model_validate_json(more_files.get(PUBLISHING, b"{}"))
        files.write(LOCK, to_json(lock, indent=1).encode())
        files.write(CARD, dataset_card(manifest, publishing).encode())
        listed = files.checksums | {name: sha256_file(folder / name) for name in (REPORT, QUESTIONS, *parts)}
        whole = manifest.model_copy(update={"files": dict(sorted(listed.items()))})
        files.write(MANIFEST, to_json(whole, indent=1).encode())


class _Files:
    """Writes each file once, from any thread, and notes its checksum."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.checksums: dict[str, str] = {}
        for name in ("images", "masks", "evidence", REPORT_PARTS):
            (folder / name).mkdir(parents=True)

    def write(self, name: str, content: bytes) -> None:
        checksum = hashlib.sha256(content).hexdigest()
        if self.checksums.setdefault(name, checksum) is checksum:
            (self._folder / name).write_bytes(content)


def _write_questions(
    files: _Files, questions: Sequence[Question], catalogue: Catalogue, locate: Callable[[str], Path]
) -> Iterator[Entry]:
    """Yields each one's entry in the report."""
    # Siblings come together, so that the report loads one part for a set.
    questions = by_shared_evidence(sorted(questions, key=lambda one: one.siblings or one.id))
    with progress.bar("Writing questions", len(questions)) as reach:
        for done in range(0, len(questions), _AT_A_TIME):
            with ThreadPoolExecutor(_THREADS) as pool:  # Ended before anything is yielded, so none outlives a failure.
                some, entries = questions[done : done + _AT_A_TIME], []
                for entry in pool.map(lambda question: _write_question(files, question, catalogue, locate), some):
                    entries.append(entry)
                    reach(done + len(entries))
            yield from entries


def _write_question(files: _Files, question: Question, catalogue: Catalogue, locate: Callable[[str], Path]) -> Entry:
    try:
        facts = open_facts(question, locate)
        images = [] if misnamed_raster(facts) else [render(facts, view) for view in facts.evidence.views]
    except RasterioError:
        images = []
    if tuple(map(image_name, images)) != question.images:
        raise GeoexamError(
            f"The stored evidence of {question.id} no longer gives its images. Run `geoexam clean` and "
            "`geoexam build`; if it comes from an earlier release, `geoexam verify` that."
        )
    for name, pixels in zip(question.images, images, strict=True):
        files.write(name, png(pixels))
    for name in question.provenance.files:
        if name not in files.checksums:
            files.write(name, locate(name).read_bytes())
    explanation = explain(question, facts, catalogue)
    for name, codes in tints_of(question, explanation).items():
        files.write(name, png(codes, PALETTE))
    if question.format == "mask":
        truth = explanation.truth or catalogue.truth_of(question.provenance.builder, facts)
        files.write(str(question.answer), png(render_mask(facts, truth.outline)))
    return entry_of(question, facts, explanation)
