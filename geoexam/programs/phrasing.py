"""A program in words: its stem, and the explanation of its key."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from geoexam.io.dates import in_words_apart
from geoexam.programs.interpreter import (
    Run,
    arguments_of,
    kind_of,
    marks_in,
    measured_in,
    needs_scale,
    photographed_in,
    walk,
)
from geoexam.programs.rules import LISTS, item_names
from geoexam.programs.series import Arrivals, Timeline
from geoexam.programs.values import Amounts, Answer, Flags, are_alike, area_unit, in_words, length_in_words
from geoexam.prompts.wording import filled
from geoexam.records import Format, ShortAnswer, Step

WORDING = "programs"
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_COMPOUND = ("both", "either", "overlap", "union", "other_than", "within")
BLANK = "[BLANK1]"
_EXACT = 9
"""Digits, for a number that the key rests on."""
Phrases = Callable[[str], str | None]
"""Gives the phrasing of a step or a note, or None if it has none."""


def phrases_for(program: Step, entries: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """Where dots are shown by photographs, a `photo_` entry stands for the one without that prefix."""
    of_photos = (name for name in entries if name.startswith("photo_") and marks_in(program)[-1].photo_px)
    return {**entries, **{name.removeprefix("photo_"): entries[name] for name in of_photos}}


class Speaker:
    """`format` and `claim` are those of a `Program`."""

    told: tuple[type, ...] = (Amounts, Flags, Arrivals, Timeline)

    def __init__(
        self, run: Run, program: Step, phrases: Phrases, format: Format | None = None, claim: str | None = None
    ) -> None:
        self.run, self.program, self.phrases, self.format, self.claim = run, program, phrases, format, claim
        self.marks = marks_in(program)[-1]

    def _say(self, name: str, /, **slots: str) -> str:
        return filled(self.phrases(name) or "", slots, f"{WORDING}.toml", name)

    def words(self, step: Step, suffix: str = "", **more: str) -> str:
        """By the phrasing that is closest: for this step on its first argument, such as `which_broken`, or on any."""
        is_dated = step.op == "surface" and len(self.run.stage.dates) > 1 and not suffix
        inner = [f"{step.op}_{one.op}{suffix}" for one in step.of[:1] if isinstance(one, Step)]
        name = next(filter(self.phrases, (*inner, f"{step.op}{'_on_date' if is_dated else suffix}")), None)
        return self._say(name, **self._slots(step), **more) if name else ""

    def _slots(self, step: Step) -> dict[str, str]:
        shape, given = self.marks.shape, arguments_of(step)
        slots = {name: self._value(name, value, step) for name, value in given.items() if name != "marks"}
        if step.op == "patch_cell":
            changes = [self._say(f"patch_{name}") for name in ("date", "false_colour", "turned") if given[name]]
            slots["changes"] = "".join(f", {one}" for one in changes)
        for followed in (one for one in walk(step) if kind_of(one) is Timeline):
            slots["state"] = self._state(arguments_of(followed))
        colour = "" if self.marks.photo_px else f"{self.marks.colour} "
        plural = f"the {len(self.marks.names)} {colour}{self._say(shape)}s"
        return slots | {"marks": plural, "mark": self._say(shape), "where": self._say(f"{shape}_where")}

    def _state(self, followed: dict[str, Any]) -> str:
        """What a timeline asks of a mark on each date."""
        name = self._say(followed["name"])
        if "metres" in followed:
            return self._say("being_near", name=name, metres=length_in_words(followed["metres"]))
        being = "being_at_a_dot" if followed["marks"].shape == "dot" else "being_in_a_box"
        return self._say(f"being_{followed['name']}") or self._say(being, name=name)

    def _value(self, name: str, value: Any, step: Step) -> str:
        if isinstance(value, Step):
            is_ambiguous = value.op in _COMPOUND and kind_of(value) is kind_of(step)
            return f"({self.words(value)})" if is_ambiguous else self.words(value)
        if step.op in LISTS and isinstance(value, tuple):
            items = zip(item_names(step.op, len(value)), value, strict=True)
            return "; ".join(f"({number}) {self._at_its_mark(one)}" for number, one in items)
        forms: dict[str, Callable[[], str]] = {
            "name": lambda: self._say(value),
            "date": lambda: _ORDINALS[value],
            "before": lambda: _ORDINALS[value],
            "after": lambda: _ORDINALS[value],
            "pattern": lambda: _images_in_words(value),
            "place": lambda: f"{_ORDINALS[value - 1]} " if value > 1 else "",
            **dict.fromkeys(("metres", "across", "smaller", "larger"), lambda: length_in_words(value)),
            "square_metres": lambda: in_words(value, area_unit(self.run.view_m), _EXACT),
        }
        if name in ("limit", "least", "most") and kind_of(step) is Flags:
            return in_words(value, self.run(arguments_of(step)["amounts"]).unit, _EXACT)
        return forms[name]() if name in forms else str(value)

    def _at_its_mark(self, step: Step) -> str:
        """With the name of the one mark that it is about, where that has a name."""
        marks, words = marks_in(step)[-1], self.words(step)
        if len(marks.names) > 1 or not marks.names[0]:
            return words
        return self._say("at_mark", mark=self._say(marks.shape), name=marks.names[0], words=words)

    def _shown(self) -> str:
        stage = self.run.stage
        if not measured_in(self.program):
            return self._say("photograph")
        if len(stage.dates) == 1 or (len(stage.dates) == 2 and not self.format):
            return self._say("two_dates" if len(stage.dates) > 1 else "false_colour")
        names = in_words_apart([date.chip.datetime or "" for date in stage.dates])
        days = ", ".join(f"image {number} of {name}" for number, name in enumerate(names[: stage.shown], start=1))
        series = self._say("series", count=str(stage.shown), dates=days)
        return f"{series} {self._say('withheld', date=names[-1])}" if stage.withholds else series

    @property
    def _uses_predicates(self) -> bool:
        return self.format is not None

    def _decision(self, suffix: str = "", **more: str) -> str:
        """A reasoning question reads best where its condition can be said as what a mark does: its `_predicate`."""
        condition, name = self.program.of[0], f"{self.program.op}_that{suffix}"
        predicate = self.words(condition, "_predicate") if self._uses_predicates and isinstance(condition, Step) else ""
        if predicate and self.phrases(name):
            return self._say(name, **self._slots(self.program), predicate=predicate, **more)
        return self.words(self.program, suffix, **more)

    def _asked(self) -> str:
        """The question; or the statement that answers it, with a blank or with the claim that is to be judged."""
        if self.format not in ("fill_blank", "true_false"):
            return self._decision()
        said = BLANK if self.claim is None else self.claim
        said = said[0].lower() + said[1:] if said[1:2].islower() else said
        statement = self._decision("_statement", answer=said)
        if not statement:
            statement = self._say("statement", question=self._decision(), answer=said)
        return statement if self.claim is None else self._say("true_or_false", statement=statement)

    def stem(self, is_open: bool) -> str:
        steps = walk(self.program)
        surfaces = [name for step in steps if (name := arguments_of(step).get("name"))]
        mark = self._say(self.marks.shape) if self.format else ""
        shapes = dict.fromkeys(one.shape for one in marks_in(self.program))
        sentences = [
            self._shown(),
            self._say("with_a_scale_bar") if self.format and needs_scale(self.program) else "",
            self._say("scenario", use=self._say("use"), other_use=self._say("other_use"), mark=mark),
            *(self._say(f"{name}_note") for name in (*shapes, *surfaces)),
            *(self.words(step, "_note") for step in steps),
            self._say("scale_bar") if needs_scale(self.program) and not self.format else "",
            self._asked(),
            self._how_to_reply(self.run(self.program).rule, is_open),
        ]
        return " ".join(dict.fromkeys(filter(None, sentences)))

    def _how_to_reply(self, rule: ShortAnswer | None, is_open: bool) -> str:
        if rule is None or not is_open:
            return self._say("reply_nearest") if rule and rule.kind == "number" and self.claim is None else ""
        name = (
            "share" if rule.unit == "%" else "cell" if (rule.kind, self.marks.shape) == ("name", "cell") else rule.kind
        )
        tolerance = round(rule.tolerance * (100 if rule.relative else 1), 6)
        return self._say(f"reply_{name}", unit=rule.unit or "", tolerance=f"{tolerance:g}")

    def is_told(self, step: Step) -> bool:
        """Whether the explanation has a sentence for a step."""
        return kind_of(step) in self.told and step.op != "among"

    def explanation(self) -> tuple[str, ...]:
        """Of the run's first placement."""
        sentences = []
        if sites := photographed_in(self.program):
            shares = (np.array(sites.points) + 0.5) * 100 / self.run.placements.side
            places = (f"{name} {x:.0f}, {y:.0f}" for name, (x, y) in zip(sites.names, shares, strict=True))
            sentences.append(f"The photographs lie at, in percent across and down the view: {'; '.join(places)}.")
        for step in walk(self.program):
            if self.is_told(step):
                words = self._at_its_mark(step) if kind_of(step) is Flags and step.op not in LISTS else self.words(step)
                sentences.append(f"{words[0].upper()}{words[1:]}: {self.run(step).told()}.")
        answer: Answer = self.run(self.program)
        if self.claim is None:
            return *sentences, answer.why(0)
        holds = are_alike(answer.rule, self.claim, answer.keys[0])
        return *sentences, answer.why(0), f"So the statement is {'true' if holds else 'false'}."


def _images_in_words(pattern: str) -> str:
    if len(set(pattern)) == 1:
        return "every image" if "1" in pattern else "none of the images"
    *most, last = [str(number) for number, digit in enumerate(pattern, start=1) if digit == "1"]
    return f"images {', '.join(most)} and {last} only" if most else f"image {last} only"
