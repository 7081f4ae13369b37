"""Reads a release, or a benchmark in CHOICE, VLRS-Bench or VLMEvalKit form."""

import ast
import base64
import csv
import io
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import Any, get_args

from pydantic import ValidationError

from geoexam.answers.formats import format_named
from geoexam.answers.formats.base import texts_of
from geoexam.answers.formats.single_choice import letters_of
from geoexam.answers.formats.true_false import truth_of
from geoexam.answers.items import Benchmark, Form, Item, image_size, plain_id
from geoexam.answers.reasoning_tasks import BY_CODE
from geoexam.errors import InputError, explain
from geoexam.io import limits, paths, tables
from geoexam.io.text import counted, field_name, file_called, parse_json, read_text, require_file
from geoexam.io.versions import require_known_release
from geoexam.records import Format, Level, ShortAnswer

log = logging.getLogger(__name__)

Row = Mapping[str, Any]

_FORMS = (
    "Give a release's folder, a folder in CHOICE's layout (TASK/TASK.json), VLRS-Bench's JSON file, "
    "or VLMEvalKit's TSV file."
)
_TABLES = (".tsv", ".csv", ".txt", ".tab")
_DEEPEST_TASK = 4
_ROTATION_STEP = 1_000_000
_LONGEST_REFERENCE = 64
_ID_COLUMNS = ("index", "id", "question_id")
_TASK_COLUMNS = ("category", "task", "question_type")
_QUOTED = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'


def read_benchmark(path: str | Path) -> Benchmark:
    """The form is told from the content. Images need not be there."""
    source = require_file(Path(path).expanduser())
    source = source.resolve() if source.is_dir() else source.parent.resolve() / source.name  # A link keeps its name.
    home = source if source.is_dir() else source.parent
    if paths.file_inside(home, "geoexam.lock") and (manifest := paths.file_inside(home, "manifest.json")):
        require_known_release(home, parse_json(read_text(manifest), manifest))
    parts = [_read_file(file) for file in (_files_in(source) if source.is_dir() else [source])]
    if len({(part.form, part.folder) for part in parts}) > 1:
        raise InputError(f"{source} holds more than one benchmark. Name the file or folder of one.")
    items = tuple(item for part in parts for item in part.items)
    if not items:
        raise InputError(f"{source} holds no questions. {_FORMS}")
    return replace(parts[0], items=items, embedded=tuple(read for part in parts for read in part.embedded))


def _files_in(folder: Path) -> list[Path]:
    if questions := file_called(folder, "questions.json"):
        return [_inside(folder, questions)]

    def files(pattern: str, suffix: str) -> list[Path]:
        return sorted(file for file in folder.glob(pattern) if file.suffix.lower() == suffix)

    def holds(file: Path, key: str) -> bool:
        return bool(re.search(f'"{key} *"', read_text(_inside(folder, file)), re.IGNORECASE))

    by_task = [
        file
        for depth in range(_DEEPEST_TASK + 1)
        for file in files("*/" * depth + "*.[jJ]*", ".json")
        if _is_task_file(file)
    ]
    if choice := [file for file in by_task if holds(file, "image.path")]:
        return sorted(choice)
    listed = [file for file in files("[!.]*", ".json") if holds(file, "conversations")]
    return listed or [_inside(folder, file) for file in files("[!.]*", ".tsv")]


def _inside(folder: Path, file: Path) -> Path:
    if not paths.file_inside(folder, file):
        raise InputError(f"{file} is no file of its own in {folder}. If you trust its links, copy it with `cp -rL`.")
    return file


def _is_task_file(file: Path) -> bool:
    return field_name(file.stem) == field_name(file.parent.name)


