"""A user's own rasters and downloaded products: copied into the workspace and described as STAC items."""

import json
import logging
import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from geoexam.cities import find_city
from geoexam.errors import InputError, SourceError
from geoexam.geo import bands, ground
from geoexam.io import dates
from geoexam.io.text import slug
from geoexam.records import City, Scene
from geoexam.sources.own.former_scenes import remember
from geoexam.sources.own.imagery_paths import rasters_at
from geoexam.sources.own.products.assembling import Product, product_of, scenes_in
from geoexam.sources.own.products.doubts import warn_of_doubts
from geoexam.sources.own.products.grouping import Group
from geoexam.sources.own.products.reflectance import Factors
from geoexam.sources.own.scene_copies import (
    dated_id,
    doubt_about,
    is_copy,
    is_harmless_copy,
    may_be_copy,
    pairs_to_compare,
)
from geoexam.sources.raster_files import copy_bands, crs_name, open_raster, stated_roles
from geoexam.sources.stac_items import scene_from_item, time_properties
from geoexam.store import PARTIAL, digest, move_into_place, to_json, write_atomic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
PROVIDER = "own"
_EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/schema.json"
    for name in ("eo/v1.1.0", "raster/v1.1.0", "projection/v2.0.0")
]


@dataclass(frozen=True)
class ImageryOptions:
    """What is left at its default is taken from the product, if the files are one."""

    bands: Sequence[str] | None = None
    """A role for each band, in the file's order. By default, what the file itself says."""
    date: str | None = None
    """By default, a whole date in the file's name, or else unrecorded."""
    license: str = "unknown"
    credit: str = ""
    sensor: str = "unknown"
    scale: float | None = None
    offset: float | None = None
    """Reflectance is the stored number times `scale`, plus `offset`."""


def add_imagery(
    workspace: Workspace, city: str, paths: Sequence[str | Path], options: ImageryOptions | None = None
) -> list[Scene]:
    """Adds rasters and products, or folders or archives of them: all or none.

    Each replaces any earlier copy of its picture in the city.
    """
    place = find_city(workspace, city)
    options = options or ImageryOptions()
    roles = bands.parse_roles(options.bands) if options.bands else None
    folder = workspace.sources_of(place.id) / "imagery"
    with (
        rasters_at(paths, workspace.root) as files,
        tempfile.TemporaryDirectory(prefix=PARTIAL, dir=workspace.root) as scratch,
    ):
        is_order_given = [file.name for file in files] == [Path(path).name for path in paths]
        groups = _in_city(scenes_in(files, roles, is_order_given, options.sensor), place)
        _refuse_loose_bands(groups, roles)
        products = [product_of(group, roles, options.sensor, options.scale, options.offset) for group in groups]
        items = [_copy(*pair, Path(scratch), options) for pair in zip(groups, products, strict=True)]
        scenes = (scene_from_item(item, PROVIDER) for _, item in items)
        warn_of_doubts(zip(groups, scenes, strict=True), Path(scratch), options.offset)
        folder.mkdir(parents=True, exist_ok=True)
        for copy in Path(scratch).iterdir():
            move_into_place(copy, folder / copy.name)
    with workspace.locked("sources"):
        return _describe(workspace, place.id, dict(items))


def _describe(workspace: Workspace, city_id: str, items: dict[str, dict[str, Any]]) -> list[Scene]:
    """Puts scenes to use, in the place of their earlier copies."""
    folder = workspace.sources_of(city_id) / "imagery"
    added = {name: _scene(workspace, folder, item) for name, item in items.items()}
    earlier = own_scenes(workspace, city_id)
    replaced = {old.id: (old, added[old.id]) for old in earlier if old.id in added and old != added[old.id]}
    doubtful = []
    # The earlier ones come last, so that of a pair with a new scene, the first is new.
    for new, other in pairs_to_compare([*added.values(), *(old for old in earlier if old.id not in added)]):
        if new.id not in added:
            continue
        if not is_copy(workspace.root, new, other):
            doubtful += [(new, other)] if may_be_copy(workspace.root, new, other) else []
        elif other.id not in added:
            replaced[other.id] = other, new
        elif not is_harmless_copy(new, other):
            raise InputError(
                f"{new.id} and {other.id} are two copies of one picture. Add only the right one; or, if they "
                "are of two dates, add each by itself with its --date."
            )
    remember(workspace, city_id, [old for old, _ in replaced.values()])
    for name, item in items.items():
        write_atomic(folder / f"{name}.json", to_json(item, indent=1))
    for old, new in replaced.values():
        log.warning("%s replaces the scene %s that was added before.", dated_id(new), dated_id(old))
        if old.id not in added:
            (folder / f"{old.id}.json").unlink()
    for new, other in (pair for pair in doubtful if pair[1].id not in replaced):
        log.warning("%s", doubt_about(new, other, city_id))
    return list(added.values())


