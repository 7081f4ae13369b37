"""A proposal: an image that a task would like to ask about, before anything has been measured."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import shapely

from geoexam.builders.objects import Objects
from geoexam.builders.overlays import RasterOverlay, VectorOverlay
from geoexam.facts import Drop, Facts
from geoexam.geo import bands, ground
from geoexam.records import City, Evidence, LabelSource, Mark, Rules, View
from geoexam.sources.mosaic.windows import Window

T = TypeVar("T")
SHOWN_PX = 384
_DROPS_IN_A_TURN = 32


@dataclass(frozen=True)
class Proposal:
    variant: str
    """Chooses the wording. Siblings share their variant and slots."""
    windows: tuple[Window, ...]
    views: tuple[View, ...]
    slots: Mapping[str, str] = field(default_factory=dict)
    asked: Mapping[str, str] = field(default_factory=dict)
    siblings: int = 4
    must_offer: str | None = None
    """An option that every set has to include."""
    objects: Objects | None = None
    region: shapely.Geometry | None = None
    """An outline to draw, in columns and rows of the mosaic."""

    fewest: int = 3
    """The smallest set that is formed of what is left over."""
    rasters: tuple[tuple[int, RasterOverlay], ...] = ()
    """Label rasters, each with the number of the window that it is taken under."""
    features: VectorOverlay | None = None
    sources: tuple[LabelSource, ...] = ()
    """Labels that are drawn into the image itself."""
    place: City | None = None
    whole_city: bool = False

    def facts(self, rules: Rules, named: bool = True) -> Facts:
        """Chips that are not `named` cannot be stored, and are quicker to cut."""
        parts = [overlay.under(self.windows[chip], chip) for chip, overlay in self.rasters]
        grids = [part for part in parts if part]
        if len(grids) < len(parts):
            raise Drop("no_label_data")
        window = self.windows[0]
        sources = (
            *(self.objects.sources if self.objects else ()),
            *(self.features.sources if self.features else ()),
            *(overlay.source for _, overlay in self.rasters),
            *self.sources,
        )
        evidence = Evidence(
            variant=self.variant,
            asked=dict(self.asked),
            views=self.views,
            region=ground.to_geojson(window.mosaic.to_lonlat(self.region)) if self.region else None,
            grids=tuple(grid for grid, _ in grids),
            labels=tuple(dict.fromkeys(sources)),
            place=self.place,
            whole_city=self.whole_city,
            **self._objects(),
        )
        return Facts(evidence, [window.cut(named) for window in self.windows], rules, [cells for _, cells in grids])

    def _objects(self) -> dict[str, object]:
        if self.objects is None:
            return {"objects": self.features.under(self.windows[0])} if self.features else {}
        window, things = self.windows[0], self.objects.things
        boxed = {mark.object for mark in self.views[0].marks if mark.object}
        frames = [things[index].frame for index in self.objects.near(window.box) if things[index].id in boxed]
        return {
            "object_class": self.objects.kind.name,
            "objects": self.objects.mapped_near(self.region or (shapely.union_all(frames) if frames else window.box)),
            "complete": None if boxed else self.objects.complete_in(window),
            "segmented": self.objects.segmented,
            "needs_review": self.objects.needs_review,
        }


def photograph(window: Window, marks: Sequence[Mark] = ()) -> View:
    """A window in true colour or panchromatic, enlarged if it is small and never reduced."""
    roles = bands.natural(window.mosaic.plan.roles)
    assert roles, "only a site's photographs are shown this way"
    return View(size_px=max(SHOWN_PX, window.side), panels=(window.mosaic.panel(roles),), marks=tuple(marks))


def side_by_side(windows: Sequence[Window], roles: tuple[str, ...], size_px: int = SHOWN_PX) -> View:
    """Two or four windows in one image. All are stretched alike, so that they can be compared."""
    first = windows[0].mosaic
    panels = []
    for chip, window in enumerate(windows):
        # A fixed stretch is of reflectance, so it is the same for all even where their stored numbers differ.
        is_fixed = window.mosaic.plan.scenes[0].bands[roles[0]].scale is not None
        panels.append((window.mosaic if is_fixed else first).panel(roles, chip))
    return View(size_px=size_px, panels=tuple(panels))


def interleave(streams: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each stream in turn, so that no mosaic, class or variant fills a task alone.

    Drops do not end a stream's turn, unless there are many: a barren stream is not searched to its end unless need be.
    """
    waiting = deque(iter(stream) for stream in streams)
    while waiting:
        stream = waiting.popleft()
        for number, item in enumerate(stream, start=1):
            yield item
            if not isinstance(item, Drop) or number == _DROPS_IN_A_TURN:
                waiting.append(stream)
                break
