"""What the leaderboard and `sit` share: a folder of their own, and a page in it that opens from disk."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from geoexam.errors import InputError
from geoexam.store import write_atomic

PAGE = "index.html"
_TEMPLATES = Path(__file__).parent / "templates"


def output_folder(out: str | Path, own_file: str | None = None) -> Path:
    """A new or empty folder outside any release, or one that an earlier run left `own_file` in."""
    from geoexam.qc.audit.page import release_around

    folder = Path(out).expanduser().resolve()
    if release := release_around(folder):
        raise InputError(
            f"{folder} is inside the release {release}, which must stay as it is. Give --out another path."
        )
    is_own = own_file is not None and (folder / own_file).is_file()
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not is_own):
        raise InputError(f"{folder} exists and is not an empty folder. Give --out a new one.")
    return folder


def write_page(template: str, folder: Path, **values: Any) -> None:
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": "{:.1%}".format, "points": lambda share: f"{100 * share:+.1f}"}
    write_atomic(folder / PAGE, environment.get_template(template).render(**values).encode(errors="replace"))
