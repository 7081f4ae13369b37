"""Runs every check."""

from concurrent.futures import ThreadPoolExecutor

from geoexam.builders.catalogue import Catalogue, load_catalogue
from geoexam.builders.stored_questions import by_shared_evidence
from geoexam.errors import DamagedRelease
from geoexam.release import summary
from geoexam.release.folder import Release
from geoexam.release.manifest import MANIFEST, QUESTIONS
from geoexam.release.verify.answers import fault_in
from geoexam.release.verify.files import file_problems, read_questions
from geoexam.release.verify.result import Problem, Verification
from geoexam.release.verify.sets import set_problems


def verify(release: Release, catalogue: Catalogue | None = None) -> Verification:
    """Checks checksums and schema, draws each image again, and computes each computed answer again from its evidence.

    A key that a model wrote can only be compared with the model's stored reply.
    A release with tasks of a workspace's own needs that workspace's `catalogue`.
    """
    catalogue = catalogue or load_catalogue(None)
    problems: list[Problem] = []
    try:
        problems += file_problems(release)
        questions = read_questions(release, problems)
        release.lock  # noqa: B018  Reading it checks it.
    except DamagedRelease as error:
        return Verification(ok=False, problems=(*problems, Problem(message=str(error))))
    with ThreadPoolExecutor(4) as pool:
        questions = by_shared_evidence(questions)
        faults = list(pool.map(lambda question: fault_in(release, question, catalogue), questions))
    problems += [Problem(question=one.id, message=fault) for one, fault in zip(questions, faults, strict=True) if fault]
    sound = [one for one, fault in zip(questions, faults, strict=True) if not fault]
    problems += set_problems(questions, sound)
    counts, stated = summary.count(questions), release.manifest.counts
    if (counts if stated.keys else counts.model_copy(update={"keys": None})) != stated:
        problems.append(Problem(message=f"the counts in {MANIFEST} are not those of {QUESTIONS}"))
    keys = summary.count_keys(sound)
    return Verification(
        ok=not problems,
        files=len(release.manifest.files),
        questions=len(questions),
        recomputed=keys["computed"],
        model_written=keys["model_written"],
        disputed=keys["disputed"],
        problems=tuple(problems),
    )
