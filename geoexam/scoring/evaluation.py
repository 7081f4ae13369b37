"""Puts a benchmark's questions to a model, one a request, and saves its predictions."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from geoexam.answers.items import Benchmark, Item, blind_prompt_of, image_size, prompt_of
from geoexam.answers.replies import chosen
from geoexam.errors import InputError
from geoexam.io import progress
from geoexam.models import Estimate, Model, Outage, Reply, Request, Stopped
from geoexam.qc.audit.partial_images import Part, arrangement_for, arrangements_in, partial_pngs
from geoexam.records import Record
from geoexam.store import to_json, write_atomic

_OUTAGES_IN_A_ROW = 8
_TYPICAL_REPLY_TOKENS = 300
PARTS: dict[Part, str] = {
    "marks": "Only the marks on the image are available",
    "thumbnail": "The image is available only at a very low resolution",
    "first-date": "Only the first view is available",
    "last-date": "Only the last view is available",
}


@dataclass(frozen=True)
class Sitting:
    """How the questions are put."""

    rotate: int = 0
    """Each option moves this many letters on."""
    images: bool = True
    attempt: int = 0
    only: Part | None = None
    """What is left of the images, if not all."""


class Evaluation(Record):
    predictions: str
    questions: int
    answered: int
    refused: int
    truncated: int
    outages: int
    stopped: str | None
    """Why some questions have no reply, if any has none."""


def estimate(benchmark: Benchmark, items: Sequence[Item], model: Model, sitting: Sitting) -> Estimate:
    _require_images(benchmark, items, sitting)
    return model.estimate(_requests(benchmark, items, sitting), _TYPICAL_REPLY_TOKENS)


def evaluate(benchmark: Benchmark, items: Sequence[Item], model: Model, sitting: Sitting, out: Path) -> Evaluation:
    """Replies are stored as they come, so however a run ends, the next asks only what is left."""
    _require_images(benchmark, items, sitting)
    run = {"model": model.endpoint.name, "rotate": sitting.rotate, "images": sitting.images, "attempt": sitting.attempt}
    run |= {"only": sitting.only} if sitting.only else {}
    _earlier_rows(out, run)  # A wrong --out is refused before anything is paid for.
    rows: dict[str, dict[str, Any]] = {}
    faults: Counter[str | None] = Counter()
    stopped, outages, in_a_row = None, 0, 0
    try:
        outcomes = model.ask_each(_requests(benchmark, items, sitting))
        for index, outcome in progress.each(f"Asking {model.endpoint.name}", outcomes, len(items)):
            item = items[index]
            if isinstance(outcome, Reply):
                rows[item.id] = {"id": item.id, **_response(item, outcome, sitting), **run}
                faults[outcome.fault()] += 1
                in_a_row = 0
                continue
            rows[item.id] = {"id": item.id, "error": str(outcome), **run}
            stopped, outages, in_a_row = str(outcome), outages + 1, in_a_row + isinstance(outcome, Outage)
            if in_a_row == _OUTAGES_IN_A_ROW and not model.endpoint.batch:
                break
    except Stopped as error:
        stopped = str(error)
    finally:
        if rows:
            with model.workspace.locked("predictions"):
                _add_rows(out, rows, run)
    return Evaluation(
        predictions=str(out),
        questions=len(items),
        answered=faults.total(),
        refused=faults["refused"],
        truncated=faults["truncated"],
        outages=outages,
        stopped=stopped,
    )


def _require_images(benchmark: Benchmark, items: Sequence[Item], sitting: Sitting) -> None:
    for item in items if sitting.images else ():
        images_of(benchmark, item)


def images_of(benchmark: Benchmark, item: Item) -> list[Path]:
    """A benchmark may be a stranger's, so nothing but an image in its own folder is ever sent."""
    paths = [path for path in map(benchmark.file, item.images) if path and image_size(path)]
    if not paths or len(paths) < len(item.images):
        raise InputError(
            f"Question {item.id} needs {', '.join(item.images) or 'an image'}, which is not an image file in "
            f"{benchmark.folder}. Restore it. A model can be asked without images, by `eval --no-images`."
        )
    return paths


def _rotated(item: Item, sitting: Sitting) -> Item:
    shift = sitting.rotate % len(item.options) if item.options else 0
    return replace(item, options=item.options[-shift:] + item.options[:-shift]) if shift else item


def with_several_dates(benchmark: Benchmark, items: Sequence[Item]) -> list[Item]:
    arrangements = arrangements_in(benchmark)
    if found := [item for item in items if arrangement_for(item, arrangements, benchmark.sizes_of(item)).shows_dates]:
        return found
    raise InputError("None of these questions shows several dates. Choose others, or leave out --only.")


def _requests(benchmark: Benchmark, items: Sequence[Item], sitting: Sitting) -> Iterator[Request]:
    arrangements = arrangements_in(benchmark) if sitting.only else {}
    for item in items:
        shown = _rotated(item, sitting)
        if not sitting.images:
            yield Request((blind_prompt_of(shown),), attempt=sitting.attempt)
        elif sitting.only:
            images = partial_pngs(item, images_of(benchmark, item), arrangements, sitting.only)
            prompt = f"{PARTS[sitting.only]}. Give your best guess.\n{prompt_of(shown)}"
            yield Request((*images, prompt), attempt=sitting.attempt)
        else:
            images = [path.read_bytes() for path in images_of(benchmark, item)]
            yield Request((*images, prompt_of(shown)), attempt=sitting.attempt)


def _response(item: Item, reply: Reply, sitting: Sitting) -> dict[str, Any]:
    """The response is always in the benchmark's own letters, so that `score` need not know of a rotation."""
    shown = _rotated(item, sitting)
    fields = {"response": reply.text} | ({"fault": fault} if (fault := reply.fault()) else {})
    if shown is item:
        return fields
    places = (ascii_uppercase.index(letter) - sitting.rotate for letter in chosen(shown, reply.text) or ())
    letters = sorted(ascii_uppercase[place % len(item.options)] for place in places)
    return fields | {"response": ", ".join(letters), "as_written": reply.text}


def _add_rows(out: Path, rows: dict[str, dict[str, Any]], run: dict[str, Any]) -> None:
    """The file is read again, since another run may have added to it. No failure takes the place of a response."""
    answered = {id: row for id, row in rows.items() if "response" in row}
    earlier = _earlier_rows(out, run)
    merged = earlier | rows | {id: row for id, row in earlier.items() if "response" in row} | answered
    write_atomic(out, "".join(f"{to_json(merged[id])}\n" for id in sorted(merged)))


def _earlier_rows(out: Path, run: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not out.exists():
        return {}
    try:
        rows = [json.loads(line) for line in out.read_bytes().splitlines() if line.strip()]
        if all(run.items() <= row.items() and row.get("only") == run.get("only") for row in rows):
            return {row["id"]: row for row in rows}
    except (ValueError, KeyError, AttributeError):
        pass
    raise InputError(f"{out} holds something other than this run's predictions. Give another --out.")
