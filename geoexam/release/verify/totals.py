"""Checks what the manifest and the lock say of the questions as a whole."""

from collections.abc import Iterator, Sequence

from geoexam.records import Question, Rules
from geoexam.release import summary
from geoexam.release.folder import Release
from geoexam.release.locking import models_of, prompts_of
from geoexam.release.manifest import LOCK, MANIFEST, QUESTIONS
from geoexam.release.verify.result import Problem


def total_problems(release: Release, questions: Sequence[Question]) -> Iterator[Problem]:
    manifest, lock, counts = release.manifest, release.lock, summary.count(questions)
    if manifest.counts.keys is None:
        counts = counts.model_copy(update={"keys": None})
    kept = {task: funnel.kept for task, funnel in manifest.funnel.items() if funnel.kept}
    of_the_questions = {
        f"counts in {MANIFEST}": manifest.counts == counts,
        f"licences in {MANIFEST}": manifest.licences == summary.licences(questions),
        f"numbers kept in the funnel of {MANIFEST}": kept == counts.tasks,
        f"shortfalls in {MANIFEST}": all(
            one.released == counts.tasks.get(task, 0) for task, one in manifest.shortfalls.items()
        ),
        f"levels in {MANIFEST}": not manifest.levels or all(one.level in manifest.levels for one in questions),
        f"rules in {MANIFEST}": {one.provenance.builder.rules for one in questions}
        <= {Rules.model_validate(manifest.settings["rules"])},
        f"prompts in {LOCK}": lock.prompts == prompts_of(questions),
        f"models in {LOCK}": lock.models == models_of(questions),
    }
    for subject in (subject for subject, agrees in of_the_questions.items() if not agrees):
        yield Problem(message=f"the {subject} are not those of {QUESTIONS}")
    for task, funnel in manifest.funnel.items():
        if funnel.proposed != funnel.kept + sum(funnel.dropped.values()):
            yield Problem(message=f"the funnel of {task} in {MANIFEST} does not add up")
    if manifest.name != manifest.settings["benchmark"]["name"]:
        yield Problem(message=f"the name in {MANIFEST} is not that of its settings")
    is_by_city = any(inputs.city.split for inputs in lock.cities)
    if (manifest.format_version, manifest.splits_by_city) != (lock.format_version, is_by_city):
        yield Problem(message=f"{MANIFEST} and {LOCK} differ on the format, or on whether splits are by city")
