"""`review pull`: appends to the ledger what reviewers have done since the last time."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from geoexam.builders.gpt_collaboration.accounts import add_text
from geoexam.errors import GeoexamError, InputError
from geoexam.records import Record
from geoexam.review.settling import Settled, settle
from geoexam.review.studio import accounts
from geoexam.review.studio.annotations import Invalid, time_of, verdict_of
from geoexam.review.studio.client import Project, Studio, connect
from geoexam.review.studio.pace import note_seconds
from geoexam.review.studio.screens import Ticket
from geoexam.review.verdicts.entries import VOTES, Author, Verdict, now
from geoexam.review.verdicts.ledger import Ledger, append, read_ledger
from geoexam.workspace import Workspace


class Pulled(Record):
    verdicts: int
    """New or edited."""
    skipped: int
    deleted: int
    invalid: dict[str, str]
    """What is wrong with an annotation, by the id of its question or account."""
    accounts: int
    settled: Settled = Settled()
    reread: dict[str, str] = {}
    """By question, how a change that could not be made counts instead."""


def pull(workspace: Workspace, url: str = "") -> Pulled:
    """Verdicts are stored first, and need nothing but the server. Corrections need the built questions."""
    with workspace.locked("review"):
        with connect(workspace, url) as studio:
            pulled = fetch(studio)
        try:
            return pulled.model_copy(update={"settled": settle(workspace)})
        except GeoexamError as error:
            raise GeoexamError(
                f"The verdicts are stored, but corrections have to wait for the next pull. {error}"
            ) from None


def fetch(studio: Studio) -> Pulled:
    workspace, names = studio.workspace, studio.accounts()
    new: list[Verdict] = []
    invalid: dict[str, str] = {}
    texts = 0
    seconds: dict[str, float] = {}
    ledger = read_ledger(workspace)
    for project in studio.projects().values():
        if project.name == accounts.PROJECT:
            texts += sum(_texts(studio, project, names, invalid))
        else:
            found = sorted(_changes(studio, project, names, ledger, seconds), key=lambda verdict: verdict.at)
            append(workspace, found)
            new += found
    note_seconds(workspace, seconds)
    decisions = Counter(verdict.decision for verdict in new)
    return Pulled(
        verdicts=decisions["accept"] + decisions["correct"] + decisions["reject"],
        skipped=decisions["skipped"],
        deleted=decisions["deleted"],
        invalid=invalid | {verdict.question: verdict.problem for verdict in new if verdict.decision == "invalid"},
        accounts=texts,
        reread={
            one.question: f"a change counts as {one.decision}ing the question, since {one.problem}"
            for one in new
            if one.problem and one.decision in VOTES
        },
    )


def _changes(
    studio: Studio, project: Project, names: Mapping[int, str], ledger: Ledger, seconds: dict[str, float]
) -> Iterator[Verdict]:
    """Deleting an annotation takes its verdict back. Deleting its task or project, as in tidying up, does not."""
    tasks, sources = set(), set()
    for task in studio.tasks(project, annotations=True):
        tasks.add(place := f"{project.origin}/{task['id']}")
        for annotation in task["annotations"]:
            sources.add(source := f"{place}/{annotation['id']}")
            known = ledger.verdicts.get(source)
            reviewer = known.reviewer if known else _account(annotation, names)
            verdict = verdict_of(annotation, Ticket.model_validate(task["meta"]["geoexam"]), source, reviewer)
            if verdict.decision in VOTES and annotation.get("lead_time"):
                seconds[source] = annotation["lead_time"]
            if known and known.answer is not None:  # An answer that is edited has seen the key.
                verdict = verdict.model_copy(update={"answer": known.answer, "matched": known.matched})
            if not known or verdict.model_copy(update={"at": known.at}) != known:
                yield verdict
    for source, known in ledger.verdicts.items():
        if source not in sources and source.rpartition("/")[0] in tasks and known.decision != "deleted":
            yield known.model_copy(update={"decision": "deleted", "at": now(), "problem": ""})


def _account(annotation: dict[str, Any], names: Mapping[int, str]) -> str:
    user = annotation["completed_by"]
    number = user["id"] if isinstance(user, dict) else user
    return names.get(number, f"former account {number}")


def _texts(studio: Studio, project: Project, names: Mapping[int, str], invalid: dict[str, str]) -> Iterator[bool]:
    """An account's author is published, so it is stored under its pseudonym."""
    workspace, pseudonyms = studio.workspace, read_ledger(studio.workspace).pseudonyms
    for task in studio.tasks(project, annotations=True):
        ticket = task["meta"]["geoexam"]
        for annotation in sorted((one for one in task["annotations"] if not one["was_cancelled"]), key=time_of)[-1:]:
            if (author := _account(annotation, names)) not in pseudonyms:
                append(workspace, [Author(reviewer=author)])
                pseudonyms = read_ledger(workspace).pseudonyms
            try:
                text = accounts.text_in(annotation, ticket["draft"])
                yield add_text(workspace, ticket["account"], pseudonyms[author], text, time_of(annotation))
            except (Invalid, InputError) as problem:
                invalid[ticket["account"]] = str(problem)
