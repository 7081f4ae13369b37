"""Text as people save and type it."""

import codecs
import json
import logging
import re
import tomllib
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

import rapidjson

from geoexam.errors import InputError
from geoexam.io import limits

log = logging.getLogger(__name__)
_PLAIN_LETTERS = str.maketrans({"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i", "þ": "th"})
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f]")
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_INDENT = re.compile(r"^ *+\xa0[ \xa0]*+", re.MULTILINE)  # As copied from a web page.
_CODE_PAGES = ("gb18030", "big5", "cp932", "cp949", "cp874", *(f"cp{number}" for number in range(1250, 1257)))
"""What Windows and its spreadsheets save, by region."""
_WESTERN_ODDS = 3
"""A few Spanish or Portuguese names look as much like Czech or Hungarian, so a near tie goes to the commoner case."""
_NON_ASCII_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][0-9@-\xff]*+")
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
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    text = data.decode(encoding_of(data, path), errors="replace")
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def encoding_of(data: bytes, label: object) -> str:
    """Unicode is certain. Anything else is chardet's guess, which is reported with a sample of how it reads."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if is_utf8(data) or b"\0" in data:  # Callers refuse what is not text.
        return "utf-8"
    import chardet

    words = b" ".join(_NON_ASCII_WORD.findall(data))  # Keys, headers and numbers would drown the few words that tell.
    guesses = chardet.detect_all(words, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False)
    best = max(guesses, key=lambda guess: guess["confidence"] * (_WESTERN_ODDS if guess["encoding"] == "cp1252" else 1))
    encoding = best["encoding"] or "cp1252"
    _warn_of_guess(str(label), encoding, words[:200].decode(encoding, errors="replace")[:40])
    return encoding


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


@cache
def _warn_of_guess(label: str, encoding: str, sample: str) -> None:
    log.warning("%s is not UTF-8. Read as %s, it has %r. If that is wrong, save it as UTF-8.", label, encoding, sample)


def parse_json(text: str, label: object, as_pairs: bool = False) -> Any:
    """A user's JSON, or JSON Lines as a list. Comments and a comma after the last item are passed over.

    With `as_pairs`, each object is a tuple of pairs, in which a repeated key can be seen.
    """
    try:
        document = limits.parse_json(text, label)  # It also takes half a surrogate pair, which RapidJSON refuses.
        return json.loads(text, object_pairs_hook=tuple) if as_pairs else document
    except ValueError:
        if listed := _lines_as_list(text):
            return parse_json(listed, label, as_pairs)
    text = _INDENT.sub(lambda indent: " " * len(indent[0]), text)
    decoder = _PairsDecoder if as_pairs else rapidjson.Decoder
    try:
        document = decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
        limits.parse_json(json.dumps(document), label)  # For its limit on nesting.
        return document
    except RecursionError:
        raise InputError(limits.JSON_DEPTH.message(label)) from None
    except ValueError as error:
        fault = _with_line(error, text)
        raise InputError(f"{label} is not valid JSON ({fault}). Correct it, or export it again.") from None


class _PairsDecoder(rapidjson.Decoder):
    def start_object(self) -> list[Any]:
        return []

    def end_object(self, pairs: list[Any]) -> tuple[Any, ...]:
        return tuple(pairs)


def _lines_as_list(text: str) -> str | None:
    """JSON Lines as a list, with each object still on its line. None for other text."""
    lines = text.split("\n")
    rows = [index for index, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("//")]
    are_objects = len(rows) > 1 and all(lines[index].lstrip().startswith("{") for index in rows)
    if not (are_objects and lines[rows[0]].rstrip(", \t").endswith("}")):
        return None
    for index in rows:
        lines[index] = lines[index].rstrip().removesuffix(",") + ("]" if index == rows[-1] else ",")
    return "[" + "\n".join(lines)


def _with_line(error: ValueError, text: str) -> str:
    """RapidJSON counts bytes, and people lines."""

    def place(offset: re.Match[str]) -> str:
        lines = text.encode(errors="replace")[: int(offset[1])].decode(errors="ignore").split("\n")
        return f"line {len(lines)} column {len(lines[-1]) + 1}"

    return re.sub(r"Parse error at offset (\d+)", place, str(error)).rstrip(".")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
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
