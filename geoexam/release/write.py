"""Writes a release folder."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from rasterio.errors import RasterioError

from geoexam.builders.catalogue import Catalogue
from geoexam.builders.explaining import explain
from geoexam.builders.stored_overlays import stored_explanation
from geoexam.builders.stored_questions import by_shared_evidence, misnamed_raster, open_facts
from geoexam.builders.views import image_name, render, render_mask
from geoexam.errors import GeoexamError
from geoexam.io.png import png, small_png
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.manifest import CARD, ERRATA, LOCK, MANIFEST, QUESTIONS, REPORT, REPORT_PARTS, Lock, Manifest
from geoexam.release.pages.card import dataset_card
from geoexam.release.pages.entries import Entry, entry_of, tints_of
from geoexam.release.pages.report import write_report
from geoexam.release.sharing import Locate, Workers
from geoexam.settings.publishing import PUBLISHING, PublishingSettings
from geoexam.store import PARTIAL, Store, sha256_file, staged, to_json


def write_release(
    target: Path,
    manifest: Manifest,
    lock: Lock,
    questions: Sequence[Question],
    catalogue: Catalogue,
    locate: Callable[[str], Path],
    more_files: Mapping[str, bytes],
    workers: Workers | None = None,
    earlier: Release | None = None,
    store: Store | None = None,
) -> None:
    for leftover in target.parent.glob(f"{PARTIAL}*"):  # Of a run that was killed; the caller holds the lock.
        shutil.rmtree(leftover, ignore_errors=True)
    if ERRATA in more_files:
        manifest = manifest.model_copy(update={"errata": len(json.loads(more_files[ERRATA]))})
    with staged(target) as folder:
        for name in ("images", "masks", "evidence", REPORT_PARTS):
            (folder / name).mkdir(parents=True)
        checksums = dict(_write(folder, name, content) for name, content in more_files.items())
        entries = _write_questions(folder, questions, workers or Workers(catalogue, locate), earlier, store, checksums)
        parts = write_report(folder / REPORT, manifest, lock, questions, entries)
        with (folder / QUESTIONS).open("w", encoding="utf-8", newline="\n") as file:
            for number, question in enumerate(questions):
                file.write(f"{',' if number else '['}\n{question.model_dump_json()}")
            file.write("\n]\n")
        publishing = PublishingSettings.model_validate_json(more_files.get(PUBLISHING, b"{}"))
        _write(folder, LOCK, to_json(lock, indent=1).encode())
        _write(folder, CARD, dataset_card(manifest, publishing).encode())
        listed = checksums | {name: sha256_file(folder / name) for name in (REPORT, QUESTIONS, LOCK, CARD, *parts)}
        whole = manifest.model_copy(update={"files": dict(sorted(listed.items()))})
        _write(folder, MANIFEST, to_json(whole, indent=1).encode())


def _write(folder: Path, name: str, content: bytes) -> tuple[str, str]:
    """Returns the name, and its checksum."""
    (folder / name).write_bytes(content)
    return name, hashlib.sha256(content).hexdigest()


def _write_questions(
    folder: Path,
    questions: Sequence[Question],
    workers: Workers,
    earlier: Release | None,
    store: Store | None,
    checksums: dict[str, str],
) -> Iterator[Entry]:
    """Yields each one's entry in the report. A file that several need is left to the first."""
    taken, noted = set(checksums), []
    released = earlier.manifest.files if earlier else {}
    # Siblings come together, so that the report loads one part for a set.
    for question in by_shared_evidence(sorted(questions, key=lambda one: one.siblings or one.id)):
        masks = [str(question.answer)] * (question.format == "mask")
        own = {*question.images, *question.provenance.files, *masks} - taken
        taken |= own
        noted.append((question, {name: released.get(name) for name in own}))
    work = partial(_write_question, folder, earlier.folder if earlier else None, store)
    for entry, written in workers.map("Writing questions", work, noted):
        checksums.update(written)
        yield entry


def _write_question(
    folder: Path,
    earlier: Path | None,
    store: Store | None,
    question: Question,
    own: Mapping[str, str | None],
    catalogue: Catalogue,
    locate: Locate,
) -> tuple[Entry, list[tuple[str, str]]]:
    """`own` has the files that are left to it, each with its checksum in the `earlier` release, if it is there."""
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
    write, written = partial(_write, folder), []
    for name, pixels in dict(zip(question.images, images, strict=True)).items():
        if name in own:
            written.append(write(name, _as_released(earlier, name, own[name]) or small_png(pixels)))
    written += [write(name, locate(name).read_bytes()) for name in own.keys() & question.provenance.files]
    task = catalogue.answering(question.provenance.builder)
    explanation = stored_explanation(store, task, question) or explain(question, facts, catalogue)
    written += [write(name, content) for name, content in tints_of(question, explanation).items()]
    if question.format == "mask" and question.answer in own:
        truth = explanation.truth or catalogue.truth_of(question.provenance.builder, facts)
        written.append(write(str(question.answer), png(render_mask(facts, truth.outline))))
    return entry_of(question, facts, explanation), written


def _as_released(earlier: Path | None, name: str, checksum: str | None) -> bytes | None:
    """A picture keeps its bytes from one release to the next, since those find the replies that `eval` has paid for."""
    if not (earlier and checksum and (earlier / name).is_file()):
        return None
    content = (earlier / name).read_bytes()
    return content if hashlib.sha256(content).hexdigest() == checksum else None
