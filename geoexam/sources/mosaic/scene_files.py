"""Opens the files of scenes, local or remote, and keeps what has been fetched while it may be needed again."""

import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geoexam.errors import InputError, SourceError, UnreadableError
from geoexam.io.scratch import Scratch
from geoexam.records import Scene
from geoexam.sources.http import redact
from geoexam.sources.mosaic.mirror import Mirror
from geoexam.sources.raster_files import open_plain, require_readable_blocks

Locate = Callable[[Scene, str], str]
"""Turns a scene's href into a path or URL that can be read now. It is called again for each request."""


class SceneFiles:
    def __init__(self, locate: Locate) -> None:
        self._locate = locate
        self._mirrors: dict[str, Mirror] = {}
        self._folder: Scratch | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
        if self._folder:
            self._folder.cleanup()

    @contextmanager
    def open(
        self, scene: Scene, href: str, indexes: Sequence[int], plan: Callable[[DatasetReader], list[Window | None]]
    ) -> Iterator[tuple[DatasetReader, list[Window | None]]]:
        """Yields the raster and the windows that `plan` chose in it. Only those may be read, in the bands `indexes`."""
        source = self._source(scene, href)

        def planned(raster: DatasetReader) -> list[Window | None]:
            if max(indexes) > raster.count or raster.crs is None:
                lacking = "coordinate system" if raster.crs is None else f"band {max(indexes)}"
                raise UnreadableError(f"{redact(href)} of the scene {scene.id} has no {lacking}.")
            require_readable_blocks(raster)
            return plan(raster)

        try:
            if isinstance(source, str):
                with rasterio.Env(), open_plain(Path(source)) as raster:
                    yield raster, planned(raster)
                return
            source.fetch_header()
            # Other formats, such as VRT, could send GDAL to files and hosts that the catalogue does not name.
            driver = "GTiff" if source.is_tiff else "JP2OpenJPEG"
            with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
                with rasterio.open(source.path, driver=driver) as raster:
                    windows = planned(raster)
                source.fetch_blocks(indexes, [window for window in windows if window is not None])
                with rasterio.open(source.path, driver=driver) as raster:  # Anew, or GDAL's buffers would be stale.
                    yield raster, windows
        except (RasterioError, InputError) as error:
            reason = str(error.__cause__ or error)
            if isinstance(source, Mirror):
                reason = reason.replace(str(source.path), "the file").replace(source.path.name, "the file")
            raise UnreadableError(redact(f"Cannot read {href} of the scene {scene.id}: {reason}")) from None

    def keep_only(self, hrefs: Collection[str]) -> None:
        """Frees the disk space of all other files."""
        for href in self._mirrors.keys() - hrefs:
            self._mirrors.pop(href).path.unlink(missing_ok=True)

    def _source(self, scene: Scene, href: str) -> str | Mirror:
        def locate() -> str:
            with self._lock:  # One thread renews a token, and the others then find it.
                self._check_open()
                return self._locate(scene, href).removeprefix("/vsicurl/")

        if href not in self._mirrors and not (place := locate()).lower().startswith(("http://", "https://")):
            return place
        with self._lock:
            self._check_open()
            if self._folder is None:
                self._folder = Scratch("blocks")
            if href not in self._mirrors:
                self._mirrors[href] = Mirror(Path(self._folder.name) / uuid.uuid4().hex, href, locate)
            return self._mirrors[href]

    def _check_open(self) -> None:
        """After one file has failed, the threads that read the others stop at their next request."""
        if self._is_closed:
            raise SourceError("The read was abandoned.")
