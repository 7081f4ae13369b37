"""Compares chips with every registered training set, by ground and by pixels."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from rasterio.errors import RasterioError

from geoexam.errors import GeoexamError
from geoexam.geo import ground
from geoexam.io.text import counted
from geoexam.qc.leakage.features import features_of, fitted
from geoexam.qc.leakage.footprints import Overlap, overlaps
from geoexam.qc.leakage.index import Copy, ImageIndex
from geoexam.qc.leakage.register import THREADS
from geoexam.qc.leakage.rules import has_ground, is_wide
from geoexam.qc.leakage.training_images import chip_picture
from geoexam.qc.leakage.training_sets import FOOTPRINTS, PIXELS, TrainingSet, damaged, folder_of
from geoexam.records import Chip, Record
from geoexam.store import digest
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_VERSION = 1
"""Of the search by pixels. Raising it sets stored results aside."""
_SAVED_EVERY = 2000


class Match(Record):
    training_set: str
    overlap: Overlap | None = None
    found: Copy | None = None

    @property
    def by(self) -> Literal["pixels", "ground"]:
        return "pixels" if self.found else "ground"


class _Searched(Record):
    """The chips that one set's images have been searched for, by their files of pixels."""

    results: dict[str, Copy | Literal["plain", "absent"]] = {}


class LeakageComparison:
    def __init__(self, workspace: Workspace, sets: Sequence[TrainingSet], locate: Callable[[str], Path]) -> None:
        self.workspace, self.sets, self.locate = workspace, sets, locate
        self.chips: dict[Chip, list[Match]] = {}
        self.plain: set[Chip] = set()
        self.only_shared: dict[str, set[Chip]] = {one.name: set() for one in sets}
        """By training set, the wide views whose ground it has, but not their acquisition."""
        self._indexes: dict[str, ImageIndex] = {}
        self._results = {
            one.name: (workspace.store.get("leakage", _key(one), _Searched) or _Searched()).results
            for one in sets
            if one.images
        }

    def add(self, chips: Iterable[Chip]) -> None:
        new = [chip for chip in dict.fromkeys(chips) if chip not in self.chips]
        self._search(new)
        self.chips |= {chip: [] for chip in new}
        placed = [chip for chip in new if has_ground(chip)]
        patches = [ground.footprint(chip.bounds, chip.crs) for chip in placed]
        wide = [self.workspace.settings.leakage.keep_wide_views and is_wide(chip) for chip in placed]
        for one in self.sets if new else ():
            table, gap_days = folder_of(self.workspace, one.name) / FOOTPRINTS, self.workspace.settings.leakage.gap_days
            try:
                shared = overlaps(table, patches, [chip.datetime for chip in placed], gap_days, wide)
            except (OSError, ValueError):
                raise damaged(one.name) from None
            self.only_shared[one.name] |= {placed[number] for number in shared if shared[number].only_shared}
            by_ground = {placed[number]: overlap for number, overlap in shared.items() if not overlap.only_shared}
            by_pixels = self._copies(one, new) if one.images else {}
            for chip in (chip for chip in new if chip in by_ground or chip in by_pixels):
                self.chips[chip].append(
                    Match(training_set=one.name, overlap=by_ground.get(chip), found=by_pixels.get(chip))
                )

    def matches(self, chips: Iterable[Chip]) -> list[Match]:
        return [match for chip in chips for match in self.chips[chip]]

    def index(self, name: str) -> ImageIndex:
        if name not in self._indexes:
            try:
                self._indexes[name] = ImageIndex(folder_of(self.workspace, name) / PIXELS)
            except (OSError, ValueError, EOFError):
                raise damaged(name) from None
            if not self._indexes[name].shards:
                raise damaged(name)
        return self._indexes[name]

    def _search(self, chips: Sequence[Chip]) -> None:
        """A chip's features are found once for all the sets."""
        by_pixels = {_name(chip): chip for chip in chips}.values()
        wanted = [chip for chip in by_pixels if any(_name(chip) not in own for own in self._results.values())]
        if not wanted:
            return
        log.info("Looking for %s among the training images", counted(len(wanted), "chip"))
        indexes = {name: self.index(name) for name in self._results}
        with ThreadPoolExecutor(THREADS) as pool:
            for start in range(0, len(wanted), _SAVED_EVERY):
                list(pool.map(lambda chip: self._search_one(chip, indexes), wanted[start : start + _SAVED_EVERY]))
                for one in (one for one in self.sets if one.images):
                    self.workspace.store.put("leakage", _key(one), _Searched(results=self._results[one.name]))

    def _search_one(self, chip: Chip, indexes: dict[str, ImageIndex]) -> None:
        try:
            features = features_of(fitted(chip_picture(chip, self.locate(chip.pixels))))
        except RasterioError:
            raise GeoexamError(f"The chip {chip.pixels} cannot be read. Run `geoexam clean` and build again.") from None
        for name, own in self._results.items():
            if _name(chip) not in own:
                own[_name(chip)] = "plain" if features.is_plain else indexes[name].find(features) or "absent"

    def _copies(self, one: TrainingSet, chips: Sequence[Chip]) -> dict[Chip, Copy]:
        results = self._results[one.name]
        self.plain |= {chip for chip in chips if results[_name(chip)] == "plain"}
        return {chip: result for chip in chips if isinstance(result := results[_name(chip)], Copy)}


def _name(chip: Chip) -> str:
    """Several chips may be parts of one file."""
    return f"{chip.pixels}{chip.bounds}" if chip.part_of else chip.pixels


def _key(one: TrainingSet) -> str:
    return digest(one.digest, _VERSION)
