"""The settings of the benchmark as a whole."""

from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from geoexam.io.spelling import Keyword, Several
from geoexam.io.text import field_name, slug
from geoexam.records import Record


class BenchmarkSettings(Record):
    name: str = "geoexam benchmark"
    dev_share: float = Field(0.2, ge=0, le=1)
    replace: Several[str] = ()


class BuildSettings(Record):
    sets_per_task: int = Field(25, ge=1)
    sets_in_city: dict[str, PositiveInt] = {}
    sets_in_task: dict[str, PositiveInt] = {}
    sets_per_level: int = Field(4, ge=1)
    cities_for_a_quota: int = Field(20, ge=1)
    max_sheets: int = Field(12, ge=1)
    align_dates: bool = True
    align_labels: bool = True
    object_edition: Keyword[Literal[1, 2]] = 2

    @field_validator("sets_in_city")
    @classmethod
    def _by_id(cls, sets: dict[str, int]) -> dict[str, int]:
        return {slug(city): number for city, number in sets.items()}

    @field_validator("sets_in_task")
    @classmethod
    def _by_name(cls, sets: dict[str, int]) -> dict[str, int]:
        return {field_name(task): number for task, number in sets.items()}

    def of_city(self, city_id: str) -> "BuildSettings":
        """As they hold in one city, so that another city's number changes nothing there."""
        sets = self.sets_in_city.get(city_id, self.sets_per_task)
        return self.model_copy(update={"sets_per_task": sets, "sets_in_city": {}})

    def of_task(self, name: str) -> "BuildSettings":
        """Likewise for one task. Its number goes before a city's."""
        sets = self.sets_in_task.get(name, self.sets_per_task)
        return self.model_copy(update={"sets_per_task": sets, "sets_in_task": {}})
