"""Runs every check."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from geoexam.builders.catalogue import Catalogue, load_catalogue
from geoexam.builders.stored_questions import by_shared_evidence
from geoexam.errors import DamagedRelease
from geoexam.records import Question
from geoexam.release import summary
from geoexam.release.folder import Release
from geoexam.release.verify import files, gates, pages, reviews, sources, totals, wording
from geoexam.release.verify.answers import fault_in
from geoexam.release.verify.result import Caveat, Problem, Remark, Verification
from geoexam.release.verify.sets import set_problems


def verify(release: Release, catalogue: Catalogue | None = None) -> Verification:
    """Draws each image and computes each answer again, and checks all that the release states against the rest of it.

    A key that a model wrote can only be compared with the model's stored reply.
    A release with tasks of a workspace's own needs that workspace's `catalogue`.
    """
    catalogue = catalogue or load_catalogue(None)
    problems: list[Problem] = []
    try:
        problems += files.file_problems(release)
        questions = files.read_questions(release, problems)
        release.lock  # noqa: B018  Reading it checks it.
    except DamagedRelease as error:
        return Verification(ok=False, problems=(*problems, Problem(message=str(error))))
    in_turn = by_shared_evidence(questions)
    with ThreadPoolExecutor(4) as pool:
        faults = list(pool.map(lambda question: fault_in(release, question, catalogue), in_turn))
    problems += [Problem(question=one.id, message=fault) for one, fault in zip(in_turn, faults, strict=True) if fault]
    sound = [one for one, fault in zip(in_turn, faults, strict=True) if not fault]
    remarks = [*problems, *_statements(release, catalogue, questions, sound)]
    problems = list(dict.fromkeys(one for one in remarks if isinstance(one, Problem)))
    keys = summary.count_keys(sound)
    return Verification(
        ok=not problems,
        files=len(release.manifest.files),
        questions=len(questions),
        recomputed=keys["computed"],
        model_written=keys["model_written"],
        disputed=keys["disputed"],
        problems=tuple(problems),
        caveats=tuple(one.message for one in remarks if isinstance(one, Caveat)),
        checksum=release.checksum,
    )


def _statements(
    release: Release, catalogue: Catalogue, questions: Sequence[Question], sound: Sequence[Question]
) -> Iterator[Remark]:
    """`questions` are in the release's order. `sound` are those whose evidence gives their images and keys."""
    checks: dict[str, Callable[[], Iterable[Remark]]] = {
        "sets": partial(set_problems, questions, sound),
        "wording": partial(wording.wording_remarks, release, sound, catalogue),
        "sources": partial(sources.source_problems, release, sound),
        "reviews": partial(reviews.review_problems, release, questions),
        "totals": partial(totals.total_problems, release, questions),
        "errata": partial(files.errata_problems, release, questions),
        "gates": partial(gates.gate_remarks, release, questions),
        "card": partial(pages.card_problems, release),
        "report": partial(pages.report_problems, release, questions),
    }
    if len(sound) == len(questions):  # The solvers need keys and masks that can be read.
        checks["blind audit"] = partial(gates.blind_audit_remarks, release, questions, catalogue)
    for subject, check in checks.items():
        try:
            yield from check()
        except DamagedRelease as error:
            yield Problem(message=str(error))
        except Exception as error:  # What was edited can break any step of reading it.
            yield Problem(message=f"its {subject} cannot be checked ({type(error).__name__}: {error})")
