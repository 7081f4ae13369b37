"""A stored workspace of format 2, with questions of programs, still opens and verifies. See fixtures/README.md."""

import shutil

import pytest

from tests.support.processes import ROOT
from tests.support.releases import manifest_of, questions_of

STORED = ROOT / "tests" / "fixtures" / "format-2"


@pytest.mark.parametrize("version", ["1.0.0", "1.0.1"])
def test_its_releases_verify(geoexam, version):
    release = STORED / "releases" / version
    assert manifest_of(release)["format_version"] == 2
    assert {one["format"] for one in questions_of(release, "cover_comparison")} == {"single_choice", "short_answer"}
    found = geoexam("verify", release, "--json").json
    assert found["recomputed"] + found["model_written"] + found["disputed"] == len(questions_of(release))


def test_its_reviewed_programs_are_kept_in_the_next_release(geoexam, tmp_path):
    home = shutil.copytree(STORED, tmp_path / "workspace")
    others = manifest_of(STORED / "releases" / "1.0.0")["counts"]["tasks"].keys() - {"cover_comparison"}
    geoexam("build", "-C", home, "--city", "town", "--task", ",".join(others))
    geoexam("build", "-C", home, "--city", "lakes", "--task", "cover_comparison")
    geoexam("release", "1.1.0", "-C", home)
    before, after = (questions_of(home / "releases" / one, "cover_comparison") for one in ("1.0.1", "1.1.0"))
    assert [(one["id"], one["answer"], one["provenance"]["reviews"]) for one in after] == [
        (one["id"], one["answer"], one["provenance"]["reviews"]) for one in before
    ]
