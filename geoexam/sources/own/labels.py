"""A user's own labels, vector or raster, kept as snapshots in the workspace."""

import logging
import math
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic import ValidationError
from rasterio.io import DatasetReader

from geoexam.cities import find_city
from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.geo.vectors import read_vector
from geoexam.io import dates
from geoexam.io.text import slug
from geoexam.prompts import Vocabulary, load_vocabulary
from geoexam.records import City, Layer, Theme
from geoexam.sources.own.imagery import own_scenes
from geoexam.sources.own.label_files import enclosed, ground_under, raster_objects, vector_labels
from geoexam.sources.own.label_themes import UNITS, completed, theme_named, theme_of
from geoexam.sources.own.layer_rivals import OTHER_FIXES, LayerComparer, dated_name, doubt_about, is_empty, removal_of
from geoexam.sources.own.legends import IGNORE_VALUES, is_class, is_unseen, read_legend
from geoexam.sources.raster_files import RASTER_SUFFIXES, copy_bands, open_raster, outline_of, require_fits_memory
from geoexam.sources.snapshots import Feature, snapshot
from geoexam.store import PARTIAL, digest, move_into_place, write_atomic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_UNSURE_MARGINS_DEG = 1e-5, 1e-4
"""About 1 m around an outline, and 10 m around a point or a straight line."""
_ORIGIN = ".origin"
"""Beside a layer's description, a hash of the path that it was added from. It is kept out of locks and exports."""


@dataclass(frozen=True)
class LabelOptions:
    label_class: str | None = None
    class_column: str | None = None
    legend: str | Path | None = None
    complete: bool = False
    """No object of these classes is missing within `area`, or else within the labels' own extent."""
    area: str | Path | None = None
    complete_by: str = "declared by the user"
    date: str | None = None
    license: str = "unknown"
    credit: str = ""
    point_size_m: float | None = None
    population_column: str | None = None
    """Of a census, the column that holds each area's people. It implies the class `population`."""


def add_labels(workspace: Workspace, city: str, path: str | Path, options: LabelOptions) -> Layer:
    """Adds one label file. It replaces earlier labels that it corrects, and is refused if it contradicts others."""
    place, path = find_city(workspace, city), Path(path).expanduser()
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=workspace.root) as scratch:
        layer = read_labels(workspace, place, path, options, copy := Path(scratch) / "copy")
        (workspace.root / layer.path).parent.mkdir(parents=True, exist_ok=True)
        move_into_place(copy, workspace.root / layer.path)
    with workspace.locked("sources"):
        comparer = LayerComparer(workspace, own_scenes(workspace, place.id), load_vocabulary(workspace.root))
        _describe(workspace, place.id, path, layer, comparer)
    return layer


def read_labels(workspace: Workspace, city: City, path: Path, options: LabelOptions, copy: Path) -> Layer:
    """Writes a file's snapshot to `copy`, and describes it as it would lie among the city's own labels."""
    if options.population_column and not options.label_class:
        options = replace(options, label_class="population")
    _check(options)
    vocabulary = load_vocabulary(workspace.root)
    for earlier in own_layers(workspace, city.id):  # Their spelling of a class holds for later files.
        for name in earlier.classes:
            vocabulary.canonical(name)
    declared = _declared_area(Path(options.area).expanduser()) if options.area else None
    if is_raster := path.suffix.lower() in RASTER_SUFFIXES:
        content = _from_raster(path, options, vocabulary, copy)
    else:
        content = _from_vector(path, options, vocabulary, copy, declared)
    _require_overlap(workspace, city, path, content.labelled)
    complete = (declared or content.extent) if options.complete else None
    if complete is not None:
        _require_overlap(workspace, city, Path(options.area or path), complete)
    if declared and is_raster:  # A vector file's blank ground has no objects, but a raster's is not known.
        complete = ground.polygons_of(declared.intersection(content.extent))
        if complete.is_empty:
            raise InputError(f"{path} says nothing of the ground in {options.area}. Correct --area.")
    if complete and content.unsure:
        gaps = shapely.convex_hull(ground.unwrap(np.array(content.unsure, object)))
        gaps = shapely.buffer(gaps, np.where(shapely.area(gaps) > 0, *_UNSURE_MARGINS_DEG), quad_segs=1)
        complete = ground.polygons_of(complete.difference(shapely.union_all(gaps))) or None
    folder = workspace.sources_of(city.id) / "labels"
    return Layer(
        name=path.name,
        path=(folder / f"{content.fields['digest']}{content.suffix}").relative_to(workspace.root).as_posix(),
        date=dates.parse(options.date) if options.date else None,
        license=options.license,
        credit=options.credit,
        extent=ground.to_geojson(ground.wrap(content.extent.union(complete) if complete else content.extent)),
        complete=ground.to_geojson(ground.wrap(complete)) if complete else None,
        complete_by=options.complete_by if complete else None,
        point_size_m=options.point_size_m,
        **content.fields,
    )


