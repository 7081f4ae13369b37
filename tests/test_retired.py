"""The object tasks of 0.1.0 beside their successors."""

import shutil

import pytest

from geoexam import init_workspace, open_workspace
from geoexam.builders import TASKS
from geoexam.builders.candidates import CandidateStore, built_city
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.retired import RULES, first_object_tasks
from geoexam.io.text import read_toml
from geoexam.release.cut import preview
from tests.support.guides import Guide, change_settings
from tests.support.processes import ROOT
from tests.support.releases import questions_of
from tests.support.reviews import waiting

FIRST = first_object_tasks()
FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "workspace")


def test_a_successor_has_a_later_version_and_the_same_place_in_choice():
    for (name, version), rule in RULES.items():
        today = TASKS.get(name, rule)
        assert today is rule or (today.version > version and today.group == rule.group)


def test_a_workspace_of_format_1_keeps_the_first_object_tasks_until_it_asks_for_the_new(tmp_path):
    def tasks(name, settings, is_new):
        found = load_catalogue(init_workspace(tmp_path / name, settings, splits_by_city=is_new).root).tasks
        return {name: found[name] for name in FIRST}

    assert len(FIRST) == 10
    assert tasks("old", None, False) == tasks("pinned", "[build]\nobject_edition = 1", True) == FIRST
    todays = {name: TASKS.get(name, rule) for name, rule in FIRST.items()}
    assert tasks("new", None, True) == tasks("upgraded", "[build]\nobject_edition = 2", False) == todays


def test_own_wording_serves_the_first_edition_and_is_named_as_unused_by_the_second(geoexam, home):
    (home / "prompts").mkdir(exist_ok=True)
    stems = '[stems]\noutline = ["Tally the outlined {plural}."]\nimage = ["Tally the {plural}."]'
    (home / "prompts" / "object_counting.toml").write_text(stems)
    assert "programs.toml" not in geoexam("build", "-C", home, "--task", "object_counting").err
    recipe = CandidateStore(workspace := open_workspace(home), built_city(workspace, "town").inputs)
    assert recipe.get(FIRST["object_counting"]).sets[0][0].question.startswith("Tally the")
    change_settings(home / "geoexam.toml", "[build]\nobject_edition = 2")
    said = " ".join(geoexam("build", "-C", home, "--task", "object_counting").err.split())
    assert "object_counting.toml words no new question" in said and "prompts/programs.toml" in said


@pytest.mark.heavy
def test_the_manual_replaces_the_leaky_questions_of_format_1(geoexam, home, monkeypatch):
    monkeypatch.chdir(home)
    before, built = questions_of(home / "releases" / "1.0.1"), built_city(open_workspace(home), "town").tasks
    with Guide("docs/changes.md", geoexam, monkeypatch, tasks=",".join(built)) as guide:
        *_, changes = guide.follow("1.", "2.", "3.")
    geoexam("verify", "2.0.0-rc1")
    after = questions_of(home / "releases" / "2.0.0-rc1")
    counts = [one for one in after if one["task"] == "object_counting"]
    assert {(one["provenance"]["builder"]["version"], bool(one["level"])) for one in counts} == {(2, True)}
    assert all(one in after for one in before if one["task"] != "object_counting")
    assert changes.count("task was replaced") == len(questions_of(home / "releases" / "1.0.1", "object_counting")) == 4
    assert all(one.provenance.builder.version == 2 for one in waiting(home) if one.task == "object_counting")

    change_settings(home / "geoexam.toml", "[benchmark]\nreplace = []")
    assert {one["id"] for one in before} <= {one.id for one in preview(open_workspace(home)).questions}


@pytest.mark.heavy
def test_a_task_is_not_replaced_by_itself(geoexam, home):
    change_settings(home / "geoexam.toml", "[benchmark]\nreplace = ['Object-Counting']")
    geoexam("build", "-C", home, "--task", ",".join(built_city(open_workspace(home), "town").tasks))
    assert "object_edition = 2" in geoexam("release", "2.0.0", "-C", home, expect=2).err


def test_the_export_of_a_release_from_before_the_editions_names_the_first(geoexam, tmp_path):
    home = shutil.copytree(FIXTURES / "format-2", tmp_path / "workspace")
    geoexam("export", home / "releases" / "1.0.1", "--format", "rebuild", "--out", tmp_path / "export")
    assert read_toml(tmp_path / "export" / "geoexam.toml")["build"]["object_edition"] == 1
