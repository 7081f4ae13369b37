"""A user's commands on real imagery, with counts checked by a recount that shares no code with the builder."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from shapely.geometry import shape

from geoexam.programs.evidence import ground_of
from geoexam.records import Question
from tests.support.releases import assert_full_sets, key_text, questions_of
from tests.support.samples import bounds_of


@pytest.fixture
def run(geoexam, tmp_path):
    geoexam("init", tmp_path / "w")
    settings = tmp_path / "w" / "geoexam.toml"
    settings.write_text(settings.read_text().replace("# sets_per_task = 25", "sets_per_task = 4"))
    return lambda *args: geoexam(*args, "-C", tmp_path / "w")


def add_city(run, *rasters):
    run("cities", "add", "Site", "--bbox", ",".join(map(str, bounds_of(*rasters))))


def release(run, tmp_path, *tasks):
    run("build", "--city", "site", *(f"--task={task}" for task in tasks))
    run("release", "0.1.0", "--draft")
    run("verify", "0.1.0")
    questions = questions_of(tmp_path / "w" / "releases" / "0.1.0")
    assert_full_sets(questions)
    return questions


def said(question):
    return key_text(question) if question["options"] else question["answer"]


def recount(question, labels):
    chip, region = question["provenance"]["chips"][0], question["provenance"]["evidence"]["region"]
    area = (
        gpd.GeoSeries([shape(region)], crs=4326)
        if region
        else gpd.GeoSeries([shapely.box(*chip["bounds"])], crs=chip["crs"])
    )
    area = area.to_crs(labels.crs).iloc[0]
    assert labels.intersects(area).sum() == labels.within(area).sum(), "an object is cut"
    return labels.within(area).sum()


@pytest.mark.parametrize("crs", [None, "EPSG:3857"])
@pytest.mark.heavy
def test_banepa_from_a_drone(run, shared, tmp_path, crs):
    folder = shared / "samples" / "banepa-drone"
    image, labels = folder / "mosaic.vrt", gpd.read_file(folder / "osm_buildings.geojson")
    if crs:
        with rasterio.open(image) as source, WarpedVRT(source, crs=crs, resampling=Resampling.bilinear) as warped:
            rasterio.shutil.copy(warped, image := tmp_path / "mercator.tif", driver="GTiff")
    labels.to_crs(crs or 4326).to_file(tmp_path / "buildings.gpkg")
    add_city(run, image)
    run("sources", "add-imagery", image, "--city", "site")
    run("sources", "add-labels", tmp_path / "buildings.gpkg", "--city", "site", "--class", "building", "--complete")
    questions = release(run, tmp_path, "object_counting", "physical_property")
    checked = set()
    in_metres = labels.to_crs("+proj=aeqd +lat_0=27.63 +lon_0=85.52")
    for question in questions:
        assert question["provenance"]["chips"][0]["gsd_m"] == pytest.approx(0.132, abs=0.003)
        evidence = question["provenance"]["evidence"]
        if question["task"] == "object_counting" and not evidence.get("filter"):
            assert int(said(question)) == recount(question, labels)
        elif evidence["variant"] in ("area_of_an_object", "length_of_an_object") and question["level"] == "easy":
            spot = ground_of(Question.model_validate(question).provenance).centroid  # Under its dot.
            outline = in_metres[labels.contains(spot)].geometry.iloc[0]
            sides = np.hypot(*np.diff(shapely.get_coordinates(outline.minimum_rotated_rectangle), axis=0).T)
            size = outline.area if evidence["variant"] == "area_of_an_object" else sides.max()
            assert float(said(question).split()[0].replace(",", "")) == pytest.approx(size, rel=0.05)
        else:
            continue
        checked.add(question["task"])
    assert checked == {"object_counting", "physical_property"}


@pytest.mark.heavy
@pytest.mark.parametrize(("edition", "task"), [(1, "object_counting"), (2, "object_presence")])
def test_trees_of_several_years_from_naip(run, shared, tmp_path, edition, task):
    """Programs find too few crowns here that stand clear of other green to count them."""
    settings = tmp_path / "w" / "geoexam.toml"
    settings.write_text(settings.read_text().replace("# object_edition = 2", f"object_edition = {edition}"))
    images = sorted((shared / "samples" / "california-naip" / "claremont").glob("*.tif"))
    add_city(run, *images)
    for image in images:
        place = ("--city", "site", "--date", image.stem.split("_")[-2])
        run("sources", "add-imagery", image, "--bands", "red,green,blue,nir", *place)
        if image.with_suffix(".geojson").exists():
            run("sources", "add-labels", image.with_suffix(".geojson"), "--class", "tree", "--complete", *place)
    questions = release(run, tmp_path, task, "image_modality", "visual_grounding")
    assert {question["task"] for question in questions} == {task, "image_modality"}
    for question in (question for question in questions if question["task"] == task):
        name = question["provenance"]["chips"][0]["scene"].rsplit("-", 1)[0].replace("-", "_")
        if task == "object_counting":
            assert int(said(question)) == recount(question, gpd.read_file(images[0].with_name(f"{name}.geojson")))
        assert question["provenance"]["evidence"]["labels"][0]["gap_days"] == 0


@pytest.mark.heavy
def test_bolzano_from_sentinel_2(run, shared, tmp_path):
    image = shared / "samples" / "bolzano-s2" / "s2_l2a_20220612.tif"
    add_city(run, image)
    run("sources", "add-imagery", image, "--city", "site", "--bands", "red,green,blue,nir,scl", "--scale", "0.0001")
    houses = [shapely.box(11.33 + step / 1000, 46.49, 11.3302 + step / 1000, 46.4902) for step in range(20)]
    gpd.GeoSeries(houses, crs=4326).to_file(tmp_path / "houses.geojson")
    run("sources", "add-labels", tmp_path / "houses.geojson", "--city", "site", "--class", "building", "--complete")
    questions = release(run, tmp_path)
    programs = {question["task"] for question in questions if question["provenance"]["evidence"].get("program")}
    assert "patch_location" in programs
    questions = [question for question in questions if question["task"] not in programs]
    assert {question["task"] for question in questions} == {
        "image_modality",
        "image_quality",
        "environmental_assessment",
    }
    chip = questions[0]["provenance"]["chips"][0]
    assert (chip["datetime"], chip["crs"], chip["gsd_m"], chip["resampled"]) == ("2022-06-12", "EPSG:32632", 10, False)
    with rasterio.open(image) as source, rasterio.open(tmp_path / "w/releases/0.1.0" / chip["pixels"]) as evidence:
        assert (evidence.read([1, 2, 3, 4]) == source.read([1, 2, 3, 4], window=source.window(*chip["bounds"]))).all()
