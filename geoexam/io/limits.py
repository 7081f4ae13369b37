"""The largest inputs that geoexam takes. docs/limits.md states the same figures, which a test checks."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from geoexam.errors import InputError

MB, GB = 2**20, 2**30
Refusal = Callable[[str], Exception]


@dataclass
class Limit:
    most: int
    unit: str
    of: str
    fix: str

    def __str__(self) -> str:
        if self.unit == "bytes" and self.most >= MB:
            return f"{self.most // GB} GB" if self.most >= GB else f"{self.most // MB} MB"
        return f"{self.most:,} {self.unit}"

    def message(self, what: object) -> str:
        return f"{what} is over the limit of {self} for {self.of}. {self.fix}"

    def require(self, amount: float, what: object, error: Refusal = InputError) -> None:
        if amount > self.most:
            raise error(self.message(what))

    def require_file(self, path: Path, what: object = None, error: Refusal = InputError) -> None:
        self.require(path.stat().st_size, what or path, error)

    def capped(self, chunks: Iterable[bytes], what: object, error: Refusal = InputError) -> Iterator[bytes]:
        """For a stream whose size is not known, or not to be believed."""
        size = 0
        for chunk in chunks:
            self.require(size := size + len(chunk), what, error)
            yield chunk


_CLIP, _UNPACK, _ADDRESS = "Clip it to the city first.", "Unpack it, and name what you need.", "Check the address."

CITY_AREA = Limit(100_000, "km²", "the box around a city", "Draw its built-up part, or list it as several cities.")
CITIES = Limit(2_000, "cities", "a list of cities", "Shorten it.")

RASTER = Limit(10**10, "pixels", "a raster", "Clip it to the city, or cut it into tiles.")
PICTURE = Limit(3 * GB, "bytes", "the pixels that are read at once", "Cut it into tiles.")
EVIDENCE = Limit(512 * MB, "bytes", "the pixels of one file of evidence", "Get the release again.")
IMAGE_SIDE = Limit(8_192, "pixels a side", "a question's image", "Get the release again.")

TABLE = Limit(GB, "bytes", "a table", "Split it.")
TEXT = Limit(2 * GB, "bytes", "a JSON or text file", "Split it, or save its features as a GeoPackage.")
FEATURES = Limit(20_000_000, "features", "a vector file", _CLIP)
JSON_DEPTH = Limit(200, "levels", "the nesting of JSON", "Check that it is the right file.")
"""pydantic's parser sets this one."""
RELEASE_FILE = Limit(8 * GB, "bytes", "a file of a release or a rebuild export", "Get it again.")

ZIP_MEMBERS = Limit(10_000, "files", "a zipped vector file", _UNPACK)
IMAGERY_MEMBERS = Limit(10_000, "files", "an archive of imagery", _UNPACK)
UNPACKED = Limit(4 * GB, "bytes", "what is unpacked at once", _UNPACK)
TRAINING_MEMBERS = Limit(20_000_000, "files", "a training set's archive", "Split it.")
TRAINING_EXPANSION = Limit(100, "times its size", "what a training set's archive unpacks to", _UNPACK)

PROVIDER_REPLY = Limit(GB, "bytes", "a provider's reply", "Check the address, or make the city smaller.")
DOWNLOAD = Limit(32 * GB, "bytes", "a download", "Name a smaller file, or download it yourself and give its path.")
TIFF_HEADER = Limit(256 * MB, "bytes", "the header of a remote TIFF", _ADDRESS)
SEARCH_PAGES = Limit(2_000, "pages", "a search", "Search a smaller area.")
CATALOGUE_FILES = Limit(50_000, "files", "a static catalogue", "Name one of its collections.")
MODEL_REPLY = Limit(16 * MB, "bytes", "a model's reply", "Check its base_url, or lower max_output_tokens.")
MASK_OUTLINES = Limit(1_000, "outlines", "a mask in a reply", "Give it as an image.")


def parse_json(content: str | bytes, what: object, error: Refusal = InputError) -> Any:
    """As `json.loads`, with its `ValueError` for what is not JSON. Nesting past the limit raises `error`.

    Half a surrogate pair, which could never be written to a file, becomes a question mark.
    For a file that a person may have edited, `text.parse_json` forgives more.
    """
    try:
        return from_json(content)
    except (ValueError, TypeError) as fault:
        if "recursion limit" in str(fault):
            raise error(JSON_DEPTH.message(what)) from None
    try:
        value = json.loads(content)  # It also takes a byte order mark and UTF-16.
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise error(JSON_DEPTH.message(what)) from None