def _describe(workspace: Workspace, city_id: str, path: Path, layer: Layer, comparer: LayerComparer) -> None:
    """Puts a layer to use, in the place of those that it corrects."""
    folder, origin = workspace.sources_of(city_id) / "labels", digest(os.fsencode(path.resolve()))
    described = described_layers(folder)
    replaced = {
        file: earlier
        for file, earlier in described.items()
        if comparer.replaces(layer, earlier, is_same_path=_origin_of(file) in (origin, None))
    }
    kept = [earlier for file, earlier in described.items() if file not in replaced]
    for earlier in kept:
        if how := comparer.contradiction(layer, earlier):
            raise InputError(
                f"{path} and the earlier {dated_name(earlier)} each claim to be complete on the same ground, and they "
                f"disagree: {how}. If this corrects that, run {removal_of(earlier, city_id)} and add this again. "
                f"{OTHER_FIXES}"
            )
    claim = (layer.classes, layer.extent) if is_empty(layer) else ()
    target = folder / f"{slug(path.stem)[:60]}-{digest(layer.digest, layer.date, *claim)[:8]}.json"
    write_atomic(target.with_suffix(_ORIGIN), origin)
    write_atomic(target, layer.model_dump_json(indent=1))
    for file, earlier in replaced.items():
        if earlier != layer:
            log.warning("%s replaces the labels %s that were added before.", path, dated_name(earlier))
        if file != target:
            forget_layer(file)
    for file, earlier in described.items():
        is_same_file = _origin_of(file) == origin and comparer.is_same_subject(layer, earlier)
        if earlier in kept and (is_same_file or comparer.may_be_correction(layer, earlier)):
            log.warning("%s", doubt_about(layer, earlier, city_id))


def forget_layer(description: Path) -> None:
    description.unlink(missing_ok=True)
    description.with_suffix(_ORIGIN).unlink(missing_ok=True)


def _origin_of(description: Path) -> str | None:
    file = description.with_suffix(_ORIGIN)
    return file.read_text(errors="replace") if file.exists() else None


def own_layers(workspace: Workspace, city_id: str) -> list[Layer]:
    return list(described_layers(workspace.sources_of(city_id) / "labels").values())


@dataclass(frozen=True)
class _Content:
    suffix: str
    extent: shapely.Geometry
    labelled: shapely.Geometry
    """Where the labels themselves are."""
    fields: dict[str, Any]
    unsure: tuple[shapely.Geometry, ...] = ()
    """What was left out although the image may show it."""


def described_layers(folder: Path) -> dict[Path, Layer]:
    layers = {}
    for file in sorted(folder.glob("[!.]*.json")):
        try:
            layers[file] = Layer.model_validate_json(file.read_bytes())
        except ValidationError:
            raise InputError(f"{file} is damaged. Delete it, and add its labels again.") from None
    return layers


def _check(options: LabelOptions) -> None:
    if not (slug(options.label_class or "") or options.class_column or options.legend):
        raise InputError("The labels have no class. Give --class NAME, --class-column COLUMN or --legend.")
    if options.population_column and slug(options.label_class or "") != "population":
        raise InputError(f"--population-column is for a census, not for {options.label_class}. Leave out one of them.")
    if options.area and not options.complete:
        raise InputError("--area says where the labels are complete. Add --complete, or leave --area out.")
    if options.point_size_m is not None and not 0 < options.point_size_m < math.inf:
        raise InputError(f"The size {options.point_size_m} cannot be used. Give a diameter in metres, above 0.")


