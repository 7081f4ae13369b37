"""A workspace: the folder that holds one benchmark's settings, cities, data and releases."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from geoexam.errors import InputError
from geoexam.io.bundle import bundled
from geoexam.io.locks import take_turn
from geoexam.io.text import locate, read_text
from geoexam.settings import Settings, default_settings, load_settings
from geoexam.store import Store, write_atomic

SETTINGS_FILE = "geoexam.toml"
CITIES_FILE = "cities.geojson"
FORMAT_FILE = "data/format"
FORMAT_VERSION = 2
"""Of what a workspace keeps. Raise it when an earlier geoexam would misread those files."""
CELLS_FILE = "data/split-by-cells"
"""Marks a workspace that began in format 1, whatever its format is now."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    settings: Settings

    @property
    def cities_file(self) -> Path:
        return self.root / CITIES_FILE

    @property
    def store(self) -> Store:
        return Store(self.root / "data" / "cache")

    @property
    def releases(self) -> Path:
        return self.root / "releases"

    @property
    def kept(self) -> Path:
        """The folder of the questions that people or money have been spent on."""
        return self.root / "data" / "kept"

    @property
    def replies(self) -> Path:
        """The folder of models' replies, which were paid for."""
        return self.root / "data" / "replies"

    @property
    def splits_by_city(self) -> bool:
        """As against by ground cells. It never changes."""
        return _splits_by_city(self.root)

    def raise_format(self) -> None:
        """Called before writing what an earlier geoexam could not read, so that it asks to be upgraded."""
        if _known_format(self.root) < FORMAT_VERSION:
            _mark(self.root, self.splits_by_city)

    def sources_of(self, city_id: str) -> Path:
        """The folder of a city's own imagery and labels, which cannot be made again."""
        return self.root / "data" / "sources" / city_id

    def locked(self, purpose: str) -> AbstractContextManager[None]:
        """Makes other processes that want the same `purpose` wait their turn."""
        return take_turn(self.root, purpose)


def open_workspace(folder: str | Path = ".") -> Workspace:
    root = locate(Path(folder).expanduser()).resolve()
    if not (root / SETTINGS_FILE).is_file():
        raise InputError(
            f"{root} is not a workspace: it has no {SETTINGS_FILE}. Name one with -C DIR, "
            "or make one with `geoexam init DIR`."
        )
    _known_format(root)  # First, since a newer workspace may have settings that are unknown here.
    return Workspace(root, load_settings(root / SETTINGS_FILE, of_format_1=not _splits_by_city(root)))


def _known_format(root: Path) -> int:
    marker = root / FORMAT_FILE
    stated = read_text(marker).strip() if marker.exists() else "1"
    if not re.fullmatch(r"[1-9][0-9]{0,8}", stated):
        raise InputError(
            f"{marker} holds {stated!r:.40}, not the number of the workspace's format. Restore it from a backup, "
            f"or, if no newer geoexam has used the workspace, write {FORMAT_VERSION} in it if the cities in "
            f"{CITIES_FILE} have a split, and 1 if they have none."
        )
    if int(stated) > FORMAT_VERSION:
        raise InputError(f"{root} has format {stated}; this geoexam knows up to {FORMAT_VERSION}. Upgrade geoexam.")
    return int(stated)


def _splits_by_city(root: Path) -> bool:
    if (root / FORMAT_FILE).exists():
        is_new = _known_format(root) > 1
    else:  # As in a clone that left `data` out.
        cities = root / CITIES_FILE
        is_new = cities.is_file() and bool(re.search(rb'"split"\s*:\s*"(dev|test)"', cities.read_bytes()))
    return is_new and not (root / CELLS_FILE).exists()


def _mark(root: Path, splits_by_city: bool) -> None:
    if not splits_by_city:  # First, so that it never looks like a new workspace.
        write_atomic(root / CELLS_FILE, "Ground cells decide this workspace's splits. Keep this file.\n")
    write_atomic(root / FORMAT_FILE, f"{FORMAT_VERSION}\n")


def init_workspace(folder: str | Path, settings: str | None = None, *, splits_by_city: bool = True) -> Workspace:
    """Makes a workspace with the default cities, and `settings` or the default ones as TOML.

    A `cities.geojson` already there is kept, and so is the way in which data already there was split.
    """
    root = locate(Path(folder).expanduser()).resolve()
    if root.is_file():
        raise InputError(f"{root} is a file. Name a folder for the workspace.")
    if (root / SETTINGS_FILE).exists():
        raise InputError(f"{root} is a workspace already. Use it with -C, or name another folder.")
    splits_by_city &= not (root / FORMAT_FILE).exists() or _splits_by_city(root)
    for name in ("data", "flows", "builders", "prompts", "qc", "sources"):
        (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / CITIES_FILE).exists():
        write_atomic(root / CITIES_FILE, bundled(CITIES_FILE).read_bytes())
    _mark(root, splits_by_city)
    write_atomic(root / SETTINGS_FILE, settings or default_settings())
    return open_workspace(root)
