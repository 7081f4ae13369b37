"""`init --from`: a workspace from a rebuild export, which may be a stranger's. Nothing in it is run."""

import shutil
import tempfile
from dataclasses import dataclass
from importlib.metadata import version as installed_version
from pathlib import Path

from geoexam.cities import list_cities
from geoexam.errors import DamagedRelease, InputError
from geoexam.io import limits
from geoexam.io.paths import file_inside, inside
from geoexam.release.export.rebuild.contents import CODE, INDEX, is_allowed, require_inside
from geoexam.release.export.rebuild.settings import as_toml, hosts_in, portable
from geoexam.release.filters.rebuilt import ORIGINAL, Original, read_original
from geoexam.release.folder import Release, version_key
from geoexam.release.manifest import LOCK, Lock
from geoexam.settings import load_settings
from geoexam.sources.inputs import own_inputs
from geoexam.sources.mosaic.tiff_layout import SIGNATURES
from geoexam.store import PARTIAL, sha256_file, to_json, write_atomic
from geoexam.workspace import CITIES_FILE, SETTINGS_FILE, Workspace, init_workspace, open_workspace

_AGAIN = "Get the export again."


@dataclass(frozen=True)
class Opened:
    workspace: Workspace
    original: Original
    notes: tuple[str, ...]


def init_from(export: str | Path, folder: str | Path) -> Opened:
    """Makes a workspace in a new or empty folder. If the export is refused, the folder stays as it was."""
    source, root = (Path(path).expanduser().resolve() for path in (export, folder))
    if not file_inside(source, INDEX):
        raise InputError(f"{source} has no {INDEX}. Name the folder that `geoexam export --format rebuild` wrote.")
    if root.is_file() or (root.is_dir() and any(root.iterdir())):
        raise InputError(f"{root} exists and is not an empty folder. Name a new one.")
    original = read_original(source / INDEX)
    version_key(original.version)
    _require_allowed(source, original)
    existed = root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        # Made inside the folder and moved up, since the folder may be the current one.
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=root) as scratch:
            notes = _unpack(source, original, Path(scratch))
            for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == SETTINGS_FILE):
                path.rename(root / path.name)
    finally:
        if not existed and not any(root.iterdir()):
            root.rmdir()
    return Opened(open_workspace(root), original, notes)


def _require_allowed(source: Path, original: Original) -> None:
    for name in original.files:
        if not is_allowed(name) or not inside(source, name):
            raise InputError(
                f"{source} lists {name!r}, which a rebuild export may not hold or lies outside it. {_AGAIN}"
            )
    for name in (SETTINGS_FILE, CITIES_FILE, LOCK, *original.files):
        if name not in original.files or not file_inside(source, name):
            raise InputError(f"{source} lacks {name}. {_AGAIN}")
        if not name.endswith(".tif"):  # Rasters are never read whole.
            limits.RELEASE_FILE.require_file(source / name)


def _unpack(source: Path, original: Original, folder: Path) -> tuple[str, ...]:
    for name, checksum in original.files.items():
        if sha256_file(source / name) != checksum:
            raise InputError(f"{source / name} does not match its checksum. {_AGAIN}")
        with (source / name).open("rb") as file:
            if name.endswith(".tif") and file.read(4) not in SIGNATURES:  # A GIS would follow a VRT under that name.
                raise InputError(f"{source / name} is not a TIFF. {_AGAIN}")
        if name != SETTINGS_FILE:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, folder / name)
    settings = portable(
        load_settings(source / SETTINGS_FILE, of_format_1=not original.splits_by_city), original.splits_by_city
    )
    workspace = init_workspace(folder, as_toml(settings), splits_by_city=original.splits_by_city)
    try:
        require_inside(Release(source).lock)
    except DamagedRelease as error:
        raise InputError(f"{error}. {_AGAIN}") from None
    require_inside(Lock(cities=tuple(own_inputs(workspace, city) for city in list_cities(workspace)), prompts=()))
    write_atomic(folder / ORIGINAL, to_json(original))
    return (*original.to_supply, *_cautions(original, hosts_in(settings)))


def _cautions(original: Original, hosts: list[str]) -> list[str]:
    notes = []
    if any(name.startswith(CODE) for name in original.files):
        notes.append(
            f"Its maker's own tasks, checks or sources are in {CODE}/, and have not been run. The release needs them: "
            "read them, and if you trust them, move them into builders/, qc/ and sources/."
        )
    if hosts:
        notes.append(f"Its settings fetch from {', '.join(hosts)}.")
    if original.geoexam_version != (installed := installed_version("geoexam")):
        notes.append(f"It was made with geoexam {original.geoexam_version}, and {installed} may give other questions.")
    return notes
