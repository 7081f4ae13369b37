"""`geoexam release`, `verify`, `trace` and `diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, Levels, command, next_step, show

if TYPE_CHECKING:
    from geoexam.builders.catalogue import Catalogue
    from geoexam.release.folder import Release

ReleaseName = Annotated[str, typer.Argument(metavar="RELEASE", help="A release's folder, or its version.")]
_PROBLEMS_SHOWN = 200


@command
def release(
    version: Annotated[str, typer.Argument(help="Such as 1.0.0.")],
    draft: Annotated[bool, typer.Option("--draft", help="Admit unreviewed questions, marked so.")] = False,
    previous: Annotated[
        str | None, typer.Option("--from", metavar="OLD", help="Keep this release's questions.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ignore earlier releases.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
    level: Levels = None,
) -> None:
    """Write releases/VERSION from the cities built so far."""
    from geoexam.flows.engine import run_step
    from geoexam.flows.releasing import cut_release
    from geoexam.workspace import open_workspace

    workspace = open_workspace(folder)
    options: dict[str, Any] = {"version": version, "draft": draft, "previous": previous, "fresh": fresh, "level": level}
    made = run_step(workspace, lambda: cut_release(workspace, **options), "release_flow", **options)
    summary, lines = describe(made)
    show(summary, as_json, *lines, next_step(f"verify {version}", folder))


def describe(made: "Release") -> tuple[dict[str, Any], list[str]]:
    manifest, counts = made.manifest, made.manifest.counts
    splits = ", ".join(f"{number:,} {split}" for split, number in counts.splits.items())
    waiting = sum(funnel.dropped.get("not_reviewed", 0) for funnel in manifest.funnel.values())
    lines = [
        f"{'Draft release' if manifest.draft else 'Release'} {manifest.version}: {counts.questions:,} questions "
        f"({splits}) in {counts.sets:,} sets, over {len(counts.tasks)} tasks.",
        *([f"  Levels: {', '.join(f'{n:,} {level}' for level, n in counts.levels.items())}."] if counts.levels else []),
        *(
            f"  {name.replace('_', ' ')}: {gate.detail}"
            for name, gate in manifest.gates.items()
            if name == "leakage" or not gate.passed
        ),
        *(
            f"  Warning: {gate.warning} docs/changes.md says how to replace them."
            for gate in manifest.gates.values()
            if gate.warning
        ),
        *([f"  {waiting:,} more are in sets that await review."] if waiting else []),
        *(
            [f"  {len(manifest.shortfalls)} tasks are short of their quota; the report says why."]
            if manifest.shortfalls
            else []
        ),
        *([] if manifest.draft else [f"  Publish its checksum, the SHA-256 of manifest.json: {made.checksum}"]),
        f"Open {made.folder / 'report.html'}",
    ]
    return {
        "release": str(made.folder),
        "checksum": made.checksum,
        **manifest.model_dump(mode="json", exclude={"files"}),
    }, lines


@command
def verify(name: ReleaseName, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Compute each answer again, and check all that a release states against the rest of it."""
    from geoexam.release.folder import open_release
    from geoexam.release.verify import verify as run_verify

    result = run_verify(open_release(name, folder), _catalogue(folder))
    problems = sorted(result.problems, key=lambda problem: problem.question is None)
    lines = [f"{problem.question or 'release'}: {problem.message}" for problem in problems[:_PROBLEMS_SHOWN]]
    verdict = "OK" if result.ok else f"FAILED with {len(problems):,} problems"
    totals = f"{result.files:,} files; {result.recomputed:,} of {result.questions:,} answers follow from their evidence"
    if written := result.model_written + result.disputed:
        totals += (
            f"; {written:,} are a model's word, which cannot be checked, and {result.disputed:,} of those disputed"
        )
    lines += [f"Note: {caveat}" for caveat in result.caveats]
    if result.ok:
        lines.append(f"SHA-256 of manifest.json, to compare with the published one: {result.checksum}")
    show(result, as_json, *lines, f"{verdict}: {totals}.")
    if not result.ok:
        raise typer.Exit(1)


@command
def trace(
    question_id: Annotated[str, typer.Argument(metavar="ID", help="A question's id, or its first characters.")],
    name: Annotated[str | None, typer.Option("--release", help="By default, the latest that has the question.")] = None,
    html: Annotated[bool, typer.Option("--html", help="Also write a page with pictures.")] = False,
    out: Annotated[Path | None, typer.Option(help="Where to write the page; by default trace-ID.html.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show one question's whole history."""
    from geoexam.release import trace as tracing
    from geoexam.release.folder import open_release
    from geoexam.release.pages.report import key_text, provenance_lines

    source = open_release(name, folder) if name else tracing.latest_with(question_id, folder)
    result = tracing.trace(source, question_id, _catalogue(folder))
    question = result.question
    facts = [
        ("Question", question.question),
        *([("Options", " | ".join(question.options))] if question.options else []),
        ("Key", key_text(question)),
        *([("Explanation", " ".join(question.explanation))] if question.explanation else []),
        *([("Level", question.level)] if question.level else []),
        ("Images", ", ".join(str(source.folder / image) for image in question.images)),
        ("Siblings", ", ".join(result.siblings) or "none"),
        *provenance_lines(question),
        ("Checked", result.fault or tracing.CHECKED[result.key]),
    ]
    page = None
    if html or out:
        # A page left inside a release would fail its verification.
        home = source.folder.parent if Path.cwd().is_relative_to(source.folder) else Path.cwd()
        page = tracing.write_trace_page(
            source, question.id, out or home / f"trace-{question.id}.html", _catalogue(folder)
        )
        facts.append(("Page", str(page)))
    title = f"{question.id}: {question.task}, {question.city}, {question.split}; release {result.release}"
    content = {"id": question.id, **result.model_dump(mode="json"), "html": str(page) if page else None}
    show(content, as_json, title, *(f"{heading + ':':13}{line}" for heading, line in facts))
    if result.fault:
        raise typer.Exit(1)


@command
def diff(
    old: Annotated[str, typer.Argument(help="A release's folder, or its version.")],
    new: Annotated[str, typer.Argument(help="The same.")],
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """List the questions that were added, removed or changed between two releases, and why."""
    from geoexam.release.diff import diff as compare
    from geoexam.release.folder import open_release

    result = compare(open_release(old, folder), open_release(new, folder))
    kinds = {"removed": result.removed, "changed": result.changed, "added": result.added}
    lines = [
        f"{kind:8}{' -> '.join(dict.fromkeys(filter(None, (one.old, one.new))))} ({one.task}): {one.reason}"
        for kind, changes in kinds.items()
        for one in changes
    ]
    totals = ", ".join(f"{len(changes):,} {kind}" for kind, changes in kinds.items())
    show(result, as_json, *lines, f"{result.old} to {result.new}: {totals}, {result.unchanged:,} unchanged.")


def _catalogue(folder: Path) -> "Catalogue":
    """With the workspace's own tasks, if the command is run in one. A release's folder is never run."""
    from geoexam.builders.catalogue import answering_catalogue
    from geoexam.release.manifest import MANIFEST
    from geoexam.workspace import SETTINGS_FILE

    is_workspace = (folder / SETTINGS_FILE).is_file() and not (folder / MANIFEST).exists()
    return answering_catalogue(folder.resolve() if is_workspace else None)


COMMANDS: list[Command] = [release, verify, trace, diff]
