"""Which class a pixel's value or colour stands for: typed on the command line, or in a table or JSON file."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rapidjson

from geoexam.errors import InputError
from geoexam.io.tables import decimal_mark, find_column, is_missing, parse_count, read_table, table_text
from geoexam.io.text import locate, one_line, parse_json

log = logging.getLogger(__name__)

Entry = tuple[str, str]
"""A value or colour as it is written, and its class."""

IGNORE_VALUES = (255, 65535)
"""In a mask they stand for unseen ground, unless they are given a name."""
_VALUES = ("value", "pixel_value", "class_value", "code", "class_code", "gridcode", "class_id", "id", "index")
_COLOURS = ("colour", "color", "rgb", "hex")
_CHANNELS = (("r", "red"), ("g", "green"), ("b", "blue"))
_NAMES = ("class_name", "name", "label", "class", "description")
_HEX = re.compile(r"#[0-9a-f]{6}", re.IGNORECASE)
_PAIR = re.compile(r"([^=:]+)[=:]([^=:]+)|([-\d.]+) +([^=:]+)")
_FIX = 'Write it as 1=forest,2=water, as a CSV file of value and class, or as JSON: {"1": "forest"}.'
_UNSEEN = re.compile(r"no_?data|unlabell?ed|unknown|ignore|void|clouds?|boundary")
_BACKGROUND = re.compile(r"background|clutter|none|others?|unclassified|(no|non|not)_.*")


def is_unseen(name: str) -> bool:
    """Whether a mask says nothing of the ground that it gives this canonical name."""
    return bool(_UNSEEN.fullmatch(name))


def is_class(name: str) -> bool:
    """False for unseen ground, and for the background, which was seen and holds none of the classes."""
    return bool(name) and not (is_unseen(name) or _BACKGROUND.fullmatch(name))


def read_legend(legend: str | Path) -> dict[int, str]:
    """Classes by pixel value."""
    return read_classes(str(legend), "legend", _FIX)


def read_classes(
    given: str, kind: str, fix: str, colour_of: Callable[[str], int | None] | None = None
) -> dict[int, str]:
    """Classes by value, or by what `colour_of` makes of a colour. `kind` and `fix` are for messages."""
    entries = [(code, one_line(name)) for code, name in _entries(given, colour_of is not None, kind, fix)]
    decimal = decimal_mark(code for code, _ in entries)
    classes: dict[int, str] = {}
    for code, name in entries:
        where = f"The {kind}'s entry {code!r}, {name!r}"
        number = colour_of(code) if colour_of else None
        if number is None and code and not _is_name(code):
            value = parse_count(code, decimal, where)
            number = int(value) if value.is_integer() else None
        if number is None or not _is_name(name) or (is_missing(name) and name.lower() != "none"):
            raise InputError(f"{where} is not a whole number{' or colour' if colour_of else ''} and a class. {fix}")
        if classes.setdefault(number, name) != name:
            raise InputError(f"The {kind} gives {code} two classes, {classes[number]} and {name}. Keep one.")
    if not classes:
        raise InputError(f"The {kind} {given} is empty. {fix}")
    return classes


def _entries(given: str, colours: bool, kind: str, fix: str) -> list[Entry]:
    label, path = f"The {kind} {given}", Path(given).expanduser()
    is_typed = bool(re.search(r"[={]|^\s*-?\d+\s*:", given)) and not (len(given) < 200 and locate(path).exists())
    whole = given if is_typed else table_text(path)
    text = whole.strip()
    if is_typed and text[0] not in "{[":
        pairs = [pair.strip() for pair in re.split(r"[,;\n]", text) if pair.strip()]
        if bad := next((pair for pair in pairs if not _PAIR.fullmatch(pair)), None):
            raise InputError(f"The {kind}'s entry {bad!r} is not one value and one class. {fix}")
        return list(map(_split, pairs))
    if text[:1] in ("{", "[") or (not is_typed and path.suffix.lower() == ".json"):
        rows = _json_rows(_json_pairs(text, label, fix))
    elif pairs := _pair_lines(text):
        return list(map(_split, pairs))
    else:
        rows = _table_rows(path, whole)
    if not rows:
        return []
    codes, name = _columns(rows, colours)
    if not (codes and name):
        raise InputError(f"{label} needs a column called `value` and one called `class`. {fix}")
    bare_hex = find_column(codes, _COLOURS)
    cells = ((" ".join(row.get(column, "") for column in codes), row.get(name, "")) for row in rows)
    entries = [(f"#{code}" if bare_hex and _HEX.fullmatch(f"#{code}") else code, name) for code, name in cells]
    return [_in_order(*entry) for entry in entries]


def _table_rows(path: Path, text: str) -> list[dict[str, str]]:
    known = (*_VALUES, *_COLOURS, *_NAMES, *sum(_CHANNELS, ()))
    rows = read_table(path, known, is_value=lambda cell: cell not in ("", "#") and not _is_name(cell), text=text)
    if rows and not find_column(rows[0], known) and any(map(_is_name, rows[0])):
        log.warning("%s: the row %s is taken for a header. If it is a class, correct its value.", path, list(rows[0]))
    return list(rows)


def _pair_lines(text: str) -> list[str]:
    """The lines of a file such as `1 = forest` or `1 forest`; none if it is a table."""
    lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith("# ")]
    is_table = any(all(mark in line for line in lines) for mark in ",;\t|")
    return lines if not is_table and all(map(_PAIR.fullmatch, lines)) else []


def _split(pair: str) -> Entry:
    return _in_order(*(part.strip(" \t\"'") for part in re.findall(_PAIR, pair)[0] if part))


def _in_order(one: str, other: str) -> Entry:
    return (other, one) if _is_name(one) and not _is_name(other) else (one, other)


class _PairsDecoder(rapidjson.Decoder):
    def start_object(self) -> list[Any]:
        return []

    def end_object(self, pairs: list[Any]) -> tuple[Any, ...]:
        return tuple(pairs)


def _json_pairs(text: str, label: str, fix: str) -> Any:
    """`parse_json` names faults and holds the limits, but keeps only the last of a repeated key."""
    parse_json(text, label)
    try:
        return _PairsDecoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
    except ValueError as error:
        raise InputError(f"{label} is not valid JSON. {error} {fix}") from None


def _json_rows(document: Any) -> list[dict[str, str]]:
    """Objects come as tuples of pairs, so that a repeated key is seen."""
    if isinstance(document, list):
        return [_json_row(row) if isinstance(row, tuple) else {"class": _cell(row)} for row in document]
    match document:
        case (((key, tuple() | [tuple(), *_] as inner)),) if _is_name(key):  # Such as {"classes": [...]}.
            return _json_rows(inner)
        case tuple():
            return [_json_entry(key.strip(), value) for key, value in document]
    return []


def _json_entry(key: str, value: Any) -> dict[str, str]:
    if isinstance(value, tuple):
        return {"class" if _is_name(key) else "value": key} | _json_row(value)
    return dict(zip(("value", "class"), _in_order(key, _cell(value)), strict=True))


def _json_row(pairs: Sequence[tuple[str, Any]]) -> dict[str, str]:
    return {key: _cell(value) for key, value in pairs}


def _cell(value: Any) -> str:
    return " ".join(map(_cell, value)) if isinstance(value, list) else "" if value is None else str(value).strip()


def _columns(rows: list[dict[str, str]], colours: bool) -> tuple[list[str], str | None]:
    """Those of the value or colour, and that of the class: by their names, or else by what only they hold."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    worded = [column for column in columns if any(_is_name(row.get(column, "")) for row in rows)]
    worded = [column for column in worded if not find_column([column], (*_COLOURS, *_VALUES))] or worded
    name = find_column(worded, _NAMES) or (worded[0] if len(worded) == 1 else None)
    others = [column for column in columns if column != name]
    channels = [column for names in _CHANNELS if (column := find_column(others, names))]
    if colours and len(channels) == 3:
        return channels, name
    numeric = [column for column in others if column not in worded and column not in channels]
    code = find_column(others, (*_VALUES, *_COLOURS) if colours else _VALUES)
    if code or len(numeric) == 1:
        return [code or numeric[0]], name
    if colours and len(numeric) == 3 and all(column.isdecimal() for column in numeric):
        return numeric, name
    # With no header, as in a colour map from QGIS, the value comes first.
    return (["1"] if numeric[:1] == ["1"] and not colours else []), name


def _is_name(text: str) -> bool:
    return any(map(str.isalpha, re.sub(r"^rgba?(?=\()|(?<=\d)[eE](?=[-+]?\d)", "", text))) and not _HEX.fullmatch(text)
