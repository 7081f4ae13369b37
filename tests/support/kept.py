"""What keeps stored questions, tried on any workspace."""

from dataclasses import replace

import geoexam as api
from geoexam.builders import TASKS
from geoexam.builders.answering_again import Examiner
from geoexam.builders.candidates import built_batches
from geoexam.builders.retired import RULES
from geoexam.cities import find_city
from geoexam.geo import ground
from geoexam.release.finding import locator
from geoexam.sources.inputs import own_inputs
from tests.support import town as drawn
from tests.support.releases import assert_full_sets, questions_of


def with_other_builders(monkeypatch, root):
    """As after an upgrade: no task proposes what it did, and the writer is asked nothing."""
    for listed in (TASKS, RULES):
        for name, task in listed.items():
            monkeypatch.setitem(listed, name, replace(task, propose=lambda site: (), families=()))
    monkeypatch.setattr("geoexam.builders.gpt_collaboration.writing.Writing.writes", lambda *_: False)
    (root / "builders").mkdir(exist_ok=True)
    (root / "builders" / "upgrade.py").write_text(f"# {root}")  # Tasks are listed anew for a new file.


def assert_cut_again_as_stored(root, every=1):
    workspace, examined = api.open_workspace(root), 0
    for inputs, batches in built_batches(workspace):
        examiner = Examiner(workspace, inputs, locator(workspace))
        questions = [one for batch in batches for siblings in batch.sets[::every] for one in siblings[:1]]
        singles = [one for batch in batches for one in (*batch.singles[:2], *(s.single for s in batch.spares[:1]))]
        for stored in (*questions, *singles):
            answered = examiner.examine(stored)
            assert (answered.changed, answered.question or answered.single) == (None, stored)
            examined += 1
    assert examined


class Exam:
    """A reviewed workspace of the drawn town, and what its owner may change."""

    def __init__(self, root, questions, files, tasks):
        self.root, self.questions, self.files, self._versions = root, questions, files, iter(range(1, 99))
        self.tasks = tasks

    @property
    def workspace(self):
        return api.open_workspace(self.root)

    def label(self, outlines, **options):
        path = drawn.write_geojson(self.files / "town.geojson", [drawn.lonlat(one) for one in outlines])
        area = drawn.write_geojson(self.files / "area.geojson", [drawn.lonlat(drawn.extent())])
        options = {"complete": True, "area": area, "date": "2024", "license": "CC0-1.0"} | options
        api.add_labels(self.workspace, "town", path, api.LabelOptions("building", **options))

    def photograph(self, pixels, date="2024-06-01", license="CC0-1.0", **options):
        described = api.ImageryOptions(("red", "green", "blue", "nir"), date, license, **options)
        api.add_imagery(self.workspace, "town", [drawn.write_raster(self.files / "town.tif", pixels)], described)

    def build(self):
        return api.build(self.workspace, tasks=self.tasks).reviews

    def release(self, **options):
        """What a final release holds, once it has verified."""
        release = api.cut_release(self.workspace, f"{next(self._versions)}.0.0", **options)
        assert api.verify(release).problems == ()
        assert_full_sets(questions_of(release.folder))
        return {one.id: one for one in release.questions}

    def answered_again(self, question):
        inputs = own_inputs(self.workspace, find_city(self.workspace, "town"))
        return Examiner(self.workspace, inputs, locator(self.workspace)).examine(question)

    def showing(self, outline):
        spot = drawn.lonlat(outline.buffer(0.5))
        return {one.id for one in self.questions if spot.intersects(ground.patches_of(one.provenance)[0])}


def keys(questions):
    return {one.id: one.answer for one in questions}
