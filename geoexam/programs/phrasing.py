"""A program in words: its stem, and the explanation of its key."""

from collections.abc import Callable
from typing import Any

from geoexam.programs.interpreter import Run, arguments_of, kind_of, marks_in, measured_in, needs_scale, walk
from geoexam.programs.values import Amounts, Answer, Flags, area_unit, in_words, length_in_words
from geoexam.prompts.wording import filled
from geoexam.records import ShortAnswer, Step

WORDING = "programs"
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_COMPOUND = ("both", "either", "overlap", "union", "other_than", "within")
_EXACT = 9
"""Digits, for a number that the key rests on."""
Phrases = Callable[[str], str | None]
"""Gives the phrasing of a step or a note, or None if it has none."""


class Speaker:
    def __init__(self, run: Run, program: Step, phrases: Phrases) -> None:
        self.run, self.program, self.phrases = run, program, phrases
        self.marks = marks_in(program)[-1]

    def _say(self, name: str, /, **slots: str) -> str:
        return filled(self.phrases(name) or "", slots, f"{WORDING}.toml", name)

    def words(self, step: Step, suffix: str = "") -> str:
        is_dated = step.op == "surface" and len(self.run.stage.dates) > 1 and not suffix
        name = f"{step.op}{'_on_date' if is_dated else suffix}"
        return self._say(name, **self._slots(step)) if self.phrases(name) else ""

    def _slots(self, step: Step) -> dict[str, str]:
        shape, given = self.marks.shape, arguments_of(step)
        slots = {name: self._value(name, value, step) for name, value in given.items() if name != "marks"}
        if step.op == "patch_cell":
            changes = [self._say(f"patch_{name}") for name in ("date", "false_colour", "turned") if given[name]]
            slots["changes"] = "".join(f", {one}" for one in changes)
        plural = f"the {len(self.marks.names)} {self.marks.colour} {self._say(shape)}s"
        return slots | {"marks": plural, "mark": self._say(shape), "where": self._say(f"{shape}_where")}

    def _value(self, name: str, value: Any, step: Step) -> str:
        if isinstance(value, Step):
            is_ambiguous = value.op in _COMPOUND and kind_of(value) is kind_of(step)
            return f"({self.words(value)})" if is_ambiguous else self.words(value)
        forms: dict[str, Callable[[], str]] = {
            "name": lambda: self._say(value),
            "date": lambda: _ORDINALS[value],
            "place": lambda: f"{_ORDINALS[value - 1]} " if value > 1 else "",
            "metres": lambda: length_in_words(value),
            "square_metres": lambda: in_words(value, area_unit(self.run.view_m), _EXACT),
        }
        if name in ("limit", "least", "most") and kind_of(step) is Flags:
            return in_words(value, self.run(arguments_of(step)["amounts"]).unit, _EXACT)
        return forms[name]() if name in forms else str(value)

    def stem(self, is_open: bool) -> str:
        steps = walk(self.program)
        shown = "two_dates" if len(self.run.stage.dates) > 1 else "false_colour"
        surfaces = [name for step in steps if (name := arguments_of(step).get("name"))]
        sentences = [
            self._say(shown if measured_in(self.program) else "photograph"),
            *(self._say(f"{name}_note") for name in (self.marks.shape, *surfaces)),
            *(self.words(step, "_note") for step in steps),
            self._say("scale_bar") if needs_scale(self.program) else "",
            self.words(self.program),
            self._how_to_reply(self.run(self.program).rule, is_open),
        ]
        return " ".join(dict.fromkeys(filter(None, sentences)))

    def _how_to_reply(self, rule: ShortAnswer | None, is_open: bool) -> str:
        if rule is None or not is_open:
            return self._say("reply_nearest") if rule and rule.kind == "number" else ""
        name = (
            "share" if rule.unit == "%" else "cell" if (rule.kind, self.marks.shape) == ("name", "cell") else rule.kind
        )
        tolerance = round(rule.tolerance * (100 if rule.relative else 1), 6)
        return self._say(f"reply_{name}", unit=rule.unit or "", tolerance=f"{tolerance:g}")

    def explanation(self) -> tuple[str, ...]:
        """Of the run's first placement."""
        sentences = []
        for step in walk(self.program):
            if kind_of(step) in (Amounts, Flags) and step.op != "among":
                words = self.words(step)
                sentences.append(f"{words[0].upper()}{words[1:]}: {self.run(step).told()}.")
        answer: Answer = self.run(self.program)
        return *sentences, answer.why(0)
