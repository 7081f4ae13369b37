"""`geoexam leakage`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Folder, command, new_app, next_step, show, table

app = new_app("Compare questions with training sets.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="What the card calls the training set.")]


@app.command()
@command
def add(
    name: Name,
    path: Annotated[
        Path, typer.Argument(help="Images, an archive, vectors, GeoParquet, STAC or published footprints.")
    ],
    footprints_only: Annotated[bool, typer.Option("--footprints-only", help="Do not index pixels.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the set of that name.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Register a training set's images or footprints."""
    from geoexam.io.text import counted
    from geoexam.qc.leakage.register import add_training_set
    from geoexam.workspace import open_workspace

    made = add_training_set(open_workspace(folder), name, path, footprints_only=footprints_only, replace=replace)
    notes = [
        *(f"{counted(number, 'footprint')} read as {layout}" for layout, number in made.footprints.items()),
        *(
            [f"{counted(made.undated_footprints, 'footprint')} undated: any date matches"]
            if made.undated_footprints
            else []
        ),
        *([f"{counted(made.plain_images, 'image')} too plain to match"] if made.plain_images else []),
        *([f"{counted(made.unread_files, 'file')} could not be read"] if made.unread_files else []),
    ]
    lines = [f"Registered {made.name}: {made.contents}.", *(f"  {note}." for note in notes)]
    show(made, as_json, *lines, next_step("leakage check", folder))


@app.command("list")
@command
def list_sets(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Show the registered training sets."""
    from geoexam.qc.leakage.training_sets import list_training_sets
    from geoexam.workspace import open_workspace

    sets = list_training_sets(open_workspace(folder))
    rows = [(one.name, one.images, sum(one.footprints.values()), one.unread_files) for one in sets]
    empty = "No training set is registered. `geoexam leakage add NAME PATH` adds one."
    show(sets, as_json, table(("Training set", "Images", "Footprints", "Unread files"), rows) if sets else empty)


@app.command()
@command
def remove(name: Name, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Forget a training set. Its own files are not touched."""
    from geoexam.qc.leakage.training_sets import remove_training_set
    from geoexam.workspace import open_workspace

    remove_training_set(open_workspace(folder), name)
    show({"removed": name}, as_json, f"Removed {name}.")


@app.command()
@command
def check(
    release: Annotated[str | None, typer.Argument(help="A version or a folder; by default, all that is built.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Compare with the training sets. Exits with 1 if anything matches."""
    from geoexam.flows.engine import run_step
    from geoexam.io.text import counted
    from geoexam.release.folder import open_release
    from geoexam.release.leakage_check import check_leakage
    from geoexam.workspace import open_workspace

    workspace, named = open_workspace(folder), open_release(release, folder) if release else None
    result = run_step(
        workspace, lambda: check_leakage(workspace, named), "leakage_flow", release=named and str(named.folder)
    )
    counts = Counter((match.training_set or "", match.by, match.city) for match in result.matches)
    rows = [(*kind, number) for kind, number in sorted(counts.items())]
    outcome = " The next release leaves them out, with their siblings." if rows else ""
    show(
        result.model_dump(mode="json"),
        as_json,
        *([table(("Training set", "By", "City", "Matches"), rows)] if rows else []),
        f"{result.matched:,} of {counted(result.questions, 'question')} match.{outcome}",
        *(
            [f"Not checkable by pixels, being too plain: {counted(result.not_checkable, 'chip')}."]
            if result.not_checkable
            else []
        ),
        *[f"Sharing only ground, and kept: {counted(result.only_shared, 'wide view')}."] * bool(result.only_shared),
        f"Open {result.page}",
    )
    if rows:
        raise typer.Exit(1)
