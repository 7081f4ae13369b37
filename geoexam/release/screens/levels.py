"""Keeps a release to the levels that were picked."""

from geoexam.records import Question
from geoexam.release.screens.base import Screen


class Levels(Screen):
    def exclude(self, question: Question) -> str | None:
        return "other_level" if self.cut.levels and question.level not in self.cut.levels else None
