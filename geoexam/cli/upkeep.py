"""`geoexam clean`."""

from typing import Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, command, show


@command
def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how much it would free.")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also what a provider or a model might not give the same again.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Free what can be made again. Sources, reviews, model replies and releases stay."""
    from geoexam.flows import cleaning
    from geoexam.workspace import open_workspace

    freed, kept = cleaning.clean(open_workspace(folder), dry_run, everything)
    lines = [f"{'Would free' if dry_run else 'Freed'} {sum(freed.values()) / 1e6:,.1f} MB.", *_sizes(freed)]
    if kept:
        lines += ["Kept what a provider or a model might not give the same again. --all frees it too.", *_sizes(kept)]
    show({"bytes": sum(freed.values()), "parts": freed, "kept": kept}, as_json, *lines)


def _sizes(parts: dict[str, int]) -> list[str]:
    return [f"  {name}: {size / 1e6:,.1f} MB" for name, size in parts.items()]


COMMANDS: list[Command] = [clean]
