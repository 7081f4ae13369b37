"""Makes a release's lock: all that its questions were made from."""

from collections import defaultdict
from collections.abc import Sequence

from geoexam.prompts import load_wording
from geoexam.records import Question
from geoexam.release import stems
from geoexam.release.filters import Cut
from geoexam.release.manifest import Lock, Phrasings


def lock_of(cut: Cut, questions: Sequence[Question]) -> Lock:
    phrasings = _phrasings(cut, questions)
    return Lock(
        cities=tuple(cut.cities),
        prompts=prompts_of(questions),
        models=models_of(questions),
        phrasings=phrasings,
        class_words=_class_words(questions, phrasings),
    )


def prompts_of(questions: Sequence[Question]) -> tuple[str, ...]:
    return tuple(sorted({name for one in questions for name in one.provenance.builder.prompt.split()}))


def models_of(questions: Sequence[Question]) -> tuple[str, ...]:
    forms = {
        "weights_sha256": "{backend} {model} sha256:{weights_sha256}",
        "served_by": "{model} served by {served_by}",
    }
    calls = [call for one in questions for call in one.provenance.model_calls]
    return tuple(sorted({form.format_map(call) for mark, form in forms.items() for call in calls if mark in call}))


def _phrasings(cut: Cut, questions: Sequence[Question]) -> dict[str, Phrasings]:
    """A kept question may be of a version that only the earlier release still holds, or that nothing does."""
    known = {**stems.first_phrasings(), **(stems.phrasings_of(cut.earlier.lock) if cut.earlier else {})}
    builders = {(one.task, one.provenance.builder.version): one.provenance.builder for one in questions}
    for task in filter(None, map(cut.catalogue.answering, builders.values())):
        wording = load_wording(cut.workspace.root, task.wording, task.stems)
        known |= {one.reference: one.stems for one in (wording, wording.as_named_by())}
    used = set(map(stems.reference_of, questions))
    return {name: dict(sorted(known[name].items())) for name in sorted(known) if name in used}


def _class_words(questions: Sequence[Question], phrasings: dict[str, Phrasings]) -> dict[str, tuple[str, ...]]:
    """Read from the stems, since kept questions may name a class as the workspace no longer does."""
    found = defaultdict(set)
    for question in questions:
        if question.provenance.evidence.object_class and (reference := stems.reference_of(question)):
            for filling in stems.fillings(question, stems.versions_of(reference, phrasings)):
                for slot, words in stems.class_words(question, filling):
                    found[stems.use_of(question, slot)].add(words)
    return {use: tuple(sorted(found[use])) for use in sorted(found)}
