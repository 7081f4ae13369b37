"""Keeps out what can be answered without its image."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from geoexam.answers.items import Box
from geoexam.builders.catalogue import Catalogue
from geoexam.builders.stored_questions import open_facts
from geoexam.errors import GeoexamError
from geoexam.io.text import counted
from geoexam.qc.audit import Pruning, audit_and_prune
from geoexam.qc.audit.page import audit_page
from geoexam.records import Question
from geoexam.release.filters.base import EditionedFilter
from geoexam.release.filters.rebuilt import original_of
from geoexam.release.manifest import AUDIT_PAGE, REPORT, Gate


class BlindAudit(EditionedFilter):
    gate = "blind_audit"
    edition = 2
    objection = "are faulty or may be answerable without their images"
    _verdict: Pruning

    def objects_to(self, questions: Sequence[Question]) -> tuple[Mapping[str, str], Collection[str]]:
        in_order = sorted(questions, key=lambda one: (one.task, one.id))  # Row order is among what the solvers see.
        self._verdict = audit_and_prune(in_order, mask_bounds=mask_bounds_from(self.cut.catalogue, self.cut.locate))
        flagged = {*self._verdict.before.flagged, *self._verdict.leaking}
        return self._verdict.drop, [one.id for one in questions if one.task in flagged]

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
                f"{self.cut.version} is refused by the blind audit. {verdict.summary} Change the wording or options "
                f"and build again, or leave a task out with `{verdict.leaking[0]} = 0` under [quotas] in geoexam.toml."
            )
        solvers = sorted({name.replace("_", " ") for task in verdict.after.tasks for name in task.solvers})
        unsolved = [
            f"{counted(number, 'question')} of {task}, which no solver could try."
            for task, number in sorted(verdict.after.unsolved.items())
        ]
        gate = Gate(
            passed=True,
            detail=verdict.summary,
            checked=(f"Solvers that see no image: {', '.join(solvers)}.",) if solvers else (),
            not_checked=("What a language model can answer from its knowledge of the world.", *unsolved),
        )
        return self.with_edition(gate, released)

    def files(self) -> Mapping[str, bytes]:
        name = f"{self.cut.workspace.settings.benchmark.name} {self.cut.version}"
        return {AUDIT_PAGE: audit_page(self._verdict.after, name, f"../{REPORT}")}


def mask_bounds_from(catalogue: Catalogue, locate: Callable[[str], Path]) -> Callable[[Question], Box]:
    def mask_bounds(question: Question) -> Box:
        facts = open_facts(question, locate)
        outline = catalogue.truth_of(question.provenance.builder, facts).outline
        assert outline is not None
        left, top, right, bottom = (edge / facts.side for edge in outline.intersection(facts.frame).bounds)
        return left, top, right, bottom

    return mask_bounds
