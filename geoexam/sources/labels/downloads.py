"""Files that cities share: each is made once, in the cache, while other workers wait."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import requests

from geoexam.errors import SourceError, UnreadableError
from geoexam.sources import http
from geoexam.store import digest, ensure_file
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


def today() -> date:
    return datetime.now(UTC).date()


def place_of(workspace: Workspace, key: object, suffix: str) -> Path:
    return workspace.store.path("downloads", f"{digest(key)}{suffix}")


@contextmanager
def shared(workspace: Workspace, key: object, suffix: str, make: Callable[[Path], object]) -> Iterator[Path]:
    """The file that `make` writes. If it proves unreadable in the block it is removed, for the next run to make."""
    path = place_of(workspace, key, suffix)
    with workspace.locked(f"download-{path.name}"):
        ensure_file(path, make)
    try:
        yield path
    except UnreadableError:
        path.unlink(missing_ok=True)
        raise


@contextmanager
def downloaded(workspace: Workspace, url: str, suffix: str) -> Iterator[Path]:
    def make(target: Path) -> None:
        log.info("Downloading %s", http.redact(url))
        http.download(url, target)

    with shared(workspace, url, suffix, make) as path:
        yield path


def daily(workspace: Workspace, key: object, read: Callable[[], Any]) -> Any:
    """What `read` gives, asked once a day for all cities. It must raise unless its result is whole."""

    def make(target: Path) -> None:
        target.write_text(json.dumps(read()), encoding="utf-8")

    with shared(workspace, (key, today().isoformat()), ".json", make) as path:
        return json.loads(path.read_bytes())


def probe(url: str, *signatures: bytes, within: int = 0) -> str:
    """Reads only the start of a large file, which must have one of `signatures` at most `within` bytes in."""
    headers = {"Range": "bytes=0-63", "Accept-Encoding": "identity"}
    with http.request("GET", url, headers=headers, stream=True, retries=0) as reply:
        try:
            start = next(reply.iter_content(64), b"")
        except requests.RequestException:
            raise SourceError(f"The reply of {http.redact(url)} broke off.") from None
    if not any(signature in start[: within + len(signature)] for signature in signatures):
        raise SourceError(f"{http.redact(url)} is not the kind of file that was expected. Check the address.")
    return f"{http.redact(url).rsplit('/', 1)[-1]} can be downloaded"
