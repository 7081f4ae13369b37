"""The settings under [review]."""

from typing import Literal

from pydantic import Field

from geoexam.io.spelling import Keyword
from geoexam.records import Record


class ReviewSettings(Record):
    reviewers: int = Field(2, ge=1, le=9)
    disagreement: Keyword[Literal["majority", "reject"]] = "majority"
    sample_share: float = Field(1.0, gt=0, le=1)
    max_error_rate: float = Field(0.05, gt=0, lt=1)
    url: str = Field("", pattern=r"^(https?://\S+)?$")
