"""Turns a data set's samples into scenes and layers, place by place."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.affinity import affine_transform

from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io import dates
from geoexam.io.text import slug
from geoexam.prompts import Vocabulary
from geoexam.records import Band, GeoJSON, Layer, Nominal, Scene
from geoexam.sources.datasets.discovery import Sample
from geoexam.sources.datasets.label_formats import READERS, Annotations, scaled
from geoexam.sources.datasets.layouts import DatasetLayout
from geoexam.sources.datasets.mask_files import MaskReader, patches
from geoexam.sources.datasets.options import DatasetOptions
from geoexam.sources.datasets.pictures import (
    Picture,
    Position,
    read_band,
    read_picture,
    require_same_size,
    write_raster,
)
from geoexam.sources.datasets.placing import Placer
from geoexam.sources.datasets.yolo import YoloReader
from geoexam.sources.own.imagery import PROVIDER
from geoexam.sources.own.label_files import vector_features
from geoexam.sources.snapshots import Feature, snapshot
from geoexam.store import digest

_INSET_PX = 2
"""A layer's extent stops short of its image's edge, so that it is never laid over the tile next door."""


@dataclass(frozen=True)
class _Image:
    sample: Sample
    picture: Picture
    labels: Annotations
    cover: np.ndarray | None
    date: str | None


class Converter:
    """Writes files into `imagery` and `labels` under `scratch`, and names them as they will be under `home`."""

    def __init__(
        self,
        name: str,
        layout: DatasetLayout,
        options: DatasetOptions,
        vocabulary: Vocabulary,
        masks: MaskReader | None,
        scratch: Path,
        home: str,
    ) -> None:
        self.name, self.layout, self.options, self.vocabulary, self.masks = name, layout, options, vocabulary, masks
        self.scratch, self.home = scratch, home
        self.scenes: list[Scene] = []
        self.left_out: Counter[str] = Counter()
        self.turned: list[Path] = []
        self.bare: list[Path] = []
        """Images with no object, in a form that does not tell them from those that nobody has labelled."""
        self._yolo = YoloReader()
        self._layers: list[Layer] = []
        self._classes: set[str] = set()
        self._on_the_ground: list[tuple[shapely.Geometry, str | None]] = []
        self._placer = Placer()
        for part in ("imagery", "labels"):
            (scratch / part).mkdir()

    @property
    def layers(self) -> list[Layer]:
        """Each image was searched for every class of the data set, so an image without one shows its absence."""
        classes = tuple(sorted(self._classes))
        return [one.model_copy(update={"classes": classes}) if one.theme == "objects" else one for one in self._layers]

    def add_place(self, samples: Sequence[Sample]) -> None:
        first: tuple[Path, tuple[int, int], str] | None = None
        shared: Position | None = None
        used_dates: set[str | None] = set()
        for number, sample in enumerate(samples):
            image = self._read(sample, number, len(samples))
            if image.picture.position:
                self._add_georeferenced(image, image.picture.position)
                continue
            first = first or (sample.image, image.picture.size, digest(image.picture.values.tobytes()))
            require_same_size(sample.image, image.picture.size, first[0], first[1])
            gsd_m = self.options.gsd_m or image.labels.gsd_m or self.layout.gsd_m
            # Without two dates there is no series, and the images must not be mistaken for one mosaic.
            if shared is None or image.date is None or image.date in used_dates or None in used_dates:
                transform = self._placer.place(str(sample.image), first[2], *image.picture.size, gsd_m or 1)
                shared = Position(ground.NOMINAL_CRS, transform)
            used_dates.add(image.date)
            self._add(image, shared, ("position",) if gsd_m else ("position", "scale"))

    def _read(self, sample: Sample, number: int, of: int) -> _Image:
        labels, cover = self._labels(sample)
        size = None if labels.is_as_shown else labels.size
        picture = read_picture(sample.image, sample.nir, self.options.bands, self.layout.bands, size)
        if self.layout.form == "geojson":
            labels = self._footprints(sample, picture)
        if labels.size and not (labels.is_as_shown and picture.is_turned and labels.size[::-1] == picture.size):
            require_same_size(sample.labels, labels.size, sample.image, picture.size)
        labels.objects += scaled(labels.in_shares, *picture.size)
        self.turned += [sample.image] * picture.is_turned
        self.bare += [sample.image] * (self.layout.form in ("coco", "yolo") and not labels.objects)
        date = labels.date or (dates.parse(sample.when) if sample.when[:4].isdecimal() and sample.when[3:] else None)
        if date is None and self.options.dates:
            if len(self.options.dates) != of:
                raise InputError(f"{sample.place} has {of} images, so --date needs {of} dates, with commas between.")
            date = dates.parse(self.options.dates[number])
        return _Image(sample, picture, labels, cover, date)

    def _labels(self, sample: Sample) -> tuple[Annotations, np.ndarray | None]:
        """Those that can be read without the image, and any land cover."""
        if self.masks:
            return self.masks.read(sample.labels, sample.label_part if self.layout.form == "merged_mask" else None)
        if self.layout.form == "yolo":
            return self._yolo.read(sample.labels, sample.folder), None
        read = READERS.get(self.layout.form)
        return read(sample.labels, sample.label_part) if read else Annotations(), None

    def _footprints(self, sample: Sample, picture: Picture) -> Annotations:
        if picture.position is None:
            raise InputError(f"{sample.image} has no position, so its GeoJSON labels cannot be laid on it.")
        crs, inverse = picture.position.crs, (~picture.position.transform).to_shapely()
        objects = [
            replace(one, geometry=affine_transform(ground.project(one.geometry, ground.LONLAT, crs), inverse))
            for one in vector_features(sample.labels, "building", None, self.vocabulary)
        ]
        hidden = [] if picture.valid is None else patches(~picture.valid)
        return Annotations(objects, hidden, {"building"})

    def _add_georeferenced(self, image: _Image, position: Position) -> None:
        outline = _on_earth(_frame(image), position)
        rivals = [area for area, date in self._on_the_ground if date == image.date or None in (date, image.date)]
        if rivals and ground.overlaps(_on_earth(_frame(image).buffer(-_INSET_PX), position), rivals):
            self.left_out["on the ground of another image, and not of another date"] += 1
            return
        self._on_the_ground.append((outline, image.date))
        self._add(image, position, ())

    def _add(self, image: _Image, position: Position, nominal: Nominal) -> None:
        picture, options, frame = image.picture, self.options, _frame(image)
        content = write_raster(self.scratch / "imagery", picture.values, position, picture.nodata, picture.valid)
        href = f"{self.home}/imagery/{content}.tif"
        nodata = picture.nodata if picture.nodata is not None and np.isfinite(picture.nodata) else None
        is_public = bool(self.layout.public) if options.public is None else options.public
        scene = Scene(
            id=f"{slug(f'{image.sample.place} {image.sample.when}')[-80:]}-{content[:8]}",
            provider=PROVIDER,
            collection="",
            sensor=image.labels.sensor or "unknown",
            datetime=image.date,
            license=options.license,
            credit=options.credit,
            footprint=_geojson(frame, position),
            crs=position.crs,
            transform=tuple(position.transform)[:6],
            bands={role: Band(href=href, index=at, nodata=nodata) for at, role in enumerate(picture.roles, start=1)},
            dataset=self.name,
            exposed_to=self.name if is_public else None,
            nominal=nominal,
        )
        self.scenes.append(scene)
        shared = {"date": image.date, "license": options.license, "credit": options.credit}
        shared_by_layers = shared | {"extent": _geojson(frame.buffer(-_INSET_PX), position)}
        for fields in (*self._objects(image, position), *self._rasters(image, position)):
            self._layers.append(Layer.model_validate(shared_by_layers | fields))

    def _objects(self, image: _Image, position: Position) -> list[dict[str, Any]]:
        labels = image.labels
        if self.masks and not labels.classes:
            return []
        features, unsure = [], list(labels.unsure)
        for one in labels.objects:
            outline = ground.polygons_of(shapely.make_valid(one.geometry))
            if outline.is_empty:  # Something is there, though its label has no area.
                unsure.append(one.geometry)
                continue
            given = slug(one.label_class).replace("-", "_")
            name = self.vocabulary.canonical(self.layout.renamed.get(given, one.label_class))
            tags = one.tags | ({"type": one.label_class} if given in self.layout.renamed else {})
            features.append(Feature(name, _on_earth(outline, position, wrapped=True), tags))
        self._classes |= labels.classes | {one.label_class for one in features}
        content = snapshot(features)
        (self.scratch / "labels" / f"{digest(content)}.geojson").write_bytes(content)
        fields = self._file(image.sample.labels, digest(content), "geojson") | {"theme": "objects"}
        if self.options.complete:
            gaps = shapely.union_all(shapely.buffer(np.array(unsure, object), _INSET_PX, quad_segs=1))
            if not (vouched := ground.polygons_of(_frame(image).difference(gaps))).is_empty:
                fields |= {"complete": _geojson(vouched, position), "complete_by": "declared by the user"}
        return [fields]

    def _rasters(self, image: _Image, position: Position) -> list[dict[str, Any]]:
        sample, folder, found = image.sample, self.scratch / "labels", []
        if (image.cover is not None or sample.dsm) and (position.transform.b or position.transform.d):
            raise InputError(f"The grid of {sample.image} is rotated. Turn it and its mask north up with `gdalwarp`.")
        if self.masks and image.cover is not None:
            about = {"theme": "land_cover", "legend": self.masks.legend, "classes": tuple(self.masks.legend.values())}
            found.append(self._file(sample.labels, write_raster(folder, image.cover[None], position, 0), "tif") | about)
        if sample.dsm:
            heights = read_band(sample.dsm, sample.image, image.picture.values.shape[1:]).astype(np.float32)
            content = write_raster(folder, np.ma.filled(heights, np.nan)[None], position, np.nan)
            found.append(self._file(sample.dsm, content, "tif") | {"theme": "elevation", "unit": "m"})
        return found

    def _file(self, source: Path, content: str, suffix: str) -> dict[str, Any]:
        return {
            "name": f"{self.name}: {source.name}",
            "path": f"{self.home}/labels/{content}.{suffix}",
            "digest": content,
        }


def _frame(image: _Image) -> shapely.Geometry:
    return shapely.box(0, 0, *image.picture.size)


def _on_earth(in_pixels: shapely.Geometry, position: Position, wrapped: bool = False) -> shapely.Geometry:
    placed = affine_transform(in_pixels, position.transform.to_shapely())
    lonlat = ground.project(placed, position.crs, ground.LONLAT)
    return lonlat if wrapped else ground.unwrap(lonlat)


def _geojson(in_pixels: shapely.Geometry, position: Position) -> GeoJSON:
    return ground.to_geojson(ground.wrap(_on_earth(shapely.segmentize(in_pixels, 2048), position)))
