"""A label layer laid over one mosaic, from which each chip takes its part as evidence."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError
from rasterio.windows import Window as RasterWindow

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.geo.chips import raster_name
from geoexam.geo.grids import Cells
from geoexam.records import Bounds, Grid, LabelSource, Layer, MappedObject
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.sources.raster_files import crs_name
from geoexam.sources.snapshots import Feature


def cells_under(path: Path, name: str, bounds: Bounds, crs: str) -> Cells:
    """The part of a label raster that a box touches."""
    try:
        with rasterio.open(path, driver="GTiff") as raster:
            whole = Cells(np.broadcast_to(np.float32(0), raster.shape), crs_name(raster), tuple(raster.bounds))
            rows, columns = whole.window_under(bounds, crs)
            stored = raster.read(1, window=RasterWindow.from_slices(rows, columns), masked=True)
            values = stored.data.astype(np.float32) * np.float32(raster.scales[0]) + np.float32(raster.offsets[0])
    except RasterioError as error:
        raise SourceError(f"Cannot read the snapshot {path} of {name}: {error}") from None
    values[np.ma.getmaskarray(stored)] = np.nan
    return Cells(values, whole.crs, whole.bounds_of(rows, columns))


class RasterOverlay:
    def __init__(self, cells: Cells, layer: Layer, source: LabelSource, mosaic: Mosaic) -> None:
        self.cells, self.layer, self.source, self.mosaic = cells, layer, source, mosaic

    def glance(self, window: Window) -> np.ndarray:
        """A coarse sample under a window, to choose among windows by."""
        return self.cells.sample(window.bounds, self.mosaic.plan.crs, 16)

    def under(self, window: Window, chip: int) -> tuple[Grid, Cells] | None:
        rows, columns = self.cells.window_under(window.bounds, window.mosaic.plan.crs)
        cells = Cells(self.cells.values[rows, columns].copy(), self.cells.crs, self.cells.bounds_of(rows, columns))
        if not cells.values.size:
            return None
        grid = Grid(
            theme=self.layer.theme,
            chip=chip,
            crs=cells.crs,
            bounds=cells.bounds,
            legend=self.layer.legend,
            unit=self.layer.unit,
            date=self.layer.date,
            pixels=raster_name(cells.values[None], cells.crs, cells.bounds),
        )
        return grid, cells


class VectorOverlay:
    """Geometry here is in columns and rows of the mosaic."""

    def __init__(self, features: Sequence[Feature], sources: Sequence[LabelSource], mosaic: Mosaic) -> None:
        self.features, self.sources, self.mosaic = features, tuple(sources), mosaic
        geometries = np.array([feature.geometry for feature in features], object)
        self.outlines = shapely.make_valid(mosaic.to_pixels(geometries))
        self.tree = shapely.STRtree(self.outlines)

    def under(self, window: Window) -> tuple[MappedObject, ...]:
        """The features that touch a window. Those that run far beyond it are cut off, well outside the image."""
        around = window.grown(2 * window.side)
        found = []
        for index in sorted(self.tree.query(window.box, "intersects")):
            feature, outline = self.features[index], self.outlines[index]
            is_whole = around.contains(outline)
            geometry = feature.geometry if is_whole else self.mosaic.to_lonlat(outline.intersection(around))
            tags = feature.tags if is_whole else {**feature.tags, "clipped": "yes"}
            found.append(
                MappedObject(
                    id=feature.id, label_class=feature.label_class, geometry=ground.to_geojson(geometry), tags=tags
                )
            )
        return tuple(found)