def _declared_area(path: Path) -> shapely.Geometry:
    outlines = ground.unwrap(read_vector(path).geometry.to_numpy())
    area = ground.polygons_of(shapely.union_all([enclosed(one) for one in outlines]))
    if area.is_empty:
        raise InputError(f"{path} holds no polygon. --area needs the outline of the ground that is fully labelled.")
    return area


def _from_vector(
    path: Path, options: LabelOptions, vocabulary: Vocabulary, copy: Path, declared: shapely.Geometry | None
) -> _Content:
    if options.legend:
        raise InputError(f"--legend is for rasters, and {path} is not one. Use --class or --class-column.")
    features, unsure = vector_labels(
        path, options.label_class, options.class_column, vocabulary, options.population_column
    )
    if features:
        theme = theme_of(features, vocabulary.canonical(options.label_class or ""), vocabulary)
        features = [completed(one, theme, options.date, f"A feature of {path}") for one in features]
        labelled = shapely.GeometryCollection(list(ground.unwrap(np.array([item.geometry for item in features]))))
        hull = labelled.convex_hull
        content = _features_content(
            features, copy, hull if hull.area > 0 else hull.buffer(1e-7, 1), labelled, theme=theme
        )
    elif declared is None or not options.label_class:
        raise InputError(
            f"{path} holds no features. To say that an area has none, give --class, --complete and --area."
        )
    else:
        content = _features_content([], copy, declared, declared, (vocabulary.canonical(options.label_class),))
    return replace(content, unsure=tuple(unsure))


def _features_content(
    features: list[Feature],
    copy: Path,
    extent: shapely.Geometry,
    labelled: shapely.Geometry,
    classes: tuple[str, ...] = (),
    theme: Theme = "objects",
) -> _Content:
    copy.write_bytes(content := snapshot(features))
    classes = classes or tuple(sorted({feature.label_class for feature in features}))
    return _Content(".geojson", extent, labelled, {"theme": theme, "digest": digest(content), "classes": classes})


def _from_raster(path: Path, options: LabelOptions, vocabulary: Vocabulary, copy: Path) -> _Content:
    if options.population_column:
        raise InputError(f"{path} is a raster and has no columns. Give --class population alone.")
    if options.class_column:
        raise InputError(f"{path} is a raster and has no columns. Give its classes with --legend.")
    with open_raster(path) as raster:
        if raster.count != 1:
            raise InputError(f"{path} has {raster.count} bands. A label raster has one, of class numbers.")
        if raster.transform.b or raster.transform.d:
            raise InputError(f"The grid of {path} is rotated. Turn it north up, as with `gdalwarp -r near`.")
        outline, theme = outline_of(raster), theme_named(vocabulary.canonical(options.label_class or ""))
        if theme in UNITS and not options.legend:
            measured = {"theme": theme, "unit": UNITS[theme], "digest": _copy_grid(raster, copy, scaled=True)}
            return _Content(".tif", outline, outline, measured)
        require_fits_memory(raster)
        given = sorted(read_legend(options.legend).items()) if options.legend else []
        named = {value: vocabulary.canonical(name) for value, name in given}
        legend = _legend(raster, named, vocabulary.canonical(options.label_class or ""))
        covers = {name for name in legend.values() if vocabulary[name].cover}
        if theme in ("land_cover", "land_use") or (covers and set(legend.values()) <= {*covers, "tree"}):
            legend = {value: "forest" if name == "tree" else name for value, name in legend.items()}
            fields = {"theme": "land_cover", "legend": legend, "classes": tuple(sorted(set(legend.values())))}
            return _Content(".tif", outline, outline, {**fields, "digest": _copy_grid(raster, copy)})
        unknown_at = _unknown_pixels(raster, named, legend)
        features = raster_objects(raster, legend, unknown_at)
        if unknown_at.all():
            raise InputError(f"{path} holds no data. Check its no-data value and its mask.")
        if unknown_at.any():  # Where nothing is known, the labels cannot be complete.
            outline = ground_under(raster, ~unknown_at)
        theme = theme_of(features, vocabulary.canonical(options.label_class or ""), vocabulary)
        features = [completed(one, theme, options.date, f"A patch of {path}") for one in features]
        classes = tuple(sorted(set(legend.values()))) if theme == "objects" else ()
        return _features_content(features, copy, outline, outline, classes, theme)


