"""`geoexam leaderboard` and `sit`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, Levels, command, locate_benchmark, next_step, show, table
from geoexam.cli.marking import BENCHMARK, BoxOrders, BoxScales, SimilarityModel, Split, names_of, settings_by_model

if TYPE_CHECKING:
    from geoexam.scoring.leaderboard.results import Leaderboard


@command
def leaderboard(
    name: Annotated[str, typer.Argument(metavar="RELEASE", help=BENCHMARK)],
    predictions: Annotated[list[Path], typer.Argument(help="A file for each model, which is named by its stem.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or that of an earlier leaderboard.")],
    human: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A person's answers, from `sit`; may be repeated.")
    ] = None,
    common: Annotated[bool, typer.Option("--common", help="Only the questions that every model replied to.")] = False,
    split: Split = None,
    level: Levels = None,
    box_scale: BoxScales = None,
    box_order: BoxOrders = None,
    similarity_model: SimilarityModel = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Compare models: a page, tables and figures, and the keys that look wrong."""
    from geoexam.answers.predictions import read_predictions
    from geoexam.io.text import counted
    from geoexam.scoring.leaderboard.ranking import leaderboard as rank
    from geoexam.scoring.pages import PAGE
    from geoexam.scoring.readers import read_benchmark

    benchmark, people = read_benchmark(locate_benchmark(name, folder)), human or []
    names = names_of([*predictions, *people])
    # A pattern such as *.jsonl takes in the people's files too.
    models = {names[file]: read_predictions(file) for file in predictions if file not in people}
    settings = settings_by_model(folder, models, similarity_model, box_scale=box_scale, box_order=box_order)
    board = rank(
        benchmark,
        models,
        next(iter(settings.values()), None),
        out=out,
        split=split,
        level=level,
        humans={names[file]: read_predictions(file) for file in people},
        common=common,
        settings_of=settings,
    )
    lines = [_ranking(board), "", *_findings(board), f"Open {out / PAGE}"]
    if board.suspects:
        lines.insert(-1, f"Able models agree on another answer to {counted(len(board.suspects), 'question')}.")
        lines += [next_step(f"review suspects {shlex.quote(str(out))}", folder)] * (benchmark.form == "release")
    show(board, as_json, *lines)


def _ranking(board: "Leaderboard") -> str:
    rows: list[list[object]] = [
        [
            one.rank or "",
            one.name,
            one.questions,
            f"{one.score:6.1%}",
            "{:6.1%} to {:6.1%}".format(*one.interval),
            f"{one.macro:6.1%}",
            "" if one.set_accuracy is None else f"{one.set_accuracy:10.1%}",
            one.unparsed,
            one.missing,
        ]
        for one in board.entrants
    ]
    first = board.models[0]
    rows.append(["", "Chance", "", f"{first.chance:6.1%}", "", f"{first.macro_chance:6.1%}", "", "", ""])
    return table(
        ["rank", "model", "questions", " micro", "95% interval", " macro", "sets right", "unparsed", "missing"], rows
    )


def _findings(board: "Leaderboard") -> list[str]:
    real, pairs = sum(lead.is_real for lead in board.differences), len(board.differences)
    lines = [f"Real differences: {real:,} of {pairs:,}, corrected for their number."] * bool(pairs)
    lines += [
        f"From {step.easier} to {step.harder}, scores drop by {step.drop:.1%} "
        + "({:.1%} to {:.1%}): ".format(*step.interval)
        + {"holds": "the levels hold.", "reversed": "the levels are reversed.", "unclear": "too close to tell."}[
            step.verdict
        ]
        for step in board.level_steps
    ]
    return [*lines, *(f"Note: {note}" for note in board.notes)]


@command
def sit(
    name: Annotated[str, typer.Argument(metavar="RELEASE", help=BENCHMARK)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    sample: Annotated[int, typer.Option(min=1, help="The most questions to ask.")] = 100,
    seed: Annotated[int, typer.Option(help="Another number draws another sample, for another person.")] = 0,
    split: Split = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task; may be repeated.")] = None,
    level: Levels = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write a page without keys, on which a person answers a sample and saves predictions."""
    from geoexam.io.text import counted
    from geoexam.scoring.readers import read_benchmark
    from geoexam.scoring.sitting import sit as write_paper

    benchmark = read_benchmark(locate_benchmark(name, folder))
    paper = write_paper(benchmark, out, sample=sample, seed=seed, split=split, level=level, tasks=task or ())
    show(
        paper,
        as_json,
        f"Wrote {counted(paper.questions, 'question')}, one of a set. To answer them, open {paper.page}",
        next_step(f"leaderboard {shlex.quote(name)} PREDICTIONS... --human SAVED.jsonl --out DIR", folder),
    )


COMMANDS: list[Command] = [leaderboard, sit]
