"""Asks the writer for programs, gives it a second try at those that fail, and has each wording checked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from geoexam.builders.gpt_collaboration.asking import Cast, read
from geoexam.builders.gpt_collaboration.material import Call, file_of, keep_calls, keep_picture
from geoexam.builders.gpt_collaboration.scenarios.commissions import Commission
from geoexam.builders.gpt_collaboration.scenarios.fitting import Fitted, Unfit, fit
from geoexam.builders.gpt_collaboration.scenarios.notation import as_text, reference
from geoexam.builders.gpt_collaboration.schemas import Agreement, ProgramReply
from geoexam.builders.site import Site
from geoexam.builders.stored_questions import SiblingSet
from geoexam.facts import Drop
from geoexam.models import Request
from geoexam.prompts.instructions import Instructions
from geoexam.records import Question, Scenario
from geoexam.store import Store

WRITER, CHECKER = "program", "wording"
"""The prompts of the two roles."""
ATTEMPTS = 2


def prompt_of(task: str) -> str:
    return f"{task}_program"


@dataclass(eq=False)
class _Work:
    commission: Commission
    calls: list[Call] = field(default_factory=list)
    feedback: tuple[str, ...] = ()


class Composer:
    def __init__(
        self, site: Site, store: Store, cast: Cast, prompts: Instructions, dropped: Mapping[str, Counter[str]]
    ) -> None:
        self.site, self.store, self.cast, self.prompts, self.dropped = site, store, cast, prompts, dropped

    def write(self, commissions: Sequence[Commission]) -> list[SiblingSet]:
        # A stage at a time, since its masks are large.
        backdrops = list(dict.fromkeys(one.backdrop for one in commissions))
        works = [_Work(one) for one in sorted(commissions, key=lambda one: backdrops.index(one.backdrop))]
        fitted = self._fitted(works)
        for checker in self.cast.checkers:
            asked = list(fitted)
            outcomes = self.cast.ask(checker, asked, lambda work: self._to_checker(fitted[work]))
            for work, outcome in zip(asked, outcomes, strict=True):
                try:
                    reply, verdict = read(outcome, Agreement)
                    work.calls.append(("checker", reply))
                    if verdict.flaw != "none":  # A program costs less than a reviewer, so one objection is enough.
                        raise Drop(f"wording_{verdict.flaw}")
                except Drop as drop:
                    self._drop(work, drop.reason if drop.reason.startswith("wording") else f"checker_{drop.reason}")
                    del fitted[work]
        return [self._recorded(work, one.questions) for work, one in fitted.items()]

    def _drop(self, work: _Work, reason: str) -> None:
        self.dropped[work.commission.recipe.task.name][reason] += 1

    def _to_writer(self, work: _Work) -> Request:
        commission = work.commission
        steps = reference(commission.recipe.wording.stems)
        system = "\n\n".join(
            [self.prompts.text(WRITER), steps, self.prompts.text(prompt_of(commission.recipe.task.name))]
        )
        return Request((*commission.backdrop.brief, str(commission), *work.feedback), system, ProgramReply)

    def _fitted(self, works: list[_Work]) -> dict[_Work, Fitted]:
        fitted = {}
        for attempt in range(1, ATTEMPTS + 1):
            asked, works = works, []
            for work, outcome in zip(asked, self.cast.ask(self.cast.writer, asked, self._to_writer), strict=True):
                try:
                    reply, proposed = read(outcome, ProgramReply)
                    work.calls.append(("writer", reply))
                    if not proposed.usable:
                        raise Drop("writer_declined")
                    fitted[work] = fit(work.commission, proposed, self.site, self.store)
                except Drop as drop:
                    if isinstance(drop, Unfit) and attempt < ATTEMPTS:
                        lines = ["# Your first try", *proposed.program, proposed.stem, "# Why it failed", drop.advice]
                        work.feedback = ("\n".join([*lines, "Write it again, mended or anew."]),)
                        works.append(work)
                    else:
                        self._drop(work, drop.reason)
        return fitted

    def _to_checker(self, fitted: Fitted) -> Request:
        return Request((checked_text(fitted.questions[0], fitted.plain_stem),), self.prompts.text(CHECKER), Agreement)

    def _recorded(self, work: _Work, questions: SiblingSet) -> SiblingSet:
        calls = keep_calls(work.calls, self.store)
        pictures = (
            keep_picture(part, self.store) for part in work.commission.backdrop.brief if isinstance(part, bytes)
        )
        reply = [reply for role, reply in work.calls if role == "writer"][-1]
        files = tuple(dict.fromkeys((*(call["file"] for call in calls), *pictures)))
        scenario = Scenario(author=reply.model, reply=file_of(reply), files=files)
        prompts = self.prompts.reference(prompt_of(questions[0].task), WRITER, CHECKER)

        def recorded(question: Question) -> Question:
            was = question.provenance
            changes = {
                "evidence": was.evidence.model_copy(update={"scenario": scenario}),
                "builder": was.builder.model_copy(update={"prompt": f"{was.builder.prompt} {prompts}"}),
                "model_calls": calls,
            }
            return question.model_copy(
                update={"method": "gpt_collaboration", "provenance": was.model_copy(update=changes)}
            )

        return tuple(map(recorded, questions))


def checked_text(question: Question, plain_stem: str) -> str:
    """Nothing in it tells one sibling from another, or gives a key."""
    assert question.provenance.evidence.program is not None
    options = (f"{letter}. {text}" for letter, text in zip(ascii_uppercase, question.options, strict=False))
    program = as_text(question.provenance.evidence.program.steps)
    return "\n".join(
        ["# The story", question.question, *options, "# The plain version", plain_stem, "# The program", program]
    )
