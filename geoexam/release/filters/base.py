"""What a filter is: one concern that has a say in what a release holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from geoexam.builders.catalogue import Catalogue
from geoexam.builders.stored_questions import SiblingSet
from geoexam.records import Batch, CityInputs, Level, Question
from geoexam.release.folder import Release
from geoexam.release.manifest import Gate
from geoexam.review.verdicts.entries import content_of
from geoexam.review.verdicts.ledger import read_ledger
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.policy import Policy
from geoexam.review.verdicts.provenance import SAMPLED
from geoexam.workspace import Workspace


@dataclass(frozen=True)
class Cut:
    """The release that is being made."""

    workspace: Workspace
    version: str
    draft: bool
    catalogue: Catalogue
    cities: Sequence[CityInputs]
    batches: Sequence[Batch]
    earlier: Release | None
    levels: tuple[Level, ...] = ()
    """Empty unless it keeps to some."""

    @property
    def locate(self) -> Callable[[str], Path]:
        """Finds a file of evidence in the store, or else in the earlier release."""

        def locate(name: str) -> Path:
            stored = self.workspace.store.evidence(name)
            return self.earlier.path(name) if self.earlier and not stored.exists() else stored

        return locate

    @cached_property
    def mender(self) -> Mender:
        """`batches` are as they were built; filters are offered the sets as this has mended them."""
        released = self.earlier.questions if self.earlier else []
        sampled = (content_of(one) for one in released if {"decision": SAMPLED} in one.provenance.reviews)
        policy = Policy(read_ledger(self.workspace), self.workspace.settings.review, sampled)
        return Mender(policy, self.catalogue, self.locate)


class Filter:
    """The steps come in this order. Any of them may refuse the release by raising `GeoexamError`."""

    def __init__(self, cut: Cut) -> None:
        self.cut = cut

    def prepare(self, offered: Sequence[SiblingSet]) -> None:
        """Sees sets before `exclude` is asked about them, for work that is best done in bulk. May be called again."""

    def exclude(self, question: Question) -> str | None:
        """The reason to keep a question, and with it its set, out of the release."""
        return None

    def prune(self, selected: Sequence[Question]) -> Mapping[str, str]:
        """Reasons, by question id, that show only in the selection as a whole. Their sets are not replaced."""
        return {}

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        return {}

    def files(self) -> Mapping[str, bytes]:
        """More files for the release, by their paths in it."""
        return {}
