"""What is kept only for old releases and workspaces. No new question is made with anything here."""

from geoexam.builders.registry import Task

RULES: dict[tuple[str, int], Task] = {}
"""By name and version, tasks as they were released. When a task's `version` is raised, its old rule moves here."""
