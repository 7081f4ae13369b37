"""Build traceable exams for vision-language models from satellite and aerial imagery.

Names are imported on first use, since the geospatial libraries behind them take a second to load.
"""

from importlib import import_module
from typing import Any

from geoexam import compat as compat

_MODULES = {
    "workspace": ("Workspace", "init_workspace", "open_workspace"),
    "cities": ("add_city", "import_cities", "list_cities"),
    "sources.own_imagery": ("ImageryOptions", "add_imagery"),
    "sources.own_labels": ("LabelOptions", "add_labels"),
    "sources.datasets.adding": ("add_dataset",),
    "sources.datasets.options": ("DatasetOptions",),
    "flows.build": ("build",),
    "release.cut": ("cut_release",),
    "release.folder": ("Release", "open_release"),
    "release.verify": ("verify",),
    "release.trace": ("trace",),
    "release.diff": ("diff",),
    "review.retracting": ("reopen", "withdraw"),
    "release.export": ("export",),
    "release.export.rebuild.opening": ("init_from",),
    "scoring.readers": ("read_benchmark",),
    "scoring.predictions": ("read_predictions",),
    "scoring.score": ("score",),
    "settings.scoring": ("ScoringSettings",),
    "qc.audit": ("audit_benchmark",),
    "builders": ("task",),
    "builders.programs.families": ("family",),
    "builders.programs.setting": ("Setting",),
    "qc": ("check",),
    "facts": ("Drop", "Facts", "Truth"),
    "records": ("Question",),
    "errors": ("GeoexamError", "InputError"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoexam' has no attribute {name!r}")
    return getattr(import_module(f"geoexam.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
