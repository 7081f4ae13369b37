"""The settings under [publishing]."""

import datetime

from pydantic import Field

from geoexam.io.spelling import Several
from geoexam.records import Record

PUBLISHING = "publishing.json"
"""A release's copy of these settings."""


class PublishingSettings(Record):
    authors: Several[str] = ()
    url: str = Field("", pattern=r"^(https?://[^\s{}<>`\\]+)?$")
    doi: str = Field("", pattern=r"^(10\.[^\s{}`\\]+/[^\s{}`\\]+)?$")
    date: datetime.date | None = None
    """Stated and never read from the clock, so that a release repeats."""
    license: str = ""
    allow_non_commercial: bool = True
    open_licenses: Several[str] = ()
