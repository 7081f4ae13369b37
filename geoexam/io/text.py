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

from geoexam.errors import InputError
from geoexam.io import limits

log = logging.getLogger(__name__)
_PLAIN_LETTERS = str.maketrans({"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i", "þ": "th"})
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f]")
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_JSON_COMMENT = r"//[^\n]*+|/\*[^*]*+\*/"
_JSON_SLIP = re.compile(rf'("(?:[^"\\\n]|\\.)*+"?)|{_JSON_COMMENT}|,(?=(?:\s|{_JSON_COMMENT})*+[\]}}])|\xa0')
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
    """A file's text with plain line ends, whether it was saved as UTF-8, UTF-16 or Windows-1252."""
    if (path := require_file(path)).is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not (path.is_file() or path.is_fifo()):
        raise InputError(f"{path} is a device. Name a file.")
    limits.TEXT.require_file(path)
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        text = decode(data.removeprefix(codecs.BOM_UTF8), str(path))
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def decode(data: bytes, label: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        if b"\0" not in data:
            _warn_of_encoding(label)
        return data.decode("cp1252", errors="replace")


@cache
def _warn_of_encoding(label: str) -> None:
    log.warning("%s is not UTF-8, so it is read as Western European. If names look wrong, save it as UTF-8.", label)


def parse_json(text: str, label: object, as_pairs: bool = False) -> Any:
    """A user's JSON, or JSON Lines as a list. Comments and a comma after the last item are passed over.

    With `as_pairs`, each object is a tuple of pairs, in which a repeated key can be seen.
    """
    try:
        try:
            document = limits.parse_json(text, label)
        except json.JSONDecodeError:
            document = limits.parse_json(text := _one_document(strict_json(text)), label)
    except ValueError as error:
        raise InputError(f"{label} is not valid JSON ({error}). Correct it, or export it again.") from None
    return json.loads(text, object_pairs_hook=tuple) if as_pairs else document


def strict_json(text: str) -> str:
    """With spaces for what editing by hand leaves in JSON, so that lines and columns stay where they were."""
    return _JSON_SLIP.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)


def _one_document(text: str) -> str:
    rows = [line.strip().removesuffix(",") for line in text.rstrip().split("\n")]
    filled = list(filter(None, rows))
    if len(filled) > 1 and all(row.startswith("{") and row.endswith("}") for row in filled):
        return "[" + "\n".join(row and f"{row}," for row in rows).removesuffix(",") + "]"
    return text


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