def own_scenes(workspace: Workspace, city_id: str) -> list[Scene]:
    folder = workspace.sources_of(city_id) / "imagery"
    scenes = []
    for path in sorted(folder.glob("[!.]*.json")):
        try:
            scenes.append(_scene(workspace, folder, json.loads(path.read_bytes())))
        except (ValueError, KeyError, TypeError, AttributeError, SourceError):
            raise InputError(f"{path} is damaged. Delete it, and add its imagery again.") from None
    return sorted(scenes, key=lambda scene: scene.id)


def _scene(workspace: Workspace, folder: Path, item: dict[str, Any]) -> Scene:
    assets = {
        key: {**asset, "href": (folder / asset["href"]).relative_to(workspace.root).as_posix()}
        for key, asset in item["assets"].items()
    }
    return scene_from_item({**item, "assets": assets}, PROVIDER)


def _in_city(groups: list[Group], city: City) -> list[Group]:
    area = ground.area_of(city.area)
    inside = [group for group in groups if group.files[0].outline.intersects(area)]
    if not inside:
        box = ",".join(f"{value:.4f}" for value in groups[0].files[0].outline.bounds)
        raise InputError(
            f"{groups[0].path} lies outside {city.name}, at {box}. Check its CRS, name another city, "
            f"or add one there with `geoexam cities add NAME --bbox={box}`."
        )
    for group in groups:
        if not group.files[0].outline.intersects(area):
            log.warning("%s lies outside %s and is left out.", group.path, city.name)
    return inside


def _refuse_loose_bands(groups: list[Group], roles: list[str] | None) -> None:
    """Unnamed bands of one place are seldom panchromatic pictures, so the usual advice would mislead."""
    lone = [group.files[0] for group in groups if len(group.files) == 1 and not roles]
    unnamed = [file for file in lone if file.is_one_band and not file.is_described and not file.band_names]
    if other := next((file for file in unnamed[1:] if file.covers_same_ground(unnamed[0])), None):
        raise InputError(
            f"{unnamed[0].path} and {other.path.name} hold one band each of the same ground, and their names do not "
            "say which. Name the files of one picture one by one, and their roles in that order, as in "
            "`a.tif b.tif c.tif --bands red,green,blue`. If each is a picture by itself, add one alone."
        )


def _copy(group: Group, product: Product | None, scratch: Path, options: ImageryOptions) -> tuple[str, dict[str, Any]]:
    """Copies the rasters of one scene into `scratch`, and returns the name and content of its STAC item."""
    with open_raster(group.path) as first:  # Kept open, so that what `_identity` decodes is not decoded again.

        def opened(path: Path) -> AbstractContextManager[DatasetReader]:
            return nullcontext(first) if path == group.path else open_raster(path)

        # Name, place and size identify a raster, so that adding it again with other options replaces it.
        marks = digest(crs_name(first), tuple(first.transform), first.shape, _identity(first))
        name = f"{slug(group.name)[:60]}-{marks[:8]}"
        if product is None or (options.bands and len(group.files) == 1):
            listed = enumerate(roles_of(first, options), start=1)
            places = {role: (group.files[0], index) for index, role in listed if role != bands.SKIP}
            product = product or Product(places, dates.from_name(group.path.name))
        _require_picture(list(product.places))
        used: dict[Path, dict[int, str]] = defaultdict(dict)
        for role, (file, index) in sorted(product.places.items(), key=lambda place: place[1][1]):
            used[file.path][index] = role
        assets = []
        for path, roles in used.items():
            with opened(path) as raster:
                assets.append(_asset(raster, roles, product.factors, scratch, options))
        measured = (file for role, (file, _) in product.places.items() if role in bands.MEASURED)
        finest = min(measured, key=lambda file: file.pixel_m)
        with opened(finest.path) as raster:
            crs, transform, shape = crs_name(raster), tuple(raster.transform)[:6], raster.shape
    when = dates.parse(options.date) if options.date else product.day
    credit, outline = options.credit or product.credit(when), ground.wrap(finest.outline)
    return name, {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": _EXTENSIONS,
        "id": name,
        "geometry": ground.to_geojson(outline),
        "bbox": outline.bounds,
        "properties": {
            **time_properties(when),
            "platform": (product.sensor or "unknown") if options.sensor == "unknown" else options.sensor,
            "license": product.license if options.license == "unknown" else options.license,
            "providers": [{"name": credit}] if credit else [],
            "proj:code" if crs.startswith("EPSG:") else "proj:wkt2": crs,
            "proj:transform": transform,
            "proj:shape": shape,
        },
        "links": [],
        "assets": {f"image{number or ''}": asset for number, asset in enumerate(assets)},
    }


