"""A gate that is newer than a released question only warns of it."""

import shutil

import pytest

from geoexam import open_workspace
from geoexam.builders.catalogue import load_catalogue
from geoexam.qc.audit import auditing
from geoexam.release.filters import Cut
from geoexam.release.filters.blind_audit import BlindAudit
from geoexam.release.folder import Release
from tests.support.releases import manifest_of, questions_of

TASK = "object_counting"


@pytest.fixture(scope="module")
def counts(geoexam, town, tmp_path_factory):
    """A workspace whose release 0.2.0 has counts and boxes alone."""
    folder = shutil.copytree(town, tmp_path_factory.mktemp("counts") / "workspace")
    tasks = manifest_of(town / "releases" / "0.1.0")["settings"]["quotas"]
    kept = {TASK: 12, "visual_grounding": 4}
    quotas = "\n".join(f"{task} = {kept.get(task, 0)}" for task in tasks)
    with (folder / "geoexam.toml").open("a") as settings:
        settings.write(f"\n[quotas]\n{quotas}")
    geoexam("release", "0.2.0", "--draft", "--fresh", "-C", folder)
    return folder


@pytest.fixture
def home(counts, tmp_path):
    return shutil.copytree(counts, tmp_path / "workspace")


@pytest.fixture
def keen_solver(monkeypatch):
    """One that knows the key of every count."""
    points = auditing._points

    def with_it(paper, *others):
        earned = points(paper, *others)
        if paper.name[0] == TASK and "position" in earned:
            earned["position"][0] = 10 * len(paper.items)
        return earned

    monkeypatch.setattr(auditing, "_points", with_it)


def ids(release, task=None):
    return sorted(row["id"] for row in questions_of(release, task))


def test_a_later_edition_warns_for_as_long_as_the_questions_stay(geoexam, home, keen_solver, monkeypatch):
    first = home / "releases" / "0.2.0"
    assert f"the blind audit finds questions of {TASK}" in geoexam("verify", first, expect=1).out
    monkeypatch.setattr(BlindAudit, "edition", BlindAudit.edition + 1)
    assert "Note: Today's blind audit finds" in geoexam("verify", first).out
    for version in ("0.3.0", "0.4.0"):
        said = geoexam("release", version, "--draft", "-C", home).out
        release = home / "releases" / version
        gate = manifest_of(release)["gates"]["blind_audit"]
        assert ids(release) == ids(first)
        assert (gate["edition"], gate["excused"]) == (BlindAudit.edition, ids(first, TASK))
        assert "on 4 questions" in gate["detail"]
        assert gate["warning"] in said and gate["warning"] in geoexam("verify", release).out
        assert "**Warning.** The blind audit objects" in (release / "README.md").read_text()
    gone = gate["excused"][0]
    geoexam("withdraw", gone, "--reason", "The owner's word always counts.", "-C", home)
    geoexam("release", "0.5.0", "--draft", "-C", home)
    assert gone not in ids(home / "releases" / "0.5.0")


@pytest.mark.parametrize(("gate", "excused"), [({"edition": 1}, True), (None, True), ({}, False)])
def test_only_what_was_released_before_the_edition_is_excused(counts, gate, excused):
    earlier = Release(counts / "releases" / "0.2.0")
    gates = {} if gate is None else {"blind_audit": earlier.manifest.gates["blind_audit"].model_copy(update=gate)}
    earlier.manifest = earlier.manifest.model_copy(update={"gates": gates})
    old = [one for one in earlier.questions if one.task == TASK]
    faulty = [one.model_copy(update={"answer": "H"}) if one is old[0] else one for one in earlier.questions]
    its_set = {one.id for one in old if one.siblings == old[0].siblings}
    new = old[0].model_copy(update={"id": "new", "siblings": "new", "answer": "H"})
    audit = BlindAudit(Cut(open_workspace(counts), "0.3.0", True, load_catalogue(None), [], [], earlier))
    assert set(audit.prune([*faulty, new])) == {"new"} | (set() if excused else its_set)
    assert set(audit.gates(faulty)["blind_audit"].excused or ()) == (its_set if excused else set())
