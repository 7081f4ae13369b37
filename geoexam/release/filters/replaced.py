"""Leaves out what an earlier version of a task made, where the owner wants today's questions in its place."""

from geoexam.builders.retired import OBJECT_TASKS
from geoexam.errors import InputError
from geoexam.records import Question
from geoexam.release.filters.base import Cut, Filter


class Replaced(Filter):
    def __init__(self, cut: Cut) -> None:
        super().__init__(cut)
        settings = cut.workspace.settings
        named = settings.benchmark.replace
        self._versions = {task.name: task.version for task in cut.catalogue.pick(named)} if named else {}
        if settings.build.object_edition == 1 and (old := sorted(OBJECT_TASKS & self._versions.keys())):
            raise InputError(
                f"`replace` under [benchmark] names {old[0]}, which this workspace still builds in its first version. "
                "Set object_edition = 2 under [build], and run `geoexam build`."
            )

    def exclude(self, question: Question) -> str | None:
        is_earlier = question.provenance.builder.version < self._versions.get(question.task, 0)
        return "task_was_replaced" if is_earlier else None
