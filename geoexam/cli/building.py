"""`geoexam demo`, `init`, `tasks`, `build` and `doctor`."""

import os
import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, command, next_step, show, table

if TYPE_CHECKING:
    from geoexam.flows.dry_run import Plan
    from geoexam.flows.outcomes import BuildResult, FailedSource
    from geoexam.review.verdicts.figures import ReviewCosts

Target = Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The folder to make it in.")]


@command
def demo(target: Target = None, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Build a draft release from the bundled sample, offline."""
    from geoexam.flows.engine import prepare_for_prefect

    folder = folder / (target or ("demo" if folder == HERE else ""))
    if os.environ.get("GEOEXAM_ENGINE") != "inline" and not any(folder.glob("releases/[!.]*")):
        prepare_for_prefect()  # Adding the sample hides the server's start.
    from geoexam.cli.releases import describe
    from geoexam.demo import run_demo

    workspace, result, release = run_demo(folder)
    summary, lines = describe(release)
    check = f"Next: geoexam verify {shlex.quote(str(release.folder))}"
    show({**summary, "workspace": str(workspace.root)}, as_json, *_summary(result), "", *lines, check)


@command
def init(
    target: Target = None,
    export: Annotated[Path | None, typer.Option("--from", metavar="EXPORT", help="A `rebuild` export.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make a workspace with the default settings and cities, or one that makes a release again."""
    from geoexam.cities import list_cities
    from geoexam.workspace import init_workspace

    home = folder / (target or "")
    if export:
        _init_from(export, home, as_json)
        return
    workspace = init_workspace(home)
    cities = len(list_cities(workspace))
    made = f"Made the workspace {workspace.root}, with {cities} cities. Its settings are in geoexam.toml."
    show({"workspace": str(workspace.root), "cities": cities}, as_json, made, next_step("cities list", home))


def _init_from(export: Path, home: Path, as_json: bool) -> None:
    from geoexam.cities import list_cities
    from geoexam.release.export.rebuild.opening import init_from

    opened = init_from(export, home)
    root, original = opened.workspace.root, opened.original
    result = {"workspace": str(root), "cities": len(list_cities(opened.workspace)), "version": original.version}
    show(
        result | {"draft": original.draft, "notes": opened.notes},
        as_json,
        f"Made the workspace {root}, for the {len(original.questions):,} questions of release {original.version}.",
        *(f"Note: {note}" for note in opened.notes),
        next_step("build --locked", home),
        next_step(f"release {original.version}{' --draft' * original.draft}", home),
    )


@command
def tasks(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """List every task, how many questions it is likely to give here, and what stands in the way."""
    from geoexam.flows.forecast import in_words
    from geoexam.flows.readiness import task_readiness
    from geoexam.io.text import counted
    from geoexam.workspace import open_workspace

    found = task_readiness(open_workspace(folder))
    rows = [
        (
            one.task,
            one.quota,
            counted(len(one.cities), "city", "cities") if one.cities else "no",
            counted(len(one.likely), "city", "cities") if one.likely else "",
            f"up to {one.most:,}" if one.questions is None else f"{one.questions:,}",
            one.missing or next((f"in {counted(n, 'city', 'cities')}: {why}" for why, n in one.obstacles.items()), ""),
        )
        for one in found
    ]
    total = f"A release would have {in_words([(one.questions, one.most) for one in found])}."
    show(
        {"tasks": found}, as_json, table(("task", "quota", "ready", "once fetched", "likely", "obstacle"), rows), total
    )


@command
def build(
    city: Annotated[list[str] | None, typer.Option(help="Only this city; may be repeated.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task; may be repeated.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would fetch and take.")] = False,
    locked: Annotated[bool, typer.Option("--locked", help="Use exactly the inputs in geoexam.lock.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Ask the providers again.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Fetch many cities without asking.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Fetch imagery, write questions and check them. What has not changed is reused."""
    from geoexam.flows import build as flow
    from geoexam.release.folder import version_key, versions_in
    from geoexam.workspace import open_workspace

    workspace = open_workspace(folder)
    names = [name for names in task or () for name in names.split(",")]
    if dry_run:
        plan = flow.dry_run(workspace, city or (), names, locked=locked, refresh=refresh)
        show(plan, as_json, *_plan_lines(plan))
        return
    ask = _ask if sys.stdin and sys.stdin.isatty() else None
    result = flow.build(workspace, city or (), names, locked=locked, refresh=refresh, yes=yes, ask=ask)
    major, minor, *_ = version_key(["0.0.0", *versions_in(workspace.releases)][-1])
    unfinished = [*result.failed, *result.incomplete]
    chosen = [word for one in unfinished for word in ("--city", one)] + ["--task", ",".join(names)] * bool(names)
    again = shlex.join(["build", *["--locked"] * locked, *["--refresh"] * refresh, *chosen])
    words = again if unfinished else f"release {major}.{minor + 1}.0 --draft" if result.questions else "tasks"
    show(result, as_json, *_summary(result), next_step(words, folder))
    if unfinished:
        raise typer.Exit(1)


@command
def doctor(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Make one small request of each configured service, and say what works."""
    from geoexam.flows.doctor import examine
    from geoexam.workspace import open_workspace

    found = examine(open_workspace(folder))
    rows = [(one.kind, one.service, "works" if one.works else "FAILED", one.detail) for one in found]
    verdict = f"{sum(one.works for one in found)} of {len(found)} services work."
    show({"services": found}, as_json, table(("kind", "service", "state", ""), rows), verdict)
    if not all(one.works for one in found):
        raise typer.Exit(1)


def _ask(estimate: str) -> bool:
    return typer.confirm(f"{estimate} Go on?", err=True)


def _plan_lines(plan: "Plan") -> list[str]:
    from geoexam.flows.dry_run import duration, size
    from geoexam.flows.forecast import in_words
    from geoexam.io.text import counted

    header = ("city", "scenes", "basis", "download", "disk", "model calls", "time", "tasks")
    rows = [
        (
            *(one.city, len(one.scenes), one.basis, size(one.download_bytes), size(one.disk_bytes)),
            *(one.model_calls, duration(one.seconds), len(one.tasks)),
        )
        for one in plan.cities
    ]
    yields = []
    for task, (likely, most) in plan.questions.items():
        obstacles = Counter(filter(None, (one.forecast[task].obstacle for one in plan.cities))).most_common(1)
        why = "".join(f"in {counted(count, 'city', 'cities')}: {words}" for words, count in obstacles)
        yields.append((task, f"up to {most:,}" if likely is None else f"{likely:,}", why))
    total = f"They would give {in_words(list(plan.questions.values()))}."
    tables = table(header, rows), "", table(("task", "likely", "obstacle"), yields), ""
    return [*tables, f"In all, {plan.in_words()}. {total} Nothing was fetched."]


def _summary(result: "BuildResult") -> list[str]:
    from geoexam.io.text import counted
    from geoexam.records import Funnel
    from geoexam.release.summary import main_reasons

    rows = []
    skipped: dict[str | None, list[str]] = {}
    for name, outcomes in result.by_task().items():
        if not (ran := [outcome for outcome in outcomes if not outcome.skipped]):
            skipped.setdefault(outcomes[-1].skipped, []).append(name)
            continue
        funnel = sum((outcome.funnel for outcome in outcomes), Funnel())
        note = f"dropped: {main_reasons(funnel)}"
        rows.append((name, funnel.kept, sum(one.sets for one in ran), sum(one.sets > 0 for one in ran), note))
    ran = [outcome for city in result.cities for outcome in city.tasks.values() if not outcome.skipped]
    reused = sum(outcome.funnel.kept for outcome in ran if outcome.reused)
    idle = [city for city in result.cities if city.tasks and all(outcome.skipped for outcome in city.tasks.values())]
    return [
        *([table(("task", "questions", "sets", "cities", ""), rows)] if rows else []),
        *(f"Skipped {', '.join(names)}:\n  {why}" for why, names in skipped.items()),
        f"{counted(result.questions, 'candidate question')}, {reused:,} of them reused from an earlier build.",
        *(_review_lines(result.reviews) if result.reviews else []),
        *([f"Skipped {counted(len(idle), 'city', 'cities')} with no data for these tasks."] if idle else []),
        *([_not_fetched(result.not_fetched)] if result.not_fetched else []),
        *(f"Note: {note}" for note in result.notes),
        *(f"Failed: {city.city}: {city.error}" for city in result.cities if city.error),
        *(line for city in result.cities for one in city.failed_sources for line in _source_lines(city.city, one)),
    ]


def _source_lines(city: str, failed: "FailedSource") -> list[str]:
    skipped = f" Skipped: {', '.join(failed.skipped)}." if failed.skipped else ""
    return [f"Incomplete: {city}: {failed.source} failed. {failed.cost}{skipped}", f"  {failed.error}"]


def _review_lines(costs: "ReviewCosts") -> list[str]:
    reopened, lost = (sum(map(len, by_cause.values())) for by_cause in (costs.reopened, costs.lost))
    causes = (
        f"  {len(ids):,} {what}: {cause.replace('_', ' ')} ({', '.join(ids[:3])}{', ...' * (len(ids) > 3)})"
        for what, by_cause in (("reopened", costs.reopened), ("lost", costs.lost))
        for cause, ids in by_cause.items()
    )
    return [f"Reviewed questions: {costs.kept:,} kept, {reopened:,} reopened, {lost:,} lost.", *causes]


def _not_fetched(cities: tuple[str, ...]) -> str:
    return (
        f"Left {len(cities)} cities that have no imagery yet. Fetch one with `--city {cities[0]}`, or all with `--yes`."
    )


COMMANDS: list[Command] = [demo, init, tasks, build, doctor]
