"""The demo: a workspace made from the bundled sample through the same functions as a user's."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from geoexam.cities import add_city, list_cities
from geoexam.errors import GeoexamError, InputError
from geoexam.flows.build import build
from geoexam.flows.engine import prepare_for_prefect, uses_prefect
from geoexam.flows.outcomes import BuildResult
from geoexam.flows.releasing import cut_release
from geoexam.io.bundle import bundled
from geoexam.io.locks import in_use, take_turn
from geoexam.io.text import locate, read_toml, slug
from geoexam.records import Split
from geoexam.release.folder import Release
from geoexam.settings import default_settings
from geoexam.sources.own.imagery import ImageryOptions, add_imagery
from geoexam.sources.own.labels import LabelOptions, add_labels
from geoexam.store import write_atomic
from geoexam.workspace import CITIES_FILE, SETTINGS_FILE, Workspace, init_workspace, open_workspace

log = logging.getLogger(__name__)
VERSION = "0.1.0"
_SETTINGS = {
    '# name = "geoexam benchmark"': 'name = "geoexam demo"',
    "# sets_per_task = 25": "sets_per_task = 5",
    "# sets_in_city = {}": "sets_in_city = {virginia-coast = 9, ciudad-del-este = 9, rotterdam = 3}",
    "# sets_in_task = {}": (
        "sets_in_task = {object_counting = 12, image_caption = 10, image_quality = 16, patch_location = 9}"
    ),
    "# object_counting = 500": "image_quality = 80\nimage_modality = 20",
    "# assist = true": "assist = false",  # The demo is the same whatever extras are installed.
}
_SPLITS: dict[str, Split] = {
    "banepa": "test",
    "rotterdam": "dev",
    "ciudad-del-este": "dev",
    "virginia-coast": "test",
    "romania": "test",
}
"""The sample's cities that repay their time. A hash could leave so few all in one split."""
_LONGEST = ("banepa", "virginia-coast")
"""They are built first, or one core would finish them alone."""
_FOREST_DATES = ("2015-08-31", "2017-07-11", "2019-07-01")
"""Of Romania's twelve: a summer before the felling, and two with fresh clearings."""


def run_demo(folder: str | Path) -> tuple[Workspace, BuildResult, Release]:
    """Does what is left of making, building and releasing the demo."""
    with ExitStack() as stack:
        workspace = demo_workspace(folder, lambda new: _start_workers(stack, new))
        stack.enter_context(in_use(workspace.root, "demo"))
        stack.enter_context(workspace.locked("demo"))
        cities = [city.id for city in list_cities(workspace)]
        result = build(workspace, sorted(cities, key=lambda city: city not in _LONGEST))
        if result.failed:
            raise GeoexamError(result.failures())
        home = workspace.releases / VERSION
        return workspace, result, Release(home) if home.exists() else cut_release(workspace, VERSION, draft=True)


def _start_workers(stack: ExitStack, workspace: Workspace) -> None:
    if uses_prefect(workspace):
        prepare_for_prefect()
        from geoexam.flows.orchestration import starting_workers

        stack.enter_context(starting_workers(workspace))


def demo_workspace(folder: str | Path, before_adding: Callable[[Workspace], None] = lambda _: None) -> Workspace:
    """Makes the demo's workspace, or finishes making it."""
    root = locate(Path(folder).expanduser()).resolve()
    marker = root / "data" / "demo"
    # Looked at before the marker, which a second demo may be writing now.
    is_taken = root.is_file() or (root / SETTINGS_FILE).exists() or (root / CITIES_FILE).exists()
    if is_taken and not marker.exists():
        raise InputError(f"{root} holds something other than the demo. Name a new folder.")
    with take_turn(root, "demo"):
        if not (root / SETTINGS_FILE).exists():
            write_atomic(marker, "started")
            write_atomic(root / CITIES_FILE, '{"type": "FeatureCollection", "features": []}\n')
            settings = default_settings()
            for default, chosen in _SETTINGS.items():
                settings = settings.replace(default, chosen.ljust(len(default)))
            init_workspace(root, settings)
        workspace = open_workspace(root)
        if marker.read_bytes() != b"ready":
            before_adding(workspace)
            log.info("Adding the bundled sample")
            with in_use(root, "demo"):
                _add_sample(workspace, bundled("data/sample"))
                write_atomic(marker, "ready")
    return workspace


def _add_sample(workspace: Workspace, sample: Path) -> None:
    contents = read_toml(sample / "sample.toml")
    for city in (city for city in contents["city"] if slug(city["name"]) in _SPLITS):
        split = _SPLITS[slug(city["name"])] if workspace.splits_by_city else None
        add_city(workspace, city["name"], city["bbox"], city["country"], split)
    for entry in (entry for entry in contents["imagery"] if entry["city"] in _SPLITS):
        if entry["city"] == "romania" and entry["date"] not in _FOREST_DATES:
            continue
        city_id, paths = (
            entry.pop("city"),
            [path for pattern in entry.pop("paths") for path in sorted(sample.glob(pattern))],
        )
        add_imagery(workspace, city_id, paths, ImageryOptions(**entry))
    for entry in (entry for entry in contents["labels"] if entry["city"] in _SPLITS):
        city_id, path = entry.pop("city"), sample / entry.pop("path")
        if "area" in entry:
            entry.update(area=sample / entry["area"], complete_by=entry.pop("declared_by"))
        add_labels(workspace, city_id, path, LabelOptions(label_class=entry.pop("class"), **entry))