def _copy_grid(raster: DatasetReader, copy: Path, scaled: bool = False) -> str:
    """Returns the layer's digest. Only the file holds the no-data value, so a corrected one has to change it."""
    content = copy_bands(raster, [1], copy, scaled)
    return content if raster.nodata is None or math.isnan(raster.nodata) else digest(content, raster.nodata)


def _unknown_pixels(raster: DatasetReader, named: dict[int, str], legend: dict[int, str]) -> np.ndarray:
    """Where a mask says nothing: no data, a class such as cloud, or a usual value for "ignore" that has no name."""
    values, unseen = raster.read(1), [value for value, name in named.items() if is_unseen(name)]
    is_fill = ~np.isfinite(values) | (values < 0) | np.isin(values, IGNORE_VALUES)
    # A no-data value of 0 is how a mask's background is usually hidden from view.
    is_masked = (raster.read_masks(1) == 0) & (raster.nodata != 0)
    return np.asarray(np.isin(values, unseen) | is_masked | (is_fill & ~np.isin(values, [*named, *legend])))


def _legend(raster: DatasetReader, named: dict[int, str], only_class: str) -> dict[int, str]:
    """The values that mark a class. If none is `named`, the one value besides 0 marks `only_class`."""
    if is_class(name := named.get(raster.nodata, "")) and (raster.read(1) == raster.nodata).any():
        raise InputError(
            f"The legend calls {raster.nodata:g} {name}, but that is the no-data value of {raster.name}. If all such "
            f"pixels are {name}, clear it with `rio edit-info --unset-nodata FILE`. If they are gaps, leave "
            f"{raster.nodata:g} out of the legend. If they are both, export it again with another no-data value."
        )
    present = set(np.unique(np.ma.masked_invalid(raster.read(1, masked=True)).compressed()).tolist())
    if fraction := next((value for value in present if value % 1), None):
        raise InputError(f"{raster.name} holds values such as {fraction:g}. Classes are whole numbers: threshold it.")
    if not present - {0} and raster.nodata:
        raise InputError(
            f"{raster.name} holds nothing but 0 and its no-data value, {raster.nodata:g}. If that value marks the "
            "objects, clear it with `rio edit-info --unset-nodata FILE`."
        )
    if not named:
        if len(present - {0}) != 1:
            raise InputError(
                f"{raster.name} holds {len(present - {0})} values besides 0. Say what each is with --legend, "
                "as in --legend 1=forest,2=water."
            )
        return {int(value): only_class for value in present - {0}}
    legend = {value: name for value, name in named.items() if is_class(name)}
    if not present & set(legend):
        listed = ", ".join(f"{value:g}" for value in sorted(present)[:12])
        raise InputError(f"No value of the legend occurs in {raster.name}, which holds {listed}. Correct the legend.")
    return legend


def _require_overlap(workspace: Workspace, city: City, path: Path, labelled: shapely.Geometry) -> None:
    scenes = own_scenes(workspace, city.id)
    target = shapely.union_all([ground.area_of(scene.footprint) for scene in scenes] or [ground.area_of(city.area)])
    parts = shapely.get_parts(labelled)
    if shapely.intersects(target, parts).any():
        return
    swapped = shapely.intersects(target, shapely.transform(parts, lambda xy: xy[:, ::-1])).any()
    fix = (
        "Its latitude and longitude are swapped." if swapped else "Check its CRS and --city, or add its imagery first."
    )
    here, there = (",".join(f"{value:.4f}" for value in area.bounds) for area in (labelled, target))
    missed = f"the imagery of {city.name}" if scenes else city.name
    raise InputError(f"{path} misses {missed}: it lies at {here}, not at {there}. {fix}")
