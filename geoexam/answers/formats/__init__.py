"""The formats of answers. Each name in `records.Format` has a module here, with a `FORMAT`."""

from functools import cache
from importlib import import_module

from geoexam.answers.formats.base import AnswerFormat
from geoexam.records import Format


@cache
def format_named(name: Format) -> AnswerFormat:
    """Imported on first use, so that a benchmark loads only the libraries that its own formats need."""
    return import_module(f"{__name__}.{name}").FORMAT
