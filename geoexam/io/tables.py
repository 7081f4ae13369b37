"""Delimited text as people and spreadsheets save it."""

import csv
import io
import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from geoexam.errors import InputError
from geoexam.io import limits
from geoexam.io.text import read_text, require_file, slug

_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN = 50
_SNIFFED_CHARACTERS = 2000
"""Of a line. The sniffer's time grows with the square of its sample."""
_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "<null>", "none", "-")
_TOTALS = ("total", "totals", "grandtotal")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d+)?")
_GROUPED_NUMBER = re.compile(r"([-+]?[1-9]\d{0,2}([,.' ])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_DECIMAL_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_UNIT = re.compile(r"[(\[].*[)\]]|°[NE]?|deg(rees?)?|dd|k?m|ft|%|-|", re.IGNORECASE)
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(rf"([-+NSEW]?) ?{_PART} ?(?:[°º] ?(?:{_PART} ?['′] ?(?:{_PART} ?(?:\"|″|'') ?)?)?)?([NSEW]?)")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "’": "'", "”": '"'})
_TYPOGRAPHY.update({code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)})  # Full-width digits and signs.

csv.field_size_limit(limits.TABLE.most)  # A polygon in WKT is one cell.


class Row(dict[str, str]):
    """The cells of one row by column name. `where` names its file and line, for messages."""

    where = ""


class _Line(NamedTuple):
    number: int
    cells: list[str]


def read_table(
    path: Path,
    known: Collection[str] = (),
    unnamed: Sequence[str] = (),
    is_value: Callable[[str], bool] = lambda _: False,
    text: str | None = None,
    is_named_total: Callable[[list[Row]], bool] = lambda _: False,
) -> list[Row]:
    """The rows of a table, each with every column. Column names are in lower case, and cells are trimmed.

    The header is the first row that holds one of the `known` column names, or else the first full row. If that row
    holds a number, the table has no header: its columns take the `unnamed` names, and after those "3", "4" and so on.
    A row with a cell that `is_value` is never the header.
    A row of units below the header and a last row called "Total" are left out, unless the rows show that it
    only `is_named_total`.
    A caller that has read the file gives its `text`, since a pipe can be read only once.
    """
    text = table_text(path) if text is None else text
    limits.TABLE.require(len(text), path)
    lines = _lines(path, text, _delimiter(text, known, is_value), known)
    lines = lines[_header_index([line.cells for line in lines[:_HEADER_WITHIN]], known, is_value) :]
    if not lines:
        return []
    header = lines[0].cells
    if not any(map(is_value, header)) and (_holds(header, known) or not any(map(_is_number, header))):
        names, lines = _names(path, lines[0]), [line for line in lines if line.cells != header]
        if len(lines) > 1 and len(header) > 1 and all(map(_UNIT.fullmatch, lines[0].cells)):
            del lines[0]
    else:
        width = max(len(line.cells) for line in lines)
        names = [*unnamed, *(str(number) for number in range(len(unnamed) + 1, width + 1))]
    if lines and (label := _key(lines[-1].cells[0])) in _TOTALS:
        rows = [_row(path, names, line) for line in lines[:-1]]
        whole = [*rows, _row(path, names, lines[-1]._replace(cells=lines[-1].cells[: len(names)]))]
        if label != "total" or not is_named_total(whole):
            return rows
    return [_row(path, names, line) for line in lines]


def find_column(columns: Iterable[str], names: Sequence[str]) -> str | None:
    """The column called by the first of `names` that is present, whatever its case, punctuation or unit in brackets."""
    by_key = {_key(column): column for column in reversed(list(columns))}
    return next((by_key[key] for key in map(_key, names) if key in by_key), None)


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds what R, pandas or a spreadsheet writes for no value."""
    return not cell or cell.lower() in _NO_VALUE


def unguarded(cell: str) -> str:
    """Without the `'` or `="..."` that keeps a number as text in a spreadsheet."""
    return re.sub(r"""^'|^="(.*)"$""", r"\1", cell)


def parse_number(text: str, where: str = "") -> float:
    """A finite number with a decimal point or comma, and thousands grouped or not. `1,234` could be either: refused."""
    plain = _tidy(text)
    if _PLAIN_NUMBER.fullmatch(plain):
        pass
    elif grouped := _GROUPED_NUMBER.fullmatch(plain):
        whole, mark, fraction = grouped.groups()
        if mark == "," and whole.count(",") == 1 and not fraction:
            raise _two_readings(text, where)
        plain = f"{whole.replace(mark, '')}.{fraction or 0}"
    else:
        plain = plain.replace(",", ".")
    if not (_PLAIN_NUMBER.fullmatch(plain) and math.isfinite(float(plain))):
        raise InputError(f"{_at(where)}{text!r} is not a number. Write it like 12 or -3.5.")
    return float(plain)


def decimal_mark(column: Iterable[str]) -> str | None:
    """The decimal mark of a column of numbers, if some of them show it and agree."""
    marks = set()
    for cell in map(_tidy, column):
        if _DECIMAL_OR_THOUSANDS.fullmatch(cell):
            continue
        if (grouped := _GROUPED_NUMBER.fullmatch(cell)) and grouped[2] in ".,":
            marks.add("." if grouped[2] == "," else ",")
        else:
            marks.update(re.findall(r"\d([.,])\d", cell))
    return marks.pop() if len(marks) == 1 else None


