"""The folder that `leaderboard` writes."""

from pathlib import Path

from geoexam.errors import InputError
from geoexam.io.paths import file_inside
from geoexam.io.text import parse_json, read_text
from geoexam.scoring.leaderboard.results import Findings
from geoexam.store import remove, to_json, write_atomic

RESULTS = "leaderboard.json"
_LISTING = ".files"


def write_leaderboard(findings: Findings, folder: Path) -> None:
    """Of what is there already, only the files of an earlier leaderboard are replaced or removed."""
    from geoexam.scoring.leaderboard.figures import figures
    from geoexam.scoring.leaderboard.page import reply_files, write_index
    from geoexam.scoring.leaderboard.tables import tables

    write_atomic(folder / RESULTS, to_json(findings.board))
    earlier = (folder / _LISTING).read_text(encoding="utf-8").splitlines() if (folder / _LISTING).is_file() else []
    written = []
    for files in (tables(findings), figures(findings.board), reply_files(findings, folder)):
        for name, content in files:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
            written.append(name)
    write_index(findings, folder, written)
    for stale in filter(None, (file_inside(folder, name) for name in set(earlier) - set(written))):
        remove(stale)
    write_atomic(folder / _LISTING, "\n".join(written))


def read_suspects(path: Path) -> list[str]:
    """From a leaderboard's folder, or from its JSON."""
    file = path / RESULTS if path.is_dir() else path
    content = parse_json(read_text(file), file)
    ids = content.get("suspects") if isinstance(content, dict) else None
    if not isinstance(ids, list) or not all(isinstance(id, str) for id in ids):
        raise InputError(f"{file} has no list of suspects. Give the folder that `geoexam leaderboard` wrote.")
    return ids
