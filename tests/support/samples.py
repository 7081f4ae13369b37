"""Cities made of the reference samples. Where no real layer lies under an image, one is written here, by a model."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.transform import from_bounds
from rasterio.warp import transform_bounds
from scipy import ndimage
from shapely.affinity import affine_transform

import geoexam
from geoexam import ImageryOptions, LabelOptions
from tests.support.town import write_raster

RGB = ("red", "green", "blue")
BGR = RGB[::-1]


def bounds_of(*paths):
    boxes = []
    for path in paths:
        with rasterio.open(path) as raster:
            boxes.append(shapely.box(*transform_bounds(raster.crs, "EPSG:4326", *raster.bounds)))
    return tuple(shapely.total_bounds(boxes).tolist())


def stacked(files, path):
    """One raster of the bands in several files."""
    planes = []
    for file in files:
        with rasterio.open(file) as raster:
            planes.append(raster.read(1))
            crs, transform = raster.crs, raster.transform
    return write_raster(path, np.stack(planes), crs, transform, nodata=0)


def _city(workspace, name, country, paths, **options):
    geoexam.add_city(workspace, name, bounds_of(*paths), country)
    geoexam.add_imagery(workspace, name, paths, ImageryOptions(**options))


def _drawn(workspace, city, image, label_class, shapes, column="name", **options):
    """`shapes` are names with the corners of their outlines, in the image's pixels."""
    with rasterio.open(image) as raster:
        matrix, crs = raster.transform.to_shapely(), raster.crs
    outlines = [affine_transform(shapely.Polygon(np.reshape(corners, (-1, 2))), matrix) for _, corners in shapes]
    path = workspace.root.parent / f"{city}-{label_class}.gpkg"
    gpd.GeoDataFrame({column: [name for name, _ in shapes]}, geometry=outlines, crs=crs).to_file(path)
    geoexam.add_labels(workspace, city, path, LabelOptions(label_class, **options))


def _grid(workspace, city, image, label_class, values, step=1, **options):
    with rasterio.open(image) as raster:
        transform, crs = raster.transform * raster.transform.scale(step), raster.crs
    path = workspace.root.parent / f"{city}-{label_class}-{options.get('date')}.tif"
    geoexam.add_labels(
        workspace, city, write_raster(path, values[None], crs, transform), LabelOptions(label_class, **options)
    )


def bolzano(workspace, samples):
    image = samples / "bolzano-s2" / "s2_l2a_20220612.tif"
    _city(workspace, "Bolzano", "Italy", [image], bands=(*RGB, "nir", "scl"), scale=0.0001)
    industrial = (300, 520, 400, 420, 470, 400, 440, 490, 465, 560, 430, 630, 370, 630, 290, 590)
    uses = [
        ("industrial", industrial),
        ("residential", (330, 310, 380, 220, 490, 190, 500, 340, 400, 400, 300, 440, 270, 380)),
        ("residential", (525, 210, 600, 225, 640, 260, 560, 310, 525, 310)),
        ("farmland", (10, 230, 90, 250, 190, 330, 150, 390, 80, 390, 10, 300)),
        ("farmland", (10, 360, 100, 445, 90, 490, 10, 500)),
        ("forest", (480, 520, 590, 400, 720, 380, 640, 470, 560, 560)),
        ("forest", (620, 560, 800, 500, 900, 600, 860, 690, 630, 690)),
        ("railway_yard", (585, 315, 625, 280, 670, 270, 680, 300, 620, 335)),
    ]
    _drawn(workspace, "bolzano", image, "land_use", uses, "use", class_column="use")
    _drawn(workspace, "bolzano", image, "landmark", [("Bolzano South industrial zone", industrial)])
    with rasterio.open(image) as raster:
        built = (raster.read(5)[:700, :925] == 5).reshape(28, 25, 37, 25).mean(axis=(1, 3)).astype(np.float32)
    _grid(workspace, "bolzano", image, "co2", 2 + 3000 * built, 25, date="2022")
    _grid(workspace, "bolzano", image, "population", 0.5 + 500 * built, 25, date="2020")
    _grid(workspace, "bolzano", image, "night_lights", 0.3 + 60 * ndimage.uniform_filter(built, 3), 25, date="2022")


