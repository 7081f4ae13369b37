"""A question as the scorer and the audit take it, whichever benchmark it comes from."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal, get_args

from geoexam.answers.formats import format_named
from geoexam.answers.formats.base import AnswerFormat
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.errors import InputError, unknown
from geoexam.io.paths import file_inside
from geoexam.io.tables import unguarded
from geoexam.records import Format, Level, Question, ShortAnswer, View

Point = tuple[float, float]
Box = tuple[float, float, float, float]
Size = tuple[int, int]
Form = Literal["release", "choice", "vlrs", "vlmevalkit"]

TRUTH_VALUES = ("True", "False")
RESOLUTIONS = {"under 1 m": 1, "1 to 5 m": 5, "5 to 20 m": 20, "20 m and over": math.inf}

_CHOICE_GROUPS = {
    "perception/image_level_comprehension": "image_modality image_quality map_recognition scene_classification "
    "image_caption",
    "perception/single_instance_identification": "landmark_recognition object_counting object_localization "
    "object_presence attribute_recognition visual_grounding hallucination_detection",
    "perception/cross_instance_discerment": "attribute_comparison spatial_relationship change_detection "
    "referring_expression_segmentation",
    "reasoning/attribute_reasoning": "time_property physical_property",
    "reasoning/assessment_reasoning": "environmental_assessment resource_assessment",
    "reasoning/common_sense_reasoning": "disaster_discrimination geospatial_determination situation_inference",
}
GROUPS = {task: group for group, tasks in _CHOICE_GROUPS.items() for task in tasks.split()} | {
    name: task.group for name, task in REASONING_TASKS.items()
}


@dataclass(frozen=True)
class Item:
    id: str
    task: str
    format: Format
    stem: str
    options: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    """The right letters, `True` or `False`, each blank's text, a short answer or a mask's path. Empty if withheld."""
    corners: tuple[Point, ...] = ()
    """A box's key, from 0 to 1 with the origin top left. CHOICE's boxes may be turned."""
    images: tuple[str, ...] = ()
    """Paths from the benchmark's folder."""
    sizes: tuple[Size, ...] = ()
    """The width and height of each image, where they are known without opening a file."""
    siblings: str | None = None
    split: str | None = None
    city: str | None = None
    sensor: str | None = None
    level: Level | None = None
    rule: ShortAnswer | None = None
    """How a short answer or a computed blank is marked."""
    gsd_m: float | None = None
    """Ground metres a source pixel, of its coarsest chip."""

    @property
    def kind(self) -> AnswerFormat:
        return format_named(self.format)

    @property
    def family(self) -> str:
        """That of its format, but for a blank that a rule marks."""
        return "rule" if self.rule and self.kind.family == "words" else self.kind.family

    @property
    def group(self) -> str:
        return GROUPS.get(self.task, "other")

    @property
    def dimension(self) -> str:
        return self.group.split("/")[0]

    @property
    def resolution(self) -> str | None:
        return next((name for name, below in RESOLUTIONS.items() if self.gsd_m and self.gsd_m < below), None)

    @property
    def unit(self) -> str:
        """Names its sibling set, or itself where it has none."""
        return f"set {self.siblings}" if self.siblings else f"question {self.id}"

    @property
    def choices(self) -> dict[str, str]:
        """The text of each choice, by the label that a key uses."""
        return self.kind.choices(self.options)

    @property
    def has_key(self) -> bool:
        return bool(self.key or self.corners)


