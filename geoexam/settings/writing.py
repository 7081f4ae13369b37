"""The settings of the questions that a language model writes."""

from typing import Literal

from pydantic import Field

from geoexam.io.spelling import Keyword, Several
from geoexam.records import Record

WrittenFormat = Literal["single_choice", "multi_choice", "true_false", "fill_blank"]


class WritingSettings(Record):
    candidates_per_task: int = Field(12, ge=1)
    formats: Several[Keyword[WrittenFormat]] = Field(
        ("single_choice", "multi_choice", "true_false", "fill_blank"), min_length=1
    )
    programs: bool = True
    window_px: int = Field(0, ge=0, le=2048)
    max_dates: int = Field(8, ge=3, le=8)
    min_horizon_days: int = Field(180, ge=1)
    withhold: Keyword[Literal["ground", "scene"]] = "ground"
    max_length_ratio: float = Field(1.25, ge=1)
    max_similarity: float = Field(0.8, gt=0, le=1)
    tasks_per_window: int = Field(2, ge=1)
    min_changed_share: float = Field(0.01, ge=0, le=1)
    blind_tries: int = Field(3, ge=1, le=9)
    edition: Keyword[Literal[1, 2]] = 2
    blind_confidence: int = Field(60, ge=0, le=100)
