"""The files that a release lists, holds and has to hold."""

from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from geoexam.errors import DamagedRelease, explain
from geoexam.records import Question
from geoexam.release.folder import Release, usable
from geoexam.release.manifest import CARD, ERRATA, LOCK, MANIFEST, QUESTIONS, REPORT
from geoexam.release.verify.result import Problem
from geoexam.settings.publishing import PUBLISHING
from geoexam.store import sha256_file

_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")


def file_problems(release: Release) -> Iterator[Problem]:
    listed = release.manifest.files
    present = {path.relative_to(release.folder).as_posix() for path in release.folder.rglob("*") if path.is_file()}
    for name in sorted({*listed, *present, QUESTIONS, LOCK, CARD, REPORT, PUBLISHING} - {MANIFEST}):
        try:
            if name.endswith(_LEFT_BY_FILE_BROWSERS):
                continue
            if sha256_file(release.path(name)) != listed.get(name):
                yield Problem(message=f"{name} {'does not match its checksum' if name in listed else 'is not listed'}")
        except DamagedRelease as error:
            yield Problem(message=str(error))


def read_questions(release: Release, problems: list[Problem]) -> list[Question]:
    if (sound := release.questions_by_line()) is not None:
        return sound
    rows = release.read_json(QUESTIONS)
    if not isinstance(rows, list):
        raise DamagedRelease(f"{QUESTIONS} is not a list")
    questions = []
    for number, row in enumerate(rows, start=1):
        try:
            questions.append(usable(Question.model_validate(row)))
        except (ValidationError, DamagedRelease) as error:
            name = row.get("id") if isinstance(row, dict) else None
            message = explain(error) if isinstance(error, ValidationError) else str(error)
            problems.append(Problem(question=str(name or f"row {number}"), message=message))
    return questions


def errata_problems(release: Release, questions: Sequence[Question]) -> Iterator[Problem]:
    manifest, errata, ids = release.manifest, release.errata, {one.id for one in questions}
    if manifest.errata not in (None, len(errata)):
        yield Problem(message=f"{MANIFEST} counts {manifest.errata} errata, and {ERRATA} is missing or lists others")
    if errata and not manifest.previous:
        yield Problem(message=f"it has {ERRATA}, but follows no release")
    for one in (one for one in errata if one.version == manifest.version):
        if (one.new and one.new not in ids) or (one.old != one.new and one.old in ids):
            yield Problem(message=f"what {ERRATA} says became of {one.old} is not so in {QUESTIONS}")
