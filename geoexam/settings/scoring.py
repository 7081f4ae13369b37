"""The settings under [scoring]."""

from typing import Literal

from pydantic import Field

from geoexam.io.spelling import Keyword
from geoexam.records import Record

BoxScale = Literal["auto", "pixels", 1, 100, 1000]
BoxOrder = Literal["auto", "xyxy", "yxyx", "xywh"]


class ScoringSettings(Record):
    box_scale: Keyword[BoxScale] = "auto"
    blank_similarity: float = Field(0.8, gt=0, le=1)
    blank_credit: Keyword[Literal["share", "all"]] = "share"
    similarity_model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    box_order: Keyword[BoxOrder] = "auto"
