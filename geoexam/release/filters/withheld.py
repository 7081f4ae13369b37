"""Keeps the acquisitions that fix the keys of predictions out of every image."""

from collections.abc import Mapping, Sequence

from geoexam.io.text import counted
from geoexam.records import Evidence, Question
from geoexam.release.filters.base import Filter
from geoexam.release.manifest import Gate
from geoexam.release.withholding import spoilers
from geoexam.review.verdicts.policy import ADMITTED


def _rests_on_labels(evidence: Evidence) -> bool:
    """A program of surfaces takes only doubt from them."""
    return bool(evidence.labels and (evidence.object_class or not evidence.program))


class Withheld(Filter):
    def prune(self, selected: Sequence[Question]) -> Mapping[str, str]:
        """A prediction outranks the questions that would spoil it, unless a final release has published them.

        A computed one also gives way to those that rest on labels, which no earlier date could stand in for, and
        a new one to those that have been reviewed or released.
        """
        earlier, whole_scenes = self.cut.earlier, self.cut.workspace.settings.writing.withhold == "scene"
        published = earlier.questions if earlier and not earlier.manifest.draft else []
        spoilt = {one.id: "withheld_view_was_published" for one, _ in spoilers(selected, published)}
        computed = [one for one in selected if one.method == "label_driven"]
        labelled = [one for one in selected if _rests_on_labels(one.provenance.evidence)]
        spoilt = {one.id: "withheld_view_is_needed" for one, _ in spoilers(computed, labelled, whole_scenes)} | spoilt
        released, policy = {one.id for one in earlier.questions} if earlier else set(), self.cut.mender.policy
        kept = {one.id: one for one in selected if one.id in released or policy.standing(one) in ADMITTED}
        new = [one for one in computed if one.id not in kept]
        spoilt |= {one.id: "withheld_view_is_needed" for one, _ in spoilers(new, [*kept.values()], whole_scenes)}
        lost = {one.siblings or one.id for one in selected if one.id in spoilt}
        standing = [one for one in selected if (one.siblings or one.id) not in lost]
        return {one.id: "shows_withheld_view" for _, one in spoilers(standing, standing, whole_scenes)} | spoilt

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        count = sum(one.provenance.evidence.withheld is not None for one in released)
        if not count:
            return {}
        passed = next(spoilers(released, released), None) is None
        detail = f"{'No' if passed else 'An'} image shows the ground of its {counted(count, 'prediction')} that late."
        return {"withheld_views": Gate(passed=passed, detail=detail)}
