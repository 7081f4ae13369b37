"""Text as people save and type it."""

import logging
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cache, lru_cache
from operator import length_hint
from pathlib import Path
from typing import Any

import chardetng_py
import pyjson5
import webencodings

from geoexam.errors import InputError
from geoexam.io import limits

log = logging.getLogger(__name__)
_PLAIN_LETTERS = str.maketrans({"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i", "þ": "th"})
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f]")
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_ESCAPE = re.compile(r"""\\(?:(?i:ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))|["'/bfnrtu\\]|(?P<stray>.))""")
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_TOML_FIXES = {
    r"[“”‘’]": "Use straight quotes",
    r"\xa0": "Replace its no-break space with a plain one",
    r"\\": "Write a path with / or in single quotes",
    r"=\s*(?!true|false)(?i:true|false|yes|no|on|off)\b": "Write true or false, in lower case",
    r"=\s*[-+\d.]+[, ]\d": "Write a number with a decimal point, and no mark between thousands",
    r"=\s*(#|$)": "Give it a value, or remove the line",
    r"": "Correct that line; text needs quotes",
}


def locate(path: Path) -> Path:
    """`path` as the disk spells it, if it is there: macOS stores `é` as two characters, and keyboards type one."""
    if str(path).isascii() or path.exists():
        return path
    folder = locate(path.parent)
    spellings = (folder / path.name, *(folder / unicodedata.normalize(form, path.name) for form in ("NFC", "NFD")))
    return next((spelling for spelling in spellings if spelling.exists()), path)


def require_file(path: Path) -> Path:
    if not (found := locate(path)).exists():
        raise InputError(f"There is no file {path}. Check the path; a relative one starts at the current folder.")
    return found


def file_called(folder: Path, name: str) -> Path | None:
    """The file of this name in any letter case."""
    if (folder / name).is_file():
        return folder / name
    return min((file for file in folder.glob("*") if file.name.lower() == name.lower()), default=None)


def read_text(path: Path) -> str:
    """A file's text with plain line ends, whether it was saved as UTF-8, UTF-16 or in a Windows code page."""
    if (path := require_file(path)).is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not (path.is_file() or path.is_fifo()):
        raise InputError(f"{path} is a device. Name a file.")
    limits.TEXT.require_file(path)
    text = decoded(path.read_bytes(), path)
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def decoded(data: bytes, label: object) -> str:
    """As a browser reads it. A code page is only ever a guess, so it is reported with a sample of how it reads."""
    # Not chardet, which misses a few GBK names among the keys of a GeoJSON file.
    # The detector passes over ASCII at once, but from there on takes a second for 5 MB.
    end = limits.MB + (first.start() if (first := _NON_ASCII.search(data)) else len(data))
    detector = chardetng_py.EncodingDetector()
    detector.feed(data[:end], last=end >= len(data))
    guess = detector.guess(tld=None, allow_utf8=True).replace("cp874", "windows-874")
    try:
        text, encoding = webencodings.decode(data, guess, errors="strict")
    except UnicodeDecodeError:
        raise InputError(f"{label} is not text, or mixes encodings. Save it as UTF-8, and a workbook as CSV.") from None
    if not encoding.name.startswith("utf"):
        words = (word for word in re.findall(r"[^\s\0,;\"]+", text[:end]) if not word.isascii())
        _warn_of_guess(str(label), encoding.name, " ".join(words)[:40])
    return text


@cache
def _warn_of_guess(label: str, encoding: str, sample: str) -> None:
    log.warning("%s is not UTF-8. Read as %s, it has %r. If that is wrong, save it as UTF-8.", label, encoding, sample)


def parse_json(text: str, label: object) -> Any:
    """A user's JSON, or JSON Lines as a list."""
    values = [value for _, value in json_values(text, label)]
    if not values:
        raise _not_json(label, text, 0, "it is empty")
    return values if len(values) > 1 else values[0]


def json_values(text: str, label: object) -> Iterator[tuple[int, Any]]:
    """One value after another, each with the line where it ends. As JSON5, they may have comments and last commas."""

    def checked(escape: re.Match[str]) -> str:
        if escape["stray"]:  # JSON5 would read C:\data as C:data.
            raise _not_json(label, text, escape.start(), "write a backslash twice")
        return r"\u003f" if escape["half"] else escape[0]  # A reply may be cut in the middle of an emoji.

    text = _ESCAPE.sub(checked, text)
    with suppress(pyjson5.Json5DecoderException):  # A large document is read twice as fast whole as from a stream.
        yield text.rstrip().count("\n") + 1, pyjson5.decode(text, limits.JSON_DEPTH.most)
        return
    unread, line, start = iter(text), 1, 0
    while True:
        try:
            value = pyjson5.decode_callback(next, limits.JSON_DEPTH.most, some=True, args=(unread, None))
        except pyjson5.Json5NestingTooDeep:
            raise InputError(limits.JSON_DEPTH.message(label)) from None
        except pyjson5.Json5DecoderException as error:
            if str(error.message).startswith("No JSON data"):
                return
            stray, position = getattr(error, "character", None), len(text) - length_hint(unread) - 1
            if stray == "," and error.result is None and start:  # Between two values.
                continue
            fault = f"{text[position]!r} is out of place" if stray else "a closing quote or bracket is missing"
            raise _not_json(label, text, position, fault) from None
        end = len(text) - length_hint(unread)
        line, start = line + text.count("\n", start, end), end
        yield line, value


def _not_json(label: object, text: str, position: int, fault: str) -> InputError:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return InputError(f"{label} is not valid JSON (line {line} column {column}: {fault}). Correct or export it again.")


_parsed_toml = lru_cache(maxsize=128)(tomllib.loads)
"""Wording and settings are read for each task in each city, and a copy takes far less time than parsing."""


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return deepcopy(_parsed_toml(text))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        fix = next(fix for pattern, fix in _TOML_FIXES.items() if re.search(pattern, line))
        if re.search("twice|overwrite", str(error)):
            fix = "Give each table and each setting once"
        raise InputError(f"{path} is not valid TOML: {error}. {fix}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Check that it is the right file.") from None


def one_line(text: str) -> str:
    """A name with single spaces, composed accents, and no control characters or terminal colours."""
    return " ".join(_CONTROLS.sub(" ", unicodedata.normalize("NFC", text)).split())


def field_name(name: object) -> str:
    """A key or a column's name as the code spells it: `Image Path` gives `image_path`."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", str(name)).strip().lower())


def slug(name: str) -> str:
    """A name without case, accents or punctuation, safe in a path: `São Paulo` gives `sao-paulo`."""
    letters = unicodedata.normalize("NFKD", name.lower().translate(_PLAIN_LETTERS)).lower()
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", unaccented)).strip("-")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
