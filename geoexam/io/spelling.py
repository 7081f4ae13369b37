"""Settings as people type them: names and keywords in any letter case, and one value in place of a list."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Tag, ValidationError

from geoexam.errors import InputError, explain
from geoexam.io.text import field_name

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


def _keyword(value: Any) -> Any:
    return (int(value) if value.isdecimal() else field_name(value)) if isinstance(value, str) else value


Several = Annotated[tuple[Value, ...], BeforeValidator(_listed), Tag("list")]
"""The tag names it in messages, where a setting may also be of another type."""
Keyword = Annotated[Value, BeforeValidator(_keyword)]
"""For a `Literal`."""


def validated(model: type[Model], table: dict[str, Any], where: str, fix: str) -> Model:
    """A table of a user's TOML file as `model`. `where` and `fix` frame the message if it does not fit."""
    try:
        return model.model_validate(_tidied(table))
    except ValueError as error:
        raise InputError(f"{where}: {explain(error) if isinstance(error, ValidationError) else error}. {fix}") from None


def _tidied(value: Any) -> Any:
    """With names as the code spells them, and text trimmed."""
    if isinstance(value, list):
        return [_tidied(one) for one in value]
    if not isinstance(value, dict):
        return value.strip() if isinstance(value, str) else value
    renamed = {}
    for name, one in value.items():
        if field_name(name) in renamed:
            raise ValueError(f"{name} is given twice, in different spellings")
        renamed[field_name(name)] = _tidied(one)
    return renamed
