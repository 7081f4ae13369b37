"""Reads an annotation as a verdict. Label Studio stores any value that it is sent, so every one is checked."""

import math
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from string import ascii_uppercase
from typing import Any, get_args

from geoexam.answers.formats import format_named
from geoexam.records import Key
from geoexam.review.studio.screens import DIGITS, OTHER_COUNT, Ticket
from geoexam.review.verdicts.entries import VOTES, Flag, Verdict


class Invalid(Exception):
    """Says what is wrong with an annotation."""


class _SameKey(Invalid):
    """A correction gives the key that the question has."""


class _NoArea(Invalid):
    """A box is a stray click, or lies on another image than the first."""


class Form:
    """What was filled in, by the names of the screen's controls."""

    def __init__(self, annotation: dict[str, Any]) -> None:
        self._values: dict[str, list[dict[str, Any]]] = defaultdict(list)
        results = annotation.get("result")
        for result in results if isinstance(results, list) else ():
            if isinstance(result, dict) and isinstance(result.get("value"), dict):
                self._values[str(result.get("from_name"))].append(result["value"])
        self.order = list(self._values)
        """The controls, as they were first set."""

    def forget(self, *names: str) -> None:
        for name in names:
            self._values.pop(name, None)

    def strings(self, name: str, field: str) -> list[str]:
        found = [value.get(field) for value in self._values[name]]
        return [str(item) for items in found if items for item in (items if isinstance(items, list) else [items])]

    def text(self, name: str) -> str:
        return "\n".join(self.strings(name, "text")).encode(errors="replace").decode().strip()

    def chosen(self, name: str, allowed: Any, most: int = 1) -> list[str]:
        choices = sorted(set(self.strings(name, "choices")))
        if len(choices) > most or any(choice not in allowed for choice in choices):
            raise Invalid(f"its {name} is not among the choices")
        return choices

    def box(self, name: str, share: tuple[float, float]) -> tuple[float, float, float, float] | None:
        """The last one drawn. Its values are percent of the picture, and it turns about its first corner."""
        if not self._values[name]:
            return None
        value = self._values[name][-1]
        try:
            x, y, width, height = (float(value[part]) / 100 for part in ("x", "y", "width", "height"))
            turn = math.radians(float(value.get("rotation") or 0))
            cos, sin = math.cos(turn), math.sin(turn)
        except (OverflowError, KeyError, TypeError, ValueError):
            raise Invalid(f"its {name} is not a box") from None
        x, width, y, height = x / share[0], width / share[0], y / share[1], height / share[1]
        corners = [(x + a * cos - b * sin, y + a * sin + b * cos) for a in (0, width) for b in (0, height)]
        xs, ys = ([round(min(max(edge, 0.0), 1.0), 4) for edge in edges] for edges in zip(*corners, strict=True))
        if not (min(xs) < max(xs) and min(ys) < max(ys)):
            raise _NoArea(f"its {name} is a box with no area on the image")
        return min(xs), min(ys), max(xs), max(ys)


def time_of(annotation: dict[str, Any]) -> str:
    return datetime.fromisoformat(annotation["updated_at"]).astimezone(UTC).isoformat(timespec="microseconds")


def verdict_of(annotation: dict[str, Any], ticket: Ticket, source: str, reviewer: str) -> Verdict:
    form = Form(annotation)
    try:
        judged = {"decision": "skipped"} if annotation.get("was_cancelled") else _judged(form, ticket)
    except Invalid as problem:
        judged = {"decision": "invalid", "problem": str(problem)}
    about = ticket.model_dump(include={"question", "content", "round"})
    return Verdict.model_validate(
        {"source": source, "reviewer": reviewer, "at": time_of(annotation), "comment": form.text("comment")}
        | about
        | judged
    )


