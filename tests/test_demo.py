import itertools
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from pyproj import Transformer

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import TASKS
from geoexam.programs.interpreter import as_drawn
from geoexam.records import Program
from tests.support.releases import assert_full_sets, key_text, manifest_of, questions_of, sets_of

ROOT = Path(__file__).parents[1]


def test_the_demo_is_large_enough(demo_release):
    counts = manifest_of(demo_release)["counts"]
    assert counts["questions"] == len(questions_of(demo_release)) >= 400
    assert counts["formats"]["single_choice"] >= 300 and counts["formats"]["short_answer"] >= 150
    assert len(counts["tasks"]) >= 14
    assert set(counts["splits"]) == {"dev", "test"}


def test_the_demo_is_an_exam_from_satellites(demo_release):
    questions = questions_of(demo_release)
    programs = [one for one in questions if one["provenance"]["evidence"].get("program")]
    sensors = [one["provenance"]["chips"][0]["sensor"] for one in programs]
    satellite = [one for one, sensor in zip(programs, sensors, strict=True) if sensor in ("sentinel-2", "landsat-8")]
    levels = Counter(one["level"] for one in satellite)
    assert len(satellite) >= 240 and sensors.count("landsat-8") >= 24
    assert len({one["task"] for one in satellite}) >= 6
    assert min(levels[level] for level in ("easy", "medium", "hard")) >= 50
    assert sum(one["task"] in ("image_modality", "image_quality") for one in questions) <= 0.15 * len(questions)


def test_the_demo_asks_about_objects_in_wide_views(demo_release):
    questions = [one for one in questions_of(demo_release) if TASKS[one["task"]].about_objects]
    chips = [one["provenance"]["chips"][0] for one in questions]
    assert len(questions) >= 120 and len({one["task"] for one in questions}) == 10
    assert statistics.median((chip["bounds"][2] - chip["bounds"][0]) / chip["gsd_m"] for chip in chips) >= 255.9
    assert min(Counter(one["level"] for one in questions)[level] for level in ("easy", "medium", "hard")) >= 20


def test_the_demo_has_large_counts(demo_release):
    questions = questions_of(demo_release, "object_counting")
    assert sum(int(key_text(one) if one["options"] else one["answer"]) >= 8 for one in questions) >= 8


def test_siblings_are_marked_identically(demo_release):
    def marks(question):
        """No photograph has two channels full and the third empty."""
        pictures = (np.asarray(Image.open(demo_release / name).convert("RGB")) for name in question["images"])
        return tuple(np.flatnonzero((one.min(axis=2) == 0) & (one.sum(axis=2) == 510)).tobytes() for one in pictures)

    for siblings in sets_of([one for one in questions_of(demo_release) if TASKS[one["task"]].about_objects]):
        assert len(set(map(marks, siblings))) == 1
    for siblings in sets_of(questions_of(demo_release)):
        evidence = [one["provenance"]["evidence"] for one in siblings]
        programs = [Program(**one["program"]) for one in evidence if "program" in one]
        drawn = [(as_drawn(one.steps), one.phrases) for one in programs]  # Photographed sites are drawn in no view.
        assert all(one == drawn[0] for one in drawn)
        assert not any(view["marks"] for one in evidence for view in one["views"])


def test_the_demo_reasons_without_a_model(demo_release):
    reasoning = [one for one in questions_of(demo_release) if one["task"] in REASONING_TASKS]
    assert len({one["task"] for one in reasoning}) >= 4 and len({one["format"] for one in reasoning}) == 4
    assert max(len(one["images"]) for one in reasoning) >= 3


def test_each_option_is_right_once_and_image_size_tells_nothing(demo_release):
    questions = questions_of(demo_release)
    assert_full_sets(questions)
    for siblings in sets_of(questions):
        assert len({Image.open(demo_release / one["images"][0]).size for one in siblings}) == 1


def test_box_siblings_have_targets_in_different_places(demo_release):
    for siblings in sets_of(questions_of(demo_release, "visual_grounding")):
        boxes = [shapely.box(*one["answer"]) for one in siblings]
        assert not any(one.intersection(other).area for one, other in itertools.combinations(boxes, 2))


def test_no_ground_is_in_both_splits_or_twice_in_a_task(demo_release):
    by_split, by_task = defaultdict(list), defaultdict(list)
    to_lonlat = {}
    for question in questions_of(demo_release):
        chip = question["provenance"]["chips"][0]
        if chip["crs"] not in to_lonlat:
            to_lonlat[chip["crs"]] = Transformer.from_crs(chip["crs"], 4326, always_xy=True).transform
        patch = shapely.transform(shapely.box(*chip["bounds"]).buffer(-0.1), to_lonlat[chip["crs"]], interleaved=False)
        by_split[question["split"]].append(patch)
        if not question["provenance"]["evidence"].get("program"):  # The wide views of programs may overlap.
            by_task[question["task"]].append(patch)
    assert not shapely.union_all(by_split["dev"]).intersects(shapely.union_all(by_split["test"]))
    for patches in by_task.values():
        assert shapely.STRtree(patches).query(patches, "intersects").shape[1] == len(patches)


@pytest.mark.heavy
def test_every_answer_follows_from_its_evidence(geoexam, demo_release):
    result = geoexam("verify", demo_release, "--json").json
    assert result["recomputed"] == len(questions_of(demo_release))


def test_the_funnel_adds_up(demo_release):
    manifest = manifest_of(demo_release)
    for task, funnel in manifest["funnel"].items():
        assert funnel["kept"] == manifest["counts"]["tasks"].get(task, 0)
        assert funnel["proposed"] == funnel["kept"] + sum(funnel["dropped"].values())
    assert "needs map labels" in manifest["shortfalls"]["map_recognition"]["cause"]


def test_completeness_is_recorded_as_model_labelled(demo_release):
    (labels,) = questions_of(demo_release, "object_counting")[0]["provenance"]["evidence"]["labels"]
    assert labels["complete_by"] == "model-labelled"


def test_the_release_names_no_path_of_this_machine(demo, demo_release):
    for name in ("manifest.json", "questions.json", "geoexam.lock", "README.md", "report.html"):
        text = (demo_release / name).read_text(encoding="utf-8")
        assert str(demo.parent) not in text and str(ROOT) not in text


def test_the_demo_resumes(geoexam, demo):
    before = (demo / "releases" / "0.1.0" / "manifest.json").stat().st_mtime_ns
    again = geoexam("demo", demo)
    assert "reading mosaics" not in again.err and "Writing" not in again.err
    assert (demo / "releases" / "0.1.0" / "manifest.json").stat().st_mtime_ns == before


def test_the_sample_is_small_enough():
    assert sum(path.stat().st_size for path in (ROOT / "data" / "sample").rglob("*") if path.is_file()) < 35e6


def test_help_imports_no_heavy_library():
    code = "import sys, geoexam.cli; print({'numpy', 'prefect', 'rasterio', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
