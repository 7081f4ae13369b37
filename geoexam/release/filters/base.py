"""What a filter is: one concern that has a say in what a release holds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from geoexam.builders.catalogue import Catalogue
from geoexam.builders.stored_questions import SiblingSet, sibling_sets
from geoexam.io.text import counted
from geoexam.records import Batch, CityInputs, Level, Question
from geoexam.release.carrying import Carrier
from geoexam.release.finding import Keeping, locator
from geoexam.release.folder import Release
from geoexam.release.manifest import Gate, Manifest
from geoexam.release.sharing import Submit, Workers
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
    elsewhere: Sequence[Submit] = ()

    @cached_property
    def workers(self) -> Workers:
        threads = 1 if self.elsewhere else self.workspace.settings.run.workers
        return Workers(self.catalogue, self.locate, threads, self.elsewhere, self.workspace.root)

    @cached_property
    def locate(self) -> Callable[[str], Path]:
        return locator(self.workspace, *filter(None, [self.earlier]))

    @cached_property
    def keeping(self) -> Keeping:
        return Keeping(self.workspace, self.mender.policy.ledger)

    @cached_property
    def carrier(self) -> Carrier:
        return Carrier(self.workspace, self.cities, self.batches, self.mender)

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


class EditionedFilter(Filter):
    """A gate of geoexam's own judgement. It only warns of questions that were released before its present edition.

    What a workspace's owner excludes is no such gate, and always applies.
    """

    gate: ClassVar[str]
    edition: ClassVar[int]
    """Raise it whenever the gate could object to a question that it once passed."""
    objection: ClassVar[str]
    """What may be wrong with a question that it objects to."""

    def __init__(self, cut: Cut) -> None:
        super().__init__(cut)
        self._excused: set[str] = set()

    @classmethod
    def edition_in(cls, manifest: Manifest) -> int:
        """0 where the release predates the gate. Before editions were recorded, gates changed only with the format."""
        gate = manifest.gates.get(cls.gate)
        return 0 if gate is None else gate.edition or manifest.format_version

    def objects_to(self, questions: Sequence[Question]) -> tuple[Mapping[str, str], Collection[str]]:
        """Reasons to leave questions out, by id; and the ids of any others that it finds fault with."""
        raise NotImplementedError

    def released_before(self) -> set[str]:
        """The ids of the questions that are older than this edition."""
        earlier = self.cut.earlier
        if earlier is None or self.edition_in(earlier.manifest) >= self.edition:
            return set()
        return {one.id for one in earlier.questions}

    def also_excused(self, judged: Sequence[Question]) -> set[str]:
        """The ids of any others that stay, though it has just objected to them."""
        return set()

    def prune(self, selected: Sequence[Question]) -> Mapping[str, str]:
        """Judges again whenever more are excused, so that the last verdict is of the rest alone, as `verify`'s is."""
        earlier, older = self.cut.earlier, self.released_before()
        gate = earlier.manifest.gates.get(self.gate) if earlier else None
        self._excused = _with_siblings(set(gate.excused or ()) if gate else set(), selected)
        while True:
            judged = [one for one in selected if one.id not in self._excused]
            reasons, faulted = self.objects_to(judged)
            if not (more := _with_siblings(older & {*reasons, *faulted} | self.also_excused(judged), judged)):
                return reasons
            self._excused |= more

    def with_edition(self, gate: Gate, released: Sequence[Question]) -> Mapping[str, Gate]:
        """What `gates` returns, given the result for the questions that were judged."""
        record: dict[str, object] = {"edition": self.edition}
        if excused := [one for one in released if one.id in self._excused]:
            record["excused"] = tuple(sorted(one.id for one in excused))
            record["warning"] = (
                f"The {self.gate.replace('_', ' ')} objects to {counted(len(excused), 'question')} of "
                f"{', '.join(sorted({one.task for one in excused}))}, which {self.objection}. They stay, since they "
                f"are older than this check; gates.{self.gate}.excused in manifest.json lists them."
            )
        return {self.gate: gate.model_copy(update=record)}


def _with_siblings(ids: set[str], questions: Sequence[Question]) -> set[str]:
    sets = (siblings for siblings in sibling_sets(questions) if any(one.id in ids for one in siblings))
    return {one.id for siblings in sets for one in siblings}
