"""The settings of the benchmark as a whole."""

from pydantic import Field

from geoexam.records import Record


class BenchmarkSettings(Record):
    name: str = "geoexam benchmark"
    dev_share: float = Field(0.2, ge=0, le=1)


class BuildSettings(Record):
    sets_per_task: int = Field(25, ge=1)
    sets_per_level: int = Field(4, ge=1)
    max_sheets: int = Field(12, ge=1)
