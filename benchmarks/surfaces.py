"""How often the sure surfaces agree with other people's labels, a pixel away from a label's edge. No label is given."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from rasterio.warp import Resampling, reproject
from sample_sites import SAMPLES, SENTINEL_2, SITES, sites_workspace

import geoexam
from geoexam import programs
from geoexam.builders.programs.staging import Staged, stages_of
from geoexam.builders.site import Site
from geoexam.cities import find_city
from geoexam.flows.stages import fetch_city
from geoexam.programs.interpreter import mask_of
from geoexam.programs.masks import shrunk
from geoexam.prompts import load_vocabulary
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.windows import Mosaic

ESRI = {"brazil-coast": 0, "tanzania-crops": 0, "chile-periurban": -0.1, "canada-snow": 0, "denmark-fields": 0}
"""With their offsets."""
LABELS = {
    "spain": ("licence-unclear/spain-flood-s1-s2/*LabelHand.tif", [1], [0]),
    "zion": ("zion-landsat8/nlcd2011.tif", [11], range(20, 90)),
    **{name: (f"terramesh-multimodal/{name}/LULC.tif", [1], [2, 4, 5, 6, 9]) for name in ESRI},
}
"""The file, its codes for water, and its codes for dry land. Wetland, snow and cloud are neither."""


def staged(workspace: geoexam.Workspace, city: str) -> list[Staged]:
    inputs = fetch_city(workspace, find_city(workspace, city))
    mosaics = [Mosaic(workspace.store, plan) for plan in plan_mosaics(inputs, workspace.settings.build.max_sheets)]
    return stages_of(Site(workspace.root, inputs, mosaics, load_vocabulary(workspace.root), workspace.settings.rules))


def labels_on(one: Staged, path: Path) -> np.ndarray:
    plan = one.sources[0].plan
    codes = np.full((plan.height, plan.width), -9, np.int16)
    with rasterio.open(path) as raster:
        grids = {"src_transform": raster.transform, "src_crs": raster.crs, "dst_transform": plan.transform}
        values = raster.read(1).astype(np.int16)
        reproject(values, codes, **grids, dst_crs=plan.crs, resampling=Resampling.nearest, init_dest_nodata=False)
    return codes[one.stage.slices[0]]


def agreement(sure: np.ndarray, agrees: np.ndarray, differs: np.ndarray) -> tuple[int, int, int]:
    """Sure pixels that agree, sure pixels that are judged, and pixels that the labels give to the class."""
    agrees, differs = shrunk(agrees), shrunk(differs)
    return int((sure & agrees).sum()), int((sure & (agrees | differs)).sum()), int(agrees.sum())


def rows(workspace: geoexam.Workspace) -> Iterator[tuple[str, str, tuple[int, int, int]]]:
    for city, (pattern, wet, dry) in LABELS.items():
        one = staged(workspace, city)[0]
        codes, water = labels_on(one, next(SAMPLES.glob(pattern))), mask_of(one.stage, programs.surface("water"))
        yield city, "sure water", agreement(water.sure, np.isin(codes, wet), np.isin(codes, dry))
        yield city, "sure dry land", agreement(~water.possible, np.isin(codes, dry), np.isin(codes, wet))
    pair = staged(workspace, "beirut")[-1]
    codes = labels_on(pair, SAMPLES / "licence-unclear/beirut-oscd/change.tif")
    changes = [way(name) for way in (programs.gained, programs.lost) for name in ("water", "vegetation")]
    masks = [mask_of(pair.stage, one) for one in changes]
    yield "beirut", "sure unchanged", agreement(~np.any([one.possible for one in masks], 0), codes == 1, codes == 2)
    yield "beirut", "sure change", agreement(np.any([one.sure for one in masks], 0), codes == 2, codes == 1)


def main() -> None:
    sites = {name: SITES[name] for name in ("spain", "zion", "beirut")}
    sites |= {name: (f"terramesh-multimodal/{name}/S2L2A.tif", {**SENTINEL_2, "offset": ESRI[name]}) for name in ESRI}
    for city, what, (right, judged, labelled) in rows(sites_workspace(sites=sites)):
        share = f"{right / judged:7.2%}" if judged else "   none"
        print(
            f"{city:16}{what:15}{share} of {judged:9,} pixels; {right / max(labelled, 1):4.0%} of the label's are sure"
        )


if __name__ == "__main__":
    main()
