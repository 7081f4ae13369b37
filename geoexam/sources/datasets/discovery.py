"""Finds a data set's images, and the files that go with each, from their names alone."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from geoexam.errors import InputError
from geoexam.io import dates
from geoexam.io.paths import inside
from geoexam.sources.datasets.label_formats import coco_images
from geoexam.sources.datasets.layouts import DatasetLayout

Key = tuple[str, str]
"""A place, and which of its dates."""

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


def find_samples(folder: Path, layout: DatasetLayout, follow_links: bool = False) -> tuple[list[list[Sample]], int]:
    """Each place's samples in order of time, and the number of images that have no labels."""
    paths = list(_files(folder, follow_links))
    if layout.form == "coco":
        samples, unlabelled = _coco_samples(folder, paths, layout)
    else:
        images, labels = (_keyed(folder, paths, patterns) for patterns in (layout.images, layout.labels))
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
        places[one.place].append(replace(one, dsm=surface[0] if surface else None, nir=band[0] if band else None))
    return list(places.values()), unlabelled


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
    by_name = defaultdict(list)
    for path in filter(re.compile(f"{layout.images[0]}$", re.IGNORECASE).search, paths):
        by_name[normalize("NFC", path.rpartition("/")[2])].append(path)
    samples: dict[str, Sample] = {}
    for file in (folder / path[1:] for path in paths if path.lower().endswith(".json")):
        for number, name in enumerate(coco_images(file)):
            fitting = [
                path for path in by_name.get(name.rpartition("/")[2], ()) if normalize("NFC", path).endswith(f"/{name}")
            ]
            if len(fitting) > 1:  # Splits may reuse names: train.json goes with train/, and a file with its own folder.
                words = {*re.split(r"[_.-]", file.stem), *file.relative_to(folder).parts[:-1]}
                fitting = [path for path in fitting if words & set(path.split("/")[:-1]) - {"images"}]
                if len(fitting) != 1:
                    raise InputError(f"{file} names {name}, which several folders hold. Add one split at a time.")
            for path in fitting:
                if path in samples:
                    raise InputError(f"Both {samples[path].labels} and {file} label {name}. Move one of them away.")
                place = re.sub(r"/images?(?=/)", "", path.rpartition(".")[0])
                samples[path] = Sample(*_undated(place), folder / path[1:], file, number)
    return list(samples.values()), sum(map(len, by_name.values())) - len(samples)
