import json
import shutil

import pytest

from tests.support.releases import forge, manifest_of, questions_of, sets_of


@pytest.fixture(scope="module")
def small(geoexam, town, tmp_path_factory):
    """A release of one set of each of three formats."""
    folder = shutil.copytree(town, tmp_path_factory.mktemp("small") / "workspace")
    kept = ("object_counting", "visual_grounding", "referring_expression_segmentation")
    quotas = (
        f"{task} = {4 * (task in kept)}" for task in manifest_of(town / "releases" / "0.1.0")["settings"]["quotas"]
    )
    with (folder / "geoexam.toml").open("a") as settings:
        settings.write("\n[quotas]\n" + "\n".join(quotas))
    geoexam("release", "0.2.0", "--draft", "--fresh", "-C", folder)
    return folder / "releases" / "0.2.0"


@pytest.fixture
def release(small, tmp_path):
    return shutil.copytree(small, tmp_path / "alone")


def siblings(rows, task):
    return sets_of(row for row in rows if row["task"] == task)[0]


def named(geoexam, release):
    result = geoexam("verify", release, "--json", expect=1).json
    return {problem["question"] for problem in result["problems"]} - {None}


def swap_files(one, other):
    content = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(content)


def test_a_release_verifies_by_itself_and_after_being_rewritten(geoexam, release):
    forge(release, questions_of(release))
    assert geoexam("verify", release, "--json").json["recomputed"] == 12


def test_a_changed_answer_is_named(geoexam, release):
    rows = questions_of(release)
    count, box = siblings(rows, "object_counting")[0], siblings(rows, "visual_grounding")[0]
    count["answer"] = "B" if count["answer"] == "A" else "A"
    box["answer"][2] += 0.01
    forge(release, rows)
    output = geoexam("verify", release, expect=1).out
    assert f"{count['id']}: its key is" in output and f"{box['id']}: its key is" in output


@pytest.mark.parametrize("task", ["object_counting", "visual_grounding", "referring_expression_segmentation"])
@pytest.mark.parametrize("fields", [["answer"], ["images"], ["answer", "provenance"], ["images", "id"]])
def test_fields_swapped_between_siblings_are_named(geoexam, release, task, fields):
    rows = questions_of(release)
    one, other, *_ = siblings(rows, task)
    for field in fields:
        one[field], other[field] = other[field], one[field]
    forge(release, rows)
    assert named(geoexam, release) == {one["id"], other["id"]}


def test_swapped_image_and_mask_files_are_named(geoexam, release):
    rows = questions_of(release)
    counts, masks = siblings(rows, "object_counting")[:2], siblings(rows, "referring_expression_segmentation")[:2]
    swap_files(*(release / row["images"][0] for row in counts))
    swap_files(*(release / row["answer"] for row in masks))
    forge(release)
    assert named(geoexam, release) == {row["id"] for row in counts + masks}


def test_the_count_comes_from_geometry(geoexam, release):
    rows = questions_of(release)
    row = max(siblings(rows, "object_counting"), key=lambda row: row["answer"])
    row["provenance"]["evidence"]["objects"] = []
    forge(release, rows)
    assert named(geoexam, release) == {row["id"]}


def test_a_set_with_a_question_removed_is_named(geoexam, release):
    rows = questions_of(release)
    gone, *rest = siblings(rows, "object_counting")
    forge(release, [row for row in rows if row is not gone])
    assert named(geoexam, release) == {row["id"] for row in rest}


def test_changed_missing_and_added_files_are_found(geoexam, release):
    image = questions_of(release)[0]["images"][0]
    (release / image).unlink()
    (release / "README.md").write_text("edited")
    (release / "extra.txt").write_text("new")
    output = geoexam("verify", release, expect=1).out
    assert f"{image} is missing" in output
    assert "README.md does not match its checksum" in output
    assert "extra.txt is not listed" in output


def test_a_path_cannot_leave_the_release(geoexam, release, tmp_path):
    rows = questions_of(release)
    chip = rows[0]["provenance"]["chips"][0]
    shutil.copy(release / chip["pixels"], tmp_path / "outside.tif")
    chip["pixels"] = "../outside.tif"
    forge(release, rows)
    assert "../outside.tif lies outside the release" in geoexam("verify", release, expect=1).out


@pytest.mark.parametrize("content", ["{", "{}", "[1]", '[{"id": "x"}]'])
def test_broken_questions_fail_without_a_traceback(geoexam, release, content):
    (release / "questions.json").write_text(content)
    forge(release)
    assert "FAILED" in geoexam("verify", release, expect=1).out


def test_a_draft_cannot_be_called_final_nor_its_gates_passed(geoexam, release):
    manifest = manifest_of(release) | {"draft": False}
    manifest["gates"] = {name: gate | {"passed": True} for name, gate in manifest["gates"].items()}
    (release / "manifest.json").write_text(json.dumps(manifest))
    found = geoexam("verify", release, expect=1).out
    for complaint in ("the release is final", "gate review is not borne out", "names no training set", "is a draft"):
        assert complaint in found


def test_a_newer_format_is_named(geoexam, release):
    (release / "manifest.json").write_text(json.dumps({**manifest_of(release), "format_version": 99}))
    assert "format 99" in geoexam("verify", release, expect=2).err


def test_trace_needs_only_the_release(geoexam, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, *others = siblings(questions_of(release), "object_counting")
    traced = geoexam("trace", first["id"][:8], "--release", release, "--html", "--json").json
    assert traced["siblings"] == [row["id"] for row in others]
    assert [scene["id"] for scene in traced["scenes"]] == [first["provenance"]["chips"][0]["scene"]]
    assert [layer["name"] for layer in traced["layers"]] == ["town.geojson"]
    assert (tmp_path / f"trace-{first['id']}.html").read_text().count("data:image/png") == 4
    assert "no question 'zzz'" in geoexam("trace", "zzz", "--release", release, expect=2).err


def test_the_choice_export_has_its_layout(geoexam, release, tmp_path):
    out = tmp_path / "choice"
    geoexam("export", release, "--format", "choice", "--out", out)
    exported = {row["id"]: row for file in out.glob("*/*/*/*.json") for row in json.loads(file.read_text())}
    for question in questions_of(release):
        row = exported.pop(question["id"])
        assert (out / row["image_path"]).read_bytes() == (release / question["images"][0]).read_bytes()
        if question["format"] == "single_choice":
            assert row["question"].split("\n")[1:] == [
                f"{a}.{text}" for a, text in zip("ABCD", question["options"], strict=True)
            ]
            assert row["answer"] == question["answer"]
        elif question["format"] == "box":
            assert row["answer"][0] + row["answer"][2] == question["answer"]
        else:
            assert row["mask_path"].startswith("perception/cross_instance_discerment/")
            assert (out / row["mask_path"]).read_bytes() == (release / question["answer"]).read_bytes()
    assert not exported
    assert "not an empty folder" in geoexam("export", release, "--format", "choice", "--out", out, expect=2).err
