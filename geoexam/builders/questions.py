"""Words a sibling set as questions, and gives each its id and key."""

from collections.abc import Sequence
from random import Random
from string import ascii_uppercase
from typing import Any

from geoexam.builders.registry import Task
from geoexam.builders.sets import Draft
from geoexam.builders.views import image_name, render
from geoexam.facts import Facts, Truth
from geoexam.prompts import Wording
from geoexam.records import Builder, Provenance, Question, Single
from geoexam.store import digest


def question_id(task: str, images: Sequence[str], stem: str, options: Sequence[str]) -> str:
    """Images are named by their pixels, so this is a hash of what the examinee sees and of nothing else."""
    return digest(task, list(images), stem, list(options))[:16]


def set_id(question_ids: Sequence[str]) -> str:
    return digest(sorted(question_ids))[:16]


def key_of(task: Task, side_px: int, truth: Truth, options: Sequence[str], id: str) -> Any:
    """The one place where a truth becomes a key, in any format."""
    if truth.key is not None:
        return truth.key
    if options:
        return ascii_uppercase[options.index(truth.label)]
    if (format := truth.format or task.format) not in ("box", "mask"):
        return truth.label
    assert truth.outline is not None, "a box or mask task gives the outline of its target"
    if format == "mask":
        return f"masks/{id}.png"
    return tuple(round(edge / side_px, 4) for edge in truth.outline.bounds)


def has_key(task: Task, facts: Facts, truth: Truth, question: Question) -> bool:
    """Whether the question's key is what this truth gives under its stem and options."""
    is_offered = not question.options or truth.key is not None or truth.label in question.options
    return is_offered and key_of(task, facts.side, truth, question.options, question.id) == question.answer


def single_of(task: Task, wording: Wording, city: str, draft: Draft, facts: Facts) -> Single:
    objects, reference = draft.proposal.objects, wording.as_named_by(facts.evidence.variant).reference
    return Single(
        city=city,
        split=draft.split,
        method="model_assisted" if facts.evidence.segmented else "label_driven",
        images=tuple(image_name(render(facts, view)) for view in facts.evidence.views),
        slots=dict(draft.proposal.slots),
        siblings=draft.proposal.siblings,
        label=draft.truth.label,
        near=tuple(sorted(draft.truth.near)),
        provenance=Provenance(
            chips=tuple(cutout.chip for cutout in facts.cutouts),
            evidence=facts.evidence,
            builder=Builder(
                name=task.name,
                version=task.version,
                prompt=reference,
                rules=facts.rules,
            ),
            model_calls=objects.model_calls(facts, draft.proposal.windows[0]) if objects else (),
        ),
    )


def word_set(task: Task, wording: Wording, singles: Sequence[Single], truths: Sequence[Truth]) -> tuple[Question, ...]:
    rng = Random(digest(task.name, sorted(single.images for single in singles)))
    stem = wording.stem(singles[0].provenance.evidence.variant, singles[0].slots, rng)
    options = options_of(truths, rng) if task.format == "single_choice" else ()
    ids = [question_id(task.name, single.images, stem, options) for single in singles]
    questions = (
        Question(
            id=id,
            task=task.name,
            city=single.city,
            split=single.split,
            method=single.method,
            format=task.format,
            images=single.images,
            question=stem,
            options=options,
            answer=key_of(task, single.provenance.chips[0].side_px, truth, options, id),
            siblings=set_id(ids),
            provenance=single.provenance,
        )
        for id, single, truth in zip(ids, singles, truths, strict=True)
    )
    return tuple(sorted(questions, key=lambda question: question.id))


def options_of(truths: Sequence[Truth], rng: Random) -> tuple[str, ...]:
    """Numbers rise; the rest are shuffled. Either way each is right once, so its place tells nothing."""
    if all(truth.value is not None for truth in truths):
        return tuple(truth.label for truth in sorted(truths, key=lambda truth: truth.value or 0))
    return tuple(rng.sample(sorted(truth.label for truth in truths), len(truths)))
