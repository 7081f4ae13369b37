"""A source that has no catalogue: a function lists its GeoTIFFs, and each is read from its address as needed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import shapely

from geoexam.errors import InputError, SourceError
from geoexam.geo import bands, ground
from geoexam.io import dates
from geoexam.io.text import slug
from geoexam.records import Scene
from geoexam.sources import http
from geoexam.sources.imagery.source import ImagerySource, is_signed, web_address
from geoexam.sources.own.imagery import ImageryOptions, calibration_of, roles_of
from geoexam.sources.raster_files import crs_name, outline_of
from geoexam.sources.stac_items import scene_from_item, time_properties
from geoexam.sources.stac_search import Item, Period
from geoexam.store import digest
from geoexam.workspace import Workspace


@dataclass(frozen=True)
class ImageFile:
    address: str
    """Of a GeoTIFF on the web. It goes into releases, so it may hold no key."""
    options: ImageryOptions = field(default_factory=ImageryOptions)


ListImages = Callable[[Workspace, shapely.Geometry], Iterable[ImageFile]]
"""Takes a city's area, in longitude and latitude."""


class ListedFiles(ImagerySource):
    listing: ListImages

    def choose(self, area: shapely.Geometry, look: bool = True) -> list[Scene]:
        """All that touch the area, since its author has chosen them."""
        items = (item for item in self.find(area, None) if item["id"] not in self.settings.exclude)
        return [scene for item in items if (scene := self.scene(item, area))]

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        files = type(self).listing(self.workspace, ground.wrap(area))
        items = {item["id"]: item for item in map(self._item, files)}
        return [item for _, item in sorted(items.items()) if ground.area_of(item["geometry"]).intersects(area)]

    def find_ids(self, area: shapely.Geometry, ids: Sequence[str]) -> list[Item]:
        return [item for item in self.find(area, None) if item["id"] in ids]

    def probe(self) -> str:
        return "loaded; its files are first read by a build"

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene:
        return scene_from_item(item, self.provider)

    def _item(self, file: ImageFile) -> Item:
        href, options = web_address(file.address), file.options
        if is_signed(href):
            raise SourceError(
                f"{self.name} gave the signed address {http.redact(href)}, which a release could not name. "
                "Write the source as a class, and sign addresses in its `locate`."
            )
        stem = PurePosixPath(urlsplit(href).path).stem
        name = f"{slug(stem)[:60]}-{digest(href)[:8]}"
        with self.open(href, name) as raster:
            try:
                roles = roles_of(raster, options)
                when = dates.parse(options.date) if options.date else dates.from_name(stem)
                calibrations = [
                    {} if role == bands.SKIP else calibration_of(raster, index, role, options)
                    for index, role in enumerate(roles, start=1)
                ]
            except InputError as error:
                reason = str(error).replace(raster.name, http.redact(href))
                raise SourceError(f"{self.name}: {reason} A source gives these in ImageryOptions.") from None
            grid = {"proj:code": crs_name(raster), "proj:transform": tuple(raster.transform)[:6]}
            outline = ground.to_geojson(ground.wrap(outline_of(raster)))
        terms = {"platform": options.sensor, "license": options.license, "providers": [{"name": options.credit}]}
        asset = {"href": href, "eo:bands": [{"name": role} for role in roles], "raster:bands": calibrations}
        properties = time_properties(when) | terms | grid
        return {"id": name, "geometry": outline, "properties": properties, "assets": {"image": asset}}
