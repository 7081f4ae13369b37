"""Keeps out what can be answered without its image."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from geoexam.answers.items import Box
from geoexam.builders.catalogue import Catalogue
from geoexam.builders.retired import OBJECT_TASKS
from geoexam.builders.stored_overlays import stored_explanation
from geoexam.builders.stored_questions import open_facts
from geoexam.errors import GeoexamError
from geoexam.io.text import counted
from geoexam.qc.audit import Pruning, audit_and_prune
from geoexam.qc.audit.glimpses import Glimpse
from geoexam.qc.audit.page import audit_page
from geoexam.records import Question
from geoexam.release.filters.base import EditionedFilter
from geoexam.release.filters.rebuilt import original_of
from geoexam.release.glimpsing import glimpses_from
from geoexam.release.manifest import AUDIT_PAGE, REPORT, Gate
from geoexam.store import Store


class BlindAudit(EditionedFilter):
    gate = "blind_audit"
    edition = 4
    objection = "are faulty or may be answerable without their images, or from a part of them"
    _verdict: Pruning
    _warning: str | None = None
    _glimpses: dict[str, Glimpse] | None = None

    def objects_to(self, questions: Sequence[Question]) -> tuple[Mapping[str, str], Collection[str]]:
        in_order = sorted(questions, key=lambda one: (one.task, one.id))  # Row order is among what the solvers see.
        if self._glimpses is None:  # It is first asked about all, and then about fewer.
            self._glimpses = glimpses_from(in_order, self.cut.locate, self.cut.workers)
        bounds = mask_bounds_from(self.cut.catalogue, self.cut.locate, self.cut.workspace.store)
        self._verdict = audit_and_prune(in_order, mask_bounds=bounds, glimpses=self._glimpses)
        flagged = {*self._verdict.before.leaking, *self._verdict.leaking}
        return self._verdict.drop, [one.id for one in questions if one.task in flagged]

    def also_excused(self, judged: Sequence[Question]) -> set[str]:
        """The first object tasks' marks are known to tell. A workspace that keeps those tasks keeps their reviews."""
        audits = filter(None, (self._verdict.before, self._verdict.held_out, self._verdict.after))
        flagged = {task for audit in audits for task in audit.flagged_for("marks")}
        return {one.id for one in judged if one.task in flagged and is_of_a_first_object_task(one)}

    def released_before(self) -> set[str]:
        """A rebuild has to give its original's questions, whichever edition those met."""
        original = original_of(self.cut)
        return set(original.questions) if original else super().released_before()

    def prune(self, selected: Sequence[Question]) -> Mapping[str, str]:
        reasons = super().prune(selected)
        if selected and len(reasons) == len(selected):
            raise GeoexamError(
                "The blind audit left no question to release: each was faulty, or could be answered without its "
                f"image ({', '.join(sorted({one.task for one in selected}))}). Change their wording or options."
            )
        return reasons

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        verdict = self._verdict
        if not verdict.passed:
            raise GeoexamError(
                f"{self.cut.version} is refused by the blind audit. {verdict.summary} Change the wording, options or "
                f"marks and build again, or leave a task out with `{verdict.leaking[0]} = 0` under [quotas] in "
                "geoexam.toml."
            )
        solvers = [name.replace("_", " ") for name in verdict.after.tried]
        unsolved = [
            f"{counted(number, 'question')} of {task}, which no solver could try."
            for task, number in sorted(verdict.after.unsolved.items())
        ]
        if small := verdict.after.too_small:
            unsolved.append(f"Too few questions to show even a plain leak: {', '.join(small)}.")
        gate = Gate(
            passed=True,
            detail=verdict.summary,
            checked=(f"Solvers that see no image, or a part of it: {', '.join(solvers)}.",) if solvers else (),
            not_checked=("What a language model can answer from its knowledge of the world.", *unsolved),
        )
        gates = self.with_edition(gate, released)
        self._warning = gates[self.gate].warning
        return gates

    def files(self) -> Mapping[str, bytes]:
        name = f"{self.cut.workspace.settings.benchmark.name} {self.cut.version}"
        return {AUDIT_PAGE: audit_page(self._verdict.after, name, f"../{REPORT}", self._warning)}


def is_of_a_first_object_task(question: Question) -> bool:
    return question.task in OBJECT_TASKS and question.provenance.builder.version == 1


def mask_bounds_from(
    catalogue: Catalogue, locate: Callable[[str], Path], store: Store | None = None
) -> Callable[[Question], Box]:
    def mask_bounds(question: Question) -> Box:
        facts, builder = open_facts(question, locate), question.provenance.builder
        stored = stored_explanation(store, catalogue.answering(builder), question)
        outline = ((stored and stored.truth) or catalogue.truth_of(builder, facts)).outline
        assert outline is not None
        left, top, right, bottom = (edge / facts.side for edge in outline.intersection(facts.frame).bounds)
        return left, top, right, bottom

    return mask_bounds
