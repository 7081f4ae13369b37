"""Opens a release folder, which may be someone else's."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from geoexam import limits
from geoexam.chips import load_cutout, raster_name, read_geotiff
from geoexam.errors import GeoexamError, InputError, explain
from geoexam.facts import Facts
from geoexam.formats import require_known_release
from geoexam.grids import Cells
from geoexam.paths import file_inside, inside, leaves_folder
from geoexam.records import Chip, Grid, Question
from geoexam.release.manifest import ERRATA, LOCK, MANIFEST, QUESTIONS, Erratum, Lock, Manifest
from geoexam.scoring.formats import format_named

SiblingSet = tuple[Question, ...]
_VERSION = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([0-9A-Za-z][0-9A-Za-z.-]{0,40}))?", re.ASCII)


class DamagedRelease(GeoexamError):
    """A file of a release is missing or is not what it should be."""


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


def sibling_sets(questions: Iterable[Question]) -> list[SiblingSet]:
    sets = defaultdict(list)
    for question in questions:
        sets[question.siblings or question.id].append(question)
    return [tuple(members) for members in sets.values()]


def by_shared_evidence(questions: Iterable[Question]) -> list[Question]:
    """Those whose chips are parts of the same files come together, so that each file is read and measured once."""

    def shared(question: Question) -> list[str]:
        files = [chip.pixels for chip in question.provenance.chips if chip.part_of]
        return [*files, "", question.task, question.siblings or ""] if files else []

    return sorted(questions, key=shared)


def open_facts(question: Question, locate: Callable[[str], Path]) -> Facts:
    """`locate` finds a GeoTIFF of the evidence, in a release or in the store."""
    provenance = question.provenance
    for view in provenance.evidence.views:
        side = view.size_px * max(1, len(view.panels) // 2)
        limits.IMAGE_SIDE.require(side, f"An image of {question.id}", DamagedRelease)
    cutouts = [load_cutout(chip, locate(chip.pixels)) for chip in provenance.chips]
    grids = [Cells(read_geotiff(locate(grid.pixels))[0], grid.crs, grid.bounds) for grid in provenance.evidence.grids]
    return Facts(provenance.evidence, cutouts, provenance.builder.rules, grids)


def misnamed_raster(facts: Facts) -> str | None:
    """The first file of the evidence that does not hold the values that its name is a hash of."""
    held: list[tuple[Chip | Grid, np.ndarray]] = [(one.chip, one.stacked()) for one in facts.cutouts if not one.whole]
    held += [(grid, cells.values[None]) for grid, cells in zip(facts.evidence.grids, facts.grids, strict=True)]
    wrong = (one.pixels for one, values in held if raster_name(values, one.crs, one.bounds) != one.pixels)
    shared = (one.chip.pixels for one in facts.cutouts if one.whole and one.whole.name != one.chip.pixels)
    return next(chain(wrong, shared), None)
