"""The `geoexam` command. Commands import their work late, so that `--help` is quick."""

from typing import Annotated

import typer

from geoexam.cli import building, cities, exports, leaderboard, leakage, releases, review, scoring, sources, upkeep
from geoexam.cli.common import new_app, outlive_readers
from geoexam.io.memory import collect_seldom

app = new_app("Build traceable exams for vision-language models from satellite and aerial imagery.")
for _module in (building, review, releases, exports, scoring, leaderboard, upkeep):
    for _command in _module.COMMANDS:
        app.command()(_command)
app.add_typer(cities.app, name="cities")
app.add_typer(sources.app, name="sources")
app.add_typer(review.app, name="review")
app.add_typer(leakage.app, name="leakage")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"geoexam {version('geoexam')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    collect_seldom()
    outlive_readers()
    app(prog_name="geoexam")
