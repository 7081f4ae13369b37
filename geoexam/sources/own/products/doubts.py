"""Warns of a scale or an offset that would silently give wrong keys."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from geoexam.geo import bands
from geoexam.io.text import counted
from geoexam.records import Scene
from geoexam.sources.own.products import file_names
from geoexam.sources.own.products.grouping import Group
from geoexam.sources.own.products.reflectance import (
    LANDSAT_LEVEL1,
    LANDSAT_LEVEL2,
    SENTINEL2_OFFSET,
    TEN_THOUSANDTHS,
    PixelSample,
)

log = logging.getLogger(__name__)


def warn_of_doubts(added: Iterable[tuple[Group, Scene]], folder: Path, offset: float | None) -> None:
    """Once for each kind, since a series may have hundreds of files. `offset` is the user's."""
    titles = defaultdict(list)
    for group, scene in added:
        if doubt := _doubt(group, scene, folder, offset):
            titles[doubt].append(group.title)
    for doubt, (first, *others) in titles.items():
        log.warning("%s%s has %s", first, f", like {counted(len(others), 'other')}," if others else "", doubt)


def _doubt(group: Group, scene: Scene, folder: Path, given: float | None) -> str | None:
    optical = [band for role, band in scene.bands.items() if role in bands.OPTICAL]
    if len(optical) < 3 or group.files[0].dtype == "uint8":
        return None
    scale, offset = optical[0].scale, optical[0].offset
    is_unstated = given is None and not offset and not (scale and group.metadata)
    if is_unstated and (usual := dict((LANDSAT_LEVEL1, LANDSAT_LEVEL2)).get(scale or 0)):
        return f"Landsat's scale without its offset, so keys will be wrong. Add it again with --offset {usual}."
    named = file_names.sensor_in(scene.sensor) or file_names.sensor_in(group.path.name)
    is_sentinel2 = named == file_names.SENTINEL2 if named else scale or group.band_names & {"b8", "b8a", "scl"}
    if is_sentinel2 and scale in (None, TEN_THOUSANDTHS) and (is_unstated or given == SENTINEL2_OFFSET):
        pixels = PixelSample((folder / band.href, band.index) for band in optical)
        if is_unstated and pixels.suggest_offset and pixels.fit(TEN_THOUSANDTHS):
            return (
                "no dark pixels, as when 1000 is added to Sentinel-2's numbers. If so, keys will be wrong: add it "
                "again with --scale 0.0001 --offset -0.1. For desert, snow or cloud with no offset, give --offset 0."
            )
        if not is_unstated and pixels.lack_offset:
            return (
                "pixels far below 1000, so Sentinel-2's offset seems to be gone already. "
                "If so, keys will be wrong: add it again with --offset 0."
            )
    if scale is None and (named or is_sentinel2):
        return (
            "nothing that gives its scale, so it is not read as reflectance. Give --scale and --offset: 0.0001 for "
            "Sentinel-2; 2e-5 and -0.1 for Landsat 8 or 9 Level 1; 2.75e-5 and -0.2 for Landsat Level 2; "
            "1.5259e-5 for any 16-bit file of the Copernicus Browser."
        )
    return None
