"""Keeps a patch of a final release to errata: it mends and drops sets, and adds none."""

from functools import cached_property

from geoexam.records import Question
from geoexam.release.filters.base import Filter
from geoexam.release.folder import Release, version_key, versions_in


class Patch(Filter):
    @cached_property
    def _published(self) -> set[str] | None:
        """The ids in any final release of this MAJOR.MINOR, so that a set which one patch left out can return."""
        earlier, key, folder = self.cut.earlier, version_key(self.cut.version), self.cut.workspace.releases
        if not earlier or earlier.manifest.draft:
            return None
        before = version_key(earlier.manifest.version)
        if before[:2] != key[:2] or before[2] == key[2]:
            return None
        ids = {one.id for one in earlier.questions}
        for name in (name for name in versions_in(folder) if version_key(name)[:2] == key[:2]):
            release = Release(folder / name)  # One at a time, since each holds all its questions.
            if release.folder != earlier.folder and not release.manifest.draft:
                ids.update(one.id for one in release.questions)
        return ids

    def exclude(self, question: Question) -> str | None:
        if self._published is None:
            return None
        return "new_in_a_patch" if self._published.isdisjoint(self.cut.mender.lineage_of(question).places) else None
