"""The settings under [scoring]."""

from typing import Any, Literal

from pydantic import Field, field_validator

from geoexam.records import Record

BoxScale = Literal["auto", "pixels", 1, 100, 1000]
BoxOrder = Literal["auto", "xyxy", "yxyx", "xywh"]


class ScoringSettings(Record):
    box_scale: BoxScale = "auto"
    blank_similarity: float = Field(0.8, gt=0, le=1)
    blank_credit: Literal["share", "all"] = "share"
    similarity_model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    box_order: BoxOrder = "auto"

    @field_validator("box_scale", mode="before")
    @classmethod
    def _quoted_number(cls, value: Any) -> Any:
        return int(value) if isinstance(value, str) and value.isdecimal() else value
