"""Reasoning questions as 0.1.0 filtered them, for `edition = 1`. Prompts that have changed since are in `writing/`."""

from pathlib import Path

from pydantic import BaseModel, Field

from geoexam.builders.gpt_collaboration import text_checks
from geoexam.builders.gpt_collaboration.asking import read
from geoexam.builders.gpt_collaboration.free_form import FreeForm
from geoexam.builders.gpt_collaboration.reasoning import Answers, Reasoning
from geoexam.facts import Drop
from geoexam.models import Request

PROMPTS = Path(__file__).parent / "writing"


class BlindGuess(BaseModel):
    reasoning: str
    answer: list[str] = Field(max_length=8)
    confidence_percent: int


class FirstEdition(Reasoning):
    """One guess without the image, which counts only if it is sure; and blanks compared by their words alone."""

    roles = ("writer", "text_only", "checker")

    def _needing_images(self, candidates: list[FreeForm]) -> list[FreeForm]:
        system, kept = self.prompts.text("text_only"), []
        replies = self.cast.ask(
            self.cast.text_only, candidates, lambda one: Request((one.as_asked(),), system, BlindGuess)
        )
        for one, outcome in zip(candidates, replies, strict=True):
            try:
                reply, guess = read(outcome, BlindGuess)
            except Drop as drop:
                self._drop(one, f"text_only_{drop.reason}")
                continue
            if guess.confidence_percent >= self.settings.blind_confidence and _is_guessed(one, guess.answer):
                self._drop(one, "answered_without_image")
            else:
                one.calls.append(("text_only", reply))
                kept.append(one)
        return kept

    def _needing_foresight(self, candidates: list[FreeForm]) -> list[FreeForm]:
        return candidates

    def _compare_blanks(self, answers: Answers) -> dict[FreeForm, str]:
        return {}


def _is_guessed(one: FreeForm, answer: list[str]) -> bool:
    if one.order.format != "fill_blank" or len(answer) != len(one.key):
        return all(one.right_parts(answer))
    pairs = zip(map(text_checks.words_of, answer), map(text_checks.words_of, one.key), strict=True)
    return all(2 * len(said & wanted) > min(len(said), len(wanted)) for said, wanted in pairs)
