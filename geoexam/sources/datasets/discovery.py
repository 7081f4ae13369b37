"""Finds a data set's images, and the files that go with each, from their names alone."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize
from urllib.parse import unquote

from geoexam.errors import InputError
from geoexam.io import dates
from geoexam.io.paths import inside
from geoexam.io.text import counted
from geoexam.sources.datasets.label_formats import coco_images
from geoexam.sources.datasets.layouts import DatasetLayout

Key = tuple[str, str]
"""A place, and which of its dates."""

T = TypeVar("T")
log = logging.getLogger(__name__)
_UPLOADED = re.compile(r"^((?!(19|20)\d{6})[0-9a-f]{8}(-|__))+")
_AUGMENTED = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}")
_DATED = re.compile(r"(?<![^/_-])(?:19|20)\d\d(?:(-?)\d\d\1\d\d(?![^/_T-])|(?:-\d\d)?(?=/))")


@dataclass(frozen=True)
class Sample:
    place: str
    when: str
    """As the path gives it: a date, a word such as `pre`, or nothing."""
    image: Path
    labels: Path
    label_part: int = 0
    """Where a file labels several images, which: a mask's band from 0, or a COCO image's position."""
    dsm: Path | None = None
    nir: Path | None = None
    folder: Path = Path()
    """The data set's."""


def find_samples(folder: Path, layout: DatasetLayout, follow_links: bool = False) -> tuple[list[list[Sample]], int]:
    """Each place's samples in order of time, and the number of images that have no labels."""
    paths = list(_files(folder, follow_links))
    if layout.form == "coco":
        samples, unlabelled = _coco_samples(folder, paths, layout)
    else:
        images, labels = (_keyed(folder, paths, patterns) for patterns in (layout.images, layout.labels))
        if layout.public is None:
            labels |= _renamed(
                images.keys() - labels.keys(), {key: labels[key] for key in labels.keys() - images.keys()}
            )
        samples = [Sample(*key, image, *labels[key]) for key, (image, _) in images.items() if key in labels]
        unlabelled = len(images) - len(samples)
    if not samples:
        found = f"{unlabelled:,} images, none with labels" if unlabelled else "no image in this layout"
        raise InputError(
            f"{folder} holds {found}. Expected, unpacked: {layout.example}. Check the folder and --layout."
        )
    dsm, nir = (_keyed(folder, paths, [pattern] if pattern else []) for pattern in (layout.dsm, layout.nir))
    places = defaultdict(list)
    for one in sorted(samples, key=lambda one: (one.place, one.when != "pre", one.when)):
        key = one.place, one.when
        surface, band = dsm.get(key) or dsm.get((one.place, "")), nir.get(key)
        places[one.place].append(
            replace(one, folder=folder, dsm=surface[0] if surface else None, nir=band[0] if band else None)
        )
    return list(places.values()), unlabelled


def without_augmented(places: Sequence[list[Sample]]) -> tuple[list[list[Sample]], int]:
    """One of Roboflow's versions of each image, since the rest would show its ground again, and how many went."""
    kept: dict[str, list[Sample]] = {}
    for samples in places:
        source = _AUGMENTED.fullmatch(samples[0].image.stem)
        kept.setdefault(f"/{source[1]}" if source else samples[0].place, samples)
    return list(kept.values()), sum(map(len, places)) - sum(map(len, kept.values()))


def _bare_name(name: str) -> str:
    """A file's name as it was before Label Studio stored it, whatever path or address it is given by."""
    address = unquote(name).replace("\\", "/").replace("?d=", "/")
    own = (address.partition("?")[0] if "://" in address else address).rpartition("/")[2]
    return normalize("NFC", _UPLOADED.sub("", own)).lower().replace(" ", "_")


