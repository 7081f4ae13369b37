"""A stored workspace of format 1, and its releases, still open, verify and grow. See fixtures/README.md."""

import json
import shutil

import pytest

from geoexam import ImageryOptions, InputError, add_city, add_imagery, init_workspace, open_workspace
from geoexam.io.bundle import bundled
from geoexam.io.text import read_toml, slug
from tests.support import town as drawn
from tests.support.kept import with_other_builders
from tests.support.processes import ROOT
from tests.support.releases import contents, manifest_of, questions_of
from tests.support.reviews import accept_all, waiting

STORED = ROOT / "tests" / "fixtures" / "format-1"
RELEASE = STORED / "releases" / "1.0.1"


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(STORED, tmp_path / "workspace")


def corrected():
    (question,) = (one for one in questions_of(RELEASE) if one["provenance"]["evidence"]["corrections"])
    return question


def test_the_fixture_is_small_and_of_format_1():
    assert sum(map(len, contents(STORED).values())) < 1e6
    assert (STORED / "data" / "format").read_text() == "1\n" and manifest_of(RELEASE)["format_version"] == 1


@pytest.mark.parametrize("version", ["1.0.0", "1.0.1"])
def test_its_releases_verify(geoexam, version):
    release = STORED / "releases" / version
    found = geoexam("verify", release, "--json").json
    assert found["recomputed"] + found["model_written"] + found["disputed"] == len(questions_of(release)) > 0
    assert not manifest_of(release)["draft"]


def test_its_history_can_be_read(geoexam, tmp_path):
    traced = geoexam("trace", corrected()["id"], "--release", RELEASE, "--out", tmp_path / "trace.html").out
    assert "Corrected:" in traced and "reviewer-2" in traced and "Scripted." in traced
    changes = geoexam("diff", STORED / "releases" / "1.0.0", RELEASE).out
    assert "key corrected in review" in changes and "withdrawn: scripted withdrawal" in changes


def test_it_can_be_exported_and_scored(geoexam, tmp_path):
    questions = questions_of(RELEASE)
    exported = geoexam("export", RELEASE, "--format", "hf", "--out", tmp_path / "hf", "--json").json
    assert exported["questions"] == len(questions)
    rows = [{"id": one["id"], "response": one["answer"]} for one in questions if one["format"] != "mask"]
    (tmp_path / "replies.json").write_text(json.dumps(rows))
    assert geoexam("score", RELEASE, tmp_path / "replies.json", "--json").json["points"] == len(rows)


def test_it_keeps_its_reviewed_questions_whatever_the_builders_propose_and_grows(geoexam, home, tmp_path, monkeypatch):
    before = questions_of(RELEASE)
    tasks = ",".join({one["task"] for one in questions_of(STORED / "releases" / "1.0.0")})
    with monkeypatch.context() as patch:
        with_other_builders(patch, home)
        built = geoexam("build", "-C", home, "--task", tasks, "--json").json
        assert built["questions"] == 0 and built["reviews"] == {"kept": len(before), "reopened": {}, "lost": {}}
        assert waiting(home) == []
    (home / "builders" / "upgrade.py").unlink()
    geoexam("build", "-C", home, "--task", tasks)

    drawn.add_town(open_workspace(home), tmp_path, "second", (531_000, 5_033_000), seed=2)
    geoexam("build", "-C", home, "--city", "second", "--task", "object_counting")
    added = accept_all(home)
    geoexam("release", "1.1.0", "-C", home)
    geoexam("verify", "1.1.0", "-C", home)

    after = questions_of(home / "releases" / "1.1.0")
    assert [one for one in after if one["city"] == "town"] == before and len(after) == len(before) + len(added) > len(
        before
    )
    assert manifest_of(home / "releases" / "1.1.0")["gates"]["leakage"]["passed"]
    assert contents(home / "releases" / "1.0.1") == contents(RELEASE)
    assert contents(STORED / "data" / "reviews").items() <= contents(home / "data" / "reviews").items()


def test_it_makes_its_old_requests_and_so_finds_their_replies(geoexam, home):
    built = geoexam("build", "-C", home, "--task", "causal_reasoning", "--json").json
    assert built["cities"][0]["tasks"]["causal_reasoning"]["funnel"]["kept"] == 1  # There is no key.


def test_a_workspace_with_no_marker_is_of_format_1(geoexam, home):
    (home / "data" / "format").unlink()
    assert "town" in geoexam("cities", "list", "-C", home).out


