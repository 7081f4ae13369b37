"""What a reviewer sees of a question: a screen for each format, and the task that fills it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image, ImageDraw, ImageFont

from geoexam.answers.formats import format_named
from geoexam.answers.formats.base import AnswerFormat
from geoexam.builders.stored_questions import open_facts
from geoexam.builders.views import GUTTER_PX, image_name, png, render, render_mask
from geoexam.errors import GeoexamError
from geoexam.records import Format, Key, Question, Record, ShortAnswer, absent
from geoexam.release.pages.report import key_text
from geoexam.review.verdicts.entries import Verdict, content_of
from geoexam.review.verdicts.mending import Mender

_TEMPLATES = Path(__file__).parent / "templates"
_CAPTION_PX = 30
_CAPTIONED_PX = 512
_KEY_INK = (0, 255, 255)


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

    @property
    def kind(self) -> AnswerFormat:
        return format_named(self.format)


def template(name: str, **values: Any) -> str:
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), undefined=StrictUndefined, autoescape=True)
    environment.globals["format_named"] = format_named
    return environment.get_template(name).render(**values)


def task_of(question: Question, mender: Mender, place: Callable[[str, bytes], str]) -> dict[str, Any]:
    """`place` puts a PNG, under a name, where the server can show it, and returns its address."""
    facts = open_facts(question, mender.locate)
    images = [render(facts, view) for view in facts.evidence.views]
    if tuple(map(image_name, images)) != question.images:
        raise GeoexamError(
            f"The stored evidence of {question.id} no longer gives its images. Run `geoexam clean`, then build."
        )
    picture, key = _side_by_side(images), question.answer
    data: dict[str, Any] = {
        "question": question.question,
        "picture": place(question.id, png(picture)),
        "task": question.task,
        "id": question.id,
        "key": f"The key: {key_text(question)}",
        "notes": _notes(question, mender),
    }
    format = format_named(question.format)
    if format.control == "box":
        mask = None
        if format.key_is_file:
            outline = mender.truth_of(question)[1].outline
            assert outline is not None
            mask, key = render_mask(facts, outline), tuple(round(edge / facts.side, 4) for edge in outline.bounds)
        drawn = _side_by_side([_with_key(images[0], key, mask), *images[1:]])
        data |= {"key": "The key, in cyan", "key_picture": place(f"{question.id}-{content_of(question)}", png(drawn))}
    elif format.control != "text":
        data |= _choices(question)
    ticket = Ticket(
        question=question.id,
        content=content_of(question),
        round=mender.policy.ledger.rounds[question.id],
        format=question.format,
        stem=question.question,
        options=question.options,
        key=key,
        share=(images[0].shape[1] / picture.shape[1], images[0].shape[0] / picture.shape[0]),
        rule=question.provenance.evidence.short_answer,
    )
    return {"data": data, "meta": {"geoexam": ticket.model_dump(mode="json")}}


def _choices(question: Question) -> dict[str, list[dict[str, str]]]:
    # Label Studio would fill `$key` in an option with the task's data, so an invisible joiner follows each dollar.
    format = format_named(question.format)
    texts = {
        label: (f"{label}. {text}" if format.has_options else text).replace("$", "$\u2060")
        for label, text in format.choices(question.options).items()
    }
    return {
        "options": [{"value": texts[name], "alias": name, "hotkey": str(n)} for n, name in enumerate(texts, start=1)],
        "keys": [{"value": name, "hotkey": f"shift+{n}"} for n, name in enumerate(texts, start=1)],
    }


def _notes(question: Question, mender: Mender) -> str:
    """Shown with the key. Others' verdicts are among them only where they have to be settled."""
    evidence, policy = question.provenance.evidence, mender.policy
    level = f" Level: {question.level}." if question.level else ""
    lines = [*(question.explanation or ()), f"Task: {question.task.replace('_', ' ')}.{level}"]
    if written := evidence.written:
        lines += [f"Written by {written.author}. {written.reasoning}", *written.disputes]
    elif evidence.needs_review:
        lines.append("A model found these objects; no label backs them.")
    if written and evidence.withheld:
        lines += [f"The key rests on a later image, of {evidence.withheld.datetime}.", *written.measured]
    lines += [f"Its {one.of} has been corrected in review." for one in evidence.corrections]
    if reason := policy.ledger.reopened_for(question.id):
        lines.append(f"Reopened: {reason}")
    if policy.standing(question) == "disputed":
        lines += [_said(policy.ledger.pseudonymised(vote)) for vote in policy.votes(question)]
    return "\n".join(lines)


def _said(vote: Verdict) -> str:
    proposed = [f"{name} {value}" for name in ("key", "count", "stem") if (value := getattr(vote, name)) is not None]
    return f"{vote.reviewer}: {', '.join([vote.decision, *vote.flags, *proposed])}. {vote.comment}"


def _side_by_side(images: Sequence[np.ndarray]) -> np.ndarray:
    """Numbered, and without their dates, of which the examinee gets only what the stem says."""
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


def _with_key(image: np.ndarray, box: Any, mask: np.ndarray | None) -> np.ndarray:
    drawn = image.copy()
    if mask is None:
        left, top, right, bottom = np.rint(np.multiply(box, image.shape[1::-1] * 2)).astype(int).tolist()
        cv2.rectangle(drawn, (left, top), (right, bottom), _KEY_INK, 2)
    else:
        drawn[mask > 0] = 0.75 * drawn[mask > 0] + 0.25 * np.array(_KEY_INK)
        cv2.drawContours(drawn, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, _KEY_INK, 1)
    return drawn
