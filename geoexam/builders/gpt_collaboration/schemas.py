"""The forms of the models' replies. Fields come out in this order, so the reasons come before the answer.

A schema's title is part of the key of every paid reply. To rename a class, keep its old name as its `title`.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from geoexam.settings.writing import WrittenFormat


class Claim(BaseModel):
    fact: str
    at_least: float
    at_most: float


class Grounded(BaseModel):
    observations: list[str] = Field(max_length=6)
    usable: bool
    reasoning: str
    claims: list[Claim] = Field(max_length=6)


class Choice(Grounded):
    stem: str
    right: list[str] = Field(max_length=8)
    wrong: list[str] = Field(max_length=8)


class TrueFalse(Grounded):
    stem: str
    is_true: bool


class FillBlank(Grounded):
    stem: str
    blanks: list[str] = Field(max_length=8)


class Account(Grounded):
    account: str


class Options(BaseModel):
    options: list[str] = Field(max_length=8)


class CheckerReply(BaseModel):
    model_config = ConfigDict(title="Verdict")

    reasoning: str
    flaw: Literal["none", "false_premise", "not_visible", "ambiguous"]
    answer: list[str] = Field(max_length=8)


class Guess(BaseModel):
    reasoning: str
    answer: list[str] = Field(max_length=8)


class Synonyms(BaseModel):
    reasoning: str
    same: list[int] = Field(max_length=32)


class ProgramReply(BaseModel):
    plan: str
    usable: bool
    program: list[str]
    stem: str


class Agreement(BaseModel):
    reasoning: str
    flaw: Literal["none", "differs", "ambiguous", "presumes"]


class Fits(BaseModel):
    reasoning: str
    true_statements: list[int] = Field(max_length=8)


SCHEMAS: dict[WrittenFormat, type[Choice | TrueFalse | FillBlank]] = {
    "single_choice": Choice,
    "multi_choice": Choice,
    "true_false": TrueFalse,
    "fill_blank": FillBlank,
}


@dataclass(frozen=True)
class WrittenItem:
    """A written question of any format."""

    stem: str
    right: tuple[str, ...]
    """The right options, the blanks in order, or `True` or `False`."""
    wrong: tuple[str, ...] = ()


def item_of(reply: Choice | TrueFalse | FillBlank) -> WrittenItem:
    if isinstance(reply, Choice):
        return WrittenItem(tidy(reply.stem), tuple(map(option_text, reply.right)), tuple(map(option_text, reply.wrong)))
    if isinstance(reply, TrueFalse):
        return WrittenItem(tidy(reply.stem), (str(reply.is_true),))
    return WrittenItem(tidy(reply.stem), tuple(map(option_text, reply.blanks)))


def tidy(text: str) -> str:
    """One line, with no control characters."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def option_text(text: str) -> str:
    """A full stop on one option alone would mark it out."""
    return tidy(text).rstrip(". ")
