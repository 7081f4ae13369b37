"""Keeps the paths that someone else's files name inside their folder."""

import os
import re
from pathlib import Path

_LONGEST = 4096
_LEAVING = re.compile(r"^(?:[/\\~]|[A-Za-z]:|file:)|(?:^|[/\\])\.\.(?:$|[/\\])")


def leaves_folder(name: str) -> bool:
    """By its spelling alone, on any system."""
    return bool(_LEAVING.search(name))


def inside(folder: Path, name: str | Path) -> Path | None:
    """Where `name` leads from `folder`, with links followed. None if that is outside it, or is no path at all."""
    if len(str(name)) > _LONGEST:
        return None
    try:
        path = Path(os.path.realpath(folder / name))  # Unlike `resolve`, it does not raise on a loop of links.
    except (OSError, ValueError):
        return None
    return path if path.is_relative_to(os.path.realpath(folder)) else None


def file_inside(folder: Path, name: str | Path) -> Path | None:
    """As `inside`, for a regular file that exists."""
    path = inside(folder, name)
    return path if path and os.path.isfile(path) else None  # noqa: PTH113  `is_file` raises on a name that is too long.
