"""`geoexam review` and `withdraw`."""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, command, new_app, next_step, show, table

if TYPE_CHECKING:
    from geoexam.review.status import Status
    from geoexam.review.verdicts.error_rates import Rate
    from geoexam.review.verdicts.figures import ReviewFigures

app = new_app("Have experts review questions in Label Studio.")
Url = Annotated[str, typer.Option(help="An existing Label Studio. Its token is read from LABEL_STUDIO_API_KEY.")]
_MOST_IDS = 20
_STANDINGS = ("accepted", "sampled", "pending", "awaiting_sample", "disputed", "corrected", "rejected", "withdrawn")


@app.command()
@command
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default the last one used, or 8080.")] = None,
    public_url: Annotated[str, typer.Option(help="The address of a proxy that lets remote colleagues in.")] = "",
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Install and run this workspace's Label Studio, until Ctrl+C."""
    from geoexam.errors import GeoexamError
    from geoexam.review.studio import server
    from geoexam.review.studio.client import connect
    from geoexam.workspace import open_workspace

    workspace = open_workspace(folder)
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        with server.serve(workspace, port, public_url) as (access, process):
            url = public_url.rstrip("/") or access.url
            with connect(workspace, own=True) as studio:
                invitation = url + studio.invitation()
            show(
                {"url": url, "local_url": access.url, "invitation": invitation, **access.model_dump()},
                as_json,
                f"Label Studio is at {url}"
                + (f", once your proxy passes that on to {access.url}" if public_url else ""),
                f"Log in as {access.email} with the password {access.password}",
                f"Each reviewer makes an account at {invitation}",
                "Leave this running; Ctrl+C stops it.",
                next_step("review push", folder),
            )
            sys.stdout.flush()
            process.wait()
            raise GeoexamError(f"Label Studio has stopped. {server.home_of(workspace) / 'server.log'} may say why.")
    except KeyboardInterrupt:
        print("Stopped. Annotations are kept.", file=sys.stderr)


