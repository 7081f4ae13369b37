"""How long verdicts take. That is no part of a verdict, so it stays out of the ledger and is never published."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from pydantic import TypeAdapter, ValidationError

from geoexam.review.studio.server import home_of
from geoexam.store import write_atomic
from geoexam.workspace import Workspace

_LONGEST_S = 300
"""The clock runs on while a reviewer is away."""
_SECONDS = TypeAdapter(dict[str, float])


def _path(workspace: Workspace) -> Path:
    return home_of(workspace) / "seconds.json"


def _stored(workspace: Workspace) -> dict[str, float]:
    try:
        return _SECONDS.validate_json(_path(workspace).read_bytes())
    except (FileNotFoundError, ValidationError):  # The next pull writes it anew.
        return {}


def note_seconds(workspace: Workspace, by_source: Mapping[str, float]) -> None:
    write_atomic(_path(workspace), _SECONDS.dump_json(_stored(workspace) | dict(by_source)))


def usual_seconds(workspace: Workspace) -> float | None:
    times = [min(seconds, _LONGEST_S) for seconds in _stored(workspace).values() if seconds > 0]
    return fmean(times) if times else None
