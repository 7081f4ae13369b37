"""Keeps out an earlier release's questions whose grounds are gone. Changed labels may well be corrected ones."""

from geoexam.geo import ground
from geoexam.records import Question
from geoexam.release.filters.base import Cut, Filter


class Superseded(Filter):
    def __init__(self, cut: Cut) -> None:
        super().__init__(cut)
        self._before = {inputs.city.id: inputs for inputs in cut.earlier.lock.cities} if cut.earlier else {}
        self._now = {inputs.city.id: inputs for inputs in cut.cities}

    def exclude(self, question: Question) -> str | None:
        if (question.siblings or question.id) not in self.cut.mender.carried:
            return None
        settings, tasks = self.cut.workspace.settings, self.cut.catalogue.tasks
        if question.city not in self._now:
            return "city_removed"
        builder, evidence = question.provenance.builder, question.provenance.evidence
        if question.task not in tasks or (builder.version, builder.rules) != (
            tasks[question.task].version,
            settings.rules,
        ):
            return "rules_changed"
        old, new = self._before[question.city], self._now[question.city]
        if ground.split_of_question(question.provenance, settings.benchmark.dev_share, new.city) != question.split:
            return "split_changed"
        scenes = {name for chip in question.provenance.chips for name in (chip.scene, *chip.other_scenes)}
        if any(scene not in new.scenes for scene in old.scenes if scene.id in scenes):
            return "imagery_changed"
        digests = {source.digest for source in evidence.labels}
        bearing = [
            [layer for layer in inputs.layers if layer.digest in digests or evidence.object_class in layer.classes]
            for inputs in (old, new)
        ]
        return "labels_changed" if bearing[0] != bearing[1] else None
