"""What a reviewer sees of a question: a screen for each format, and the task that fills it."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image, ImageDraw, ImageFont

from geoexam.answers.formats import format_named
from geoexam.answers.formats.base import AnswerFormat
from geoexam.builders.explaining import INKS, Explanation, Overlay, explain
from geoexam.builders.stored_questions import open_facts
from geoexam.builders.views import GUTTER_PX, image_name, png, render
from geoexam.errors import GeoexamError
from geoexam.records import Format, Key, Question, Record, ShortAnswer, absent
from geoexam.release.pages.provenance import key_text
from geoexam.review.studio.client import SCREEN
from geoexam.review.verdicts.entries import FLAG_NAMES, Verdict, content_of
from geoexam.review.verdicts.mending import Mender

_TEMPLATES = Path(__file__).parent / "templates"
_CAPTION_PX = 30
_CAPTIONED_PX = 512
_LENS_STEPS = 24
_NO_HOTKEY = "f19"
"""Label Studio deals a letter to any choice that names none."""
DIGITS = range(1, 10)
OTHER_COUNT = "count"
Place = Callable[[str, bytes], str]
"""Puts a PNG, under a name, where the server can show it, and returns its address."""


class Ticket(Record):
    """Travels with a task, so that its annotations can be read whatever has become of the workspace."""

    question: str
    content: str
    round: int
    format: Format
    stem: str
    options: tuple[str, ...]
    key: Key
    """For a mask, its box."""
    share: tuple[float, float]
    """How much of the picture's width and height the first image takes, from the top left."""
    rule: ShortAnswer | None = absent()
    screen: int = 1
    """The edition of the screen, which says what its controls mean."""

    @property
    def kind(self) -> AnswerFormat:
        return format_named(self.format)


@cache
def _environment() -> Environment:
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), undefined=StrictUndefined, autoescape=True)
    environment.globals |= {"format_named": format_named, "flag_names": FLAG_NAMES, "lens": _LENS_STEPS}
    environment.globals |= {"digits": DIGITS, "no_hotkey": _NO_HOTKEY, "other_count": OTHER_COUNT}
    return environment


def template(name: str, **values: Any) -> str:
    return _environment().get_template(name).render(**values)


def task_of(question: Question, mender: Mender, place: Place) -> dict[str, Any]:
    facts = open_facts(question, mender.locate)
    images = [render(facts, view) for view in facts.evidence.views]
    if tuple(map(image_name, images)) != question.images:
        raise GeoexamError(
            f"The stored evidence of {question.id} no longer gives its images. Run `geoexam clean`, then build."
        )
    explanation, format = explain(question, facts, mender.catalogue), format_named(question.format)
    key, share = question.answer, (1.0, 1.0)
    is_tinted = any(one and one.codes is not None for one in explanation.overlays)
    data: dict[str, Any] = {
        "question": question.question,
        "task": question.task,
        "id": question.id,
        "key": f"The key: {key_text(question)}",
        "notes": _notes(question, explanation, mender),
        "legend": template("legend.html", legend=explanation.legend, is_tinted=is_tinted),
    }
    if format.control == "box":
        if format.key_is_file:
            outline = mender.truth_of(question)[1].outline
            assert outline is not None
            target = shapely.transform(outline, lambda xy: xy / facts.side)
            key = tuple(round(edge, 4) for edge in target.bounds)
        else:
            target = shapely.box(*np.array(key))
        picture, keyed = _side_by_side(images), _side_by_side(_with_key(images, explanation, target))
        share = images[0].shape[1] / picture.shape[1], images[0].shape[0] / picture.shape[0]
        data |= {
            "key": "The key is outlined in green",
            "picture": place(question.id, png(picture)),
            "key_picture": place(f"{question.id}-{content_of(question)}", png(keyed)),
        }
    else:
        data |= _views(question, images, explanation, place) | ({} if format.control == "text" else _choices(question))
    ticket = Ticket(
        question=question.id,
        content=content_of(question),
        round=mender.policy.ledger.rounds[question.id],
        format=question.format,
        stem=question.question,
        options=question.options,
        key=key,
        share=share,
        rule=question.provenance.evidence.short_answer,
        screen=SCREEN,
    )
    return {"data": data, "meta": {"geoexam": ticket.model_dump(mode="json")}}


def viewer(views: Sequence[tuple[float, dict[str, str]]]) -> str:
    """For each image, its width over its height, and the addresses of its `photo` (or `patch`) and `evidence`."""
    across = math.ceil(math.sqrt(len(views)))
    shown = [{"aspect": round(aspect, 4), "layers": layers} for aspect, layers in views]
    return template("views.html", views=shown, across=across, down=math.ceil(len(views) / across))


