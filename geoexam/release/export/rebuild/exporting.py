"""Writes a rebuild export, from a release and the workspace that made it."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from geoexam.builders.kept import kept_file
from geoexam.cities.listing import save_cities
from geoexam.errors import InputError
from geoexam.io.text import counted
from geoexam.records import CityInputs, Scene
from geoexam.release.export.rebuild.contents import CODE, INDEX, is_allowed, require_inside
from geoexam.release.export.rebuild.outputs import model_outputs, peoples_work
from geoexam.release.export.rebuild.settings import as_toml, portable
from geoexam.release.export.rows import ExportJob, Layout
from geoexam.release.filters.licences import terms_of
from geoexam.release.filters.rebuilt import ORIGINAL_RELEASE, Original, fingerprints
from geoexam.release.folder import Release, version_key, versions_in
from geoexam.release.manifest import CARD, LOCK, MANIFEST, QUESTIONS
from geoexam.settings import Settings, defaults_of_format_1
from geoexam.sources.datasets.added import index_file
from geoexam.sources.inputs import is_held
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.sources.own.labels import described_layers
from geoexam.store import sha256_file, to_json, write_atomic
from geoexam.workspace import CITIES_FILE, SETTINGS_FILE, Workspace, open_workspace

Files = Iterator[tuple[str, Path | bytes]]
"""Each by its path in the export."""

_EXTRACT = b"An extract of this release: what a later one takes from it. It has no images, and does not verify.\n"


def _write(job: ExportJob) -> None:
    if job.hold_back:
        raise InputError(
            "A rebuild export makes every key again, so it cannot hold any back. "
            "Leave out --hold-back, and share it only with those who may have the keys."
        )
    release, workspace = job.release, _workspace(job)
    manifest, settings = release.manifest, _settings(job, workspace)
    require_inside(release.lock)
    earlier_notes = len(job.notes)
    files = dict(_files(job, workspace, settings))
    for name, content in files.items():
        if not is_allowed(name):
            raise InputError(f"A rebuild export cannot hold {name}. Rename it, or move it out of the workspace.")
        (target := job.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        else:
            shutil.copyfile(content, target)
    write_atomic(job.folder / CITIES_FILE, '{"features": []}')
    save_cities(Workspace(job.folder, settings), [inputs.city for inputs in release.lock.cities])
    original = Original(
        version=manifest.version,
        draft=manifest.draft,
        splits_by_city=workspace.splits_by_city,
        geoexam_version=manifest.geoexam_version,
        to_supply=tuple(job.notes[earlier_notes:]),
        questions=fingerprints(release.questions),
        files={name: sha256_file(job.folder / name) for name in sorted([*files, CITIES_FILE])},
    )
    write_atomic(job.folder / INDEX, to_json(original, indent=1))
    job.notes.append("It gives away every key.")


def _workspace(job: ExportJob) -> Workspace:
    home = job.release.folder.parent.parent
    return open_workspace(home if (home / SETTINGS_FILE).is_file() else job.workspace_root)


def _settings(job: ExportJob, workspace: Workspace) -> Settings:
    """The release's own, and the workspace's where it records none."""
    now = workspace.settings.model_dump(mode="json")
    chosen: dict[str, Any] = now | job.release.manifest.settings | {"publishing": job.publishing}
    # A setting that is newer than the release did then what it does in format 1.
    chosen["build"] = defaults_of_format_1().build.model_dump() | chosen["build"]
    # Training sets stay behind. What they kept out stays out, since the export lists what came in.
    chosen["leakage"] = now["leakage"] | {"waive": True}
    if not job.release.lock.models and not (workspace.store.root / "masks").is_dir():
        chosen["sam"] = {"assist": False}  # Or a stranger who has the model would get other questions.
    return Settings.model_validate(chosen)


def _files(job: ExportJob, workspace: Workspace, settings: Settings) -> Files:
    yield SETTINGS_FILE, as_toml(portable(settings, workspace.splits_by_city)).encode()
    yield LOCK, job.release.path(LOCK)
    for inputs in job.release.lock.cities:
        yield from _labels(job, workspace, inputs)
        yield from _imagery(job, workspace, inputs)
    yield from _questions(job, workspace)
    yield from _prompts(job, workspace)
    yield from model_outputs(job, workspace)
    yield from peoples_work(workspace)
    yield from _earlier_releases(job.release, workspace)
    has_sources = bool(settings.imagery.sources or settings.labels.sources)
    for folder in ("builders", "qc", *["sources"] * has_sources):
        for path in sorted((workspace.root / folder).glob("[!.]*.py")):
            yield f"{CODE}/{folder}/{path.name}", path


def _questions(job: ExportJob, workspace: Workspace) -> Files:
    """Without their pixels. What only a writer saw goes with them, where its imagery may be shared."""
    yield from ((f"{ORIGINAL_RELEASE}/{name}", job.release.path(name)) for name in (MANIFEST, QUESTIONS))
    for provenance in (one.provenance for one in job.release.questions):
        if all(_may_share(job, workspace, chip.license) for chip in provenance.chips):
            for name in provenance.evidence.paid_files:
                yield kept_file(workspace, name).relative_to(workspace.root).as_posix(), job.release.path(name)


def _labels(job: ExportJob, workspace: Workspace, inputs: CityInputs) -> Files:
    for layer in inputs.layers:
        if not is_held(workspace, layer):
            raise InputError(
                f"{workspace.root} no longer has the labels {layer.name} of {inputs.city.name} as the release used "
                f"them ({layer.path}). Name the workspace that made it with -C, or restore the file."
            )
        yield layer.path, workspace.root / layer.path
    home = workspace.sources_of(inputs.city.id)
    described = [path for path, layer in described_layers(home / "labels").items() if layer in inputs.layers]
    for path in filter(Path.is_file, (*described, index_file(workspace, inputs.city.id))):
        yield path.relative_to(workspace.root).as_posix(), path
    added = tuple(f"{name}: " for name in workspace.settings.labels.sources)
    own = (
        one for one in inputs.layers if (workspace.root / one.path).is_relative_to(home) or one.name.startswith(added)
    )
    for licence in sorted({one.license for one in own}):
        if not _may_share(job, workspace, licence):
            job.notes.append(
                f"Labels of {inputs.city.id} are included, under the licence {licence!r}. Check its terms."
            )


def _imagery(job: ExportJob, workspace: Workspace, inputs: CityInputs) -> Files:
    """The user's own. Providers' scenes are fetched again."""
    city, kept_back = inputs.city.id, defaultdict(list)
    for scene in (scene for scene in inputs.scenes if scene.provider == OWN):
        item = workspace.sources_of(city) / "imagery" / f"{scene.id}.json"
        rasters = sorted({band.href for band in scene.bands.values()})
        if item.is_file():
            yield item.relative_to(workspace.root).as_posix(), item
        if _may_share(job, workspace, scene.license) and all((workspace.root / name).is_file() for name in rasters):
            yield from ((name, workspace.root / name) for name in rasters)
        else:
            kept_back[scene.license, _how_to_add(scene, city)].append(scene.id)
    for (licence, how), ids in sorted(kept_back.items()):
        job.notes.append(
            f"Left out {counted(len(ids), 'raster')} of {city}, such as {ids[0]}: the licence {licence!r} is not known "
            f"to allow sharing (see open_licenses under [publishing]), or the file is gone. "
            f"Get the same files, and {how}."
        )
    local = {one.name for one in workspace.settings.imagery.catalogues if "://" not in one.url}
    for name in sorted(local & {scene.provider for scene in inputs.scenes}):
        job.notes.append(f"Copy the files of the catalogue {name} to the paths that the lock gives for {city}.")


def _how_to_add(scene: Scene, city: str) -> str:
    if scene.dataset:
        return f"add them with `geoexam sources add-dataset`, as {scene.dataset!r} and with the same options"
    return f"add them with `geoexam sources add-imagery FILE... --city {city} --bands {','.join(scene.bands)}`"


def _may_share(job: ExportJob, workspace: Workspace, licence: str) -> bool:
    vouched = (*job.publishing.open_licenses, *workspace.settings.publishing.open_licenses)
    return terms_of(licence, vouched) != "unrecognised"


def _prompts(job: ExportJob, workspace: Workspace) -> Files:
    for path in sorted((workspace.root / "prompts").rglob("*")):
        if path.is_file() and is_allowed(name := path.relative_to(workspace.root).as_posix()):
            yield name, path


def _earlier_releases(release: Release, workspace: Workspace) -> Files:
    """The one that it follows and, for a patch, the rest of their line. Of their pixels, only those it has itself."""
    previous = release.manifest.previous
    if previous is None:
        return
    if previous not in (versions := versions_in(workspace.releases)):
        raise InputError(f"The release follows {previous}, which {workspace.releases} lacks. Copy it there.")
    last, line = version_key(previous), version_key(release.manifest.version)[:2]
    for version in versions:
        if version == previous or (version_key(version)[:2] == line and version_key(version) < last):
            for name in (MANIFEST, QUESTIONS, LOCK):
                yield f"releases/{version}/{name}", Release(workspace.releases / version).path(name)
            yield f"releases/{version}/{CARD}", _EXTRACT
    carried = Release(workspace.releases / previous).manifest.files.keys() & release.manifest.files.keys()
    yield from ((f"releases/{previous}/{name}", release.path(name)) for name in carried if name.startswith("evidence/"))


def _usage(job: ExportJob) -> str:
    manifest = job.release.manifest
    levels = "".join(f" --level {level}" for level in manifest.levels or ())
    return (
        f"With geoexam {manifest.geoexam_version}, this makes the same questions and images again:\n\n"
        "    geoexam init DIR --from FOLDER\n"
        "    geoexam build --locked -C DIR\n"
        f"    geoexam release {manifest.version}{' --draft' * manifest.draft}{levels} -C DIR"
    )


LAYOUT = Layout(_write, _usage)
