"""What the audit's solvers see of questions whose images have not been written yet. Only what they gate is drawn."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from rasterio.errors import RasterioError

from geoexam.builders.catalogue import Catalogue
from geoexam.builders.stored_questions import SiblingSet, by_shared_evidence, open_facts, sibling_sets
from geoexam.builders.views import render
from geoexam.facts import Facts
from geoexam.geo.display import stretched
from geoexam.programs.interpreter import as_drawn
from geoexam.programs.stage import oriented
from geoexam.qc.audit.glimpses import DATE_PX, Glimpse, glimpse
from geoexam.qc.audit.partial_images import Pane, ShownImage, arrangement_of
from geoexam.records import Question
from geoexam.release.sharing import Locate, Workers


def glimpses_from(questions: Sequence[Question], locate: Locate, workers: Workers | None = None) -> dict[str, Glimpse]:
    """By id. Evidence that cannot be read gives none, and is reported when its images are drawn."""
    marked = {one.id for siblings in sibling_sets(questions) if _marks_may_differ(siblings) for one in siblings}
    noted = [(one, one.id in marked) for one in by_shared_evidence(questions)]
    found = (workers or Workers(Catalogue({}, ()), locate)).map("Auditing questions", _if_readable, noted)
    return {question.id: one for one, (question, _) in zip(found, noted, strict=True) if one}


def _if_readable(question: Question, is_marked: bool, _catalogue: Catalogue, locate: Locate) -> Glimpse | None:
    with suppress(RasterioError):
        return _glimpse(question, is_marked, locate)
    return None


def _marks_may_differ(siblings: SiblingSet) -> bool:
    """A program's marks are drawn from its steps alone."""
    evidence = [one.provenance.evidence for one in siblings]
    if evidence[0].program is None:
        return any(view.marks for one in evidence for view in one.views)
    return len(siblings) == 1 or len({one.program and as_drawn(one.program.steps) for one in evidence}) > 1


def _glimpse(question: Question, is_marked: bool, locate: Locate) -> Glimpse:
    arrangement = arrangement_of(question.provenance.evidence, question.provenance.chips)
    needs_ground = arrangement.shows_dates or question.level == "hard"
    if not (is_marked or needs_ground):
        return glimpse(arrangement, None, ())
    facts = open_facts(question, locate)
    marked = ShownImage(render(facts, facts.evidence.views[0])) if is_marked else None
    ends = dict.fromkeys((arrangement.panes[0], arrangement.panes[-1]) if needs_ground else ())
    return glimpse(arrangement, marked, [_ground(facts, pane) for pane in ends])


def _ground(facts: Facts, pane: Pane) -> np.ndarray:
    """A program's views are large and plain, so a sample of their pixels will do."""
    view = facts.evidence.views[pane.image]
    if not facts.evidence.program:
        return pane.cut(render(facts, view))
    (panel,) = view.panels
    cutout = facts.cutouts[panel.chip]
    step = max(1, cutout.side // DATE_PX)
    planes = (oriented(cutout.band(role), view.orientation or 0) for role in panel.bands)
    shown = [
        stretched(one[step // 2 :: step, step // 2 :: step], how)
        for one, how in zip(planes, panel.stretch, strict=True)
    ]
    return np.dstack(shown * (3 // len(shown)))
