"""Adds a data set to a workspace, whole or not at all, and removes it."""

import logging
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import shapely

from geoexam.cities.listing import list_cities, save_cities, settled
from geoexam.errors import InputError, unknown
from geoexam.geo import ground
from geoexam.io.text import counted, require_file, slug
from geoexam.prompts import Vocabulary, load_vocabulary
from geoexam.records import City, Scene
from geoexam.sources.datasets.added import Dataset, dataset_of, index_file
from geoexam.sources.datasets.converting import Converter
from geoexam.sources.datasets.discovery import find_samples, without_augmented
from geoexam.sources.datasets.layouts import LAYOUTS, DatasetLayout
from geoexam.sources.datasets.mask_files import MaskReader
from geoexam.sources.datasets.options import DatasetOptions
from geoexam.sources.datasets.palettes import read_palette
from geoexam.sources.own.former_scenes import remember
from geoexam.store import PARTIAL, digest, move_into_place, write_atomic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_REASON = "A labelled data set, not a place."


def add_dataset(workspace: Workspace, path: str | Path, options: DatasetOptions) -> Dataset:
    """Copies its images and labels, and lists it as a city. It replaces an earlier data set of its name."""
    folder, layout = require_file(Path(path).expanduser()), _layout(options.layout)
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Unpack the data set, and name its folder.")
    name = options.name or (layout.public if options.public is not False else None) or folder.resolve().name
    city_id, vocabulary = _free_id(workspace, name), load_vocabulary(workspace.root)
    masks = _mask_reader(layout, options, vocabulary)
    places, unlabelled = find_samples(folder, layout, options.follow_links)
    home = workspace.sources_of(city_id)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=workspace.root) as scratch:
        relative = home.relative_to(workspace.root).as_posix()
        converter = Converter(name, layout, options, vocabulary, masks, Path(scratch), relative)
        converter.left_out["without labels"] = unlabelled
        places, converter.left_out["as further versions of an image"] = without_augmented(places)
        # A sample from all over the data set, which a higher limit only adds to.
        for number, samples in enumerate(sorted(places, key=lambda samples: digest(samples[0].place)), start=1):
            if len(converter.scenes) >= options.limit:
                converter.left_out["beyond --limit"] += len(samples)
                continue
            converter.add_place(samples)
            if number % 50 == 0:
                log.info("%s: copied %d images", name, len(converter.scenes))
        if masks and not masks.has_found_labels:
            raise InputError(f"No class of the palette occurs in the masks of {folder}. Correct --palette.")
        city = _city_of(city_id, name, converter.scenes)
        settled(workspace, [city])  # One that would join the splits is refused before its files are kept.
        for file in Path(scratch).glob("*/*"):
            (home / file.parent.name).mkdir(parents=True, exist_ok=True)
            move_into_place(file, home / file.parent.name / file.name)
    _warn_of_assumptions(converter)
    dataset = Dataset(
        name=name, scenes=tuple(converter.scenes), layers=tuple(converter.layers), left_out=+converter.left_out
    )
    with workspace.locked("cities"):
        _make_way(workspace, city_id, dataset)
        write_atomic(index_file(workspace, city_id), dataset.model_dump_json())
        save_cities(workspace, settled(workspace, [city]))
    return dataset


def _warn_of_assumptions(converter: Converter) -> None:
    if turned := converter.turned:
        log.warning(
            "Turned %s, such as %s, by the EXIF orientation. If the tool that drew the labels ignored that tag, "
            "remove it, as with `exiftool -Orientation= FILE`, and add the data set again.",
            *(counted(len(turned), "image"), turned[0].name),
        )
    if (bare := converter.bare) and converter.options.complete:
        log.warning(
            "With --complete, there is no object in %s, such as %s. Label Studio exports a task that nobody has "
            "labelled in the same way: move any such image away, and add the data set again.",
            *(counted(len(bare), "image"), bare[0].name),
        )


def _make_way(workspace: Workspace, city_id: str, dataset: Dataset) -> None:
    """Says what a data set replaces, and which others hold its images."""
    for city in list_cities(workspace):
        with suppress(InputError):  # Adding it again is how a damaged one is mended.
            if (earlier := dataset_of(workspace, city.id)) is None:
                continue
            if city.id == city_id and earlier != dataset:
                remember(workspace, city_id, [scene for scene in earlier.scenes if scene not in dataset.scenes])
                log.warning("%s replaces the data set of that name that was added before.", dataset.name)
            elif city.id != city_id and (shared := _rasters(earlier) & _rasters(dataset)):
                log.warning(
                    "%s shares %s with %s, and both are used. If it corrects that, run "
                    "`geoexam sources remove %s --city %s`.",
                    *(dataset.name, counted(len(shared), "image"), earlier.name, shlex.quote(earlier.name), city.id),
                )


def _rasters(dataset: Dataset) -> set[str]:
    """Their files' names, which are hashes of their pixels and positions."""
    return {Path(band.href).name for scene in dataset.scenes for band in scene.bands.values()}


def _city_of(city_id: str, name: str, scenes: Sequence[Scene]) -> City:
    area = shapely.union_all([ground.area_of(scene.footprint).envelope for scene in scenes])
    reason = _REASON + " Its positions are nominal." * any(scene.nominal for scene in scenes)
    return City(id=city_id, name=name, reason=reason, area=ground.to_geojson(ground.wrap(area)))


def remove_dataset(workspace: Workspace, city_id: str) -> None:
    """Its city goes too, or providers would be asked for imagery of it."""
    with workspace.locked("cities"):
        if dataset := dataset_of(workspace, city_id):
            remember(workspace, city_id, dataset.scenes)
        save_cities(workspace, [], without=city_id)
        index_file(workspace, city_id).unlink()


def _layout(name: str) -> DatasetLayout:
    if (key := slug(name).replace("-", "")) not in LAYOUTS:
        raise unknown("layout", name, LAYOUTS, f"Choose from: {', '.join(LAYOUTS)}.")
    return LAYOUTS[key]


def _free_id(workspace: Workspace, name: str) -> str:
    city_id = slug(name)
    if not 0 < len(city_id) <= 100:
        raise InputError(f"{name!r:.60} cannot name a data set. Give a short --name with a letter or digit in it.")
    taken = [city for city in list_cities(workspace) if city.id == city_id and not city.reason.startswith(_REASON)]
    if taken and not index_file(workspace, city_id).exists():
        raise InputError(f"The workspace has a city called {name}. Give the data set another --name.")
    return city_id


def _mask_reader(layout: DatasetLayout, options: DatasetOptions, vocabulary: Vocabulary) -> MaskReader | None:
    if layout.form not in ("mask", "merged_mask"):
        if options.palette:
            raise InputError(f"The layout {options.layout} has no masks. Leave out --palette, or check --layout.")
        return None
    palette = read_palette(options.palette) if options.palette else layout.palette
    if not palette:
        raise InputError("Say what the masks' values mean, as in --palette 0=background,1=building,2=water.")
    return MaskReader(palette, vocabulary, layout.cover_only)
