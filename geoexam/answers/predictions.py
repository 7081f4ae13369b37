"""A model's replies, as people and harnesses save them."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from geoexam.answers.items import plain_id
from geoexam.errors import InputError
from geoexam.io.tables import find_column, read_table
from geoexam.io.text import json_values, read_text

_ID = ("id", "question_id", "index")
_RESPONSE = ("response", "prediction", "reply", "output")
_ERROR = ("error", "outage")
_VLMEVALKIT_OUTAGE = "Failed to obtain answer via API"
_FORM = 'Write one line for each question, like {"id": "08a1479adc16c5ef", "response": "B"}.'
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_STARTS_AS_JSON = re.compile(r"(?:\s|#.*)*+([{\[]|//|/\*|\Z)")


@dataclass(frozen=True)
class Predictions:
    responses: dict[str, str]
    outages: dict[str, str]
    """The error that stood in for a reply, for each question that never got one."""
    folder: Path
    """Where the paths of masks start."""


def read_predictions(path: str | Path) -> Predictions:
    """JSON Lines, a JSON list, a JSON object of responses by id, or a table.

    A row with an `error` and no response records an outage. A response replaces it, in whichever order they come.
    """
    file = Path(path).expanduser()
    responses: dict[str, str] = {}
    outages: dict[str, str] = {}
    for where, row in _rows(file):
        id, response, error = _fields(row, where)
        if error and not response:
            outages[id] = error
        elif response is not None and responses.setdefault(id, response) != response:
            raise InputError(f"{where} gives a second, different response to {id}. Keep one; a file holds one run.")
    return Predictions(responses, {id: error for id, error in outages.items() if id not in responses}, file.parent)


def _rows(file: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(file)
    if "\0" in text:
        raise InputError(f"{file} is not text. If it is a workbook, save it as CSV (UTF-8).")
    if not _STARTS_AS_JSON.match(text):
        yield from ((row.where, row) for row in read_table(file, known=(*_ID, *_RESPONSE), text=text))
        return
    for line, value in json_values(text, file):
        if isinstance(value, dict) and not any(_columns(tuple(value))):
            lists = [rows for rows in value.values() if isinstance(rows, list) and rows and isinstance(rows[0], dict)]
            value = lists[0] if len(lists) == 1 else [_row_of(id, one) for id, one in value.items()]
        if isinstance(value, dict) and isinstance(value.get(_columns(tuple(value))[0]), dict | list):
            value = _by_row(value)
        if isinstance(value, list):
            yield from ((f"{file}, entry {number}", row) for number, row in enumerate(value, start=1))
        else:
            yield f"{file}, line {line}", value


@lru_cache(maxsize=16)  # The rows of a file have the same fields.
def _columns(fields: tuple[str, ...]) -> tuple[str | None, ...]:
    """Those of the id, the response and the error."""
    return tuple(find_column(fields, names) for names in (_ID, _RESPONSE, _ERROR))


def _by_row(columns: dict[str, Any]) -> list[dict[Any, Any]]:
    """From one list or object a column, as pandas writes by default."""
    rows: dict[Any, dict[str, Any]] = {}
    for name, cells in columns.items():
        for row, cell in (
            cells.items() if isinstance(cells, dict) else enumerate(cells) if isinstance(cells, list) else ()
        ):
            rows.setdefault(row, {})[name] = cell
    return list(rows.values())


def _row_of(id: str, value: Any) -> dict[str, Any]:
    return {"id": id, **value} if isinstance(value, dict) else {"id": id, "response": value}


def _fields(row: Any, where: str) -> tuple[str, str | None, str | None]:
    if not isinstance(row, Mapping):
        raise InputError(f"{where} is {row!r:.60}, not an object. {_FORM}")
    id_name, response_name, error_name = _columns(tuple(row))
    if not id_name or row[id_name] in (None, ""):
        raise InputError(f"{where} has no id. {_FORM}")
    if not (response_name or (error_name and row[error_name])):
        raise InputError(f"{where} has no response, only {', '.join(row):.80}. {_FORM}")
    response, error = row.get(response_name), row.get(error_name)
    if isinstance(response, list) and len(response) == 1 and isinstance(response[0], str):
        (response,) = response
    if isinstance(response, str) and _VLMEVALKIT_OUTAGE in response:
        response, error = None, response
    if _ROUNDED.fullmatch(id := plain_id(row[id_name])):
        raise InputError(f"{where} has the id {id}, which was rounded as a number. Save it again with the ids as text.")
    return id, _as_text(response), _as_text(error or None)


def _as_text(value: Any) -> str | None:
    if value is None or value != value:  # pandas writes NaN for a missing value.
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
