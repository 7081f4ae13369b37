"""Short answers with levels and explanations, made of the drawn town's counting questions."""

import json
import shutil

from geoexam.builders.candidates import built_batches
from geoexam.builders.questions import question_id, set_id
from geoexam.records import ShortAnswer, Spare
from geoexam.review.verdicts.correcting import option_of
from tests.support.releases import forge, questions_of

RULE = ShortAnswer(kind="number", tolerance=0.4)
LEVELS = ("easy", "hard")
STEP = "It holds {} <b>houses</b>."
KEYS = {
    "7": {"kind": "count"},
    "340 m": {"kind": "number", "unit": "m", "tolerance": 0.1, "relative": True},
    "2.5 km²": {"kind": "number", "unit": "km²", "tolerance": 0.5},
    "35%": {"kind": "number", "unit": "%", "tolerance": 5},
    "E1": {"kind": "name", "names": ["E1", "E2"]},
    "B2, C4": {"kind": "names", "names": ["A1", "B2", "C4"]},
    "B, D, A, C": {"kind": "order", "names": list("ABCD")},
}


def _ruled(provenance):
    return provenance.model_copy(update={"evidence": provenance.evidence.model_copy(update={"short_answer": RULE})})


def _opened(batch):
    """A set's level is its place's, in turn."""
    sets, ids = [], {}
    for number, siblings in enumerate(batch.sets):
        stem = f"{siblings[0].question} Answer to within 0.4."
        ids |= {one.id: question_id(one.task, one.images, stem, ()) for one in siblings}
        shared = {"format": "short_answer", "question": stem, "options": (), "level": LEVELS[number % 2]}
        shared["siblings"] = set_id([ids[one.id] for one in siblings])
        opened = (
            one.model_copy(
                update=shared
                | {"id": ids[one.id], "answer": option_of(one), "explanation": (STEP.format(option_of(one)),)}
                | {"provenance": _ruled(one.provenance)}
            )
            for one in siblings
        )
        sets.append(tuple(sorted(opened, key=lambda one: one.id)))
    spares = (
        Spare(
            single=spare.single.model_copy(
                update={"explanation": ("A spare's own.",), "provenance": _ruled(spare.single.provenance)}
            ),
            stands_in_for=tuple(ids[id] for id in spare.stands_in_for),
        )
        for spare in batch.spares
    )
    return batch.model_copy(update={"sets": tuple(sets), "spares": tuple(spares)})


def ask_counts_openly(monkeypatch):
    """Releases and review then see a workspace's counting questions as short answers."""

    def opened(workspace):
        for inputs, batches in built_batches(workspace):
            yield inputs, [_opened(batch) if batch.task == "object_counting" else batch for batch in batches]

    monkeypatch.setattr("geoexam.release.cut.built_batches", opened)


def release_of_every_kind(town, folder):
    """Both splits have each of `KEYS`: the count is easy, and the rest are hard. One choice has no level."""
    release = shutil.copytree(town / "releases" / "0.1.0", folder)
    model = questions_of(release, "object_counting")[0]
    questions = [model | {"split": "dev"}]
    for split in ("dev", "test"):
        for key, rule in KEYS.items():
            provenance = json.loads(json.dumps(model["provenance"]))
            provenance["evidence"]["short_answer"] = rule
            asked = {"id": f"a{len(questions):015x}", "format": "short_answer", "question": "=What?", "options": []}
            keyed = {"answer": key, "explanation": [f"=The {split} steps.", "Done."], "provenance": provenance}
            level = "easy" if rule["kind"] == "count" else "hard"
            questions.append(model | asked | keyed | {"split": split, "level": level, "siblings": None})
    forge(release, questions)
    return release