@app.command()
@command
def push(
    city: Annotated[list[str] | None, typer.Option(help="Only this city. May be repeated.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task. May be repeated.")] = None,
    url: Url = "",
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Send the questions that await review. Pushing twice adds nothing."""
    from pydantic import SecretStr

    from geoexam.builders.catalogue import load_catalogue
    from geoexam.cities import find_city
    from geoexam.flows.engine import run_step
    from geoexam.io.text import counted
    from geoexam.review.studio.push import push as run_push
    from geoexam.workspace import open_workspace

    workspace = open_workspace(folder)
    tasks = [one.name for one in load_catalogue(workspace.root).pick(task)] if task else []
    cities = [find_city(workspace, name).id for name in city or ()]
    plainly = partial(run_push, workspace, url, cities, tasks)
    result = run_step(workspace, plainly, "push_flow", cities=cities, tasks=tasks, url=SecretStr(url))
    show(
        result,
        as_json,
        f"Sent {counted(result.added, 'question')}; {result.already_there:,} that await review were there already.",
        *([f"Sent {counted(result.accounts, 'account')} to write."] if result.accounts else []),
        *([f"Removed {counted(result.removed, 'unanswered task')} that no release needs."] if result.removed else []),
        f"Reviewers open each project at {result.url}, lowest number first, and press Label All Tasks.",
        next_step("review pull", folder),
    )


@app.command()
@command
def pull(url: Url = "", folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Store the reviewers' verdicts, and apply the corrections that they agree on."""
    from pydantic import SecretStr

    from geoexam.flows.engine import run_step
    from geoexam.io.text import counted
    from geoexam.review.studio.pull import pull as run_pull
    from geoexam.workspace import open_workspace

    workspace = open_workspace(folder)
    result = run_step(workspace, partial(run_pull, workspace, url), "pull_flow", url=SecretStr(url))
    settled = result.settled
    show(
        result,
        as_json,
        f"Stored {counted(result.verdicts, 'new verdict')}; {result.skipped:,} skipped, {result.deleted:,} deleted.",
        *([f"Stored {counted(result.accounts, 'account')}, for the next `geoexam build`."] if result.accounts else []),
        *(f"{id}: an annotation does not count, since {problem}." for id, problem in result.invalid.items()),
        *(f"{id}: {how}." for id, how in result.reread.items()),
        *(f"{id}: corrected." for id in settled.corrected),
        *_left_out_lines(settled.left_out),
        *(f"{id}: rejected, since its correction fails the check {check}." for id, check in settled.refused.items()),
        *(f"{id}: reopened, since it rests on a corrected fact." for id in settled.reopened),
        next_step("review status", folder),
    )


@app.command()
@command
def status(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Show progress, agreement and error rates, as of the last pull."""
    from geoexam.review.status import status as read_status
    from geoexam.workspace import open_workspace

    result = read_status(open_workspace(folder))
    rates = result.figures.error_rates if result.figures else {}
    rows = [
        [task, *(counts.get(name, 0) for name in _STANDINGS), _rate(rates.get(task))]
        for task, counts in result.tasks.items()
    ]
    show(
        result,
        as_json,
        table(["task", *(name.replace("_", " ") for name in _STANDINGS), "error rate (95%)"], rows),
        *(_figure_lines(result.figures) if result.figures else []),
        *(
            f"{name}: " + ", ".join(f"{what} {value}" for what, value in work.items())
            for name, work in result.reviewers.items()
        ),
        *_lines_for_the_lead(result),
        f"A final release would now hold {result.releasable:,} of {result.questions:,} questions.",
        next_step("release VERSION" if result.releasable == result.questions else "review push", folder),
    )


def _left_out_lines(left_out: dict[str, tuple[str, ...]]) -> list[str]:
    return [
        f"{id}: its correction is adopted, but no spare makes its set whole, so the set leaves the release: "
        f"{', '.join(siblings)}."
        for id, siblings in left_out.items()
    ]


def _lines_for_the_lead(status: "Status") -> list[str]:
    from geoexam.io.text import counted
    from geoexam.review.verdicts.entries import FLAG_NAMES

    figures, flagged = status.figures, status.flagged
    listed = {
        "Corrected": status.corrected,
        "Objected to, and not yet settled": figures.objected if figures else None,
        **{f"Flagged as {FLAG_NAMES[flag]} ({flag.replace('_', ' ')})": ids for flag, ids in flagged.items()},
    }
    pace = f"{counted(status.verdicts_due, 'verdict')} to go."
    if status.seconds_per_verdict:
        pace += f" At {status.seconds_per_verdict:.0f} s a verdict, {status.hours_left:,.1f} hours of work remain."
    return [
        *(f"{title}: {_some(ids)}." for title, ids in listed.items() if ids),
        *_left_out_lines(status.left_out),
        *(f"{id}: its correction fails the check {check}." for id, check in status.refused_corrections.items()),
        pace,
    ]


def _some(ids: tuple[str, ...]) -> str:
    more = len(ids) - _MOST_IDS
    return ", ".join(ids[:_MOST_IDS]) + (f" and {more:,} more, which --json lists" if more > 0 else "")


def _rate(rate: "Rate | None") -> str:
    return f"{rate.rate:.1%} ({rate.low:.1%} to {rate.high:.1%}) of {rate.reviewed:,}" if rate else "not measured"


def _figure_lines(figures: "ReviewFigures") -> list[str]:
    verdicts, answers = (
        "not defined" if one is None else f"{one:.2f}" for one in (figures.agreement, figures.answer_agreement)
    )
    return [
        f"Error rate: {_rate(figures.error_rate)}.",
        f"Agreement (Krippendorff's alpha): {verdicts} on verdicts, {answers} on answers.",
        *(
            []
            if figures.blind_accuracy is None
            else [f"Reviewers' own answers were the key {figures.blind_accuracy:.1%} of the time."]
        ),
    ]


@app.command()
@command
def reopen(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Questions' ids, or their first characters.")],
    reason: Annotated[str, typer.Option(help="Shown to reviewers, and published in the errata.")] = "",
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Set the verdicts on questions aside, and have them reviewed again."""
    from geoexam.review.retracting import reopen as run_reopen
    from geoexam.workspace import open_workspace

    reopened = run_reopen(open_workspace(folder), ids, reason)
    show({"reopened": reopened}, as_json, f"Reopened {', '.join(reopened)}.", next_step("review push", folder))


@app.command()
@command
def suspects(
    board: Annotated[Path, typer.Argument(metavar="LEADERBOARD", help="The folder that `leaderboard` wrote.")],
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Reopen the questions whose keys a leaderboard doubts, each once."""
    from geoexam.io.text import counted
    from geoexam.review.retracting import reopen_suspects
    from geoexam.scoring.leaderboard.files import read_suspects
    from geoexam.workspace import open_workspace

    ids = read_suspects(board.expanduser())
    reopened = reopen_suspects(open_workspace(folder), ids)
    done = f"Reopened {counted(len(reopened), 'question')}; {len(set(ids) - set(reopened)):,} had been reopened before."
    show({"reopened": reopened}, as_json, done, next_step("review push" if reopened else "review status", folder))


@command
def withdraw(
    names: Annotated[list[str], typer.Argument(metavar="ID_OR_IMAGE...", help="Questions' ids, or images' paths.")],
    reason: Annotated[str, typer.Option(help="Published in the errata.")],
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Keep a question, or an image and all that shows its ground, out of every later release."""
    from geoexam.io.text import counted
    from geoexam.review.retracting import withdraw as run_withdraw
    from geoexam.workspace import open_workspace

    result = run_withdraw(open_workspace(folder), names, reason)
    holding = f"Releases are never changed: {', '.join(result.releases)} must be replaced by a patch release."
    show(
        result,
        as_json,
        f"Withdrew {counted(len(result.questions), 'question')}: {', '.join(result.questions)}.",
        *([holding] if result.releases else []),
        next_step("review status", folder),
    )


COMMANDS: list[Command] = [withdraw]
