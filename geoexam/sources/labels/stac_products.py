"""What the label rasters that lie in a STAC catalogue have in common."""

from dataclasses import dataclass
from datetime import date
from functools import partial

import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.records import Layer
from geoexam.settings.labels import is_address
from geoexam.sources import http, stac_search
from geoexam.sources.labels import downloads, global_grids
from geoexam.sources.labels.fetching import LabelJob, understood
from geoexam.sources.stac_search import Item, Period
from geoexam.workspace import Workspace

_GLOBE = shapely.box(-180, -90, 180, 90)


def midyear(year: int) -> Period:
    """A yearly item may end on 1 January, where a search for the whole next year would find it too."""
    return date(year, 7, 1), date(year, 7, 1)


@dataclass(frozen=True)
class StacProduct:
    provider: str
    collection: str
    asset: str
    bytes_per_km2: int

    def url(self, workspace: Workspace) -> str:
        return getattr(workspace.settings.labels, self.provider).url or workspace.settings.imagery.planetary_computer

    def size(self, area: shapely.Geometry) -> int:
        return round(ground.area_km2(area) * self.bytes_per_km2)

    def items(self, workspace: Workspace, area: shapely.Geometry, year: int | None = None) -> list[Item]:
        period = None if year is None else midyear(year)
        return stac_search.search(self.url(workspace), self.collection, ground.unwrap(area), period)

    def cut(
        self, workspace: Workspace, item: Item, area: shapely.Geometry, classes: bool = False
    ) -> global_grids.GlobalGrid:
        sign = partial(stac_search.sign, workspace.settings.imagery)
        return global_grids.cut_remote(self._href(workspace, item), area, classes, sign)

    def job(self, workspace: Workspace, layer: Layer, area: shapely.Geometry, year: int | None = None) -> LabelJob:
        """Makes one layer of all the tiles over an area on one side of the antimeridian."""

        def fetch() -> list[Layer]:
            items = self.items(workspace, area.envelope.buffer(0.002, join_style="mitre") & _GLOBE, year)
            pieces = [self.cut(workspace, item, area, classes=bool(layer.legend)) for item in items]
            return global_grids.keep_grid(workspace, layer, global_grids.mosaic(pieces))

        return LabelJob(self.provider, [layer], self.size(area), fetch, self.url(workspace))

    def probe(self, workspace: Workspace) -> str:
        item = stac_search.probe(self.url(workspace), self.collection)
        if item is None:
            return "the static catalogue answers"
        return downloads.probe(stac_search.sign(workspace.settings.imagery, self._href(workspace, item)), b"II", b"MM")

    def _href(self, workspace: Workspace, item: Item) -> str:
        with understood(self.url(workspace)):
            href = item["assets"][self.asset]["href"]
        if not is_address(href):
            raise SourceError(f"The item {item['id']} lies at {http.redact(href)}. Use a catalogue of https:// files.")
        return href
