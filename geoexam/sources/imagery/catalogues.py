"""Any STAC API or static catalogue that the settings name, read by what its items say of themselves."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import shapely

from geoexam.errors import SourceError
from geoexam.geo import bands, ground
from geoexam.io import dates
from geoexam.io.paths import inside
from geoexam.records import Band, Scene
from geoexam.settings.imagery import CatalogueSettings
from geoexam.sources import http, stac_search
from geoexam.sources.imagery import sentinel2, topo50
from geoexam.sources.imagery.source import ImagerySource, is_geotiff, is_signed, web_address
from geoexam.sources.stac_items import band_at, bands_of, grid_of, scene_with
from geoexam.sources.stac_search import Item, Period
from geoexam.workspace import Workspace


class StacCatalogue(ImagerySource):
    def __init__(self, workspace: Workspace, described: CatalogueSettings) -> None:
        super().__init__(workspace)
        self.described, self.provider, self.collection = described, described.name, described.collection or ""
        self.url = web_address(described.url)
        self.is_local = "://" not in self.url
        if self.is_local:
            self.url = (workspace.root / Path(self.url).expanduser()).as_uri()
        self._is_planetary_computer = self.url.startswith(self.settings.planetary_computer)

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        if period is None and self.described.dates:
            ends = self.described.dates.split("/")
            period = dates.span(ends[0])[0], dates.span(ends[-1])[1]
        links_of = partial(self._links_near, area)
        return stac_search.search(self.url, self.collection, area, period, self.where, links_of=links_of)

    def find_ids(self, area: shapely.Geometry, ids: Sequence[str]) -> list[Item]:
        def links_of(document: Item) -> list[Item]:
            tiles = _tiles_of(document)
            return [link for link in document["links"] if link["href"] not in tiles or _stem(link) in ids]

        return stac_search.search(self.url, self.collection, area, ids=ids, links_of=links_of)

    @property
    def identity(self) -> object:
        return self.described.model_dump(exclude={"cities"})

    def _links_near(self, area: shapely.Geometry, document: Item) -> list[Item]:
        """Of a survey's thousands of tiles, only those that could be chosen: the nearest to the city's centre."""
        if not (tiles := _tiles_of(document)):
            return list(document["links"])
        placed = ground.project(area, ground.LONLAT, topo50.CRS)
        usable = (link for link in document["links"] if _stem(link) not in self.settings.exclude)
        within = [link for link in usable if placed.intersects(tiles.get(link["href"]))]
        centre, most = placed.centroid, self.settings.fine_sheets + self.settings.max_tries
        nearest = sorted(within, key=lambda link: (tiles[link["href"]].distance(centre), link["href"]))[:most]
        return nearest + [link for link in document["links"] if link["href"] not in tiles]

    def locate(self, href: str) -> str:
        if self.is_local and "://" not in href:
            path, home = self.workspace.root / href, stac_search.path_of(self.url).parent
            if not (inside(home, path) or inside(self.workspace.root, path)):
                raise SourceError(
                    f"The catalogue {self.provider} names {href}, outside its folder and the workspace. "
                    "Move the file into either, or use `geoexam sources add-imagery`."
                )
            return str(path)
        href = super().locate(href)
        return stac_search.sign(self.settings, href) if self._is_planetary_computer else href

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        assets = {
            key: {**asset, "href": self._href(asset["href"])}
            for key, asset in item["assets"].items()
            if is_geotiff(asset) and fnmatchcase(key, self.described.asset or "*")
        }
        found = self._calibrated(item, self._bands(item, assets, roles))
        if not bands.can_be_shown(found):
            raise SourceError(
                f"Cannot tell the bands of {item['id']} in the catalogue {self.provider}, whose assets are "
                f"{', '.join(item['assets'])}. Set `asset` to a GeoTIFF's key, and `bands` to its bands in order."
            )
        known = grid_of({**item, "assets": assets}, found) or self._grid_in_file(item, found)
        known |= self.described.model_dump(include={"license", "credit"}, exclude_none=True)
        return scene_with(item, self.provider, found, **known)

    def _href(self, href: str) -> str:
        if self.is_local and href.startswith("file:"):
            return Path(os.path.relpath(stac_search.path_of(href), self.workspace.root)).as_posix()
        if is_signed(href):
            raise SourceError(
                f"The catalogue {self.provider} signs its addresses, such as {http.redact(href)}, so a release could "
                "not name them. Download the files and use `geoexam sources add-imagery`."
            )
        return web_address(href)

    def _bands(self, item: Item, assets: dict[str, Any], roles: Sequence[str]) -> dict[str, Band]:
        """Files of one band each, or else one file of several: a picture is never mixed with measured bands."""
        if not assets:
            return {}
        first = assets.get("visual") or next(iter(assets.values()))
        if self.described.bands:
            named = enumerate(self.described.bands)
            return {role: band_at(first, index) for index, role in named if role != bands.SKIP}
        single: dict[str, Band] = {}
        for key, asset in sorted(assets.items(), key=lambda entry: entry[0].lower() in ("nir08", "b8a", "qa")):
            if len(asset.get("eo:bands") or asset.get("bands") or []) <= 1:
                role = next(iter(bands_of(asset)), None) or bands.role_of(key)
                single.setdefault(role or bands.SKIP, band_at(asset, 0))
        several = [bands_of(asset) for asset in (first, *assets.values())]
        colour = next((found for found in (single, *several) if bands.natural(found) == bands.TRUE_COLOUR), None)
        if colour:
            return {role: band for role, band in colour.items() if role in (*roles, *bands.QUALITY)}
        for role in (*bands.RADAR, bands.NIGHT, "pan"):
            if role in single:
                return {role: single[role]}
        is_picture = self._is_picture(first["href"], item["id"])
        return {role: band_at(first, index) for index, role in enumerate(bands.TRUE_COLOUR)} if is_picture else {}

    def _is_picture(self, href: str, item_id: str) -> bool:
        with self.open(href, item_id) as raster:
            return raster.count in (3, 4) and raster.dtypes[0] == "uint8"

    def _calibrated(self, item: Item, found: dict[str, Band]) -> dict[str, Band]:
        """Copies of Sentinel-2 catalogues inherit their providers' ways with the offset."""
        properties = item["properties"]
        if "s2:processing_baseline" not in properties or "scl" not in found:
            return found
        is_removed = properties.get("earthsearch:boa_offset_applied")
        if is_removed is False and sentinel2.has_offset(item):
            raise SourceError(
                f'The offset of {item["id"]} is in doubt. Set sentinel2 = "earth_search", which tests the pixels, '
                "with this catalogue's address as earth_search."
            )
        if found["red"].scale and not is_removed:
            return found
        offset = sentinel2.OFFSET if sentinel2.has_offset(item) and not is_removed else 0
        known = sentinel2.calibrated({role: band.href for role, band in found.items()}, offset)
        return {role: known[role].model_copy(update={"index": band.index}) for role, band in found.items()}


class OpenSurvey(StacCatalogue):
    """A built-in catalogue of true-colour tiles, whose address is the setting `{provider}_url`."""

    terms: dict[str, str] = {}
    """More of `CatalogueSettings`."""

    def __init__(self, workspace: Workspace) -> None:
        url = getattr(workspace.settings.imagery, f"{self.provider}_url")
        described = {"name": self.provider, "url": url, "collection": self.collection, "bands": bands.TRUE_COLOUR}
        super().__init__(workspace, CatalogueSettings.model_validate(described | self.terms))

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        if not (items := super().find(area, period)) and self.collection:
            stac_search.probe(self.url, self.collection)  # A server that lacks the collection finds nothing too.
        return items

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        return super()._scene({**item, "properties": {"platform": "aerial", **item["properties"]}}, area, roles)


def _tiles_of(document: Item) -> dict[str, shapely.Geometry]:
    """By their links' hrefs, the items of a collection of LINZ's, which its names place."""
    links = document["links"] if any(name.startswith("linz:") for name in document) else []
    return {link["href"]: tile for link in links if link["rel"] == "item" and (tile := topo50.tile_named(_stem(link)))}


def _stem(link: Item) -> str:
    return PurePosixPath(link["href"]).stem
