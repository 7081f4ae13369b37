"""Makes a rebuilt release choose what its original chose, and says whether it came out the same."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import Field, ValidationError

from geoexam.builders.kept import KeptSet
from geoexam.errors import GeoexamError, InputError, explain
from geoexam.io.text import read_text
from geoexam.io.versions import RELEASE_FORMAT
from geoexam.records import Question, Record
from geoexam.release.filters.base import Cut, Filter
from geoexam.release.finding import released_sets
from geoexam.release.folder import Release
from geoexam.release.manifest import Gate
from geoexam.review.verdicts.entries import content_of

ORIGINAL = "data/original.json"
"""In a workspace that `init --from` made."""
ORIGINAL_RELEASE = "data/original"
"""Its manifest and questions. An export of format 1 lacks them, and relies on the builders to propose the same."""


class Original(Record):
    """The index of a rebuild export."""

    format_version: int = Field(RELEASE_FORMAT, le=RELEASE_FORMAT)
    version: str
    draft: bool
    splits_by_city: bool = False
    geoexam_version: str
    to_supply: tuple[str, ...]
    """What the export lacks or is unsure of, in words."""
    questions: dict[str, str]
    """By id, a hash of each question with its key."""
    files: dict[str, str]
    """The SHA-256 of each."""


def read_original(path: Path) -> Original:
    try:
        return Original.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(
            f"{path} cannot be read: {explain(error)}. Get the export again, or upgrade geoexam."
        ) from None


def original_of(cut: Cut) -> Original | None:
    """The release that this one makes again, if it does."""
    path = cut.workspace.root / ORIGINAL
    original = read_original(path) if path.is_file() else None
    return original if original and original.version == cut.version else None


def original_sets(cut: Cut) -> list[KeptSet]:
    """The questions of the release that is being made again. Their pictures are drawn anew from their evidence."""
    folder = cut.workspace.root / ORIGINAL_RELEASE
    return list(released_sets(Release(folder))) if original_of(cut) and folder.is_dir() else []


def fingerprints(questions: Iterable[Question]) -> dict[str, str]:
    return {question.id: content_of(question) for question in questions}


class Rebuilt(Filter):
    """It has a say only in the version that the export was made from."""

    @cached_property
    def _original(self) -> Original | None:
        return original_of(self.cut)

    def exclude(self, question: Question) -> str | None:
        return "not_in_the_original" if self._original and question.id not in self._original.questions else None

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        if not (original := self._original):
            return {}
        made = fingerprints(released)
        if lost := [id for id, content in original.questions.items() if made.get(id) != content]:
            raise GeoexamError(
                f"{len(lost):,} of the {len(original.questions):,} questions of the original {original.version} did "
                f"not come out the same, such as {lost[0]}. Run `geoexam build --locked` with geoexam "
                f"{original.geoexam_version} and all that the export's README.md asks for, or choose another version."
            )
        detail = f"Made again from a rebuild export: all {len(made):,} questions, images and keys are the original's."
        return {"rebuild": Gate(passed=True, detail=detail)}
