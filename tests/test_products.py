"""Sentinel-2 and Landsat products, added as they are downloaded."""

import io
import json
import math
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

import geoexam
from geoexam import ImageryOptions, InputError, LabelOptions
from geoexam.cities import find_city
from geoexam.geo import quality
from geoexam.io import limits
from geoexam.io.bundle import bundled
from geoexam.sources.inputs import locator, own_inputs
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.reader import read_mosaics
from geoexam.sources.mosaic.scene_files import SceneFiles
from geoexam.sources.own.imagery import own_scenes
from geoexam.workspace import init_workspace
from tests.support.samples import bounds_of

CRS, CORNER, SIDE_M = "EPSG:32633", (500_000, 5_000_000), 720
TRUE = {"blue": 0.03, "green": 0.06, "red": 0.04, "nir": 0.3, "swir16": 0.15, "swir22": 0.08}
MSI = {"B02": "blue", "B03": "green", "B04": "red", "B08": "nir", "B11": "swir16", "B12": "swir22"}
OLI = dict(zip((2, 3, 4, 5, 6, 7), TRUE, strict=True))
TM = dict(zip((1, 2, 3, 4, 5, 7), TRUE, strict=True))


def write(path, values, metres=10, dtype="uint16", names=None, corner=CORNER, **profile):
    """One constant band for each of `values`."""
    side, values = SIDE_M // metres, np.atleast_1d(values)
    path.parent.mkdir(parents=True, exist_ok=True)
    profile |= {"reversible": "YES", "quality": 100} if path.suffix == ".jp2" else {}
    planes = np.broadcast_to((values if "float" in dtype else values.round())[:, None, None], (len(values), side, side))
    grid = from_origin(*corner, metres, metres)
    driver = "JP2OpenJPEG" if path.suffix == ".jp2" else "GTiff"
    with rasterio.open(path, "w", driver, side, side, len(values), CRS, grid, dtype, **profile) as raster:
        raster.write(planes.astype(dtype))
        if names:
            raster.descriptions = names
    return path


def safe(folder, level="2A", added=1000):
    home = folder / f"S2B_MSIL{level}_20220612T101559_N0400_R065_T33TWK_20220613T131710.SAFE"
    granule, start = home / "GRANULE" / f"L{level}_T33TWK_A027503_20220612T102220", "T33TWK_20220612T101559"
    for band, role in MSI.items():
        finest = 20 if "swir" in role else 10
        name = f"R{finest}m/{start}_{band}_{finest}m" if level == "2A" else f"{start}_{band}"
        write(granule / "IMG_DATA" / f"{name}.jp2", TRUE[role] * 10_000 + added, finest)
        write(granule / "QI_DATA" / f"MSK_DETFOO_{band}.jp2", 1, finest, "uint8")
    write(granule / "IMG_DATA" / f"{start}_TCI.jp2", (9, 9, 9), dtype="uint8")
    if level == "2A":
        write(granule / f"IMG_DATA/R60m/{start}_B02_60m.jp2", 7777, 60)
        write(granule / f"IMG_DATA/R20m/{start}_B8A_20m.jp2", 7777, 20)
        write(granule / f"IMG_DATA/R20m/{start}_SCL_20m.jp2", 11, 20, "uint8")
    steps, offset = ("BOA_", "BOA") if level == "2A" else ("", "RADIO")
    offsets = "".join(f'<{offset}_ADD_OFFSET band_id="{n}">-{added}</{offset}_ADD_OFFSET>' for n in range(13))
    (home / f"MTD_MSIL{level}.xml").write_text(
        "<p><PRODUCT_START_TIME>2022-06-12T10:15:59.024Z</PRODUCT_START_TIME><IMAGE_FILE>absent</IMAGE_FILE>"
        f"<{steps}QUANTIFICATION_VALUE>10000</{steps}QUANTIFICATION_VALUE>{offsets if added else ''}</p>"
    )
    return home


def mtl(path, satellite, numbers, level1, level2=None):
    def factors(pair):
        keys = (f"REFLECTANCE_{kind}_BAND_{n}" for n in numbers for kind in ("MULT", "ADD"))
        return dict(zip(keys, pair * len(numbers), strict=True))

    about = {"SPACECRAFT_ID": f"LANDSAT_{satellite}", "DATE_ACQUIRED": "2020-05-18", "SUN_ELEVATION": 30}
    groups = {"IMAGE_ATTRIBUTES": about, "LEVEL1_RADIOMETRIC_RESCALING": factors(level1)}
    groups |= {"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": factors(level2)} if level2 else {}
    lines = (f"GROUP = {name}\n" + "".join(f"  {k} = {v}\n" for k, v in one.items()) for name, one in groups.items())
    path.write_text(json.dumps(groups) if path.suffix == ".json" else "".join(lines))


