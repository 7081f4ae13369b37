"""Keeps a release to the levels that were picked."""

from geoexam.records import Question
from geoexam.release.filters.base import Filter


class Levels(Filter):
    def exclude(self, question: Question) -> str | None:
        return "other_level" if self.cut.levels and question.level not in self.cut.levels else None
