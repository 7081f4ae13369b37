"""`sit`: a page on which a person answers a sample of the questions. Nothing in its folder comes from a key."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from geoexam.answers.formats.short_answer import asked_for
from geoexam.answers.items import Benchmark, Item
from geoexam.errors import InputError
from geoexam.records import Record
from geoexam.scoring.choosing import chosen_items, sample_of
from geoexam.scoring.evaluation import images_of
from geoexam.scoring.pages import PAGE, output_folder, write_page
from geoexam.store import digest, staged

_SHOWN_AS_THEY_ARE = {"PNG": "png", "JPEG": "jpg"}


class ExamPaper(Record):
    page: str
    questions: int
    ids: tuple[str, ...]
    """In the order in which they are asked."""


def sit(
    benchmark: Benchmark,
    out: str | Path,
    *,
    sample: int = 100,
    seed: int = 0,
    split: str | None = None,
    level: str | Iterable[str] | None = None,
    tasks: Iterable[str] = (),
) -> ExamPaper:
    """Writes a new folder, whole or not at all, with up to `sample` questions: one of a set, from each task in turn."""
    if sample < 1:
        raise InputError(f"A sample of {sample} questions is empty. Ask for 1 or more.")
    target = output_folder(out)
    items = sample_of(chosen_items(benchmark, split, level, tasks), sample, seed)
    with staged(target) as folder:
        (folder / "images").mkdir(parents=True)
        questions = [
            _question(item, _copied(images_of(benchmark, item), folder, number))
            for number, item in enumerate(items, start=1)
        ]
        write_page("sit.html", folder, data={"paper": digest(questions), "questions": questions})
    return ExamPaper(page=str(target / PAGE), questions=len(items), ids=tuple(item.id for item in items))


def _copied(images: Sequence[Path], folder: Path, number: int) -> list[str]:
    """Under new names, since another benchmark's may tell the answer."""
    names = []
    for place, source in enumerate(images, start=1):
        with Image.open(source) as image:
            names.append(f"images/{number}-{place}.{_SHOWN_AS_THEY_ARE.get(image.format or '', 'png')}")
            if image.format in _SHOWN_AS_THEY_ARE:
                shutil.copyfile(source, folder / names[-1])
            else:
                image.convert("RGB").save(folder / names[-1])
    return names


def _question(item: Item, images: list[str]) -> dict[str, Any]:
    kind = item.kind
    return {
        "id": item.id,
        "stem": item.stem,
        "images": images,
        "control": "outline" if kind.key_is_file else "blanks" if kind.family == "words" else kind.control,
        "choices": list(item.choices.items()),
        "blanks": max(item.stem.lower().count("[blank"), len(item.key), 1) if kind.family == "words" else 0,
        "asked_for": asked_for(item.rule) if item.rule else "",
    }
