"""YOLO labels: a text file an image, of class numbers and shares of its sides, and a file that names the classes."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from geoexam.errors import InputError
from geoexam.io.text import field_name, one_line, parse_json, read_text, slug
from geoexam.sources.datasets.label_formats import Annotations, box_or_outline, points_of, reading

_LISTS = re.compile(r"classes\.txt|.*\.names|_darknet\.labels", re.IGNORECASE)
_OVERHANG = 0.5
"""How far past the image a corner may be, as those of turned boxes are."""


class YoloReader:
    def __init__(self) -> None:
        self._classes_for = lru_cache(None)(self._nearest_classes)

    def read(self, path: Path, top: Path) -> Annotations:
        """Its classes are named in its own folder, or in the nearest above it, up to `top`."""
        names, has_keypoints = self._classes_for(path.parent, top)
        found = Annotations()
        for number, line in enumerate(read_text(path).splitlines(), start=1):
            if words := line.replace("\x1a", "").partition("#")[0].split():
                with reading(path, f"YOLO text at line {number}"):
                    found.in_shares.append(
                        box_or_outline(_name(words[0], names), [_corners(words[1 : 5 if has_keypoints else None])])
                    )
        return found

    def _nearest_classes(self, folder: Path, top: Path) -> tuple[dict[int, str], bool]:
        files = sorted(file for file in folder.iterdir() if not file.name.startswith(".") and _may_name(file))
        described = {file: content for file in files if (content := _description(file)).get("names")}
        if any(file.suffix.lower() == ".json" for file in described):  # Label Studio's list leaves out their numbers.
            described = {file: one for file, one in described.items() if not _LISTS.fullmatch(file.name)}
        if not described and folder != top:
            return self._classes_for(folder.parent, top)
        if not described:
            raise InputError(f"Nothing in {top} names its classes. Copy its data.yaml or classes.txt into it.")
        names: dict[int, str] = {}
        for file, content in described.items():
            for number, name in _numbered(file, content["names"]).items():
                if slug(names.setdefault(number, name)) != slug(name):
                    raise InputError(
                        f"{file} calls class {number} {name!r}, and a file beside it {names[number]!r}. "
                        "Move the one that is wrong out of the data set."
                    )
        return names, any("kpt_shape" in content for content in described.values())


def _may_name(file: Path) -> bool:
    return bool(_LISTS.fullmatch(file.name) or re.fullmatch(r"notes\.json|.*\.ya?ml", file.name, re.IGNORECASE))


def _description(file: Path) -> dict[str, Any]:
    """As Ultralytics has it, with the classes under `names`."""
    text = read_text(file)
    if _LISTS.fullmatch(file.name):
        return {"names": text.strip().splitlines()}
    with reading(file, "a list of classes"):
        if file.suffix.lower() == ".json":
            listed = content.get("categories", ()) if isinstance(content := parse_json(text, file), dict) else ()
            return {"names": {one["id"]: one["name"] for one in listed}}
        try:
            content = yaml.load(text, yaml.BaseLoader)  # It gives only text, so a class may be called `no`.
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(one_line(str(error))) from None
        return {field_name(name): value for name, value in content.items()} if isinstance(content, dict) else {}


def _numbered(file: Path, names: object) -> dict[int, str]:
    with reading(file, "a list of classes"):
        if not isinstance(names, dict | list):
            raise ValueError("its names are neither a list nor numbered, as in `names: [building, car]`")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): one_line(name) for number, name in pairs}


def _name(word: str, names: dict[int, str]) -> str:
    if not re.fullmatch(r"\d+([.,]0*(e[-+]0+)?)?", word, re.IGNORECASE):
        raise ValueError(f"it starts with {word!r:.30}, not with the number of a class")
    name = names.get(number := int(re.split("[.,]", word)[0]), "")
    if not any(letter.isalpha() for letter in name):
        raise ValueError(f"class {number} has no name in words in data.yaml or classes.txt, where the first is 0")
    return name


def _corners(numbers: list[str]) -> np.ndarray:
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(
            f"its class is followed by {len(numbers)} numbers, not by a centre and a size or by pairs for corners. "
            "Leave out any confidence, angle or track"
        )
    points = points_of(numbers)
    if not (np.abs(points - 0.5) <= 0.5 + _OVERHANG).all():
        raise ValueError("its coordinates are not shares of the image's sides, from 0 to 1")
    return points[0] + [[-0.5], [0.5]] * points[1] if len(points) == 2 else points