@pytest.mark.parametrize("command", ["build", "clean", "release 2.0.0", "review status", "cities add Vaduz", "tasks"])
def test_a_newer_workspace_is_refused_and_left_alone(geoexam, home, command):
    (home / "data" / "format").write_text("3\n")
    (home / "geoexam.toml").write_text("[of_the_future]\nsetting = 1\n")
    before = contents(home)
    assert "has format 3; this geoexam knows up to 2. Upgrade" in geoexam(*command.split(), "-C", home, expect=2).err
    assert {name: content for name, content in contents(home).items() if "/locks/" not in name} == before


@pytest.mark.parametrize("marker", ["", "one", "0", "1.5"])
def test_a_damaged_marker_is_named(home, marker):
    (home / "data" / "format").write_text(marker)
    with pytest.raises(InputError, match="not the number of the workspace's format"):
        open_workspace(home)


def test_init_does_not_relabel_newer_data(home):
    (home / "data" / "format").write_text("3\n")
    (home / "geoexam.toml").unlink()
    with pytest.raises(InputError, match="has format 3"):
        init_workspace(home)


@pytest.mark.parametrize(
    "command",
    [
        "verify 1.0.1",
        "trace abcdef --release 1.0.1",
        "diff 1.0.0 1.0.1",
        "export 1.0.1 --format hf --out hf",
        "audit 1.0.1",
        "score 1.0.1 replies.jsonl",
    ],
)
def test_a_newer_release_is_refused(geoexam, home, monkeypatch, command):
    monkeypatch.chdir(home)
    newer = manifest_of(RELEASE) | {"format_version": 3, "of_the_future": 1}
    (home / "releases" / "1.0.1" / "manifest.json").write_text(json.dumps(newer))
    (home / "replies.jsonl").write_text(json.dumps({"id": corrected()["id"], "response": "A"}))
    assert "has format 3; this geoexam knows up to 2. Upgrade" in geoexam(*command.split(), expect=2).err


def test_its_rebuild_export_gives_its_release(geoexam, tmp_path):
    home = tmp_path / "stranger"
    geoexam("init", home, "--from", STORED.with_name("format-1-export"))
    geoexam("build", "--locked", "-C", home, "--task", ",".join(manifest_of(RELEASE)["counts"]["tasks"]))
    geoexam("release", "1.0.1", "-C", home)
    for field in ("id", "answer", "images"):
        assert [one[field] for one in questions_of(home / "releases" / "1.0.1")] == [
            one[field] for one in questions_of(RELEASE)
        ]


def restore_rasters(root, scratch):
    """The stored demo leaves out its imagery, which is the bundled sample's. Files are named by their pixels."""
    workspace, sample = drawn.empty_workspace(scratch), bundled("data/sample")
    listed = read_toml(sample / "sample.toml")
    for city in (city for city in listed["city"] if (root / "data" / "sources" / slug(city["name"])).is_dir()):
        add_city(workspace, city["name"], city["bbox"], city["country"])
        for entry in (one for one in listed["imagery"] if one["city"] == slug(city["name"])):
            paths = [path for pattern in entry["paths"] for path in sorted(sample.glob(pattern))]
            options = {name: value for name, value in entry.items() if name not in ("city", "paths")}
            add_imagery(workspace, entry["city"], paths, ImageryOptions(**options))
    for raster in workspace.root.glob("data/sources/*/imagery/*.tif"):
        shutil.copyfile(raster, root / raster.relative_to(workspace.root))


@pytest.mark.heavy
def test_the_reviewed_demo_of_format_1_keeps_every_question_and_review(geoexam, tmp_path):
    home = tmp_path / "demo"
    shutil.unpack_archive(STORED.with_name("format-1-demo.tar.xz"), home, filter="data")
    restore_rasters(home, tmp_path / "scratch")
    before = questions_of(home / "releases" / "0.1.0")
    built = geoexam("build", "-C", home, "--json").json
    assert built["reviews"] == {"kept": 507, "reopened": {}, "lost": {}}
    geoexam("release", "1.0.0", "-C", home)
    geoexam("verify", "1.0.0", "-C", home)
    after = questions_of(home / "releases" / "1.0.0")
    leaky = ["attribute_comparison", "attribute_recognition", "physical_property", "spatial_relationship"]
    audit = geoexam("audit", "1.0.0", "-C", home, "--out", tmp_path, expect=1).out
    assert f"The marks give away answers in {', '.join(leaky)}." in audit and "4 of 14 tasks flagged" in audit
    gate = manifest_of(home / "releases" / "1.0.0")["gates"]["blind_audit"]
    assert gate["excused"] == sorted(one["id"] for one in after if one["task"] in leaky) and gate["warning"]
    reviews = [one["provenance"].pop("reviews") for one in after]
    assert all([(one["decision"], one["current"]) for one in own] == [("accept", True)] * 2 for own in reviews)
    assert [one | {"provenance": one["provenance"] | {"reviews": []}} for one in after] == before
