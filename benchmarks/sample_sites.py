"""The reference samples that are Sentinel-2 or Landsat scenes of 512 pixels or more, or that show change;
and those that have labelled objects.
"""

import tempfile
from pathlib import Path

import rasterio
import shapely
from rasterio.warp import transform_bounds

import geoexam

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
BUNDLED = Path(__file__).parents[1] / "data" / "sample"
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

RGB = ("red", "green", "blue")
_DRONES = ("kampala", "catanduanes", "zanzibar")
OBJECT_SITES = ("banepa", "banepa-fine", *_DRONES, "atlanta", "las-vegas", "palu", "claremont", "long-beach")


def add_object_site(workspace: geoexam.Workspace, name: str) -> None:
    """With its labels. Those of the drone sites are taken as complete, which nobody has checked."""

    def label(path: Path, label_class: str, **options: object) -> None:
        geoexam.add_labels(workspace, name, path, geoexam.LabelOptions(label_class=label_class, **options))

    if name == "banepa":
        add_site(workspace, name, "banepa/tiles/*.tif", {"bands": RGB}, BUNDLED)
        label(
            BUNDLED / "banepa/buildings.geojson.zip",
            "building",
            complete=True,
            area=BUNDLED / "banepa/complete.geojson",
        )
    elif name in _DRONES:
        add_site(workspace, name, f"licence-unclear/{name}-drone/rgb_*.tif", {"bands": RGB})
        label(SAMPLES / f"licence-unclear/{name}-drone/osm_buildings.geojson", "building", complete=True)
    elif name == "atlanta":
        add_site(workspace, name, "atlanta-spacenet/pan.tif", {"bands": ("pan",)})
        label(SAMPLES / "atlanta-spacenet/buildings.geojson", "building", complete=True)
    elif name == "las-vegas":
        add_site(workspace, name, "las-vegas-spacenet/suburb_pan.tif", {"bands": ("pan",)})
        west, south, east, north = shapely.geometry.shape(
            next(one for one in geoexam.list_cities(workspace) if one.id == name).area
        ).bounds
        area = workspace.root / "las-vegas-south.geojson"  # Some streets in the northern part are not labelled.
        area.write_text(shapely.to_geojson(shapely.box(west, south, east, south + 0.45 * (north - south))))
        label(SAMPLES / "las-vegas-spacenet/suburb_roads.geojson", "road", complete=True, area=area)
    elif name == "banepa-fine":
        add_site(workspace, name, "banepa-drone/mosaic.vrt", {"bands": RGB})
        label(SAMPLES / "banepa-drone/osm_buildings.geojson", "building")
    elif name == "palu":
        add_site(workspace, name, "licence-unclear/palu-openearthmap/rgb.tif", {"bands": RGB})
        mask = SAMPLES / "licence-unclear/palu-openearthmap/landcover.tif"
        label(mask, "land_cover", legend="2=grassland,3=built_up,4=built_up,5=forest,6=water,8=built_up")
        label(mask, "building", legend="8=building", complete=True)
    else:
        pictures = sorted(SAMPLES.glob(f"california-naip/{name.replace('-', '_')}/*.tif"))
        _add_city(workspace, name, pictures)
        for path in pictures:
            year = path.stem.split("_")[-2]
            geoexam.add_imagery(
                workspace, name, [path], geoexam.ImageryOptions((*RGB, "nir"), date=year, sensor="naip")
            )
            if (trees := path.with_suffix(".geojson")).exists():
                label(trees, "tree", complete=True, date=year)


def _add_city(workspace: geoexam.Workspace, name: str, paths: list[Path]) -> None:
    boxes = []
    for path in paths:
        with rasterio.open(path) as raster:
            boxes.append(shapely.box(*transform_bounds(raster.crs, "EPSG:4326", *raster.bounds)))
    geoexam.add_city(workspace, name, shapely.total_bounds(boxes).tolist())


def add_site(workspace: geoexam.Workspace, name: str, pattern: str, options: dict, folder: Path = SAMPLES) -> None:
    _add_city(workspace, name, paths := sorted(folder.glob(pattern)))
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
