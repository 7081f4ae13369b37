"""Turns a writer's scenario and program into a sibling set, or says what is wrong with them."""

import re
from dataclasses import dataclass

from geoexam.builders.gpt_collaboration import text_checks
from geoexam.builders.gpt_collaboration.scenarios.commissions import THINGS, Commission
from geoexam.builders.gpt_collaboration.scenarios.notation import read_program
from geoexam.builders.gpt_collaboration.schemas import ProgramReply, tidy
from geoexam.builders.programs.families import Family
from geoexam.builders.programs.generate import FamilyForm, SetWriter
from geoexam.builders.site import Site
from geoexam.builders.stored_questions import SiblingSet, open_facts
from geoexam.errors import InputError
from geoexam.facts import Drop
from geoexam.programs.evidence import Reading
from geoexam.programs.interpreter import arguments_of, kind_of, marks_in, walk
from geoexam.programs.masks import Mask
from geoexam.programs.values import Flags
from geoexam.records import Step
from geoexam.store import Store, digest

FAMILY = "scenario"
_TRIES = 8
_QUANTITY = re.compile(r"(\d[\d,]*(?:\.\d+)?) ?(km²|km|ha|m|%)(?![\w²])")
_IN_BASE_UNITS = {"m": (1, "m"), "km": (1e3, "m"), "ha": (1e4, "m²"), "km²": (1e6, "m²"), "%": (1, "%")}
_ADVICE = {
    "no_clear_answer": "No answer was clear. Use commoner surfaces, fewer or looser conditions, or fewer marks.",
    "no_siblings": "Too few views gave different clear answers. Use conditions that some marks meet and some fail.",
    "too_few_photographs": "Too few views had sites that meet the conditions, and can be found by a photograph.",
    "answer_too_plain": "Only plain answers came out. An eighth to two thirds of the marks have to qualify.",
    "one_date_would_do": "One image alone would give the answer. Ask about a change that has look-alikes on each date.",
    "marks_do_not_fit": "The marks do not fit in the view. Use fewer or smaller ones.",
}


class Unfit(Drop):
    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice or _ADVICE.get(reason, f"It gave no question here: {reason.replace('_', ' ')}.")
        """For the writer's second try."""


@dataclass(frozen=True)
class Fitted:
    questions: SiblingSet
    plain_stem: str
    """As the interpreter would word the same program."""


def fit(commission: Commission, proposed: ProgramReply, site: Site, store: Store) -> Fitted:
    """Raises `Unfit`. The set depends on this reply alone, so that no other reply, stored or missing, can change it."""
    try:
        program = read_program(proposed.program, commission.setting())
        _check_against_the_order(commission, program, text := tidy(proposed.stem))
        questions = _search(commission, proposed, _phrases(program, text), site, store)
        facts, stems = open_facts(questions[0], store.evidence), commission.recipe.wording.stems
        plain = Reading(facts, lambda name: stems[name][0] if name in stems else None).stem
    except InputError as error:
        raise Unfit("program_is_not_valid", str(error)) from None
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # Steps check kinds, and not every number. The reply is stored, so it would stop every later build too.
        raise Unfit("program_is_not_valid", f"A step cannot take the numbers that it was given ({error}).") from None
    except Unfit:
        raise
    except Drop as drop:
        raise Unfit(drop.reason) from None
    # A model that compares two texts can overlook a number.
    if differing := _quantities(plain) ^ _quantities(questions[0].question):
        listed = ", ".join(f"{number:.10g} {unit}" for number, unit in sorted(differing))
        advice = f"The stem has to give the program's limits, in numerals, and no other. They differ in {listed}."
        raise Unfit("wording_has_other_numbers", advice)
    return Fitted(questions, plain)


def _check_against_the_order(commission: Commission, program: Step, text: str) -> None:
    steps, (least, most) = walk(program), THINGS[commission.level]
    marks = sum(len(one.points) for one in marks_in(program) if one.colour == "yellow")
    conditions = sum(issubclass(kind_of(step), Flags) for step in steps)
    if max(marks, conditions) < least or marks > most:
        raise Unfit("breaks_format", f"It has {marks} marks and {conditions} conditions, not {least} to {most}.")
    if text.count("{answer}") != (commission.format in ("true_false", "fill_blank")):
        raise Unfit("breaks_format", "A statement has {answer} once, and a question does not have it.")
    if text_checks.mentions_priors([text]):
        raise Unfit("mentions_priors", "The stem speaks of masks, infrared or the program. Speak only of the ground.")
    if commission.backdrop.stage.shown > 1 and not _compares_dates(steps):
        raise Unfit("one_date_would_do", "The program reads one date only. It has to compare two or more.")


def _compares_dates(steps: list[Step]) -> bool:
    dates = {arguments_of(step)["date"] for step in steps if step.op == "surface"}
    is_change = (
        step.op in ("gained", "lost", "burnt") or {"dates", "after"} & arguments_of(step).keys() for step in steps
    )
    return len(dates) > 1 or any(is_change)


def _phrases(program: Step, text: str) -> dict[str, str]:
    """The writer's text takes the place of the last step's, and of the notes that do not define a surface."""

    def names(step: Step, suffix: str) -> list[str]:
        inner = (f"{step.op}_{one.op}{suffix}" for one in step.of[:1] if isinstance(one, Step))
        return [*inner, f"{step.op}{suffix}"]

    notes = {name: "" for step in walk(program) if kind_of(step) is not Mask for name in names(step, "_note")}
    asked = dict.fromkeys(names(program, "_statement" if "{answer}" in text else ""), text)
    notes |= dict.fromkeys((f"{program.op}_that", f"{program.op}_that_statement"), "")
    return notes | asked | {"true_or_false": "{statement} Is the last statement true or false?"}


def _search(
    commission: Commission, proposed: ProgramReply, phrases: dict[str, str], site: Site, store: Store
) -> SiblingSet:
    backdrop, form = commission.backdrop, (commission.level, commission.format)
    family = Family(FAMILY, lambda setting: read_program(proposed.program, setting), (form,), backdrop.stage.shown)
    writer, reasons = SetWriter(site, commission.recipe, store, digest(proposed.program)), []
    for _ in range(_TRIES):
        try:
            return writer.sibling_set(backdrop.staged, backdrop.views, FamilyForm(family, *form), phrases)
        except Drop as drop:
            reasons.append(drop.reason)
    raise Drop(max(reasons, key=reasons.count))


def _quantities(text: str) -> set[tuple[float, str]]:
    found = ((float(number.replace(",", "")), *_IN_BASE_UNITS[unit]) for number, unit in _QUANTITY.findall(text))
    return {(round(number * size, 3), unit) for number, size, unit in found}
