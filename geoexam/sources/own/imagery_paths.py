"""Finds the rasters in the files, folders and archives that a user names."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from geoexam.errors import InputError
from geoexam.io.text import require_file
from geoexam.sources.own.archives import is_archive, unpack
from geoexam.sources.own.products import file_names, metadata
from geoexam.sources.raster_files import RASTER_SUFFIXES, open_raster
from geoexam.store import PARTIAL

log = logging.getLogger(__name__)


@contextmanager
def rasters_at(paths: Sequence[str | Path], room: Path) -> Iterator[list[Path]]:
    """Archives are unpacked under `room` until the block ends. Its errors name the archive, not that copy."""
    if not paths:
        raise InputError("No imagery was named. Give at least one raster.")
    unpacked: dict[Path, Path] = {}
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=room) as scratch:

        def rasters(path: Path) -> list[Path]:
            if is_archive(path):
                folder = Path(scratch, str(len(unpacked)), path.name)
                unpacked[folder] = path
                unpack(path, folder)
                return rasters(folder)
            if path.is_dir():
                return [
                    file for found in _in_folder(path) for file in (rasters(found) if is_archive(found) else [found])
                ]
            if named := metadata.FILE.fullmatch(path.name):  # GIS programs open a product by its metadata file.
                return [file for file in _in_folder(path.parent) if file.name.startswith(named[1] or "")]
            return [path]

        try:
            files = [file for path in paths for file in rasters(require_file(Path(path).expanduser()))]
            if not files:
                raise InputError(f"No raster lies beside {paths[0]}. Put the product's band files there.")
            yield files
        except InputError as error:
            message = str(error)
            for folder, archive in unpacked.items():
                message = message.replace(str(folder), str(archive))
            raise InputError(message) from None


def _in_folder(folder: Path) -> list[Path]:
    """Its rasters, and the archives that are named as products. Others may hold labels, or anything."""
    everything = sorted(folder.rglob("[!.]*"))
    inside = [file for file in everything if file.suffix.lower() in RASTER_SUFFIXES[:4]]
    archives = [file for file in everything if is_archive(file) and (not inside or file_names.is_product_id(file.name))]
    if not inside and not archives:
        raise InputError(f"The folder {folder} holds no GeoTIFF, VRT or JPEG 2000 file. Name the rasters.")
    # A VRT stands for the tiles beside it, which often have no position of their own.
    mosaics = [file for file in inside if file.suffix.lower() == ".vrt"]
    if mosaics and (others := sorted({file.resolve() for file in inside} - _files_of(mosaics))):
        log.warning("%s is in no VRT of its folder and is left out. Name such files to add them.", others[0])
    return (mosaics or inside) + archives


def _files_of(mosaics: list[Path]) -> set[Path]:
    found = set()
    for mosaic in mosaics:
        with open_raster(mosaic) as raster:
            found |= {Path(file).resolve() for file in raster.files}
    return found
