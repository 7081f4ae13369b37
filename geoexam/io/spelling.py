"""Settings as people type them: names and keywords in any letter case, and one value in place of a list."""

from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from geoexam.errors import InputError, explain
from geoexam.io.text import field_name

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], table: dict[str, Any], where: str, fix: str) -> Model:
    """A table of a user's TOML file as `model`. `where` and `fix` frame the message if it does not fit."""
    try:
        return model.model_validate(_respelled(table, model))
    except ValueError as error:
        raise InputError(f"{where}: {explain(error) if isinstance(error, ValidationError) else error}. {fix}") from None


def _respelled(value: Any, kind: Any) -> Any:
    """`value` as the type `kind` spells it. What does not fit is left as it is, for validation to name."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _respelled(value, arguments[0])
    if origin in (Union, UnionType):
        kinds = [one for one in arguments if one is not type(None) and (one is not bool or _is_truth(value))]
        return _respelled(value, kinds[0])
    if origin is Literal:
        return next((word for word in arguments if field_name(word) == field_name(value)), value)
    if origin is tuple:
        return [_respelled(one, arguments[0]) for one in (value if isinstance(value, list) else [value])]
    if origin is dict and isinstance(value, dict):
        return {name: _respelled(one, arguments[1]) for name, one in _renamed(value).items()}
    if isinstance(kind, type) and issubclass(kind, BaseModel) and isinstance(value, dict):
        kinds_by_name = {name: field.annotation for name, field in kind.model_fields.items()}
        return {name: _respelled(one, kinds_by_name.get(name)) for name, one in _renamed(value).items()}
    return value.strip() if isinstance(value, str) else value


def _renamed(table: dict[str, Any]) -> dict[str, Any]:
    renamed: dict[str, Any] = {}
    for name, value in table.items():
        if renamed.setdefault(field_name(name), value) is not value:
            raise ValueError(f"{name} is given twice, in different spellings")
    return renamed


def _is_truth(value: Any) -> bool:
    return str(value).lower() in ("true", "false", "yes", "no", "0", "1")
