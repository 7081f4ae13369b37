"""Finds which raster files are bands of one picture, and the metadata that belongs to them."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import shapely
from rasterio.io import DatasetReader

from geoexam.errors import InputError
from geoexam.io.text import counted, slug
from geoexam.sources.own.products import file_names, metadata
from geoexam.sources.raster_files import RASTER_SUFFIXES, is_binary, open_raster, outline_of, stated_roles

log = logging.getLogger(__name__)
_DEGREE_M = 111_320
_SAME_GROUND = 0.9
_POSITION = re.compile(r"b\d+|(?i:band)_?\d+")
"""Descriptions that tools number from 1, whichever of the satellite's bands they are."""


@dataclass(frozen=True)
class ProductFile:
    path: Path
    outline: shapely.Geometry
    pixel_m: float
    dtype: str
    is_one_band: bool
    """It may also have a mask, as the Copernicus Browser's have."""
    is_described: bool
    """It says by itself what its bands' roles are."""
    band_names: dict[int, str]
    """By index, as `names.band_in` spells them."""

    def covers_same_ground(self, other: "ProductFile") -> bool:
        shared = self.outline.intersection(other.outline).area
        return bool(shared > _SAME_GROUND * max(self.outline.area, other.outline.area))


@dataclass(frozen=True)
class Group:
    """The files of one scene."""

    files: tuple[ProductFile, ...]
    beside: dict[str, Path] = field(default_factory=dict)
    """The metadata files of its folder, by how the names of their rasters start."""
    is_in_given_order: bool = False
    """Otherwise the finest come first."""

    @property
    def path(self) -> Path:
        return self.files[0].path

    @property
    def name(self) -> str:
        if len(self.files) == 1:
            return self.path.stem
        return _shared_name(self.path, self.files[0].is_one_band) or _home(self.path).name.partition(".")[0]

    @property
    def title(self) -> str:
        return self.path.name if len(self.files) == 1 else f"The product of {self.path.name}"

    @property
    def band_names(self) -> set[str]:
        return {name for file in self.files for name in file.band_names.values()}

    @property
    def texts(self) -> tuple[str, str]:
        """The names that may tell what it is: its file's, then its folder's."""
        return self.path.name, _home(self.path).name

    @cached_property
    def metadata(self) -> metadata.Metadata | None:
        """That which is named after it, or else the only one in a folder that holds no other scene."""
        home, day = _home(self.path), file_names.day_in(self.path.name)
        for start, path in self.beside.items():
            if self.path.name.lower().startswith(start.lower()) if start else _is_in_safe(self.path):
                return metadata.read_metadata(path)
        if len(self.beside) != 1 or not self.band_names:
            return None
        rasters = (path for path in home.iterdir() if path.suffix.lower() in RASTER_SUFFIXES[:4])
        if day is None and any(_shared_name(path) != _shared_name(self.path) for path in rasters):
            return None
        only = metadata.read_metadata(*self.beside.values())
        return only if day in (None, only.day) else None


def group_files(paths: Sequence[Path]) -> list[Group]:
    """Bands belong together if their files differ only in band and resolution: by name, folder and ground."""
    files = [_read(path) for path in dict.fromkeys(paths) if not _is_safe_extra(path, paths)]
    alike: dict[tuple[Path, str], list[list[ProductFile]]] = defaultdict(list)
    groups: list[list[ProductFile]] = []
    for file in files:
        candidates = alike[_home(file.path), _shared_name(file.path, file.is_one_band)] if file.band_names else []
        if members := next((members for members in candidates if _joins(file, members)), None):
            members.append(file)
        else:
            candidates.append(members := [file])
            groups.append(members)
    beside = {home: _metadata_files(home) for home in {_home(file.path) for file in files}}
    found = [
        Group(tuple(sorted(members, key=lambda file: (round(file.pixel_m), file.path))), beside[_home(members[0].path)])
        for members in groups
    ]
    products = [group for group in found if len(group.files) > 2]
    extras = [group.path for group in found if len(group.files) == 1 and any(_is_extra(group, one) for one in products)]
    if extras:
        log.info("Left out %s beside the bands, such as %s.", counted(len(extras), "layer"), extras[0].name)
    return [group for group in found if group.path not in extras]


def in_given_order(paths: Sequence[Path]) -> Group:
    """Files of one band each, which the user says are one picture."""
    files = tuple(map(_read, paths))
    for file in files:
        if not file.covers_same_ground(files[0]):
            raise InputError(
                f"{file.path} and {paths[0]} do not cover the same ground, so they are not bands of one picture. "
                "Name the files of one picture, with one role for each in --bands."
            )
    return Group(files, is_in_given_order=True)


def _read(path: Path) -> ProductFile:
    with open_raster(path) as raster:
        is_one_band = raster.count == 1 or (raster.count == 2 and not raster.descriptions[1] and is_binary(raster, 2))
        in_name = file_names.band_in(path.stem) if is_one_band else None
        band_names = {1: in_name[1]} if in_name else _described(raster)
        unit_m = _DEGREE_M if raster.crs.is_geographic else raster.crs.linear_units_factor[1]
        is_described = stated_roles(raster) is not None
        return ProductFile(
            path, outline_of(raster), raster.res[1] * unit_m, raster.dtypes[0], is_one_band, is_described, band_names
        )


def _described(raster: DatasetReader) -> dict[int, str]:
    texts = ("" if _POSITION.fullmatch(text or "") else text or "" for text in raster.descriptions)
    found = dict(enumerate(map(file_names.band_in, texts), start=1))
    return {index: parts[1] for index, parts in found.items() if parts}


def _metadata_files(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"), key=lambda path: path.suffix.lower() == ".txt")
    return {match[1] or "": path for path in files if (match := metadata.FILE.fullmatch(path.name))}


def _is_in_safe(path: Path) -> bool:
    return "GRANULE" in path.absolute().parts[-5:-3]


def _home(path: Path) -> Path:
    """The product's folder. Band files may lie in a folder for each resolution."""
    folder = path.absolute().parent
    if _is_in_safe(path):
        return next(parent for parent in folder.parents if parent.name == "GRANULE").parent
    return folder if file_names.without_resolution(folder.name) else folder.parent


def _is_safe_extra(path: Path, paths: Sequence[Path]) -> bool:
    """Previews, and masks that are named after bands. A true-colour file that is named alone is wanted."""
    if not _is_in_safe(path) or ("IMG_DATA" in path.parts and file_names.band_in(path.stem)):
        return False
    return any("IMG_DATA" in other.parts and file_names.band_in(other.stem) for other in paths)


def _shared_name(path: Path, is_one_band: bool = True) -> str:
    parts = file_names.band_in(path.stem) if is_one_band else None
    return slug(file_names.without_resolution(f"{parts[0]} {parts[2]}" if parts else path.stem).replace("(Raw)", ""))


def _joins(file: ProductFile, members: list[ProductFile]) -> bool:
    """One band may come in several resolutions, but stacks that share a band are separate pictures."""
    taken = {name for other in members if not other.is_one_band for name in other.band_names.values()}
    is_new = taken.isdisjoint(file.band_names.values())
    return is_new and file.covers_same_ground(members[0])


def _is_extra(group: Group, product: Group) -> bool:
    """Whether it is a layer that came with the product, such as a true-colour picture or a temperature."""
    start = (file_names.band_in(product.path.stem) or [""])[0]
    return (
        group.path.name.startswith(start)
        and _home(group.path) == _home(product.path)
        and file_names.day_in(group.path.name) == file_names.day_in(product.path.name)
        and group.files[0].covers_same_ground(product.files[0])
    )
