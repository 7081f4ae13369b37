"""The labelled objects that lie on a stage: a whole mosaic's in a search, and a question's own in its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from geoexam.facts import Facts
from geoexam.geo.grids import Cells
from geoexam.programs.objects.photograph import Photograph, photograph_of
from geoexam.programs.stage import Stage
from geoexam.programs.things import Things
from geoexam.records import GeoJSON, MappedObject, Panel, Rules, Step

Layer = tuple[Sequence[MappedObject], GeoJSON | None]
"""The objects of one class on one date, and where none is missing."""


@dataclass(frozen=True, eq=False)
class Labels:
    layer: Callable[[str, int], Layer]
    panels: tuple[Panel, ...]
    """How each date is shown, on which colours depend."""
    rules: Rules
    heights: Cells | None = None
    found: dict[Step, Things] = field(default_factory=dict)
    _photographs: dict[int, Photograph] = field(default_factory=dict)

    def photograph(self, stage: Stage, date: int) -> Photograph:
        if date not in self._photographs:
            self._photographs[date] = photograph_of(stage, date, self.panels[date])
        return self._photographs[date]


def labels_on(stage: Stage) -> Labels:
    assert stage.labels is not None, "`things_of` has refused any other stage"
    return stage.labels


def layer_name(kind: str, date: int) -> str:
    """As a key of `Evidence.also_complete`."""
    return f"{kind} in image {date + 1}"


def labels_in(facts: Facts) -> Labels:
    evidence, objects = facts.evidence, tuple(facts.evidence.objects)

    def layer(kind: str, date: int) -> Layer:
        own = [one for one in objects if (one.label_class or evidence.object_class, one.chip or 0) == (kind, date)]
        is_first = (kind, date) == (evidence.object_class, 0)
        return own, evidence.complete if is_first else (evidence.also_complete or {}).get(layer_name(kind, date))

    heights = (cells for grid, cells in zip(evidence.grids, facts.grids, strict=True) if grid.theme == "height")
    return Labels(layer, tuple(view.panels[0] for view in evidence.views), facts.rules, next(heights, None))
