"""A source that failed while a city was fetched."""

from typing import Literal

from geoexam.records import Layer, Record, Scene


class SourceOutage(Record):
    source: str
    error: str
    """With the setting that does without the source."""
    held: Literal["all", "some", "nothing"]
    """What the city has from it even so. `all` is an earlier answer to the same request, as when a refresh fails."""
    scenes: tuple[Scene, ...] = ()
    layers: tuple[Layer, ...] = ()
    """Placeholders for what it would probably have given."""
