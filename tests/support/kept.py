"""What keeps stored questions, tried on any workspace."""

from dataclasses import replace

import geoexam as api
from geoexam.builders import TASKS
from geoexam.builders.answering_again import Examiner
from geoexam.builders.candidates import built_batches
from geoexam.builders.retired import RULES
from geoexam.release.finding import locator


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
