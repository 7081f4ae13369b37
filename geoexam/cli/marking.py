"""What `score` and `leaderboard` share: how models are named, and the options that say how replies are read."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoexam.cli.common import HERE

if TYPE_CHECKING:
    from geoexam.settings.scoring import ScoringSettings

BENCHMARK = "A release's folder or version, or a benchmark in CHOICE, VLRS-Bench or VLMEvalKit form."
Split = Annotated[str | None, typer.Option(help="dev or test; by default both.")]
BoxScales = Annotated[
    list[str] | None, typer.Option(help="auto, 1, 100, 1000 or pixels. As MODEL=pixels, for that model only.")
]
BoxOrders = Annotated[
    list[str] | None, typer.Option(help="auto, xyxy, yxyx or xywh. As MODEL=yxyx, for that model only.")
]
SimilarityModel = Annotated[str | None, typer.Option(help="A folder or hub name, for fill_blank.")]


def names_of(files: Sequence[Path]) -> dict[Path, str]:
    """Each file's stem. Where two share one, their folders' names go before it."""
    from geoexam.errors import InputError

    stems = Counter(file.stem for file in set(files))
    names = {
        file: file.stem if stems[file.stem] == 1 else f"{file.absolute().parent.name}/{file.stem}" for file in files
    }
    for name in (name for name, times in Counter(names.values()).items() if times > 1):
        twins = " and ".join(str(file) for file, one in names.items() if one == name)
        raise InputError(f"{twins} would have one name. Give each file once, and name each for its model.")
    return names


def settings_by_model(
    folder: Path, models: Collection[str], similarity_model: str | None, **options: list[str] | None
) -> dict[str, "ScoringSettings"]:
    """The workspace's, if the command is run in one; over those the options for all; and over those a model's own."""
    from geoexam.errors import unknown

    given: dict[str, dict[str, Any]] = {model: {} for model in ("", *models)}
    if similarity_model is not None:
        given[""]["similarity_model"] = similarity_model
    for option, texts in options.items():
        for model, _, value in (text.rpartition("=") for text in texts or ()):
            if model not in given:
                raise unknown("model", model, models, f"The files give: {', '.join(models)}.")
            given[model][option] = value
    shared = _of_workspace(folder) | given.pop("")
    return {model: _checked(shared | values) for model, values in given.items()}


def _of_workspace(folder: Path) -> dict[str, Any]:
    from geoexam.workspace import SETTINGS_FILE, open_workspace

    if folder == HERE and not (folder / SETTINGS_FILE).is_file():
        return {}
    workspace = open_workspace(folder)
    values = workspace.settings.scoring.model_dump()
    if (model := workspace.root / values["similarity_model"]).is_dir():
        values["similarity_model"] = str(model)
    return values


def _checked(values: dict[str, Any]) -> "ScoringSettings":
    from pydantic import ValidationError

    from geoexam.errors import InputError, explain
    from geoexam.settings.scoring import ScoringSettings

    try:
        return ScoringSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct that option.") from None