def _views(question: Question, images: Sequence[np.ndarray], explanation: Explanation, place: Place) -> dict[str, Any]:
    """Numbered, and without their dates, of which the examinee gets only what the stem says."""
    views: list[tuple[float, dict[str, str]]] = []
    shown = zip(question.images, question.provenance.evidence.views, images, explanation.overlays, strict=True)
    for path, view, image, overlay in shown:
        layers = {"patch" if view.crop else "photo": place(Path(path).stem, png(image))}
        if overlay:
            layers["evidence"] = place(f"{content_of(question)}-{len(views)}", png(overlay.indexed(image.shape), INKS))
        views.append((image.shape[1] / image.shape[0], layers))
    numbers = DIGITS[: len(images)] if len(images) > 1 else ()
    alone = [{"value": str(number), "hotkey": f"shift+{number}"} for number in numbers]
    return {"picture": viewer(views), "alone": alone}


def _choices(question: Question) -> dict[str, Any]:
    format = format_named(question.format)
    texts = format.choices(question.options)
    # Label Studio would fill `$key` in an option with the task's data, so an invisible joiner follows each dollar.
    options = [
        {"value": (f"{name}. {text}" if format.has_options else text).replace("$", "$\u2060"), "alias": name}
        for name, text in texts.items()
    ]
    # The digit that gives a single answer also proposes it as the key. The present key would correct nothing.
    held = "alt+" if format.control == "several" else ""
    keys = [
        {"value": name, "hotkey": f"{held}{number}" if number in DIGITS else _NO_HOTKEY}
        for number, name in enumerate(texts, start=1)
        if format.control == "several" or name != str(question.answer)
    ]
    if format.takes_turns and all(map(str.isdecimal, question.options)):
        keys.append({"value": "Another count", "alias": OTHER_COUNT, "hotkey": "0"})
    return {"options": [option | {"hotkey": _NO_HOTKEY} for option in options], "keys": keys}


def _notes(question: Question, explanation: Explanation, mender: Mender) -> str:
    """Shown with the key. Others' verdicts are among them only where they have to be settled."""
    evidence, policy = question.provenance.evidence, mender.policy
    lines = list(explanation.steps)
    if written := evidence.written:
        lines += [f"Written by {written.author}.", *written.disputes]
    elif evidence.needs_review:
        lines.append("A model found these objects; no label backs them.")
    elif evidence.is_complete_by_a_model:
        lines.append("Only a model says that the labels miss nothing here. Look for what they lack.")
    if written and evidence.withheld:
        lines.append(f"The key rests on a later image, of {evidence.withheld.datetime}.")
    lines += ["Its stem has been corrected in review." for one in evidence.corrections if one.of == "stem"]
    if reason := policy.ledger.reopened_for(question.id):
        lines.append(f"Reopened: {reason}")
    if policy.standing(question) == "disputed":
        lines += [_said(policy.ledger.pseudonymised(vote)) for vote in policy.votes(question)]
    level = f" Level: {question.level}." if question.level else ""
    return "\n".join([*lines, f"Task: {question.task.replace('_', ' ')}.{level}"])


def _said(vote: Verdict) -> str:
    proposed = [f"{name} {value}" for name in ("key", "count", "stem") if (value := getattr(vote, name)) is not None]
    flags = [FLAG_NAMES[flag] for flag in vote.flags]
    return f"{vote.reviewer}: {', '.join([vote.decision, *flags, *proposed])}. {vote.comment}"


def _side_by_side(images: Sequence[np.ndarray]) -> np.ndarray:
    """As one picture, to draw on."""
    if len(images) == 1:
        return images[0]
    across = len(images) if len(images) <= 3 else 2 if len(images) == 4 else 3
    width = max(image.shape[1] for image in images) + GUTTER_PX
    zoom = max(1, width // _CAPTIONED_PX)  # A wide view is shown shrunk, and its number has to stay legible.
    height = max(image.shape[0] for image in images) + _CAPTION_PX * zoom
    plan = Image.new("RGB", (across * width - GUTTER_PX, -(-len(images) // across) * height), "white")
    pen, font = ImageDraw.Draw(plan), ImageFont.load_default(20 * zoom)
    for number, image in enumerate(images):
        left, top = number % across * width, number // across * height
        plan.paste(Image.fromarray(image), (left, top))
        pen.text((left, top + image.shape[0] + 2), f"Image {number + 1}", "black", font)
    return np.asarray(plan)


def _with_key(images: Sequence[np.ndarray], explanation: Explanation, key: shapely.Geometry) -> list[np.ndarray]:
    """`key` lies on the first image, from 0 to 1. It is the key as it stands, which review may have corrected."""
    first, *others = (one or Overlay() for one in explanation.overlays)
    outlines = first.outlines | {"key": [shapely.transform(key, lambda xy: xy * images[0].shape[1::-1])]}
    return [
        overlay.over(image) for overlay, image in zip((Overlay(first.codes, outlines), *others), images, strict=True)
    ]
