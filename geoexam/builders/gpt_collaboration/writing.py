"""Whether a model writes a task in a city, what that depends on, and what it would cost. No pixel is read."""

from functools import cached_property

from geoexam.builders.gpt_collaboration import accounts
from geoexam.builders.gpt_collaboration.asking import cast_of
from geoexam.builders.gpt_collaboration.reasoning import Reasoning
from geoexam.builders.gpt_collaboration.scenarios import composing
from geoexam.builders.gpt_collaboration.tasks import ACCOUNT_TASKS, NEEDS, PROGRAM_TASKS, SHOWS
from geoexam.builders.registry import Task
from geoexam.builders.retired import first_edition
from geoexam.models import Estimate, estimate_for, why_no_key, why_unavailable
from geoexam.prompts.instructions import Instructions
from geoexam.records import CityInputs
from geoexam.store import digest
from geoexam.workspace import Workspace

_SHAPE_A_REPLY = {"name", "temperature", "reasoning_effort", "image_detail", "max_output_tokens", "schema_in_prompt"}
# Round assumptions, not measurements.
_PRIOR_PICTURES, _FACTS_CHARACTERS, _QUESTION_CHARACTERS, _OUTPUT_TOKENS = 4, 2000, 1000, 2000
_STEPS_CHARACTERS = 12_000


class Writing:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.models = workspace, workspace.settings.models
        is_first_edition = workspace.settings.writing.edition == 1
        self.prompts = Instructions(workspace.root, first_edition.PROMPTS if is_first_edition else None)
        self.reasoning = first_edition.FirstEdition if is_first_edition else Reasoning

    @cached_property
    def lacking(self) -> str | None:
        """What it would take to call the models, or None if they can be called."""
        others = filter(None, (*self.models.checkers, self.models.text_only))
        why = why_unavailable(self.models) or next(filter(None, map(why_no_key, others)), None)
        return why and f"needs {why}"

    @cached_property
    def _stored_calls(self) -> int:
        return sum(1 for _ in self.workspace.replies.glob("calls/*/*.json"))

    def writes(self, task: Task, inputs: CityInputs) -> bool:
        """Without a key, it writes what the stored replies allow."""
        if task.name not in SHOWS or not self.models.writer or (self.lacking and not self._stored_calls):
            return False
        return self.can_feed(task, inputs)

    def can_feed(self, task: Task, inputs: CityInputs) -> bool:
        return task.name in SHOWS and all(need.is_met(inputs) for need in NEEDS[SHOWS[task.name]])

    def lacks(self, task: Task, inputs: CityInputs) -> str | None:
        """What would enable a task in any of its forms."""
        if self.writes(task, inputs):
            return None
        if task.format == "written":
            return "; and ".join(filter(None, (self.lacking, task.lacks(inputs))))
        return task.lacks(inputs)

    def keys(self, task: Task, city: str) -> list[str]:
        """What a task's written batch depends on. One made without a key comes second: it may not be whole."""
        writer, checkers, text_only = cast_of(self.models)
        models = [one.model_dump(include=_SHAPE_A_REPLY) for one in (writer, text_only, *checkers)]
        experts = self._expert_texts.get((task.name, city), [])
        whole = digest(models, self.workspace.settings.writing, self.prompts.reference(*self._names(task)), experts)
        return [whole, digest(whole, self._stored_calls)] if self.lacking else [whole]

    def terms(self, task: str, city: str) -> str:
        """What the owner has asked for. Paid questions outlive a change of geoexam's prompts, but not of these."""
        writer = self.models.writer
        return digest(writer and writer.name, self.prompts.overrides, self._expert_texts.get((task, city), []))

    def _names(self, task: Task) -> tuple[str, ...]:
        if task.name in ACCOUNT_TASKS:
            return task.name, "account", "options", "statements"
        programs = (composing.prompt_of(task.name), composing.WRITER, composing.CHECKER) * self.may_program(task.name)
        return task.name, *self.reasoning.roles, *self.workspace.settings.writing.formats, *programs

    def may_program(self, task: str) -> bool:
        """Whether it does depends on the pixels."""
        settings = self.workspace.settings.writing
        return settings.programs and settings.edition > 1 and task in PROGRAM_TASKS

    @cached_property
    def _expert_texts(self) -> dict[tuple[str, str], list[accounts.ExpertText]]:
        texts = accounts.expert_texts(self.workspace)
        by_batch: dict[tuple[str, str], list[accounts.ExpertText]] = {}
        for text in sorted(texts.values(), key=lambda text: text.account):
            by_batch.setdefault((text.task, text.city), []).append(text)
        return by_batch

    def estimate(self, task: Task, inputs: CityInputs) -> Estimate:
        """The most calls: as if the city had places enough, no reply were stored, and no filter dropped any."""
        settings, (writer, checkers, text_only) = self.workspace.settings.writing, cast_of(self.models)
        count, days = settings.candidates_per_task, {(scene.datetime or "")[:10] for scene in inputs.scenes}
        views = {"one_date": 1, "pair": 2}.get(SHOWS[task.name], min(len(days), settings.max_dates))
        brief = len(self.prompts.text(*self._names(task)[:2])) + _FACTS_CHARACTERS + _QUESTION_CHARACTERS
        question = (
            len(self.prompts.text("statements" if task.name in ACCOUNT_TASKS else "checker")) + _QUESTION_CHARACTERS
        )
        may_program = self.may_program(task.name)
        calls, brief = (composing.ATTEMPTS * count, brief + _STEPS_CHARACTERS) if may_program else (count, brief)
        total = estimate_for(
            writer, calls, characters=brief, images=views + _PRIOR_PICTURES, output_tokens=_OUTPUT_TOKENS
        )
        if task.name in ACCOUNT_TASKS:
            total += estimate_for(writer, count // 2, characters=question)
        else:
            is_prediction = SHOWS[task.name] == "past"
            comparisons = (2 + is_prediction) * ("fill_blank" in settings.formats)
            total += estimate_for(text_only, count * (settings.blind_tries + comparisons), characters=question)
            total += estimate_for(checkers[0], count * is_prediction, characters=question, images=1)
        return sum((estimate_for(one, count, characters=question, images=views) for one in checkers), total)