def parse_count(text: str, decimal: str | None, where: str = "") -> float:
    """A number that may well run to thousands, so that `1.234` is unclear too without its column's `decimal` mark."""
    if either := _DECIMAL_OR_THOUSANDS.fullmatch(_tidy(text)):
        if decimal is None:
            raise _two_readings(text, where)
        return float(either[0].replace(either[1], "." if either[1] == decimal else ""))
    return parse_number(text, where)


def _two_readings(text: str, where: str) -> InputError:
    decimal, whole = (re.sub("[.,]", mark, _tidy(text)) for mark in (".", ""))
    return InputError(f"{_at(where)}{text!r} could mean {decimal} or {whole}. Write it as {decimal}0 or as {whole}.")


def parse_degrees(text: str, axis: Literal["longitude", "latitude"], where: str = "") -> float:
    """An angle such as `-3.5`, `3,5 W` or `3°30'W`. Angles have no thousands, so `1,234` is a decimal."""
    plain = _tidy(text).upper()
    if _PLAIN_NUMBER.fullmatch(plain.replace(",", ".")):
        return parse_number(plain.replace(",", "."), where)
    match = _ANGLE.fullmatch(plain)
    parts = [float((part or "0").replace(",", ".")) for part in match.groups()[1:4]] if match else []
    if not match or (match[1] and match[5]) or max(parts[1:]) >= 60:
        raise InputError(f"{_at(where)}{text!r} is not a {axis}. Write it in degrees, like -3.5.")
    side = match[1] or match[5]
    if side in (("N", "S") if axis == "longitude" else ("E", "W")):
        raise InputError(f"{_at(where)}{text!r} is given as a {axis}. Latitude and longitude are swapped; swap them.")
    return (parts[0] + parts[1] / 60 + parts[2] / 3600) * (-1 if side in ("-", "S", "W") else 1)


def table_text(path: Path) -> str:
    limits.TABLE.require_file(require_file(path))
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not a text table. If it is a workbook, save it as CSV (UTF-8).")
    return text


def _delimiter(text: str, known: Collection[str], is_value: Callable[[str], bool]) -> str:
    """Sniffed from the line that names the columns, or else from rows well below any title.

    Titles and decimal commas mislead a sniffer of the whole file.
    """
    lines = [line[:_SNIFFED_CHARACTERS] for line in text.strip().split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]]
    named = _known_header([re.split(f'[{_DELIMITERS}"]', line) for line in lines], known, is_value)
    split = [line for line in lines if any(mark in line for mark in _DELIMITERS)]
    sample = split[len(split) // 2 :] if named is None else [lines[named]]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff("\n".join(sample), _DELIMITERS).delimiter
    except csv.Error:  # One column.
        return _NO_DELIMITER


def _lines(path: Path, text: str, delimiter: str, known: Collection[str]) -> list[_Line]:
    """The rows that hold something, without the empty cells at their ends."""
    written = io.StringIO(text).readlines()
    reader = csv.reader(written, delimiter=delimiter, skipinitialspace=True, strict=True)
    lines, number = [], 1
    try:
        for raw in reader:
            cells = [cell.strip().strip("\u200b\ufeff\x1a") for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            is_note = written[number - 1].startswith("#" if len(cells) == 1 else "# ")
            if cells and not (is_note and _holds(cells, known) < 2):  # NumPy writes its header as a note.
                lines.append(_Line(number, cells))
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {number} opens a quote that does not end with its cell. Close or remove it."
        ) from None
    return lines


def _known_header(rows: list[list[str]], known: Collection[str], is_value: Callable[[str], bool]) -> int | None:
    """The first of the rows with the most known column names."""
    counts = [0 if any(is_value(cell.strip()) for cell in cells) else _holds(cells, known) for cells in rows]
    return counts.index(max(counts)) if any(counts) else None


def _header_index(rows: list[list[str]], known: Collection[str], is_value: Callable[[str], bool]) -> int:
    """Where the table proper starts: at the known column names, or else at the first row that is as full as most."""
    if (named := _known_header(rows, known, is_value)) is not None or not rows:
        return named or 0
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = statistics.mode([count for count in filled if count > 1] or [1])
    # A row that is too short for the rows below it is only a title if a row of names follows.
    first, full = (next(index for index, count in enumerate(filled) if count >= n) for n in (min(usual, 2), usual))
    return first if any(map(_is_number, rows[full])) else full


def _holds(cells: list[str], known: Collection[str]) -> int:
    return len({_key(cell) for cell in cells if len(cell) < 100} & {_key(name) for name in known})


def _names(path: Path, header: _Line) -> list[str]:
    names = [
        " ".join(cell.lower().removeprefix("# ").split()) or str(number)
        for number, cell in enumerate(header.cells, start=1)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}, line {header.number} has {count} columns called {name!r}. Rename or remove one.")
    return names


def _row(path: Path, names: list[str], line: _Line) -> Row:
    row = Row(zip(names, line.cells + [""] * len(names), strict=False))
    row.where = f"{path}, line {line.number}"
    if len(line.cells) > len(names):
        raise InputError(
            f"{row.where} has {len(line.cells)} cells, but the header has {len(names)}. "
            "Name every column, and put quotes around a value that holds the separator, such as a decimal comma."
        )
    return row


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return slug(re.sub(r"[(\[].*", "", name)).replace("-", "")


def _tidy(text: str) -> str:
    return unguarded(" ".join(text.translate(_TYPOGRAPHY).split()))


def _is_number(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(_tidy(cell).replace(",", ".")))


def _at(where: str) -> str:
    return f"{where}: " if where else ""
