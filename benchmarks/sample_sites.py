"""The reference samples that are Sentinel-2 or Landsat scenes of 512 pixels or more, or that show change."""

import tempfile
from pathlib import Path

import rasterio
import shapely
from rasterio.warp import transform_bounds

import geoexam

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
BGRN = ("blue", "green", "red", "nir")
SENTINEL_2 = {"sensor": "sentinel-2", "scale": 1e-4}
LEVEL_1 = {"sensor": "landsat-8", "scale": 2e-5, "offset": -0.1}
SITES: dict[str, tuple[str, dict]] = {
    "virginia": ("virginia-coast-s2/*.tif", {}),
    "zion": ("zion-landsat8/landsat8_*.tif", {"bands": BGRN, **LEVEL_1}),
    "bolzano": ("bolzano-s2/*.tif", {"bands": ("red", "green", "blue", "nir", "scl"), **SENTINEL_2}),
    "ciudad-del-este": ("ciudad-del-este-landsat8/*.tif", {"bands": BGRN[:3], **LEVEL_1}),
    "spain": ("licence-unclear/spain-flood-s1-s2/*S2Hand.tif", {}),
    "beirut": ("licence-unclear/beirut-oscd/s2_*.tif", {"bands": BGRN, **SENTINEL_2}),
    "corumba": ("corumba-fire-landsat8/*.tif", {}),
    "brumadinho": ("brumadinho-landsat8/*.tif", {}),
    "pilbara": ("pilbara-fire-s2/*.tif", {"bands": (*BGRN, "swir16"), "sensor": "sentinel-2", "scale": 1 / 65535}),
    "betsiboka": ("betsiboka-landsat8/*.tif", {"bands": BGRN, "sensor": "landsat-8", "scale": 1 / 65535}),
    "dakota": ("dakota-lakes-naip/*.tif", {"bands": ("red", "green", "blue", "nir"), "sensor": "naip"}),
}


def add_site(workspace: geoexam.Workspace, name: str, pattern: str, options: dict) -> None:
    paths, boxes = sorted(SAMPLES.glob(pattern)), []
    for path in paths:
        with rasterio.open(path) as raster:
            boxes.append(shapely.box(*transform_bounds(raster.crs, "EPSG:4326", *raster.bounds)))
    geoexam.add_city(workspace, name, shapely.total_bounds(boxes).tolist())
    geoexam.add_imagery(workspace, name, paths, geoexam.ImageryOptions(**options))


def sites_workspace(folder: Path | None = None, sites: dict[str, tuple[str, dict]] = SITES) -> geoexam.Workspace:
    """A workspace with default settings, no labels, and a city for each site."""
    folder = folder or Path(tempfile.mkdtemp())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cities.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    workspace = geoexam.init_workspace(folder)
    for name, site in sites.items():
        add_site(workspace, name, *site)
    return workspace
