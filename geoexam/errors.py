"""The errors that geoexam raises on purpose. Each message names the cause and the next step."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError


class GeoexamError(Exception):
    """A check failed or the work is incomplete."""

    exit_code = 1


class DamagedRelease(GeoexamError):
    """A file of a release is missing or is not what it should be."""


class InputError(GeoexamError):
    """A file, name or setting cannot be used as given. Nothing was changed."""

    exit_code = 2


class SourceError(GeoexamError):
    """Imagery or labels could not be read. Never to be taken as "nothing there"."""


class UnreadableError(SourceError):
    """A file is damaged, or is not what its address promised."""


class DiskFull(GeoexamError):
    """A write met a full disk, a quota or a limit on the size of files."""


@contextmanager
def naming_a_full_disk(target: Path | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFull(
            f"There is no room on the disk for {target or error.filename or 'a file'} ({error.strerror}). Free some, "
            "as `geoexam clean` does, and run the same command again: finished work is kept."
        ) from None


def unknown(kind: str, name: str, known: Iterable[str], fix: str) -> InputError:
    """The error for a name that is not among `known`, with the nearest spelling if there is one."""
    nearest = difflib.get_close_matches(name.lower(), list(known), n=1, cutoff=0.7)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} {fix}")


def how_to_install(extra: str) -> str:
    """geoexam is on no package index, so an extra comes from its source."""
    return f'Run `pip install ".[{extra}]"` in the checkout of geoexam.'


def explain(error: ValidationError, limit: int = 3) -> str:
    """Pydantic's findings as one line, each with its place and the value given."""
    findings = []
    for finding in error.errors()[:limit]:
        place = ".".join(str(part) for part in finding["loc"])
        message = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "extra_forbidden":
            findings.append(f"{place} is not a known name")
        elif finding["type"] == "missing":
            findings.append(f"{place} is missing")
        elif isinstance(finding["input"], dict | bytes):
            findings.append(f"{place}: {message}" if place else message)
        else:
            findings.append(f"{place} = {finding['input']!r:.60}: {message}")
    return "; ".join(findings)
