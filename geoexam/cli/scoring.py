"""`geoexam audit` and `score`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, Levels, command, locate_benchmark, show, table
from geoexam.cli.evaluation import BaseUrl, KeyVariable, eval, open_model

if TYPE_CHECKING:
    from geoexam.answers.items import Benchmark
    from geoexam.models import Model
    from geoexam.qc.audit import Audit
    from geoexam.qc.audit.solvers import Ask
    from geoexam.scoring.score import Comparison, ScoreDifference, Scores, Tally
    from geoexam.settings.scoring import ScoringSettings

_BENCHMARK = "A release's folder or version, or a benchmark in CHOICE, VLRS-Bench or VLMEvalKit form."
_FAULTS_SHOWN = 10


@command
def audit(
    name: Annotated[str, typer.Argument(metavar="PATH", help=_BENCHMARK)],
    out: Annotated[Path | None, typer.Option(help="Where to write the page; by default audit-NAME.html.")] = None,
    seed: Annotated[int, typer.Option(help="Of the random keys.")] = 0,
    model: Annotated[str | None, typer.Option(help="Also let this language model try the text alone.")] = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Find tasks that can be answered without their images, and faulty questions."""
    from geoexam.qc.audit import audit_benchmark
    from geoexam.qc.audit.page import page_path, write_page
    from geoexam.scoring.readers import read_benchmark

    source = locate_benchmark(name, folder)
    benchmark = read_benchmark(source)
    title = source.name if source.is_dir() else source.stem
    page = page_path(title, out)
    solver = open_model(folder, page.parent, model, base_url=base_url, api_key_env=api_key_env) if model else None
    result = audit_benchmark(benchmark, seed=seed, ask=_asker(solver, benchmark) if solver else None)
    write_page(result, title, page)
    content = {"form": benchmark.form, **result.model_dump(mode="json"), "page": str(page)}
    show(content, as_json, *_audit_lines(result), f"Open {page}")
    if not result.passed:
        raise typer.Exit(1)


def _asker(model: "Model", benchmark: "Benchmark") -> "Ask":
    """Asks every question at once, so that the audit, which asks one by one, finds the replies stored."""
    from geoexam.answers.items import blind_prompt_of
    from geoexam.models import Request

    asked = (item for item in benchmark.items if item.kind.family in ("choice", "rule") and item.has_key)
    prompts = set(map(blind_prompt_of, asked))
    model.ask_many(Request((prompt,)) for prompt in sorted(prompts))
    return lambda prompt: model.ask(Request((prompt,))).text


def _audit_lines(result: "Audit") -> list[str]:
    from geoexam.io.text import counted

    header = ["task", "format", "questions", "chance", "excess", "strongest solver", "p", ""]
    rows = [
        [
            one.task,
            one.format,
            one.questions,
            f"{one.chance:6.0%}",
            f"{one.excess:+6.0%}",
            one.best,
            f"{one.p_value:.4f}",
            "FLAGGED" * one.flagged,
        ]
        for one in result.tasks
    ]
    lines = [table(header, rows)]
    lines += [f"Not tried: {count:,} of {task}, for want of a usable key." for task, count in result.unsolved.items()]
    for kind, count in Counter(fault.kind for fault in result.lint).items():
        shown = [fault for fault in result.lint if fault.kind == kind][: _FAULTS_SHOWN if count <= _FAULTS_SHOWN else 1]
        lines.append(f"{kind.replace('_', ' ').capitalize()}: {count:,}{', such as' if len(shown) < count else ''}")
        lines += [f"  {' '.join(filter(None, (fault.task, fault.question)))}: {fault.detail}" for fault in shown]
    tasks = counted(len({one.task for one in result.tasks}), "task")
    found = f"{len(result.flagged)} of {tasks} flagged; {counted(len(result.lint), 'fault')}"
    return [*lines, f"{'OK' if result.passed else 'FAILED'}: {found} in {counted(result.questions, 'question')}."]


