"""Opens a release folder, which may be someone else's."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from geoexam.answers.formats import format_named
from geoexam.errors import DamagedRelease, InputError, explain
from geoexam.io import limits
from geoexam.io.paths import file_inside, inside, leaves_folder
from geoexam.io.versions import require_known_release
from geoexam.records import Question
from geoexam.release.manifest import ERRATA, LOCK, MANIFEST, QUESTIONS, Erratum, Lock, Manifest
from geoexam.settings.publishing import PUBLISHING, PublishingSettings
from geoexam.store import sha256_file

_VERSION = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([0-9A-Za-z][0-9A-Za-z.-]{0,40}))?", re.ASCII)


class Release:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def path(self, name: str) -> Path:
        """A file that the release names. It has to exist, inside the release."""
        if not leaves_folder(name) and (path := file_inside(self.folder, name)):
            limits.RELEASE_FILE.require_file(path)
            return path
        is_outside = leaves_folder(name) or not inside(self.folder, name)
        raise DamagedRelease(f"{name} {'lies outside the release' if is_outside else 'is missing'}")

    def read_json(self, name: str) -> Any:
        try:
            return limits.parse_json(self.path(name).read_bytes(), name, DamagedRelease)
        except ValueError as error:
            raise DamagedRelease(f"{name} is not valid JSON: {error}") from None

    def _parsed(self, name: str, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(self.read_json(name))
        except (ValidationError, TypeError) as error:
            detail = explain(error) if isinstance(error, ValidationError) else error
            raise DamagedRelease(f"{name} of {self.folder} does not fit the format: {detail}") from None

    @cached_property
    def manifest(self) -> Manifest:
        def parse(content: Any) -> Manifest:
            require_known_release(self.folder, content)
            return Manifest.model_validate(content)

        return self._parsed(MANIFEST, parse)

    @cached_property
    def lock(self) -> Lock:
        return self._parsed(LOCK, Lock.model_validate)

    @cached_property
    def publishing(self) -> PublishingSettings:
        return self._parsed(PUBLISHING, PublishingSettings.model_validate)

    @property
    def checksum(self) -> str:
        """The one to publish. The manifest holds that of every other file."""
        return sha256_file(self.path(MANIFEST))

    @cached_property
    def errata(self) -> list[Erratum]:
        if ERRATA not in self.manifest.files:
            return []
        return self._parsed(ERRATA, lambda rows: [Erratum.model_validate(row) for row in rows])

    @cached_property
    def questions(self) -> list[Question]:
        self.manifest  # noqa: B018  A newer format is named as such before its questions fail to parse.
        if (questions := self.questions_by_line()) is not None:
            return questions
        return self._parsed(QUESTIONS, lambda rows: [usable(Question.model_validate(row)) for row in rows])

    def questions_by_line(self) -> list[Question] | None:
        """Reads sound questions, one to a line as geoexam writes them, in little memory. None for any other file."""
        with self.path(QUESTIONS).open("rb") as file, suppress(ValidationError, DamagedRelease):
            if file.readline(2) != b"[\n":
                return None
            questions = []
            for line in file:
                questions.append(usable(Question.model_validate_json(line.removesuffix(b",\n"))))
                if not line.endswith(b",\n"):
                    return questions if file.read(3) == b"]\n" else None
        return None


def usable(question: Question) -> Question:
    """Refuses what its fields' types allow, but no export, scorer or later release could safely take."""
    answer, provenance = question.answer, question.provenance
    format, rule = format_named(question.format), provenance.evidence.short_answer
    if format.family == "rule" and rule is None:
        raise DamagedRelease(f"{question.id}: its evidence lacks the `short_answer` rule that marks it")
    if not format.fits(answer, rule):
        raise DamagedRelease(f"{question.id}: {answer!r:.60} is not the key of a {question.format} question")
    shown = {panel.chip for view in provenance.evidence.views for panel in view.panels}
    if not (question.images and shown and shown <= set(range(len(provenance.chips)))) or len(question.options) > 26:
        raise DamagedRelease(f"{question.id} lacks an image or a chip that it shows, or has over 26 options")
    names = [*question.images, *provenance.files, *([str(answer)] if format.key_is_file else [])]
    for name in filter(leaves_folder, names):
        raise DamagedRelease(f"{name} lies outside the release")
    return question


def open_release(name: str | Path, workspace_root: str | Path = ".") -> Release:
    """A release by its folder, or by its version in a workspace."""
    root = Path(workspace_root).expanduser()
    for folder in (Path(name).expanduser(), root / "releases" / name, root / name):
        if (folder / MANIFEST).is_file() or (folder / QUESTIONS).is_file():
            return Release(folder)
    known = ", ".join(versions_in(root / "releases"))
    fix = f"The workspace has {known}." if known else "Give its folder, or its version and the workspace with -C DIR."
    raise InputError(f"There is no release {name}. {fix}")


def version_key(version: str) -> tuple[Any, ...]:
    match = _VERSION.fullmatch(version)
    if not match:
        raise InputError(f"{version!r} is not a version. Write it as MAJOR.MINOR.PATCH, such as 1.0.0 or 1.0.0-rc1.")
    suffix = [(part.isdigit(), part.zfill(12)) for part in re.findall(r"\d+|\D+", match[4] or "")]
    return *(int(part) for part in match.groups()[:3]), match[4] is None, suffix


def versions_in(releases: Path) -> list[str]:
    """Oldest first."""
    found = (path.parent.name for path in releases.glob(f"*/{MANIFEST}"))
    return sorted((name for name in found if _VERSION.fullmatch(name)), key=version_key)
