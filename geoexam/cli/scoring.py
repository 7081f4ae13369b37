"""`geoexam audit` and `score`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Command, Folder, Levels, command, locate_benchmark, show, table
from geoexam.cli.evaluation import BaseUrl, KeyVariable, eval, open_model
from geoexam.cli.marking import BENCHMARK, BoxOrders, BoxScales, SimilarityModel, Split, names_of, settings_by_model

if TYPE_CHECKING:
    from geoexam.answers.items import Benchmark
    from geoexam.models import Model
    from geoexam.qc.audit import Audit
    from geoexam.qc.audit.solvers import Ask
    from geoexam.scoring.score import Comparison, ScoreDifference, Scores, Tally

_FAULTS_SHOWN = 10


@command
def audit(
    name: Annotated[str, typer.Argument(metavar="PATH", help=BENCHMARK)],
    out: Annotated[Path | None, typer.Option(help="Where to write the page; by default audit-NAME.html.")] = None,
    seed: Annotated[int, typer.Option(help="Of the random keys.")] = 0,
    model: Annotated[str | None, typer.Option(help="Also let this language model try the text alone.")] = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Find tasks that can be answered without their images or from a part of them, and faulty questions."""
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
            "FLAGGED" if one.flagged else "too small" * one.too_small,
        ]
        for one in result.tasks
    ]
    lines = [table(header, rows)]
    lines += [f"Not tried: {count:,} of {task}, for want of a usable key." for task, count in result.unsolved.items()]
    lines += [
        f"A thumbnail solves {counted(one.questions, 'question')} of {one.task} ({one.score:.0%}, against "
        f"{one.chance:.0%} by chance){', which are meant to be hard: FLAGGED' * (one.level == 'hard')}."
        for one in result.thumbnails
        if one.solved and one.level != "easy"
    ]
    if marked := result.flagged_for("marks"):
        lines.append(
            f"The marks give away answers in {', '.join(marked)}. Draw the same marks on all siblings. For geoexam's "
            "first object tasks, set `object_edition = 2` under [build], list them in `replace` under [benchmark], "
            "and build."
        )
    for kind, count in Counter(fault.kind for fault in result.lint).items():
        shown = [fault for fault in result.lint if fault.kind == kind][: _FAULTS_SHOWN if count <= _FAULTS_SHOWN else 1]
        lines.append(f"{kind.replace('_', ' ').capitalize()}: {count:,}{', such as' if len(shown) < count else ''}")
        lines += [f"  {' '.join(filter(None, (fault.task, fault.question)))}: {fault.detail}" for fault in shown]
    tasks = counted(len({one.task for one in result.tasks}), "task")
    found = f"{len(result.flagged)} of {tasks} flagged; {counted(len(result.lint), 'fault')}"
    return [*lines, f"{'OK' if result.passed else 'FAILED'}: {found} in {counted(result.questions, 'question')}."]


@command
def score(
    name: Annotated[str, typer.Argument(metavar="RELEASE", help=BENCHMARK)],
    predictions: Annotated[Path, typer.Argument(help='JSON Lines of {"id", "response"}.')],
    split: Split = None,
    against: Annotated[
        list[Path] | None, typer.Option(metavar="PREDICTIONS", help="Compare with another model; may be repeated.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            help="Print by task and level (the default), dimension, group, format, city, sensor, resolution or split."
        ),
    ] = None,
    box_scale: BoxScales = None,
    similarity_model: SimilarityModel = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
    level: Levels = None,
    box_order: BoxOrders = None,
) -> None:
    """Score a model's replies."""
    from geoexam.answers.predictions import read_predictions
    from geoexam.errors import unknown
    from geoexam.scoring.marksheet import BREAKDOWNS
    from geoexam.scoring.readers import read_benchmark
    from geoexam.scoring.score import score as run_score

    for field in set(by or ()) - BREAKDOWNS.keys():
        raise unknown("breakdown", field, BREAKDOWNS, f"Choose from: {', '.join(BREAKDOWNS)}.")
    benchmark, names = read_benchmark(locate_benchmark(name, folder)), names_of([predictions, *(against or ())])
    model, options = names[predictions], {"box_scale": box_scale, "box_order": box_order}
    settings = settings_by_model(folder, names.values(), similarity_model, **options)
    replies = {names[file]: read_predictions(file) for file in names}
    rivals = {names[file]: replies[names[file]] for file in against or ()}
    result = run_score(
        benchmark, replies[model], settings[model], split=split, level=level, against=rivals, settings_of=settings
    )
    fields = by or ["task", *["level"] * bool(result.levels)]
    lines = [*(_tallies(field, result.by(field)) for field in fields), *_score_lines(result)]
    lines += [result.hint.advice(model if rivals else None)] if result.hint else []
    lines += [line for one in result.comparisons for line in _comparison_lines(model, one, fields)]
    show(result, as_json, *lines)


def _tallies(field: str, tallies: dict[str, "Tally"]) -> str:
    rows = [
        [
            name,
            one.questions,
            f"{one.score:6.1%}",
            "{:6.1%} to {:6.1%}".format(*one.interval),
            f"{one.chance:6.1%}",
            "" if one.set_accuracy is None else f"{one.set_accuracy:10.1%}",
            one.unparsed,
            one.missing,
        ]
        for name, one in tallies.items()
    ]
    header = [field, "questions", " score", "95% interval", "chance", "sets right", "unparsed", "missing"]
    return table(header, rows) + "\n"


def _score_lines(result: "Scores") -> list[str]:
    from geoexam.io.text import counted

    low, high = result.interval
    lines = [
        f"Overall {result.overall:.1%} ({low:.1%} to {high:.1%}): {round(result.points, 2):,g} of {result.questions:,}."
    ]
    lines.append(f"Chance is {result.chance:.1%}. The mean of the tasks is {result.macro:.1%}.")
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


def _comparison_lines(model: str, comparison: "Comparison", fields: list[str]) -> list[str]:
    def row(name: str, one: "ScoreDifference") -> list[object]:
        interval, tests = "{:+7.1%} to {:+7.1%}".format(*one.interval), (f"{one.p_value:.4f}", f"{one.p_corrected:.4f}")
        return [name, one.questions, f"{one.difference:+10.1%}", interval, *tests, one.better, one.worse]

    header = ["questions", "difference", "95% interval", "p", "corrected p", "better", "worse"]
    lines = [f"\n{model} less {comparison.name}, where both replied ({comparison.left_out:,} left out):"]
    for field in fields:
        rows = [row(name, one) for name, one in comparison.by(field).items()]
        lines += [table([field, *header], [*rows, row("overall", comparison)]) + "\n"]
    return [*lines, comparison.hint.advice(comparison.name)] if comparison.hint else lines


COMMANDS: list[Command] = [audit, eval, score]
