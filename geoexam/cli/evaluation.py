"""`geoexam eval`, and how a command finds the model that it is given."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoexam.cli.common import HERE, AsJson, Folder, Levels, command, locate_benchmark, next_step, show

if TYPE_CHECKING:
    from geoexam.models import Model

BaseUrl = Annotated[str | None, typer.Option(help="Such as http://127.0.0.1:8000/v1. By default $OPENAI_BASE_URL.")]
KeyVariable = Annotated[str | None, typer.Option(help="The environment variable that holds the key.")]


@command
def eval(
    name: Annotated[str, typer.Argument(metavar="RELEASE", help="A release's folder or version.")],
    model: Annotated[str, typer.Option(help="As the endpoint names it. Its settings under [models] are used.")],
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    out: Annotated[Path | None, typer.Option(help="By default predictions/RELEASE-MODEL.jsonl.")] = None,
    split: Annotated[str | None, typer.Option(help="dev or test; by default both.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task; may be repeated.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many questions.")] = None,
    rotate: Annotated[int, typer.Option(min=0, help="Move each option on by this many letters.")] = 0,
    images: Annotated[bool, typer.Option("--images/--no-images", help="Withhold the images, as a baseline.")] = True,
    attempt: Annotated[int, typer.Option(min=0, help="Another number asks anew what was answered before.")] = 0,
    concurrency: Annotated[int | None, typer.Option(help="Calls at once.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest reply, with its hidden reasoning.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the calls and estimate their cost.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
    level: Levels = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Only so many, one of a set, over all tasks: those that `sit` asks.")
    ] = None,
    only: Annotated[
        str | None, typer.Option(help="Send a part of the images: marks, thumbnail, first-date or last-date.")
    ] = None,
) -> None:
    """Ask a model at an OpenAI-compatible endpoint, and write its predictions."""
    from geoexam.errors import InputError, unknown
    from geoexam.io.text import counted, slug
    from geoexam.scoring import evaluation
    from geoexam.scoring.choosing import chosen_items, sample_of
    from geoexam.scoring.readers import read_benchmark

    part = next((one for one in evaluation.PARTS if one == (only or "").strip().lower().replace("_", "-")), None)
    if only is not None and part is None:
        raise unknown("part", only, evaluation.PARTS, f"Choose from: {', '.join(evaluation.PARTS)}.")
    if part and not images:
        raise InputError("--only sends a part of the images and --no-images sends none. Give one of them.")
    source = locate_benchmark(name, folder)
    benchmark = read_benchmark(source)
    items = chosen_items(benchmark, split, level, task or ())
    items = evaluation.with_several_dates(benchmark, items) if part in ("first-date", "last-date") else items
    items = (sample_of(items, sample) if sample else items)[:limit]
    marks = f"-rotate{rotate}" * bool(rotate) + "-no-images" * (not images) + f"-attempt{attempt}" * bool(attempt)
    marks += f"-only-{part}" * bool(part)
    default = folder / "predictions" / f"{source.name if source.is_dir() else source.stem}-{slug(model)}{marks}.jsonl"
    path = _outside_releases((out or default).expanduser(), "--out")
    given = {"base_url": base_url, "api_key_env": api_key_env, "concurrency": concurrency}
    asked = open_model(folder, path.parent, model, max_output_tokens=max_tokens, **given)
    sitting = evaluation.Sitting(rotate, images, attempt, part)
    if dry_run:
        cost = evaluation.estimate(benchmark, items, asked, sitting)
        usd = "no prices are set" if cost.usd is None else f"about ${cost.usd:,.2f}"
        calls = f"{counted(cost.calls, 'call')} to make, of about {cost.input_tokens:,} input tokens in all: {usd}."
        return show(cost, as_json, calls, f"{cost.stored:,} stored already.")
    result = evaluation.evaluate(benchmark, items, asked, sitting, path)
    lines = [f"{model} answered {result.answered:,} of {counted(result.questions, 'question')}."]
    lines += [f"It refused {result.refused:,}."] * bool(result.refused)
    lines += [f"{result.truncated:,} replies were cut short. Raise --max-tokens and run again."] * bool(
        result.truncated
    )
    scoring = f"score {shlex.quote(name)} {shlex.quote(str(path))}{f' --split {split}' if split else ''}"
    scoring += "".join(f" --level {one}" for one in level or ())
    show(result, as_json, *lines, f"INCOMPLETE: {result.stopped}" if result.stopped else next_step(scoring, folder))
    if result.stopped:
        raise typer.Exit(1)
    return None


def open_model(folder: Path, elsewhere: Path, name: str, **given: Any) -> "Model":
    """With the workspace's settings for it, under those given. With no workspace, replies are kept `elsewhere`."""
    from pydantic import ValidationError

    from geoexam.errors import InputError, explain
    from geoexam.models import Model
    from geoexam.settings import Settings
    from geoexam.settings.models import Endpoint
    from geoexam.workspace import SETTINGS_FILE, Workspace, open_workspace

    is_workspace = folder != HERE or (folder / SETTINGS_FILE).is_file()
    workspace = open_workspace(folder) if is_workspace else Workspace(elsewhere.resolve(), Settings())
    _outside_releases(workspace.root, "-C or --out")
    models = workspace.settings.models
    known = next((one.model_dump() for one in (*models.examinees, *models.endpoints) if one.name == name), {})
    if given.get("base_url") not in (None, known.get("base_url")):  # A key goes only to the address it was set for.
        known.pop("api_key_env", None)
    values = known | {"name": name} | {key: value for key, value in given.items() if value is not None}
    try:
        return Model(workspace, Endpoint.model_validate(values))
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct that option.") from None


def _outside_releases(path: Path, option: str) -> Path:
    from geoexam.errors import InputError
    from geoexam.qc.audit.page import release_around

    if release := release_around(path.resolve()):
        raise InputError(f"{path} is inside the release {release}, which must not change. Give {option} outside it.")
    return path
