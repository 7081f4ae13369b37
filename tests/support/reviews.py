"""Records verdicts without a server. They are fixtures under plainly fake accounts, not reviews by people."""

from geoexam import open_workspace
from geoexam.review.queue import make_queue
from geoexam.review.verdicts.entries import Verdict, content_of
from geoexam.review.verdicts.ledger import append, read_ledger

ACCOUNTS = tuple(f"fixture-{name}@example.invalid" for name in ("one", "two", "three"))


def record(folder, questions, decision="accept", accounts=ACCOUNTS[:2], **more):
    """`more` are further fields of each verdict, such as `key` or `stem`."""
    workspace = open_workspace(folder)
    ledger = read_ledger(workspace)
    verdicts = [
        Verdict(
            source=f"fixture/{len(ledger.entries)}/{question.id}/{ACCOUNTS.index(account)}",
            question=question.id,
            content=content_of(question),
            round=ledger.rounds[question.id],
            reviewer=account,
            at="2030-01-01T00:00:00+00:00",
            decision=decision,
            **more,
        )
        for question in questions
        for account in accounts
    ]
    append(workspace, verdicts)


def waiting(folder):
    """The questions that `review push` would send, with samples drawn as it draws them."""
    return make_queue(open_workspace(folder)).questions


def accept_all(folder):
    """Accepts all that awaits review in a built workspace, so that a final release can be cut."""
    questions = waiting(folder)
    record(folder, questions)
    return questions