def _renamed(images: Iterable[Key], labels: Mapping[Key, T]) -> dict[Key, T]:
    """By the image's key, the labels of its folder that differ from it only in the spelling of the name."""
    alike: dict[tuple[str, ...], tuple[list[Key], list[Key]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((images, labels)):
        for place, when in keys:
            alike[place.rpartition("/")[0], _bare_name(place), when][side].append((place, when))
    return {own[0]: labels[theirs[0]] for own, theirs in alike.values() if len(own) == len(theirs) == 1}


def _files(folder: Path, follow_links: bool) -> Iterator[str]:
    """Paths from `folder`, each with a leading slash. Linked folders are followed, once each."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if real not in seen:
            seen.add(real)
            start = "".join(f"/{part}" for part in Path(parent).relative_to(folder).parts)
            files = [name for name in sorted(names) if not name.startswith(".") and Path(parent, name).is_file()]
            for path in () if follow_links else (Path(parent, name) for name in (*folders, *files)):
                if path.is_symlink() and not inside(folder, path.absolute()):
                    raise InputError(
                        f"{path} is a link to {path.readlink()}, outside the data set. "
                        "If you trust its links, give --follow-links."
                    )
            yield from (f"{start}/{name}" for name in files)


def _keyed(folder: Path, paths: Sequence[str], patterns: Sequence[str]) -> dict[Key, tuple[Path, int]]:
    found: dict[Key, tuple[Path, int]] = {}
    for pattern in reversed(patterns):
        search = re.compile(f"{pattern}$", re.IGNORECASE).search
        matched: dict[Key, tuple[Path, int]] = {}
        for path in paths:
            for part, key in enumerate(_keys(match.groupdict()) if (match := search(path)) else ()):
                if key in matched:
                    raise InputError(
                        f"{matched[key][0]} and {folder}{path} are both for {key[0]}. Move one out of the data set."
                    )
                matched[key] = folder / path[1:], part
        found |= matched
    return found


def _keys(parts: dict[str, str]) -> list[Key]:
    place = f"{parts.get('group', '')}/{parts['place']}"
    if "when" in parts:
        return [(place.strip("/"), parts[name].replace("_", "-")) for name in ("when", "also") if name in parts]
    return [_undated(place)]


def _undated(place: str) -> Key:
    """Takes out a folder named after a year, month or day, or a whole date in the file's name."""
    for match in _DATED.finditer(place):
        try:
            when = dates.parse(match[0])
        except InputError:
            continue
        return re.sub("/+", "/", place[: match.start()] + place[match.end() :]).strip("/_-"), when
    return place.strip("/"), ""


def _coco_samples(folder: Path, paths: Sequence[str], layout: DatasetLayout) -> tuple[list[Sample], int]:
    """Names that are spelt as on the disk choose first. The rest choose among the images that are left."""
    images, by_name = list(filter(re.compile(f"{layout.images[0]}$", re.IGNORECASE).search, paths)), defaultdict(list)
    for path in images:
        by_name[_bare_name(path)].append(path)
    is_one_folder = len({path.rpartition("/")[0] for path in images}) == 1
    files = (folder / path[1:] for path in paths if path.lower().endswith(".json"))
    waiting = [(file, number, name) for file in files for number, name in enumerate(coco_images(file))]
    samples: dict[str, Sample] = {}
    for is_exact in (True, False):
        entries, waiting, taken = waiting, [], set(samples)
        for file, number, name in entries:
            words = {*re.split(r"[_.-]", file.stem), *file.relative_to(folder).parts[:-1]}
            fitting = [path for path in by_name.get(_bare_name(name), ()) if path not in taken]
            if is_exact:
                fitting = [path for path in fitting if normalize("NFC", path).endswith(f"/{name}")]
            else:
                words |= set(parts := re.split(r"[/\\=?]", unquote(name)))
                fitting = [path for path in fitting if is_one_folder or _folders(path) <= words]
                fitting = [path for path in fitting if path.rpartition("/")[2] in parts] or fitting
            if len(fitting) > 1:  # Splits may reuse names: train.json goes with train/, and a file with its own folder.
                if len(likelier := [path for path in fitting if words & _folders(path)]) != 1:
                    raise InputError(
                        f"{file} names {name}, which several folders hold: {fitting[0][1:]} and {fitting[1][1:]} "
                        "both fit. Add one split at a time, or give its path from the data set's folder."
                    )
                fitting = likelier
            for path in fitting:
                if path in samples:
                    raise InputError(f"Both {samples[path].labels} and {file} label {name}. Move one of them away.")
                place = re.sub(r"/images?(?=/)", "", path.rpartition(".")[0])
                samples[path] = Sample(*_undated(place), folder / path[1:], file, number)
            waiting += [] if fitting else [(file, number, name)]
    if waiting:
        lost = f"{folder} lacks {counted(len(waiting), 'image')} that its labels name, such as {waiting[0][2]}."
        if not samples:
            raise InputError(f"{lost} Put the images in it, or correct `file_name` in {waiting[0][0].name}.")
        log.warning("%s", lost)
    return list(samples.values()), len(images) - len(samples)


def _folders(path: str) -> set[str]:
    return set(path.split("/")[1:-1]) - {"images", "image"}