@command
def score(
    name: Annotated[str, typer.Argument(metavar="RELEASE", help=_BENCHMARK)],
    predictions: Annotated[Path, typer.Argument(help='JSON Lines of {"id", "response"}.')],
    split: Annotated[str | None, typer.Option(help="dev or test; by default both.")] = None,
    against: Annotated[Path | None, typer.Option(metavar="PREDICTIONS", help="Compare with another model.")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(help="Print by task and level (the default), dimension, group, format, city, sensor or split."),
    ] = None,
    box_scale: Annotated[str | None, typer.Option(help="auto, 1, 100, 1000 or pixels.")] = None,
    similarity_model: Annotated[str | None, typer.Option(help="A folder or hub name, for fill_blank.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
    level: Levels = None,
) -> None:
    """Score a model's replies."""
    from geoexam.answers.predictions import read_predictions
    from geoexam.errors import unknown
    from geoexam.scoring.readers import read_benchmark
    from geoexam.scoring.score import BREAKDOWNS
    from geoexam.scoring.score import score as run_score

    for field in set(by or ()) - BREAKDOWNS.keys():
        raise unknown("breakdown", field, BREAKDOWNS, f"Choose from: {', '.join(BREAKDOWNS)}.")
    settings = _settings(folder, box_scale=box_scale, similarity_model=similarity_model)
    benchmark = read_benchmark(locate_benchmark(name, folder))
    other = read_predictions(against) if against else None
    result = run_score(benchmark, read_predictions(predictions), settings, split=split, level=level, against=other)
    tables = [
        _tallies(field, getattr(result, BREAKDOWNS[field]))
        for field in by or ["task", *["level"] * bool(result.levels)]
    ]
    compared = _comparison_lines(result.comparison) if result.comparison else []
    show(result, as_json, *tables, *_score_lines(result), *compared)


def _tallies(field: str, tallies: dict[str, "Tally"]) -> str:
    rows = [
        [
            name,
            one.questions,
            f"{one.score:6.1%}",
            "{:6.1%} to {:6.1%}".format(*one.interval),
            "" if one.set_accuracy is None else f"{one.set_accuracy:10.1%}",
            one.unparsed,
            one.missing,
        ]
        for name, one in tallies.items()
    ]
    return table([field, "questions", " score", "95% interval", "sets right", "unparsed", "missing"], rows) + "\n"


def _score_lines(result: "Scores") -> list[str]:
    from geoexam.io.text import counted

    low, high = result.interval
    lines = [
        f"Overall {result.overall:.1%} ({low:.1%} to {high:.1%}): {round(result.points, 2):,g} of {result.questions:,}."
    ]
    if result.set_accuracy is not None:
        lines.append(f"Every sibling is right in {result.set_accuracy:.1%} of {counted(result.sets, 'set')}.")
    if result.box_iou is not None:
        lines.append(f"Mean box IoU {result.box_iou:.3f}, at box scale {result.settings.box_scale}.")
    if result.mask_iou is not None:
        lines.append(f"Mean mask IoU {result.mask_iou:.3f}.")
    lines.append(f"{result.unparsed:,} unparsed and {result.missing:,} missing, which score 0.")
    if result.outages:
        lines.append(
            f"Outages account for {result.outages:,} of the missing. Ask those again before you report this score."
        )
    if result.missing and result.score_of_replied is not None:
        lines.append(f"On the {result.questions - result.missing:,} with a reply: {result.score_of_replied:.1%}.")
    if result.unknown_ids:
        lines.append(f"Ignored {counted(result.unknown_ids, 'prediction')} whose id is not in the benchmark.")
    return lines


def _comparison_lines(comparison: "Comparison") -> list[str]:
    def row(name: str, one: "ScoreDifference") -> list[object]:
        interval = "{:+7.1%} to {:+7.1%}".format(*one.interval)
        return [name, one.questions, f"{one.difference:+10.1%}", interval, f"{one.p_value:.4f}", one.better, one.worse]

    rows = [*(row(name, one) for name, one in comparison.tasks.items()), row("overall", comparison)]
    return [
        f"\nLess the other model, on the questions that both replied to ({comparison.left_out:,} left out):",
        table(["task", "questions", "difference", "95% interval", "p", "better", "worse"], rows),
    ]


def _settings(folder: Path, **given: Any) -> "ScoringSettings":
    """The workspace's, if the command is run in one, under those that are given."""
    from pydantic import ValidationError

    from geoexam.errors import InputError, explain
    from geoexam.settings.scoring import ScoringSettings
    from geoexam.workspace import SETTINGS_FILE, open_workspace

    values: dict[str, Any] = {}
    if folder != HERE or (folder / SETTINGS_FILE).is_file():
        workspace = open_workspace(folder)
        values = workspace.settings.scoring.model_dump()
        if (model := workspace.root / values["similarity_model"]).is_dir():
            values["similarity_model"] = str(model)
    try:
        return ScoringSettings.model_validate(
            values | {key: value for key, value in given.items() if value is not None}
        )
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct that option.") from None


COMMANDS: list[Command] = [audit, eval, score]
