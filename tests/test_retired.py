"""The object tasks of 0.1.0 beside their successors."""

from geoexam import init_workspace
from geoexam.builders import TASKS
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.retired import RULES, first_object_tasks

FIRST = first_object_tasks()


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