def ciudad_del_este(workspace, samples):
    image = samples / "ciudad-del-este-landsat8" / "landsat8_20200518_bgr.tif"
    _city(workspace, "Ciudad del Este", "Paraguay", [image], bands=BGR)
    landmarks = [
        ("Itaipu Dam", (495, 235, 520, 205, 585, 220, 640, 320, 615, 325, 570, 250, 510, 262)),
        ("Acaray Reservoir", (225, 390, 320, 335, 365, 340, 402, 410, 370, 420, 270, 445, 232, 450)),
    ]
    _drawn(workspace, "ciudad-del-este", image, "landmark", landmarks)


def raleigh(workspace, samples):
    folder = samples / "raleigh-landsat7"
    _city(workspace, "Raleigh", "United States", [folder / "landsat7_2000.tif"], bands=(*BGR, "nir"), date="2000")
    legend = "1=developed,2=agriculture,3=herbaceous,4=shrubland,5=forest,6=water,7=sediment"
    options = LabelOptions("land_cover", legend=legend, date="1996")
    geoexam.add_labels(workspace, "raleigh", folder / "landcover_1996.tif", options)


_TERRAMESH = {
    "brazil-coast": "2021-07-23",
    "tanzania-crops": "2023-06-10",
    "denmark-fields": "2017-10-30",
    "chile-periurban": "2020-04-08",
    "canada-snow": "2020-01-11",
}


def terramesh(workspace, samples, names=("brazil-coast", "tanzania-crops", "denmark-fields")):
    legend = "1=water,2=trees,3=flooded vegetation,4=crops,5=built,6=bare,7=snow,8=cloud,9=rangeland"
    for name, date in ((name, _TERRAMESH[name]) for name in names):
        folder = samples / "terramesh-multimodal" / name
        _city(
            workspace,
            name,
            "",
            [folder / "S2L2A.tif"],
            bands=("-", *BGR, "-", "-", "-", "nir"),
            scale=0.0001,
            offset=-0.1 if name == "chile-periurban" else None,
            date=date,
        )
        geoexam.add_imagery(workspace, name, [folder / "S1RTC.tif"], ImageryOptions(("vv", "vh"), date))
        geoexam.add_labels(workspace, name, folder / "LULC.tif", LabelOptions("land_cover", legend=legend, date=date))


def olinda(workspace, samples):
    folder = samples / "olinda-landsat7"
    _city(workspace, "Olinda", "Brazil", [folder / "L7_ETMs.tif"], bands=(*BGR, "nir"))
    tracts = gpd.read_file(folder / "olinda1.shp").rename(columns={"V014": "population"})
    tracts[["population", "geometry"]].to_file(path := workspace.root.parent / "tracts.gpkg")
    geoexam.add_labels(workspace, "olinda", path, LabelOptions("population", date="2010"))


def pucallpa(workspace, samples):
    """Its bands are short-wave infrared, near infrared and red, which look enough like red, green and blue."""
    images = {year: samples / "pucallpa-landsat" / f"{year}.tif" for year in ("1985", "2020")}
    for year, image in images.items():
        _city(workspace, "Pucallpa", "Peru", [image], bands=RGB, date=year)
        with rasterio.open(image) as raster:
            swir, nir, _ = ndimage.median_filter(raster.read([1, 2, 3]).astype(float), (1, 3, 3))
        in_town = np.arange(swir.shape[1]) < 245
        classes = np.select([nir < 75, (swir > 0.8 * nir) & in_town, swir > 0.8 * nir, swir > 112], [1, 2, 3, 4], 5)
        legend = "1=water,2=built,3=bare,4=grass,5=forest"
        _grid(workspace, "pucallpa", image, "land_cover", classes.astype(np.uint8), legend=legend, date=year)