def bundle(folder, product="LC08_L2SP_190029_20200518_20200820_02_T1", qa=("QA_PIXEL", 21824 | 32), form="txt"):
    satellite, home, is_level2 = int(product[3]), folder / product, "_L2" in product
    numbers = OLI if satellite > 7 else TM
    level1 = (2e-5, -0.1) if satellite > 7 else (0.001, -0.01)
    for number, role in numbers.items():
        stored = (TRUE[role] + 0.2) / 2.75e-5 if is_level2 else (TRUE[role] / 2 - level1[1]) / level1[0]
        dtype = "uint16" if is_level2 or satellite > 7 else "uint8"
        write(home / f"{product}_{'SR_' * is_level2}B{number}.TIF", stored, 30, dtype)
    write(home / f"{product}_{qa[0]}.TIF", qa[1], 30)
    write(home / f"{product}_QA_RADSAT.TIF", 0, 30)
    write(home / f"{product}_{'ST_TRAD' if is_level2 else 'B8'}.TIF", 99, 30 if is_level2 else 15)
    mtl(home / f"{product}_MTL.{form}", satellite, numbers, level1, (2.75e-5, -0.2) if is_level2 else None)
    return home


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "w").mkdir()
    (tmp_path / "w" / "cities.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    init_workspace(tmp_path / "w")
    workspace = geoexam.open_workspace(tmp_path / "w")
    geoexam.add_city(workspace, "Site", bounds_of(write(tmp_path / "extent.tif", 1)))
    return workspace


@pytest.fixture
def add(workspace):
    return lambda *paths, **options: geoexam.add_imagery(workspace, "site", paths, ImageryOptions(**options))


def seen(workspace):
    """The reflectance by role and the quality code in the middle of the city's only mosaic, as a build reads them."""
    (plan,) = plan_mosaics(own_inputs(workspace, find_city(workspace, "site")), 1)
    with SceneFiles(locator(workspace)) as files:
        (pixels,) = read_mosaics([plan], files)
    middle, described = plan.width // 2, plan.scenes[0].bands
    stored = zip(plan.roles, pixels.values[:, middle, middle].tolist(), strict=True)
    values = {role: value * described[role].scale + described[role].offset for role, value in stored}
    return pytest.approx(values, abs=0.001), pixels.quality[middle, middle]


def only(*roles):
    return {role: TRUE[role] for role in roles}


@pytest.mark.parametrize(("level", "added"), [("2A", 1000), ("1C", 1000), ("1C", 0)])
def test_a_safe_folder_is_one_scene_of_the_finest_bands(workspace, add, tmp_path, level, added):
    (scene,) = add(safe(tmp_path, level, added))
    assert (scene.sensor, scene.datetime, scene.license) == ("sentinel-2", "2022-06-12", "Copernicus")
    assert (scene.credit, scene.transform[0]) == ("Contains modified Copernicus Sentinel data 2022", 10)
    assert seen(workspace) == (TRUE, quality.SNOW if level == "2A" else quality.CLEAR)


@pytest.mark.parametrize(
    ("product", "qa", "form", "code"),
    [
        ("LC09_L2SP_190029_20200518_20200820_02_T1", ("QA_PIXEL", 22280), "txt", quality.CLOUD),
        ("LC08_L2SP_190029_20200518_20200820_02_T1", ("QA_PIXEL", 21824), "json", quality.CLEAR),
        ("LT05_L2SP_190029_20200518_20200820_02_T1", ("QA_PIXEL", 5440), "txt", quality.CLEAR),
        ("LC08_L1TP_190029_20200518_20200820_02_T1", ("QA_PIXEL", 23888), "txt", quality.MURKY),
        ("LC08_L1TP_190029_20200518_20200820_01_T1", ("BQA", 2720), "txt", quality.CLEAR),
        ("LE07_L1TP_190029_20200518_20200820_01_T1", ("BQA", 752), "txt", quality.CLOUD),
        ("LC08_L1TP_190029_20200518_20200820_01_T1", ("BQA", 53248), "txt", quality.CLOUD),
    ],
)
def test_a_landsat_bundle_has_its_satellites_bands(workspace, add, tmp_path, product, qa, form, code):
    (scene,) = add(bundle(tmp_path, product, qa, form))
    assert (scene.sensor, scene.datetime, scene.transform[0]) == (f"landsat-{product[3]}", "2020-05-18", 30)
    assert scene.license == "public-domain"
    assert seen(workspace) == (TRUE, code)


def test_collection_1_surface_reflectance_is_not_read_with_its_level_1_mtl(workspace, add, tmp_path):
    start = tmp_path / "order" / "LC08_L1TP_190029_20200518_20200820_01_T1"
    for number, role in OLI.items():
        write(start.with_name(f"{start.name}_sr_band{number}.tif"), TRUE[role] * 10_000, 30, "int16", nodata=-9999)
    write(start.with_name(f"{start.name}_pixel_qa.tif"), 328, 30)
    mtl(start.with_name(f"{start.name}_MTL.txt"), 8, OLI, (2e-5, -0.1))
    add(start.parent)
    assert seen(workspace) == (TRUE, quality.MURKY)


@pytest.mark.parametrize(("make", "form"), [(safe, "zip"), (bundle, "tar"), (bundle, "gztar")])
def test_an_archive_gives_the_same_scene_as_its_folder(workspace, add, tmp_path, make, form):
    home = make(tmp_path)
    inside = (tmp_path, home.name) if form == "zip" else (home, ".")
    archive = shutil.make_archive(tmp_path / "downloads" / home.stem, form, *inside)
    assert add(archive) == add(tmp_path / "downloads") == add(home) == own_scenes(workspace, "site")
    assert add(next(home.glob("*MT[DL]*"))) == own_scenes(workspace, "site")
    assert not list(workspace.root.glob(".partial*"))


def test_an_archive_writes_nowhere_else_and_keeps_to_the_limits(workspace, add, tmp_path, monkeypatch):
    picture = write(tmp_path / "a.tif", (9, 90, 9), dtype="uint8").read_bytes()
    with tarfile.open(archive := tmp_path / "odd.tar", "w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        for name in ("../../../../up.tif", f"{tmp_path}/absolute.tif", "link/through.tif", "mosaic.vrt"):
            member = tarfile.TarInfo(name)
            member.size = len(picture)
            tar.addfile(member, io.BytesIO(picture))
    assert len(add(archive)) == 3
    assert not [path for name in ("up", "absolute", "through") for path in tmp_path.rglob(f"{name}.tif")]
    (tmp_path / "cut.tar").write_bytes(archive.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"Cannot unpack .*cut\.tar"):
        add(tmp_path / "cut.tar")
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr("b.tif", "no raster")
    with pytest.raises(InputError, match=f"Cannot read {tmp_path}/bad.zip/b.tif"):
        add(tmp_path / "bad.zip")
    monkeypatch.setattr(limits.UNPACKED, "most", 5)
    for path in (archive, tmp_path / "bad.zip"):
        with pytest.raises(InputError, match="over the limit"):
            add(path)


@pytest.mark.parametrize(
    ("pattern", "steps", "added", "dtype"),
    [
        ("{day}-00_00_{day}-23_59_Sentinel-2_L2A_{band}_(Raw).tiff", 65535, 0, "uint16"),
        ("{day}-00:00_{day}-23:59_Sentinel-2_L2A_{band}_(Raw).tiff", 1, 0, "float32"),
        ("T33TWK_{digits}T101559_{band}.jp2", 10_000, 1000, "uint16"),
        ("T33TWK_{digits}T101559_{band}.tif", 10_000, 0, "uint16"),
        ("S2A_33TWK_{digits}_0_L2A/{band}.tif", 10_000, 0, "uint16"),
    ],
)
def test_loose_band_files_are_grouped_by_day(workspace, add, tmp_path, pattern, steps, added, dtype):
    for day in ("2023-06-01", "2023-07-01"):
        for band, role in MSI.items():
            name = pattern.format(day=day, digits=day.replace("-", ""), band=band)
            write(tmp_path / "in" / name, TRUE[role] * steps + added, dtype=dtype)
    first, second = add(tmp_path / "in")
    assert (first.datetime, second.datetime, first.sensor) == ("2023-06-01", "2023-07-01", "sentinel-2")
    (workspace.sources_of("site") / "imagery" / f"{second.id}.json").unlink()
    assert seen(workspace)[0] == TRUE


@pytest.mark.parametrize(
    ("names", "metres", "stored", "sensor", "roles"),
    [
        ("B2 B3 B4 B8", 10, (300, 600, 400, 3000), "sentinel-2", "blue green red nir"),
        ("B4 B3 B2 B5 SCL QA60", 20, (400, 600, 300, 9, 4, 1024), "sentinel-2", "blue green red"),
        ("SR_B2 SR_B3 SR_B4 SR_B5 QA_PIXEL", 30, (8364, 9455, 8727, 18182, 21824), "landsat-8/9", "blue green red nir"),
        (
            "SR_B1 SR_B2 SR_B3 SR_B4 QA_PIXEL",
            30,
            (8364, 9455, 8727, 18182, 5440),
            "landsat-4/5/7",
            "blue green red nir",
        ),
    ],
)
def test_earth_engines_band_names(workspace, add, tmp_path, names, metres, stored, sensor, roles):
    (scene,) = add(write(tmp_path / "export.tif", stored, metres, names=names.split()))
    assert scene.sensor == sensor
    assert seen(workspace) == (only(*roles.split()), quality.CLEAR)


def test_band_numbers_are_not_guessed_where_satellites_differ(workspace, add, tmp_path):
    path = write(tmp_path / "export.tif", (8000, 9000, 10_000, 20_000), 30, names=("SR_B1", "SR_B2", "SR_B3", "SR_B4"))
    with pytest.raises(InputError, match="Give --sensor"):
        add(path)
    for sensor, red in (("landsat-5", 0.075), ("Landsat 9", 0.35)):
        add(path, sensor=sensor)
        assert seen(workspace)[0].expected["red"] == pytest.approx(red)
    with pytest.raises(InputError, match="does not say what its 4 bands are"):
        add(write(tmp_path / "sentinel2.tif", (800,) * 4, names=("b1", "b2", "b3", "b4")))


def test_stacks_of_two_resolutions_are_one_scene(workspace, add, tmp_path):
    stored = [value * 10_000 for value in TRUE.values()]
    write(tmp_path / "in/s2_10m.tif", stored[:4], names=list(MSI)[:4])
    write(tmp_path / "in/s2_20m.tif", stored[4:], 20, names=list(MSI)[4:])
    add(tmp_path / "in")
    assert seen(workspace)[0] == TRUE


def test_options_win_over_the_product(add, tmp_path):
    home = bundle(tmp_path, "LC08_L1TP_190029_20200518_20200820_02_T1")
    given = {"date": "2001", "license": "CC0-1.0", "credit": "Me", "sensor": "mine", "scale": 3e-5, "offset": -0.05}
    (scene,) = add(home, bands=("red", "green", "blue"), **given)
    red = scene.bands["red"]
    assert (scene.datetime, scene.license, scene.credit, scene.sensor, red.scale, red.offset) == tuple(given.values())
    assert set(scene.bands) == {"red", "green", "blue", "qa_pixel"}
    assert add(home, bands=("pan",))[0].transform[0] == 15


def test_no_advice_leads_to_bands_taken_for_pictures(workspace, add, tmp_path):
    with pytest.raises(InputError, match=r"has no pan band.*Leave --bands out"):
        add(home := safe(tmp_path), bands=("pan",))
    with pytest.raises(InputError, match=r"without red \(B4\) and green \(B3\)"):
        add(next(home.rglob("*B02_10m.jp2")))
    files = [write(tmp_path / f"in/{n}.tif", TRUE[role] * 10_000) for n, role in enumerate(("red", "blue", "green"))]
    with pytest.raises(InputError, match="tif --bands red,green,blue"):
        add(tmp_path / "in")
    assert own_scenes(workspace, "site") == []
    add(*files, bands=("red", "blue", "green"), scale=0.0001)
    assert seen(workspace)[0] == only("red", "green", "blue")


def test_tiles_that_are_named_like_bands_stay_tiles(add, tmp_path):
    for number in (2, 3, 4):
        write(tmp_path / f"in/tile_B{number}.tif", 50, corner=(CORNER[0] + 200 * (number - 2), CORNER[1]))
    assert [list(scene.bands) for scene in add(tmp_path / "in", bands=("pan",))] == [["pan"]] * 3


def test_damaged_metadata_is_named(add, tmp_path):
    home = safe(tmp_path)
    (home / "MTD_MSIL2A.xml").write_text("<p></p>")
    with pytest.raises(InputError, match=r"MTD_MSIL2A\.xml: it has no QUANTIFICATION_VALUE"):
        add(home)


@pytest.mark.parametrize(
    ("name", "added", "given", "offset", "warning"),
    [
        ("S2B_MSIL2A_20220612T101559_N0400_T33TWK", 1000, None, -0.1, "--offset -0.1"),
        ("S2B_MSIL2A_20220612T101559_N0400_T33TWK", 0, None, 0, None),
        ("S2B_MSIL2A_20200612T101559_N0214_T33TWK", 0, None, 0, None),
        ("stack", 1000, None, 0, "--offset -0.1"),
        ("stack", 1000, 0, 0, None),
        ("stack", 1000, -0.1, -0.1, None),
        ("stack", 0, -0.1, -0.1, "--offset 0"),
    ],
)
def test_sentinel_2s_offset_is_taken_off_once(geoexam, workspace, tmp_path, name, added, given, offset, warning):
    path = write(tmp_path / f"{name}.tif", [value * 10_000 + added for value in TRUE.values()], names=list(MSI))
    flags = ["--scale", 0.0001, *([] if given is None else ["--offset", given])]
    result = geoexam("sources", "add-imagery", path, "--city", "site", *flags, "-C", workspace.root)
    assert own_scenes(workspace, "site")[0].bands["red"].offset == offset
    assert warning in result.err if warning else "--offset" not in result.err


def test_an_ordinary_raster_takes_nothing_from_its_name(add, tmp_path):
    (scene,) = add(write(tmp_path / "s2_l2a_20220612.tif", (300, 600, 400), names=("B02", "B03", "B04")))
    assert (scene.sensor, scene.license, scene.credit, scene.bands["red"].scale) == ("unknown", "unknown", "", None)


def test_a_class_at_the_no_data_value_is_refused(workspace, tmp_path):
    options = LabelOptions("land_cover", legend="0=water,1=trees")
    with pytest.raises(InputError, match=r"calls 0 water.*--unset-nodata"):
        geoexam.add_labels(workspace, "site", write(tmp_path / "cover.tif", 0, dtype="uint8", nodata=0), options)
    layer = geoexam.add_labels(workspace, "site", write(tmp_path / "cover.tif", 0, dtype="uint8"), options)
    assert layer.legend[0] == "water"


def test_the_samples_bqa_marks_a_third_of_it():
    with rasterio.open(bundled("data/sample") / "escambia" / "landsat8_l1.jp2") as raster:
        codes = quality.from_bqa_precollection(raster.read(7))
    assert np.bincount(codes.ravel()).tolist() == [251_266, 5, 22_776, 104_034]


@pytest.mark.parametrize(
    ("site", "days", "roles", "factors"),
    [
        ("sentinel2-safe", ["2022-10-05"], {*TRUE, "scl"} - {"swir22"}, (0.0001, -0.1)),
        ("landsat-c2-bundle", ["2019-12-01"], {*TRUE, "qa_pixel"}, (2.75e-5, -0.2)),
        ("brumadinho-landsat8", ["2019-01-14", "2019-01-30"], {*TRUE}, (2.75e-5, -0.2)),
        ("corumba-fire-landsat8", ["2019-08-09", "2019-08-25"], {*TRUE}, np.array([2e-5, -0.1]) / math.sin(0.74381)),
        ("elkton-landsat8", [None], {*TRUE, "bqa"}, (2e-5, -0.1)),
        ("virginia-coast-s2", [None], {*TRUE}, (0.0001, 0)),
        ("zagreb-s2-stac", ["2023-08-15", "2023-08-10"], {"blue", "green", "red", "nir", "scl"}, (0.0001, 0)),
    ],
)
@pytest.mark.heavy
def test_real_products(shared, workspace, site, days, roles, factors):
    folder = shared / "samples" / site
    west, south, east, north = bounds_of(next(p for p in folder.rglob("*") if p.suffix.lower()[:4] in (".tif", ".jp2")))
    x, y = (west + east) / 2, (south + north) / 2
    geoexam.add_city(workspace, "Real", (x, y, x + 0.01, y + 0.01))
    scenes = geoexam.add_imagery(workspace, "real", [folder])
    assert [scene.datetime for scene in scenes] == days
    assert set(scenes[0].bands) == roles
    assert (scenes[0].bands["red"].scale, scenes[0].bands["red"].offset) == pytest.approx(tuple(factors), rel=1e-4)


@pytest.mark.parametrize(("place", "is_doubted"), [("chile-periurban", True), ("canada-snow", False)])
def test_a_forgotten_offset_shows_in_real_pixels(geoexam, shared, workspace, place, is_doubted):
    path = shared / "samples" / "terramesh-multimodal" / place / "S2L2A.tif"
    geoexam("cities", "add", "Real", f"--bbox={','.join(map(str, bounds_of(path)))}", "-C", workspace.root)
    result = geoexam("sources", "add-imagery", path, "--city", "real", "--scale", 0.0001, "-C", workspace.root)
    assert ("--offset -0.1" in result.err) == is_doubted