def _read_file(file: Path) -> Benchmark:
    if file.suffix.lower() in _TABLES:
        return _vlmevalkit(file)
    try:
        rows = parse_json(read_text(file), file)
    except InputError as error:
        raise InputError(f"{error} {_FORMS}") from None
    first = _named(rows[0]) if isinstance(rows, list) and rows and isinstance(rows[0], dict) else {}
    form: Form
    if "format" in first and "options" in first:
        form, folder, convert = "release", file.parent, _release_item
    elif "conversations" in first:
        form, folder, convert = "vlrs", file.parent, _vlrs_item
    elif "image_path" in first:
        form, folder, convert = "choice", _choice_root(file, first), lambda row: _choice_item(row, file.stem)
    else:
        raise InputError(f"{file} is not a list of questions in a known form. {_FORMS}")
    items = (_converted(convert, row, f"{file}, question {number}") for number, row in enumerate(rows, start=1))
    return Benchmark(form, folder, tuple(items))


def _named(row: Row) -> Row:
    return {field_name(name): value for name, value in row.items()}


def _converted(convert: Callable[[Row], Item], row: Row, where: str) -> Item:
    try:
        return convert(_named(row))
    except KeyError as error:
        raise InputError(f"{where} has no {error}. Add it, or remove the question.") from None
    except (AttributeError, IndexError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{where} cannot be read: {error}. Correct it, or remove the question.") from None


def _release_item(row: Row) -> Item:
    chips = (row.get("provenance") or {}).get("chips", ())
    item = Item(
        id=plain_id(row["id"]),
        task=str(row["task"]),
        format=_format(row["format"]),
        stem=str(row["question"]),
        options=texts_of(row["options"]),
        images=texts_of(row["images"]),
        siblings=_text(row.get("siblings")),
        split=_text(row.get("split")),
        city=_text(row.get("city")),
        sensor=" + ".join(sorted({chip["sensor"] for chip in chips if chip.get("sensor")})) or None,
        gsd_m=max((float(chip["gsd_m"]) for chip in chips if chip.get("gsd_m")), default=None),
    )
    return _keyed(item, row.get("answer"), row)


def _choice_root(file: Path, row: Row) -> Path:
    """Image paths start at the folder that holds `perception` and `reasoning`, however deep the file lies."""
    parts = (
        tuple(texts_of(row["image_path"])[0].removeprefix("./").replace("\\", "/").split("/"))
        if row["image_path"]
        else ()
    )
    # It climbs only through the folders that the path names.
    depths = range(min(_DEEPEST_TASK, len(file.parents) - 2), 0, -1)
    return file.parents[next((depth for depth in depths if parts[:depth] == file.parent.parts[-depth:]), 0)]


def _choice_item(row: Row, task: str) -> Item:
    stem, options = (row["question"], ()) if _rule_in(row) else _split_options(row["question"])
    answer = row.get("mask_path") or row.get("answer")
    if row.get("mask_path") or (not options and not answer and "segmentation" in task):
        format: Format = "mask"
    else:
        format = _format_of(options, answer, row)
    item = Item(plain_id(row["id"]), task, format, stem, options, images=texts_of(row["image_path"]))
    return _keyed(item, answer, row)


def _vlrs_item(row: Row) -> Item:
    turns = {field_name(turn["from"]): turn["value"] for turn in map(_named, row["conversations"])}
    format, text = _format(row["qa_type"]), turns["human"].replace("<image>", "").strip()
    stem, options = _split_options(text) if format_named(format).has_options else (text, ())
    job = str(row["job"]).strip().removesuffix(".")
    task = next((task.name for code, task in BY_CODE.items() if field_name(code) == field_name(job)), job)
    item = Item(plain_id(row["id"]), task, format, stem, options, images=texts_of(row["image"]))
    return _keyed(item, turns.get("gpt"), row)


def _vlmevalkit(file: Path) -> Benchmark:
    items: dict[str, Item] = {}
    spellings: dict[str, str] = {}
    repeated, shown_in, rows, rotations = [], {}, {}, 0
    for number, row in enumerate(_table_rows(file)):
        item = _converted(partial(_vlmevalkit_item, name=file.stem, number=number), row, row.where)
        item = replace(item, task=spellings.setdefault(field_name(item.task).removesuffix("."), item.task))
        original = plain_id(_named(row).get("g_index", "")) or (
            str(int(item.id) % _ROTATION_STEP) if item.id.isdecimal() else item.id
        )
        if original != item.id and original in items and sorted(items[original].options) == sorted(item.options):
            rotations += 1
        elif items.setdefault(item.id, item) is not item:
            repeated.append(item)
        elif 0 < len(row.get("image", "")) <= _LONGEST_REFERENCE:
            shown_in[item.id] = plain_id(row["image"])
        elif item.sizes:
            rows[number] = item.id
    for id, other in shown_in.items():
        if other in items:
            items[id] = replace(items[id], sizes=items[other].sizes)
    if rotations:
        log.info("Left out %s with rotated options.", counted(rotations, "copy", "copies"))
    embedded = (partial(_embedded_images, file, rows, shown_in),) if rows else ()
    return Benchmark("vlmevalkit", file.parent, (*items.values(), *repeated), embedded)


def _embedded_images(
    file: Path, rows: Mapping[int, str], shown_in: Mapping[str, str]
) -> Iterator[tuple[str, list[bytes]]]:
    """`rows` are the ids of those that hold images, and `shown_in` says whose images the others show."""
    borrowers = defaultdict(list)
    for id, other in shown_in.items():
        borrowers[other].append(id)
    for number, row in enumerate(_table_rows(file)):
        if number in rows:
            contents = _images_in(_named(row))
            yield from ((id, contents) for id in (rows[number], *borrowers[rows[number]]))


def _table_rows(file: Path) -> Iterator[tables.Row]:
    if file.stat().st_size <= limits.TABLE.most:
        yield from tables.read_table(file, known=("index", "question", "answer"))
        return
    # With its images inside, a benchmark can run to gigabytes. No spreadsheet has saved a file of that size.
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        reader = csv.DictReader(lines, delimiter="," if file.suffix.lower() == ".csv" else "\t", restval="")
        for cells in reader:
            row = tables.Row((name.lower(), cell.strip()) for name, cell in cells.items() if name)
            row.where = f"{file}, line {reader.line_num}"
            yield row


def _vlmevalkit_item(row: Row, name: str, number: int) -> Item:
    options = _options_in(row)
    answer = _literal(row.get("answer", ""))
    # A key may be its option's text. A letter is a label, and a numeral could count from 0 or from 1.
    if answer in options and not re.fullmatch(r"[A-Za-z]|\d*", answer):
        answer = ascii_uppercase[options.index(answer)]
    item = Item(
        id=plain_id(next((row[column] for column in _ID_COLUMNS if column in row), number)),
        task=next(filter(None, map(row.get, _TASK_COLUMNS)), name),
        format=_format_of(options, answer, row),
        stem="\n".join(filter(None, (row.get("hint"), row["question"]))),
        options=tuple(options),
        images=texts_of(_literal(row.get("image_path", ""))),
        sizes=tuple(filter(None, (image_size(io.BytesIO(content)) for content in _images_in(row)))),
        split=row.get("split") or None,
    )
    return _keyed(item, answer, row)


def _options_in(row: Row) -> list[str]:
    """From a column for each letter, or from one cell that holds them all."""
    options = [row.get(f"option_{letter}") or row.get(letter, "") for letter in ascii_lowercase]
    while options and not options[-1]:
        options.pop()
    cell = row.get("options") or row.get("choices") or ""
    if options or tables.is_missing(cell) or cell in ("[]", "{}"):
        return options
    texts = _listed(cell)
    labelled = _split_options("\n".join(texts))[1]
    if len(texts) < 2 or len(texts) > len(ascii_uppercase):
        raise ValueError(f"its options, {cell!r:.60}, are not a list of 2 to 26 texts, such as ['Farm', 'Port']")
    return list(labelled) if len(labelled) == len(texts) else texts


def _listed(cell: str) -> list[str]:
    """A list or a mapping from letters, in Python or JSON; or texts between line breaks, bars or semicolons."""
    if not cell.startswith(("[", "{")):
        separator = next((mark for mark in "\n|;" if mark in cell), r"\s(?=\(?[B-Z][.)]\s)")
        return [text.strip() for text in re.split("[|]" if separator == "|" else separator, cell) if text.strip()]
    if re.fullmatch(rf"\[(?:(?:{_QUOTED})\s*)+\]", cell):  # NumPy writes no commas, and Python would join the texts.
        return [ast.literal_eval(text) for text in re.findall(_QUOTED, cell)]
    try:
        values = ast.literal_eval(cell.replace("\xa0", " "))
    except (SyntaxError, ValueError):
        return []
    return list(texts_of([values[letter] for letter in sorted(values)] if isinstance(values, dict) else values))


def _images_in(row: Row) -> list[bytes]:
    contents = []
    for text in (text for text in texts_of(_literal(row.get("image", ""))) if len(text) > _LONGEST_REFERENCE):
        with suppress(ValueError):
            contents.append(base64.b64decode(text))
    return contents


def _literal(cell: str) -> Any:
    try:
        return ast.literal_eval(cell) if cell.startswith("[") else cell
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return cell


def _split_options(text: str) -> tuple[str, tuple[str, ...]]:
    """Options are the lines that start with A., B. and so on, in that order."""
    parts: list[str] = [""]
    for line in text.splitlines():
        label = re.match(r"\s*\(?([A-Z])[.):]", line)
        if label and ascii_uppercase.index(label[1]) == len(parts) - 1:
            parts.append(line[label.end() :])
        else:
            parts[-1] += f"\n{line}"
    stem, *options = (part.strip() for part in parts)
    return (stem, tuple(options)) if len(options) > 1 else (text.strip(), ())


def _format(name: str) -> Format:
    for format in get_args(Format):
        if field_name(name) == format:
            return format
    raise ValueError(f"{name!r} is not one of {', '.join(get_args(Format))}")


def _format_of(options: Iterable[str], answer: Any, row: Row) -> Format:
    if _rule_in(row):
        return "short_answer"
    if options:
        return "multi_choice" if len(letters_of(answer or "")) > 1 else "single_choice"
    if isinstance(answer, list) and len(answer) == 4 and not _is_text(answer[0]):
        return "box"
    return "true_false" if truth_of(answer) else "fill_blank"


def _is_text(part: Any) -> bool:
    """A box's numbers may be quoted too, but they lie between 0 and 1."""
    return isinstance(part, str) and not re.fullmatch(r"[01]\.\d+", part)


def _keyed(item: Item, answer: Any, row: Row) -> Item:
    item = replace(item, **_extras(row))
    return item if answer in (None, "", []) else item.kind.keyed(item, answer)


def _rule_in(row: Row) -> Any:
    """Another benchmark may have a field of either name that holds plain text."""
    provenance = row.get("provenance")
    evidence = provenance.get("evidence") if isinstance(provenance, dict) else None
    rule = row.get("short_answer") or (evidence.get("short_answer") if isinstance(evidence, dict) else None)
    return rule if isinstance(rule, dict) or str(rule).startswith("{") else None


def _extras(row: Row) -> dict[str, Any]:
    """What geoexam's exports add to another benchmark's form. In a table, the rule is JSON in a cell."""
    rule, level = _rule_in(row), str(row.get("level")).strip().lower()
    try:
        read = ShortAnswer.model_validate_json if isinstance(rule, str) else ShortAnswer.model_validate
        # Another benchmark's `level` may mean something else.
        return {"rule": read(rule) if rule else None, "level": level if level in get_args(Level) else None}
    except ValidationError as error:
        raise ValueError(f"its `short_answer` rule is not valid: {explain(error)}") from None


def _text(value: Any) -> str | None:
    return None if value in (None, "") else str(value)
