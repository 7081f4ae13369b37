"""`export`: a release in the layout that another tool reads."""

from collections import Counter
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from geoexam.answers.items import levels_named, no_such_level
from geoexam.errors import InputError, unknown
from geoexam.io.text import counted
from geoexam.records import Record
from geoexam.release.export.rows import ExportJob, ExportRow, Layout, rows_of
from geoexam.release.folder import Release
from geoexam.release.manifest import CARD
from geoexam.release.pages.card import dataset_card
from geoexam.store import staged, write_atomic

FORMATS = ("choice", "vlrs", "vlmevalkit", "lmms-eval", "inspect", "hf", "stac", "rebuild")
"""Each has a module here with a `LAYOUT`."""


class Exported(Record):
    out: str
    format: str
    questions: int
    held_back: int
    """Questions written without their keys."""
    left_out: dict[str, int]
    """Questions that the format cannot hold, by what it lacks."""
    notes: tuple[str, ...]


def export(
    release: Release,
    format: str,
    out: str | Path,
    *,
    hold_back: bool = False,
    workspace_root: str | Path = ".",
    level: str | Iterable[str] | None = None,
) -> Exported:
    """Writes a new folder, whole or not at all.

    `hold_back` leaves out the keys of the test split, and what would give them away. `level` keeps to one or several.
    """
    if format not in FORMATS:
        raise unknown("export format", format, FORMATS, f"Choose from: {', '.join(FORMATS)}.")
    layout: Layout = import_module(f"{__name__}.{format.replace('-', '_')}").LAYOUT
    target = _new_folder(out, release)
    levels = levels_named(level)
    if levels and format == "rebuild":
        raise InputError("A rebuild export makes the whole release again. Leave out --level, or give it to `release`.")
    every = [row for row in rows_of(release, hold_back) if not levels or row.level in levels]
    if levels and not every:
        raise no_such_level(levels, (one.level for one in release.questions), f"Release {release.manifest.version}")
    rows = [row for row in every if not layout.cannot_hold(row)]
    left_out = Counter(filter(None, map(layout.cannot_hold, every)))
    if not rows:
        raise InputError(
            f"The format {format} cannot hold {' or '.join(left_out)}, and the release has nothing else. Use hf."
        )
    notes = [f"Left out {counted(n, 'question')}: {format} cannot hold {what}." for what, n in sorted(left_out.items())]
    notes += [f"Only the {' and '.join(levels)} questions are here."] if levels else []
    held = [row for row in rows if row.is_held_back]
    notes += _holding_back(held) if hold_back else []
    with staged(target) as folder:
        folder.mkdir()
        job = ExportJob(release, rows, folder, hold_back, Path(workspace_root), notes)
        layout.write(job)
        card = dataset_card(release.manifest, job.publishing, layout.usage(job), notes)
        write_atomic(folder / CARD, layout.front_matter(job) + card)
    return Exported(
        out=str(target), format=format, questions=len(rows), held_back=len(held), left_out=left_out, notes=tuple(notes)
    )


def _new_folder(out: str | Path, release: Release) -> Path:
    target = Path(out).expanduser().resolve()
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise InputError(f"{target} exists and is not an empty folder. Name a new one.")
    if target.is_relative_to(release.folder):
        raise InputError(f"{target} is inside the release, which must stay as it is. Name a folder outside it.")
    return target


def _holding_back(held: list[ExportRow]) -> list[str]:
    if not held:
        return ["There is no test question, so no key was held back."]
    what = "explanations, " * any(row.level for row in held) + "sets, places and provenance"
    notes = [f"The keys of {counted(len(held), 'test question')} are held back, with their {what}."]
    alike = Counter((row.task, row.question, row.options) for row in held if row.kind.takes_turns)
    if exposed := sum(number for (_, _, options), number in alike.items() if number == len(options)):
        notes.append(
            f"{exposed:,} of them can be put back into their sets by stem and options alone. That gives no key, "
            "but helps whoever answers a set together. Ask one question at a time."
        )
    return notes
