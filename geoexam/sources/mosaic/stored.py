"""Keeps a mosaic's pixels in the store, as arrays that can be mapped from disk."""

import io
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from deflate import crc32

from geoexam.geo import quality
from geoexam.geo.display import choose_stretch
from geoexam.records import Record, Stretch
from geoexam.sources.mosaic.planning import MOSAIC_PX, MosaicPlan
from geoexam.sources.mosaic.reader import Pixels, read_mosaics
from geoexam.sources.mosaic.scene_files import Locate, SceneFiles
from geoexam.store import Store, checksum, report_damage, staged

_ARRAYS = ("values", "quality", "origin")


class _Summary(Record):
    """Written after a mosaic's arrays, so that it also marks them as whole."""

    stretch: dict[str, Stretch]
    resampled: bool
    sizes: tuple[int, ...]
    checksums: tuple[int, ...] = ()


def is_stored(store: Store, plan: MosaicPlan) -> bool:
    """Reads the whole mosaic, since one changed pixel could change an answer."""
    key = plan.key
    summary, files = store.get("sheets", key, _Summary), _files(store, key)
    if summary is None or not all(map(Path.exists, files)):
        return False
    for number, file in enumerate(files):
        is_cut = file.stat().st_size != summary.sizes[number]
        if is_cut or (summary.checksums and checksum(file) != summary.checksums[number]):
            report_damage(file)
            return False
    return True


def store_mosaics(store: Store, plans: Sequence[MosaicPlan], locate: Locate) -> Iterator[int]:
    """Yields how many are stored so far. A block that several mosaics need is fetched once."""
    done = 0
    with SceneFiles(locate) as files:
        while done < len(plans):
            pixels = accumulate(plan.width * plan.height for plan in plans[done:])
            batch = plans[done : done + max(1, sum(total <= MOSAIC_PX**2 for total in pixels))]
            for plan, read in zip(batch, read_mosaics(batch, files), strict=True):
                _store(store, plan, read)
            done += len(batch)
            scenes = (scene for plan in plans[done:] for scene in plan.scenes)
            files.keep_only({band.href for scene in scenes for band in scene.bands.values()})
            yield done


def _store(store: Store, plan: MosaicPlan, pixels: Pixels) -> None:
    key = plan.key
    files = _files(store, key)
    origin = pixels.origin if len(plan.scenes) > 1 else pixels.origin[:1, :1]
    checksums = tuple(map(_save, files, (pixels.values, pixels.quality, origin)))
    step = max(1, min(plan.width, plan.height) // 256)
    sample = pixels.values[:, ::step, ::step][:, pixels.quality[::step, ::step] < quality.CLOUD]
    described = plan.scenes[0].bands
    # Eight-bit satellite bands that come with near infrared are the sensor's numbers, not a finished picture.
    is_picture = pixels.values.dtype == np.uint8 and not ("nir" in plan.roles and plan.gsd_m > 5)
    stretch = {
        role: choose_stretch(role, values, described[role].scale, described[role].offset, is_picture)
        for role, values in zip(plan.roles, sample, strict=True)
    }
    sizes = tuple(file.stat().st_size for file in files)
    store.put("sheets", key, _Summary(stretch=stretch, resampled=pixels.resampled, sizes=sizes, checksums=checksums))


def _save(target: Path, array: np.ndarray) -> int:
    """As `np.save`, whose error on a full disk does not say so. Returns the file's checksum."""
    array, header = np.ascontiguousarray(array), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    with staged(target) as scratch, scratch.open("wb") as file:
        file.writelines((header.getvalue(), array.data))
    return crc32(array.data, crc32(header.getvalue()))


def _files(store: Store, key: str) -> list[Path]:
    return [store.path("sheets", f"{key}.{name}.npy") for name in _ARRAYS]


def open_mosaic(store: Store, key: str) -> tuple[_Summary, list[np.ndarray]]:
    """A stored mosaic's summary, then its values, quality and origin. Of a single scene, the origin is one pixel."""
    summary = store.get("sheets", key, _Summary)
    assert summary is not None, "a mosaic is stored before it is opened"
    return summary, [np.asarray(np.load(file, mmap_mode="r")) for file in _files(store, key)]
