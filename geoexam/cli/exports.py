"""`geoexam export`."""

from pathlib import Path
from typing import Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, Levels, command, show
from geoexam.cli.releases import ReleaseName


@command
def export(
    name: ReleaseName,
    format: Annotated[str, typer.Option(help="choice, vlrs, vlmevalkit, lmms-eval, inspect, hf, stac or rebuild.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    hold_back: Annotated[
        bool, typer.Option("--hold-back", help="Leave out the test split's keys, and what gives them away.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
    level: Levels = None,
) -> None:
    """Write a release in another tool's layout."""
    from geoexam.release.export import export as run_export
    from geoexam.release.folder import open_release

    done = run_export(open_release(name, folder), format, out, hold_back=hold_back, level=level, workspace_root=folder)
    show(done, as_json, f"Wrote {done.questions:,} questions to {done.out}", *(f"Note: {note}" for note in done.notes))


COMMANDS: list[Command] = [export]
