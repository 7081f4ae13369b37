"""What every imagery provider offers: items for a place and time, and a scene for an item."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import shapely
from pyproj.exceptions import ProjError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geoexam.errors import SourceError, UnreadableError
from geoexam.geo import bands
from geoexam.records import Band, Scene
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources import http, stac_search
from geoexam.sources.mosaic.scene_files import SceneFiles
from geoexam.sources.stac_items import scene_from_item
from geoexam.sources.stac_search import Item, Period, Where
from geoexam.workspace import Workspace

BANDS: tuple[str, ...] = (*bands.TRUE_COLOUR, "nir")
"""What is read of an optical scene, beside its quality band."""
NOT_OVERCAST: Where = {"eo:cloud_cover": {"lt": 95}}
LANDSAT8_TERMS = {
    "sensor": "landsat-8",
    "license": "public-domain",
    "credit": "Landsat 8 imagery courtesy of the U.S. Geological Survey",
}
_SIGNED = re.compile(r"(?i)[?&][\w-]*(sig|signature|token|key)=")
Role = Literal["sentinel2", "landsat8", "sentinel1", "survey"]


class ImagerySource:
    """One collection at one provider. By default, a STAC catalogue whose items say what their bands are."""

    provider: str
    collection: str = ""
    url: str
    where: Where = {}
    role: Role = "survey"
    """The dates of each satellite are chosen by rules of its own. A survey is asked to `choose`."""
    way_round = ""
    """What the user can set to go on while this source fails."""
    reach: shapely.Geometry | None = None
    """It is not asked about other ground."""
    is_crowdsourced = False
    """A damaged file is then its uploader's doing, and is passed over as a withdrawn one is."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.settings = workspace, workspace.settings.imagery
        http.introduce(workspace.settings.run.contact)

    @classmethod
    def is_on(cls, settings: ImagerySettings) -> bool:
        """For a built-in source. Any other is on where `sources` names it."""
        return cls.provider == settings.sentinel2 if cls.role == "sentinel2" else cls.provider in settings.sources

    def choose(self, area: shapely.Geometry, look: bool = True) -> list[Scene]:
        """A survey's scenes for a city. With `look` false, no pixels are read."""
        from geoexam.sources.imagery.patches import latest_patches  # It imports this module.

        return latest_patches(self, area, look)

    @property
    def name(self) -> str:
        return f"{self.provider} {self.collection}".strip()

    @property
    def identity(self) -> object:
        """Where this changes, a city's scenes are chosen again."""
        return self.name, getattr(self, "url", None)

    def reaches(self, area: shapely.Geometry) -> bool:
        return self.reach is None or bool(self.reach.intersects(area))

    def gave(self, scene: Scene) -> bool:
        return scene.provider.partition("+")[0] == self.provider and self.collection in ("", scene.collection)

    def find(self, area: shapely.Geometry, period: Period | None) -> list[Item]:
        return stac_search.search(self.url, self.collection, area, period, self.where)

    def find_ids(self, area: shapely.Geometry, ids: Sequence[str]) -> list[Item]:
        return stac_search.search(self.url, self.collection, area, ids=ids)

    def scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str] = BANDS) -> Scene | None:
        """The item's scene over a city's area, with those of `roles` that it has; None if it cannot be trusted."""
        try:
            return self._scene(item, area, roles)
        except (KeyError, TypeError, ValueError, ProjError) as error:
            raise UnreadableError(
                f"Cannot use the item {item['id']} of {self.name} ({http.redact(repr(error))}). "
                "Add its id to `exclude` under [imagery]."
            ) from None

    @contextmanager
    def advising(self, *scene_ids: str) -> Iterator[None]:
        """Adds `way_round` to the message of a failure; or, if a file of these scenes is to blame, `exclude`."""
        try:
            yield
        except SourceError as error:
            if scene_ids and (isinstance(error, UnreadableError) or getattr(error, "status", None) == 404):
                advice = f"If it stays so, add {' or '.join(scene_ids)} to `exclude` under [imagery]."
                error.args = (f"{str(error).rstrip('.')}. {advice}",)
                raise
            if self.way_round and self.way_round not in str(error):
                error.args = (f"{str(error).rstrip('.')}. To do without it, set {self.way_round} under [imagery].",)
            raise

    def _scene(self, item: Item, area: shapely.Geometry, roles: Sequence[str]) -> Scene | None:
        assets = {
            key: {**one, "href": web_address(one["href"])} for key, one in item["assets"].items() if is_geotiff(one)
        }
        if signed := next((one["href"] for one in assets.values() if is_signed(one["href"])), None):
            raise SourceError(
                f"{self.name} gave the signed address {http.redact(signed)}, which a release could not name. "
                "Take the signature off in its `find`, and sign addresses in its `locate`."
            )
        scene = scene_from_item({**item, "assets": assets}, self.provider)
        return scene.model_copy(update={"collection": self.collection or scene.collection})

    def locate(self, href: str) -> str:
        """A path or address that can be read now."""
        if not href.startswith(("https://", "http://")):
            raise SourceError(f"{self.name} gave {http.redact(href)}, which is not a web address.")
        return href

    def probe(self) -> str:
        """Searches for one item and opens one of its files."""
        item = stac_search.probe(self.url, self.collection)
        if item is None:
            return "read the catalogue's first file"
        href = next((asset["href"] for asset in item["assets"].values() if is_geotiff(asset)), None)
        if href is None:
            raise SourceError(f"The item {item['id']} has no GeoTIFF.")
        with self.open(web_address(href), item["id"]):
            return f"found and opened {item['id']}"

    @contextmanager
    def open(
        self, href: str, scene_id: str, index: int = 1, plan: Callable[[DatasetReader], Window | None] = lambda _: None
    ) -> Iterator[DatasetReader]:
        """A file's header, and of the band `index`, only the window that `plan` chooses."""
        named = Scene.model_construct(id=scene_id)  # type: ignore[call-arg]
        with SceneFiles(lambda _, href: self.locate(href)) as files, ExitStack() as stack:
            opening = files.open(named, href, [index], lambda raster: [plan(raster)])
            try:
                raster, _ = stack.enter_context(opening)
            except http.HttpError as error:
                if error.status != 404:
                    raise
                advice = f"If it stays so, add {scene_id} to `exclude` under [imagery]."
                raise http.HttpError(f"{error}. {advice}", error.status) from None
            yield raster

    def _grid_in_file(self, item: Item, found: dict[str, Band]) -> dict[str, Any]:
        with self.open(next(iter(found.values())).href, item["id"]) as raster:
            return {"crs": raster.crs.to_string(), "transform": tuple(raster.transform)[:6]}


def asset_keys(item: Item, roles: Sequence[str], names: Mapping[str, str]) -> dict[str, str]:
    """By role, where `names` has those that differ from it. A scene can do without short-wave infrared."""
    keys = {role: names.get(role, role) for role in roles}
    return {role: key for role, key in keys.items() if key in item["assets"] or role not in bands.SWIR}


def is_geotiff(asset: dict[str, Any]) -> bool:
    return "tiff" in (asset.get("type") or "") or asset["href"].lower().endswith((".tif", ".tiff"))


def is_signed(href: str) -> bool:
    return bool(_SIGNED.search(href))


def web_address(href: str) -> str:
    """A file in a public S3 bucket is read over HTTPS, so that nobody's AWS account is billed."""
    if not href.startswith("s3://"):
        return href
    bucket, _, key = href.removeprefix("s3://").partition("/")
    return f"https://{bucket}.s3.amazonaws.com/{key}"
