"""A workspace's `geoexam.toml`. Each part has a module of typed settings, and beside it the text that `init` writes."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from geoexam.io.spelling import validated
from geoexam.io.text import read_toml
from geoexam.records import Record, Rules
from geoexam.settings.general import BenchmarkSettings, BuildSettings
from geoexam.settings.imagery import ImagerySettings
from geoexam.settings.labels import LabelSettings
from geoexam.settings.leakage import LeakageSettings
from geoexam.settings.models import ModelSettings
from geoexam.settings.publishing import PublishingSettings
from geoexam.settings.review import ReviewSettings
from geoexam.settings.run import RunSettings
from geoexam.settings.sam import SamSettings
from geoexam.settings.scoring import ScoringSettings
from geoexam.settings.writing import WritingSettings

_PARTS = (
    "general",
    "imagery",
    "labels",
    "sam",
    "models",
    "writing",
    "review",
    "leakage",
    "publishing",
    "scoring",
    "run",
)


class Settings(Record):
    benchmark: BenchmarkSettings = BenchmarkSettings()
    build: BuildSettings = BuildSettings()
    rules: Rules = Rules()
    quotas: dict[str, NonNegativeInt] = {}
    imagery: ImagerySettings = ImagerySettings()
    labels: LabelSettings = LabelSettings()
    sam: SamSettings = SamSettings()
    scoring: ScoringSettings = ScoringSettings()
    review: ReviewSettings = ReviewSettings()
    publishing: PublishingSettings = PublishingSettings()
    models: ModelSettings = ModelSettings()
    writing: WritingSettings = WritingSettings()
    leakage: LeakageSettings = LeakageSettings()
    run: RunSettings = RunSettings()


def default_settings() -> str:
    """Every setting, with its default, as commented TOML."""
    return "\n".join((Path(__file__).parent / f"{part}.toml").read_text(encoding="utf-8") for part in _PARTS)


def load_settings(path: Path, of_format_1: bool = False) -> Settings:
    """A workspace that began in format 1 has that format's defaults, where it gives no value of its own."""
    fix = "Correct or remove it; `geoexam init` writes a file that lists every setting."
    settings = validated(Settings, read_toml(path), str(path), fix)
    return _laid_over(defaults_of_format_1(), settings) if of_format_1 else settings


@cache
def defaults_of_format_1() -> Settings:
    return Settings.model_validate(read_toml(Path(__file__).with_name("format-1.toml")))


def _laid_over(defaults: Any, own: Any) -> Any:
    if isinstance(own, dict) and isinstance(defaults, dict):
        return defaults | own
    if not (isinstance(own, Record) and isinstance(defaults, Record)):
        return own
    given = {name: _laid_over(getattr(defaults, name), getattr(own, name)) for name in own.model_fields_set}
    return defaults.model_copy(update=given)
