"""Tasks: from a city's pixels and labels to sibling sets of questions."""

from geoexam.builders import label_driven as label_driven
from geoexam.builders.gpt_collaboration import tasks as written_tasks
from geoexam.builders.programs import reasoning as reasoning_tasks
from geoexam.builders.programs import tasks as program_tasks
from geoexam.builders.programs.objects import tasks as object_programs
from geoexam.builders.registry import TASKS, Task, task
from geoexam.builders.retired import object_tasks as object_tasks

__all__ = ["TASKS", "Task", "object_programs", "program_tasks", "reasoning_tasks", "task", "written_tasks"]