def _judged(form: Form, ticket: Ticket) -> dict[str, Any]:
    if not (decision := form.chosen("decision", (*VOTES, "reword"))):
        raise Invalid("it has no decision")
    answer = _own_answer(form, ticket)
    judged = {
        "decision": decision[0],
        "answer": answer,
        "matched": None if answer is None else ticket.kind.same(answer, ticket.key, ticket.rule),
        "flags": form.chosen("flags", get_args(Flag), 4),
    }
    if decision[0] in ("accept", "reject"):
        return judged
    if ticket.screen > 1:
        form.forget(*_out_of_sight(form, decision[0]))
    try:
        key = None if ticket.kind.key_is_file or decision == ["reword"] else _new_key(form, ticket, answer)
        return judged | {"decision": "correct"} | _proposed(form, ticket, key)
    except Invalid as problem:
        if ticket.screen == 1:
            raise
        # No screen can check what is typed or drawn. Who gives the present key accepts it; who gives none objects.
        agrees = isinstance(problem, _SameKey)
        return judged | {"decision": "accept" if agrees else "reject", "problem": str(problem)}


def _out_of_sight(form: Form, decision: str) -> tuple[str, ...]:
    """Fields that a reviewer may have filled before thinking better of it."""
    if decision == "reword":
        return ("count",)
    return ("stem",) if set(form.strings("key", "choices")) <= {OTHER_COUNT} else ("stem", "count")


def _own_answer(form: Form, ticket: Ticket) -> Key | None:
    """What was given before the key was shown. After that the mouse cannot reach it, and digits come too late."""
    format = ticket.kind
    if format.control not in ("one", "several"):
        with suppress(_NoArea):  # A slip in answering must not cost the verdict.
            return _key(form, "answer", ticket)
        return None
    labels = format.choices(ticket.options)
    given = {f"pressed_{digit}": [label] for digit, label in zip(DIGITS, labels, strict=False)}
    given["answer"] = form.chosen("answer", labels, len(labels) if format.control == "several" else 1)
    blind = takewhile(lambda name: ticket.screen == 1 or name not in ("shown", "reveal"), form.order)
    marks = [label for name in blind for label in given.get(name, ())]
    chosen = marks[:1] if format.control == "one" else sorted(set(marks))
    return format.entered(chosen, ticket.rule) if chosen else None


def _new_key(form: Form, ticket: Ticket, own: Key | None) -> Key | None:
    if ticket.screen == 1:
        return _key(form, "key", ticket)
    if form.text("count"):
        return None
    key = _key(form, "key", ticket)
    return own if key is None and ticket.kind.control == "box" else key


def _proposed(form: Form, ticket: Ticket, key: Key | None) -> dict[str, Any]:
    stem, count = form.text("stem"), form.text("count")
    if count and not (
        count.isascii()
        and count.isdecimal()
        and len(count) < 7
        and ticket.options
        and all(map(str.isdecimal, ticket.options))
    ):
        raise Invalid("its count is not a whole number, or the question does not ask for one")
    if count and (count := str(int(count))) in ticket.options:
        key, count = ascii_uppercase[ticket.options.index(count)], ""
    try:
        is_changed = key is not None and ticket.kind.changes(key, ticket.key, ticket.rule)
    except ValueError as problem:
        raise Invalid(str(problem)) from None
    proposed = {
        "key": key if is_changed and not count else None,
        "count": int(count) if count else None,
        "stem": stem if stem and stem != ticket.stem else None,
    }
    if all(value is None for value in proposed.values()):
        raise (_SameKey if key is not None else Invalid)("it is marked as a correction, and changes nothing")
    return proposed


def _key(form: Form, name: str, ticket: Ticket) -> Key | None:
    format = ticket.kind
    if format.control == "box":
        return form.box(name, ticket.share)
    if format.control == "text":
        has_blanks = ticket.screen > 1 and isinstance(ticket.key, tuple) and len(ticket.key) > 1
        text = form.text(name).replace(";", "\n") if has_blanks else form.text(name)
        texts = list(filter(None, map(str.strip, text.splitlines())))
    else:
        labels = format.choices(ticket.options)
        texts = form.chosen(name, labels, len(labels) if format.control == "several" else 1)
    return format.entered(texts, ticket.rule) if texts else None


def is_same_key(one: Key, other: Key) -> bool:
    """Where the question is not at hand, the keys' own shape tells how to compare them."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return format_named("box" if isinstance(one[0], float) else "fill_blank").same(one, other, None)
    return one == other
