"""Finds the sets that review or a writer has been spent on, wherever they still lie, for `data/kept`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from geoexam.builders.gpt_collaboration.writing import Writing
from geoexam.builders.kept import KeptSet, keep, kept_file, kept_sets
from geoexam.builders.stored_questions import sibling_sets
from geoexam.errors import GeoexamError
from geoexam.records import Batch, Question
from geoexam.release.folder import Release, versions_in
from geoexam.release.manifest import QUESTIONS
from geoexam.review.verdicts.entries import VOTES, Dealt, Lot, content_of
from geoexam.review.verdicts.ledger import Ledger
from geoexam.store import read_record, write_atomic
from geoexam.workspace import Workspace

_QUESTION_ID = re.compile(rb'"id": ?"([0-9a-f]{16})",\s*"task"')
_SEARCHED = "searched"
"""Marks that the candidates of versions that kept nothing have been searched."""


def locator(workspace: Workspace, *releases: Release) -> Callable[[str], Path]:
    """Finds a file of evidence in the store, or else where it was kept or released."""

    def locate(name: str) -> Path:
        places = workspace.store.evidence(name), kept_file(workspace, name)
        released = (release.path(name) for release in releases if name in release.manifest.files)
        return next(filter(Path.exists, places), None) or next(released, places[0])

    return locate


class Keeping:
    """What `data/kept` holds, and what it should."""

    def __init__(self, workspace: Workspace, ledger: Ledger) -> None:
        self.workspace, self.ledger, self._writing = workspace, ledger, Writing(workspace)
        self._judged = {one.question for one in ledger.verdicts.values() if one.decision in VOTES}
        self._judged |= {one.id for entry in ledger.of(Dealt) for one in entry.questions}
        self._sampled = {content for lot in ledger.of(Lot) for content in (*lot.drawn, *lot.rest)}
        self._stored = list(kept_sets(workspace))

    @property
    def in_use(self) -> list[KeptSet]:
        """Oldest first. A set that was sent out is in use once its first verdict has come back."""
        return [one for one in (*self._stored, *self._found) if self._is_reviewed(one) or self._is_paid_for(one)]

    def save(self, *sent: KeptSet) -> None:
        """Call before anything that could lose a set: a build, a cleaning, or sending sets out for review."""
        known, new = {_contents(one) for one in self._stored}, []
        for one in (*self._found, *sent):
            if (contents := _contents(one)) not in known:
                known.add(contents)
                new.append(one)
        keep(self.workspace, new, locator(self.workspace, *self._releases))
        self._stored, self._found = [*self._stored, *new], []
        if not (marker := self.workspace.kept / _SEARCHED).exists():
            write_atomic(marker, "")

    def _is_reviewed(self, kept: KeptSet) -> bool:
        return any(
            one.id in self._judged or (self._sampled and content_of(one) in self._sampled) for one in kept.questions
        )

    def _is_paid_for(self, kept: KeptSet) -> bool:
        return kept.paid_under is not None and kept.paid_under == self._terms(kept.questions[0])

    def _terms(self, question: Question) -> str:
        return self._writing.terms(question.task, question.city)

    @cached_property
    def _releases(self) -> list[Release]:
        return [Release(self.workspace.releases / name) for name in reversed(versions_in(self.workspace.releases))]

    @cached_property
    def _found(self) -> list[KeptSet]:
        """Sets that an earlier geoexam sent out or paid for, or whose file here is damaged."""
        known = {one.id for kept in self._stored for one in kept.questions}
        wanted, found = self._judged - known, []
        is_first = not (self.workspace.kept / _SEARCHED).exists()
        searches_all = is_first and (bool(self._sampled) or self.workspace.replies.is_dir())
        for kept in self._lying_about(wanted, searches_all) if wanted or searches_all else ():
            ids = {one.id for one in kept.questions}
            is_new = is_first and known.isdisjoint(ids) and (self._is_reviewed(kept) or self._is_paid_for(kept))
            if is_new or ids & wanted:
                found.append(kept)
                known |= ids
                wanted -= ids
        return found

    def _lying_about(self, wanted: set[str], searches_all: bool) -> Iterator[KeptSet]:
        """Candidates come first, since they have spares and no corrections. The newest of each kind lead."""

        def may_help(path: Path) -> bool:
            return searches_all or not wanted.isdisjoint(map(bytes.decode, _QUESTION_ID.findall(path.read_bytes())))

        files = sorted(
            self.workspace.store.root.glob("candidates/*/*.batch.json"), key=lambda one: -one.stat().st_mtime
        )
        written = set()
        for batch in filter(None, (read_record(path, Batch) for path in files if may_help(path))):
            is_last_written = self._is_by_the_writer(batch) and (batch.city, batch.task) not in written
            written |= {(batch.city, batch.task)} if is_last_written else set()
            yield from with_spares(batch, self._terms(batch.sets[0][0]) if is_last_written else None)
        yield from (KeptSet(questions=entry.questions) for entry in self.ledger.of(Dealt))
        for release in self._releases:
            try:
                yield from released_sets(release) if may_help(release.path(QUESTIONS)) else ()
            except GeoexamError:  # A damaged release, or one of a later format, must not stop a build.
                continue

    def _is_by_the_writer(self, batch: Batch) -> bool:
        calls = batch.sets[0][0].provenance.model_calls if batch.sets else ()
        writer = self.workspace.settings.models.writer
        return writer is not None and any(call.get("model") == writer.name and "served_by" in call for call in calls)


def with_spares(batch: Batch, paid_under: str | None = None) -> Iterator[KeptSet]:
    spares = defaultdict(list)
    for spare in batch.spares:
        for id in spare.stands_in_for:
            spares[id].append(spare.single)
    for siblings in batch.sets:
        yield KeptSet(
            questions=siblings, spares=tuple(tuple(spares[one.id]) for one in siblings), paid_under=paid_under
        )


def released_sets(release: Release) -> Iterator[KeptSet]:
    """Without their reviews, which each release takes from the ledger."""
    for siblings in sibling_sets(release.questions):
        yield KeptSet.model_construct(questions=tuple(map(_unreviewed, siblings)))


def _unreviewed(question: Question) -> Question:
    if not question.provenance.reviews:
        return question
    return question.model_copy(update={"provenance": question.provenance.model_copy(update={"reviews": ()})})


def _contents(kept: KeptSet) -> frozenset[str]:
    return frozenset(map(content_of, kept.questions))
