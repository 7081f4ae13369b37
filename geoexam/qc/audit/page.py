"""The audit as one page that opens from disk."""

from collections import defaultdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from geoexam.errors import InputError
from geoexam.qc.audit.glimpses import OF_A_DATE, OF_MARKS
from geoexam.qc.audit.results import Audit
from geoexam.store import write_atomic

_TEMPLATES = Path(__file__).parent / "templates"
_MARK = '<meta name="generator" content="geoexam audit">'
_FAULTS_SHOWN = 100

SOLVERS = {
    "position": "the option's letter",
    "option_text": "how often the same option is right elsewhere",
    "numeric_rank": "the rank of the option's number among the others",
    "length": "the rank of the option's length; for true or false, the stem's length",
    "stem_overlap": "the words that the option shares with the stem",
    "option_overlap": "the words that the option shares with the other options",
    "text_classifier": "the words of the option and the stem",
    "ids": "the question's id",
    "file_names": "the image's path",
    "image_size": "the number, width and height of the images",
    "row_order": "the question's place in its file",
    "level": "the question's level",
    "box_from_stem": "the boxes, or the bounds of the masks, of questions with a like stem",
    "blanks_from_stem": "the answers of questions with a like stem",
    "answer_from_stem": "the short answers of questions with a like stem",
    "marks_place": "where the marks are, and nothing of the ground",
    "marks_size": "how large the marks are",
    "marks_shape": "what shape the marks have",
    "first_date": "the first of several dates, with its marks",
    "last_date": "the last of several dates, with its marks",
    "thumbnail": "the ground at 32 pixels a side, and where the marks are",
    "language_model": "what a language model makes of the text",
}


def release_around(path: Path) -> Path | None:
    """The release that a path lies in. A page left there would fail its verification."""
    homes = (path, *path.parents)
    return next(
        (home for home in homes if (home / "manifest.json").is_file() and (home / "questions.json").is_file()), None
    )


def page_path(name: str, out: Path | None) -> Path:
    """By default in the current folder, or beside the release that holds it."""
    default = f"audit-{name}.html"
    if out is None:
        here = Path.cwd().resolve()
        target = (release.parent if (release := release_around(here)) else here) / default
    else:
        target = out.expanduser().resolve()
        target = target / default if target.is_dir() else target
    if release := release_around(target.parent):
        raise InputError(
            f"{target} is inside the release {release}, which must stay as it is. Give --out another path."
        )
    if target.exists() and _MARK.encode() not in _head(target):
        raise InputError(f"{target} exists and is not the page of an audit. Give --out another path.")
    return target


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def write_page(result: Audit, name: str, target: Path) -> None:
    write_atomic(target, audit_page(result, name))


def audit_page(result: Audit, name: str, report: str | None = None, warning: str | None = None) -> bytes:
    """`report` is the address of the report that it belongs to, and `warning` is that of the release's gate."""
    faults = defaultdict(list)
    for fault in result.lint:
        faults[fault.kind].append(fault)
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"percent": "{:.0%}".format, "words": lambda name: name.replace("_", " ")}
    page = environment.get_template("audit.html").render(
        audit=result,
        name=name,
        mark=_MARK,
        report=report,
        warning=warning,
        tasks=sorted(result.tasks, key=lambda task: (not task.flagged, task.task)),
        faults=faults,
        faults_shown=_FAULTS_SHOWN,
        small=sum(task.too_small for task in result.tasks),
        solvers=SOLVERS,
        untried={solver: _why_not(solver, result) for solver in SOLVERS if solver not in result.tried},
    )
    return page.encode(errors="replace")


def _why_not(solver: str, result: Audit) -> str:
    kind = "marks" if solver in OF_MARKS else "date" if solver in OF_A_DATE else solver
    reasons = sorted({task.not_tried[kind] for task in result.tasks if kind in task.not_tried})
    return ", or ".join(reasons) or "these questions give it nothing to go on"