def _asset(
    raster: DatasetReader, roles: dict[int, str], factors: dict[str, Factors], scratch: Path, options: ImageryOptions
) -> dict[str, Any]:
    calibrations = [calibration_of(raster, index, role, options, factors.get(role)) for index, role in roles.items()]
    content = copy_bands(raster, list(roles), scratch / "copy.tif")
    (scratch / "copy.tif").replace(scratch / f"{content}.tif")
    return {
        "href": f"{content}.tif",
        "type": "image/tiff; application=geotiff",
        "roles": ["data"],
        "eo:bands": [{"name": role} for role in roles.values()],
        "raster:bands": calibrations,
    }


def _identity(raster: DatasetReader) -> bytes:
    """A sample of the first band, which tells apart two dates of one place that share a file name."""
    return bytes(raster.read(1, out_shape=(min(64, raster.height), min(64, raster.width))).tobytes())


def roles_of(raster: DatasetReader, options: ImageryOptions) -> list[str]:
    if ColorInterp.palette in raster.colorinterp:
        raise InputError(f"{raster.name} has a colour table. Expand it with `gdal_translate -expand rgb`.")
    roles = bands.parse_roles(options.bands or stated_roles(raster) or _ask_for_roles(raster))
    if len(roles) > raster.count:
        raise InputError(
            f"{raster.name} has {raster.count} bands, but --bands names {len(roles)}. Name one role for each band."
        )
    _require_picture(roles)
    return roles


def _require_picture(roles: list[str]) -> None:
    if not bands.can_be_shown(roles):
        raise InputError(
            f"The bands {','.join(roles)} make no picture. Include red, green and blue; or nir, red and green; "
            "or pan, a radar polarisation such as vv, or night."
        )


def _ask_for_roles(raster: DatasetReader) -> NoReturn:
    if raster.count == 1:
        raise InputError(
            f"{raster.name} does not say what its one band is. If it is one band of a colour picture, name all the "
            "picture's files, and their roles in that order with --bands. Only if it is a picture by itself, give "
            "its kind to --bands: pan, night, or a radar polarisation such as vv."
        )
    nir = ",nir" * (raster.count > 3)
    raise InputError(
        f"{raster.name} does not say what its {raster.count} bands are. Name them in the file's order, as in "
        f"--bands red,green,blue{nir} for most aerial imagery or --bands blue,green,red{nir} for most satellites."
    )


def calibration_of(
    raster: DatasetReader, index: int, role: str, options: ImageryOptions, factors: Factors | None = None
) -> dict[str, float]:
    """`factors` are the product's, with the options applied. A scale that the file itself states is the later word."""
    nodata = raster.nodatavals[index - 1]
    calibration = {"nodata": nodata} if nodata is not None and math.isfinite(nodata) else {}
    if role in bands.QUALITY:
        return calibration
    stated = raster.scales[index - 1]
    scale = options.scale if options.scale is not None else stated if stated != 1 else None
    offset = options.offset if options.offset is not None else raster.offsets[index - 1]
    if factors and stated == 1:
        scale, offset = factors
        if offset or raster.driver == "JP2OpenJPEG":  # Elsewhere, 0 may be dark water whose value was clipped.
            calibration = calibration or {"nodata": 0}
    if scale is None and not offset:
        return calibration
    if scale is None or not 0 < scale < math.inf or not math.isfinite(offset):
        raise InputError(f"The scale {scale} with offset {offset} cannot be used. Give a positive --scale, as 0.0001.")
    if role in bands.OPTICAL and (abs(offset) > 1 or scale > 1):
        raise InputError(
            f"The scale {scale:g} with offset {offset:g} does not give reflectance, which is the stored number times "
            "the scale, plus the offset. For Sentinel-2 since 2022, use --scale 0.0001 --offset -0.1."
        )
    return {**calibration, "scale": scale, "offset": offset}
