"""The settings of the model-assisted builder."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from geoexam.io.text import slug
from geoexam.records import Record


class SamSettings(Record):
    assist: bool = True
    backend: Annotated[Literal["sam2", "segment-anything"], BeforeValidator(lambda name: slug(str(name)))] = "sam2"
    weights: str = ""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    max_images: int = Field(24, ge=1)
    propose_objects: bool = True
    min_object_iou: float = Field(0.75, ge=0, le=1)
    min_chip_iou: float = Field(0.75, ge=0, le=1)

    @field_validator("device", mode="before")
    @classmethod
    def _in_any_case(cls, device: object) -> object:
        return device.lower() if isinstance(device, str) else device