@dataclass(frozen=True)
class Benchmark:
    form: Form
    folder: Path
    items: tuple[Item, ...]
    embedded: tuple[Callable[[], Iterator[tuple[str, list[bytes]]]], ...] = field(default=(), compare=False)
    """Each reads one table again, for the images that it holds, by id. They can run to gigabytes."""

    def file(self, name: str) -> Path | None:
        """An image or mask that the benchmark names, if it is there, inside the benchmark's folder."""
        plain = name.replace("\\", "/")
        spellings = dict.fromkeys((name, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD"))))
        return next(filter(None, (file_inside(self.folder, spelling) for spelling in spellings)), None)

    def image_contents(self) -> Iterator[tuple[Item, list[bytes]]]:
        """Each question with those of its images that are there."""
        waiting = {item.id: item for item in self.items}
        yield from ((waiting.pop(id), own) for read in self.embedded for id, own in read() if id in waiting)
        for item in waiting.values():
            yield item, [path.read_bytes() for path in map(self.file, item.images) if path and image_size(path)]

    def sizes_of(self, item: Item) -> tuple[Size, ...]:
        """Those of its images that can be read."""
        paths = filter(None, map(self.file, item.images))
        return item.sizes or tuple(filter(None, map(image_size, paths)))


def levels_named(names: str | Iterable[str] | None) -> tuple[Level, ...]:
    """One level or several, as a user gives them, from easy to hard. Empty stands for every question."""
    given = [names] if isinstance(names, str) else list(names or ())
    for name in (name for name in given if name not in get_args(Level)):
        raise unknown("level", str(name), get_args(Level), f"Choose from: {', '.join(get_args(Level))}.")
    return tuple(level for level in get_args(Level) if level in given)


def no_such_level(wanted: Sequence[Level], held: Iterable[str | None], where: str) -> InputError:
    present = ", ".join(levels_named(set(filter(None, held))))
    fix = f"It has: {present}." if present else "Its questions have no levels, so leave out --level."
    return InputError(f"{where} has no {' or '.join(wanted)} question. {fix}")


def plain_id(value: object) -> str:
    """pandas and spreadsheets write 12 as 12.0 or 1.20E+01. A release's ids are hashes, in lower case."""
    text = unguarded(str(value).strip())
    if re.fullmatch(r"\d+[.,]0|\d([.,]\d+)?[eE]\+0?\d", text) and float(text.replace(",", ".")).is_integer():
        return text[:-2] if text[-2] in ".," else str(int(float(text.replace(",", "."))))
    return text.lower() if re.fullmatch(r"[0-9A-Fa-f]{16}", text) else text


def image_size(source: Any) -> Size | None:
    """From the header of a file or stream; None if it is no image."""
    from PIL import Image

    try:
        with Image.open(source) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def corners_of(box: Sequence[float]) -> tuple[Point, ...]:
    x1, y1, x2, y2 = map(float, box)
    return (x1, y1), (x2, y1), (x2, y2), (x1, y2)


def bounds_of(corners: Sequence[Point]) -> Box:
    xs, ys = zip(*corners, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _size_of(view: View) -> Size:
    """Without the gutters between panels."""
    panels = len(view.panels)
    return view.size_px * min(panels, 2), view.size_px * ((panels + 1) // 2)


def item_of(question: Question) -> Item:
    answer = question.answer
    parts: tuple[Any, ...] = answer if isinstance(answer, tuple) else (answer,)
    is_box = isinstance(parts[0], float)
    return Item(
        id=question.id,
        task=question.task,
        format=question.format,
        stem=question.question,
        options=question.options,
        key=() if is_box else tuple(map(str, parts)),
        corners=corners_of(parts) if is_box else (),
        images=question.images,
        sizes=tuple(map(_size_of, question.provenance.evidence.views)),
        siblings=question.siblings,
        split=question.split,
        city=question.city,
        sensor=" + ".join(sorted({chip.sensor for chip in question.provenance.chips})) or None,
        level=question.level,
        rule=question.provenance.evidence.short_answer,
        gsd_m=max((chip.gsd_m for chip in question.provenance.chips), default=None),
    )


def prompt_of(item: Item) -> str:
    """The text that a model is sent: the stem, the options, and how to write the answer."""
    options = map("{}. {}".format, ascii_uppercase, item.options)
    return "\n".join([item.stem, *options, item.kind.instruction(item)])


def blind_prompt_of(item: Item) -> str:
    return f"The image is not available. Give your best guess.\n{prompt_of(item)}"
