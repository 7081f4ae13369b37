"""The settings under [leakage]."""

from pydantic import Field, field_validator

from geoexam.errors import InputError
from geoexam.io import dates
from geoexam.records import Record


class LeakageSettings(Record):
    waive: bool = False
    gap_days: int = Field(365, ge=0, le=100_000)
    keep_wide_views: bool = True
    earliest: str | None = None

    @field_validator("earliest", mode="before")
    @classmethod
    def _as_date(cls, value: object) -> str | None:
        """TOML gives a date or a year without quotes as a date or a number."""
        try:
            return None if value in (None, "") else dates.parse(str(value))[:10]
        except InputError:
            raise ValueError("write it as YYYY-MM-DD, YYYY-MM or YYYY") from None
