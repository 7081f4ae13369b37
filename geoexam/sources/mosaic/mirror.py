"""A remote raster as a sparse local file, which holds its header and the blocks that have been asked for.

GDAL decodes that file as it would any other. So the pixels equal those of a local copy, and GDAL, whose messages and
logs quote addresses, never sees a signed URL. GDAL's own range reading also cannot renew a token, and does not notice a
reply that is short, misplaced or of a changed file.
"""

import re
import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests
import tenacity
from rasterio.windows import Window

from geoexam.errors import SourceError, UnreadableError, naming_a_full_disk
from geoexam.io import limits
from geoexam.sources import http
from geoexam.sources.mosaic.tiff_layout import SIGNATURES, Image, Span, full_size_images

_HEADER_BYTES = 16 << 10
_REQUEST_BYTES = 8 << 20
_GAP_BYTES = 64
"""Blocks this near share a request. A COG has eight bytes between neighbours."""
_REFUSED = (400, 401, 403)
_SIGNINGS = 3
_REQUESTS = ThreadPoolExecutor(32, "request")
"""Shared by all files, so that connections are limited and kept open."""


class Mirror:
    def __init__(self, path: Path, href: str, sign: Callable[[], str]) -> None:
        self.path, self._href, self._sign = path, http.redact(href), sign
        self.path.touch()
        self.is_tiff = self._has_header = False
        self._held: list[Span] = []
        self._images: list[Image] = []
        self._size = 0
        self._tag: str | None = None
        self._lock = threading.Lock()

    def fetch_header(self) -> None:
        with self._lock:
            if self._has_header:
                return
            self._hold([self._get((0, _HEADER_BYTES))])
            (start,) = self._read([(0, min(4, self._size))])
            if start.lstrip().startswith((b"<", b"{")):
                raise http.HttpError(f"{self._href} answered with a page of text in place of the raster.", 200)
            self.is_tiff = start in SIGNATURES
            if not self.is_tiff:
                limits.DOWNLOAD.require(self._size, self._href, SourceError)
                self._fetch([(0, self._size)])
            try:
                self._images = full_size_images(self._read) if self.is_tiff else []
            except (ValueError, LookupError, ArithmeticError, struct.error) as error:
                raise UnreadableError(f"{self._href} is a damaged TIFF file: {error}.") from None
            self._has_header = True

    def fetch_blocks(self, indexes: Sequence[int], windows: Iterable[Window]) -> None:
        """Must come before the file is opened to read these windows: what has not been fetched reads as zeros."""
        spans = [span for window in windows for image in self._images for span in image.spans(indexes, window)]
        with self._lock:
            self._fetch(spans)

    def _read(self, spans: Sequence[Span]) -> list[bytes]:
        if lacking := _without(spans, self._held):  # More of the header is likely to follow.
            self._fetch((start, max(stop, min(start + _HEADER_BYTES, self._size))) for start, stop in lacking)
        with self.path.open("rb") as file:
            return [file.read(stop - file.seek(start)) for start, stop in spans]

    def _fetch(self, spans: Iterable[Span]) -> None:
        lacking = _without(spans, self._held)
        if any(stop > self._size for _, stop in lacking):
            raise UnreadableError(f"{self._href} is cut short: it ends at byte {self._size:,}, before its contents do.")
        parts = [
            (first, min(first + _REQUEST_BYTES, stop))
            for start, stop in _joined(lacking, _GAP_BYTES)
            for first in range(start, stop, _REQUEST_BYTES)
        ]
        self._hold(_REQUESTS.map(self._get, parts))

    def _hold(self, spans: Iterable[Span]) -> None:
        self._held = _joined([*self._held, *spans], 0)

    def _get(self, span: Span) -> Span:
        """Returns what came, which is the whole file from a server that ignores ranges."""
        received: list[Span] = []

        # As a hook, the body's transfer is part of the request, and is retried with it.
        def receive(reply: requests.Response, **_: Any) -> None:
            if 200 <= reply.status_code < 300:
                with reply:
                    received.append(self._write(reply, span))

        headers = {"Range": f"bytes={span[0]}-{span[1] - 1}", "Accept-Encoding": "identity"}
        urls = [self._sign()]

        def is_signed_anew(error: BaseException) -> bool:
            if not isinstance(error, http.HttpError) or error.status not in _REFUSED or len(urls) == _SIGNINGS:
                return False
            urls.append(self._sign())
            return urls[-1] not in urls[:-1]

        tenacity.Retrying(retry=tenacity.retry_if_exception(is_signed_anew))(
            lambda: http.request("GET", urls[-1], headers=headers, stream=True, hooks={"response": receive})
        )
        return received[-1]

    def _write(self, reply: requests.Response, asked: Span) -> Span:
        start, stop, size = self._extent(reply, asked)
        tag = reply.headers.get("ETag")
        if self._size and (size != self._size or (tag and self._tag and tag != self._tag)):
            raise SourceError(f"{self._href} changed while it was being read. Run the command again.")
        with naming_a_full_disk(self.path), self.path.open("r+b") as file:
            if not self._size:
                file.truncate(size)
                self._size, self._tag = size, tag
            file.seek(start)
            for chunk in reply.iter_content(1 << 19):
                if file.tell() + len(chunk) > stop:
                    raise http.HttpError(f"{self._href} sent more than it announced.")
                file.write(chunk)
            if file.tell() != stop:
                raise http.HttpError(f"The reply of {self._href} broke off.")
        return start, stop

    def _extent(self, reply: requests.Response, asked: Span) -> tuple[int, int, int]:
        """Where the reply's body starts and stops, and the size of the file."""
        length = reply.headers.get("Content-Length", "")
        if reply.status_code == 200 and length.isdigit() and int(length):
            return 0, int(length), int(length)
        if stated := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", reply.headers.get("Content-Range", "")):
            start, last, size = map(int, stated.groups())
            if (start, last + 1) == (asked[0], min(asked[1], size)):
                return start, last + 1, size
        raise http.HttpError(f"{self._href} did not send the bytes that were asked for.")


def _joined(spans: Iterable[Span], gap: int) -> list[Span]:
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return joined


def _without(spans: Iterable[Span], held: Sequence[Span]) -> list[Span]:
    """`held` is sorted."""
    lacking = []
    for start, stop in _joined(spans, 0):
        for first, end in held:
            if first < stop and end > start:
                lacking.append((start, first))
                start = end
        lacking.append((start, stop))
    return [(start, stop) for start, stop in lacking if start < stop]