def romania(workspace, samples, days=("20200216", "20200416", "20190706", "20181014")):
    """Clear days, without SCL, which takes the slopes in winter's shade for cloud shadow."""
    images = [samples / "romania-s2-series" / f"s2_l2a_{day}.tif" for day in days]
    _city(workspace, "Romania", "Romania", images, bands=(*BGR, "nir"), scale=0.0001)


def pilbara(workspace, samples):
    images = sorted((samples / "pilbara-fire-s2").glob("*.tif"))
    _city(workspace, "Pilbara", "Australia", images, bands=(*BGR, "nir", "swir16"), scale=1 / 65535)
    scar = (30, 90, 150, 0, 300, 0, 260, 130, 300, 170, 290, 400, 230, 500, 140, 300, 40, 310, 100, 150)
    _drawn(workspace, "pilbara", images[0], "fire", [("Bush fire", scar)], date="2019-01-03")


def street_maps(workspace, samples):
    boxes = {
        "Helsinki": ("Finland", (24.935, 60.164, 24.954, 60.179)),
        "Monaco": ("Monaco", (7.405, 43.724, 7.44, 43.752)),
    }
    for name, (country, box) in boxes.items():
        geoexam.add_city(workspace, name, box, country)
        # A city without imagery of its own would be fetched.
        blank = np.full((1, 8, 8), 128, np.uint8)
        image = write_raster(workspace.root.parent / f"{name}.tif", blank, "EPSG:4326", from_bounds(*box, 8, 8))
        geoexam.add_imagery(workspace, name, [image], ImageryOptions(("pan",)))
        lines = gpd.read_file(samples / "osm-extracts" / f"{name.lower()}.osm.pbf", layer="lines")
        coast = lines.other_tags.fillna("").str.contains('"natural"=>"coastline"')
        major, minor = (
            lines.highway.isin(["primary", "secondary"]),
            lines.highway.isin(["tertiary", "residential", "unclassified"]),
        )
        lines["kind"] = np.select([coast, major, minor], ["coastline", "major_road", "road"], "")
        lines.loc[lines.kind != "", ["kind", "geometry"]].to_file(path := workspace.root.parent / f"{name}.gpkg")
        geoexam.add_labels(workspace, name, path, LabelOptions("map", class_column="kind", license="ODbL-1.0"))


CITIES = (bolzano, ciudad_del_este, raleigh, terramesh, olinda, pucallpa, romania, pilbara, street_maps)


def betsiboka(workspace, samples):
    """The earlier view is of 2017, too long before the flood, so it is dated two years later."""
    before, after = sorted((samples / "betsiboka-landsat8").glob("*.tif"))
    for image, date in ((before, "2019-01-18"), (after, "2020-01-27")):
        _city(workspace, "Betsiboka", "Madagascar", [image], bands=(*BGR, "nir"), scale=1 / 65535, date=date)
    plain = (676, 90, 676, 602, 330, 602, 420, 400, 560, 270)
    _drawn(workspace, "betsiboka", after, "flood", [("Flood plain", plain)], date="2020-01-23")


def amsterdam(workspace, samples):
    """Put on a UTM grid, since the stadium is so near the edge that resampling would leave no-data beside it."""
    with rasterio.open(samples / "netherlands-s2-rgb" / "s2_326.tif") as raster:
        grid = from_bounds(625_700, 5_798_600, 628_260, 5_801_160, 256, 256)
        image = write_raster(workspace.root.parent / "amsterdam.tif", raster.read(), "EPSG:32631", grid)
    _city(workspace, "Amsterdam", "Netherlands", [image])
    everywhere = workspace.root.parent / "area.gpkg"
    gpd.GeoSeries([shapely.box(*bounds_of(image)).buffer(0.001)], crs=4326).to_file(everywhere)
    stadium = (60, 8, 68, 8, 73, 15, 73, 25, 68, 31, 60, 31, 55, 24, 55, 14)
    _drawn(workspace, "amsterdam", image, "stadium", [("Olympic Stadium", stadium)], complete=True, area=everywhere)
