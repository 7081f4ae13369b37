"""`report.html` and the page of a trace, which open from disk.

The report lists every question. Why each key is right lies in `report/`, in parts that the page loads as it needs them.
Those are scripts, since a page on disk may load a script and may not read a file.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any, get_args

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from geoexam.records import Level, Question
from geoexam.release.manifest import AUDIT_PAGE, REPORT_PARTS, Lock, Manifest
from geoexam.release.pages.card import TEMPLATES
from geoexam.release.pages.entries import DETAIL, Entry, entry_of
from geoexam.release.pages.maps import city_maps, svg_path
from geoexam.release.pages.provenance import key_text, provenance_lines
from geoexam.review.verdicts.entries import FLAG_NAMES

__all__ = ["Entry", "entry_of", "key_text", "provenance_lines", "svg_path", "trace_page", "write_report"]

PART_CALL = "addDetails("
_IN_A_PART = 48
_EXAMPLES = 4
_COMPACT: dict[str, Any] = {"separators": (",", ":")}


def part_name(number: int) -> str:
    return f"{REPORT_PARTS}/{number}.js"


def write_report(
    target: Path, manifest: Manifest, lock: Lock, questions: Sequence[Question], entries: Iterable[Entry]
) -> list[str]:
    """Returns the parts that it wrote beside `target`. Entries are written as they come, and never all held."""
    parts: list[str] = []
    (target.parent / REPORT_PARTS).mkdir(exist_ok=True)

    def listed(waiting: Iterator[Entry]) -> Iterator[Entry]:
        for number in count():
            if not (some := list(islice(waiting, _IN_A_PART))):
                return
            parts.append(part_name(number))
            details = json.dumps({entry["id"]: entry[DETAIL] for entry in some}, **_COMPACT)
            (target.parent / parts[-1]).write_bytes(f"{PART_CALL}{details})\n".encode())
            yield from (entry | {DETAIL: number} for entry in some)

    doubts = _doubts(manifest)
    doubted = set().union(*doubts.values())
    page = _template("report.html").generate(
        manifest=manifest,
        entries=listed(iter(entries)),
        doubts=doubts,
        maps=city_maps(lock, questions),
        examples=_examples([one for one in questions if one.id not in doubted]),
        imagery=_imagery(questions),
        cities={inputs.city.id: inputs.city.name for inputs in lock.cities},
        audit_page=AUDIT_PAGE if (target.parent / AUDIT_PAGE).is_file() else None,
    )
    with target.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(page)
    return parts


def trace_page(manifest: Manifest, entries: Sequence[Entry]) -> str:
    return _template("trace.html").render(manifest=manifest, entries=entries, doubts=_doubts(manifest))


@cache
def _template(name: str) -> Template:
    environment = Environment(loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, autoescape=True)
    environment.policies["json.dumps_kwargs"] = _COMPACT
    environment.filters |= {"number": "{:,}".format, "words": lambda name: name.replace("_", " ")}
    return environment.get_template(name)


def _doubts(manifest: Manifest) -> dict[str, tuple[str, ...]]:
    """What reviewers have said against released questions, with their ids."""
    if not (review := manifest.review):
        return {}
    flagged = {f"Flagged as {FLAG_NAMES[flag]}": ids for flag, ids in (review.flagged or {}).items()}
    return ({"Objected to in review": review.objected} if review.objected else {}) | flagged


def _examples(questions: Sequence[Question]) -> list[str]:
    """Of each level in turn, one of another task and if possible another place, that is quick to read."""
    levels = [*get_args(Level), None]
    chosen: list[Question] = []

    def dullness(one: Question) -> tuple[object, ...]:
        repeats = [sum(getattr(one, name) == getattr(other, name) for other in chosen) for name in ("level", "city")]
        is_flawed = any(panel.flaw for panel in one.provenance.evidence.views[0].panels)
        length = len(one.question + "".join(one.options)) // 100
        return is_flawed, repeats[0], levels.index(one.level), repeats[1], length, one.id

    while questions and len(chosen) < _EXAMPLES:
        chosen.append(min(questions, key=dullness))
        questions = [one for one in questions if one.task != chosen[-1].task]
    return [one.id for one in chosen]


def _imagery(questions: Sequence[Question]) -> str:
    """Its range of scales and years, as far as they are known."""
    chips = [chip for one in questions for chip in one.provenance.chips]
    scales = sorted({float(f"{chip.gsd_m:.2g}") for chip in chips if "scale" not in chip.nominal})
    years = sorted({chip.datetime[:4] for chip in chips if chip.datetime})
    spans = (("at {} m a pixel", [f"{one:g}" for one in scales]), ("from {}", years))
    return "".join(f", {words.format(' to '.join(dict.fromkeys((own[0], own[-1]))))}" for words, own in spans if own)
